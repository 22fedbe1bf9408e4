"""Linking boxes into rows. Boxes are in a frame in which the text is horizontal."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from ctc_core.interrupt import iter_interruptible

from .geometry import Boxes, Floats, Indices, Points

_PAIR_BATCH_SIZE = 500_000
_MAX_NEIGHBOR_COUNT = 48
_STRIP_ROW_LENGTH = 16  # the mean number of pairs for each box in a vertical strip


def iter_row_pairs(boxes: Boxes) -> Iterator[tuple[Indices, Indices]]:
    """Yield batches of (left indices, right indices) for all pairs whose y ranges overlap."""
    centers = boxes[:, 0] + boxes[:, 2]
    for upper, lower in _iter_successor_pairs(*_count_row_successors(boxes)):
        is_left = centers[upper] <= centers[lower]
        yield np.where(is_left, upper, lower), np.where(is_left, lower, upper)


def iter_neighbor_pairs(boxes: Boxes) -> Iterator[tuple[Indices, Indices]]:
    """Yield the pairs of `iter_row_pairs`, but in time that is linear in the length of a row.

    If there are more than `_MAX_NEIGHBOR_COUNT` pairs for each box, the boxes are divided into
    horizontal strips, and each is paired with that many to its right in a strip.
    """
    if _count_row_successors(boxes)[1].sum() <= _MAX_NEIGHBOR_COUNT * len(boxes):
        yield from iter_row_pairs(boxes)
        return
    left, top, right, bottom = boxes.T
    first, last = (boxes[:, 1::2].T // (bottom - top).mean()).astype(np.intp)
    indices, offsets = _expand_ranges(last - first + 1)
    strips = first[indices] + offsets
    order = np.lexsort(((left + right)[indices], strips))
    indices, strips, ranks = indices[order], strips[order], np.arange(len(order))
    counts = (np.searchsorted(strips, strips, "right") - ranks - 1).clip(max=_MAX_NEIGHBOR_COUNT)
    for left_ranks, right_ranks in _iter_successor_pairs(ranks, counts):
        a, b = indices[left_ranks], indices[right_ranks]
        is_pair = (top[a] < bottom[b]) & (top[b] < bottom[a])
        is_pair &= strips[left_ranks] == np.maximum(first[a], first[b])  # in one strip only
        yield a[is_pair], b[is_pair]


def _count_row_successors(boxes: Boxes) -> tuple[Indices, Indices]:
    """Sort the indices by top, and count for each the later boxes that start above its bottom."""
    order = np.argsort(boxes[:, 1], kind="stable")
    counts = np.searchsorted(boxes[order, 1], boxes[order, 3]) - np.arange(1, len(order) + 1)
    return order, counts.clip(0)


def _iter_successor_pairs(items: Indices, counts: Indices) -> Iterator[tuple[Indices, Indices]]:
    """Yield batches that pair each `items[i]` with the `counts[i]` items after it."""
    batch_count = int(counts.sum()) // _PAIR_BATCH_SIZE + 1
    for batch in iter_interruptible(range(batch_count), interval=1):
        ranks = np.arange(
            len(items) * batch // batch_count, len(items) * (batch + 1) // batch_count
        )
        indices, offsets = _expand_ranges(counts[ranks])
        yield items[ranks[indices]], items[ranks[indices] + offsets + 1]


def _expand_ranges(counts: Indices) -> tuple[Indices, Indices]:
    """Return all (i, j) with j < `counts[i]`, as two arrays."""
    indices = np.repeat(np.arange(len(counts)), counts)
    return indices, np.arange(len(indices)) - (counts.cumsum() - counts)[indices]


def iter_overlapping_pairs(boxes: Boxes) -> Iterator[tuple[Indices, Indices]]:
    """Yield batches of (indices, other indices) for all pairs of boxes that overlap.

    The boxes are swept in vertical strips, so that the cost does not grow with a row's length.
    """
    lefts, rights = boxes[:, 0].copy(), boxes[:, 2].copy()
    min_x, max_x = lefts.min(), rights.max()
    strip_count = min(
        _count_row_successors(boxes)[1].mean() / _STRIP_ROW_LENGTH,
        (max_x - min_x) / max((rights - lefts).mean(), 1e-6),
    )
    borders = np.linspace(min_x, max_x, int(strip_count) + 2)
    borders[-1] = np.inf
    for start, end in pairwise(borders):
        indices = np.flatnonzero((rights >= start) & (lefts < end))
        for left, right in iter_row_pairs(boxes[indices]):
            a, b = indices[left], indices[right]
            x = np.maximum(lefts[a], lefts[b])
            is_overlapping = (x >= start) & (x <= np.minimum(rights[a], rights[b]))
            yield a[is_overlapping], b[is_overlapping]


def find_containing_boxes(points: Points, boxes: Boxes) -> Indices:
    """Return the index of a box that contains each of [N, 2] `points`, or -1."""
    matches, count = np.full(len(points), -1), len(points)
    if len(boxes):
        for pairs in iter_overlapping_pairs(np.vstack((np.tile(points, 2), boxes))):
            point, box = np.minimum(*pairs), np.maximum(*pairs)
            is_match = (point < count) & (box >= count)
            matches[point[is_match]] = box[is_match] - count
    return matches


def link_rows(boxes: Boxes, max_gap_heights: float, max_height_ratio: float) -> list[list[int]]:
    """Partition the boxes' indices into rows, each ordered from left to right.

    Neighbors overlap by half of the smaller height, and are at most `max_gap_heights` times the
    larger height apart. The closest are linked first and no row branches, so one tall box cannot
    merge two rows.
    """
    left, top, right, bottom = boxes.T
    heights, links = bottom - top, []
    for a, b in iter_neighbor_pairs(boxes):
        smaller, larger = np.minimum(heights[a], heights[b]), np.maximum(heights[a], heights[b])
        overlap = np.minimum(bottom[a], bottom[b]) - np.maximum(top[a], top[b])
        gap = left[b] - right[a]
        is_neighbor = (2 * overlap >= smaller) & (larger <= max_height_ratio * smaller)
        is_neighbor &= (gap <= max_gap_heights * larger) & (left[b] > left[a])
        is_neighbor &= right[b] > right[a]
        links.append(np.stack((gap.clip(0) + larger - overlap, a, b))[:, is_neighbor])
    return link_cheapest_pairs(np.hstack(links), len(boxes))


def link_cheapest_pairs(candidates: Floats, node_count: int) -> list[list[int]]:
    """Partition nodes into chains. Each column of `candidates` is (cost, node, its successor)."""
    successors: dict[int, int] = {}
    linked: set[int] = set()
    for first, second in candidates[1:, np.argsort(candidates[0])].T.astype(int).tolist():
        if first not in successors and second not in linked:
            successors[first] = second
            linked.add(second)
    return build_chains(successors, node_count)


def build_chains(successors: dict[int, int], node_count: int) -> list[list[int]]:
    """Follow `successors` from each node that has no predecessor."""
    chains = [[head] for head in sorted(set(range(node_count)) - set(successors.values()))]
    for chain in chains:
        while chain[-1] in successors:
            chain.append(successors[chain[-1]])
    return chains


def merge_boxes_by_label(boxes: Boxes, labels: Indices) -> Boxes:
    """Return the bounding box of each label's boxes. Labels are consecutive from 0."""
    signs = np.array([1, 1, -1, -1])
    bounds = np.full((labels.max(initial=-1) + 1, 4), np.inf)
    np.minimum.at(bounds, labels, boxes * signs)
    return np.asarray(bounds * signs)


def merge_boxes_by_group(boxes: Boxes, groups: list[list[int]]) -> Boxes:
    """Return the bounding box of each list of indices."""
    indices = [index for group in groups for index in group]
    labels = np.repeat(np.arange(len(groups)), list(map(len, groups)))
    return merge_boxes_by_label(boxes[indices], labels)
