"""The forward recursion over one item's frames, after Graves et al. (2006), section 4.1.

With b[i] the paths that end in the blank before token i, and k[i] those that end in token i,

    entering[i] = b[i] + k[i-1]
    b'[i] = entering[i] * y(blank)
    k'[i] = (k[i] + (b[i] if token i repeats token i-1 else entering[i])) * y(token i)

The backward recursion is the same one on the reversed label and frames. The history gets alpha
with its frame's emission and beta without, so that their product is a state's share of all paths.

In step s of T, only the band of cells from L - T + s to s + 1 lies on a complete path, and only it
is stored. States are base-2 logarithms relative to a running offset, which keeps float32 precise
over long inputs. The gradient normalizes each frame anew, so the history needs no offsets.
"""

from typing import NamedTuple

import triton
import triton.language as tl

from ctc_core.torch.kernels.arithmetic import (
    INFINITY,
    LOG_ZERO,
    MIN_POSSIBLE_SCORE,
    add_log2,
    to_log2,
)

# Emissions are loaded this many frames ahead, which hides the latency of device memory.
_CHUNK_FRAMES = tl.constexpr(8)


class Scan(NamedTuple):
    """One item and direction. `scores`, `maxima`, `label` and `history` point at the item's own."""

    scores: tl.tensor
    frame_stride: tl.tensor
    class_stride: tl.tensor
    maxima: tl.tensor
    label: tl.tensor
    history: tl.tensor
    blank: tl.tensor
    frame_count: tl.tensor
    label_length: tl.tensor
    is_reversed: tl.tensor


@triton.jit
def scan_in_registers(scan: Scan, HAS_HISTORY: tl.constexpr, CELLS: tl.constexpr) -> tl.tensor:
    """Return log2 of the label's score as float64, for a label of under `CELLS` tokens."""
    dtype: tl.constexpr = scan.maxima.dtype.element_ty
    cells = tl.arange(0, CELLS)
    ids, is_repeat = _load_label(scan, cells)
    blanks, tokens = (
        tl.where(cells == 0, 0.0, LOG_ZERO).to(dtype),
        tl.full([CELLS], LOG_ZERO, dtype),
    )
    offset = tl.zeros([], tl.float64)
    upcoming = _load_chunk(scan, ids, 0)
    for first_step in range(0, scan.frame_count, _CHUNK_FRAMES):
        chunk = upcoming
        upcoming = _load_chunk(scan, ids, first_step + _CHUNK_FRAMES)
        peak = _find_peak(blanks, tokens, cells >= _get_band_start(scan, first_step - 1))
        peak = tl.where(peak > MIN_POSSIBLE_SCORE, peak, 0.0)
        blanks, tokens, offset = blanks - peak, tokens - peak, offset + peak.to(tl.float64)
        for index in tl.static_range(_CHUNK_FRAMES):
            previous = tl.where(cells > 0, tl.gather(tokens, tl.maximum(cells - 1, 0), 0), LOG_ZERO)
            states = blanks, tokens, previous
            blanks, tokens = _advance(
                scan, first_step + index, cells, is_repeat, states, chunk[index], HAS_HISTORY
            )
    last_blank = tl.max(tl.where(cells == scan.label_length, blanks, LOG_ZERO))
    last_token = tl.max(tl.where(cells == scan.label_length - 1, tokens, LOG_ZERO))
    return offset + add_log2(last_blank, last_token).to(tl.float64)


@triton.jit
def scan_in_tiles(
    scan: Scan, states: tl.tensor, HAS_HISTORY: tl.constexpr, CELLS: tl.constexpr
) -> tl.tensor:
    """Return the same for a label of any length, with two frames of states in `states`."""
    dtype: tl.constexpr = scan.maxima.dtype.element_ty
    length = scan.label_length
    source = states + scan.is_reversed.to(tl.int32) * 4 * (length + 1)
    target = source + 2 * (length + 1)
    tl.store(source, 0.0)
    tl.store(source + length + 1, LOG_ZERO)
    offset, peak = tl.zeros([], tl.float64), tl.zeros([], dtype)
    for step in range(scan.frame_count):
        tl.debug_barrier()  # the frame before is stored
        band_start = _get_band_start(scan, step)
        new_peak = tl.full([], LOG_ZERO, dtype)
        for start in range(band_start, tl.minimum(step + 1, length) + 1, CELLS):
            cells = start + tl.arange(0, CELLS)
            ids, is_repeat = _load_label(scan, cells)
            emissions = _load_emissions(scan, ids, step)
            # The band of the frame before starts one cell lower, and ends at `step`.
            was_stored = cells <= tl.minimum(step, length)
            has_previous = (cells > 0) & (cells - 1 <= tl.minimum(step, length))
            blanks = tl.load(source + cells, was_stored, LOG_ZERO) - peak
            tokens = tl.load(source + length + 1 + cells, was_stored, LOG_ZERO) - peak
            previous = tl.load(source + length + cells, has_previous, LOG_ZERO) - peak
            blanks, tokens = _advance(
                scan, step, cells, is_repeat, (blanks, tokens, previous), emissions, HAS_HISTORY
            )
            tl.store(target + cells, blanks, cells <= length)
            tl.store(target + length + 1 + cells, tokens, cells <= length)
            new_peak = tl.maximum(new_peak, _find_peak(blanks, tokens, cells <= length))
        offset += peak.to(tl.float64)
        peak = tl.where(new_peak > MIN_POSSIBLE_SCORE, new_peak, 0.0)
        source, target = target, source
    tl.debug_barrier()
    last_token = tl.load(source + 2 * length, length > 0, LOG_ZERO)
    return offset + add_log2(tl.load(source + length), last_token).to(tl.float64)


@triton.jit
def _advance(
    scan: Scan,
    step: tl.tensor,
    cells: tl.tensor,
    is_repeat: tl.tensor,
    states: tl.tuple,
    emissions: tl.tuple,
    HAS_HISTORY: tl.constexpr,
) -> tuple[tl.tensor, tl.tensor]:
    """Take b[i], k[i] and k[i-1] through one frame, and return b'[i] and k'[i]."""
    blanks, tokens, previous = states
    blank_score, token_scores, maximum = emissions
    into_blanks = add_log2(blanks, previous)
    into_tokens = add_log2(tokens, tl.where(is_repeat, blanks, into_blanks))
    blanks = into_blanks + to_log2(blank_score, maximum)
    tokens = into_tokens + to_log2(token_scores, maximum)
    if HAS_HISTORY:
        vector_size = scan.label_length + 1
        vector = 4 * _get_frame(scan, step) + 2 * scan.is_reversed.to(tl.int32)
        pointers = scan.history + vector * vector_size + cells
        band_end = tl.where(scan.frame_count > step, tl.minimum(step + 2, vector_size), 0)
        in_band = (cells >= _get_band_start(scan, step)) & (cells < band_end)
        tl.store(pointers, tl.where(scan.is_reversed, into_blanks, blanks), in_band)
        tl.store(pointers + vector_size, tl.where(scan.is_reversed, into_tokens, tokens), in_band)
    return blanks, tokens


@triton.jit
def _get_band_start(scan: Scan, step: tl.tensor) -> tl.tensor:
    return tl.maximum(scan.label_length - scan.frame_count + step, 0)


@triton.jit
def _get_frame(scan: Scan, step: tl.tensor) -> tl.tensor:
    return tl.where(scan.is_reversed, scan.frame_count - 1 - step, step).to(tl.int64)


@triton.jit
def _find_peak(blanks: tl.tensor, tokens: tl.tensor, mask: tl.tensor) -> tl.tensor:
    return tl.max(tl.where(mask, tl.maximum(blanks, tokens), LOG_ZERO))


@triton.jit
def _load_label(scan: Scan, cells: tl.tensor) -> tuple[tl.tensor, tl.tensor]:
    """Return each cell's token id, or -1 past the label, and whether it repeats the one before."""
    positions = tl.where(scan.is_reversed, scan.label_length - 1 - cells, cells)
    is_token = cells < scan.label_length
    ids = tl.load(scan.label + positions, is_token, 0).to(tl.int64)
    before = scan.label + positions + tl.where(scan.is_reversed, 1, -1)
    is_repeat = ids == tl.load(before, is_token & (cells > 0), 0).to(tl.int64)
    return tl.where(is_token, ids, -1), is_repeat


@triton.jit
def _load_emissions(scan: Scan, ids: tl.tensor, step: tl.tensor) -> tl.tuple:
    """Return the blank's score, the tokens' scores and the frame's maximum, unconverted.

    A step past the last frame is a certain blank, which leaves the label's probability as it is.
    """
    frame, is_real = _get_frame(scan, step), scan.frame_count > step
    row = scan.scores + frame * scan.frame_stride
    return (
        tl.load(row + scan.blank.to(tl.int64) * scan.class_stride, is_real, 0.0),
        tl.load(row + ids * scan.class_stride, tl.where(is_real, ids, -1) >= 0, -INFINITY),
        tl.load(scan.maxima + frame, is_real, 0.0),
    )


@triton.jit
def _load_chunk(scan: Scan, ids: tl.tensor, first_step: tl.tensor) -> tuple[tl.tuple, ...]:
    chunk = (_load_emissions(scan, ids, first_step),)
    for index in tl.static_range(1, _CHUNK_FRAMES):
        chunk += (_load_emissions(scan, ids, first_step + index),)  # type: ignore[assignment]
    return chunk
