"""Coordinate descent on the pipeline's word errors and time."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from typing import Any, NamedTuple, cast

import numpy as np

from app.imaging.crop import Crop
from app.ocr.config import PipelineConfig
from app.ocr.pipeline import Pipeline
from app.ocr.recognition.cascade import Cascade
from app.runtime.context import RequestContext
from training.alphabet import encode_label
from training.thresholds.cache import ResultCache
from training.thresholds.samples import Sample

MILLISECONDS_PER_ERROR = 400  # the time that it is worth to avoid one missing or spurious word
# A single line may be a photograph, for which the generator flatters the model that it trained. So
# there, an error of the cascade that the primary model alone does not make counts this much more.
REGRESSION_WEIGHT = 2
MIN_STANDARD_ERRORS = 1.0  # by which a step must lower the loss, so that noise moves no threshold

# The values to try for each threshold. The descent starts at the middle one.
GRIDS: dict[str, Sequence[float]] = {
    "accept_probability": (0.7, 0.8, 0.9, 0.95, 0.98),
    "printed_accept_probability": (0.1, 0.25, 0.5, 0.7, 0.85),
    "min_printed_characters": (10, 15, 20, 25, 35),
    "max_unknown_probability": (3e-4, 1e-3, 3e-3, 0.01, 0.03),
    "max_unknown_probability_isolated": (1e-7, 1e-6, 1e-5, 1e-4, 1e-3),
    "unknown_override_token_probability": (0.7, 0.8, 0.9, 0.95, 0.98),
    "min_alternative_ratio": (0.005, 0.01, 0.02, 0.05, 0.1),
    "min_agreement_ratio": (0.5, 0.6, 0.7, 0.8, 0.9),
    "fast_pass_reject_probability": (0.01, 0.03, 0.1, 0.2, 0.4),
    "max_tokens_per_frame": (0.5, 0.6, 0.66, 0.75, 0.85),
    "legible_token_probability": (0.4, 0.5, 0.6, 0.7, 0.8),
    "isolated_symbol_probability": (0.6, 0.7, 0.8, 0.9, 0.95),
    "upright_token_probability": (0.5, 0.6, 0.7, 0.8, 0.9),
    "certain_token_probability": (0.85, 0.9, 0.95, 0.97, 0.99),
    "rotation_bias_characters": (1, 1.5, 2, 2.5, 3),
    "region_bias_characters": (0.1, 0.25, 0.5, 1, 1.5),
}


class Outcome(NamedTuple):
    error_count: int
    milliseconds: float
    used_names: set[str]
    """The thresholds that were consulted. No other can change this outcome."""


class _RecordingConfig:
    def __init__(self, config: PipelineConfig) -> None:
        self._values, self.used_names = asdict(config), set[str]()

    def __getattr__(self, name: str) -> Any:
        self.used_names.add(name)
        return self._values[name]


def run_sample(
    pipeline: Pipeline, cache: ResultCache, config: PipelineConfig, sample: Sample
) -> Outcome:
    """Recognize `sample` under `layout=auto`, and count its missing and its spurious words."""
    recorder, cache.milliseconds = _RecordingConfig(config), 0.0
    cascade = replace(pipeline.cascade, config=cast(PipelineConfig, recorder))
    rows = replace(pipeline, cascade=cascade).recognize_rows(
        Crop(sample.image), "auto", RequestContext()
    )
    actual = _count_words(" ".join(line.text for row in rows for line in row.lines))
    expected = _count_words(sample.label)
    error_count = (actual - expected).total() + (expected - actual).total()
    return Outcome(error_count, cache.milliseconds, recorder.used_names)


def fit_config(
    pipeline: Pipeline, cache: ResultCache, samples: Sequence[Sample], round_count: int
) -> Iterator[tuple[PipelineConfig, list[Outcome]]]:
    """Yield the initial config and each better one, with its outcomes."""
    config = PipelineConfig(**{name: grid[len(grid) // 2] for name, grid in GRIDS.items()})
    cascade = pipeline.cascade
    assert cascade.first_stage_model
    primary_only, first_stage_only = (
        replace(pipeline, cascade=Cascade(model, cascade.max_width))
        for model in (cascade.primary_model, cascade.first_stage_model)
    )
    # The thresholds also apply to a request that names either model.
    cases = [(pipeline, sample) for sample in samples]
    cases += [(primary_only, sample) for sample in samples[::3]]
    cases += [(first_stage_only, sample) for sample in samples[1::3]]
    reference_errors = np.full(len(cases), np.inf)
    for index, sample in enumerate(samples):
        if not sample.is_page:
            reference_errors[index] = run_sample(primary_only, cache, config, sample).error_count

    def compute_losses(outcomes: list[Outcome]) -> Any:
        errors, milliseconds = np.array([outcome[:2] for outcome in outcomes]).T
        regressions = np.maximum(errors - reference_errors, 0)
        return errors + REGRESSION_WEIGHT * regressions + milliseconds / MILLISECONDS_PER_ERROR

    outcomes = [run_sample(variant, cache, config, sample) for variant, sample in cases]
    yield config, outcomes
    for name in [*GRIDS] * round_count:
        index = GRIDS[name].index(getattr(config, name))
        for value in GRIDS[name][max(index - 1, 0) : index + 2]:
            if value == GRIDS[name][index]:
                continue
            trial_config = replace(config, **{name: value})
            trial_outcomes = [
                run_sample(variant, cache, trial_config, sample) if name in old.used_names else old
                for (variant, sample), old in zip(cases, outcomes, strict=True)
            ]
            gains = compute_losses(outcomes) - compute_losses(trial_outcomes)
            if gains.sum() > MIN_STANDARD_ERRORS * np.sqrt(np.square(gains).sum()):
                config, outcomes = trial_config, trial_outcomes
                yield config, outcomes
                break


def _count_words(text: str) -> Counter[tuple[int, ...]]:
    return Counter(tuple(encode_label(word)) for word in text.split())
