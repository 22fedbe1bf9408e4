"""Cropping the region that a request names, and resampling it to square pixels."""

import math
from collections.abc import Sequence

import numpy as np
from PIL import Image

from ..document.geometry import compute_quad_sizes
from ..errors import RequestError, check_limit
from .crop import Crop

# Recognition tolerates a fine fax's 204 x 196 dpi. A ratio above the range is corrupt metadata.
_MIN_DENSITY_RATIO, _MAX_DENSITY_RATIO = 1.15, 4.5
_MAX_DENSITY = 1_000_000  # per inch, or per unspecified unit


def crop_region(
    image: Image.Image, region: Sequence[float | Sequence[float]] | None, max_pixels: int
) -> Crop:
    """Crop a box, clipped to the image, or warp four corners to an upright rectangle.

    The crop has square pixels, according to the horizontal and vertical density in
    `image.info["dpi"]`. `region` and the crop's transform refer to the pixels of `image`.
    """
    densities = image.info.get("dpi")
    if region is None:
        return _square_pixels(Crop(image), densities, max_pixels)
    points = np.array(region, float).reshape(-1, 2)
    left, top = points.min(axis=0).clip(0, image.size).round().astype(int).tolist()
    right, bottom = points.max(axis=0).clip(0, image.size).round().astype(int).tolist()
    if left == right or top == bottom:
        raise RequestError(
            f"region={list(region)} contains no pixel of the image, which is "
            f"{image.width} x {image.height}.",
            "invalid_option",
        )
    if len(points) == 2:
        crop = Crop(image).crop_box((left, top, right, bottom))
        return _square_pixels(crop, densities, max_pixels)
    from .warp import rectify_quad  # a box does not need OpenCV, which is slow to import

    crop = _square_pixels(Crop(image), densities, max_pixels)
    points *= np.divide(crop.image.size, image.size)
    pixel_count = np.maximum(compute_quad_sizes(points), 1).prod()
    check_limit(max_pixels, round(pixel_count), "pixels in the region", "max_pixels")
    return crop.compose(rectify_quad(crop.image, points))


def is_anisotropic(densities: tuple[float, float]) -> bool:
    """Return whether the horizontal and vertical `densities` are valid and differ noticeably."""
    low, high = sorted(densities)
    return _MIN_DENSITY_RATIO * low < high < min(_MAX_DENSITY_RATIO * low, _MAX_DENSITY)


def compute_squared_size(
    size: tuple[int, int], densities: tuple[float, float] | None, max_pixels: int
) -> tuple[int, int]:
    """Return the size with square pixels, at the higher density as far as `max_pixels` allows."""
    if densities is None or not is_anisotropic(densities):
        return size
    width, height = (
        side * max(densities) / density for side, density in zip(size, densities, strict=True)
    )
    scale = min(math.sqrt(max_pixels / (width * height)), 1)
    return max(int(width * scale), 1), max(int(height * scale), 1)


def _square_pixels(crop: Crop, densities: tuple[float, float] | None, max_pixels: int) -> Crop:
    size = compute_squared_size(crop.image.size, densities, max_pixels)
    if size == crop.image.size:
        return crop
    transform = np.diag([*np.divide(crop.image.size, size), 1.0])
    return crop.compose(Crop(crop.image.resize(size, Image.Resampling.BICUBIC), transform))
