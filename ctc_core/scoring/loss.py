"""The CTC loss, -log P(label | input), and its gradient."""

import math
from collections.abc import Sequence
from itertools import chain, pairwise

import numpy as np

from ctc_core._kernels import simd
from ctc_core._kernels.arithmetic import (
    LN2,
    ZERO_EXPONENT,
    ExtendedFloat,
    add_extended,
    create_extended_zero,
    multiply_extended,
    select_extended_if_equal,
)
from ctc_core._kernels.frames import Floats, Frames, Ints
from ctc_core._kernels.simd import LANES, Float64x8
from ctc_core.emissions import Emissions, Label, split_by_dtype
from ctc_core.jit import inline_kernel, kernel, signed, unsigned
from ctc_core.scoring.lattice import (
    BLANK,
    NO_PRUNING,
    NON_BLANK,
    Lattice,
    allocate_workspace,
    gather_token_emissions,
    get_blank_emission,
    get_delimiter,
    load_block,
    run_lattice_forward,
    store_block,
    write_delimited_label,
)
from ctc_core.types import NO_DELIMITER


def frames_needed(label: Sequence[int]) -> int:
    """Return the minimum frame count for `label`, including a blank between equal tokens."""
    return len(label) + sum(a == b for a, b in pairwise(label))


def loss(emissions: Emissions, label: Label) -> float:
    """Return -log P(label), summed over all alignments; inf if the label has probability zero."""
    return max(0.0, -Lattice(emissions, emissions.check_label(label)).log_prob)


def losses(emissions: Emissions, labels: Sequence[Sequence[int]]) -> Floats:
    """Return the loss of each of `labels`, computed in one kernel call."""
    ids = emissions.check_label(list(chain.from_iterable(labels)))
    lengths = np.fromiter(map(len, labels), np.int32, len(labels))
    tokens, row, bands = allocate_workspace(len(emissions), int(lengths.max(initial=0)) + 1)
    result = np.empty(len(labels))
    _compute_losses(
        emissions.frames, ids, lengths, emissions.delimiter, tokens, row, bands, np.empty(0), result
    )
    emissions.interrupt.check()
    return np.maximum(result, 0.0)


def loss_and_gradient(emissions: Emissions, label: Label) -> tuple[float, Floats]:
    """Return the loss, and its gradient with respect to the input matrix, in its shape and dtype.

    For logits, the gradient includes the softmax; each probability or log-probability is treated as
    a free variable. If the label has probability zero, the loss is inf and the gradient is zero.
    """
    matrix, ids = emissions.matrix, emissions.check_label(label)
    lattice = Lattice(emissions, ids, replayable=True, full_band=emissions.kind == "probs")
    if lattice.log_prob == -math.inf:
        return math.inf, emissions.restore_input_shape(np.zeros_like(matrix))
    through_softmax = emissions.kind == "logits"
    gradient = (
        emissions.compute_probabilities(matrix.dtype) if through_softmax else np.zeros_like(matrix)
    )
    row = np.empty_like(lattice.row)
    for segment in lattice.replay():
        subtract_occupancy(
            emissions.frames,
            lattice.tokens,
            lattice.length,
            (lattice.mantissa, lattice.exponent),
            segment,
            lattice.bands,
            lattice.history,
            row,
            *split_by_dtype(gradient.ravel()),
        )
    if emissions.kind == "probs":  # 1 / p can overflow
        np.maximum(gradient, np.finfo(matrix.dtype).min, out=gradient)
    return max(0.0, -lattice.log_prob), emissions.restore_input_shape(gradient)


@inline_kernel
def run_unpruned_forward(
    frames: Frames,
    tokens: Ints,
    length: int,
    viterbi: bool,
    row: Floats,
    bands: Ints,
    history: Floats,
) -> tuple[float, tuple[float, float], int]:
    """Return the loss, the probability as (mantissa, exponent), and the visited block count."""
    start, frame_count = signed(0), len(frames.summary)  # a literal would cause a recompilation
    m, e, visited_blocks, _ = run_lattice_forward(
        frames, tokens, length, viterbi, NO_PRUNING, np.inf, start, frame_count, row, bands, history
    )
    return -(math.log(m) + e * LN2) if e > ZERO_EXPONENT else np.inf, (m, e), visited_blocks


@kernel
def _compute_losses(
    frames: Frames,
    ids: Ints,
    lengths: Ints,
    delimiter: int,
    tokens: Ints,
    row: Floats,
    bands: Ints,
    no_history: Floats,
    result: Floats,
) -> None:
    start = signed(0)  # a literal would make Numba recompile `write_padded_label`
    for index in range(len(lengths)):
        stop = start + signed(lengths[index])
        length = write_delimited_label(ids, start, stop, frames.blank, delimiter, tokens)
        result[index], _, _ = run_unpruned_forward(
            frames, tokens, length, False, row, bands, no_history
        )
        start = stop


@kernel
def subtract_occupancy(
    frames: Frames,
    tokens: Ints,
    length: int,
    probability: tuple[float, float],
    segment: tuple[int, int, int],
    bands: Ints,
    history: Floats,
    row: Floats,
    float32_gradient: Floats,
    float64_gradient: Floats,
) -> None:
    """Run the backward pass over `segment`, and subtract the occupancies from the gradient.

    `row` holds the backward variables of the frame after the segment. One of the two flat gradient
    arrays is empty.

        after_blank[i]     = blank[i] + non_blank[i+1]
        after_non_blank[i] = non_blank[i] + (blank[i] if token i+1 repeats it else after_blank[i])

    If token i is the delimiter, non_blank[i] is then added to after_blank[i].

    A state's occupancy, alpha * after / probability, is the posterior probability of the label's
    paths through it, and the derivative of log P with respect to the log-probability that it emits.
    """
    start, stop, cursor = segment
    min_occupancy = 1e-300 if len(float64_gradient) else 1e-30
    delimiter = get_delimiter(frames, tokens)
    for t in range(stop - 1, start - 1, -1):
        low, high = bands[t, 0], bands[t, 1]
        next_low, next_high = bands[t + 1, 0], bands[t + 1, 1]
        if t == len(frames.summary) - 1:
            # Append a blank or delimiter of probability 1 to every path.
            next_low, next_high = length // LANES, length // LANES + 1
            exponents = simd.keep_first(0.0, length % LANES + 1, ZERO_EXPONENT)
            exponents = simd.keep_first(ZERO_EXPONENT, length % LANES, exponents)
            store_block(row, next_low, BLANK, create_extended_zero())
            store_block(row, next_low, NON_BLANK, create_extended_zero())
            final_state = BLANK if delimiter == NO_DELIMITER else NON_BLANK
            store_block(row, next_low, final_state, (simd.splat(1.0), exponents))
        y_blank, blank_occupancy = get_blank_emission(frames, t, False), simd.splat(0.0)
        next_block = (
            load_block(row, high, NON_BLANK)
            if next_low <= high < next_high
            else create_extended_zero()
        )
        offset = t * frames.class_count
        for block in range(high - 1, low - 1, -1):
            cursor -= 1
            blank = non_blank = create_extended_zero()
            if next_low <= block < next_high:
                blank, non_blank = load_block(row, block, BLANK), load_block(row, block, NON_BLANK)
            next_non_blank = (
                simd.shift_down(non_blank[0], next_block[0]),
                simd.shift_down(non_blank[1], next_block[1]),
            )
            next_block, token_offset = non_blank, block * LANES + 1
            after_blank = add_extended(blank, next_non_blank, False)
            block_tokens = simd.load(tokens, token_offset)
            next_tokens = simd.load(tokens, token_offset + 1)
            outgoing = select_extended_if_equal(block_tokens, next_tokens, blank, after_blank)
            after_non_blank = add_extended(non_blank, outgoing, False)
            if delimiter != NO_DELIMITER:
                with_reentry = add_extended(after_blank, non_blank, False)
                delimiters = simd.splat(float(delimiter))
                after_blank = select_extended_if_equal(
                    block_tokens, delimiters, with_reentry, after_blank
                )
            y_token = gather_token_emissions(frames, t, tokens, block, False)
            store_block(row, block, BLANK, multiply_extended(after_blank, y_blank))
            store_block(row, block, NON_BLANK, multiply_extended(after_non_blank, y_token))

            alpha = load_block(history, cursor, BLANK)
            occupancy = _compute_occupancy(frames, t, alpha, after_blank, y_blank, probability)
            blank_occupancy = blank_occupancy + occupancy
            alpha = load_block(history, cursor, NON_BLANK)
            occupancy = _compute_occupancy(frames, t, alpha, after_non_blank, y_token, probability)
            if simd.mask_at_least(occupancy, min_occupancy):
                # Flush tiny values to zero, as denormals are slow.
                occupancy = simd.select_if_at_least(occupancy, min_occupancy, occupancy, 0.0)
                if len(float32_gradient):
                    simd.scatter_subtract(float32_gradient, offset, tokens, token_offset, occupancy)
                else:
                    simd.scatter_subtract(float64_gradient, offset, tokens, token_offset, occupancy)
        _subtract_from_gradient(
            float32_gradient,
            float64_gradient,
            offset + frames.blank,
            simd.reduce_sum(blank_occupancy),
        )


@inline_kernel
def _compute_occupancy(
    frames: Frames,
    t: int,
    alpha: ExtendedFloat,
    after: ExtendedFloat,
    y: ExtendedFloat,
    probability: tuple[float, float],
) -> Float64x8:
    m, e = alpha[0] * after[0] * (1 / probability[0]), alpha[1] + after[1] - probability[1]
    if frames.is_log:
        return m * simd.exp2_integer(simd.minimum(e, 4.0))  # only rounding errors can reach the cap
    return m / (y[0] * frames.summary[t]["total"]) * simd.exp2_integer(simd.minimum(e - y[1], 1e3))


@inline_kernel
def _subtract_from_gradient(
    float32_gradient: Floats, float64_gradient: Floats, offset: int, amount: float
) -> None:
    if len(float32_gradient):
        float32_gradient[unsigned(offset)] -= amount
    else:
        float64_gradient[unsigned(offset)] -= amount
