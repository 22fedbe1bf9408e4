"""The hits of `find` that cross a line break in a document, whose rows are decoded one by one."""

import sys
from bisect import bisect_right
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import ctc_core as ctc
from ctc_core.results import Box, Hit

from ..ocr.pipeline import ImageEmissions
from ..ocr.recognition.concatenation import ConcatenatedEmissions
from ..ocr.recognition.emissions import Row
from ..ocr.recognition.merged_model import select_model
from ..runtime.context import RequestContext
from .boxes import add_boxes
from .decoding import prepare_model_matrix
from .lookalikes import apply_field_lookalike_default
from .options import Options
from .resources import Resources

_MAX_WINDOW_CELLS = 8 << 20  # frames x classes, from which the collected rows are searched
_OVERLAP_CHARACTER_COUNT = 64  # that are searched again with the next rows


class _WindowRow(NamedTuple):
    row: Row
    line_index: int
    hits: Mapping[str, list[Hit]]
    """Those within the row."""


class WrappedHitFinder:
    """Searches a window of consecutive rows of one text block, so that memory stays bounded.

    A hit within one row has precedence over a wrapped one that overlaps it. The frames of a wrapped
    hit count from the start of its first row, with one frame for each line break.
    """

    def __init__(
        self,
        resources: Resources,
        options: Options,
        image_size: tuple[int, int],
        context: RequestContext,
    ) -> None:
        self._resources, self._image_size, self._context = resources, image_size, context
        self._options = apply_field_lookalike_default(
            Options.model_validate({"find": options.find, "decoder": "greedy"})
        )
        self._window: list[_WindowRow] = []
        self._searched_row_count = 0  # at the window's start
        self._hits: dict[str, list[Hit]] = {name: [] for name in options.find or ()}
        self._ends = dict.fromkeys(self._hits, (0, 0))  # the line and frame after the last hit

    def add_row(self, row: Row, line_index: int, hits: Mapping[str, list[Hit]]) -> None:
        """Take the page's next row, its index in the page's lines, and the hits within it."""
        if self._window and row.block_index != self._window[-1].row.block_index:
            self._close_window()
        if row.is_in_table or row.unread or not row.lines:
            self._close_window()
            return
        self._window.append(_WindowRow(row, line_index, hits))
        lines = [line for item in self._window for line in item.row.lines]
        class_count = max(len(line.model.alphabet) for line in lines)
        if sum(len(line.matrix) for line in lines) * class_count > _MAX_WINDOW_CELLS:
            self._search_window()
            self._keep_overlap()

    def finish(self) -> dict[str, list[Hit]]:
        """Search the remaining rows, and return the wrapped hits of each name in reading order."""
        self._close_window()
        return self._hits

    def _close_window(self) -> None:
        self._search_window()
        self._window, self._searched_row_count = [], 0

    def _keep_overlap(self) -> None:
        count = character_count = 0
        while count < len(self._window) and character_count < _OVERLAP_CHARACTER_COUNT:
            count += 1
            character_count += sum(len(line.text) + 1 for line in self._window[-count].row.lines)
        self._window, self._searched_row_count = self._window[-count:], count

    def _search_window(self) -> None:
        if len(self._window) <= max(self._searched_row_count, 1):
            return
        rows = [item.row for item in self._window]
        model = select_model(rows)
        assert model
        concatenated = ConcatenatedEmissions(model, rows, sys.maxsize)
        prepared = prepare_model_matrix(self._resources, model, self._options, concatenated.matrix)
        reading = ctc.decode_input(prepared.decoder_input, self._options)
        starts = [span.start for span in concatenated.rows]

        def get_row_index(frame: int) -> int:
            return bisect_right(starts, frame) - 1

        reading.found = {
            name: [
                hit
                for hit in hits
                if get_row_index(hit.start) < get_row_index(hit.end - 1) >= self._searched_row_count
            ]
            for name, hits in (reading.found or {}).items()
        }
        if any(reading.found.values()):
            add_boxes(reading, ImageEmissions(model, concatenated, self._image_size))
        for name, hits in reading.found.items():
            for hit in hits:
                tokens = (t for t in reading.tokens or () if hit.start <= t.start < hit.end)
                if not any(
                    _contains_center(other.box, token.box)
                    for token in tokens
                    for other in self._window[get_row_index(token.start)].hits.get(name, ())
                ):
                    self._add_hit(name, hit, starts)
        self._context.record_stage_time("loss")

    def _add_hit(self, name: str, hit: Hit, row_starts: Sequence[int]) -> None:
        """Record a hit with frames in the window. It replaces a part of it that ended a window."""
        first, last = (bisect_right(row_starts, frame) - 1 for frame in (hit.start, hit.end - 1))
        end = self._window[last].line_index, hit.end - row_starts[last]
        hit.line = self._window[first].line_index
        for span in (hit, *filter(None, (hit.groups or {}).values())):
            span.start, span.end = (max(t - row_starts[first], 0) for t in (span.start, span.end))
        hits = self._hits[name]
        if hits and (hits[-1].line, hits[-1].start) == (hit.line, hit.start):
            hits.pop()
        elif (hit.line, hit.start) < self._ends[name]:
            return
        hits.append(hit)
        self._ends[name] = end


def _contains_center(box: Box | None, other: Box | None) -> bool:
    assert box and other
    x, y = (other[0] + other[2]) / 2, (other[1] + other[3]) / 2
    return box[0] <= x <= box[2] and box[1] <= y <= box[3]
