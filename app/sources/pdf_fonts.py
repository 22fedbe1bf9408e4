"""The fonts that PDFium takes from the system: checking for them, and drawing text with them."""

import ctypes
import re
import unicodedata
from functools import cache, lru_cache
from typing import Any, NamedTuple

import pypdfium2 as pdfium
from pypdfium2 import raw

from ..errors import RequestError
from .pdf_objects import is_visible_text

_CJK_LETTER = re.compile("[\u3041-\u3096\u30a1-\u30fa\u4e00-\u9fa5\uac00-\ud7a3]")
_SIDE_BEARING_EMS = 0.06
_HELVETICA = b"/Subtype/Type1/BaseFont/Helvetica/Encoding/WinAnsiEncoding"
_CJK_FONTS = [  # they also have Greek, Cyrillic and more Latin letters
    b"/Subtype/Type0/BaseFont/%b/Encoding/Uni%b-H/DescendantFonts[<</Type/Font"
    b"/Subtype/CIDFontType0/DW 0/BaseFont/%b/CIDSystemInfo<</Registry(Adobe)/Ordering(%b)>>>>]"
    % (name, encoding, name, ordering)
    for name, encoding, ordering in [
        (b"STSong-Light", b"GB-UCS2", b"GB1"),
        (b"HYGoThic-Medium", b"KS-UCS2", b"Korea1"),
        (b"HeiseiKakuGo-W5", b"JIS-UTF16", b"Japan1"),
    ]
]
# PDFium has no function that loads a font which is neither embedded nor one of the standard 14.
_FONT_PDF = b"""%%PDF-1.4
1 0 obj <</Type/Catalog/Pages 2 0 R>> endobj
2 0 obj <</Type/Pages/Count 1/Kids[3 0 R]>> endobj
3 0 obj <</Type/Page/Parent 2 0 R/Resources<</Font<</F 4 0 R>>>>/Contents 5 0 R>> endobj
4 0 obj <</Type/Font%b>> endobj
5 0 obj <</Length 21>> stream
BT /F 9 Tf (0A) Tj ET
endstream endobj
trailer <</Root 1 0 R>>
"""


class Glyph(NamedTuple):
    font: Any
    character: str
    width_ems: float

    def create_object(self, document: pdfium.PdfDocument) -> Any:
        """Create a text object of font size 1 at the origin. The caller owns it."""
        handle = raw.FPDFPageObj_CreateTextObj(document, self.font, 1)
        buffer = ctypes.create_string_buffer(f"{self.character}\0".encode("utf-16-le"))
        raw.FPDFText_SetText(handle, ctypes.cast(buffer, raw.FPDF_WIDESTRING))
        return handle


def check_cjk_fonts(text_page: pdfium.PdfTextPage) -> None:
    """Raise a `RequestError` if the page's CJK text would be blank, as the system has no font."""
    letters = _CJK_LETTER.finditer(text_page.get_text_range())
    for letter, text_index in {match[0]: match.start() for match in letters}.items():
        index = raw.FPDFText_GetCharIndexFromTextIndex(text_page, text_index)
        handle = raw.FPDFText_GetTextObject(text_page, index)
        font = raw.FPDFTextObj_GetFont(handle)
        if (
            raw.FPDFFont_GetIsEmbedded(font) == 0
            and is_visible_text(handle)
            and not raw.FPDFFont_GetGlyphPath(font, ord(letter), 1)
            and select_glyph(letter).character != letter
        ):
            raise RequestError(
                f"The PDF file does not embed its CJK font, and no installed font has "
                f"U+{ord(letter):04X}. Embed the font, or install one such as fonts-noto-cjk.",
                "invalid_image",
            )


@lru_cache(maxsize=4096)
def select_glyph(character: str) -> Glyph:
    """Return the glyph of `character`. If no font has it, return that of its base letter or "?"."""
    if character.encode("cp1252", "ignore"):
        font = _get_font(_HELVETICA)
        raw.FPDFFont_GetGlyphWidth(font, ord(character), 1, width := ctypes.c_float())
        return Glyph(font, character, width.value)
    for dictionary in _CJK_FONTS:
        if raw.FPDFFont_GetGlyphPath(font := _get_font(dictionary), ord(character), 1):
            glyph = Glyph(font, character, 1)
            is_wide = unicodedata.east_asian_width(character) in "WF"
            return glyph if is_wide else glyph._replace(width_ems=_measure_width(glyph))
    base_letter = unicodedata.normalize("NFKD", character)[0]
    return select_glyph("?" if base_letter == character else base_letter)


def _measure_width(glyph: Glyph) -> float:
    """Return a width in ems from the glyph's outline: these font dictionaries list no widths."""
    handle = glyph.create_object(_load_font_page(_HELVETICA).pdf)
    left, bottom, right, top = (ctypes.c_float() for _ in range(4))
    raw.FPDFPageObj_GetBounds(handle, left, bottom, right, top)
    raw.FPDFPageObj_Destroy(handle)
    return right.value + _SIDE_BEARING_EMS


def _get_font(dictionary: bytes) -> Any:
    return raw.FPDFTextObj_GetFont(raw.FPDFPage_GetObject(_load_font_page(dictionary), 0))


@cache
def _load_font_page(dictionary: bytes) -> pdfium.PdfPage:
    """Load a page that uses the font. The cache keeps the page, and so the font, alive."""
    return pdfium.PdfDocument(_FONT_PDF % dictionary)[0]
