"""poppler and PDFium find the words in order and in place."""

import io

import numpy as np
import pytest
from fontTools.ttLib import TTFont
from hypothesis import given, settings
from hypothesis import strategies as st

from app.exporters.pdf.font import build_font_program
from tests.app.exporters.pdf import viewers
from tests.app.exporters.pdf.viewers import assert_text, build_line, build_page, export_pdf
from tests.app.sources.file_builders import build_pdf_page

SIZE = 720, 576
BLANK_PDF = build_pdf_page(b"")
SENTENCE = "winter garden garden ticket"


def export_lines(*lines):
    return export_pdf(BLANK_PDF, build_page(*lines))


def assert_word_boxes(output, line, size=SIZE, tolerance=2):
    poppler_boxes = viewers.get_poppler_boxes(output, size)
    for word in line.words:
        assert poppler_boxes[word.text] == pytest.approx(word.box, abs=tolerance)
        pdfium_box = viewers.find_pdfium_box(output, word.text, size)
        assert pdfium_box == pytest.approx(word.box, abs=tolerance)


def test_font_program_has_valid_checksums_and_one_glyph_without_area():
    font = TTFont(io.BytesIO(build_font_program()), checkChecksums=2)
    font.setGlyphOrder([".notdef", "blank"])
    coordinates, contour_ends, _ = font["glyf"]["blank"].getCoordinates(font["glyf"])
    assert (list(coordinates), contour_ends) == ([(0, -200), (500, 800)], [0, 1])
    assert font["hmtx"]["blank"] == (500, 0)


@pytest.mark.parametrize("degrees", [0, 90, 180, 270])
def test_words_lie_on_their_boxes_at_right_angles(degrees):
    line = build_line("winter garden ticket", (360, 288), degrees)
    assert_text(output := export_lines(line), line.text)
    assert_word_boxes(output, line)


@pytest.mark.parametrize("degrees", [1, -2, 5, 20, 45, 88, 135, 178, 183, 225, 272, 300])
def test_words_stay_whole_and_in_place_at_any_angle(degrees):
    line = build_line("winter garden ticket", (360, 288), degrees)
    output = export_lines(line)
    assert viewers.extract_with_pdfium(output) == line.text
    assert sorted(viewers.extract_with_poppler(output).split()) == sorted(line.text.split())
    for word in line.words:
        box = viewers.find_pdfium_box(output, word.text, SIZE)
        assert box == pytest.approx(word.box, abs=7)


@pytest.mark.parametrize(
    "text",
    [
        "Größe żółć Việt ﬁn",
        "Счёт оплачен",
        "发票号码2041 東京タワー",
        "청구서 번호",
        "ใบแจ้งหนี้ เลขที่",
        "चालान संख्या",
        "𠮷野家 𝒜b 😀",
        "(a) b\\c <d> 100%",
    ],
)
def test_text_of_any_script_is_extracted(text):
    output = export_lines(build_line(text))
    expected = text.replace("ﬁ", "fi")
    assert viewers.extract_with_pdfium(output) == expected
    assert viewers.extract_with_poppler(output) == text


@pytest.mark.parametrize("text", ["חשבונית מס קבלה", "فاتورة رقم العميل"])
def test_right_to_left_text_is_extracted_in_logical_order(text):
    line = build_line(" ".join(text.split()[::-1]))
    line.words.reverse()
    line.text = text
    assert_text(output := export_lines(line), line.text)
    for word in line.words:
        assert viewers.find_pdfium_box(output, word.text, SIZE) == pytest.approx(word.box, abs=2)


def test_hit_within_a_cjk_line_is_placed_by_character_widths():
    line = build_line("x" * 12)
    line.words[0].text = "发票2041号码"
    box = viewers.find_pdfium_box(export_lines(line), "2041", SIZE)
    assert box == pytest.approx([40 + 4 * 12, 40, 40 + 8 * 12, 64], abs=2)


def test_touching_boxes_stay_separate_words():
    line = build_line(SENTENCE)
    for word in line.words:
        word.box = tuple(np.add(word.box, (-7, 0, 7, 0)).tolist())
    assert_text(export_lines(line), SENTENCE)


def test_columns_of_uneven_line_heights_are_read_in_order():
    lines = [
        build_line(f"column{x} line{y} text", (20 + 360 * x, 40 + 30 * y), height=22 + y % 2 * 5)
        for x in range(2)
        for y in range(6)
    ]
    assert_text(export_lines(*lines), " ".join(line.text for line in lines))


def test_words_of_a_wrapped_cell_keep_their_own_baselines():
    row, wrapped = build_line("item first"), build_line("second", (100, 70))
    row.words += wrapped.words
    row.quad = (40, 40), (172, 40), (172, 94), (40, 94)
    assert_word_boxes(export_lines(row), row)


@settings(max_examples=15)
@given(
    rotation=st.sampled_from([0, 90, 180, 270, -90]),
    origin=st.tuples(st.integers(-500, 500), st.integers(-500, 500)),
    margin=st.integers(-20, 20),
    user_unit=st.sampled_from([1, 2.5]),
)
def test_page_geometry_is_respected(rotation, origin, margin, user_unit):
    media_box = np.add([0, 0, 360, 288], origin * 2)
    crop_box = np.add(media_box, [margin, margin, -margin, -2 * margin])
    entries = b"/MediaBox[%d %d %d %d]/CropBox[%d %d %d %d]/Rotate %d/UserUnit %g"
    original = build_pdf_page(b"", entries=entries % (*media_box, *crop_box, rotation, user_unit))
    size = viewers.render_with_pdfium(original)[0].size
    line = build_line("winter garden")
    assert_text(output := export_pdf(original, build_page(line, size=size)), line.text)
    for word in line.words:
        assert viewers.find_pdfium_box(output, word.text, size) == pytest.approx(word.box, abs=2)
        assert viewers.get_poppler_boxes(output, size)[word.text] == pytest.approx(word.box, abs=2)
