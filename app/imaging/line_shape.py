"""Measurements on the crop of one line. They avoid OpenCV, whose import slows a command."""

import numpy as np

from ctc_core.results import Box

from ..document.geometry import Flags, Floats, Indices
from ..numeric import compute_quantile
from .crop import Pixels

_MIN_CONTRAST = 12  # levels between foreground and background
_MIN_STROKE_CONTRAST = 48
_MEDIAN_SAMPLE_COUNT = 4000
_MIN_MULTIROW_HEIGHT = 26  # pixels; a lower crop cannot hold a second row, a tilt or a border
_PROFILE_ROW_COUNT = 48
# Fractions of the height:
_MIN_BAND_FRACTION, _MAX_TILT_FRACTION = 0.36, 0.15
_EDGE_FRACTION = 0.3  # a valley this near an edge only separates a neighboring line's fragments
_MAX_VALLEY_RATIO = 0.4  # to the weaker of the two bands beside it


def find_foreground_bounds(pixels: Pixels) -> Box | None:
    """Return the box around all pixels that differ from the median in some channel."""
    pixels = np.atleast_3d(pixels)
    height, width, channel_count = pixels.shape
    samples = pixels.reshape(-1, channel_count)[:: (height * width // _MEDIAN_SAMPLE_COUNT) | 1]
    medians = np.sort(samples.T, kind="stable")[:, (len(samples) - 1) // 2].tolist()
    # One limit for each byte of a row, so that NumPy compares contiguous memory.
    lows = np.frombuffer(bytes(max(m - _MIN_CONTRAST, 0) for m in medians) * width, np.uint8)
    highs = np.frombuffer(bytes(min(m + _MIN_CONTRAST, 255) for m in medians) * width, np.uint8)
    mask = pixels.reshape(height, -1) - lows > highs - lows  # values below the range wrap around
    (rows,), (offsets,) = mask.any(axis=1).nonzero(), mask.any(axis=0).nonzero()
    if not len(rows):
        return None
    left, right = int(offsets[0]) // channel_count, int(offsets[-1]) // channel_count + 1
    return left, int(rows[0]), right, int(rows[-1]) + 1


def find_foreground_columns(gray: Pixels) -> Flags:
    """Flag the columns that differ from the median by a third of a typical stroke's contrast."""
    levels = gray.astype(np.int16)
    contrast = abs(levels - compute_quantile(levels[::2, ::4], 0.5)).max(axis=0)
    return np.asarray(contrast > 0.35 * compute_quantile(contrast, 0.9))


def measure_background_runs(is_foreground: Flags) -> Indices:
    """Return each column's distance from the last foreground column, or else from column 0."""
    columns = np.arange(len(is_foreground))
    return np.asarray(columns - np.maximum.accumulate(columns * is_foreground))


def has_strokes(gray: Pixels) -> bool:
    """Check for a contrast that remains when blocks of 2 x 2 pixels are averaged, unlike noise."""
    height, width = (size // 2 for size in gray.shape)
    blocks = gray[: 2 * height, : 2 * width].reshape(height, 2, width, 2)
    return bool(blocks.size and np.ptp(blocks.mean(axis=(1, 3))) > _MIN_STROKE_CONTRAST)


def is_dash(gray: Pixels) -> bool:
    """Check that the foreground is one solid, horizontal bar that ends inside the crop."""
    mask = abs(gray.astype(np.int16) - np.median(gray)) > max(
        np.ptp(gray) / 2, _MIN_STROKE_CONTRAST
    )
    (rows,), (columns,) = mask.any(axis=1).nonzero(), mask.any(axis=0).nonzero()
    if not len(rows) or columns[0] == 0 or columns[-1] == gray.shape[1] - 1:
        return False
    height, width = np.ptp(rows) + 1, np.ptp(columns) + 1
    is_bar = width > max(1.4 * height, len(gray) / 6) and mask.sum() > 0.8 * width * height
    return bool(is_bar and abs(rows.mean() / len(gray) - 0.5) < 0.25)


def count_strokes(gray: Pixels) -> float:
    """Count the strokes that the busiest row of pixels crosses."""
    is_light = gray > _compute_midrange(gray)
    return float(np.count_nonzero(is_light[:, 1:] != is_light[:, :-1], axis=1).max() / 2)


def find_border_interior(gray: Pixels) -> Box | None:
    """Return the box inside straight rules on at least three sides, as of a cell or a plate."""
    height, width = gray.shape
    if height < _MIN_MULTIROW_HEIGHT or width < 1.3 * height:  # one character may be a square
        return None
    sample, depth = np.ascontiguousarray(gray[:, :: width // 40 + 1]), height // 4
    threshold = _compute_midrange(sample)
    # The foreground is on the side of the threshold where the mean is not.
    mask = gray < threshold if sample.sum() > threshold * sample.size else gray > threshold
    top, bottom = (_measure_rule(rows[:depth], depth) for rows in (mask, mask[::-1]))
    if not (top or bottom):
        return None
    columns = mask[max(top, 2) : height - max(bottom, 2)].T
    left, right = (_measure_rule(rows[:depth], 0) for rows in (columns, columns[::-1]))
    if (top, bottom, left, right).count(0) > 1:
        return None
    return left, top, width - right, height - bottom


def is_single_line(gray: Pixels, region: Box) -> bool:
    """Check that vertical strokes fill one horizontal band, over much of the region's height."""
    left, top, right, bottom = region
    step = max((bottom - top) // _PROFILE_ROW_COUNT, 1)
    row_count, column_count = (bottom - top) // step, (right - left - 1) // step
    if bottom - top < _MIN_MULTIROW_HEIGHT or column_count < 4:
        return True
    segment_count = 2 * (column_count // (4 * row_count) + 1)
    column_count -= column_count % segment_count
    levels = gray[top::step, left::step][:row_count, : column_count + 1].astype(np.int16)
    # The horizontal gradient in each row of each segment, above the segment's noise.
    gradient = abs(levels[:, 1:] - levels[:, :-1]).reshape(row_count, segment_count, -1)
    energy = np.einsum("rsx->rs", gradient.astype(np.int32)).astype(float)
    energy -= energy.min(axis=0)
    halves = energy.reshape(row_count, 2, -1).sum(axis=2)
    profile = halves[:, 0] + halves[:, 1]
    if np.count_nonzero(4 * profile > profile.max()) < _MIN_BAND_FRACTION * row_count:
        return False
    weights = halves**2 + 1e-9
    left_center, right_center = np.arange(row_count) @ weights / weights.sum(axis=0)
    if abs(left_center - right_center) > _MAX_TILT_FRACTION * row_count:
        return False
    # The maximum over segments shows a short row beside a long one.
    return not _has_valley(energy.max(axis=1))


def _has_valley(profile: Floats) -> bool:
    """Check for a gap between two bands, neither of which is ten times the other."""
    edge = round(_EDGE_FRACTION * len(profile))
    above = np.maximum.accumulate(profile)[edge - 1 : -edge - 1]
    below = np.maximum.accumulate(profile[::-1])[::-1][edge:-edge]
    weaker = np.minimum(above, below)
    is_gap = profile[edge:-edge] < _MAX_VALLEY_RATIO * weaker
    return bool((is_gap & (10 * weaker > np.maximum(above, below))).any())


def _measure_rule(mask: Flags, corner_width: int) -> int:
    """Return the depth in rows of a rule and its blur; 0 if the first foreground is no rule."""
    is_rule = mask[:, corner_width : mask.shape[1] - corner_width].all(axis=1)
    start = int(mask.any(axis=1).argmax())
    if not is_rule[start]:
        return 0
    return start + [*is_rule[start:].tolist(), False].index(False) + 1


def _compute_midrange(gray: Pixels) -> int:
    return (int(gray.min()) + int(gray.max())) // 2
