"""Measure a worker's memory during a long run of unique requests, with PP-OCRv6 small."""

import asyncio
import itertools
import statistics
from collections.abc import Iterator

from benchmarks.operations import Checks, process_memory
from benchmarks.operations.client import (
    ValidatingClient,
    count_statuses,
    format_counts,
    is_mostly_correct,
)
from benchmarks.operations.request_builders import (
    Request,
    generate_mixed_requests,
    has_expected_text,
)
from benchmarks.timing import print_table
from tests.servers import PPOCR_RECOGNIZER, start_server

_THREAD_COUNT, _CLIENT_COUNT, _MAX_PEAK_MB = 2, 8, 500


def run_test(*, quick: bool) -> Checks:
    request_count = 600 if quick else 20_000
    with start_server("--model", PPOCR_RECOGNIZER, "--threads", _THREAD_COUNT) as server:
        return asyncio.run(_run_soak_test(server.port, server.process.pid, request_count))


async def _run_soak_test(port: int, pid: int, request_count: int) -> Checks:
    samples: list[float] = []

    def sample_memory_per_request() -> Iterator[Request]:
        for request in itertools.islice(generate_mixed_requests(), request_count):
            samples.append(process_memory.get_resident_mb(pid))
            yield request

    async with ValidatingClient(port, has_expected_text) as client:
        outcomes = await client.run_closed_loop(sample_memory_per_request(), _CLIENT_COUNT)
    counts = count_statuses(outcomes)
    halves = {"first": samples[: request_count // 2], "second": samples[request_count // 2 :]}
    medians = {name: statistics.median(half) for name, half in halves.items()}
    peak_mb = process_memory.get_peak_mb(pid)
    print_table(
        f"Resident memory of a worker with {_THREAD_COUNT} threads over {request_count:,} requests",
        ["Half", "Median, MB", "Maximum, MB"],
        ([name, f"{medians[name]:.0f}", f"{max(half):.0f}"] for name, half in halves.items()),
    )
    print(f"\nAfter startup: {samples[0]:.0f} MB. Peak: {peak_mb:.0f} MB.")
    print(f"Responses: {format_counts(counts)}.")
    return {
        "all responses are 200, and 90% have the exact text": is_mostly_correct(counts),
        "the median grows by at most 10%": medians["second"] <= 1.1 * medians["first"],
        f"the peak is below {_MAX_PEAK_MB} MB": peak_mb < _MAX_PEAK_MB,
    }
