"""Separating a page's foreground from a background that may vary."""

import math

import cv2
import numpy as np

from ctc_core.interrupt import get_current_interrupt

from .crop import Pixels

MIN_CONTRAST = 10  # gray levels between foreground and background
_MAX_HAIRLINE_PIXELS = 4  # with its blurred edges


def compute_contrast(gray: Pixels, window: int) -> Pixels:
    """Return how much darker than its background each pixel is, in strokes under `window` px."""
    return cv2.morphologyEx(gray, cv2.MORPH_BLACKHAT, np.ones((window | 1, window | 1), np.uint8))


def threshold_contrast(contrast: Pixels, window: int) -> Pixels:
    """Return the foreground mask, 0 or 255.

    The threshold follows the darkest stroke nearby, so it adapts to shadows and faded print.
    """
    get_current_interrupt().check()
    noise, floor = _measure_noise(contrast)
    thresholds = np.maximum(noise + 0.38 * (np.arange(256) - noise), floor).clip(max=255)
    local_max = cv2.dilate(contrast, np.ones((window // 2 | 1,) * 2, np.uint8))
    get_current_interrupt().check()
    return cv2.compare(contrast, cv2.LUT(local_max, thresholds.astype(np.uint8)), cv2.CMP_GT)


def find_hairlines(contrast: Pixels, min_length: int) -> Pixels:
    """Return the mask of thin rules along the axes, which `threshold_contrast` breaks near text."""
    _, is_visible = cv2.threshold(contrast, _measure_noise(contrast)[1], 255, cv2.THRESH_BINARY)
    along = np.ones((1, min_length | 1), np.uint8)
    across = np.ones((_MAX_HAIRLINE_PIXELS + 1, 1), np.uint8)
    # Touching letters form horizontal runs too, but their stems interrupt the thin parts.
    thin = cv2.morphologyEx(is_visible, cv2.MORPH_TOPHAT, across, borderValue=0)
    rows = cv2.morphologyEx(thin, cv2.MORPH_OPEN, along, borderValue=0)
    tall = cv2.morphologyEx(is_visible, cv2.MORPH_OPEN, along.T, borderValue=0)
    return cv2.max(rows, cv2.morphologyEx(tall, cv2.MORPH_TOPHAT, across.T, borderValue=0))


def _measure_noise(contrast: Pixels) -> tuple[float, float]:
    """Return the background's typical contrast, and the lowest contrast of any foreground."""
    # A lattice of samples could coincide with a printed grid, and this stride does not.
    stride = max(contrast.size // 160_000, 4)
    while math.gcd(stride, 30 * contrast.shape[1]) > 1:
        stride += 1
    sample = np.ascontiguousarray(contrast.ravel()[::stride])
    noise = float(np.searchsorted(np.bincount(sample.ravel()).cumsum(), 0.4 * sample.size))
    otsu, _ = cv2.threshold(sample, 0, 1, cv2.THRESH_OTSU)
    return noise, noise + max(MIN_CONTRAST, 1.2 * noise, 0.3 * (otsu - noise))


def is_light_on_dark(gray: Pixels, window: int) -> bool:
    """Estimate the polarity. Strokes are rare, so they skew the deviations from the local mean."""
    step = max(round(math.sqrt(gray.size) / 1000), 2)
    sample = gray[::step, ::step]
    deviations = sample - cv2.blur(sample, (window // step,) * 2).astype(np.float32)
    return bool((deviations * abs(deviations)).sum() > 0)
