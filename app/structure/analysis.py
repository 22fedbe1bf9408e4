"""`build_blocks`: from a page's lines to its blocks, in reading order.

Tables take their words first. The other words form paragraphs, each of which then gets a type.
"""

from bisect import bisect
from collections import defaultdict
from collections.abc import Sequence
from itertools import groupby

import numpy as np
from PIL import Image

from ctc_core.results import Box

from ..document.features import PageFeatures
from ..document.geometry import are_in_quads, compute_bounding_boxes, merge_boxes
from ..document.results import UNREAD_PENALTY, Block, BlockType, Cell, Page
from .drop_caps import attach_drop_caps
from .elements import Area, Run, Word, split_into_lines
from .joining import LineJoiner
from .paragraphs import group_into_paragraphs
from .patterns import find_list_marker, is_caption
from .placement import LineLayout, PlacedText, place_words
from .roles import Paragraph, assign_roles
from .tables.cells import Table
from .tables.detection import find_tables
from .zones import find_body_font, split_into_zones

_ZONE_RANKS: dict[BlockType, int] = {"page_header": -1, "footnote": 1, "page_footer": 2}  # body: 0


def build_blocks(
    page: Page, layouts: Sequence[LineLayout], features: PageFeatures | None, image: Image.Image
) -> list[Block]:
    """Return the blocks of `page.lines`, for each of which `layouts` has an entry."""
    joiner, features = LineJoiner(page.text), features or PageFeatures(np.empty((0, 2, 2)))
    blocks, figures = list[Block](), defaultdict[int, list[Run]](list)
    for index, text in enumerate(place_words(page.lines, layouts, features, image)):
        lines = split_into_lines(text.words)
        tables = find_tables(lines, text.rules)
        if table_words := {word for table in tables for word in _get_words(table.lines)}:
            lines = split_into_lines(word for word in text.words if word not in table_words)
        blocks += (_build_table_block(page, table, text, joiner) for table in tables)
        if lines := _remove_figures(lines, figures):
            paragraphs = _build_paragraphs(lines, tables, None if index else text.page_area)
            blocks += (_build_text_block(page, paragraph, joiner) for paragraph in paragraphs)
    for lines in figures.values():
        content = "\n".join(line.text for line in lines)
        blocks.append(Block("figure", content, *_locate_lines(page, lines)))
    return sorted(blocks, key=lambda b: (_ZONE_RANKS.get(b.type, 0), b.lines[0], b.box[0]))


def _remove_figures(lines: Sequence[Run], figures: dict[int, list[Run]]) -> list[Run]:
    """Add the lines in each figure to `figures`, and return the others, with the captions."""
    others = []
    for line in lines:
        if (index := line.words[0].figure_index) < 0 or is_caption(line.text):
            others.append(line)
        else:
            figures[index].append(line)
    return others


def _build_paragraphs(
    lines: list[Run], tables: Sequence[Table], page: Area | None
) -> list[Paragraph]:
    """Group and classify `lines`. `page` is None for text beside the page's main direction."""
    if not page:
        return list(map(Paragraph, group_into_paragraphs(lines)))
    table_lines = [line for table in tables for line in table.lines]
    font = find_body_font(lines, table_lines)
    zones = split_into_zones(attach_drop_caps(lines), table_lines, font, page)
    table_starts = sorted(min(_get_words(table.lines)) for table in tables)
    paragraphs = [
        Paragraph(paragraph)
        for _, section in groupby(zones.body, lambda line: bisect(table_starts, line.words[-1]))
        for paragraph in group_into_paragraphs(list(section))
    ]
    assign_roles(paragraphs, font)
    for block_type, zone in zip(
        _ZONE_RANKS, (zones.header, zones.footnotes, zones.footer), strict=True
    ):
        paragraphs += (
            Paragraph(paragraph, block_type) for paragraph in group_into_paragraphs(zone)
        )
    return paragraphs


def _build_text_block(page: Page, paragraph: Paragraph, joiner: LineJoiner) -> Block:
    text = joiner.join_lines(line.text for line in paragraph.lines)
    block = Block(paragraph.type, text, *_locate_lines(page, paragraph.lines))
    if paragraph.level:
        block.level = paragraph.level
    if paragraph.type == "list_item":
        block.marker = find_list_marker(paragraph.text)
    return block


def _build_table_block(page: Page, table: Table, text: PlacedText, joiner: LineJoiner) -> Block:
    quads = text.restore_areas([cell.area for cell in table.cells])
    boxes = compute_bounding_boxes(quads).round().clip(0, (page.width, page.height) * 2).astype(int)
    unread_centers = np.reshape(page.unread, (-1, 4, 2)).mean(axis=1)
    rows, cells = [[""] * table.column_count for _ in range(table.row_count)], []
    for cell, quad, box in zip(table.cells, quads, boxes.tolist(), strict=True):
        words = [(word.line_index, word.word_index) for word in _get_words(cell.lines)]
        confidence = min((page.lines[i].words[j].confidence for i, j in words), default=1.0)
        if page.unread and are_in_quads(unread_centers, quad[None]).any():
            confidence *= UNREAD_PENALTY
        content = joiner.join_lines(line.text for line in cell.lines)
        row, column = cell.rows.start, cell.columns.start
        rows[row][column] = content
        spans = len(cell.rows), len(cell.columns)
        cells.append(Cell(content, row, column, *spans, tuple(box), confidence, words))
    box, line_indices = _locate_lines(page, table.lines)
    box = merge_boxes([box, *(cell.box for cell in cells)])
    block = Block("table", "\n".join(map("\t".join, rows)), box, line_indices)
    block.rows, block.cells = rows, cells
    return block


def _locate_lines(page: Page, lines: Sequence[Run]) -> tuple[Box, list[int]]:
    """Return the box around the words of `lines`, and their indices in `page.lines`."""
    words = _get_words(lines)
    boxes = [page.lines[word.line_index].words[word.word_index].box for word in words]
    return merge_boxes(filter(None, boxes)), sorted({word.line_index for word in words})


def _get_words(lines: Sequence[Run]) -> list[Word]:
    return [word for line in lines for word in line.words]
