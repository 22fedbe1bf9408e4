import math

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from app.document import geometry

angles = st.floats(-3, 3)


def build_quads(boxes, angle):
    """Rotate boxes clockwise about the origin, with complex numbers."""
    points = geometry.get_corners(np.array(boxes)) @ (1, 1j) * np.exp(1j * angle)
    return np.stack((points.real, points.imag), axis=-1)


@given(angles, st.integers(0, 3))
def test_size_and_angle_follow_the_corner_order(angle, quarter_turns):
    quad = geometry.rotate_quads(build_quads((5, 7, 105, 27), angle), quarter_turns)
    assert geometry.compute_quad_sizes(quad) == approx(
        (20, 100) if quarter_turns % 2 else (100, 20)
    )
    direction = np.exp(1j * geometry.compute_quad_angles(quad))
    assert direction == approx(np.exp(1j * (angle + quarter_turns * math.pi / 2)))


@given(angles)
def test_bounding_quad_of_a_rotated_row_is_tight(angle):
    quads = build_quads([(0, 0, 50, 20), (70, -4, 90, 24), (100, 0, 160, 20)], angle)
    expected = build_quads((0, -4, 160, 24), angle)
    np.testing.assert_allclose(geometry.compute_bounding_quad(quads), expected, atol=1e-9)


@given(angles)
def test_dominant_angle_ignores_a_short_outlier(angle):
    lines = build_quads([(0, 0, 300, 20), (0, 30, 280, 50)], angle)
    quads = np.vstack((build_quads([(0, 0, 60, 20)], angle + 1.5), lines))
    assert np.exp(1j * geometry.compute_dominant_angle(quads)) == approx(np.exp(1j * angle))
