"""Printers and channels that have only black and white: dot-matrix heads, dithering and fax."""

from functools import cache
from random import Random

import cv2
import numpy as np
from PIL import Image

from training.faces import GrayImage

_BAYER_MATRIX = np.array([[0, 8, 2, 10], [12, 4, 14, 6], [3, 11, 1, 9], [15, 7, 13, 5]])
_DITHER_THRESHOLDS = np.uint8(_BAYER_MATRIX * 16 + 8)


def print_dot_matrix(strip: GrayImage, pitch: int, random: Random) -> GrayImage:
    """Print each pixel of `strip` as a round dot, `pitch` pixels apart. Some pins are weak."""
    pin_strengths = [random.choice((1, 1, 1, random.uniform(0.3, 1))) for _ in range(len(strip))]
    centers = np.zeros((pitch * len(strip), pitch * strip.shape[1]), np.uint8)
    centers[pitch // 2 :: pitch, pitch // 2 :: pitch] = strip * np.float32(pin_strengths)[:, None]
    diameter = round(pitch * random.uniform(0.7, 1.35), 1)
    return cv2.filter2D(centers, -1, _build_dot(diameter))


@cache
def _build_dot(diameter: float) -> np.ndarray:
    radius = int(diameter / 2 + 0.5)
    distances = np.hypot(*np.ogrid[-radius : radius + 1, -radius : radius + 1])
    return np.float32(np.clip(diameter / 2 + 0.5 - distances, 0, 1))


def dither_image(image: GrayImage, random: Random) -> GrayImage:
    """Reduce to black and white by error diffusion or an ordered matrix, and perhaps rescan."""
    if random.random() < 0.6:
        dithered = np.asarray(Image.fromarray(image).convert("1").convert("L"))
    else:
        height, width = image.shape
        thresholds = np.tile(_DITHER_THRESHOLDS, (height // 4 + 1, width // 4 + 1))
        dithered = cv2.compare(image, thresholds[:height, :width], cv2.CMP_GT)
    if random.random() < 0.4:
        return cv2.GaussianBlur(dithered, (0, 0), random.uniform(0.5, 1.1))
    return dithered


def transmit_fax(image: GrayImage, random: Random) -> GrayImage:
    """Binarize dark text at a fax's resolution, which is often halved vertically."""
    height, width = image.shape
    scale = random.uniform(0.5, 0.85)
    row_count = round(height * scale * random.choice((0.55, 0.55, 1)))
    size = max(2, round(width * scale)), row_count
    reduced = cv2.resize(image, size, interpolation=cv2.INTER_AREA)
    darkest, lightest = int(reduced.min()), int(reduced.max())
    threshold = darkest + (lightest - darkest) * random.uniform(0.45, 0.75)
    bilevel = cv2.threshold(reduced, threshold, 255, cv2.THRESH_BINARY)[1]
    if random.random() < 0.15:  # A corrupt scan line is replaced by the one before.
        row = random.randrange(1, row_count)
        bilevel[row] = bilevel[row - 1]
    interpolation = random.choice((cv2.INTER_NEAREST, cv2.INTER_LINEAR))
    return cv2.resize(bilevel, (width, height), interpolation=interpolation)
