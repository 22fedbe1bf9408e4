"""`FrameMap`: from the frames of a line's matrix to pixels of the original image."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ctc_core.results import Box

from ...document.geometry import (
    Indices,
    Quads,
    Transform,
    compute_bounding_boxes,
    get_corners,
    transform_points,
)
from .preprocessing import Placement


class FrameMap(NamedTuple):
    """`placement` maps frames into the crop, and `transform` maps the crop into the image."""

    frame_count: int
    placement: Placement
    transform: Transform | None
    glyph_width: float
    frame_boxes: Indices | None = None
    """[T, 4]: each frame's box in the image, where that is known as for a PDF file's own text."""

    @property
    def quad(self) -> Quads:
        return transform_points(get_corners(self.placement.region), self.transform)

    def compute_boxes(
        self, frame_ranges: Indices, texts: Sequence[str], image_size: tuple[int, int]
    ) -> list[Box]:
        """Return the box of each token, given its text and the [2, N] start and end frames.

        Networks mark a letter with one or two frames, so letters grow to the line's pitch: at most
        to `glyph_width` heights, and halfway to the next letter. Spaces take what remains.
        """
        if self.frame_boxes is not None:  # the space after the line is beyond the last frame
            return list(map(tuple, self.frame_boxes.take(frame_ranges[0], 0, mode="clip").tolist()))
        left, top, right, bottom = self.placement.region
        starts, ends = frame_ranges * self.placement.compute_frame_width(self.frame_count) + left
        is_space = [text.isspace() for text in texts]
        letters = np.flatnonzero(np.logical_not(is_space))
        if self.glyph_width and len(letters):
            start, end = starts[letters], ends[letters]
            width = self.glyph_width * (bottom - top)
            if len(letters) > 2:
                width = min(width, 1.25 * np.sort(np.diff(start + end))[len(letters) // 2] / 2)
            growth = np.maximum(width - (end - start), 0) / 2
            midpoints = np.concatenate(([left], (end[:-1] + start[1:]) / 2, [right]))
            starts[letters] = np.maximum(start - growth, midpoints[:-1])
            ends[letters] = np.minimum(end + growth, midpoints[1:])
            spaces = np.flatnonzero(is_space[1:-1]) + 1
            starts[spaces], ends[spaces] = ends[spaces - 1], starts[spaces + 1]
        boxes = np.full((len(texts), 4), (0.0, top, 0.0, bottom))
        boxes[:, 0] = starts.round().clip(left, right - 1)
        boxes[:, 2] = ends.round().clip(boxes[:, 0] + 1, right)
        if self.transform is not None:
            quads = transform_points(get_corners(boxes), self.transform)
            boxes = compute_bounding_boxes(quads).round().clip(0, image_size * 2)
        return list(map(tuple, boxes.astype(int).tolist()))
