"""Merging the close quads of a row into phrases, which a recognizer reads better than words."""

import numpy as np

from ...document.geometry import Boxes, Flags, Quads, compute_bounding_quad
from .rules import Rules

_MAX_PHRASE_GAP_HEIGHTS = 1.0


def flag_phrase_links(left: Boxes, right: Boxes, rules: Rules) -> Flags:
    """Flag the pairs of neighbors in a row that belong to one phrase."""
    smaller, larger = np.sort((left[:, 3] - left[:, 1], right[:, 3] - right[:, 1]), axis=0)
    gaps, offsets = right[:, 0] - left[:, 2], abs((right - left)[:, 1::2].mean(axis=1))
    is_close = (gaps < _MAX_PHRASE_GAP_HEIGHTS * smaller) & (offsets < 0.3 * larger)
    is_close &= right[:, 0] > left[:, 0]
    is_close &= (larger < 1.4 * smaller) | (gaps < 0.1 * smaller)
    return np.asarray(is_close & ~rules.separate_horizontally(left, right))


def merge_phrases(quads: Quads, is_linked: Flags) -> Quads:
    """Merge each of a row's quads with the next one where `is_linked` is true."""
    if len(quads) == 1 or not is_linked.any():
        return quads
    phrases = np.split(quads, np.flatnonzero(~is_linked) + 1)
    return np.array([compute_bounding_quad(phrase) for phrase in phrases])
