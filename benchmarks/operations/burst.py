"""Send a burst of four times the pages that fit within the deadline, twice per new server."""

import asyncio
import math

from benchmarks.operations import Checks, page_load
from benchmarks.operations.client import CORRECT, ValidatingClient, count_statuses
from benchmarks.operations.page_load import OVERLOAD_FACTOR, SERVER_FLAGS, LoadResult, Workload
from tests.servers import start_server

_DEADLINE_SECONDS = 8
_SHORT_DEADLINE_PAGES = 5.5  # the first scenario's deadline is the time for this many pages


def run_test(*, quick: bool) -> Checks:
    workloads = page_load.build_workloads(quick=quick)
    scenarios = [(workloads[0], _SHORT_DEADLINE_PAGES / workloads[0].peak_rate)]
    scenarios += [(workload, _DEADLINE_SECONDS) for workload in workloads]
    results, reaches_capacity = [], True
    for workload, deadline in scenarios:
        capacity = workload.peak_rate * deadline
        request_count = round(OVERLOAD_FACTOR * capacity)
        with start_server(*SERVER_FLAGS, "--deadline", deadline) as server:
            for ordinal in ("first", "second"):
                name = f"{workload.name}, {capacity:.1f} fit in {deadline:.1f} s, {ordinal} burst"
                result = asyncio.run(_send_burst(name, server.port, workload, request_count))
                results.append(result)
                correct_count = count_statuses(result.outcomes)[CORRECT]
                reaches_capacity &= correct_count >= math.floor(0.85 * capacity)
    title = f"Bursts of {OVERLOAD_FACTOR}x the requests that fit within the deadline"
    return page_load.report_results(title, results) | {
        "85% of the requests that fit, rounded down, get 200": reaches_capacity
    }


async def _send_burst(name: str, port: int, workload: Workload, request_count: int) -> LoadResult:
    async with ValidatingClient(port, page_load.create_validator()) as client:
        load = client.run_closed_loop(workload.repeat_requests(request_count), request_count)
        return await page_load.run_with_probes(name, port, [(workload, load)])
