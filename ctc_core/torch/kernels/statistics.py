"""The loss's first kernel: one pass over the scores, for each frame's normalizer and its check."""

import triton
import triton.language as tl

from ctc_core.torch.kernels.arithmetic import INFINITY, LOG2_E
from ctc_core.torch.kernels.buffers import locate_statistics


@triton.jit
def locate_frames(frame_count: tl.tensor, ROWS: tl.constexpr) -> tuple[tl.tensor, tl.tensor]:
    """Return this program's item and its `ROWS` frames, on a grid of N x ceil(T / ROWS)."""
    block_count = tl.cdiv(frame_count, ROWS)
    frames = tl.program_id(0) % block_count * ROWS + tl.arange(0, ROWS)
    return (tl.program_id(0) // block_count).to(tl.int64), frames


@triton.jit
def load_scores(
    rows: tl.tensor,
    is_real: tl.tensor,
    classes: tl.tensor,
    class_count: tl.tensor,
    class_stride: tl.tensor,
    dtype: tl.constexpr,
) -> tl.tensor:
    """Load a [rows, classes] tile, with -inf for padding frames and past the last class."""
    pointers = rows[:, None] + classes.to(tl.int64)[None, :] * class_stride
    mask = is_real[:, None] & (classes < class_count)[None, :]
    return tl.load(pointers, mask, other=-INFINITY).to(dtype)


@triton.jit
def accumulate_softmax(
    maxima: tl.tensor, sums: tl.tensor, tile: tl.tensor
) -> tuple[tl.tensor, tl.tensor]:
    """Add a tile to each row's maximum and sum of e^(score - maximum). NaN or +inf makes it NaN."""
    new_maxima = tl.maximum(maxima, tl.max(tile, 1))
    shifts = tl.where(new_maxima == -INFINITY, 0.0, new_maxima)
    tile_sums = tl.sum(tl.exp2((tile - shifts[:, None]) * LOG2_E), 1)
    return new_maxima, sums * tl.exp2((maxima - shifts) * LOG2_E) + tile_sums


@triton.jit(
    do_not_specialize=["frame_count", "item_count"],
    do_not_specialize_on_alignment=["input_lengths"],
)
def summarize_frames(
    scores: tl.tensor,
    input_lengths: tl.tensor,
    floats: tl.tensor,
    integers: tl.tensor,
    frame_count: tl.tensor,
    item_count: tl.tensor,
    class_count: tl.tensor,
    frame_stride: tl.tensor,
    item_stride: tl.tensor,
    class_stride: tl.tensor,
    FROM_LOGITS: tl.constexpr,
    ROWS: tl.constexpr,
    CLASSES: tl.constexpr,
) -> None:
    """Store each frame's maximum and log-sum, such that log p = score - maximum - log-sum.

    Both are 0 for log-probabilities. The log-sum is NaN where the frame holds NaN or +inf, or
    logits that are all -inf.
    """
    dtype: tl.constexpr = floats.dtype.element_ty
    item, frames = locate_frames(frame_count, ROWS)
    is_real = (frames < frame_count) & (frames < tl.load(input_lengths + item))
    rows = scores + item * item_stride + frames.to(tl.int64) * frame_stride
    maxima, sums = tl.full([ROWS], -INFINITY, dtype), tl.zeros([ROWS], dtype)
    for start in range(0, class_count, CLASSES):
        classes = start + tl.arange(0, CLASSES)
        tile = load_scores(rows, is_real, classes, class_count, class_stride, dtype)
        if FROM_LOGITS:
            maxima, sums = accumulate_softmax(maxima, sums, tile)
        else:
            sums += tl.sum(tl.maximum(tile, 0.0, tl.PropagateNan.ALL) * 0.0, 1)
    if FROM_LOGITS:
        log_sums = tl.log(sums) + maxima * 0.0
    else:
        maxima, log_sums = tl.zeros_like(sums), sums
    maxima_pointer, log_sums_pointer = locate_statistics(floats, frame_count, item_count, item)
    tl.store(maxima_pointer + frames, maxima, is_real)
    tl.store(log_sums_pointer + frames, log_sums, is_real)
    if tl.program_id(0) == 0:
        tl.store(integers, 0)  # the next kernel counts the finished items here
