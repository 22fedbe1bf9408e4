import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageOps

from app.sources import transparency
from app.sources.transparency import flatten_alpha
from tests.samples import render_line

TEXT_MASK = ImageOps.invert(render_line("Total due 1,384.50", 28))
ROW_HEIGHT = 60
ROWS = {  # the text's color, and its panel's
    "dark": ("black", None),
    "light": ("white", None),
    "yellow": ("yellow", None),
    "gray": ("gray", None),
    "translucent light": ((255, 255, 255, 160), None),
    "on light panel": ("black", "lavender"),
    "on dark panel": ("white", "navy"),
}


def build_page(row_names):
    page = Image.new("RGBA", (600, ROW_HEIGHT * len(row_names)))
    for index, name in enumerate(row_names):
        text_color, panel_color = ROWS[name]
        top = index * ROW_HEIGHT
        if panel_color:
            page.paste(panel_color, (2, top + 2, 590, top + ROW_HEIGHT - 2))
        text = Image.new("RGBA", TEXT_MASK.size, text_color)
        opacity = text.getpixel((0, 0))[3]
        text.putalpha(TEXT_MASK.point(lambda value, opacity=opacity: value * opacity // 255))
        page.alpha_composite(text, (0, top))
    return page


def measure_contrast(image, row_index):
    """Return the least difference between the core of a stroke and the background beside it."""
    top = row_index * ROW_HEIGHT
    pixels = np.asarray(image.convert("L").crop((0, top, TEXT_MASK.width, top + 48)), int)
    return abs(pixels[np.asarray(TEXT_MASK) > 240] - pixels[6, 6]).min()


@pytest.mark.parametrize("majority", ["dark", "light", "on light panel", "on dark panel"])
@pytest.mark.parametrize("minority", ROWS)
def test_every_row_contrasts_with_its_background(majority, minority):
    image = flatten_alpha(build_page([majority] * 3 + [minority]))
    assert min(measure_contrast(image, index) for index in range(4)) > 100


@pytest.mark.parametrize(
    ("text", "logo", "expected"), [("dark", "gold", 255), ("light", "navy", 0)]
)
def test_background_follows_the_text_and_not_a_larger_logo(text, logo, expected):
    page = build_page([text] * 4)
    ImageDraw.Draw(page).ellipse((350, 10, 570, 230), logo)
    assert flatten_alpha(page).getpixel((0, 0)) == (expected,) * 3


@pytest.mark.parametrize("matte", [0, 255])
def test_text_with_a_binary_alpha_is_restored_over_its_matte(matte):
    expected = (ImageOps.invert(TEXT_MASK) if matte else TEXT_MASK).convert("RGB")
    keyed = expected.copy()
    keyed.putalpha(TEXT_MASK.point(lambda value: 255 * (value > 0)))
    difference = np.asarray(flatten_alpha(keyed), int) - np.asarray(expected)
    assert abs(difference).max() == 0


def test_large_image_is_analyzed_at_a_lower_resolution(monkeypatch):
    page = build_page(["dark", "dark", "light"])
    monkeypatch.setattr(transparency, "_MAX_ANALYZED_PIXELS", page.width * page.height // 3)
    image = flatten_alpha(page)
    assert min(measure_contrast(image, index) for index in range(3)) > 100


def test_fully_transparent_image_is_white():
    assert flatten_alpha(Image.new("RGBA", (9, 9))).getcolors() == [(81, (255, 255, 255))]
