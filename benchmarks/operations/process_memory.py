"""The resident memory of a process in MB (10^6 bytes), as Linux reports it."""

import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

_SAMPLE_INTERVAL_SECONDS = 0.01


def get_resident_mb(pid: int) -> float:
    return _read_status_mb(pid, "VmRSS")


def get_peak_mb(pid: int) -> float:
    return _read_status_mb(pid, "VmHWM")


def reset_peak(pid: int) -> float:
    """Reset the peak to the current resident memory, and return that in MB."""
    Path(f"/proc/{pid}/clear_refs").write_text("5")
    return get_resident_mb(pid)


def get_tree_resident_mb(pid: int) -> float:
    """Return the resident memory of a process and its children. Shared pages count in each."""
    total_mb = get_resident_mb(pid)
    for child in psutil.Process(pid).children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            # Until its exec, a child reports the memory of its parent.
            if child.cmdline() != psutil.Process(pid).cmdline():
                total_mb += child.memory_info().rss / 1e6
    return total_mb


@contextmanager
def sample_tree_memory(pid: int) -> Iterator[list[float]]:
    """Yield a list to which a thread appends `get_tree_resident_mb(pid)` every 10 ms.

    On exit, its first element becomes the exact peak of the process without its children.
    """
    samples, stop_event = [reset_peak(pid)], threading.Event()

    def collect_samples() -> None:
        while not stop_event.wait(_SAMPLE_INTERVAL_SECONDS):
            samples.append(get_tree_resident_mb(pid))

    (sampler := threading.Thread(target=collect_samples)).start()
    try:
        yield samples
    finally:
        stop_event.set()
        sampler.join()
    samples[0] = get_peak_mb(pid)


def _read_status_mb(pid: int, field: str) -> float:
    match = re.search(rf"{field}:\s+(\d+) kB", Path(f"/proc/{pid}/status").read_text())
    if not match:
        raise RuntimeError(f"/proc/{pid}/status has no {field}: the process has exited.")
    return int(match[1]) * 1024 / 1e6
