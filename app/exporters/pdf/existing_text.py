"""The text that a PDF page already holds, as PDFium extracts and renders it."""

import ctypes
import math
import sys
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pypdfium2 as pdfium
from pikepdf import Matrix
from PIL import Image, ImageChops
from pypdfium2 import raw

from ...sources.pdf_objects import PageObject, iter_objects, set_active
from .text_layer import INVISIBLE_RENDER_MODE

_MAX_RENDERED_PIXELS = 1_000_000
_MARGIN_PIXELS = 2  # for anti-aliasing
_MAX_LATIN_CODE_POINT = 0x24F
_CLIPPING_MODES = range(raw.FPDF_TEXTRENDERMODE_FILL_CLIP, raw.FPDF_TEXTRENDERMODE_CLIP + 1)


class Character(NamedTuple):
    """A character other than white space, with its box in pixels of the recognized image."""

    text: str
    box: tuple[float, float, float, float]

    @property
    def center(self) -> tuple[float, float]:
        left, top, right, bottom = self.box
        return (left + right) / 2, (top + bottom) / 2


@dataclass(eq=False)
class TextRun:
    """The characters of one operator that shows text."""

    page_object: PageObject
    render_mode: int
    characters: list[Character] = field(default_factory=list)

    @property
    def is_invisible(self) -> bool:
        return self.render_mode == INVISIBLE_RENDER_MODE

    def lies_within(self, box: Sequence[float]) -> bool:
        left, top, right, bottom = box
        centers = (character.center for character in self.characters)
        return all(left <= x <= right and top <= y <= bottom for x, y in centers)


def compute_pixel_transform(page: pdfium.PdfPage, size: tuple[int, int]) -> Matrix:
    """Return the transform from pixels of the page, rendered at `size`, to its user space."""
    converter = pdfium.PdfPosConv(page, (0, 0, *size, 0))
    width, height = size
    origin, right, bottom = (
        complex(*converter.to_page(*pixel)) for pixel in ((0, 0), (width, 0), (0, height))
    )
    x_axis, y_axis = (right - origin) / width, (bottom - origin) / height
    return Matrix(x_axis.real, x_axis.imag, y_axis.real, y_axis.imag, origin.real, origin.imag)


def read_runs(page: pdfium.PdfPage, to_pixels: Matrix) -> list[TextRun]:
    """Return the runs of `page` in drawing order."""
    runs_by_address = {
        _get_address(page_object.handle): TextRun(
            page_object, raw.FPDFTextObj_GetTextRenderMode(page_object.handle)
        )
        for page_object in iter_objects(page, pdfium.PdfMatrix())
        if page_object.type == raw.FPDF_PAGEOBJ_TEXT
    }
    text_page = page.get_textpage()
    for index in range(text_page.count_chars()):
        run = runs_by_address.get(_get_address(raw.FPDFText_GetTextObject(text_page, index)))
        text = chr(min(raw.FPDFText_GetUnicode(text_page, index), sys.maxunicode))
        if run and text not in " \xa0" and not raw.FPDFText_IsGenerated(text_page, index):
            left, bottom, right, top = text_page.get_charbox(index)
            xs, ys = zip(*map(to_pixels.transform, ((left, bottom), (right, top))), strict=True)
            text = "-" if raw.FPDFText_IsHyphen(text_page, index) else text
            run.characters.append(Character(text, (min(xs), min(ys), max(xs), max(ys))))
    text_page.close()
    return list(runs_by_address.values())


def find_unpainted_runs(
    page: pdfium.PdfPage, runs: Iterable[TextRun], size: tuple[int, int]
) -> set[TextRun]:
    """Return those of `runs` that change no pixel: covered, transparent or background-colored."""
    if not (candidates := [run for run in runs if _is_rendering_conclusive(run, size)]):
        return set()
    scale = min(math.sqrt(_MAX_RENDERED_PIXELS / math.prod(size)), 1)
    original = _render_without(page, [], width := scale * size[0])

    def select_unpainted(group: list[TextRun]) -> list[TextRun]:
        if not group:
            return []
        difference = ImageChops.difference(original, _render_without(page, group, width))
        return [run for run in group if not difference.crop(boxes[run]).getbbox()]

    boxes = {run: _compute_run_box(run, scale, original.size) for run in candidates}
    unpainted = set(select_unpainted(candidates))
    # Text that is drawn over a cover changes the pixels of the text under it too.
    painted = [run for run in candidates if run not in unpainted]
    unpainted.update(select_unpainted(_find_overdrawn_runs(painted, scale, original.size)))
    # Two runs may hide each other, so that only their joint removal changes nothing.
    if unpainted and _render_without(page, unpainted, width) != original:
        return set()
    return unpainted


def _find_overdrawn_runs(runs: list[TextRun], scale: float, size: tuple[int, int]) -> list[TextRun]:
    """Return the runs of which most characters lie in the box of a later run."""
    is_drawn, overdrawn = np.zeros((size[1] + 1, size[0] + 1), bool), []
    for run in reversed(runs):
        xs, ys = (scale * np.array([c.center for c in run.characters])).astype(int).T
        if is_drawn[ys, xs].mean() > 0.5:
            overdrawn.append(run)
        left, top, right, bottom = _compute_run_box(run, scale, size, margin=0)
        is_drawn[top:bottom, left:right] = True
    return overdrawn


def _get_address(handle: Any) -> int | None:
    return ctypes.cast(handle, ctypes.c_void_p).value


def _is_rendering_conclusive(run: TextRun, size: tuple[int, int]) -> bool:
    """Exclude text that clips or is cropped, and text whose font only another machine may have."""
    if (
        not run.characters
        or run.render_mode in _CLIPPING_MODES
        or not run.lies_within((0, 0, *size))
    ):
        return False
    has_latin = any(ord(character.text) <= _MAX_LATIN_CODE_POINT for character in run.characters)
    font = raw.FPDFTextObj_GetFont(run.page_object.handle)
    return has_latin or raw.FPDFFont_GetIsEmbedded(font) == 1


def _render_without(page: pdfium.PdfPage, runs: Collection[TextRun], width: float) -> Image.Image:
    set_active((run.page_object for run in runs), False)
    bitmap = page.render(width / page.get_width(), draw_annots=False, may_draw_forms=False)
    set_active((run.page_object for run in runs), True)
    image: Image.Image = bitmap.to_pil().convert("RGB")
    return image


def _compute_run_box(
    run: TextRun, scale: float, size: tuple[int, int], margin: int = _MARGIN_PIXELS
) -> tuple[int, int, int, int]:
    """Return the box of `run` in an image of `size`, to which `scale` converts its pixels."""
    boxes = scale * np.array([character.box for character in run.characters])
    corners = (
        np.floor(boxes[:, :2].min(axis=0)) - margin,
        np.ceil(boxes[:, 2:].max(axis=0)) + margin,
    )
    left, top, right, bottom = np.clip(corners, 0, size).astype(int).ravel().tolist()
    return left, top, right, bottom
