"""Removing a faint layer that crosses the text: a watermark, or the back of the sheet.

Faint text that is meant to be read, such as a gray footer, crosses no other text, and stays.
"""

import cv2
import numpy as np

from ...imaging.connected_components import Components, rasterize_boxes
from ...imaging.crop import Pixels
from ...imaging.morphology import dilate_mask
from ...numeric import compute_weighted_median

_MAX_FAINT_RATIO = 0.45  # to the contrast of the text
_MAX_INTERMEDIATE_RATIO = 0.05
_MIN_OUTSIDE_RATIO = 0.15  # of the faint pixels
_MIN_CROSSING_RATIO = 0.005  # of the faint pixels, or of the background between letters


def find_overlay(
    contrast: Pixels, components: Components, hairlines: Pixels, glyph_size: float
) -> Pixels | None:
    """Return the mask of the faint layer, 0 or 1, or None if there is none."""
    levels, areas = components.contrasts, components.areas
    is_glyph = components.sizes.max(axis=0) > glyph_size / 2
    if is_glyph.sum() < 20:
        return None
    text_level = np.sort(levels[is_glyph])[-max(int(is_glyph.sum()) // 10, 10)]
    is_faint = is_glyph & (levels < _MAX_FAINT_RATIO * text_level)
    if areas[is_faint].sum() < 2 * glyph_size**2:
        return None
    # Faded print has glyphs of every contrast, and two layers have none between them.
    is_intermediate = is_glyph & ~is_faint & (levels < 0.65 * text_level)
    if is_intermediate.sum() > _MAX_INTERMEDIATE_RATIO * np.sum(is_glyph & ~is_faint):
        return None
    faint_level = compute_weighted_median(levels[is_faint], areas[is_faint])
    is_dark = (contrast > max(1.6 * faint_level, 0.5 * text_level)).view(np.uint8)
    is_clear = dilate_mask(is_dark, 5) == 0
    layer = is_clear & (contrast > 0.6 * faint_level) & (dilate_mask(hairlines) == 0)
    # The thin strokes of blurred text are faint too, but they stay within its lines.
    is_in_line = cv2.dilate(is_dark, np.ones((3, round(8 * glyph_size) | 1), np.uint8)) > 0
    if np.sum(layer & ~is_in_line) < _MIN_OUTSIDE_RATIO * layer.sum():
        return None
    # Between two letters of the text, a faint pixel is no fragment of a faded letter.
    text_boxes = components.boxes[is_glyph & (levels > 0.75 * text_level)]
    words = rasterize_boxes(text_boxes, contrast.shape)
    words = cv2.morphologyEx(words, cv2.MORPH_CLOSE, np.ones((1, round(glyph_size) | 1), np.uint8))
    is_between = is_clear & (words > 0)
    # Unlike noise and compression artifacts, a stroke covers several adjacent pixels.
    crossing = cv2.morphologyEx(
        (layer & is_between).view(np.uint8), cv2.MORPH_OPEN, np.ones((2, 2), np.uint8)
    )
    if crossing.sum() < max(
        _MIN_CROSSING_RATIO * min(layer.sum(), is_between.sum()), glyph_size**2 / 4
    ):
        return None
    is_kept = (contrast > min(1.8 * faint_level, 0.5 * text_level)).view(np.uint8)
    return np.asarray((dilate_mask(is_kept) == 0) & (contrast > 0)).view(np.uint8)
