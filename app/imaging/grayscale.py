"""Conversion to grayscale that keeps text whose luma is close to that of its background.

A sample of the pixels is divided into tiles. A tile is isoluminant if its chroma varies much more
than its luma. Around such tiles, the chroma contrast of thin shapes is converted to luma contrast.
All other pixels keep their ITU-R 601 luma.
"""

import math
from typing import cast

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from ctc_core.interrupt import iter_interruptible

_MAX_SAMPLE_COUNT = 60_000
_MIN_SAMPLE_STRIDE_PIXELS = 3
_TILE_SAMPLES = 6  # per side
_MIN_CHROMA_CONTRAST_LEVELS = 40
_MIN_THUMBNAIL_CONTRAST_LEVELS = 12  # the reduction averages strokes with their background
_MIN_STAMP_THUMBNAIL_LEVELS = 30
_MIN_STAMPED_IMAGE_PIXELS = 150  # on each side
_MAX_LUMA_TO_CHROMA_RATIO = 0.5
_MIN_ISOLUMINANT_FRACTION = 0.5  # of a region's foreground; a solid shape has only its outline
_MARGIN_TILES = 2
_OUTPUT_CONTRAST_LEVELS = 128
_MIN_BACKGROUND_LEVEL_FOR_DARK_TEXT = 96
_STRIP_PIXELS = 1 << 18

type _Mask = NDArray[np.bool_]


def convert_to_gray(image: Image.Image) -> Image.Image:
    """Convert an image in mode RGB or YCbCr to mode L. An image in mode L is not copied."""
    return separate_colors(image)[1]


def separate_colors(image: Image.Image) -> tuple[Image.Image, Image.Image]:
    """Return `image` without the stamps that cross its text, and that image in mode L.

    If its pixels are gray, as those of a rendered scan often are, both are in mode L.
    """
    if image.mode == "L":
        return image, image
    samples, chroma_range = _sample_pixels(image, _MIN_SAMPLE_STRIDE_PIXELS)
    if chroma_range < _MIN_CHROMA_CONTRAST_LEVELS:
        gray = image.convert("L")
        return image if chroma_range else gray, gray
    if min(image.size) >= _MIN_STAMPED_IMAGE_PIXELS:
        from .stamps import remove_stamps  # imports OpenCV, which a single line does without

        image = remove_stamps(image)
    gray = image.convert("L")
    is_isoluminant = _find_isoluminant_tiles(samples, _MIN_CHROMA_CONTRAST_LEVELS)
    if is_isoluminant.any():
        _restore_regions(image, gray, samples, is_isoluminant)
    return image, gray


def may_need_chroma(thumbnail: Image.Image) -> bool:
    """Return whether `convert_to_gray` may use the chroma of an image, given it at 1/8 scale."""
    samples, chroma_range = _sample_pixels(thumbnail, 1)
    return chroma_range >= _MIN_STAMP_THUMBNAIL_LEVELS or (
        chroma_range >= _MIN_THUMBNAIL_CONTRAST_LEVELS
        and bool(_find_isoluminant_tiles(samples, _MIN_THUMBNAIL_CONTRAST_LEVELS).any())
    )


def _sample_pixels(image: Image.Image, min_stride: int) -> tuple[NDArray[np.uint8], int]:
    """Return whole tiles of YCbCr samples, and the wider range of their two chroma channels."""
    stride = max(math.sqrt(image.width * image.height / _MAX_SAMPLE_COUNT), min_stride)
    column_count, row_count = (round(side / stride / _TILE_SAMPLES) or 1 for side in image.size)
    size = column_count * _TILE_SAMPLES, row_count * _TILE_SAMPLES
    sample = image.resize(size, Image.Resampling.NEAREST).convert("YCbCr")
    _, *chroma_extrema = cast("tuple[tuple[int, int], ...]", sample.getextrema())
    return np.asarray(sample), max(high - low for low, high in chroma_extrema)


def _find_isoluminant_tiles(samples: NDArray[np.uint8], min_contrast: int) -> _Mask:
    """Classify the tiles of YCbCr `samples`, of shape [H, W, 3]."""
    row_count, column_count = (side // _TILE_SAMPLES for side in samples.shape[:2])
    tiles = samples.reshape(row_count, _TILE_SAMPLES, column_count, _TILE_SAMPLES, 3)
    # NumPy reduces fastest over the first axis of a contiguous array.
    ranges = np.ptp(tiles.transpose(1, 3, 4, 0, 2).reshape(-1, 3, row_count, column_count), axis=0)
    chroma_ranges = np.maximum(ranges[1], ranges[2])
    is_isoluminant: _Mask = ranges[0] < _MAX_LUMA_TO_CHROMA_RATIO * chroma_ranges
    is_isoluminant &= chroma_ranges >= min_contrast
    return is_isoluminant


def _restore_regions(
    image: Image.Image, gray: Image.Image, samples: NDArray[np.uint8], is_isoluminant: _Mask
) -> None:
    """Redraw, in `gray`, each cluster of isoluminant tiles whose foreground consists of strokes."""
    import cv2  # slow to import, and most images do not need it

    kernel = np.ones((2 * _MARGIN_TILES + 1,) * 2, np.uint8)
    clusters = cv2.dilate(is_isoluminant.view(np.uint8), kernel)
    boxes = cv2.connectedComponentsWithStats(clusters)[2][1:, :4] * _TILE_SAMPLES
    is_in_tile = is_isoluminant.repeat(_TILE_SAMPLES, axis=0).repeat(_TILE_SAMPLES, axis=1)
    scales = np.divide(image.size, samples.shape[1::-1])
    for left, top, width, height in iter_interruptible(boxes.tolist(), interval=1):
        window = np.s_[top : top + height, left : left + width]
        tile_samples = samples[window][is_in_tile[window]]
        background = np.median(tile_samples, axis=0).astype(np.float32)
        contrasts = _measure_contrasts(samples[window], background)
        is_foreground = contrasts >= _MIN_CHROMA_CONTRAST_LEVELS
        is_stroke = is_foreground & is_in_tile[window]
        if is_stroke.sum() <= _MIN_ISOLUMINANT_FRACTION * is_foreground.sum():
            continue
        sign = -1 if background[0] >= _MIN_BACKGROUND_LEVEL_FOR_DARK_TEXT else 1
        gain = sign * _OUTPUT_CONTRAST_LEVELS / float(np.quantile(contrasts[is_stroke], 0.75))
        corners = np.array([[left, top], [left + width, top + height]]) * scales
        _redraw_box(image, gray, corners.round().astype(int).ravel().tolist(), background, gain)


def _measure_contrasts(
    pixels: NDArray[np.uint8], background: NDArray[np.float32]
) -> NDArray[np.float32]:
    """Return each YCbCr pixel's chroma contrast with `background`, or 0 if its luma suffices."""
    offsets = pixels - background
    contrasts: NDArray[np.float32] = np.maximum(abs(offsets[..., 1]), abs(offsets[..., 2]))
    contrasts[abs(offsets[..., 0]) >= _MAX_LUMA_TO_CHROMA_RATIO * contrasts] = 0
    return contrasts


def _redraw_box(
    image: Image.Image,
    gray: Image.Image,
    box: list[int],
    background: NDArray[np.float32],
    gain: float,
) -> None:
    """Set the pixels with chroma contrast to the background's luma plus `gain` times that."""
    left, top, right, bottom = box
    row_count = max(_STRIP_PIXELS // max(right - left, 1), 1)
    for strip_top in iter_interruptible(range(top, bottom, row_count), interval=1):
        strip = left, strip_top, right, min(strip_top + row_count, bottom)
        pixels = np.asarray(image.crop(strip).convert("YCbCr"))
        contrasts = _measure_contrasts(pixels, background)
        levels = (background[0] + gain * contrasts).clip(0, 255).astype(np.uint8)
        gray.paste(Image.fromarray(levels), strip, Image.fromarray(contrasts > 0))
