"""Operations on the prefix trie for streaming: garbage collection, and tracking the best prefix."""

import numpy as np

from ctc_core._kernels.frames import Ints, Records
from ctc_core.jit import kernel
from ctc_core.search import beam as beams
from ctc_core.search.beam import Beam, create_beam

_SPARE_FRAMES = 256


def snapshot_beam(beam: Beam) -> Beam:
    """Copy the beam for a later `compact_beam`. Nodes are shared, as prefixes never change."""
    return Beam(beam.entries.copy(), beam.nodes, beam.guide_states, beam.counts.copy())


def has_capacity(beam: Beam, frame_count: int) -> bool:
    """Return whether the trie can hold the nodes of `frame_count` more frames."""
    return bool(beam.counts["nodes"][0] + frame_count * len(beam.entries) < len(beam.nodes))


def compact_beam(beam: Beam, frame_count: int) -> Beam:
    """Copy `beam` without its unreachable nodes, with capacity for at least `frame_count` frames.

    The capacity for live nodes is doubled, so copying costs amortized constant time per new node.
    """
    width, new_indices = len(beam.entries), np.zeros(beam.counts["nodes"][0], np.int32)
    frame_capacity = 2 * _mark_live_nodes(beam, new_indices) // width + frame_count + _SPARE_FRAMES
    copy = create_beam(width, frame_capacity, bool(len(beam.guide_states)))
    copy.counts[:] = beam.counts
    _copy_live_nodes(beam, new_indices, copy)
    return copy


@kernel
def _mark_live_nodes(beam: Beam, is_live: Ints) -> int:
    live_count = 0
    for slot in range(beam.counts[0]["entries"] if len(is_live) else 0):
        node = beam.entries[slot]["node"]
        while node >= 0 and not is_live[node]:
            is_live[node], node, live_count = 1, beam.nodes[node]["parent"], live_count + 1
    return live_count


@kernel
def _copy_live_nodes(beam: Beam, new_indices: Ints, copy: Beam) -> None:
    """Copy the nodes at which `new_indices` is nonzero, and overwrite it with their new indices.

    Parents precede their children.
    """
    copy.counts[0]["nodes"] = 0
    for index in range(len(new_indices)):
        if new_indices[index] or not index:
            node = beam.nodes[index]
            parent = new_indices[node["parent"]] if index else -1
            new_indices[index] = beams.add_node(copy, parent, node["token"])
            if len(beam.guide_states):
                copy.guide_states[new_indices[index]] = beam.guide_states[index]
    for slot in range(beam.counts[0]["entries"] if len(new_indices) else 0):
        entry = beam.entries[slot]
        beams.set_entry(copy, slot, new_indices[entry["node"]], entry, entry["guide_score"])


@kernel
def find_best_entry(entries: Records, counts: Records) -> tuple[int, float, float]:
    """Return the node, rank and guide score of the best prefix; (0, -inf, 0) if there is none."""
    node, rank, guide_score = 0, -np.inf, 0.0
    for entry in entries[: counts[0]["entries"]]:
        if beams.get_rank(entry) > rank:
            node, rank, guide_score = entry["node"], beams.get_rank(entry), entry["guide_score"]
    return node, rank, guide_score


@kernel
def diff_prefixes(nodes: Records, node: int, previous_node: int) -> tuple[int, Ints]:
    """Return the length of the common prefix of two nodes, and the remaining tokens of `node`."""
    ancestor = node
    while ancestor != previous_node:
        if nodes[ancestor]["length"] > nodes[previous_node]["length"]:
            ancestor = nodes[ancestor]["parent"]
        else:
            previous_node = nodes[previous_node]["parent"]
    tokens = np.empty(nodes[node]["length"] - nodes[ancestor]["length"], np.int32)
    for index in range(len(tokens) - 1, -1, -1):
        tokens[index], node = nodes[node]["token"], nodes[node]["parent"]
    return nodes[ancestor]["length"], tokens
