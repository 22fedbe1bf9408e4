"""Selection of the resolution at which a PDF page is rendered."""

import math
import statistics
from collections import defaultdict
from typing import NamedTuple

from .pdf_content import PageInventory, PlacedImage

POINTS_PER_INCH = 72
_DEFAULT_DPI, _MIN_DPI, _MAX_DPI = 200, 100, 300
# Font sizes in pixels: for full accuracy, for nearly full accuracy, and the least that is legible.
_BODY_EM_PIXELS, SMALL_EM_PIXELS, MIN_EM_PIXELS = 28, 16, 10
_MIN_FONT_POINTS = 2  # among larger text, smaller text is not meant to be read
_MIN_SCAN_AREA_FRACTION, _MIN_FIGURE_AREA_FRACTION = 0.5, 0.01  # of the page
_SMALL_SCAN_PIXELS, _LARGE_SCAN_PIXELS = 2_000_000, 10_000_000
_LAYER_DPI_RATIO = 1.1  # images whose resolutions differ by less are parts of one layer


class _DpiRange(NamedTuple):
    """The resolution that some content needs, and the least to which it may be reduced."""

    target: float
    minimum: float


class _Layer(NamedTuple):
    """The images of one resolution. A scan may be stored as several strips or layers."""

    dpi: float
    pixel_count: int
    area_fraction: float


def select_dpi(
    content: PageInventory, size: tuple[float, float], points_per_unit: float, max_pixels: int
) -> float:
    """Return the dpi for a page of `size` units, reduced to `max_pixels` if its content allows it.

    A fixed resolution does not suit scans, whose nominal page size is arbitrary.
    """
    width, height = (side * points_per_unit / POINTS_PER_INCH for side in size)
    layers = _group_images(content, math.prod(size), points_per_unit)
    ranges = [_get_layer_range(layer) for layer in layers]
    if content.font_sizes:
        font_sizes = [font_size * points_per_unit for font_size in content.font_sizes]
        ranges.append(_get_text_range(font_sizes, width * height))
    if content.has_outlines:
        ranges.append(_DpiRange(_DEFAULT_DPI, 0 if content.font_sizes else _MIN_DPI))
    if all(layer.area_fraction <= _MIN_SCAN_AREA_FRACTION for layer in layers):
        ranges.append(_DpiRange(_DEFAULT_DPI, 0))
    # Sides are rounded up, so solve (width * dpi + 1) * (height * dpi + 1) = max_pixels - 1.
    discriminant = (width + height) ** 2 + 4 * width * height * (max_pixels - 2)
    max_dpi = (math.sqrt(discriminant) - width - height) / (2 * width * height)
    target_dpi = max(dpi_range.target for dpi_range in ranges)
    return max(min(target_dpi, max_dpi), *(dpi_range.minimum for dpi_range in ranges))


def _group_images(content: PageInventory, page_area: float, points_per_unit: float) -> list[_Layer]:
    """Group the images by resolution, and omit the groups that are too small to matter."""
    groups: dict[float, list[PlacedImage]] = defaultdict(list)
    first_density = 0.0
    for image in sorted(content.images, key=lambda image: -image.pixels_per_unit):
        if not groups or image.pixels_per_unit * _LAYER_DPI_RATIO < first_density:
            first_density = image.pixels_per_unit
        groups[first_density].append(image)
    layers = [
        _Layer(
            density * POINTS_PER_INCH / points_per_unit,
            sum(image.pixel_count for image in images),
            sum(image.area for image in images) / page_area,
        )
        for density, images in groups.items()
    ]
    return [layer for layer in layers if layer.area_fraction >= _MIN_FIGURE_AREA_FRACTION]


def _get_layer_range(layer: _Layer) -> _DpiRange:
    if layer.area_fraction <= _MIN_SCAN_AREA_FRACTION:
        target_dpi = min(layer.dpi, _DEFAULT_DPI)
    elif layer.pixel_count <= _SMALL_SCAN_PIXELS:
        target_dpi = max(layer.dpi, _DEFAULT_DPI)
    else:
        target_dpi = (
            layer.dpi if layer.pixel_count < _LARGE_SCAN_PIXELS else min(layer.dpi, _MAX_DPI)
        )
    return _DpiRange(target_dpi, min(layer.dpi / 2, _MIN_DPI))


def _get_text_range(font_sizes: list[float], page_square_inches: float) -> _DpiRange:
    """Return the resolutions for text whose `font_sizes` are in points."""
    body_size = statistics.median(font_sizes)
    min_size = min(size for size in font_sizes if size >= min(_MIN_FONT_POINTS, body_size / 2))
    max_dpi = max(_MAX_DPI, math.sqrt(_LARGE_SCAN_PIXELS / page_square_inches))
    target_dpi = max(
        min(POINTS_PER_INCH * _BODY_EM_PIXELS / body_size, _DEFAULT_DPI),
        min(POINTS_PER_INCH * SMALL_EM_PIXELS / min_size, max_dpi),
    )
    return _DpiRange(target_dpi, min(POINTS_PER_INCH * MIN_EM_PIXELS / min_size, _MIN_DPI))
