"""Validation of the loss's arguments, for every device."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ctc_core.errors import LabelError, MatrixError, OptionError
from ctc_core.jit import kernel
from ctc_core.scoring.batch_loss import Longs


class LossOptions(NamedTuple):
    blank: int
    reduction: str
    zero_infinity: bool
    from_logits: bool
    needs_gradient: bool


def get_loss_dtype(scores: Tensor) -> torch.dtype:
    return torch.float64 if scores.dtype == torch.float64 else torch.float32


def to_int64_array(tensor: Tensor) -> Longs:
    """Return a C-contiguous int64 array in host memory. It may share the memory of `tensor`."""
    return np.ascontiguousarray(tensor.numpy(force=True), np.int64)


def check_shapes(
    scores: Tensor,
    targets: Tensor,
    input_lengths: Tensor,
    target_lengths: Tensor,
    blank: int,
    reduction: str,
    from_logits: bool,
) -> None:
    """Validate shapes, dtypes and options. This reads no tensor values, so it can be traced."""
    name = "logits" if from_logits else "log_probs"
    if reduction not in ("none", "mean", "sum"):
        raise OptionError(f"reduction must be 'none', 'mean' or 'sum', not {reduction!r}.")
    if scores.ndim not in (2, 3) or not scores.numel() or not scores.is_floating_point():
        raise MatrixError(
            f"{name} must be floats of shape [frames, items, classes] or [frames, classes], "
            f"not {scores.dtype} of shape {list(scores.shape)}."
        )
    item_count, class_count = scores.shape[1] if scores.ndim == 3 else 1, scores.shape[-1]
    if not 0 <= blank < class_count:
        raise MatrixError(
            f"blank must be from 0 to {class_count - 1} for the classes of {name}, not {blank}."
        )
    if targets.ndim != 1 and targets.shape[:-1] != (item_count,):
        raise LabelError(
            f"targets must be 1-D or of shape [{item_count}, tokens], not {list(targets.shape)}."
        )
    for name, lengths in ("input_lengths", input_lengths), ("target_lengths", target_lengths):
        is_integer = not lengths.is_floating_point() and lengths.dtype != torch.bool
        if lengths.shape[0] != item_count or not is_integer:
            raise OptionError(
                f"{name} must hold an integer for each of the {item_count} items, "
                f"not {lengths.shape[0]} values of {lengths.dtype}."
            )


def check_host_values(
    scores: Tensor, targets: Tensor, input_lengths: Tensor, target_lengths: Tensor, blank: int
) -> None:
    """Check the lengths and tokens that are in host memory. `scores` is [T, N, V]."""
    frame_count, _, class_count = scores.shape
    if input_lengths.is_cpu:
        _check_range("input_lengths", input_lengths, frame_count)
    if not target_lengths.is_cpu:
        return
    _check_range("target_lengths", target_lengths, targets.shape[-1])
    lengths = to_int64_array(target_lengths)
    if targets.ndim == 1 and (total := lengths.sum()) != len(targets):
        raise LabelError(f"target_lengths add up to {total}, but targets holds {len(targets)} ids.")
    if not targets.is_cpu:
        return
    ids = to_int64_array(targets)
    row_stride = ids.shape[1] if ids.ndim == 2 else 0
    if (offset := _find_invalid_token(ids.ravel(), lengths, row_stride, class_count, blank)) >= 0:
        token, index = ids.flat[offset], list(map(int, np.unravel_index(offset, ids.shape)))
        cause = "the blank" if token == blank else f"not in 0 to {class_count - 1}"
        raise LabelError(f"Token id {token} at targets{index} is {cause}.")


@kernel
def _find_invalid_token(
    ids: Longs, lengths: Longs, row_stride: int, class_count: int, blank: int
) -> int:
    """Return the offset in `ids` of the first token that is the blank or out of range, or -1.

    Labels start `row_stride` apart, or are concatenated if it is 0. `lengths` must be in range.
    """
    start = 0
    for length in lengths:
        for offset in range(start, start + length):
            if not 0 <= ids[offset] < class_count or ids[offset] == blank:
                return offset
        start += row_stride if row_stride else length
    return -1


def _check_range(name: str, lengths: Tensor, max_length: int) -> None:
    values = lengths.tolist()
    if min(values) < 0 or max(values) > max_length:
        raise OptionError(
            f"{name} must be from 0 to {max_length}, not {min(values)} to {max(values)}."
        )
