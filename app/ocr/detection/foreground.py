"""`Foreground`: an area's glyphs and rules, in a frame where its text is horizontal."""

from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image

from ...document.geometry import (
    Boxes,
    Flags,
    Floats,
    Points,
    Segments,
    Transform,
    get_corners,
    transform_points,
)
from ...imaging.binarization import (
    compute_contrast,
    find_hairlines,
    threshold_contrast,
)
from ...imaging.connected_components import find_components
from ...imaging.crop import Pixels
from ...imaging.dither import smooth_dither, subtract_texture
from ...imaging.morphology import dilate_mask
from ...imaging.skew import estimate_skew, is_vertical_text
from ...imaging.warp import Patch, deskew, resize_region
from ...numeric import compute_weighted_median
from .areas import Area
from .leaders import find_leader_dots
from .overlays import find_overlay
from .panels import invert_panels
from .rules import find_rules

_TARGET_GLYPH_PIXELS = 16  # larger text is reduced to this
_MIN_GLYPH_PIXELS = 9  # smaller text is enlarged
_WINDOW_GLYPHS, _MIN_BAND_HEIGHT_GLYPHS = 2.5, 1.1
_MIN_HAIRLINE_GLYPHS = 1.7


class Foreground(NamedTuple):
    """Lengths and coordinates are in the frame, which `transform` maps to the image."""

    transform: Transform
    glyph_size: float
    glyphs: Boxes
    contrast_ratios: Floats
    """Of each glyph, to the median glyph."""
    is_blob: Flags
    horizontal_rules: Segments
    vertical_rules: Segments
    combs: Boxes
    patch: Patch | None
    """The pixels that differ from the image once all that disturbs a recognizer is removed."""

    @property
    def relative_sizes(self) -> Floats:
        """The widths and the heights of the glyphs, in units of `glyph_size`."""
        return (self.glyphs[:, 2:] - self.glyphs[:, :2]).T / self.glyph_size

    @property
    def is_distinct(self) -> Flags:
        """Whether each glyph's contrast sets it apart from noise."""
        return self.contrast_ratios > 0.45

    @property
    def is_letter(self) -> Flags:
        """Whether each glyph is as high and as distinct as text, and no dot."""
        is_high = self.glyphs[:, 3] - self.glyphs[:, 1] > 0.55 * self.glyph_size
        return np.asarray(is_high & self.is_distinct & ~self.is_blob)

    def map_to_image(self, points: Points) -> Points:
        return transform_points(points, self.transform)

    def map_from_image(self, points: Points) -> Points:
        return transform_points(points, np.linalg.inv(self.transform))


def extract_foreground(image: Image.Image, area: Area) -> Foreground:
    """Separate the area's glyphs from dither, panels, overlays, rules and leaders."""
    original, size, transform = _normalize_area(image, area)
    window = round(_WINDOW_GLYPHS * size)
    gray, panels = invert_panels(smooth_dither(original, size / area.glyph_size), size)
    contrast = compute_contrast(cv2.GaussianBlur(gray, (3, 3), 0.6) if size > 12 else gray, window)
    # A shaded row may be lower than the window, but it is higher and longer than any stroke.
    band = np.ones((round(_MIN_BAND_HEIGHT_GLYPHS * size) | 1, 2 * window + 1), np.uint8)
    contrast = subtract_texture(cv2.morphologyEx(contrast, cv2.MORPH_TOPHAT, band), size)
    hairlines = find_hairlines(contrast, round(_MIN_HAIRLINE_GLYPHS * size))
    mask = threshold_contrast(contrast, window)
    components = find_components(mask, contrast)
    erased = np.zeros_like(mask)
    if (overlay := find_overlay(contrast, components, hairlines, size)) is not None:
        erased, mask[overlay > 0] = overlay, 0
        components = find_components(mask, contrast)
    elif np.count_nonzero(hairlines > mask) > size:
        mask |= hairlines
        components = find_components(mask, contrast)
    if is_vertical_text(components.boxes, size):
        transform = transform @ [[0, -1, gray.shape[1]], [1, 0, 0], [0, 0, 1]]
        panels = np.column_stack(
            (panels[:, 1], gray.shape[1] - panels[:, 2], panels[:, 3], gray.shape[1] - panels[:, 0])
        )
        original, gray, contrast, mask, erased = (
            cv2.rotate(pixels, cv2.ROTATE_90_COUNTERCLOCKWISE)
            for pixels in (original, gray, contrast, mask, erased)
        )
        components = find_components(mask, contrast)
    rules = find_rules(components, size)
    clutter = rules.grid_mask
    if rules.mask.any():
        mask[rules.mask > 0] = 0
        components = find_components(mask, contrast)
    levels = components.contrasts
    is_leader = find_leader_dots(components, size)
    if is_leader.any():
        clutter = clutter | np.append(False, is_leader)[components.labels]
        mask[clutter > 0] = 0
    if clutter.any():  # with its blurred edges, but not those of the glyphs beside it
        erased |= dilate_mask(clutter, 5) & (dilate_mask(mask) == 0) | clutter
    if erased.any():
        gray = cv2.copyTo(gray + compute_contrast(gray, window), erased, gray.copy())

    widths, heights = components.sizes
    is_compact = np.maximum(widths, heights) < 15 * np.minimum(widths, heights)
    is_glyph = (is_compact | (widths < 3 * size)) & (components.fill_ratios > 0.1) & ~is_leader
    # A solid rectangle that is thicker than a glyph is a bar of a chart.
    is_glyph &= (components.fill_ratios < 0.9) | (np.minimum(widths, heights) < size)
    is_glyph &= heights < np.maximum(12 * widths, 2.5 * size)
    weights = np.sqrt(components.areas).clip(max=20) * levels
    median_level = compute_weighted_median(levels[is_glyph], weights[is_glyph])
    corners = get_corners(panels)
    return Foreground(
        transform,
        size,
        components.boxes[is_glyph],
        levels[is_glyph] / median_level,
        components.find_blobs()[is_glyph],
        np.vstack((rules.horizontal, corners[:, [0, 1]], corners[:, [3, 2]])),
        np.vstack((rules.vertical, corners[:, [0, 3]], corners[:, [1, 2]])),
        rules.combs,
        _build_patch(original, gray, transform, area.is_light_on_dark),
    )


def _normalize_area(image: Image.Image, area: Area) -> tuple[Pixels, float, Transform]:
    """Return the area as deskewed dark text, its glyph size there, and the transform to `image`."""
    max_scale = 2 if area.glyph_size < _MIN_GLYPH_PIXELS else 1
    scale = min(_TARGET_GLYPH_PIXELS / area.glyph_size, max_scale)
    gray = resize_region(image, area.box, scale, "L")
    gray, rotation, origin = deskew(
        ~gray if area.is_light_on_dark else gray, estimate_skew(area.samples, area.glyph_size)
    )
    transform: Floats = np.eye(3)
    transform[:2, :2], transform[:2, 2] = rotation / scale, rotation @ origin / scale + area.box[:2]
    return gray, area.glyph_size * scale, transform


def _build_patch(
    original: Pixels, gray: Pixels, transform: Transform, is_inverted: bool
) -> Patch | None:
    if gray is original or not (is_changed := cv2.compare(gray, original, cv2.CMP_NE)).any():
        return None
    return Patch(~gray if is_inverted else gray, dilate_mask(is_changed), transform)
