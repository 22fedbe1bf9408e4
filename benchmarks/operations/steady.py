"""Send pages to a new server at random times, at four times its peak rate."""

import asyncio
import itertools

from benchmarks.operations import Checks, page_load
from benchmarks.operations.client import ValidatingClient
from benchmarks.operations.page_load import OVERLOAD_FACTOR, SERVER_FLAGS, LoadResult, Workload
from tests.servers import start_server

_DEADLINE_SECONDS = 8  # short, so that the queue's contents are replaced several times
_DURATION_SECONDS, _MIXED_DURATION_SECONDS = 20, 90


def run_test(*, quick: bool) -> Checks:
    """Send each workload separately, to a server with a short deadline."""
    seconds, results = _DURATION_SECONDS // 4 if quick else _DURATION_SECONDS, []
    for workload in page_load.build_workloads(quick=quick):
        with start_server(*SERVER_FLAGS, "--deadline", _DEADLINE_SECONDS) as server:
            results.append(asyncio.run(_send_load(workload.name, server.port, [workload], seconds)))
    title = (
        f"{OVERLOAD_FACTOR}x the peak rate for {seconds} s, "
        f"with a deadline of {_DEADLINE_SECONDS} s"
    )
    return page_load.report_results(title, results)


def run_mixed_test(*, quick: bool) -> Checks:
    """Send all workloads together, to a server with the default deadline."""
    seconds = 10 if quick else _MIXED_DURATION_SECONDS
    workloads = page_load.build_workloads(quick=quick)
    with start_server(*SERVER_FLAGS) as server:
        result = asyncio.run(_send_load("all workloads", server.port, workloads, seconds))
    title = f"{OVERLOAD_FACTOR}x the peak rate for {seconds} s, with the default deadline"
    return page_load.report_results(title, [result])


async def _send_load(name: str, port: int, workloads: list[Workload], seconds: int) -> LoadResult:
    rate_factor = OVERLOAD_FACTOR / len(workloads)
    async with ValidatingClient(port, page_load.create_validator()) as client:
        loads = []
        for seed, workload in enumerate(workloads):
            requests, rate = itertools.cycle(workload.requests), rate_factor * workload.peak_rate
            loads.append((workload, client.run_open_loop(requests, rate, seconds, seed)))
        return await page_load.run_with_probes(name, port, loads)
