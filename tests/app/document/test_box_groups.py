import numpy as np
import pytest

from app.document.box_groups import iter_neighbor_pairs, iter_overlapping_pairs, link_rows


def collect_pairs(batches):
    return [pair for a, b in batches for pair in zip(a.tolist(), b.tolist(), strict=True)]


def build_long_rows(seed, row_count, length):
    """Return jittered boxes, row by row and from left to right."""
    xs, ys = np.meshgrid(np.arange(length) * 50.0, np.arange(row_count) * 26.0)
    corners = np.column_stack((xs.ravel(), ys.ravel()))
    jitter = np.random.default_rng(seed).uniform(-2, 2, (len(corners), 4))
    return np.hstack((corners, corners + np.array((30, 20)))) + jitter


@pytest.mark.parametrize("seed", range(4))
def test_long_rows_are_linked_from_a_linear_number_of_pairs(seed):
    boxes = build_long_rows(seed, 3, 1000)
    pairs = collect_pairs(iter_neighbor_pairs(boxes))
    assert len(set(pairs)) == len(pairs) < 50 * len(boxes)
    assert link_rows(boxes, np.inf, 2) == np.arange(3000).reshape(3, -1).tolist()


@pytest.mark.parametrize("seed", range(4))
def test_overlapping_pairs_equal_those_of_all_comparisons(seed):
    rng = np.random.default_rng(seed)
    corners = rng.uniform(0, (5000, 40), (400, 2))
    boxes = np.hstack((corners, corners + rng.uniform(1, (200, 30), (400, 2))))
    starts_before = (boxes[:, None, :2] < boxes[:, 2:]).all(axis=2)
    expected = np.argwhere(np.triu(starts_before & starts_before.T, 1)).tolist()
    assert sorted(map(sorted, collect_pairs(iter_overlapping_pairs(boxes)))) == expected
