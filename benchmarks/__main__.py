"""Measure and print the tables of docs/performance.md."""

import argparse
import statistics
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from pathlib import Path

from benchmarks import (
    accuracy,
    features,
    fields,
    guides,
    kernels,
    pages,
    service,
    streams,
    training,
)
from benchmarks.chart import save_speedup_chart
from benchmarks.harness import pin_to_core
from benchmarks.timing import Comparison, print_table

_COMPARISON_SECTIONS: dict[str, Callable[[Path], Iterator[Comparison]]] = {
    "prefix-beam": kernels.measure_prefix_beam_search,
    "loss": kernels.measure_loss,
    "training": training.measure_batch_loss,
    "stream": streams.measure_streaming,
    "greedy": kernels.measure_greedy_decoding,
    "language-model": guides.measure_language_model,
    "guides": guides.measure_guided_search,
    "field-costs": guides.measure_match_probability,
    "candidates": guides.measure_candidates,
    "http": service.measure_decode_requests,
    "batch": service.measure_padded_batch,
    "recognition": service.measure_line_recognition,
    "start": service.measure_startup,
}
_REPORT_SECTIONS: dict[str, Callable[[Path], None]] = {
    "features": features.print_report,
    "accuracy": accuracy.print_report,
    "fields": fields.print_report,
    "pages": pages.print_report,
}
_ALL_SECTIONS = (*_COMPARISON_SECTIONS, *_REPORT_SECTIONS)
# These compare ctcd with itself, with and without a feature, so they report a ratio of times.
_OVERHEAD_SECTIONS = {"guides", "field-costs", "candidates"}
_DATA_SECTIONS = {
    *_OVERHEAD_SECTIONS,
    "language-model",
    "recognition",
    "accuracy",
    "fields",
    "pages",
}
_MULTICORE_SECTIONS = {"training", "http", "batch", "recognition", "start"}
_CHART_SECTIONS = (
    "prefix-beam",
    "loss",
    "training",
    "greedy",
    "language-model",
    "http",
    "recognition",
)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument(
        "sections", nargs="*", choices=_ALL_SECTIONS, metavar="SECTION", help="%(choices)s"
    )
    parser.add_argument("--data", type=Path, help="the data directory; default: generated matrices")
    parser.add_argument("--chart", type=Path, help="write the speedups to this .svg or .png file")
    arguments = parser.parse_args()

    results: dict[str, list[Comparison]] = {}
    for section in arguments.sections or _ALL_SECTIONS:
        if section in _DATA_SECTIONS and not arguments.data:
            print(f"\nSection {section} requires --data.")
        elif section in _REPORT_SECTIONS:
            _REPORT_SECTIONS[section](arguments.data)
        else:
            with nullcontext() if section in _MULTICORE_SECTIONS else pin_to_core(0):
                results[section] = list(_COMPARISON_SECTIONS[section](arguments.data))
            _print_comparisons(section, results[section])
    if arguments.chart:
        chart_results = {name: results[name] for name in _CHART_SECTIONS if name in results}
        save_speedup_chart(chart_results, arguments.chart)


def _print_comparisons(section: str, comparisons: list[Comparison]) -> None:
    is_overhead = section in _OVERHEAD_SECTIONS
    factors = [1 / row.speedup if is_overhead else row.speedup for row in comparisons]
    factor_heading = "Ratio" if is_overhead else "Speedup"
    print_table(
        section,
        ("Input", "ctcd, ms", "Baseline", "Baseline, ms", factor_heading, "Notes"),
        (
            (
                row.name,
                _format_milliseconds(row.seconds),
                row.baseline_name,
                _format_milliseconds(row.baseline_seconds),
                f"{factor:.2f}x",
                row.note,
            )
            for row, factor in zip(comparisons, factors, strict=True)
        ),
    )
    print(f"\nGeometric mean: {statistics.geometric_mean(factors):.2f}x")


def _format_milliseconds(seconds: float) -> str:
    """Format `seconds` as milliseconds with three significant digits, such as 1230 or 0.0383."""
    rounded = float(f"{seconds * 1e3:.3g}")
    return f"{rounded:g}"


if __name__ == "__main__":
    main()
