"""`Detector`: from images to quads around their pieces of text."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Protocol

import numpy as np
from PIL import Image

from ctc_core.results import Box

from ...document.geometry import (
    Quads,
    Segments,
    compute_bounding_boxes,
    compute_quad_angles,
    compute_quad_sizes,
    convert_to_pixel_boxes,
    get_corners,
    rotate_quads,
)
from ...errors import StartupError
from ...imaging.dither import smooth_dither
from ...imaging.grayscale import separate_colors
from ...imaging.warp import paste_patch
from ...inference.provider import Provider
from ...models.resolver import BUILTIN, ModelSource
from ...runtime.context import RequestContext
from .areas import Area, find_areas, measure_area
from .coverage import (
    are_new_quads,
    compute_uncovered_ratio,
    find_uncovered_patches,
    has_intact_glyphs,
    is_explained,
)
from .foreground import Foreground, extract_foreground
from .line_linking import link_glyphs
from .neural_detector import NeuralDetector
from .refinement import refine_quads

_MIN_ELONGATED_ASPECT = 2.5  # from which a quad shows the direction of its text
_MIN_FINE_PRINT_PIXELS = 9
_MAX_LONE_GLYPH_RATIO = 16  # to the glyph size; a larger shape that is no line is a figure
_STANDARD_PAGE_GLYPHS = 100  # along the longer side, for a second pass
_MAX_MISSED_RATIO = 0.3  # of the letters, from which the network runs that pass
_MAX_DITHERED_PIXELS = 16_000_000


class Detection(NamedTuple):
    image: Image.Image
    """The input without what would disturb a recognizer, such as rules. Crops are cut from it."""
    quads: Quads
    """Around all that looks like text, in any order. Each runs along its text, or against it."""
    rules: Segments
    """Printed lines, and the edges of shaded areas."""
    combs: Quads = np.empty((0, 4, 2))
    """Fields with one box for each character, whose gaps are no spaces."""


class TextDetector(Protocol):
    def detect_lines(
        self, images: Sequence[Image.Image], context: RequestContext
    ) -> list[Detection]:
        """Find the text in each image."""


@dataclass(frozen=True)
class Detector:
    """Links glyphs into lines where the print is clean, and runs `network` where it is not.

    Foreground that is still uncovered gets a second pass at its own scale, which finds fine print,
    headlines, sideways text and the single digits of a table.
    """

    name: str
    network: NeuralDetector | None = None

    def detect_lines(
        self, images: Sequence[Image.Image], context: RequestContext
    ) -> list[Detection]:
        return [self._detect_in_image(image, context) for image in images]

    def _detect_in_image(self, image: Image.Image, context: RequestContext) -> Detection:
        image, original_gray = separate_colors(image)
        gray = _remove_dither(original_gray)
        areas = find_areas(gray, context)
        foregrounds = list(
            context.map(
                lambda area, context: context.run_stage(
                    "detect", partial(extract_foreground, gray, area)
                ),
                areas,
            )
        )
        patches = [foreground.patch for foreground in foregrounds if foreground.patch]
        keeps_color = gray is original_gray and gray is not image
        gray = gray.copy() if patches and gray is image else gray
        image = (image.copy() if patches else image) if keeps_color else gray
        for patch in patches:
            paste_patch(gray, patch)
            if keeps_color:
                paste_patch(image, patch)

        def detect_in_area(index: int, context: RequestContext) -> Quads:
            area, foreground = areas[index], foregrounds[index]
            quads = refine_quads(self._find_lines(image, area, foreground, context), foreground)
            quads = _add_missed_lines(gray, area, foreground, quads, context)
            context.record_stage_time("detect")
            return quads

        quads = [np.empty((0, 4, 2)), *context.map(detect_in_area, range(len(areas)))]
        rules, combs = [np.empty((0, 2, 2))], [np.empty((0, 4, 2))]
        for foreground in foregrounds:
            rules += map(
                foreground.map_to_image, (foreground.horizontal_rules, foreground.vertical_rules)
            )
            combs.append(foreground.map_to_image(get_corners(foreground.combs)))
        return Detection(image, _align_quads(np.vstack(quads)), np.vstack(rules), np.vstack(combs))

    def _find_lines(
        self, image: Image.Image, area: Area, foreground: Foreground, context: RequestContext
    ) -> Quads:
        """Return quads in the foreground's frame."""
        if self.network and not has_intact_glyphs(foreground):
            return _run_network(self.network, image, area, foreground, context)
        quads = link_glyphs(foreground.glyphs, foreground.glyph_size)
        if self.network and not is_explained(quads, foreground):
            return _run_network(self.network, image, area, foreground, context)
        return quads


def load_detector(source: ModelSource, provider: Provider) -> Detector:
    if source.origin == BUILTIN:
        return Detector(source.name)
    graphs = sorted(source.path.glob("*.onnx")) if source.path.is_dir() else [source.path]
    if len(graphs) != 1:
        raise StartupError(f"{source.path} holds {len(graphs)} .onnx files; name the detector.")
    return Detector(source.name, NeuralDetector.load(graphs[0], provider))


def _run_network(
    network: NeuralDetector,
    image: Image.Image,
    area: Area,
    foreground: Foreground,
    context: RequestContext,
) -> Quads:
    """Detect at the measured glyph size, and at a standard scale too if that misses much text."""
    glyphs = compute_bounding_boxes(foreground.map_to_image(get_corners(foreground.glyphs)))

    def detect_at_size(glyph_size: float) -> Quads:
        lines = network.find_lines(image, area.box, glyph_size, glyphs, context)
        return _orient_lengthwise(foreground.map_from_image(lines))

    quads = detect_at_size(area.glyph_size)
    standard_size = max(image.size) / _STANDARD_PAGE_GLYPHS
    is_other_scale = abs(math.log2(standard_size / area.glyph_size)) > 0.7
    if is_other_scale and compute_uncovered_ratio(quads, foreground) > _MAX_MISSED_RATIO:
        extra = detect_at_size(standard_size)
        quads = np.concatenate((quads, extra[are_new_quads(extra, quads)]))
    return quads


def _remove_dither(gray: Image.Image) -> Image.Image:
    """Smooth dither before resampling spreads its dots. A large image is reduced, which does it."""
    if gray.width * gray.height > _MAX_DITHERED_PIXELS:
        return gray
    smoothed = smooth_dither(pixels := np.asarray(gray))
    return gray if smoothed is pixels else Image.fromarray(smoothed)


def _add_missed_lines(
    gray: Image.Image, area: Area, foreground: Foreground, quads: Quads, context: RequestContext
) -> Quads:
    """Map `quads` to the image, and add the lines in each patch of foreground that they miss."""
    results = foreground.map_to_image(quads)
    for box in convert_to_pixel_boxes(area.headlines, gray.size):
        extra = _link_lines_in_box(gray, box, context)
        for line in extra[np.minimum(*compute_quad_sizes(extra)) > 4 * area.glyph_size]:
            results = _insert_headline(results, line)
    for box in find_uncovered_patches(foreground.map_from_image(results), foreground, gray.size):
        extra = _link_lines_in_box(gray, box, context)
        lengths, heights = compute_quad_sizes(extra)
        is_line = (lengths > 2.5 * heights) & (heights > _MIN_FINE_PRINT_PIXELS)
        is_large = (heights > area.glyph_size) & (heights < _MAX_LONE_GLYPH_RATIO * area.glyph_size)
        extra = extra[is_line | is_large]
        results = np.vstack((results, extra[are_new_quads(extra, results)]))
    return results


def _link_lines_in_box(gray: Image.Image, box: Box, context: RequestContext) -> Quads:
    """Find the lines in `box`, at the glyph size that is measured there."""
    if not (area := measure_area(gray, box, context)):
        return np.empty((0, 4, 2))
    foreground = extract_foreground(gray, area)
    return foreground.map_to_image(link_glyphs(foreground.glyphs, foreground.glyph_size))


def _insert_headline(quads: Quads, headline: Quads) -> Quads:
    """Replace the quads around fragments of the headline's strokes, unless one has its size."""
    boxes, bounds = compute_bounding_boxes(quads), compute_bounding_boxes(headline)
    centers, sizes = (boxes[:, :2] + boxes[:, 2:]) / 2, boxes[:, 2:] - boxes[:, :2]
    is_inside = ((centers > bounds[:2]) & (centers < bounds[2:])).all(axis=1)
    if (is_inside & (sizes > 0.7 * (bounds[2:] - bounds[:2])).all(axis=1)).any():
        return quads
    is_fine_print = (sizes[:, 0] > 4 * sizes[:, 1]) & (4 * sizes[:, 1] < bounds[3] - bounds[1])
    is_fine_print &= abs(2 * centers[:, 1] - bounds[1] - bounds[3]) > 0.7 * (bounds[3] - bounds[1])
    return np.vstack((quads[~is_inside | is_fine_print], headline[None]))


def _orient_lengthwise(quads: Quads) -> Quads:
    lengths, heights = compute_quad_sizes(quads)
    return rotate_quads(quads, (heights > lengths).astype(np.intp))


def _align_quads(quads: Quads) -> Quads:
    """Rotate each quad to run as the longest ones do: to the right, or else down."""
    quads = _orient_lengthwise(quads)
    (lengths, heights), angles = compute_quad_sizes(quads), compute_quad_angles(quads)
    is_elongated = lengths > _MIN_ELONGATED_ASPECT * heights
    axis = np.angle(np.exp(2j * angles) @ (lengths * is_elongated)) / 2
    axis += math.pi * (axis < -math.pi / 4)
    turns = (axis - angles) / (math.pi / 2)
    turns = np.where(is_elongated, 2 * (turns / 2).round(), turns.round())
    return rotate_quads(quads, turns.astype(np.intp))
