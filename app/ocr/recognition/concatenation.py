"""`ConcatenatedEmissions`: rows of text as one matrix, with a space frame between lines."""

from bisect import bisect_left
from collections import deque
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ctc_core.results import Box

from ...document.geometry import Quads
from ...errors import check_limit
from ...inference.backend import Tensor
from .emissions import Row
from .frame_map import FrameMap
from .merged_model import convert_matrix
from .model_info import ModelInfo


class RowSpan(NamedTuple):
    """A row's frames [start, end), its quad, and whether a part of it is unread."""

    start: int
    end: int
    quad: Quads
    has_unread: bool
    model_name: str
    """`model`'s, unless one other model read the whole row."""
    is_text_layer: bool
    """Whether all of it is a PDF file's own text."""


class ConcatenatedEmissions:
    def __init__(self, model: ModelInfo, rows: Iterable[Row], max_cells: int) -> None:
        """`model` must have the tokens of all lines. `max_cells` bounds frames x classes."""
        self.rows: list[RowSpan] = []
        self.unread: list[Quads] = []
        self._frame_maps: list[FrameMap] = []
        self._line_starts: list[int] = []
        matrices, frame_count = deque[Tensor](), 0
        for row in rows:
            self.unread += row.unread
            row_start = frame_count
            for line in row.lines:
                self._frame_maps.append(line.frame_map)
                self._line_starts.append(frame_count)
                matrices.append(convert_matrix(line, model))
                frame_count += len(line.matrix) + 1
            if row.lines:
                names = {line.model.name for line in row.lines}
                name = names.pop() if len(names) == 1 else model.name
                is_text_layer = all(line.model.is_text_layer for line in row.lines)
                end, has_unread = frame_count - 1, bool(row.unread)
                self.rows.append(RowSpan(row_start, end, row.quad, has_unread, name, is_text_layer))
            _check_cell_count(frame_count, model, max_cells)
        self.line_count = len(matrices)
        self.matrix = _concatenate_matrices(model, matrices, frame_count - 1)

    def compute_boxes(
        self,
        starts: Sequence[int],
        ends: Sequence[int],
        texts: Sequence[str],
        image_size: tuple[int, int],
    ) -> list[Box]:
        """Return the box of each token, given its frames and its text. `starts` must ascend."""
        splits = [*(bisect_left(starts, start) for start in self._line_starts), len(starts)]
        boxes = []
        lines = zip(self._frame_maps, self._line_starts, pairwise(splits), strict=True)
        for frame_map, offset, (first, stop) in lines:
            if first < stop:
                frame_ranges = np.subtract((starts[first:stop], ends[first:stop]), offset)
                boxes += frame_map.compute_boxes(frame_ranges, texts[first:stop], image_size)
        return boxes or [(0, 0, *image_size)] * len(starts)


def collect_rows(rows: Iterable[Row], model: ModelInfo, max_cells: int) -> list[Row]:
    """Return `rows` as a list. Stop with an error once `model`'s matrix would pass `max_cells`."""
    collected, frame_count = [], 0
    for row in rows:
        collected.append(row)
        frame_count += sum(len(line.matrix) + 1 for line in row.lines)
        _check_cell_count(frame_count, model, max_cells)
    return collected


def _check_cell_count(frame_count: int, model: ModelInfo, max_cells: int) -> None:
    check_limit(
        max_cells,
        frame_count * len(model.alphabet),
        "values in the image's matrix",
        "max_picture_cells",
        hint="Use /v1/document, which decodes line by line.",
    )


def _concatenate_matrices(model: ModelInfo, matrices: deque[Tensor], frame_count: int) -> Tensor:
    """Consume `matrices`, each of which is freed once copied: a page's take hundreds of MB."""
    if not matrices:
        return model.space_corrector.build_certain_frame(is_space=False)[None]
    if len(matrices) == 1:
        return matrices.pop()
    result = np.empty((frame_count, len(model.alphabet)), matrices[0].dtype)
    separator, start = model.space_corrector.build_certain_frame(is_space=True), 0
    while matrices:
        end = start + len(matrices[0])
        result[start:end], result[end : end + 1] = matrices.popleft(), separator
        start = end + 1
    return result
