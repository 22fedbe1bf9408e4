"""`PageTimer`: the deadline of one page of a document."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_MIN_POLL_SECONDS = 0.01


class PageTimer:
    """Calls `on_expiry` once `clock` has advanced by `timeout` seconds outside of `pause` blocks.

    `clock` must not run faster than real time. It stands still while other requests run, so a page
    does not expire in the queue.
    """

    def __init__(
        self, timeout: float, clock: Callable[[], float], on_expiry: Callable[[], None]
    ) -> None:
        self.timeout, self.has_expired = timeout, False
        self._clock, self._expiry_time = clock, clock() + timeout
        self._pause_time: float | None = None
        self._stopped = threading.Event()
        threading.Thread(target=self._wait_for_expiry, args=(on_expiry,), daemon=True).start()

    def close(self) -> None:
        self._stopped.set()

    @contextmanager
    def pause(self) -> Iterator[None]:
        """Exclude the block, in which the page waits for a resource that another page holds."""
        self._pause_time = pause_time = self._clock()
        try:
            yield
        finally:
            self._expiry_time += self._clock() - pause_time
            self._pause_time = None

    def _wait_for_expiry(self, on_expiry: Callable[[], None]) -> None:
        while (seconds := self._get_remaining_seconds()) > 0:
            if self._stopped.wait(max(seconds, _MIN_POLL_SECONDS)):
                return
        self.has_expired = True
        on_expiry()

    def _get_remaining_seconds(self) -> float:
        pause_time = self._pause_time  # first, as `pause` moves the expiry before it resets this
        return self._expiry_time - (self._clock() if pause_time is None else pause_time)
