"""Deciding whether two stacks side by side are read one after the other, or row by row.

They are read row by row unless there is evidence that they are independent: both are prose, one is
a sidebar, their lines keep different rows, or they are two addresses.
"""

from collections.abc import Iterator
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from ctc_core.interrupt import iter_interruptible

from ...document.box_groups import iter_neighbor_pairs
from ...document.geometry import Boxes, Flags, Floats, Indices
from .rules import Rules
from .stacks import Stack

# Lengths are in heights of a line.
MIN_PROSE_WIDTH_HEIGHTS = 7
MAX_GUTTER_OVERLAP_HEIGHTS = 2  # of a column, as in a photograph
ROW_TOLERANCE_HEIGHTS = 0.3
_WIDE_PROSE_WIDTH_HEIGHTS = 15
_MAX_TIGHT_PITCH_HEIGHTS = 1.55
_MAX_SINGLE_PITCH_HEIGHTS = 1.4
_MIN_ADDRESS_WIDTH_HEIGHTS = 4
_MIN_ADDRESS_OFFSET_HEIGHTS = 12  # from the start of one to the start of the other
_MAX_ADDRESS_LINE_COUNT = 8
_MIN_SIDEBAR_WIDTH_HEIGHTS = 2  # more than bullets or line numbers
MAX_CELL_LINE_COUNT = 16
_MIN_PROSE_LINE_COUNT = 4
_MIN_GRID_ROW_COUNT = 3
_MIN_PANEL_EDGE_HEIGHTS = 8

_LEFT_SIDE, _RIGHT_SIDE = 0, 2  # indices in a box


class GutterKind(Enum):
    COLUMNS = auto()
    """It may continue above and below its two stacks."""
    BOXES = auto()
    """It ends with its two stacks."""


class Gutter(NamedTuple):
    left: int
    right: int
    """The indices of the stacks on its two sides."""
    kind: GutterKind


class Region(NamedTuple):
    """A part of a page."""

    stacks: list[Stack]
    bounds: Boxes
    """Of each stack."""
    rules: Rules

    def select(self, is_selected: Flags) -> Region:
        stacks = [self.stacks[index] for index in np.flatnonzero(is_selected)]
        return Region(stacks, self.bounds[is_selected], self.rules)


def find_gutters(region: Region) -> list[Gutter]:
    """Return the gutters between independent stacks, from the tallest to the shortest."""
    gutters = []
    for left, right in iter_interruptible(list(_iter_neighbors(region)), interval=8):
        if kind := _classify_pair(region, left, right):
            gutters.append(Gutter(left, right, kind))
    return gutters + list(_iter_single_line_gutters(region))


def is_prose(stack: Stack) -> bool:
    """Check for the shape of wrapped text: several long lines, most of which fill the width."""
    is_wide = stack.width > MIN_PROSE_WIDTH_HEIGHTS * stack.line_height
    return len(stack) > 1 and is_wide and stack.full_line_fraction > 0.6


def compute_row_offsets(centers: Floats, other_centers: Floats) -> Floats:
    """Return the distance from each of `centers` to the nearest of the sorted `other_centers`."""
    above = (np.searchsorted(other_centers, centers) - 1).clip(0)
    below = (above + 1).clip(max=len(other_centers) - 1)
    return np.asarray(abs(other_centers[[above, below]] - centers).min(axis=0))


def _iter_neighbors(region: Region) -> Iterator[tuple[int, int]]:
    """Yield the stacks of several lines that face each other, by descending shared height."""
    left, top, right, bottom = region.bounds.T
    indices = np.flatnonzero([len(stack) > 1 for stack in region.stacks])
    if len(indices) < 2:
        return
    heights = np.array([region.stacks[index].line_height for index in indices])
    candidates = []
    for first, second in iter_neighbor_pairs(region.bounds[indices]):
        a, b, height = indices[first], indices[second], np.minimum(heights[first], heights[second])
        overlaps = np.minimum(bottom[a], bottom[b]) - np.maximum(top[a], top[b])
        gaps = left[b] - right[a]
        is_facing = (overlaps > 1.5 * height) & (gaps > -MAX_GUTTER_OVERLAP_HEIGHTS * height)
        candidates.append(np.stack((a, b, gaps, overlaps))[:, is_facing])
    records = np.hstack(candidates)
    (a, b), gaps, overlaps = records[:2].astype(np.intp), records[2], records[3]
    is_visible = _flag_visible(a, gaps, overlaps) | _flag_visible(b, gaps, overlaps)
    for index in np.lexsort((left[a], top[a], -overlaps)):
        if is_visible[index]:
            yield int(a[index]), int(b[index])


def _iter_single_line_gutters(region: Region) -> Iterator[Gutter]:
    """Yield the gutters between prose and single lines: a column of one line, or a table."""
    left, top, right, bottom = region.bounds.T
    is_single = np.array([len(stack) == 1 for stack in region.stacks])
    for a, stack in enumerate(iter_interruptible(region.stacks, interval=64)):
        if len(stack) < _MIN_PROSE_LINE_COUNT or not is_single.any() or not is_prose(stack):
            continue
        is_beside = (top < bottom[a]) & (bottom > top[a])
        for is_right, gaps in enumerate((left[a] - right, left - right[a])):
            indices = np.flatnonzero(is_beside & (gaps > 0))
            if not len(singles := indices[is_single[indices]]):
                continue
            b = int(singles[gaps[singles].argmin()])
            pair = (a, b) if is_right else (b, a)
            if gaps[b] > stack.width / 2 or _are_ruled_cells(region, *pair):
                continue
            is_last_line = is_right and len(indices) == 1 and gaps[b] < stack.width / 4
            is_last_line = is_last_line and _is_last_line(stack, region.stacks[b])
            centers = np.hstack([region.stacks[index].centers for index in indices])
            is_table = len(singles) > _MIN_GRID_ROW_COUNT and _is_beside_other_rows(stack, centers)
            if is_last_line or is_table:
                yield Gutter(*pair, GutterKind.COLUMNS)


def _is_last_line(prose: Stack, single: Stack) -> bool:
    """Check for a line that is level with the top of long prose, and could continue it."""
    is_level = abs(single.centers[0] - prose.centers[0]) < prose.line_height / 2
    is_line = MIN_PROSE_WIDTH_HEIGHTS * prose.line_height < single.width < 1.1 * prose.width
    return bool(is_level and is_line and len(prose) >= 2 * _MIN_PROSE_LINE_COUNT)


def _is_beside_other_rows(prose: Stack, centers: Floats) -> bool:
    """Check that lines at the y `centers` form several rows, which are not those of `prose`."""
    height = prose.line_height
    rows = np.sort(centers[(centers > prose.lines[0, 1]) & (centers < prose.lines[-1, 3])])
    rows = rows[np.diff(rows, prepend=-np.inf) > height]
    if len(rows) < _MIN_GRID_ROW_COUNT or prose.width < _WIDE_PROSE_WIDTH_HEIGHTS * height:
        return False
    offsets = compute_row_offsets(rows, prose.centers)
    return _is_tight(prose) and bool(np.ptp(offsets) > ROW_TOLERANCE_HEIGHTS * height)


def _flag_visible(stack_indices: Indices, gaps: Floats, overlaps: Floats) -> Flags:
    """Flag the pairs of which closer neighbors of the same stack hide less than half."""
    order = np.lexsort((gaps, stack_indices))
    preceding = overlaps[order].cumsum() - overlaps[order]
    hidden = np.empty(len(order))
    hidden[order] = (
        preceding - preceding[np.searchsorted(stack_indices[order], stack_indices[order])]
    )
    return np.asarray(hidden < overlaps / 2)


def _classify_pair(region: Region, a: int, b: int) -> GutterKind | None:
    """Return the kind of the gutter between the stacks `a` and `b`, or None inside a table."""
    first, second = region.stacks[a], region.stacks[b]
    narrower, wider = sorted((first, second), key=lambda stack: stack.width)
    height = (first.line_height + second.line_height) / 2
    if wider.width < _MIN_ADDRESS_WIDTH_HEIGHTS * height or _are_ruled_cells(region, a, b):
        return None
    gap = region.bounds[b, 0] - region.bounds[a, 2]
    has_cells = _has_cells_in_rows(region, a, b) or _has_cells_in_rows(region, b, a)
    if is_prose(first) and is_prose(second):
        penalty = 4.5 * has_cells + 3 * _are_in_grid(region, a, b)
        if _score_prose_columns(first, second, gap) > penalty:
            return GutterKind.COLUMNS
    if min(len(first), len(second)) < 3 or narrower.width < _MIN_SIDEBAR_WIDTH_HEIGHTS * height:
        return None
    is_body = is_prose(wider) and wider.width > _WIDE_PROSE_WIDTH_HEIGHTS * height
    may_be_amounts = narrower.width < _MIN_ADDRESS_WIDTH_HEIGHTS * height
    if (is_body or not may_be_amounts) and _keep_different_rows(first, second):
        return GutterKind.COLUMNS if is_prose(wider) else GutterKind.BOXES
    if has_cells or _are_in_grid(region, a, b):
        return None
    if is_body and _is_tight(wider) and _have_different_extents(first, second):
        return GutterKind.COLUMNS
    if is_prose(wider) and _is_tight(wider) and _is_panel_edge(region, a, b):
        return GutterKind.COLUMNS
    return GutterKind.BOXES if _are_addresses(first, second, gap) else None


def _score_prose_columns(first: Stack, second: Stack, gap: float) -> float:
    """Sum the evidence that two stacks of long lines are columns. It is negative for cells."""
    height = (first.line_height + second.line_height) / 2
    narrower, wider = sorted((first.width, second.width))
    shorter, longer = sorted((len(first), len(second)))
    is_justified = all(
        stack.compute_aligned_fraction(side) > 0.65
        for stack in (first, second)
        for side in (_LEFT_SIDE, _RIGHT_SIDE)
    )
    scores = (
        np.interp(narrower / height, (7, 11, 18), (-3, -1.2, 2)),
        np.interp(wider / narrower, (1.15, 1.6), (0.5, -1.5)),
        np.interp(gap / narrower, (0.25, 0.8), (0.5, -2)),
        np.interp(min(first.pitch, second.pitch) / height, (1.3, 1.9), (0.5, -1.5)),
        np.interp(longer, (2, 4, 8, 20), (-1.5, -0.7, 0, 1.5)),
        np.interp(longer - shorter, (0, 4), (0, 0.7)),
        np.interp(min(first.full_line_fraction, second.full_line_fraction), (0.6, 0.9), (-0.5, 0)),
        np.interp(shorter, (2, 8), (0, 2)) * is_justified,
    )
    return float(sum(scores))


def _is_tight(stack: Stack) -> bool:
    return stack.pitch < _MAX_TIGHT_PITCH_HEIGHTS * stack.line_height


def _keep_different_rows(first: Stack, second: Stack) -> bool:
    """Check that the lines of two stacks drift apart, or that wrapped text is offset."""
    sparser, denser = sorted((first, second), key=lambda stack: -stack.pitch)
    is_beside = (sparser.centers > denser.lines[0, 1]) & (sparser.centers < denser.lines[-1, 3])
    offsets = compute_row_offsets(sparser.centers[is_beside], denser.centers)
    tolerance = ROW_TOLERANCE_HEIGHTS * min(denser.line_height, denser.pitch)
    if len(offsets) < 3:
        return False
    ratio = sparser.pitch / denser.pitch
    if abs(ratio - round(ratio)) > 0.1 and np.ptp(offsets) > 0.6 * tolerance:
        return True
    is_offset = np.mean(offsets > tolerance) > 0.25
    return bool(is_offset and is_prose(first) and is_prose(second) and _is_tight(sparser))


def _have_different_extents(first: Stack, second: Stack) -> bool:
    """Check that two stacks cannot be the cells of the same rows, as they start and end apart."""
    top_offset, bottom_offset = (first.centers[[0, -1]] - second.centers[[0, -1]]).tolist()
    tolerance = first.line_height / 2
    is_centered = abs(top_offset + bottom_offset) / 2 < tolerance
    min_top_offset = tolerance + first.pitch * (abs(bottom_offset) < tolerance)  # a table's header
    is_staggered = abs(top_offset) > min_top_offset and not is_centered
    return is_staggered or abs(len(first) - len(second)) >= 3


def _are_addresses(first: Stack, second: Stack, gap: float) -> bool:
    """Check for two short, tight and ragged stacks of like width, too far apart for a form."""
    stacks, height = (first, second), (first.line_height + second.line_height) / 2
    narrower, wider = sorted((first.width, second.width))
    if (
        max(map(len, stacks)) > _MAX_ADDRESS_LINE_COUNT
        or wider > 2.2 * narrower
        or gap < 0.3 * wider
        or first.width + gap < _MIN_ADDRESS_OFFSET_HEIGHTS * height
        or min(np.median(stack.widths) for stack in stacks) < _MIN_ADDRESS_WIDTH_HEIGHTS * height
        or first.compute_aligned_fraction(_LEFT_SIDE) < 0.7
        or max(map(second.compute_aligned_fraction, (_LEFT_SIDE, _RIGHT_SIDE))) < 0.7
    ):
        return False
    if all(stack.widths[0] < 0.6 * stack.width for stack in stacks):  # "Bill to" and "Ship to"
        return all(map(_is_tight, stacks))
    is_single_spaced = max(first.pitch, second.pitch) < _MAX_SINGLE_PITCH_HEIGHTS * height
    min_gap = wider * (1 if len(first) == len(second) else 0.6)
    return is_single_spaced and gap > min_gap


def _has_cells_in_rows(region: Region, index: int, other: int) -> bool:
    """Check for short cells, outside both stacks, on most rows of the stack `index`."""
    stack, (left, top, right, bottom) = region.stacks[index], region.bounds.T
    is_short = right - left < MIN_PROSE_WIDTH_HEIGHTS * stack.line_height
    is_beside = is_short & (top < bottom[index]) & (bottom > top[index])
    for i in (index, other):
        is_beside &= (left > right[i]) | (right < left[i])
    cells = [region.stacks[i].centers for i in np.flatnonzero(is_beside)]
    if not cells:
        return False
    offsets = compute_row_offsets(stack.centers, np.sort(np.hstack(cells)))
    return bool(np.mean(offsets < ROW_TOLERANCE_HEIGHTS * stack.line_height) > 0.7)


def _are_in_grid(region: Region, a: int, b: int) -> bool:
    """Check that several stacks in the two columns start side by side, as wrapped cells do."""
    left, top, right, bottom = region.bounds.T
    height = region.stacks[a].line_height
    reach = _MIN_GRID_ROW_COUNT * (max(bottom[a] - top[a], bottom[b] - top[b]) + 2 * height)
    is_near = (bottom > top[a] - reach) & (top < bottom[a] + reach)
    is_left, is_right = (
        is_near & (abs(left - left[i]) < height) & (right - left > 0.4 * (right[i] - left[i]))
        for i in (a, b)
    )
    is_left &= right < left[b]
    fewer, more = sorted((top[is_left], top[is_right]), key=len)
    if len(fewer) < _MIN_GRID_ROW_COUNT or len(region.stacks[a]) > MAX_CELL_LINE_COUNT:
        return False
    return bool(np.mean(compute_row_offsets(fewer, np.sort(more)) < height / 2) > 0.8)


def _is_panel_edge(region: Region, a: int, b: int) -> bool:
    """Check for a long vertical rule between two stacks, which no horizontal rule crosses."""
    left, top, right, bottom = region.bounds[[a, b]].T
    height, start, end = region.stacks[a].line_height, top.max(), bottom.min()
    x, tops, bottoms = region.rules.vertical.T
    is_between = (x > right[0] - height) & (x < left[1] + height)
    is_between &= (tops < start + height) & (bottoms > end - height)
    is_between &= bottoms - tops > _MIN_PANEL_EDGE_HEIGHTS * height
    y = region.rules.find_spanning(right[0] - height, left[1] + height)
    is_crossed = (y > tops[is_between, None] - height) & (y < bottoms[is_between, None] + height)
    return bool((~is_crossed.any(axis=1)).any())


def _are_ruled_cells(region: Region, a: int, b: int) -> bool:
    """Check that the two stacks lie in one row of a table with horizontal rules."""
    left, top, right, bottom = region.bounds[[a, b]].T
    height = region.stacks[a].line_height
    y = region.rules.find_spanning(left[0] + height, right[1] - height)
    if max(len(region.stacks[a]), len(region.stacks[b])) > MAX_CELL_LINE_COUNT:
        return False
    is_above = (y < top.min() + height / 2) & (y > top.min() - 2 * height)
    is_below = (y > bottom.max() - height / 2) & (y < bottom.max() + 2 * height)
    is_near = abs(y - top.min()) < 2 * MAX_CELL_LINE_COUNT * height
    return bool((is_above | is_below).any() and is_near.sum() >= _MIN_GRID_ROW_COUNT)
