"""Inverting the dark panels that carry light text: badges, buttons, banners and table cells."""

import cv2
import numpy as np

from ctc_core.interrupt import iter_interruptible

from ...document.geometry import Boxes
from ...imaging.connected_components import find_components
from ...imaging.crop import Pixels
from ...imaging.morphology import dilate_mask, erode_mask

_DARKNESS_FRACTIONS = (0.5, 0.8)  # of the background's level; below each, a pixel may be a panel's
_MIN_SOLID_OUTLINE_RATIO = 0.9  # the outline of a bold word has gaps, and that of a panel has none
_MIN_FLAT_RATIO = 0.6  # of its pixels, which are near its median
_MIN_LETTER_RATIO = 0.5  # of its light pixels
_MIN_TEXT_CONTRAST = 40
_MAX_STROKE_THICKNESS = 0.8  # glyph sizes


def invert_panels(gray: Pixels, glyph_size: float) -> tuple[Pixels, Boxes]:
    """Return `gray` with such panels as dark text on the background's level, and their boxes."""
    background = int(np.quantile(gray[::8, ::8], 0.9))
    result, panels = gray, [np.empty((0, 4))]
    thick, solid = (_build_kernel(ratio * glyph_size) for ratio in (0.45, 1.1))
    for fraction in _DARKNESS_FRACTIONS:
        is_dark = (result < fraction * background).view(np.uint8)
        if not cv2.erode(is_dark, thick, borderValue=0).any():  # strokes alone
            continue
        components = find_components(is_dark)
        is_large = (components.sizes.min(axis=0) > 1.1 * glyph_size) & (
            components.areas > glyph_size**2
        )
        for index in iter_interruptible(np.flatnonzero(is_large), interval=1):
            left, top = components.boxes[index, :2].astype(int)
            mask = components.extract_mask(index)
            filled = cv2.morphologyEx(
                _close_mask(mask, solid), cv2.MORPH_OPEN, solid, borderValue=0
            )
            parts = find_components(filled)
            for part, box in enumerate(parts.boxes.astype(int)):
                region, window = parts.extract_mask(part), np.s_[box[1] : box[3], box[0] : box[2]]
                if not _has_solid_outline(region, mask[window]):
                    continue
                result = gray.copy() if result is gray else result
                box += (left, top, left, top)
                if _invert_panel(result, region, box, background, glyph_size):
                    panels.append(box[None])
    return result, np.vstack(panels)


def _build_kernel(side: float) -> Pixels:
    return np.ones((max(round(side), 3) | 1,) * 2, np.uint8)


def _close_mask(mask: Pixels, kernel: Pixels) -> Pixels:
    """Close `mask` as if it were surrounded by background."""
    margin = len(kernel)
    closed = cv2.morphologyEx(np.pad(mask, margin), cv2.MORPH_CLOSE, kernel)
    return np.ascontiguousarray(closed[margin:-margin, margin:-margin])


def _has_solid_outline(region: Pixels, is_dark: Pixels) -> bool:
    outline = region - erode_mask(region)
    return bool(
        np.count_nonzero(outline & is_dark) > _MIN_SOLID_OUTLINE_RATIO * cv2.countNonZero(outline)
        and 2 * np.count_nonzero(region & is_dark) > cv2.countNonZero(region)
    )


def _invert_panel(
    gray: Pixels, region: Pixels, box: Boxes, background: int, glyph_size: float
) -> bool:
    """Invert the pixels of `region`, whose box in `gray` is `box`, if they show light text."""
    left, top, right, bottom = box
    pixels, interior = gray[top:bottom, left:right], erode_mask(region)
    values = pixels[interior > 0]
    level, lightest = int(np.median(values)), int(values.max())
    margin = (lightest - level) // 2
    is_light = interior & (pixels > level + margin)
    if 2 * margin < _MIN_TEXT_CONTRAST or 2 * np.sum(values < level - margin / 2) > is_light.sum():
        return False
    if np.mean(abs(values.astype(np.int16) - level) < margin / 2) < _MIN_FLAT_RATIO:
        return False  # a shadow or a photograph
    strokes = find_components(is_light)
    # The counters of a large letter are light too, but they are thick, or open to the outside.
    lengths, thicknesses = strokes.sizes.max(axis=0), strokes.thicknesses
    max_fill_ratio = 0.85 if region.mean() > 0.97 else 0.68  # no letter is a whole rectangle
    is_letter = (lengths > glyph_size / 2) & (strokes.fill_ratios < max_fill_ratio)
    is_letter &= thicknesses < np.minimum(0.3 * lengths, _MAX_STROKE_THICKNESS * glyph_size)
    open_labels = strokes.labels[interior > erode_mask(interior)]
    is_letter[open_labels[open_labels > 0] - 1] = False
    if strokes.areas[is_letter].sum() <= _MIN_LETTER_RATIO * strokes.areas.sum():
        return False
    if is_letter.sum() < 5 and region.mean() < 0.75:  # a badge is a rectangle or a disc
        return False
    inverted = np.interp(np.arange(256), (level, lightest), (background, 0)).astype(np.uint8)
    text = cv2.LUT(pixels, inverted)
    # The panel's blurred edge would remain as a frame.
    padded = dilate_mask(np.pad(region, 2), 5)
    surroundings = gray[max(top - 2, 0) : bottom + 2, max(left - 2, 0) : right + 2]
    padded = padded[max(2 - top, 0) :, max(2 - left, 0) :][
        : len(surroundings), : surroundings.shape[1]
    ]
    surroundings[padded > 0] = background
    np.copyto(pixels, text, where=erode_mask(interior) > 0)
    return True
