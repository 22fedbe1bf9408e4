"""Admission control: a bounded queue in front of the dispatcher."""

import asyncio
import math
from collections.abc import Callable
from functools import partial
from typing import Any

from ..errors import OverloadedError
from ..runtime import memory
from ..runtime.context import RequestContext
from ..runtime.dispatcher import Dispatcher
from ..runtime.progress import Progress
from ..settings import Settings

_SMOOTHING_FACTOR = 0.05  # of the exponential moving average of task durations
_MAX_INLINE_SECONDS = 0.02  # per iteration of the event loop
_HEAP_TRIM_TASK_SECONDS = 0.1
_SHORT_RESERVE_DIVISOR = 8  # short requests may exceed max_queue by max_queue / 8
_DEFAULT_PIXELS_PER_THREAD = 32_000_000  # for max_decoded_pixels


class AdmissionController:
    """Accepts or rejects tasks. Not thread-safe: use it only from the event loop."""

    def __init__(
        self, settings: Settings, thread_count: int, set_queue_depth: Callable[[int], None]
    ) -> None:
        self.thread_count = thread_count
        self._settings, self._set_queue_depth = settings, set_queue_depth
        max_pixels = settings.max_decoded_pixels or _DEFAULT_PIXELS_PER_THREAD * thread_count
        self.dispatcher = Dispatcher(
            thread_count, settings.deadline, max_pixels, settings.max_queue
        )
        self._task_count = 0
        self._mean_task_seconds = self._inline_seconds = 0.0

    def check_capacity(self) -> None:
        """Raise `OverloadedError` if the queue cannot take another task. Reserve nothing."""
        if (queue_depth := self._task_count - self.thread_count) < 0:
            return
        # Long requests must neither delay short ones nor take all of their queue capacity.
        long_count, max_queue = len(self.dispatcher.backlog), self._settings.max_queue
        short_count = max(queue_depth - long_count, 0)
        wait_seconds = short_count * self._mean_task_seconds / self.thread_count
        if queue_depth >= max_queue + min(long_count, max_queue // _SHORT_RESERVE_DIVISOR):
            raise OverloadedError(
                f"The queue is full: {queue_depth} requests are waiting and "
                f"max_queue={max_queue}. Retry later.",
                max(1, math.ceil(wait_seconds)),
            )
        if wait_seconds > self._settings.deadline:
            raise OverloadedError(
                f"The estimated queue time of {wait_seconds:.1f} s exceeds "
                f"deadline={self._settings.deadline:g} s. Retry later.",
                math.ceil(wait_seconds),
            )

    @property
    def can_run_inline(self) -> bool:
        """Whether this iteration of the event loop has time left for an inline task."""
        return self._inline_seconds < _MAX_INLINE_SECONDS

    def record_inline_time(self, seconds: float) -> None:
        """Charge `seconds` to the current iteration of the event loop."""
        if not self._inline_seconds:
            asyncio.get_running_loop().call_soon(setattr, self, "_inline_seconds", 0.0)
        self._inline_seconds += seconds

    def submit_task[Result](
        self, context: RequestContext, task: Callable[[], Result]
    ) -> asyncio.Future[Result]:
        """Run `task` on a thread. It never starts if its future is cancelled while it is queued."""
        self.check_capacity()
        future = asyncio.wrap_future(self.dispatcher.submit(context, task))
        assert context.progress
        future.add_done_callback(partial(self._record_completion, context.progress))
        self._update_task_count(1)
        return future

    def close(self) -> None:
        self.dispatcher.scheduler.close()

    def _record_completion(self, progress: Progress, future: asyncio.Future[Any]) -> None:
        self._update_task_count(-1)
        seconds = progress.group.get_busy_seconds()
        if seconds and progress.group.rank is None and not progress.retry_after:
            self._mean_task_seconds += _SMOOTHING_FACTOR * (seconds - self._mean_task_seconds)
        if seconds > _HEAP_TRIM_TASK_SECONDS or future.cancelled():
            memory.schedule_heap_trim()

    def _update_task_count(self, delta: int) -> None:
        self._task_count += delta
        self._set_queue_depth(max(self._task_count - self.thread_count, 0))
