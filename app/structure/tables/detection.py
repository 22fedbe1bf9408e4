"""`find_tables`: testing the candidate areas, from the strongest evidence to the weakest."""

from collections.abc import Sequence

from ctc_core.interrupt import iter_interruptible

from ...ocr.layout.rules import Rules
from ..elements import Area, Run, compute_font_size, split_into_phrases
from .candidates import iter_aligned_areas, iter_lattices, iter_ruled_areas
from .cells import Table, build_table
from .charts import has_axis, has_bars, has_scattered_numbers, is_crossed_by_rules
from .search_space import SearchSpace
from .validation import MIN_CELL_COUNT, Evidence, is_table

_AXIS_REACH_EMS = 5


def find_tables(lines: Sequence[Run], rules: Rules) -> list[Table]:
    """Return the tables among `lines`, which are in reading order. No two share a word."""
    if not any(map(len, rules)) and not any(line.words[0].is_in_table for line in lines):
        return []
    phrases = split_into_phrases(lines)
    page = SearchSpace(phrases, rules, compute_font_size(lines))
    searches = (
        (Evidence.LATTICE, iter_lattices(page)),
        (Evidence.HORIZONTAL_RULES, iter_ruled_areas(page)),
        (Evidence.ALIGNMENT, iter_aligned_areas(page, phrases)),
    )
    tables = []
    for evidence, candidates in searches:
        for area, ruling in iter_interruptible(candidates, interval=1):
            members = page.select_phrases(area)
            page.claimed.update(members)
            if len(members) < MIN_CELL_COUNT:
                continue
            if _is_chart(page, table := build_table(members, ruling, area), area):
                page.taken.update(members if evidence is Evidence.LATTICE else ())
            elif is_table(table, evidence):
                tables.append(table)
                page.taken.update(members)
        page.claimed.clear()
    return tables


def _is_chart(page: SearchSpace, table: Table, area: Area) -> bool:
    surroundings = area.grow(_AXIS_REACH_EMS * page.em)._replace(right=area.right)
    rules = page.ruling.select(area.grow(page.em / 2))
    labels = set(page.select_phrases(surroundings)).difference(page.select_phrases(area))
    return (
        has_axis(labels, page.em)
        or has_bars(rules, page.em)
        or is_crossed_by_rules(table)
        or has_scattered_numbers(table)
    )
