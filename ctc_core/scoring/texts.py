"""Scores of a text, whose probability is the sum over all of its tokenizations.

Each function takes one tokenization, `token_ids`. If that is the only one, as with most character
alphabets, the lattice of that label gives the result. `emissions` must have the alphabet's
delimiter.
"""

import math
from collections import defaultdict
from collections.abc import Callable

import numpy as np

from ctc_core._kernels.frames import Floats, Frames, Ints, Records
from ctc_core.emissions import Emissions
from ctc_core.errors import LimitError
from ctc_core.interrupt import iter_interruptible
from ctc_core.jit import kernel
from ctc_core.scoring.forward import (
    MAX_STORED_CELLS,
    ForwardResult,
    get_best_tokens,
    run_graph_forward,
)
from ctc_core.scoring.graph import Graph, build_graph_from_arcs
from ctc_core.scoring.loss import frames_needed, loss, loss_and_gradient
from ctc_core.scoring.tokenizations import Tokenizations, find_tokenizations
from ctc_core.text.alphabet import Alphabet

_PRUNING_MARGIN = 50.0  # nats: 10^8 pruned cells then cause a relative error below 10^-13
_RELATIVE_CELL_COST = 10  # a graph cell costs as much as this many lattice cells


def compute_text_loss(
    emissions: Emissions, alphabet: Alphabet, text: str, token_ids: list[int]
) -> float:
    """Return -log P(text); inf if the text has probability zero."""
    if (tokenizations := find_tokenizations(alphabet, text)) is None:
        return loss(emissions, token_ids)
    return max(0.0, -_run_exact_forward(emissions, tokenizations).log_prob)


def find_best_tokenization(
    emissions: Emissions, alphabet: Alphabet, text: str, token_ids: list[int]
) -> list[int]:
    """Return the tokenization with the most probable path; `token_ids` if all are impossible."""
    if (tokenizations := find_tokenizations(alphabet, text)) is None:
        return token_ids
    result = _run_exact_forward(emissions, tokenizations, viterbi=True, keeps_history=True)
    return get_best_tokens(result, emissions) if result.log_prob > -math.inf else token_ids


def compute_text_min_frames(alphabet: Alphabet, text: str, token_ids: list[int]) -> int:
    """Return the minimum number of frames over all tokenizations of `text`."""
    if (tokenizations := find_tokenizations(alphabet, text)) is None:
        return frames_needed(token_ids)
    arrivals = defaultdict[int, list[tuple[int, int]]](list)  # (frames, last token) at each state
    arrivals.update((start, [(0, -1)]) for start in tokenizations.starts)
    for source, target, token in iter_interruptible(tokenizations.arcs):
        frame_count = min(count + (last == token) for count, last in arrivals[source])
        arrivals[target].append((frame_count + 1, token))
    return min(count for end in tokenizations.ends for count, _ in arrivals[end])


def compute_text_loss_and_gradient(
    emissions: Emissions, alphabet: Alphabet, text: str, token_ids: list[int]
) -> tuple[float, Floats]:
    """Return -log P(text) and its gradient, with the conventions of `loss_and_gradient`."""
    if (tokenizations := find_tokenizations(alphabet, text)) is None:
        return loss_and_gradient(emissions, token_ids)
    matrix, is_unpruned = emissions.matrix, emissions.kind == "probs"
    forward_result = _run_exact_forward(
        emissions, tokenizations, keeps_history=True, is_unpruned=is_unpruned
    )
    if forward_result.log_prob == -math.inf:
        return math.inf, np.zeros_like(matrix)
    backward_result = _run_exact_forward(
        emissions,
        tokenizations.reverse_arcs(),
        keeps_history=True,
        is_unpruned=is_unpruned,
        backward=True,
    )
    gradient = (
        emissions.compute_probabilities() if emissions.kind == "logits" else np.zeros(matrix.shape)
    )
    forward_arc_indices = _map_reversed_arcs(forward_result.graph, backward_result.graph)
    histories = (
        (forward_result.cells, forward_result.frame_offsets),
        (backward_result.cells, backward_result.frame_offsets),
    )
    _subtract_occupancy(
        emissions.frames,
        forward_result.graph.arcs,
        forward_arc_indices,
        *histories,
        forward_result.log_prob,
        gradient,
    )
    gradient = gradient.clip(min=np.finfo(matrix.dtype).min).astype(matrix.dtype)
    return max(0.0, -forward_result.log_prob), gradient


def _run_exact_forward(
    emissions: Emissions,
    tokenizations: Tokenizations,
    *,
    viterbi: bool = False,
    backward: bool = False,
    keeps_history: bool = False,
    is_unpruned: bool = False,
) -> ForwardResult:
    """Run the forward pass with a floor that is too low to affect the result.

    A cell contributes at most its own probability, so a floor far below the result is exact. The
    first floor is estimated from the greedy path, and lowered until the result confirms it.
    """
    greedy_log_probs = emissions.frames.summary["log_best"].cumsum()
    # A single path cannot gain on the greedy path in later frames, but a sum of paths can.
    ceilings = greedy_log_probs if viterbi else np.full(len(greedy_log_probs), greedy_log_probs[-1])
    create_graph = _create_graph_factory(tokenizations, emissions.blank)
    margin = math.inf if is_unpruned else 2 * _PRUNING_MARGIN
    while True:
        result = run_graph_forward(
            emissions,
            create_graph,
            ceilings - margin,
            emissions.max_cells / _RELATIVE_CELL_COST,
            viterbi=viterbi,
            backward=backward,
            keeps_history=keeps_history,
        )
        if result is None:
            raise LimitError(
                f"Scoring the tokenizations of a text ({len(tokenizations.arcs):,} arcs) over "
                f"{len(emissions):,} frames exceeds the limit of {emissions.max_cells:,.0f} "
                f"lattice cells (max_cells) or of {MAX_STORED_CELLS:,} stored cells; "
                "split the input."
            )
        greedy_gap = greedy_log_probs[-1] - result.log_prob
        if margin == math.inf or greedy_gap + _PRUNING_MARGIN <= margin:
            return result
        margin = greedy_gap + _PRUNING_MARGIN + 1 if greedy_gap < math.inf else margin * 8
        margin = margin if margin < 1e7 else math.inf


def _create_graph_factory(tokenizations: Tokenizations, blank: int) -> Callable[[int], Graph]:
    graph = build_graph_from_arcs(*tokenizations, blank)
    return lambda _: graph._replace(states=graph.states.copy(), arcs=graph.arcs.copy())


def _map_reversed_arcs(forward_graph: Graph, reversed_graph: Graph) -> Ints:
    """Return the index in `forward_graph` of each arc of `reversed_graph`, or an unused index."""
    fields = ["source", "target", "token"]
    index_by_arc = {
        arc: position for position, arc in enumerate(forward_graph.arcs[fields].tolist())
    }
    indices = [
        index_by_arc.get((b, a, token), len(index_by_arc))
        for a, b, token in reversed_graph.arcs[fields].tolist()
    ]
    return np.array(indices, np.int32)


@kernel
def _subtract_occupancy(
    frames: Frames,
    arcs: Records,
    forward_arc_indices: Ints,
    forward_history: tuple[Records, Ints],
    backward_history: tuple[Records, Ints],
    log_prob: float,
    gradient: Floats,
) -> None:
    """Subtract each arc's occupancy, alpha * beta / P, from the [T, V] `gradient`.

    If the input holds probabilities, the occupancy is divided by the emission probability y.
    """
    forward_cells, forward_offsets = forward_history
    backward_cells, backward_offsets = backward_history
    frame_count, beta = len(frames.summary), np.full(len(arcs) + 1, -np.inf)
    for t in range(frame_count):
        step = frame_count - t
        beta_cells = backward_cells[backward_offsets[step] : backward_offsets[step + 1]]
        for cell in beta_cells:
            beta[forward_arc_indices[cell["arc"]]] = cell["before"]
        for cell in forward_cells[forward_offsets[t + 1] : forward_offsets[t + 2]]:
            alpha = (
                cell["after"] if frames.is_log else cell["before"] - frames.summary[t]["log_total"]
            )
            gradient[t, arcs[cell["arc"]]["token"]] -= math.exp(
                alpha + beta[cell["arc"]] - log_prob
            )
        for cell in beta_cells:
            beta[forward_arc_indices[cell["arc"]]] = -np.inf
