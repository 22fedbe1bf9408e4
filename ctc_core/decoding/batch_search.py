"""Compute the statistics, unguided search, loss and alignment of many small matrices in one call.

On a small matrix a kernel takes less time than waking a thread, so threads that alternate on the
GIL are slower than a single one. Here all threads first run these kernels without the GIL, and one
thread then builds the readings from the results.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ctc_core._kernels.frames import (
    CLASSES_PER_BLOCK,
    FRAME_SUMMARY,
    Floats,
    Frames,
    Records,
    slice_batch_item,
)
from ctc_core._kernels.statistics import Statistics, compute_frame_statistics
from ctc_core.emissions import create_batch_frames
from ctc_core.interrupt import Interrupt
from ctc_core.jit import kernel, signed
from ctc_core.options import Options
from ctc_core.results import Hypothesis
from ctc_core.scoring.alignment import Alignment
from ctc_core.scoring.short_label import score_and_align
from ctc_core.search.advance import run_search
from ctc_core.search.candidate_pool import MIN_RANK, compute_beam_threshold
from ctc_core.search.prefix_beam import get_default_prune
from ctc_core.types import TokenIds

FRAMES_PER_CALL = 1600  # enough work to amortize releasing and reacquiring the GIL
MAX_ALIGNED_FRAMES = 512  # the alignment's lattice is not pruned here

_NO_SUMMARIES = np.empty(0, FRAME_SUMMARY)


class PrecomputedResult(NamedTuple):
    """The result of an unguided search of one matrix, which `decode_input` then does not repeat.

    It is valid only for the matrix, alphabet and options that it was computed from.
    """

    statistics: Statistics
    """The per-frame statistics that `Emissions` would compute."""
    hypothesis: Hypothesis
    """The best token sequence, without its text."""
    log_prob: float
    """Its exact log-probability. Meaningful only if the option `details` is true."""
    alignment: Alignment | None
    """Its best alignment. Meaningful only if the option `details` is true."""


def search_batch(
    batch: Floats,
    lengths: list[int],
    blank: int,
    delimiter: int,
    options: Options,
    interrupt: Interrupt,
    summaries: Records = _NO_SUMMARIES,
) -> list[PrecomputedResult | None]:
    """Search each item of an [N, T, V] array. An invalid or interrupted item's result is None.

    If [N, T] `summaries` are provided, the frames count as validated and `options.kind` as
    resolved.
    """
    prune = get_default_prune(1, None) if options.prune is None else options.prune
    outputs = _search_items(
        create_batch_frames(batch, blank, interrupt),
        np.array([length if 0 < length <= batch.shape[1] else 0 for length in lengths]),
        summaries.ravel(),
        delimiter,
        options.kind in ("auto", "probs"),
        int(options.effective_beam_width),
        compute_beam_threshold(options.effective_beam_width, 1, prune),
        bool(options.details),
    )
    results: list[PrecomputedResult | None] = [None] * len(lengths)
    for item, statistics, token_ids, score, (log_prob, path_cost, path, *spans) in outputs:
        hypothesis = Hypothesis(None, TokenIds.from_iterable(token_ids.tolist(), blank), score)
        _, _, (_, (greedy_score, _)) = statistics
        alignment = Alignment(path, greedy_score - path_cost, *spans)
        results[item] = PrecomputedResult(statistics, hypothesis, log_prob, alignment)
    return results


@kernel
def build_statistics(summary: Records, class_count: int) -> Statistics:
    """Build the statistics of frames that were validated elsewhere, from their [T] summary.

    The block peaks are infinite, so that no search skips a block.
    """
    block_peaks = np.full((len(summary), -(-class_count // CLASSES_PER_BLOCK)), np.inf)
    greedy_score = 0.0
    for t in range(len(summary)):
        greedy_score += summary[t]["log_best"]
    return summary, block_peaks, ((-1, -1, False), (greedy_score, -1))


@kernel
def _search_items(
    batch: Frames,
    lengths: NDArray[np.int64],
    summaries: Records,
    delimiter: int,
    may_be_probs: bool,
    beam_width: int,
    threshold: float,
    has_details: bool,
) -> list[Any]:
    """Return (index, statistics, token ids, score, `score_and_align` result) per valid item."""
    results = []
    n_best, no_floors = signed(1), np.empty(0)  # a literal 1 would recompile `run_search`
    for item in range(len(lengths)):
        first_row, frame_count = item * len(batch.summary), lengths[item]
        if len(summaries):
            summary, block_peaks, validation = build_statistics(
                summaries[first_row : first_row + frame_count], batch.class_count
            )
        else:
            summary = np.empty_like(batch.summary[:frame_count])
            block_peaks = np.empty_like(batch.block_peaks[:frame_count])
            validation = compute_frame_statistics(
                *slice_batch_item(batch, first_row, summary, block_peaks, may_be_probs)
            )
        invalid_frame, unnormalized_frame, _ = validation[0]
        if invalid_frame >= 0 or not frame_count:
            continue
        is_log = not may_be_probs or unnormalized_frame >= 0
        frames = slice_batch_item(batch, first_row, summary, block_peaks, is_log)
        (sequences, scores), _ = run_search(
            frames, delimiter, None, beam_width, n_best, threshold, MIN_RANK, no_floors
        )
        if len(sequences):
            token_ids = sequences[0, : signed(scores[0, 2])]
            scored_ids = token_ids if has_details else token_ids[:0]  # one result type for both
            details = score_and_align(frames, scored_ids, delimiter)
            if details[0] > -np.inf or not has_details:
                statistics = summary, block_peaks, validation
                results.append((item, statistics, token_ids, scores[0, 0], details))
    return results
