"""The client of `ctcd load`, extended to validate and classify each response."""

import itertools
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from time import perf_counter
from typing import NamedTuple, Self

import numpy as np

from app.cli.load_testing.client import LoadClient, TimedResponse
from benchmarks.operations.request_builders import (
    Request,
    generate_mixed_requests,
    has_expected_text,
)

CORRECT, WRONG, REJECTED, TIMED_OUT = "correct", "wrong", "429", "504"
_TIMEOUT_SECONDS = 60
_OPEN_LOOP_CONNECTION_COUNT = 500  # more than the capacity of a server's queue

type Validator = Callable[[Request, bytes], bool]


class Outcome(NamedTuple):
    status: str
    """CORRECT or WRONG for a 200, and otherwise the status code or the type of client error."""
    sent_at: float
    completed_at: float

    @property
    def latency(self) -> float:
        return self.completed_at - self.sent_at


class ValidatingClient(LoadClient):
    """A client that passes the request and the body of each 200 response to `is_correct`."""

    def __init__(self, port: int, is_correct: Validator) -> None:
        super().__init__(_TIMEOUT_SECONDS, base_url=f"http://127.0.0.1:{port}")
        self._is_correct = is_correct

    async def run_closed_loop(self, requests: Iterable[Request], concurrency: int) -> list[Outcome]:
        """Send `requests` on `concurrency` connections, each as soon as a connection is free."""
        return await self._collect_outcomes(zip(requests, itertools.repeat(0.0)), concurrency)

    async def run_open_loop(
        self, requests: Iterator[Request], rate: float, seconds: float, seed: int = 0
    ) -> list[Outcome]:
        """Send `rate` requests per second for `seconds`, at uniformly random times."""
        delays = np.sort(np.random.default_rng(seed).uniform(0, seconds, round(rate * seconds)))
        schedule = zip(requests, perf_counter() + delays, strict=False)
        return await self._collect_outcomes(schedule, _OPEN_LOOP_CONNECTION_COUNT)

    async def _collect_outcomes(
        self, schedule: Iterable[tuple[Request, float]], connection_count: int
    ) -> list[Outcome]:
        outcomes = list[Outcome]()

        def record_outcome(request: Request, _due_time: float, response: TimedResponse) -> None:
            status = response.status
            if status == "200":
                status = CORRECT if self._is_correct(request, response.body) else WRONG
            elif status == REJECTED and "retry-after" not in response.headers:
                status = "429 without Retry-After"
            outcomes.append(Outcome(status, response.sent_at, response.completed_at))

        await self.send_scheduled_requests(schedule, connection_count, record_outcome)
        return outcomes


class ReferenceResponses(dict[Request, bytes]):
    """An idle server's response body for each request. Under load, the bytes must be the same."""

    @classmethod
    async def record_from_server(cls, port: int, request_count: int) -> Self:
        responses = cls()

        def store_and_validate(request: Request, body: bytes) -> bool:
            responses[request] = body
            return has_expected_text(request, body)

        async with ValidatingClient(port, store_and_validate) as client:
            requests = itertools.islice(generate_mixed_requests(), request_count)
            counts = count_statuses(await client.run_closed_loop(requests, 1))
        if not is_mostly_correct(counts):
            raise RuntimeError(
                "Expected only 200s from the idle server, at least 90% of them correct, "
                f"but got {format_counts(counts)}."
            )
        return responses

    def is_correct(self, request: Request, body: bytes) -> bool:
        return body == self[request]


async def send_concurrent_requests(
    port: int, is_correct: Validator, request: Request, count: int
) -> Counter[str]:
    """Send `count` copies of `request` simultaneously, and count the statuses."""
    async with ValidatingClient(port, is_correct) as client:
        return count_statuses(await client.run_closed_loop([request] * count, count))


def select_outcomes(outcomes: Iterable[Outcome], status: str) -> list[Outcome]:
    return [outcome for outcome in outcomes if outcome.status == status]


def count_statuses(outcomes: Iterable[Outcome]) -> Counter[str]:
    return Counter(outcome.status for outcome in outcomes)


def format_counts(counts: Counter[str]) -> str:
    return ", ".join(f"{status}: {count:,}" for status, count in counts.most_common())


def is_mostly_correct(counts: Counter[str]) -> bool:
    """Return whether all responses are 200s, allowing recognition errors in 10% of them."""
    return counts.keys() <= {CORRECT, WRONG} and counts[CORRECT] >= 0.9 * counts.total() > 0
