"""Morphology with square kernels. Pixels outside the image count as background."""

import cv2
import numpy as np

from .crop import Pixels


def dilate_mask(mask: Pixels, side: int = 3) -> Pixels:
    return cv2.dilate(mask, np.ones((side, side), np.uint8))


def erode_mask(mask: Pixels, side: int = 3) -> Pixels:
    return cv2.erode(mask, np.ones((side, side), np.uint8), borderValue=0)
