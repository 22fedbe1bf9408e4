"""Linking the boxes of deskewed glyphs into words and lines.

A line is (left, top, right, bottom, slope): its box as it would be without the slope.
"""

import numpy as np

from ctc_core.interrupt import iter_interruptible

from ...document.box_groups import (
    iter_row_pairs,
    link_rows,
    merge_boxes_by_group,
    merge_boxes_by_label,
)
from ...document.clustering import cluster_boxes
from ...document.geometry import Boxes, Floats, Quads, get_corners
from ...imaging.connected_components import rasterize_boxes
from .assignment import assign_glyphs

# In glyph sizes:
_MIN_LETTER_HEIGHT, _MIN_LINE_HEIGHT = 0.42, 0.55
_MAX_ACCENT_OFFSET, _ACCENT_MARGIN = 0.8, 0.35
# In heights of a word or a line:
_MAX_WORD_GAP = _MAX_PUNCTUATION_GAP = 1.0
_MAX_HEIGHT_RATIO = 2.5  # as between "jolly" and "can"
_MIN_SLOPING_LENGTH = 12  # in a shorter line, ascenders and descenders look like a slope
_MARGINS = (0.25, 0.2)  # x and y


def link_glyphs(glyphs: Boxes, glyph_size: float) -> Quads:
    """Return a quad around each line, with a margin."""
    glyphs = _split_multiline_glyphs(glyphs, glyph_size)
    glyphs = _remove_figures(glyphs, glyph_size)
    sizes = glyphs[:, 2:] - glyphs[:, :2]
    is_letter = sizes[:, 1] >= max(_MIN_LETTER_HEIGHT * glyph_size, 4)
    if not is_letter.any():
        return np.empty((0, 4, 2))
    words = _merge_word_halves(_merge_into_words(glyphs[is_letter], glyph_size), glyph_size)
    fragments = glyphs[~is_letter & (sizes.max(axis=1) >= glyph_size / 8)]
    words = np.column_stack((words, np.zeros(len(words))))
    words = _merge_fragments(words, fragments, glyph_size)[:, :4]
    rows = iter_interruptible(_link_words(words))
    lines = _remove_sideways_text(np.array([_fit_line(words[row]) for row in rows]), glyph_size)
    widths, heights = (lines[:, 2:4] - lines[:, :2]).T
    is_fine_print = (widths > 4 * heights) & (heights >= 5)
    lines = lines[(heights >= _MIN_LINE_HEIGHT * glyph_size) | is_fine_print]
    lines = _merge_fragments(lines, fragments[:0], glyph_size)
    margins = np.maximum(lines[:, 3] - lines[:, 1], glyph_size)[:, None] * _MARGINS
    boxes = lines[:, :4] + np.hstack((-margins, margins))
    # Accents and underscores lie just above or below the letters.
    is_level = lines[:, 4] == 0
    grown = lines[is_level, :4] + _MAX_ACCENT_OFFSET * glyph_size * np.array([0, -1, 0, 1])
    owners = assign_glyphs(get_corners(grown), fragments)
    accents, owners = fragments[owners >= 0], np.flatnonzero(is_level)[owners[owners >= 0]]
    np.minimum.at(boxes[:, 1], owners, accents[:, 1] - _ACCENT_MARGIN * glyph_size)
    np.maximum.at(boxes[:, 3], owners, accents[:, 3] + _ACCENT_MARGIN * glyph_size)
    quads = get_corners(boxes)
    offsets = quads - lines[:, None, :4].reshape(-1, 1, 2, 2).mean(axis=2)
    return np.asarray(quads + lines[:, 4, None, None] * offsets[..., ::-1] * (-1, 1))


def _link_words(words: Boxes) -> list[list[int]]:
    """Link words into rows, and then the rows that a small word, such as a comma, kept apart."""
    rows = link_rows(words, _MAX_WORD_GAP, _MAX_HEIGHT_RATIO)
    groups = link_rows(merge_boxes_by_group(words, rows), _MAX_WORD_GAP / 2, 1.5)
    return [
        sorted((i for row in group for i in rows[row]), key=lambda i: words[i, 0])
        for group in groups
    ]


def _remove_sideways_text(lines: Floats, glyph_size: float) -> Floats:
    """Remove tight stacks of short lines, which are rotated letters, for the second pass."""
    short = np.flatnonzero(lines[:, 2] - lines[:, 0] < 2.2 * glyph_size)
    if len(short) == len(lines):
        return lines
    words, phrases = (
        cluster_boxes(lines[short, :4], np.full((len(short), 2), (0, margin * glyph_size)), 1)
        for margin in (0.125, 0.5)
    )
    is_stacked = np.bincount(words)[words] > 2
    stacked_ratios = np.bincount(phrases, is_stacked) / np.bincount(phrases)
    return np.delete(lines, short[stacked_ratios[phrases] > 0.4], axis=0)


def _compute_cores(glyphs: Boxes, margin_heights: float) -> Boxes:
    """Return each glyph's middle band, widened by a margin. Those of two lines do not touch."""
    heights = glyphs[:, 3:] - glyphs[:, 1:2]
    return glyphs + heights * (-margin_heights, 0.3, margin_heights, -0.3)


def _remove_figures(glyphs: Boxes, glyph_size: float) -> Boxes:
    """Remove very large components, unless they stand in a row of similar ones."""
    large = np.flatnonzero(glyphs[:, 3] - glyphs[:, 1] > 5 * glyph_size)
    figures = []
    for row in link_rows(glyphs[large], 0.6, 1.6):
        left, top, right, bottom = glyphs[large[row]].T
        if len(row) < 3 or (right[:-1] - left[1:] > 0.2 * (bottom - top)[1:]).any():
            figures += large[row].tolist()
    return np.delete(glyphs, figures, axis=0)


def _split_multiline_glyphs(glyphs: Boxes, glyph_size: float) -> Boxes:
    """Split each component that spans several lines, as touching glyphs do, among those lines."""
    heights = glyphs[:, 3] - glyphs[:, 1]
    is_tall = heights > 1.7 * glyph_size
    is_typical = ~is_tall & (heights > 0.6 * glyph_size)
    shape = int(glyphs[:, 3].max(initial=0)) + 1, int(glyphs[:, 2].max(initial=0)) + 1
    cores = rasterize_boxes(_compute_cores(glyphs[is_typical], 0.4), shape)
    parts, margin, radius = [glyphs[~is_tall]], round(4 * glyph_size), glyph_size / 2
    for glyph in iter_interruptible(glyphs[is_tall]):
        left, top, right, bottom = glyph.astype(int)
        neighborhood = cores[top:bottom, max(left - margin, 0) : right + margin]
        is_line = np.count_nonzero(neighborhood, axis=1) > 0.9 * margin
        edges = np.flatnonzero(np.diff(is_line, prepend=False, append=False))
        centers = top + edges.reshape(-1, 2).mean(axis=1)
        # A wide component hides text only on the lines that run into it from both sides.
        rows = neighborhood[centers.astype(int) - top]
        is_crossed = rows[:, :margin].any(axis=1) & rows[:, -margin:].any(axis=1)
        if min(right - left, bottom - top) >= 3 * glyph_size and is_crossed.any():
            centers = centers[is_crossed & cores[top:bottom, left:right].any()]
        elif len(centers) < 2:
            parts.append(glyph[None])
            continue
        elif right - left >= 3 * glyph_size:
            continue
        parts.append(np.reshape([(left, y - radius, right, y + radius) for y in centers], (-1, 4)))
    return np.vstack(parts).clip(0)


def _merge_into_words(glyphs: Boxes, glyph_size: float) -> Boxes:
    """Merge close glyphs, in short runs so that the boxes stay tight on a sloping line."""
    labels = cluster_boxes(_compute_cores(glyphs, 0.2), np.zeros((len(glyphs), 2)), 1)
    columns = ((glyphs[:, 0] + glyphs[:, 2]) // (16 * glyph_size)).astype(np.intp)
    keys = labels * (columns.max() + 1) + columns
    return merge_boxes_by_label(glyphs, np.unique(keys, return_inverse=True)[1])


def _merge_word_halves(words: Boxes, glyph_size: float) -> Boxes:
    """Merge low, short words that lie on each other: the halves of glyphs with a broken stroke."""
    widths, heights = (words[:, 2:] - words[:, :2]).T / glyph_size
    is_half = (widths < 4) & (heights < 0.75)
    halves = words[is_half]
    labels = cluster_boxes(halves, np.full((len(halves), 2), (0, 0.08 * glyph_size)), 1)
    merged = merge_boxes_by_label(halves, labels)
    is_word = merged[:, 3] - merged[:, 1] < 1.25 * glyph_size  # a higher stack is sideways text
    return np.vstack((words[~is_half], halves[~is_word[labels]], merged[is_word]))


def _fit_line(words: Boxes) -> tuple[float, ...]:
    """Fit a line to a row of words, by least squares weighted with their widths."""
    left, top, right, bottom = words.T
    if len(words) == 1:
        return *words[0], 0.0
    x, slope = (left + right - left[0] - right.max()) / 2, 0.0
    if len(words) > 2 and right[-1] - left[0] > _MIN_SLOPING_LENGTH * (bottom - top).max():
        weights = right - left
        deviations = x - weights @ x / weights.sum()
        slope = (weights * deviations) @ (top + bottom) / 2 / ((weights * deviations) @ deviations)
    if (bottom - slope * x).max() - (top - slope * x).min() > 0.92 * (bottom.max() - top.min()):
        slope = 0.0  # it would hardly make the box lower
    top, bottom = top - slope * x, bottom - slope * x
    is_typical = bottom - top <= 1.5 * np.sort(bottom - top)[len(top) // 2]
    return left[0], top[is_typical].min(), right.max(), bottom[is_typical].max(), slope


def _merge_fragments(lines: Floats, fragments: Boxes, glyph_size: float) -> Floats:
    """Widen each line over the punctuation beside it and the lines inside it, which are removed."""
    line_count, slopes = len(lines), lines[:, 4]
    boxes = np.vstack((lines[:, :4], fragments))
    widths, heights = (boxes[:, 2:] - boxes[:, :2]).T
    x, y = ((boxes[:, :2] + boxes[:, 2:]) / 2).T
    boxes[:line_count] += np.outer(abs(slopes) * widths[:line_count] / 2, (0, -1, 0, 1))
    widened, is_kept = lines.copy(), np.ones(len(boxes), bool)
    for a, b in iter_row_pairs(boxes):
        is_larger = widths[a] * heights[a] > widths[b] * heights[b]
        line, part = np.where(is_larger, a, b), np.where(is_larger, b, a)
        line, part = line[line < line_count], part[line < line_count]
        height, x_offset = heights[line], x[part] - x[line]
        gap = abs(x_offset) - (widths[part] + widths[line]) / 2
        is_aligned = abs(y[part] - y[line] - slopes[line] * x_offset) < 0.6 * height
        is_punctuation = heights[part] < 0.6 * np.minimum(height, glyph_size)
        is_punctuation &= widths[part] < 1.5 * height
        is_punctuation &= gap < _MAX_PUNCTUATION_GAP * np.minimum(height, 2 * glyph_size)
        # A blot or a figure must not absorb the text around it.
        is_similar = heights[part] < 1.3 * height
        is_similar &= height < np.maximum(2 * heights[part], 2.2 * glyph_size)
        is_stroke = (height < 4 * glyph_size) | (widths[line] > 2 * height)
        is_stroke &= np.maximum(widths[part], heights[part]) < height
        is_inside = (gap < -0.6 * widths[part]) & (is_similar | is_stroke)
        is_merged = is_aligned & (is_punctuation | is_inside)
        line, part = line[is_merged], part[is_merged]
        np.minimum.at(widened[:, 0], line, boxes[part, 0])
        np.maximum.at(widened[:, 2], line, boxes[part, 2])
        is_kept[part] = False
    return np.asarray(widened[is_kept[:line_count]])
