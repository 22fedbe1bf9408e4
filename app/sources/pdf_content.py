"""An inventory of what a PDF page draws. All lengths are in the page's user space units."""

import ctypes
import math
from dataclasses import dataclass, field
from typing import NamedTuple

import pypdfium2 as pdfium
from pypdfium2 import raw

from .pdf_objects import PageObject, is_visible_text, iter_objects

_MIN_OUTLINE_SEGMENTS = 9  # more than a rectangle or a rule has
_MAX_TYPE3_FONT_SIZE = 6  # such a font may have a nominal size of 1 or less, and scale itself


class PlacedImage(NamedTuple):
    pixel_count: int
    area: float
    pixels_per_unit: float  # along the axis with the higher resolution


@dataclass
class PageInventory:
    """`has_outlines` is true if paths may form text, whose size is then unknown."""

    font_sizes: list[float] = field(default_factory=list)
    images: list[PlacedImage] = field(default_factory=list)
    has_outlines: bool = False


def inspect_page(page: pdfium.PdfPage) -> PageInventory:
    """List the visible text and the images of `page`, including those in Form XObjects."""
    content = PageInventory()
    for item in iter_objects(page, pdfium.PdfMatrix()):
        if item.type == raw.FPDF_PAGEOBJ_PATH and not content.has_outlines:
            content.has_outlines = raw.FPDFPath_CountSegments(item.handle) >= _MIN_OUTLINE_SEGMENTS
        elif item.type == raw.FPDF_PAGEOBJ_TEXT:
            if font_size := _measure_font_size(item):
                content.font_sizes.append(font_size)
        elif item.type == raw.FPDF_PAGEOBJ_IMAGE:
            content.images.append(_measure_image(item))
    return content


def _measure_font_size(text: PageObject) -> float:
    """Return the size of a text object's font on the page, or 0 if the object draws nothing."""
    handle, _, to_page = text
    if not is_visible_text(handle):
        return 0
    raw.FPDFTextObj_GetFontSize(handle, nominal_size := ctypes.c_float())
    matrix = text.get_matrix()
    font_size = abs(nominal_size.value) * math.hypot(matrix.c, matrix.d)
    if font_size >= _MAX_TYPE3_FONT_SIZE:
        return font_size
    raw.FPDFPageObj_GetRotatedBounds(handle, quad := raw.FS_QUADPOINTSF())
    height = math.dist(to_page.on_point(quad.x1, quad.y1), to_page.on_point(quad.x4, quad.y4))
    return max(font_size, height) if height > 0 else 0


def _measure_image(image: PageObject) -> PlacedImage:
    (width, height), matrix = image.get_pixel_size(), image.get_matrix()
    area = abs(matrix.a * matrix.d - matrix.b * matrix.c)
    pixels_per_unit = area and max(
        width / math.hypot(matrix.a, matrix.b), height / math.hypot(matrix.c, matrix.d)
    )
    return PlacedImage(width * height, area, pixels_per_unit)
