"""Dividing a section into rows, and its rows into text blocks and tables."""

import math
from enum import StrEnum
from itertools import pairwise

import numpy as np

from ...document.box_groups import link_rows
from ...document.geometry import Boxes, Flags
from .cells import MAX_MARKER_WIDTH_HEIGHTS, Cells, find_wrapped_rows
from .gutters import MIN_PROSE_WIDTH_HEIGHTS
from .lines import MAX_STRETCHED_GAP_HEIGHTS, MAX_WORD_GAP_HEIGHTS, merge_into_lines
from .rules import Rules
from .stacks import flag_wide_gaps

_MAX_ROW_HEIGHT_RATIO = 3
_MAX_SUPERSCRIPT_HEIGHTS = 0.7
_MAX_ROW_GAP_HEIGHTS = 3
_MAX_TEXT_HEIGHT_RATIO = 1.6  # between two lines of one block
_MAX_SPANNING_ROW_COUNT = 3  # consecutive rows of one cell inside a table


class BlockKind(StrEnum):
    TEXT = "text"
    """A heading, an address, or paragraphs with no space between them. A row may wrap."""
    TABLE = "table"
    """Rows of cells, as in a table, a form or a receipt. No text continues on the next row."""


def split_into_blocks(lines: Boxes, rules: Rules) -> list[tuple[BlockKind, list[Cells]]]:
    """Return the kind and the rows of each block of a section, with indices in `lines`."""
    rows = link_rows(lines, math.inf, _MAX_ROW_HEIGHT_RATIO)
    bounds = merge_into_lines(lines, rows)
    order = np.lexsort((bounds[:, 0], bounds[:, 1] + bounds[:, 3]))
    rows, bounds = [rows[index] for index in order], bounds[order]

    heights, gaps = bounds[:, 3] - bounds[:, 1], bounds[1:, 1] - bounds[:-1, 3]
    smaller, larger = np.sort((heights[:-1], heights[1:]), axis=0)
    is_distant = gaps > _MAX_ROW_GAP_HEIGHTS * larger
    padded = np.pad(gaps, 1, constant_values=np.inf)
    is_spaced = flag_wide_gaps(padded[:-2], gaps, padded[2:], smaller)
    ends_text = is_distant | is_spaced | (larger > _MAX_TEXT_HEIGHT_RATIO * smaller)
    is_ruled = rules.separate_vertically(bounds[:-1], bounds[1:])
    ends_text |= is_ruled
    ends_text |= (bounds[1:, 0] > bounds[:-1, 2]) | (bounds[1:, 2] < bounds[:-1, 0])

    cells_by_row = [[[index] for index in row] for row in rows]
    is_wrapped = np.zeros(len(rows), bool)
    for start, stop, cells in find_wrapped_rows(lines, rows, bounds, is_ruled, rules):
        cells_by_row[start:stop] = [cells] + [[]] * (stop - start - 1)
        is_wrapped[start:stop] = True
    is_table = _flag_table_rows(lines, rows, is_wrapped, is_distant, is_spaced)
    is_cut = (is_table[:-1] != is_table[1:]) | np.where(is_table[1:], is_distant, ends_text)
    return [
        (
            BlockKind.TABLE if is_table[start] else BlockKind.TEXT,
            [cells for cells in cells_by_row[start:stop] if cells],
        )
        for start, stop in pairwise([0, *(np.flatnonzero(is_cut) + 1).tolist(), len(rows)])
    ]


def _flag_table_rows(
    lines: Boxes, rows: list[list[int]], is_wrapped: Flags, is_distant: Flags, is_spaced: Flags
) -> Flags:
    """Flag the rows of several cells, and the few rows of one cell that lie between them."""
    gaps = np.array([_compute_cell_gap(lines[row]) if len(row) > 1 else -np.inf for row in rows])
    gaps[is_wrapped] = np.inf
    is_divided = gaps > -np.inf
    has_neighbor = np.append(is_divided[1:] & ~is_distant, False)
    has_neighbor[1:] |= is_divided[:-1] & ~is_distant
    is_table = (is_divided & has_neighbor) | (gaps > MAX_STRETCHED_GAP_HEIGHTS)
    if len(rows) == 1:
        is_table |= gaps > MAX_WORD_GAP_HEIGHTS
    for upper, lower in pairwise(np.flatnonzero(is_table).tolist()):
        is_near = lower - upper <= _MAX_SPANNING_ROW_COUNT + 1 and not is_distant[upper:lower].any()
        if is_near and not (is_spaced[upper] and is_spaced[lower - 1]):
            is_table[upper:lower] = True
    return np.asarray(is_table)


def _compute_cell_gap(cells: Boxes) -> float:
    """Return a row's widest gap in heights, or -inf for one cell and for a list item."""
    widths, heights = (cells[:, 2:] - cells[:, :2]).T
    height = heights[widths.argmax()]
    is_cell = np.maximum(widths, heights) > _MAX_SUPERSCRIPT_HEIGHTS * height
    cells, widths = cells[is_cell], widths[is_cell]
    if len(cells) < 2:
        return -math.inf
    gap = float((cells[1:, 0] - cells[:-1, 2]).max() / height)
    has_marker = len(cells) == 2 and widths[0] < MAX_MARKER_WIDTH_HEIGHTS * height
    is_item = has_marker and widths[1] > MIN_PROSE_WIDTH_HEIGHTS * height
    return -math.inf if is_item and gap < MAX_STRETCHED_GAP_HEIGHTS else gap
