"""Time implementations in alternation and print tables. This module does not import `app`."""

import math
import statistics
import timeit
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from time import perf_counter

from benchmarks.baseline_process import BaselineProcess

type BatchRecognizer = Callable[[Sequence[bytes]], Iterable[str]]


@dataclass
class Comparison:
    """The times of ctcd and of a baseline for the same input."""

    name: str
    seconds: float
    baseline_name: str
    baseline_seconds: float
    note: str = ""

    @property
    def speedup(self) -> float:
        return self.baseline_seconds / self.seconds


def compare_timings(
    functions: Mapping[str, Callable[[], object]], rounds: int = 7, sample_seconds: float = 0.04
) -> dict[str, float]:
    """Return the median seconds per call of each function, over `rounds` samples.

    A sample repeats the call for about `sample_seconds`. The functions alternate, so that drift
    in the machine's speed affects them equally.
    """
    timers: dict[str, BaselineProcess | timeit.Timer] = {
        name: call if isinstance(call, BaselineProcess) else timeit.Timer(call, "gc.enable()")
        for name, call in functions.items()
    }
    samples: dict[str, list[float]] = {name: [] for name in functions}
    for timer in timers.values():
        timer.timeit(1)  # compiles kernels and fills caches
    call_counts = {
        name: math.ceil(sample_seconds / timer.timeit(1)) for name, timer in timers.items()
    }
    for _ in range(rounds):
        for name, timer in timers.items():
            samples[name].append(timer.timeit(call_counts[name]) / call_counts[name])
    return {name: statistics.median(times) for name, times in samples.items()}


def time_recognizers(
    recognizers: Mapping[str, BatchRecognizer], images: Sequence[bytes], chunk_size: int
) -> tuple[dict[str, list[str]], dict[str, float]]:
    """Run each recognizer once on all `images`, and return its texts and its total seconds.

    The recognizers alternate every `chunk_size` images, so that drift affects them equally.
    """
    texts: dict[str, list[str]] = {name: [] for name in recognizers}
    seconds = dict.fromkeys(recognizers, 0.0)
    for offset in range(0, len(images), chunk_size):
        for name, recognize in recognizers.items():
            start_time = perf_counter()
            texts[name] += recognize(images[offset : offset + chunk_size])
            seconds[name] += perf_counter() - start_time
    return texts, seconds


def print_table(title: str, header: Iterable[str], rows: Iterable[Iterable[object]]) -> None:
    """Print a Markdown table, flushing each row as soon as `rows` yields it."""
    headings = list(header)
    print(f"\n### {title}\n\n| {' | '.join(headings)} |\n|{' --- |' * len(headings)}", flush=True)
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)
