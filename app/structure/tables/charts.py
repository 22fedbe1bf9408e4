"""Recognizing charts, whose labels and lines also form rows and columns."""

import re
from bisect import bisect
from collections import Counter, defaultdict
from collections.abc import Iterable
from itertools import pairwise
from statistics import median_high

from ..elements import Run
from .cells import Table
from .ruling import Ruling

_MIN_TICK_COUNT = 4
_MIN_BAR_COUNT = 3
_MAX_SPREAD_EMS = 0.7
_MAX_CROSSED_FRACTION = 0.15
_TICK = re.compile(r"[$€£]?(-?\d{1,12}(?:\.\d+)?) ?%?")


def has_bars(ruling: Ruling, em: float) -> bool:
    """Check for pairs of rules that start on one baseline and mostly differ in length."""
    for rules in ruling:
        extents = [(round(4 * rule.start / em), round(4 * rule.end / em)) for rule in rules]
        for side in (0, 1):
            ends_by_base = defaultdict[int, Counter[int]](Counter)
            for extent in extents:
                ends_by_base[extent[side]][extent[1 - side]] += 1
            for base, ends in ends_by_base.items():
                longest = max(ends, key=lambda end: abs(end - base))
                pair_count = sum(count > 1 for count in ends.values())
                is_common = 2 * ends.total() > len(rules)
                if (
                    is_common
                    and pair_count >= _MIN_BAR_COUNT
                    and ends[longest] < 0.5 * ends.total()
                ):
                    return True
    return False


def has_axis(phrases: Iterable[Run], em: float) -> bool:
    """Check for numbers, one below the other, that descend in equal steps at equal distances."""
    columns: dict[int, list[tuple[float, float]]] = {}
    for phrase in phrases:
        if match := _TICK.fullmatch(re.sub(r",(?=\d{3})", "", phrase.text).replace(",", ".")):
            for key in (index := int(phrase.right // em), index + 1):
                columns.setdefault(key, []).append((phrase.y, float(match[1])))
    for ticks in columns.values():
        steps = [(b[0] - a[0], a[1] - b[1], b[1]) for a, b in pairwise(sorted(ticks))]
        count = 2
        for (distance, step, _), (next_distance, next_step, value) in pairwise(steps):
            is_even = abs(next_step - step) < 1e-6 * step and abs(next_distance - distance) < em / 2
            count = count + 1 if is_even else 2
            # Years and ranks descend too, in steps of 1.
            if count >= _MIN_TICK_COUNT and (value == 0 or (step != 1 and value < 1900)):
                return True
    return False


def has_ticks(line: Run) -> bool:
    """Check for the numbers of a horizontal axis, which ascend in equal steps other than 1."""
    matches = (_TICK.fullmatch(word.text) for word in line.words[:_MIN_TICK_COUNT])
    values = [float(match[1]) for match in matches if match]
    steps = {round(b - a, 6) for a, b in pairwise(values)}
    return len(values) == _MIN_TICK_COUNT and len(steps) == 1 and 0 < min(steps) != 1


def has_scattered_numbers(table: Table) -> bool:
    """Check that in most rows the numbers are at several heights, as those of a chart are."""
    rows = table.group_filled_cells()
    numbers = [[c.lines[0] for c in row if len(c.rows) == 1 and c.is_numeric] for row in rows]
    spreads = [
        max(abs(line.y - lines[0].y) for line in lines) / lines[0].size
        for lines in numbers
        if lines[1:]
    ]
    return len(spreads) > 1 and median_high(spreads) > _MAX_SPREAD_EMS


def is_crossed_by_rules(table: Table) -> bool:
    """Check that many texts lie on a rule, as the values in a chart do on its grid."""
    count, lines = 0, table.lines
    for line in lines:
        margin = 0.3 * line.size
        start = bisect(table.row_dividers, (line.y - margin,))
        stop = bisect(table.row_dividers, (line.y + margin,))
        count += any(divider.is_drawn_at(line.x) for divider in table.row_dividers[start:stop])
    return count > _MAX_CROSSED_FRACTION * len(lines)
