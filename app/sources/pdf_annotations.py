"""Drawing of the FreeText annotations that have no appearance stream.

PDFium generates one only as a single line, and without its text unless /DA names a font.
"""

import ctypes
import html
import re
import unicodedata
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

import pypdfium2 as pdfium
from PIL import ImageColor
from pypdfium2 import raw

from .pdf_fonts import select_glyph

_DEFAULT_FONT_SIZE, _MIN_FONT_SIZE, _FONT_SIZE_STEP = 12.0, 4.0, 0.9
_LINE_SPACING_EMS, _ASCENT_EMS, _PADDING_EMS = 1.2, 0.9, 0.15
_BLACK, _MIN_LIGHT_RGB_SUM = (0, 0, 0), 384
_HIDDEN_FLAGS = raw.FPDF_ANNOT_FLAG_HIDDEN | raw.FPDF_ANNOT_FLAG_NOVIEW
_NUMBER = r"(?<![\d.])(\d+\.?\d*|\.\d+)"

type _Color = tuple[int, ...]


class _FreeText(NamedTuple):
    """`to_page` maps the text box, whose top left corner is the origin, to the page."""

    text: str
    font_size: float
    color: _Color
    fill_color: _Color | None
    alignment: float  # 0 is left, 0.5 is centered and 1 is right
    width: float
    height: float
    to_page: pdfium.PdfMatrix


@contextmanager
def draw_free_text(page: pdfium.PdfPage) -> Iterator[None]:
    """Add the annotations' text to the loaded `page`, and hide the annotations in the block."""
    with ExitStack() as stack:
        for index in range(raw.FPDFPage_GetAnnotCount(page)):
            annotation = raw.FPDFPage_GetAnnot(page, index)
            stack.callback(raw.FPDFPage_CloseAnnot, annotation)
            flags = raw.FPDFAnnot_GetFlags(annotation)
            if (
                raw.FPDFAnnot_GetSubtype(annotation) == raw.FPDF_ANNOT_FREETEXT
                and not raw.FPDFAnnot_HasKey(annotation, b"AP")
                and not flags & _HIDDEN_FLAGS
            ):
                _draw_annotation(page, _parse_annotation(annotation))
                raw.FPDFAnnot_SetFlags(annotation, flags | raw.FPDF_ANNOT_FLAG_HIDDEN)
                stack.callback(raw.FPDFAnnot_SetFlags, annotation, flags)
        yield


def _parse_annotation(annotation: Any) -> _FreeText:
    rich_text = re.sub(r"</p>|<br\b[^<>]*>", "\n", _get_string(annotation, b"RC"))
    text = _get_string(annotation, b"Contents") or html.unescape(re.sub("<[^<>]*>", "", rich_text))
    style, operators = _get_string(annotation, b"DS"), _get_string(annotation, b"DA")
    size_match = re.search(rf"{_NUMBER}pt", style) or re.search(rf"{_NUMBER}\s+Tf", operators)
    font_size = (size_match and float(size_match[1])) or _DEFAULT_FONT_SIZE
    raw.FPDFAnnot_GetRect(annotation, rect := raw.FS_RECTF())
    width, height = abs(rect.right - rect.left), abs(rect.top - rect.bottom)
    angle = _get_number(annotation, b"Rotate")
    if angle % 180 == 90:
        width, height = height, width
    to_page = (
        pdfium.PdfMatrix()
        .translate(-width / 2, height / 2)
        .rotate(angle, ccw=True)
        .translate((rect.left + rect.right) / 2, (rect.top + rect.bottom) / 2)
    )
    color, fill_color = _parse_text_color(style, operators), _get_fill_color(annotation)
    # Some writers store the text's color as the fill, and PDFium reports no fill as black.
    if fill_color == color or (fill_color == _BLACK and sum(color) < _MIN_LIGHT_RGB_SUM):
        fill_color = None
    alignment = min(max(_get_number(annotation, b"Q") / 2, 0), 1)
    text = unicodedata.normalize("NFC", text).strip()
    return _FreeText(text, font_size, color, fill_color, alignment, width, height, to_page)


def _get_string(annotation: Any, key: bytes) -> str:
    byte_count = raw.FPDFAnnot_GetStringValue(annotation, key, None, 0)
    buffer = (ctypes.c_ushort * (byte_count // 2))()
    raw.FPDFAnnot_GetStringValue(annotation, key, buffer, byte_count)
    return bytes(buffer)[:-2].decode("utf-16-le", "replace")


def _get_number(annotation: Any, key: bytes) -> float:
    raw.FPDFAnnot_GetNumberValue(annotation, key, value := ctypes.c_float())
    return value.value


def _parse_text_color(style: str, operators: str) -> _Color:
    """Return the RGB color in a CSS `style`, or else in the `operators` of a content stream."""
    if match := re.search(r"(?<![\w-])color:\s*(#[0-9a-fA-F]{6})", style):
        return ImageColor.getrgb(match[1])
    if match := re.search(rf"{_NUMBER}\s+{_NUMBER}\s+{_NUMBER}\s+rg\b|{_NUMBER}\s+g\b", operators):
        components = match.groups()[:3] if match[1] else [match[4]] * 3
        return tuple(round(255 * min(float(component), 1)) for component in components)
    return _BLACK


def _get_fill_color(annotation: Any) -> _Color | None:
    components = [ctypes.c_uint() for _ in "RGBA"]
    has_color = raw.FPDFAnnot_HasKey(annotation, b"C") and raw.FPDFAnnot_GetColor(
        annotation, raw.FPDFANNOT_COLORTYPE_Color, *components
    )
    color = tuple(component.value for component in components[:3])
    return color if has_color else None


def _draw_annotation(page: pdfium.PdfPage, free_text: _FreeText) -> None:
    text, _, color, fill_color, alignment, width, height, to_page = free_text
    if not text:
        return
    if fill_color:
        rectangle = raw.FPDFPageObj_CreateNewRect(0, -height, width, height)
        raw.FPDFPath_SetDrawMode(rectangle, raw.FPDF_FILLMODE_WINDING, False)
        _insert_object(page, rectangle, fill_color, to_page)
    font_size, lines = _fit_text(free_text)
    for line_index, line in enumerate(lines):
        free_ems = width / font_size - 2 * _PADDING_EMS - _measure_text(line)
        x_ems, y_ems = _PADDING_EMS + alignment * free_ems, -line_index * _LINE_SPACING_EMS
        for glyph in map(select_glyph, line):
            matrix = pdfium.PdfMatrix().translate(x_ems, y_ems - _ASCENT_EMS)
            matrix = matrix.scale(font_size, font_size).multiply(to_page)
            _insert_object(page, glyph.create_object(page.pdf), color, matrix)
            x_ems += glyph.width_ems


def _insert_object(
    page: pdfium.PdfPage, handle: Any, color: _Color, matrix: pdfium.PdfMatrix
) -> None:
    raw.FPDFPageObj_SetFillColor(handle, *color, 255)
    raw.FPDFPageObj_Transform(handle, *matrix.get())
    raw.FPDFPage_InsertObject(page, handle)


def _fit_text(free_text: _FreeText) -> tuple[float, list[str]]:
    """Wrap the text, and reduce the font size until it fits. Return that size and the lines."""
    font_size = min(free_text.font_size, max(free_text.height, _MIN_FONT_SIZE))
    while True:
        lines = list(_wrap_text(free_text.text, free_text.width / font_size - 2 * _PADDING_EMS))
        height_ems = (len(lines) - 1) * _LINE_SPACING_EMS + 1
        if height_ems * font_size <= free_text.height or font_size <= _MIN_FONT_SIZE:
            return font_size, lines
        font_size *= _FONT_SIZE_STEP


def _wrap_text(text: str, max_width_ems: float) -> Iterator[str]:
    """Yield the lines of `text`. A line may end at a space, and before any CJK character."""
    for paragraph in text.splitlines():
        line, width_ems = "", 0.0
        for word in re.findall(r"\s*\S[^\s\u2e80-\uffff]*", paragraph.expandtabs().rstrip()):
            width_ems += _measure_text(word)
            if line and width_ems > max_width_ems:
                yield line
                line, width_ems = word.lstrip(), _measure_text(word.lstrip())
            else:
                line += word
        yield line


def _measure_text(text: str) -> float:
    """Return the width of `text` in ems."""
    return sum(select_glyph(character).width_ems for character in text)
