import numpy as np
import pytest
from PIL import Image

from app.document.geometry import transform_points
from app.imaging.crop import Crop
from app.imaging.warp import rectify_quad

QUAD = np.array([[40.0, 30], [210, 60], [200, 140], [30, 100]])
CROPS = {
    "box": lambda crop: crop.crop_box((20, 30, 200, 150)),
    "rotated box": lambda crop: crop.crop_box((20, 30, 200, 150)).rotate_180(),
    "quad": lambda crop: rectify_quad(crop.image, QUAD),
    "reduced quad": lambda crop: rectify_quad(crop.image, QUAD, min_height=24),
    "box of a quad": lambda crop: rectify_quad(crop.image, QUAD).crop_box((9, 5, 90, 60)),
}


@pytest.mark.parametrize("name", CROPS)
def test_transform_maps_each_pixel_to_its_source(name):
    y, x = np.indices((200, 250), np.uint8)  # each pixel holds its own coordinates
    crop = CROPS[name](Crop(Image.fromarray(np.dstack((x, y, x)))))
    centers = np.dstack(np.indices(crop.image.size[::-1])[::-1]) + 0.5
    sources = transform_points(centers, crop.transform) - 0.5
    np.testing.assert_allclose(np.asarray(crop.image)[..., :2], sources, atol=1.3)
