"""Forced alignment: the most probable path that collapses to a label."""

import math
from typing import NamedTuple

import numpy as np

from ctc_core._kernels.frames import Floats, Frames, Ints, get_log_prob
from ctc_core._kernels.simd import LANES
from ctc_core.emissions import Emissions, Label
from ctc_core.jit import inline_kernel, jitable, kernel
from ctc_core.scoring.lattice import BLANK, NON_BLANK, Lattice, get_cell, get_delimiter
from ctc_core.types import NO_DELIMITER


class Alignment(NamedTuple):
    """A [T] path, its log-probability, and the span of each token of the label.

    Token i occupies frames [starts[i], ends[i]), where its maximum probability is `confidences[i]`.
    """

    path: Ints
    score: float
    starts: Ints
    ends: Ints
    confidences: Floats


def align(emissions: Emissions, label: Label) -> Alignment | None:
    """Return the most probable path for `label`, or None if the label has probability zero."""
    lattice = Lattice(emissions, emissions.check_label(label), viterbi=True, replayable=True)
    if lattice.log_prob == -math.inf:
        return None
    path = np.empty(len(emissions), np.int32)
    spans, confidences = np.zeros((2, len(label)), np.int32), np.zeros(len(label))
    state = get_final_state(lattice.length, emissions.delimiter)
    for segment in lattice.replay():
        state = backtrack(
            emissions.frames,
            lattice.tokens,
            segment,
            state,
            lattice.bands,
            lattice.history,
            path,
            spans,
            confidences,
        )
    score = emissions.best_path_score + lattice.log_prob
    return Alignment(path, score, spans[0], spans[1], confidences)


@jitable
def get_final_state(length: int, delimiter: int) -> tuple[int, int]:
    """Return the (position, state) that all paths reach after an extra blank or delimiter frame."""
    return length, BLANK if delimiter == NO_DELIMITER else NON_BLANK


@kernel
def backtrack(
    frames: Frames,
    tokens: Ints,
    segment: tuple[int, int, int],
    next_state: tuple[int, int],
    bands: Ints,
    history: Floats,
    path: Ints,
    spans: Ints,
    confidences: Floats,
) -> tuple[int, int]:
    """Follow the best predecessors backward from `next_state` over a segment of frames.

    `segment` is (start, stop, block count), as `Lattice.replay` yields it. Fills `path` [T],
    `spans` [2, L] and `confidences` [L], and returns the (position, state) at the segment's first
    frame.
    """
    start, stop, cursor = segment
    position, state = next_state
    delimiter = get_delimiter(frames, tokens)
    for t in range(stop - 1, start - 1, -1):
        low, high = bands[t, 0] * LANES, bands[t, 1] * LANES
        cursor -= (high - low) // LANES
        shift = cursor * LANES - low
        best_key = _get_sort_key(history, shift, low, high, position, state)
        if state == BLANK:
            if _get_sort_key(history, shift, low, high, position, NON_BLANK) > best_key:
                state = NON_BLANK
        else:
            if tokens[position + 1] == delimiter:
                reentry_key = _get_sort_key(history, shift, low, high, position, BLANK)
                if reentry_key > best_key:
                    best_key, state = reentry_key, BLANK
            blank_key = _get_sort_key(history, shift, low, high, position - 1, BLANK)
            token_key = _get_sort_key(history, shift, low, high, position - 1, NON_BLANK)
            if tokens[position] != tokens[position + 1] and token_key > blank_key:
                if token_key > best_key:
                    position, state = position - 1, NON_BLANK
            elif blank_key > best_key:
                position, state = position - 1, BLANK
        path[t] = frames.blank if state == BLANK else tokens[position + 1]
        if state == NON_BLANK and 0 < position <= len(confidences):  # outer delimiters have no span
            index, confidence = position - 1, math.exp(get_log_prob(frames, t, path[t]))
            spans[0, index] = t
            if not spans[1, index]:
                spans[1, index] = t + 1
            if confidence > confidences[index]:
                confidences[index] = confidence
    return position, state


@inline_kernel
def _get_sort_key(
    history: Floats, shift: int, low: int, high: int, position: int, state: int
) -> float:
    """Return a float that is monotonic in the value of a cell; -inf outside the band."""
    if not low <= position < high:
        return -np.inf
    mantissa, exponent = get_cell(history, shift + position, state)
    return exponent + (mantissa - 1)
