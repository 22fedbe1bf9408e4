import gc
import io
import random
import string
import weakref
from pathlib import Path

import numpy as np
import pikepdf
import pytest
from bidi import get_display
from PIL import Image

from app.errors import RequestError
from app.ocr.text_layer.bidi import reorder_text
from app.runtime.context import RequestContext
from app.service import images
from app.service.options import PAGE
from tests.app.ocr.text_layer.pdf_builders import (
    build_mapped_pdf,
    build_unicode_pdf,
    format_gray_image,
    format_line,
    format_lines,
)
from tests.app.sources.file_builders import build_pdf_page, format_stream, load_pages
from tests.app.sources.test_pdf import CJK_FONT
from tests.samples import build_pdf, generate_sentences, render_line

LINES = (
    "Invoice 4471 for the winter season",
    "Payment is due within thirty days",
    "Total 1,384.50",
)
PAGE_CONTENT = format_lines(*LINES)
SCAN = format_gray_image(render_line("Received with thanks"))


def read_lines(service, data, **options):
    (page,) = service.document(data, **options).pages
    return [(line.text, line.source) for line in page.lines]


def mark_as_pdf(*texts):
    return [(text, "pdf") for text in texts]


def test_text_layer_is_the_default_unless_a_model_is_named(builtin_service):
    data = build_pdf_page(PAGE_CONTENT)
    for options, source in (
        ({}, "pdf"),
        ({"text_layer": "ignore"}, "ocr"),
        ({"model": "builtin"}, "ocr"),
        ({"model": "builtin", "text_layer": "auto"}, "pdf"),
    ):
        assert read_lines(builtin_service, data, **options) == [(text, source) for text in LINES]


GEOMETRY_CASES = {
    "upright": build_pdf_page(PAGE_CONTENT),
    **{
        f"page rotated by {angle}": build_pdf_page(PAGE_CONTENT, entries=b"/Rotate %d" % angle)
        for angle in (90, 180, 270)
    },
    "text rotated by 30": build_pdf_page(b".866 .5 -.5 .866 150 -90 cm " + PAGE_CONTENT),
    "text rotated by 45": build_pdf_page(b".707 .707 -.707 .707 220 -100 cm " + PAGE_CONTENT),
    "crop box": build_pdf_page(PAGE_CONTENT, entries=b"/CropBox[10 150 300 280]"),
    "user unit": build_pdf_page(
        b".1 0 0 .1 0 0 cm " + PAGE_CONTENT, (36, 29), entries=b"/UserUnit 10"
    ),
    "form": build_pdf_page(
        b"1 0 0 1 9 -30 cm/X0 Do",
        xobjects=[
            format_stream(PAGE_CONTENT, b"/Subtype/Form/BBox[0 0 999 999]/Matrix[.8 0 0 .8 0 0]")
        ],
    ),
}


@pytest.mark.parametrize("name", GEOMETRY_CASES)
def test_word_boxes_fit_the_rendered_page(builtin_service, name):
    (page,) = builtin_service.document(GEOMETRY_CASES[name]).pages
    assert [(line.text, line.source) for line in page.lines] == mark_as_pdf(*LINES)
    (image,) = load_pages(GEOMETRY_CASES[name], grayscale=True)
    assert (page.width, page.height, page.dpi) == (*image.size, image.info["rendered_dpi"])
    is_dark = np.asarray(image) < 128
    is_uncovered = is_dark.copy()
    for left, top, right, bottom in (word.box for line in page.lines for word in line.words):
        assert is_dark[top:bottom, left:right].mean() > 0.04
        is_uncovered[top:bottom, left:right] = False
    assert is_uncovered.sum() < 0.005 * is_dark.sum()


@pytest.mark.parametrize("name", GEOMETRY_CASES)
def test_finished_rows_equal_decoded_rows(builtin_service, name):
    data = GEOMETRY_CASES[name].replace(b"(Total 1,384.50)Tj", b"[(Total)-9000(1,384.50)]TJ")
    (finished,), (decoded,) = (
        builtin_service.document(data, **o).pages for o in ({}, {"ignore": "#"})
    )
    assert len(finished.lines[-1].words) == 2
    for line in decoded.lines:  # the space between two phrases is not quite certain
        line.confidence = round(line.confidence, 5)
    assert finished.lines == decoded.lines


def test_drawing_order_does_not_matter(builtin_service):
    lines = generate_sentences(4, 4)
    objects = [
        format_line(character, 20 + 7.2 * column, 250 - 16 * row)
        for row, line in enumerate(lines)
        for column, character in enumerate(line)
        if character != " "
    ]
    random.Random(0).shuffle(objects)
    data = build_pdf_page(b"".join(objects)).replace(b"Helvetica", b"Courier")
    assert read_lines(builtin_service, data) == mark_as_pdf(*lines)


TYPOGRAPHY_CASES = {
    "gaps for spaces": (b"[(of)-280(the)-280(fi)20(eld)]TJ", "of the field"),
    "letter spacing": (b"3 Tc(ANNUAL REPORT)Tj", "ANNUAL REPORT"),
    "superscript": (b"(10)Tj/F 8 Tf 5 Ts(4)Tj/F 12 Tf 0 Ts( cells)Tj", "10⁴ cells"),
    "separate accent": (b"[(caf\\302)450(e noir)]TJ", "café noir"),
    "ligature": (b"(of\\256ce)Tj", "office"),
    "overprinted": (b"(Total due)Tj .4 0 Td(Total due)Tj 0 .3 Td(Total due)Tj", "Total due"),
    "actual text": (b"(o)Tj/Span<</ActualText(ff)>>BDC(ff)Tj EMC(ice)Tj", "office"),
}


@pytest.mark.parametrize("name", TYPOGRAPHY_CASES)
def test_typography_gives_the_typed_text(builtin_service, name):
    operators, expected_text = TYPOGRAPHY_CASES[name]
    data = build_pdf_page(b"BT/F 12 Tf 20 200 Td " + operators + b" ET")
    assert read_lines(builtin_service, data) == mark_as_pdf(expected_text)


def test_drop_capital_starts_its_word(builtin_service):
    lines = "he season begins in", "winter, and ends when", "the harbour thaws"
    content = format_line("T", y=218, size=56)
    content += b"".join(format_line(text, 57, 250 - 16 * row) for row, text in enumerate(lines))
    assert builtin_service.document(build_pdf_page(content)).text == "T" + "\n".join(lines)


def test_hyphen_at_a_line_end_is_kept(builtin_service):
    content = format_lines("a long and well-", "known sen~", "tence")
    data = build_mapped_pdf(content, {"~": "\xad"}).replace(
        b"/ToUnicode", b"/Encoding<</Differences[126/hyphen]>>/ToUnicode"
    )
    assert read_lines(builtin_service, data) == mark_as_pdf(
        "a long and well-", "known sen-", "tence"
    )


def test_scripts_that_no_model_has_are_taken(service):
    texts = (
        "Счёт оплачен полностью",
        "Τιμολόγιο για τον μήνα",
        "все так, то же",
        "Trương “đã trả” — 5 × 3",
    )
    data = build_unicode_pdf(*((text, 20, 250 - 16 * row) for row, text in enumerate(texts)))
    assert read_lines(service, data) == mark_as_pdf(*texts)


def test_right_to_left_text_is_in_logical_order(builtin_service):
    data = build_unicode_pdf(
        ("םלוע (ABC Ltd) 12.50 םולש", 150, 250), ("ןושאר", 280, 234), ("ינש", 150, 234)
    )
    (page,) = builtin_service.document(data, find={"word": "שלום"}).pages
    assert page.text == "שלום 12.50 (ABC Ltd) עולם\nראשון שני"
    assert page.found["word"][0].box == page.lines[0].words[0].box
    assert page.lines[0].words[0].box[0] > page.lines[0].words[-1].box[0]


@pytest.mark.parametrize(
    "logical", ["abc שלום עולם def ghi jkl", "סך 1,384.50 שקל", "הנחה 15% (עד מחר)."]
)
def test_reordering_inverts_the_bidirectional_algorithm(logical):
    assert reorder_text(get_display(logical))[0] == logical


@pytest.mark.skipif(
    not any(Path("/usr/share/fonts").rglob("NotoSansCJK*")), reason="needs fonts-noto-cjk"
)
@pytest.mark.parametrize(("mode", "step"), [(b"H", b"0 -20"), (b"V", b"-20 0")])
def test_cjk_text_is_taken_in_both_writing_modes(default_service, mode, step):
    texts = "发票号码和日期", "请在三十天内付款"
    first, second = (text.encode("utf-16-be").hex().encode() for text in texts)
    content = b"BT/F 14 Tf 100 200 Td<%b>Tj %b Td<%b>Tj ET" % (first, step, second)
    data = build_pdf_page(content, font=CJK_FONT.replace(b"UCS2-H", b"UCS2-" + mode))
    assert read_lines(default_service, data) == mark_as_pdf(*texts)


LETTERS = string.ascii_letters
DAMAGED_MAPS = {
    "shifted letters": dict(zip(LETTERS, LETTERS[1:] + "a", strict=True)),
    "Cyrillic": {letter: chr(0x410 + index) for index, letter in enumerate(LETTERS)},
    "ideographs": {letter: chr(0x4E00 + index) for index, letter in enumerate(LETTERS)},
    "private use": {letter: chr(0xE000 + index) for index, letter in enumerate(LETTERS)},
    "punctuation": {c: string.punctuation[i % 32] for i, c in enumerate(LETTERS + string.digits)},
}


@pytest.mark.parametrize("name", DAMAGED_MAPS)
def test_font_with_a_damaged_map_is_recognized(default_service, name):
    data = build_mapped_pdf(PAGE_CONTENT, DAMAGED_MAPS[name])
    assert read_lines(default_service, data) == [(text, "ocr") for text in LINES]


def test_one_wrong_code_affects_only_its_words(service):
    data = build_mapped_pdf(PAGE_CONTENT, {"4": "9"})
    assert read_lines(service, data) == list(zip(LINES, ("ocr", "pdf", "ocr"), strict=True))


def test_pasted_scan_is_read_in_its_position(service):
    content = format_line("Above the scan", y=250) + format_line("Below the scan", y=200)
    data = build_pdf_page(content + b"140 0 0 20 16 220 cm/X0 Do", xobjects=[SCAN])
    expected = [
        ("Above the scan", "pdf"),
        ("Received with thanks", "ocr"),
        ("Below the scan", "pdf"),
    ]
    assert read_lines(service, data) == expected


def test_form_field_joins_the_row_of_its_label(default_service):
    field = b"/Annots[<</Subtype/Widget/FT/Tx/T(a)/V(Smith)/Rect[70 195 170 213]/AP<</N 6 0 R>>>>]"
    appearance = format_stream(
        format_line("Smith 4471", 2, 5),
        b"/Subtype/Form/BBox[0 0 100 18]/Resources<</Font<</F 5 0 R>>>>",
    )
    data = build_pdf_page(format_line("Name:"), entries=field, xobjects=[appearance])
    data = data.replace(b"/Catalog", b"/Catalog/AcroForm<</Fields[]>>")
    (page,) = default_service.document(data, find={"name": r"Name: \w+"}).pages
    assert (page.text, page.found["name"][0].text) == ("Name: Smith 4471", "Name: Smith")


def test_guides_and_find_work_on_the_layer(default_service):
    data = build_pdf(["Pay to the account DE89 3704 0044", "0532 0130 00 by Friday", "1384.50"])
    (page,) = default_service.document(
        data, find={"iban": {"pattern": r"DE\d{20}", "check": "iban", "ignore": " "}}
    ).pages
    (hit,) = page.found["iban"]
    assert (hit.text, hit.line, hit.confidence) == (
        "DE89370400440532013000",
        0,
        pytest.approx(1, abs=1e-3),
    )
    assert hit.box[1::2] == (page.lines[0].words[0].box[1], page.lines[1].words[0].box[3])
    (page,) = default_service.document(data, pattern=r"\d+\.\d\d|Ж").pages
    assert [(line.text, line.matched) for line in page.lines] == [
        *[(None, False)] * 2,
        ("1384.50", True),
    ]


def test_region_and_layout_select_and_join_text(builtin_service):
    data = build_pdf_page(PAGE_CONTENT)
    (page,) = builtin_service.document(data).pages
    left, top, right, _ = page.lines[1].words[0].box
    bottom = page.lines[2].words[0].box[3]
    corners = [[left, top], [right, top], [right, bottom], [left, bottom]]
    for region in ([left, top, right, bottom], corners):
        (cropped,) = builtin_service.document(data, region=region).pages
        assert cropped.lines[0].words[0].box == page.lines[1].words[0].box
        assert [line.text for line in cropped.lines] == ["Payment", "Total 1,3"]
    assert read_lines(builtin_service, data, region=[0, 700, 99, 790]) == []
    assert read_lines(builtin_service, data, layout="line") == mark_as_pdf(" ".join(LINES))


def test_features_have_the_visible_rules_fonts_and_figures(builtin_service, monkeypatch):
    rows, read_page_rows = [], images.read_page_rows

    def record_rows(*arguments):
        page_rows, image = read_page_rows(*arguments)
        rows.extend(page_rows)
        return rows, image

    monkeypatch.setattr(images, "read_page_rows", record_rows)
    content = b"q 1 g 9 9 99 99 re f Q 36 180 144 .5 re f q 72 0 0 72 216 36 cm/X0 Do Q "
    content += format_line("Heading", size=18, state="2 Tr .3 w") + format_line(
        "Body", y=160, size=9
    )
    figure = format_gray_image(Image.new("L", (8, 8), 128))
    builtin_service.document(build_pdf_page(content, xobjects=[figure]))
    rules, _, font_sizes, is_bold, figure_quads = rows[0].features
    assert rules == pytest.approx(np.array([[[100, 299.3], [500, 299.3]]]), abs=0.1)
    assert (font_sizes.round().tolist(), is_bold.tolist()) == ([50, 25], [True, False])
    assert figure_quads[:, ::2].round().tolist() == [[[600, 500], [800, 700]]]


def test_pages_are_freed_without_the_garbage_collector(builtin_service, monkeypatch):
    references, read_page_rows = [], images.read_page_rows

    def record_images(resources, pipeline, page, *arguments):
        rows, image = read_page_rows(resources, pipeline, page, *arguments)
        references.extend(map(weakref.ref, (page.preview, image)))
        return rows, image

    monkeypatch.setattr(images, "read_page_rows", record_images)
    gc.disable()
    try:
        builtin_service.document(
            build_pdf_page(PAGE_CONTENT + b"140 0 0 20 16 20 cm/X0 Do", xobjects=[SCAN])
        )
        assert [reference() for reference in references] == [None, None]
    finally:
        gc.enable()


PASSWORD = "sésame 4471x"


def encrypt_pdf(data, user_password=PASSWORD, revision=6):
    encryption = pikepdf.Encryption(owner="owner", user=user_password, R=revision)
    with pikepdf.open(io.BytesIO(data)) as pdf:
        pdf.save(file := io.BytesIO(), encryption=encryption)
    return file.getvalue()


@pytest.mark.parametrize("revision", [4, 6])
def test_password_opens_an_encrypted_file(builtin_service, revision):
    data = encrypt_pdf(build_pdf(LINES), revision=revision)
    for options in ({"password": PASSWORD}, {"password": "owner", "text_layer": "ignore"}):
        assert builtin_service.document(data, **options).text == "\n".join(LINES)
    options = PAGE.parse_options({"password": PASSWORD})
    assert builtin_service.run(PAGE, data, options, RequestContext()).page_count == 1


def test_password_is_ignored_where_none_is_needed(builtin_service):
    for data in (build_pdf(LINES), encrypt_pdf(build_pdf(LINES), "")):
        assert builtin_service.document(data, password=PASSWORD).text == "\n".join(LINES)


@pytest.mark.parametrize(
    ("password", "message"),
    [
        (None, "needs the option 'password'"),
        ("wrong", "is incorrect"),
        (PASSWORD + "\0", "is incorrect"),
    ],
)
def test_missing_and_wrong_passwords_are_told_apart(builtin_service, password, message):
    with pytest.raises(RequestError, match=message) as error:
        builtin_service.document(encrypt_pdf(build_pdf(LINES)), password=password)
    assert error.value.code == "encrypted_pdf"


def test_password_reaches_no_response_log_or_metric(server):
    files, responses = {"image": encrypt_pdf(build_pdf(LINES))}, []
    for path in ("/v1/document", "/v1/page"):
        for password, status in ((PASSWORD, 200), ("wrong 4471x", 422), ("4471x" * 999, 422)):
            responses.append(server.post(path, files=files, params={"password": password}))
            assert responses[-1].status_code == status
    assert responses[0].json()["text"] == "\n".join(LINES)
    outputs = [server.log, server.get("/metrics").text, *(response.text for response in responses)]
    assert not any("4471x" in output for output in outputs)
