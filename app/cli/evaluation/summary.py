"""The metrics of an evaluation, in the form that `--json` prints."""

import math
import statistics
from collections import Counter
from collections.abc import Sequence
from typing import Any

from .grid import DecoderSetting
from .results import SampleResult
from .thresholds import RiskCoverageCurve, build_curves

MIN_SUSPECT_ODDS = 100  # the prediction's probability divided by the label's
_UNCERTAINTY_WEIGHT = 5  # further nats of log-odds required for each nat of the prediction's loss
_THRESHOLDS = (0.0, 1e-6, 1e-4, 1e-3, 0.01, 0.03, 0.1, 0.3, 0.5, 0.7, 0.8, 0.9, 0.95, 0.99, 0.999)
_TARGET_ERROR_RATES = (0.0, 0.005, 0.01, 0.02, 0.05, 0.1)
_GUIDE_ERROR_REASON = "The guide forbids the label."


def summarize_results(
    grid: Sequence[DecoderSetting], results: Sequence[SampleResult], error_rate: float
) -> dict[str, Any]:
    """Return each setting's metrics, the best setting, its threshold, and the samples to review."""
    settings = [
        _compute_metrics(setting, index, results, error_rate) for index, setting in enumerate(grid)
    ]
    best = min(settings, key=lambda metrics: (-metrics["accuracy"], metrics["cer"]))
    best_index = settings.index(best)
    candidates = [row for row in best["error_rates"] if row["target"] == error_rate]
    return {
        "lines": len(results),
        "best": best["name"],
        "error_rate": error_rate,
        "threshold": max(candidates, key=lambda row: row["accepted"], default=None),
        "settings": settings,
        "suspects": [
            {
                **_describe_sample(result, best_index),
                "loss": result.loss if result.loss < math.inf else None,
                "reason": get_suspect_reason(result, best_index),
            }
            for result in find_suspects(results, best_index)
        ],
        "unread": [
            {**_describe_sample(result, best_index), "quads": result.unread_regions}
            for result in results
            if result.unread_regions
        ],
    }


def find_suspects(results: Sequence[SampleResult], best_index: int) -> list[SampleResult]:
    """Return the samples whose label contradicts the model or the guide, least probable first."""

    def is_suspect(result: SampleResult) -> bool:
        if result.unread_regions:  # an incomplete prediction is no evidence against the label
            return False
        is_never_predicted = all(prediction.error_cause for prediction in result.predictions)
        # A model's errors grow with length and difficulty, and so does its prediction's loss.
        prediction_loss = result.loss - result.log_odds
        min_log_odds = math.log(MIN_SUSPECT_ODDS) + _UNCERTAINTY_WEIGHT * prediction_loss
        is_improbable = is_never_predicted and result.log_odds >= min_log_odds
        return is_improbable or get_suspect_reason(result, best_index) is not None

    return sorted(filter(is_suspect, results), key=lambda result: -result.log_odds)


def get_suspect_reason(result: SampleResult, best_index: int) -> str | None:
    """Return why the best setting cannot produce the label, or None if it can."""
    if result.predictions[best_index].error_cause == "guide":
        return _GUIDE_ERROR_REASON
    return result.infeasibility_reason


def get_best_index(summary: dict[str, Any]) -> int:
    """Return the grid index of the best setting."""
    return [metrics["name"] for metrics in summary["settings"]].index(summary["best"])


def _describe_sample(result: SampleResult, setting_index: int) -> dict[str, Any]:
    text = result.predictions[setting_index].text
    return {"file": result.sample.name, "label": result.sample.label, "text": text}


def _select_thresholds(
    curves: Sequence[RiskCoverageCurve], error_rate: float
) -> list[dict[str, Any]]:
    return [
        {"target": target, "score": curve.score_name, **row}
        for target in sorted({*_TARGET_ERROR_RATES, error_rate})
        for curve in curves
        if (row := curve.select_threshold(target))
    ]


def _compute_metrics(
    setting: DecoderSetting, index: int, results: Sequence[SampleResult], error_rate: float
) -> dict[str, Any]:
    predictions = [result.predictions[index] for result in results]
    cause_counts = Counter(prediction.error_cause for prediction in predictions)
    curves = build_curves(predictions)
    # By (greedy is correct, this setting is correct).
    transitions = Counter(
        (not result.predictions[0].error_cause, not result.predictions[index].error_cause)
        for result in results
    )
    character_count = sum(len(result.normalized_label) for result in results)
    word_count = sum(len(result.normalized_label.split()) for result in results)
    character_edit_count = sum(prediction.character_edit_count for prediction in predictions)
    word_edit_count = sum(prediction.word_edit_count for prediction in predictions)
    median_seconds = statistics.median(prediction.decode_seconds for prediction in predictions)
    return {
        "name": setting.name,
        "decoder": setting.options.matrix.decoder,
        "beam_width": setting.options.matrix.beam_width,
        "guides": setting.guides,
        "accuracy": cause_counts[None] / len(results),
        "cer": character_edit_count / max(character_count, 1),
        "wer": word_edit_count / max(word_count, 1),
        "top_n": setting.top_n,
        "top_n_accuracy": sum(prediction.is_in_top_n for prediction in predictions) / len(results),
        "decode_ms": 1e3 * median_seconds,
        "fixed": transitions[False, True],
        "broken": transitions[True, False],
        "unmatched": sum(prediction.text is None for prediction in predictions),
        "search_errors": cause_counts["search"],
        "model_errors": cause_counts["model"],
        "guide_errors": cause_counts["guide"],
        "thresholds": [curves[0].evaluate_threshold(threshold) for threshold in _THRESHOLDS],
        "error_rates": _select_thresholds(curves, error_rate),
    }
