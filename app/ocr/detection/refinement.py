"""Making detected quads agree with the foreground. Coordinates are in its frame."""

import numpy as np

from ctc_core.interrupt import iter_interruptible

from ...document.box_groups import iter_row_pairs, merge_boxes_by_label
from ...document.clustering import cluster_boxes
from ...document.geometry import (
    Boxes,
    Flags,
    Quads,
    Segments,
    compute_bounding_boxes,
    get_corners,
)
from .assignment import assign_glyphs
from .foreground import Foreground

# In glyph sizes:
_MARGIN = 0.3
_MIN_GUTTER_WIDTH, _MIN_COLUMN_WIDTH = 0.6, 8
_MIN_GUTTER_LINE_COUNT = 5
_MAX_TEXTURE_CONTRAST_RATIO = 0.25
_MIN_PLOT_BLOB_COUNT = 30


def refine_quads(quads: Quads, foreground: Foreground) -> Quads:
    """Drop dots and texture, split at rules and gutters, join combs, and add detached signs."""
    if not len(foreground.glyphs):
        return quads
    quads = quads[~_are_plot_marks(quads, foreground) & ~_are_texture(quads, foreground)]
    quads = _split_quads(quads, foreground)
    quads = _join_combs(quads, foreground)
    quads = quads[~_hold_only_a_dash(quads, foreground)]  # too low for a recognizer
    return np.concatenate((quads, _find_signs(quads, foreground)))


def _are_plot_marks(quads: Quads, foreground: Foreground) -> Flags:
    """Flag the quads that hold mostly solid dots of a glyph's size, where there are many."""
    glyphs = foreground.glyphs
    sizes = (glyphs[:, 2:] - glyphs[:, :2]).max(axis=1)
    is_large = sizes > 0.4 * foreground.glyph_size
    if np.sum(is_large & foreground.is_blob) < _MIN_PLOT_BLOB_COUNT:
        return np.zeros(len(quads), bool)
    owners = assign_glyphs(quads, glyphs[is_large]) + 1
    votes = np.bincount(owners, foreground.is_blob[is_large] - 0.4, len(quads) + 1)
    return np.asarray(votes[1:] >= 0)


def _are_texture(quads: Quads, foreground: Foreground) -> Flags:
    """Flag the quads that hold only very faint components, of which few are shaped like letters."""
    widths, heights = foreground.relative_sizes
    is_shaped = (heights > 0.5) & (heights < 2) & (widths < 1.5 * heights)
    owners = assign_glyphs(quads, foreground.glyphs) + 1
    glyph_counts, visible_counts, shaped_counts = (
        np.bincount(owners, weights, len(quads) + 1)[1:]
        for weights in (None, foreground.contrast_ratios > _MAX_TEXTURE_CONTRAST_RATIO, is_shaped)
    )
    return np.asarray(
        (glyph_counts > 0) & (visible_counts == 0) & (shaped_counts < 0.6 * glyph_counts)
    )


def _is_horizontal(quads: Quads) -> Flags:
    edges = abs(quads[:, 1] - quads[:, 0])
    return np.asarray(edges[:, 1] < 0.2 * edges[:, 0])


def _split_quads(quads: Quads, foreground: Foreground) -> Quads:
    """Cut each quad where a vertical rule or a gutter crosses it, and trim the pieces."""
    size, glyphs = foreground.glyph_size, foreground.glyphs
    separators = np.vstack((foreground.vertical_rules, _find_gutters(glyphs, size)))
    (start_xs, start_ys), (end_xs, end_ys) = separators.transpose(1, 2, 0)
    if not len(separators):
        return quads
    is_gutter = np.arange(len(separators)) >= len(foreground.vertical_rules)
    owners, bounds = assign_glyphs(quads, glyphs), compute_bounding_boxes(quads)
    glyph_xs = glyphs[:, ::2].mean(axis=1)
    results = []
    for index, is_horizontal in iter_interruptible(enumerate(_is_horizontal(quads)), interval=8):
        left, top, right, bottom = bounds[index]
        y = (top + bottom) / 2
        xs = start_xs + (end_xs - start_xs) * (y - start_ys) / (end_ys - start_ys)
        is_crossing = (xs > left) & (xs < right) & (start_ys < y) & (end_ys > y)
        cuts = xs[is_crossing]
        own = np.flatnonzero(owners == index) if len(cuts) and is_horizontal else ()
        if len(own):  # a glyph across a rule, or in a gutter, shows that it ends above or below
            overlaps = np.minimum(cuts[:, None] - glyphs[own, 0], glyphs[own, 2] - cuts[:, None])
            max_overlaps = np.where(is_gutter[is_crossing], -0.15, 0.1) * size
            cuts = np.sort(cuts[overlaps.max(axis=1) < max_overlaps])
        if not len(own) or not len(cuts):
            results.append(quads[index])
            continue
        cells, labels = np.unique(np.searchsorted(cuts, glyph_xs[own]), return_inverse=True)
        # A margin ends at the cut, or it would show the edge of the next cell's first glyph.
        limits = np.concatenate(([-np.inf], cuts, [np.inf]))
        for cell, piece in zip(cells, merge_boxes_by_label(glyphs[own], labels), strict=True):
            if piece[3] - piece[1] > 0.4 * size:
                start = max(piece[0] - _MARGIN * size, min(limits[cell] - 1, piece[0]))
                stop = min(piece[2] + _MARGIN * size, max(limits[cell + 1] + 1, piece[2]))
                results.append(_slice_quad(quads[index], start, stop))
    return np.reshape(results, (-1, 4, 2))


def _slice_quad(quad: Quads, left: float, right: float) -> Quads:
    """Return the part of a nearly horizontal quad between two x coordinates."""
    start, end = quad[[0, 0, 3, 3]], quad[[1, 1, 2, 2]]
    start_x, end_x = start[:, 0].mean(), end[:, 0].mean()
    low, high = np.sort((np.array([left, right]) - start_x) / (end_x - start_x))
    return np.asarray(start + np.array([low, high, high, low])[:, None] * (end - start))


def _find_gutters(glyphs: Boxes, size: float) -> Segments:
    """Return a vertical line before each column of long lines that has another on its left."""
    heights = glyphs[:, 3:] - glyphs[:, 1:2]
    cores = glyphs + heights * (0, 0.3, 0, -0.3)
    cores[heights[:, 0] < size / 2, 1] -= size / 2  # a period or a comma joins its word
    margins = np.full((len(cores), 2), (_MIN_GUTTER_WIDTH / 2 * size, 0))
    words = merge_boxes_by_label(cores, cluster_boxes(cores, margins, 1))
    starts = words[:, [0, 1, 0, 3]]
    labels = cluster_boxes(starts, np.full((len(words), 2), (0.12 * size, 1.3 * size)), 1)
    edges = merge_boxes_by_label(starts, labels)
    edges = edges[
        (np.bincount(labels) >= _MIN_GUTTER_LINE_COUNT) & (edges[:, 2] - edges[:, 0] < size / 2)
    ]
    gutters = []
    for x, top, _, bottom in iter_interruptible(edges, interval=8):
        beside = words[(words[:, 3] > top) & (words[:, 1] < bottom)]
        widths = beside[:, 2] - beside[:, 0]
        # Both sides are dense with text, unlike the cells of a table.
        reach, is_left = _MIN_COLUMN_WIDTH * size, beside[:, 0] < x
        near = (beside[:, 2] > x - reach) & (beside[:, 0] < x + reach)
        is_crossed = (is_left & (beside[:, 2] > x - 0.3 * size)).any()
        if (
            not is_crossed
            and min(widths[near & is_left].sum(), widths[near & ~is_left].sum()) > 2 * reach
        ):
            gutters.append((x - 0.3 * size, top - 3 * size, x - 0.3 * size, bottom + 3 * size))
    return np.reshape(gutters, (-1, 2, 2))


def _join_combs(quads: Quads, foreground: Foreground) -> Quads:
    """Replace the quads in each comb with one around each of its words."""
    if not len(foreground.combs):
        return quads
    combs, size = get_corners(foreground.combs), foreground.glyph_size
    letters = foreground.glyphs[foreground.glyphs[:, 3] - foreground.glyphs[:, 1] > size / 2]
    owners = assign_glyphs(combs, letters)
    letters, owners = letters[owners >= 0], owners[owners >= 0]
    order = np.lexsort((letters[:, 0], owners))
    letters, owners = letters[order], owners[order]
    pitches, is_same_comb = np.diff(letters[:, 0] + letters[:, 2]), owners[1:] == owners[:-1]
    # An empty box separates two words.
    is_linked = is_same_comb & (
        pitches < 1.6 * np.median(pitches[is_same_comb]) if is_same_comb.any() else False
    )
    labels = np.append(0, np.cumsum(~is_linked))[: len(letters)]
    fields = merge_boxes_by_label(letters, labels) + _MARGIN * size * np.array([-1, -1, 1, 1])
    is_outside = assign_glyphs(combs, compute_bounding_boxes(quads)) < 0
    return np.concatenate((quads[is_outside], get_corners(fields)))


def _are_dashes(foreground: Foreground) -> Flags:
    widths, heights = foreground.relative_sizes
    is_visible = foreground.contrast_ratios > _MAX_TEXTURE_CONTRAST_RATIO  # a hairline is faint
    return np.asarray((widths > 1.4 * heights) & (heights < 0.45) & (widths > 0.22) & is_visible)


def _hold_only_a_dash(quads: Quads, foreground: Foreground) -> Flags:
    owners = assign_glyphs(quads, foreground.glyphs) + 1
    glyph_counts, dash_counts = (
        np.bincount(owners, weights, len(quads) + 1)[1:]
        for weights in (None, _are_dashes(foreground))
    )
    return np.asarray((glyph_counts == 1) & (dash_counts == 1))


def _find_signs(quads: Quads, foreground: Foreground) -> Quads:
    """Return a quad as high as its row around each dash or plus that no quad holds."""
    size, glyphs = foreground.glyph_size, foreground.glyphs
    widths, heights = foreground.relative_sizes
    is_dash = _are_dashes(foreground)
    is_plus = (abs(widths - heights) < 0.15) & (widths > 0.45) & ~foreground.is_blob
    is_sign = (is_dash | (is_plus & foreground.is_distinct)) & (widths < 1.6)
    signs = glyphs[is_sign][assign_glyphs(quads, glyphs[is_sign]) < 0]
    rows = compute_bounding_boxes(quads[_is_horizontal(quads)])
    rows = rows[rows[:, 3] - rows[:, 1] < 3 * size]
    if not len(signs) or not len(rows):
        return np.empty((0, 4, 2))
    # A sign has nothing like it nearby, as a fragment of a rule or of a letter has.
    neighborhoods = cluster_boxes(glyphs, np.full((len(glyphs), 2), (0.3 * size, 0.15 * size)), 1)
    is_isolated = np.bincount(neighborhoods)[neighborhoods] == 1
    dashes = cluster_boxes(glyphs[is_dash], np.full((is_dash.sum(), 2), (1.5 * size, 1)), 1)
    is_isolated[is_dash] &= np.bincount(dashes)[dashes] < 3
    signs = glyphs[is_sign & is_isolated]
    signs = signs[assign_glyphs(quads, signs) < 0]
    boxes, best = np.vstack((signs, rows)), dict[int, tuple[float, int]]()
    centers = (boxes[:, :2] + boxes[:, 2:]) / 2
    for a, b in iter_row_pairs(boxes):
        sign, row = np.minimum(a, b), np.maximum(a, b)
        offsets = abs(centers[sign] - centers[row])
        is_in_row = (sign < len(signs)) & (row >= len(signs))
        is_in_row &= offsets[:, 1] < 0.2 * (boxes[row, 3] - boxes[row, 1])
        for s, r, distance in zip(
            sign[is_in_row], row[is_in_row], offsets[is_in_row, 0], strict=True
        ):
            best[s] = min(best.get(s, (np.inf, 0)), (distance, r))
    results = []
    for s, (_, r) in best.items():
        half_width = max(
            0.55 * (boxes[r, 3] - boxes[r, 1]), (boxes[s, 2] - boxes[s, 0]) / 2 + _MARGIN * size
        )
        results.append(
            (centers[s, 0] - half_width, boxes[r, 1], centers[s, 0] + half_width, boxes[r, 3])
        )
    return get_corners(np.reshape(results, (-1, 4)))
