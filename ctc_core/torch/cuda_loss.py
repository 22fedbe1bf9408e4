"""The loss on a CUDA device: two launches forward, one backward, and no synchronization."""

from itertools import accumulate

import numpy as np
import torch
from torch import Tensor

from ctc_core.torch.arguments import LossOptions, get_loss_dtype
from ctc_core.torch.kernels import buffers
from ctc_core.torch.kernels.gradient import compute_gradients
from ctc_core.torch.kernels.loss import compute_losses
from ctc_core.torch.kernels.statistics import summarize_frames
from ctc_core.torch.launcher import Launcher
from ctc_core.torch.tiling import plan_rows, round_tile_size

# A scan keeps up to this many cells in registers. A longer label is scanned in tiles of this size.
MAX_SCAN_CELLS = 2048
MAX_GRADIENT_CELLS = 512

_STATISTICS = Launcher(summarize_frames)
_LOSSES = Launcher(compute_losses)
_GRADIENTS = Launcher(compute_gradients)


def allocate_outputs(
    scores: Tensor, targets: Tensor, options: LossOptions
) -> tuple[Tensor, Tensor, Tensor]:
    frame_count, item_count, _ = scores.shape
    dtype, cell_count = get_loss_dtype(scores), _count_cells(scores, targets)
    float_count = buffers.count_floats(frame_count, item_count, cell_count, options.needs_gradient)
    return (
        scores.new_empty((item_count,) if options.reduction == "none" else (), dtype=dtype),
        scores.new_empty(float_count, dtype=dtype),
        scores.new_empty(buffers.count_integers(item_count, cell_count), dtype=torch.int32),
    )


def compute_loss(
    scores: Tensor,
    targets: Tensor,
    input_lengths: Tensor,
    target_lengths: Tensor,
    options: LossOptions,
) -> tuple[Tensor, Tensor, Tensor]:
    loss, floats, integers = allocate_outputs(scores, targets, options)
    frame_count, item_count, _ = scores.shape
    max_length = max(target_lengths.tolist()) if target_lengths.is_cpu else targets.shape[-1]
    max_cells = min(max_length, frame_count) + 1
    scan_cells = round_tile_size(max_cells, MAX_SCAN_CELLS)
    rows = plan_rows(scores.shape)
    labels = _copy_to_device([targets, input_lengths, target_lengths], scores.device)
    layout, cell_count = (*scores.shape, *scores.stride()), _count_cells(scores, targets)
    _STATISTICS.launch(
        rows.grid,
        rows.warp_count,
        (scores, labels[1], floats, integers),
        layout,
        FROM_LOGITS=options.from_logits,
        ROWS=rows.frame_count,
        CLASSES=rows.class_count,
    )
    _LOSSES.launch(
        (item_count, 3 if options.needs_gradient else 1, 1),
        max(1, min(scan_cells // 32, 16)),
        (scores, *labels, loss, floats, integers),
        (*layout, targets.shape[-1], cell_count, options.blank, int(options.zero_infinity)),
        REDUCTION=options.reduction,
        IS_PADDED=targets.ndim == 2,
        HAS_HISTORY=options.needs_gradient,
        IS_TILED=max_cells > scan_cells,
        CELLS=scan_cells,
    )
    return loss, floats, integers


def compute_gradient(
    loss_gradient: Tensor, scores: Tensor, floats: Tensor, integers: Tensor, options: LossOptions
) -> Tensor:
    gradient, item_count = torch.empty_like(scores), scores.shape[1]
    cell_count = (integers.shape[0] - buffers.count_integers(item_count, 0)) // 2
    cells = round_tile_size(cell_count // item_count, MAX_GRADIENT_CELLS)
    rows = plan_rows(scores.shape, cells)
    strides = *scores.stride(), *gradient.stride(), sum(loss_gradient.stride())  # 0 for a scalar
    _GRADIENTS.launch(
        rows.grid,
        rows.warp_count,
        (loss_gradient, scores, gradient, floats.contiguous(), integers.contiguous()),
        (*scores.shape, *strides, cell_count, options.blank),
        REDUCTION=options.reduction,
        FROM_LOGITS=options.from_logits,
        ROWS=rows.frame_count,
        CLASSES=rows.class_count,
        CELLS=cells,
    )
    return gradient


def _count_cells(scores: Tensor, targets: Tensor) -> int:
    """Bound the cells of all labels. One with more tokens than frames needs none."""
    frame_count, item_count, _ = scores.shape
    token_count = targets.shape[0]
    if targets.ndim == 2:
        token_count *= torch.sym_min(targets.shape[1], frame_count)
    cell_count: int = token_count + item_count
    return cell_count


def _copy_to_device(tensors: list[Tensor], device: torch.device) -> list[Tensor]:
    """Return contiguous tensors on `device`. Those on the host travel in one asynchronous copy."""
    arrays = [tensor.numpy(force=True).ravel() for tensor in tensors if tensor.is_cpu]
    if arrays:
        ends = list(accumulate(map(len, arrays)))
        staged = torch.empty(
            ends[-1], dtype=torch.int64, device="cpu", pin_memory=device.type == "cuda"
        )
        np.concatenate(arrays, out=staged.numpy(), casting="unsafe")
        copies = iter(staged.to(device, non_blocking=True).tensor_split(ends[:-1]))
    return [next(copies) if tensor.is_cpu else tensor.to(device).contiguous() for tensor in tensors]
