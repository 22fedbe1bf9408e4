"""Dominance pruning: dropping prefixes that cannot become the best text for any future input.

Most of a beam consists of variants of the best prefixes that differ at an earlier ambiguous
position: "the fak f" and "the fak fr" beside "the fake f" and "the fake fr". Two prefixes
contribute to the same text only if one is a prefix of the other, so the beam splits into
independent subtrees, each a root r and its extensions. If, for some prefix q, every member r + s is
less probable than q + s, then every text r + w will be less probable than q + w, and the subtree
can be dropped.
"""

import numpy as np

from ctc_core._kernels.frames import Ints, Record
from ctc_core.guides.state import GuideAutomata, are_states_equivalent
from ctc_core.jit import inline_kernel
from ctc_core.search.beam import (
    Beam,
    ends_in_delimiter,
    find_child,
    find_slot,
    get_max_prefix_length,
    get_rank,
    set_entry,
)

_MAX_DEPTH = 3  # q is the best prefix or one of its 2 nearest ancestors, and s has at most 3 tokens
_MAX_LENGTH_SPREAD = 32  # tokens between the shortest and the longest prefix; bounds the work


@inline_kernel
def drop_dominated(beam: Beam, size: int, guide: GuideAutomata | None, roots: Ints) -> int:
    """Remove the dominated subtrees, and return the beam's new size.

    `roots` is a scratch array with one element per entry.
    """
    if not _find_roots(beam, size, roots):
        return size
    entries, best_slot = beam.entries, 0
    for slot in range(1, size):
        best_slot = slot if get_rank(entries[slot]) > get_rank(entries[best_slot]) else best_slot
    # `children` is unused between frames. In a root, it gets a bit for each q that fails the test.
    entries[roots[best_slot]]["children"], q, tested_depths = -1, entries[best_slot]["node"], 0
    for depth in range(_MAX_DEPTH):
        if find_slot(beam, size, q) >= 0:
            tested_depths |= 1 << depth
            for slot in range(size):
                entry, root = entries[slot], entries[roots[slot]]
                if not root["children"] >> depth & 1:
                    node = _find_counterpart(beam, entry["node"], root["node"], q)
                    counterpart_slot = find_slot(beam, size, node)
                    if counterpart_slot < 0 or not _dominates(
                        beam, guide, entries[counterpart_slot], entry
                    ):
                        root["children"] |= 1 << depth
        q = beam.nodes[q]["parent"] if q > 0 else -1
    for slot in range(size):
        roots[slot] = entries[roots[slot]]["children"] & tested_depths == tested_depths
    new_size = 0
    for slot in range(size):
        if roots[slot]:
            entry = entries[slot]
            set_entry(beam, new_size, entry["node"], entry, entry["guide_score"])
            new_size += 1
    return new_size


@inline_kernel
def _find_roots(beam: Beam, size: int, roots: Ints) -> bool:
    """Write the slot of each entry's shortest ancestor in the beam to `roots`.

    Returns False, without writing, if prefix lengths differ by more than _MAX_LENGTH_SPREAD.
    """
    min_length = beam.nodes[beam.entries[0]["node"]]["length"]
    for slot in range(1, size):
        min_length = min(min_length, beam.nodes[beam.entries[slot]["node"]]["length"])
    if get_max_prefix_length(beam, size) - min_length > _MAX_LENGTH_SPREAD:
        return False
    for slot in range(size):
        roots[slot], node = slot, beam.nodes[beam.entries[slot]["node"]]
        for _ in range(node["length"] - min_length):
            ancestor, node = find_slot(beam, size, node["parent"]), beam.nodes[node["parent"]]
            if ancestor >= 0:
                roots[slot] = ancestor
                break
    for slot in range(size):
        while roots[roots[slot]] != roots[slot]:
            roots[slot] = roots[roots[slot]]
    return True


@inline_kernel
def _find_counterpart(beam: Beam, member: int, root: int, q: int) -> int:
    """Return the node of q + s, where `member` is root + s, or -1 if there is none."""
    nodes = beam.nodes
    length = nodes[member]["length"] - nodes[root]["length"]
    if length > _MAX_DEPTH:
        return -1
    for from_end in range(length - 1, -1, -1):
        node = member
        for _ in range(from_end):
            node = nodes[node]["parent"]
        q = find_child(beam, q, nodes[node]["token"]) if q >= 0 else -1
    return q


@inline_kernel
def _dominates(beam: Beam, guide: GuideAutomata | None, a: Record, b: Record) -> bool:
    """Return whether `a` continues as `b` does, and scores at least as high in both endings."""
    guide_score_difference = a["guide_score"] - b["guide_score"]
    return bool(
        (a["last"] == b["last"] or b["non_blank"] == -np.inf)
        and ends_in_delimiter(beam, a) == ends_in_delimiter(beam, b)
        and a["blank"] + guide_score_difference >= b["blank"]
        and a["non_blank"] + guide_score_difference >= b["non_blank"]
        and are_states_equivalent(guide, beam.guide_states, a["node"], b["node"])
    )
