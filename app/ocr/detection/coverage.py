"""How well quads account for the foreground, and which parts of it they miss."""

import cv2
import numpy as np

from ctc_core.results import Box

from ...document.box_groups import iter_row_pairs, merge_boxes_by_label
from ...document.clustering import cluster_boxes
from ...document.geometry import (
    Flags,
    Quads,
    compute_bounding_boxes,
    compute_quad_sizes,
    convert_to_pixel_boxes,
    get_corners,
)
from .assignment import assign_glyphs
from .foreground import Foreground

_MAX_PATCHES = 200
# Clean print, for which the network is not run: ratios to the number of letters.
_MAX_UNCOVERED_RATIO, _MAX_FRAGMENT_RATIO = 0.01, 0.025
_MAX_LETTER_SIZE = 3  # glyph sizes


def has_intact_glyphs(foreground: Foreground) -> bool:
    """Check that few letters are broken, and that none runs into another line or a drawing."""
    is_letter = foreground.is_letter
    widths, heights = foreground.relative_sizes
    is_dash = widths > 1.6 * heights
    fragment_count = np.sum(~is_letter & ~foreground.is_blob & ~is_dash)
    return bool(
        fragment_count < _MAX_FRAGMENT_RATIO * is_letter.sum()
        and not ((widths > _MAX_LETTER_SIZE) & (heights > _MAX_LETTER_SIZE)).any()
    )


def is_explained(lines: Quads, foreground: Foreground) -> bool:
    """Check that `lines` cover the letters, and not each other."""
    is_covered = compute_uncovered_ratio(lines, foreground) <= _MAX_UNCOVERED_RATIO
    return is_covered and not _have_overlaps(lines)


def compute_uncovered_ratio(quads: Quads, foreground: Foreground) -> float:
    """Return the fraction of the letters that lie in no quad."""
    letters = foreground.glyphs[foreground.is_letter]
    return float(np.sum(assign_glyphs(quads, letters) < 0) / max(len(letters), 1))


def find_uncovered_patches(
    quads: Quads, foreground: Foreground, image_size: tuple[int, int]
) -> list[Box]:
    """Return boxes in the image around uncovered glyphs that are of full size or form a group."""
    size, glyphs = foreground.glyph_size, foreground.glyphs
    shorter, longer = np.sort(glyphs[:, 2:] - glyphs[:, :2], axis=1).T
    is_dash = (longer > 2.5 * shorter) & (longer < 0.7 * size)
    is_uncovered = (assign_glyphs(quads, glyphs) < 0) & (shorter >= 2) & (longer >= 4)
    is_uncovered &= foreground.is_distinct & ~is_dash & ~foreground.is_blob
    glyphs, longer = glyphs[is_uncovered], longer[is_uncovered]
    margins = np.minimum(longer, 3 * size)[:, None].repeat(2, axis=1) / 2
    labels = cluster_boxes(glyphs, margins, max(size / 12, 1))
    bounds = merge_boxes_by_label(glyphs + np.hstack((-margins, margins)), labels)
    counts = np.bincount(labels)
    sizes = np.bincount(labels, longer) / counts
    is_text = (counts >= 5) | ((sizes > 0.7 * size) & (sizes < 12 * size))
    selected = bounds[is_text][np.argsort(-counts[is_text], kind="stable")][:_MAX_PATCHES]
    boxes = compute_bounding_boxes(foreground.map_to_image(get_corners(selected)))
    return convert_to_pixel_boxes(boxes, image_size)


def are_new_quads(quads: Quads, known: Quads) -> Flags:
    """Flag the quads that hardly overlap a known one, unless that one is far higher."""
    is_new = np.ones(len(quads), bool)
    lows, highs = known.min(axis=1), known.max(axis=1)
    heights = np.minimum(*compute_quad_sizes(known))
    for index, quad in enumerate(quads.astype(np.float32)):
        length, height = compute_quad_sizes(quad)
        is_near = ((lows < quad.max(axis=0)) & (highs > quad.min(axis=0))).all(axis=1)
        is_near &= (heights < 4 * height) | (length < 6 * height)
        for other in known[is_near].astype(np.float32):
            overlap, _ = cv2.intersectConvexConvex(quad, other)
            is_new[index] &= 4 * overlap < min(cv2.contourArea(quad), cv2.contourArea(other))
    return is_new


def _have_overlaps(lines: Quads) -> bool:
    """Check for lines whose middle thirds intersect, as under a stamp or in a drawing."""
    boxes = compute_bounding_boxes(lines)
    cores = boxes + (boxes[:, 3:] - boxes[:, 1:2]) * (0.3, 0.35, -0.3, -0.35)
    return any((cores[right, 0] < cores[left, 2]).any() for left, right in iter_row_pairs(cores))
