"""Baselines, font sizes and gaps for recognized words.

Viewers rebuild words, lines and columns from positions, so the text must look typeset to them.
"""

import math
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from statistics import median
from typing import NamedTuple

from bidi.algorithm import get_display

from .font import ASCENT_UNITS, UNITS_PER_EM
from .word_placement import PlacedWord

_MAX_BASELINE_SHIFT_HEIGHTS = 0.3
_MAX_HEIGHT_RATIO = 1.4  # of words in one font size, with and without ascenders
_MIN_GAP_EMS = 0.2  # poppler joins closer words, despite a space between them
_MAX_INSET_RADII = 0.75
_MAX_STEPPED_SKEW = math.radians(8)
_MAX_LINE_DRIFT_EMS = 0.45  # poppler splits a line whose baseline drifts by half an em
_MAX_DISPLACEMENT_EMS = 0.3


class TypesetWord(NamedTuple):
    """`origin` and `width` are in ems along and below the axis. `text` is in visual order."""

    text: str
    origin: complex
    width: float


class TypesetLine(NamedTuple):
    axis: complex
    """One em along the text, in pixels."""
    words: list[TypesetWord]


def typeset_lines(lines: Iterable[Sequence[PlacedWord]]) -> Iterator[TypesetLine]:
    runs = [run for words in lines for run in _split_at_baseline_changes(words)]
    return map(_typeset_run, runs, _iter_font_sizes(runs), strict=True)


def _typeset_run(words: list[PlacedWord], size: float) -> TypesetLine:
    """Set `words` on one baseline. On a skewed one, they are upright and form steps."""
    direction = words[0].direction
    if any(_has_right_to_left_text(word.text) for word in words):
        # Viewers expect visual order, and restore the logical order from it.
        words = [word._replace(text=str(get_display(word.text))) for word in words]
        words.sort(key=lambda word: (word.center / direction).real)
    axis = max((1, 1j, -1, -1j), key=lambda axis: (direction / axis).real)
    if (direction / axis).real < math.cos(_MAX_STEPPED_SKEW):
        axis = direction
    center_line = median((word.center / direction).imag for word in words)
    centers = [
        complex((word.center / direction).real, center_line) * direction / (axis * size)
        for word in words
    ]
    baseline_offset = ASCENT_UNITS / UNITS_PER_EM - 0.5
    baselines = _reduce_drift([center.imag + baseline_offset for center in centers])
    extents = _compute_extents([c.real for c in centers], [w.width / size / 2 for w in words])
    return TypesetLine(
        complex(axis * size),
        [
            TypesetWord(word.text, complex(start, baseline), end - start)
            for word, baseline, (start, end) in zip(words, baselines, extents, strict=True)
        ],
    )


def _reduce_drift(baselines: list[float]) -> list[float]:
    """Move a line's `baselines` together, if a small displacement keeps it one line for poppler."""
    drift, middle = max(baselines) - min(baselines), (max(baselines) + min(baselines)) / 2
    if not 0 < drift - _MAX_LINE_DRIFT_EMS < 2 * _MAX_DISPLACEMENT_EMS:
        return baselines
    return [middle + (baseline - middle) * _MAX_LINE_DRIFT_EMS / drift for baseline in baselines]


def _compute_extents(centers: list[float], radii: list[float]) -> Iterator[tuple[float, float]]:
    """Return each word's start and end, with a gap between neighbors."""
    starts = [center - radius for center, radius in zip(centers, radii, strict=True)]
    ends = [center + radius for center, radius in zip(centers, radii, strict=True)]
    for left, right in pairwise(range(len(centers))):
        inset = max(_MIN_GAP_EMS - (starts[right] - ends[left]), 0) / 2
        ends[left] -= min(inset, _MAX_INSET_RADII * radii[left])
        starts[right] += min(inset, _MAX_INSET_RADII * radii[right])
    return zip(starts, ends, strict=True)


def _split_at_baseline_changes(words: Sequence[PlacedWord]) -> list[list[PlacedWord]]:
    """Split a line where its baseline or its size changes, as in a table row with wrapped cells."""
    runs: list[list[PlacedWord]] = []
    for word in words:
        if runs and _share_baseline(runs[-1][0], word):
            runs[-1].append(word)
        else:
            runs.append([word])
    return runs


def _share_baseline(first: PlacedWord, second: PlacedWord) -> bool:
    shift = abs(((second.center - first.center) / first.direction).imag)
    is_aligned = shift < _MAX_BASELINE_SHIFT_HEIGHTS * first.height
    return is_aligned and _are_similar_heights(first.height, second.height)


def _are_similar_heights(first: float, second: float) -> bool:
    return max(first, second) < _MAX_HEIGHT_RATIO * min(first, second)


def _iter_font_sizes(runs: Iterable[list[PlacedWord]]) -> Iterator[float]:
    """Give consecutive runs of similar height one size. poppler ends a block where it changes."""
    groups: list[list[float]] = []
    height_sum = 0.0
    for run in runs:
        height = median(word.height for word in run)
        if not (groups and _are_similar_heights(height_sum / len(groups[-1]), height)):
            groups.append([])
            height_sum = 0.0
        groups[-1].append(height)
        height_sum += height
    for heights in groups:
        yield from [median(heights)] * len(heights)


def _has_right_to_left_text(text: str) -> bool:
    return not text.isascii() and any(unicodedata.bidirectional(c) in ("R", "AL") for c in text)
