"""`RequestContext`: cancellation, stage timing and parallel execution for one request."""

import math
from collections.abc import Callable, Generator, Hashable, Iterable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from functools import partial
from time import perf_counter
from typing import Protocol, Self

import ctc_core as ctc

from ..errors import DeadlineExceededError
from .costs import PageClass
from .page_timer import PageTimer
from .progress import Progress
from .scheduler import Scheduler


class PageDispatcher(Protocol):
    def reserve_pixels(
        self, context: RequestContext, page_class: PageClass, pixel_count: int, is_page: bool
    ) -> AbstractContextManager[None]: ...

    def end_page_batch(self, progress: Progress) -> None: ...


class RequestContext:
    """The state of one request, passed to each function that works on it.

    `stage_times` collects (stage, seconds) pairs, and `observations` other (name, value) pairs for
    the metrics. A context created from a `parent` shares all state with it except the stage timer.
    Only a context that a `Dispatcher` runs has a `progress` and a `dispatcher`.
    """

    __slots__ = (
        "_cancel_callbacks",
        "_request",
        "_stage_start_time",
        "dispatcher",
        "interrupt",
        "observations",
        "page_timer",
        "progress",
        "scheduler",
        "stage_times",
    )

    def __init__(self, parent: Self | None = None) -> None:
        self.interrupt: ctc.Interrupt = parent.interrupt if parent else ctc.Interrupt()
        self.stage_times: list[tuple[str, float]] = parent.stage_times if parent else []
        self.observations: list[tuple[str, float]] = parent.observations if parent else []
        self._cancel_callbacks: list[Callable[[], object]] = (
            parent._cancel_callbacks if parent else []
        )
        self.scheduler: Scheduler | None = parent.scheduler if parent else None
        self.progress: Progress | None = parent.progress if parent else None
        self.dispatcher: PageDispatcher | None = parent.dispatcher if parent else None
        self.page_timer: PageTimer | None = parent.page_timer if parent else None
        self._request: RequestContext | None = parent.request if parent else None
        self._stage_start_time = perf_counter()

    @property
    def request(self) -> RequestContext:
        """The context without a parent. Cancelling it cancels all the others."""
        return self._request or self

    def map[Item, Result](
        self, function: Callable[[Item, RequestContext], Result], items: Iterable[Item]
    ) -> Generator[Result]:
        """Yield `function(item, child_context)` for each item, in order, using all free threads.

        The calling thread consumes `items` lazily, a few ahead of the results. An item's exception
        is raised at its position. Other requests may run between items, so hold no lock across
        them. Without a scheduler, the items run sequentially.
        """

        def run_item(item: Item) -> Result:
            self.interrupt.check()
            return self.interrupt.run(function, item, RequestContext(self))

        calls = (partial(run_item, item) for item in items)
        results = self.scheduler.map(calls) if self.scheduler else (call() for call in calls)
        with closing(results):
            # The items record their own time, so this timer is paused while they run.
            unattributed_seconds = self.record_stage_time(None)
            for result in results:
                self._stage_start_time = perf_counter() - unattributed_seconds
                yield result
                unattributed_seconds = self.record_stage_time(None)
            self._stage_start_time = perf_counter() - unattributed_seconds

    def run_blocking[Result](self, call: Callable[[], Result]) -> Result:
        """Return `call()`, which waits for a child process. Other requests may run meanwhile."""
        return self.scheduler.run_blocking(call) if self.scheduler else call()

    def set_page_count(self, page_count: int, *, has_page_deadline: bool = False) -> None:
        """Declare how many pages or images the whole request has. The default is one.

        With `has_page_deadline`, the deadline applies to each `run_page` call and not to their sum.
        """
        if self.progress:
            self.progress.page_count = page_count
            self.progress.has_page_deadline = has_page_deadline

    def run_page[Result](self, function: Callable[[RequestContext], Result]) -> Result:
        """Return `function(page_context)`. At its deadline, only that context is cancelled."""
        progress = self.progress
        if not (progress and progress.has_page_deadline):
            return function(self)
        page = RequestContext(self)
        page.interrupt, page._cancel_callbacks = ctc.Interrupt(), []
        timer = PageTimer(progress.timeout, progress.group.get_active_seconds, page.cancel)
        page.page_timer = timer
        try:
            with closing(timer), self.register_cancel_callback(page.cancel):
                return page.interrupt.run(function, page)
        except ctc.Interrupted:
            if not timer.has_expired:
                raise
        finally:
            page.cancel()  # the items of a map may outlive it
        raise DeadlineExceededError(f"The page exceeded deadline={timer.timeout:g} s.")

    def pause_page_timer(self) -> AbstractContextManager[None]:
        """Exclude the block, which waits for another page, from this page's deadline."""
        return self.page_timer.pause() if self.page_timer else nullcontext()

    def end_page_batch(self, *, is_last: bool) -> None:
        """Call this while no page is in progress. A long document may wait for its next turn."""
        self.stage_times[:] = self.sum_stage_times().items()
        progress = self.progress
        if not (self.dispatcher and progress and progress.has_page_deadline):
            return
        progress.has_finished_page = True
        progress.expiry_time = perf_counter() + progress.timeout if is_last else math.inf
        if not is_last:
            self.dispatcher.end_page_batch(progress)

    @contextmanager
    def wait_for_client(self) -> Iterator[None]:
        """Let other requests have this thread's slot and its planned time during the block."""
        assert self.scheduler and self.progress
        self.progress.is_waiting_for_client = self.progress.has_finished_page = True
        self.progress.expiry_time = math.inf
        with self.scheduler.release_slot():
            try:
                yield
            finally:
                self.progress.is_waiting_for_client = False

    def set_cost_variant(self, variant: Hashable) -> None:
        """Declare the options on which a page's cost depends. `variant` must have few values."""
        if self.progress and not self.progress.page_class:
            self.progress.variant = variant

    def reserve_pixels(
        self, page_class: PageClass, pixel_count: int, *, is_page: bool = True
    ) -> AbstractContextManager[None]:
        """Wait until the request is scheduled, and hold `pixel_count` of the budget in the block.

        The block decodes and processes one page or, if `is_page` is false, opens its file. Blocks
        must not nest. Raises `Interrupted` if the request is cancelled or rejected while it waits.
        """
        if not self.dispatcher:
            return nullcontext()
        return self.dispatcher.reserve_pixels(self, page_class, pixel_count, is_page)

    def record_stage_time(self, stage: str | None) -> float:
        """Restart the timer, and return the elapsed seconds. Attribute them to `stage`, if any."""
        now = perf_counter()
        seconds, self._stage_start_time = now - self._stage_start_time, now
        if stage:
            self.stage_times.append((stage, seconds))
        return seconds

    def sum_stage_times(self) -> dict[str, float]:
        totals: dict[str, float] = {}
        for stage, seconds in self.stage_times:
            totals[stage] = totals.get(stage, 0.0) + seconds
        return totals

    def pop_observations(self) -> list[tuple[str, float]]:
        """Remove and return the observations so far. Other threads may append meanwhile."""
        observations = self.observations.copy()
        del self.observations[: len(observations)]
        return observations

    def run_stage[Result](self, stage: str, function: Callable[[], Result]) -> Result:
        """Return `function()`, and then call `record_stage_time(stage)`."""
        result = function()
        self.record_stage_time(stage)
        return result

    @contextmanager
    def register_cancel_callback(self, callback: Callable[[], object]) -> Iterator[None]:
        """Make `cancel` call `callback` while the block runs.

        Raises `Interrupted` if the request is already cancelled. A concurrent `cancel` may still
        call `callback` just after the block has ended.
        """
        try:
            self.add_cleanup_callback(callback)
            yield
        finally:
            self._cancel_callbacks.remove(callback)

    def add_cleanup_callback(self, callback: Callable[[], object]) -> None:
        """Like `register_cancel_callback`, but for the remaining lifetime of the request."""
        self._cancel_callbacks.append(callback)
        self.interrupt.check()  # after the append, so that a concurrent `cancel` is never missed

    def cancel(self) -> None:
        """Set the interrupt flag and call the registered callbacks. Thread-safe."""
        self.interrupt.set()
        for callback in self._cancel_callbacks.copy():
            callback()
