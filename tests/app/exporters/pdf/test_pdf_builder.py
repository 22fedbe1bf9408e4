"""A PDF file keeps its pixels, its structure and its encryption, and has each text once."""

import io

import pikepdf
import pytest
from pikepdf import Dictionary, Name
from PIL import Image

from app.errors import LimitExceededError, RequestError
from tests.app.exporters.pdf import viewers
from tests.app.exporters.pdf.viewers import (
    assert_same_pixels,
    assert_text,
    build_line,
    build_page,
    export_pdf,
)
from tests.app.sources.file_builders import build_pdf_page, format_stream
from tests.samples import encode_image, render_page

COURIER = b"<</Type/Font/Subtype/Type1/BaseFont/Courier>>"
COVER = b"q .8 g 0 0 360 288 re f Q "
SCAN = encode_image(render_page((720, 576), (40, 40, ["winter garden"])), "PDF", resolution=144)


def build_pdf(content, **options):
    return build_pdf_page(content, font=COURIER, **options)


def format_text(text, row=0, operators=b""):
    """Draw `text` where `build_row` has it: 10-point Courier is 12 pixels wide at 144 dpi."""
    return b"BT /F 10 Tf %b 20 %d Td (%b) Tj ET " % (operators, 259 - 20 * row, text)


def build_row(text, row=0, **fields):
    return build_line(text, (40, 40 + 40 * row), **fields)


def format_form(content, entries=b""):
    return format_stream(content, b"/Subtype/Form/BBox[0 0 360 288]" + entries)


def edit_pdf(data, edit=lambda pdf: None, **save_options):
    with pikepdf.open(io.BytesIO(data)) as pdf:
        edit(pdf)
        pdf.trailer.Size = 0  # `build_pdf_page` omits it
        pdf.save(output := io.BytesIO(), **save_options)
    return output.getvalue()


def assert_export(original, lines, expected, **job_fields):
    """Check the text and the pixels, and that a second run changes neither."""
    page, original = build_page(*lines), edit_pdf(original)
    first = export_pdf(original, page, **job_fields)
    second = export_pdf(first, page, **job_fields)
    for output in (first, second):
        assert_text(output, expected)
        assert_same_pixels(original, output)
    assert len(second) < len(first) + 50


def test_scan_gets_one_layer_and_keeps_its_image_stream():
    assert_export(SCAN, [build_row("winter garden")], "winter garden")
    output = export_pdf(SCAN, build_page(build_row("winter garden")))
    assert viewers.list_images(output) == viewers.list_images(SCAN)


@pytest.mark.parametrize(
    "content",
    [
        b"2 0 0 2 30 30 cm 0 0 9 9 re f",
        b"q q 0 1 -1 0 99 0 cm 0 0 9 9 re W n 5 Tc 7 Ts 50 Tz 0 0 9 9 re f",
        b"0 0 9 9 re f Q Q 3 0 0 3 0 0 cm",
        b"BI /W 2 /H 1 /BPC 8 /CS /G ID Tj EI",
    ],
    ids=["transform", "open q", "extra Q", "inline image"],
)
@pytest.mark.parametrize("prefix", [b"", format_text(b"old", 3, b"3 Tr")], ids=["new", "replaced"])
def test_unbalanced_graphics_state_does_not_move_the_layer(prefix, content):
    line = build_row("winter garden")
    assert_export(original := build_pdf(prefix + content), [line], line.text)
    box = viewers.find_pdfium_box(export_pdf(original, build_page(line)), "garden", (720, 576))
    assert box == pytest.approx(line.words[1].box, abs=2)


HIDDEN_LAYERS = {
    "render mode 3": {"content": format_text(b"wimter qarden", 0, b"3 Tr")},
    "elsewhere": {"content": format_text(b"unrelated", 5, b"3 Tr")},
    "under the image": {"content": format_text(b"wimter qarden") + COVER},
    "white": {"content": format_text(b"wimter qarden", 0, b"1 g")},
    "all operators": {
        "content": b"BT /F 9 Tf 3 Tr 9 TL 9 99 Td (a) Tj [(b) 9 (c)] TJ (d) ' 1 1 (e) \" "
        b"() Tj [] TJ [() 5] TJ [5] TJ < > Tj ET"
    },
    "nested forms": {
        "content": b"/X0 Do",
        "xobjects": [format_form(b"/X1 Do /X9 Do"), format_form(format_text(b"old", 0, b"3 Tr"))],
    },
    "inherited mode": {"content": b"3 Tr /X0 Do", "xobjects": [format_form(format_text(b"old"))]},
}


@pytest.mark.parametrize("case", HIDDEN_LAYERS)
def test_hidden_layer_is_replaced(case):
    assert_export(build_pdf(**HIDDEN_LAYERS[case]), [build_row("winter garden")], "winter garden")


def test_form_that_draws_itself_is_visited_once():
    form = format_form(format_text(b"old", 3, b"3 Tr") + b"/X0 Do")
    output = export_pdf(build_pdf(b"/X0 Do", xobjects=[form]), build_page(build_row("garden")))
    assert viewers.extract_with_pdfium(output).startswith("garden")


def test_added_text_is_not_inside_the_replacement_text_of_visible_text():
    original = build_pdf(b"/Span <</ActualText (shown)>> BDC %b EMC" % format_text(b"shown"))
    assert_export(
        original, [build_row("shown", source="pdf"), build_row("added", 1)], "shown added"
    )


@pytest.mark.parametrize("row", [0, 1], ids=["overwritten", "blank"])
def test_covered_text_is_removed_from_a_page_without_recognized_text(row):
    original = build_pdf(format_text(b"secret", row) + COVER + format_text(b"shown"))
    assert_export(original, [build_row("shown", source="pdf")], "shown")


def test_text_outside_the_crop_box_is_kept():
    original = build_pdf(format_text(b"cropped", 12), entries=b"/CropBox[0 144 360 288]")
    output = export_pdf(original, build_page(build_row("added"), size=(720, 288)))
    assert viewers.extract_with_poppler(output) == "added cropped"


def test_invisible_text_of_a_blank_page_is_removed():
    assert_export(build_pdf(format_text(b"old", 0, b"3 Tr")), [], "")


def test_visible_text_does_not_move_when_invisible_text_before_it_is_replaced():
    content = b"BT /F 10 Tf 20 259 Td 3 Tr (old ) Tj 0 Tr (shown) Tj ET"
    lines = [build_line("shown", (88, 40), source="pdf"), build_row("added", 1)]
    assert_export(build_pdf(content), lines, "shown added")


@pytest.mark.parametrize("source", ["pdf", "ocr"])
def test_file_that_shows_all_its_text_is_returned_unchanged(source):
    original = build_pdf(format_text(b"winter, garden"))
    assert export_pdf(original, build_page(build_row("winter garden", source=source))) == original


@pytest.mark.parametrize("source", ["pdf", "ocr"])
def test_recognized_lines_are_inserted_between_the_visible_ones(source):
    content = b"2 0 0 2 0 0 cm q .5 0 0 .5 0 0 cm %b %b Q"
    original = build_pdf(content % (format_text(b"second", 1), format_text(b"fourth", 3)))
    names = ["first", "second", "third", "fourth", "fifth"]
    lines = [build_row(name, i, source=source if i % 2 else "ocr") for i, name in enumerate(names)]
    assert_export(original, lines, " ".join(names))


def test_only_the_missing_words_of_a_line_are_added():
    original = build_pdf(format_text(b"Name:"))
    assert_export(original, [build_row("Name: Bergen")], "Name: Bergen")


@pytest.mark.parametrize("text", [b"xjoufs hbsefo", b"wintex garden", b"!#*(), -.:;?!"])
def test_visible_text_with_wrong_characters_is_replaced_by_the_recognized_text(text):
    assert_export(build_pdf(format_text(text)), [build_row("winter garden")], "winter garden")


def test_visible_text_is_preferred_to_a_similar_unreliable_reading():
    line = build_row("wimter garden", confidence=0.2)
    assert_export(build_pdf(format_text(b"winter garden")), [line], "winter garden")


@pytest.mark.parametrize(
    ("confidence", "expected"), [(0.01, "Счёт оплачен"), (0.99, "Cuet onnayeh")]
)
def test_layer_in_a_script_that_recognition_fails_on_is_kept(confidence, expected):
    original = export_pdf(SCAN, build_page(build_row("Счёт оплачен")))
    assert_export(original, [build_row("Cuet onnayeh", confidence=confidence)], expected)


def test_layer_outside_the_region_is_kept():
    original = build_pdf(format_text(b"old", 0, b"3 Tr") + format_text(b"outside", 2, b"1 g"))
    assert_export(original, [build_row("new")], "new outside", region=[0, 0, 720, 80])


def test_optional_content_that_is_off_is_kept():
    def add_group(pdf):
        group = pdf.make_indirect(Dictionary(Type=Name.OCG, Name="translation"))
        pdf.Root.OCProperties = Dictionary(OCGs=[group], D=Dictionary(OFF=[group]))
        pdf.pages[0].Resources.Properties = Dictionary(G=group)

    def turn_on(pdf):
        del pdf.Root.OCProperties.D.OFF

    original = edit_pdf(build_pdf(b"/OC /G BDC %b EMC" % format_text(b"Garten", 2)), add_group)
    output = export_pdf(original, build_page(build_row("garden")))
    assert_text(edit_pdf(output, turn_on), "garden Garten")


def test_unselected_page_keeps_the_streams_that_it_shares():
    def duplicate_page(pdf):
        pdf.pages.append(pdf.pages[0])

    original = edit_pdf(build_pdf(**HIDDEN_LAYERS["nested forms"]), duplicate_page)
    assert_text(export_pdf(original, build_page(build_row("new"), number=2)), "old new")


def test_forms_annotations_outlines_attachments_and_metadata_are_kept():
    def add_structure(pdf):
        field = Dictionary(Subtype=Name.Widget, FT=Name.Tx, T="city", V="Bergen", F=4)
        field.Rect, field.DA = [20, 20, 200, 50], "/Helv 12 Tf 0 g"
        note = Dictionary(Subtype=Name.Square, Rect=[220, 20, 300, 50], C=[1, 0, 0], F=4)
        pdf.pages[0].Annots = [field := pdf.make_indirect(field), note]
        pdf.Root.AcroForm = Dictionary(Fields=[field], NeedAppearances=True)
        pdf.attachments["data.txt"], pdf.docinfo["/Title"] = b"attached", "Report"
        with pdf.open_outline() as outline:
            outline.root.append(pikepdf.OutlineItem("Chapter", 0))

    original = edit_pdf(SCAN, add_structure)
    output = export_pdf(original, build_page(build_row("winter garden")))
    assert_same_pixels(original, output)
    with pikepdf.open(io.BytesIO(output)) as pdf:
        assert pdf.Root.AcroForm.Fields[0].objgen == pdf.pages[0].Annots[0].objgen
        assert pdf.Root.Outlines.First.Dest[0].objgen == pdf.pages[0].objgen
        assert pdf.attachments["data.txt"].get_file().read_bytes() == b"attached"
        assert pdf.docinfo.Title == "Report"


@pytest.mark.parametrize("encryption", [False, pikepdf.Encryption(owner="owner")])
@pytest.mark.parametrize(
    ("stream_filter", "data"),
    [("/LZWDecode", b"\x80\x0b\x60\x50\x22\x0c\x0c\x85\x01"), ("/RunLengthDecode", b"\xf7a\x80")],
)
def test_image_streams_are_not_recompressed(stream_filter, data, encryption):
    entries = b"/Subtype/Image/Width 10/Height 1/ColorSpace/DeviceGray/BitsPerComponent 8/Filter"
    image = format_stream(data, entries + stream_filter.encode())
    original = edit_pdf(
        build_pdf(b"/X0 Do", xobjects=[image]), compress_streams=False, encryption=encryption
    )
    assert viewers.list_images(original) == [(stream_filter, data)]
    output = export_pdf(original, build_page(build_row("winter")))
    assert viewers.list_images(output) == [(stream_filter, data)]


def test_jpeg_2000_stream_is_kept():
    original = encode_image(Image.new("RGBA", (720, 576), "white"), "PDF", resolution=144)
    assert viewers.list_images(original)[0][0] == "/JPXDecode"
    output = export_pdf(original, build_page(build_row("winter")))
    assert viewers.list_images(output) == viewers.list_images(original)


@pytest.mark.parametrize("revision", [3, 4, 6])
@pytest.mark.parametrize("password", ["sécret", "owner"])
def test_encryption_and_permissions_are_kept(revision, password):
    permissions, is_aes = pikepdf.Permissions(print_highres=False), revision > 3
    encryption = pikepdf.Encryption("owner", "sécret", revision, permissions, is_aes, is_aes)
    original = edit_pdf(SCAN, encryption=encryption)
    output = export_pdf(original, build_page(build_row("winter garden")), password=password)
    assert viewers.extract_with_pdfium(output, "sécret") == "winter garden"
    with pytest.raises(pikepdf.PasswordError):
        pikepdf.open(io.BytesIO(output))
    with pikepdf.open(io.BytesIO(output), password="owner") as pdf:
        assert (pdf.owner_password_matched, pdf.encryption.R) == (True, revision)
        assert not pdf.allow.print_highres


def test_restrictions_without_a_user_password_are_kept():
    original = edit_pdf(SCAN, encryption=pikepdf.Encryption(owner="owner"))
    output = export_pdf(original, build_page(build_row("winter garden")), password="unneeded")
    assert_text(output, "winter garden")
    assert pikepdf.open(io.BytesIO(output)).is_encrypted


def test_signature_is_never_invalidated():
    def sign(pdf):
        value = Dictionary(ByteRange=[0, 10, 20, 10], Contents=b"\0")
        field = pdf.make_indirect(Dictionary(FT=Name.Sig, T="signature", V=value))
        pdf.Root.AcroForm = Dictionary(Fields=[Dictionary(T="parent", Kids=[field])])

    original = edit_pdf(SCAN, sign)
    assert export_pdf(original, build_page()) == original
    with pytest.raises(RequestError, match="digital signature"):
        export_pdf(original, build_page(build_row("winter garden")))


def test_output_size_is_limited():
    with pytest.raises(LimitExceededError, match="max_reply_bytes"):
        export_pdf(SCAN, build_page(build_row("winter")), max_reply_bytes=len(SCAN))
