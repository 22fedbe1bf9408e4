import numpy as np
import pytest
from PIL import ExifTags, Image

from app.document.geometry import transform_points
from app.imaging.region import crop_region
from tests.app.sources.file_builders import load_pages
from tests.samples import encode_image

MAX_PIXELS = 10**6
FAX = Image.new("L", (200, 50), 255)


@pytest.mark.parametrize("file_format", ["TIFF", "PNG", "JPEG", "BMP"])
@pytest.mark.parametrize(
    ("dpi", "expected_size"),
    [
        ((200, 100), (200, 100)),
        ((200, 400), (400, 50)),
        ((204, 196), (200, 50)),
        ((300, 1), (200, 50)),
    ],
)
def test_pixels_are_squared_if_densities_are_unequal_and_plausible(file_format, dpi, expected_size):
    [image] = load_pages(encode_image(FAX, file_format, dpi=dpi))
    assert image.size == FAX.size
    assert crop_region(image, None, MAX_PIXELS).image.size == pytest.approx(expected_size, abs=1)


@pytest.mark.parametrize("file_format", ["TIFF", "PNG", "JPEG"])
def test_densities_rotate_with_the_image(file_format):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    [image] = load_pages(encode_image(FAX, file_format, dpi=(200, 100), exif=exif))
    assert crop_region(image, None, MAX_PIXELS).image.size == pytest.approx((100, 200), abs=1)


def test_densities_reach_the_server_from_the_child():
    data = encode_image(
        FAX.copy(), "TIFF", dpi=(200, 100), save_all=True, append_images=[FAX.copy()]
    )
    pages = load_pages(data, grayscale=True)
    assert [crop_region(page, None, MAX_PIXELS).image.size for page in pages] == [(200, 100)] * 2


@pytest.mark.parametrize(
    "region", [[20, 10, 120, 30], [[20, 10], [120, 10], [120, 30], [20, 30]]], ids=["box", "quad"]
)
def test_region_and_transform_refer_to_the_stored_pixels(region):
    [image] = load_pages(encode_image(FAX, "TIFF", dpi=(200, 100)))
    crop = crop_region(image, region, MAX_PIXELS)
    assert crop.image.size == (100, 40)
    corners = transform_points(np.array([[0.0, 0], [100, 40]]), crop.transform)
    assert corners.ravel() == pytest.approx([20, 10, 120, 30])


def test_squaring_stays_within_max_pixels():
    [image] = load_pages(encode_image(FAX, "TIFF", dpi=(200, 100)))
    assert crop_region(image, None, 200 * 50).image.size == (141, 70)
