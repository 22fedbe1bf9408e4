"""Extending a table over the rows that its rules or the layout analysis leave out."""

import math
from bisect import bisect_left
from collections.abc import Iterator
from itertools import pairwise

from ..elements import Area, Run, compute_area
from .columns import find_column_dividers, find_column_ranges
from .search_space import MAX_ROW_PITCH_EMS, SearchSpace, is_text_row

_MAX_WRAPPED_PITCH_EMS, _MAX_OVERLAP_PITCH_EMS = 1.6, 0.85
_MIN_REACH_EMS = 2.2
_MAX_PITCH_RATIO = 1.5  # to the largest pitch within the table
_MAX_SKIPPED_LINE_COUNT = 3


def extend_area(page: SearchSpace, area: Area) -> Area:
    """Add the adjacent rows that keep the columns: a header, unshaded rows or a wrapped line."""
    rows = page.select_rows(area)
    if not rows or not (dividers := find_column_dividers(rows, page.ruling.select(area).vertical)):
        return area
    extents: dict[int, tuple[float, float]] = {}
    for row in rows:
        for phrase, columns in zip(row, find_column_ranges(row, dividers), strict=True):
            if len(columns) == 1:
                left, right = extents.get(columns.start, (math.inf, -math.inf))
                extents[columns.start] = min(left, phrase.left), max(right, phrase.right)
    pitches = [_MAX_PITCH_RATIO * (b[0].y - a[0].y) for a, b in pairwise(rows)]
    reach = MAX_ROW_PITCH_EMS * page.em
    if len(pitches) > 2:
        reach = min(max(*pitches, _MIN_REACH_EMS * page.em), reach)
    for row in _iter_adjacent_rows(page, area, rows[0], sorted(extents.values()), -reach):
        area = area._replace(top=compute_area(row).top)
    for row in _iter_adjacent_rows(page, area, rows[-1], sorted(extents.values()), reach):
        area = area._replace(bottom=compute_area(row).bottom)
    return area


def _iter_adjacent_rows(
    page: SearchSpace, area: Area, row: list[Run], extents: list[tuple[float, float]], reach: float
) -> Iterator[list[Run]]:
    """Yield the rows beyond `row`, the outermost in `area`, in steps of up to `reach` downward.

    `extents` has the x range of each column's text. A line of one cell that does not continue the
    line before is skipped, and belongs to the table only if another row follows. That must be
    the next line if it is in the first column, where it may also be a heading.
    """
    is_below = reach > 0
    limit = area.bottom if is_below else area.top
    starts, ends = [left for left, _ in extents], sorted(right for _, right in extents)
    skipped_count, is_label_pending = 0, False
    while skipped_count <= _MAX_SKIPPED_LINE_COUNT:
        y = row[0].y
        top, bottom = (limit, y + reach) if is_below else (y + reach, limit)
        rows = page.select_rows(Area(area.left, top, area.right, bottom))
        if not rows or is_text_row(row := rows[0 if is_below else -1], area):
            return
        if page.has_page_rule(area, y, row[0].y):
            return
        ranges = [range(bisect_left(ends, p.left), bisect_left(starts, p.right)) for p in row]
        if any(len(columns) > 1 for columns in ranges) or not page.claimed.isdisjoint(row):
            return
        pitch, is_first_column = abs(row[0].y - y) / row[0].size, not ranges[0].start
        is_wrapped = not skipped_count and pitch < _MAX_WRAPPED_PITCH_EMS
        is_wrapped &= not is_first_column or row[0].text[0].islower()
        if is_label_pending and pitch > _MAX_WRAPPED_PITCH_EMS:
            return
        is_label_pending = False
        if ranges[0].start != ranges[-1].start or is_wrapped or pitch < _MAX_OVERLAP_PITCH_EMS:
            skipped_count = 0
            yield row
        else:
            skipped_count, is_label_pending = skipped_count + 1, is_first_column
        ys = [phrase.y for phrase in row]
        limit = math.nextafter(max(ys), math.inf) if is_below else min(ys)
