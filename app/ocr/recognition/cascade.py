"""`Cascade`: up to three stages, each of which runs on the crops that the one before escalated.

1. The first-stage model, which is the built-in one, if the request leaves the model open.
2. The primary model's fast pass, on a narrower input.
3. The primary model's full pass.

Without the first stage, the decisions depend on the crop alone, so one image gives one matrix.
"""

from collections.abc import Iterable, Iterator, Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from enum import IntEnum

from ...imaging.crop import Crop
from ...runtime.context import RequestContext
from ..config import CONFIG, PipelineConfig
from . import policy
from .emissions import EscalationReason, LineEmissions, Row
from .preprocessing import OversizedLine
from .recognizer import LineResult, Recognizer


class Stage(IntEnum):
    FIRST = 0
    FAST = 1
    FULL = 2


@dataclass(slots=True, eq=False)
class Task:
    """A crop with its result from each stage so far. It never passes a stage twice."""

    crop: Crop
    fast_pass_only: bool = False
    results: dict[Stage, LineResult] = field(default_factory=dict)


@dataclass(frozen=True)
class Cascade:
    primary_model: Recognizer
    max_width: int
    """Of a line after resizing, in pixels."""
    first_stage_model: Recognizer | None = None
    ranks_alternatives: bool = True
    """Whether a guide or `n_best` may select among improbable texts."""
    is_printed_page: bool = False
    """Whether the first-stage model reads this page well."""
    is_illegible_page: bool = False
    """Whether no model reads this page, so that unknown glyphs are not worth escalating."""
    config: PipelineConfig = CONFIG

    def run_tasks(
        self, tasks: Sequence[Task], context: RequestContext, last_stage: Stage = Stage.FULL
    ) -> list[LineResult]:
        """Return each task's best result up to `last_stage`, or up to the next stage that exists.

        Each stage gets one batch: the escalated crops that have not passed it in an earlier call.
        """
        return self._run_stages(self._get_stages(last_stage), tasks, context, ())

    def recognize_line(self, crop: Crop, context: RequestContext) -> LineEmissions:
        """Recognize one crop. Raise `LimitExceededError` if it is wider than `max_width`."""
        return require_emissions(*self.run_tasks([Task(crop)], context))

    def escalate_rows(self, rows: Iterable[Row], context: RequestContext) -> Iterator[Row]:
        """Recognize again, with the primary model, the lines for which `can_escalate` is true."""
        return context.map(self._escalate_row, rows)

    def can_escalate(self, line: LineEmissions) -> bool:
        """Check whether the primary model has not seen `line`, and can write its text."""
        return (
            line.model is self.first_stage_model
            and not line.escalations
            and not policy.has_unwritable_text(line, self.primary_model, self.config)
        )

    def adapt_to_page(self, samples: Sequence[LineEmissions]) -> Cascade:
        """Return the cascade for a page whose longest lines are `samples`."""
        if samples and all(policy.is_unsupported_script(line, self.config) for line in samples):
            return replace(self, is_illegible_page=len(samples) > 1)
        if self.first_stage_model is None:
            return self
        letters = [c for line in samples for c in line.text if c.isalpha()]
        if 2 * sum(c in self.first_stage_model.alphabet.characters for c in letters) < len(letters):
            return replace(self, first_stage_model=None)
        score = sum((line.first_stage or line).score for line in samples)
        return replace(self, is_printed_page=score >= self.config.min_printed_characters)

    def _escalate_row(self, row: Row, context: RequestContext) -> Row:
        tasks = {
            line: Task(line.crop, results={Stage.FIRST: line})
            for line in row.lines
            if self.can_escalate(line)
        }
        stages, history = self._get_stages(Stage.FULL)[1:], (EscalationReason.REQUESTED,)
        results = self._run_stages(stages, list(tasks.values()), context, history)
        escalated = dict(zip(tasks, map(require_emissions, results), strict=True))
        return row._replace(lines=[escalated.get(line, line) for line in row.lines])

    def _get_stages(self, last_stage: Stage) -> list[Stage]:
        stages = [Stage.FIRST] if self.first_stage_model else []
        stages += [Stage.FAST, Stage.FULL] if self.primary_model.get_fast_backend else [Stage.FULL]
        return stages[: sum(stage < last_stage for stage in stages) + 1]

    def _run_stages(
        self,
        stages: list[Stage],
        tasks: Sequence[Task],
        context: RequestContext,
        history: tuple[EscalationReason, ...],
    ) -> list[LineResult]:
        pending, histories, results = tasks, dict.fromkeys(tasks, history), {}
        for stage in stages:
            self._run_stage(stage, [task for task in pending if stage not in task.results], context)
            escalated = []
            for task in pending:
                result = results[task] = self._select_result(task, stage, histories[task])
                if stage is not stages[-1] and (reason := self._review(task, stage, result)):
                    histories[task] += (reason,)
                    escalated.append(task)
            pending = escalated
        return [results[task] for task in tasks]

    def _run_stage(self, stage: Stage, tasks: list[Task], context: RequestContext) -> None:
        model = self.first_stage_model if stage is Stage.FIRST else self.primary_model
        if not (model and tasks):
            return
        crops = [task.crop for task in tasks]
        results = model.recognize_lines(
            crops, context, max_width=self.max_width, fast_pass=stage is Stage.FAST
        )
        context.observations.append((f"{stage.name.lower()}_passes", len(tasks)))
        for task, result in zip(tasks, results, strict=True):
            task.results[stage] = result

    def _select_result(
        self, task: Task, stage: Stage, history: tuple[EscalationReason, ...]
    ) -> LineResult:
        """Return the best of the task's results up to `stage`, with its history."""
        line = task.results[stage]
        first, fast = task.results.get(Stage.FIRST), task.results.get(Stage.FAST)
        if not history or isinstance(line, OversizedLine):
            return line
        if (
            stage is Stage.FULL
            and isinstance(fast, LineEmissions)
            and policy.prefer_fast_result(fast, line, self.config)
        ):
            line, history = fast, history[:-1]
        line.escalations = history
        if not isinstance(first, LineEmissions):
            return line
        line.first_stage = first
        if policy.prefer_first_stage(
            first,
            line,
            self.config,
            is_printed_page=self.is_printed_page,
            ranks_alternatives=self.ranks_alternatives,
        ):
            line = copy(first)
            line.escalations = history
        return line

    def _review(self, task: Task, stage: Stage, line: LineResult) -> EscalationReason | None:
        """Return why `line`, the best result after `stage`, needs the next stage, if it does."""
        if isinstance(line, OversizedLine):
            return EscalationReason.TOO_WIDE if stage is Stage.FIRST else None
        config = self.config
        if stage is Stage.FIRST:
            if policy.has_unwritable_text(line, self.primary_model, config) or (
                self.is_illegible_page and policy.is_unsupported_script(line, config)
            ):
                return None
            return policy.review_first_stage(line, self.is_printed_page, config)
        if task.fast_pass_only or line.model is not self.primary_model:
            return None
        if (
            line.first_stage
            and not self.ranks_alternatives
            and (
                policy.is_confirmed(line.first_stage, line, self.is_printed_page)
                or policy.is_unsupported_script(line, config)
            )
        ):
            return None
        return policy.review_fast_pass(line, self.ranks_alternatives, config)


def require_emissions(result: LineResult) -> LineEmissions:
    """Return `result`. Raise `LimitExceededError` if its crop was too wide."""
    if isinstance(result, OversizedLine):
        result.raise_error()
    return result
