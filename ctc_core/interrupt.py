"""Cooperative cancellation from another thread."""

from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar
from itertools import islice

import numpy as np

from ctc_core.errors import Interrupted


class Interrupt:
    """A cancellation flag. Kernels poll it once per frame, and Python loops every few items."""

    __slots__ = ("flag",)

    def __init__(self) -> None:
        self.flag = np.zeros(1, np.uint8)

    def set(self) -> None:
        """Request cancellation. Any thread may call this."""
        self.flag[0] = 1

    def check(self) -> None:
        """Raise `Interrupted` if cancellation was requested."""
        if self.flag[0]:
            raise Interrupted

    def run[**Arguments, Item](
        self, function: Callable[Arguments, Item], *args: Arguments.args, **kwargs: Arguments.kwargs
    ) -> Item:
        """Call `function` with this as the current interrupt, and return its result.

        Library calls inside `function` raise `Interrupted` once the flag is set.
        """
        token = _current_interrupt.set(self)
        try:
            return function(*args, **kwargs)
        finally:
            _current_interrupt.reset(token)


# The default is never set, so all contexts can share it.
_current_interrupt = ContextVar("interrupt", default=Interrupt())  # noqa: B039
get_current_interrupt = _current_interrupt.get


def iter_interruptible[Item](items: Iterable[Item], interval: int = 128) -> Iterator[Item]:
    """Yield `items`, checking the current interrupt once per `interval` items."""
    interrupt, remaining = get_current_interrupt(), iter(items)
    for first in remaining:
        interrupt.check()
        yield first
        yield from islice(remaining, interval - 1)
