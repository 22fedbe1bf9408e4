"""`ctcd load`."""

import argparse
import os
from pathlib import Path
from typing import Any

from ..common.extras import require_tools_extra
from ..common.flags import build_number_list_spec, build_positive_parser
from ..common.option_flags import add_option_flags, collect_option_fields
from ..common.sweep import SWEEP_OPTIONS, build_sweep_overrides, build_sweep_points
from ..common.terminal import print_json, print_warning, track_progress

SUMMARY = "Load-test the decoders of a running server."
EPILOG = """\
Each combination is one run, which lasts at most --duration plus --timeout seconds. The exit status
is 1 if a request failed, a response changed under load, or a run had no successful response.
Statuses 429 and 503 are counted, but are not failures.

examples:
  ctcd load http://localhost:8000
  ctcd load http://localhost:8000 --decoder prefix_beam --beam-width 8,64 --concurrency 1,16
  ctcd load http://localhost:8000 lines/ --decoder greedy --rate 50 --duration 30"""

_DEFAULT_DECODERS = ("greedy", "beam", "prefix_beam")
_CLOSED_LOOP_CONCURRENCY, _OPEN_LOOP_CONCURRENCY = 8, 200


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s URL [FILE...] [options]"
    parser.add_argument("url", metavar="URL", help="The server, such as http://localhost:8000.")
    parser.add_argument(
        "files",
        nargs="*",
        default=[],
        type=Path,
        metavar="FILE",
        help="Images, PDF files, .npy matrices or directories of them. Default: generated "
        "matrices.",
    )
    parser.add_argument(
        "--concurrency",
        metavar="N",
        help=f"Requests in flight; repeat the flag to compare. Default: {_CLOSED_LOOP_CONCURRENCY}"
        f", or with --rate up to {_OPEN_LOOP_CONCURRENCY}.",
        **build_number_list_spec(int),
    )
    parser.add_argument(
        "--rate",
        metavar="N",
        help="Requests per second, regardless of latency (open loop); repeat the flag to compare.",
        **build_number_list_spec(float),
    )
    for flag, default, description in (
        ("--duration", 2, "How long each run sends requests."),
        ("--timeout", 10, "The timeout for each request."),
    ):
        parser.add_argument(
            flag,
            type=build_positive_parser(float),
            default=default,
            metavar="SECONDS",
            help=f"{description} Default: {default}.",
        )
    parser.add_argument(
        "--api-key", metavar="KEY", help="The server's bearer key. Default: CTCD_API_KEY."
    )
    group = parser.add_argument_group("generated matrices")
    parse_count = build_positive_parser(int)
    group.add_argument("--frames", type=parse_count, metavar="N", help="Default: 100.")
    group.add_argument(
        "--classes", type=parse_count, metavar="N", help="Default: the alphabet size, else 80."
    )
    group.add_argument(
        "--peakiness",
        type=float,
        metavar="FRACTION",
        help="The probability mass that each frame assigns to one class; the rest is distributed "
        "randomly. 0 is pure noise, the slowest case for a search. Default: 0.9.",
    )
    add_option_flags(parser, build_sweep_overrides(_DEFAULT_DECODERS))


def run_command(arguments: argparse.Namespace) -> int:
    require_tools_extra("load", "aiohttp", "rich")

    from ..load_testing.runner import LoadProfile, LoadRunner
    from ..load_testing.summary import is_successful_run, summarize_run
    from ..load_testing.workload import build_requests, load_payloads, parse_base_url

    fields = collect_option_fields(arguments, excluded=SWEEP_OPTIONS)
    points = build_sweep_points(arguments, fields, _DEFAULT_DECODERS)
    base_url = parse_base_url(arguments.url)
    payloads = load_payloads(arguments, fields)
    workloads = [(point, build_requests(base_url, point, payloads)) for point in points]
    default_concurrency = _OPEN_LOOP_CONCURRENCY if arguments.rate else _CLOSED_LOOP_CONCURRENCY
    profiles = [
        LoadProfile(concurrency, rate, arguments.duration)
        for rate in arguments.rate or [None]
        for concurrency in arguments.concurrency or [default_concurrency]
    ]
    runner = LoadRunner(arguments.api_key or os.environ.get("CTCD_API_KEY"), arguments.timeout)
    for _, requests in track_progress(workloads, len(workloads), "Recording reference responses"):
        runner.record_reference_responses(requests, arguments.duration)
    plan = [(point, requests, profile) for point, requests in workloads for profile in profiles]
    runs = []
    try:
        for point, requests, profile in track_progress(plan, len(plan), "Running", refresh_rate=1):
            runs.append(summarize_run(point, profile, runner.run_profile(requests, profile)))
    finally:  # an interrupt keeps the completed runs
        if runs:
            _print_results(runs, len(payloads), as_json=arguments.json)
    return 0 if all(map(is_successful_run, runs)) else 1


def _print_results(runs: list[dict[str, Any]], input_count: int, *, as_json: bool) -> None:
    from ..load_testing.summary import print_runs

    if as_json:
        print_json({"inputs": input_count, "time_unit": "ms", "runs": runs})
    else:
        print_runs(runs)
    if client_bound_names := dict.fromkeys(run["name"] for run in runs if run["client_bound"]):
        print_warning(
            f"The client's CPU was the bottleneck for {', '.join(client_bound_names)}, so the "
            "server's capacity is higher than measured; run several clients in parallel."
        )
