"""`build_table`: from the phrases and the rules of an area to cells, which may span."""

from bisect import bisect
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, groupby, pairwise
from typing import NamedTuple

from ctc_core.interrupt import iter_interruptible

from ..elements import Area, Run, compute_font_size, group_into_rows
from ..patterns import is_number
from .columns import find_column_dividers, find_column_ranges, split_at_dividers
from .rows import Entry, group_into_table_rows
from .ruling import Divider, Ruling, find_dividers

_MAX_WRAPPED_PITCH_EMS = 1.5
_MAX_HEADER_ROW_COUNT = 4


@dataclass
class TableCell:
    rows: range
    columns: range
    area: Area
    lines: list[Run]

    @property
    def text(self) -> str:
        return " ".join(line.text for line in self.lines)

    @property
    def is_numeric(self) -> bool:
        return is_number(self.text)


class Table(NamedTuple):
    cells: list[TableCell]
    """Row by row. They cover each position once."""
    row_count: int
    column_count: int
    column_dividers: list[Divider]
    row_dividers: list[Divider]

    @property
    def lines(self) -> list[Run]:
        return [line for cell in self.cells for line in cell.lines]

    def group_filled_cells(self) -> list[list[TableCell]]:
        """Return the cells that have a text, for each row in which some start."""
        filled = (cell for cell in self.cells if cell.lines)
        return [list(row) for _, row in groupby(filled, lambda cell: cell.rows.start)]


def build_table(phrases: Sequence[Run], ruling: Ruling, area: Area) -> Table:
    """Divide `phrases` into cells. `ruling` has the rules in `area`, the table's outline."""
    em = compute_font_size(phrases)
    column_dividers = find_column_dividers(group_into_rows(phrases), ruling.vertical)
    phrases = [part for phrase in phrases for part in split_at_dividers(phrase, column_dividers)]
    rules = find_dividers(ruling.horizontal, sorted(phrase.y for phrase in phrases))
    bands: list[list[Run]] = [[] for _ in range(len(rules) + 1)]
    for phrase in phrases:
        bands[bisect(rules, (phrase.y,))].append(phrase)
    lines = [
        list(map(Entry, line, find_column_ranges(line, column_dividers), strict=True))
        for band in bands
        for line in group_into_rows(band)
    ]
    is_lattice = any(divider.rules for divider in column_dividers)
    rows = [
        list(chain.from_iterable(row))
        for row in group_into_table_rows(lines, rules, em, is_lattice=is_lattice)
    ]
    xs = [area.left, *(divider.position for divider in column_dividers), area.right]
    dividers = [Divider(area.top), *(_find_row_divider(*pair, rules) for pair in pairwise(rows))]
    dividers.append(Divider(area.bottom))

    cells: list[TableCell] = []
    open_cells: dict[range, TableCell] = {}  # those that end at the current row
    centers = [(a + b) / 2 for a, b in pairwise(xs)]
    header_dividers = enumerate(dividers[: _MAX_HEADER_ROW_COUNT + 1])
    header_length = next((i for i, d in header_dividers if all(map(d.is_drawn_at, centers))), 0)
    for index, entries in enumerate(iter_interruptible(rows, interval=16)):
        top, bottom = dividers[index : index + 2]
        is_header = index < header_length
        upper_cells, open_cells = open_cells, {}
        y = (top.position + bottom.position) / 2
        spans = [entry.columns for entry in entries]
        spans += _iter_open_spans(entries, column_dividers, y)
        if is_header and not is_lattice:
            spans += _iter_underlined_spans(entries, centers, bottom)
        for columns, cell_phrases in _group_by_span(entries, spans, len(xs) - 1):
            cell_area = Area(xs[columns.start], top.position, xs[columns.stop], bottom.position)
            cell = TableCell(range(index, index + 1), columns, cell_area, _join_rows(cell_phrases))
            upper = upper_cells.get(columns)
            if upper and (is_lattice or is_header) and _are_one_cell(upper, cell, top, em):
                upper.rows = range(upper.rows.start, index + 1)
                upper.area = upper.area._replace(bottom=bottom.position)
                upper.lines += cell.lines
                cell = upper
            else:
                cells.append(cell)
            open_cells[columns] = cell
    return Table(cells, len(rows), len(xs) - 1, column_dividers, dividers[1:-1])


def _find_row_divider(upper: list[Entry], lower: list[Entry], rules: list[Divider]) -> Divider:
    start, end = upper[-1].phrase.y, lower[0].phrase.y
    index = bisect(rules, (start,))
    if index < len(rules) and rules[index].position <= end:
        return rules[index]
    return Divider((start + end) / 2)


def _iter_open_spans(entries: list[Entry], dividers: list[Divider], y: float) -> Iterator[range]:
    """Yield the ranges of columns with one text, between which a rule is interrupted at `y`."""
    stops = [i for i, d in enumerate(dividers, 1) if not d.rules or d.is_drawn_at(y)]
    for start, stop in pairwise([0, *stops, len(dividers) + 1]):
        if stop - start > 1 and _has_one_text(entries, range(start, stop)):
            yield range(start, stop)


def _iter_underlined_spans(
    entries: list[Entry], centers: list[float], bottom: Divider
) -> Iterator[range]:
    """Yield the ranges of columns with one heading, which a rule of their own underlines."""
    for rule in bottom.rules:
        columns = range(bisect(centers, rule.start), bisect(centers, rule.end))
        if 1 < len(columns) < len(centers) and _has_one_text(entries, columns):
            yield columns


def _has_one_text(entries: list[Entry], columns: range) -> bool:
    ranges = [entry.columns for entry in entries if entry.columns.start in columns]
    return bool(ranges) and max(r.start for r in ranges) < min(r.stop for r in ranges)


def _group_by_span(
    entries: list[Entry], spans: list[range], column_count: int
) -> Iterator[tuple[range, list[Run]]]:
    """Yield the columns and the phrases of a row's cells. Overlapping `spans` form one cell."""
    covered = {column for span in spans for column in span[1:]}
    starts = [column for column in range(column_count + 1) if column not in covered]
    groups: list[list[Run]] = [[] for _ in starts[1:]]
    for phrase, columns in entries:
        groups[bisect(starts, columns.start) - 1].append(phrase)
    return zip((range(*pair) for pair in pairwise(starts)), groups, strict=True)


def _join_rows(phrases: list[Run]) -> list[Run]:
    return [
        row[0] if len(row) == 1 else Run.from_words([w for phrase in row for w in phrase.words])
        for row in group_into_rows(phrases)
    ]


def _are_one_cell(upper: TableCell, lower: TableCell, divider: Divider, em: float) -> bool:
    """Check that the rule between two rows is interrupted here, and that one text fills both."""
    if not divider.rules or divider.is_drawn_at((lower.area.left + lower.area.right) / 2):
        return False
    if not upper.lines or not lower.lines:
        return True
    return lower.lines[0].y - upper.lines[-1].y < _MAX_WRAPPED_PITCH_EMS * em
