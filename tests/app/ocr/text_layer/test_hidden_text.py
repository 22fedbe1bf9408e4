"""Text that a person does not see never comes back, and the text around it does."""

import re
import string

import pytest
from hypothesis import given
from hypothesis import strategies as st

from app.sources.pdf import PdfReader
from tests.app.ocr.text_layer.pdf_builders import (
    COURIER,
    COURIER_WIDTH_EMS,
    format_gray_image,
    format_line,
)
from tests.app.sources.file_builders import build_pdf_page, format_stream
from tests.samples import render_line

IMAGE = b"/Subtype/Image/Width 4/Height 4/ColorSpace/DeviceGray/BitsPerComponent 8"
FORM = b"/Subtype/Form/BBox[-999 -999 999 999]"
STATES = (
    b"/ExtGState<</Clear<</ca 0/CA 0>>/Faint<</ca .02>>/Lighten<</BM/Lighten>>"
    b"/Masked<</SMask<</S/Luminosity/G 7 0 R>>>>>>/Properties<</Off 8 0 R>>"
)
HIDDEN_STATES = {
    "white": "1 g",
    "nearly white": ".96 g",
    "white in CMYK": "0 0 0 0 k",
    "white outline": "1 G 1 Tr",
    "invisible mode": "3 Tr",
    "clip mode": "7 Tr",
    "no alpha": "/Clear gs",
    "faint alpha": "/Faint gs",
    "blend mode": "1 g 0 0 999 999 re f 0 g/Lighten gs",
    "soft mask": "/Masked gs",
    "empty clip path": "0 0 1 1 re W n",
    "off the page": "1 0 0 1 900 0 cm",
    "squeezed": "1 Tz",
}
COVERS = ("black box", "white box", "image", "annotation", "clip hole", "black background")
METHODS = (*HIDDEN_STATES, *COVERS, "tiny", "optional content", "transparent form")
DARK_METHODS = ("black box", "black background", "annotation", "squeezed")  # they leave black
# The alphabets are disjoint, so that each returned character shows where it came from.
visible_texts = st.text(string.ascii_lowercase, min_size=1, max_size=8)
secrets = st.text(string.ascii_uppercase + string.digits, min_size=1, max_size=8)


def build_page(content, *, annotations=b"", form=b"", entries=b""):
    xobjects = [
        format_stream(b"\x80" * 16, IMAGE),
        format_stream(b"0 g 0 0 999 999 re f", FORM + b"/Group<</S/Transparency/CS/DeviceGray>>"),
        b"<</Type/OCG/Name(Off)>>",
        format_stream(form, FORM),
        format_stream(b"0 0 1 1 re f", b"/Subtype/Form/BBox[0 0 1 1]"),
    ]
    entries += b"/Annots[%b]" % annotations
    data = build_pdf_page(content, font=COURIER, xobjects=xobjects, entries=entries)
    layers = b"/OCProperties<</OCGs[8 0 R]/D<</OFF[8 0 R]>>>>"
    return data.replace(b"/XObject<<", STATES + b"/XObject<<").replace(
        b"/Catalog", b"/Catalog" + layers
    )


def apply_cover(method, text, box):
    """Return the arguments of `build_page` that draw `text`, and hide (x, y, width, height)."""
    x, y, width, height = box
    rectangle = b"%g %g %g %g re " % box
    contents = {
        "black box": text + rectangle + b"f ",
        "white box": text + b"q 1 g " + rectangle + b"f Q ",
        "image": text + b"q %g 0 0 %g %g %g cm/X0 Do Q " % (width, height, x, y),
        "clip hole": b"q 0 0 999 999 re " + rectangle + b"W* n " + text + b"Q ",
        "black background": rectangle + b"f " + text,
        "annotation": text,
    }
    annotation = b"<</Subtype/Square/Rect[%g %g %g %g]/AP<</N 10 0 R>>>>" % (
        x,
        y,
        x + width,
        y + height,
    )
    return {"content": contents[method], "annotations": annotation * (method == "annotation")}


def hide_text(method, secret, x, y, size):
    """Return the arguments of `build_page` that draw `secret` so that it does not show."""
    text = format_line(secret, x, y, size, HIDDEN_STATES.get(method, ""))
    if method in COVERS:
        width = len(secret) * COURIER_WIDTH_EMS * size
        return apply_cover(method, text, (x, y - size / 4, width, 1.1 * size))
    if method == "transparent form":
        return {"content": b"q/Clear gs/X3 Do Q ", "form": text}
    contents = {
        "tiny": format_line(secret, x, y, 0.8),
        "optional content": b"/OC/Off BDC " + text + b"EMC ",
    }
    return {"content": contents.get(method, text)}


def read_legible_text(data):
    """Return the characters that the layer may contribute to a result, in drawing order."""
    if not (preview := PdfReader(data, 50_000_000).read_text_layer(0)):
        return ""
    characters = preview.info["text_layer"].characters
    return "".join(map(chr, characters.codes[characters.is_legible]))


@given(
    st.sampled_from(METHODS),
    secrets,
    st.tuples(visible_texts, visible_texts),
    st.integers(7, 20),
    st.floats(20, 200),
    st.sampled_from((0, 90, 180, 270)),
)
def test_hidden_text_between_visible_text_is_omitted(method, secret, neighbors, size, y, rotation):
    (before, after), width = neighbors, COURIER_WIDTH_EMS * size
    arguments = hide_text(method, secret, x := 20 + len(before) * width, y, size)
    arguments["content"] += format_line(before, 20, y, size)
    arguments["content"] += format_line(after, x + len(secret) * width, y, size)
    data = build_page(**arguments, entries=b"/Rotate %d" % rotation)
    assert sorted(read_legible_text(data)) == sorted(before + after)


@given(
    st.sampled_from([method for method in METHODS if method not in DARK_METHODS]),
    secrets,
    visible_texts,
    st.floats(-4, 4),
    st.floats(-4, 4),
)
def test_hidden_text_below_visible_text_is_omitted(method, secret, text, x_offset, y_offset):
    arguments = hide_text(method, secret, 50, 100, 12)
    arguments["content"] += format_line(text, 50 + x_offset, 100 + y_offset)
    assert sorted(read_legible_text(build_page(**arguments))) == sorted(text)


@given(
    st.sampled_from(COVERS),
    secrets,
    st.sampled_from(("top", "middle", "bottom")),
    st.floats(0.5, 0.9),
    st.integers(9, 24),
)
def test_partly_covered_characters_are_not_taken(method, secret, part, fraction, size):
    height = 0.6 * size  # of Courier's capitals
    y = 100 + (1 - fraction) * height * {"top": 1, "middle": 0.5, "bottom": 0}[part]
    low, high = y - size * (part == "bottom"), y + fraction * height + size * (part == "top")
    arguments = apply_cover(method, format_line(secret, 50, 100, size), (40, low, 200, high - low))
    arguments["content"] += format_line("visible")
    assert read_legible_text(build_page(**arguments)) == "visible"


@given(st.sampled_from(COVERS), secrets, st.floats(0.2, 0.5), st.integers(9, 24))
def test_cover_that_starts_inside_a_character_hides_it(method, secret, shown_fraction, size):
    x = 20 + (4 + shown_fraction) * COURIER_WIDTH_EMS * size
    arguments = apply_cover(method, format_line("name" + secret, size=size), (x, 190, 300, 40))
    assert read_legible_text(build_page(**arguments)) == "name"


@pytest.mark.parametrize("method", METHODS)
def test_document_has_only_the_visible_text(builtin_service, method):
    arguments = hide_text(method, "SECRET 4471", 20, 150, 12)
    arguments["content"] += format_line("Total due 1,384.50")
    (page,) = builtin_service.document(build_page(**arguments), find={"n": "4471"}).pages
    assert [(line.text, line.source) for line in page.lines] == [("Total due 1,384.50", "pdf")]
    assert page.found == {"n": []}


def test_characters_on_top_of_each_other_are_not_taken():
    content = format_line("SECRET4471", y=100, state="-7 Tc") + format_line("visible")
    assert read_legible_text(build_page(content)) == "visible"


@pytest.mark.parametrize("is_scan", [False, True])
def test_text_below_black_glyphs_is_not_uncovered_for_recognition(builtin_service, is_scan):
    secret = b"q 90 0 0 16 20 146 cm/X0 Do Q " if is_scan else format_line("SECRET 4471", 22, 150)
    cover = b"BT/Blocks 40 Tf -12 Tc 19 140 Td(nnnnnn)Tj ET"
    data = build_pdf_page(
        format_line("Total due") + secret + cover,
        xobjects=[format_gray_image(render_line("SECRET 4471"))],
    ).replace(b"/F 5 0 R", b"/F 5 0 R/Blocks<</Type/Font/Subtype/Type1/BaseFont/ZapfDingbats>>")
    assert "SECRET 4471" in builtin_service.document(data.replace(b"nnnnnn", b"      ")).text
    assert re.findall(r"\w+", builtin_service.document(data).text) == ["Total", "due"]


def test_text_below_the_stroke_of_a_giant_letter_is_not_uncovered(builtin_service):
    content = format_line("Total due", y=40) + b"q 80 0 0 14 150 148 cm/X0 Do Q "
    image = format_gray_image(render_line("SECRET 4471"))
    cover = b"BT/F 170 Tf 1.2 0 0 1 125 148 Tm(L)Tj ET"
    for data, is_shown in ((content, True), (content + cover, False)):
        text = builtin_service.document(build_pdf_page(data, xobjects=[image])).text
        assert ("4471" in text) == is_shown


def test_text_outside_the_crop_box_is_omitted():
    content = (
        format_line("inside", 120, 150)
        + format_line("LEFT", 20, 150)
        + format_line("TOP", 120, 250)
    )
    assert read_legible_text(build_page(content, entries=b"/CropBox[100 100 300 200]")) == "inside"


@pytest.mark.parametrize("replacement", ["4471", "The account number is 4471"])
def test_actual_text_does_not_reveal_what_it_replaces(builtin_service, replacement):
    marked = b"/Span<</ActualText(%b)>>BDC %bEMC" % (replacement.encode(), format_line("XXXX", 80))
    assert (
        builtin_service.document(build_page(format_line("Account") + marked)).text == "Account XXXX"
    )


VISIBLE_CASES = {
    "white on black": b"0 190 300 30 re f " + format_line("visible", state="1 g"),
    "gray": format_line("visible", state=".7 g"),
    "half transparent": format_line("visible") + b"q/Faint gs 0 190 300 30 re f Q",
    "outlined": format_line("visible", size=30, state=".5 w 1 Tr"),
    "underlined": format_line("visible") + b"20 198 60 .6 re f",
    "on an image": b"q 300 0 0 30 0 190 cm/X0 Do Q " + format_line("visible"),
    "in a clip path": format_line("visible", state="0 150 m 300 150 l 0 288 l W n"),
}


@pytest.mark.parametrize("name", VISIBLE_CASES)
def test_visible_text_is_taken(name):
    assert read_legible_text(build_page(VISIBLE_CASES[name])) == "visible"
