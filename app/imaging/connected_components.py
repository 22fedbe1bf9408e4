"""The connected components of a foreground mask."""

from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from ctc_core.interrupt import iter_interruptible

from ..document.geometry import Boxes, Flags, Floats
from ..errors import check_limit
from ..runtime.kernels import kernel
from .crop import Pixels

_MAX_COMPONENTS = 150_000
_STRIP_PIXELS = 1_000_000  # between two checks of the interrupt
_MIN_BLOB_THICKNESS = 0.5  # 2 x area / perimeter, over the shorter side; 0.56 for a large disc
_MIN_DISC_PIXELS, _MIN_DISC_COUNT = 5, 30


class Components(NamedTuple):
    """Component i has the value i + 1 in the image `labels`. `areas` are pixel counts."""

    labels: NDArray[Any]
    boxes: Boxes
    areas: Floats
    perimeters: Floats
    """The number of pixels that have background beside them."""
    contrasts: Floats
    """The mean of each in the image that `find_components` was given."""

    @property
    def sizes(self) -> Floats:
        """Widths and heights, [2, N]."""
        return (self.boxes[:, 2:] - self.boxes[:, :2]).T

    @property
    def fill_ratios(self) -> Floats:
        """The fraction of each box that its component covers."""
        return np.asarray(self.areas / self.sizes.prod(axis=0))

    def extract_mask(self, index: int | np.intp) -> Pixels:
        """Return one component's mask, 0 or 1, cropped to its box."""
        left, top, right, bottom = self.boxes[index].astype(int)
        return np.asarray(self.labels[top:bottom, left:right] == index + 1).view(np.uint8)

    @property
    def thicknesses(self) -> Floats:
        """The mean stroke width of each."""
        return 2 * self.areas / self.perimeters

    def find_blobs(self) -> Flags:
        """Flag the solid dots, and the clumps of them among many. Letters are made of strokes."""
        thicknesses = self.thicknesses
        shorter, longer = np.sort(self.sizes, axis=0)
        is_blob = (thicknesses > _MIN_BLOB_THICKNESS * shorter) & (longer < 2 * shorter)
        is_disc = is_blob & (shorter >= _MIN_DISC_PIXELS)
        if is_disc.sum() < _MIN_DISC_COUNT:
            return np.asarray(is_blob)
        cell_size = 3 * np.median(shorter[is_disc])
        x, y = ((self.boxes[:, :2] + self.boxes[:, 2:]) / 2 // cell_size).astype(int).T
        votes = np.zeros((y.max() + 1, x.max() + 1), np.float32)
        np.add.at(votes, (y, x), np.where(is_disc, 1, -1) * (longer >= _MIN_DISC_PIXELS))
        is_among_discs = cv2.blur(votes, (5, 5))[y, x] > 0
        return np.asarray(
            is_blob | is_among_discs & (thicknesses > 0.85 * np.median(thicknesses[is_disc]))
        )


def find_components(mask: Pixels, contrast: Pixels | None = None) -> Components:
    """Label the 8-connected components, and measure them.

    `cv2.connectedComponentsWithStats` takes several times as long, and cannot be interrupted.
    """
    label_count, labels = cv2.connectedComponents(mask)
    check_limit(_MAX_COMPONENTS, label_count - 1, "connected components in the image")
    totals = np.zeros((label_count, 7), np.int64)
    totals[:, :2] = mask.shape[::-1]
    values = np.require(mask if contrast is None else contrast, np.uint8, ["C", "W"])
    row_count = max(_STRIP_PIXELS // mask.shape[1], 1)
    for top in iter_interruptible(range(0, len(mask), row_count), interval=1):
        _accumulate_rows(labels, values, top, min(top + row_count, len(mask)), totals)
    statistics = totals[1:].astype(float)
    areas, perimeters, sums = statistics.T[4:]
    return Components(labels, statistics[:, :4], areas, perimeters, sums / areas)


@kernel
def _accumulate_rows(
    labels: NDArray[Any], values: Pixels, start: int, stop: int, totals: NDArray[np.int64]
) -> None:
    """Add rows [start, stop) to each label's box, area, perimeter and sum of `values`."""
    height, width = labels.shape
    for y in range(start, stop):
        for x in range(width):
            label = labels[y, x]
            if label == 0:
                continue
            totals[label, 0], totals[label, 1] = min(totals[label, 0], x), min(totals[label, 1], y)
            totals[label, 2], totals[label, 3] = max(totals[label, 2], x + 1), y + 1
            totals[label, 4] += 1
            if x == 0 or y == 0 or x == width - 1 or y == height - 1:
                totals[label, 5] += 1
            else:
                totals[label, 5] += (
                    min(labels[y, x - 1], labels[y, x + 1], labels[y - 1, x], labels[y + 1, x]) == 0
                )
            totals[label, 6] += values[y, x]


def rasterize_boxes(boxes: Boxes, shape: tuple[int, ...]) -> Pixels:
    """Return a mask of `shape` that is 255 inside the boxes."""
    mask = np.zeros(shape, np.uint8)
    for left, top, right, bottom in iter_interruptible(boxes.round().clip(0).astype(int).tolist()):
        mask[top:bottom, left:right] = 255
    return mask
