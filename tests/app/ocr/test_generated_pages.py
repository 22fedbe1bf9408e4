"""Each difficult kind of page is read exactly, with the default models and with `builtin`."""

from pathlib import Path

import pytest
from PIL import Image, ImageDraw, ImageFont

from app.service.service import Service
from app.settings import Settings
from benchmarks.layout_generator import KINDS, generate_page
from benchmarks.layouts import is_correct
from tests.samples import MONO, SANS, SERIF, encode_image, render_page
from tests.servers import PPOCR_RECOGNIZER

BOLD = Path(SANS).with_name("DejaVuSans-Bold.ttf")
SERVICES = pytest.mark.parametrize("service_name", ["default_service", "builtin_service"])


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("service_name", "font"),
    [("default_service", SERIF), ("builtin_service", SANS)],
    ids=["default", "builtin"],
)
def test_generated_page_is_read(request, service_name, font, kind):
    image, expected = generate_page(kind, Path(font), 0)
    actual = request.getfixturevalue(service_name).document(encode_image(image)).text
    assert is_correct(kind, actual, expected), f"{actual}\n\n{expected}"


@SERVICES
def test_stamp_is_removed_from_a_large_jpeg_file(request, service_name):
    image, expected = generate_page("overlay_stamp", Path(SANS), 1)
    file = encode_image(image.resize((2 * image.width, 2 * image.height)), "JPEG", quality=90)
    assert is_correct(
        "overlay", request.getfixturevalue(service_name).document(file).text, expected
    )


def test_sign_is_not_cut_off_by_the_gutter_of_the_rows_above(builtin_service):
    image, expected = generate_page("signs_leading", Path(MONO), 1)
    assert builtin_service.document(encode_image(image)).text.split() == expected.split()


def test_row_of_narrow_cells_with_two_digits_each_is_no_comb(builtin_service):
    image, numbers = render_page((640, 420), (30, 30, ["Days of the second week"])), range(12, 19)
    draw, font = ImageDraw.Draw(image), ImageFont.truetype(SANS, 22)
    for index, number in enumerate(numbers):
        draw.rectangle((30 + 44 * index, 100, 74 + 44 * index, 140), outline="black", width=2)
        draw.text((52 + 44 * index, 120), str(number), "black", font, "mm")
    text = builtin_service.document(encode_image(image)).text
    assert text.splitlines()[1] == " ".join(map(str, numbers))


@pytest.mark.parametrize("dash", "-–")
def test_lone_dash_is_read_or_unread_with_a_model_that_ignores_it(dash):
    service = Service.load(Settings(model=[str(PPOCR_RECOGNIZER)]))
    image = Image.new("L", (700, 420), "white")
    draw, font = ImageDraw.Draw(image), ImageFont.truetype(BOLD, 24)
    for row, name in enumerate(("Freight", "Customs", "Storage", "Packing")):
        for x, text in ((30, name), (330, dash), (560, "12.50")):
            draw.text((x, 40 + 50 * row), text, "black", font)
    (page,) = service.document(encode_image(image)).pages
    assert sum(len(line.text.split()) - 2 for line in page.lines) + len(page.unread) == 4
