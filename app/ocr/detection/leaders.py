"""Finding leaders: rows of dots or dashes, which link two cells and are no text."""

import cv2
import numpy as np

from ...document.clustering import cluster_boxes
from ...document.geometry import Flags
from ...imaging.connected_components import Components

# In glyph sizes:
_MAX_DOT_HEIGHT, _MAX_DASH_WIDTH, _MAX_GAP = 0.36, 1.6, 2.4
_MIN_DOT_COUNT = 6  # an ellipsis after a period has four


def find_leader_dots(components: Components, glyph_size: float) -> Flags:
    """Flag the small components that stand in an even row, with nothing above or between them."""
    widths, heights = components.sizes / glyph_size
    is_leader = np.zeros(len(widths), bool)
    dots = np.flatnonzero((heights < _MAX_DOT_HEIGHT) & (widths < _MAX_DASH_WIDTH))
    if len(dots) < _MIN_DOT_COUNT:
        return is_leader
    boxes = components.boxes[dots]
    rows = cluster_boxes(boxes, np.full((len(dots), 2), (_MAX_GAP / 2 * glyph_size, 0)), 1)
    order = np.lexsort((boxes[:, 0], rows))
    dots, boxes, rows = dots[order], boxes[order], rows[order]
    # Two consecutive dots are linked if the window around both holds no other foreground.
    integral = cv2.integral((components.labels > 0).view(np.uint8))
    centers = (boxes[:, 1] + boxes[:, 3]) / 2
    top, bottom = (
        (centers[1:] + offset * glyph_size).round().astype(int).clip(0, len(integral) - 1)
        for offset in (-0.7, 0.4)
    )
    left, right = boxes[:-1, 0].astype(int), boxes[1:, 2].astype(int)
    totals = (
        integral[bottom, right]
        - integral[top, right]
        - integral[bottom, left]
        + integral[top, left]
    )
    areas = components.areas[dots]
    is_linked = (rows[1:] == rows[:-1]) & (totals <= areas[1:] + areas[:-1])
    for values in (
        areas,
        components.contrasts[dots],
    ):  # a sign or noise differs from the dots beside it
        is_linked &= np.maximum(values[1:], values[:-1]) < 2.1 * np.minimum(values[1:], values[:-1])
    pitches = np.diff(boxes[:, 0] + boxes[:, 2]) / 2
    is_even = abs(np.diff(pitches)) < 1 + 0.25 * pitches[1:]
    is_linked &= np.append(is_even, False) | np.append(False, is_even)
    chains = np.append(0, np.cumsum(~is_linked))
    is_leader[dots] = np.bincount(chains)[chains] >= _MIN_DOT_COUNT
    return is_leader
