"""Resampling: rectifying a quad, resizing a region and deskewing."""

import math
from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image

from ctc_core.results import Box

from ..document.geometry import (
    Floats,
    Points,
    Quads,
    Transform,
    build_rotation_matrix,
    compute_bounding_boxes,
    compute_quad_sizes,
    get_corners,
    transform_points,
)
from .crop import Crop, Pixels, convert_to_luma
from .line_shape import find_foreground_columns, measure_background_runs

_LETTER_GAP_HEIGHTS = 0.1

cv2.setNumThreads(0)  # the scheduler distributes the work


class Deskewed(NamedTuple):
    """The point p of `pixels` was at `(p + origin) @ rotation.T` before deskewing."""

    pixels: Pixels
    rotation: Floats
    origin: Points


class Patch(NamedTuple):
    """Gray `pixels` to paste where `mask` is 255. `transform`, which is affine, maps them there."""

    pixels: Pixels
    mask: Pixels
    transform: Transform


def paste_patch(image: Image.Image, patch: Patch) -> None:
    left, top, width, height = cv2.boundingRect(patch.mask)
    outline = transform_points(
        get_corners((left, top, left + width, top + height)), patch.transform
    )
    bounds = (
        (compute_bounding_boxes(outline) + np.array([0, 0, 1, 1]))
        .clip(0, image.size * 2)
        .astype(int)
    )
    size = (bounds[2:] - bounds[:2]).tolist()
    if not all(size):
        return
    matrix = patch.transform[:2].copy()
    matrix[:, 2] += matrix[:, :2].sum(axis=1) / 2 - 0.5 - bounds[:2]  # to OpenCV's pixel centers
    pixels = cv2.warpAffine(patch.pixels, matrix, size, borderMode=cv2.BORDER_REPLICATE)
    mask = cv2.warpAffine(patch.mask, matrix, size, flags=cv2.INTER_NEAREST)
    image.paste(Image.fromarray(pixels), bounds[:2].tolist(), Image.fromarray(mask))


def rectify_quad(
    image: Image.Image, quad: Quads, min_height: float = math.inf, *, grayscale: bool = False
) -> Crop:
    """Warp a quad to an upright rectangle, reduced by a whole factor but not below `min_height`."""
    length, height = map(float, compute_quad_sizes(quad))
    factor = max(int(height / min_height), 1)
    low = np.floor(quad.min(axis=0) - factor).clip(0, np.subtract(image.size, 1)).astype(int)
    high = np.ceil(quad.max(axis=0) + factor).clip(low + 1, image.size).astype(int)
    source = image.reduce(factor, (*low.tolist(), *high.tolist()))
    size = max(round(length / factor), 1), max(round(height / factor), 1)
    upright = get_corners((0, 0, *size)).astype(np.float32)
    # Integer coordinates are a pixel's center in OpenCV, and its top left corner in ctcd.
    source_quad = ((quad - low) / factor - 0.5).astype(np.float32)
    pixels = cv2.warpPerspective(
        np.asarray(convert_to_luma(source) if grayscale else source),
        cv2.getPerspectiveTransform(upright - 0.5, source_quad),
        size,
        flags=cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP,
        borderMode=cv2.BORDER_REPLICATE,
    )
    transform = cv2.getPerspectiveTransform(upright, quad.astype(np.float32))
    return Crop(Image.fromarray(pixels), np.asarray(transform, float))


def close_gaps(image: Image.Image) -> Crop:
    """Narrow the gaps between evenly spaced glyphs to those of print. The transform is linear."""
    is_foreground = find_foreground_columns(np.asarray(convert_to_luma(image)))
    (occupied,), columns = is_foreground.nonzero(), np.arange(image.width)
    if not len(occupied):
        return Crop(image, np.eye(3))
    is_kept = measure_background_runs(is_foreground) <= _LETTER_GAP_HEIGHTS * image.height
    is_kept |= (columns < occupied[0]) | (columns > occupied[-1])
    transform = np.diag((image.width / is_kept.sum(), 1, 1))
    return Crop(Image.fromarray(np.asarray(image)[:, is_kept]), transform)


def resize_region(image: Image.Image, box: Box, scale: float, mode: str) -> Pixels:
    """Resize `box`. Pixel (x, y) of the result starts at (left + x / scale, top + y / scale)."""
    factor = max(int(1 / scale), 1)
    region = image.reduce(factor, box) if factor > 1 or box != (0, 0, *image.size) else image
    pixels = np.asarray(region if region.mode == mode else region.convert(mode))
    residual = scale * factor
    if residual == 1 or min(pixels.shape[:2]) * residual < 1:
        return pixels
    # Averaging gives all hairlines of a gray image one contrast, which thresholds rely on.
    reduction = cv2.INTER_AREA if mode == "L" else cv2.INTER_LINEAR
    method = reduction if residual < 1 else cv2.INTER_CUBIC
    return cv2.resize(pixels, None, fx=residual, fy=residual, interpolation=method)


def deskew(pixels: Pixels, angle: float) -> Deskewed:
    """Rotate so that the direction of `angle` radians becomes the x axis. No pixel is cut off."""
    rotation = build_rotation_matrix(angle)
    outline = get_corners((0, 0, pixels.shape[1], pixels.shape[0])) @ rotation
    origin, size = outline.min(axis=0), np.ptp(outline, axis=0).round().astype(int)
    if angle:
        matrix = np.column_stack((rotation.T, -origin))
        warped = cv2.warpAffine(pixels, matrix, size.tolist(), borderMode=cv2.BORDER_REPLICATE)
        pixels = warped
    return Deskewed(pixels, rotation, origin)
