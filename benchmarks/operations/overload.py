"""Send four times a server's peak rate, with the server and the client on one core each."""

import asyncio
import contextlib
import gc
import itertools
from time import perf_counter

import numpy as np

from benchmarks.harness import pin_to_core
from benchmarks.operations import Checks
from benchmarks.operations.client import (
    CORRECT,
    REJECTED,
    Outcome,
    ReferenceResponses,
    ValidatingClient,
    count_statuses,
    format_counts,
    select_outcomes,
)
from benchmarks.operations.request_builders import Request
from benchmarks.timing import print_table
from tests.servers import PPOCR_RECOGNIZER, start_server

_OVERLOAD_FACTOR = 4
_PROBE_PATHS = ("/healthz", "/metrics")
_PROBE_RATE = 5  # requests per second and path


def run_test(*, quick: bool) -> Checks:
    unique_request_count, seconds = (150, 6) if quick else (300, 60)
    gc.disable()  # a full collection in the client would be measured as server latency
    with contextlib.ExitStack() as stack:
        stack.callback(gc.enable)
        with pin_to_core(0):
            server = stack.enter_context(start_server("--model", PPOCR_RECOGNIZER))
        with pin_to_core(1):
            return asyncio.run(_overload_server(server.port, unique_request_count, seconds))


async def _overload_server(port: int, unique_request_count: int, seconds: int) -> Checks:
    reference = await ReferenceResponses.record_from_server(port, unique_request_count)
    async with (
        ValidatingClient(port, reference.is_correct) as client,
        ValidatingClient(port, lambda *_: True) as probe_client,
    ):
        requests = list(reference) * max(2, seconds // 8)
        initial_peak_rate = await _measure_peak_rate(client, requests)
        target_rate, start_time = _OVERLOAD_FACTOR * initial_peak_rate, perf_counter()
        outcomes, *probe_groups = await asyncio.gather(
            client.run_open_loop(itertools.cycle(reference), target_rate, seconds),
            *(
                probe_client.run_open_loop(
                    itertools.repeat(Request(path, b"", "")), _PROBE_RATE, seconds
                )
                for path in _PROBE_PATHS
            ),
        )
        # Average the peak rates before and after, because the machine's speed drifts.
        peak_rate = (initial_peak_rate + await _measure_peak_rate(client, requests)) / 2
    offered_rate = len(outcomes) / (max(outcome.sent_at for outcome in outcomes) - start_time)
    counts = count_statuses(outcomes)
    # Include the time to drain the queue, or cheap requests would be overrepresented.
    correct_rate = counts[CORRECT] / (
        max(outcome.completed_at for outcome in outcomes) - start_time
    )
    rates = [f"{rate:.1f}" for rate in (peak_rate, offered_rate, correct_rate)]
    print_table(
        f"Overload for {seconds} s, in requests per second",
        ["Peak rate", "Offered rate", "Rate of 200s", "Goodput", "Responses"],
        [[*rates, f"{correct_rate / peak_rate:.0%}", format_counts(counts)]],
    )
    groups = {status: select_outcomes(outcomes, status) for status in (CORRECT, REJECTED)}
    groups |= dict(zip(_PROBE_PATHS, probe_groups, strict=True))
    print_table(
        "Latency under overload, in ms",
        ["Responses", "Count", "Median", "p99", "Maximum"],
        ([name, len(group), *_format_latencies(group)] for name, group in groups.items() if group),
    )
    return {
        f"the client offers {_OVERLOAD_FACTOR}x the peak rate": offered_rate > 0.97 * target_rate,
        "all responses are correct or 429, and both occur": counts.keys() == {CORRECT, REJECTED},
        "goodput is above 85%": correct_rate > 0.85 * peak_rate,
        "/healthz and /metrics always respond within 100 ms": all(
            probe.status == CORRECT and probe.latency < 0.1
            for probe in itertools.chain(*probe_groups)
        ),
    }


async def _measure_peak_rate(client: ValidatingClient, requests: list[Request]) -> float:
    """Return the correct responses per second in a closed loop, at the better concurrency."""
    rates = []
    for concurrency in (2, 16):
        start_time = perf_counter()
        outcomes = await client.run_closed_loop(requests, concurrency)
        rates.append(count_statuses(outcomes)[CORRECT] / (perf_counter() - start_time))
    return max(rates)


def _format_latencies(outcomes: list[Outcome]) -> list[str]:
    """Format the median, the 99th percentile and the maximum, in ms."""
    quantiles = np.quantile([outcome.latency for outcome in outcomes], [0.5, 0.99, 1])
    return [f"{seconds * 1e3:.1f}" for seconds in quantiles]
