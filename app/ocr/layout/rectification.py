"""Removing tilt and perspective, so that rows are horizontal and columns are vertical.

Under perspective, the rows meet in one vanishing point and the columns in another. Each family is
a `_Pencil`, fitted to measured slopes. Lengths are in median heights of a quad.
"""

import math
from typing import NamedTuple

import numpy as np

from ...document.box_groups import iter_overlapping_pairs, link_cheapest_pairs, link_rows
from ...document.geometry import (
    Boxes,
    Flags,
    Floats,
    Indices,
    Points,
    Quads,
    Segments,
    build_rotation_matrix,
    compute_dominant_angle,
    compute_quad_sizes,
)
from ...numeric import compute_quantile
from .rules import Rules

# The standard deviation of one end of a quad against the other falls with the quad's length.
_QUAD_LENGTHS_HEIGHTS, _QUAD_END_ERRORS_HEIGHTS = (6, 16), (0.25, 0.1)
_MAX_RUN_GAP_HEIGHTS = 0.6  # between two words in a run
_EDGE_ERROR_HEIGHTS = 0.15  # likewise for the ends of a rule, or of a run of aligned edges
_SLOPE_PRIOR_DEVIATION = 0.1
_MAX_SLOPE = 0.3
_MAX_EDGE_STEP_HEIGHTS = 3.5  # between two lines in a run of aligned edges
_MIN_RUN_POINT_COUNT = 4
_ROW_TOLERANCE_HEIGHTS = 0.5
_MIN_LONG_QUAD_HEIGHTS = 9
_ROW_COST_NATS = 4.0
_REFINED_CANDIDATE_COUNT = 12
_SEARCH_RADIUS_DEVIATIONS = 3.0
_SEARCH_STEP_HEIGHTS = 0.2
_MAX_SEARCH_STEP_COUNT = 14  # on each side of the estimate, for each of the two parameters
_MAX_SEARCH_POINT_COUNT = 400


class _Pencil(NamedTuple):
    """The lines y = t + (slope + convergence * t) * x, for all t."""

    slope: float | Floats
    convergence: float | Floats

    def project(self, x: Floats, y: Floats) -> Floats:
        """Return t, the y at which the line through each point meets the y axis."""
        return np.asarray((y - self.slope * x) / np.maximum(1 + self.convergence * x, 0.25))


class PageFrame(NamedTuple):
    """The coordinates in which the text of one direction is upright."""

    origin: Points
    transform: Floats
    """[2, 2]: the rotation and the scale, which precede the pencils."""
    rows: _Pencil = _Pencil(0, 0)
    columns: _Pencil = _Pencil(0, 0)

    def project_points(self, points: Points) -> Points:
        x, y = np.moveaxis((points - self.origin) @ self.transform, -1, 0)
        return np.stack((self.columns.project(y, x), self.rows.project(x, y)), axis=-1)

    def restore_points(self, points: Points) -> Points:
        """Invert `project_points`."""
        u, v = np.moveaxis(points, -1, 0)
        row_slopes = self.rows.slope + self.rows.convergence * v
        column_slopes = self.columns.slope + self.columns.convergence * u
        x = (u + column_slopes * v) / (1 - row_slopes * column_slopes)
        upright = np.stack((x, v + row_slopes * x), axis=-1)
        return np.asarray(upright @ np.linalg.inv(self.transform) + self.origin)

    def project_quads(self, quads: Quads) -> Boxes:
        """Return a box with the center and the size of each quad, whatever its own tilt."""
        quads = (quads - self.origin) @ self.transform
        axes, (lengths, heights) = _compute_axes(quads), compute_quad_sizes(quads)
        x, y = (axes[:, 0] + axes[:, 1]).T / 2
        radii = np.outer((-0.5, 0.5), heights.clip(1e-3))
        top, bottom = self.rows.project(x, y + radii)
        left_y, right_y = axes[..., 1].T
        left = self.columns.project(left_y, x - lengths / 2)
        right = self.columns.project(right_y, x + lengths / 2)
        return np.column_stack((left, top, np.maximum(left, right), bottom))

    def project_rules(self, segments: Segments) -> Rules:
        return Rules.from_segments(self.project_points(segments))


def fit_rotation(quads: Quads) -> PageFrame:
    """Fit a frame without perspective to quads of one direction."""
    unit = max(compute_quantile(compute_quad_sizes(quads)[1], 0.5), 1e-6)
    origin = (quads.min(axis=(0, 1)) + quads.max(axis=(0, 1))) / 2
    return PageFrame(origin, build_rotation_matrix(compute_dominant_angle(quads)) / unit)


def fit_page_frame(quads: Quads, segments: Segments) -> PageFrame:
    """Fit a frame with perspective to quads of one direction and to the rules `segments`."""
    origin, transform, *_ = fit_rotation(quads)
    quads, segments = (quads - origin) @ transform, (segments - origin) @ transform
    lengths, heights = compute_quad_sizes(quads)
    heights = heights.clip(1e-3)
    x, y = quads.mean(axis=1).T
    half_width, half_height = abs(quads).max(axis=(0, 1)).clip(1).tolist()

    axes = _compute_axes(quads)
    lefts, rights = x - lengths / 2, x + lengths / 2
    boxes = np.column_stack((lefts, y - heights / 2, rights, y + heights / 2))
    baselines = np.vstack((_find_word_runs(boxes), segments))
    errors = heights * np.interp(lengths / heights, _QUAD_LENGTHS_HEIGHTS, _QUAD_END_ERRORS_HEIGHTS)
    errors = np.append(errors, np.full(len(baselines), _EDGE_ERROR_HEIGHTS))
    rows = _align_rows(
        *_fit_pencil(np.vstack((axes, baselines)), errors, half_height),
        x,
        y,
        lengths > _MIN_LONG_QUAD_HEIGHTS,
    )

    left_y, right_y = axes[..., 1].T
    edges = np.vstack((_find_edge_runs(lefts, left_y), _find_edge_runs(rights, right_y), segments))
    columns, _ = _fit_pencil(edges[..., ::-1], np.full(len(edges), _EDGE_ERROR_HEIGHTS), half_width)
    return PageFrame(origin, transform, rows, columns)


def _compute_axes(quads: Quads) -> Segments:
    """Return the segment from the middle of each quad's left side to that of its right side."""
    return np.asarray((quads[:, :2] + quads[:, :1:-1]) / 2)


def _fit_pencil(segments: Segments, errors: Floats, half_height: float) -> tuple[_Pencil, Floats]:
    """Fit the nearly horizontal segments by robust regression. Return the covariance too.

    `errors` is the standard deviation of each segment's rise. The covariance is inflated, as a
    detector makes the same error on similar words.
    """
    runs, rises = (segments[:, 1] - segments[:, 0]).T
    is_used = abs(rises) < _MAX_SLOPE * abs(runs)
    slopes, deviations = rises[is_used] / runs[is_used], errors[is_used] / abs(runs[is_used])
    x, y = segments[is_used].mean(axis=1).T
    design = np.column_stack((np.ones(len(x)), y - slopes * x))
    prior = np.diag([1, half_height**2]) / _SLOPE_PRIOR_DEVIATION**2
    parameters = np.zeros(2)
    for annealing in (0.05, 0.02, 0.01, 0.005, 0, 0):
        weights = 1 / (deviations**2 + annealing**2 + (slopes - design @ parameters) ** 2)
        precision = design.T * weights @ design
        parameters = np.linalg.solve(precision + prior, design.T * weights @ slopes)
    covariance = np.linalg.inv(precision / math.sqrt(max(len(x), 1)) + prior)
    return _Pencil(*parameters.tolist()), covariance


def _align_rows(
    estimate: _Pencil, covariance: Floats, x: Floats, y: Floats, is_long: Flags
) -> _Pencil:
    """Return the pencil near `estimate` that puts the centers (x, y) on the fewest rows.

    Short quads give their slope too roughly to bridge a wide gap, but their positions are exact.
    Nothing is gained by aligning two long quads, which may be lines of independent columns.
    """
    quarters = np.array_split(np.lexsort((x, y)), 4)  # whole rows, from all over the page
    selected = np.hstack([quarter[: _MAX_SEARCH_POINT_COUNT // 4] for quarter in quarters])
    x, y = x[selected], y[selected]
    basis = np.linalg.cholesky(covariance) * _SEARCH_RADIUS_DEVIATIONS
    max_shifts = np.ptp(x) * abs(basis[0] + np.outer((y.min(), y.max()), basis[1])).max(axis=0)
    step_counts = (max_shifts / _SEARCH_STEP_HEIGHTS).clip(0, _MAX_SEARCH_STEP_COUNT).astype(int)

    def build_pencils(offsets: Floats) -> _Pencil:
        return _Pencil(*(np.array(estimate) + offsets @ basis.T).T[..., None])

    def select_best(offsets: Floats, count: int) -> Floats:
        projections = build_pencils(offsets).project(x, y)
        row_counts = _count_rows(projections) - _count_rows(projections[:, is_long[selected]])
        prior_costs = ((_SEARCH_RADIUS_DEVIATIONS * offsets) ** 2).sum(axis=1) / 2
        return offsets[np.argsort(_ROW_COST_NATS * row_counts + prior_costs)[:count]]

    # A solution that is off by one row is nearly as good, so several are refined and compared.
    step = 1 / step_counts.clip(1)
    candidates = select_best(_build_grid(step_counts) * step, _REFINED_CANDIDATE_COUNT)
    refined = candidates[:, None] + _build_grid(2 * step_counts.clip(0, 1)) * step / 5
    return build_pencils(select_best(refined.reshape(-1, 2), 1)[0])


def _build_grid(radii: Indices) -> Floats:
    """Return the [N, 2] integer points within `radii` of the origin along each axis."""
    return np.reshape(np.meshgrid(*(np.arange(-r, r + 1.0) for r in radii)), (2, -1)).T


def _count_rows(projections: Floats) -> Floats:
    """Count the clusters along the last axis. The spread within one counts as a fraction."""
    gaps = np.diff(np.sort(projections)) / _ROW_TOLERANCE_HEIGHTS
    return np.asarray(np.minimum(gaps, 1).sum(axis=-1))


def _find_edge_runs(x: Floats, y: Floats) -> Segments:
    """Return a segment through each straight run of points that lie one below the other."""
    links = []
    windows = np.column_stack((x, y, x, y)) + _MAX_EDGE_STEP_HEIGHTS * np.array(
        (0, 0, _MAX_SLOPE, 1)
    )
    for a, b in iter_overlapping_pairs(windows):
        distances, shifts = abs(y[a] - y[b]), abs(x[a] - x[b])
        is_aligned = (distances > 0.5) & (shifts < _MAX_SLOPE * distances)
        pairs = np.where(y[a] < y[b], (a, b), (b, a))
        links.append(np.vstack((distances + shifts, pairs))[:, is_aligned])
    return _fit_runs(y, x, link_cheapest_pairs(np.hstack(links), len(x)))[..., ::-1]


def _find_word_runs(boxes: Boxes) -> Segments:
    """Return a segment through each straight run of boxes that follow each other in a line."""
    x, y = (boxes[:, :2] + boxes[:, 2:]).T / 2
    return _fit_runs(x, y, link_rows(boxes, _MAX_RUN_GAP_HEIGHTS, 1.5))


def _fit_runs(x: Floats, y: Floats, runs: list[list[int]]) -> Segments:
    """Regress y on x for each list of indices, and return the lines that fit well."""
    segments = []
    for run in runs:
        if len(run) >= _MIN_RUN_POINT_COUNT:
            center = np.array((x[run].mean(), y[run].mean()))
            dx, dy = x[run] - center[0], y[run] - center[1]
            slope = dx @ dy / (dx @ dx)
            if (dy - slope * dx).std() < _EDGE_ERROR_HEIGHTS:
                segments.append(center + np.outer(dx[[0, -1]], (1, slope)))
    return np.reshape(segments, (-1, 2, 2))
