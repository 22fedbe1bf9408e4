"""`Pipeline`: from an image to rows of emissions, and from rows to one matrix."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from PIL import Image

from ..document.geometry import Quads, compute_bounding_quad
from ..document.results import Quad
from ..errors import check_limit
from ..imaging.crop import Crop
from ..inference.backend import Tensor
from ..runtime.context import RequestContext
from ..sources.text_layer import LayeredPage
from .recognition.cascade import Cascade
from .recognition.concatenation import ConcatenatedEmissions, collect_rows
from .recognition.emissions import Row, round_quad
from .recognition.merged_model import select_model
from .recognition.model_info import ModelInfo
from .segmentation import recognize_as_line, recognize_line_or_page

if TYPE_CHECKING:
    from .detection.detector import TextDetector
    from .text_layer.verification import FontVerifier


class ImageEmissions(NamedTuple):
    """One model's output for an image, or for one row. It can be decoded many times."""

    model: ModelInfo
    concatenated: ConcatenatedEmissions
    image_size: tuple[int, int]
    escalate: Callable[[RequestContext], ImageEmissions] | None = None
    """Computes the primary model's emissions. None unless a line of the first stage allows it."""

    @property
    def matrix(self) -> Tensor:
        return self.concatenated.matrix

    def round_quad(self, quad: Quads) -> Quad:
        return round_quad(quad, self.image_size)


@dataclass(frozen=True)
class Pipeline:
    cascade: Cascade
    get_detector: Callable[[], TextDetector]
    """Called only for a page, so that a single line loads neither a detector nor OpenCV."""
    max_lines: int
    max_matrix_cells: int

    def recognize_rows(self, crop: Crop, layout: str, context: RequestContext) -> Iterable[Row]:
        """Return the rows in reading order. `layout` is "line", "page" or "auto"."""

        def recognize_as_page(page: Crop) -> Iterator[Row]:
            from .page import recognize_page

            context.record_stage_time("preprocess")
            detector = self.get_detector()
            return recognize_page(page, detector, self.cascade, self.max_lines, context)

        if layout == "line":
            return [recognize_as_line(crop, self.cascade, context)]
        if layout == "page":
            return recognize_as_page(crop)
        return recognize_line_or_page(crop, self.cascade, recognize_as_page, context)

    def read_layered_page(
        self,
        page: LayeredPage,
        crop_region: Callable[[Image.Image], Crop],
        layout: str,
        verifier: FontVerifier,
        context: RequestContext,
        *,
        needs_emissions: bool,
    ) -> tuple[Iterable[Row], Image.Image]:
        """Like `recognize_rows`, but take a PDF page's own text where `verifier` accepts it.

        Also return the page's image, which is only certain to show what was detected.
        """
        from .page import recognize_mixed_page
        from .text_layer.page_text import read_page_text

        region, detection = crop_region(image := page.create_blank()), None
        text = read_page_text(page, region, verifier, self.cascade, context)
        if not text or text.phrases.is_rejected.any():
            region = crop_region(image := page.render(()))
        if not text:
            return self.recognize_rows(region, layout, context), image
        quad_count = len(text.phrases.quads)
        if len(text.unexplained):
            residual = crop_region(image := page.render(page.layer.object_indices))
            context.record_stage_time("preprocess")
            (detection,) = self.get_detector().detect_lines([residual.image], context)
            context.record_stage_time("detect")
            quad_count += len(detection.quads)
        check_limit(self.max_lines, quad_count, "pieces of text on a page", "max_lines")
        needs_emissions |= layout == "line"
        rows = recognize_mixed_page(
            text, region, detection, self.cascade, context, needs_emissions=needs_emissions
        )
        return [self._join_rows(rows)] if layout == "line" else rows, image

    def concatenate_rows(
        self,
        rows: Iterable[Row],
        image_size: tuple[int, int],
        context: RequestContext,
        min_character_count: int = 1,
    ) -> ImageEmissions:
        """Concatenate the emissions of `rows`. Lines of two models get a merged alphabet.

        The primary model first recognizes every line that it can write if it read one of several
        rows, as its matrices are the shorter, or if there are under `min_character_count`
        characters.
        """
        cascade, first_stage_model = self.cascade, self.cascade.first_stage_model

        def build_emissions(model: ModelInfo | None, rows: Iterable[Row]) -> ImageEmissions:
            model = model or cascade.primary_model
            concatenated = ConcatenatedEmissions(model, rows, self.max_matrix_cells)
            return ImageEmissions(model, concatenated, image_size)

        remaining, consumed = iter(rows), list[Row]()
        if first_stage_model is None:
            consumed += islice(remaining, 1)  # a text layer's rows come one at a time
            return build_emissions(select_model(consumed), chain(_drain(consumed), remaining))

        def escalate(context: RequestContext) -> ImageEmissions:
            escalated = cascade.escalate_rows(chain(consumed, remaining), context)
            collected = collect_rows(escalated, cascade.primary_model, self.max_matrix_cells)
            return build_emissions(select_model(collected), _drain(collected))

        has_primary_line = False
        for row in remaining:
            consumed.append(row)
            has_primary_line |= any(line.model is cascade.primary_model for line in row.lines)
            if has_primary_line and len(consumed) > 1:
                return escalate(context)
        lines = [line for row in consumed for line in row.lines]
        if not any(map(cascade.can_escalate, lines)):
            return build_emissions(select_model(consumed), consumed)
        if sum(len(line.text) for line in lines) < min_character_count:
            return escalate(context)
        return build_emissions(select_model(consumed), consumed)._replace(escalate=escalate)

    def _join_rows(self, rows: Iterable[Row]) -> Row:
        collected = collect_rows(rows, self.cascade.primary_model, self.max_matrix_cells)
        lines = [line for row in collected for line in row.lines]
        unread = [quad for row in collected for quad in row.unread]
        quad = compute_bounding_quad(np.array([row.quad for row in collected]))
        return Row(lines, unread, quad, features=collected[0].features)


def _drain[Item](items: list[Item]) -> Iterator[Item]:
    """Yield and remove each item, so that its matrices can be freed."""
    items.reverse()
    while items:
        yield items.pop()
