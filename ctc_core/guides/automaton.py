"""The deterministic automaton that represents every guide, and a trie from which to build one."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ctc_core._kernels import simd
from ctc_core._kernels.frames import Ints, Records
from ctc_core.interrupt import get_current_interrupt, iter_interruptible
from ctc_core.jit import inline_kernel, kernel, unsigned

START, DEAD = 0, -1
UNREACHABLE = 1 << 30  # a distance greater than the length of any text

# A state's arcs are the range from its `first_arc` to the next state's, sorted by symbol. A final
# sentinel state terminates the last range. `fallback` is the state to try if no arc matches.
LINK_FIELDS = [("first_arc", "i4"), ("fallback", "i4")]
# An arc matches the symbols in the closed range [low, high].
ARC = np.dtype([("low", "i4"), ("high", "i4"), ("target", "i4")])


class Automaton(NamedTuple):
    """A deterministic automaton. `states` has the `LINK_FIELDS` and guide-specific fields."""

    states: Records
    arcs: Records

    @property
    def nbytes(self) -> int:
        return self.states.nbytes + self.arcs.nbytes


def create_empty_automaton(state_dtype: np.dtype[np.void]) -> Automaton:
    """Return an automaton without states, which represents a guide that is not in use."""
    return Automaton(np.zeros(0, state_dtype), np.zeros(0, ARC))


def build_automaton(
    state_dtype: np.dtype[np.void],
    state_count: int,
    sources: Ints,
    low: Ints,
    high: Ints,
    targets: Ints,
) -> Automaton:
    """Build an automaton from parallel arrays of arcs, sorted by source and then by symbol."""
    states, arcs = np.zeros(state_count + 1, state_dtype), np.empty(len(sources), ARC)
    states["first_arc"][1:] = np.bincount(sources, minlength=state_count).cumsum()
    states["fallback"] = DEAD
    arcs["low"], arcs["high"], arcs["target"] = low, high, targets
    return Automaton(states, arcs)


@inline_kernel
def follow_arc(automaton: Automaton, state: int, symbol: int) -> int:
    """Return the target of the arc from `state` for `symbol`, or DEAD. Fallbacks are not used."""
    index = unsigned(automaton.states[unsigned(state)]["first_arc"])
    count = unsigned(automaton.states[unsigned(state + 1)]["first_arc"]) - index
    if not count:
        return DEAD
    while count > 1:
        half = count >> unsigned(1)
        index += half if automaton.arcs[index + half]["low"] <= symbol else unsigned(0)
        count -= half
    arc = automaton.arcs[index]
    return int(arc["target"]) if arc["low"] <= symbol <= arc["high"] else DEAD


@inline_kernel
def follow_arc_with_fallback(automaton: Automaton, state: int, symbol: int) -> int:
    """Return the target for `symbol` from the first state on the fallback chain that has one.

    Return DEAD if none does.
    """
    while state != DEAD:
        target = follow_arc(automaton, state, symbol)
        if target != DEAD:
            return target
        state = int(automaton.states[state]["fallback"])
    return DEAD


def to_code_points(texts: Sequence[str]) -> tuple[Ints, Ints]:
    """Return the concatenated code points of `texts`, and the length of each text."""
    joined = "".join(texts).encode("utf-32-le", "surrogatepass")
    return np.frombuffer(joined, "<i4").copy(), np.fromiter(map(len, texts), np.int32, len(texts))


class Trie:
    """A trie of the concatenated input sequences, with nodes in breadth-first order.

    Sequence i has length `lengths[i]`, and ends at node `self.ends[i]`. Node 0 is the root, and
    node n is the child of `self.parents[n]` for the symbol `self.symbols[n]`.
    """

    def __init__(self, symbols: Ints, lengths: Ints) -> None:
        starts, active = lengths.cumsum() - lengths, np.arange(len(lengths))
        self.ends = np.zeros(len(lengths), np.int32)
        self._level_bounds = [0, 1]
        parents, labels = [np.zeros(1, np.int32)], [np.zeros(1, np.int32)]
        for depth in iter_interruptible(range(lengths.max(initial=0)), interval=1):
            active = active[lengths[active] > depth]
            keys = self.ends[active].astype(np.int64) << 32 | symbols[starts[active] + depth]
            keys, nodes = np.unique(keys, return_inverse=True)
            self.ends[active] = self._level_bounds[-1] + nodes
            self._level_bounds.append(self._level_bounds[-1] + len(keys))
            parents.append((keys >> 32).astype(np.int32))
            labels.append(keys.astype(np.int32))
        self.parents, self.symbols = np.concatenate(parents), np.concatenate(labels)

    def __len__(self) -> int:
        return len(self.parents)

    @property
    def depths(self) -> Ints:
        level_sizes = np.diff(self._level_bounds)
        return np.arange(len(level_sizes), dtype=np.int32).repeat(level_sizes)

    def iter_levels(self) -> Iterator[slice]:
        """Yield the slice of nodes at each depth, starting at depth 1."""
        levels = iter_interruptible(pairwise(self._level_bounds[1:]), interval=1)
        return (slice(*bounds) for bounds in levels)

    def to_automaton(self, state_dtype: np.dtype[np.void]) -> Automaton:
        symbols, nodes = self.symbols[1:], np.arange(1, len(self), dtype=np.int32)
        return build_automaton(state_dtype, len(self), self.parents[1:], symbols, symbols, nodes)

    def reduce_subtrees(self, values: Records, reduction: np.ufunc) -> None:
        """Replace each node's item of `values` with the `reduction` over its subtree, in place."""
        for level in iter_interruptible(reversed(list(self.iter_levels())), interval=1):
            reduction.at(values, self.parents[level], values[level].copy())

    def compute_suffix_links(self) -> Ints:
        """Return each node's longest proper suffix that is also a node (Aho-Corasick links)."""
        automaton = self.to_automaton(_LINKS_ONLY_STATE)
        interrupt = get_current_interrupt()
        _link_suffixes(automaton, self.parents, self.symbols, interrupt.flag)
        interrupt.check()
        return automaton.states["fallback"][:-1]


_LINKS_ONLY_STATE = np.dtype(LINK_FIELDS)


@kernel
def _link_suffixes(trie: Automaton, parents: Ints, symbols: Ints, interrupt_flag: Records) -> None:
    for node in range(1, len(parents)):
        if simd.is_flag_set(interrupt_flag):
            return
        parent_suffix = trie.states[parents[node]]["fallback"]
        suffix = follow_arc_with_fallback(trie, parent_suffix, symbols[node])
        trie.states[node]["fallback"] = START if suffix == DEAD else suffix
