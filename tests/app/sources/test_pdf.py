import subprocess
import sys
import zlib
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, PngImagePlugin

from app.errors import LimitExceededError
from app.service.service import Service
from app.settings import Settings
from app.sources import file_formats
from app.sources.pdf import PdfReader
from app.sources.pdf_scanner import may_have_user_unit
from tests.app.sources.file_builders import (
    build_pdf_page,
    format_image,
    format_stream,
    format_text,
    load_pages,
)
from tests.samples import build_pdf, encode_image
from tests.servers import REPOSITORY_ROOT

FULL_PAGE = b"q 360 0 0 288 0 0 cm/X0 Do Q "
SCAN = format_image(2000, 1600)  # 400 dpi
BACKDROP = format_image(1800, 1440)
LARGE_PAGE, LARGE_FULL_PAGE = (1800, 1440), b"q 1800 0 0 1440 0 0 cm/X0 Do Q "  # 72 dpi
OUTLINE = b"0 0 m" + b" 1 1 2 3 4 5 c" * 4 + b" f "
TYPE3_FONT = (
    b"<</Type/Font/Subtype/Type3/FontBBox[0 0 9 9]/FontMatrix[1 0 0 1 0 0]/FirstChar 97/LastChar 97"
    b"/Widths[10]/Encoding<</Differences[97/a]>>/CharProcs<</a 6 0 R>>>>"
)


def format_form(content, matrix=b"1 0 0 1 0 0"):
    return format_stream(content, b"/Subtype/Form/BBox[0 0 9999 9999]/Matrix[%b]" % matrix)


DPI_CASES = {
    "text": (build_pdf_page(format_text(11)), 200),
    "blank": (build_pdf_page(b""), 200),
    "fine print": (build_pdf_page(format_text(11) * 3 + format_text(4)), 288),
    "microscopic text among larger": (build_pdf_page(format_text(11) * 3 + format_text(0.1)), 200),
    "text scaled by a form": (
        build_pdf_page(b"/X0 Do", xobjects=[format_form(format_text(8), b".5 0 0 .5 0 0")]),
        288,
    ),
    "Type 3 font of nominal size 1": (
        build_pdf_page(
            format_text(1, b"aa"),
            font=TYPE3_FONT,
            xobjects=[format_stream(b"10 0 0 0 9 9 d1 0 0 9 9 re f")],
        ),
        200,
    ),
    "scan": (build_pdf_page(FULL_PAGE, xobjects=[SCAN]), 400),
    "scan with a stamp": (build_pdf_page(FULL_PAGE + format_text(9), xobjects=[SCAN]), 400),
    "scan in nested forms": (
        build_pdf_page(
            b"2 0 0 2 0 0 cm/X2 Do",
            xobjects=[SCAN, format_form(FULL_PAGE, b".5 0 0 .5 0 0"), format_form(b"/X1 Do")],
        ),
        400,
    ),
    "scan in strips": (
        build_pdf_page(
            b"".join(b"q 360 0 0 36 0 %d cm/X0 Do Q " % top for top in range(0, 288, 36)),
            xobjects=[format_image(2000, 200)],
        ),
        400,
    ),
    "scan with a finer mask layer": (
        build_pdf_page(
            FULL_PAGE + FULL_PAGE.replace(b"X0", b"X1"), xobjects=[format_image(500, 400), SCAN]
        ),
        400,
    ),
    "scan with non-square pixels": (
        build_pdf_page(FULL_PAGE, xobjects=[format_image(1500, 600)]),
        300,
    ),
    "scan with an invisible text layer": (
        build_pdf_page(
            LARGE_FULL_PAGE + b"3 Tr " + format_text(9), LARGE_PAGE, xobjects=[BACKDROP]
        ),
        72,
    ),
    "text on a backdrop": (
        build_pdf_page(LARGE_FULL_PAGE + format_text(14), LARGE_PAGE, xobjects=[BACKDROP]),
        144,
    ),
    "outlined text on a backdrop": (
        build_pdf_page(LARGE_FULL_PAGE + OUTLINE, LARGE_PAGE, xobjects=[BACKDROP]),
        200,
    ),
    "figure on a backdrop": (
        build_pdf_page(
            LARGE_FULL_PAGE + b"360 0 0 288 0 0 cm/X1 Do",
            LARGE_PAGE,
            xobjects=[BACKDROP, format_image(750, 600)],
        ),
        150,
    ),
}


@pytest.fixture(scope="module")
def service():
    return Service.load(Settings(model=["builtin"]))


@pytest.mark.parametrize("name", DPI_CASES)
def test_resolution_suits_the_content(name):
    data, expected_dpi = DPI_CASES[name]
    image = PdfReader(data, 50_000_000).render_page(0)
    assert image.info["rendered_dpi"] == pytest.approx(expected_dpi, abs=1)


@pytest.mark.parametrize("user_unit", [10, 0.5])
def test_user_unit_scales_the_page(user_unit):
    content = format_text(11) + OUTLINE
    [expected] = load_pages(build_pdf_page(content))
    [image] = load_pages(
        build_pdf_page(
            b"%g 0 0 %g 0 0 cm " % (1 / user_unit, 1 / user_unit) + content,
            (360 / user_unit, 288 / user_unit),
            entries=b"/UserUnit %g" % user_unit,
        )
    )
    assert image.info["rendered_dpi"] == 200
    assert image.size == pytest.approx(expected.size, abs=1)


def test_user_unit_is_found_in_an_object_stream():
    stream = b"%%PDF-1.6\n1 0 obj<</Type/ObjStm/Filter/FlateDecode>>stream\n%b\nendstream"
    assert may_have_user_unit(stream % zlib.compress(b"<</Type/Page/UserUnit 10>>" * 9))
    assert not may_have_user_unit(stream % zlib.compress(b"<</Type/Page>>" * 9))


def test_huge_page_is_reduced_only_while_its_text_stays_legible():
    [image] = load_pages(build_pdf_page(format_text(40), (3600, 3600)), max_pixels=10**6)
    assert 0.99e6 < image.width * image.height <= 10**6
    for content in (format_text(12), OUTLINE):
        with pytest.raises(LimitExceededError, match=r"max_pixels=1,000,000.*below \d+ dpi"):
            load_pages(build_pdf_page(content, (3600, 3600)), max_pixels=10**6)


@pytest.mark.parametrize(
    "prefix",
    [b"Notice: undefined index\n", b"MM\n", b"\xac\xed\0\x05ur", b"X-Header: value\r\n" * 200],
    ids=["line", "TIFF byte order", "binary", "long"],
)
def test_bytes_before_the_header_are_ignored(prefix):
    data = build_pdf(["first"], ["second"])
    assert load_pages(prefix + data) == load_pages(data)


def test_image_with_a_pdf_header_in_its_metadata_is_not_a_pdf():
    image, text_chunks = Image.new("L", (8, 8)), PngImagePlugin.PngInfo()
    text_chunks.add_text("Source", "%PDF-1.4")
    for data in (
        encode_image(image, "PNG", pnginfo=text_chunks),
        encode_image(image, "JPEG", comment="%PDF-1.4"),
        encode_image(image, "GIF", comment="%PDF-1.4"),
        encode_image(image, "TIFF", description="%PDF-1.4"),
    ):
        assert b"%PDF-" in data
        assert not file_formats.is_pdf(data)


def build_annotated_pdf(entries, rect=b"20 100 320 130", page_entries=b""):
    annotations = b"/Annots[<</Subtype/FreeText/Rect[%b]%b>>]" % (rect, entries)
    return build_pdf_page(format_text(12), entries=annotations + page_entries)


ANNOTATION_CASES = {
    "no font": (b"/Contents(Approved 4471)/DA(0 0 0 rg)/C[1 1 1]", "Approved 4471"),
    "font in DA": (b"/Contents(Approved 4471)/DA(1 0 0 rg/Helv 14 Tf)/C[]/Q 2", "Approved 4471"),
    "automatic size": (b"/Contents(Approved 4471)/DA(/Helv 0 Tf)", "Approved 4471"),
    "light on dark": (b"/Contents(Approved)/DS(font: 20pt Arial;color:#FFFFFF)/C[0]", "Approved"),
    "fill of the text's color": (b"/Contents(Approved)/DA(0 0 1 rg)/C[0 0 1]", "Approved"),
    "rich text": (b"/RC(<body><p>Smith &amp; Sons</p></body>)", "Smith & Sons"),
    "line break": (b"/Contents(Approved\\rby the board)", "Approved\nby the board"),
    "hidden": (b"/Contents(Approved 4471)/F 2", ""),
}


@pytest.mark.parametrize("name", ANNOTATION_CASES)
def test_free_text_without_appearance_is_recognized(service, name):
    entries, expected_text = ANNOTATION_CASES[name]
    text = service.document(build_annotated_pdf(entries)).text
    assert text == f"Total due 1,384.50\n{expected_text}".strip()


@pytest.mark.parametrize("rotation", [0, 90])
def test_free_text_wraps_inside_its_rectangle(service, rotation):
    sentence = "payment for the winter season is due within thirty days of the delivery"
    entries = b"/Contents(%b)/DA(/Helv 18 Tf)/Rotate %d" % (sentence.encode(), rotation)
    data = build_pdf_page(
        b"",
        entries=b"/Rotate %d/Annots[<</Subtype/FreeText/Rect[72 72 216 144]%b>>]"
        % (rotation, entries),
    )
    assert service.document(data).text.split() == sentence.split()
    [image] = load_pages(data)
    rows, columns = np.nonzero(np.asarray(image.rotate(rotation, expand=True).convert("L")) < 128)
    assert 400 <= rows.min() < rows.max() <= 600
    assert 200 <= columns.min() < columns.max() <= 600


def test_free_text_with_an_appearance_is_not_drawn_again():
    entries = b"/Annots[<</Subtype/FreeText/Rect[20 100 320 130]/Contents(old)/AP<</N 6 0 R>>>>]"
    [image] = load_pages(build_pdf_page(b"", entries=entries, xobjects=[format_form(b"")]))
    assert image.convert("L").getextrema() == (255, 255)


CJK_FONT = (
    b"<</Type/Font/Subtype/Type0/BaseFont/STSong-Light/Encoding/UniGB-UCS2-H/DescendantFonts[<<"
    b"/Subtype/CIDFontType0/BaseFont/STSong-Light/CIDSystemInfo<</Registry(Adobe)/Ordering(GB1)>>"
    b">>]>>"
)
CJK_TEXT = b"BT/F 14 Tf 20 200 Td<%b>Tj ET" % "发票号码".encode("utf-16-be").hex().encode()
RENDER_WITHOUT_SYSTEM_FONTS = """
import ctypes, sys
from pypdfium2 import raw
from app.sources.pdf import PdfReader
raw.FPDF_DestroyLibrary()
no_paths = (ctypes.POINTER(ctypes.c_char) * 1)()
raw.FPDF_InitLibraryWithConfig(raw.FPDF_LIBRARY_CONFIG(version=2, m_pUserFontPaths=no_paths))
PdfReader(sys.stdin.buffer.read(), 10**7).render_page(0)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="PDFium has font directories only on Linux")
@pytest.mark.parametrize(("render_mode", "is_rejected"), [(b"0 Tr ", True), (b"3 Tr ", False)])
def test_visible_cjk_text_without_any_font_is_an_error(render_mode, is_rejected):
    result = subprocess.run(
        [sys.executable, "-c", RENDER_WITHOUT_SYSTEM_FONTS],
        input=build_pdf_page(render_mode + CJK_TEXT, font=CJK_FONT),
        cwd=REPOSITORY_ROOT,
        capture_output=True,
    )
    assert (b"fonts-noto-cjk" in result.stderr, result.returncode) == (is_rejected, is_rejected)


@pytest.mark.skipif(
    not any(Path("/usr/share/fonts").rglob("NotoSansCJK*")), reason="needs fonts-noto-cjk"
)
def test_cjk_text_is_drawn_with_a_system_font():
    annotation = b"/Annots[<</Subtype/FreeText/Rect[20 100 320 130]/Contents<feff53d17968>>>]"
    for data in (build_pdf_page(CJK_TEXT, font=CJK_FONT), build_pdf_page(b"", entries=annotation)):
        [image] = load_pages(data)
        assert (np.asarray(image.convert("L")) < 128).sum() > 400
