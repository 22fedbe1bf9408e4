"""Recognizing an image as one line, and for `layout=auto` selecting between line and page."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain

import numpy as np

from ..imaging.crop import Crop, convert_to_luma
from ..imaging.line_shape import find_border_interior, has_strokes, is_single_line
from ..runtime.context import RequestContext
from .config import PipelineConfig
from .orientation import UPRIGHT, UPSIDE_DOWN, Orientation, compute_score, select_orientation
from .recognition.cascade import Cascade, Stage, Task, require_emissions
from .recognition.emissions import LineEmissions, Row, count_alphanumerics
from .recognition.policy import is_certain, is_legible, is_unsupported_script

type RecognizePage = Callable[[Crop], Iterator[Row]]

_MAX_LINE_HEIGHT_PIXELS = 400  # a higher image is recognized as a page first
_MAX_LINE_ROW_COUNT = 3  # the line, and fragments of the lines above and below it


def recognize_as_line(crop: Crop, cascade: Cascade, context: RequestContext) -> Row:
    """Recognize `crop` as one upright line. It is also unread if the result does not explain it."""
    line, config = cascade.recognize_line(crop, context), cascade.config
    context.observations.append(("crops", 1))
    if is_legible(line, config) and line.score > 1:
        return _build_line_row(line, is_unread=False)
    gray = np.asarray(convert_to_luma(crop.image))
    if line.has_known_glyph and not is_unsupported_script(line, config):
        is_unread = not is_certain(line, config) and not is_single_line(
            gray, line.frame_map.placement.region
        )
        return _build_line_row(line, is_unread=is_unread and bool(line.score or len(line.text) > 1))
    if box := find_border_interior(gray):
        gray = gray[box[1] : box[3], box[0] : box[2]]
    return _build_line_row(line, is_unread=has_strokes(gray))


def recognize_line_or_page(
    crop: Crop, cascade: Cascade, recognize_page: RecognizePage, context: RequestContext
) -> Iterable[Row]:
    """Return the rows of the candidate with the highest score.

    The candidates are the whole image, upright and upside down, and the quads of a page. Later ones
    are not tried if the image has the shape of one line and reads well.
    """
    if crop.image.height > _MAX_LINE_HEIGHT_PIXELS:
        return _select_page_or_line(recognize_page(crop), Task(crop), cascade, context)
    gray, config = np.asarray(convert_to_luma(crop.image)), cascade.config
    if box := find_border_interior(gray):
        crop, gray = crop.crop_box(box), gray[box[1] : box[3], box[0] : box[2]]
    upright = Task(crop)
    line = require_emissions(*cascade.run_tasks([upright], context, Stage.FAST))
    if is_single_line(gray, line.frame_map.placement.region):

        def create_tasks(orientation: Orientation) -> list[Task]:
            return [upright if orientation == UPRIGHT else Task(crop.rotate_180())]

        selection = select_orientation(create_tasks, [UPSIDE_DOWN], cascade, context)
        line = require_emissions(*cascade.run_tasks(selection.tasks, context))
        if is_certain(line, config) or (
            line.score
            and is_legible(line, config)
            and line.mean_token_probability > config.upright_token_probability
        ):
            context.observations.append(("crops", 1))
            return [_build_line_row(line, is_unread=False)]
    return _select_page_or_line(recognize_page(crop), upright, cascade, context)


def _select_page_or_line(
    page_rows: Iterator[Row], whole: Task, cascade: Cascade, context: RequestContext
) -> Iterable[Row]:
    """Select one result. A page's matrices are large, so only the rows that decide are held."""
    rows, config = [], cascade.config
    for row in page_rows:
        if row.lines or row.unread:
            rows.append(row)
        certain_count = sum(any(is_certain(line, config) for line in r.lines) for r in rows)
        if len(rows) > _MAX_LINE_ROW_COUNT or certain_count > 1:
            return chain(rows, page_rows)
    (line,) = cascade.run_tasks([whole], context)
    if not isinstance(line, LineEmissions) or not _prefer_line(line, rows, config):
        return rows
    context.observations.append(("crops", 1))
    row = _build_line_row(line, is_unread=False)
    # One line explains one row, and only if it has a reading.
    is_explained = len(rows) <= 1 and line.has_known_glyph
    if not is_explained or is_unsupported_script(line, config):
        row = row._replace(unread=[quad for other in rows for quad in other.unread])
        if not rows and line.text:
            row = _build_line_row(line, is_unread=True)
    return [row]


def _prefer_line(line: LineEmissions, rows: list[Row], config: PipelineConfig) -> bool:
    """Check whether the whole image as one `line` is a better result than the page's `rows`."""
    page_lines = [page_line for row in rows for page_line in row.lines]
    if page_lines:
        bias = config.region_bias_characters if len(rows) == 1 else 0
        return not is_unsupported_script(line, config) and (
            line.score + bias >= compute_score(page_lines)
        )
    if is_legible(line, config, is_isolated=True):
        return True
    # An illegible line is still the best input for a guide, unless it is a page's or noise.
    _, top, _, bottom = line.frame_map.placement.region
    if bottom - top > _MAX_LINE_HEIGHT_PIXELS:
        return not (rows or line.text)
    return bool(rows) or not line.has_known_glyph or count_alphanumerics(line.text) > 1


def _build_line_row(line: LineEmissions, *, is_unread: bool) -> Row:
    quad = line.frame_map.quad
    return Row([line], [quad] if is_unread else [], quad)
