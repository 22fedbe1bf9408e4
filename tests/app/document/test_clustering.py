import cv2
import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from app.document.clustering import cluster_boxes
from app.imaging.connected_components import rasterize_boxes


@given(seed=st.integers(0, 2**32), count=st.sampled_from([1, 2, 30, 700]))
def test_clusters_equal_components_of_rasterized_boxes(seed, count):
    rng = np.random.default_rng(seed)
    origins = rng.integers(0, 6 * count**0.5, (count, 2))
    boxes = np.hstack((origins, origins + rng.integers(1, 7, (count, 2)))).astype(float)
    labels = cv2.connectedComponents(rasterize_boxes(boxes, (200, 200)))[1][
        origins[:, 1], origins[:, 0]
    ]
    groups = cluster_boxes(boxes, np.zeros((count, 2)), 1)
    assert np.array_equal(groups[:, None] == groups, labels[:, None] == labels)
    assert set(groups) == set(range(len(set(labels))))
