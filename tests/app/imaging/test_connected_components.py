import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from app.imaging import connected_components


@given(seed=st.integers(0, 2**32), density=st.floats(0, 1), strip_pixels=st.integers(1, 2000))
def test_statistics_match_opencv(seed, density, strip_pixels):
    rng = np.random.default_rng(seed)
    mask = (rng.random(rng.integers(1, 40, 2)) < density).view(np.uint8)
    values = rng.integers(0, 256, mask.shape, np.uint8)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(connected_components, "_STRIP_PIXELS", strip_pixels)
        components = connected_components.find_components(mask, values)
    means = components.contrasts
    _, labels, statistics, _ = cv2.connectedComponentsWithStats(mask)
    actual = np.column_stack((components.boxes[:, :2], components.sizes.T, components.areas))
    np.testing.assert_array_equal(actual, statistics[1:])
    outline = mask - cv2.erode(
        mask, cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3)), borderValue=0
    )
    np.testing.assert_array_equal(
        components.perimeters, np.bincount(labels.ravel(), outline.ravel())[1:]
    )
    np.testing.assert_allclose(means, [values[labels == i + 1].mean() for i in range(len(means))])
