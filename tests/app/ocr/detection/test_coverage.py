"""No decoration of a page removes a line from the detector's result, or adds one."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageChops, ImageDraw, ImageFilter, ImageFont, ImageOps

from app.ocr.detection.detector import Detector
from app.runtime.context import RequestContext
from tests.samples import MONO, SANS, SERIF, TIMES, encode_image, generate_sentences

SIZE, LEFT, TOP, PITCH, LINE_COUNT = (1100, 520), 40, 130, 56, 6


def get_band(index):
    """Return the box of a whole row."""
    return LEFT - 20, TOP + PITCH * index - 14, SIZE[0] - 20, TOP + PITCH * (index + 1) - 14


def add_leaders(image, boxes, rng):
    step = rng.integers(6, 26)
    for _, top, right, _ in boxes:
        for x in range(right + 14, SIZE[0] - 40, step):
            ImageDraw.Draw(image).ellipse((x, top + 15, x + 2, top + 17), 0)
    return image


def add_shading(image, boxes, rng):
    shading = Image.new("L", SIZE, 255)
    for index in range(0, LINE_COUNT, 2):
        shading.paste(int(rng.integers(190, 240)), get_band(index))
    return ImageChops.darker(image, shading)


def add_dither(image, boxes, rng):
    return add_shading(image, boxes, rng).convert("1").convert("L")


def add_grid(image, boxes, rng):
    width = int(rng.integers(1, 4))
    for index in range(LINE_COUNT):
        ImageDraw.Draw(image).rectangle(get_band(index), outline=0, width=width)
    return image


def add_backdrop(image, boxes, rng):
    backdrop = Image.fromarray(rng.integers(150, 256, (4, 6), np.uint8))
    return ImageChops.multiply(image, backdrop.resize(SIZE, Image.Resampling.BICUBIC))


def add_logo(image, boxes, rng):
    left = int(rng.integers(20, 800))
    ImageDraw.Draw(image).regular_polygon((left + 45, 55, 45), int(rng.integers(3, 9)), fill=0)
    return image


def invert_rows(image, boxes, rng):
    for index in rng.choice(LINE_COUNT, rng.integers(1, 4), replace=False).tolist():
        image.paste(ImageOps.invert(image.crop(get_band(index))), get_band(index))
    return image


def add_show_through(image, boxes, rng):
    back = ImageChops.offset(ImageOps.mirror(image), -300, 12).filter(ImageFilter.GaussianBlur(0.8))
    opacity = rng.uniform(0.05, 0.2)
    return ImageChops.multiply(image, back.point(lambda level: 255 - opacity * (255 - level)))


DECORATIONS = [
    add_leaders,
    add_shading,
    add_dither,
    add_grid,
    add_backdrop,
    add_logo,
    invert_rows,
    add_show_through,
]


def render_lines(font, seed):
    """Return a page, and the box of each of its lines."""
    image = Image.new("L", SIZE, 255)
    draw, boxes = ImageDraw.Draw(image), []
    for index, text in enumerate(generate_sentences(LINE_COUNT, 5, seed)):
        draw.text((LEFT, TOP + PITCH * index), text, 0, font)
        boxes.append(draw.textbbox((LEFT, TOP + PITCH * index), text, font))
    return image, boxes


def detect_boxes(image):
    (detection,) = Detector("builtin").detect_lines([image], RequestContext())
    return np.hstack((detection.quads.min(axis=1), detection.quads.max(axis=1)))


@pytest.mark.parametrize("decorate", DECORATIONS, ids=lambda function: function.__name__)
@settings(max_examples=max(settings().max_examples // 8, 1))
@given(
    seed=st.integers(0, 2**32),
    font_path=st.sampled_from([SANS, SERIF, MONO, TIMES]),
    font_size=st.integers(18, 28),
    scale=st.sampled_from([1, 0.6, 2.5]),
)
def test_every_line_stays_covered(decorate, seed, font_path, font_size, scale):
    image, boxes = render_lines(ImageFont.truetype(font_path, font_size), seed)
    is_text = np.asarray(image) < 128
    image = decorate(image, boxes, np.random.default_rng(seed))
    detected = detect_boxes(ImageOps.scale(image, scale, Image.Resampling.LANCZOS)) / scale
    for _, top, _, bottom in boxes:
        y, xs = (top + bottom) / 2, np.flatnonzero(is_text[top:bottom].any(axis=0))[:, None]
        in_row = detected[(detected[:, 1] < y) & (detected[:, 3] > y)]
        in_row = in_row[in_row[:, 3] - in_row[:, 1] < 3 * font_size]
        assert ((xs > in_row[:, 0]) & (xs < in_row[:, 2])).any(axis=1).mean() > 0.98


@pytest.mark.parametrize("pattern", ["graph paper", "thick frames"])
def test_large_pattern_does_not_hide_the_text(pattern):
    text, boxes = render_lines(ImageFont.truetype(SANS, 24), 0)
    y, x = np.indices((2400, SIZE[0]))
    is_light = {
        "graph paper": (x % 8 > 0) & (y % 8 > 0),
        "thick frames": np.maximum(abs(x - 550), abs(y - 1200)) % 60 > 30,
    }[pattern]
    detected = detect_boxes(Image.fromarray(np.vstack((text, is_light * np.uint8(255)))))
    assert np.sum(detected[:, 3] < SIZE[1]) == len(boxes)


@pytest.mark.parametrize("diameter", [5, 8, 14])
def test_dots_of_a_plot_give_no_lines(service, diameter):
    text, _ = render_lines(ImageFont.truetype(SANS, 24), 0)
    image = ImageOps.expand(text, (0, 0, 0, 900), 255)
    for x, y in np.random.default_rng(0).uniform((60, 600), (1000, 1350), (20_000 // diameter, 2)):
        ImageDraw.Draw(image).ellipse((x, y, x + diameter, y + diameter), 0)
    assert service.document(encode_image(image)).text.splitlines() == generate_sentences(
        LINE_COUNT, 5
    )


def test_halftone_gives_no_lines(service):
    text, _ = render_lines(ImageFont.truetype(SANS, 24), 0)
    photograph = Image.fromarray(np.random.default_rng(0).integers(40, 220, (4, 6), np.uint8))
    image = ImageOps.expand(text, (0, 0, 0, 600), 255)
    image.paste(photograph.resize((800, 500), Image.Resampling.BICUBIC).convert("1"), (100, 560))
    assert service.document(encode_image(image)).text.splitlines() == generate_sentences(
        LINE_COUNT, 5
    )


@pytest.mark.parametrize("level", [150, 200])
def test_gray_text_that_crosses_no_other_is_kept(level):
    font = ImageFont.truetype(SANS, 24)
    image, boxes = render_lines(font, 0)
    ImageDraw.Draw(image).text((LEFT, 480), "Printed on recycled paper in 2026", level, font)
    assert len(detect_boxes(image)) == len(boxes) + 1
