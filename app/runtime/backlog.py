"""`Backlog`: the long requests of a worker, ranked for the scheduler or rejected."""

import math
import threading
from bisect import insort
from operator import attrgetter
from time import perf_counter

from ctc_core import Interrupt

from .costs import CostModel, PageClass, PageCost
from .planning import build_plan
from .progress import Progress

_LONG_REQUEST_SECONDS = 0.1  # of thread time; a shorter request is never ranked or rejected here
_CANCELLED_RANK = -1  # first, so that it frees its memory at once
_PARALLELISM_TIME_CONSTANT = 3.0  # seconds
_MIN_PARALLELISM = 0.05


class Backlog:
    """Ranks the long requests, and rejects those that cannot meet their deadline.

    The plan is rebuilt whenever a long request arrives, starts, finishes a page or ends. So the
    excess of a first burst, whose cost is unknown, is rejected as soon as one page has finished.
    """

    def __init__(self, thread_count: int, capacity: int) -> None:
        self._thread_count, self._capacity, self._costs = thread_count, capacity, CostModel()
        self._lock = threading.RLock()  # cancelling a rejected request calls `remove`
        self._requests: list[Progress] = []  # by arrival
        self._parallelism = float(thread_count)
        self._plan_time = 0.0
        self._busy_seconds_at_plan: dict[Progress, float] = {}  # empty unless a request waited

    def __len__(self) -> int:
        return len(self._requests)

    def add_if_long(self, request: Progress, page_class: PageClass, interrupt: Interrupt) -> None:
        """Add `request` if its estimated thread time exceeds `_LONG_REQUEST_SECONDS`.

        The first `page_class` of a request applies to all of its pages.
        """
        with self._lock:
            interrupt.check()  # under the lock, so that a request is never added after `remove`
            request.page_class = request.page_class or page_class
            if request.group.rank is not None or request.retry_after:
                return
            seconds = self._get_cost(request).median * request.page_count
            if (request.projected_seconds or seconds) > _LONG_REQUEST_SECONDS:
                if not self._requests:
                    request.arrived_when_idle, self._parallelism = True, self._thread_count
                insort(self._requests, request, key=attrgetter("arrival_time"))
                self._rebuild_plan(new_request=request)

    def mark_started(self, request: Progress, *, is_page: bool) -> None:
        """Check a last time that `request` can meet its deadline, before it does any work."""
        with self._lock:
            if request in self._requests and not request.has_started:
                self._rebuild_plan()
            request.has_started = True
            if is_page:
                request.start_page()

    def record_progress(self, request: Progress) -> None:
        """Update the cost model and the plan from the pages that `request` has finished."""
        with self._lock:
            page_seconds = request.project_total_seconds() / request.page_count
            self._costs.record_sample(request.get_cost_key(), request.request_number, page_seconds)
            if request in self._requests:
                self._rebuild_plan()

    def end_turn_if_over(self, request: Progress) -> bool:
        """Move `request` to the end of the queue if its turn is over, and return whether it is."""
        with self._lock:
            if request not in self._requests or not request.is_turn_over(self._parallelism):
                return False
            self._requests.remove(request)
            request.start_turn(perf_counter())
            self._requests.append(request)
            self._rebuild_plan()
            return True

    def remove(self, request: Progress) -> None:
        with self._lock:
            request.cancel = None  # it references the context, which references the request
            if request in self._requests:
                self._drop_request(request)
                self._rebuild_plan()

    def _get_cost(self, request: Progress) -> PageCost:
        assert request.page_class
        cost = self._costs.get_cost(request.get_cost_key())
        return cost or PageCost.from_prior(request.page_class)

    def _rebuild_plan(self, new_request: Progress | None = None) -> None:
        self._measure_parallelism(now := perf_counter())
        estimates = {
            request: request.build_estimate(
                self._get_cost(request), self._parallelism, now, is_new=request is new_request
            )
            for request in self._requests
        }
        plan = build_plan(estimates, self._capacity)
        for rank, request in enumerate(plan.order):
            request.group.rank = rank
        for request, wait in plan.rejected.items():
            request.retry_after = max(math.ceil(wait), 1)
            self._drop_request(request)
            if request.cancel:
                request.cancel()
        is_saturated = not all(request.has_started for request in plan.order)
        self._busy_seconds_at_plan = {
            request: request.group.get_busy_seconds() for request in plan.order if is_saturated
        }
        self._plan_time = now

    def _drop_request(self, request: Progress) -> None:
        self._requests.remove(request)
        if request.group.rank is not None:
            request.group.rank = _CANCELLED_RANK

    def _measure_parallelism(self, now: float) -> None:
        """Update the moving average of the number of threads that long requests get.

        Short requests and the pixel budget keep it below the thread count. It is measurable only
        while a long request waits to start.
        """
        if self._busy_seconds_at_plan and (elapsed := now - self._plan_time) > 0:
            busy_seconds = sum(
                request.group.get_busy_seconds() - seconds
                for request, seconds in self._busy_seconds_at_plan.items()
            )
            sample = max(busy_seconds / elapsed, _MIN_PARALLELISM)
            weight = -math.expm1(-elapsed / _PARALLELISM_TIME_CONSTANT)
            self._parallelism += weight * (sample - self._parallelism)
