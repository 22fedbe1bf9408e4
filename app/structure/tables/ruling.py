"""`Ruling`: the rules of a page or of a table, with collinear pieces merged."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ...document.clustering import cluster_boxes
from ...ocr.layout.rules import Rules
from ..elements import Area, Run

_COLLINEAR_TOLERANCE_EMS = 0.3  # which also merges double rules
_TOUCH_TOLERANCE_EMS = 0.3
_MIN_LENGTH_EMS = 0.9


class Rule(NamedTuple):
    position: float
    """The y of a horizontal rule, or the x of a vertical one."""
    start: float
    end: float


class Ruling(NamedTuple):
    """Both lists ascend by position. Collinear rules have the same position."""

    horizontal: list[Rule]
    vertical: list[Rule]

    @classmethod
    def from_rules(cls, rules: Rules, phrases: Sequence[Run], em: float) -> Ruling:
        """Merge `rules`, and drop the underlines of `phrases`, which ascend by y."""
        horizontal, vertical = (list(_merge_rules(axis.tolist(), em)) for axis in rules)
        return cls([rule for rule in horizontal if not _is_underline(rule, phrases, em)], vertical)

    def compute_area(self) -> Area:
        xs, ys = (
            [*(rule.position for rule in across), *(end for rule in along for end in rule[1:])]
            for along, across in (self, self[::-1])
        )
        return Area(min(xs), min(ys), max(xs), max(ys))

    def select(self, area: Area) -> Ruling:
        """Return the rules that cross `area`."""
        left, top, right, bottom = area
        return Ruling(
            _select_rules(self.horizontal, top, bottom, left, right),
            _select_rules(self.vertical, left, right, top, bottom),
        )

    def split_into_lattices(self, em: float) -> list[Ruling]:
        """Return the groups of rules that touch, and that have rules of both directions."""
        if not self.horizontal or not self.vertical:
            return []
        boxes = np.vstack(
            (np.array(self.horizontal)[:, [1, 0, 2, 0]], np.array(self.vertical)[:, [0, 1, 0, 2]])
        )
        margins = np.full((len(boxes), 2), _TOUCH_TOLERANCE_EMS * em / 2)
        labels = iter(cluster_boxes(boxes, margins, em / 20).tolist())
        lattices = defaultdict[int, Ruling](lambda: Ruling([], []))
        for axis, rules in enumerate(self):
            for rule in rules:
                lattices[next(labels)][axis].append(rule)
        return [lattice for lattice in lattices.values() if all(lattice)]


class Divider(NamedTuple):
    """The boundary between two rows or two columns."""

    position: float
    rules: tuple[Rule, ...] = ()
    """Those that are drawn along it."""

    @property
    def drawn_length(self) -> float:
        """The length of the rules that lie exactly at `position`."""
        return sum(rule.end - rule.start for rule in self.rules if rule.position == self.position)

    def is_drawn_at(self, coordinate: float) -> bool:
        return any(rule.start <= coordinate <= rule.end for rule in self.rules)


def find_dividers(rules: Iterable[Rule], coordinates: Sequence[float]) -> list[Divider]:
    """Return a divider for each gap in the ascending `coordinates` of the text that has rules."""
    rules_by_gap = defaultdict[int, list[Rule]](list)
    for rule in rules:
        if 0 < (index := bisect_left(coordinates, rule.position)) < len(coordinates):
            rules_by_gap[index].append(rule)
    return [
        Divider(max(group, key=lambda rule: rule.end - rule.start).position, tuple(group))
        for group in rules_by_gap.values()
    ]


def _select_rules(
    rules: list[Rule], low: float, high: float, start: float, end: float
) -> list[Rule]:
    first, stop = bisect_left(rules, (low,)), bisect_right(rules, (high, np.inf))
    return [rule for rule in rules[first:stop] if rule.start < end and rule.end > start]


def _merge_rules(pieces: list[list[float]], em: float) -> Iterator[Rule]:
    groups: list[list[list[float]]] = []
    for piece in pieces:
        if not groups or piece[0] - groups[-1][0][0] > _COLLINEAR_TOLERANCE_EMS * em:
            groups.append([])
        groups[-1].append(piece)
    for group in groups:
        position, extents = group[len(group) // 2][0], list[list[float]]()
        for _, start, end in sorted(group, key=lambda piece: piece[1]):
            if extents and start < extents[-1][1] + _TOUCH_TOLERANCE_EMS * em:
                extents[-1][1] = max(extents[-1][1], end)
            else:
                extents.append([start, end])
        yield from (Rule(position, a, b) for a, b in extents if b - a > _MIN_LENGTH_EMS * em)


def _is_underline(rule: Rule, phrases: Sequence[Run], em: float) -> bool:
    start, stop = (
        bisect_left(phrases, rule.position - offset * em, key=lambda phrase: phrase.y)
        for offset in (0.7, 0)
    )
    return any(
        phrase.left - 0.3 * em < rule.start and rule.end < phrase.right + 0.3 * em
        for phrase in phrases[start:stop][:64]
    )
