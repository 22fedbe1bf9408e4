"""Clustering boxes that touch, by a sweep with union-find."""

import numpy as np

from ctc_core.interrupt import iter_interruptible

from ..runtime.kernels import inline_kernel, kernel
from .geometry import Boxes, Floats, Indices

_BATCH_SIZE = 512  # boxes between two checks of the interrupt


def cluster_boxes(boxes: Boxes, margins: Floats, cell_size: float) -> Indices:
    """Label the groups of boxes that touch once grown by their (x, y) `margins`.

    Coordinates are rounded to `cell_size`. Labels are consecutive from 0.
    """
    if not len(boxes):
        return np.empty(0, np.intp)
    grown = boxes + np.hstack((-margins, margins))
    cells = ((grown - np.tile(grown[:, :2].min(axis=0), 2)) / cell_size).round().astype(np.intp)
    cells[:, 2:] = np.maximum(cells[:, 2:], cells[:, :2] + 1)
    order = np.lexsort(cells[:, :2].T)
    cells, parents = cells[order], np.arange(len(cells))
    for start in iter_interruptible(range(0, len(cells), _BATCH_SIZE), interval=1):
        _unite_touching_boxes(cells, start, min(start + _BATCH_SIZE, len(cells)), parents)
    while (parents != (roots := parents[parents])).any():
        parents = roots
    labels = np.empty(len(cells), np.intp)
    labels[order] = np.unique(parents, return_inverse=True)[1]
    return labels


@kernel
def _unite_touching_boxes(boxes: Indices, start: int, stop: int, parents: Indices) -> None:
    """Unite each box in [start, stop) with the later ones that it touches. Tops must ascend."""
    for a in range(start, stop):
        for b in range(a + 1, len(boxes)):
            if boxes[b, 1] > boxes[a, 3]:
                break
            if boxes[b, 0] <= boxes[a, 2] and boxes[a, 0] <= boxes[b, 2]:
                root_a, root_b = _find_root(parents, a), _find_root(parents, b)
                parents[max(root_a, root_b)] = min(root_a, root_b)


@inline_kernel
def _find_root(parents: Indices, node: int) -> int:
    while parents[node] != node:
        parents[node] = parents[parents[node]]
        node = parents[node]
    return node
