"""`LoadRunner`: executes the runs of a load test and collects their statistics."""

import asyncio
import itertools
import math
import re
from array import array
from collections import Counter, defaultdict
from collections.abc import Coroutine, Iterator, Sequence
from dataclasses import dataclass, field
from importlib import import_module
from importlib.util import find_spec
from time import perf_counter, process_time
from typing import Any, NamedTuple

import orjson

from ...errors import StartupError
from .client import CONNECTION_ERROR_STATUS, TIMEOUT_STATUS, LoadClient, TimedResponse
from .workload import PreparedRequest

_SERVER_TIMING_ENTRY = re.compile(r"(\w+);dur=(\d+(?:\.\d+)?)")


class LoadProfile(NamedTuple):
    """`rate` is in requests per second, and `duration` in seconds.

    Without a `rate` the run is a closed loop: each connection sends again after its response.
    """

    concurrency: int
    rate: float | None
    duration: float


@dataclass(slots=True)
class RunStatistics:
    """`latencies` (in seconds) and `stage_totals_ms` cover the responses with status 200.

    `error_counts` counts all other requests by status. `changed_count` counts the responses that
    differ from their reference. `cpu_utilization` is the client's, as a fraction of one core.
    """

    elapsed_seconds: float
    timeout: float
    cpu_utilization: float = 0.0
    changed_count: int = 0
    latencies: array[float] = field(default_factory=lambda: array("d"))
    stage_totals_ms: defaultdict[str, float] = field(default_factory=lambda: defaultdict(float))
    error_counts: Counter[str] = field(default_factory=Counter)


class LoadRunner:
    def __init__(self, api_key: str | None, timeout: float) -> None:
        if api_key and not api_key.isprintable():
            raise StartupError(
                "The API key (--api-key or CTCD_API_KEY) contains a line break or another control "
                "character."
            )
        self._api_key, self._timeout = api_key, timeout

    def record_reference_responses(
        self, requests: Sequence[PreparedRequest], max_seconds: float
    ) -> None:
        """Send `requests` sequentially for up to `max_seconds`, and set their `response_hash`.

        Any status other than 200 or 429 is a configuration error and raises `StartupError`.
        """
        _run_coroutine(self._record_reference_responses(requests, max_seconds))

    def run_profile(
        self, requests: Sequence[PreparedRequest], profile: LoadProfile
    ) -> RunStatistics:
        """Send `requests` cyclically, at the concurrency, rate and duration of `profile`."""
        return _run_coroutine(self._run_profile(requests, profile))

    async def _record_reference_responses(
        self, requests: Sequence[PreparedRequest], max_seconds: float
    ) -> None:
        end_time, origin = perf_counter() + max_seconds, requests[0].url.origin()
        async with LoadClient(self._timeout, api_key=self._api_key) as client:
            for request in requests:
                status, body, *_ = await client.send_request(request)
                if status == TIMEOUT_STATUS:
                    raise StartupError(
                        f"{origin} did not respond within --timeout={self._timeout:g} s."
                    )
                if status == CONNECTION_ERROR_STATUS:
                    raise StartupError(f"Cannot reach {origin}: {body.decode()}")
                if status == "200":
                    request.response_hash = hash(body)
                elif status != "429":
                    detail = _extract_error_detail(status, body)
                    raise StartupError(f"{request.name} failed with status {status}: {detail}")
                if perf_counter() > end_time:
                    return

    async def _run_profile(
        self, requests: Sequence[PreparedRequest], profile: LoadProfile
    ) -> RunStatistics:
        statistics = RunStatistics(profile.duration, self._timeout)
        start_time, start_cpu_time = perf_counter(), process_time()
        end_time = start_time + profile.duration

        def record_response(
            request: PreparedRequest, scheduled_at: float, response: TimedResponse
        ) -> None:
            if response.status != "200":
                statistics.error_counts[response.status] += 1
                return
            # Latency counts from the scheduled time, so that a stall shows in all the requests
            # that it delays. This avoids coordinated omission.
            statistics.latencies.append(response.completed_at - min(scheduled_at, response.sent_at))
            statistics.elapsed_seconds = max(profile.duration, response.completed_at - start_time)
            if request.response_hash is None:
                request.response_hash = hash(response.body)
            statistics.changed_count += request.response_hash != hash(response.body)
            server_timing = response.headers.get("Server-Timing", "")
            for stage, milliseconds in _SERVER_TIMING_ENTRY.findall(server_timing):
                statistics.stage_totals_ms[stage] += float(milliseconds)

        scheduled_count = math.ceil(profile.rate * profile.duration) if profile.rate else 0
        send_times: Iterator[float] = itertools.takewhile(
            lambda now: now < end_time, iter(perf_counter, None)
        )
        if profile.rate:
            send_times = (start_time + index / profile.rate for index in range(scheduled_count))
        deadline = end_time + self._timeout
        async with LoadClient(self._timeout, deadline=deadline, api_key=self._api_key) as client:
            schedule = zip(itertools.cycle(requests), send_times)
            await client.send_scheduled_requests(schedule, profile.concurrency, record_response)
        wall_seconds = max(perf_counter() - start_time, profile.duration)
        statistics.cpu_utilization = (process_time() - start_cpu_time) / wall_seconds
        sent_count = len(statistics.latencies) + statistics.error_counts.total()
        if scheduled_count > sent_count:
            statistics.error_counts[TIMEOUT_STATUS] += scheduled_count - sent_count
        return statistics


def _extract_error_detail(status: str, body: bytes) -> str:
    if status == "401":
        return "The API key is missing or invalid; set --api-key or CTCD_API_KEY."
    try:
        return str(orjson.loads(body)["detail"])[:500]
    except ValueError, KeyError, TypeError:
        return "The response is not a ctcd error object; check the URL."


def _run_coroutine[Result](coroutine: Coroutine[Any, Any, Result]) -> Result:
    loop_factory = import_module("uvloop").new_event_loop if find_spec("uvloop") else None
    return asyncio.run(coroutine, loop_factory=loop_factory)
