"""`Dispatcher`: runs a worker's requests, subject to the backlog and the pixel budget."""

import math
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from functools import partial
from time import perf_counter

from ctc_core import Interrupted

from ..errors import OverloadedError
from .backlog import Backlog
from .context import RequestContext
from .costs import PageClass
from .pixel_budget import PixelBudget
from .progress import Progress
from .scheduler import Scheduler

# Smaller images bypass the pixel budget. The scheduler's limit on paused requests bounds them.
_MIN_BUDGETED_PIXELS = 1_000_000


class Dispatcher:
    def __init__(
        self, thread_count: int, timeout: float, max_decoded_pixels: int, max_queue: int
    ) -> None:
        self.scheduler = Scheduler(thread_count)
        self.backlog = Backlog(thread_count, thread_count + max_queue)
        self._pixel_budget = PixelBudget(max_decoded_pixels, self.scheduler)
        self._timeout, self._max_queue = timeout, max_queue

    def submit[Result](
        self, context: RequestContext, function: Callable[[], Result]
    ) -> Future[Result]:
        """Queue `function`. Its future fails with `OverloadedError` if the backlog rejects it."""
        context.scheduler = self.scheduler
        now = perf_counter()
        context.progress = progress = Progress(now, self._timeout, now + self._timeout)
        context.dispatcher = self

        def run_request() -> Result:
            context.record_stage_time("queue")
            try:
                result = context.interrupt.run(function)
                if progress.started_page_count and not progress.retry_after:
                    progress.page_count = progress.started_page_count  # without the failed items
                    self.backlog.record_progress(progress)
            except Exception:
                if not progress.retry_after:
                    raise
            finally:
                if progress.cancel:
                    self.backlog.remove(progress)
            if progress.retry_after:
                raise self._build_overload_error(progress.retry_after)
            return result

        return self.scheduler.submit(run_request, progress.group)

    def check_started(self, context: RequestContext) -> None:
        """Raise `OverloadedError` if the request was rejected, or still waits in the backlog."""
        progress = context.progress
        assert progress
        is_waiting = progress.group.rank is not None and not progress.has_started
        if progress.retry_after or (is_waiting and not progress.arrived_when_idle):
            raise self._build_overload_error(progress.retry_after or 1)

    def end_page_batch(self, progress: Progress) -> None:
        """Implement `RequestContext.end_page_batch`."""
        if self.backlog.end_turn_if_over(progress):
            self.scheduler.yield_slot()

    def _build_overload_error(self, retry_after: int) -> OverloadedError:
        return OverloadedError(
            f"The server is overloaded: earlier requests fill max_queue={self._max_queue}, or "
            f"would delay this one past deadline={self._timeout:g} s. Retry in {retry_after} s.",
            retry_after,
        )

    def _withdraw_request(self, progress: Progress) -> None:
        self._pixel_budget.cancel_waiters(progress.group)
        self.backlog.remove(progress)

    @contextmanager
    def reserve_pixels(
        self, context: RequestContext, page_class: PageClass, pixel_count: int, is_page: bool
    ) -> Iterator[None]:
        """Implement `RequestContext.reserve_pixels`."""
        progress, reservation = context.progress, None
        assert progress
        if not progress.page_class:
            progress.cancel = context.request.cancel
            # Not scoped to `run_request`: items of a map may outlive it, if another one failed.
            context.request.add_cleanup_callback(partial(self._withdraw_request, progress))
        self.backlog.add_if_long(progress, page_class, context.interrupt)
        is_ranked, is_budgeted = progress.group.rank is not None, pixel_count > _MIN_BUDGETED_PIXELS
        is_first_wait = not progress.has_started
        try:
            if is_ranked or is_budgeted:
                context.record_stage_time("preprocess")
                if is_ranked and is_first_wait:
                    self.scheduler.yield_slot()
                if is_budgeted:
                    with context.pause_page_timer():
                        reservation = self._pixel_budget.acquire(
                            pixel_count, progress.group, context.interrupt
                        )
                context.record_stage_time("queue" if is_first_wait else None)
            context.interrupt.check()
            self.backlog.mark_started(progress, is_page=is_page)
            if progress.retry_after:
                raise Interrupted
            if context.page_timer:
                progress.expiry_time = math.inf
            yield
        finally:
            if reservation:
                self._pixel_budget.release(reservation)
        if is_page and progress.page_count > 1:
            self.backlog.record_progress(progress)
