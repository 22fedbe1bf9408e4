"""Tile sizes for the kernels that pass over whole frames."""

from collections.abc import Sequence
from typing import NamedTuple

_MIN_TILE_SIZE = 32
_MAX_TILE_VALUES = 2048
_MAX_TILE_FRAMES = 8


class RowPlan(NamedTuple):
    """Each program takes `frame_count` frames of one item, `class_count` classes at a time."""

    grid: tuple[int, int, int]
    frame_count: int
    class_count: int
    warp_count: int


def round_tile_size(size: int, max_size: int) -> int:
    """Round up to a power of two, within `max_size`. Each distinct result compiles a kernel."""
    return min(max(1 << (size - 1).bit_length(), _MIN_TILE_SIZE), max_size)


def plan_rows(shape: Sequence[int], min_width: int = 0) -> RowPlan:
    """Plan a pass over [T, N, V] scores by a kernel that also has tiles of `min_width` a frame."""
    frame_count, item_count, class_count = shape
    classes = round_tile_size(class_count, _MAX_TILE_VALUES)
    frames = max(1, min(_MAX_TILE_VALUES // max(classes, 2 * min_width), _MAX_TILE_FRAMES))
    return RowPlan((item_count * -(-frame_count // frames), 1, 1), frames, classes, 4)
