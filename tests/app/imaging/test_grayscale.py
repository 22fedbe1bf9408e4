import io

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont

from app.imaging.grayscale import convert_to_gray
from app.service.service import Service
from app.settings import Settings
from tests.app.sources.file_builders import load_pages
from tests.samples import SANS, encode_image, generate_sentences

SENTENCES = generate_sentences(4, 4)
COLOR_PAIRS = {  # the text and its background differ by under 30 levels of luma
    "red on green": ((255, 40, 40), (0, 170, 40)),
    "blue on brown": ((0, 30, 255), (110, 25, 0)),
    "yellow on white": ((255, 255, 0), (255, 255, 255)),
    "pink on gray": ((255, 100, 200), (158, 158, 158)),
}


@pytest.fixture(scope="module")
def service():
    return Service.load(Settings(model=["builtin"]))


def render_rows(row_colors, size, font_size=28):
    """Render one sentence for each (text color, band color), on white."""
    image, font = Image.new("RGB", size, "white"), ImageFont.truetype(SANS, font_size)
    for index, (text_color, band_color) in enumerate(row_colors):
        top = index * 3 * font_size
        image.paste(band_color, (0, top, size[0], top + 3 * font_size))
        ImageDraw.Draw(image).text((font_size, top + font_size), SENTENCES[index], text_color, font)
    return image


@pytest.mark.parametrize("file_format", ["PNG", "JPEG"])
@pytest.mark.parametrize("name", COLOR_PAIRS)
@pytest.mark.parametrize(("size", "row_count"), [((520, 84), 1), ((1200, 1700), 3)])
def test_text_that_differs_in_hue_alone_is_recognized(service, size, row_count, name, file_format):
    row_colors = [COLOR_PAIRS[name], ("black", "white"), ("black", "white")][:row_count]
    data = encode_image(render_rows(row_colors, size), file_format, quality=90)
    assert service.document(data).text.split("\n") == SENTENCES[:row_count]


def test_text_with_luma_contrast_keeps_its_pixels():
    row_colors = [("blue", "white"), ("black", "yellow"), ("white", "red"), ("red", "lightgreen")]
    image = render_rows(row_colors, (1200, 1700))
    ImageDraw.Draw(image).ellipse((300, 800, 700, 1200), "yellow")
    assert convert_to_gray(image).tobytes() == image.convert("L").tobytes()


@pytest.mark.parametrize("size", [(520, 84), (1200, 1700)])
def test_ordinary_jpeg_is_decoded_to_its_luma(size):
    data = encode_image(render_rows([("blue", "ivory")], size), "JPEG")
    expected = Image.open(io.BytesIO(data))
    expected.draft("L", None)
    [image] = load_pages(data, grayscale=True)
    assert np.array_equal(image, expected)
