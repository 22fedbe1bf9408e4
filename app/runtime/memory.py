"""glibc malloc tuning that keeps a worker's resident memory near its live heap size."""

import ctypes
import os
import platform
import threading

_LIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8  # see mallopt(3)
_TRIM_DELAY_SECONDS = 2.0
_pending_trim_lock = threading.Lock()  # held while a trim is scheduled


def configure_malloc() -> None:
    """Use a single malloc arena, unless the operator has set a `MALLOC_*` variable.

    Per-thread arenas would each retain their own peak size. Blocks of up to 16 MiB come from the
    arena too, because an mmap call for each tensor would slow down long lines.
    """
    if _LIBC and not any(name.startswith("MALLOC_") for name in os.environ):
        _LIBC.mallopt(_M_ARENA_MAX, 1)
        _LIBC.mallopt(_M_MMAP_THRESHOLD, 16 << 20)
        _LIBC.mallopt(_M_TRIM_THRESHOLD, 64 << 20)


def trim_heap() -> None:
    """Return the heap's free pages to the operating system."""
    if _LIBC:
        _LIBC.malloc_trim(0)


def schedule_heap_trim() -> None:
    """Call `trim_heap` after `_TRIM_DELAY_SECONDS`, unless a call is already scheduled.

    After an immediate trim, the next large request would spend 10% of its time on page faults.
    """

    def run_trim() -> None:
        _pending_trim_lock.release()
        trim_heap()

    if _pending_trim_lock.acquire(blocking=False):
        timer = threading.Timer(_TRIM_DELAY_SECONDS, run_trim)
        timer.daemon = True
        timer.start()
