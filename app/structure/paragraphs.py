"""Grouping lines into paragraphs, by their spacing, fonts, indents, lengths and punctuation."""

from bisect import bisect_left
from collections.abc import Sequence
from functools import cache
from itertools import compress, pairwise
from statistics import median_low
from typing import NamedTuple

from ctc_core.interrupt import iter_interruptible

from .elements import Run
from .patterns import (
    ends_sentence,
    find_list_marker,
    get_section_depth,
    is_bullet,
    is_caption,
    is_number,
    is_source_note,
    starts_footnote,
)

_MAX_SIZE_RATIO, _MAX_ESTIMATED_SIZE_RATIO = 1.08, 1.25
_DEFAULT_PITCH_EMS = 1.35
_MAX_PITCH_EMS = 2.7  # double spacing
_MAX_EXTRA_PITCH_EMS = 0.3
_MIN_INDENT_EMS = 0.6
_MIN_CELL_GAP_EMS = 2.5
_MIN_PROSE_WIDTH_EMS = 10
_MARGIN_LINE_COUNT = 8  # on each side of a line, which show the margins of its column


class _Column(NamedTuple):
    """Consecutive lines of one font and spacing, one below the other."""

    lines: list[Run]

    def get_margins(self, index: int) -> tuple[float, float]:
        near = self.lines[_get_window(index)]
        return min(line.left for line in near), max(line.right for line in near)


def _get_window(index: int) -> slice:
    return slice(max(index - _MARGIN_LINE_COUNT, 0), index + _MARGIN_LINE_COUNT + 1)


def group_into_paragraphs(lines: Sequence[Run]) -> list[list[Run]]:
    """Partition `lines`, which are in reading order. A paragraph may span columns."""
    columns = _split_into_columns(lines)
    parts = [_split_column(column) for column in iter_interruptible(columns, interval=16)]
    uses_indents = any(
        _is_indented(paragraph[0], paragraph[1]) and not _is_indented(paragraph[1], paragraph[-1])
        for column in parts
        for paragraph in column[1:]
        if len(paragraph) > 1
    )
    paragraphs: list[list[Run]] = []
    for index, (first, *rest) in enumerate(parts):
        if index and _continues_in_next_column(columns[index - 1], columns[index], uses_indents):
            paragraphs[-1] += first
        else:
            paragraphs.append(first)
        paragraphs += rest
    return paragraphs


def _have_same_size(a: Run, b: Run) -> bool:
    is_estimate = a.words[0].is_recognized or b.words[0].is_recognized
    max_ratio = _MAX_ESTIMATED_SIZE_RATIO if is_estimate else _MAX_SIZE_RATIO
    return max(a.size, b.size) < max_ratio * min(a.size, b.size)


def has_wide_gap(line: Run) -> bool:
    """Check for a gap as between cells, other than the one after a marker or a number."""
    gaps = (b.left - a.right for a, b in pairwise(line.words[len(line.words[0].text) < 7 :]))
    return max(gaps, default=0) > _MIN_CELL_GAP_EMS * line.size


def _are_table_rows(a: Run, b: Run) -> bool:
    """Check for rows of a form or a receipt that are in no table, and must not be joined."""
    have_amounts = is_number(a.words[-1].text) and is_number(b.words[-1].text)
    return any(
        line.words[0].is_in_table and (have_amounts or has_wide_gap(line)) for line in (a, b)
    )


def _split_into_columns(lines: Sequence[Run]) -> list[_Column]:
    pitches = [_compute_pitch(a, b) for a, b in pairwise(lines)]
    # The spacing within paragraphs shows where a sentence runs on, in each font size.
    is_continued = [_continues_sentence(a, b) for a, b in pairwise(lines)]
    samples = sorted(
        (line.size, pitch)
        for line, pitch in compress(zip(lines[1:], pitches, strict=True), is_continued)
        if pitch < _MAX_PITCH_EMS
    )

    @cache
    def get_typical_pitch(size: float) -> float:
        start, stop = (bisect_left(samples, (ratio * size,)) for ratio in (0.9, 1.1))
        similar = [pitch for _, pitch in samples[start : stop : (stop - start) // 16 + 1]]
        return median_low(similar) if similar else _DEFAULT_PITCH_EMS

    columns = [_Column([line]) for line in lines[:1]]
    for index, (pitch, (a, b)) in enumerate(zip(pitches, pairwise(lines), strict=True)):
        expected = get_typical_pitch(b.size)
        if is_continued[index]:
            expected = max(expected, min(pitches[max(index - 1, 0) : index + 2]))
        if len(columns[-1].lines) > 1:
            expected = max(expected, pitches[index + 1 - len(columns[-1].lines)])
        is_spaced = pitch > min(expected + _MAX_EXTRA_PITCH_EMS, _MAX_PITCH_EMS)
        if is_spaced or _changes_weight(a, b):
            columns.append(_Column([]))
        columns[-1].lines.append(b)
    return columns


def _compute_pitch(a: Run, b: Run) -> float:
    """Return the distance from `a` down to `b` in ems, or infinity if they cannot be one text."""
    is_below = b.y > a.y and b.left < a.right and a.left < b.right
    if not is_below or not (_have_same_size(a, b) or _is_mismeasured(a, b)):
        return float("inf")
    return 2 * (b.y - a.y) / (a.size + b.size)


def _is_mismeasured(a: Run, b: Run) -> bool:
    """Check for a paragraph's line whose size is off, as it is short or has a formula."""
    if max(a.size, b.size) > 1.5 * min(a.size, b.size) or a.width < _MIN_PROSE_WIDTH_EMS * a.size:
        return False
    advance_ratio = a.width * len(b.text) / max(b.width * len(a.text), 1e-9)  # of the characters
    return wraps_into(a, b) or (a.words[0].is_recognized and 0.9 < advance_ratio < 1.1)


def _continues_sentence(a: Run, b: Run) -> bool:
    return b.text[0].islower() and not ends_sentence(a.text) and not find_list_marker(b.text)


def wraps_into(a: Run, b: Run) -> bool:
    """Check that a sentence runs from `a` into `b`, whose first word would not fit in `a`."""
    return _continues_sentence(a, b) and not (b.y > a.y and a.has_space_for(b, b.right))


def _changes_weight(a: Run, b: Run) -> bool:
    ends_bold = a.bold_fraction > 0.9 and not b.words[0].is_bold
    starts_bold = b.bold_fraction > 0.9 and not a.words[-1].is_bold
    return (ends_bold or starts_bold) and not wraps_into(a, b)


def _is_indented(line: Run, other: Run) -> bool:
    return line.left - other.left > _MIN_INDENT_EMS * line.size


def _split_column(column: _Column) -> list[list[Run]]:
    paragraphs, rights = [column.lines[:1]], [line.right for line in column.lines]
    for index, line in enumerate(column.lines[1:]):
        near = sorted(rights[_get_window(index)])
        right = max(near[-1 - len(near) // 6], line.right)  # a stray word may lie beyond the margin
        if _starts_paragraph(paragraphs[-1], line, right):
            paragraphs.append([])
        paragraphs[-1].append(line)
    return paragraphs


def _starts_paragraph(paragraph: list[Run], line: Run, right: float) -> bool:
    """Decide whether `line`, which is directly below `paragraph`, starts another one."""
    first, last = paragraph[0], paragraph[-1]
    is_ended, is_short = ends_sentence(last.text), last.has_space_for(line, right)
    marker = find_list_marker(line.text)
    if marker and (is_bullet(marker) or is_ended or is_short or find_list_marker(first.text)):
        return True
    if is_ended and starts_footnote(first.text) and starts_footnote(line.text):
        return True
    if _continues_sentence(last, line) and not last.has_space_for(line, right, 8):
        return False
    if _are_table_rows(last, line) or is_source_note(line.text):
        return True
    if (is_ended or is_short) and (is_caption(line.text) or get_section_depth(line.text) > 1):
        return True
    if min(last.bold_fraction, line.bold_fraction) > 0.9:
        return is_ended and is_short  # a title is broken by its sense
    if _is_indented(line, last) and is_ended and not find_list_marker(first.text):
        return True
    if _is_indented(line, last) or _is_indented(last, line):
        if abs(line.x - last.x) < 0.3 * line.size:  # centered
            return is_ended and is_short
        if len(paragraph) > 1:
            return is_ended or abs(line.right - last.right) > 0.1 * line.size
    return is_short if is_ended else last.has_space_for(line, right, 3)


def _continues_in_next_column(column: _Column, next_column: _Column, uses_indents: bool) -> bool:
    last, line = column.lines[-1], next_column.lines[0]
    is_beside = line.y < last.y + last.size / 2 and line.left > last.right - last.size
    if not is_beside or not _have_same_size(last, line) or _changes_weight(last, line):
        return False
    if last.width < _MIN_PROSE_WIDTH_EMS / 2 * last.size or _are_table_rows(last, line):
        return False
    left, right = column.get_margins(len(column.lines) - 1)
    if _continues_sentence(last, line):
        return not last.has_space_for(line, right, 8)
    next_left, next_right = next_column.get_margins(0)
    right = max(right, left + next_right - next_left - last.size)  # columns are equally wide
    if (
        right - left < _MIN_PROSE_WIDTH_EMS * last.size
        or len(column.lines) + len(next_column.lines) < 4
        or last.has_space_for(line, right)
        or line.left - next_left > _MIN_INDENT_EMS * line.size
        or find_list_marker(line.text)
        or is_caption(line.text)
    ):
        return False
    return uses_indents or not ends_sentence(last.text)
