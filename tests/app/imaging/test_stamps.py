import numpy as np
import pytest
from PIL import Image, ImageChops, ImageDraw, ImageFont

from app.imaging.stamps import remove_stamps
from tests.samples import SANS, generate_sentences, render_page

PAGE = render_page((700, 360), (30, 30, generate_sentences(9, 7))).convert("RGB")


def print_over_page(draw_layer):
    layer = Image.new("RGB", PAGE.size, "white")
    draw_layer(ImageDraw.Draw(layer))
    return ImageChops.multiply(PAGE, layer)


def get_dark_pixels(image):
    return np.asarray(image.convert("L")) < 160


@pytest.mark.parametrize("color", ["#d03030", "#3040c0", "#a030c0"])
def test_stamp_is_erased_and_the_text_under_it_stays(color):
    font = ImageFont.truetype(SANS, 56)
    stamped = print_over_page(lambda draw: draw.text((90, 120), "RECEIVED", color, font))
    expected = get_dark_pixels(PAGE)
    stamp_pixel_count = np.sum(get_dark_pixels(stamped) != expected)
    assert np.sum(get_dark_pixels(remove_stamps(stamped)) != expected) < 0.1 * stamp_pixel_count


@pytest.mark.parametrize(
    "draw_layer",
    [
        lambda draw: draw.text((30, 325), "Signed by hand", "blue", ImageFont.truetype(SANS, 24)),
        lambda draw: draw.rectangle((20, 55, 600, 90), "yellow"),
        lambda draw: draw.rectangle((20, 20, 680, 340), "#80c0ff"),
    ],
    ids=["colored text", "highlight", "shading"],
)
def test_other_color_is_kept(draw_layer):
    image = print_over_page(draw_layer)
    assert remove_stamps(image) is image


def test_subpixel_rendering_is_kept():
    gray = np.asarray(PAGE.convert("L"))
    image = Image.fromarray(np.dstack([np.roll(gray, shift, axis=1) for shift in (-1, 0, 1)]))
    assert remove_stamps(image) is image
