"""Order statistics that several packages use."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray


def compute_quantile(values: NDArray[Any], fraction: float) -> float:
    """Compute `np.quantile` without its overhead, which is a tenth of the time to read a word."""
    ordered = np.sort(values, axis=None)
    position = fraction * (len(ordered) - 1)
    low, high = ordered[[math.floor(position), math.ceil(position)]].tolist()
    return float(low + (high - low) * (position % 1))


def compute_weighted_median(values: NDArray[Any], weights: NDArray[Any]) -> float:
    """Return the smallest value that has half of the weight at or below it; 0 without values."""
    if not len(values):
        return 0.0
    return float(np.quantile(values, 0.5, weights=weights, method="inverted_cdf"))
