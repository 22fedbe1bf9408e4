"""The summary of each load-test run, as `--json` prints it and as tables."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..common.sweep import format_point_name
from ..common.terminal import format_optional_number, print_table
from .client import TIMEOUT_STATUS
from .runner import LoadProfile, RunStatistics

_PERCENTILES = {"p50": 0.5, "p95": 0.95, "p99": 0.99}
_REJECTION_STATUSES = ("429", "503")
_CLIENT_BOUND_UTILIZATION = 0.85  # of one core, which is all that an event loop can use


def summarize_run(
    point: Mapping[str, Any], profile: LoadProfile, statistics: RunStatistics
) -> dict[str, Any]:
    """Return the entry of `runs` for the sweep `point`. Times are in milliseconds."""
    success_count, error_count = len(statistics.latencies), statistics.error_counts.total()
    rejected_count = sum(statistics.error_counts[status] for status in _REJECTION_STATUSES)
    return {
        "name": format_point_name(point),
        "decoder": point["decoder"],
        "beam_width": point.get("beam_width"),
        "concurrency": profile.concurrency,
        "rate": profile.rate,
        "requests": success_count + error_count,
        "answered": success_count,
        "requests_per_second": success_count / statistics.elapsed_seconds,
        **_compute_percentiles(statistics),
        "refused": rejected_count,
        "failed": error_count - rejected_count,
        "unanswered": dict(statistics.error_counts),
        "changed": statistics.changed_count,
        "server_stages": {
            stage: total / success_count for stage, total in statistics.stage_totals_ms.items()
        },
        "client_cpu": statistics.cpu_utilization,
        "client_bound": statistics.cpu_utilization > _CLIENT_BOUND_UTILIZATION,
    }


def is_successful_run(run: Mapping[str, Any]) -> bool:
    return run["answered"] > 0 and not run["failed"] and not run["changed"]


def print_runs(runs: Sequence[Mapping[str, Any]]) -> None:
    """Print tables of throughput and latency, of server time by stage, and of any errors."""
    count_keys = ("refused", "failed", "changed")
    rows = [
        [
            *_format_run_cells(run),
            f"{run['requests_per_second']:,.1f}",
            *(format_optional_number(run[name], ".2f") for name in _PERCENTILES),
            *(f"{run[key]:,}" for key in count_keys),
        ]
        for run in runs
    ]
    header = ["decoder", "load", "req/s", *_PERCENTILES, *count_keys]
    print_table("Throughput, and latency in ms", header, rows)

    stages = list(dict.fromkeys(stage for run in runs for stage in run["server_stages"]))
    stages.sort(key=lambda stage: stage == "total")
    rows = [
        _format_run_cells(run)
        + [format_optional_number(run["server_stages"].get(stage), ".3f") for stage in stages]
        for run in runs
    ]
    print_table("Mean server time in ms", ["decoder", "load", *stages], rows)

    rows = [
        [*_format_run_cells(run), status, f"{count:,}"]
        for run in runs
        for status, count in run["unanswered"].items()
    ]
    if rows:
        print_table("Unsuccessful requests", ["decoder", "load", "cause", "requests"], rows)


def _format_run_cells(run: Mapping[str, Any]) -> list[str]:
    """Return the "decoder" and "load" cells, which identify a run in each table."""
    rate = f"{run['rate']:g}/s " if run["rate"] else ""
    return [run["name"], f"{rate}x{run['concurrency']}"]


def _compute_percentiles(statistics: RunStatistics) -> dict[str, float | None]:
    """Return nearest-rank latency percentiles in ms. A timed-out request counts as the timeout."""
    timeout_count = statistics.error_counts[TIMEOUT_STATUS]
    if not statistics.latencies and not timeout_count:
        return dict.fromkeys(_PERCENTILES)
    seconds = np.append(statistics.latencies, statistics.timeout)
    weights = np.append(np.ones(len(statistics.latencies)), timeout_count)
    quantiles = np.quantile(
        seconds, list(_PERCENTILES.values()), method="inverted_cdf", weights=weights
    )
    return dict(zip(_PERCENTILES, (1e3 * quantiles).tolist(), strict=True))
