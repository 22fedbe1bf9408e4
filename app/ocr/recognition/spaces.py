"""Correcting the spaces in a line's matrix, which networks place unreliably."""

import math
import unicodedata
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

import ctc_core as ctc

from ...document.geometry import Flags, Floats, Indices
from ...imaging.crop import convert_to_luma
from ...imaging.line_shape import find_foreground_columns, measure_background_runs
from ...numeric import compute_quantile
from .preprocessing import Placement

# A run of blank frames is a wide gap from 2.5 letter pitches, clipped to this range of heights.
_WIDE_GAP_PITCHES, _WIDE_GAP_HEIGHT_RANGE = 2.5, (0.75, 1.3)
_WORD_GAP_HEIGHTS = 0.2  # of background, beyond the line's median gap between letters
_MIN_SPACE_ODDS = 0.02  # against the blank, from which the pixels are consulted
# The probability that an inserted space gets. A guide can still overrule it.
_WIDE_GAP_PROBABILITY, _WORD_GAP_PROBABILITY = 0.99, 0.9
_SEPARATOR_PROBABILITY = 1 - 1e-7


class SpaceCorrector:
    """Moves probability between the blank and the space."""

    def __init__(self, alphabet: ctc.Alphabet, kind: ctc.Kind) -> None:
        self._alphabet, self._blank, self._is_log = alphabet, alphabet.blank, kind != "probs"
        space_ids = [index for index, text in enumerate(alphabet.tokens) if text == " "]
        self._space_ids = [] if alphabet.marks_word_starts else space_ids
        self._is_space = np.isin(np.arange(len(alphabet)), self._space_ids)

    def build_certain_frame(self, *, is_space: bool) -> NDArray[np.float32]:
        """Return a [V] frame that is a space if `is_space` and there is one, and else the blank."""
        frame = np.full(len(self._alphabet), -1e4 if self._is_log else 0, np.float32)
        frame[self._blank] = 0 if self._is_log else 1
        if is_space and self._space_ids:
            self._move_to_space(frame, _SEPARATOR_PROBABILITY)
        return frame

    def correct_spaces(
        self, matrix: NDArray[Any], image: Image.Image, placement: Placement, *, fill_gaps: bool
    ) -> None:
        """Correct a [T, V] matrix in place.

        Spaces around the text become blanks, so that they add no loss to a guide or a label. With
        `fill_gaps`, a space is inserted in each gap between words that lacks one.
        """
        if not self._space_ids:
            return
        path = matrix.argmax(axis=1)
        is_space, is_blank = self._is_space[path], path == self._blank
        (letter_frames,) = (is_space == is_blank).nonzero()
        if not len(letter_frames):
            self._remove_spaces(matrix)
            return
        self._remove_spaces(matrix[: letter_frames[0]])
        self._remove_spaces(matrix[letter_frames[-1] + 1 :])
        if not fill_gaps or len(letter_frames) < 2:
            return
        _, top, _, bottom = placement.region
        frame_width = placement.compute_frame_width(len(matrix))
        steps = letter_frames[1:] - letter_frames[:-1]
        lacks_space = (steps > 1) & ~np.logical_or.reduceat(is_space, letter_frames)[:-1]
        is_wide = lacks_space & _find_wide_gaps(steps, frame_width / (bottom - top))
        may_be_space = self._find_possible_spaces(matrix) & is_blank
        is_word_gap = lacks_space & np.logical_or.reduceat(may_be_space, letter_frames)[:-1]
        if is_word_gap.any():
            positions = (letter_frames + 0.5) * frame_width
            is_word_gap &= self._find_word_gaps(image, placement, positions, path[letter_frames])
        for index in np.flatnonzero(is_wide | is_word_gap):
            gap = matrix[letter_frames[index] + 1 : letter_frames[index + 1]]
            probability = _WIDE_GAP_PROBABILITY if is_wide[index] else _WORD_GAP_PROBABILITY
            self._remove_spaces(gap)
            self._move_to_space(gap[len(gap) // 2], probability)

    def _find_possible_spaces(self, matrix: NDArray[Any]) -> Flags:
        space, blank = matrix[:, self._space_ids[-1]], matrix[:, self._blank]
        if self._is_log:
            return np.asarray(space > blank + math.log(_MIN_SPACE_ODDS))
        return np.asarray((space > blank * _MIN_SPACE_ODDS) & (blank > 0.5))

    def _find_word_gaps(
        self, image: Image.Image, placement: Placement, positions: Floats, token_ids: Indices
    ) -> Flags:
        """Flag each pair of adjacent letters that a word gap of background separates.

        `positions` are the letters' x coordinates in the region.
        """
        left, top, right, bottom = placement.region
        height = bottom - top
        band = image.crop((left, top + height // 5, right, bottom - height // 6))
        is_foreground = find_foreground_columns(np.asarray(convert_to_luma(band)))
        starts = positions.astype(int).clip(0, len(is_foreground) - 1)
        gaps = np.maximum.reduceat(measure_background_runs(is_foreground), starts)[:-1]
        # Full-width punctuation leaves half of its square empty.
        texts = self._alphabet.decode_tokens(token_ids.tolist())
        is_full_width = np.array(
            [unicodedata.east_asian_width(t[:1] or " ") in "WF" for t in texts]
        )
        differs = token_ids[1:] != token_ids[:-1]
        median_gap = compute_quantile(gaps[differs] if differs.any() else gaps, 0.5)
        is_word_gap = gaps > median_gap + _WORD_GAP_HEIGHTS * height
        return np.asarray(is_word_gap & ~is_full_width[:-1] & ~is_full_width[1:])

    def _remove_spaces(self, frames: NDArray[Any]) -> None:
        """Give the blank all of the space's probability, in place."""
        add = np.logaddexp if self._is_log else np.add
        for space_id in self._space_ids:
            frames[:, self._blank] = add(frames[:, self._blank], frames[:, space_id])
            frames[:, space_id] = np.finfo(frames.dtype).min if self._is_log else 0

    def _move_to_space(self, frame: NDArray[Any], fraction: float) -> None:
        """Give the space `fraction` of the blank's probability."""
        total = frame[self._blank]
        for column, weight in ((self._space_ids[-1], fraction), (self._blank, 1 - fraction)):
            frame[column] = total + math.log(weight) if self._is_log else total * weight


def _find_wide_gaps(steps: Indices, frame_width_heights: float) -> Flags:
    """Flag the wide ones among the `steps`, in frames, from each letter to the next."""
    gaps = (steps - 1) * frame_width_heights
    if gaps.max() <= _WIDE_GAP_HEIGHT_RANGE[0]:
        return np.zeros(len(steps), bool)
    pitch = compute_quantile(steps[steps > 1], 0.5) * frame_width_heights
    return np.asarray(gaps > np.clip(_WIDE_GAP_PITCHES * pitch, *_WIDE_GAP_HEIGHT_RANGE))
