"""Telling a table from other text in rows and columns: lists, contents, formulas and prose."""

import re
from collections import defaultdict
from collections.abc import Sequence
from enum import IntEnum
from itertools import pairwise
from statistics import fmean, median_high

from ..elements import Run
from ..patterns import find_list_marker, get_section_depth, is_caption
from .cells import Table, TableCell
from .charts import has_axis, has_ticks
from .columns import MAX_COLUMN_COUNT

MIN_CELL_COUNT = 4  # with text
_MAX_SPANNING_FRACTION = 0.25
_MIN_ALIGNED_FRACTION = 0.7
_ALIGNMENT_TOLERANCE_EMS = 0.6
_MIN_RULE_FRACTION = 0.45  # of the width or the height of the table
_MIN_ROW_PITCH_EMS = 0.9
_MIN_PROSE_WIDTH_EMS = 13
_MIN_TEXT_FRACTION = 0.02  # of the area of the cells
_MAX_SIZE_RATIO = 1.5
_YEAR = re.compile(r"(?:19|20)\d\d")
_EQUATION_NUMBER = re.compile(r"\((?:\d+\.)*(\d{1,3})\)")
_PAGE_NUMBER = re.compile(r"(?:.*\.\. ?)?(?:(\d{1,4})|[ivxl]+)")


class Evidence(IntEnum):
    """What delimits a candidate."""

    ALIGNMENT, HORIZONTAL_RULES, LATTICE = range(3)


type _Rows = Sequence[Sequence[TableCell]]


def is_table(table: Table, evidence: Evidence) -> bool:
    """The weaker the rules, the more the texts must look like a table's."""
    filled = [cell for cell in table.cells if cell.lines]
    if table.row_count < 2 or table.column_count > MAX_COLUMN_COUNT or len(filled) < MIN_CELL_COUNT:
        return False
    if table.column_count == 1:
        is_short = fmean(len(cell.lines) for cell in filled) < 1.5
        is_text = not any(cell.is_numeric for cell in filled)
        return evidence is Evidence.LATTICE and is_short and is_text and _is_regular(table)
    rows = table.group_filled_cells()
    has_header = any(_is_header(row, table.column_count) for row in rows[:2])
    fill_fraction = len(filled) / len(table.cells)
    if _is_prose(filled, table.row_count) or any(map(has_ticks, table.lines)):
        return False
    if not has_header and _are_chart_labels(filled, fill_fraction):
        return False
    if any(divider.rules for divider in table.column_dividers) and _is_regular(table):
        return has_header or fill_fraction > 0.6
    ruled_count = sum(bool(divider.rules) for divider in table.row_dividers)
    is_ruled = evidence > Evidence.ALIGNMENT and ruled_count > 0
    if _compute_aligned_fraction(filled) < _MIN_ALIGNED_FRACTION:
        return False
    has_row_rules = is_ruled and ruled_count > 2 and not _is_near_figure(filled)
    has_rules = ruled_count > 0 or evidence > Evidence.ALIGNMENT
    if has_header and (has_row_rules or (has_rules and _has_bold_header(rows))):
        return not _is_contents([row for row in rows if len(row) > 1])
    rows = [row for row in rows if len(row) > 1]
    if (
        len(rows) < max(2, table.row_count / 2)
        or fill_fraction < (0.8 if _is_near_figure(filled) else 0.45)
        or fmean(len(cell.columns) > 1 for cell in filled) > _MAX_SPANNING_FRACTION
        or _is_formula(rows)
        or _is_contents(rows)
        or (_is_list(rows) and not (is_ruled and has_header))
    ):
        return False
    if _is_near_figure(filled):
        return min(len(rows), table.column_count) > 2
    return is_ruled or (_has_records(rows) and _has_one_size(filled))


def _is_header(row: Sequence[TableCell], column_count: int) -> bool:
    """Check for a word or a year over nearly every column."""
    is_text = fmean(not c.is_numeric or bool(_YEAR.match(c.text)) for c in row) > 0.7
    return is_text and len(row) > 1 and sum(len(cell.columns) for cell in row) >= column_count - 1


def _has_bold_header(rows: _Rows) -> bool:
    return rows[0][-1].lines[0].bold_fraction > rows[-1][-1].lines[0].bold_fraction + 0.5


def _has_one_size(cells: Sequence[TableCell]) -> bool:
    sizes = sorted(cell.lines[0].size for cell in cells)
    return sizes[-1 - len(sizes) // 4] < _MAX_SIZE_RATIO * sizes[len(sizes) // 4]


def _is_near_figure(cells: Sequence[TableCell]) -> bool:
    return fmean(cell.lines[0].words[0].is_near_figure for cell in cells) > 0.6


def _are_chart_labels(cells: Sequence[TableCell], fill_fraction: float) -> bool:
    """Check the cells of a candidate without a header for the labels of a chart."""
    lines = [line for cell in cells for line in cell.lines]
    is_scatter = fill_fraction < 0.85 and fmean(cell.is_numeric for cell in cells) > 0.85
    text_area = sum(line.width * line.size for line in lines)
    cell_area = sum((c.area.right - c.area.left) * (c.area.bottom - c.area.top) for c in cells)
    is_scatter |= text_area < _MIN_TEXT_FRACTION * cell_area
    return is_scatter or _is_near_figure(cells) or has_axis(lines, lines[0].size)


def _is_prose(cells: Sequence[TableCell], row_count: int) -> bool:
    """Check for columns of text side by side: nearly all lines are long, and in a few cells."""
    lines = [line for cell in cells for line in cell.lines]
    long_fraction = fmean(line.width > _MIN_PROSE_WIDTH_EMS * line.size for line in lines)
    is_running = fmean(cell.lines[0].text[0].islower() for cell in cells) > 0.4
    return long_fraction > 0.7 and (is_running or (row_count < 4 and len(lines) > 8 * row_count))


def _is_regular(table: Table) -> bool:
    """Check that most rules run through the table, unlike the edges of a chart's bars."""
    left, top, *_ = table.cells[0].area
    *_, right, bottom = max((cell.area for cell in table.cells), key=lambda a: a.right + a.bottom)
    axes = (table.row_dividers, right - left), (table.column_dividers, bottom - top)
    fractions = (
        [d.drawn_length / length for d in dividers if d.rules] for dividers, length in axes
    )
    return all(median_high(axis) > _MIN_RULE_FRACTION for axis in fractions if axis)


def _compute_aligned_fraction(cells: Sequence[TableCell]) -> float:
    """Return the fraction of the body's cells that are flush or centered in their column."""
    columns = defaultdict[range, list[Run]](list)
    for cell in cells:
        if cell.rows.start:
            columns[cell.columns].append(cell.lines[0])
    aligned_count = 0
    for lines in columns.values():
        edges = zip(*((line.left, line.x, line.right) for line in lines), strict=True)
        tolerance = _ALIGNMENT_TOLERANCE_EMS * lines[0].size
        offsets = ((xs, median_high(xs)) for xs in edges)
        aligned_count += max(sum(abs(x - middle) < tolerance for x in xs) for xs, middle in offsets)
    return aligned_count / max(sum(map(len, columns.values())), 1)


def _has_records(rows: _Rows) -> bool:
    """Check for more than a legend or a few texts side by side: numbers, labels or a header."""
    digit_fraction = fmean(
        any(map(str.isdigit, "".join(cell.text for cell in row[1:]))) for row in rows[1:]
    )
    if len(rows) == 2:
        return digit_fraction > 0 and min(map(len, rows)) > 2
    has_labels = fmean(row[0].text.endswith(":") for row in rows) > 0.5
    return digit_fraction > 0.5 or has_labels or _has_bold_header(rows) or sum(map(len, rows)) >= 12


def _is_list(rows: _Rows) -> bool:
    """Check for texts that have only a marker or a caption's label beside them."""
    if fmean(bool(find_list_marker(cell.text)) for row in rows for cell in row) > 0.8:
        return True
    return (
        fmean(len(row) == 2 and _is_label(row[0].text) and not row[1].is_numeric for row in rows)
        > 0.7
    )


def _is_formula(rows: _Rows) -> bool:
    """Check for numbered equations, or for the parts of fractions, whose rows overlap."""
    matches = [_EQUATION_NUMBER.fullmatch(row[i].text) for row in rows for i in (0, -1)]
    numbers = [int(match[1]) for match in matches if match]
    is_numbered = 2 * len(numbers) >= len(rows) and all(a + 1 == b for a, b in pairwise(numbers))
    is_equation = all("=" in "".join(cell.text for cell in row) for row in rows)
    if all(any(cell.text == "=" for cell in row) for row in rows):
        return True
    if (is_numbered and (len(numbers) > 1 or is_equation)) or (is_equation and len(rows) < 3):
        return max(map(len, rows)) < 5
    lines = [row[0].lines[0] for row in rows]
    return fmean(b.y - a.y < _MIN_ROW_PITCH_EMS * a.size for a, b in pairwise(lines)) >= 0.5


def _is_label(text: str) -> bool:
    is_marker = find_list_marker(f"{text} x") == text or (text.isdigit() and len(text) < 4)
    return is_marker or is_caption(text) or (" " not in text and get_section_depth(text) > 0)


def _is_contents(rows: _Rows) -> bool:
    """Check for titles that are followed by ascending page numbers, with no header above them."""
    matches = [_PAGE_NUMBER.fullmatch(row[-1].text) for row in rows]
    has_titles = fmean(len(row) <= 3 and not row[-2].is_numeric for row in rows) > 0.8
    numbers = [int(match[1]) for match in matches if match and match[1]]
    if not has_titles or fmean(map(bool, matches)) < 0.7 or len(numbers) < 2:
        return False
    has_header = not matches[0] and rows[0][-1].text.lower() not in ("page", "seite")
    return not has_header and fmean(a <= b for a, b in pairwise(numbers)) > 0.85
