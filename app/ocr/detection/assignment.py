"""Assigning glyphs to the quads that hold them."""

import math

import numpy as np

from ...document.geometry import (
    Boxes,
    Floats,
    Indices,
    Quads,
    compute_bounding_boxes,
    compute_quad_sizes,
)
from ...runtime.kernels import kernel


def assign_glyphs(quads: Quads, glyphs: Boxes) -> Indices:
    """Return the index of the quad that holds each glyph's center, or -1.

    Of several, it is the one in which the center lies deepest, as a fraction of its height.
    """
    centers = (glyphs[:, :2] + glyphs[:, 2:]) / 2
    order = np.argsort(centers[:, 1])
    points = np.column_stack((centers, (glyphs[:, 2:] - glyphs[:, :2]).max(axis=1)))[order]
    ranges = np.searchsorted(points[:, 1], compute_bounding_boxes(quads)[:, 1::2])
    owners = np.empty(len(glyphs), np.intp)
    owners[order] = _find_deepest_quads(
        np.ascontiguousarray(quads),
        np.minimum(*compute_quad_sizes(quads)),
        np.ascontiguousarray(ranges),
        np.ascontiguousarray(points),
    )
    return owners


@kernel
def _find_deepest_quads(quads: Quads, heights: Floats, ranges: Indices, glyphs: Floats) -> Indices:
    """`glyphs` are rows of (x, y, size), and each quad is tested against its range of them."""
    owners, depths = np.full(len(glyphs), -1), np.zeros(len(glyphs))
    for index in range(len(quads)):
        for glyph in range(ranges[index, 0], ranges[index, 1]):
            depth = np.inf
            for corner in range(4):
                x, y = quads[index, corner - 1, 0], quads[index, corner - 1, 1]
                dx, dy = quads[index, corner, 0] - x, quads[index, corner, 1] - y
                distance = ((glyphs[glyph, 1] - y) * dx - (glyphs[glyph, 0] - x) * dy) / math.sqrt(
                    dx * dx + dy * dy
                )
                depth = min(depth, distance / heights[index])
            # Fine print may lie in the margin of a headline, which does not read it.
            if depth > depths[glyph] and (depth > 0.15 or glyphs[glyph, 2] > heights[index] / 4):
                owners[glyph], depths[glyph] = index, depth
    return owners
