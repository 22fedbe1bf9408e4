"""The loss and gradient of a training batch, on several cores.

A label's paths read only its own classes and the blank. The caller gathers those columns, so the
work here does not depend on the size of the vocabulary. Values are used as log-probabilities
unchanged: no row is renormalized.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ctc_core._kernels.frames import Floats, Frames, Ints, slice_batch_item
from ctc_core._kernels.threads import ParallelRunner, map_in_parallel
from ctc_core.emissions import create_batch_frames, split_by_dtype
from ctc_core.interrupt import Interrupt
from ctc_core.jit import kernel, signed
from ctc_core.scoring.lattice import allocate_workspace, write_padded_label
from ctc_core.scoring.loss import run_unpruned_forward, subtract_occupancy

type Longs = NDArray[np.int64]

_MIN_TASK_FRAMES = 2048  # 0.1 ms or more: several times the overhead of dispatching a task


class CompactLabels(NamedTuple):
    """Labels whose ids are indices into each item's own list of classes.

    Item n uses the classes `columns[n]`, the blank first. Its label is `ids[n, :lengths[n]]`.
    """

    columns: Longs
    ids: Ints
    lengths: Longs


def compact_labels(
    targets: Longs, starts: Longs, lengths: Longs, class_count: int, blank: int
) -> CompactLabels:
    """Convert the labels `targets[starts[n] : starts[n] + lengths[n]]` to `CompactLabels`.

    The caller must have validated the ids.
    """
    ids = np.empty((len(lengths), lengths.max()), np.int32)
    columns = np.full((len(lengths), min(class_count, ids.shape[1] + 1)), blank, np.int64)
    _compact_labels(targets, starts, lengths, np.zeros(class_count, np.int32), columns, ids)
    return CompactLabels(columns, ids, lengths)


def compute_batch_loss(
    log_probs: Floats,
    frame_counts: Longs,
    labels: CompactLabels,
    gradient: Floats | None,
    thread_count: int,
    runner: ParallelRunner,
) -> Floats:
    """Return the [N] losses of C-contiguous [N, T, C] `log_probs`, which holds `labels.columns`.

    Subtracts the occupancies from `gradient`, which has the same shape and dtype.
    """
    item_count, max_frame_count, _ = log_probs.shape
    batch = create_batch_frames(log_probs, 0, Interrupt())  # a zero summary disables normalization
    gradient_pair = split_by_dtype(np.empty(0) if gradient is None else gradient.ravel())
    losses, max_label_length = np.empty(item_count), labels.ids.shape[1]
    items_per_task = max(1, min(_MIN_TASK_FRAMES // max_frame_count, item_count // thread_count))

    def run_task(first_item: int) -> None:
        tokens, row, bands = allocate_workspace(max_frame_count, max_label_length)
        history = np.empty(0 if gradient is None else max_frame_count * len(row))
        item_range = first_item, min(first_item + items_per_task, item_count)
        _score_items(
            batch,
            frame_counts,
            labels,
            item_range,
            tokens,
            row,
            bands,
            history,
            losses,
            *gradient_pair,
        )

    map_in_parallel(run_task, range(0, item_count, items_per_task), thread_count, runner)
    return losses


@kernel
def _score_items(
    batch: Frames,
    frame_counts: Longs,
    labels: CompactLabels,
    item_range: tuple[int, int],
    tokens: Ints,
    row: Floats,
    bands: Ints,
    history: Floats,
    losses: Floats,
    float32_gradient: Floats,
    float64_gradient: Floats,
) -> None:
    zero = signed(0)  # a literal would make Numba recompile the kernels below
    for item in range(*item_range):
        first_row = item * len(batch.summary)
        frame_count = frame_counts[item]
        length = labels.lengths[item]
        frames = slice_batch_item(
            batch, first_row, batch.summary[:frame_count], batch.block_peaks, batch.is_log
        )
        write_padded_label(labels.ids[item], zero, length, frames.blank, tokens)
        losses[item], probability, block_count = run_unpruned_forward(
            frames, tokens, length, False, row, bands, history
        )
        if len(history) and losses[item] < np.inf:
            offset = first_row * batch.class_count
            subtract_occupancy(
                frames,
                tokens,
                length,
                probability,
                (zero, frame_count, block_count),
                bands,
                history,
                row,
                float32_gradient[offset:],
                float64_gradient[offset:],
            )


@kernel
def _compact_labels(
    targets: Longs, starts: Longs, lengths: Longs, column_by_token: Ints, columns: Longs, ids: Ints
) -> None:
    for item in range(len(lengths)):
        column_count = 1
        for position in range(lengths[item]):
            token = targets[starts[item] + position]
            if not column_by_token[token]:
                column_by_token[token], columns[item, column_count] = column_count, token
                column_count += 1
            ids[item, position] = column_by_token[token]
        for column in range(column_count):
            column_by_token[columns[item, column]] = 0
