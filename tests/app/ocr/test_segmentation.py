"""Crops that are not one tight, upright line."""

import math

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageOps
from pytest import approx

from app.errors import RequestError
from app.runtime.context import RequestContext
from app.service.options import LOSS, Options
from tests.samples import (
    MONO,
    SANS,
    add_gaussian_noise,
    add_noise_patch,
    encode_image,
    render_line,
    render_page,
)

TEXT = "Garden parcel return 4827"
LINE = render_line(TEXT, 28, 8, SANS)
ROWS = ["Harbour ticket 4552", "Winter 7028", "Market engine 7377"]
THREE_ROWS = encode_image(render_page((270, 112), (10, 8, ROWS)))
PLATE = encode_image(
    render_page(
        (190, 100), (10, 4, ["KM 33", "KT 5963"]), font=MONO, font_size=36, line_spacing=1.25
    )
)


def are_inside_quad(points, quad):
    edges, offsets = np.roll(quad, -1, axis=0) - quad, np.array(points)[:, None] - quad
    return (edges[:, 0] * offsets[..., 1] - edges[:, 1] * offsets[..., 0] >= 0).all()


@pytest.mark.parametrize("degrees", [0, 6, -14, 31, 90, 180, 270, 172])
def test_rotated_line_is_recognized_with_rotated_quad(service, degrees):
    image = LINE.rotate(degrees, Image.Resampling.BICUBIC, expand=True, fillcolor=255)
    reading = service.recognize(encode_image(image))
    assert (reading.text, reading.unread) == (TEXT, [])
    quad = np.array(reading.lines[0].quad)
    direction = np.array([math.cos(math.radians(degrees)), -math.sin(math.radians(degrees))])
    assert quad[1] - quad[0] == approx(direction * LINE.width, abs=25)
    centers = [np.reshape(word.box, (2, 2)).mean(axis=0) for word in reading.words]
    assert are_inside_quad(centers, quad)
    assert (centers[-1] - np.divide(image.size, 2)) @ direction == approx(
        LINE.width / 2 - 44, abs=12
    )


@pytest.mark.parametrize("text", ["996", "NO", "pod", "6", "SOS 1080"])
def test_upright_line_is_not_rotated(service, text):
    image = encode_image(render_line(text, 28, 6, SANS))
    assert service.recognize(image).lines == service.recognize(image, layout="line").lines


@pytest.mark.parametrize("text", ["5 ∞", "5Ж", "7→"])
def test_unknown_glyph_does_not_empty_the_text(builtin_service, text):
    reading = builtin_service.recognize(encode_image(render_line(text, 32, 16, SANS)))
    assert reading.text.startswith(text[0])


@pytest.mark.parametrize("degrees", [30, 45, 60])
def test_illegible_crop_is_unread_with_low_confidence(builtin_service, degrees):
    words = render_line("שלום עולם", size=30, font=SANS).rotate(
        degrees, expand=True, fillcolor="white"
    )
    reading = builtin_service.recognize(encode_image(words))
    assert reading.unread
    assert reading.confidence < 0.9


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("first_word", ["holding", "it"])
def test_line_with_a_stained_word_is_read_whole(builtin_service, first_word, seed):
    image = render_line(f"with {first_word}      borrowed money or a desired return", 32, 7, SANS)
    reading = builtin_service.recognize(encode_image(add_noise_patch(image, (6, 2, 72, 44), seed)))
    assert reading.text.endswith(f"{first_word} borrowed money or a desired return")
    assert (reading.confidence < 0.5, reading.unread) == (True, [])


def test_line_in_wide_noisy_margin_is_located(service):
    reading = service.recognize(
        encode_image(add_gaussian_noise(render_page((640, 280), (170, 190, [TEXT]))), "JPEG")
    )
    assert reading.text == TEXT
    assert reading.words[0].box == approx((170, 190, 252, 218), abs=10)


@pytest.mark.parametrize("text", ["", "7", "42", "3.50"])
def test_border_adds_no_character(service, text):
    image = render_page((160, 52), (24, 12, [text]))
    ImageDraw.Draw(image).rectangle((0, 0, 159, 51), outline=0, width=2)
    assert service.recognize(encode_image(image)).text == text


def test_rows_concatenate_into_one_text_and_matrix(service):
    reading = service.recognize(THREE_ROWS, label="\n".join(ROWS), candidates=[" ".join(ROWS)])
    assert reading.text == reading.hypotheses[0].text == "\n".join(ROWS)
    assert [line.text for line in reading.lines] == ROWS
    assert [[word.text for word in line.words] for line in reading.lines] == [
        r.split() for r in ROWS
    ]
    assert math.prod(line.confidence for line in reading.lines) == approx(reading.confidence, 1e-3)
    assert reading.label.loss == approx(-reading.log_prob) == -reading.candidates[0].log_prob
    assert [line.words[0].box[1] for line in reading.lines] == approx([8, 40, 72], abs=7)
    assert (
        service.run(LOSS, THREE_ROWS, Options(label=reading.text), RequestContext()).loss
        == reading.label.loss
    )
    without_details = service.recognize(THREE_ROWS, details=False)
    assert (without_details.text, without_details.lines) == (reading.text, None)


def test_pattern_matches_across_rows(service):
    spaced = service.recognize(PLATE, pattern=r"[A-Z]{2} \d\d [A-Z]{2} \d{4}")
    assert (spaced.text, spaced.unconstrained.text) == ("KM 33\nKT 5963",) * 2
    tight = service.recognize(PLATE, pattern=r"[A-Z]{2}\d\d[A-Z]{2}\d{4}", ignore=" ")
    assert (tight.text, [line.text for line in tight.lines]) == ("KM33KT5963", ["KM33", "KT5963"])
    assert service.recognize(PLATE, pattern=r"\d{3}").matched is False


def test_layout_line_skips_detection(service):
    (line,) = service.recognize(THREE_ROWS, layout="line", pattern=".+", force=True).lines
    assert line.quad[2][1] - line.quad[0][1] > 90


@pytest.mark.parametrize(
    "region", [[0, 38, 900, 68], "0, 38,900,68", [[5, 38], [160, 38], [160, 68], [5, 68]]], ids=str
)
def test_region_result_uses_image_coordinates(builtin_service, region):
    reading = builtin_service.recognize(THREE_ROWS, region=region)
    assert reading.text == ROWS[1]
    assert reading.words[1].box == approx((88, 38, 145, 68), abs=7)


def test_region_corner_order_sets_orientation(builtin_service):
    width, height = LINE.size
    image = encode_image(ImageOps.expand(LINE, 20, 255).transpose(Image.Transpose.ROTATE_90))
    corners = [[20, 20 + width], [20, 20], [20 + height, 20], [20 + height, 20 + width]]
    assert builtin_service.recognize(image, region=corners, layout="line").text == TEXT


@pytest.mark.parametrize(
    ("region", "cause"),
    [
        ([500, 0, 600, 50], "270 x 112"),
        ([50, 0, 10, 50], "left must be less"),
        ([1, 2, 3], "four"),
        ([[0, 0], [0, 9], [9, 9], [9, 0]], "clockwise"),
        ([[0, 0], [1e5, 0], [1e5, 1e5], [0, 1e5]], "max_pixels"),
    ],
)
def test_invalid_region_is_rejected(builtin_service, region, cause):
    with pytest.raises(RequestError, match=cause):
        builtin_service.recognize(THREE_ROWS, region=region)


@pytest.mark.parametrize("rows", [["17", TEXT], [TEXT, "86"]], ids=["above", "below"])
def test_short_row_beside_long_row_is_kept(service, rows):
    image = render_page((330, 72), (8, 6, rows), line_spacing=1.3)
    assert service.recognize(encode_image(image)).text == "\n".join(rows)


def test_short_sideways_number_is_recognized(service):
    image = render_line("34963", 30, 6, SANS).transpose(Image.Transpose.ROTATE_90)
    assert service.recognize(encode_image(image)).text == "34963"


def test_text_outside_border_is_kept(builtin_service):
    image = render_page((420, 200), (8, 2, ["Form 7"]), (30, 90, [TEXT]))
    ImageDraw.Draw(image).rectangle((2, 40, 417, 197), outline=0, width=2)
    assert builtin_service.recognize(encode_image(image)).text == f"Form 7\n{TEXT}"


def test_two_rows_inside_plate_border_are_recognized(service):
    image = render_page((150, 92), (8, 4, ["RF 61", "EE 4792"]), font_size=32, line_spacing=1.1)
    framed = ImageOps.colorize(ImageOps.expand(ImageOps.expand(image, 3), 4, 255), "black", "gold")
    assert service.recognize(encode_image(framed)).text == "RF 61\nEE 4792"
