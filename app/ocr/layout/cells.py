"""Finding the table rows whose cells wrap over several lines, which are read cell by cell."""

from collections.abc import Iterator
from itertools import chain, pairwise

import numpy as np

from ctc_core.interrupt import iter_interruptible

from ...document.box_groups import merge_boxes_by_group
from ...document.geometry import Boxes, Flags, Floats
from .gutters import MAX_CELL_LINE_COUNT, ROW_TOLERANCE_HEIGHTS, compute_row_offsets
from .rules import Rules

type Cells = list[list[int]]  # of one row, from left to right: the indices in each

MAX_MARKER_WIDTH_HEIGHTS = 1.5  # of a list item's bullet or number
_MIN_PADDING_HEIGHTS = 0.35  # between two rows, beyond the gap between the lines of a cell
_MAX_CELL_PITCH_HEIGHTS = 1.7
_MIN_WRAPPED_WIDTH_HEIGHTS = 4.5
_MIN_WRAPPED_LINE_FRACTION = 0.45  # of the width up to the next cell
_MAX_SHORT_CELL_LINE_COUNT = 4
_MAX_ROW_LENGTH_HEIGHTS = 600  # of all its lines, which bounds the matrix of one row


def find_wrapped_rows(
    lines: Boxes, rows: list[list[int]], bounds: Boxes, is_ruled: Flags, rules: Rules
) -> Iterator[tuple[int, int, Cells]]:
    """Yield (start, stop, cells) for each range of `rows` that is one row of a table.

    Rules or padding delimit such a range, and the range above or below it is one row too. `bounds`
    has the box of each of `rows`, and `is_ruled` flags the rules between them.
    """
    heights, gaps = bounds[:, 3] - bounds[:, 1], bounds[1:, 1] - bounds[:-1, 3]
    if not len(gaps) or lines[:, 0].max() < lines[:, 2].min() - heights.max():  # one column
        return
    # Where cells are centered, their lines form rows that overlap.
    line_gaps = np.where(gaps > -ROW_TOLERANCE_HEIGHTS * heights[1:], gaps, 0)
    padded = np.pad(line_gaps, 3, mode="edge")
    min_gaps = np.lib.stride_tricks.sliding_window_view(padded, 7).min(axis=1)
    is_cut = is_ruled | (gaps > min_gaps + _MIN_PADDING_HEIGHTS * heights[1:])
    ranges = list(pairwise([0, *(np.flatnonzero(is_cut) + 1).tolist(), len(rows)]))
    bands = [_split_into_cells(lines, rows[start:stop]) for start, stop in ranges]
    is_one_row = [
        len(cells) > 1 and (stop - start == 1 or _are_wrapped_cells(lines, cells, rules))
        for (start, stop), cells in iter_interruptible(zip(ranges, bands, strict=True), interval=8)
    ]
    for index, (start, stop) in enumerate(ranges):
        neighbors = [i for i in (index - 1, index + 1) if 0 <= i < len(bands) and is_one_row[i]]
        is_candidate = is_one_row[index] and stop - start > 1
        if is_candidate and any(_share_columns(lines, bands[index], bands[i]) for i in neighbors):
            yield start, stop, bands[index]


def _split_into_cells(lines: Boxes, rows: list[list[int]]) -> Cells:
    """Partition the lines of `rows` at each x that none covers, and keep their order in a cell."""
    if len(rows) == 1:
        return [[index] for index in rows[0]]
    indices = np.array(list(chain.from_iterable(rows)))
    order = np.argsort(lines[indices, 0], kind="stable")
    left, top, right, bottom = lines[indices[order]].T
    margins = ROW_TOLERANCE_HEIGHTS * (bottom - top)[1:]
    starts = np.flatnonzero(left[1:] + margins > np.maximum.accumulate(right)[:-1]) + 1
    return [indices[np.sort(ranks)].tolist() for ranks in np.split(order, starts)]


def _are_wrapped_cells(lines: Boxes, cells: Cells, rules: Rules) -> bool:
    """Check that the columns `cells` are wrapped texts, and not the cells of several rows."""
    widths, heights = np.diff(lines[np.concatenate(cells)].reshape(-1, 2, 2), axis=1)[:, 0].T
    height = float(np.median(heights))
    if widths.sum() > _MAX_ROW_LENGTH_HEIGHTS * height:
        return False
    bounds = merge_boxes_by_group(lines, cells)
    centers = [_compute_row_centers(lines[cell], height) for cell in cells]
    counts = [len(cell_centers) for cell_centers in centers]
    if not 1 < max(counts) <= MAX_CELL_LINE_COUNT or any(
        np.diff(y).max(initial=0) > _MAX_CELL_PITCH_HEIGHTS * height for y in centers
    ):
        return False
    widths, is_short = bounds[:, 2] - bounds[:, 0], max(counts) <= _MAX_SHORT_CELL_LINE_COUNT
    if len(cells) == 2 and widths[0] < MAX_MARKER_WIDTH_HEIGHTS * height:
        return False
    offsets = compute_row_offsets(np.hstack(centers), max(centers, key=len))
    is_boxed = bool(rules.separate_horizontally(bounds[:-1], bounds[1:]).all())
    if not is_boxed and sum(counts) < sum(map(len, cells)):  # a cell has columns of its own
        return False
    is_centered = np.ptp(bounds[:, 1::2].mean(axis=1)) < ROW_TOLERANCE_HEIGHTS * height
    if is_short and is_centered and offsets.max() > ROW_TOLERANCE_HEIGHTS * height:
        return True
    if min(counts) == max(counts) or not (is_short or is_boxed or max(counts[:-1]) > 1):
        return False
    capacities = np.append(np.diff(bounds[:, 0]), widths[-1])
    for cell, count, capacity in zip(cells, counts, capacities, strict=True):
        if count > 1:
            line_width = np.diff(lines[cell[:-1], ::2]).sum() / (count - 1)
            is_full = line_width > _MIN_WRAPPED_LINE_FRACTION * capacity
            is_text = is_boxed and (count <= 2 or 2 * count <= max(counts))
            if not is_text and not (is_full and line_width > _MIN_WRAPPED_WIDTH_HEIGHTS * height):
                return False
    return is_boxed or min(counts) == 1


def _compute_row_centers(lines: Boxes, height: float) -> Floats:
    """Return the y of each row of a cell, whose words may be separate lines if it is justified."""
    centers = np.sort(lines[:, 1::2].mean(axis=1))
    return np.asarray(centers[np.diff(centers, prepend=-np.inf) > height / 2])


def _share_columns(lines: Boxes, cells: Cells, other_cells: Cells) -> bool:
    """Check that no cell of either row overlaps two of the other, and that two cells overlap."""
    first, second = (merge_boxes_by_group(lines, row)[:, ::2] for row in (cells, other_cells))
    overlaps = np.minimum(first[:, 1:], second[:, 1]) > np.maximum(first[:, :1], second[:, 0])
    is_unique = max(overlaps.sum(axis=0).max(), overlaps.sum(axis=1).max()) == 1
    return bool(is_unique and overlaps.sum() >= 2)
