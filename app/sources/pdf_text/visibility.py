"""Deciding from rendered pixels which glyphs a person sees.

A glyph shows in the pixels that change when its text object is removed from the page. They are
compared with the pixels that it covers when it is drawn alone, in black and without a clip path.
That holds for every cause of invisibility: color, alpha, blending, optional content and covering.

Pixels are sampled at 64 points in each glyph's box, so a set of them is one 64-bit integer.
"""

import ctypes
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pypdfium2 import raw

from ...document.geometry import Flags, Floats, Indices, Points
from ...imaging.crop import Pixels
from ..pdf_objects import PageObject, set_active
from .glyphs import Glyphs
from .overlaps import MAX_GROUP_COUNT, Groups

type _SampleSets = NDArray[np.uint64]

_MIN_CONTRAST_LEVELS = 32  # between a glyph and its background
_MIN_COVERAGE_LEVELS = 32  # of a pixel that belongs to a glyph
_MAX_THIN_PIXELS, _MIN_THIN_LEVELS = 3.5, 20  # a thin box is judged by its mean coverage
_MIN_SOLID_LEVELS = 180
_MAX_DARK_LEVEL = 192
_MIN_LEGIBLE_RATIO, _MIN_SHOWN_RATIO = 0.65, 0.3  # of a glyph's pixels
_STRIP_COUNT = 8  # across a glyph's box, in each direction
_MIN_SPANNED_STRIPS, _MAX_LOST_STRIPS = 4, 1
_CLIP_MAGNIFICATION = 1000

# A rank-1 lattice in the unit square: no two points share an x or a y, so it hits thin strokes.
_SAMPLE_POINTS = (np.outer((1, 27), np.arange(64)) % 64 + 0.5).astype(np.float32) / 64


class Visibility(NamedTuple):
    is_shown: Flags
    is_legible: Flags
    """Whether the glyph shows in nearly all of its pixels, and in its full width and height."""
    is_solid: Flags
    """Whether it fills most of its box, as █ does."""


def are_all_legible(image: Pixels, scales: Floats, glyphs: Glyphs) -> bool:
    """Check dark glyphs without a clip path or anything else in their boxes, in `image` alone."""
    coverages = ~image.take(_get_sample_indices(glyphs, image, scales))
    strips = _find_strips(_pack_bits(coverages >= _MIN_COVERAGE_LEVELS))
    return bool(_flag_drawn(strips, coverages, _flag_thin(glyphs, scales)).all())


def measure_visibility(
    image: Pixels,
    scales: Floats,
    glyphs: Glyphs,
    groups: Groups,
    texts: Sequence[PageObject],
    objects: Sequence[PageObject],
    render: Callable[[bool], Pixels],
) -> Visibility:
    """Judge the `glyphs` of `texts` in `image`. This alters the page's `objects` for good.

    `scales` converts the page's pixels to those of `image`, in x and y. `render(has_annotations)`
    draws the active objects as they were drawn for `image`.
    """
    indices = _get_sample_indices(glyphs, image, scales)
    glyph_groups = groups.object_groups[glyphs.object_indices]
    members = {
        group: [texts[index] for index in np.flatnonzero(groups.object_groups == group).tolist()]
        for group in set(glyph_groups.tolist()) - {MAX_GROUP_COUNT}
    }
    changes, coverages = np.zeros((2, *indices.shape), np.int32)
    for group, group_texts in members.items():
        set_active(group_texts, False)
        selected = indices[glyph_groups == group]
        changes[glyph_groups == group] = image.take(selected).astype(int) - render(True).take(
            selected
        )
        set_active(group_texts, True)
    points = _find_shown_points(changes, indices, glyphs.object_indices, image.shape[1])
    _magnify_clip_paths(
        objects, {id(texts[index]): point / scales for index, point in points.items()}
    )
    set_active((item for item in objects if item.type != raw.FPDF_PAGEOBJ_FORM), False)
    is_original = groups.originals == np.arange(len(texts))
    for group in members:
        selection = np.flatnonzero((groups.object_groups == group) & is_original)
        group_texts = [texts[index] for index in selection.tolist()]
        for text in group_texts:
            raw.FPDFPageObj_SetFillColor(text.handle, 0, 0, 0, 255)
            raw.FPDFPageObj_SetStrokeColor(text.handle, 0, 0, 0, 255)
        set_active(group_texts, True)
        coverages[glyph_groups == group] = 255 - render(False).take(indices[glyph_groups == group])
        set_active(group_texts, False)
    visibility = _compare_samples(changes, coverages, _flag_thin(glyphs, scales))
    return _discard_interference(visibility, glyphs, groups.has_conflict)


def has_dark_fill(text: PageObject) -> bool:
    red, green, blue, alpha = color = [ctypes.c_uint() for _ in "RGBA"]
    raw.FPDFPageObj_GetFillColor(text.handle, *color)
    is_filled = raw.FPDFTextObj_GetTextRenderMode(text.handle) == raw.FPDF_TEXTRENDERMODE_FILL
    return (
        is_filled
        and alpha.value == 255
        and min(red.value, green.value, blue.value) < _MAX_DARK_LEVEL
    )


def has_clip_path(page_object: PageObject) -> bool:
    """PDFium removes a rectangular clip path that contains its object."""
    return bool(raw.FPDFClipPath_CountPaths(raw.FPDFPageObj_GetClipPath(page_object.handle)) >= 0)


def _find_shown_points(
    changes: Indices, indices: Indices, owners: Indices, width: int
) -> dict[int, Points]:
    """Map the index of each text object that changes the image to the center of such a pixel."""
    magnitudes = abs(changes)
    totals = magnitudes.sum(axis=1)
    order = np.argsort(totals)[np.count_nonzero(totals == 0) :]
    rows, columns = np.divmod(indices[order, magnitudes[order].argmax(axis=1)], width)
    return dict(zip(owners[order].tolist(), np.column_stack((columns, rows)) + 0.5, strict=True))


def _magnify_clip_paths(objects: Sequence[PageObject], points: dict[int, Points]) -> None:
    """Enlarge the clip paths, which cannot be removed, about `points` at which the objects show.

    `points` has the `id` of text objects as keys. A form takes that of its first text that shows.
    """
    point, scale = None, _CLIP_MAGNIFICATION
    for item in reversed(objects):
        point = points.get(id(item), point)
        if point is not None and has_clip_path(item):
            matrix = np.reshape(item.to_target.get(), (3, 2))
            offset = (1 - scale) * (point - matrix[2]) @ np.linalg.pinv(matrix[:2])
            raw.FPDFPageObj_TransformClipPath(item.handle, scale, 0, 0, scale, *offset)


def _get_sample_indices(glyphs: Glyphs, image: Pixels, scales: Floats) -> Indices:
    """Return the [N, 64] indices of the sample points in the flattened `image`."""
    (height, width), origins = image.shape, glyphs.origins * scales
    # In a gray image, PDFium rounds each origin to a whole pixel.
    boxes = glyphs.boxes * np.tile(scales, 2) + np.tile(origins.round() - origins, 2)
    limits = np.tile((width, height), 2) * (1 - 1e-6)
    left, top, right, bottom = boxes.clip(0, limits).astype(np.float32).T[..., None]
    x, y = (right - left) * _SAMPLE_POINTS[0], (bottom - top) * _SAMPLE_POINTS[1]
    indices = np.add(y, top, out=y).astype(np.int32)
    indices *= width
    indices += np.add(x, left, out=x).astype(np.int32)
    return np.asarray(indices)


def _pack_bits(flags: Flags) -> _SampleSets:
    return np.packbits(flags.ravel()).view(np.uint64)


_STRIPS = _pack_bits(
    (_SAMPLE_POINTS * _STRIP_COUNT).astype(int)[:, None] == np.arange(_STRIP_COUNT)[:, None]
)
# For each set of strips, the number from its first to its last.
_SPAN_LENGTHS = np.array([len(f"{bits:b}".strip("0")) for bits in range(256)])


def _find_strips(samples: _SampleSets) -> NDArray[np.uint8]:
    """Return the [N, 2] sets of vertical and of horizontal strips that have a sample."""
    return np.packbits((samples[:, None] & _STRIPS != 0).ravel()).reshape(-1, 2)


def _flag_thin(glyphs: Glyphs, scales: Floats) -> Flags:
    widths, heights = ((glyphs.boxes[:, 2:] - glyphs.boxes[:, :2]) * scales).T
    return np.asarray(np.minimum(widths, heights) < _MAX_THIN_PIXELS)


def _flag_drawn(strips: NDArray[np.uint8], coverages: NDArray[Any], is_thin: Flags) -> Flags:
    """Flag the glyphs that span their box. Others are masked, or the pixels are a neighbor's."""
    is_drawn: Flags = np.minimum(*_SPAN_LENGTHS[strips].T) >= _MIN_SPANNED_STRIPS
    is_drawn[is_thin] = coverages[is_thin].mean(axis=1) >= _MIN_THIN_LEVELS
    return is_drawn


def _compare_samples(changes: Indices, coverages: Indices, is_thin: Flags) -> Visibility:
    """Compare the [N, 64] levels by which each glyph changes the page, and those it covers."""
    expected = _pack_bits(coverages >= _MIN_COVERAGE_LEVELS)
    shown = expected & _pack_bits(255 * abs(changes) >= _MIN_CONTRAST_LEVELS * coverages)
    ratios = np.bitwise_count(shown) / np.bitwise_count(expected).clip(1)
    strips = _find_strips(expected)
    is_drawn = _flag_drawn(strips, coverages, is_thin)
    lost_counts = np.bitwise_count(strips & ~_find_strips(shown)).max(axis=1)
    is_whole = is_drawn & (lost_counts <= _MAX_LOST_STRIPS)
    is_solid = coverages.mean(axis=1) >= _MIN_SOLID_LEVELS
    return Visibility(
        ratios >= _MIN_SHOWN_RATIO, is_whole & (ratios >= _MIN_LEGIBLE_RATIO), is_solid
    )


def _discard_interference(
    visibility: Visibility, glyphs: Glyphs, has_conflict: Flags
) -> Visibility:
    """Hide an object's glyphs that overlap other text, unless most of them are legible.

    White text changes the pixels of the text below it, and yet nobody sees it.
    """
    owners = glyphs.object_indices
    votes = np.bincount(owners, has_conflict * (visibility.is_legible - 0.5))
    is_kept = ~has_conflict | (votes[owners] >= 0)
    return visibility._replace(is_shown=visibility.is_shown & is_kept)
