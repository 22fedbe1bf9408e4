"""`analyze_layout`: from quads to blocks in reading order.

The quads of each direction are rectified, joined into lines, and stacked. The page is then cut at
the gutters between independent stacks, and each section's rows are divided into blocks.
"""

from collections.abc import Iterator
from itertools import accumulate, chain, pairwise
from typing import NamedTuple

import numpy as np

from ctc_core.interrupt import iter_interruptible

from ...document.geometry import Boxes, Indices, Quads, Segments, mirror_boxes
from .blocks import BlockKind, split_into_blocks
from .cells import Cells
from .directions import group_by_direction
from .lines import group_into_lines, merge_into_lines
from .phrases import flag_phrase_links, merge_phrases
from .reading_order import iter_sections
from .rectification import fit_page_frame, fit_rotation
from .rules import Rules


class Block(NamedTuple):
    """A paragraph, a heading, a table or the like. All its quads run in one direction."""

    indices: Indices
    """Of its quads in the input, in reading order."""
    rows: list[Quads]
    """From top to bottom, each from left to right. Close quads are merged into phrases.
    The lines of a cell that wraps follow each other in their row."""
    kind: BlockKind = BlockKind.TEXT
    cells: tuple[Cells, ...] = ()
    """For each row, `indices` divided at the row's rules, gutters and wide gaps."""


def analyze_layout(
    quads: Quads, rules: Segments, *, right_to_left: bool = False, is_flat: bool = False
) -> list[Block]:
    """Partition upright quads into blocks, in reading order. `right_to_left` orders columns.

    The blocks of the direction with the most text come first. `is_flat` says that the page has no
    perspective and that the quads' angles are exact, as in a PDF file's own text.
    """
    blocks = []
    for indices in group_by_direction(quads):
        frame = fit_rotation(quads[indices]) if is_flat else fit_page_frame(quads[indices], rules)
        boxes, rectified_rules = frame.project_quads(quads[indices]), frame.project_rules(rules)
        inputs = indices.tolist()
        for kind, rows in iter_interruptible(
            _iter_blocks(boxes, rectified_rules, right_to_left), interval=8
        ):
            members = [list(chain.from_iterable(row)) for row in rows]
            order = np.array(list(chain.from_iterable(members)))
            is_linked = flag_phrase_links(boxes[order[:-1]], boxes[order[1:]], rectified_rules)
            ordered_quads = quads[indices[order]]
            phrases = [
                merge_phrases(ordered_quads[start:stop], is_linked[start : stop - 1])
                for start, stop in pairwise(accumulate(map(len, members), initial=0))
            ]
            cells = tuple([[inputs[i] for i in cell] for cell in row] for row in rows)
            blocks.append(Block(indices[order], phrases, kind, cells))
    return blocks


def _iter_blocks(
    boxes: Boxes, rules: Rules, right_to_left: bool
) -> Iterator[tuple[BlockKind, list[Cells]]]:
    """Yield the kind and the rows of each block, given the rectified boxes of one direction."""
    members = group_into_lines(boxes, rules)
    lines = merge_into_lines(boxes, members)
    if right_to_left:
        sections = iter_sections(mirror_boxes(lines), rules.mirror())
    else:
        sections = iter_sections(lines, rules)
    for section in sections:
        for kind, rows in split_into_blocks(lines[section], rules):
            yield (
                kind,
                [
                    [[index for line in cell for index in members[section[line]]] for cell in row]
                    for row in rows
                ],
            )
