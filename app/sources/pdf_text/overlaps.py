"""Text objects that overlap: copies of one text, and texts that must be rendered separately."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ...document.box_groups import iter_overlapping_pairs
from ...document.geometry import Boxes, Flags, Indices
from .glyphs import Glyphs

MAX_GROUP_COUNT = 4  # each costs two renderings
_MIN_CONFLICT_RATIO = 0.05  # of the smaller glyph's box
_MIN_COPY_RATIO = 0.6  # of the larger object's box
_MAX_PAIR_COUNT = 2_000_000


class TooManyOverlapsError(Exception):
    """The number of overlapping pairs is quadratic in that of the glyphs, as in no legible text."""


class Groups(NamedTuple):
    """No two text objects of a group have overlapping glyphs, unless one copies the other."""

    object_groups: Indices
    """`MAX_GROUP_COUNT` for an object that fits into no group."""
    originals: Indices
    """For each object, the index of the one that it copies, or else its own."""
    has_conflict: Flags
    """For each glyph, whether it overlaps a glyph of another text."""
    conflicts: Indices
    """[2, N]: the pairs of objects that have such glyphs."""


def group_objects(object_boxes: Boxes, glyphs: Glyphs) -> Groups:
    """Color the graph of overlapping text objects greedily."""
    first, second = _find_pairs(object_boxes, 0)
    originals = _find_originals(object_boxes, glyphs, first, second)
    owners = glyphs.object_indices
    is_candidate = np.zeros(len(object_boxes), bool)
    is_candidate[first] = is_candidate[second] = True
    candidates = np.flatnonzero(is_candidate[owners] & (originals[owners] == owners))
    pairs = candidates[_find_pairs(glyphs.boxes[candidates], _MIN_CONFLICT_RATIO)]
    pairs = pairs[:, owners[pairs[0]] != owners[pairs[1]]]
    has_conflict = np.zeros(len(owners), bool)
    has_conflict[pairs] = True
    earlier_neighbors = defaultdict(set)
    for earlier, later in np.sort(owners[pairs], axis=0).T.tolist():
        earlier_neighbors[later].add(earlier)
    groups = np.zeros(len(object_boxes), np.intp)
    for index, neighbors in sorted(earlier_neighbors.items()):
        free_groups = set(range(MAX_GROUP_COUNT)).difference(groups[list(neighbors)].tolist())
        groups[index] = min(free_groups, default=MAX_GROUP_COUNT)
    return Groups(groups[originals], originals, has_conflict, owners[pairs])


def _find_originals(boxes: Boxes, glyphs: Glyphs, first: Indices, second: Indices) -> Indices:
    """Find the objects that are overprinted for a bold face or a shadow, among the given pairs.

    PDFium omits the characters of some such copies.
    """
    originals = np.arange(len(boxes))
    larger_areas = np.maximum(_compute_areas(boxes[first]), _compute_areas(boxes[second]))
    is_similar = _compute_overlaps(boxes[first], boxes[second]) > _MIN_COPY_RATIO * larger_areas
    if not is_similar.any():
        return originals
    texts = defaultdict(list)
    for index, code in zip(
        glyphs.object_indices.tolist(), glyphs.characters.codes.tolist(), strict=True
    ):
        texts[index].append(code)
    pairs = np.sort((first[is_similar], second[is_similar]), axis=0).T.tolist()
    for earlier, later in sorted(pairs):
        if texts[earlier] and (not texts[later] or sorted(texts[later]) == sorted(texts[earlier])):
            originals[later] = originals[earlier]
    return originals


def _find_pairs(boxes: Boxes, min_ratio: float) -> Indices:
    """Return the [2, N] indices of boxes that overlap in over `min_ratio` of the smaller one."""

    def iter_batches() -> Iterator[Indices]:
        areas, pair_count = _compute_areas(boxes), 0
        for first, second in iter_overlapping_pairs(boxes) if len(boxes) else ():
            if (pair_count := pair_count + len(first)) > _MAX_PAIR_COUNT:
                raise TooManyOverlapsError
            min_overlaps = min_ratio * np.minimum(areas[first], areas[second])
            is_selected = _compute_overlaps(boxes[first], boxes[second]) > min_overlaps
            yield np.stack((first, second))[:, is_selected]

    return np.hstack([np.empty((2, 0), np.intp), *iter_batches()])


def _compute_areas(boxes: Boxes) -> Boxes:
    return np.asarray((boxes[:, 2] - boxes[:, 0]).clip(0) * (boxes[:, 3] - boxes[:, 1]).clip(0))


def _compute_overlaps(first: Boxes, second: Boxes) -> Boxes:
    return _compute_areas(
        np.hstack((np.maximum(first, second)[:, :2], np.minimum(first, second)[:, 2:]))
    )
