import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageOps

from app.imaging.line_shape import find_border_interior, find_foreground_bounds, is_single_line
from tests.samples import render_line, render_page


@pytest.mark.parametrize("mode", ["L", "RGB"])
def test_foreground_bounds_contain_all_pixels_that_differ_from_the_background(mode):
    rng = np.random.default_rng(0)
    for _ in range(100):
        height, width = rng.integers(5, 120, 2)
        pixels = np.full((height, width, len(mode)), rng.integers(0, 256, len(mode)), np.uint8)
        dots = rng.integers(0, pixels.shape, (rng.integers(1, 5), 3))
        pixels[tuple(dots.T)] = pixels[tuple(dots.T)] + np.uint8(128)
        image = Image.frombytes(mode, (width, height), pixels.tobytes())
        ys, xs, _ = dots.T
        expected = (xs.min(), ys.min(), xs.max() + 1, ys.max() + 1)
        assert find_foreground_bounds(np.asarray(image)) == expected


@pytest.mark.parametrize("is_inverted", [False, True])
@pytest.mark.parametrize(
    ("rectangle", "expected"),
    [
        pytest.param((2, 3, 157, 48), (5, 6, 155, 46), id="four sides"),
        pytest.param((2, 3, 170, 48), (5, 6, 160, 46), id="three sides"),
        pytest.param((-9, 3, 170, 48), None, id="two sides"),
    ],
)
def test_border_interior_needs_three_sides(rectangle, expected, is_inverted):
    image = render_page((160, 52), (24, 12, ["42"]))
    ImageDraw.Draw(image).rectangle(rectangle, outline=0, width=2)
    pixels = np.asarray(ImageOps.invert(image) if is_inverted else image)
    assert find_border_interior(pixels) == expected


@pytest.mark.parametrize(
    ("image", "expected"),
    [
        pytest.param(render_line("Garden parcel 4827"), True, id="one line"),
        pytest.param(render_page((220, 70), (5, 5, ["Garden parcel", "17"])), False, id="two rows"),
        pytest.param(render_line("Garden parcel 4827", margin=70), False, id="loose"),
        pytest.param(
            render_line("Garden parcel 4827").rotate(8, expand=True, fillcolor=255),
            False,
            id="tilt",
        ),
    ],
)
def test_is_single_line(image, expected):
    assert is_single_line(np.asarray(image), (0, 0, *image.size)) == expected
