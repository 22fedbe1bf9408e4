"""Orienting a page's quads: first all of them, then each block, and last a row that reads badly."""

import math
import unicodedata
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..document.geometry import (
    Quads,
    are_in_quads,
    compute_dominant_angle,
    compute_quad_angles,
    compute_quad_sizes,
    rotate_quads,
)
from ..runtime.context import RequestContext
from .detection.detector import Detection
from .layout.analysis import Block, analyze_layout
from .orientation import (
    MIRRORED,
    UPRIGHT,
    UPSIDE_DOWN,
    Orientation,
    are_certain,
    compute_score,
    select_emissions,
    select_orientation,
)
from .page_tasks import PageTasks, orient_quads
from .recognition.cascade import Cascade, Stage, Task
from .recognition.emissions import LineEmissions
from .recognition.model_info import UNKNOWN_GLYPH
from .recognition.policy import is_certain, is_legible, is_unsupported_script

_SIN_45 = math.sqrt(0.5)
_SAMPLE_COUNT = 3
_MAX_TRIED_SAMPLE_COUNT = 10
_SAMPLE_LENGTH_HEIGHTS = 8


class OrientedPage(NamedTuple):
    blocks: list[Block]
    cascade: Cascade
    """Adapted to the page's script and print."""


def orient_page(
    tasks: PageTasks, detection: Detection, cascade: Cascade, context: RequestContext
) -> OrientedPage:
    """Return the blocks of upright quads in reading order.

    The probes of an upright page are whole phrases, whose results `tasks` keeps for their rows.
    """
    _, quads, rules, combs = detection
    blocks = analyze_layout(quads, rules)
    context.record_stage_time("detect")
    phrases = np.concatenate([row for block in blocks for row in block.rows])
    angle = compute_dominant_angle(quads)
    is_parallel = abs(np.sin(compute_quad_angles(phrases) - angle)) < _SIN_45
    # The spaced digits of a comb field read about as well upside down.
    is_sample = is_parallel & ~are_in_quads(phrases.mean(axis=1), combs)
    phrases = phrases[is_sample] if is_sample.any() else phrases
    orientation, lines = _select_page_orientation(tasks, phrases, cascade, context)
    if orientation.is_mirrored:
        cascade, orientation = replace(cascade, is_illegible_page=True), UPRIGHT
    else:
        cascade = cascade.adapt_to_page(lines)
    right_to_left = _is_right_to_left(lines)
    if orientation != UPRIGHT or right_to_left:
        quads = rotate_quads(quads, orientation.quarter_turns)
        blocks = analyze_layout(quads, rules, right_to_left=right_to_left)
        angle = compute_dominant_angle(quads)

    def select_block_orientation(block: Block, context: RequestContext) -> int:
        (sample,) = _select_longest(np.concatenate(block.rows), 1)
        has_bias = abs(math.sin(compute_quad_angles(sample) - angle)) < _SIN_45
        if has_bias and (len(block.rows) == 1 or cascade.is_illegible_page):
            return 0  # the row is oriented when it is recognized

        def create_tasks(orientation: Orientation) -> list[Task]:
            return [tasks.get_task(orient_quads(sample, orientation))]

        selection = select_orientation(
            create_tasks, [UPSIDE_DOWN], cascade, context, has_bias=has_bias
        )
        return selection.orientation.quarter_turns

    turns = np.zeros(len(quads), np.intp)
    for block, turn in zip(blocks, context.map(select_block_orientation, blocks), strict=True):
        turns[block.indices] = turn
    if turns.any():
        blocks = analyze_layout(rotate_quads(quads, turns), rules, right_to_left=right_to_left)
    context.record_stage_time("detect")
    return OrientedPage(blocks, cascade)


def select_row_orientation(
    tasks: PageTasks, quad: Quads, upright: Task, cascade: Cascade, context: RequestContext
) -> tuple[Orientation, Task]:
    """Return a row's orientation and the task for its longest `quad` in that orientation."""

    def create_tasks(orientation: Orientation) -> list[Task]:
        is_upright = orientation == UPRIGHT
        return [upright if is_upright else tasks.pop_task(orient_quads(quad, orientation))]

    (line,) = cascade.run_tasks([upright], context, Stage.FAST)
    if not isinstance(line, LineEmissions) or not _needs_row_probes(line, cascade):
        return UPRIGHT, upright
    alternatives = UPSIDE_DOWN, MIRRORED
    selection = select_orientation(
        create_tasks, alternatives, cascade, context, last_stage=Stage.FIRST
    )
    return selection.orientation, selection.tasks[0]


def _needs_row_probes(line: LineEmissions, cascade: Cascade) -> bool:
    """Check whether other orientations of `line` are worth their passes."""
    if is_certain(line, cascade.config):
        return False
    if cascade.is_illegible_page:
        return not is_unsupported_script(line, cascade.config)
    has_cheap_probes = cascade.first_stage_model or line.model.has_unknown_glyph
    return bool(has_cheap_probes) or not is_legible(line, cascade.config)


def _select_page_orientation(
    tasks: PageTasks, phrases: Quads, cascade: Cascade, context: RequestContext
) -> tuple[Orientation, list[LineEmissions]]:
    """Return the orientation of the longest `phrases`, and samples of their text in it."""
    samples, whole_lines = _find_samples(tasks, phrases, cascade, context)
    lengths, heights = compute_quad_sizes(samples)
    is_horizontal = math.cos(compute_dominant_angle(samples)) > _SIN_45
    # A few characters on their side have the shape of one upright character.
    is_tall = bool((heights > lengths).all())
    certain_lines = [line for line in whole_lines if is_certain(line, cascade.config)]
    is_print = compute_score(certain_lines) >= cascade.config.min_printed_characters
    if is_horizontal and not is_tall and (is_print or are_certain(whole_lines, cascade)):
        return UPRIGHT, whole_lines
    fractions = np.minimum(_SAMPLE_LENGTH_HEIGHTS * heights / lengths, 1)[:, None, None]
    starts = samples + (1 - fractions) * (samples[:, [0, 0, 3, 3]] - samples)

    def create_tasks(orientation: Orientation) -> list[Task]:
        return list(map(tasks.get_task, orient_quads(starts, orientation)))

    if is_tall:
        alternatives = [Orientation(1), Orientation(3), UPSIDE_DOWN]
    else:
        alternatives = [UPSIDE_DOWN, MIRRORED, Orientation(2, is_mirrored=True)]
    orientation, _, lines = select_orientation(
        create_tasks, alternatives, cascade, context, has_bias=is_horizontal
    )
    return orientation, lines + certain_lines if orientation == UPRIGHT else lines


def _find_samples(
    tasks: PageTasks, phrases: Quads, cascade: Cascade, context: RequestContext
) -> tuple[Quads, list[LineEmissions]]:
    """Return the longest phrases that are no rules or rows of dots, and their first readings."""
    longest, samples, lines = _select_longest(phrases, _MAX_TRIED_SAMPLE_COUNT), [], []
    for quad in longest:
        results = cascade.run_tasks([tasks.get_task(quad)], context, Stage.FIRST)
        for line in select_emissions(results):
            text = line.text.replace(" ", "")
            if 2 * sum(c.isalnum() or c == UNKNOWN_GLYPH for c in text) > len(text):
                samples.append(quad)
                lines.append(line)
        if len(samples) == _SAMPLE_COUNT:
            break
    return np.array(samples) if samples else longest[:_SAMPLE_COUNT], lines


def _select_longest(quads: Quads, count: int) -> Quads:
    return quads[np.argsort(-compute_quad_sizes(quads)[0], kind="stable")[:count]]


def _is_right_to_left(lines: Sequence[LineEmissions]) -> bool:
    classes = [unicodedata.bidirectional(c) for line in lines for c in line.text]
    return classes.count("R") + classes.count("AL") > classes.count("L")
