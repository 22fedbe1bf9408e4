"""Summed probabilities of token pools: sets of tokens that an automaton treats identically."""

import numpy as np

from ctc_core._kernels import simd
from ctc_core._kernels.arithmetic import exp
from ctc_core._kernels.frames import (
    Floats,
    Frames,
    Ints,
    find_next_token,
    get_log_prob,
    load_values,
    to_value_bound,
)
from ctc_core._kernels.simd import LANES
from ctc_core.jit import kernel

NO_POOL = -1


def find_pool_runs(pool_by_token: Ints) -> Ints:
    """Return an [R, 3] array of (start, stop, pool) for each run of adjacent tokens in one pool."""
    starts = np.flatnonzero(np.diff(pool_by_token, prepend=NO_POOL - 1))
    runs = np.stack(
        (starts, np.append(starts[1:], len(pool_by_token)), pool_by_token[starts]), axis=1
    )
    return np.ascontiguousarray(runs[runs[:, 2] != NO_POOL], np.int32)


@kernel
def sum_pool_probabilities(frames: Frames, runs: Ints, pool_count: int) -> Floats:
    """Return the [T, pool_count] probabilities of the pools that `runs` describes."""
    sums = np.zeros((len(frames.summary), pool_count))
    for t in range(len(sums)):
        frame = frames.summary[t]
        for run in range(len(runs)):
            stop, lane_sums = runs[run, 1], simd.splat(0.0)
            for token in range(runs[run, 0], stop, LANES):
                values = load_values(frames, t, token, -np.inf)
                values = exp(values - frame["peak"]) if frames.is_log else values
                lane_sums = lane_sums + simd.keep_first(values, stop - token, 0.0)
            sums[t, runs[run, 2]] += simd.reduce_sum(lane_sums) / frame["total"]
    return sums


@kernel
def move_token_probabilities(frames: Frames, first_frame: int, sums: Floats, moves: Ints) -> None:
    """Move the probabilities of single tokens between the columns of `sums`, in place.

    Each row of `moves` is (token, source pool, target pool or NO_POOL). Row 0 of `sums` corresponds
    to frame `first_frame`.
    """
    for t in range(len(sums)):
        for move in range(len(moves)):
            probability = np.exp(get_log_prob(frames, first_frame + t, moves[move, 0]))
            sums[t, moves[move, 1]] = max(sums[t, moves[move, 1]] - probability, 0.0)
            if moves[move, 2] != NO_POOL:
                sums[t, moves[move, 2]] += probability


@kernel
def find_probable_tokens(frames: Frames, min_log_prob: float) -> Ints:
    """Return the tokens whose log-probability is at least `min_log_prob` in some frame."""
    is_listed = np.zeros(frames.class_count, np.bool_)
    tokens = np.empty(frames.class_count, np.int32)
    token_count = 0
    for t in range(len(frames.summary)):
        min_value = to_value_bound(frames, t, min_log_prob)
        token = find_next_token(frames, t, 0, frames.class_count, min_value)
        while token < frames.class_count:
            if not is_listed[token]:
                is_listed[token], tokens[token_count], token_count = True, token, token_count + 1
            token = find_next_token(frames, t, token + 1, frames.class_count, min_value)
    return tokens[:token_count]
