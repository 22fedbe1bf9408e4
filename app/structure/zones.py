"""Separating the body of a page from its header, its footnotes and its footer."""

import re
from bisect import bisect
from collections.abc import Sequence
from typing import NamedTuple

from .elements import Area, Run, compute_font_size
from .patterns import is_caption, starts_footnote

_MIN_PROSE_LENGTH, _MIN_PROSE_LINE_COUNT = 30, 7  # characters in a line, and such lines
_MIN_BODY_FRACTION = 0.25  # of the characters; smaller text is notes, however much there is
_MIN_PAGE_HEIGHT_EMS = 25  # a lower image is a clipping
_MARGIN_FRACTION, _OUTER_MARGIN_FRACTION = 0.12, 0.07  # of the page's height
_MARGIN_EXTENTS_EMS = (1.4, 0.5)  # of two rows, and of one
_MIN_MARGIN_GAP_EMS = 1.8
# Of a line's size to the body's:
_MAX_SMALL_RATIO, _MAX_NORMAL_RATIO, _MAX_RUNNING_RATIO = 0.93, 1.12, 1.4
_PAGE_NUMBER = re.compile(
    r"^(?:\d{1,4}|[ivx]{1,6})\b(?![.,)])|(?<![\w.,:/])(?:\d{1,3}|[ivx]{1,6})$"
)


class BodyFont(NamedTuple):
    size: float
    is_bold: bool


class Zones(NamedTuple):
    """The lines of each, in reading order."""

    header: list[Run]
    body: list[Run]
    footnotes: list[Run]
    footer: list[Run]


def find_body_font(lines: Sequence[Run], table_lines: Sequence[Run]) -> BodyFont:
    prose = [line for line in lines if len(line.text) >= _MIN_PROSE_LENGTH]
    samples = prose if len(prose) >= _MIN_PROSE_LINE_COUNT else [*lines, *table_lines]
    size, length = compute_font_size(samples), sum(len(line.text) for line in samples)
    larger = [line for line in prose if line.size > 1.05 * size and line.bold_fraction < 0.5]
    if len(larger) > 3 and sum(len(line.text) for line in larger) > _MIN_BODY_FRACTION * length:
        size = compute_font_size(larger)
    bold_length = sum(line.bold_fraction * len(line.text) for line in samples)
    return BodyFont(size, bold_length > 0.7 * length)


def split_into_zones(
    lines: Sequence[Run], table_lines: Sequence[Run], font: BodyFont, page: Area
) -> Zones:
    if (height := page.bottom - page.top) < _MIN_PAGE_HEIGHT_EMS * font.size:
        return Zones([], list(lines), [], [])
    header, footer = (_find_margin(lines, table_lines, font, edge, height) for edge in page[1::2])
    margins = {*header, *footer}
    inner = [line for line in lines if line not in margins]
    footnotes = _find_footnotes(inner, font, page.top + height / 2)
    body = [line for line in inner if line not in footnotes]
    return Zones(header, body, [line for line in inner if line in footnotes], footer)


def _find_margin(
    lines: Sequence[Run], table_lines: Sequence[Run], font: BodyFont, edge: float, height: float
) -> list[Run]:
    """Return the running heads and the page number in the rows that are closest to y = `edge`."""
    distances = sorted(abs(line.y - edge) for line in (*lines, *table_lines))
    if distances[0] > _MARGIN_FRACTION * height:
        return []
    for extent_ems in _MARGIN_EXTENTS_EMS:
        count = bisect(distances, distances[0] + extent_ems * font.size)
        row = [line for line in lines if abs(line.y - edge) <= distances[count - 1]]
        gap = distances[count] - distances[count - 1] if count < len(distances) else 0
        if gap > _MIN_MARGIN_GAP_EMS * font.size:
            break
    else:  # a page number in small type needs no gap
        is_small = all(r.size < _MAX_SMALL_RATIO * font.size and r.text[-1] != "." for r in row)
        if not is_small or not any(_PAGE_NUMBER.search(line.text) for line in row):
            return []
    if row and starts_footnote(row[0].text) and row[-1].text.endswith("."):
        return []
    has_number = any(_PAGE_NUMBER.search(line.text) for line in row)
    is_outermost = distances[0] < _OUTER_MARGIN_FRACTION * height

    def is_running(line: Run) -> bool:
        ratio, is_sentence = line.size / font.size, line.text.endswith(".")
        if is_caption(line.text) or ratio > _MAX_RUNNING_RATIO:
            return False
        if line.text.isdigit() or ratio < _MAX_SMALL_RATIO:
            return True
        is_normal, is_regular = ratio < _MAX_NORMAL_RATIO, line.bold_fraction < 0.5
        if is_outermost:
            return (is_normal or is_regular) and not is_sentence
        return has_number and is_normal and is_regular and not is_sentence

    running = list(filter(is_running, row))
    return row if running == row else [line for line in running if line.text.isdigit()]


def _find_footnotes(lines: Sequence[Run], font: BodyFont, min_y: float) -> set[Run]:
    """Return the small lines that end a column, from the first one that has a marker."""
    footnotes, start = set[Run](), None
    for index, line in enumerate(lines):
        if line.size > _MAX_SMALL_RATIO * font.size:
            start = None
        elif start is None and line.y > min_y and starts_footnote(line.text):
            start = index
        following = lines[index + 1] if index + 1 < len(lines) else None
        if start is not None and (not following or following.y < line.y - 2 * font.size):
            # Small text that goes on in the next column is a list of references or the like.
            if not following or following.size > _MAX_SMALL_RATIO * font.size:
                footnotes.update(lines[start : index + 1])
            start = None
    return footnotes
