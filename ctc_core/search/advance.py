"""The prefix beam kernel, after Hannun et al. (2014), algorithm 1.

With p_b and p_nb the probabilities of the paths of a prefix l that end in a blank and in a token,
each frame gives

    p_b'(l)  = (p_b(l) + p_nb(l)) * y(blank)
    p_nb'(l) = (p_nb(l) + extension(l)) * y(last token of l)

where extension(q + k) is p_b(q) if q ends in k, and p_b(q) + p_nb(q) otherwise. A candidate's
*rank* is the score by which it is ordered: log(p_b' + p_nb') plus its guide score. The minimum rank
rises while a frame is processed, so most candidates are never evaluated.

A word delimiter does not extend a prefix that is empty or ends in one, whose p_nb' has
p_b(l) + p_nb(l) in place of p_nb(l).
"""

import math
from typing import NamedTuple

import numpy as np

from ctc_core._kernels import simd
from ctc_core._kernels.arithmetic import log_add
from ctc_core._kernels.frames import (
    Floats,
    Frames,
    Ints,
    Records,
    find_next_token,
    get_log_prob,
    to_value_bound,
)
from ctc_core._kernels.simd import LANES
from ctc_core.guides import state
from ctc_core.guides.state import GuideAutomata
from ctc_core.jit import inline_kernel, kernel, signed, unsigned
from ctc_core.search import beam as beams
from ctc_core.search import candidate_pool
from ctc_core.search.beam import Beam, ends_in_delimiter, get_extension_mass
from ctc_core.search.candidate_pool import CANDIDATE, POOL_STATE, CandidatePool, mask_ranks_at_least
from ctc_core.search.dominance import drop_dominated

_LOG_HALF = math.log(0.5)
_SHORTLIST_ITEM = np.dtype([("token", "i8"), ("first_character", "i8")])


class _Shortlist(NamedTuple):
    """The tokens of a frame that pass the pruning bound, and their log-probabilities."""

    tokens: Records
    scores: Floats


@kernel
def run_search(
    frames: Frames,
    delimiter: int,
    guide: GuideAutomata | None,
    width: int,
    n_best: int,
    threshold: float,
    min_rank: float,
    token_floors: Floats,
) -> tuple[tuple[Ints, Floats], int]:
    """Search a complete input with a new beam.

    Returns the result of `advance_search`, and the sum of the beam's sizes over the frames. Keeping
    the beam inside compiled code saves a fifth of the time of a short search.
    """
    frame_count = len(frames.summary)
    # Literal arguments would make Numba compile another specialization of both kernels.
    beam = beams.create_beam(width, frame_count, frame_count > 0 and guide is not None)
    best_prefixes = advance_search(
        frames, delimiter, guide, beam, signed(0), n_best, threshold, min_rank, token_floors
    )
    return best_prefixes, beam.counts[0]["selected"]


@kernel
def advance_search(
    frames: Frames,
    delimiter: int,
    guide: GuideAutomata | None,
    beam: Beam,
    frames_after: int,
    n_best: int,
    threshold: float,
    min_rank: float,
    token_floors: Floats,
) -> tuple[Ints, Floats]:
    """Advance `beam` over `frames`, and return the arrays that `write_best_prefixes` fills.

    `frames_after` is the number of frames still to come; unless it is 0, no prefix is returned. A
    candidate is pruned if its rank is below `min_rank`, or more than `threshold` nats below the
    frame's best. In frame t, a guided search skips the classes whose log-probability is below
    `token_floors[t]`.
    """
    frame_count, width, counts = len(frames.summary), len(beam.entries), beam.counts[0]
    capacity, pool_state = 4 * width + LANES, np.empty(1, POOL_STATE)
    pool = CandidatePool(
        np.empty(capacity, CANDIDATE), np.empty(capacity + LANES), pool_state, width, threshold
    )
    shortlist = _Shortlist(
        np.empty(frames.class_count, _SHORTLIST_ITEM), np.empty(frames.class_count + LANES)
    )
    if not counts["nodes"]:
        beams.initialize_beam(beam, delimiter)
        state.initialize_state(guide, beam.guide_states, 0)
    # A guided search is exact until its beam overflows, and prunes only from then on.
    pool_state[0]["threshold"] = threshold if guide is None or counts["has_overflowed"] else np.inf
    # If the best class exceeds this log-probability, the sum of all others is below the threshold.
    confident_log_prob = -math.log1p(math.exp(-threshold)) if guide is None else 0.0
    size, roots, blank_level = counts["entries"], np.empty(width, np.int32), 0

    for t in range(frame_count):
        if simd.is_flag_set(frames.interrupt_flag):
            size = 0
        token, y = frames.summary[t]["best"], frames.summary[t]["log_best"]
        frames_left = frame_count - 1 - t + frames_after
        token_floor = (
            -np.inf if guide is None else token_floors[t] if len(token_floors) else -np.inf
        )
        is_confident = y > confident_log_prob or (
            token_floor > -np.inf and -math.expm1(y) < math.exp(token_floor)
        )
        if is_confident and token == frames.blank and (guide is None or frames_left):
            beams.emit_confident_blank(beam, size, y)
        elif (
            guide is None
            and is_confident
            and size == 1
            and beams.has_one_successor(beam.entries[0], token)
        ):
            beams.emit_confident_token(beam, token, y)
        else:
            candidate_pool.clear_pool(pool, min_rank)
            max_rank = _add_current_prefixes(
                frames, t, is_confident, token_floor, frames_left, guide, beam, size, pool
            )
            max_rank += state.get_max_token_gain(guide, frames_left)
            # The best token is first: it raises the pool's floor, which shortens the shortlist.
            for use_alternatives in range(1 if is_confident else 2):
                min_log_prob = max(candidate_pool.get_floor(pool) - max_rank, token_floor)
                shortlist_size, max_log_prob = _fill_shortlist(
                    frames, t, use_alternatives, min_log_prob, guide, shortlist
                )
                for slot in range(size if shortlist_size else 0):
                    _extend_prefix(
                        slot,
                        shortlist,
                        shortlist_size,
                        max_log_prob,
                        frames_left,
                        guide,
                        beam,
                        size,
                        pool,
                    )
                candidate_pool.update_cutoff(pool)
            size = _select_candidates(frames_left, guide, beam, pool)
            counts["selected"] += size
        # Dominance appears in runs of blanks, so test at the first frame where the blank exceeds
        # 0.5 (level 1), and again at the first where it is confident (level 2).
        previous_blank_level = blank_level
        blank_level = (1 + is_confident) * (token == frames.blank and y > _LOG_HALF)
        if blank_level > previous_blank_level and n_best == 1 and size > 1:
            size = drop_dominated(beam, size, guide, roots)

    if not frames_after:
        size = beams.merge_trailing_delimiters(beam, size)
    counts["entries"], counts["has_overflowed"] = size, pool_state[0]["threshold"] < np.inf
    result_count = 0 if frames_after else min(n_best, size)
    token_ids = np.empty((result_count, beams.get_max_prefix_length(beam, size)), np.int32)
    results = np.empty((len(token_ids), 3))
    beams.write_best_prefixes(beam, size, token_ids, results)
    return token_ids, results


@inline_kernel
def _add_current_prefixes(
    frames: Frames,
    t: int,
    is_confident: bool,
    token_floor: float,
    frames_left: int,
    guide: GuideAutomata | None,
    beam: Beam,
    size: int,
    pool: CandidatePool,
) -> float:
    """Add each prefix of the beam to `pool`, and return the previous frame's maximum rank."""
    frame, max_rank = frames.summary[t], -np.inf
    y_blank = frame["log_best"] if frames.blank == frame["best"] else -np.inf
    if not is_confident:
        y_blank = _apply_floor(get_log_prob(frames, t, frames.blank), token_floor)
    for slot in range(size):
        entry = beam.entries[slot]
        node, last, non_blank = entry["node"], entry["last"], -np.inf
        if last >= 0 and (last == frame["best"] or not is_confident):
            non_blank = entry["total"] if ends_in_delimiter(beam, entry) else entry["non_blank"]
            parent_slot = beams.find_slot(beam, size, beam.nodes[unsigned(node)]["parent"])
            if parent_slot >= 0:
                parent = beam.entries[unsigned(parent_slot)]
                parent["children"] |= 1 << (last & 63)
                non_blank = log_add(non_blank, get_extension_mass(beam, parent, last))
            if last == frame["best"]:
                non_blank += frame["log_best"]
            else:
                non_blank += _apply_floor(get_log_prob(frames, t, last), token_floor)
        blank = entry["total"] + y_blank
        total = log_add(blank, non_blank)
        rank = total + state.compute_guide_score(guide, beam.guide_states, node, frames_left)
        candidate_pool.add_candidate(pool, rank, blank, non_blank, total, node, -1)
        max_rank = max(max_rank, beams.get_rank(entry))
    return max_rank


@inline_kernel
def _apply_floor(y: float, token_floor: float) -> float:
    return -np.inf if y < token_floor else y


@inline_kernel
def _fill_shortlist(
    frames: Frames,
    t: int,
    use_alternatives: int,
    min_log_prob: float,
    guide: GuideAutomata | None,
    shortlist: _Shortlist,
) -> tuple[int, float]:
    """Fill `shortlist` with the non-blank tokens whose log-probability is at least `min_log_prob`.

    Considers only the frame's best token or, if `use_alternatives` is nonzero, only the other
    tokens. Returns the number of tokens and their maximum log-probability.
    """
    best_token = frames.summary[t]["best"]
    if not use_alternatives:
        item = shortlist.tokens[0]
        item["token"] = best_token
        item["first_character"] = state.get_first_character_mask(guide, best_token)
        shortlist.scores[0] = max_log_prob = frames.summary[t]["log_best"]
        return 1 if best_token != frames.blank and max_log_prob >= min_log_prob else 0, max_log_prob
    shortlist_size, max_log_prob, min_value = 0, -np.inf, to_value_bound(frames, t, min_log_prob)
    for index in range(frames.class_count):
        token, stop = state.get_usable_token_range(guide, frames.class_count, index)
        if token == stop:
            break
        while True:
            token = find_next_token(frames, t, token, stop, min_value)
            if token >= stop:
                break
            if token != frames.blank and token != best_token:
                item = shortlist.tokens[unsigned(shortlist_size)]
                item["token"] = token
                item["first_character"] = state.get_first_character_mask(guide, token)
                shortlist.scores[unsigned(shortlist_size)] = score = get_log_prob(frames, t, token)
                shortlist_size, max_log_prob = shortlist_size + 1, max(max_log_prob, score)
            token += 1
    return shortlist_size, max_log_prob


@inline_kernel
def _extend_prefix(
    slot: int,
    shortlist: _Shortlist,
    shortlist_size: int,
    max_log_prob: float,
    frames_left: int,
    guide: GuideAutomata | None,
    beam: Beam,
    size: int,
    pool: CandidatePool,
) -> None:
    """Add to `pool` the extensions of entry `slot` by shortlisted tokens, unless in the beam."""
    entry, states = beam.entries[slot], beam.guide_states
    node, scratch_index = entry["node"], len(states) - 1
    rank_bound = beams.get_rank(entry) + state.get_max_token_gain(guide, frames_left)
    for offset in range(0, shortlist_size, LANES):
        if rank_bound + max_log_prob < candidate_pool.get_floor(pool):
            return
        candidate_pool.ensure_capacity(pool)
        min_score = candidate_pool.get_floor(pool) - rank_bound - 1e-9
        token_mask = (
            mask_ranks_at_least(shortlist.scores, offset, shortlist_size, min_score)
            if shortlist_size > 1
            else 1
        )
        next_characters = state.get_next_character_mask(guide, states, node)
        while token_mask:
            index = unsigned(offset + simd.count_trailing_zeros(token_mask))
            token_mask &= token_mask - 1
            item = shortlist.tokens[index]
            token, may_follow = item["token"], next_characters & item["first_character"]
            if may_follow and state.advance_state(guide, states, node, token, scratch_index):
                mass = get_extension_mass(beam, entry, token) + shortlist.scores[index]
                rank = mass + state.compute_guide_score(guide, states, scratch_index, frames_left)
                if rank >= candidate_pool.get_floor(pool) and not beams.contains_extension(
                    beam, size, entry, token
                ):
                    candidate_pool.add_candidate(pool, rank, -np.inf, mass, mass, node, token)


@inline_kernel
def _select_candidates(
    frames_left: int, guide: GuideAutomata | None, beam: Beam, pool: CandidatePool
) -> int:
    """Replace the beam's entries with the best candidates of `pool`, and return the new size."""
    size = 0
    candidate_count = pool.state[0]["count"]
    min_rank = candidate_pool.get_selection_bound(pool)
    for offset in range(0, candidate_count, LANES):
        survivor_mask = mask_ranks_at_least(pool.ranks, offset, candidate_count, min_rank)
        while survivor_mask:
            candidate = pool.candidates[unsigned(offset + simd.count_trailing_zeros(survivor_mask))]
            survivor_mask &= survivor_mask - 1
            node, token = candidate["node"], candidate["token"]
            if token >= 0:
                parent, node = node, beams.find_child(beam, node, token)
                if node < 0:
                    node = beams.add_node(beam, parent, token)
                    state.advance_state(guide, beam.guide_states, parent, token, node)
            score = state.compute_guide_score(guide, beam.guide_states, node, frames_left)
            beams.set_entry(beam, size, node, candidate, score)
            size += 1
    return size
