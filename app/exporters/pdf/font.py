"""Glyphless fonts, one for each Unicode plane.

A character's code is the low 16 bits of its code point. All codes map to one glyph, which has a
bounding box for viewers to highlight, but no area.
"""

import struct
from functools import cached_property
from itertools import batched

import pikepdf
from pikepdf import Dictionary, Name

from .objects import create_stream

UNITS_PER_EM, ADVANCE_UNITS, ASCENT_UNITS, DESCENT_UNITS = 1000, 500, 800, -200

_BOUNDING_BOX = 0, DESCENT_UNITS, ADVANCE_UNITS, ASCENT_UNITS
_FONT_NAME = Name("/CtcdGlyphless")
_CODE_COUNT = 1 << 16
_SURROGATES = range(0xD800, 0xE000)
_MAX_CMAP_SECTION_ENTRIES = 100
_SYMBOLIC_FLAG = 4
_CMAP_TEMPLATE = """\
/CIDInit /ProcSet findresource begin 12 dict begin begincmap
/CIDSystemInfo <</Registry (Adobe) /Ordering (UCS) /Supplement 0>> def
/CMapName /Adobe-Identity-UCS def /CMapType 2 def
1 begincodespacerange <0000> <ffff> endcodespacerange
{}endcmap CMapName currentdict /CMap defineresource pop end end
"""


def get_resource_name(plane: int) -> str:
    return f"/CtcdPlane{plane}"


class GlyphlessFonts(dict[int, pikepdf.Object]):
    """The fonts of one file by plane. Each is added to the file on first use."""

    def __init__(self, pdf: pikepdf.Pdf) -> None:
        self._pdf = pdf

    def __missing__(self, plane: int) -> pikepdf.Object:
        font = Dictionary(
            Type=Name.Font,
            Subtype=Name.Type0,
            BaseFont=_FONT_NAME,
            Encoding=Name("/Identity-H"),
            DescendantFonts=[self._descendant_font],
            ToUnicode=create_stream(self._pdf, _build_unicode_map(plane)),
        )
        return self.setdefault(plane, self._pdf.make_indirect(font))

    @cached_property
    def _descendant_font(self) -> pikepdf.Object:
        program = build_font_program()
        descriptor = Dictionary(
            Type=Name.FontDescriptor,
            FontName=_FONT_NAME,
            Flags=_SYMBOLIC_FLAG,
            FontBBox=_BOUNDING_BOX,
            ItalicAngle=0,
            Ascent=ASCENT_UNITS,
            Descent=DESCENT_UNITS,
            CapHeight=ASCENT_UNITS,
            StemV=0,
            FontFile2=create_stream(self._pdf, program, Length1=len(program)),
        )
        font = Dictionary(
            Type=Name.Font,
            Subtype=Name.CIDFontType2,
            BaseFont=_FONT_NAME,
            CIDSystemInfo=Dictionary(Registry="Adobe", Ordering="Identity", Supplement=0),
            FontDescriptor=self._pdf.make_indirect(descriptor),
            DW=ADVANCE_UNITS,
            CIDToGIDMap=create_stream(self._pdf, b"\0\1" * _CODE_COUNT),
        )
        return self._pdf.make_indirect(font)


def build_font_program() -> bytes:
    """Return a TrueType file with the tables that PDF requires. Glyph 0 is empty."""
    left, bottom, right, top = _BOUNDING_BOX
    # Two contours of one point each, in opposite corners.
    glyph = struct.pack(">5h3H2B", 2, *_BOUNDING_BOX, 0, 1, 0, 1, 1)
    glyph += struct.pack(">4h2x", left, right - left, bottom, top - bottom)
    version, magic_number = 0x10000, 0x5F0F3CF5
    tables = {
        b"glyf": glyph,
        b"head": struct.pack(
            ">4I2H16x4h2H3h",
            *(version, version, 0, magic_number, 0, UNITS_PER_EM, *_BOUNDING_BOX, 0, 1, 2, 0, 0),
        ),
        b"hhea": struct.pack(">I10h10xH", version, top, bottom, 0, right, 0, 0, right, 1, 0, 0, 2),
        b"hmtx": struct.pack(">4h", *(ADVANCE_UNITS, left) * 2),
        b"loca": struct.pack(">3H", 0, 0, len(glyph) // 2),
        b"maxp": struct.pack(">I6H16x", version, 2, 2, 2, 0, 0, 1),
    }
    directory, body = struct.pack(">I4H", version, len(tables), 64, 2, 16 * len(tables) - 64), b""
    offsets = {}
    for tag, table in tables.items():
        offsets[tag] = 12 + 16 * len(tables) + len(body)
        padded = table + bytes(-len(table) % 4)
        directory += struct.pack(">4s3I", tag, _compute_checksum(padded), offsets[tag], len(table))
        body += padded
    file = bytearray(directory + body)
    adjustment = (0xB1B0AFBA - _compute_checksum(directory + body)) % 2**32
    struct.pack_into(">I", file, offsets[b"head"] + 8, adjustment)
    return bytes(file)


def _compute_checksum(data: bytes) -> int:
    return int(sum(word for (word,) in struct.iter_unpack(">I", data))) % 2**32


def _build_unicode_map(plane: int) -> bytes:
    """Return the ToUnicode CMap. Within a range, only the last byte may vary."""
    ranges = [
        f"<{code:04x}> <{code + 255:04x}> <{chr(code_point).encode('utf-16-be').hex()}>\n"
        for code in range(0, _CODE_COUNT, 256)
        if (code_point := plane * _CODE_COUNT + code) not in _SURROGATES
    ]
    sections = (
        f"{len(section)} beginbfrange\n{''.join(section)}endbfrange\n"
        for section in batched(ranges, _MAX_CMAP_SECTION_ENTRIES, strict=False)
    )
    return _CMAP_TEMPLATE.format("".join(sections)).encode()
