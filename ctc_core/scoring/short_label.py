"""The probability and alignment of a short label in one kernel call, which saves call overhead."""

import numpy as np

from ctc_core._kernels.frames import Floats, Frames, Ints
from ctc_core.emissions import Emissions
from ctc_core.jit import kernel, signed
from ctc_core.scoring.alignment import Alignment, backtrack, get_final_state
from ctc_core.scoring.lattice import allocate_workspace, write_delimited_label
from ctc_core.scoring.loss import run_unpruned_forward

MAX_SHORT_LABEL_CELLS = 1 << 13  # frames x tokens; up to this size, pruning saves no time


def score_short_label(emissions: Emissions, token_ids: list[int]) -> tuple[float, Alignment | None]:
    """Return the log-probability and the alignment of `token_ids`, which are not validated."""
    ids = np.array(token_ids, np.int32)
    log_prob, greedy_gap, path, starts, ends, confidences = score_and_align(
        emissions.frames, ids, emissions.delimiter
    )
    emissions.interrupt.check()
    if log_prob == -np.inf:
        return log_prob, None
    path_score = emissions.best_path_score - greedy_gap
    return log_prob, Alignment(path, path_score, starts, ends, confidences)


@kernel
def score_and_align(
    frames: Frames, ids: Ints, delimiter: int
) -> tuple[float, float, Ints, Ints, Ints, Floats]:
    """Return (log-probability, greedy gap, path, starts, ends, confidences) for the label `ids`.

    The greedy gap is the log-probability of the greedy path minus that of the label's best path.
    The arrays are those of `Alignment`, and are undefined if the log-probability is -inf.
    """
    zero, frame_count = signed(0), len(frames.summary)  # a literal would cause a recompilation
    tokens, row, bands = allocate_workspace(frame_count, len(ids) + 1)
    history, path = np.empty(frame_count * len(row)), np.empty(frame_count, np.int32)
    spans, confidences = np.zeros((2, len(ids)), np.int32), np.zeros(len(ids))
    length = write_delimited_label(ids, zero, len(ids), frames.blank, delimiter, tokens)
    loss = run_unpruned_forward(frames, tokens, length, False, row, bands, history[:0])[0]
    greedy_gap, _, block_count = run_unpruned_forward(
        frames, tokens, length, True, row, bands, history
    )
    if not max(loss, greedy_gap) < np.inf:
        return -np.inf, greedy_gap, path, spans[0], spans[1], confidences
    final_state = get_final_state(length, delimiter)
    backtrack(
        frames,
        tokens,
        (zero, frame_count, block_count),
        final_state,
        bands,
        history,
        path,
        spans,
        confidences,
    )
    return -max(0.0, loss), greedy_gap, path, spans[0], spans[1], confidences
