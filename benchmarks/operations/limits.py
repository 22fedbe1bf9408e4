"""Send input just below and just above each limit, to a server whose memory is capped."""

import asyncio
import resource
from collections.abc import Iterator
from time import perf_counter, sleep
from typing import NamedTuple

import httpx

from app.settings import Settings
from benchmarks.operations import Checks, process_memory
from benchmarks.operations.client import CORRECT, REJECTED, format_counts, send_concurrent_requests
from benchmarks.operations.limit_cases import (
    FALSE_SIZE_CASES,
    LIMIT_CASES,
    LimitCase,
    build_sized_npy_request,
)
from benchmarks.operations.request_builders import Request, has_expected_text
from benchmarks.timing import print_table
from tests.servers import PPOCR_RECOGNIZER, ServerClient, start_server

_MEMORY_CAP_BYTES = 3 << 30  # the memory limit in deploy/kubernetes
_SLOW_LIMITS = ("max_label_cells", "max_reply_cells")  # `--quick` lowers these
_BURST_SIZE = 12
_CHUNK_BYTES = 1 << 20


class RequestResult(NamedTuple):
    status: int
    error_body: str
    seconds: float
    added_mb: float
    body_mb: float

    @property
    def is_rejected(self) -> bool:
        return self.status in (400, 413, 422)

    @property
    def is_within_budget(self) -> bool:
        # Parsing JSON alone allocates up to 16 bytes per byte of the body.
        return self.seconds < 1 and self.added_mb < 32 + 16 * self.body_mb

    def __str__(self) -> str:
        return f"{self.status}, {self.seconds:.2f} s, {self.added_mb:.0f} MB"


def run_test(*, quick: bool) -> Checks:
    limits = {case.setting: Settings.model_fields[case.setting].default for case in LIMIT_CASES}
    limits |= {name: limits[name] // 5 for name in _SLOW_LIMITS if quick}
    environment = {f"CTCD_{name.upper()}": str(limit) for name, limit in limits.items()}
    max_body_bytes = limits["max_body_bytes"]
    with start_server("--model", PPOCR_RECOGNIZER, "--threads", 2, env=environment) as server:
        pid = server.process.pid
        # Stricter than a container's limit, because it counts allocated but untouched pages.
        resource.prlimit(pid, resource.RLIMIT_DATA, (_MEMORY_CAP_BYTES, _MEMORY_CAP_BYTES))
        below_limit, above_limit = _send_boundary_requests(server, limits)
        initial_mb = process_memory.get_resident_mb(pid)
        false_size_results = _send_false_size_requests(server, max_body_bytes)
        sleep(1)  # the last body is freed after its response is sent
        retained_mb = process_memory.reset_peak(pid) - initial_mb
        largest_request = build_sized_npy_request(max_body_bytes)
        burst_counts = asyncio.run(
            send_concurrent_requests(server.port, has_expected_text, largest_request, _BURST_SIZE)
        )
        peak_mb = process_memory.get_peak_mb(pid)
        is_serving = _measure_request(server, build_sized_npy_request(10_000)).status == 200

    print(f"\nRetained after these requests: {max(retained_mb, 0):.0f} MB.")
    print(
        f"{_BURST_SIZE} simultaneous bodies of max_body_bytes: {format_counts(burst_counts)}; "
        f"peak {peak_mb:.0f} MB."
    )
    return {
        "input just below a limit gets 200": all(
            result.status == 200 for result in below_limit.values()
        ),
        "input just above a limit is rejected, and the error names the setting": all(
            result.is_rejected and case.setting in result.error_body
            for case, result in above_limit.items()
        ),
        "requests with a false size are rejected": all(
            result.is_rejected for result in false_size_results
        ),
        "a rejection takes less than 1 s, and no more memory than parsing its body": all(
            result.is_within_budget for result in (*above_limit.values(), *false_size_results)
        ),
        "rejected requests are not retained in memory": retained_mb < 2 * max_body_bytes / 1e6,
        "a burst of large bodies gets 200s and 429s": burst_counts.keys() == {CORRECT, REJECTED},
        "the server responds afterward": is_serving,
    }


def _send_boundary_requests(
    server: ServerClient, limits: dict[str, int]
) -> tuple[dict[LimitCase, RequestResult], dict[LimitCase, RequestResult]]:
    """Print and return the results just below and just above each limit."""
    below_limit: dict[LimitCase, RequestResult] = {}
    above_limit: dict[LimitCase, RequestResult] = {}

    def measure_row(case: LimitCase) -> list[object]:
        limit = limits[case.setting]
        for results, size in (below_limit, limit), (above_limit, limit + case.step):
            results[case] = _measure_request(server, case.build_request(size), case.is_chunked)
        return [case.name, f"{limit:,}", below_limit[case], above_limit[case]]

    print_table(
        f"Status, time and additional memory, with memory capped at {_MEMORY_CAP_BYTES >> 30} GiB",
        ["Limit", "Value", "Just below", "Just above"],
        map(measure_row, LIMIT_CASES),
    )
    return below_limit, above_limit


def _send_false_size_requests(server: ServerClient, max_body_bytes: int) -> list[RequestResult]:
    results = []

    def measure_row(name: str) -> list[object]:
        results.append(_measure_request(server, FALSE_SIZE_CASES[name](max_body_bytes)))
        return [name, results[-1]]

    print_table("False sizes", ["Request", "Response"], map(measure_row, FALSE_SIZE_CASES))
    return results


def _measure_request(
    server: ServerClient, request: Request, is_chunked: bool = False
) -> RequestResult:
    content = _iter_chunks(request.body) if is_chunked else request.body
    initial_mb, start_time = process_memory.reset_peak(server.process.pid), perf_counter()
    try:
        response = server.post(request.path, content=content, headers=request.headers)
    except httpx.TransportError as error:
        raise SystemExit(f"FAILED: POST {request.path} got no response: {error}") from None
    seconds = perf_counter() - start_time
    added_mb = max(process_memory.get_peak_mb(server.process.pid) - initial_mb, 0)
    error_body = "" if response.is_success else response.text
    body_mb = len(request.body) / 1e6
    return RequestResult(response.status_code, error_body, seconds, added_mb, body_mb)


def _iter_chunks(body: bytes) -> Iterator[bytes]:
    return (body[offset : offset + _CHUNK_BYTES] for offset in range(0, len(body), _CHUNK_BYTES))
