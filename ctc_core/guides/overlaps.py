"""Subset construction for dictionary entries that overlap across punctuation.

A text can be inside several entries at once. A trie node and its fallback chain represent all
positions that follow from the node's own characters, which is nearly always sufficient. With the
entries "x", "x-ray" and "ray-gun", however, the text "x-ray-" is both inside "ray-gun" and between
two words, and the node "ray-" does not represent the second position. Each such set of nodes
becomes an additional state.
"""

from functools import cache
from itertools import count

import numpy as np

from ctc_core._kernels.frames import Ints
from ctc_core.errors import GuideError
from ctc_core.guides.automaton import DEAD, START, Automaton, build_automaton
from ctc_core.interrupt import iter_interruptible
from ctc_core.text.unicode import is_letter

type Nodes = tuple[int, ...]  # trie nodes in descending order of depth

_MAX_STATES = 50_000


def add_overlap_states(trie: Automaton, punctuation_parents: Ints) -> Automaton:
    """Return `trie` with a state for each reachable node set that is not a fallback chain.

    `punctuation_parents` has the nodes with an outgoing arc for a non-letter.
    """
    states = trie.states[:-1]
    # Punctuation can add a node that the fallback chain lacks only at the end of an entry.
    may_be_incomplete = states["min_frames"][states["fallback"]] > 0
    may_be_incomplete[punctuation_parents] = True
    ends = np.flatnonzero(
        may_be_incomplete & (states["min_frames"] == 0) & (states["fallback"] > START)
    )
    subsets = _SubsetBuilder(trie)
    for node in iter_interruptible(ends.tolist()):
        subsets.add_arcs(node, subsets.get_fallback_chain(node))
    for index in iter_interruptible(count()):
        if index == len(subsets.node_sets):
            break
        subsets.add_arcs(len(states) + index, subsets.node_sets[index])
    return subsets.to_automaton() if subsets.node_sets else trie


class _SubsetBuilder:
    """The additional states and arcs. New state i represents the trie nodes `node_sets[i]`."""

    def __init__(self, trie: Automaton) -> None:
        self._trie, self._first_new_state = trie, len(trie.states) - 1
        self._fallback, self._min_frames = trie.states["fallback"], trie.states["min_frames"]
        self._state_ids: dict[Nodes, int] = {}
        self._arcs: list[tuple[int, int, int]] = []
        self._get_children = cache(self._list_children)
        self._get_punctuation = cache(self._list_punctuation)
        self.node_sets: list[Nodes] = []

    def get_fallback_chain(self, node: int) -> Nodes:
        nodes = []
        while node != DEAD:
            nodes.append(node)
            node = int(self._fallback[node])
        return tuple(nodes)

    def add_arcs(self, state: int, nodes: Nodes) -> None:
        """Add the arcs from `state`, which represents `nodes`, that differ from the trie's.

        A new state also receives the arcs of its first node.
        """
        is_new = state >= self._first_new_state
        punctuation = {symbol for node in nodes for symbol in self._get_punctuation(node)}
        for symbol in punctuation.union(self._get_children(nodes[0])) if is_new else punctuation:
            target = self._assign_state(self._advance_nodes(nodes, symbol))
            if is_new or target >= self._first_new_state:
                self._arcs.append((state, symbol, target))

    def to_automaton(self) -> Automaton:
        states, arcs = self._trie
        sources = np.arange(self._first_new_state).repeat(np.diff(states["first_arc"]))
        rows = np.vstack((self._arcs, np.column_stack((sources, arcs["low"], arcs["target"]))))
        # Sort by source and symbol. Of duplicates, np.unique keeps the first, the new arc.
        sources, symbols, targets = rows[np.unique(rows[:, 0] << 32 | rows[:, 1], True)[1]].T
        total = self._first_new_state + len(self.node_sets)
        result = build_automaton(states.dtype, total, sources, symbols, symbols, targets)
        old, new = np.split(result.states[:-1], [self._first_new_state])
        for field in ("fallback", "min_frames", "next_characters"):
            old[field] = states[field][:-1]
        new["fallback"] = [self._assign_state(nodes[1:]) for nodes in self.node_sets]
        new["min_frames"] = [self._min_frames[list(nodes)].min() for nodes in self.node_sets]
        new["next_characters"] = -1
        return result

    def _advance_nodes(self, nodes: Nodes, symbol: int) -> Nodes:
        children = [child for node in nodes if (child := self._get_children(node).get(symbol))]
        separates_words = not is_letter(chr(symbol)) and not self._min_frames[list(nodes)].all()
        return (*children, START) if separates_words else tuple(children)

    def _assign_state(self, nodes: Nodes) -> int:
        """Return the state for `nodes`, creating it if necessary.

        A new state falls back to the set without its first node, so that set is assigned one too.
        """
        for start in range(len(nodes)):
            rest = nodes[start:]
            if rest in self._state_ids or rest == self.get_fallback_chain(rest[0]):
                break
            if len(self.node_sets) == _MAX_STATES:
                raise GuideError(
                    "Too many entries of 'dictionary' overlap across punctuation: they need more "
                    f"than {_MAX_STATES} additional states."
                )
            self._state_ids[rest] = self._first_new_state + len(self.node_sets)
            self.node_sets.append(rest)
        return self._state_ids.get(nodes, nodes[0]) if nodes else DEAD

    def _list_children(self, node: int) -> dict[int, int]:
        first, stop = self._trie.states["first_arc"][node : node + 2]
        return {symbol: target for symbol, _, target in self._trie.arcs[first:stop].tolist()}

    def _list_punctuation(self, node: int) -> list[int]:
        return [symbol for symbol in self._get_children(node) if not is_letter(chr(symbol))]
