"""Decoders that search for the most probable paths: greedy and beam search."""

import numpy as np
from numpy.typing import NDArray

from ctc_core._kernels import simd
from ctc_core._kernels.frames import (
    Floats,
    Frames,
    Ints,
    find_next_token,
    get_log_prob,
    to_value_bound,
)
from ctc_core.emissions import Emissions
from ctc_core.jit import kernel
from ctc_core.results import Hypothesis
from ctc_core.search.candidate_pool import compute_beam_threshold
from ctc_core.text.word_boundaries import normalize_label


def greedy(emissions: Emissions) -> Hypothesis:
    """Return the most probable path, and the token sequence to which it collapses."""
    return _build_hypothesis(emissions, emissions.frames.summary["best"], emissions.best_path_score)


def beam_search(
    emissions: Emissions, *, beam_width: int = 16, n_best: int = 1, prune: float | None = None
) -> list[Hypothesis]:
    """Return the `n_best` most probable paths, best first. Several may collapse to the same text.

    Frames are independent, so a path outside the best `n_best` never re-enters them: a wider beam
    gives the same result, and only `n_best` paths are kept.
    """
    threshold = compute_beam_threshold(beam_width, n_best, prune or 0.0)
    costs, last_edits = np.zeros((3, n_best)), np.full((3, n_best), -1, np.int32)
    edits = np.empty((len(emissions) * n_best + n_best, 3), np.int32)
    path_count = (
        _search_paths(emissions.frames, threshold, costs, last_edits, edits) if n_best > 1 else 1
    )
    emissions.interrupt.check()
    hypotheses = []
    for cost, edit in zip(costs[0, :path_count].tolist(), last_edits[0].tolist(), strict=False):
        path = emissions.frames.summary["best"].copy()
        while edit >= 0:
            edit, t, path[t] = edits[edit].tolist()
        hypotheses.append(_build_hypothesis(emissions, path, emissions.best_path_score - cost))
    return hypotheses


def mark_token_starts(path: Ints, blank: int) -> NDArray[np.bool_]:
    """Return a mask of the frames in which `path` begins a token."""
    is_start: NDArray[np.bool_] = path != blank
    is_start[1:] &= path[1:] != path[:-1]
    return is_start


def _build_hypothesis(emissions: Emissions, path: Ints, score: float) -> Hypothesis:
    is_token_start = mark_token_starts(path, emissions.blank)
    token_ids = normalize_label(path[is_token_start].tolist(), emissions.blank, emissions.delimiter)
    hypothesis = Hypothesis(None, token_ids, score)
    hypothesis.path = path.tolist()
    return hypothesis


@kernel
def _search_paths(
    frames: Frames, threshold: float, costs: Floats, last_edits: Ints, edits: Ints
) -> int:
    """Find the paths of lowest cost, and return their number.

    A path is a linked list of `edits` (previous edit, frame, token) to the greedy path, and its
    cost is the log-probability that they lose. `costs` and `last_edits` are [3, width]. Row 0 is
    the beam, by increasing cost; row 1 is the beam at the start of the frame; row 2 of `last_edits`
    holds the token of an edit that this frame adds.
    """
    width, size, edit_count = costs.shape[1], 1, 0
    for t in range(len(frames.summary)):
        if simd.is_flag_set(frames.interrupt_flag):
            break
        best_token, previous_size, token = frames.summary[t]["best"], 0, -1
        max_log_prob = frames.summary[t]["log_best"]
        while True:
            max_cost = costs[0, size - 1] if size == width else threshold
            token = find_next_token(
                frames,
                t,
                token + 1,
                frames.class_count,
                to_value_bound(frames, t, max_log_prob - max_cost),
            )
            if token >= frames.class_count:
                break
            if token == best_token:
                continue
            if not previous_size:
                previous_size = size
                for rank in range(size):
                    costs[1, rank], last_edits[1, rank] = costs[0, rank], last_edits[0, rank]
            token_cost = max_log_prob - get_log_prob(frames, t, token)
            for source in range(previous_size):
                cost = costs[1, source] + token_cost
                if cost > threshold or (size == width and cost >= costs[0, size - 1]):
                    break
                size += size < width
                rank = size - 1
                while costs[0, rank - 1] > cost:
                    costs[0, rank] = costs[0, rank - 1]
                    last_edits[0, rank] = last_edits[0, rank - 1]
                    last_edits[2, rank] = last_edits[2, rank - 1]
                    rank -= 1
                costs[0, rank] = cost
                last_edits[0, rank] = last_edits[1, source]
                last_edits[2, rank] = token
        for rank in range(size if previous_size else 0):
            if last_edits[2, rank] >= 0:
                edits[edit_count, 0], edits[edit_count, 1] = last_edits[0, rank], t
                edits[edit_count, 2] = last_edits[2, rank]
                last_edits[0, rank], last_edits[2, rank] = edit_count, -1
                edit_count += 1
    return size
