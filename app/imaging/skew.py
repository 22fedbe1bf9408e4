"""Estimating the direction of text lines from the foreground alone."""

import math

import numpy as np

from ..document.clustering import cluster_boxes
from ..document.geometry import Boxes, Floats, Points
from ..runtime.kernels import kernel, unsigned

_MAX_SAMPLE_COUNT = 3000
_BINS_PER_GLYPH, _BINS_PER_BAND = 4, 3  # of the projection profile
_MIN_LINE_GLYPHS = 3  # anything shorter is taken as horizontal
_MIN_SHARPNESS_GAIN = 1.1  # over no skew


def estimate_skew(points: Points, glyph_size: float) -> float:
    """Return the angle in radians, within 45 degrees, whose projection profile is sharpest.

    `points` are [N, 2] samples of the foreground.
    """
    if len(points) < 2 or np.ptp(points, axis=0).max() < _MIN_LINE_GLYPHS * glyph_size:
        return 0.0
    selected = np.random.default_rng(0).permutation(len(points))[:_MAX_SAMPLE_COUNT]
    points = (points[selected] - points.mean(axis=0)) / glyph_size
    coarse_angles = np.radians(np.arange(-45, 135, 1.5))
    best = coarse_angles[_compute_sharpness(points, coarse_angles).argmax()]
    nearest_axis = round(best / math.pi * 2) * math.pi / 2
    angles = np.append(best + np.radians(np.arange(-1.5, 1.6, 0.1)), nearest_axis)
    sharpness = _compute_sharpness(points, angles)
    if sharpness.max() < _MIN_SHARPNESS_GAIN * sharpness[-1]:
        return 0.0
    # A label may align with the edge of the field beside it. True skew shows in each half too.
    angles = angles[[int(sharpness.argmax()), -1]]
    positions = (points * (math.cos(angles[0]), math.sin(angles[0]))).sum(axis=1)
    is_left = positions < np.median(positions)
    skewed, upright = np.add(*(_compute_sharpness(points[i], angles) for i in (is_left, ~is_left)))
    if skewed < upright:
        return 0.0
    return float((angles[0] + math.pi / 4) % (math.pi / 2) - math.pi / 4)


@kernel  # a matrix product would wake OpenBLAS's threads, which then spin on every core
def _compute_sharpness(points: Points, angles: Floats) -> Floats:
    """For each angle, sum the squared differences between adjacent bands of the profile."""
    radius = 0.0
    for point in range(len(points)):
        radius = max(radius, math.hypot(points[point, 0], points[point, 1]))
    center = int(_BINS_PER_GLYPH * radius) + 2 * _BINS_PER_GLYPH + 1
    profile, sharpness = np.empty(2 * center, np.int64), np.zeros(len(angles))
    for index in range(len(angles)):
        sin = _BINS_PER_GLYPH * math.sin(angles[index])
        cos = _BINS_PER_GLYPH * math.cos(angles[index])
        profile[:] = 0
        for point in range(len(points)):
            profile[unsigned(int(center + cos * points[point, 1] - sin * points[point, 0]))] += 1
        for start in range(len(profile) - 2 * _BINS_PER_BAND):
            difference = 0
            for offset in range(_BINS_PER_BAND):
                difference += profile[start + _BINS_PER_BAND + offset] - profile[start + offset]
            sharpness[index] += difference * difference
    return sharpness


def is_vertical_text(glyphs: Boxes, glyph_size: float) -> bool:
    """Check whether small vertical gaps join more glyphs than small horizontal ones do."""
    lengths = (glyphs[:, 2:] - glyphs[:, :2]).max(axis=1)
    glyphs = glyphs[(lengths > glyph_size / 2) & (lengths < 4 * glyph_size)]
    if len(glyphs) < 3:
        return False

    def count_clusters(axis: tuple[int, int], margin: float) -> int:
        margins = np.full((len(glyphs), 2), axis) * margin
        return int(cluster_boxes(glyphs, margins, glyph_size / 16).max()) + 1

    horizontal_count, vertical_count = (
        count_clusters(axis, glyph_size / 8) + count_clusters(axis, glyph_size / 4)
        for axis in ((1, 0), (0, 1))
    )
    return 1.3 * vertical_count < horizontal_count
