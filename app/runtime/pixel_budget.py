"""`PixelBudget`: bounds the decoded pixels that all requests hold at one time."""

import math
import threading
from typing import NamedTuple

from ctc_core import Interrupt

from .scheduler import Scheduler, TaskGroup


class _Waiter(NamedTuple):
    group: TaskGroup
    pixel_count: int
    wake_event: threading.Event


def _get_sort_key(waiter: _Waiter) -> float:
    return -math.inf if waiter.group.rank is None else waiter.group.rank


class PixelBudget:
    """A counting semaphore that serves unranked requests first, and the others by rank.

    A reservation larger than `capacity` is granted when it is the only one. A thread must release
    one reservation before it waits for the next; then there is no deadlock.
    """

    def __init__(self, capacity: int, scheduler: Scheduler) -> None:
        self._capacity, self._scheduler = capacity, scheduler
        self._lock = threading.Lock()
        self._waiters: list[_Waiter] = []
        self._granted: set[_Waiter] = set()

    def acquire(self, pixel_count: int, group: TaskGroup, interrupt: Interrupt) -> _Waiter:
        """Wait, without a scheduler slot, until `pixel_count` fits. Return the reservation."""
        waiter = _Waiter(group, pixel_count, threading.Event())
        with self._lock:
            interrupt.check()  # under the lock, so that `cancel_waiters` cannot miss the waiter
            self._waiters.append(waiter)
            self._grant_waiters()
        if not waiter.wake_event.is_set():
            with self._scheduler.release_slot():
                waiter.wake_event.wait()
        return waiter

    def release(self, waiter: _Waiter) -> None:
        with self._lock:
            self._granted.discard(waiter)
            self._grant_waiters()

    def cancel_waiters(self, group: TaskGroup) -> None:
        """Make `acquire` return without a grant in the threads of the cancelled `group`."""
        with self._lock:
            cancelled = [waiter for waiter in self._waiters if waiter.group is group]
            for waiter in cancelled:
                self._waiters.remove(waiter)
                waiter.wake_event.set()
            if cancelled:
                self._grant_waiters()

    def _grant_waiters(self) -> None:
        self._waiters.sort(key=_get_sort_key)
        while self._waiters:
            reserved_pixels = sum(waiter.pixel_count for waiter in self._granted)
            if self._granted and reserved_pixels + self._waiters[0].pixel_count > self._capacity:
                return
            self._granted.add(waiter := self._waiters.pop(0))
            waiter.wake_event.set()
