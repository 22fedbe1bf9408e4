"""Removing a colored stamp from the black text that it crosses.

A stamp is light in the channel of its own color, in which the text under it stays dark.
"""

import math

import cv2
import numpy as np
from PIL import Image

from ctc_core.interrupt import iter_interruptible

from ..document.geometry import convert_to_pixel_boxes
from .connected_components import find_components
from .crop import Pixels
from .morphology import dilate_mask

_MIN_CHROMA_LEVELS = 60
_MAX_SAMPLE_COUNT = 150_000
_CLUSTER_GAP_SAMPLES = 13
_MAX_CANDIDATE_COUNT, _MAX_STAMP_PIXELS = 8, 4_000_000
_MIN_GLYPH_PIXELS = 6
_MIN_CROSSED_GLYPH_COUNT = 5  # colored handwriting or a value in a form touches fewer
_MIN_HUE_RATIO = 0.9  # subpixel rendering gives black text both red and blue fringes
_MAX_COLORED_RATIO = 0.5  # a photograph fills its box, and a highlight surrounds its glyphs
_MAX_TEXT_RATIO, _MIN_STAMP_RATIO = 0.4, 0.55  # to the background, in the brightest channel


def remove_stamps(image: Image.Image) -> Image.Image:
    """Erase the parts of stamps that lie near text, in a copy of a color image if it has any."""
    step = max(math.sqrt(image.width * image.height / _MAX_SAMPLE_COUNT), 2)
    size = math.ceil(image.width / step), math.ceil(image.height / step)
    _, is_colored, _ = _split_colors(image.resize(size, Image.Resampling.NEAREST))
    clusters = find_components(dilate_mask(is_colored, _CLUSTER_GAP_SAMPLES), is_colored)
    is_candidate = clusters.sizes.prod(axis=0) * step**2 < _MAX_STAMP_PIXELS
    is_candidate &= clusters.contrasts < _MAX_COLORED_RATIO
    is_candidate &= clusters.contrasts * clusters.areas > 4 * _MIN_CROSSED_GLYPH_COUNT
    # Only the largest are examined, since their boxes may overlap.
    order = np.argsort(-clusters.areas[is_candidate])[:_MAX_CANDIDATE_COUNT]
    boxes = convert_to_pixel_boxes(clusters.boxes[is_candidate][order] * step, image.size)
    result = image
    for box in iter_interruptible(boxes, interval=1):
        if patch := _build_patch(image.crop(box)):
            result = image.copy() if result is image else result
            result.paste(Image.fromarray(patch[0]), box, Image.fromarray(patch[1]))
    return result


def _split_colors(image: Image.Image) -> tuple[Pixels, Pixels, Pixels]:
    """Return each pixel's brightest channel, and two masks, 0 or 1: colored; more red than blue."""
    red, green, blue = cv2.split(np.asarray(image.convert("RGB")))
    brightest, darkest = cv2.max(cv2.max(red, green), blue), cv2.min(cv2.min(red, green), blue)
    is_colored = brightest - darkest > _MIN_CHROMA_LEVELS
    return brightest, is_colored.view(np.uint8), (red > blue).view(np.uint8)


def _build_patch(image: Image.Image) -> tuple[Pixels, Pixels] | None:
    """Return the gray pixels without the stamp and the mask where they apply, if there is one."""
    brightest, is_colored, is_redder = _split_colors(image)
    background = float(np.quantile(brightest[::4, ::4], 0.75))
    is_text = (brightest < _MAX_TEXT_RATIO * background).view(np.uint8)
    # `find_components` would reject the many dots of a colored halftone.
    label_count, label_image, statistics, _ = cv2.connectedComponentsWithStats(is_text)
    labels = np.asarray(label_image, np.int32)
    heights, is_crossed = statistics[:, cv2.CC_STAT_HEIGHT], np.zeros(label_count, bool)
    is_crossed[labels[(dilate_mask(is_colored) & is_text) > 0]] = True
    is_crossed &= heights >= _MIN_GLYPH_PIXELS
    if is_crossed.sum() < _MIN_CROSSED_GLYPH_COUNT:
        return None
    glyph_size = np.median(heights[is_crossed])
    is_glyph = (heights > glyph_size / 2) & (heights < 2.5 * glyph_size)
    is_glyph[0] = False
    crossed = (is_crossed & is_glyph)[labels].view(np.uint8)
    surroundings = dilate_mask(crossed, 7) > dilate_mask(is_text)
    level = float(np.quantile(brightest[is_colored > 0], 0.3))
    redder_ratio = is_redder[is_colored > 0].mean()
    if (
        max(redder_ratio, 1 - redder_ratio) < _MIN_HUE_RATIO
        or is_colored[surroundings].sum() > _MAX_COLORED_RATIO * surroundings.sum()
        or level < _MIN_STAMP_RATIO * background
    ):
        return None
    levels = np.minimum(np.arange(256) * background / level, background).astype(np.uint8)
    is_near_text = dilate_mask(is_glyph[labels].view(np.uint8), round(3 * glyph_size))
    return cv2.LUT(brightest, levels), 255 * (dilate_mask(is_colored, 5) & is_near_text)
