"""Joining the boxes of a row into lines, across word gaps but not across gutters or rules."""

from itertools import pairwise

import numpy as np

from ...document.box_groups import iter_overlapping_pairs, link_rows, merge_boxes_by_group
from ...document.geometry import Boxes, Flags, Floats, Indices, mirror_boxes
from .rules import Rules

MAX_WORD_GAP_HEIGHTS = 1.5
MAX_STRETCHED_GAP_HEIGHTS = 3  # between the words of a justified line
ALIGNMENT_TOLERANCE_HEIGHTS = 0.35
_MAX_WORD_WIDTH_HEIGHTS = 6
_WORD_CHANNEL_HEIGHTS = 0.7  # of a gutter between single words, which no word gap leaves free
_GUTTER_REACH_HEIGHTS = 11  # above and below a gap
# The other boxes along the edge of a wide gap, a narrow one, and a narrow one next to a word.
_MIN_WIDE_EDGE_COUNT, _MIN_NARROW_EDGE_COUNT, _MIN_WORD_EDGE_COUNT = 2, 3, 7


def group_into_lines(boxes: Boxes, rules: Rules) -> list[list[int]]:
    """Partition the boxes' indices into lines of prose and cells, each from left to right."""
    rows = link_rows(boxes, MAX_STRETCHED_GAP_HEIGHTS, 2)
    pairs = [pair for row in rows for pair in pairwise(row)]
    if not pairs:
        return rows
    left, right = np.transpose(pairs)
    is_start, is_distant = np.zeros((2, len(boxes)), bool)
    is_start[right] = rules.separate_horizontally(boxes[left], boxes[right])
    is_start[right] |= _are_gutters(boxes, boxes[left], boxes[right])
    heights = boxes[:, 3] - boxes[:, 1]
    max_gaps = MAX_WORD_GAP_HEIGHTS * np.maximum(heights[left], heights[right])
    is_distant[right] = boxes[right, 0] - boxes[left, 2] > max_gaps
    parts = [part for row in rows for part in _split_before(row, is_start)]
    is_justified = _flag_justified(merge_into_lines(boxes, parts))
    return [
        line
        for part, is_whole in zip(parts, is_justified, strict=True)
        for line in ([part] if is_whole else _split_before(part, is_distant))
    ]


def merge_into_lines(boxes: Boxes, members: list[list[int]]) -> Boxes:
    """Return the box of each list of indices. Its y range follows the widest members."""
    lines = merge_boxes_by_group(boxes, members)
    indices = np.concatenate(members)
    starts = np.cumsum([0, *map(len, members[:-1])])
    weights = (boxes[indices, 2:3] - boxes[indices, :1]).clip(1e-6)
    lines[:, 1::2] = np.add.reduceat(boxes[indices, 1::2] * weights, starts)
    lines[:, 1::2] /= np.add.reduceat(weights, starts)
    return lines


def _split_before(indices: list[int], is_start: Flags) -> list[list[int]]:
    starts = [offset for offset in range(1, len(indices)) if is_start[indices[offset]]]
    return [indices[start:stop] for start, stop in pairwise([0, *starts, len(indices)])]


def _flag_justified(lines: Boxes) -> Flags:
    """Flag the lines that start and end where the line above or below does."""
    heights, is_justified = lines[:, 3] - lines[:, 1], np.zeros(len(lines), bool)
    for a, b in iter_overlapping_pairs(lines + np.outer(heights, (0, 0, 0, 0.6))):
        offsets = abs(lines[a] - lines[b])[:, ::2].max(axis=1)
        is_flush = offsets < ALIGNMENT_TOLERANCE_HEIGHTS * heights[a]
        is_justified[a[is_flush]] = is_justified[b[is_flush]] = True
    return is_justified


def _are_gutters(boxes: Boxes, left: Boxes, right: Boxes) -> Flags:
    """Flag the gaps between `left` and `right` that continue along an aligned edge of boxes.

    Word gaps line up by chance, so a gap that is no wider than they are needs a longer edge.
    """
    heights, gaps = right[:, 3] - right[:, 1], right[:, 0] - left[:, 2]
    widths = np.minimum(left[:, 2] - left[:, 0], right[:, 2] - right[:, 0])
    is_between_words = widths < _MAX_WORD_WIDTH_HEIGHTS * heights
    word_gap = np.median((gaps / heights)[is_between_words]) if is_between_words.any() else 0
    is_wide = gaps > np.clip(2 * word_gap, 0.5, 1) * heights
    channels = np.minimum(gaps, _WORD_CHANNEL_HEIGHTS * heights * is_between_words)
    counts = np.maximum(
        _count_aligned_starts(boxes, right, channels),
        _count_aligned_starts(mirror_boxes(boxes), mirror_boxes(left), channels),
    )
    min_counts = np.select(
        (is_wide, is_between_words),
        (_MIN_WIDE_EDGE_COUNT, _MIN_WORD_EDGE_COUNT),
        _MIN_NARROW_EDGE_COUNT,
    )
    return np.asarray(counts >= min_counts)


def _count_aligned_starts(boxes: Boxes, queries: Boxes, channels: Floats) -> Indices:
    """Count the boxes above and below each query that start where it does.

    The count stops at a box that enters the channel, of width `channels`, before that edge.
    """
    heights, x = queries[:, 3] - queries[:, 1], queries[:, 0]
    tolerances = ALIGNMENT_TOLERANCE_HEIGHTS * heights
    channel_starts = x - channels + tolerances / 2
    reach = _GUTTER_REACH_HEIGHTS * heights
    lefts = np.minimum(channel_starts, x - tolerances)
    windows = np.column_stack((lefts, queries[:, 1] - reach, x + tolerances, queries[:, 3] + reach))
    pairs = np.hstack(
        [np.sort(p, axis=0) for p in iter_overlapping_pairs(np.vstack((windows, boxes)))]
    )
    query, box = pairs[:, (pairs[0] < len(x)) & (pairs[1] >= len(x))] - [[0], [len(x)]]
    offsets = (boxes[box] - queries[query])[:, 1::2].mean(axis=1) / heights[query]
    is_aligned = boxes[box, 0] >= (x - tolerances)[query]
    is_covering = ~is_aligned & (boxes[box, 2] > channel_starts[query]) & (abs(offsets) > 0.5)
    keys, distances = 2 * query + (offsets > 0), abs(offsets)
    limits = np.full(2 * len(x), np.inf)  # to the first box that covers the gap: up, down
    np.minimum.at(limits, keys[is_covering], distances[is_covering])
    is_counted = is_aligned & (distances > 0.5) & (distances < limits[keys] - 0.5)
    return np.bincount(query[is_counted], minlength=len(x))
