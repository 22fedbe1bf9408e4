"""Risk-coverage curves: the error rate among the predictions that reach a score threshold."""

import math
from collections.abc import Sequence
from decimal import ROUND_FLOOR, Context, Decimal
from itertools import groupby
from typing import Any, NamedTuple

from .results import Prediction

_SCORE_NAMES = ("confidence", "posterior")
_Z_SCORE = 1.645  # one-sided, 95%


class CurvePoint(NamedTuple):
    """The number of predictions that score at least `threshold`, and of the errors among them."""

    threshold: float
    accepted_count: int
    error_count: int

    @property
    def error_rate(self) -> float:
        return self.error_count / self.accepted_count


class RiskCoverageCurve:
    """Has one point for each distinct value of the field `score_name`, in descending order."""

    def __init__(self, predictions: Sequence[Prediction], score_name: str) -> None:
        scored = [
            (score, prediction.error_cause is not None)
            for prediction in predictions
            if prediction.text is not None
            and (score := getattr(prediction, score_name)) is not None
        ]
        self.score_name, self.sample_count = score_name, len(predictions)
        self.points = list[CurvePoint]()
        accepted_count = error_count = 0
        for threshold, ties in groupby(sorted(scored, reverse=True), key=lambda pair: pair[0]):
            errors = [is_error for _, is_error in ties]
            accepted_count += len(errors)
            error_count += sum(errors)
            self.points.append(CurvePoint(threshold, accepted_count, error_count))

    def evaluate_threshold(self, threshold: float) -> dict[str, Any]:
        """Return the accepted fraction, its error rate and that rate's upper bound."""
        points = (point for point in reversed(self.points) if point.threshold >= threshold)
        point = next(points, None)
        return {
            "threshold": threshold,
            "accepted": (point.accepted_count if point else 0) / self.sample_count,
            "error_rate": point.error_rate if point else None,
            "error_bound": _compute_wilson_bound(point) if point else None,
        }

    def select_threshold(self, max_error_rate: float) -> dict[str, Any] | None:
        """Evaluate the lowest threshold whose error rate is at most `max_error_rate`, if any."""
        indices = [
            index for index, point in enumerate(self.points) if point.error_rate <= max_error_rate
        ]
        if not indices:
            return None
        selected, *rejected = self.points[indices[-1] :]
        lower_bound = rejected[0].threshold if rejected else -1
        return self.evaluate_threshold(_round_down(selected.threshold, lower_bound))


def build_curves(predictions: Sequence[Prediction]) -> list[RiskCoverageCurve]:
    """Return the curve for `confidence`, and for `posterior` if a hard guide provides it."""
    confidence, posterior = (RiskCoverageCurve(predictions, name) for name in _SCORE_NAMES)
    return [confidence, posterior] if posterior.points else [confidence]


def _round_down(value: float, lower_bound: float) -> float:
    """Round `value` down to the fewest digits that keep it above `lower_bound`.

    The printed threshold then accepts exactly the same predictions as `value`.
    """
    candidates = (
        float(Context(digits, ROUND_FLOOR).plus(Decimal(value))) for digits in range(2, 17)
    )
    return next((rounded for rounded in candidates if rounded > lower_bound), value)


def _compute_wilson_bound(point: CurvePoint) -> float:
    """Return the upper limit of the Wilson score interval for the error rate."""
    margin = _Z_SCORE * math.sqrt(point.error_count * (1 - point.error_rate) + _Z_SCORE**2 / 4)
    return (point.error_count + _Z_SCORE**2 / 2 + margin) / (point.accepted_count + _Z_SCORE**2)
