"""The report's plots, as SVG. They contain no user-supplied text."""

import io
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from .results import SampleResult
from .summary import get_best_index
from .thresholds import RiskCoverageCurve, build_curves

_CAUSE_COLORS = {"search": "#e69f00", "model": "#0072b2", "guide": "#cc79a7"}
_SCORE_COLORS = {"confidence": "#0072b2", "posterior": "#d55e00"}
_MAX_CURVE_POINTS = 400


def plot_error_causes(settings: Sequence[dict[str, Any]]) -> bytes:
    """Plot a stacked bar of each setting's error counts."""
    axes, offsets = _create_axes(1.2 + 0.35 * len(settings)), np.zeros(len(settings))
    names = [metrics["name"] for metrics in settings]
    for cause, color in _CAUSE_COLORS.items():
        counts = [metrics[f"{cause}_errors"] for metrics in settings]
        axes.barh(names, counts, 0.6, offsets, color=color, label=cause)
        offsets = offsets + counts
    axes.invert_yaxis()
    axes.set(xlabel="incorrect lines", xlim=(0, max(1.05 * offsets.max(), 1)))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    return _render_svg(axes)


def plot_risk_coverage(summary: dict[str, Any], results: Sequence[SampleResult]) -> bytes:
    """Plot each setting's error rate against its accepted fraction.

    The best setting is drawn last, because the other curves often coincide with its own.
    """
    axes, best_index = _create_axes(3.4), get_best_index(summary)

    def draw_curve(curve: RiskCoverageCurve, **style: Any) -> None:
        points = curve.points[:: -(len(curve.points) // _MAX_CURVE_POINTS + 1)]
        coverages = [point.accepted_count / curve.sample_count for point in points]
        error_rates = [point.error_rate for point in points]
        axes.plot(coverages, error_rates, marker="." if len(points) < 30 else "", **style)

    other_indices = [index for index in range(len(summary["settings"])) if index != best_index]
    for index in other_indices:
        curve = RiskCoverageCurve([result.predictions[index] for result in results], "confidence")
        label = "other settings" if index == other_indices[0] else ""
        draw_curve(curve, color="#b5b5b5", linewidth=1, label=label)
    for curve in build_curves([result.predictions[best_index] for result in results]):
        name = curve.score_name
        draw_curve(curve, color=_SCORE_COLORS[name], linewidth=2.2, label=f"best, by {name}")
    axes.axhline(summary["error_rate"], color="black", linewidth=0.8, ls=":", label="target")
    if selected := summary["threshold"]:
        coordinates = selected["accepted"], selected["error_rate"]
        axes.plot(*coordinates, "ko", clip_on=False, label="threshold")
    axes.set(xlabel="accepted lines, by descending score", ylabel="error rate")
    axes.set(xlim=(0, 1.01), ylim=(0, max(axes.get_ylim()[1], 0.01)))
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(PercentFormatter(1))
    return _render_svg(axes)


def plot_loss_histogram(results: Sequence[SampleResult], setting_index: int) -> bytes:
    """Plot the finite label losses, split by whether that setting's prediction is correct."""
    correct_losses, incorrect_losses = list[float](), list[float]()
    for result in results:
        if result.loss < math.inf:
            is_error = result.predictions[setting_index].error_cause is not None
            (incorrect_losses if is_error else correct_losses).append(result.loss)
    axes = _create_axes(2.6)
    axes.hist(
        [correct_losses, incorrect_losses],
        bins=40,
        range=(0, max([1.0, *correct_losses, *incorrect_losses])),
        stacked=True,
        color=["#009e73", "#d55e00"],
        label=["correct", "incorrect"],
    )
    axes.set(xlabel="loss of the label, in nats", ylabel="lines")
    axes.yaxis.set_major_locator(MaxNLocator(integer=True))
    return _render_svg(axes)


def _create_axes(height_inches: float) -> Axes:
    axes = Figure(figsize=(9, height_inches), layout="constrained").subplots()
    axes.spines[["top", "right"]].set_visible(False)
    return axes


def _render_svg(axes: Axes) -> bytes:
    axes.legend(frameon=False, loc="upper left", bbox_to_anchor=(1, 1))
    buffer, figure = io.BytesIO(), axes.figure
    assert isinstance(figure, Figure)
    figure.savefig(buffer, format="svg")
    return buffer.getvalue()
