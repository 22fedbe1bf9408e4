"""The forward pass over a label's lattice, and its replay in reverse order in bounded memory.

These are the forward variables (alpha) of Graves et al. (2006), section 4.1.

Position i of a row holds two states: the paths that have emitted i tokens and end in a blank, and
those that end in token i. A row is an array of blocks of LANES positions; each block is the blank's
`ExtendedFloat` followed by the token's. A frame visits only its *band*: the blocks that a path has
reached and from which it can still complete the label.

With a word delimiter, the label is stored as `| first | last |`. A path may re-enter a delimiter
from the blank that follows it, and may skip the outer two: position 0 holds the first, and the
position before the last is also final.
"""

import math
from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from ctc_core._kernels import simd
from ctc_core._kernels.arithmetic import (
    LN2,
    ZERO_EXPONENT,
    ExtendedFloat,
    add_extended,
    create_extended_zero,
    exp_extended,
    multiply_extended,
    select_extended_if_equal,
)
from ctc_core._kernels.frames import Floats, Frames, Ints, get_value
from ctc_core._kernels.simd import LANES, Float64x8
from ctc_core.emissions import Emissions
from ctc_core.errors import LimitError
from ctc_core.jit import inline_kernel, jitable, kernel, signed
from ctc_core.types import NO_DELIMITER

BLANK, NON_BLANK, BLOCK_SIZE = 0, 2 * LANES, 4 * LANES

# A probability of zero is represented as 2^TINY_EXPONENT. That is below any possible path, yet it
# can be divided out again, which gives the gradient at such an entry.
TINY_EXPONENT = -(2.0**40)

_HISTORY_BLOCKS = 1 << 17  # 32 MiB
_MAX_CHECKPOINTS = 16
_PADDING = LANES + 3
_MAX_UNPRUNED_LENGTH = 32
_PRUNING_MARGIN = 80.0  # bits: 2^34 pruned cells then cause a relative error below 2^-46
_MAX_INITIAL_BEAM, _MAX_FINITE_BEAM = 2.0**10, 2.0**24

# (floor, beam): a block is pruned from the edge of the band when all its cells are below 2^floor,
# or below 2^-beam times the frame's best cell.
type Pruning = tuple[float, float]
NO_PRUNING = (-math.inf, math.inf)


@inline_kernel
def load_block(row: Floats, block: int, state: int) -> ExtendedFloat:
    offset = block * BLOCK_SIZE + state
    return simd.load(row, offset), simd.load(row, offset + LANES)


@inline_kernel
def store_block(row: Floats, block: int, state: int, value: ExtendedFloat) -> None:
    offset = block * BLOCK_SIZE + state
    simd.store(row, offset, value[0])
    simd.store(row, offset + LANES, value[1])


@inline_kernel
def get_cell(row: Floats, position: int, state: int) -> tuple[float, float]:
    """Return the mantissa and the exponent of `state` at `position`."""
    offset = position // LANES * BLOCK_SIZE + state + position % LANES
    return row[offset], row[offset + LANES]


@inline_kernel
def _convert_emission(
    frames: Frames, t: int, values: Float64x8, relative_to_peak: bool
) -> ExtendedFloat:
    """Convert input values to probabilities, or to fractions of the frame's maximum probability."""
    frame = frames.summary[t]
    if frames.is_log:
        return exp_extended(
            values - frame["peak"] - (0.0 if relative_to_peak else frame["log_total"])
        )
    # The factor 2^100 avoids denormals.
    scaled = values * (2.0**100 / (frame["peak"] if relative_to_peak else frame["total"]))
    mantissa, exponent = simd.extract_mantissa(scaled), simd.extract_exponent(scaled) - 100.0
    return mantissa, simd.select_if_equal(values, 0.0, TINY_EXPONENT, exponent)


@inline_kernel
def get_blank_emission(frames: Frames, t: int, relative_to_peak: bool) -> ExtendedFloat:
    return _convert_emission(
        frames, t, simd.splat(get_value(frames, t, frames.blank)), relative_to_peak
    )


@inline_kernel
def gather_token_emissions(
    frames: Frames, t: int, tokens: Ints, block: int, relative_to_peak: bool
) -> ExtendedFloat:
    offset, token_offset = t * frames.class_count, block * LANES + 1
    if len(frames.float32_values):
        values = simd.gather(frames.float32_values, offset, tokens, token_offset)
    else:
        values = simd.gather(frames.float64_values, offset, tokens, token_offset)
    return _convert_emission(frames, t, values, relative_to_peak)


@inline_kernel
def get_delimiter(frames: Frames, tokens: Ints) -> int:
    """Return the token at position 0 of a padded label, or NO_DELIMITER if that is the blank."""
    return NO_DELIMITER if tokens[1] == frames.blank else signed(tokens[1])


@inline_kernel
def _sum_position(row: Floats, position: int, low: int, high: int, viterbi: bool) -> ExtendedFloat:
    """Return the sum of both states of `position` in all lanes; zero outside blocks [low, high)."""
    block, lane = position // LANES, position % LANES
    if not low <= block < high:
        return create_extended_zero()
    m, e = add_extended(load_block(row, block, BLANK), load_block(row, block, NON_BLANK), viterbi)
    return simd.splat(simd.extract_lane(m, lane)), simd.splat(simd.extract_lane(e, lane))


@inline_kernel
def _get_max_exponents(row: Floats, block: int) -> Float64x8:
    """Return the larger exponent of the two states at each position of `block`."""
    return simd.maximum(load_block(row, block, BLANK)[1], load_block(row, block, NON_BLANK)[1])


@kernel
def run_lattice_forward(
    frames: Frames,
    tokens: Ints,
    length: int,
    viterbi: bool,
    pruning: Pruning,
    max_blocks: float,
    start: int,
    stop: int,
    row: Floats,
    bands: Ints,
    history: Floats,
) -> tuple[float, float, int, float]:
    """Advance `row` over frames [start, stop), summing paths, or maximizing if `viterbi`.

        both[i]       = blank[i] + non_blank[i]
        incoming[i]   = blank[i-1] if token i repeats token i-1, else both[i-1]
        blank'[i]     = both[i] * y(blank)
        self_loop[i]  = both[i] if token i is the delimiter, else non_blank[i]
        non_blank'[i] = (self_loop[i] + incoming[i]) * y(token i)

    Token i is `tokens[i + 1]`. Each frame's band is written to `bands`, and its blocks to `history`
    while they fit. Aborts after `max_blocks`. Returns the label's probability as mantissa and
    exponent, the number of blocks visited, and the largest exponent of a pruned cell.
    """
    if start == 0:
        store_block(row, 0, BLANK, (simd.splat(1.0), simd.keep_first(0.0, 1, ZERO_EXPONENT)))
        store_block(row, 0, NON_BLANK, create_extended_zero())
        bands[0, 0], bands[0, 1] = 0, 1
    low, high, visited_blocks = bands[start, 0], bands[start, 1], 0
    pruned, delimiter = simd.splat(ZERO_EXPONENT), get_delimiter(frames, tokens)
    required_length = length if delimiter == NO_DELIMITER else max(length - 1, 0)
    for t in range(start, stop):
        if low == high or visited_blocks > max_blocks or simd.is_flag_set(frames.interrupt_flag):
            return 1.0, ZERO_EXPONENT, visited_blocks, simd.reduce_max(pruned)
        y_blank = get_blank_emission(frames, t, viterbi)
        keeps_history = (visited_blocks + high - low) * BLOCK_SIZE <= len(history)
        previous_blank = previous_both = create_extended_zero()
        max_exponents = simd.splat(ZERO_EXPONENT)
        for block in range(low, high):
            blank, non_blank = load_block(row, block, BLANK), load_block(row, block, NON_BLANK)
            both = add_extended(blank, non_blank, viterbi)
            block_tokens = simd.load(tokens, block * LANES + 1)
            if delimiter != NO_DELIMITER:
                delimiters = simd.splat(float(delimiter))
                non_blank = select_extended_if_equal(block_tokens, delimiters, both, non_blank)
            incoming = select_extended_if_equal(
                simd.load(tokens, block * LANES),
                block_tokens,
                _shift_up(previous_blank, blank),
                _shift_up(previous_both, both),
            )
            previous_blank, previous_both = blank, both
            blank = multiply_extended(both, y_blank)
            y_token = gather_token_emissions(frames, t, tokens, block, viterbi)
            non_blank = multiply_extended(add_extended(non_blank, incoming, viterbi), y_token)
            store_block(row, block, BLANK, blank)
            store_block(row, block, NON_BLANK, non_blank)
            max_exponents = simd.maximum(max_exponents, simd.maximum(blank[1], non_blank[1]))
            if keeps_history:
                store_block(history, visited_blocks, BLANK, blank)
                store_block(history, visited_blocks, NON_BLANK, non_blank)
            visited_blocks += 1

        min_position = required_length - (len(frames.summary) - 1 - t)
        while low < high and (low + 1) * LANES <= min_position:
            low += 1
        floor = max(pruning[0], simd.reduce_max(max_exponents) - pruning[1])
        while low < high and not simd.mask_at_least(_get_max_exponents(row, low), floor):
            pruned = simd.maximum(pruned, _get_max_exponents(row, low))
            low += 1
        while low < high and not simd.mask_at_least(_get_max_exponents(row, high - 1), floor):
            pruned = simd.maximum(pruned, _get_max_exponents(row, high - 1))
            high -= 1
        if low < high and high * LANES <= length and high * LANES <= t + 2:
            edge = simd.keep_first(-np.inf, LANES - 1, _get_max_exponents(row, high - 1))
            if simd.extract_lane(edge, LANES - 1) >= floor:
                store_block(row, high, BLANK, create_extended_zero())
                store_block(row, high, NON_BLANK, create_extended_zero())
                high += 1
            else:
                pruned = simd.maximum(pruned, edge)
        bands[t + 1, 0], bands[t + 1, 1] = low, high

    total = _sum_position(row, length, low, high, viterbi)
    if required_length < length:
        total = add_extended(
            total, _sum_position(row, required_length, low, high, viterbi), viterbi
        )
    mantissa, exponent = simd.extract_lane(total[0], 0), simd.extract_lane(total[1], 0)
    if exponent <= (ZERO_EXPONENT if frames.is_log else TINY_EXPONENT) / 2:
        mantissa, exponent = 1.0, ZERO_EXPONENT
    return mantissa, exponent, visited_blocks, simd.reduce_max(pruned)


@inline_kernel
def _shift_up(previous: ExtendedFloat, value: ExtendedFloat) -> ExtendedFloat:
    return simd.shift_up(previous[0], value[0]), simd.shift_up(previous[1], value[1])


@jitable
def allocate_workspace(frame_count: int, max_length: int) -> tuple[Ints, Floats, Ints]:
    """Allocate the `tokens`, `row` and `bands` arrays of `run_lattice_forward`."""
    tokens = np.empty(max_length + _PADDING, np.int32)
    row = np.empty((max_length // LANES + 1) * BLOCK_SIZE)
    return tokens, row, np.empty((frame_count + 1, 2), np.int32)


@kernel
def write_padded_label(label: Ints, start: int, stop: int, blank: int, tokens: Ints) -> None:
    """Write `label[start:stop]` to `tokens`, padded with blanks for reads of whole blocks."""
    for index in range(stop - start + _PADDING):
        tokens[index] = label[start + index - 2] if 2 <= index < stop - start + 2 else blank


@kernel
def write_delimited_label(
    label: Ints, start: int, stop: int, blank: int, delimiter: int, tokens: Ints
) -> int:
    """Write a padded label between two delimiters, if there is one, and return its new length.

    The workspace must hold one token more than the label.
    """
    write_padded_label(label, start, stop, blank, tokens)
    length = stop - start
    if delimiter == NO_DELIMITER:
        return length
    tokens[1] = tokens[length + 2 if length else 1] = delimiter
    tokens[length + _PADDING] = blank
    return length + 1 if length else 0


class Lattice:
    """A completed forward pass. `log_prob` is -inf if no path collapses to the label.

    With `viterbi`, `log_prob` is that of the best path minus that of the greedy path. `full_band`
    disables the pruning of cells that are too improbable to affect it. Raises `LimitError` after
    visiting more than `emissions.max_cells` positions.
    """

    def __init__(
        self,
        emissions: Emissions,
        label: Ints,
        *,
        viterbi: bool = False,
        replayable: bool = False,
        full_band: bool = False,
    ) -> None:
        self._emissions, self._viterbi, self._label_length = emissions, viterbi, len(label)
        self.tokens, self.row, self.bands = allocate_workspace(len(emissions), len(label) + 1)
        self.length = write_delimited_label(
            label, 0, len(label), emissions.blank, emissions.delimiter, self.tokens
        )
        row_blocks = len(self.row) // BLOCK_SIZE
        history_blocks = (
            max(row_blocks, min(row_blocks * len(emissions), _HISTORY_BLOCKS)) if replayable else 0
        )
        self.history = np.empty(history_blocks * BLOCK_SIZE)

        ceiling = 0.0 if viterbi else emissions.best_path_score / LN2
        beam = min(2 * _PRUNING_MARGIN - ceiling, _MAX_INITIAL_BEAM)
        self._run_until_exact(
            math.inf if full_band or self.length <= _MAX_UNPRUNED_LENGTH else beam
        )
        is_possible = self.exponent > ZERO_EXPONENT
        self.log_prob = math.log(self.mantissa) + self.exponent * LN2 if is_possible else -math.inf

    def _run_until_exact(self, beam: float) -> None:
        """Repeat the forward pass with less pruning until the pruning cannot affect the result.

        A cell contributes at most its own probability, so pruning far below the result is exact. A
        pass with a beam finds a lower bound on the result cheaply, and that bound sets the next
        pass's floor.
        """
        max_cells = self._emissions.max_cells
        floor, blocks_left, self.exponent = -math.inf, max_cells / LANES, ZERO_EXPONENT
        self.mantissa, self._pruning = 1.0, (floor, beam)
        while True:
            m, e, self._visited_blocks, pruned = self._run_forward(
                (floor, beam), blocks_left=blocks_left
            )
            if (blocks_left := blocks_left - self._visited_blocks) < 0:
                raise LimitError(
                    f"Scoring a label of {self._label_length:,} tokens over "
                    f"{len(self._emissions):,} frames exceeds the limit of {max_cells:,.0f} "
                    "lattice cells (max_cells). A label that fits the input poorly needs more "
                    "cells; check the label, or split the input."
                )
            gain = math.log2(m / self.mantissa) + (e - self.exponent)
            has_converged = e > ZERO_EXPONENT and gain < 1e-12
            self.mantissa, self.exponent, self._last_pruning = m, e, (floor, beam)
            if not has_converged:
                self._pruning = floor, beam
            if beam == math.inf or pruned + _PRUNING_MARGIN <= e:
                return
            floor = e - _PRUNING_MARGIN - 2 if e > ZERO_EXPONENT else -math.inf
            beam = (
                math.inf if has_converged or 64 * beam > min(-floor, _MAX_FINITE_BEAM) else 8 * beam
            )

    def replay(self) -> Iterator[tuple[int, int, int]]:
        """Fill `history` with one segment of frames at a time, in reverse order.

        Yields (start, stop, block count). If the whole history does not fit, segments are
        recomputed from checkpoints.
        """
        if self._visited_blocks * BLOCK_SIZE <= len(self.history):
            yield 0, len(self._emissions), self._visited_blocks
            return
        if self._pruning != self._last_pruning:  # a narrower band holds the same paths
            self._run_forward(self._pruning)
        yield from self._replay_range(0, len(self._emissions))

    def _replay_range(self, start: int, stop: int) -> Iterator[tuple[int, int, int]]:
        block_count = int(np.diff(self.bands[start:stop]).sum())
        segment_count = min(
            -(-block_count * BLOCK_SIZE // len(self.history)), _MAX_CHECKPOINTS, stop - start
        )
        if segment_count == 1:
            self._run_forward(self._pruning, start, stop)
            yield start, stop, block_count
            return
        checkpoints = []
        for segment_start, segment_stop in pairwise(
            start + (stop - start) * k // segment_count for k in range(segment_count + 1)
        ):
            band = slice(*self.bands[segment_start] * BLOCK_SIZE)
            checkpoints.append((segment_start, segment_stop, band, self.row[band].copy()))
            if segment_stop < stop:
                self._run_forward(self._pruning, segment_start, segment_stop)
        for segment_start, segment_stop, band, saved in reversed(checkpoints):
            self.row[band] = saved
            yield from self._replay_range(segment_start, segment_stop)

    def _run_forward(
        self, pruning: Pruning, start: int = 0, stop: int = 0, blocks_left: float = math.inf
    ) -> tuple[float, float, int, float]:
        result = run_lattice_forward(
            self._emissions.frames,
            self.tokens,
            self.length,
            self._viterbi,
            pruning,
            blocks_left,
            start,
            stop or len(self._emissions),
            self.row,
            self.bands,
            self.history,
        )
        self._emissions.interrupt.check()
        return result
