"""The size and the weight of each word: from a PDF file's fonts, or measured in the pixels."""

import math
import re
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from PIL import Image

from ctc_core.interrupt import iter_interruptible

from ..document.box_groups import find_containing_boxes
from ..document.features import PageFeatures
from ..document.geometry import (
    Flags,
    Floats,
    Indices,
    Quads,
    compute_bounding_boxes,
)
from ..imaging.crop import Pixels, convert_to_luma
from ..numeric import compute_weighted_median

# The extents of glyphs from the baseline, in ems, as in common text fonts.
_ASCENT_EMS, _X_HEIGHT_EMS, _DESCENT_EMS, _IDEOGRAPH_EMS = 0.71, 0.5, 0.21, 0.92
_COMMA_EMS = 0.13
_SHORT_GLYPHS = re.compile(r"[acegmnopqrsuvwxyz.,:;=+\-а-ж з-уц-я]*")
_DESCENDER = re.compile(r"[gjpqyQ()\[\]{}|@çруфд]")
_IDEOGRAPH = re.compile("[\u2e80-\ud7ff]")
_SAMPLE_LENGTH_HEIGHTS = 9
_GLYPH_HEIGHT_FRACTION = 0.7  # of a quad, if the image does not show its text
_MAX_DOT_GAP_HEIGHTS = 0.15
_MAX_NOISE_COVERAGE = 0.15
_MAX_SAMPLE_HEIGHT_PIXELS = 48
_MIN_BOLD_STROKE_RATIO = 1.25  # to the page's median


class Fonts(NamedTuple):
    """One entry for each word."""

    sizes: Floats
    """In pixels."""
    is_bold: Flags
    is_estimate: Flags


def find_fonts(
    quads: Quads,
    texts: Sequence[str],
    line_indices: Indices,
    features: PageFeatures,
    image: Image.Image,
) -> Fonts:
    """Return the font of each word, given its quad, its text and the index of its line."""
    matches = find_containing_boxes(
        (quads[:, 0] + quads[:, 2]) / 2, compute_bounding_boxes(features.word_quads)
    )
    sizes = np.append(features.font_sizes, 0)[matches]
    is_bold, is_estimate = np.append(features.is_bold, False)[matches], sizes <= 0
    if len(indices := np.flatnonzero(is_estimate)):
        lines = np.split(indices, np.flatnonzero(np.diff(line_indices[indices])) + 1)
        counts = np.array(list(map(len, lines)))
        line_sizes, strokes = np.transpose(
            [
                _measure_line(
                    image, quads[line].tolist(), [texts[index] for index in line.tolist()]
                )
                for line in iter_interruptible(lines, interval=16)
            ]
        )
        # Blur widens all strokes alike, so a bold one must also be wide in pixels.
        min_strokes = _MIN_BOLD_STROKE_RATIO * compute_weighted_median(strokes, counts)
        min_weight = _MIN_BOLD_STROKE_RATIO * compute_weighted_median(strokes / line_sizes, counts)
        sizes[indices] = line_sizes.repeat(counts)
        is_bold[indices] = (strokes > np.maximum(min_strokes, min_weight * line_sizes)).repeat(
            counts
        )
    return Fonts(sizes, is_bold, is_estimate)


def _measure_line(
    image: Image.Image, quads: list[list[list[float]]], texts: Sequence[str]
) -> tuple[float, float]:
    """Return the em size and the stroke width of the longest word and its neighbors."""
    first = last = max(range(len(quads)), key=lambda index: math.dist(*quads[index][:2]))
    height = max(math.dist(*quads[first][1:3]), 1)
    while math.dist(quads[first][0], quads[last][1]) < _SAMPLE_LENGTH_HEIGHTS * height:
        if last + 1 < len(quads) and math.dist(quads[last][1], quads[last + 1][0]) < height:
            last += 1
        elif first and math.dist(quads[first - 1][1], quads[first][0]) < height:
            first -= 1
        else:
            break
    (x, y), (end_x, end_y), (bottom_x, bottom_y) = quads[first][0], quads[last][1], quads[first][3]
    scale = min(_MAX_SAMPLE_HEIGHT_PIXELS / height, 1)
    columns, rows = int(scale * math.hypot(end_x - x, end_y - y)) + 2, round(scale * height)
    matrix = [(end_x - x) / columns, (bottom_x - x) / rows, x]
    matrix += [(end_y - y) / columns, (bottom_y - y) / rows, y]
    sample = image.transform((columns, rows), Image.Transform.AFFINE, matrix)
    glyph_height, stroke_width = _measure_glyphs(np.asarray(convert_to_luma(sample), np.float32))
    text = "".join(texts[first : last + 1])
    if _IDEOGRAPH.search(text):
        extent_ems = _IDEOGRAPH_EMS
    else:
        extent_ems = _X_HEIGHT_EMS if _SHORT_GLYPHS.fullmatch(text) else _ASCENT_EMS
        has_comma = "," in text or ";" in text
        extent_ems += _DESCENT_EMS if _DESCENDER.search(text) else _COMMA_EMS * has_comma
    return max(glyph_height / scale, height / 3) / extent_ems, stroke_width / scale


def _measure_glyphs(pixels: Pixels) -> tuple[float, float]:
    """Return the height of a line's glyphs and the width of their stems, in pixels."""
    levels = np.sort(pixels[::2, ::2], axis=None)
    low, middle, high = (float(levels[len(levels) * percent // 100]) for percent in (2, 50, 98))
    background, foreground = (high, low) if 2 * middle >= low + high else (low, high)
    coverage = (pixels - background) / (foreground - background or 1)
    is_foreground = coverage > 0.5
    edge_counts = (is_foreground[:, 1:] != is_foreground[:, :-1]).sum(axis=1).tolist()
    if not (max_count := max(edge_counts)):
        return _GLYPH_HEIGHT_FRACTION * len(pixels), 0
    # A gap separates the line from its neighbors; the one below the dot of an i is smaller.
    densest, max_gap = edge_counts.index(max_count), _MAX_DOT_GAP_HEIGHTS * len(pixels) + 1
    rows = [row for row, count in enumerate(edge_counts) if count]
    gaps = [(a, b) for a, b in pairwise(rows) if b - a > (max_gap if b <= densest else 1)]
    top = max((b for _, b in gaps if b <= densest), default=rows[0])
    height = min((a for a, _ in gaps if a >= densest), default=rows[-1]) + 1 - top
    areas = (coverage * (coverage > _MAX_NOISE_COVERAGE)).sum(axis=1).tolist()
    # The rows with serifs and bars have wider strokes.
    strokes = sorted(
        2 * a / n for a, n in zip(areas, edge_counts, strict=True) if 2 * n > max_count
    )
    return height, strokes[len(strokes) // 3]
