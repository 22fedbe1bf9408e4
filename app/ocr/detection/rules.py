"""Finding printed lines: underlines, frames, table grids, and the boxes of a form's comb fields."""

from typing import NamedTuple

import cv2
import numpy as np

from ctc_core.interrupt import iter_interruptible

from ...document.geometry import Boxes, Segments
from ...imaging.connected_components import Components, find_components
from ...imaging.crop import Pixels
from ...imaging.morphology import dilate_mask
from .combs import MAX_COMB_HEIGHT, are_comb_dividers, has_single_glyphs, iter_boxed_combs

# In glyph sizes:
_MIN_RULE_LENGTH = 4  # of a component; a line inside one may be shorter
_MIN_HORIZONTAL_LENGTH, _MIN_VERTICAL_LENGTH = 2.5, 1.6
_MAX_THICKNESS = 0.35
_MIN_RULE_FRACTION = 0.5  # of the pixels of a frame or a grid


class Rules(NamedTuple):
    mask: Pixels
    """0 or 1: the pixels of all rules, except where a glyph crosses one."""
    grid_mask: Pixels
    """The part of `mask` that frames text, which a recognizer would read as characters."""
    horizontal: Segments
    """From left to right."""
    vertical: Segments
    """From top to bottom."""
    combs: Boxes
    """Fields with one box for each character. Their dividers are not in `vertical`."""


def find_rules(components: Components, glyph_size: float) -> Rules:
    mask, grid_mask = np.zeros((2, *components.labels.shape), np.uint8)
    horizontal, vertical, combs = [np.empty((0, 2, 2))], [np.empty((0, 2, 2))], [np.empty((0, 4))]
    (widths, heights), fill_ratios = components.sizes, components.fill_ratios
    shorter, longer = np.minimum(widths, heights), np.maximum(widths, heights)
    is_thin = shorter < _MAX_THICKNESS * glyph_size
    # The bars of a bar code, and the stems of a headline, are vertical but shorter.
    is_line = is_thin & np.where(widths > heights, longer > 3 * glyph_size, longer > 6 * glyph_size)
    is_frame = (fill_ratios < 0.25) & (longer > _MIN_RULE_LENGTH * glyph_size)
    is_frame |= (
        (fill_ratios < 0.5) & (longer > _MIN_RULE_LENGTH * glyph_size) & (longer > 3 * shorter)
    )
    is_rule = is_line | is_frame
    for comb in iter_boxed_combs(components, glyph_size):
        left, top, right, bottom = comb.box.astype(int)
        mask[top:bottom, left:right] |= comb.mask
        grid_mask[top:bottom, left:right] |= comb.mask
        combs.append(comb.box[None])
        is_rule[comb.component_indices] = False
    for index in iter_interruptible(np.flatnonzero(is_rule), interval=1):
        box = components.boxes[index]
        left, top, right, bottom = box.astype(int)
        window, component = np.s_[top:bottom, left:right], components.extract_mask(index)
        if is_line[index]:
            mask[window] |= component
            if widths[index] > heights[index]:
                horizontal.append(_trace_rows(component) + box[:2])
            else:
                vertical.append(_trace_columns(component) + box[:2])
            continue
        rows = _extract_lines(component, (1, _MIN_HORIZONTAL_LENGTH), glyph_size)
        columns = _extract_lines(component, (_MIN_VERTICAL_LENGTH, 1), glyph_size)
        ticks = _find_ticks(component & ~(rows | columns), columns, glyph_size)
        dividers = find_components(columns | ticks).boxes
        rule_pixels = rows | columns | ticks
        if (
            rule_pixels.sum() < _MIN_RULE_FRACTION * components.areas[index]
            and heights[index] > 3 * glyph_size
        ):
            continue  # a drawing, or a stamp and the text under it
        if not len(dividers) and rows.sum(axis=0).mean() > _MAX_THICKNESS * glyph_size:
            continue  # a word whose letters have run together
        # A descender that crosses a rule has foreground on both of its sides.
        bridge = np.ones((round(_MAX_THICKNESS * glyph_size) | 1, 1), np.uint8)
        glyph_pixels = (component > rule_pixels).view(np.uint8)
        rule_pixels[cv2.morphologyEx(glyph_pixels, cv2.MORPH_CLOSE, bridge, borderValue=0) > 0] = 0
        mask[window] |= rule_pixels
        horizontal.append(_trace_rows(rows) + box[:2])
        if len(dividers) and rows.any():
            grid_mask[window] |= rule_pixels
        if (
            rows.any()
            and heights[index] < MAX_COMB_HEIGHT * glyph_size
            and are_comb_dividers(dividers, glyph_size)
            and has_single_glyphs(box, dividers[:, 0] + left, components.boxes, glyph_size)
        ):
            combs.append(np.array([[left, min(top, bottom - 1.8 * glyph_size), right, bottom]]))
        else:
            vertical.append(_trace_columns(columns) + box[:2])
    return Rules(mask, grid_mask, np.vstack(horizontal), np.vstack(vertical), np.vstack(combs))


def _trace_rows(mask: Pixels) -> Segments:
    """Return the ends of each horizontal line in `mask`. It may slope, as under perspective."""
    lines = find_components(mask)
    segments = np.empty((len(lines.boxes), 2, 2))
    for index, (left, top, right, bottom) in enumerate(lines.boxes.astype(int)):
        for end, x in enumerate((left, right - 1)):
            ys = np.flatnonzero(lines.labels[top:bottom, x] == index + 1)
            segments[index, end] = x + end, top + ys.mean() + 0.5
    return segments


def _trace_columns(mask: Pixels) -> Segments:
    return _trace_rows(np.ascontiguousarray(mask.T))[..., ::-1]


def _extract_lines(component: Pixels, shape: tuple[float, float], glyph_size: float) -> Pixels:
    """Return the pixels in thin runs of `shape`: 1 across them, and glyph sizes along them."""
    along = tuple(1 if side == 1 else round(side * glyph_size) | 1 for side in shape)
    across = tuple(round(_MAX_THICKNESS * glyph_size) + 2 | 1 if side == 1 else 1 for side in shape)
    dilated = dilate_mask(component, 2)  # rules are seldom straight
    lines = cv2.morphologyEx(dilated, cv2.MORPH_OPEN, np.ones(along, np.uint8), borderValue=0)
    thick = cv2.morphologyEx(lines, cv2.MORPH_OPEN, np.ones(across, np.uint8), borderValue=0)
    return np.asarray(dilate_mask(cv2.subtract(lines, thick)) & component)


def _find_ticks(remainder: Pixels, columns: Pixels, glyph_size: float) -> Pixels:
    """Return the short, evenly spaced bars on a rule, which divide it into a comb."""
    parts = find_components(remainder)
    widths, heights = parts.sizes
    is_bar = (widths < _MAX_THICKNESS * glyph_size) & (heights > widths)
    is_bar &= (parts.fill_ratios > 0.7) | (heights > 3 * widths)
    if not are_comb_dividers(
        np.vstack((parts.boxes[is_bar], find_components(columns).boxes)), glyph_size
    ):
        return np.zeros_like(remainder)
    is_tick = np.append(False, widths < _MAX_THICKNESS * glyph_size)
    return np.asarray(is_tick[parts.labels], np.uint8)
