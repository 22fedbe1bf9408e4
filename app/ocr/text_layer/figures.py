"""`find_figures`: the groups of images and curves that a page places among its text."""

import numpy as np

from ...document.box_groups import merge_boxes_by_label
from ...document.clustering import cluster_boxes
from ...document.geometry import Boxes, Floats, Quads, compute_quad_sizes, get_corners

_MAX_PAGE_RATIO = 0.7  # of the area; a larger graphic is a background
_MAX_TEXT_RATIO = 0.2  # of the area; a graphic with more text on it is a panel or a frame
_MARGIN_EMS, _MIN_SIDE_EMS = 0.5, 3


def find_figures(
    graphics: Boxes, word_quads: Quads, font_sizes: Floats, page_size: tuple[int, int]
) -> Quads:
    """Cluster the boxes of `graphics`. Lengths are in pixels."""
    if not len(graphics):
        return get_corners(graphics)
    em_size = float(np.median(font_sizes))
    graphics = graphics[_compute_areas(graphics) < _MAX_PAGE_RATIO * np.prod(page_size)]
    margins = np.full((len(graphics), 2), _MARGIN_EMS * em_size)
    boxes = merge_boxes_by_label(graphics, cluster_boxes(graphics, margins, em_size / 4))
    boxes = boxes[(boxes[:, 2:] - boxes[:, :2]).min(axis=1) > _MIN_SIDE_EMS * em_size]
    centers, word_areas = word_quads.mean(axis=1), np.multiply(*compute_quad_sizes(word_quads))
    text_areas = [word_areas @ ((box[:2] < centers) & (centers < box[2:])).all(1) for box in boxes]
    return get_corners(boxes[np.array(text_areas) < _MAX_TEXT_RATIO * _compute_areas(boxes)])


def _compute_areas(boxes: Boxes) -> Boxes:
    return np.asarray((boxes[:, 2:] - boxes[:, :2]).prod(axis=1))
