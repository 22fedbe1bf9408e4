"""The speedup chart of docs/performance.md."""

from pathlib import Path

from matplotlib import rc_context
from matplotlib.figure import Figure

from benchmarks.timing import Comparison

_FASTER_COLOR, _SLOWER_COLOR = "#2a7f62", "#b5543a"
_TICKS = (0.5, 1, 2, 5, 10, 20, 50)


def save_speedup_chart(results: dict[str, list[Comparison]], output_path: Path) -> None:
    """Draw a bar for each comparison in `results`, which is keyed by section name."""
    labels = [f"{section}: {row.name}" for section, rows in results.items() for row in rows]
    comparisons = [row for rows in results.values() for row in rows]
    speedups = [row.speedup for row in comparisons]
    figure = Figure(figsize=(10, 0.3 * len(comparisons) + 1), layout="constrained")
    axes = figure.subplots()
    colors = [_FASTER_COLOR if speedup >= 1 else _SLOWER_COLOR for speedup in speedups]
    axes.barh(labels, [speedup - 1 for speedup in speedups], left=1, color=colors)
    for index, row in enumerate(comparisons):
        annotation = f"{row.speedup:.1f}x {row.baseline_name}"
        axes.text(max(row.speedup, 1) * 1.05, index, annotation, va="center", size=8)
    axes.set(xscale="log", xlim=(0.3, max(speedups) * 4), xlabel="Speedup over the baseline")
    axes.set_xticks(_TICKS, map(str, _TICKS))
    axes.axvline(1, color="black", linewidth=0.8)
    axes.margins(y=0.01)
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    with rc_context({"svg.fonttype": "none"}):
        figure.savefig(output_path)
