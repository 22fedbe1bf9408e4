"""Recognizing comb fields: the parts of a form that have one cell for each character."""

from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np

from ctc_core.interrupt import iter_interruptible

from ...document.box_groups import link_rows
from ...document.geometry import Boxes, Floats, Indices
from ...imaging.connected_components import Components, rasterize_boxes
from ...imaging.crop import Pixels

# In glyph sizes:
MAX_COMB_HEIGHT, _MAX_PITCH = 4.5, 4
_MIN_CELL_COUNT = 4
_MIN_CELL_FILL_RATIO = 0.93  # of its box, which the counter of a letter does not reach


class BoxedComb(NamedTuple):
    box: Boxes
    mask: Pixels
    """0 or 1: the pixels of the cells' outlines, within `box`."""
    component_indices: Indices


def iter_boxed_combs(components: Components, glyph_size: float) -> Iterator[BoxedComb]:
    """Yield the rows of equal rectangular holes, whether their outlines touch or not."""
    cells, owners = _find_cells(components, glyph_size)
    for row in iter_interruptible(link_rows(cells, 0.7, 1.15), interval=1):
        if len(row) < _MIN_CELL_COUNT - 1:
            continue
        indices, widths = np.unique(owners[row]), cells[row, 2] - cells[row, 0]
        outlines = components.boxes[indices]
        box = np.append(outlines[:, :2].min(axis=0), outlines[:, 2:].max(axis=0))
        is_complete = 2 * widths.sum() > box[2] - box[0] and np.ptp(widths) < 0.3 * widths.max()
        contents = _select_contents(box, np.delete(components.boxes, indices, 0), glyph_size)
        if not (len(contents) or box[3] - box[1] > 2 * glyph_size):
            continue  # small, empty boxes may be glyphs
        if is_complete and has_single_glyphs(box, cells[row, 0], contents, glyph_size):
            left, top, right, bottom = box.astype(int)
            mask = np.isin(components.labels[top:bottom, left:right], indices + 1)
            mask &= rasterize_boxes(cells[row] - np.tile(box[:2], 2), mask.shape) == 0
            yield BoxedComb(box, mask.view(np.uint8), indices)


def are_comb_dividers(dividers: Boxes, glyph_size: float) -> bool:
    """Check that the vertical lines in `dividers` are evenly spaced, about a glyph apart."""
    pitches = np.diff(np.sort(dividers[:, 0] + dividers[:, 2])) / 2
    pitches = pitches[pitches > glyph_size / 2]  # the sides of two boxes that touch
    if len(pitches) < _MIN_CELL_COUNT:
        return False
    pitch = np.median(pitches)
    is_regular = np.mean(abs(pitches - pitch) < 0.2 * pitch) > 0.7
    return bool(is_regular and 0.9 * glyph_size < pitch < _MAX_PITCH * glyph_size)


def has_single_glyphs(box: Boxes, divider_xs: Floats, glyphs: Boxes, glyph_size: float) -> bool:
    """Check that most occupied cells of `box` hold one glyph, unlike those of a calendar's row."""
    xs = _select_contents(box, glyphs, glyph_size)[:, ::2].mean(axis=1)
    counts = np.bincount(np.searchsorted(np.sort(divider_xs), xs))
    return bool(3 * np.sum(counts > 1) <= np.sum(counts > 0))


def _select_contents(box: Boxes, glyphs: Boxes, glyph_size: float) -> Boxes:
    """Return the letters in `box`. They may rise above it, as they do above a row of ticks."""
    is_inside = (glyphs[:, :2] > box[:2] - (0, glyph_size)) & (glyphs[:, 2:] < box[2:])
    is_letter = glyphs[:, 3] - glyphs[:, 1] > 0.7 * glyph_size
    return np.asarray(glyphs[is_inside.all(axis=1) & is_letter])


def _find_cells(components: Components, glyph_size: float) -> tuple[Boxes, Indices]:
    """Return the rectangular holes that can hold a glyph, and the component around each."""
    widths, heights = components.sizes / glyph_size
    is_candidate = (heights > 1.3) & (heights < MAX_COMB_HEIGHT) & (widths > 0.9)
    is_candidate &= components.fill_ratios < 0.6
    cells, owners = [], []
    for index in iter_interruptible(np.flatnonzero(is_candidate)):
        contours, hierarchy = cv2.findContours(
            components.extract_mask(index), cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE
        )
        for contour, (*_, parent) in zip(contours, hierarchy[0], strict=True):
            x, y, width, height = cv2.boundingRect(contour)
            if parent < 0 or height < 1.1 * glyph_size or not 0.7 < width / glyph_size < _MAX_PITCH:
                continue
            # The hull ignores a glyph that touches the outline. A contour runs on the outline.
            area = cv2.contourArea(cv2.convexHull(contour))
            if area > _MIN_CELL_FILL_RATIO * (width - 1) * (height - 1):
                box = np.array([x + 2, y + 2, x + width - 2, y + height - 2])
                cells.append(box + np.tile(components.boxes[index, :2], 2))
                owners.append(index)
    return np.reshape(cells, (-1, 4)), np.array(owners, np.intp)
