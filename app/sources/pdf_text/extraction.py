"""`extract_text_layer`: from a loaded page to the text that it shows."""

import ctypes
import math
from collections.abc import Sequence
from functools import partial
from itertools import compress

import numpy as np
import pypdfium2 as pdfium
from pypdfium2 import raw

from ...document.geometry import Boxes, Flags, Floats
from ...imaging.crop import Pixels
from ..pdf_objects import PageObject, is_visible_text, iter_objects, read_boxes, set_active
from ..pdf_resolution import MIN_EM_PIXELS, SMALL_EM_PIXELS
from ..text_layer import TextLayer
from .fonts import FontRegistry
from .glyphs import Glyphs, read_glyphs
from .graphics import inspect_graphics, read_annotation_boxes, select_visible_rules
from .overlaps import TooManyOverlapsError, group_objects
from .visibility import (
    are_all_legible,
    has_clip_path,
    has_dark_fill,
    measure_visibility,
)

type _Size = tuple[int, int]

_GRID_CELL_PIXELS = 8
_MIN_PREVIEW_SCALE = 0.5
_MIN_COVER_PIXELS, _MIN_COVER_EMS = 24, 0.4
_MIN_GIANT_EM_PIXELS = 200  # from which a stroke can hide a word
_GRAPHIC_TYPES = (raw.FPDF_PAGEOBJ_PATH, raw.FPDF_PAGEOBJ_IMAGE, raw.FPDF_PAGEOBJ_SHADING)


def extract_text_layer(
    page: pdfium.PdfPage, pixels_per_unit: float, fonts: FontRegistry
) -> tuple[TextLayer, Pixels] | None:
    """Return the layer and its preview, or None if no text shows. This alters `page`."""
    width, height = (math.ceil(side * pixels_per_unit) for side in page.get_size())
    size, to_pixels = (width, height), _get_pixel_matrix(page, width, height)
    objects = list(iter_objects(page, to_pixels))
    text_indices = _select_painted_texts(objects)
    texts = [objects[index] for index in text_indices]
    if not texts or not (glyphs := read_glyphs(page, texts, to_pixels, fonts)):
        return None
    characters, owners = glyphs.characters, glyphs.object_indices
    graphics = [item for item in objects if item.type in _GRAPHIC_TYPES]
    text_boxes, graphic_boxes = (read_boxes(items).clip(0, size * 2) for items in (texts, graphics))
    annotation_boxes = read_annotation_boxes(page, to_pixels)
    try:
        groups = group_objects(text_boxes, glyphs)
    except TooManyOverlapsError:
        return None
    rules, is_complex = inspect_graphics(page, graphics, float(np.median(characters.sizes)))
    touches_text = _flag_touching(graphic_boxes, text_boxes, size)
    set_active(compress(graphics, is_complex & ~touches_text), False)  # images are slow to draw
    graphic_boxes = graphic_boxes[is_complex]

    render = partial(_render_gray, page, pixels_per_unit * _select_preview_scale(characters.sizes))
    scales = np.divide((preview := render(True)).shape[::-1], size)
    is_blank = ~(text_boxes[:, 2:] > text_boxes[:, :2]).all(axis=1)
    is_original = groups.originals == np.arange(len(texts))
    has_glyphs = np.bincount(owners, minlength=len(texts)) > 0
    is_shown, is_legible = _compare_with_page(glyphs.boxes, size)
    is_shown &= is_original[owners] & (characters.sizes >= MIN_EM_PIXELS)
    if (
        touches_text.any()
        or len(annotation_boxes)
        or groups.has_conflict.any()
        or not (is_original & (has_glyphs | is_blank)).all()
        or not all(map(has_dark_fill, texts))
        or any(has_clip_path(item) for item in objects if item.type not in _GRAPHIC_TYPES)
        or not are_all_legible(preview, scales, glyphs)
    ):
        visibility = measure_visibility(preview, scales, glyphs, groups, texts, objects, render)
        is_cover = _flag_covers(glyphs, visibility.is_solid, graphic_boxes, size)
        is_shown &= visibility.is_shown & ~is_cover
        is_legible &= visibility.is_legible
    if not is_shown.any():
        return None

    is_taken = np.bincount(owners, is_shown, len(texts)) > 0
    is_taken[groups.conflicts[:, is_taken[groups.conflicts].any(axis=0)]] = True
    is_taken = is_taken[groups.originals]
    is_overprinted = (np.bincount(groups.originals) > 1)[groups.originals[owners]]
    characters = characters._replace(
        is_legible=characters.is_legible & is_legible, is_bold=characters.is_bold | is_overprinted
    )
    layer = TextLayer(
        size,
        characters.select(is_shown),
        np.compress(is_taken, text_indices).tolist(),
        select_visible_rules(rules, preview, size),
        graphic_boxes,
        np.vstack((graphic_boxes, annotation_boxes, text_boxes[~is_taken & ~is_blank])),
    )
    return layer, preview


def _get_pixel_matrix(page: pdfium.PdfPage, width: int, height: int) -> pdfium.PdfMatrix:
    """Return the transform from the page's user space to its rendering of the given size."""
    pixels, points = [(0, 0, 1), (width, 0, 1), (0, height, 1)], []
    for column, row, _ in pixels:
        x, y = ctypes.c_double(), ctypes.c_double()
        raw.FPDF_DeviceToPage(page, 0, 0, width, height, 0, column, row, x, y)
        points.append((x.value, y.value, 1))
    return pdfium.PdfMatrix(*(np.linalg.pinv(points) @ pixels)[:, :2].ravel().tolist())


def _select_painted_texts(objects: Sequence[PageObject]) -> list[int]:
    """Return the indices of the text objects that paint their glyphs, and deactivate the others."""
    indices = []
    for index, item in enumerate(objects):
        if item.type == raw.FPDF_PAGEOBJ_TEXT and is_visible_text(item.handle):
            indices.append(index)
        elif item.type == raw.FPDF_PAGEOBJ_TEXT:
            set_active([item], False)
    return indices


def _select_preview_scale(font_sizes: Floats) -> float:
    """Reduce the page as far as its smallest readable text allows."""
    max_size = SMALL_EM_PIXELS / _MIN_PREVIEW_SCALE
    min_size = font_sizes.min(where=font_sizes >= MIN_EM_PIXELS, initial=max_size)
    return min(SMALL_EM_PIXELS / float(min_size), 1)


def _render_gray(page: pdfium.PdfPage, pixels_per_unit: float, has_annotations: bool) -> Pixels:
    options = dict.fromkeys(("draw_annots", "may_draw_forms"), has_annotations)
    bitmap = page.render(pixels_per_unit, force_bitmap_format=raw.FPDFBitmap_Gray, **options)
    return np.asarray(bitmap.to_numpy())


def _flag_covers(glyphs: Glyphs, is_solid: Flags, graphic_boxes: Boxes, size: _Size) -> Flags:
    """Flag the glyphs of the objects that black out a part of a graphic, which must stay so."""
    sides = np.minimum(*(glyphs.boxes[:, 2:] - glyphs.boxes[:, :2]).T)
    is_large, owners = sides >= _MIN_COVER_PIXELS, glyphs.object_indices
    is_block = is_solid & (is_large | (sides >= _MIN_COVER_EMS * glyphs.characters.sizes))
    is_block |= glyphs.characters.sizes >= _MIN_GIANT_EM_PIXELS
    is_block[is_block] = _flag_touching(
        glyphs.boxes[is_block].clip(0, size * 2), graphic_boxes, size
    )
    return np.asarray(np.bincount(owners, is_block * (1 + is_large))[owners] > 1)  # not one bullet


def _flag_touching(boxes: Boxes, others: Boxes, size: _Size) -> Flags:
    """Flag the `boxes` that share a cell of a grid with one of `others`, by a summed-area table."""
    if not len(boxes):
        return np.zeros(0, bool)
    grid = np.zeros([side // _GRID_CELL_PIXELS + 2 for side in size], np.int32)
    cells = np.add((others // _GRID_CELL_PIXELS).astype(int), (1, 1, 2, 2))
    for left, top, right, bottom in cells.tolist():
        grid[left:right, top:bottom] = 1
    sums = grid.cumsum(axis=0).cumsum(axis=1)
    left, top, right, bottom = np.add((boxes // _GRID_CELL_PIXELS).astype(int), (0, 0, 1, 1)).T
    return np.asarray(sums[right, bottom] + sums[left, top] > sums[left, bottom] + sums[right, top])


def _compare_with_page(boxes: Boxes, size: _Size) -> tuple[Flags, Flags]:
    """Flag the boxes whose center is on the page, and those that lie on it entirely."""
    (left, top, right, bottom), (width, height) = boxes.T, size
    is_on_page = (abs(left + right - width) < width) & (abs(top + bottom - height) < height)
    return is_on_page, (left > -1) & (top > -1) & (right < width + 1) & (bottom < height + 1)
