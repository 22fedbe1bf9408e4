"""The loss's second kernel: the checks of each label, both recursions, and the reduction."""

import triton
import triton.language as tl

from ctc_core.torch.kernels import buffers
from ctc_core.torch.kernels.arithmetic import INFINITY, LN_2, MIN_POSSIBLE_SCORE
from ctc_core.torch.kernels.scan import Scan, scan_in_registers, scan_in_tiles

_TILE = tl.constexpr(256)
_COMPARED_TOKENS = tl.constexpr(8)


@triton.jit(
    do_not_specialize=[
        *("frame_count", "item_count", "class_count", "frame_stride", "item_stride"),
        *("target_width", "cell_count", "blank", "zero_infinity"),
    ],
    do_not_specialize_on_alignment=["scores", "targets", "input_lengths", "target_lengths"],
)
def compute_losses(
    scores: tl.tensor,
    targets: tl.tensor,
    input_lengths: tl.tensor,
    target_lengths: tl.tensor,
    loss: tl.tensor,
    floats: tl.tensor,
    integers: tl.tensor,
    frame_count: tl.tensor,
    item_count: tl.tensor,
    class_count: tl.tensor,
    frame_stride: tl.tensor,
    item_stride: tl.tensor,
    class_stride: tl.tensor,
    target_width: tl.tensor,
    cell_count: tl.tensor,
    blank: tl.tensor,
    zero_infinity: tl.tensor,
    REDUCTION: tl.constexpr,
    IS_PADDED: tl.constexpr,
    HAS_HISTORY: tl.constexpr,
    IS_TILED: tl.constexpr,
    CELLS: tl.constexpr,
) -> None:
    """Run on a grid of [N, 1], or of [N, 3] if `HAS_HISTORY`.

    An item's program 0 computes alpha and the loss, 1 computes beta, and 2 sorts the label.
    `target_width` is the last dimension of `targets`.
    """
    item, role = tl.program_id(0), tl.program_id(1)
    own_frames = tl.load(input_lengths + item).to(tl.int64)
    length = tl.load(target_lengths + item).to(tl.int64)
    is_valid = (own_frames >= 0) & (own_frames <= frame_count)
    if IS_PADDED:
        label, first_cell = (
            targets + item.to(tl.int64) * target_width,
            cell_count // item_count * item,
        )
        is_valid &= (length >= 0) & (length <= target_width)
    else:
        start, is_consistent = _find_label_start(target_lengths, item, item_count, target_width)
        label, first_cell = targets + start, start + item
        is_valid &= is_consistent
    is_valid &= _check_tokens(label, tl.where(is_valid, length, 0), class_count, blank)
    own_frames = tl.where(is_valid, own_frames, frame_count).to(tl.int32)
    is_scanned = is_valid & (length <= own_frames)
    first_cell = tl.where(is_scanned, first_cell, 0)
    length = tl.where(is_scanned, length, 0).to(tl.int32)

    maxima, log_sums = buffers.locate_statistics(floats, frame_count, item_count, item)
    log2_score = tl.full([], -INFINITY, tl.float64)
    if role == 2:
        pointers = buffers.locate_sorted_label(integers, item_count, cell_count, first_cell)
        _sort_label(label, length, pointers[0], pointers[1], CELLS)
    elif is_scanned:
        states, history = buffers.locate_lattice(
            floats, frame_count, item_count, cell_count, first_cell
        )
        own_scores = scores + item.to(tl.int64) * item_stride
        scan = Scan(
            own_scores,
            frame_stride,
            class_stride,
            maxima,
            label,
            history,
            blank,
            own_frames,
            length,
            role == 1,
        )
        if IS_TILED:
            log2_score = scan_in_tiles(scan, states, HAS_HISTORY, CELLS)
        else:
            log2_score = scan_in_registers(scan, HAS_HISTORY, CELLS)

    if role == 0:
        value = tl.where(log2_score > MIN_POSSIBLE_SCORE, -log2_score * LN_2, INFINITY)
        value += _sum_values(log_sums, tl.where(is_valid, own_frames, 0))
        value = tl.where(is_valid, value, float("nan"))
        is_zeroed = (zero_infinity != 0) & (value == INFINITY)
        value = tl.where(is_zeroed, 0.0, value)
        record = buffers.locate_item(integers, item)
        tl.store(record, tl.where(is_zeroed, 0, own_frames))  # then no frame gets a gradient
        tl.store(record + 1, length)
        tl.store(record + 2, first_cell)
        tl.store(floats + item, value)
        if REDUCTION == "none":
            tl.store(loss + item, value)
        else:
            weighted = floats + item_count
            tl.store(weighted + item, value / get_divisor(item_count, length, REDUCTION))
            tl.debug_barrier()
            # The last item to finish adds them all, in an order that is the same in every run.
            if tl.atomic_add(integers, 1) == item_count - 1:
                tl.store(loss, _sum_values(weighted, item_count))


@triton.jit
def get_divisor(
    item_count: tl.tensor, label_length: tl.tensor, REDUCTION: tl.constexpr
) -> tl.tensor:
    divisor = tl.full([], 1, tl.int64)
    if REDUCTION == "mean":
        divisor = item_count.to(tl.int64) * tl.maximum(label_length, 1)
    return divisor


@triton.jit
def _sum_values(values: tl.tensor, count: tl.tensor) -> tl.tensor:
    sums = tl.zeros([_TILE], tl.float64)
    for start in range(0, count, _TILE):
        indices = start + tl.arange(0, _TILE)
        sums += tl.load(values + indices, indices < count, 0.0, volatile=True).to(tl.float64)
    return tl.sum(sums)


@triton.jit
def _find_label_start(
    lengths: tl.tensor, item: tl.tensor, item_count: tl.tensor, token_count: tl.tensor
) -> tuple[tl.tensor, tl.tensor]:
    """Return the item's offset in concatenated targets, and whether the lengths partition them."""
    before, total = tl.zeros([_TILE], tl.int64), tl.zeros([_TILE], tl.int64)
    for start in range(0, item_count, _TILE):
        items = start + tl.arange(0, _TILE)
        values = tl.load(lengths + items, items < item_count, 0).to(tl.int64)
        values = tl.where((values < 0) | (values > token_count), token_count + 1, values)
        before += tl.where(items < item, values, 0)
        total += values
    return tl.sum(before), tl.sum(total) == token_count


@triton.jit
def _check_tokens(
    label: tl.tensor, length: tl.tensor, class_count: tl.tensor, blank: tl.tensor
) -> tl.tensor:
    """Return whether every token is a class other than the blank."""
    invalid_counts = tl.zeros([_TILE], tl.int32)
    for start in range(0, length, _TILE):
        positions = start + tl.arange(0, _TILE)
        ids = tl.load(label + positions, positions < length, 0).to(tl.int64)
        is_invalid = (positions < length) & ((ids < 0) | (ids >= class_count) | (ids == blank))
        invalid_counts += is_invalid.to(tl.int32)
    return tl.sum(invalid_counts) == 0


@triton.jit
def _sort_label(
    label: tl.tensor,
    length: tl.tensor,
    sorted_ids: tl.tensor,
    sorted_positions: tl.tensor,
    TILE: tl.constexpr,
) -> None:
    """Sort by counting each token's predecessors: L^2 steps, beside the scans' T x L."""
    for start in range(0, length, TILE):
        positions = start + tl.arange(0, TILE)
        ids = tl.load(label + positions, positions < length, 0).to(tl.int32)
        ranks = tl.zeros([TILE], tl.int32)
        for other_start in range(0, length, _COMPARED_TOKENS):
            others = (other_start + tl.arange(0, _COMPARED_TOKENS))[:, None]
            other_ids = tl.load(label + others, others < length, 0).to(tl.int32)
            precedes = other_ids < ids[None, :] + (others < positions[None, :]).to(tl.int32)
            ranks += tl.sum((precedes & (others < length)).to(tl.int32), 0)
        tl.store(sorted_ids + ranks, ids, positions < length)
        tl.store(sorted_positions + ranks, positions, positions < length)
