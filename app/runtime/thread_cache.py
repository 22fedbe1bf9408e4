"""`ThreadCache`: reusable threads, without a queue in which a call could wait."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor


class ThreadCache:
    """Starts each call at once, on an idle thread or a new one. Thread-safe.

    An unbounded `ThreadPoolExecutor` does not guarantee that. It can overcount its idle threads,
    and then queues a call behind blocked threads, which deadlocks if they wait for that call.
    """

    def __init__(self) -> None:
        self._executors: list[ThreadPoolExecutor] = []  # each with a single thread
        self._idle_executors: list[ThreadPoolExecutor] = []

    def submit(self, function: Callable[..., object], *arguments: object) -> None:
        try:
            executor = self._idle_executors.pop()
        except IndexError:
            self._executors.append(executor := ThreadPoolExecutor(1, "ctcd"))
        future = executor.submit(function, *arguments)
        future.add_done_callback(lambda _: self._idle_executors.append(executor))

    def shutdown(self) -> None:
        """Wait for the running calls, and join all threads."""
        for executor in self._executors:
            executor.shutdown()
