"""Smoothing the dots with which a printer, a fax or a 1-bit file renders gray."""

import cv2
import numpy as np

from .crop import Pixels
from .morphology import dilate_mask

_DITHER_WINDOW, _MIN_DITHER_DENSITY = 31, 0.03
_MIN_DITHER_PIXEL_COUNT = 200
_MAX_TEXTURE_CONTRAST = 36
_NEIGHBORS = np.array([[0, 1, 0], [1, 0, 1], [0, 1, 0]], np.uint8)
_SAMPLE_STEP_GLYPHS = 0.25
_TEXTURE_PEAK_RATIO = 2.5  # to its median


def smooth_dither(gray: Pixels, scale: float = 1) -> Pixels:
    """Blur the parts that are dense with isolated pixels. Without any, return `gray` itself.

    In an image that was reduced to `scale`, those are the dots of a halftone, which lost contrast.
    """
    min_contrast = 100 if scale > 0.8 else 25
    darker = cv2.subtract(cv2.erode(gray, _NEIGHBORS), gray)
    lighter = cv2.subtract(gray, cv2.dilate(gray, _NEIGHBORS))
    _, is_isolated = cv2.threshold(cv2.max(darker, lighter), min_contrast, 255, cv2.THRESH_BINARY)
    if cv2.countNonZero(is_isolated) < _MIN_DITHER_PIXEL_COUNT:
        return gray
    # A thin diagonal stroke is isolated along rows and columns too, but is not this dense.
    is_dense = cv2.blur(is_isolated, (_DITHER_WINDOW,) * 2) > 255 * _MIN_DITHER_DENSITY
    if not is_dense.any():
        return gray
    mask = dilate_mask(is_dense.view(np.uint8), _DITHER_WINDOW // 2)
    # The texture that remains is weak, so it is flattened except around strokes.
    # The median halves the weight of a dot beside a period, which would make it a comma.
    despeckled = cv2.addWeighted(gray, 0.5, cv2.medianBlur(gray, 3), 0.5, 0)
    smoothed = cv2.GaussianBlur(despeckled, (0, 0), 1.1)
    coarse = cv2.medianBlur(np.ascontiguousarray(smoothed[::3, ::3]), 5)  # larger kernels are slow
    flat = cv2.resize(coarse, gray.shape[::-1])
    is_stroke = (cv2.absdiff(smoothed, flat) > _MAX_TEXTURE_CONTRAST).view(np.uint8)
    cv2.copyTo(smoothed, dilate_mask(is_stroke, _DITHER_WINDOW), flat)
    return cv2.copyTo(flat, mask, gray.copy())


def subtract_texture(contrast: Pixels, glyph_size: float) -> Pixels:
    """Lower the contrast of regions that have a texture of their own, until that is background.

    This catches the halftones that `smooth_dither` does not, as resampling has merged their dots.
    """
    step = round(_SAMPLE_STEP_GLYPHS * glyph_size)
    medians = cv2.medianBlur(np.ascontiguousarray(contrast[::step, ::step]), 5)
    # Text leaves gaps between its lines and words, so it has no high median over a whole region.
    levels = cv2.morphologyEx(medians, cv2.MORPH_OPEN, np.ones((7, 21), np.uint8))
    levels = cv2.subtract(levels, np.full_like(levels, np.quantile(medians, 0.25) + 2))
    if not levels.any():
        return contrast
    peaks = cv2.convertScaleAbs(dilate_mask(levels, 5), alpha=_TEXTURE_PEAK_RATIO)
    return cv2.subtract(contrast, cv2.resize(peaks, contrast.shape[::-1]))
