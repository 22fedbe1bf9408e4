"""Reduce a batch of matrices, on its device, to what a search without guides reads.

Such a search extends a prefix only with classes near their frame's best. So each item keeps the
columns that come near the best in some frame, for all its frames, and each frame's normalizer over
all classes. Every path of a text in those columns is then present, and its probability is exact.
"""

import math
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ctc_core._kernels.frames import FRAME_SUMMARY, Floats, Records
from ctc_core._kernels.statistics import MAX_SCORE, PROBABILITY_TOLERANCE
from ctc_core.torch.arguments import get_loss_dtype
from ctc_core.types import Kind

# An item that needs more columns than this and than half of all is too flat to reduce.
_MIN_FLAT_COLUMNS = 1024
# The checks here are stricter than the host's by more than their rounding error.
_STRICT_TOLERANCE = 0.99 * PROBABILITY_TOLERANCE


class ColumnSelection(NamedTuple):
    leading_columns: Sequence[int]
    """Kept in this order before all others, the blank first."""
    merged_count: int
    """How many of the last leading columns are merged into the blank."""
    min_ratio: float
    """A class is kept if it has this fraction of the best probability of some frame."""


class ReducedBatch(NamedTuple):
    """In host memory. Column c of item n is class `columns[n, c]`."""

    values: Floats  # [N, T, C]
    columns: NDArray[np.int64]  # [N, C]
    summaries: Records  # [N, T]
    kind: Kind
    is_reduced: NDArray[np.bool_]
    """False for an item that is too flat, or that the host must check and perhaps reject."""


@torch.no_grad()  # type: ignore[untyped-decorator]
def reduce_batch(
    matrices: Tensor | Sequence[Tensor],
    lengths: Sequence[int],
    kind: Kind | Literal["auto"],
    selection: ColumnSelection,
) -> ReducedBatch:
    """Reduce [N, T, V] scores, or N matrices of V classes. `lengths` are from 1 to T."""
    is_padded = isinstance(matrices, Tensor)
    scores: Tensor = matrices if is_padded else torch.nn.utils.rnn.pad_sequence(matrices, True)
    _, frame_count, class_count = scores.shape
    device, dtype = scores.device, get_loss_dtype(scores)
    frames_left = torch.tensor(lengths, device=device)[:, None]
    frames_left = frames_left - torch.arange(frame_count, device=device)
    is_log = bool((scores[:, 0] < 0).any()) if kind == "auto" else kind != "probs"

    peaks, best_columns = scores.max(2)
    peaks = peaks.double()
    is_valid = peaks.abs() <= MAX_SCORE
    if is_log:
        log_totals = _compute_log_totals(scores, peaks.to(dtype), best_columns)
        normalizers, thresholds = peaks + log_totals, peaks + math.log(selection.min_ratio)
        if kind == "log_probs":
            is_valid &= normalizers.abs() <= math.log1p(_STRICT_TOLERANCE)
        elif kind == "auto":
            # A clearly negative value in the first frame rules out probabilities.
            is_valid[:, 0] &= scores[:, 0].amin(1) < -2 * PROBABILITY_TOLERANCE
            is_uniform = log_totals > math.log(class_count) - PROBABILITY_TOLERANCE
            may_be_zeros = (peaks == 0) & is_uniform
            is_valid &= ~may_be_zeros | (frames_left > 1)
    else:
        totals = scores.sum(2, dtype=dtype).double()
        normalizers, thresholds = totals.log(), peaks * selection.min_ratio
        is_valid &= (scores.amin(2) >= 0) & ((totals - 1).abs() <= _STRICT_TOLERANCE)

    thresholds = thresholds.to(dtype).masked_fill(frames_left <= 0, math.nan)
    order, column_counts = _rank_columns(scores, thresholds, selection.leading_columns)
    is_reduced = (is_valid | (frames_left <= 0)).all(1)
    is_reduced &= column_counts <= max(class_count // 2, _MIN_FLAT_COLUMNS)
    column_count = max(int((column_counts * is_reduced).max()), len(selection.leading_columns))
    columns = order[:, :column_count].contiguous()
    values = scores.gather(2, columns[:, None].expand(-1, frame_count, -1)).to(dtype)
    ranks = torch.arange(class_count, device=device).expand_as(order)
    best_columns = torch.empty_like(order).scatter_(1, order, ranks).gather(1, best_columns)
    if selection.merged_count:
        values = _merge_into_blank(values, selection, is_log)
        best_columns.masked_fill_(values[..., 0] >= peaks, 0)
        peaks = torch.maximum(peaks, values[..., 0])

    summaries = _build_summaries(peaks, best_columns, normalizers, is_log)
    arrays = _copy_to_host(values.contiguous(), columns, summaries, is_reduced)
    resolved_kind: Kind = kind if kind != "auto" else "logits" if is_log else "probs"
    return ReducedBatch(
        arrays[0], arrays[1], arrays[2].view(FRAME_SUMMARY)[..., 0], resolved_kind, arrays[3]
    )


def _compute_log_totals(scores: Tensor, peaks: Tensor, best_columns: Tensor) -> Tensor:
    """Return log(sum(e^(score - peak))) for each frame, in float64.

    The peak's own 1 is left out of the sum, where float32 would round the small terms away.
    """
    ratios = (scores - peaks[..., None]).exp_().scatter_(2, best_columns[..., None], 0.0)
    return ratios.sum(2).double().log1p()


def _rank_columns(
    scores: Tensor, thresholds: Tensor, leading_columns: Sequence[int]
) -> tuple[Tensor, Tensor]:
    """Return each item's classes with the kept ones first, [N, V], and how many are kept, [N]."""
    keys = (scores >= thresholds[..., None]).any(1).logical_not().int()
    leading = torch.tensor([leading_columns, range(-len(leading_columns), 0)], device=keys.device)
    keys[:, leading[0]] = leading[1].int()
    return keys.argsort(dim=1, stable=True), (keys <= 0).sum(1)


def _merge_into_blank(values: Tensor, selection: ColumnSelection, is_log: bool) -> Tensor:
    """In float64, since float32 would round a small part of the blank away in every frame."""
    values, end = values.double(), len(selection.leading_columns)
    merged = values[..., end - selection.merged_count : end]
    parts = torch.cat([values[..., :1], merged], 2)
    values[..., 0] = parts.logsumexp(2) if is_log else parts.sum(2)
    merged.fill_(-math.inf if is_log else 0.0)
    return values


def _build_summaries(
    peaks: Tensor, best_columns: Tensor, normalizers: Tensor, is_log: bool
) -> Tensor:
    """Return [N, T, 5] float64 values with the memory layout of `SUMMARY` records."""
    log_totals = normalizers - peaks if is_log else normalizers
    fields = {
        "peak": peaks,
        "total": log_totals.exp(),
        "log_total": log_totals,
        "best": best_columns.view(torch.float64),
        "log_best": -log_totals if is_log else peaks.log() - log_totals,
    }
    return torch.stack([fields[name] for name in FRAME_SUMMARY.names or ()], 2)


def _copy_to_host(*tensors: Tensor) -> list[NDArray[Any]]:
    """Copy into pinned memory, and wait once."""
    copies = [tensor.to("cpu", non_blocking=True) for tensor in tensors]
    if tensors[0].is_cuda:
        torch.cuda.current_stream(tensors[0].device).synchronize()
    return [copy.numpy() for copy in copies]
