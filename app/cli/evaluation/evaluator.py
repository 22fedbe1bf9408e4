"""Evaluation of one labeled sample under every setting of the grid."""

import math
from collections.abc import Sequence
from functools import cache, lru_cache
from typing import Any

from rapidfuzz.distance import Levenshtein

import ctc_core as ctc

from ...document.results import Document
from ...ocr.pipeline import ImageEmissions
from ...runtime.context import RequestContext
from ...service.images import ranks_alternatives
from ...service.lines import apply_unread_penalty
from ...service.options import DOCUMENT, LOSS, Options
from ...service.service import Input, Service
from ..common.input_files import get_file_operation
from ..common.local_service import read_input
from .dataset import LabeledSample
from .grid import DecoderSetting
from .results import ErrorCause, Prediction, SampleResult

_SCORE_TOLERANCE = 1e-9  # nats
_MAX_SINGLE_TEXT_LENGTH = 500  # characters; an image with a longer label is a document


def evaluate_sample(
    service: Service, grid: Sequence[DecoderSetting], sample: LabeledSample, context: RequestContext
) -> SampleResult:
    """Decode `sample` with each setting. Except for a document, settings share matrices."""
    data = read_input(sample.path)
    operation, base_options = grid[0].options.select_operation(
        sample.path, data, as_document=len(sample.label) > _MAX_SINGLE_TEXT_LENGTH
    )
    if operation is DOCUMENT:
        return _evaluate_document(service, grid, sample, data, context)
    source = _EmissionsSource(service, data, context)
    evaluators: dict[int, _EmissionsEvaluator] = {}

    def get_evaluator(emissions: Input) -> _EmissionsEvaluator:
        if id(emissions) not in evaluators:
            evaluators[id(emissions)] = _EmissionsEvaluator(
                service, sample, base_options, emissions
            )
        return evaluators[id(emissions)]

    predictions = []
    for setting in grid:
        options = _get_setting_options(setting, sample)
        evaluator = get_evaluator(source.get_emissions(options))
        predictions.append(evaluator.evaluate_setting(setting, options))
    emissions = source.get_emissions(base_options)
    evaluator = get_evaluator(emissions)
    if evaluator.loss == math.inf and isinstance(emissions, ImageEmissions) and emissions.escalate:
        # The label may be valid, with a character that only the primary model has.
        evaluator = get_evaluator(emissions.escalate(context))
        evaluator.evaluate_setting(grid[0], base_options)
    return evaluator.build_result(predictions)


def _get_setting_options(setting: DecoderSetting, sample: LabeledSample) -> Options:
    options = setting.options.get_file_options(sample.path)
    if sample.lexicon and "lexicon" in setting.guides:
        return options.model_copy(update={"lexicon": sample.lexicon})
    return options


class _EmissionsSource:
    """Provides the matrix that the server would decode for a setting, and computes each once."""

    def __init__(self, service: Service, data: Input, context: RequestContext) -> None:
        self._service, self._data, self._context = service, data, context
        self._emissions: dict[bool, ImageEmissions] = {}

    def get_emissions(self, options: Options) -> Input:
        if not isinstance(self._data, bytes):
            return self._data
        service, context = self._service, self._context
        has_cascade = not options.model and service.registry.first_stage_model is not None
        key = has_cascade and ranks_alternatives(options)
        if key not in self._emissions:
            emissions = service.compute_emissions(self._data, options, context, allow_cascade=True)
            escalate = emissions.escalate and cache(emissions.escalate)
            self._emissions[key] = emissions._replace(escalate=escalate)
        return service.select_emissions(self._emissions[key], options, context)


def _evaluate_document(
    service: Service,
    grid: Sequence[DecoderSetting],
    sample: LabeledSample,
    data: Input,
    context: RequestContext,
) -> SampleResult:
    """Recognize the document again for each setting.

    A document has no single matrix, so its label has no loss, and all errors are model errors.
    """
    base_options, predictions = grid[0].options.image, []
    model = service.registry.get_model(base_options.model)
    alphabet = ctc.get_merged_alphabet(model.alphabet, base_options)
    label = _normalize_text(alphabet, " ".join(sample.label.split()))
    for setting in grid:
        setting_context = RequestContext(context)
        setting_context.stage_times = []
        options = setting.options.build_document_options()
        document: Document = service.run(DOCUMENT, data, options, setting_context)
        confidence = math.prod(line.confidence for page in document.pages for line in page.lines)
        unread_regions = [quad for page in document.pages for quad in page.unread]
        text = _normalize_text(alphabet, " ".join(document.text.split()))
        predictions.append(
            Prediction(
                document.text,
                apply_unread_penalty(confidence, bool(unread_regions)),
                None,
                None if text == label else "model",
                text == label,
                *_count_edits(label, text),
                sum(seconds for stage, seconds in setting_context.stage_times if stage == "decode"),
            )
        )
    return SampleResult(
        sample, alphabet, label, math.nan, math.nan, None, predictions, unread_regions
    )


class _EmissionsEvaluator:
    """Evaluates a sample that has one matrix: a .npy file, or a model's output for an image."""

    def __init__(
        self, service: Service, sample: LabeledSample, base_options: Options, emissions: Input
    ) -> None:
        if isinstance(emissions, ImageEmissions):
            emissions = emissions._replace(escalate=None)  # every search uses this matrix
        self._service, self._sample, self._emissions = service, sample, emissions
        self.loss, self._infeasibility_reason = self._compute_label_loss(base_options)
        self._alphabet = self._get_alphabet(base_options)
        self._label = _normalize_text(self._alphabet, sample.label)
        self._best_unguided_log_prob = -math.inf

    def build_result(self, predictions: list[Prediction]) -> SampleResult:
        unread_regions = []
        if isinstance(emissions := self._emissions, ImageEmissions):
            unread_regions = list(map(emissions.round_quad, emissions.concatenated.unread))
        return SampleResult(
            self._sample,
            self._alphabet,
            self._label,
            self.loss,
            self.loss + self._best_unguided_log_prob,
            self._infeasibility_reason,
            predictions,
            unread_regions,
        )

    def evaluate_setting(self, setting: DecoderSetting, options: Options) -> Prediction:
        reading = self._decode_emissions(options, context := RequestContext())
        text = _normalize_text(self._alphabet, reading.text or "")
        is_correct = reading.text is not None and text == self._label
        if not setting.guides:
            score = _get_exact_score(reading)
            self._best_unguided_log_prob = max(self._best_unguided_log_prob, score)
        return Prediction(
            reading.text,
            reading.confidence or 0.0,
            reading.posterior,
            None if is_correct else self._classify_error(reading, options, bool(setting.guides)),
            is_correct or self._is_label_in_top_n(options, setting.top_n),
            *_count_edits(self._label, text),
            dict(context.stage_times)["decode"],
        )

    def _compute_label_loss(self, base_options: Options) -> tuple[float, str | None]:
        """Return the label's CTC loss in nats, and the reason if it is infinite."""
        # The loss is compared with exact texts, so the service's default for labels must not apply.
        update = {"label": self._sample.label, "lookalikes": bool(base_options.lookalikes)}
        options = base_options.model_copy(update=update)
        try:
            score = self._service.run(LOSS, self._emissions, options, RequestContext())
        except ctc.LabelError as error:
            return math.inf, str(error)
        if not score.feasible:
            return math.inf, f"The label has no alignment; it needs {score.frames_needed} frames."
        return score.loss, None

    def _get_alphabet(self, options: Options) -> ctc.Alphabet:
        """Return the alphabet with the merges of `options` applied."""
        if isinstance(self._emissions, ImageEmissions):
            return ctc.get_merged_alphabet(self._emissions.model.alphabet, options)
        if options.model:
            model = self._service.registry.get_model(options.model)
            return ctc.get_merged_alphabet(model.alphabet, options)
        alphabet = ctc.DecoderInput.from_matrix(self._emissions, options.alphabet, options).alphabet
        assert alphabet is not None  # without one, scoring the label would have failed
        return alphabet

    def _decode_emissions(
        self, options: Options, context: RequestContext, **overrides: Any
    ) -> ctc.Reading:
        if overrides:
            options = options.model_copy(update=overrides)
        operation = get_file_operation(self._sample.path)
        reading: ctc.Reading = self._service.run(operation, self._emissions, options, context)
        return reading

    def _is_label_in_top_n(self, options: Options, top_n: int) -> bool:
        """Run a separate search, so that the setting's own text and time equal the HTTP API's."""
        if top_n == 1:
            return False
        reading = self._decode_emissions(options, RequestContext(), n_best=top_n, details=False)
        texts = (hypothesis.text or "" for hypothesis in reading.hypotheses)
        return any(_normalize_text(self._alphabet, text) == self._label for text in texts)

    def _classify_error(
        self, reading: ctc.Reading, options: Options, is_guided: bool
    ) -> ErrorCause:
        """Return the cause of an incorrect `reading`.

        It is "guide" if a guide excludes the label, "search" if the label's exact score exceeds
        that of the search result, and otherwise "model".
        """
        if self.loss == math.inf:
            return "model"
        label_score = -self.loss
        if is_guided:
            entries = self._service.registry.resolve_names(options).lexicon
            if entries and self._label not in _normalize_texts(self._alphabet, frozenset(entries)):
                return "guide"
            # With the label as the only lexicon entry, the other guides score exactly that text.
            forced = self._decode_emissions(
                options, RequestContext(), lexicon=[self._sample.label], n_best=1, force=True
            )
            if not forced.matched:
                return "guide"
            label_score += forced.hypotheses[0].guide_score
        return "search" if label_score > _get_exact_score(reading) + _SCORE_TOLERANCE else "model"


def _count_edits(label: str, text: str) -> tuple[int, int]:
    """Return the Levenshtein distance in characters and in words."""
    return Levenshtein.distance(label, text), Levenshtein.distance(label.split(), text.split())


def _get_exact_score(reading: ctc.Reading) -> float:
    """Return the top hypothesis's log-probability plus its guide score, even if it is unmatched."""
    best = reading.hypotheses[0] if reading.hypotheses else None
    return -math.inf if best is None or best.log_prob is None else best.log_prob + best.guide_score


def _normalize_text(alphabet: ctc.Alphabet, text: str) -> str:
    """Apply the merges of `alphabet`, replace line breaks with spaces, and strip outer spaces."""
    return alphabet.canonicalize(" ".join(text.splitlines())).strip()


@lru_cache(8)
def _normalize_texts(alphabet: ctc.Alphabet, texts: frozenset[str]) -> frozenset[str]:
    return frozenset(_normalize_text(alphabet, text) for text in texts)
