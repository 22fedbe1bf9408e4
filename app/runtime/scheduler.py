"""`Scheduler`: shares threads among requests, and among the items of one request."""

import math
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager
from itertools import islice
from time import perf_counter
from typing import Any, NamedTuple

from .thread_cache import ThreadCache

_TIME_SLICE_SECONDS = 0.02  # after this time, a map yields its slot to waiting requests
_MAX_IN_FLIGHT_PER_THREAD = 4  # items of one map
_MAX_PAUSED_PER_THREAD = 8  # unranked requests; limited because each retains its memory


class TaskGroup:
    """The tasks of one request. Groups with a `rank` run in ascending order of rank."""

    __slots__ = ("_usage", "items", "paused_threads", "rank")

    def __init__(self) -> None:
        self.rank: int | None = None
        self.items = deque[_Task[Any]]()
        self.paused_threads = deque[_PausedThread]()
        self._usage = 0.0, 0.0, 0  # one tuple, so that any thread can read it without a lock

    def get_busy_seconds(self) -> float:
        """Return the total time for which the group has held slots, including the current ones."""
        busy_offset, _, slot_count = self._usage
        return busy_offset + slot_count * perf_counter()

    def get_active_seconds(self) -> float:
        """Return the time for which the group has held at least one slot."""
        _, active_offset, slot_count = self._usage
        return active_offset + bool(slot_count) * perf_counter()

    def add_slots(self, change: int) -> None:
        (busy_offset, active_offset, slot_count), now = self._usage, perf_counter()
        active_change = bool(slot_count + change) - bool(slot_count)
        active_offset -= active_change * now
        self._usage = busy_offset - change * now, active_offset, slot_count + change


class _PausedThread(NamedTuple):
    group: TaskGroup
    resumed: threading.Event


class _Task[Result]:
    """A call, whose future the task references only until `detach_future`.

    A failed call's traceback references the task through the frames that ran it. If the task kept
    the future, the exception and the images in its frames would stay in a reference cycle.
    """

    def __init__(self, function: Callable[[], Result], group: TaskGroup) -> None:
        self.group, self.future = group, Future[Result]()
        self._unclaimed = [(function, self.future)]

    def detach_future(self) -> Future[Result]:
        future = self.future
        del self.future
        return future

    def run(self) -> bool:
        """Claim and run the call. Return false if it was already claimed or cancelled."""
        try:
            function, future = self._unclaimed.pop()
        except IndexError:
            return False
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(function())
            except Exception as error:
                future.set_exception(error)
                del future  # this frame is in the error's traceback
        return True

    def cancel(self) -> None:
        self._unclaimed.clear()
        self.detach_future().cancel()


class _CurrentSlot(threading.local):
    group: TaskGroup
    slice_end: float

    def begin_slice(self, group: TaskGroup) -> None:
        self.group, self.slice_end = group, perf_counter() + _TIME_SLICE_SECONDS


class Scheduler:
    """At most `thread_count` threads run at a time, each holding a slot.

    Unranked requests take turns, round-robin. All ranked requests together are one more
    participant, whose turn goes to the lowest rank that has a paused thread or an item of a map.
    So ranked requests finish one after another, and delay an unranked one by a single time slice.
    An otherwise idle slot runs an item of an unranked request.

    A thread never waits for another task while it holds a slot, so maps can nest.
    """

    def __init__(self, thread_count: int) -> None:
        self.thread_count = self._free_slots = thread_count
        self._lock, self._current_slot = threading.Lock(), _CurrentSlot()
        self._unranked = deque[_Task[Any] | _PausedThread]()
        self._unranked_paused_count = 0
        self._turns_before_ranked = 0
        self._ready_groups: dict[TaskGroup, None] = {}  # with `items` or `paused`; an ordered set
        self._threads = ThreadCache()  # the slots limit concurrency

    def submit[Result](
        self, function: Callable[[], Result], group: TaskGroup | None = None
    ) -> Future[Result]:
        """Queue a request. If its future is cancelled while it waits, it never starts."""
        task = _Task(function, group or TaskGroup())
        self._enqueue_task(task, is_item=False)
        return task.detach_future()

    @contextmanager
    def acquire_slot(self) -> Iterator[None]:
        """Hold a slot, so that an external thread, such as the main thread, can call `map`."""
        self._wait_for_slot(TaskGroup())
        try:
            yield
        finally:
            self._hand_off_slot(self._current_slot.group)

    @contextmanager
    def release_slot(self) -> Iterator[None]:
        """Let other tasks use the calling thread's slot while it blocks."""
        self._hand_off_slot(group := self._current_slot.group)
        try:
            yield
        finally:
            self._wait_for_slot(group)

    def yield_slot(self) -> None:
        """Pause the calling thread until the tasks with higher priority have had their turn."""
        group = self._current_slot.group
        with self._lock:
            resumed = self._add_paused_thread(group)
        self._hand_off_slot(group)
        resumed.wait()
        self._current_slot.begin_slice(group)

    def run_blocking[Result](self, call: Callable[[], Result]) -> Result:
        """Return `call()`, which waits for a child process.

        The caller keeps its slot on the child's behalf, but yields it after each time slice.
        """
        task = _Task(call, self._current_slot.group)
        self._threads.submit(task.run)
        while not wait([task.future], _TIME_SLICE_SECONDS).done:
            if self._may_pause(task.group):
                self.yield_slot()
        return task.detach_future().result()

    def map[Result](self, calls: Iterable[Callable[[], Result]]) -> Generator[Result]:
        """Yield each call's result, in order. The caller must hold a slot, and runs calls too."""
        calls, in_flight, group = iter(calls), deque[_Task[Result]](), self._current_slot.group
        max_in_flight = _MAX_IN_FLIGHT_PER_THREAD * self.thread_count
        try:
            while True:
                for call in islice(calls, max_in_flight - len(in_flight)):
                    in_flight.append(_Task(call, group))
                    if len(in_flight) > 1:
                        self._enqueue_task(in_flight[-1], is_item=True)
                if not in_flight:
                    return
                if in_flight[0].future.done():
                    yield in_flight.popleft().detach_future().result()
                elif perf_counter() > self._current_slot.slice_end and self._may_pause(group):
                    self.yield_slot()
                elif not any(map(self._run_item, in_flight)):
                    with self.release_slot():
                        wait([in_flight[0].future])
        finally:
            while in_flight:
                in_flight.pop().cancel()

    def close(self) -> None:
        """Join the threads. All requests must have finished or been cancelled."""
        self._threads.shutdown()

    def _may_pause(self, group: TaskGroup) -> bool:
        """Return whether `_MAX_PAUSED_PER_THREAD` allows a thread of `group` to pause.

        Ranked requests need no limit: one starts only when those before it leave a slot idle.
        """
        limit = _MAX_PAUSED_PER_THREAD * self.thread_count
        return group.rank is not None or self._unranked_paused_count < limit

    def _run_item(self, task: _Task[Any]) -> bool:
        with self._lock:
            if task in task.group.items:  # on a busy server no other thread would dequeue it
                task.group.items.remove(task)
                self._update_readiness(task.group)
        return task.run()

    def _enqueue_task(self, task: _Task[Any], *, is_item: bool) -> None:
        with self._lock:
            if not self._take_free_slot(task.group):
                (task.group.items if is_item else self._unranked).append(task)
                self._update_readiness(task.group)
                return
        self._threads.submit(self._run_tasks, task)

    def _run_tasks(self, task: _Task[Any] | None) -> None:
        while task:
            self._current_slot.begin_slice(task.group)
            task.run()
            task = self._reassign_slot(task.group)

    def _wait_for_slot(self, group: TaskGroup) -> None:
        with self._lock:
            resumed = None if self._take_free_slot(group) else self._add_paused_thread(group)
        if resumed:
            resumed.wait()
        self._current_slot.begin_slice(group)

    def _hand_off_slot(self, group: TaskGroup) -> None:
        if task := self._reassign_slot(group):
            self._threads.submit(self._run_tasks, task)

    def _reassign_slot(self, group: TaskGroup) -> _Task[Any] | None:
        """Pass a slot of `group` to a paused thread, or free it, or return a task to run in it."""
        with self._lock:
            group.add_slots(-1)
            if group.rank is not None:
                self._turns_before_ranked = len(self._unranked)
            successor = self._pop_successor()
            if successor is None:
                self._free_slots += 1
                return None
            successor.group.add_slots(1)
        if isinstance(successor, _Task):
            return successor
        successor.resumed.set()
        return None

    # The methods below require the lock.

    def _take_free_slot(self, group: TaskGroup) -> bool:
        if not self._free_slots:
            return False
        self._free_slots -= 1
        group.add_slots(1)
        return True

    def _add_paused_thread(self, group: TaskGroup) -> threading.Event:
        thread = _PausedThread(group, threading.Event())
        if group.rank is None:
            self._unranked.append(thread)
            self._unranked_paused_count += 1
        else:
            group.paused_threads.append(thread)
            self._update_readiness(group)
        return thread.resumed

    def _pop_successor(self) -> _Task[Any] | _PausedThread | None:
        group = min(self._ready_groups, key=_get_sort_key, default=None)
        if self._unranked and (self._turns_before_ranked or not group or group.rank is None):
            self._turns_before_ranked = max(self._turns_before_ranked - 1, 0)
            self._unranked_paused_count -= isinstance(self._unranked[0], _PausedThread)
            return self._unranked.popleft()
        if not group:
            return None
        successor = (group.paused_threads or group.items).popleft()
        self._update_readiness(group)
        return successor

    def _update_readiness(self, group: TaskGroup) -> None:
        if group.paused_threads or group.items:
            self._ready_groups[group] = None
        else:
            self._ready_groups.pop(group, None)


def _get_sort_key(group: TaskGroup) -> float:
    return math.inf if group.rank is None else group.rank
