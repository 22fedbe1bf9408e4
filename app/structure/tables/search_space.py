"""`SearchSpace`: the phrases and rules of a page, and which phrases tables have used."""

from bisect import bisect_left
from collections.abc import Sequence

from ...ocr.layout.rules import Rules
from ..elements import Area, Run, group_into_rows
from ..patterns import is_caption, is_source_note
from .ruling import Ruling

MAX_ROW_PITCH_EMS = 3.5
_MAX_INDENT_EMS = 3.5
_MIN_OVERHANG_EMS, _MIN_PAGE_RULE_PITCH_EMS = 1.5, 2.5
_MIN_PROSE_FRACTION = 0.7  # of the table's width


class SearchSpace:
    def __init__(self, phrases: Sequence[Run], rules: Rules, em: float) -> None:
        self.em, self._phrases = em, sorted(phrases, key=lambda phrase: phrase.y)
        self._ys = [phrase.y for phrase in self._phrases]
        self.ruling = Ruling.from_rules(rules, self._phrases, em)
        self.taken: set[Run] = set()
        """The phrases that are in a table, or in the grid of a chart."""
        self.claimed: set[Run] = set()
        """Those of the current search's candidates, over which no other candidate extends."""

    def select_phrases(self, area: Area, *, include_taken: bool = False) -> list[Run]:
        """Return the phrases whose center lies in `area`."""
        near = self._phrases[bisect_left(self._ys, area.top) : bisect_left(self._ys, area.bottom)]
        excluded = () if include_taken else self.taken
        return [p for p in near if area.left < p.x < area.right and p not in excluded]

    def select_rows(self, area: Area) -> list[list[Run]]:
        return group_into_rows(self.select_phrases(area))

    def has_page_rule(self, area: Area, first_y: float, second_y: float) -> bool:
        """Check for a rule between two y values that overhangs `area` on both sides.

        Such a rule underlines a running head, unless the two lines are as close as a table's.
        """
        top, bottom = sorted((first_y, second_y))
        if bottom - top < _MIN_PAGE_RULE_PITCH_EMS * self.em:
            return False
        rules, outer = self.ruling.horizontal, area.grow(_MIN_OVERHANG_EMS * self.em)
        return any(
            rule.start < outer.left and rule.end > outer.right
            for rule in rules[bisect_left(rules, (top,)) : bisect_left(rules, (bottom,))]
        )


def is_text_row(row: Sequence[Run], table: Area) -> bool:
    """Check for a line of prose, a caption or a note, which ends a table."""
    is_long = len(row) == 1 and row[0].width > _MIN_PROSE_FRACTION * (table.right - table.left)
    is_long &= row[0].left - table.left < _MAX_INDENT_EMS * row[0].size
    return is_long or is_caption(row[0].text) or is_source_note(row[0].text)
