"""`read_page_text`: from a page's text layer to the verified phrases in a region of it."""

from typing import NamedTuple

import numpy as np

from ...document.features import PageFeatures
from ...document.geometry import (
    Boxes,
    Segments,
    Transform,
    compute_bounding_boxes,
    get_corners,
    transform_points,
)
from ...imaging.crop import Crop
from ...runtime.context import RequestContext
from ...sources.text_layer import Characters, LayeredPage
from ..layout.rules import Rules
from ..recognition.cascade import Cascade
from .figures import find_figures
from .normalization import normalize_characters
from .phrases import Phrases
from .verification import FontVerifier
from .words import Words, find_words

_MIN_UNEXPLAINED_PIXELS = 64  # no text is legible in a smaller area


class PageText(NamedTuple):
    """`features` are in the frame of the whole page, and the others in that of the region."""

    phrases: Phrases
    rules: Segments
    unexplained: Boxes
    """Around what may show other text."""
    features: PageFeatures


def read_page_text(
    page: LayeredPage,
    region: Crop,
    verifier: FontVerifier,
    cascade: Cascade,
    context: RequestContext,
) -> PageText | None:
    """Return the text in `region`, or None if there is none. The region's pixels are not read."""
    layer, size = page.layer, region.image.size
    characters = normalize_characters(layer.characters)
    to_region = None if region.transform is None else np.linalg.inv(region.transform)
    if to_region is not None:
        characters = _crop_characters(characters, to_region, size)
    if not len(characters.codes):
        return None
    rules = transform_points(layer.rules, to_region)
    words = _split_at_rules(find_words(characters), rules)
    context.record_stage_time("detect")
    to_preview = np.diag([*np.divide(page.preview.size, layer.page_size), 1.0])
    if region.transform is not None:
        to_preview = to_preview @ region.transform
    is_damaged = verifier.flag_damaged(words, page.preview, to_preview, cascade, context)
    starts, characters = words.bounds[:-1], words.characters
    is_rejected = np.logical_or.reduceat(is_damaged | ~characters.is_legible, starts)
    phrases = Phrases(words, is_rejected, region, layer.page_size)
    font_sizes = np.maximum.reduceat(characters.sizes, starts)
    features = PageFeatures(
        layer.rules,
        phrases.word_quads,
        font_sizes,
        2 * np.add.reduceat(characters.is_bold, starts, dtype=int) > np.diff(words.bounds),
        find_figures(layer.graphics, phrases.word_quads, font_sizes, layer.page_size),
    )
    boxes = compute_bounding_boxes(transform_points(get_corners(layer.unexplained), to_region))
    boxes = boxes.clip(0, size * 2)
    # The sum counts, since an image may be stored in strips of one pixel.
    if (boxes[:, 2:] - boxes[:, :2]).prod(axis=1).sum() < _MIN_UNEXPLAINED_PIXELS:
        boxes = boxes[:0]
    return PageText(phrases, rules, boxes, features)


def _split_at_rules(words: Words, rules: Segments) -> Words:
    """End a phrase at a vertical rule: the cells of a table may be as close as words."""
    if not len(rules):
        return words
    boxes = compute_bounding_boxes(words.compute_quads(words.bounds))
    is_divided = Rules.from_segments(rules).separate_horizontally(np.roll(boxes, 1, axis=0), boxes)
    return words._replace(starts_phrase=words.starts_phrase | is_divided)


def _crop_characters(
    characters: Characters, to_region: Transform, size: tuple[int, int]
) -> Characters:
    """Transform the characters to a region of `size`, and keep those whose center is in it."""
    directions = np.exp(1j * characters.angles)
    steps = np.stack((0 * directions, directions, -1j * directions * characters.sizes))
    points = characters.origins + np.stack((steps.real, steps.imag), axis=-1)
    origins, ends, tops = transform_points(points, to_region)
    along, up = ends - origins, tops - origins
    centers = origins + along * characters.advances[:, None] / 2 + up / 3
    return characters._replace(
        origins=origins,
        advances=characters.advances * np.hypot(*along.T),
        angles=np.arctan2(along[:, 1], along[:, 0]),
        sizes=np.hypot(*up.T),
    ).select(((centers >= 0) & (centers < size)).all(axis=1))
