"""Deciding the type of each paragraph, and the levels of headings and list items."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from ..document.results import BlockType
from .elements import Area, Run, compute_area
from .paragraphs import has_wide_gap, wraps_into
from .patterns import find_list_marker, get_section_depth, is_caption, is_source_note
from .zones import BodyFont

_MAX_HEADING_LINE_COUNT, _MAX_HEADING_LENGTH = 3, 160
# Of a heading's size to the body's:
_MIN_LARGE_RATIO, _MIN_ESTIMATED_LARGE_RATIO, _MIN_BOLD_RATIO = 1.12, 1.25, 0.85
_MIN_TITLE_RATIO = 1.4
_MAX_LEVEL = 6
_MIN_SECTION_LENGTH = 60  # characters after a heading that only its position marks
_MAX_LABEL_LENGTH = 13
_NON_HEADING_SIGN = re.compile(r"[=@×≤≥]|(?:\. ?){4}")  # formulas, addresses and leaders
_CHAPTER_LABEL = re.compile(r"(?i:chapter|part|appendix|section|kapitel|chapitre) \w{1,5}\.?")


@dataclass(eq=False)
class Paragraph:
    lines: list[Run]
    type: BlockType = "paragraph"
    level: int | None = None

    @cached_property
    def text(self) -> str:
        return " ".join(line.text for line in self.lines)

    @cached_property
    def area(self) -> Area:
        return compute_area(self.lines)

    @cached_property
    def size(self) -> float:
        return max(self.lines, key=lambda line: line.width).size

    @property
    def min_size_ratio(self) -> float:
        """The ratio from which its size differs from a smaller one."""
        is_estimate = self.lines[0].words[0].is_recognized
        return _MIN_ESTIMATED_LARGE_RATIO if is_estimate else _MIN_LARGE_RATIO

    @property
    def is_bold(self) -> bool:
        return all(line.bold_fraction > 0.8 for line in self.lines)


def assign_roles(paragraphs: Sequence[Paragraph], body: BodyFont) -> None:
    """Set `type` and `level` of the `paragraphs` of a page's body, which are in reading order."""
    padded = [None, *paragraphs, None]
    for index, paragraph in reversed(list(enumerate(paragraphs))):
        if is_caption(paragraph.text):
            paragraph.type = "caption"
        elif _is_heading(paragraph, padded[index], padded[index + 2], body):
            paragraph.type = "heading"
        elif find_list_marker(paragraph.text):
            paragraph.type = "list_item"
    _assign_heading_levels([p for p in paragraphs if p.type == "heading"], body)
    _assign_list_levels(paragraphs)


def _is_heading(
    paragraph: Paragraph, previous: Paragraph | None, following: Paragraph | None, body: BodyFont
) -> bool:
    text, lines, ratio = paragraph.text, paragraph.lines, paragraph.size / body.size
    is_label = _CHAPTER_LABEL.fullmatch(text) or (text.isdigit() and ratio > _MIN_TITLE_RATIO)
    if is_label and following and following.type == "heading":
        return True
    letter_count, marker = sum(map(str.isalpha, text)), find_list_marker(text)
    if (
        len(lines) > _MAX_HEADING_LINE_COUNT + (ratio > 1.5)
        or len(text) > _MAX_HEADING_LENGTH
        or letter_count < max(len(text) * 0.4, 2)
        or (text[0].islower() and not marker)
        or text[-1] in ",;"
        or _NON_HEADING_SIGN.search(text)
        or (marker and len(marker) == 1)
        or is_source_note(text)
        or (
            following
            and wraps_into(lines[-1], following.lines[0])
            and lines[0].words[0].is_recognized
        )
        or any(map(has_wide_gap, lines))
    ):
        return False
    is_sentence = len(text.split()) > {".": 3, ":": 8}.get(text[-1], math.inf)
    if ratio > paragraph.min_size_ratio:
        return not is_sentence or ratio > 1.5
    if is_sentence or ratio < _MIN_BOLD_RATIO:
        return False
    if previous and len(previous.text) <= _MAX_LABEL_LENGTH and is_caption(previous.text):
        return False  # the title below a caption's label
    if paragraph.is_bold and not body.is_bold:
        return len(lines) < _MAX_HEADING_LINE_COUNT or bool(get_section_depth(text))
    if not following or len(lines) > 2 or len(following.text) < _MIN_SECTION_LENGTH:
        return False
    gap_above = paragraph.area.top - previous.area.bottom if previous else -1
    gap_below = following.area.top - paragraph.area.bottom
    if 0 < gap_above < 0.7 * body.size:
        return False
    if (text.isupper() and letter_count > 5) or get_section_depth(text) > 1:
        return True
    # Its italics or color are unknown, but a heading is closer to its own text.
    is_title = len(lines) == 1 and text[-1].isalnum() and not marker and ratio > 0.95
    is_title &= lines[0].width < 0.75 * (following.area.right - following.area.left)
    return is_title and 0 < gap_below < gap_above - 0.4 * body.size and len(following.lines) > 1


def _assign_heading_levels(headings: Sequence[Paragraph], body: BodyFont) -> None:
    """Derive levels from sizes and section numbers, so that they agree between pages.

    On one page, a clearly smaller heading always has a deeper level.
    """
    level, level_size = 0, math.inf
    for heading in sorted(headings, key=lambda heading: -heading.size):
        if heading.size * heading.min_size_ratio < level_size:
            ratios = _MIN_TITLE_RATIO, heading.min_size_ratio
            level = max(level + 1, 1 + sum(heading.size < ratio * body.size for ratio in ratios))
            level_size = heading.size
        depth = get_section_depth(heading.text)
        heading.level = min(depth + (level > 1) if depth > 1 else level, _MAX_LEVEL)


def _assign_list_levels(paragraphs: Sequence[Paragraph]) -> None:
    lefts: list[float] = []  # of the open items
    for paragraph in paragraphs:
        if paragraph.type != "list_item":
            lefts = []
            continue
        left, tolerance = paragraph.lines[0].left, 0.8 * paragraph.size
        is_in_column = bool(lefts) and left < lefts[-1] + 8 * paragraph.size
        lefts = [*(x for x in lefts if is_in_column and x < left - tolerance), left]
        paragraph.level = len(lefts)
