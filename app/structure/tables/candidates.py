"""The areas that may be tables: grids, bands between horizontal rules, and aligned rows."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise, takewhile

from ..elements import Area, Run, compute_area, group_into_rows
from ..patterns import is_caption, is_source_note
from .extension import extend_area
from .ruling import Rule, Ruling
from .search_space import MAX_ROW_PITCH_EMS, SearchSpace, is_text_row

type Candidates = Iterator[tuple[Area, Ruling]]

_MIN_RULE_LENGTH_EMS = 6
_RULE_END_TOLERANCE_EMS = 1.5
_MAX_RULE_GROUP_COUNT = 200
_MAX_BAND_GAP_EMS = 5  # between the rules and the lines of a band
_MIN_HEADING_RATIO = 1.3  # to the size of the band's other text


def iter_lattices(page: SearchSpace) -> Candidates:
    """Yield the connected rules that divide their area, from the smallest to the largest."""
    grids = []
    for lattice in page.ruling.split_into_lattices(page.em):
        area = lattice.compute_area()
        inner = lattice.select(area.grow(-page.em / 2))
        if inner.horizontal and (inner.vertical or len(inner.horizontal) > 2):
            grids.append((area, lattice.vertical))
            page.claimed.update(page.select_phrases(area))
    for area, vertical in sorted(grids, key=lambda grid: grid[0].bottom - grid[0].top):
        area = extend_area(page, area)
        yield area, Ruling(page.ruling.select(area).horizontal, vertical)


def iter_ruled_areas(page: SearchSpace) -> Candidates:
    """Yield the areas between horizontal rules of one extent in which there is no prose."""
    for rules in _group_by_extent(page.ruling.horizontal, page.em):
        left, right = min(rule.start for rule in rules), max(rule.end for rule in rules)
        bands = [Area(left, a.position, right, b.position) for a, b in pairwise(rules)]
        for is_tabular, group in groupby(bands, lambda band: _is_tabular_band(page, band)):
            run = list(group)
            if not is_tabular or not (run := _trim_bands(page, run)):
                continue
            area = Area(left, run[0].top, right, run[-1].bottom)
            if _is_part_of_wider_table(page, area):
                continue
            if not _is_part_of_wider_table(page, area := extend_area(page, area)):
                yield area, page.ruling.select(area)


def iter_aligned_areas(page: SearchSpace, phrases: Sequence[Run]) -> Candidates:
    """Yield the parts of the layout's tables between their captions, prose and wide gaps."""
    blocks = defaultdict[tuple[int, int], list[Run]](list)
    for phrase in phrases:
        if (word := phrase.words[0]).is_in_table and phrase not in page.taken:
            blocks[word.block_index, word.figure_index].append(phrase)
    for members in blocks.values():
        for rows in _split_into_parts(page, members):
            while rows and len(rows[-1]) == 1:
                rows.pop()
            if len(rows) > 1:
                area = compute_area([phrase for row in rows for phrase in row]).grow(page.em / 10)
                yield (area := extend_area(page, area)), page.ruling.select(area)


def _split_into_parts(page: SearchSpace, phrases: Sequence[Run]) -> list[list[list[Run]]]:
    """Return runs of rows, each of which starts with several cells."""
    area = compute_area(phrases)
    parts: list[list[list[Run]]] = [[]]
    for row in group_into_rows(phrases):
        is_text = is_text_row(row, area)
        pitch = row[0].y - parts[-1][-1][0].y if parts[-1] else 0
        if (
            is_text
            or pitch > MAX_ROW_PITCH_EMS * row[0].size
            or page.has_page_rule(area, row[0].y - pitch, row[0].y)
        ):
            parts.append([])
        if not is_text and (parts[-1] or len(row) > 1):
            parts[-1].append(row)
    return parts


def _group_by_extent(rules: Sequence[Rule], em: float) -> list[list[Rule]]:
    """Group the long rules that start and end alike. The narrowest group comes first."""
    groups: list[list[Rule]] = []
    tolerance = _RULE_END_TOLERANCE_EMS * em
    for rule in rules:
        if rule.end - rule.start < _MIN_RULE_LENGTH_EMS * em:
            continue
        for group in groups:
            if max(abs(rule.start - group[0].start), abs(rule.end - group[0].end)) < tolerance:
                group.append(rule)
                break
        else:
            if len(groups) < _MAX_RULE_GROUP_COUNT:
                groups.append([rule])
    return sorted(groups, key=lambda group: group[0].end - group[0].start)


def _is_part_of_wider_table(page: SearchSpace, area: Area) -> bool:
    """Check whether the rules of `area` are those of only some columns."""
    tolerance, reach = _RULE_END_TOLERANCE_EMS * page.em, MAX_ROW_PITCH_EMS * page.em
    rules = page.ruling.select(area._replace(top=area.top - reach, bottom=area.bottom + reach))
    if any(
        abs(rule.end - area.right) < page.em / 2 and rule.start < area.left - tolerance
        for rule in rules.horizontal
    ):
        return True
    inside = {phrase.words[0].line_index for phrase in page.select_phrases(area)}
    sides = (
        area._replace(left=-math.inf, right=area.left),
        area._replace(left=area.right, right=math.inf),
    )
    outside = (phrase.words[0] for side in sides for phrase in page.select_phrases(side))
    shared = inside & {word.line_index for word in outside if word.figure_index < 0}
    return len(shared) > 0.6 * len(inside)


def _is_tabular_band(page: SearchSpace, band: Area) -> bool:
    if not page.taken.isdisjoint(page.select_phrases(band, include_taken=True)):
        return False
    rows = group_into_rows(phrases := page.select_phrases(band))
    if not rows:
        return band.bottom - band.top < MAX_ROW_PITCH_EMS * page.em
    text = compute_area(phrases)
    if min(text.left - band.left, band.right - text.right) < -_RULE_END_TOLERANCE_EMS * page.em:
        return False
    ys = [band.top, *(row[0].y for row in rows), band.bottom]
    if max(b - a for a, b in pairwise(ys)) > _MAX_BAND_GAP_EMS * page.em:
        return False
    if any(is_caption(row[0].text) or is_source_note(row[0].text) for row in rows):
        return False
    min_size = min(row[0].size for row in rows)
    if len(rows[0]) == 1 and rows[0][0].size > _MIN_HEADING_RATIO * min_size:
        return False
    text_count = sum(is_text_row(row, band) for row in rows)
    return not text_count or len(rows) == 1 or text_count < sum(len(row) > 1 for row in rows) / 4


def _trim_bands(page: SearchSpace, bands: list[Area]) -> list[Area]:
    """Remove the bands at both ends that have no cells, except the labelled rows of a form."""
    contents = list(map(page.select_rows, bands))
    indices = [index for index, rows in enumerate(contents) if any(row[1:] for row in rows)]
    if not indices:
        return []
    stop, middle = indices[-1] + 1, (bands[0].left + bands[0].right) / 2
    labels = list(
        takewhile(lambda rows: all(row[0].right < middle for row in rows), contents[stop:])
    )
    if sum(map(len, labels)) > 1 and (len(labels) > 1 or len(indices) == 1):
        stop += len(labels)
    return bands[indices[0] : stop]
