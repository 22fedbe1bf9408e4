"""`ctcd eval`."""

import argparse
import contextlib
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ...errors import RequestError, StartupError
from ..common.extras import require_tools_extra
from ..common.option_flags import (
    LOCAL_FLAG_OVERRIDES,
    add_detector_flag,
    add_option_flags,
    collect_option_fields,
)
from ..common.sweep import SWEEP_OPTIONS, build_sweep_overrides
from ..common.terminal import print_json, print_warning, track_progress
from ..evaluation.dataset import attach_lexicons, read_dataset
from ..evaluation.grid import DEFAULT_DECODERS, DEFAULT_TOP_N, build_grid
from ..evaluation.report_file import check_report_path, save_report

if TYPE_CHECKING:
    from ..evaluation.results import SampleResult

SUMMARY = "Compare decoders, beam widths and guides on labeled lines, pages or matrices."
EPILOG = """\
Greedy decoding always runs as the baseline, and each guide is evaluated both on and off. Texts and
labels are compared after the merge options are applied. The exit status is 1 if any file failed.

examples:
  ctcd eval lines/ --beam-width 4 --beam-width 64 --lm english.arpa
  ctcd eval plates/ --pattern '[A-Z]{3}[0-9]{4}' --labels-from-names --report plates.html
  ctcd eval scans/truth.csv --label-column total --error-rate 0.5%"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s DIR [options]"
    parser.add_argument(
        "dataset_path",
        type=Path,
        metavar="DIR",
        help="A directory of images, PDF files or .npy matrices, with labels.tsv, labels.csv or "
        "rec_gt.txt (file name, then text), or with a .gt.txt file for each input. For a label "
        "file with another name, pass its path instead.",
    )
    label_source = parser.add_mutually_exclusive_group()
    label_source.add_argument(
        "--label-column",
        metavar="NAME",
        help="The column of labels, if the label file has several and none is named text or label.",
    )
    label_source.add_argument(
        "--labels-from-names",
        action="store_true",
        help="Use each file's name, without the extension, as its label.",
    )
    parser.add_argument(
        "--error-rate",
        type=_parse_error_rate,
        default=0.01,
        metavar="RATE",
        help="Select the threshold at which at most this fraction of the accepted predictions is "
        "incorrect, such as 0.02 or 2%%. Default: 1%%.",
    )
    parser.add_argument(
        "--report", type=Path, metavar="FILE", help="Write an HTML page with plots and thumbnails."
    )
    parser.add_argument(
        "--lexicon-per-file",
        type=Path,
        metavar="FILE",
        help="A lexicon for each file: file name, tab, entries separated by tabs or by commas.",
    )
    n_best_help = f"The n of top-n accuracy. Default: {DEFAULT_TOP_N}, at most the beam width."
    overrides = LOCAL_FLAG_OVERRIDES | build_sweep_overrides(DEFAULT_DECODERS)
    overrides["n_best"] = {"help": n_best_help}
    add_detector_flag(parser)
    add_option_flags(parser, overrides, excluded=("label", "candidates", "details", "find"))


def _parse_error_rate(text: str) -> float:
    with contextlib.suppress(ValueError):
        if 0 <= (error_rate := float(text.replace("%", "e-2"))) < 1:
            return error_rate
    raise argparse.ArgumentTypeError(
        f"must be at least 0 and less than 1, such as 0.02 or 2%, not {text!r:.40}"
    )


def run_command(arguments: argparse.Namespace) -> int:
    report_modules = ("jinja2", "matplotlib") if arguments.report else ()
    require_tools_extra("eval", "rapidfuzz", "rich", *report_modules)
    if arguments.report:
        check_report_path(arguments.report)
    fields = collect_option_fields(arguments, excluded=SWEEP_OPTIONS)
    samples = read_dataset(
        arguments.dataset_path, arguments.label_column, from_names=arguments.labels_from_names
    )
    if arguments.lexicon_per_file:
        if "lexicon" in fields:
            raise StartupError("--lexicon conflicts with --lexicon-per-file; use only one.")
        fields["lexicon"] = []  # a placeholder for each sample's own entries
        samples = attach_lexicons(samples, arguments.lexicon_per_file)
    paths = [sample.path for sample in samples]
    build_grid(arguments, fields, paths)  # report invalid flags before any model download

    from ..common import local_service
    from ..evaluation.evaluator import evaluate_sample
    from ..evaluation.summary import summarize_results

    service, fields = local_service.create_service(fields, paths, arguments.detector)
    grid = build_grid(arguments, fields, paths)
    for decoder in {setting.options.matrix.decoder for setting in grid}:
        service.decode([[0.3, 0.36, 0.34]] * 3, decoder=decoder)  # load kernels before timing
    outcomes = local_service.map_in_parallel(
        service, partial(evaluate_sample, service, grid), samples
    )
    results: list[SampleResult] = []
    failures = []
    try:
        for sample, outcome in zip(
            samples, track_progress(outcomes, len(samples), "Evaluating"), strict=True
        ):
            if not isinstance(outcome, RequestError):
                results.append(outcome)
            elif outcome.code == "invalid_option" and not results:
                raise StartupError(f"{sample.name}: {outcome}")
            else:
                print_warning(f"{sample.name}: {outcome}")
                failures.append({"file": sample.name, "detail": str(outcome), "code": outcome.code})
    finally:  # an interrupt or an error keeps the completed samples
        if results:
            summary = {
                "model": next(iter(service.registry.models), None),
                "failures": failures,
                "unprocessed": len(samples) - len(results) - len(failures),
                **summarize_results(grid, results, arguments.error_rate),
            }
            _output_results(arguments, fields, summary, results, service.settings.max_pixels)
    if not results:
        raise StartupError(f"No file could be evaluated: {len(failures):,} failed.")
    return 1 if failures else 0


def _output_results(
    arguments: argparse.Namespace,
    fields: Mapping[str, Any],
    summary: dict[str, Any],
    results: Sequence[SampleResult],
    max_pixels: int,
) -> None:
    """Print the summary and save the report, so that a failure of either keeps the other."""
    from ..evaluation.tables import print_summary

    path = arguments.report
    try:
        if arguments.json:
            print_json(summary)
        else:
            print_summary(summary)
    finally:
        if path and summary["unprocessed"] and path.is_file() and path.stat().st_size:
            print_warning(f"The run is incomplete, so the previous report {path} is kept.")
        elif path:
            from ..evaluation.report import render_report

            html = render_report(arguments.dataset_path, fields, summary, results, max_pixels)
            save_report(path, html)
