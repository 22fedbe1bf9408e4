"""Dividing a table's lines into rows: at rules, at padding, and where no cell wraps."""

from bisect import bisect
from collections.abc import Sequence
from itertools import groupby, pairwise
from statistics import fmean
from typing import NamedTuple

from ..elements import Run
from ..patterns import is_bullet, is_number
from .ruling import Divider

_MIN_LINE_PITCH_EMS = 0.85  # closer lines belong to cells that are centered in one row
_MAX_LINE_PITCH_EMS = 1.6
_MIN_PADDING_EMS = 0.3
_MAX_BAND_FRACTION = 0.6  # of the lines: a larger band is the body, which has many rows


class Entry(NamedTuple):
    """A phrase in its columns."""

    phrase: Run
    columns: range


type Line = list[Entry]


def group_into_table_rows(
    lines: Sequence[Line], dividers: Sequence[Divider], em: float, *, is_lattice: bool
) -> list[list[Line]]:
    """Partition `lines`. `dividers` are the horizontal rules; a lattice also has vertical ones."""
    ys = [fmean(entry.phrase.y for entry in line) for line in lines]
    ruled_labels = labels = [bisect(dividers, (y,)) for y in ys]
    is_ruled = _are_rows_delimited(labels)
    if not is_ruled:
        padded = _label_padded_bands(ys, labels, em)
        labelled = {
            band for band, line in zip(padded, lines, strict=True) if not line[0].columns.start
        }
        # In a grid, padding may also separate the paragraphs of a cell.
        is_ruled = is_lattice and len(dividers) > 1
        is_ruled &= not _are_rows_delimited(padded) or len(labelled) < 0.7 * (padded[-1] + 1)
        labels = labels if is_ruled else padded
    is_delimited = is_ruled or _are_rows_delimited(labels)
    widths: dict[range, float] = {}
    for phrase, columns in (entry for line in lines for entry in line):
        widths[columns] = max(widths.get(columns, 0), phrase.width)
    header_length = ruled_labels.count(0) if dividers else 0
    if header_length > min(4, len(lines) / 2) and not is_delimited:
        header_length = 0

    rows: list[list[Line]] = []
    cells: dict[int, list[Entry]] = {}  # of the last row, by column
    for index, line in enumerate(lines):
        pairs = [(cells[entry.columns[0]], entry) for entry in line if entry.columns[0] in cells]
        if not index or labels[index] != labels[index - 1]:
            is_start = True
        elif not pairs and ys[index] - ys[index - 1] < _MIN_LINE_PITCH_EMS * em:
            is_start = False
        elif index < header_length:
            is_start = _has_subheadings(pairs, line) or _repeats_numbers(pairs, line)
        elif is_delimited:
            is_start = _repeats_numbers(pairs, line)
            if not (is_ruled and is_lattice):
                is_start |= _breaks_all_cells(pairs, line, widths) or _count_numbers(pairs) > 0
        else:
            is_start = ys[index] - ys[index - 1] > _MAX_LINE_PITCH_EMS * em
            is_start |= not _wraps_all_cells(pairs, widths)
        if is_start:
            rows.append([])
            cells = {}
        rows[-1].append(line)
        for entry in line:
            for column in entry.columns:
                cells.setdefault(column, []).append(entry)
    return rows


type _Pairs = list[tuple[list[Entry], Entry]]  # a cell's entries so far, and the entry below


def _are_rows_delimited(labels: list[int]) -> bool:
    lengths = [len(list(band)) for _, band in groupby(labels)]
    return len(lengths) > 2 and max(lengths) < _MAX_BAND_FRACTION * len(labels)


def _label_padded_bands(ys: list[float], labels: list[int], em: float) -> list[int]:
    """Refine the bands `labels` at each pitch that exceeds that of a cell's lines."""
    pitches = [(b - a) / em for a, b in pairwise(ys)]
    line_pitch = min((p for p in pitches if p > _MIN_LINE_PITCH_EMS), default=0)
    max_pitch = min(line_pitch + _MIN_PADDING_EMS, _MAX_LINE_PITCH_EMS)
    refined = [0]
    for pitch, (a, b) in zip(pitches, pairwise(labels), strict=True):
        refined.append(refined[-1] + (a != b or pitch > max_pitch))
    return refined


def _has_subheadings(pairs: _Pairs, line: Line) -> bool:
    """Check for several headings below one that spans them, or that stands between them."""
    is_divided = any(len(cell[-1].columns) > len(entry.columns) for cell, entry in pairs)
    return (is_divided and len(pairs) > 1) or (not pairs and len(line) > 1)


def _count_numbers(pairs: _Pairs) -> int:
    """Count the numbers below a number, except those in parentheses, such as standard errors."""
    texts = ((cell[-1].phrase.text, entry.phrase.text) for cell, entry in pairs)
    return sum(is_number(a) and is_number(b) and (b[0] != "(" or a[0] == "(") for a, b in texts)


def _repeats_numbers(pairs: _Pairs, line: Line) -> bool:
    """Check for a number below a number, in a line that has a label or several of them."""
    has_label = len(line) > 1 and not line[0].columns.start
    return _count_numbers(pairs) > (not has_label)


def _breaks_all_cells(pairs: _Pairs, line: Line, widths: dict[range, float]) -> bool:
    """Check for a labelled line with cells of its own, one of which cannot be a wrapped one."""
    if len(pairs) < 2 or line[0].columns.start:
        return False
    return not any(_continues_text(*pair) for pair in pairs) and not all(
        _is_full(*pair, widths) for pair in pairs
    )


def _wraps_all_cells(pairs: _Pairs, widths: dict[range, float]) -> bool:
    return bool(pairs) and all(
        _continues_text(cell, entry) or (entry.columns.start and _is_full(cell, entry, widths))
        for cell, entry in pairs
    )


def _continues_text(cell: list[Entry], entry: Entry) -> bool:
    start, last, text = cell[0].phrase.text, cell[-1].phrase.text, entry.phrase.text
    is_open = last.endswith((",", "/", "&", " and", " of")) or (last[-1] == "-" and len(last) > 3)
    is_open |= bool(entry.columns.start) and is_bullet(start[0]) and is_bullet(text[0])
    is_symbol = max(len(start), len(text)) < 4
    return is_open or (
        start[0].isupper() and not is_symbol and (text[0].islower() or text[0] == "(")
    )


def _is_full(cell: list[Entry], entry: Entry, widths: dict[range, float]) -> bool:
    last, columns = cell[-1]
    is_text = len(last.words) > 1 and not is_number(last.text)
    return is_text and not last.has_space_for(entry.phrase, last.left + widths[columns])
