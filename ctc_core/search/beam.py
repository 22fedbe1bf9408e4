"""The state of a prefix beam search: the beam, and the trie of all prefixes that have entered it.

Node 0 of the trie is the empty prefix. Its token is the word delimiter, or NO_DELIMITER: a prefix
that ends in the delimiter absorbs further delimiters, and so does the empty prefix.
"""

from typing import NamedTuple

import numpy as np

from ctc_core._kernels.arithmetic import log_add
from ctc_core._kernels.frames import Floats, Ints, Record, Records
from ctc_core.guides.state import GUIDE_STATE
from ctc_core.jit import inline_kernel, kernel, signed, unsigned

# `slot` is the prefix's index in the beam. It is valid only if that entry refers to this node.
NODE = np.dtype(
    [
        ("parent", "i4"),
        ("token", "i4"),
        ("child", "i4"),
        ("sibling", "i4"),
        ("slot", "i4"),
        ("length", "i4"),
    ]
)
# The log-probabilities of a prefix's paths that end in a blank, in a token, and in either.
# `children` has bit k % 64 set if the prefix extended by token k is in the beam too.
ENTRY = np.dtype(
    [
        ("blank", "f8"),
        ("non_blank", "f8"),
        ("total", "f8"),
        ("guide_score", "f8"),
        ("children", "i8"),
        ("node", "i4"),
        ("last", "i4"),
    ]
)
COUNTS = np.dtype(
    [
        ("entries", "i8"),
        ("nodes", "i8"),  # 0 before the first frame
        ("selected", "i8"),  # the sum of the beam's sizes over the frames
        ("has_overflowed", "?"),  # whether a frame has had more candidates than the beam holds
    ],
    align=True,
)


class Beam(NamedTuple):
    """The search state that persists between frames. A frame adds at most one node per entry.

    `guide_states` has one record per node, followed by a scratch record for evaluating tokens.
    """

    entries: Records
    nodes: Records
    guide_states: Records
    counts: Records  # of one element


@kernel
def create_beam(width: int, frame_count: int, is_guided: bool) -> Beam:
    """Allocate an empty beam of `width` entries, with node capacity for `frame_count` frames."""
    node_capacity = frame_count * width + 1
    guide_states = np.empty((node_capacity + 1) * is_guided, GUIDE_STATE)
    counts = np.empty(1, COUNTS)
    counts[0]["nodes"], counts[0]["has_overflowed"] = 0, False
    return Beam(np.empty(width, ENTRY), np.empty(node_capacity, NODE), guide_states, counts)


@inline_kernel
def initialize_beam(beam: Beam, delimiter: int) -> None:
    """Set the beam to the empty prefix, with probability 1."""
    entry, counts = beam.entries[0], beam.counts[0]
    entry["blank"], entry["non_blank"], entry["total"] = 0.0, -np.inf, 0.0
    set_entry(beam, 0, add_node(beam, -1, delimiter), entry, 0.0)
    counts["entries"] = counts["selected"] = 1


@inline_kernel
def get_rank(entry: Record) -> float:
    return float(entry["total"] + entry["guide_score"])


@inline_kernel
def ends_in_delimiter(beam: Beam, entry: Record) -> bool:
    return bool(entry["last"] == beam.nodes[0]["token"] >= 0)


@inline_kernel
def get_extension_mass(beam: Beam, entry: Record, token: int) -> float:
    """Return the log-probability of the paths of `entry` that `token` can extend.

    A repeated token extends only the paths that end in a blank.
    """
    if entry["last"] != token:
        return float(entry["total"])
    return -np.inf if ends_in_delimiter(beam, entry) else float(entry["blank"])


@inline_kernel
def find_slot(beam: Beam, size: int, node: int) -> int:
    """Return the index of the entry for `node`, or -1 if the prefix is not in the beam."""
    if node < 0:
        return -1
    slot = unsigned(beam.nodes[unsigned(node)]["slot"])
    return signed(slot) if slot < unsigned(size) and beam.entries[slot]["node"] == node else -1


@inline_kernel
def find_child(beam: Beam, parent: int, token: int) -> int:
    """Return the node that extends `parent` by `token`, or -1 if there is none."""
    child: int = beam.nodes[unsigned(parent)]["child"]
    while child >= 0 and beam.nodes[unsigned(child)]["token"] != token:
        child = beam.nodes[unsigned(child)]["sibling"]
    return child


@inline_kernel
def add_node(beam: Beam, parent: int, token: int) -> int:
    index: int = beam.counts[0]["nodes"]
    beam.counts[0]["nodes"] = index + 1
    node = beam.nodes[unsigned(index)]
    node["parent"], node["token"], node["child"], node["length"] = parent, token, -1, 0
    if index:
        parent_node = beam.nodes[unsigned(parent)]
        node["sibling"], parent_node["child"] = parent_node["child"], index
        node["length"] = parent_node["length"] + 1
    return index


@inline_kernel
def set_entry(beam: Beam, slot: int, node: int, masses: Record, guide_score: float) -> None:
    entry, prefix = beam.entries[unsigned(slot)], beam.nodes[unsigned(node)]
    entry["blank"], entry["non_blank"] = masses["blank"], masses["non_blank"]
    entry["total"], entry["guide_score"], entry["children"] = masses["total"], guide_score, 0
    entry["node"], entry["last"], prefix["slot"] = node, prefix["token"], slot


@inline_kernel
def contains_extension(beam: Beam, size: int, entry: Record, token: int) -> bool:
    """Return whether the beam contains the prefix of `entry` extended by `token`."""
    if not entry["children"] >> (token & 63) & 1:
        return False
    return find_slot(beam, size, find_child(beam, entry["node"], token)) >= 0


@inline_kernel
def emit_confident_blank(beam: Beam, size: int, y: float) -> None:
    """Advance the beam over a frame in which only the blank, of log-probability `y`, is kept."""
    for slot in range(size):
        entry = beam.entries[slot]
        entry["blank"] = entry["total"] = entry["total"] + y
        entry["non_blank"] = -np.inf


@inline_kernel
def has_one_successor(entry: Record, token: int) -> bool:
    """Return whether `token` is a repeat on all paths of `entry` or on none."""
    return bool(entry["last"] != token or min(entry["blank"], entry["non_blank"]) == -np.inf)


@inline_kernel
def emit_confident_token(beam: Beam, token: int, y: float) -> None:
    """Advance a beam of one entry over a frame in which only `token` is kept.

    The entry must satisfy `has_one_successor`. `y` is the token's log-probability.
    """
    entry = beam.entries[0]
    if get_extension_mass(beam, entry, token) > -np.inf:
        node = add_node(beam, entry["node"], token)
        entry["node"], entry["last"], beam.nodes[node]["slot"] = node, token, 0
    entry["non_blank"] = entry["total"] = entry["total"] + y
    entry["blank"] = -np.inf


@inline_kernel
def merge_trailing_delimiters(beam: Beam, size: int) -> int:
    """Merge each prefix that ends in the delimiter into its parent, and return the new size.

    Call this only at the end of the input: it updates `total`, but not `blank` and `non_blank`.
    """
    for slot in range(size - 1, -1, -1):
        entry = beam.entries[slot]
        if not (entry["node"] and ends_in_delimiter(beam, entry)):
            continue
        parent = beam.nodes[entry["node"]]["parent"]
        parent_slot = find_slot(beam, size, parent)
        if parent_slot < 0:
            set_entry(beam, slot, parent, entry, entry["guide_score"])
            continue
        parent_entry, last_entry = beam.entries[parent_slot], beam.entries[size - 1]
        parent_entry["total"] = log_add(parent_entry["total"], entry["total"])
        set_entry(beam, slot, last_entry["node"], last_entry, last_entry["guide_score"])
        size -= 1
    return size


@inline_kernel
def get_max_prefix_length(beam: Beam, size: int) -> int:
    max_length = 0
    for slot in range(size):
        max_length = max(max_length, beam.nodes[beam.entries[slot]["node"]]["length"])
    return max_length


@inline_kernel
def write_best_prefixes(beam: Beam, size: int, token_ids: Ints, results: Floats) -> None:
    """Write the N best prefixes, best first.

    Each row of `token_ids` [N, max length] receives the tokens, and each row of `results` [N, 3]
    receives (score, guide score, length).
    """
    entries = beam.entries
    for row in range(len(token_ids)):
        best_slot, score = 0, -np.inf
        for slot in range(size):
            rank = get_rank(entries[slot])
            if rank > score and not entries[slot]["children"]:
                best_slot, score = slot, rank
        entry = entries[best_slot]
        node, entry["children"] = beam.nodes[entry["node"]], 1  # marks it as written
        results[row, 0], results[row, 1] = score, entry["guide_score"]
        results[row, 2] = node["length"]
        for column in range(node["length"] - 1, -1, -1):
            token_ids[row, column], node = node["token"], beam.nodes[node["parent"]]
    for slot in range(size):
        entries[slot]["children"] = 0
