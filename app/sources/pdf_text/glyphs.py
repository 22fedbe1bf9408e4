"""`read_glyphs`: the characters of a page's text objects, with their geometry in pixels."""

import ctypes
import math
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pypdfium2 as pdfium
from pypdfium2 import raw

from ...document.geometry import Boxes, Flags, Floats, Indices, Points
from ..pdf_objects import PageObject
from ..text_layer import Characters
from .fonts import FontRegistry
from .text_page import read_text_page

_SPACES = [0x9, 0xA, 0xD, 0x20, 0xA0, *range(0x2000, 0x200C), 0x2028, 0x2029, 0x202F, 0x3000]
_MAX_CLUSTER_LENGTH = 8  # characters that one glyph, or one /ActualText, may stand for
_GLYPH_HEIGHT_EMS, _MAX_GLYPH_HEIGHT_EMS = 0.7, 3.5
_MIN_WIDTH_RATIO = 0.2  # of the em square; a narrower glyph counts as having no size
_MIN_STEP_RATIO, _MIN_PILE_LENGTH = 0.4, 5  # of the advance; a letter may carry several marks
_STROKED_MODES = (raw.FPDF_TEXTRENDERMODE_FILL_STROKE, raw.FPDF_TEXTRENDERMODE_FILL_STROKE_CLIP)
# PDFium expands the presentation forms of these in logical order, and other ligatures in visual.
_ARABIC_LIGATURE = re.compile("\u0644[\u0622\u0623\u0625\u0627]|\u0627\u0644\u0644\u0647")
_ALEF, _LAM = 0x627, 0x644


class Glyphs(NamedTuple):
    """For each of `characters`, its glyph's origin and box, and the index of its text object."""

    characters: Characters
    origins: Points
    boxes: Boxes
    object_indices: Indices


def read_glyphs(
    page: pdfium.PdfPage,
    objects: Sequence[PageObject],
    to_pixels: pdfium.PdfMatrix,
    fonts: FontRegistry,
) -> Glyphs | None:
    """Return the characters of the text `objects`, shown or not, or None if they have none."""
    styles = np.array([_read_style(item, fonts) for item in objects])
    if not (text_page := read_text_page(page, [item.handle for item in objects])):
        return None
    codes, owners = _join_surrogates(text_page.codes), text_page.object_indices
    boxes = _transform_boxes(text_page.glyph_boxes, to_pixels)
    is_space = np.isin(codes, _SPACES)
    is_glyph = ~is_space & (codes >= 0) & (owners >= 0) & np.isfinite(boxes.sum(axis=1))
    is_glyph &= (boxes[:, 2] > boxes[:, 0]) & (boxes[:, 3] > boxes[:, 1])
    if not len(kept := np.flatnonzero(is_glyph)):
        return None
    follows_space = is_space[kept - 1] & (codes[kept - 1] != ord("\n"))
    is_space_inferred = (boxes[:, 0] == boxes[:, 2])[kept - 1]
    codes, boxes, owners = codes[kept], boxes[kept], owners[kept]
    cells = _transform_boxes(text_page.cell_boxes[kept], to_pixels)
    origins = _transform_points(text_page.origins[kept], to_pixels)
    angles, sizes, font_ids, is_bold, is_replaced = styles[owners].T
    directions = np.column_stack((np.cos(angles), np.sin(angles)))
    starts = _find_cluster_starts(origins, boxes, owners, is_replaced > 0)
    counts = np.diff(starts, append=len(codes))
    boxes, cells = (_merge_boxes(array, starts).repeat(counts, axis=0) for array in (boxes, cells))
    lengths = counts.repeat(counts)
    advances = _measure_advances(origins, directions, cells)
    # PDFium infers spaces from the true advances, which a glyph that overhangs its cell conceals.
    overhangs = _measure_advances(origins, directions, boxes) > advances - 0.01
    follows_space &= ~is_space_inferred | np.roll(overhangs, 1)
    is_piled = _flag_piles(origins[starts], advances[starts]).repeat(counts)
    advances /= lengths
    offsets = advances * (np.arange(len(codes)) - starts.repeat(counts))
    _reverse_arabic_ligatures(codes, starts[counts > 1], counts[counts > 1])
    heights = ((boxes[:, 2:] - boxes[:, :2]) * abs(directions[:, ::-1])) @ (1, 1)
    characters = Characters(
        codes,
        origins + directions * offsets[:, None],
        advances,
        angles,
        _correct_sizes(sizes, heights, font_ids),
        # Replacement texts do not follow from the font's map, so they are verified apart from it.
        np.where(is_replaced, -font_ids, font_ids).astype(np.intp),
        is_bold > 0,
        (lengths <= _MAX_CLUSTER_LENGTH) & ~is_piled,
        follows_space,
    )
    return Glyphs(characters, origins, boxes, owners)


def _read_style(text: PageObject, fonts: FontRegistry) -> tuple[float, float, int, bool, bool]:
    """Return a text object's angle, em size and font id, and whether it is bold or replaced."""
    raw.FPDFTextObj_GetFontSize(text.handle, nominal_size := ctypes.c_float())
    a, b, c, d, _, _ = text.get_matrix().get()
    angle = math.atan2(b * nominal_size.value, a * nominal_size.value)
    size = abs(nominal_size.value * (d * math.cos(angle) - c * math.sin(angle)))
    size *= abs(nominal_size.value) * math.hypot(a, b) > _MIN_WIDTH_RATIO * size
    font = fonts.get_font(text.handle)
    is_bold = font.is_bold or raw.FPDFTextObj_GetTextRenderMode(text.handle) in _STROKED_MODES
    return angle, size, font.id, is_bold, _keep_short_replacement(text)


def _keep_short_replacement(text: PageObject) -> bool:
    """Return whether a short /ActualText names the glyphs. Remove one that replaces a passage."""
    is_replaced = False
    for index in range(raw.FPDFPageObj_CountMarks(text.handle)):
        mark, byte_count = raw.FPDFPageObj_GetMark(text.handle, index), ctypes.c_ulong()
        if raw.FPDFPageObjMark_GetParamStringValue(mark, b"ActualText", None, 0, byte_count):
            if 0 < byte_count.value // 2 - 1 <= _MAX_CLUSTER_LENGTH:
                is_replaced = True
            else:
                raw.FPDFPageObjMark_RemoveParam(text.handle, mark, b"ActualText")
    return is_replaced


def _join_surrogates(codes: Indices) -> Indices:
    """Give the first unit of each UTF-16 surrogate pair the code point, and the second one -1."""
    (starts,) = ((codes[:-1] >> 10 == 0x36) & (codes[1:] >> 10 == 0x37)).nonzero()
    codes[starts] = 0x10000 + ((codes[starts] & 0x3FF) << 10) + (codes[starts + 1] & 0x3FF)
    codes[starts + 1] = -1
    return codes


def _transform_points(points: Points, matrix: pdfium.PdfMatrix) -> Points:
    a, b, c, d, x, y = matrix.get()
    return np.asarray(points @ [[a, b], [c, d]] + (x, y))


def _transform_boxes(boxes: Boxes, matrix: pdfium.PdfMatrix) -> Boxes:
    """`matrix` rotates by a multiple of 90 degrees, so two corners suffice."""
    first, second = (_transform_points(corners, matrix) for corners in np.hsplit(boxes, 2))
    return np.hstack((np.minimum(first, second), np.maximum(first, second)))


def _find_cluster_starts(
    origins: Points, boxes: Boxes, owners: Indices, is_replaced: Flags
) -> Indices:
    """Find the first character of each glyph, or of each /ActualText."""
    is_other_glyph = abs(np.diff(np.hstack((origins, boxes)), axis=0)) @ np.ones(6) > 0
    return np.flatnonzero(
        np.append(True, (np.diff(owners) != 0) | is_other_glyph & ~is_replaced[1:])
    )


def _merge_boxes(boxes: Boxes, starts: Indices) -> Boxes:
    if len(starts) == len(boxes):
        return boxes
    lows, highs = np.hsplit(boxes, 2)
    return np.hstack((np.minimum.reduceat(lows, starts), np.maximum.reduceat(highs, starts)))


def _measure_advances(origins: Points, directions: Points, boxes: Boxes) -> Floats:
    """Return the distance from each origin to the end of its box, along its direction.

    The box around an oblique cell is larger than that cell, but has the same center.
    """
    centers = ((boxes[:, :2] + boxes[:, 2:]) / 2 - origins) * directions @ (1, 1)
    half_lengths = (boxes[:, 2:] - boxes[:, :2]) * abs(directions) @ (0.5, 0.5)
    is_oblique = abs(directions[:, 0] * directions[:, 1]) > 1e-3
    return np.asarray((centers + np.where(is_oblique, centers, half_lengths)).clip(0))


def _flag_piles(origins: Points, advances: Floats) -> Flags:
    """Flag the runs of glyphs that are drawn on top of each other, as by negative spacing."""
    is_start = np.hypot(*np.diff(origins, axis=0).T) >= _MIN_STEP_RATIO * advances[:-1]
    runs = np.append(0, is_start.cumsum())
    return np.asarray(np.bincount(runs)[runs] >= _MIN_PILE_LENGTH)


def _reverse_arabic_ligatures(codes: Indices, starts: Indices, counts: Indices) -> None:
    """Put the letters of each ligature in visual order, in place."""
    is_candidate = np.isin(codes[starts], (_ALEF, _LAM))
    for start, count in zip(starts[is_candidate], counts[is_candidate], strict=True):
        letters = codes[start : start + count]
        if _ARABIC_LIGATURE.fullmatch("".join(map(chr, letters.clip(0, 0xFFFF)))):
            letters[:] = letters[::-1]


def _correct_sizes(sizes: Floats, heights: Floats, font_ids: Floats) -> Floats:
    """Estimate the size of Type 3 fonts from their glyphs' `heights`: they scale themselves."""
    ratios = heights / np.where(sizes > 0, sizes, np.inf)
    for font_id in np.unique(font_ids[ratios > _MAX_GLYPH_HEIGHT_EMS]):
        is_member = font_ids == font_id
        sizes[is_member] *= np.quantile(ratios[is_member], 0.75) / _GLYPH_HEIGHT_EMS
    return sizes
