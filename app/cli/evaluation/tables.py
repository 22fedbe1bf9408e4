"""An evaluation's summary as tables and findings, for both the terminal and the report."""

from collections.abc import Callable
from typing import Any, NamedTuple

from ..common.terminal import escape_unprintable, format_optional_number, print_table
from .summary import get_best_index

_TEXT_TABLE_WIDTH = 100  # characters, if no terminal sets the width


class Table(NamedTuple):
    title: str
    header: list[str]
    rows: list[list[str]]
    text_column_count: int = 1


class Finding(NamedTuple):
    question: str
    answer: str
    detail: str


def build_findings(summary: dict[str, Any]) -> list[Finding]:
    """Return the best setting, its threshold, and the number of suspect labels."""
    greedy, best = summary["settings"][0], summary["settings"][get_best_index(summary)]
    accuracy = f"Line accuracy is {best['accuracy']:.2%}"
    accuracy += "" if best is greedy else f", against {greedy['accuracy']:.2%} with greedy"
    threshold, effect = "none", "The error rate is higher at every threshold."
    if selected := summary["threshold"]:
        threshold = f"{selected['score']} >= {selected['threshold']}"
        effect = (
            f"It accepts {selected['accepted']:.1%} of the lines, with an error rate of "
            f"{selected['error_rate']:.1%} (95% upper bound: {selected['error_bound']:.1%})."
        )
    suspects, advice = "none", "No label contradicts the model or the guide."
    if summary["suspects"]:
        suspects = f"{len(summary['suspects']):,}"
        advice = "They contradict the model or the guide. Incorrect labels count as errors."
    target = _format_percent(summary["error_rate"])
    return [
        Finding("Which setting?", best["name"], f"{accuracy}."),
        Finding(f"Which threshold, for an error rate of {target}?", threshold, effect),
        Finding("Which labels to check?", suspects, advice),
    ]


def _format_percent(fraction: float) -> str:
    return f"{100 * fraction:g}%"


def build_accuracy_table(summary: dict[str, Any]) -> Table:
    rows = [
        [
            metrics["name"],
            *(f"{metrics[key]:.2%}" for key in ("accuracy", "cer", "wer")),
            f"{metrics['top_n_accuracy']:.2%} @{metrics['top_n']}",
            f"{metrics['decode_ms']:.3f}",
        ]
        for metrics in summary["settings"]
    ]
    title = f"Lines: {summary['lines']:,}"
    excluded = {"failed": len(summary["failures"]), "unprocessed": summary["unprocessed"]}
    if counts := [f"{count:,} {status}" for status, count in excluded.items() if count]:
        title += f", not counting {' and '.join(counts)}"
    title += f". Model: {summary['model']}" if summary["model"] else ""
    return Table(title, ["setting", "accuracy", "cer", "wer", "top-n", "decode ms"], rows)


def build_error_table(summary: dict[str, Any]) -> Table:
    keys = ("fixed", "broken", "unmatched", "search_errors", "model_errors", "guide_errors")
    return Table(
        "Changes relative to greedy, lines with no match, and errors by cause",
        ["setting", *(key.removesuffix("_errors") for key in keys)],
        [[row["name"], *(str(row[key]) for key in keys)] for row in summary["settings"]],
    )


def build_threshold_table(summary: dict[str, Any]) -> Table:
    rows = [
        [
            _format_percent(row["target"]),
            row["score"],
            str(row["threshold"]),
            *(f"{row[key]:.1%}" for key in ("accepted", "error_rate", "error_bound")),
        ]
        for row in summary["settings"][get_best_index(summary)]["error_rates"]
    ]
    header = ["target", "score", "threshold", "accepted", "error rate", "95% bound"]
    return Table(f"Thresholds for {summary['best']}", header, rows, 2)


def print_summary(summary: dict[str, Any]) -> None:
    print_table(*build_accuracy_table(summary))
    print_table(*build_error_table(summary))
    print(
        "search: the label scores higher than the prediction, so a wider beam may find it.\n"
        "model: it does not, so no beam width will. guide: the guide forbids the label.\n"
    )
    if (table := build_threshold_table(summary)).rows:
        print_table(*table)
    suspects = summary["suspects"]
    _print_samples(
        "Labels to check", suspects, "loss", lambda row: format_optional_number(row["loss"], ".1f")
    )
    _print_samples(
        "Files with unread text", summary["unread"], "regions", lambda row: len(row["quads"])
    )
    if reasons := [f"{row['file']}: {row['reason']}" for row in suspects if row["reason"]]:
        print(*map(escape_unprintable, reasons), sep="\n", end="\n\n")
    for question, answer, detail in build_findings(summary):
        print(f"{question} {answer}\n  {detail}")


def _print_samples(
    title: str,
    entries: list[dict[str, Any]],
    value_name: str,
    get_value: Callable[[dict[str, Any]], object],
) -> None:
    """Print each entry's label above its predicted text, wrapped to fit."""
    rows = []
    for entry in entries:
        rows.append([entry["file"], "label", entry["label"], str(get_value(entry))])
        rows.append(["", "output", entry["text"] or "", ""])
    if rows:
        print_table(title, ["file", "", "text", value_name], rows, 3, pipe_width=_TEXT_TABLE_WIDTH)
