"""The `markdown` format: CommonMark with GitHub's tables. A document's own characters stay text."""

import html
import re
from collections.abc import Iterable, Iterator
from itertools import groupby

from ..document.results import Block, Cell, Page
from .writer import ResultWriter

MEDIA_TYPE = "text/markdown"

# An underscore between letters or digits, and an ampersand that starts no entity, are literal.
_INLINE_MARKUP = re.compile(r"[\\`*\[\]<>|~$]|(?<![^\W_])_|_(?![^\W_])|&(?=#?\w+;)")
_AUTOLINK_PUNCTUATION = re.compile(r":(?=//)|(?<=www)\.")
_BLOCK_MARKUP = re.compile(r"^(?:\d+(?=[.)](?: |$))|(?=[-+](?:[- ]|$)|#))")
_CLOSING_HASHES = re.compile(r"(?<![^ ])(?=#+$)")
_ORDERED_MARKER = re.compile(r"(0|[1-9][0-9]{0,8})([.)])")


def format_page(page: Page) -> str:
    """Return the blocks with an empty line between them. A page without blocks gives ""."""
    parts: list[str] = []
    for is_list, blocks in groupby(page.blocks, lambda block: block.type == "list_item"):
        if is_list:
            parts += _iter_list_items(blocks)
        else:
            parts += map(_format_block, blocks)
    return "\n".join(f"{part}\n" for part in parts)


class MarkdownWriter(ResultWriter):
    """Writes the pages of all files as one document. A comment names each of several files."""

    _separator = ""

    def write_pages(self, file_name: str, pages: Iterable[Page]) -> None:
        if self.show_file_names:
            self._write_part(f"<!-- {_escape_html(file_name)} -->\n")
        for page in pages:
            self._write_part(format_page(page))

    def _write_part(self, text: str) -> None:
        if text:
            self.stream.write_text(self._separator + text)
            self._separator = "\n"


def _format_block(block: Block) -> str:
    if block.type == "heading":
        text = _CLOSING_HASHES.sub(r"\\", _escape_inline(block.text))
        return f"{'#' * (block.level or 1)} {text}"
    if block.rows and block.cells:
        if len(block.cells) < sum(map(len, block.rows)):  # a pipe table has no spans
            return _format_html_table(block.cells, len(block.rows))
        return _format_pipe_table(block.rows)
    return _escape_paragraph(block.text)


def _iter_list_items(blocks: Iterable[Block]) -> Iterator[str]:
    """Yield consecutive items, each indented to the text of its parent.

    A renderer numbers an ordered list itself. So a printed marker stays text if it is a letter, or
    a number that does not follow the one before.
    """
    open_items: list[tuple[str, int]] = []  # for each depth, the marker and the text's indent
    for block in blocks:
        depth, marker = min((block.level or 1) - 1, len(open_items)), block.marker or ""
        text = _escape_paragraph(block.text.removeprefix(marker))
        previous = open_items[depth][0] if depth < len(open_items) else ""
        if not any(map(str.isalnum, marker)):
            marker = "-"
        elif not _is_rendered_as_printed(marker, previous):
            marker, text = "-", _escape_paragraph(block.text)
        prefix = " " * (open_items[depth - 1][1] if depth else 0) + f"{marker} "
        open_items[depth:] = [(marker, len(prefix))]
        yield prefix + text


def _is_rendered_as_printed(marker: str, previous_marker: str) -> bool:
    match, previous = map(_ORDERED_MARKER.fullmatch, (marker, previous_marker))
    if not match or not previous or match[2] != previous[2]:
        return bool(match)
    return int(match[1]) == int(previous[1]) + 1


def _format_pipe_table(rows: list[list[str]]) -> str:
    header, *body = ([_escape_inline(text) for text in row] for row in rows)
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *body))


def _format_html_table(cells: list[Cell], row_count: int) -> str:
    rows: list[list[str]] = [[] for _ in range(row_count)]
    for cell in cells:
        tag = "td" if cell.row else "th"
        spans = ("rowspan", cell.row_span), ("colspan", cell.column_span)
        attributes = "".join(f' {name}="{span}"' for name, span in spans if span > 1)
        rows[cell.row].append(f"<{tag}{attributes}>{_escape_html(cell.text)}</{tag}>")
    return "\n".join(("<table>", *(f"<tr>{''.join(row)}</tr>" for row in rows), "</table>"))


def _escape_html(text: str) -> str:
    return html.escape(" ".join(text.split()), quote=False)


def _escape_paragraph(text: str) -> str:
    return _BLOCK_MARKUP.sub(r"\g<0>\\", _escape_inline(text))


def _escape_inline(text: str) -> str:
    """Escape inline markup, and collapse white space, which could end a block."""
    words = text.split()
    for index, word in enumerate(words):
        if (escaped := _INLINE_MARKUP.sub(r"\\\g<0>", word)) != word:
            # GitHub would link a URL, and show the backslashes in it.
            words[index] = _AUTOLINK_PUNCTUATION.sub(r"\\\g<0>", escaped)
    return " ".join(words)
