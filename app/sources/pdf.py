"""Rendering of PDF pages. PDFium is not thread-safe, so this runs only in a child process."""

import io
import math
import re
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from typing import NamedTuple

import pypdfium2 as pdfium
from PIL import Image

from ..errors import MalformedInputError, RequestError, check_limit
from .file_formats import find_pdf_header
from .pdf_annotations import draw_free_text
from .pdf_content import inspect_page
from .pdf_fonts import check_cjk_fonts
from .pdf_objects import iter_objects, set_active
from .pdf_resolution import POINTS_PER_INCH, select_dpi
from .pdf_scanner import may_have_user_unit
from .pdf_text.extraction import extract_text_layer
from .pdf_text.fonts import FontRegistry

_USER_UNIT = re.compile(rb"/UserUnit\s+(\d{1,9}\.?\d*|\.\d+)")


class _RenderPlan(NamedTuple):
    dpi: float
    pixels_per_unit: float
    pixel_count: int  # of the rendered page or of its embedded images, if greater


class PdfReader:
    def __init__(self, data: bytes, max_pixels: int, password: str | None = None) -> None:
        self._document = open_document(data[find_pdf_header(data) :], password)
        self._document.init_forms()  # required to render the values of form fields
        self._max_pixels = max_pixels
        self._may_have_user_unit = may_have_user_unit(data)
        self._plans: dict[int, _RenderPlan] = {}
        self._fonts = FontRegistry(self._document)

    def count_pages(self) -> int:
        return len(self._document)

    def count_pixels(self, index: int) -> int:
        """Return the pixel count of the rendered page or of its embedded images, if greater."""
        with self._open_page(index) as (_, plan):
            return plan.pixel_count

    def render_page(self, index: int, omitted_indices: Sequence[int] = ()) -> Image.Image:
        """Render a page, and store its resolution in `info["rendered_dpi"]`.

        The objects with `omitted_indices`, which come from a `TextLayer`, are not drawn.
        """
        with self._open_page(index) as (page, plan):
            if omitted_indices:
                objects = list(iter_objects(page, pdfium.PdfMatrix()))
                set_active((objects[index] for index in omitted_indices), False)
            else:
                with closing(page.get_textpage()) as text_page:
                    check_cjk_fonts(text_page)
            bitmap = page.render(plan.pixels_per_unit, rev_byteorder=True)
        image: Image.Image = bitmap.to_pil()  # after the page has freed its decoded images
        image.info["rendered_dpi"] = plan.dpi
        return image

    def read_text_layer(self, index: int) -> Image.Image | None:
        """Return the preview with its `info["text_layer"]`, or None if no text shows."""
        with self._open_page(index) as (page, plan):
            if not (result := extract_text_layer(page, plan.pixels_per_unit, self._fonts)):
                return None
        image = Image.fromarray(result[1])
        image.info |= {"rendered_dpi": plan.dpi, "text_layer": result[0]}
        return image

    @contextmanager
    def _open_page(self, index: int) -> Iterator[tuple[pdfium.PdfPage, _RenderPlan]]:
        try:
            page = self._document[index]
        except pdfium.PdfiumError:
            raise MalformedInputError("The PDF page is damaged.", "invalid_image") from None
        with closing(page), draw_free_text(page):
            if index not in self._plans:
                self._plans[index] = self._plan_rendering(page, index)
            yield page, self._plans[index]

    def _plan_rendering(self, page: pdfium.PdfPage, index: int) -> _RenderPlan:
        content, size = inspect_page(page), page.get_size()
        points_per_unit = self._read_user_unit(index) if self._may_have_user_unit else 1
        dpi = select_dpi(content, size, points_per_unit, self._max_pixels)
        pixels_per_unit = dpi * points_per_unit / POINTS_PER_INCH
        pixel_count = math.prod(math.ceil(side * pixels_per_unit) for side in size)
        hint = f"Its content is not legible below {dpi:.0f} dpi."
        check_limit(self._max_pixels, pixel_count, "pixels on the page", "max_pixels", hint=hint)
        image_pixel_count = sum(image.pixel_count for image in content.images)
        return _RenderPlan(dpi, pixels_per_unit, max(pixel_count, image_pixel_count))

    def _read_user_unit(self, index: int) -> float:
        """Return a page's /UserUnit. PDFium has no getter, but saves dictionaries as plain text."""
        with closing(pdfium.PdfDocument.new()) as copy:
            copy.import_pages(self._document, [index])
            copy.save(file := io.BytesIO())
        match = _USER_UNIT.search(file.getvalue())
        return (float(match[1]) if match else 0) or 1


def open_document(data: bytes, password: str | None) -> pdfium.PdfDocument:
    """Open a file. One that needs no password opens whatever `password` is."""
    for candidate in (None, password) if password and "\0" not in password else (None,):
        try:
            return pdfium.PdfDocument(data, candidate)
        except UnicodeEncodeError:
            break  # no password has a lone surrogate
        except pdfium.PdfiumError as error:
            if error.err_code == pdfium.raw.FPDF_ERR_SECURITY:
                raise RequestError(
                    "The PDF file is encrypted with a certificate or another scheme that no "
                    "password opens; send a decrypted copy.",
                    "encrypted_pdf",
                ) from None
            if error.err_code != pdfium.raw.FPDF_ERR_PASSWORD:
                raise MalformedInputError(
                    "The PDF file is damaged or truncated.", "invalid_image"
                ) from None
    problem = "'password' is incorrect" if password else "needs the option 'password'"
    raise RequestError(f"The PDF file is encrypted, and {problem}.", "encrypted_pdf")
