"""The emission matrix as kernels read it: the unmodified input values and per-frame statistics.

Values are normalized lazily. At 18,710 classes one pass over the matrix costs more than a whole
search, so kernels convert only the values that they read, and skip blocks of classes by their
maxima.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ctc_core._kernels import simd
from ctc_core._kernels.arithmetic import exp, exp_float32
from ctc_core._kernels.simd import FLOAT32_LANES, LANES, Float64x8
from ctc_core.jit import inline_kernel, kernel, signed, unsigned

type Floats = NDArray[np.floating[Any]]
type Ints = NDArray[np.int32]
type Records = NDArray[Any]
Record = Any  # one element of Records; kernels hold it by reference

CLASSES_PER_BLOCK = 256
_MIN_POSITIVE_FLOAT64 = 5e-324

FRAME_SUMMARY = np.dtype(
    [
        ("peak", "f8"),  # the maximum input value
        ("total", "f8"),  # the sum of the values, or of e^(value - peak) if `is_log`
        ("log_total", "f8"),
        ("best", "i8"),  # the argmax; the first column in a tie
        ("log_best", "f8"),  # the log-probability of `best`
    ]
)


class Frames(NamedTuple):
    """A [T, V] matrix, its [T] `FRAME_SUMMARY` records and the maximum of each block of classes."""

    # One of the two is empty, so that each kernel is compiled once for both precisions.
    float32_values: Floats
    float64_values: Floats
    summary: Records
    block_peaks: Floats
    interrupt_flag: NDArray[np.uint8]
    class_count: int
    blank: int
    is_log: bool


@kernel  # an inline kernel would not count the references that it returns
def slice_batch_item(
    frames: Frames, first_row: int, summary: Records, block_peaks: Floats, is_log: bool
) -> Frames:
    """Return the batch item that has `len(summary)` frames and starts at row `first_row`."""
    return Frames(
        frames.float32_values[first_row:],
        frames.float64_values[first_row:],
        summary,
        block_peaks,
        frames.interrupt_flag,
        frames.class_count,
        frames.blank,
        is_log,
    )


@inline_kernel
def get_value(frames: Frames, t: int, token: int) -> float:
    """Return the unnormalized input value of `token` in frame `t`."""
    row, column = unsigned(t), unsigned(token)
    if len(frames.float32_values):
        return float(np.float64(frames.float32_values[row, column]))
    return float(frames.float64_values[row, column])


@inline_kernel
def load_values(frames: Frames, t: int, token: int, fill_value: float) -> Float64x8:
    """Load LANES input values starting at `token`, padded with `fill_value` past the row's end."""
    offset, remaining = t * frames.class_count + token, frames.class_count - token
    if remaining >= LANES:
        return (
            simd.load(frames.float32_values, offset)
            if len(frames.float32_values)
            else simd.load(frames.float64_values, offset)
        )
    if len(frames.float32_values):
        values = simd.load_masked(frames.float32_values, offset, remaining)
    else:
        values = simd.load_masked(frames.float64_values, offset, remaining)
    return simd.keep_first(values, remaining, fill_value)


@inline_kernel
def to_log_prob(frames: Frames, t: int, value: float) -> float:
    """Convert an input value of frame `t` to a normalized log-probability."""
    frame = frames.summary[unsigned(t)]
    shifted = value - frame["peak"] if frames.is_log else math.log(value)
    return float(shifted - frame["log_total"])


@inline_kernel
def get_log_prob(frames: Frames, t: int, token: int) -> float:
    return to_log_prob(frames, t, get_value(frames, t, token))


@inline_kernel
def to_value_bound(frames: Frames, t: int, min_log_prob: float) -> float:
    """Convert `min_log_prob` to a conservative lower bound on the input values of frame `t`.

    Values that represent a probability of zero are always below the bound.
    """
    frame = frames.summary[unsigned(t)]
    log_bound = min_log_prob + frame["log_total"] - 1e-9
    bound: float = log_bound + frame["peak"] if frames.is_log else math.exp(log_bound)
    min_bound = -1.7e308 if frames.is_log else _MIN_POSITIVE_FLOAT64
    return bound if bound > min_bound else min_bound


@inline_kernel
def find_next_token(frames: Frames, t: int, start: int, stop: int, min_value: float) -> int:
    """Return the first token in [start, stop) with value >= `min_value`, or an index >= `stop`."""
    while start < stop:
        block = unsigned(start) // unsigned(CLASSES_PER_BLOCK)
        block_end = (signed(block) + 1) * CLASSES_PER_BLOCK
        if frames.block_peaks[unsigned(t), block] >= min_value:
            while start < block_end and start < stop:
                mask: int = simd.mask_at_least(load_values(frames, t, start, -np.inf), min_value)
                if mask:
                    return start + int(simd.count_trailing_zeros(mask))
                start += LANES
        start = block_end
    return stop


@kernel
def write_probabilities(frames: Frames, float32_output: Floats, float64_output: Floats) -> None:
    """Write the normalized [T, V] probabilities to whichever flat output array is not empty.

    That array needs FLOAT32_LANES elements of padding.
    """
    for t in range(len(frames.summary)):
        peak, scale = frames.summary[t]["peak"], 1 / frames.summary[t]["total"]
        if frames.is_log and len(frames.float32_values) and len(float32_output):
            end = (t + 1) * frames.class_count
            for offset in range(end - frames.class_count, end, FLOAT32_LANES):
                log_values = simd.load_native(frames.float32_values, offset, end - offset, -np.inf)
                simd.store_float32(float32_output, offset, exp_float32(log_values - peak) * scale)
            continue
        for token in range(0, frames.class_count, LANES):
            values = load_values(frames, t, token, -np.inf)
            values = (exp(values - peak) if frames.is_log else values) * scale
            if len(float32_output):
                simd.store(float32_output, t * frames.class_count + token, values)
            else:
                simd.store(float64_output, t * frames.class_count + token, values)


@kernel
def gather_path_log_probs(frames: Frames, path: Ints) -> Floats:
    """Return the [T] log-probabilities of class `path[t]` in each frame t."""
    log_probs = np.empty(len(path))
    for t in range(len(path)):
        log_probs[t] = get_log_prob(frames, t, path[t])
    return log_probs
