"""`Stack`: lines that follow one below the other, such as a paragraph or a table's column."""

from dataclasses import dataclass
from functools import cached_property
from statistics import median

import numpy as np

from ...document.box_groups import build_chains, iter_neighbor_pairs, iter_overlapping_pairs
from ...document.geometry import Boxes, Flags, Floats
from ...numeric import compute_quantile
from .lines import ALIGNMENT_TOLERANCE_HEIGHTS
from .rules import Rules

_MAX_LINE_GAP_HEIGHTS = 2
_MAX_EXTRA_GAP_HEIGHTS = 0.5  # beyond the gap between the neighboring lines
_MAX_HEIGHT_RATIO = 2.5
_MIN_FULL_LINE_FRACTION = 0.7  # of the stack's width


@dataclass(frozen=True)
class Stack:
    line_indices: list[int]
    lines: Boxes
    """From top to bottom."""

    def __len__(self) -> int:
        return len(self.line_indices)

    @cached_property
    def centers(self) -> Floats:
        """The y of each line."""
        return (self.lines[:, 1] + self.lines[:, 3]) / 2

    @cached_property
    def widths(self) -> Floats:
        return self.lines[:, 2] - self.lines[:, 0]

    @cached_property
    def width(self) -> float:
        return float(self.lines[:, 2].max() - self.lines[:, 0].min())

    @cached_property
    def line_height(self) -> float:
        """The upper quartile, as lines without descenders are lower."""
        return compute_quantile(self.lines[:, 3] - self.lines[:, 1], 0.75)

    @cached_property
    def pitch(self) -> float:
        """The distance between two lines. It needs at least two."""
        return float(median(np.diff(self.centers).tolist()))

    @cached_property
    def full_line_fraction(self) -> float:
        """The fraction of the lines before the last that are about as long as the next."""
        widths = self.widths
        longest = np.maximum(widths[:-1], widths[1:])
        longest[1:] = np.maximum(longest[1:], np.minimum(widths[:-2], self.width))
        return float(np.mean(widths[:-1] > _MIN_FULL_LINE_FRACTION * longest))

    def compute_aligned_fraction(self, side: int) -> float:
        """Return the fraction of the lines that share an edge. `side` is an index in a box."""
        edges = self.lines[:, side]
        tolerance = ALIGNMENT_TOLERANCE_HEIGHTS * self.line_height
        return float(np.mean(abs(edges - median(edges.tolist())) < tolerance))


def group_into_stacks(lines: Boxes, rules: Rules) -> list[Stack]:
    """Partition the lines into stacks. A stack ends at a rule, a wider gap or a new column."""
    free_extents = _compute_free_extents(lines)
    return [
        Stack(part, lines[part])
        for chain in _link_vertically(lines, rules)
        for part in _split_at_column_starts(chain, lines, free_extents)
    ]


def flag_wide_gaps(gaps_above: Floats, gaps: Floats, gaps_below: Floats, heights: Floats) -> Flags:
    """Flag the gaps between lines that are clearly wider than the next one above or below."""
    extra_gaps = gaps - np.minimum(gaps_above, gaps_below).clip(0)
    return np.asarray(extra_gaps > _MAX_EXTRA_GAP_HEIGHTS * heights)


def _link_vertically(lines: Boxes, rules: Rules) -> list[list[int]]:
    """Chain each line to the one below it, where neither has another such neighbor."""
    left, top, right, bottom = lines.T
    heights = bottom - top
    centers, stacked_pairs = (top + bottom) / 2, []
    for a, b in iter_overlapping_pairs(lines + np.outer(heights, (0, 0, 0, _MAX_LINE_GAP_HEIGHTS))):
        tolerance = np.minimum(heights[a], heights[b]) / 2
        overlaps = np.minimum(right[a], right[b]) - np.maximum(left[a], left[b])
        is_stacked = overlaps > np.minimum(tolerance, np.minimum(*(right - left)[[a, b]]) / 2)
        is_stacked &= abs(centers[a] - centers[b]) > tolerance
        pairs = np.where(centers[a] < centers[b], (a, b), (b, a))
        stacked_pairs.append(pairs[:, is_stacked & _have_similar_heights(heights[a], heights[b])])
    upper, lower = np.hstack(stacked_pairs)
    distances, nearest = centers[lower] - centers[upper], np.full((2, len(lines)), np.inf)
    np.minimum.at(nearest[0], upper, distances)
    np.minimum.at(nearest[1], lower, distances)
    is_adjacent = distances < 1.5 * np.minimum(nearest[0, upper], nearest[1, lower])
    upper, lower = upper[is_adjacent], lower[is_adjacent]
    is_unique = (np.bincount(upper)[upper] == 1) & (np.bincount(lower)[lower] == 1)
    upper, lower = upper[is_unique], lower[is_unique]

    gaps, (gaps_above, gaps_below) = top[lower] - bottom[upper], np.full((2, len(lines)), np.inf)
    gaps_above[lower] = gaps_below[upper] = gaps
    is_cut = flag_wide_gaps(gaps_above[upper], gaps, gaps_below[lower], heights[lower])
    is_cut |= rules.separate_vertically(lines[upper], lines[lower])
    successors = dict(zip(upper[~is_cut].tolist(), lower[~is_cut].tolist(), strict=True))
    return build_chains(successors, len(lines))


def _have_similar_heights(first: Floats, second: Floats) -> Flags:
    return np.asarray(np.maximum(first, second) < _MAX_HEIGHT_RATIO * np.minimum(first, second))


def _compute_free_extents(lines: Boxes) -> Floats:
    """Return the [N, 2] x range in which each line could grow before it met another."""
    extents = np.full((len(lines), 2), (-np.inf, np.inf))
    heights = lines[:, 3] - lines[:, 1]
    for a, b in iter_neighbor_pairs(lines + np.outer(heights, (0, 0.2, 0, -0.2))):
        is_similar = _have_similar_heights(heights[a], heights[b])
        np.maximum.at(extents[:, 0], b[is_similar], lines[a[is_similar], 2])
        np.minimum.at(extents[:, 1], a[is_similar], lines[b[is_similar], 0])
    return extents


def _split_at_column_starts(chain: list[int], lines: Boxes, extents: Floats) -> list[list[int]]:
    """Split a chain where the text above spans two columns below, or the reverse."""
    if len(chain) == 1:
        return [chain]
    spans = (lines[chain, ::2] + np.outer(lines[chain, 3] - lines[chain, 1], (1, -1))).tolist()
    limits, parts, start = extents[chain].tolist(), [], 0
    for index in range(1, len(chain)):
        checks = (
            (spans[max(index - 3, start) : index], limits[index]),
            (spans[index : index + 1], limits[index - 1]),
        )
        if any(left < low or right > high for near, (low, high) in checks for left, right in near):
            parts.append(chain[start:index])
            start = index
    return [*parts, chain[start:]]
