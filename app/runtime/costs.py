"""`CostModel`: the thread time that a page takes, learned from recent requests."""

import math
from collections.abc import Hashable
from typing import NamedTuple, Self

_WINDOW_SIZE = 16  # requests
# The prior orders requests until their class has been measured. It never rejects one.
_PRIOR_SECONDS_PER_PIXEL = 0.25e-6
_MIN_PRIOR_SECONDS, _MAX_PRIOR_SECONDS = 0.01, 1.0


class PageClass(NamedTuple):
    """Pages of similar cost. `pixel_count` is a power of two, to limit the number of classes."""

    file_format: str
    pixel_count: int

    @classmethod
    def from_header(cls, file_format: str, pixel_count: int) -> Self:
        return cls(file_format, 1 << round(math.log2(pixel_count or 1)))


class PageCost(NamedTuple):
    """Statistics of the thread seconds for one page."""

    mean: float
    median: float
    standard_deviation: float = 0.0
    sample_count: int = 0

    @property
    def is_measured(self) -> bool:
        return self.sample_count > 0

    @classmethod
    def from_prior(cls, page_class: PageClass) -> Self:
        seconds = page_class.pixel_count * _PRIOR_SECONDS_PER_PIXEL
        seconds = min(max(seconds, _MIN_PRIOR_SECONDS), _MAX_PRIOR_SECONDS)
        return cls(seconds, seconds)


class CostModel:
    """For each key, one sample from each of the last `_WINDOW_SIZE` requests. Not thread-safe."""

    def __init__(self) -> None:
        self._samples: dict[Hashable, dict[int, float]] = {}
        self._costs: dict[Hashable, PageCost] = {}

    def get_cost(self, key: Hashable) -> PageCost | None:
        return self._costs.get(key)

    def record_sample(self, key: Hashable, request_number: int, page_seconds: float) -> None:
        """Add a request's mean seconds per page, or replace its earlier sample."""
        samples = self._samples.setdefault(key, {})
        samples[request_number] = page_seconds
        if len(samples) > _WINDOW_SIZE:
            del samples[next(iter(samples))]
        values, count = sorted(samples.values()), len(samples)
        mean = sum(values) / count
        deviation = math.dist(values, [mean] * count) / math.sqrt(count)
        self._costs[key] = PageCost(mean, values[(count - 1) // 2], deviation, count)
