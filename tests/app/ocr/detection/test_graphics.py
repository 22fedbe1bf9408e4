"""Kinds of page whose graphics disturb detection, recognized end to end."""

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont

from tests.samples import SANS, SERIF, encode_image, generate_sentences, render_page

LABELS = ["Garden parcel", "Winter market", "Harbour ticket", "Engine return", "Weather record"]
AMOUNTS = ["849.00", "219.93", "307.45", "652.18", "473.26"]
PITCH = 50


def render_rows(font_path=SANS):
    """Return a page with a label at the left of each row, its drawing context and its font."""
    image, font = Image.new("L", (900, 320), 255), ImageFont.truetype(font_path, 24)
    draw = ImageDraw.Draw(image)
    for index, label in enumerate(LABELS):
        draw.text((40, get_row_center(index)), label, 0, font, "lm")
    return image, draw, font


def get_row_center(index):
    return 50 + PITCH * index


def assert_rows(service, image, values, *, ignore_spaces=False):
    (page,) = service.document(encode_image(image, compress_level=1)).pages
    actual = page.text.replace("–", "-").replace("−", "-")
    expected = "\n".join(f"{label} {value}" for label, value in zip(LABELS, values, strict=True))
    if ignore_spaces:
        actual, expected = actual.replace(" ", ""), expected.replace(" ", "")
    assert (actual, page.unread) == (expected, [])


@pytest.mark.parametrize("leader", [".", ". ", "-", "_"])
def test_leaders_are_dropped(service, leader):
    image, draw, font = render_rows()
    for index, amount in enumerate(AMOUNTS):
        dots = leader * int(500 / font.getlength(leader))
        draw.text((250, get_row_center(index)), dots, 0, font, "lm")
        draw.text((860, get_row_center(index)), amount, 0, font, "rm")
    assert_rows(service, image, AMOUNTS)


@pytest.mark.parametrize("box", [(20, 880), (690, 880), (770, 868)], ids=["row", "cell", "badge"])
def test_light_text_on_a_dark_panel_is_read(service, box):
    image, draw, font = render_rows()
    for index, amount in enumerate(AMOUNTS):
        y, is_dark = get_row_center(index), index % 2
        if is_dark:
            draw.rectangle((box[0], y - 18, box[1], y + 18), 50)
            draw.text((40, y), LABELS[index], 255 if box[0] < 40 else 0, font, "lm")
        draw.text((860, y), amount, 255 * is_dark, font, "rm")
    assert_rows(service, image, AMOUNTS)


def test_dithered_rows_keep_their_signs(service):
    image, draw, font = render_rows()
    amounts = [f"-{amount}" for amount in AMOUNTS]
    for index, amount in enumerate(amounts):
        draw.text((860, get_row_center(index)), amount, 0, font, "rm")
    shading = np.where(np.arange(image.height) // PITCH % 2, 210, 255)[:, None]
    dithered = Image.fromarray(np.minimum(image, np.roll(shading, 25)).astype(np.uint8)).convert(
        "1"
    )
    lines = service.document(encode_image(dithered)).text.splitlines()
    assert [line.split()[-1] for line in lines] == amounts


@pytest.mark.parametrize("sign", ["-", "–"], ids=["hyphen", "en dash"])
@pytest.mark.parametrize(
    "font_path", [SANS, SERIF.with_stem("DejaVuSerif-Bold")], ids=["sans", "bold"]
)
def test_detached_sign_is_kept(service, sign, font_path):
    image, draw, font = render_rows(font_path)
    for index, amount in enumerate(AMOUNTS):
        draw.text((730, get_row_center(index)), sign, 0, font, "lm")
        draw.text((860, get_row_center(index)), amount, 0, font, "rm")
    assert_rows(service, image, [f"-{amount}" for amount in AMOUNTS], ignore_spaces=True)


def test_sign_that_stands_far_from_all_text_is_kept(builtin_service):
    image, draw, font = render_rows()
    for index, amount in enumerate(AMOUNTS):
        draw.text((560, get_row_center(index)), "–", 0, font, "lm")
        draw.text((860, get_row_center(index)), amount, 0, font, "rm")
    large_image = image.resize((2700, 960), Image.Resampling.BICUBIC)
    assert_rows(builtin_service, large_image, [f"- {amount}" for amount in AMOUNTS])


@pytest.mark.parametrize("style", ["joined", "separate", "ticks"])
def test_comb_field_is_read_without_its_boxes(service, style):
    image, draw, font = render_rows()
    numbers = ["3868584", "7169534", "6573128", "3923757", "8813364"]
    for index, number in enumerate(numbers):
        y = get_row_center(index)
        for position, digit in enumerate(number + " "):
            x = 400 + 36 * position
            if style == "ticks":
                draw.line([(x, y + 6), (x, y + 18), (x + 36, y + 18), (x + 36, y + 6)], 0, 2)
            else:
                draw.rectangle(
                    (x, y - 19, x + (37 if style == "joined" else 31), y + 19), None, 0, 2
                )
            draw.text((x + 17, y), digit, 0, font, "mm")
    assert_rows(service, image, numbers)


@pytest.mark.parametrize("padding", [3, 8])
def test_cells_are_split_at_rules(service, padding):
    image, draw, font = render_rows(SERIF)
    width = round(font.getlength(AMOUNTS[0])) + 2 * padding
    for index in range(len(LABELS)):
        y = get_row_center(index)
        for column in range(4):
            x = 400 + width * column
            draw.rectangle((x, y - 25, x + width, y + 25), None, 0)
            draw.text((x + padding, y), AMOUNTS[index - column], 0, font, "lm")
    rows = [" ".join(AMOUNTS[index - column] for column in range(4)) for index in range(5)]
    assert_rows(service, image, rows)


@pytest.mark.parametrize("text", ["GARDEN", "Board 680", "WAVE BEAD"])
@pytest.mark.parametrize("stroke_width", [0, 5], ids=["regular", "bold"])
def test_letters_of_a_headline_are_no_panels(builtin_service, text, stroke_width):
    lines = generate_sentences(6, 9)
    image = render_page((1000, 400), (30, 220, lines), font_size=17)
    ImageDraw.Draw(image).text(
        (30, 30), text, 0, ImageFont.truetype(SANS, 130), stroke_width=stroke_width
    )
    assert builtin_service.document(encode_image(image)).text.splitlines() == [text, *lines]


def test_watermark_adds_nothing_and_hides_nothing(service):
    lines = generate_sentences(8, 7)
    watermark = render_page((800, 320), (90, 80, ["SPECIMEN"]), font_size=120).rotate(
        12, fillcolor=255
    )
    pixels = np.minimum(render_page((800, 320), (30, 30, lines)), np.maximum(watermark, 185))
    assert service.document(encode_image(Image.fromarray(pixels))).text.splitlines() == lines
