"""Placing a page's words in the upright frame of each text direction."""

import math
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np
from PIL import Image

from ..document.box_groups import find_containing_boxes
from ..document.features import PageFeatures
from ..document.geometry import (
    Boxes,
    Flags,
    Floats,
    Indices,
    Quads,
    Segments,
    compute_bounding_boxes,
    compute_quad_angles,
    compute_quad_sizes,
    get_corners,
    mirror_boxes,
)
from ..document.results import TextLine
from ..numeric import compute_quantile
from ..ocr.layout.directions import group_by_direction
from ..ocr.layout.rectification import PageFrame, fit_page_frame, fit_rotation
from ..ocr.layout.rules import Rules
from ..ocr.text_layer.bidi import is_right_to_left
from .elements import Area, Word
from .fonts import find_fonts

_MIN_DETERMINANT = 0.3  # near 45 degrees, a bounding box does not determine a word's two sides
_MAX_FIGURE_TEXT_FRACTION = 0.2  # of its area
_FIGURE_MARGIN_HEIGHTS = 4
_MAX_LOGO_WORD_COUNT = 10
_MIN_PROSE_LENGTH_HEIGHTS = 15
_MAX_PARALLEL_RISE_HEIGHTS = 0.2


class LineLayout(NamedTuple):
    """What the layout analysis found for a line."""

    block_index: int
    is_in_table: bool


class PlacedText(NamedTuple):
    """The text of one direction. It is mirrored if its script runs from right to left."""

    words: list[Word]
    rules: Rules
    page_area: Area
    frame: PageFrame
    is_mirrored: bool

    def restore_areas(self, areas: Sequence[Area]) -> Quads:
        """Return each area's quad in the image."""
        boxes = np.reshape(areas, (-1, 4))
        return self.frame.restore_points(
            get_corners(mirror_boxes(boxes) if self.is_mirrored else boxes)
        )


def place_words(
    lines: Sequence[TextLine],
    layouts: Sequence[LineLayout],
    features: PageFeatures,
    image: Image.Image,
) -> Iterator[PlacedText]:
    """Yield the words of each direction in reading order. The main direction comes first."""
    entries = [
        (line_index, index, word.text, word.box)
        for line_index, line in enumerate(lines)
        for index, word in enumerate(line.words)
        if word.text and word.box
    ]
    if not entries:
        return
    word_lines, _, texts, word_boxes = zip(*entries, strict=True)
    line_indices = np.array(word_lines)
    line_quads = np.array([line.quad for line in lines], float)
    boxes = np.fromiter(chain.from_iterable(word_boxes), float).reshape(-1, 4)
    quads = _compute_word_quads(boxes, line_quads[line_indices])
    fonts = find_fonts(quads, texts, line_indices, features, image)
    figure_indices, is_near_figure = _assign_figures(quads, features.figure_quads)
    is_mirrored = is_right_to_left("".join(text[0] for text in texts))
    for group in group_by_direction(line_quads):
        if not len(indices := np.flatnonzero(np.isin(line_indices, group, kind="table"))):
            continue
        frame = _fit_frame(line_quads[group], features.rules)
        boxes, rules = frame.project_quads(quads[indices]), frame.project_rules(features.rules)
        page_box = compute_bounding_boxes(frame.project_points(get_corners((0, 0, *image.size))))
        if is_mirrored:
            boxes, rules = mirror_boxes(boxes), rules.mirror()
            (page_box,) = mirror_boxes(page_box[None])
        columns = (
            boxes[:, 0],
            boxes[:, 2],
            (boxes[:, 1] + boxes[:, 3]) / 2,
            fonts.sizes[indices] * math.hypot(*frame.transform[0]),
            fonts.is_bold[indices],
            fonts.is_estimate[indices],
            figure_indices[indices],
            is_near_figure[indices],
        )
        rows = zip(*(column.tolist() for column in columns), strict=True)
        words = [
            Word._make(entries[index][:3] + row + layouts[entries[index][0]])
            for index, row in zip(indices.tolist(), rows, strict=True)
        ]
        yield PlacedText(words, rules, Area(*page_box.tolist()), frame, is_mirrored)


def _assign_figures(quads: Quads, figures: Quads) -> tuple[Indices, Flags]:
    """Return the figure of each word, or -1, and flag the words in or near a figure.

    An image of prose or of a table is no figure.
    """
    if not len(figures):
        return np.full(len(quads), -1), np.zeros(len(quads), bool)
    centers, boxes = quads.mean(axis=1), compute_bounding_boxes(figures)
    indices = find_containing_boxes(centers, boxes)
    lengths, heights = compute_quad_sizes(quads)
    is_linked = np.append(False, np.hypot(*(quads[1:, 0] - quads[:-1, 1]).T) < heights[1:])
    phrases = np.cumsum(~is_linked)
    indices[np.isin(phrases, phrases[indices < 0])] = -1  # a line that only reaches into a figure
    is_prose = np.bincount(phrases, lengths / heights)[phrases] > _MIN_PROSE_LENGTH_HEIGHTS
    text_areas, prose_areas = (
        np.bincount(indices + 1, lengths * heights * weights, len(figures) + 1)[1:]
        for weights in (1, is_prose)
    )
    is_text = text_areas > _MAX_FIGURE_TEXT_FRACTION * np.multiply(*compute_quad_sizes(figures))
    is_text |= prose_areas > text_areas * 0.6
    is_text &= np.bincount(indices + 1, minlength=len(figures) + 1)[1:] > _MAX_LOGO_WORD_COUNT
    margins = _FIGURE_MARGIN_HEIGHTS * compute_quantile(heights, 0.5) * np.array((-1, -1, 1, 1))
    is_near = find_containing_boxes(centers, boxes[~is_text] + margins) >= 0
    return np.where(np.append(is_text, True)[indices], -1, indices), is_near


def _fit_frame(line_quads: Quads, rules: Segments) -> PageFrame:
    """Fit the perspective only if the lines are not parallel, as that takes milliseconds."""
    frame = fit_rotation(line_quads)
    rises = (line_quads[:, 1] - line_quads[:, 0]) @ frame.transform[:, 1]
    is_parallel = compute_quantile(abs(rises), 0.9) < _MAX_PARALLEL_RISE_HEIGHTS
    return frame if is_parallel else fit_page_frame(line_quads, rules)


def _compute_word_quads(boxes: Boxes, line_quads: Quads) -> Quads:
    """Return the rectangle, at the angle of its line, of which each of `boxes` is the bounds."""
    angles, (widths, heights) = compute_quad_angles(line_quads), (boxes[:, 2:] - boxes[:, :2]).T
    cos, sin = np.cos(angles), np.sin(angles)
    determinants = cos**2 - sin**2
    thicknesses: Floats = compute_quad_sizes(line_quads)[1]
    solutions = heights * abs(cos) - widths * abs(sin)
    np.divide(solutions, determinants, out=thicknesses, where=abs(determinants) > _MIN_DETERMINANT)
    thicknesses = thicknesses.clip(1)
    lengths = ((widths + heights) / (abs(cos) + abs(sin)) - thicknesses).clip(1)
    along, across = np.column_stack((cos, sin)), np.column_stack((-sin, cos))
    sides = np.stack((lengths[:, None] * along, thicknesses[:, None] * across), axis=1)
    centers = (boxes[:, None, :2] + boxes[:, None, 2:]) / 2
    return np.asarray(centers + get_corners(np.array((-0.5, -0.5, 0.5, 0.5))) @ sides)
