"""An automaton over tokens, in the layout that the graph forward pass reads.

Each state has a self-loop for the blank. A graph is either built in full, or expanded lazily from
the hard guides when the forward pass first reaches each state.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ctc_core._kernels.frames import Ints, Record, Records
from ctc_core.guides import state as guide_states
from ctc_core.guides.automaton import UNREACHABLE
from ctc_core.guides.constraint import SYMBOL
from ctc_core.guides.state import GuideAutomata
from ctc_core.jit import inline_kernel, kernel, signed, unsigned

type Arc = tuple[int, int, int]  # source, target, token

# `min_tokens` is the distance to an accepting state. `end_arc` is 0 until the state is expanded.
# `arrivals` and `mass` are scratch fields of the forward pass.
STATE = np.dtype(
    [
        ("first_arc", "i4"),
        ("end_arc", "i4"),
        ("min_tokens", "i4"),
        ("words", "i4"),
        ("pattern", "i4"),
        ("boundary", "i4"),
        ("arrivals", "i4"),
    ]
)
ARC = np.dtype([("mass", "f8"), ("source", "i4"), ("target", "i4"), ("token", "i4")], align=True)
COUNTS = np.dtype([("states", "i8"), ("arcs", "i8"), ("starts", "i8")])
NO_TOKEN = -1
_NO_SYMBOLS = np.empty(0, SYMBOL)


class Graph(NamedTuple):
    """STATE and ARC records. The first arcs have NO_TOKEN, and lead to the start states."""

    states: Records
    arcs: Records
    counts: Records  # of one element
    symbols: Records  # the tokens that a lazy graph tries at each state
    hash_table: Records  # from guide states to state indices, with linear probing


def build_graph_from_arcs(
    arcs: Sequence[Arc], starts: Sequence[int], ends: Sequence[int], blank: int
) -> Graph:
    """Build a graph from `arcs`, which must be in topological order."""
    min_tokens = dict.fromkeys(ends, 0)
    for source, target, _ in reversed(arcs):
        if target in min_tokens:
            min_tokens[source] = min(min_tokens.get(source, UNREACHABLE), min_tokens[target] + 1)
    rows = [(-1, state, NO_TOKEN) for state in starts]
    rows += [(state, state, blank) for state in min_tokens]
    table = np.array(rows + [arc for arc in arcs if arc[1] in min_tokens], np.int32)
    table = table[table[:, 0].argsort(kind="stable")]
    state_count = int(table[:, 1].max()) + 1
    graph = _allocate_graph(max(state_count, table[-1, 0] + 1), len(table), _NO_SYMBOLS, 0)
    graph.arcs["source"], graph.arcs["target"], graph.arcs["token"] = table.T
    graph.arcs["mass"] = -np.inf
    arc_offsets = table[:, 0].searchsorted(np.arange(len(graph.states) + 1))
    states = graph.states
    states["first_arc"], states["end_arc"] = arc_offsets[:-1], arc_offsets[1:]
    states["arrivals"], states["min_tokens"] = -1, UNREACHABLE
    states["min_tokens"][list(min_tokens)] = list(min_tokens.values())
    graph.counts[0] = len(states), len(table), len(starts)
    return graph


def build_graph_from_table(transitions: Ints, accepting: Sequence[bool]) -> Graph:
    """Build a graph in which token k leads from state s to `transitions[s, k]`.

    The blank must lead back to s. State 0 is the start state.
    """
    graph = _allocate_graph(len(transitions), transitions.size + 1, _NO_SYMBOLS, 0)
    _fill_from_table(graph, transitions, np.array(accepting))
    return graph


@kernel
def _fill_from_table(graph: Graph, transitions: Ints, accepting: Records) -> None:
    _add_arc(graph, -1, 0, NO_TOKEN)
    graph.counts[0]["starts"] = 1
    for source in range(len(transitions)):
        state = graph.states[_add_state(graph, 0 if accepting[source] else 1)]
        state["first_arc"] = graph.counts[0]["arcs"]
        for token in range(transitions.shape[1]):
            _add_arc(graph, source, transitions[source, token], token)
        state["end_arc"] = graph.counts[0]["arcs"]


def create_lazy_graph(symbols: Records, arc_capacity: int) -> Graph:
    """Allocate an empty graph that is expanded on demand. `arc_capacity` must be a power of two."""
    return _allocate_graph(arc_capacity, arc_capacity, symbols, 2 * arc_capacity)


def _allocate_graph(state_count: int, arc_count: int, symbols: Records, slot_count: int) -> Graph:
    counts, hash_table = np.zeros(1, COUNTS), np.zeros(slot_count, np.int32)
    return Graph(
        np.empty(state_count, STATE), np.empty(arc_count, ARC), counts, symbols, hash_table
    )


@inline_kernel
def add_start_state(graph: Graph, guide: GuideAutomata, scratch: Records) -> None:
    """Add the state of the empty text to a lazy graph."""
    guide_states.initialize_state(guide, scratch, 0)
    _add_arc(graph, -1, _add_guide_state(graph, scratch[0]), NO_TOKEN)
    graph.counts[0]["starts"] = 1


@inline_kernel
def expand_state(
    graph: Graph, guide: GuideAutomata, scratch: Records, source: int, blank: int
) -> bool:
    """Add the outgoing arcs of state `source`. Return False if the graph has no capacity for them.

    `scratch` holds two guide states.
    """
    state, counts = graph.states[source], graph.counts[0]
    if counts["arcs"] + len(graph.symbols) >= len(graph.arcs):
        return False
    guide_states.initialize_state(guide, scratch, 0)
    _copy_key(state, scratch[0])
    next_characters = guide_states.get_next_character_mask(guide, scratch, 0)
    state["first_arc"] = counts["arcs"]
    _add_arc(graph, source, source, blank)
    for index in range(len(graph.symbols)):
        symbol = graph.symbols[index]
        may_follow = next_characters & symbol["first_character"]
        if may_follow and guide_states.advance_state(guide, scratch, 0, symbol["token"], 1):
            _add_arc(graph, source, _find_or_add_state(graph, scratch[1]), symbol["label"])
    state["end_arc"] = counts["arcs"]
    return True


@inline_kernel
def _find_or_add_state(graph: Graph, guide_state: Record) -> int:
    words, pattern = signed(guide_state["words"]), signed(guide_state["pattern"])
    boundary, mask = guide_state["boundary"], unsigned(len(graph.hash_table) - 1)
    slot = unsigned(words * 0x9E3779B1 + pattern * 0x85EBCA77) >> unsigned(8) & mask
    while graph.hash_table[slot]:  # 0 marks a free slot, so state 0 may be duplicated
        state = graph.states[graph.hash_table[slot]]
        if (state["words"], state["pattern"], state["boundary"]) == (words, pattern, boundary):
            return signed(graph.hash_table[slot])
        slot = slot + unsigned(1) & mask
    graph.hash_table[slot] = index = _add_guide_state(graph, guide_state)
    return index


@inline_kernel
def _copy_key(source: Record, target: Record) -> None:
    """Copy the fields that identify a state of the hard guides."""
    target["words"], target["pattern"] = source["words"], source["pattern"]
    target["boundary"] = source["boundary"]


@inline_kernel
def _add_guide_state(graph: Graph, guide_state: Record) -> int:
    index = _add_state(graph, guide_state["min_frames"])
    _copy_key(guide_state, graph.states[index])
    return index


@inline_kernel
def _add_state(graph: Graph, min_tokens: int) -> int:
    index: int = graph.counts[0]["states"]
    graph.counts[0]["states"], state = index + 1, graph.states[index]
    state["min_tokens"], state["end_arc"], state["arrivals"] = min_tokens, 0, -1
    return index


@inline_kernel
def _add_arc(graph: Graph, source: int, target: int, token: int) -> None:
    arc = graph.arcs[graph.counts[0]["arcs"]]
    arc["source"], arc["target"], arc["token"], arc["mass"] = source, target, token, -np.inf
    graph.counts[0]["arcs"] += 1
