"""Dividing a table into columns, at its vertical rules and at the gaps that its rows share."""

from bisect import bisect, bisect_left
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from ...document.geometry import Floats, Indices
from ..elements import Run, split_run
from ..patterns import is_number
from .ruling import Divider, Rule, find_dividers

MAX_COLUMN_COUNT = 100
# Of a phrase that covers a divider, against 1 for each gap that contains it.
_RANKING_COST, _ACCEPTANCE_COST = 0.9, 1.2
_MIN_TIGHT_GAP_EMS = 0.5


def find_column_dividers(rows: Sequence[Sequence[Run]], rules: Sequence[Rule]) -> list[Divider]:
    """Return the dividers from left to right, given the phrases of each line of the table."""
    words = [word for row in rows for phrase in row for word in phrase.words]
    dividers = find_dividers(rules, sorted((word.left + word.right) / 2 for word in words))
    gaps = np.reshape([(a.right, b.left) for row in rows for a, b in pairwise(row)], (-1, 2))
    extents = np.array([(phrase.left, phrase.right) for row in rows for phrase in row])
    edges = np.unique(extents)
    xs = (edges[:-1] + edges[1:]) / 2
    crossing_counts = _count_covering(extents, xs)
    # Where rules divide the columns, other gaps are mostly those of justified text.
    min_score = max(sum(len(row) > 1 for row in rows) / 4, 2) if dividers else 0.5
    positions = [divider.position for divider in dividers]
    while len(dividers) < MAX_COLUMN_COUNT:
        starts, ends = np.searchsorted(sorted(positions), gaps.T)
        gaps = gaps[(starts == ends) & (gaps[:, 0] < gaps[:, 1])]
        gap_counts = _count_covering(gaps, xs)
        is_accepted = gap_counts - _ACCEPTANCE_COST * crossing_counts >= min_score
        if not is_accepted.any():
            break
        scores = (gap_counts - _RANKING_COST * crossing_counts) * is_accepted
        positions.append(float(xs[np.where(scores == scores.max(), np.diff(edges), 0).argmax()]))
        dividers.append(Divider(positions[-1]))
    # A text that protrudes over a rule leaves a gap beside it, which is no further column.
    centers = np.sort(extents.mean(axis=1))
    ruled_ranks = set(np.searchsorted(centers, [d.position for d in dividers if d.rules]).tolist())
    return sorted(
        d for d in dividers if d.rules or centers.searchsorted(d.position) not in ruled_ranks
    )


def split_at_dividers(phrase: Run, dividers: Sequence[Divider]) -> list[Run]:
    """Split `phrase` where a rule passes between its words, or a divider between tight cells."""
    start, stop = bisect(dividers, (phrase.left,)), bisect_left(dividers, (phrase.right,))
    starts = [0]
    for index, (a, b) in enumerate(pairwise(phrase.words if start < stop else ()), 1):
        is_wide = b.left - a.right > _MIN_TIGHT_GAP_EMS * phrase.size
        is_tight_cell = is_wide or (is_number(a.text) and is_number(b.text))
        if any(
            a.left + a.right < 2 * divider.position < b.left + b.right
            and (divider.is_drawn_at(phrase.y) or (is_tight_cell and a.text[-1].isalnum()))
            for divider in dividers[start:stop]
        ):
            starts.append(index)
    return split_run(phrase, starts)


def find_column_ranges(line: Sequence[Run], dividers: Sequence[Divider]) -> list[range]:
    """Return the columns of each phrase. One that only protrudes into another's does not span."""
    homes = [bisect(dividers, (phrase.x,)) for phrase in line]
    limits = [-1, *homes, len(dividers) + 1]
    ranges = []
    for index, (phrase, home) in enumerate(zip(line, homes, strict=True)):
        first = last = home
        while first - 1 > limits[index] and _crosses(phrase, dividers[first - 1]):
            first -= 1
        while last + 1 < limits[index + 2] and _crosses(phrase, dividers[last]):
            last += 1
        ranges.append(range(first, last + 1))
    return ranges


def _crosses(phrase: Run, divider: Divider) -> bool:
    margin = min(0.3 * phrase.size, phrase.width / 2)
    is_covered = phrase.left + margin < divider.position < phrase.right - margin
    return is_covered and not divider.is_drawn_at(phrase.y)


def _count_covering(intervals: Floats, xs: Floats) -> Indices:
    starts, ends = np.sort(intervals, axis=0).T
    return np.searchsorted(starts, xs) - np.searchsorted(ends, xs)
