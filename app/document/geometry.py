"""Boxes, quads and transforms. Coordinates are in pixels, with y pointing down.

A box is (left, top, right, bottom). A quad is four (x, y) corners, clockwise from the top left of
its own text, so it also records the text's orientation.
"""

import math
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from ctc_core.results import Box

from ..numeric import compute_weighted_median

type Boxes = NDArray[np.float64]  # [N, 4]
type Points = NDArray[np.float64]  # [..., 2]
type Quads = NDArray[np.float64]  # [N, 4, 2], or [4, 2] for one
type Segments = NDArray[np.float64]  # [N, 2, 2]: the two ends of each
type Transform = NDArray[np.float64]  # a 3 x 3 homography
type Floats = NDArray[np.float64]
type Flags = NDArray[np.bool_]
type Indices = NDArray[np.intp]


def transform_points(points: Points, transform: Transform | None) -> Points:
    """Apply a homography. None is the identity."""
    if transform is None:
        return points
    mapped = points @ transform[:, :2].T + transform[:, 2]
    return np.asarray(mapped[..., :2] / mapped[..., 2:])


def build_rotation_matrix(angle: float) -> Floats:
    """Return R such that `points @ R` is in the frame whose x axis has `angle` radians."""
    cos, sin = math.cos(angle), math.sin(angle)
    return np.array([[cos, -sin], [sin, cos]])


def get_corners(boxes: Box | Boxes) -> Quads:
    """Convert boxes to upright quads."""
    return np.asarray(boxes, float)[..., [[0, 1], [2, 1], [2, 3], [0, 3]]]


def compute_bounding_boxes(quads: Quads) -> Boxes:
    corners = np.ascontiguousarray(np.moveaxis(quads, -2, 0))  # NumPy reduces axis 0 fastest
    return np.concatenate((corners.min(axis=0), corners.max(axis=0)), axis=-1)


def mirror_boxes(boxes: Boxes) -> Boxes:
    """Negate x, which exchanges left and right."""
    return boxes[:, [2, 1, 0, 3]] * (-1, 1, -1, 1)


def convert_to_pixel_boxes(boxes: Boxes, image_size: tuple[int, int]) -> list[Box]:
    """Clip `boxes` to whole pixels of the image, and drop those that become empty."""
    pixels = boxes.clip(0, image_size * 2).astype(int)
    return list(map(tuple, pixels[(pixels[:, 2:] > pixels[:, :2]).all(axis=1)].tolist()))


def are_in_quads(points: Points, quads: Quads) -> Flags:
    """Flag each of [N, 2] points that lies in the bounding box of one of `quads`."""
    is_inside = (quads.min(axis=1) < points[:, None]) & (points[:, None] < quads.max(axis=1))
    return np.asarray(is_inside.all(axis=2).any(axis=1))


def merge_boxes(boxes: Iterable[Box]) -> Box:
    """Return the smallest box that contains all of `boxes`."""
    lefts, tops, rights, bottoms = zip(*boxes, strict=True)
    return min(lefts), min(tops), max(rights), max(bottoms)


def compute_quad_sizes(quads: Quads) -> tuple[Floats, Floats]:
    """Return the lengths along the text and the heights across it, as means of opposite sides."""
    edges = quads.take((1, 2, 3, 0), axis=-2) - quads
    halves = np.hypot(edges[..., 0], edges[..., 1]) / 2
    return halves[..., 0] + halves[..., 2], halves[..., 1] + halves[..., 3]


def compute_quad_angles(quads: Quads) -> Floats:
    """Return the direction of each quad's text, in radians clockwise from the x axis."""
    top_edges = quads[..., 1, :] - quads[..., 0, :]
    return np.asarray(np.arctan2(top_edges[..., 1], top_edges[..., 0]))


def compute_dominant_angle(quads: Quads) -> float:
    """Return the median of the quads' angles, weighted by their squared lengths."""
    lengths, angles = compute_quad_sizes(quads)[0], compute_quad_angles(quads)
    reference = angles[lengths.argmax()]
    if (angles == reference).all():
        return float(reference)
    mean = reference + np.angle(np.sum(np.exp(1j * (angles - reference)) * lengths**2))
    return float(mean + compute_weighted_median(np.angle(np.exp(1j * (angles - mean))), lengths**2))


def rotate_quads(quads: Quads, quarter_turns: int | Indices) -> Quads:
    """Reorder the corners for text that is rotated clockwise by `quarter_turns` x 90 degrees."""
    order = (np.arange(4) + np.asarray(quarter_turns)[..., None]) % 4
    return np.take_along_axis(quads, np.broadcast_to(order[..., None], quads.shape), axis=-2)


def compute_bounding_quad(quads: Quads) -> Quads:
    """Return the rectangle that contains a row of quads, along the line from first to last.

    If the row has a cell that wraps, the rectangle runs as the quads themselves do.
    """
    if len(quads) == 1:
        return np.asarray(quads[0])
    direction = (quads[-1, 1:3] - quads[0, [0, 3]]).sum(axis=0)
    axes = (quads[:, 1:3] - quads[:, [0, 3]]).sum(axis=1)
    if (np.diff(quads[:, 0] @ axes.sum(axis=0)) < (axes[:-1] @ axes.sum(axis=0)) / 4).any():
        direction = np.hypot(*axes.T) @ axes
    rotation = build_rotation_matrix(math.atan2(direction[1], direction[0]))
    return get_corners(compute_bounding_boxes(quads.reshape(-1, 2) @ rotation)) @ rotation.T
