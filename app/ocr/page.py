"""The path of a page: detect quads, orient them, group them into rows, and recognize the rows."""

from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain, islice, repeat

import numpy as np

from ..document.features import PageFeatures
from ..document.geometry import (
    Quads,
    compute_bounding_boxes,
    compute_bounding_quad,
    compute_quad_sizes,
    convert_to_pixel_boxes,
    transform_points,
)
from ..errors import check_limit
from ..imaging.connected_components import rasterize_boxes
from ..imaging.crop import Crop, convert_to_luma
from ..imaging.line_shape import is_dash
from ..runtime.context import RequestContext
from .detection.detector import Detection, TextDetector
from .layout.blocks import BlockKind
from .orientation import UPRIGHT
from .page_orientation import orient_page, select_row_orientation
from .page_tasks import PageTasks, orient_quads
from .recognition.cascade import Cascade, Stage, Task
from .recognition.emissions import LineEmissions, Row
from .recognition.policy import is_legible, may_be_glyph
from .recognition.recognizer import LineResult
from .text_layer.page_text import PageText
from .text_layer.rows import iter_rows

type _Batch = list[tuple[int, Quads]]  # the block index and the quads of each row

_MAX_ISOLATED_LENGTH_HEIGHTS = 1.5  # so short a quad is as likely a speck as a character
_DASHES = frozenset("-–—−")
_BATCH_LENGTH_HEIGHTS = 40  # bounds a batch's matrices, and leaves batches for all threads


def recognize_page(
    page: Crop, detector: TextDetector, cascade: Cascade, max_lines: int, context: RequestContext
) -> Iterator[Row]:
    """Return the rows in reading order. Each is recognized shortly before it is consumed."""
    (detection,) = detector.detect_lines([page.image], context)
    image, quads, rules, combs = detection
    context.record_stage_time("detect")
    check_limit(max_lines, len(quads), "pieces of text on a page", "max_lines")
    if not len(quads):
        return iter(())
    tasks = PageTasks(page._replace(image=image), cascade.primary_model.preprocessor, combs)
    blocks, cascade = orient_page(tasks, detection, cascade, context)
    rows = ((index, quads) for index, block in enumerate(blocks) for quads in block.rows)
    features = PageFeatures(transform_points(rules, page.transform))
    return (
        row._replace(is_in_table=blocks[row.block_index].kind is BlockKind.TABLE, features=features)
        for row in _recognize_rows(tasks, cascade, rows, context)
    )


def recognize_mixed_page(
    text: PageText,
    page: Crop,
    detection: Detection | None,
    cascade: Cascade,
    context: RequestContext,
    *,
    needs_emissions: bool,
) -> Iterator[Row]:
    """Return the rows of a text layer and of the `detection` of what it does not explain.

    `page` is read only where the layer has rejected phrases, whose quads need no detection.
    """
    phrases, quads, combs = text.phrases, np.empty((0, 4, 2)), np.empty((0, 4, 2))
    if detection:
        image, quads, rules, combs = detection
        boxes = np.add(compute_bounding_boxes(phrases.quads[phrases.is_rejected]), (-1, -1, 2, 2))
        for box in convert_to_pixel_boxes(boxes, image.size):
            image.paste(page.image.crop(box), box)
        page = page._replace(image=image)
        # Outside the graphics, the layer has the exact rules.
        is_unexplained = rasterize_boxes(text.unexplained, image.size[::-1])
        x, y = rules.mean(axis=1).clip(0, np.subtract(image.size, 1)).astype(int).T
        rules = rules[is_unexplained[y, x] > 0]
        page_rules = np.concatenate((text.features.rules, transform_points(rules, page.transform)))
        features = text.features._replace(rules=page_rules)
        text = text._replace(rules=np.concatenate((text.rules, rules)), features=features)
    tasks = PageTasks(page, cascade.primary_model.preprocessor, combs)
    if detection and len(quads):
        blocks, cascade = orient_page(tasks, detection, cascade, context)
        quads = np.concatenate([row for block in blocks for row in block.rows])
    return iter_rows(
        text,
        quads,
        lambda rows: _recognize_rows(tasks, cascade, zip(repeat(0), rows), context),
        needs_emissions=needs_emissions,
        has_visual_order_model=cascade.primary_model.visual_order,
    )


def _recognize_rows(
    tasks: PageTasks,
    cascade: Cascade,
    rows: Iterable[tuple[int, Quads]],
    context: RequestContext,
) -> Iterator[Row]:
    """Recognize `rows`, each given as its block index and its quads, lazily and in order."""
    recognize_batch = partial(_recognize_batch, tasks, cascade)
    return chain.from_iterable(context.map(recognize_batch, _batch_rows(rows)))


def _batch_rows(rows: Iterable[tuple[int, Quads]]) -> Iterator[_Batch]:
    batch: _Batch = []
    length_heights = 0.0
    for block_index, quads in rows:
        batch.append((block_index, quads))
        length_heights += np.divide(*compute_quad_sizes(quads)).sum()
        if length_heights >= _BATCH_LENGTH_HEIGHTS:
            yield batch
            batch, length_heights = [], 0.0
    if batch:
        yield batch


def _recognize_batch(
    tasks: PageTasks, cascade: Cascade, batch: _Batch, context: RequestContext
) -> list[Row]:
    """Run the stages up to the fast pass, turn the rows that need it, and then run the rest."""
    rows = [(quads, list(map(tasks.pop_task, quads))) for _, quads in batch]
    cascade.run_tasks([task for _, row_tasks in rows for task in row_tasks], context, Stage.FAST)
    oriented = [_orient_row(tasks, cascade, *row, context) for row in rows]
    pending = [task for _, row_tasks in oriented for task in row_tasks]
    results = iter(cascade.run_tasks(pending, context))
    context.observations.append(("crops", sum(len(quads) for quads, _ in rows)))
    return [
        _build_row(tasks.page, cascade, quads, list(islice(results, len(row_tasks))), block_index)
        for (block_index, _), (quads, row_tasks) in zip(batch, oriented, strict=True)
    ]


def _orient_row(
    tasks: PageTasks, cascade: Cascade, quads: Quads, row_tasks: list[Task], context: RequestContext
) -> tuple[Quads, list[Task]]:
    """Return the row's upright quads and their tasks. A mirrored row has no tasks."""
    lengths, heights = compute_quad_sizes(quads)
    index = int(lengths.argmax())
    if lengths[index] < _MAX_ISOLATED_LENGTH_HEIGHTS * heights[index]:
        return quads, row_tasks
    upright = row_tasks[index]
    orientation, probe = select_row_orientation(tasks, quads[index], upright, cascade, context)
    if orientation == UPRIGHT:
        return quads, row_tasks
    if orientation.is_mirrored:
        return quads, []
    quads = orient_quads(quads, orientation)
    turned = [probe if i == index else tasks.pop_task(quad) for i, quad in enumerate(quads)]
    return quads[::-1], turned[::-1]


def _build_row(
    page: Crop, cascade: Cascade, quads: Quads, results: list[LineResult], block_index: int
) -> Row:
    """Keep the legible `results`. Other quads are unread, unless they are specks."""
    lengths, heights = compute_quad_sizes(quads)
    is_isolated = lengths < _MAX_ISOLATED_LENGTH_HEIGHTS * heights
    lines, is_read, is_speck = [], np.zeros(len(quads), bool), np.zeros(len(quads), bool)
    for index, line in enumerate(results):
        if not isinstance(line, LineEmissions):
            continue
        is_read[index] = is_legible(line, cascade.config, is_isolated=is_isolated[index])
        if is_isolated[index] and not is_read[index]:
            if is_dash(np.asarray(convert_to_luma(line.crop.image))):
                is_read[index] = line.text in _DASHES  # a model cannot tell their lengths apart
            else:
                is_speck[index] = not may_be_glyph(line, cascade.config)
        if is_read[index]:
            lines.append(line)
    unread = [transform_points(quad, page.transform) for quad in quads[~is_read & ~is_speck]]
    bounds = compute_bounding_quad(quads[is_read] if lines else quads)
    return Row(lines, unread, transform_points(bounds, page.transform), block_index)
