"""Reading order: cutting a page at its gutters, into sections that are read row by row."""

from collections.abc import Iterator
from enum import IntEnum
from itertools import count, pairwise

import numpy as np

from ctc_core.interrupt import iter_interruptible

from ...document.box_groups import merge_boxes_by_group
from ...document.geometry import Boxes, Flags, Indices
from .gutters import (
    MAX_GUTTER_OVERLAP_HEIGHTS,
    MIN_PROSE_WIDTH_HEIGHTS,
    ROW_TOLERANCE_HEIGHTS,
    Gutter,
    GutterKind,
    Region,
    compute_row_offsets,
    find_gutters,
    is_prose,
)
from .rules import Rules
from .stacks import group_into_stacks

_MAX_SECTION_GAP_HEIGHTS = 6
_MAX_HEADING_GAP_HEIGHTS = 1.5
_MAX_LAST_LINE_GAP_HEIGHTS = 1.0  # a single line further below the columns is a footer
_MAX_UNBALANCED_GUTTER_COUNT = 32


class _Position(IntEnum):
    """Where a stack lies relative to a gutter, in reading order."""

    ABOVE, LEFT, RIGHT, INSIDE, BELOW = range(5)


def iter_sections(lines: Boxes, rules: Rules) -> Iterator[list[int]]:
    """Yield the indices of the lines of each section, in reading order from left to right."""
    stacks = group_into_stacks(lines, rules)
    page = Region(stacks, merge_boxes_by_group(lines, [s.line_indices for s in stacks]), rules)
    pending = [(page, find_gutters(page))]
    for _ in iter_interruptible(count(), interval=1):
        if not pending:
            return
        region, gutters = pending.pop()
        if not gutters:
            yield [index for stack in region.stacks for index in stack.line_indices]
            continue
        if len(gutters) > _MAX_UNBALANCED_GUTTER_COUNT:
            gutters.insert(0, gutters.pop(_select_central_gutter(region, gutters)))
        positions = _classify_positions(region, gutters)
        for position in reversed(_Position):
            if (is_selected := positions == position).any():
                indices = (is_selected.cumsum() - 1).tolist()
                remaining = [
                    Gutter(indices[left], indices[right], kind)
                    for left, right, kind in gutters[1:]
                    if is_selected[left] and is_selected[right]
                ]
                pending.append((region.select(is_selected), remaining))


def _select_central_gutter(region: Region, gutters: list[Gutter]) -> int:
    """Return the index of the median of the tallest gutters. Cutting off one end is quadratic."""
    pairs = region.bounds[[(gutter.left, gutter.right) for gutter in gutters]]
    heights = pairs[..., 3].min(axis=1) - pairs[..., 1].max(axis=1)
    indices = np.flatnonzero(heights >= 0.8 * heights.max())
    return int(indices[np.argsort(pairs[indices].sum(axis=(1, 2)))[len(indices) // 2]])


def _classify_positions(region: Region, gutters: list[Gutter]) -> Indices:
    """Return each stack's `_Position` relative to the first of `gutters`."""
    a, b, _ = gutters[0]
    left, top, right, bottom = region.bounds.T
    height = region.stacks[a].line_height
    tolerance = MAX_GUTTER_OVERLAP_HEIGHTS * height
    is_left, is_right = right < left[b] + tolerance, left > right[a] - tolerance
    is_crossing, is_within = ~is_left & ~is_right, is_left & is_right
    is_left &= ~is_within | (left + right < right[a] + left[b])
    is_left[a], is_left[b] = True, False
    is_right &= ~is_left

    start, end, centers = min(top[a], top[b]), max(bottom[a], bottom[b]), (top + bottom) / 2
    is_open = centers > bottom[is_crossing & (centers < start)].max(initial=-np.inf)
    is_open &= centers < top[is_crossing & (centers > end)].min(initial=np.inf)
    is_open[[a, b]] = True
    bands = _split_into_bands(region.bounds, np.flatnonzero(is_open & ~is_crossing))
    first, last = sorted(next(i for i, band in enumerate(bands) if s in band) for s in (a, b))
    is_column = np.zeros(len(left), bool)
    for other in gutters:
        if is_left[other.left] and is_right[other.right] and other.kind is GutterKind.COLUMNS:
            is_column[[other.left, other.right]] = True
    members = np.hstack(bands[first : last + 1])
    headings = [
        index
        for index, (band, next_band) in enumerate(pairwise(bands))
        if _is_section_heading(region, band, next_band, is_left)
    ]
    min_index = max((index for index in headings if index < first), default=0)
    stop_index = min((index for index in headings if index > last), default=len(bands))
    for outer_bands in (bands[min_index:first][::-1], bands[last + 1 : stop_index]):
        members = _extend_columns(region, members, outer_bands, is_left, is_column, gutters[0])
    start, end = top[members].min(), bottom[members].max()
    return np.select(
        [centers < start, centers > end, is_left, is_right],
        [_Position.ABOVE, _Position.BELOW, _Position.LEFT, _Position.RIGHT],
        _Position.INSIDE,
    )


def _split_into_bands(bounds: Boxes, indices: Indices) -> list[Indices]:
    """Partition `indices` at each y that none of their boxes covers, from top to bottom."""
    indices = indices[np.argsort(bounds[indices, 1], kind="stable")]
    top, bottom = bounds[indices, 1::2].T
    margins = ROW_TOLERANCE_HEIGHTS * (bottom - top).min()  # adjacent lines may overlap
    is_start = top[1:] + margins > np.maximum.accumulate(bottom)[:-1]
    return np.split(indices, np.flatnonzero(is_start) + 1)


def _is_section_heading(region: Region, band: Indices, next_band: Indices, is_left: Flags) -> bool:
    """Check for one line on the left, with nothing beside it, below which both columns restart."""
    heading, tops = region.stacks[band[0]], region.bounds[next_band, 1]
    if len(band) > 1 or len(heading) > 1 or not is_left[band[0]]:
        return False
    left_top, right_top = (
        tops[is_left[next_band] == side].min(initial=np.inf) for side in (True, False)
    )
    return bool(abs(left_top - right_top) < heading.line_height / 2)


def _extend_columns(
    region: Region,
    members: Indices,
    bands: list[Indices],
    is_left: Flags,
    is_column: Flags,
    gutter: Gutter,
) -> Indices:
    """Add to the stacks `members` those of `bands` that continue their two columns.

    `bands` lead away from `members`. The columns end before a table that spans both, and before a
    header or a footer. `is_column` flags the stacks that are known to lie along this gutter.
    """
    _, top, _, bottom = region.bounds.T
    height = region.stacks[members[0]].line_height
    min_prose_width = 0.75 * max(
        region.stacks[gutter.left].width, region.stacks[gutter.right].width
    )
    accepted, skipped = members.tolist(), list[int]()
    start, end, table_row_count = top[members].min(), bottom[members].max(), 0
    for band in bands:
        is_below = top[band].min() > start
        gap = max(top[band].min() - end, start - bottom[band].max()) / height
        start, end = min(start, top[band].min()), max(end, bottom[band].max())
        stacks = [region.stacks[index] for index in band]
        is_single_row = all(len(stack) == 1 for stack in stacks) and np.ptp(top[band]) < height
        is_two_sided = is_left[band].any() and not is_left[band].all()
        has_prose = any(stack.width > min_prose_width and is_prose(stack) for stack in stacks)
        if gutter.kind is GutterKind.BOXES:  # only their captions
            if not is_below and is_single_row and is_two_sided and gap < _MAX_HEADING_GAP_HEIGHTS:
                accepted += band.tolist()
            break
        if is_column[band].any():
            table_row_count = 0
        elif is_two_sided and not has_prose:
            table_row_count += _count_shared_rows(region, band, is_left)
        if table_row_count > 1 or (gap > _MAX_SECTION_GAP_HEIGHTS and not is_column[band].any()):
            return np.array(accepted)
        skipped += band.tolist()
        max_gap = _MAX_LAST_LINE_GAP_HEIGHTS if is_below else _MAX_HEADING_GAP_HEIGHTS
        is_adjacent = len(skipped) == len(band) and gap < max_gap
        if not is_single_row or (is_adjacent and not (is_below and is_two_sided)):
            accepted, skipped = accepted + skipped, []
    return np.array(accepted)


def _count_shared_rows(region: Region, band: Indices, is_left: Flags) -> int:
    """Count the rows of `band` with a line on both sides of the gutter, one of them short."""
    sides = [
        np.vstack([region.stacks[index].lines for index in band[is_left[band] == side]])
        for side in (True, False)
    ]
    counts = []
    for lines, others in (sides, sides[::-1]):
        widths, heights = (lines[:, 2:] - lines[:, :2]).T
        centers, other_centers = lines[:, 1::2].mean(axis=1), others[:, 1::2].mean(axis=1)
        offsets = compute_row_offsets(np.sort(other_centers), np.sort(centers))
        is_shared = offsets < ROW_TOLERANCE_HEIGHTS * heights.min()
        if np.median(widths / heights) < MIN_PROSE_WIDTH_HEIGHTS and is_shared.mean() > 0.7:
            counts.append(1 + int(np.sum(np.diff(np.sort(centers)) > heights.min() / 2)))
    return max(counts, default=0)
