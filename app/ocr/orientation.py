"""Selecting among candidate orientations of the same text, by how well each one reads."""

from collections.abc import Callable, Iterable, Sequence
from functools import cache
from typing import NamedTuple

from ..runtime.context import RequestContext
from .recognition.cascade import Cascade, Stage, Task
from .recognition.emissions import LineEmissions
from .recognition.policy import is_certain, is_legible


class Orientation(NamedTuple):
    """The text is rotated clockwise by `quarter_turns` x 90 degrees in its region."""

    quarter_turns: int
    is_mirrored: bool = False
    """As is the back of a sheet that shows through."""


UPRIGHT, UPSIDE_DOWN, MIRRORED = Orientation(0), Orientation(2), Orientation(0, True)


class Selection(NamedTuple):
    orientation: Orientation
    tasks: Sequence[Task]
    lines: list[LineEmissions]


def select_orientation(
    create_tasks: Callable[[Orientation], Sequence[Task]],
    alternatives: Sequence[Orientation],
    cascade: Cascade,
    context: RequestContext,
    *,
    has_bias: bool = True,
    last_stage: Stage = Stage.FAST,
) -> Selection:
    """Return the orientation with the highest score, less a bias unless it is `UPRIGHT`.

    `create_tasks` returns the same samples in each orientation. Upright is recognized first, and
    then the `alternatives` stage by stage up to `last_stage`, until the best one is certain.
    """
    get_tasks, config = cache(create_tasks), cascade.config
    probes = [(UPRIGHT, Stage.FAST), *((other, Stage.FIRST) for other in alternatives)]
    probes += [(other, last_stage) for other in alternatives if not other.is_mirrored]
    best, best_score = Selection(UPRIGHT, [], []), -1.0
    for orientation, stage in probes:
        lines = select_emissions(cascade.run_tasks(get_tasks(orientation), context, stage))
        score = compute_score(lines)
        if orientation != UPRIGHT:
            score -= has_bias * config.rotation_bias_characters
        is_eligible = orientation == UPRIGHT or any(is_legible(line, config) for line in lines)
        if is_eligible and score > best_score:
            best, best_score = Selection(orientation, get_tasks(orientation), lines), score
        if (has_bias or orientation != UPRIGHT) and are_certain(best.lines, cascade):
            break
    return best


def compute_score(lines: Iterable[LineEmissions]) -> float:
    """Sum the scores of `lines`, each by the model that read it better."""
    return sum(max(line.score, (line.first_stage or line).score) for line in lines)


def are_certain(lines: Sequence[LineEmissions], cascade: Cascade) -> bool:
    """Check whether most of `lines` read so well that no other candidate need be tried."""
    return 2 * sum(is_certain(line, cascade.config) for line in lines) > len(lines)


def select_emissions(results: Iterable[object]) -> list[LineEmissions]:
    """Return `results` without the oversized lines."""
    return [result for result in results if isinstance(result, LineEmissions)]
