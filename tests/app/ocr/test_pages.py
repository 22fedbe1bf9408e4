"""Pages of each kind, recognized with each recognizer and its detector."""

import shutil
import subprocess

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageOps
from rapidfuzz.distance import Levenshtein

from tests.samples import (
    SERIF,
    add_gaussian_noise,
    add_illegible_line,
    add_noise_patch,
    encode_image,
    generate_sentences,
    render_page,
)

LINES = generate_sentences(6, 6)
PAGE = render_page((640, 260), (30, 30, LINES))
CHINESE = [
    "今天天气很好我们一起去公园散步",
    "请在三十日内支付全部货款",
    "本合同一式两份双方各执一份",
]


def assert_page_text(service, image, lines):
    (result,) = service.document(encode_image(image, compress_level=1)).pages
    assert Levenshtein.normalized_distance(result.text, "\n".join(lines)) <= 0.01, result.text
    assert (result.width, result.height) == image.size
    return result


@pytest.mark.parametrize("degrees", [0, 4, -17, 90, 180, 270])
def test_rotated_page_is_recognized(service, degrees):
    image = PAGE.rotate(degrees, Image.Resampling.BICUBIC, expand=True, fillcolor=255)
    assert assert_page_text(service, image, LINES).unread == []


@pytest.mark.parametrize("count", [2, 3])
def test_columns_are_ordered_left_to_right(service, count):
    columns = [generate_sentences(7, 4, seed) for seed in range(count)]
    title, footer = "Winter market weather record of the season", "Page 12"
    blocks = [(30 + 420 * index, 80, lines) for index, lines in enumerate(columns)]
    image = render_page(
        (420 * count + 30, 380), (200, 20, [title]), *blocks, (30, 340, [footer]), font=SERIF
    )
    assert_page_text(
        service, image, [title, *(line for lines in columns for line in lines), footer]
    )


def test_table_keeps_rows_and_single_digit_cells(service):
    rows = [
        (name, str(index + 1), f"{13.7 * index + 2:.2f}")
        for index, name in enumerate(generate_sentences(6, 3))
    ]
    columns = [
        (x, 28, cells) for x, cells in zip((30, 390, 500), zip(*rows, strict=True), strict=True)
    ]
    draw = ImageDraw.Draw(image := render_page((640, 310), *columns, line_spacing=2))
    for y in range(20, 300, 44):
        draw.line((20, y, 620, y), 0, 2)
    for x in (20, 375, 485, 620):
        draw.line((x, 20, x, 284), 0, 2)
    assert_page_text(service, image, [" ".join(row) for row in rows])


def test_mixed_polarity_page_is_recognized(service):
    image = render_page((640, 380), (30, 160, LINES))
    image.paste(
        render_page((600, 110), (10, 20, LINES[:2]), background=40, foreground=240), (20, 20)
    )
    assert_page_text(service, image, LINES[:2] + LINES)
    assert_page_text(service, ImageOps.invert(PAGE), LINES)


def test_unevenly_illuminated_page_is_recognized(service):
    y, x = np.indices(PAGE.size[::-1])
    illumination = (0.4 + 0.6 * x / PAGE.width) * np.where(x + 2 * y > 600, 0.7, 1)
    assert_page_text(
        service,
        add_gaussian_noise(Image.fromarray((PAGE * illumination).astype(np.uint8)), 3),
        LINES,
    )


def test_tall_or_sparse_image_loses_no_text(service):
    tall = render_page((560, 14_000), (20, 10, LINES), font_size=16, line_spacing=170)
    assert_page_text(service, tall, LINES)
    blocks = [
        (100 + 3000 * index, 50 + 3400 * index, LINES[2 * index : 2 * index + 2])
        for index in range(3)
    ]
    assert_page_text(service, render_page((7000, 7000), *blocks, font_size=16), LINES)


def test_dense_small_print_is_not_classified_as_noise(builtin_service):
    tile = render_page(
        (300, 110), (3, 3, lines := generate_sentences(7, 5)), font_size=11, line_spacing=1.4
    )
    image = Image.fromarray(np.tile(tile, (12, 14)))
    (result,) = builtin_service.document(encode_image(image, compress_level=1)).pages
    assert len(result.text.split()) == pytest.approx(12 * 14 * len(lines) * 5, rel=0.02)


def test_second_pass_detects_fine_print_and_sideways_text(service):
    image = render_page((900, 420), (120, 20, ["GARDEN"]), font_size=160)
    image.paste(render_page((400, 30), (5, 5, LINES[:1]), font_size=15), (130, 200))
    assert_page_text(service, image, ["GARDEN", LINES[0]])
    image = render_page((760, 300), (110, 30, LINES))
    image.paste(
        render_page((280, 40), (5, 5, ["Draft number 2291"])).rotate(90, expand=True), (20, 5)
    )
    result = service.document(encode_image(image)).text.splitlines()
    assert sorted(result) == sorted(["Draft number 2291", *LINES])


def test_blank_noisy_page_has_no_lines(service):
    (result,) = service.document(
        encode_image(add_gaussian_noise(render_page((900, 1200))), "JPEG")
    ).pages
    assert (result.text, result.lines, result.unread) == ("", [], [])


@pytest.fixture(scope="module")
def chinese_font():
    font_list = shutil.which("fc-list") and subprocess.check_output(
        ["fc-list", ":lang=zh-cn", "file"]
    )
    if not font_list:
        pytest.skip("no Chinese font is installed")
    return min(font_list.decode().splitlines()).rstrip(": ")


def test_horizontal_and_vertical_chinese_is_recognized(ppocr_service, chinese_font):
    assert_page_text(
        ppocr_service,
        render_page((480, 170), (20, 20, CHINESE), font=chinese_font, font_size=28),
        CHINESE,
    )
    columns = [(130 - 50 * index, 15, list(line)) for index, line in enumerate(CHINESE)]
    down = render_page((190, 480), *columns, font=chinese_font, font_size=28, line_spacing=1.04)
    assert_page_text(ppocr_service, down, CHINESE)
    assert ppocr_service.recognize(encode_image(down.crop((120, 5, 170, 480)))).text == CHINESE[0]


def test_illegible_line_is_reported_as_unread(builtin_service):
    image = add_illegible_line(render_page((640, 330), (30, 30, LINES)), 30, 400, 270)
    (quad,) = assert_page_text(builtin_service, image, LINES).unread
    assert np.mean(quad, axis=0) == pytest.approx((220, 280), abs=10)


@pytest.mark.parametrize("seed", range(3))
def test_stained_word_does_not_discard_the_rest_of_its_line(builtin_service, seed):
    lines = ["garden parcel", "with holding borrowed      money or a return", "winter market"]
    image = add_noise_patch(
        render_page((1000, 500), (30, 30, lines), font_size=32, line_spacing=2),
        (28, 92, 96, 132),
        seed,
    )
    reading = builtin_service.recognize(encode_image(image))
    assert reading.lines[1].text.endswith("holding borrowed money or a return")
    assert (reading.lines[1].confidence < 0.5, reading.unread) == (True, [])


def test_unread_region_lowers_image_and_line_confidence(builtin_service):
    image = render_page(
        (900, 500), (30, 30, ["garden parcel return", "winter market engine"]), line_spacing=3
    )
    file = encode_image(add_illegible_line(image, 450, 800, 98))
    reading, (document_page,) = (
        builtin_service.recognize(file),
        builtin_service.document(file).pages,
    )
    assert reading.confidence == pytest.approx(0.1 * np.exp(reading.log_prob))
    for result in (reading, document_page):
        assert len(result.unread) == 1
        assert [line.confidence for line in result.lines] == pytest.approx([1, 0.1], rel=0.05)
