"""Deciding which of a page's existing text stays, and which recognized words are added to it."""

import math
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence, Set
from typing import NamedTuple

from PIL import Image, ImageDraw

from ...document.results import Page, TextLine
from .existing_text import Character, TextRun
from .word_placement import PlacedWord

_MAX_MAP_PIXELS = 2_000_000
_MAX_CHARACTER_SIZE_HEIGHTS = 3  # of a word; a larger character, as of a watermark, is not in it
_MIN_RELIABLE_CONFIDENCE = 0.5
_MAX_MISMATCH_FRACTION = 0.1  # of a line's characters, if its recognition is unreliable
_MIN_UNREADABLE_FRACTION = 0.25  # of the letters in scripts that were not recognized
_UNIT_SQUARE = (0, 0), (1, 0), (1, 1), (0, 1)

type WordIndex = tuple[int, int]  # of the line in the page, and of the word in the line


class Reconciliation(NamedTuple):
    removed_runs: set[TextRun]
    muted_runs: set[TextRun]
    """They are visible, but their text is not what they show."""
    added_lines: dict[TextRun | None, list[list[PlacedWord]]]
    """By the run that precedes them in reading order."""


class _PolygonMap[Value]:
    """Finds the polygon under a point in constant time. The last one that was added wins."""

    def __init__(self, page: Page) -> None:
        self._scale = min(math.sqrt(_MAX_MAP_PIXELS / (page.width * page.height)), 1)
        size = math.ceil(page.width * self._scale), math.ceil(page.height * self._scale)
        self._labels, self._values = Image.new("I", size), list[Value | None]([None])

    def add_polygon(self, corners: Iterable[complex], value: Value) -> None:
        points = [(corner.real * self._scale, corner.imag * self._scale) for corner in corners]
        ImageDraw.Draw(self._labels).polygon(points, len(self._values))
        self._values.append(value)

    def get_value(self, point: tuple[float, float]) -> Value | None:
        x, y = (coordinate * self._scale for coordinate in point)
        if not (0 <= x < self._labels.width and 0 <= y < self._labels.height):
            return None
        label = self._labels.getpixel((int(x), int(y)))
        assert isinstance(label, int)
        return self._values[label]


def reconcile_text(
    page: Page, lines: Sequence[list[PlacedWord]], runs: Sequence[TextRun], hidden: Set[TextRun]
) -> Reconciliation:
    """Make the page's text equal to its result, with the fewest changes to its visible text.

    `lines` has the words of `page.lines`, and `hidden` those of `runs` that a viewer does not show.
    """
    is_unreadable = _has_unreadable_script(page, runs)
    removed = set() if is_unreadable else set(hidden)
    located = _locate_characters(page, lines, [run for run in runs if run not in removed])
    muted = set() if is_unreadable else _find_wrong_runs(page, located)
    covered_counts, last_runs = Counter[WordIndex](), dict[int, TextRun]()
    for run, characters in located.items():
        if run not in muted:
            covered_counts.update(index for _, index in characters)
            last_runs |= {line_index: run for _, (line_index, _) in characters}
    added_lines, preceding_run = defaultdict(list), None
    for line_index, (line, words) in enumerate(zip(page.lines, lines, strict=True)):
        preceding_run = last_runs.get(line_index, preceding_run)
        added_words = [
            word
            for word_index, word in enumerate(words)
            if 2 * covered_counts[line_index, word_index] < len(word.text)
        ]
        if line.source == "ocr" and added_words:
            added_lines[preceding_run].append(added_words)
    return Reconciliation(removed, muted, added_lines)


def _locate_characters(
    page: Page, lines: Sequence[list[PlacedWord]], runs: Sequence[TextRun]
) -> dict[TextRun, list[tuple[Character, WordIndex]]]:
    """Return, for each run, its characters that lie in a word."""
    if not runs:
        return {}
    word_map = _PolygonMap[WordIndex](page)
    # A recognized word stays visible in the map under a watermark that is the file's own text.
    for line_index in sorted(range(len(lines)), key=lambda i: page.lines[i].source == "ocr"):
        for word_index, word in enumerate(lines[line_index]):
            corners = (word.get_point(*corner) for corner in _UNIT_SQUARE)
            word_map.add_polygon(corners, (line_index, word_index))

    def is_small_enough(character: Character, index: WordIndex) -> bool:
        left, top, right, bottom = character.box
        max_size = _MAX_CHARACTER_SIZE_HEIGHTS * lines[index[0]][index[1]].height
        return max(right - left, bottom - top) < max_size

    return {
        run: [
            (character, index)
            for character in run.characters
            if (index := word_map.get_value(character.center)) and is_small_enough(character, index)
        ]
        for run in runs
    }


def _find_wrong_runs(
    page: Page, located: dict[TextRun, list[tuple[Character, WordIndex]]]
) -> set[TextRun]:
    """Return the runs that lie mostly in recognized lines which have another text."""
    existing_texts = defaultdict[int, list[str]](list)
    for characters in located.values():
        for character, (line_index, _) in characters:
            existing_texts[line_index].append(character.text)
    wrong_indices = {
        index
        for index, texts in existing_texts.items()
        if page.lines[index].source == "ocr"
        and not _matches_line("".join(texts), page.lines[index])
    }
    return {
        run
        for run, characters in located.items()
        if 2 * sum(index in wrong_indices for _, (index, _) in characters) > len(run.characters)
        and all(page.lines[index].source == "ocr" for _, (index, _) in characters)
    }


def _matches_line(text: str, line: TextLine) -> bool:
    """Return whether `line` contains the characters of `text`, in any order or direction."""
    existing, recognized = _count_characters(text), _count_characters(line.text or "")
    if not existing:  # only punctuation
        return len(text) <= sum(not c.isalnum() for c in line.text or "")
    tolerance = _MAX_MISMATCH_FRACTION * (line.confidence < _MIN_RELIABLE_CONFIDENCE)
    return (existing - recognized).total() <= tolerance * existing.total()


def _count_characters(text: str) -> Counter[str]:
    """Count all but spaces and punctuation, whose variants look alike."""
    normalized = unicodedata.normalize("NFKD", text)
    return Counter(c for c in normalized if unicodedata.category(c)[0] not in "PZ")


def _has_unreadable_script(page: Page, runs: Sequence[TextRun]) -> bool:
    """Detect existing text in a script that the recognizer lacks, which is better than its result.

    Such letters lie where recognition failed. A wrong text lies on lines that were read reliably.
    """
    scripts = {_get_script(letter) for letter in set(page.text) if letter.isalpha()}
    centers = [
        character.center
        for run in runs
        for character in run.characters
        if character.text.isalpha() and _get_script(character.text) not in scripts
    ]
    if not centers:
        return False
    failure_map = _PolygonMap[bool](page)
    unreliable = (line.quad for line in page.lines if line.confidence < _MIN_RELIABLE_CONFIDENCE)
    for quad in (*page.unread, *unreliable):
        failure_map.add_polygon((complex(*corner) for corner in quad), True)
    unreadable_count = sum(bool(failure_map.get_value(center)) for center in centers)
    return unreadable_count > _MIN_UNREADABLE_FRACTION * len(centers)


def _get_script(letter: str) -> str:
    return unicodedata.name(unicodedata.normalize("NFKD", letter)[0], "").partition(" ")[0]
