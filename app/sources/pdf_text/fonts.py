"""`FontRegistry`: an id and a weight for each font of a file."""

import ctypes
import os
import re
from itertools import count
from typing import Any, NamedTuple

import pypdfium2 as pdfium
from pypdfium2 import raw

_MAX_FONT_COUNT = 128
_FORCE_BOLD_FLAG = 1 << 18
_BOLD_NAME = re.compile(
    rb"(?i:bold|black|heavy|demi(?!light)|[-,]medi(?!um))|[-,.]Bd?(It?)?$|^(CM|SF|EC)(SS)?B|T[BI]$"
)
_SUBSET_PREFIX = re.compile(rb"^[A-Z]{6}\+")


class Font(NamedTuple):
    id: int
    name: bytes
    is_bold: bool


class FontRegistry:
    """PDFium frees a font with the last object that uses it, so the registry owns one object for
    each. That keeps the font's address unique, and its glyph cache warm for the next page."""

    def __init__(self, document: pdfium.PdfDocument) -> None:
        self._document, self._ids = document, count(os.getpid() << 24)  # a file may outlive a child
        self._entries: dict[int, tuple[Font, Any]] = {}

    def get_font(self, text_handle: Any) -> Font:
        """Return the font of a text object."""
        handle = raw.FPDFTextObj_GetFont(text_handle)
        address = ctypes.addressof(handle.contents)
        if address not in self._entries:
            if len(self._entries) == _MAX_FONT_COUNT:
                raw.FPDFPageObj_Destroy(self._entries.pop(next(iter(self._entries)))[1])
            owner = raw.FPDFPageObj_CreateTextObj(self._document, handle, 1)
            self._entries[address] = self._describe_font(handle), owner
        return self._entries[address][0]

    def _describe_font(self, handle: Any) -> Font:
        buffer = ctypes.create_string_buffer(raw.FPDFFont_GetBaseFontName(handle, None, 0) + 1)
        raw.FPDFFont_GetBaseFontName(handle, buffer, len(buffer))
        name = _SUBSET_PREFIX.sub(b"", buffer.value)
        is_forced = max(raw.FPDFFont_GetFlags(handle), 0) & _FORCE_BOLD_FLAG
        return Font(next(self._ids), name, bool(is_forced or _BOLD_NAME.search(name)))
