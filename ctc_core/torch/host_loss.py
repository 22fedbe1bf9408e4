"""The loss on the CPU's cores, for tensors on any device that does not run the Triton kernels.

Only the C columns that an item's label uses leave the device. The float buffer begins with the
[N, T, C] gradient of each item's loss. The integer buffer begins with C, the N frame counts, the N
divisors of the reduction, and the [N, C] columns.

The fixed cost of a NumPy or PyTorch call matters on a small batch, so the common path makes few.
"""

import ctypes
import math
import weakref
from collections import deque
from collections.abc import Callable

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ctc_core._kernels.frames import Floats
from ctc_core._kernels.threads import run_on_thread_pool
from ctc_core.scoring.batch_loss import Longs, compact_labels, compute_batch_loss
from ctc_core.torch.arguments import LossOptions, get_loss_dtype, to_int64_array

_spare_memory = deque[NDArray[np.uint8]](maxlen=1)
_Region = ctypes.CFUNCTYPE(None, ctypes.c_void_p)
_run_region = getattr(ctypes.CDLL(torch._C.__file__), "GOMP_parallel", None)


def allocate_outputs(
    scores: Tensor, targets: Tensor, options: LossOptions
) -> tuple[Tensor, Tensor, Tensor]:
    _, item_count, class_count = scores.shape
    dtype, max_columns = get_loss_dtype(scores), torch.sym_min(class_count, targets.shape[-1] + 1)
    loss = scores.new_empty((item_count,) if options.reduction == "none" else (), dtype=dtype)
    return loss, *_allocate_buffers(scores.shape, max_columns, dtype, options)


def compute_loss(
    scores: Tensor,
    targets: Tensor,
    input_lengths: Tensor,
    target_lengths: Tensor,
    options: LossOptions,
) -> tuple[Tensor, Tensor, Tensor]:
    frame_count, item_count, class_count = shape = scores.shape
    dtype, device = get_loss_dtype(scores), scores.device
    ids, frame_counts, lengths = map(to_int64_array, (targets, input_lengths, target_lengths))
    starts = np.arange(item_count) * ids.shape[1] if ids.ndim == 2 else lengths.cumsum() - lengths
    labels = compact_labels(ids.ravel(), starts, lengths, class_count, options.blank)
    divisors = item_count * np.maximum(lengths, 1) if options.reduction == "mean" else 1

    max_columns = min(class_count, ids.shape[-1] + 1)
    floats, integers = _allocate_buffers(shape, max_columns, dtype, options)
    integer_buffer = integers.numpy()
    integer_buffer[0] = labels.columns.shape[1]
    saved_frame_counts, saved_divisors, saved_columns = _unpack_integers(integer_buffer, item_count)
    saved_frame_counts[:], saved_divisors[:] = frame_counts, divisors
    saved_columns[:] = labels.columns

    log_probs = scores.log_softmax(2, dtype=dtype) if options.from_logits else scores
    by_item = log_probs.transpose(0, 1)
    indices = _expand_columns(labels.columns, frame_count, device)
    values = by_item.gather(2, indices).to("cpu", dtype).contiguous().numpy(force=True)
    gradients = None
    if options.needs_gradient:
        gradients = floats.numpy()[: values.size].reshape(values.shape)
        gradients.fill(0)
    losses = compute_batch_loss(
        values, frame_counts, labels, gradients, torch.get_num_threads(), _team
    )
    if not log_probs.sum().item() < math.inf:
        losses[_find_nan_items(by_item, frame_counts)] = math.nan
    if not math.isfinite(losses.sum()):
        _handle_non_finite_losses(losses, gradients, saved_frame_counts, options.zero_infinity)
    reduced = losses if options.reduction == "none" else (losses / divisors).sum()
    return torch.from_numpy(np.asarray(reduced)).to(device, dtype), floats, integers


def compute_gradient(
    loss_gradient: Tensor, scores: Tensor, floats: Tensor, integers: Tensor, options: LossOptions
) -> Tensor:
    (frame_count, item_count, _), device = scores.shape, scores.device
    frame_counts, divisors, columns = _unpack_integers(integers.numpy(), item_count)
    gradients = floats.numpy()[: columns.size * frame_count].reshape(item_count, frame_count, -1)
    weights = np.divide(loss_gradient.numpy(force=True), divisors, dtype=gradients.dtype)

    if options.from_logits:
        factors = np.where(np.isnan(gradients[:, 0, :1]), math.nan, weights[:, None])
        gradient = scores.softmax(2, dtype=floats.dtype)
        gradient.mul_(torch.from_numpy(factors).to(device))
        is_padding = np.arange(frame_count)[:, None] >= frame_counts
        gradient[torch.from_numpy(is_padding).to(device)] = 0
    else:
        gradient = _allocate_zeros_like(scores)
    scaled = torch.from_numpy(gradients * weights[:, None, None]).to(gradient)
    gradient.transpose(0, 1).scatter_add_(2, _expand_columns(columns, frame_count, device), scaled)
    if options.from_logits and (gradient.dtype, gradient.stride()) != (
        scores.dtype,
        scores.stride(),
    ):
        return torch.empty_like(scores).copy_(gradient)
    return gradient


def _allocate_buffers(
    shape: torch.Size, max_columns: int, dtype: torch.dtype, options: LossOptions
) -> tuple[Tensor, Tensor]:
    """Return the float and the integer buffer for [T, N, V] scores, uninitialized."""
    frame_count, item_count, _ = shape
    float_count = item_count * frame_count * max_columns if options.needs_gradient else 0
    return (
        torch.empty(float_count, dtype=dtype, device="cpu"),
        torch.empty(1 + item_count * (2 + max_columns), dtype=torch.int64, device="cpu"),
    )


def _unpack_integers(buffer: Longs, item_count: int) -> tuple[Longs, Longs, Longs]:
    """Return views of the frame counts, the divisors and the columns. C must be stored."""
    start = 1 + 2 * item_count
    columns = buffer[start : start + item_count * buffer.item(0)].reshape(item_count, -1)
    return buffer[1 : 1 + item_count], buffer[1 + item_count : start], columns


def _expand_columns(columns: Longs, frame_count: int, device: torch.device) -> Tensor:
    """Convert [N, C] columns to the [N, T, C] index that `gather` and `scatter_add_` take."""
    return torch.from_numpy(columns[:, None]).to(device).expand(-1, frame_count, -1)


def _find_nan_items(by_item: Tensor, frame_counts: Longs) -> NDArray[np.bool_]:
    """Return, for each item of [N, T, V] scores, whether a frame in its length has NaN or +inf."""
    is_invalid = ~(by_item.amax(2) < math.inf).numpy(force=True)
    is_within_length = np.arange(is_invalid.shape[1]) < frame_counts[:, None]
    return np.asarray((is_invalid & is_within_length).any(axis=1))


def _handle_non_finite_losses(
    losses: Floats, gradients: Floats | None, frame_counts: Longs, zero_infinity: bool
) -> None:
    """Apply `zero_infinity`, and fill the other non-finite items' gradients with NaN, in place."""
    if zero_infinity:
        is_infeasible = losses == math.inf
        losses[is_infeasible] = 0
        frame_counts[is_infeasible] = 0  # no frame gets a gradient
    if gradients is not None:
        for item in np.flatnonzero(~np.isfinite(losses)):
            gradients[item, : frame_counts[item]] = math.nan


def _allocate_zeros_like(scores: Tensor) -> Tensor:
    """Return `torch.zeros_like(scores)`. On the CPU, reuse the memory of the last released result.

    Page faults on new memory would take most of the time of a large batch.
    """
    if not scores.is_cpu:
        return torch.zeros_like(scores)
    layout = scores if scores.is_contiguous() else torch.empty_like(scores, device="meta")
    byte_count = layout.nbytes
    try:
        memory = _spare_memory.pop()
    except IndexError:
        memory = np.empty(0, np.uint8)
    if len(memory) < byte_count:
        memory = np.empty(byte_count, np.uint8)
    buffer_view = memory[:byte_count]  # alive until every tensor that shares it is released
    weakref.finalize(buffer_view, _spare_memory.append, memory)
    zeros = torch.frombuffer(buffer_view, dtype=layout.dtype).zero_()
    return zeros.as_strided(layout.shape, layout.stride())


def _team(work: Callable[[], None], threads: int) -> None:
    """Use PyTorch's OpenMP threads, where it has them.

    They spin for milliseconds after each operation, so other threads would find no core free.
    """
    if _run_region and threads > 1:  # all of them: OpenMP ends those that a region leaves out
        _run_region(_Region(lambda _: work()), None, torch.get_num_threads(), 0)
    else:
        run_on_thread_pool(work, threads)
