"""A real `Dispatcher` with one thread and a fake clock, for deterministic tests."""

from collections import deque
from concurrent.futures import wait
from dataclasses import dataclass, field
from functools import partial

from app.errors import OverloadedError
from app.runtime import backlog, dispatcher, scheduler
from app.runtime import context as context_module
from app.runtime.context import RequestContext
from app.runtime.costs import PageClass

STEP_SECONDS = 0.025
PAGE, LINE = PageClass("PNG", 1 << 22), PageClass("PNG", 1 << 14)


@dataclass(eq=False)
class Request:
    arrival_time: float
    page_count: int = 1
    page_seconds: float = 1.0
    page_class: PageClass = PAGE
    has_page_deadline: bool = False

    status: int | None = None
    retry_after: int | None = None
    end_time: float = 0.0
    used_seconds: float = 0.0
    page_end_times: list[float] = field(default_factory=list)

    @property
    def latency(self):
        return self.end_time - self.arrival_time


def create_line_request(arrival_time):
    return Request(arrival_time, page_seconds=STEP_SECONDS, page_class=LINE)


class Simulation:
    """Each step of a request advances the clock, and then handles arrivals and deadlines."""

    def __init__(self, monkeypatch, deadline):
        self.now = 0.0
        for module in (backlog, context_module, dispatcher, scheduler):
            monkeypatch.setattr(module, "perf_counter", lambda: self.now)
        self._dispatcher = dispatcher.Dispatcher(1, deadline, max_decoded_pixels=1, max_queue=64)
        self._arrivals, self._contexts, self._futures = deque(), {}, []

    def run(self, requests):
        self._arrivals += sorted(requests, key=lambda request: request.arrival_time)
        while self._arrivals:
            idle_seconds = max(self._arrivals[0].arrival_time - self.now, 0) + 1e-9
            self._dispatcher.scheduler.submit(partial(self._advance_clock, idle_seconds)).result(10)
            while self._futures:
                assert wait([self._futures.pop()], timeout=60).done
            self._dispatcher.scheduler.submit(lambda: None).result(10)  # after the done callbacks
        return requests

    def _advance_clock(self, seconds):
        self.now += seconds
        while self._arrivals and self._arrivals[0].arrival_time <= self.now:
            request = self._arrivals.popleft()
            context = self._contexts[request] = RequestContext()
            future = self._dispatcher.submit(
                context, partial(self._process_request, request, context)
            )
            future.add_done_callback(
                lambda future, request=request: self._record_response(request, future.result)
            )
            self._futures.append(future)
        for request, context in list(self._contexts.items()):
            if self.now > context.progress.expiry_time:
                self._record_response(
                    request, partial(self._dispatcher.check_started, context), 504
                )

    def _process_request(self, request, context):
        def run_step(*_):
            request.used_seconds += STEP_SECONDS
            self._advance_clock(STEP_SECONDS)

        def process_page(context):
            with context.reserve_pixels(request.page_class, 1):
                list(context.map(run_step, range(round(request.page_seconds / STEP_SECONDS))))

        context.set_page_count(request.page_count, has_page_deadline=request.has_page_deadline)
        for index in range(request.page_count):
            list(context.map(lambda _, context: context.run_page(process_page), [index]))
            request.page_end_times.append(self.now)
            context.end_page_batch(is_last=index == request.page_count - 1)

    def _record_response(self, request, get_result, status=200):
        if context := self._contexts.pop(request, None):
            try:
                get_result()
            except OverloadedError as error:
                status, request.retry_after = 429, error.retry_after
            request.status, request.end_time = status, self.now
            context.cancel()
