"""`Rules`: the printed lines of a rectified page, and what they separate."""

from typing import NamedTuple

import numpy as np

from ctc_core.interrupt import iter_interruptible

from ...document.geometry import Boxes, Flags, Floats, Segments

_MAX_RULE_SLOPE = 0.2
_MAX_BATCH_CELLS = 1_000_000  # queries x rules


class Rules(NamedTuple):
    horizontal: Floats
    """[N, 3]: y, left and right, by ascending y."""
    vertical: Floats
    """[N, 3]: x, top and bottom, by ascending x."""

    @classmethod
    def from_segments(cls, segments: Segments) -> Rules:
        """Keep the segments that are nearly parallel to an axis."""
        return cls(_select_horizontal(segments), _select_horizontal(segments[..., ::-1]))

    def mirror(self) -> Rules:
        """Return the rules with x negated."""
        return Rules(self.horizontal[:, [0, 2, 1]] * (1, -1, -1), self.vertical[::-1] * (-1, 1, 1))

    def separate_horizontally(self, left: Boxes, right: Boxes) -> Flags:
        """Flag the pairs of boxes in one row that have a vertical rule between them."""
        if not len(self.vertical):
            return np.zeros(len(left), bool)
        margins = np.minimum(left[:, 3] - left[:, 1], right[:, 3] - right[:, 1]) / 2
        starts = np.maximum(left[:, 2] - margins, left[:, ::2].mean(axis=1))
        ends = np.minimum(right[:, 0] + margins, right[:, ::2].mean(axis=1))
        y = (left[:, 1::2] + right[:, 1::2]).mean(axis=1) / 2
        return _have_rule(self.vertical, starts, ends, y, y)

    def separate_vertically(self, upper: Boxes, lower: Boxes) -> Flags:
        """Flag the pairs of boxes with a horizontal rule between them, other than an underline."""
        if not len(self.horizontal):
            return np.zeros(len(upper), bool)
        margins = upper[:, 3] - upper[:, 1]
        lefts = np.minimum(upper[:, 0], lower[:, 0]) + margins
        rights = np.maximum(upper[:, 2], lower[:, 2]) - margins
        starts, ends = upper[:, 1::2].mean(axis=1), lower[:, 1::2].mean(axis=1)
        return _have_rule(self.horizontal, starts, ends, lefts, rights)

    def find_spanning(self, left: float, right: float) -> Floats:
        """Return the ascending y of the horizontal rules that cover [left, right]."""
        y, starts, ends = self.horizontal.T
        return np.asarray(y[(starts <= left) & (ends >= right)])


def _select_horizontal(segments: Segments) -> Floats:
    widths, heights = abs(segments[:, 1] - segments[:, 0]).T
    selected = segments[heights < _MAX_RULE_SLOPE * widths]
    rules = np.column_stack((selected[..., 1].mean(axis=1), np.sort(selected[..., 0], axis=1)))
    return rules[np.argsort(rules[:, 0])]


def _have_rule(rules: Floats, starts: Floats, ends: Floats, lows: Floats, highs: Floats) -> Flags:
    """Flag the queries with a rule at a position in (start, end) that covers [low, high]."""
    results = np.zeros(len(starts), bool)
    positions, rule_lows, rule_highs = rules.T[..., None]
    batch_size = _MAX_BATCH_CELLS // len(rules) + 1
    for offset in iter_interruptible(range(0, len(starts), batch_size), interval=1):
        batch = slice(offset, offset + batch_size)
        is_between = (positions > starts[batch]) & (positions < ends[batch])
        is_covering = (rule_lows <= lows[batch]) & (rule_highs >= highs[batch])
        results[batch] = (is_between & is_covering).any(axis=0)
    return results
