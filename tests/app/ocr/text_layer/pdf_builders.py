"""Builders of PDF files whose text is placed, hidden or mapped in a given way."""

import ctypes
import io

import pypdfium2 as pdfium
from pypdfium2 import raw

from tests.app.sources.file_builders import build_pdf_page, format_stream
from tests.samples import SANS

COURIER = b"<</Type/Font/Subtype/Type1/BaseFont/Courier>>"
COURIER_WIDTH_EMS = 0.6


def format_line(text, x=20, y=200, size=12, state=""):
    """Format a text object. `state` has operators that apply to it alone."""
    return f"q {state} BT/F {size} Tf {x} {y} Td({text})Tj ET Q ".encode("latin-1")


def format_lines(*texts, top=250):
    return b"".join(format_line(text, y=top - 16 * index) for index, text in enumerate(texts))


def build_mapped_pdf(content, mapping):
    """Build a page in Helvetica, whose character map claims `mapping[c]` for the glyph of c."""
    entries = "".join(
        f"<{ord(glyph):02x}><{text.encode('utf-16-be').hex()}>" for glyph, text in mapping.items()
    )
    cmap = f"1 begincodespacerange<00><ff>endcodespacerange {len(mapping)} beginbfchar"
    font = b"<</Type/Font/Subtype/Type1/BaseFont/Helvetica/ToUnicode 6 0 R>>"
    stream = format_stream(f"{cmap}{entries}endbfchar".encode())
    return build_pdf_page(content, font=font, xobjects=[stream])


def build_unicode_pdf(*placements):
    """Build a page with an embedded font. Each placement is (text from left to right, x, y)."""
    document = pdfium.PdfDocument.new()
    page, data = document.new_page(360, 288), SANS.read_bytes()
    buffer = (ctypes.c_uint8 * len(data)).from_buffer_copy(data)
    font = raw.FPDFText_LoadFont(document, buffer, len(data), raw.FPDF_FONT_TRUETYPE, True)
    for text, x, y in placements:
        handle = raw.FPDFPageObj_CreateTextObj(document, font, 12)
        encoded = ctypes.create_string_buffer(f"{text}\0".encode("utf-16-le"))
        raw.FPDFText_SetText(handle, ctypes.cast(encoded, raw.FPDF_WIDESTRING))
        raw.FPDFPageObj_Transform(handle, 1, 0, 0, 1, x, y)
        raw.FPDFPage_InsertObject(page, handle)
    page.gen_content()
    document.save(file := io.BytesIO())
    raw.FPDFFont_Close(font)
    return file.getvalue()


def format_gray_image(image):
    entries = b"/Subtype/Image/Width %d/Height %d/ColorSpace/DeviceGray/BitsPerComponent 8"
    return format_stream(image.convert("L").tobytes(), entries % image.size)
