"""Words and runs of words, in a frame in which the text is upright and runs from left to right."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain, compress, groupby, pairwise
from operator import attrgetter
from statistics import median_high
from typing import NamedTuple

from .patterns import is_prefix

_MIN_PHRASE_GAP_EMS = 0.7
_MIN_PHRASE_GAP_SPACES = 1.7  # a space is at most as wide as a character, as in a monospaced font
_MAX_PHRASE_GAP_EMS = 1.3
_ROW_TOLERANCE_EMS = 0.45


class Word(NamedTuple):
    line_index: int
    word_index: int
    """In the line's words. The two indices sort words into the page's reading order."""
    text: str
    left: float
    right: float
    y: float
    """Of its center."""
    size: float
    """The font's em size."""
    is_bold: bool = False
    is_recognized: bool = False
    """If true, `size` and `is_bold` are estimates from the pixels."""
    figure_index: int = -1
    """Of the figure in which it lies, or -1."""
    is_near_figure: bool = False
    """Whether it lies in a figure, or where the figure's labels and legend may be."""
    block_index: int = 0
    """Of its block in the layout analysis."""
    is_in_table: bool = False
    """Whether the layout analysis found cells in its row."""


class Area(NamedTuple):
    left: float
    top: float
    right: float
    bottom: float

    def grow(self, margin: float) -> Area:
        return Area(
            self.left - margin, self.top - margin, self.right + margin, self.bottom + margin
        )


@dataclass(slots=True, eq=False)
class Run:
    """Words side by side: a line, or a phrase, which is a part of one without a wide gap."""

    words: Sequence[Word]
    text: str
    left: float
    right: float
    y: float
    size: float
    """That of most of its characters, as is `y`."""
    bold_fraction: float

    @classmethod
    def from_words(cls, words: Sequence[Word]) -> Run:
        _, _, texts, lefts, rights, ys, sizes, weights, *_ = zip(*words, strict=True)
        size = sizes[0] if min(sizes) == max(sizes) else compute_font_size(words)
        lengths = list(map(len, texts))
        bold_fraction = sum(compress(lengths, weights)) / sum(lengths)
        y = median_high(compress(ys, map(size.__eq__, sizes)))
        return cls(words, " ".join(texts), min(lefts), max(rights), y, size, bold_fraction)

    @property
    def width(self) -> float:
        return self.right - self.left

    @property
    def x(self) -> float:
        return (self.left + self.right) / 2

    def has_space_for(self, following: Run, right: float, margin_ems: float = 0.5) -> bool:
        """Check that the first word of `following` would have fitted before the margin `right`."""
        word = following.words[0]
        width = self.size if word.text[0] >= "\u2e80" else word.right - word.left  # CJK
        return self.right + width + margin_ems * self.size < right


def compute_font_size(texts: Iterable[Word | Run]) -> float:
    """Return the median size of the characters of `texts`."""
    counts: dict[float, int] = {}
    for text in texts:
        counts[text.size] = counts.get(text.size, 0) + len(text.text)
    remaining = sum(counts.values()) / 2
    for size in sorted(counts, reverse=True):
        if (remaining := remaining - counts[size]) <= 0:
            break
    return size


def compute_area(runs: Sequence[Run]) -> Area:
    return Area(
        min(run.left for run in runs),
        min(run.y - run.size / 2 for run in runs),
        max(run.right for run in runs),
        max(run.y + run.size / 2 for run in runs),
    )


def split_into_lines(words: Iterable[Word]) -> list[Run]:
    """Split `words`, which are in reading order, at each line break, also within a cell."""
    lines: list[list[Word]] = []
    for _, group in groupby(words, attrgetter("line_index", "figure_index")):
        line = list(group)
        starts = range(1, len(line)) if line[0].is_in_table else ()
        breaks = [index for index in starts if _is_line_break(line[index - 1], line[index])]
        lines += (line[start:stop] for start, stop in pairwise([0, *breaks, len(line)]))
    return list(map(Run.from_words, lines))


def split_into_phrases(lines: Sequence[Run]) -> list[Run]:
    """Split `lines` at their wide gaps. A bullet or a currency sign stays with the next word."""
    gaps_by_line = [
        [max(b.left - a.right, a.left - b.right) / line.size for a, b in pairwise(line.words)]
        for line in lines
    ]
    all_gaps = sorted(chain.from_iterable(gaps_by_line)) or [0]
    min_gap = _MIN_PHRASE_GAP_SPACES * all_gaps[len(all_gaps) // 4]
    phrases = []
    for line, gaps in zip(lines, gaps_by_line, strict=True):
        starts = [0]
        for index, gap in enumerate(gaps, 1):
            if gap < _MIN_PHRASE_GAP_EMS:
                continue
            a, b = line.words[index - 1 : index + 1]
            pitch = (a.right - a.left + b.right - b.left) / (len(a.text) + len(b.text)) / line.size
            is_wide = gap > min(min_gap, _MIN_PHRASE_GAP_SPACES * pitch, _MAX_PHRASE_GAP_EMS)
            if is_wide and not (starts[-1] == index - 1 and is_prefix(a.text)):
                starts.append(index)
        phrases += split_run(line, starts)
    return phrases


def split_run(run: Run, starts: list[int]) -> list[Run]:
    """Split `run` into parts that begin at the word indices `starts`, the first of which is 0."""
    if len(starts) == 1:
        return [run]
    ranges = zip(starts, [*starts[1:], None], strict=True)
    return [Run.from_words(run.words[start:stop]) for start, stop in ranges]


def group_into_rows(phrases: Iterable[Run]) -> list[list[Run]]:
    """Group `phrases` by their y, from top to bottom, and each group from left to right."""
    rows: list[list[Run]] = []
    for phrase in sorted(phrases, key=lambda phrase: phrase.y):
        if not rows or phrase.y - rows[-1][0].y > _ROW_TOLERANCE_EMS * phrase.size:
            rows.append([])
        rows[-1].append(phrase)
    return [sorted(row, key=lambda phrase: phrase.left) for row in rows]


def _is_line_break(previous: Word, word: Word) -> bool:
    size = max(word.size, previous.size)
    is_shifted = abs(word.y - previous.y) > _ROW_TOLERANCE_EMS * size
    return is_shifted and abs(word.left - previous.right) > size / 2
