"""The loss's third kernel: the dense gradient, written once and without atomics.

    d loss / d log p(t, c) = -occupancy(t, c)
    d loss / d logit(t, c) = p(t, c) - occupancy(t, c)

A state's occupancy is alpha * beta over the sum of that product in its frame. A class's is the sum
over its states, which a segmented scan of the sorted label adds in a fixed order.
"""

import triton
import triton.language as tl

from ctc_core.torch.kernels import buffers
from ctc_core.torch.kernels.arithmetic import INFINITY, LOG2_E, LOG_ZERO
from ctc_core.torch.kernels.loss import get_divisor
from ctc_core.torch.kernels.statistics import load_scores, locate_frames


@triton.jit(
    do_not_specialize=["frame_count", "item_count", "cell_count", "blank", "weight_stride"],
    do_not_specialize_on_alignment=["loss_gradient"],
)
def compute_gradients(
    loss_gradient: tl.tensor,
    scores: tl.tensor,
    gradient: tl.tensor,
    floats: tl.tensor,
    integers: tl.tensor,
    frame_count: tl.tensor,
    item_count: tl.tensor,
    class_count: tl.tensor,
    frame_stride: tl.tensor,
    item_stride: tl.tensor,
    class_stride: tl.tensor,
    output_frame_stride: tl.tensor,
    output_item_stride: tl.tensor,
    output_class_stride: tl.tensor,
    weight_stride: tl.tensor,
    cell_count: tl.tensor,
    blank: tl.tensor,
    REDUCTION: tl.constexpr,
    FROM_LOGITS: tl.constexpr,
    ROWS: tl.constexpr,
    CLASSES: tl.constexpr,
    CELLS: tl.constexpr,
) -> None:
    """Write `ROWS` frames of one item: zeros for padding, and NaN if its loss is not finite."""
    dtype: tl.constexpr = floats.dtype.element_ty
    item, frames = locate_frames(frame_count, ROWS)
    record = buffers.locate_item(integers, item)
    own_frames, length, first_cell = tl.load(record), tl.load(record + 1), tl.load(record + 2)
    is_finite, is_real = tl.abs(tl.load(floats + item)) < INFINITY, frames < own_frames
    weight = tl.load(loss_gradient + item * weight_stride).to(dtype)
    weight = tl.where(is_finite, weight / get_divisor(item_count, length, REDUCTION), float("nan"))
    rows = scores + item * item_stride + frames.to(tl.int64) * frame_stride
    output_rows = gradient + item * output_item_stride + frames.to(tl.int64) * output_frame_stride
    maxima, log_sums = buffers.locate_statistics(floats, frame_count, item_count, item)
    normalizers = tl.load(maxima + frames, is_real, 0.0), tl.load(log_sums + frames, is_real, 0.0)

    for start in range(0, class_count, CLASSES):
        classes = start + tl.arange(0, CLASSES)
        values = tl.zeros([ROWS, CLASSES], dtype)
        if FROM_LOGITS:
            tile = load_scores(rows, is_real, classes, class_count, class_stride, dtype)
            values = _apply_softmax(tile, normalizers)
        pointers = output_rows[:, None] + classes.to(tl.int64)[None, :] * output_class_stride
        mask = (frames < frame_count)[:, None] & (classes < class_count)[None, :]
        tl.store(pointers, tl.where(is_real[:, None], values * weight, 0.0), mask)

    if is_finite & (tl.min(frames) < own_frames):
        _, history = buffers.locate_lattice(floats, frame_count, item_count, cell_count, first_cell)
        band = history, frames, own_frames, length
        peaks, blank_sums, totals = _sum_states(band, dtype, ROWS, CELLS)
        sorted_ids, sorted_positions = buffers.locate_sorted_label(
            integers, item_count, cell_count, first_cell
        )
        tl.debug_barrier()  # other threads have stored the values that are replaced below
        carries = tl.zeros([ROWS], dtype)
        for start in range(0, length + 1, CELLS):
            # The blank is the last entry, after the sorted tokens.
            ranks = start + tl.arange(0, CELLS)
            ids = tl.where(ranks == length, blank, tl.load(sorted_ids + ranks, ranks < length, -1))
            next_ids = tl.load(sorted_ids + ranks + 1, ranks + 1 < length, -1)
            positions = tl.load(sorted_positions + ranks, ranks < length, length)
            shares = tl.exp2(_load_products(band, positions, 1) - peaks[:, None])
            shares = tl.where((ranks == length)[None, :], blank_sums[:, None], shares)
            shares += tl.where((ranks == start)[None, :], carries[:, None], 0.0)
            keys = tl.broadcast_to(ids[None, :], [ROWS, CELLS])
            sums = tl.associative_scan((keys, shares), 1, _add_within_class)[1]
            continues = (ids == next_ids)[None, :]
            carries = tl.sum(
                tl.where(continues & (ranks == start + CELLS - 1)[None, :], sums, 0.0), 1
            )

            is_last = is_real[:, None] & (ranks <= length)[None, :] & ~continues
            columns = ids.to(tl.int64)[None, :]
            values = -sums / totals[:, None]
            if FROM_LOGITS:
                logits = tl.load(rows[:, None] + columns * class_stride, is_last, -INFINITY)
                values += _apply_softmax(logits.to(dtype), normalizers)
            tl.store(output_rows[:, None] + columns * output_class_stride, values * weight, is_last)


@triton.jit
def _apply_softmax(tile: tl.tensor, normalizers: tl.tuple) -> tl.tensor:
    maxima, log_sums = normalizers
    return tl.exp2((tile - maxima[:, None] - log_sums[:, None]) * LOG2_E)


@triton.jit
def _load_products(band: tl.tuple, cells: tl.tensor, IS_TOKEN: tl.constexpr) -> tl.tensor:
    """Return log2(alpha * beta) of the cells' blank or token states, as [frames, cells]."""
    history, frames, frame_count, length = band
    band_starts, band_ends = (
        length - frame_count + frames,
        tl.minimum(frames + 1, length) - IS_TOKEN,
    )
    in_band = (cells[None, :] >= band_starts[:, None]) & (cells[None, :] <= band_ends[:, None])
    in_band &= (frames < frame_count)[:, None]
    alphas = (history + (4 * frames.to(tl.int64) + IS_TOKEN) * (length + 1))[:, None]
    betas = alphas + 2 * (length + 1) + length - IS_TOKEN
    alpha = tl.load(alphas + cells[None, :], in_band, LOG_ZERO)
    return alpha + tl.load(betas - cells[None, :], in_band, LOG_ZERO)


@triton.jit
def _sum_states(
    band: tl.tuple, dtype: tl.constexpr, ROWS: tl.constexpr, CELLS: tl.constexpr
) -> tuple[tl.tensor, tl.tensor, tl.tensor]:
    """Return each frame's largest log2(alpha * beta), and relative to it the sums of alpha * beta
    over the blank states and over all states."""
    peaks = tl.full([ROWS], LOG_ZERO, dtype)
    blank_sums, token_sums = tl.zeros([ROWS], dtype), tl.zeros([ROWS], dtype)
    for start in range(0, band[3] + 1, CELLS):
        cells = start + tl.arange(0, CELLS)
        blanks, tokens = _load_products(band, cells, 0), _load_products(band, cells, 1)
        new_peaks = tl.maximum(peaks, tl.max(tl.maximum(blanks, tokens), 1))
        factors = tl.exp2(peaks - new_peaks)
        blank_sums = blank_sums * factors + tl.sum(tl.exp2(blanks - new_peaks[:, None]), 1)
        token_sums = token_sums * factors + tl.sum(tl.exp2(tokens - new_peaks[:, None]), 1)
        peaks = new_peaks
    return peaks, blank_sums, blank_sums + token_sums


@triton.jit
def _add_within_class(
    left_id: tl.tensor, left_sum: tl.tensor, right_id: tl.tensor, right_sum: tl.tensor
) -> tuple[tl.tensor, tl.tensor]:
    return right_id, tl.where(left_id == right_id, left_sum + right_sum, right_sum)
