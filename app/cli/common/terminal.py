"""Terminal output. Text from files, models and servers is untrusted, so it is escaped."""

import json
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

# Control characters, line separators, bidirectional overrides, and the surrogates that stand for
# undecodable bytes in a file name.
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def escape_unprintable(text: str) -> str:
    """Replace unprintable characters with JSON escapes, so that JSON keeps its meaning."""
    return _UNPRINTABLE.sub(lambda match: f"\\u{ord(match[0]):04x}", text)


def _escape_lines(text: str) -> str:
    return "\n".join(map(escape_unprintable, text.split("\n")))


class StandardOutput:
    """The exporters' `OutputStream` for standard output. Each call is flushed."""

    def write_text(self, text: str) -> None:
        print(_escape_lines(text), end="", flush=True)

    def write_row(self, cells: Sequence[str]) -> None:
        print("\t".join(map(escape_unprintable, cells)), flush=True)

    def write_bytes(self, data: bytes) -> None:
        sys.stdout.buffer.write(data)
        sys.stdout.buffer.flush()


def print_warning(message: str) -> None:
    print("ctcd:", _escape_lines(message), file=sys.stderr)


def print_json(value: object) -> None:
    text = json.dumps(value, ensure_ascii=False, allow_nan=False, indent=2)
    StandardOutput().write_text(text + "\n")


def format_optional_number(number: float | None, format_spec: str) -> str:
    return "-" if number is None else format(number, format_spec)


def print_table(
    title: str,
    header: Sequence[str],
    rows: Iterable[Sequence[str]],
    text_column_count: int = 1,
    *,
    pipe_width: int = 10_000,
) -> None:
    """Print a table whose first `text_column_count` columns hold text, and the rest numbers.

    Text wraps at the terminal's width. Without a terminal it wraps at `pipe_width` characters,
    whose default keeps each row on one line.
    """
    from rich import box
    from rich.console import Console
    from rich.table import Table

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for index, name in enumerate(header):
        is_text = index < text_column_count
        table.add_column(
            name, justify="left" if is_text else "right", overflow="fold", no_wrap=not is_text
        )
    for row in rows:
        table.add_row(*map(escape_unprintable, row))
    width = None if sys.stdout.isatty() else pipe_width
    console = Console(markup=False, emoji=False, highlight=False, width=width)
    console.print(title, style="bold")
    console.print(table)
    console.print()


def create_progress_bar(file_count: int) -> Any:
    """Return a tqdm bar, which appears after one second if standard error is a terminal."""
    from tqdm import tqdm  # `read` must work without the `tools` extra, which provides rich

    bar_format = "Reading {percentage:3.0f}% |{bar}| {remaining} left"
    # With rounding errors, the page fractions of a file may sum to slightly more than 1.
    return tqdm(total=file_count + 1e-6, bar_format=bar_format, delay=1, leave=False, disable=None)


def track_progress[Item](
    items: Iterable[Item], total: int, description: str, refresh_rate: float = 5
) -> Iterator[Item]:
    """Yield `items`. If standard error is a terminal, redraw a bar at `refresh_rate` Hz."""
    from rich.console import Console
    from rich.progress import track

    yield from track(
        items,
        description,
        total,
        console=Console(stderr=True),
        transient=True,
        refresh_per_second=refresh_rate,
        disable=not sys.stderr.isatty(),
    )
