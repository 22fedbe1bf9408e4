"""The candidates for the next beam, and top-k selection among them."""

import math
from typing import NamedTuple

import numpy as np

from ctc_core._kernels import simd
from ctc_core._kernels.frames import Floats, Records
from ctc_core._kernels.simd import LANES
from ctc_core.errors import OptionError
from ctc_core.jit import inline_kernel, unsigned

MIN_RANK = -1.7e308

# The log-probability of a text's paths that end in a blank, in a token, and in either.
# The text is that of `node`, followed by `token`, if that is not -1.
CANDIDATE = np.dtype(
    [("blank", "f8"), ("non_blank", "f8"), ("total", "f8"), ("node", "i4"), ("token", "i4")]
)
POOL_STATE = np.dtype(
    [
        ("count", "i8"),
        ("best", "f8"),
        ("cutoff", "f8"),  # the minimum rank that can still enter the beam
        ("floor", "f8"),  # the minimum rank of a new candidate
        ("threshold", "f8"),  # the maximum distance below the best rank, in nats
    ]
)


class CandidatePool(NamedTuple):
    """The candidates of one frame.

    `ranks` is a separate array with LANES elements of padding, for SIMD comparisons. Once the pool
    has exceeded `width` candidates, it prunes those that are more than `threshold` nats below the
    best.
    """

    candidates: Records
    ranks: Floats
    state: Records  # of one element
    width: int
    threshold: float


def compute_beam_threshold(beam_width: int, n_best: int, prune: float) -> float:
    """Validate the beam options, and convert the probability ratio `prune` to a margin in nats."""
    if not 1 <= n_best <= beam_width:
        raise OptionError(f"n_best must be from 1 to beam_width={beam_width}, got {n_best}.")
    if not 0 <= prune <= 1:
        raise OptionError(f"prune must be a probability ratio from 0 to 1, got {prune}.")
    return -math.log(prune) if prune else math.inf


@inline_kernel
def clear_pool(pool: CandidatePool, min_rank: float) -> None:
    state = pool.state[0]
    state["count"], state["best"], state["cutoff"], state["floor"] = 0, MIN_RANK, min_rank, min_rank


@inline_kernel
def add_candidate(
    pool: CandidatePool,
    rank: float,
    blank: float,
    non_blank: float,
    total: float,
    node: int,
    token: int,
) -> None:
    state = pool.state[0]
    index = unsigned(state["count"])
    candidate, pool.ranks[index] = pool.candidates[index], rank
    candidate["blank"], candidate["non_blank"], candidate["total"] = blank, non_blank, total
    candidate["node"], candidate["token"] = node, token
    state["count"] += 1
    state["best"] = max(state["best"], rank)
    state["floor"] = max(state["floor"], rank - state["threshold"])


@inline_kernel
def get_floor(pool: CandidatePool) -> float:
    return float(pool.state[0]["floor"])


@inline_kernel
def get_selection_bound(pool: CandidatePool) -> float:
    """Return the minimum rank of the next beam. Valid only after `update_cutoff`."""
    state = pool.state[0]
    return float(max(state["cutoff"], state["best"] - state["threshold"]))


@inline_kernel
def update_cutoff(pool: CandidatePool) -> None:
    """Find the lowest rank that enters the beam, and raise the floor to it. No candidate moves."""
    state = pool.state[0]
    if state["count"] < pool.width:
        return
    passing_count, cutoff, _ = _partition_ranks(
        pool.ranks, state["count"], get_selection_bound(pool)
    )
    if passing_count > pool.width:
        cutoff = _select_nth_rank(pool.ranks, state["count"], pool.width, cutoff, state["best"])
        state["threshold"] = pool.threshold
    if passing_count >= pool.width:
        # Exclude ties with the cutoff, or a uniform frame would evaluate every token.
        state["cutoff"] = cutoff
        state["floor"] = max(state["floor"], cutoff + 1e-14 * (1 + abs(cutoff)))


@inline_kernel
def ensure_capacity(pool: CandidatePool) -> None:
    """Compact the pool if fewer than LANES more candidates fit."""
    state = pool.state[0]
    if state["count"] + LANES <= len(pool.candidates):
        return
    update_cutoff(pool)
    count, min_rank, state["count"] = state["count"], get_selection_bound(pool), 0
    for index in range(count):
        candidate, rank = pool.candidates[index], pool.ranks[index]
        if rank >= min_rank:
            add_candidate(
                pool,
                rank,
                candidate["blank"],
                candidate["non_blank"],
                candidate["total"],
                candidate["node"],
                candidate["token"],
            )


@inline_kernel
def mask_ranks_at_least(ranks: Floats, offset: int, count: int, min_rank: float) -> int:
    """Return a bit mask of the LANES ranks from `offset` that are at least `min_rank`."""
    lanes = simd.keep_first(simd.load(ranks, offset), count - offset, -np.inf)
    return int(simd.mask_at_least(lanes, min_rank))


@inline_kernel
def _partition_ranks(ranks: Floats, count: int, min_rank: float) -> tuple[int, float, float]:
    """Return the number of ranks >= `min_rank`, their minimum, and the maximum of the others."""
    passing_count, min_passing, max_failing = 0, simd.splat(np.inf), simd.splat(-np.inf)
    for offset in range(0, count, LANES):
        lanes = simd.keep_first(simd.load(ranks, offset), count - offset, -np.inf)
        passing_count += simd.count_bits(simd.mask_at_least(lanes, min_rank))
        min_passing = simd.minimum(
            min_passing, simd.select_if_at_least(lanes, min_rank, lanes, np.inf)
        )
        max_failing = simd.maximum(
            max_failing, simd.select_if_at_least(lanes, min_rank, -np.inf, lanes)
        )
    return passing_count, simd.reduce_min(min_passing), simd.reduce_max(max_failing)


@inline_kernel
def _select_nth_rank(ranks: Floats, count: int, width: int, low: float, high: float) -> float:
    """Return the `width`-th highest rank, by bisecting [low, high]. Surplus ties become -inf."""
    while low < high:
        middle = low / 2 + high / 2
        passing_count, min_passing, max_failing = _partition_ranks(
            ranks, count, middle if middle > low else high
        )
        if passing_count == width:
            return min_passing
        low, high = (min_passing, high) if passing_count > width else (low, max_failing)
    surplus = _partition_ranks(ranks, count, low)[0] - width
    for index in range(count - 1, -1, -1):
        if surplus and ranks[index] == low:
            ranks[index], surplus = -np.inf, surplus - 1
    return low
