"""The forward pass over an automaton: the probability of all token sequences that it accepts.

alpha(a) is the probability of the paths whose latest frame lies on arc a. A path stays on its arc,
or takes the next one if that has another token; the blank counts as a token here:

    alpha'(a) = (alpha(a) + sum of alpha(b) for b into a's source with another token) * y(a's token)

Only the arcs whose alpha reaches the frame's floor are kept for the next frame, as a list of cells.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ctc_core._kernels import simd
from ctc_core._kernels.arithmetic import log_add
from ctc_core._kernels.frames import (
    Floats,
    Frames,
    Ints,
    Record,
    Records,
    get_log_prob,
    get_value,
    to_log_prob,
    to_value_bound,
)
from ctc_core.emissions import Emissions
from ctc_core.guides.characters import CHARACTER
from ctc_core.guides.state import GUIDE_STATE, GuideAutomata
from ctc_core.jit import inline_kernel, kernel, unsigned
from ctc_core.scoring import graph as graphs
from ctc_core.scoring.graph import Graph
from ctc_core.text.word_boundaries import normalize_label

# log alpha `before` and `after` the frame's emission. `next` links the cells that reach one state.
CELL = np.dtype([("before", "f8"), ("after", "f8"), ("arc", "i4"), ("next", "i4")])
NO_POOLS = np.empty((0, 0))

_NO_GUIDE = GuideAutomata(
    np.empty(0, CHARACTER), np.empty(0, np.int32), False, np.empty((0, 2), np.int32)
)
_COUNTERS = np.dtype([("written", "i8"), ("dropped", "f8")])
_DONE, _OUT_OF_CAPACITY, _OVER_BUDGET = range(3)
MAX_STORED_CELLS = 1 << 23  # 192 MiB


class ForwardResult(NamedTuple):
    """The result of `run_graph_forward`.

    If the history was kept, the cells of frame t are
    `cells[frame_offsets[t + 1]:frame_offsets[t + 2]]`. `dropped` is an upper bound on the mass of
    the pruned cells, each in multiples of its frame's floor.
    """

    log_prob: float
    dropped: float
    graph: Graph
    cells: Records
    frame_offsets: Ints


class _FrameContext(NamedTuple):
    t: int
    floor: float
    frames_left: int  # frames after this one


class _Workspace(NamedTuple):
    graph: Graph
    cells: Records
    mass_by_token: Floats  # the log-probability of reaching the current state, by last token
    counters: Records  # of one element
    viterbi: bool


def run_graph_forward(
    emissions: Emissions,
    create_graph: Callable[[int], Graph],
    floors: Floats,
    budget: float,
    *,
    guide: GuideAutomata = _NO_GUIDE,
    pool_log_probs: Floats = NO_POOLS,
    beam: float = math.inf,
    viterbi: bool = False,
    backward: bool = False,
    keeps_history: bool = False,
) -> ForwardResult | None:
    """Sum the accepted paths, or maximize if `viterbi`. Return None if a limit is exceeded.

    The limits are `budget` visited cells and MAX_STORED_CELLS stored cells.

    `create_graph(arc_capacity)` returns a new graph; only a lazy graph uses the capacity.
    Token V + i represents a pool of improbable tokens, with log-probability `pool_log_probs[t, i]`.
    `backward` reads the frames in reverse order. A cell is pruned if its log-probability is below
    `floors` [T] at its frame, or `beam` nats below the maximum that the best cell could reach.
    """
    frame_offsets, arc_capacity = np.empty(len(emissions) + 2, np.int32), 1 << 13
    while arc_capacity <= MAX_STORED_CELLS:
        graph = create_graph(arc_capacity)
        cell_capacity = max(
            2 * len(graph.arcs), min(16 * arc_capacity, MAX_STORED_CELLS) * keeps_history
        )
        cells, flags = np.empty(cell_capacity, CELL), (viterbi, backward, keeps_history)
        status, total, dropped = _run_forward(
            emissions.frames,
            guide,
            graph,
            pool_log_probs,
            floors,
            beam,
            flags,
            float(budget),
            cells,
            frame_offsets,
        )
        emissions.interrupt.check()
        if status != _OUT_OF_CAPACITY:
            return (
                ForwardResult(total, dropped, graph, cells, frame_offsets)
                if status == _DONE
                else None
            )
        arc_capacity = (
            arc_capacity * 8 if arc_capacity < MAX_STORED_CELLS // 8 else arc_capacity * 2
        )
    return None


def get_best_tokens(result: ForwardResult, emissions: Emissions) -> list[int]:
    """Return the token sequence of the best path of a Viterbi pass that kept its history."""
    arcs = _backtrack(result.graph, result.cells, result.frame_offsets)
    tokens = result.graph.arcs["token"][arcs[np.diff(arcs, prepend=-1) != 0]]
    label = tokens[tokens != emissions.blank].tolist()
    return normalize_label(label, emissions.blank, emissions.delimiter)


@kernel
def _run_forward(
    frames: Frames,
    guide: GuideAutomata,
    graph: Graph,
    pool_log_probs: Floats,
    floors: Floats,
    beam: float,
    flags: tuple[bool, bool, bool],
    budget: float,
    cells: Records,
    frame_offsets: Ints,
) -> tuple[int, float, float]:
    """Return a status code, the log-probability, and `ForwardResult.dropped`."""
    viterbi, backward, keeps_history = flags
    frame_count, scratch = len(frames.summary), np.empty(2, GUIDE_STATE)
    # The last element belongs to NO_TOKEN.
    mass_by_token = np.full(frames.class_count + pool_log_probs.shape[1] + 1, -np.inf)
    workspace = _Workspace(graph, cells, mass_by_token, np.zeros(1, _COUNTERS), viterbi)
    if not graph.counts[0]["states"]:
        graphs.add_start_state(graph, guide, scratch)
    counters, start, end = workspace.counters[0], 0, graph.counts[0]["starts"]
    for cell_index in range(end):
        cells[cell_index]["arc"], cells[cell_index]["after"] = cell_index, 0.0
    frame_offsets[0], frame_offsets[1] = 0, end

    for step in range(frame_count):
        if simd.is_flag_set(frames.interrupt_flag) or budget < 0:
            return _OVER_BUDGET, -np.inf, 0.0
        # Without a history, consecutive frames alternate between the two halves of `cells`.
        counters["written"] = next_start = end if keeps_history else 0 if start else len(cells) // 2
        t = frame_count - 1 - step if backward else step
        max_score = (
            _link_arrivals(graph, cells, start, end, frames.class_count)
            + frames.summary[t]["log_best"]
        )
        frame = _FrameContext(t, max(floors[step], max_score - beam), frame_count - 1 - step)
        for cell_index in range(start, end):
            source = graph.arcs[cells[cell_index]["arc"]]["target"]
            state = graph.states[unsigned(source)]
            if state["arrivals"] == cell_index:
                if not (
                    state["end_arc"]
                    or graphs.expand_state(graph, guide, scratch, source, frames.blank)
                ):
                    return _OUT_OF_CAPACITY, -np.inf, 0.0
                arc_count = state["end_arc"] - state["first_arc"]
                if counters["written"] + arc_count + (end - start) * keeps_history > len(cells):
                    return _OUT_OF_CAPACITY, -np.inf, 0.0
                _expand_arcs(workspace, frames, pool_log_probs, frame, state, cell_index)
                budget -= arc_count
        for cell_index in range(start, end):  # paths that stay on an arc whose source is inactive
            arc = graph.arcs[unsigned(cells[cell_index]["arc"])]
            before, arc["mass"] = arc["mass"], -np.inf
            if before > -np.inf and graph.states[arc["target"]]["min_tokens"] <= frame.frames_left:
                y = get_log_prob(frames, frame.t, arc["token"])
                _write_cell(workspace, cells[cell_index]["arc"], before, y, frame.floor)
        start, end = next_start, counters["written"]
        frame_offsets[step + 2] = end

    total = -np.inf
    for cell_index in range(start, end):
        total = _combine(total, cells[cell_index]["after"], viterbi)
    return _DONE, total, counters["dropped"]


@inline_kernel
def _expand_arcs(
    workspace: _Workspace,
    frames: Frames,
    pool_log_probs: Floats,
    frame: _FrameContext,
    state: Record,
    arrivals: int,
) -> None:
    """Write the next frame's cell for each outgoing arc of `state`."""
    graph, cells, mass_by_token, counters, viterbi = workspace
    total = _sum_by_token(graph.arcs, cells, arrivals, mass_by_token, viterbi)
    min_value = (
        to_value_bound(frames, frame.t, frame.floor - total) if frame.floor > -np.inf else -np.inf
    )
    for arc_index in range(state["first_arc"], state["end_arc"]):
        arc = graph.arcs[unsigned(arc_index)]
        token, self_loop_mass = arc["token"], arc["mass"]
        arc["mass"] = -np.inf
        if graph.states[unsigned(arc["target"])]["min_tokens"] > frame.frames_left:
            continue
        if token >= frames.class_count:
            _write_cell(
                workspace,
                arc_index,
                total,
                pool_log_probs[frame.t, token - frames.class_count],
                frame.floor,
            )
            continue
        value = get_value(frames, frame.t, token)
        if self_loop_mass == -np.inf and value < min_value:  # prunes most arcs without a logarithm
            counters[0]["dropped"] += (
                _bound_negative_exp(min_value - value) if frames.is_log else value / min_value
            )
            continue
        incoming_mass = _subtract_token_mass(
            graph.arcs, cells, arrivals, token, total, mass_by_token[token], viterbi
        )
        y = to_log_prob(frames, frame.t, value)
        _write_cell(
            workspace, arc_index, _combine(self_loop_mass, incoming_mass, viterbi), y, frame.floor
        )
    _unlink_arrivals(graph, cells, arrivals, mass_by_token)


@inline_kernel
def _combine(a: float, b: float, viterbi: bool) -> float:
    return max(a, b) if viterbi else log_add(a, b)


@inline_kernel
def _bound_negative_exp(x: float) -> float:
    """Return a fast upper bound on e^-x, for x >= 0."""
    root = 1 + x * (1 / 4 + x * (1 / 32))
    return 1 / (root * root * root * root)


@inline_kernel
def _write_cell(workspace: _Workspace, arc: int, before: float, y: float, floor: float) -> None:
    """Append a cell unless it is below `floor`.

    With a floor of -inf, even a cell whose emission probability is zero is kept for the gradient.
    """
    counters = workspace.counters[0]
    if before == -np.inf:
        return
    if before + y < floor:
        counters["dropped"] += _bound_negative_exp(floor - before - y)
        return
    cell = workspace.cells[unsigned(counters["written"])]
    cell["arc"], cell["before"], cell["after"] = arc, before, before + y
    counters["written"] += 1


@inline_kernel
def _link_arrivals(graph: Graph, cells: Records, start: int, end: int, class_count: int) -> float:
    """Link the cells into one list per target state, and store each cell's mass on its arc.

    Returns the maximum mass.
    """
    max_mass = -np.inf
    for cell_index in range(start, end):
        cell = cells[unsigned(cell_index)]
        arc = graph.arcs[unsigned(cell["arc"])]
        state = graph.states[unsigned(arc["target"])]
        cell["next"], state["arrivals"] = state["arrivals"], cell_index
        if 0 <= arc["token"] < class_count:  # no self-loop on a pool: its next token differs
            arc["mass"] = cell["after"]
        max_mass = max(max_mass, cell["after"])
    return max_mass


@inline_kernel
def _unlink_arrivals(graph: Graph, cells: Records, cell_index: int, mass_by_token: Floats) -> None:
    graph.states[graph.arcs[cells[cell_index]["arc"]]["target"]]["arrivals"] = -1
    while cell_index >= 0:
        mass_by_token[graph.arcs[cells[cell_index]["arc"]]["token"]] = -np.inf
        cell_index = cells[cell_index]["next"]


@inline_kernel
def _sum_by_token(
    arcs: Records, cells: Records, cell_index: int, mass_by_token: Floats, viterbi: bool
) -> float:
    """Accumulate a linked list of cells into `mass_by_token`, and return their total mass."""
    total = -np.inf
    while cell_index >= 0:
        cell = cells[unsigned(cell_index)]
        token = arcs[unsigned(cell["arc"])]["token"]
        mass_by_token[token] = _combine(mass_by_token[token], cell["after"], viterbi)
        total, cell_index = _combine(total, cell["after"], viterbi), cell["next"]
    return total


@inline_kernel
def _subtract_token_mass(
    arcs: Records,
    cells: Records,
    cell_index: int,
    token: int,
    total: float,
    token_mass: float,
    viterbi: bool,
) -> float:
    """Return the `total` of a linked list of cells without `token_mass`, the part of `token`."""
    if token_mass == -np.inf or token_mass < total - (0.0 if viterbi else 37.0):
        return total
    if token_mass < total - 7.0:  # log(1 - x) from the faster s = log(1 + x), accurate to 1e-12
        s = log_add(token_mass - total, 0.0)
        return total - s * (1 + s * (1 + s))
    if token_mass < total - 0.7:
        return total + math.log1p(-math.exp(token_mass - total))
    other_mass = -np.inf  # subtracting the larger part would cause catastrophic cancellation
    while cell_index >= 0:
        cell = cells[unsigned(cell_index)]
        if arcs[unsigned(cell["arc"])]["token"] != token:
            other_mass = _combine(other_mass, cell["after"], viterbi)
        cell_index = cell["next"]
    return other_mass


@kernel
def _backtrack(graph: Graph, cells: Records, frame_offsets: Ints) -> Ints:
    """Return the arc index of each frame on the best path."""
    path, next_index = np.empty(len(frame_offsets) - 2, np.int32), -1
    for t in range(len(path) - 1, -1, -1):
        max_mass, next_arc = -np.inf, graph.arcs[next_index]
        for cell_index in range(frame_offsets[t + 1], frame_offsets[t + 2]):
            arc_index, arc = cells[cell_index]["arc"], graph.arcs[cells[cell_index]["arc"]]
            is_predecessor = (
                arc["target"] == next_arc["source"] and arc["token"] != next_arc["token"]
            )
            mass = cells[cell_index]["after"]
            if (next_index < 0 or arc_index == next_index or is_predecessor) and mass > max_mass:
                max_mass, path[t] = mass, arc_index
        next_index = path[t]
    return path
