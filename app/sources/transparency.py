"""Compositing of a transparent image over a background on which all its text is visible.

A connected component of the opaque pixels is either a panel, which has edges in its interior and
so is its own background, or a plain shape such as a glyph. The background contrasts with most of
the plain shapes, and the others are inverted.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageChops

from ..numeric import compute_weighted_median

_MIN_OPAQUE_ALPHA_FRACTION = 0.25  # of the image's maximum
_MIN_EDGE_LEVELS = 48
_MIN_CONTRAST_LEVELS = 96
_INTERIOR_WEIGHT = 8  # a contour pixel may be blended with a former background
_MIN_PLAIN_CONTOUR_FRACTION = 0.05  # less is the noise around a cutout
_MAX_ANALYZED_PIXELS = 13_000_000  # bounds the memory, which is 12 bytes for each
_STRIP_PIXELS = 1 << 19


class _Components(NamedTuple):
    """`labels` has shape [H, W], and indexes the other arrays. Label 0 is the transparent area."""

    labels: NDArray[np.int32]
    levels: NDArray[np.float64]
    contour_lengths: NDArray[np.float64]
    is_plain: NDArray[np.bool_]


def flatten_alpha(image: Image.Image) -> Image.Image:
    """Convert an RGBA image to RGB, so that both its dark and its light text are visible."""
    alpha = image.getchannel("A")
    min_alpha, max_alpha = np.flatnonzero(alpha.histogram())[[0, -1]].tolist()
    if min_alpha == 255:  # fully opaque, like most screenshots
        return image.convert("RGB")
    opaque_mask = alpha.point(lambda value: 255 * (value > _MIN_OPAQUE_ALPHA_FRACTION * max_alpha))
    del alpha
    opaque_mask = _subsample(opaque_mask)
    level, inversion_mask = _select_background(_subsample(image.convert("L")), opaque_mask)
    del opaque_mask  # before the decoder's peak memory
    result = Image.new("RGB", image.size, (level,) * 3)
    result.paste(image, mask=image)
    if inversion_mask is not None:
        _paste_inverted(result, image, inversion_mask.resize(image.size, Image.Resampling.NEAREST))
    return result


def _subsample(image: Image.Image) -> Image.Image:
    stride = math.ceil(math.sqrt(image.width * image.height / _MAX_ANALYZED_PIXELS))
    size = math.ceil(image.width / stride), math.ceil(image.height / stride)
    return image.resize(size, Image.Resampling.NEAREST)


def _select_background(
    gray: Image.Image, opaque_mask: Image.Image
) -> tuple[int, Image.Image | None]:
    """Return the background's gray level, and a mask of the shapes that it would hide, if any."""
    counts = np.array(gray.histogram(opaque_mask))
    opaque_levels = np.flatnonzero(counts)
    median = int(compute_weighted_median(opaque_levels, counts[opaque_levels]))
    if not len(opaque_levels) or np.ptp(opaque_levels) < _MIN_EDGE_LEVELS:
        return _get_contrasting_level(median), None
    labels, levels, contour_lengths, is_plain = _measure_components(gray, opaque_mask)
    if contour_lengths[is_plain].sum() > _MIN_PLAIN_CONTOUR_FRACTION * contour_lengths.sum():
        text_level = compute_weighted_median(levels[is_plain], contour_lengths[is_plain])
        level = _get_contrasting_level(text_level)
    elif 2 * counts.sum() > gray.width * gray.height:
        level = median  # the panel's own background continues to the image's border
    else:
        level = _get_contrasting_level(median)
    is_hidden = is_plain & (abs(levels - level) < _MIN_CONTRAST_LEVELS)
    return level, _build_mask(labels, is_hidden) if is_hidden.any() else None


def _get_contrasting_level(level: float) -> int:
    return 0 if level > 127 else 255


def _measure_components(gray: Image.Image, opaque_mask: Image.Image) -> _Components:
    import cv2  # slow to import, and an image of one color does not need it

    pixels, mask, kernel = np.asarray(gray), np.asarray(opaque_mask), np.ones((3, 3), np.uint8)
    is_edge = cv2.morphologyEx(pixels, cv2.MORPH_GRADIENT, kernel) >= _MIN_EDGE_LEVELS
    interior = cv2.erode(mask, kernel)
    is_edge &= cv2.erode(interior, kernel) > 0
    count, label_image = cv2.connectedComponents(mask)
    labels = np.asarray(label_image, np.int32)
    level_sums, weight_sums, contour_lengths = np.zeros((3, count))
    is_plain = np.arange(count) > 0
    for rows in _split_rows(gray):
        is_opaque = mask[rows] > 0
        opaque_labels, is_interior = labels[rows][is_opaque], interior[rows][is_opaque] > 0
        weights = np.where(is_interior, _INTERIOR_WEIGHT, 1.0)
        np.add.at(weight_sums, opaque_labels, weights)
        np.add.at(level_sums, opaque_labels, weights * pixels[rows][is_opaque])
        np.add.at(contour_lengths, opaque_labels[~is_interior], 1.0)
        is_plain[labels[rows][is_edge[rows]]] = False
    levels = level_sums / np.maximum(weight_sums, 1)
    return _Components(labels, levels, contour_lengths, is_plain)


def _build_mask(labels: NDArray[np.int32], is_selected: NDArray[np.bool_]) -> Image.Image:
    """Return a mask of the selected components, with their nearly transparent outer pixels."""
    import cv2

    mask = (is_selected * np.uint8(255))[labels]
    return Image.fromarray(cv2.dilate(mask, np.ones((3, 3), np.uint8)))


def _paste_inverted(result: Image.Image, image: Image.Image, mask: Image.Image) -> None:
    """Composite the negative of RGBA `image` over `result`, where `mask` is set."""
    for rows in _split_rows(image):
        box = 0, rows.start, image.width, rows.stop
        strip = image.crop(box)
        alpha = ImageChops.darker(strip.getchannel("A"), mask.crop(box))
        result.paste(ImageChops.invert(strip.convert("RGB")), box, alpha)


def _split_rows(image: Image.Image) -> list[slice]:
    row_count = max(_STRIP_PIXELS // image.width, 1)
    tops = range(0, image.height, row_count)
    return [slice(top, min(top + row_count, image.height)) for top in tops]
