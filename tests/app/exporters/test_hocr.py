from xml.etree import ElementTree

import pytest

from app.exporters.hocr import HocrWriter
from app.exporters.registry import HOCR
from tests.app.exporters.results import (
    UPRIGHT_QUAD,
    MemoryStream,
    build_block,
    build_document,
    build_line,
    build_page,
    build_table,
    export_results,
)


def format_document(pages):
    return export_results(HOCR, {"a.pdf": build_document(*pages)})


def find_elements(markup, class_name):
    return ElementTree.fromstring(markup).findall(f".//*[@class='{class_name}']")


def get_titles(markup, class_name):
    return [element.get("title") for element in find_elements(markup, class_name)]


def test_titles_hold_boxes_page_index_resolution_and_confidence():
    lower_line = build_line("c", ((5, 50), (90, 50), (90, 70), (5, 70)))
    markup = format_document([build_page(build_line("a b"), lower_line, number=3, dpi=199.6)])
    assert get_titles(markup, "ocr_page") == ["bbox 0 0 200 100; ppageno 2; scan_res 200 200"]
    assert get_titles(markup, "ocr_carea") == ["bbox 5 20 110 70; x_type paragraph"]
    assert get_titles(markup, "ocr_par") == ["bbox 5 20 110 70"]
    assert get_titles(markup, "ocr_line") == ["bbox 10 20 110 40", "bbox 5 50 90 70"]
    assert get_titles(markup, "ocrx_word")[1] == "bbox 11 20 12 40; x_wconf 75"


@pytest.mark.parametrize(("first_corner", "angle"), [(1, 270), (2, 180), (3, 90)])
def test_rotated_line_has_counterclockwise_text_angle(first_corner, angle):
    quad = UPRIGHT_QUAD[first_corner:] + UPRIGHT_QUAD[:first_corner]
    markup = format_document([build_page(build_line("a", quad))])
    assert get_titles(markup, "ocr_line") == [f"bbox 10 20 110 40; textangle {angle}"]


def test_markup_is_escaped_and_invalid_xml_characters_are_removed():
    markup = format_document([build_page(build_line("<b>&\x00\ud800\uffff</b>"))])
    assert [word.text for word in find_elements(markup, "ocrx_word")] == ["<b>&</b>"]


def test_lines_without_words_are_omitted():
    markup = format_document([build_page(build_line(None))])
    assert len(find_elements(markup, "ocr_page")) == 1
    assert find_elements(markup, "ocr_carea") == find_elements(markup, "ocr_line") == []


def test_writer_joins_files_into_one_document_with_unique_ids():
    page = build_page(build_line("a b"), build_line("c"))
    documents = {"a.pdf": build_document(page, page), "b.png": build_document(page)}
    markup = export_results(HOCR, documents)
    assert markup == format_document([page] * 3)
    ids = [element.get("id") for element in ElementTree.fromstring(markup).iterfind(".//*[@id]")]
    assert len(set(ids)) == len(ids) == 3 * 6


def test_interrupted_writer_closes_the_document():
    stream, page = MemoryStream(), build_page(build_line("a"))
    with pytest.raises(KeyboardInterrupt), HocrWriter(stream) as writer:
        writer.write_pages("a.pdf", [page])
        raise KeyboardInterrupt
    assert stream.text == format_document([page])


def test_blocks_have_their_class_and_table_words_their_cell():
    blocks = [
        build_table([["a", None], ["b", "c"]], {(0, 0): (1, 2)}, [0, 1]),
        build_block("heading", "d", [2], level=2),
    ]
    markup = format_document([build_page(*map(build_line, ("a", "b c", "d")), blocks=blocks)])
    (table,), (heading,) = find_elements(markup, "ocr_table"), find_elements(markup, "ocr_title")
    words = table.findall("*[@class='ocr_carea']/*[@class='ocr_par']/*[@class='ocr_line']/*")
    cells = [word.get("title").partition("x_cell ")[2] for word in words]
    assert cells == ["0 0 1 2", "1 0 1 1", "1 1 1 1"]
    assert heading[0].get("title").endswith("x_type heading; x_level 2")
    assert "".join(heading.itertext()).strip() == "d"


def test_line_that_two_blocks_share_is_written_once():
    blocks = [build_block("paragraph", text, [0]) for text in "ab"]
    markup = format_document([build_page(build_line("a b"), blocks=blocks)])
    assert len(find_elements(markup, "ocr_line")) == 1
