"""What a page draws besides text: rules, and graphics that may show text of their own."""

import ctypes
import math
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pypdfium2 as pdfium
from pypdfium2 import raw

from ...document.geometry import Boxes, Flags, Floats, Segments
from ...imaging.crop import Pixels
from ..pdf_objects import PageObject

type _Point = tuple[float, float]
type _Rule = tuple[float, float, float, float, float]  # both ends, and the thickness

_MAX_RULE_THICKNESS_EMS, _MIN_RULE_LENGTH_EMS = 0.35, 0.6
_MAX_SKEW_PIXELS = 0.75
_MAX_PATH_SEGMENTS, _MAX_CURVED_PATH_SEGMENTS = 5000, 40  # the latter allows rounded corners
_MAX_PAGE_SEGMENTS = 100_000
_MAX_RULE_PIXELS = 4  # dvips draws each rule as an image of one pixel
_MAX_SPECK_COUNT = 1000  # more small rectangles may be the pixels of an image
_MIN_RULE_CONTRAST_LEVELS, _MIN_VISIBLE_RULE_RATIO = 4, 0.45
_SAMPLES_ALONG, _SAMPLES_ACROSS = np.linspace(0.04, 0.96, 23), np.linspace(-1, 1, 5)


class Graphics(NamedTuple):
    rules: Floats
    """[N, 5]: both ends and the thickness of each straight edge, whether it shows or not."""
    is_complex: Flags
    """For each object: whether it is more than rules and plain rectangles."""


def inspect_graphics(
    page: pdfium.PdfPage, objects: Sequence[PageObject], em_size: float
) -> Graphics:
    """Inspect paths, images and shadings. `em_size` is that of the page's text, in pixels."""
    rules, is_complex = list[_Rule](), np.ones(len(objects), bool)
    remaining_segments, speck_count = _MAX_PAGE_SEGMENTS, 0
    for index, item in enumerate(objects):
        if (
            item.type == raw.FPDF_PAGEOBJ_IMAGE
            and math.prod(item.get_pixel_size()) <= _MAX_RULE_PIXELS
        ):
            edge = item.get_matrix().on_point(0, 0), item.get_matrix().on_point(1, 1)
            rules += _iter_rectangle_rules([edge], em_size)
            is_complex[index] = False
        if item.type != raw.FPDF_PAGEOBJ_PATH:
            continue
        segment_count = raw.FPDFPath_CountSegments(item.handle)
        if segment_count > min(_MAX_PATH_SEGMENTS, remaining_segments):
            continue
        remaining_segments -= segment_count
        if not (subpaths := _read_subpaths(item, segment_count)):
            continue
        fill_mode, is_stroked = ctypes.c_int(), ctypes.c_int()
        raw.FPDFPath_GetDrawMode(item.handle, fill_mode, is_stroked)
        is_plain = not (fill_mode.value and _has_pattern_fill(page, item))
        for edges in subpaths:
            straight = [edge for edge in edges if edge and _is_axis_aligned(*edge)]
            is_rectangle = len(straight) == len(edges) <= 5
            is_plain &= is_rectangle if fill_mode.value else len(straight) == len(edges)
            if fill_mode.value and is_rectangle and edges:
                found = list(_iter_rectangle_rules(straight, em_size))
            else:
                found = [(*start, *end, 1.0) for start, end in straight]
            speck_count += not found
            rules += found
        is_complex[index] = not is_plain or speck_count > _MAX_SPECK_COUNT
    array = np.reshape(rules, (-1, 5))
    is_long = abs(array[:, 2:4] - array[:, :2]).max(axis=1) >= _MIN_RULE_LENGTH_EMS * em_size
    return Graphics(array[is_long], is_complex)


def select_visible_rules(rules: Floats, image: Pixels, size: tuple[int, int]) -> Segments:
    """Return the `rules` across which `image`, which shows a page of `size` pixels, changes."""
    starts, ends, reaches = rules[:, None, :2], rules[:, None, 2:4], rules[:, 4] / 2 + 2.5
    is_vertical = abs(rules[:, 3] - rules[:, 1]) > abs(rules[:, 2] - rules[:, 0])
    normals = np.column_stack((is_vertical, ~is_vertical)) * reaches[:, None]
    centers = starts + (ends - starts) * _SAMPLES_ALONG[:, None]
    points = centers + (_SAMPLES_ACROSS[:, None, None] * normals)[:, :, None]
    points *= np.divide(image.shape[::-1], size)
    x, y = np.moveaxis(points.clip(0, np.subtract(image.shape[::-1], 1)).astype(int), -1, 0)
    has_contrast = np.ptp(image[y, x], axis=0) >= _MIN_RULE_CONTRAST_LEVELS
    return rules[has_contrast.mean(axis=1) >= _MIN_VISIBLE_RULE_RATIO, :4].reshape(-1, 2, 2)


def read_annotation_boxes(page: pdfium.PdfPage, to_pixels: pdfium.PdfMatrix) -> Boxes:
    """Return the boxes of the annotations and form fields that may draw something."""
    boxes = []
    for index in range(raw.FPDFPage_GetAnnotCount(page)):
        annotation = raw.FPDFPage_GetAnnot(page, index)
        is_link = raw.FPDFAnnot_GetSubtype(annotation) == raw.FPDF_ANNOT_LINK
        is_hidden = raw.FPDFAnnot_GetFlags(annotation) & raw.FPDF_ANNOT_FLAG_HIDDEN
        if not is_hidden and (not is_link or raw.FPDFAnnot_HasKey(annotation, b"AP")):
            raw.FPDFAnnot_GetRect(annotation, rect := raw.FS_RECTF())
            boxes.append(to_pixels.on_rect(rect.left, rect.bottom, rect.right, rect.top))
        raw.FPDFPage_CloseAnnot(annotation)
    return np.reshape(boxes, (-1, 4))


def _read_subpaths(path: PageObject, count: int) -> list[list[tuple[_Point, _Point] | None]]:
    """Return the edges of each subpath, with None for a curve. A long curved path has none."""
    subpaths: list[list[tuple[_Point, _Point] | None]] = []
    matrix, x, y, point = path.get_matrix(), ctypes.c_float(), ctypes.c_float(), (0.0, 0.0)
    for index in range(count):
        segment = raw.FPDFPath_GetPathSegment(path.handle, index)
        raw.FPDFPathSegment_GetPoint(segment, x, y)
        previous, point = point, matrix.on_point(x.value, y.value)
        segment_type = raw.FPDFPathSegment_GetType(segment)
        if segment_type == raw.FPDF_SEGMENT_MOVETO or not subpaths:
            subpaths.append([])
        elif segment_type == raw.FPDF_SEGMENT_LINETO:
            subpaths[-1].append((previous, point))
        elif count <= _MAX_CURVED_PATH_SEGMENTS:
            subpaths[-1].append(None)
        else:
            return []
    return subpaths


def _has_pattern_fill(page: pdfium.PdfPage, path: PageObject) -> bool:
    """Check for a tiling pattern, whose cell may hold an image or text."""
    if bitmap := raw.FPDFPageObj_GetRenderedFillPattern(page.pdf, path.handle):
        raw.FPDFBitmap_Destroy(bitmap)
    return bool(bitmap)


def _is_axis_aligned(start: _Point, end: _Point) -> bool:
    return min(abs(end[0] - start[0]), abs(end[1] - start[1])) <= _MAX_SKEW_PIXELS


def _iter_rectangle_rules(edges: list[tuple[_Point, _Point]], em_size: float) -> Iterator[_Rule]:
    """Yield the center line of a thin filled rectangle, or else its four edges."""
    xs, ys = zip(*(point for edge in edges for point in edge), strict=True)
    left, top, right, bottom = min(xs), min(ys), max(xs), max(ys)
    width, height = right - left, bottom - top
    if max(width, height) < _MIN_RULE_LENGTH_EMS * em_size:
        return
    if min(width, height) > _MAX_RULE_THICKNESS_EMS * em_size:
        corners = (left, top), (right, top), (right, bottom), (left, bottom), (left, top)
        yield from ((*start, *end, 0.0) for start, end in pairwise(corners))
    elif width > height:
        yield left, top + height / 2, right, top + height / 2, height
    else:
        yield left + width / 2, top, left + width / 2, bottom, width
