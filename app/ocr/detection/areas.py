"""The parts of an image that have foreground, and the size of the text in each.

The size comes from an image pyramid: the level on which the most glyphs stand in words is the one
that resolves the letters. On finer levels they break into dots, and on coarser ones they merge.
"""

import math
from functools import partial
from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image

from ctc_core.results import Box

from ...document.box_groups import link_rows, merge_boxes_by_group
from ...document.clustering import cluster_boxes
from ...document.geometry import Boxes, Points, merge_boxes
from ...imaging.binarization import (
    MIN_CONTRAST,
    compute_contrast,
    is_light_on_dark,
    threshold_contrast,
)
from ...imaging.connected_components import find_components, rasterize_boxes
from ...imaging.crop import Pixels
from ...imaging.dither import smooth_dither
from ...imaging.morphology import dilate_mask
from ...imaging.skew import estimate_skew
from ...imaging.warp import resize_region
from ...numeric import compute_weighted_median
from ...runtime.context import RequestContext

_OVERVIEW_PIXELS = 1_000_000
_AREA_MARGIN_RATIO = 0.025  # to the image's mean side; closer foreground belongs to one area
_MIN_GLYPH_PIXELS = 5
_RESOLVED_GLYPH_PIXELS = 10  # from this size, a finer level shows no more letters
_MAX_MERGED_GLYPH_SQUARES = 25_000  # an A4 page of 10-point text has about 13,000
_MIN_HEADLINE_RATIO = 4  # to the glyph size
_MAX_LETTER_ASPECT = 1.8  # the median; more elongated components are whole words


class Area(NamedTuple):
    """A part of an image that has foreground. Lengths and coordinates are in the image's pixels."""

    box: Box
    glyph_size: float
    is_light_on_dark: bool
    contrast: float
    """The median of its glyphs, in gray levels."""
    glyph_count: int
    """Of about `glyph_size`."""
    word_glyph_count: int
    """Those of them that stand in groups of three or more."""
    samples: Points
    """Points on those glyphs."""
    headlines: Boxes
    """Around rows of glyphs that are too large to be found at `glyph_size`."""


class _Level(NamedTuple):
    area: Area | None
    is_too_coarse: bool
    is_too_fine: bool


def find_areas(image: Image.Image, context: RequestContext) -> list[Area]:
    """Find the parts that plain background separates, and measure each at its own scale.

    Parts that share rows are merged again, unless the result is large or their skews differ.
    """
    boxes = _find_foreground_boxes(image)
    results = list(
        context.map(
            lambda box, context: context.run_stage(
                "detect", partial(measure_area, image, box, context)
            ),
            boxes,
        )
    )
    if not any(results):
        return []
    main_area = max(filter(None, results), key=lambda area: area.word_glyph_count)
    areas = [area for area in results if area and not _is_noise(area, main_area)]
    merged = _merge_areas(areas, main_area)
    # The parts of a table's rows belong together: a sign is found only beside its row's text.
    left, top, right, bottom = merged.box
    inner = [box for box in boxes if box[0] < right and left < box[2]]
    shares_rows = any(
        box != area.box and box[1] < area.box[3] and area.box[1] < box[3]
        for area in areas
        for box in inner
    )
    is_affordable = (right - left) * (
        bottom - top
    ) < _MAX_MERGED_GLYPH_SQUARES * merged.glyph_size**2
    return [merged] if shares_rows and is_affordable and _are_aligned(areas) else areas


def _merge_areas(areas: list[Area], main_area: Area) -> Area:
    return main_area._replace(
        box=merge_boxes(area.box for area in (main_area, *areas)),
        samples=np.vstack([area.samples for area in (main_area, *areas)]),
        headlines=np.vstack([area.headlines for area in (main_area, *areas)]),
    )


def _are_aligned(areas: list[Area]) -> bool:
    """Check that the areas with many glyphs have one polarity and one skew."""
    large = [area for area in areas if area.glyph_count >= 30]
    skews = [estimate_skew(area.samples, area.glyph_size) for area in large]
    has_one_polarity = len({area.is_light_on_dark for area in large}) <= 1
    return has_one_polarity and max(skews, default=0) - min(skews, default=0) < math.radians(3)


def _is_noise(area: Area, main_area: Area) -> bool:
    """Check whether the area's glyphs are scattered, and smaller or fainter than the main text."""
    if area.contrast < 0.3 * main_area.contrast:
        return 2 * area.word_glyph_count < area.glyph_count
    return area.glyph_size < 0.6 * main_area.glyph_size and not area.word_glyph_count


def measure_area(image: Image.Image, box: Box, context: RequestContext) -> Area | None:
    """Measure the glyphs in `box`. Return None if it has none."""
    start = _clip_scale(math.sqrt(_OVERVIEW_PIXELS / ((box[2] - box[0]) * (box[3] - box[1]))))
    scale, levels = start, [_measure_level(image, box, start)]
    if levels[0].is_too_fine:
        levels.insert(0, _measure_level(image, box, start / 2))
    while levels[-1].is_too_coarse and scale < 1:
        context.interrupt.check()
        scale = _clip_scale(2 * scale)
        levels.append(_measure_level(image, box, scale))
    areas = [level.area for level in reversed(levels) if level.area]
    return max(areas, key=lambda area: area.word_glyph_count, default=None)


def _clip_scale(scale: float) -> float:
    """Round a scale near 1 up, since that level would be needed next."""
    return scale if scale < 0.7 else 1


def _measure_level(image: Image.Image, box: Box, scale: float) -> _Level:
    gray = resize_region(image, box, scale, "L")
    gray = smooth_dither(gray, scale) if scale < 1 else gray
    window = int(np.clip(min(gray.shape) / 3, 31, 81))
    level = _measure_dark_glyphs(gray, window, box, scale)
    if not is_light_on_dark(gray, window):
        return level
    # Dark graphics or a fine grid may outweigh dark text, so the glyphs of both polarities compete.
    inverted = _measure_dark_glyphs(~gray, window, box, scale)
    if not inverted.area or (
        level.area and level.area.word_glyph_count > 2 * inverted.area.word_glyph_count
    ):
        return level
    return inverted._replace(area=inverted.area._replace(is_light_on_dark=True))


def _measure_dark_glyphs(gray: Pixels, window: int, box: Box, scale: float) -> _Level:
    contrast = compute_contrast(gray, window)
    components = find_components(threshold_contrast(contrast, window), contrast)
    shorter, longer = np.sort(components.sizes, axis=0)
    # A word whose letters touch is as high as its shorter side, in either direction.
    sizes = np.minimum(longer, 2 * shorter)
    is_glyph = (components.fill_ratios > 0.14) & (longer < 15 * shorter)
    is_glyph &= sizes >= _MIN_GLYPH_PIXELS
    if not is_glyph.any():
        return _Level(None, bool(len(sizes)), False)
    weights = np.sqrt(components.areas).clip(max=12) * components.contrasts
    if (is_letter := is_glyph & ~components.find_blobs()).any():
        is_glyph = is_letter
    size = compute_weighted_median(sizes[is_glyph], weights[is_glyph])
    is_typical = is_glyph & (sizes > size / 1.6) & (sizes < 1.6 * size)
    glyphs = components.boxes[is_typical]
    labels = cluster_boxes(glyphs, np.full((len(glyphs), 2), size / 3), size / 4)
    word_glyph_count = int(np.sum(np.bincount(labels)[labels] >= 3))
    is_sampled = np.append(False, is_glyph & (sizes > size / 2) & (sizes < 3 * size))
    step = max(int(size / 6), round(math.sqrt(gray.size) / 1000), 1)
    samples = np.argwhere(is_sampled[components.labels[::step, ::step]])[:, ::-1] * step
    is_huge = (sizes > _MIN_HEADLINE_RATIO * size) & (components.fill_ratios < 0.9)
    area = Area(
        box,
        size / scale,
        False,
        float(np.median(components.contrasts[is_typical])),
        len(glyphs),
        word_glyph_count,
        samples / scale + box[:2],
        _find_headlines(components.boxes[is_glyph & is_huge]) / scale + box[:2] * 2,
    )
    is_fragmented = 4 * len(glyphs) < len(sizes)
    are_words = np.median((longer / shorter)[is_typical]) > _MAX_LETTER_ASPECT
    # Small print that is reduced too far blurs into bars and blocks, which are no glyphs.
    is_blurred = scale < 1 / 3 and 2 * components.areas[is_glyph].sum() < components.areas.sum()
    is_too_coarse = size < _RESOLVED_GLYPH_PIXELS or are_words or is_blurred
    return _Level(area, bool(is_too_coarse), is_fragmented)


def _find_headlines(glyphs: Boxes) -> Boxes:
    rows = [row for row in link_rows(glyphs, 1, 1.6) if len(row) >= 3]
    if not rows:
        return np.empty((0, 4))
    boxes = merge_boxes_by_group(glyphs, rows)
    return boxes + (boxes[:, 3:] - boxes[:, 1:2]) * (-0.6, -0.1, 0.6, 0.1)


def _find_foreground_boxes(image: Image.Image) -> list[Box]:
    """Return disjoint boxes that contain all edges, with a margin."""
    whole = (0, 0, *image.size)
    factor = math.ceil(math.sqrt(image.width * image.height / _OVERVIEW_PIXELS))
    if factor == 1:
        return [whole]
    overview = resize_region(image, whole, 1 / factor, "L")
    gradient = cv2.morphologyEx(overview, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))
    # On a page full of small print, the median is that of text and not of noise.
    threshold = np.clip(3 * np.median(gradient[::4, ::4]), MIN_CONTRAST, 2 * MIN_CONTRAST)
    side = 2 * round(_AREA_MARGIN_RATIO * math.sqrt(gradient.size)) + 1
    boxes = find_components(dilate_mask((gradient > threshold).view(np.uint8), side)).boxes
    while len(merged := find_components(rasterize_boxes(boxes, gradient.shape)).boxes) < len(boxes):
        boxes = merged
    return list(map(tuple, np.minimum(boxes * factor, image.size * 2).astype(int).tolist()))
