"""PP-OCR's detectors, which segment the shrunken core of each line (DBNet; Liao et al., 2020)."""

from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any, Self

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from ctc_core.interrupt import iter_interruptible
from ctc_core.results import Box

from ...document.geometry import Boxes, Quads
from ...errors import InferenceError, RequestError, StartupError
from ...imaging.connected_components import rasterize_boxes
from ...imaging.crop import Pixels
from ...imaging.warp import resize_region
from ...inference.backend import InferenceBackend, OnnxBackend
from ...inference.provider import Provider
from ...runtime.context import RequestContext

type Tile = tuple[slice, ...]  # rows and columns

TARGET_GLYPH_PIXELS = 8  # 10 takes 1.5 times as long, and 7 loses lines
_PIXEL_THRESHOLD, _BOX_THRESHOLD = 0.2, 0.45  # as in PaddleOCR
_UNCLIP_RATIO = 1.2  # times area over perimeter, on each side; PaddleOCR uses 1.4
_END_UNCLIP_FRACTION = 0.75  # more would include the border of a table cell
_UPSAMPLING = 2  # cores are a few pixels high, so their edges are found between pixels
_STRIDE = 32
_TILE_SIZE, _TILE_OVERLAP = 640, _STRIDE // 2
_MEAN, _STD = np.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], np.float32)[..., None, None]


class NeuralDetector:
    def __init__(self, backend: InferenceBackend) -> None:
        """`backend` maps [3, H, W] to [1, H, W] probabilities."""
        self._backend = backend

    @classmethod
    def load(cls, graph_path: Path, provider: Provider) -> Self:
        from ...inference.denormals import flush_tiny_weights  # imports onnx, which takes 0.3 s

        session = provider.create_session(graph_path, flush_tiny_weights(graph_path))
        detector = cls(OnnxBackend(session, session.output_names[0]))
        try:
            shape = detector._segment(np.zeros((64, 96, 3), np.uint8), RequestContext()).shape
        except RequestError, InferenceError, ValueError:
            shape = ()
        if shape != (64, 96):
            raise StartupError(
                f"{graph_path} is no PP-OCR detector: it must map [N, 3, H, W] to [N, 1, H, W]."
            )
        return detector

    def find_lines(
        self,
        image: Image.Image,
        box: Box,
        glyph_size: float,
        glyphs: Boxes,
        context: RequestContext,
    ) -> Quads:
        """Return quads along the lines in `box`, in any orientation. Only `glyphs` are covered."""
        scale = min(TARGET_GLYPH_PIXELS / glyph_size, 2)
        pixels = resize_region(image, box, scale, "RGB")
        height, width = pixels.shape[:2]
        cores = np.zeros((height + -height % _STRIDE, width + -width % _STRIDE), np.float32)
        bottom, right = np.subtract(cores.shape, (height, width)) + _TILE_OVERLAP
        padded = cv2.copyMakeBorder(
            pixels, _TILE_OVERLAP, bottom, _TILE_OVERLAP, right, cv2.BORDER_REPLICATE
        )

        def segment_tile(tile: Tile, context: RequestContext) -> None:
            window = tuple(slice(side.start, side.stop + 2 * _TILE_OVERLAP) for side in tile)
            interior = slice(_TILE_OVERLAP, -_TILE_OVERLAP)
            cores[tile] = self._segment(padded[window], context)[interior, interior]
            context.record_stage_time("detect")

        glyphs = (glyphs - box[:2] * 2) * scale
        list(context.map(segment_tile, _iter_tiles(glyphs, cores.shape)))
        return np.asarray(_unclip_cores(cores[:height, :width]) / scale + box[:2])

    def _segment(self, pixels: Pixels, context: RequestContext) -> NDArray[np.float32]:
        """Return the probability that each pixel is in the core of a line."""
        tensor = pixels.transpose(2, 0, 1)[::-1].astype(np.float32, order="C")
        tensor *= 1 / (255 * _STD)
        tensor -= _MEAN / _STD
        return self._backend.run_batch([tensor], context)[0].squeeze(0)


def _iter_tiles(glyphs: Boxes, shape: tuple[int, ...]) -> Iterator[Tile]:
    """Yield tiles, in whole strides, that cover the glyphs and skip plain background."""
    glyphs = glyphs[(glyphs[:, 2:] - glyphs[:, :2]).max(axis=1) > TARGET_GLYPH_PIXELS / 3]
    grown = (glyphs + TARGET_GLYPH_PIXELS * np.array([-1, -1, 1, 1])) / _STRIDE
    cells = np.hstack((np.floor(grown[:, :2]), np.ceil(grown[:, 2:])))
    mask = rasterize_boxes(cells, (shape[0] // _STRIDE, shape[1] // _STRIDE))
    for rows in _iter_spans(mask.any(axis=1)):
        for columns in _iter_spans(mask[rows].any(axis=0)):
            used_rows = rows.start + np.flatnonzero(mask[rows, columns].any(axis=1))
            edges = (used_rows[0], used_rows[-1] + 1), (columns.start, columns.stop)
            yield tuple(slice(int(start) * _STRIDE, int(stop) * _STRIDE) for start, stop in edges)


def _iter_spans(has_foreground: Any) -> Iterator[slice]:
    """Yield each run of cells in equal parts of at most a tile. Short gaps do not end a run."""
    cells = np.flatnonzero(has_foreground)
    for run in np.split(cells, np.flatnonzero(np.diff(cells) > 3) + 1) if len(cells) else ():
        start, stop = run[0], run[-1] + 1
        edges = np.linspace(start, stop, -((start - stop) * _STRIDE // _TILE_SIZE) + 1).round()
        yield from (slice(int(a), int(b)) for a, b in pairwise(edges))


def _unclip_cores(cores: NDArray[np.float32]) -> Quads:
    """Return the rectangle around each core, grown back to the size of its line."""
    upsampled = cv2.resize(cores, None, fx=_UPSAMPLING, fy=_UPSAMPLING)
    mask = (upsampled > _PIXEL_THRESHOLD).view(np.uint8)
    quads = []
    contours, _ = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    for contour in iter_interruptible(contours):
        left, top, width, height = cv2.boundingRect(contour)
        window = np.s_[top : top + height, left : left + width]
        (x, y), extent, angle = cv2.minAreaRect(contour)
        sides, score = np.add(extent, 1), cv2.mean(upsampled[window], mask[window])[0]
        if sides.min() < 2 * _UPSAMPLING or score < _BOX_THRESHOLD:
            continue
        growth = _UNCLIP_RATIO * sides.prod() / sides.sum()
        sides += growth * np.where(sides > 1.5 * sides.min(), _END_UNCLIP_FRACTION, 1)
        quads.append(cv2.boxPoints(((x + 0.5, y + 0.5), sides.tolist(), angle)))
    return np.reshape(np.divide(quads, _UPSAMPLING, dtype=float), (-1, 4, 2))
