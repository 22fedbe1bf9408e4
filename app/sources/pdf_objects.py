"""The objects that a PDF page draws, including those in Form XObjects."""

import ctypes
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pypdfium2 as pdfium
from pypdfium2 import raw

from ..document.geometry import Boxes, compute_bounding_boxes, get_corners

_INVISIBLE_TEXT_MODES = (raw.FPDF_TEXTRENDERMODE_INVISIBLE, raw.FPDF_TEXTRENDERMODE_CLIP)


class PageObject(NamedTuple):
    """`to_target` maps the space of the enclosing page or form to the caller's target space."""

    handle: Any
    type: int
    to_target: pdfium.PdfMatrix

    def get_matrix(self) -> pdfium.PdfMatrix:
        """Return the transform from the object's own space to the target space."""
        raw.FPDFPageObj_GetMatrix(self.handle, matrix := raw.FS_MATRIX())
        return pdfium.PdfMatrix.from_raw(matrix).multiply(self.to_target)

    def get_pixel_size(self) -> tuple[int, int]:
        """Return an image's width and height."""
        width, height = ctypes.c_uint(), ctypes.c_uint()
        raw.FPDFImageObj_GetImagePixelSize(self.handle, width, height)
        return width.value, height.value

    def get_local_bounds(self) -> list[float]:
        """Return the minimum x and y and the maximum x and y, in the enclosing page or form."""
        bounds = [ctypes.c_float() for _ in range(4)]
        raw.FPDFPageObj_GetBounds(self.handle, *bounds)
        return [bound.value for bound in bounds]


def iter_objects(page: pdfium.PdfPage, to_target: pdfium.PdfMatrix) -> Iterator[PageObject]:
    """Yield the objects in drawing order, each form before its own objects."""
    count = raw.FPDFPage_CountObjects(page)
    return _iter_nested((raw.FPDFPage_GetObject(page, index) for index in range(count)), to_target)


def read_boxes(objects: Sequence[PageObject]) -> Boxes:
    """Return the box around each of `objects`, in the target space."""
    corners = get_corners(np.reshape([item.get_local_bounds() for item in objects], (-1, 4)))
    matrices = np.reshape([item.to_target.get() for item in objects], (-1, 3, 2))
    return np.nan_to_num(compute_bounding_boxes(corners @ matrices[:, :2] + matrices[:, 2:]))


def is_visible_text(handle: Any) -> bool:
    """Check whether a text object's render mode paints its glyphs."""
    return raw.FPDFTextObj_GetTextRenderMode(handle) not in _INVISIBLE_TEXT_MODES


def set_active(objects: Iterable[PageObject], is_active: bool) -> None:
    """Include `objects` in the loaded page's rendering and text, or exclude them."""
    for page_object in objects:
        raw.FPDFPageObj_SetIsActive(page_object.handle, is_active)


def _iter_nested(handles: Iterator[Any], to_target: pdfium.PdfMatrix) -> Iterator[PageObject]:
    """PDFium limits the depth to which Form XObjects nest."""
    for handle in handles:
        yield (page_object := PageObject(handle, raw.FPDFPageObj_GetType(handle), to_target))
        if page_object.type == raw.FPDF_PAGEOBJ_FORM:
            count = raw.FPDFFormObj_CountObjects(handle)
            children = (raw.FPDFFormObj_GetObject(handle, index) for index in range(count))
            yield from _iter_nested(children, page_object.get_matrix())
