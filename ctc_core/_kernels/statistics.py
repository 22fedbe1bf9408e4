"""Kernels that validate an emission matrix and compute its per-frame statistics."""

import math

import numpy as np
from numpy.typing import NDArray

from ctc_core._kernels import simd
from ctc_core._kernels.arithmetic import exp, exp_float32
from ctc_core._kernels.frames import (
    CLASSES_PER_BLOCK,
    Floats,
    Frames,
    Records,
    find_next_token,
    load_values,
    to_log_prob,
)
from ctc_core._kernels.simd import FLOAT32_LANES, LANES
from ctc_core.jit import inline_kernel, kernel

PROBABILITY_TOLERANCE = 0.02
MAX_SCORE = float(np.finfo(np.float32).max)
# Probabilities below this fraction of a frame are summed in float32, with an error below 1e-10 of
# the frame's total.
_LOG_FLOAT32_SUM_LIMIT = -10.0
_FLOAT32_SUM_LIMIT = math.exp(_LOG_FLOAT32_SUM_LIMIT)

type ValidationResult = tuple[tuple[int, int, bool], tuple[float, int]]
type Statistics = tuple[Records, Floats, ValidationResult]  # summary, block_peaks, result


@kernel
def compute_frame_statistics(
    float32_values: Floats,
    float64_values: Floats,
    summary: Records,
    block_peaks: Floats,
    interrupt_flag: NDArray[np.uint8],
    class_count: int,
    blank: int,
    may_be_probs: bool,
) -> ValidationResult:
    """Fill `summary` and `block_peaks`. The parameters are the fields of `Frames`, in order.

    Returns the results of `_scan_frames` and `_compute_normalizers`. The values are treated as
    logarithms unless `may_be_probs` is true and every frame is a probability distribution.
    """
    is_log = not may_be_probs
    arrays = float32_values, float64_values, summary, block_peaks, interrupt_flag
    scan_result = _scan_frames(Frames(*arrays, class_count, blank, is_log))
    if scan_result[0] >= 0:
        return scan_result, (0.0, -1)
    is_log |= scan_result[1] >= 0
    return scan_result, _compute_normalizers(Frames(*arrays, class_count, blank, is_log))


@inline_kernel
def _scan_frames(frames: Frames) -> tuple[int, int, bool]:
    """Compute each frame's maximum, argmax and sum in one pass, treating values as probabilities.

    Returns the first invalid frame (with NaN, a value above MAX_SCORE or only -inf), the first
    frame that is not a probability distribution (each -1 for none), and whether all values lie in
    [0, 1] within PROBABILITY_TOLERANCE.
    """
    first_unnormalized, in_unit_range = -1, True
    for t in range(len(frames.summary)):
        total, minimum, peak, peak_block = 0.0, 0.0, -np.inf, 0
        for start in range(0, frames.class_count, CLASSES_PER_BLOCK):
            offset = t * frames.class_count + start
            count = min(frames.class_count - start, CLASSES_PER_BLOCK)
            if len(frames.float32_values):
                block_min, block_max, block_sum = _compute_min_max_sum(
                    frames.float32_values, offset, count
                )
                needs_float64 = (
                    not frames.is_log and first_unnormalized < 0 and block_max > _FLOAT32_SUM_LIMIT
                )
                if needs_float64 or not math.isfinite(block_sum):
                    block_sum = _sum_values(frames, t, start, start + count)
            else:
                block_min, block_max, block_sum = _compute_min_max_sum(
                    frames.float64_values, offset, count
                )
            frames.block_peaks[t, start // CLASSES_PER_BLOCK] = block_max
            total, minimum = total + block_sum, min(minimum, block_min)
            if block_max > peak:
                peak, peak_block = block_max, start
        if math.isnan(total) or not -np.inf < peak <= MAX_SCORE:
            return t, first_unnormalized, False
        frame = frames.summary[t]
        frame["peak"], frame["total"] = peak, total
        frame["best"] = find_next_token(frames, t, peak_block, frames.class_count, peak)
        in_unit_range &= minimum >= -PROBABILITY_TOLERANCE and peak <= 1 + PROBABILITY_TOLERANCE
        if first_unnormalized < 0 and (
            minimum < 0 or abs(total - 1) > PROBABILITY_TOLERANCE + 1e-9
        ):
            first_unnormalized = t
    return -1, first_unnormalized, in_unit_range


@inline_kernel
def _compute_min_max_sum(values: Floats, start: int, count: int) -> tuple[float, float, float]:
    """Return min(0, minimum), the maximum and the sum of `count` values, in their own precision."""
    maxima, minima = simd.splat_native(values, -np.inf), simd.splat_native(values, 0.0)
    sums, step = minima, simd.get_lane_count(values)
    for offset in range(start, start + count - step, step):
        lanes = simd.load_native(values, offset, step, 0.0)
        maxima = simd.maximum(maxima, lanes)
        minima = simd.minimum(minima, lanes)
        sums = sums + lanes
    tail_count = (count - 1) % step + 1
    lanes = simd.load_native(values, start + count - tail_count, tail_count, 0.0)
    maxima = simd.maximum(maxima, simd.keep_first(lanes, tail_count, -np.inf))
    return (
        simd.reduce_min(simd.minimum(minima, lanes)),
        simd.reduce_max(maxima),
        simd.reduce_sum(sums + lanes),
    )


@inline_kernel
def _sum_values(frames: Frames, t: int, start: int, stop: int) -> float:
    sums = simd.splat(0.0)
    for token in range(start, stop, LANES):
        sums = sums + load_values(frames, t, token, 0.0)
    return float(simd.reduce_sum(sums))


@inline_kernel
def _sum_exponentials(frames: Frames, t: int, start: int, stop: int) -> float:
    """Return the sum of e^(value - peak) over the block of classes [start, stop)."""
    frame, sums = frames.summary[t], simd.splat(0.0)
    if (
        len(frames.float32_values)
        and frames.block_peaks[t, start // CLASSES_PER_BLOCK]
        < frame["peak"] + _LOG_FLOAT32_SUM_LIMIT
    ):
        float32_sums = simd.splat_native(frames.float32_values, 0.0)
        end = t * frames.class_count + stop
        for offset in range(end - stop + start, end, FLOAT32_LANES):
            log_values = simd.load_native(frames.float32_values, offset, end - offset, -np.inf)
            float32_sums = float32_sums + exp_float32(log_values - frame["peak"])
        return float(simd.reduce_sum(float32_sums))
    for token in range(start, stop, LANES):
        sums = sums + exp(load_values(frames, t, token, -np.inf) - frame["peak"])
    return float(simd.reduce_sum(sums))


@inline_kernel
def _compute_normalizers(frames: Frames) -> tuple[float, int]:
    """Compute each frame's normalizer, and the log-probability of its best class.

    Returns the log-probability of the greedy path, and the first frame whose values, treated as
    log-probabilities, are not a distribution (-1 for none).
    """
    greedy_log_prob, first_unnormalized = 0.0, -1
    min_log_total = math.log(1 - PROBABILITY_TOLERANCE)
    max_log_total = math.log(1 + PROBABILITY_TOLERANCE)
    for t in range(len(frames.summary) if frames.is_log else 0):
        total = 0.0
        for start in range(0, frames.class_count, CLASSES_PER_BLOCK):
            total += _sum_exponentials(
                frames, t, start, min(start + CLASSES_PER_BLOCK, frames.class_count)
            )
        frames.summary[t]["total"] = total
    for t in range(len(frames.summary)):
        frame = frames.summary[t]
        frame["log_total"] = math.log(frame["total"])
        frame["log_best"] = to_log_prob(frames, t, frame["peak"])
        greedy_log_prob += frame["log_best"]
        if (
            first_unnormalized < 0
            and not min_log_total <= frame["peak"] + frame["log_total"] <= max_log_total
        ):
            first_unnormalized = t
    return greedy_log_prob, first_unnormalized
