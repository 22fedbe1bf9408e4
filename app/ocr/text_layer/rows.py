"""Arranging a text layer's phrases and the quads to recognize in one reading order."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain, groupby
from typing import NamedTuple

import numpy as np

from ...document.geometry import Quads
from ..layout.analysis import analyze_layout
from ..layout.blocks import BlockKind
from ..recognition.emissions import Row
from .bidi import is_right_to_left
from .page_text import PageText
from .phrases import Phrases

type RecognizeRows = Callable[[Iterable[Quads]], Iterator[Row]]


class _PlannedRow(NamedTuple):
    block_index: int
    indices: list[int]
    """Of its quads, from left to right."""
    runs: list[tuple[bool, list[int]]]
    """The same in reading order, divided by whether they are recognized."""
    is_visual: bool
    """Whether its frames must run from left to right in every script."""


def iter_rows(
    text: PageText,
    detected: Quads,
    recognize_rows: RecognizeRows,
    *,
    needs_emissions: bool,
    has_visual_order_model: bool,
) -> Iterator[Row]:
    """Yield the rows of `text` and of the upright `detected` quads, in reading order.

    `recognize_rows` gets those quads and the rejected phrases, in runs that lie in one row each.
    Without `needs_emissions`, a row that is all the layer's may have a `result` and no `lines`.
    """
    phrases = text.phrases
    quads = np.concatenate((phrases.quads, detected))
    is_recognized = [*phrases.is_rejected.tolist(), *[True] * len(detected)]
    blocks = analyze_layout(
        quads, text.rules, right_to_left=is_right_to_left(phrases.text), is_flat=not len(detected)
    )

    def plan_row(block_index: int, cells: list[list[int]]) -> _PlannedRow:
        order = indices = list(chain.from_iterable(cells))
        own_text = "".join(phrases.get_text(i) for i in indices if not is_recognized[i])
        is_visual = has_visual_order_model and any(is_recognized[i] for i in indices)
        if not is_visual and is_right_to_left(own_text):
            order = [index for cell in reversed(cells) for index in _reverse_lines(cell, quads)]
        runs = [(key, list(run)) for key, run in groupby(order, is_recognized.__getitem__)]
        return _PlannedRow(block_index, indices, runs, is_visual)

    plans = [plan_row(index, cells) for index, block in enumerate(blocks) for cells in block.cells]
    recognized = recognize_rows(quads[run] for plan in plans for key, run in plan.runs if key)
    for plan in plans:
        row = _build_row(plan, phrases, quads, recognized, needs_emissions)
        is_in_table = blocks[plan.block_index].kind is BlockKind.TABLE
        yield row._replace(
            block_index=plan.block_index, is_in_table=is_in_table, features=text.features
        )


def _build_row(
    plan: _PlannedRow,
    phrases: Phrases,
    quads: Quads,
    recognized: Iterator[Row],
    needs_emissions: bool,
) -> Row:
    """Take a row from `recognized` for each such run of `plan`, and join it with the phrases."""
    if len(plan.runs) == 1:
        if plan.runs[0][0]:
            return next(recognized)
        if not needs_emissions and (row := phrases.build_finished_row(plan.indices)):
            return row
    lines, unread, unread_indices = [], [], set[int]()
    for is_recognized, run in plan.runs:
        if is_recognized:
            lines += (part := next(recognized)).lines
            unread += part.unread
            unread_indices.update(() if part.lines else run)
        else:
            lines += [phrases.build_line(index, visual_order=plan.is_visual) for index in run]
    read_quads = quads[[index for index in plan.indices if index not in unread_indices]]
    return Row(lines, unread, phrases.compute_row_quad(read_quads))


def _reverse_lines(cell: list[int], quads: Quads) -> list[int]:
    """Reverse the indices in each line of a cell that may wrap."""
    direction = quads[cell[0], 1] - quads[cell[0], 0]
    is_wrap = (quads[cell[1:], 0] - quads[cell[:-1]].mean(axis=1)) @ direction < 0
    lines = np.split(np.array(cell), np.flatnonzero(is_wrap) + 1)
    return [index for line in lines for index in line[::-1].tolist()]
