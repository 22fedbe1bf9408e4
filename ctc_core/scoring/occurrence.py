"""The probability that a text contains a string, summed over all surrounding contexts."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ctc_core._kernels.frames import Floats
from ctc_core.emissions import Emissions
from ctc_core.scoring.forward import run_graph_forward
from ctc_core.scoring.graph import build_graph_from_table

# A character's code point, and a bit mask of the kinds of run (such as digits) that it belongs to.
type Character = tuple[int, int]
IGNORED_CODE, OTHER_CODE = -1, -2  # skipped inside the string; never part of the string
BOUNDARY_KIND = 4  # a space that comes from a word marker; a run of them counts once
_MATCHED_STATE = (-1, False)
_MIN_LOG_PROB = -70.0  # nats: far below any plausible match


class OccurrenceQuery(NamedTuple):
    """A string, and bit masks of the kinds of character that must not precede and follow it."""

    codes: list[int]
    first_kind: int
    last_kind: int


def compute_occurrence_probability(
    probs: Floats, columns: Sequence[Sequence[Character]], query: OccurrenceQuery
) -> float:
    """Return the probability that the text of [T, C] `probs` contains the string of `query`.

    `columns` has the characters of each column of `probs`; column 0 is the blank. An automaton
    state is a bit for each prefix of the string that ends at the current character, and whether the
    string is blocked from starting at the next: the shift-and algorithm of Baeza-Yates and Gonnet.
    """
    full_match_bit, position_masks = 1 << len(query.codes), dict[int, int]()
    for position, code in enumerate(query.codes, 1):
        position_masks[code] = position_masks.get(code, 0) | 1 << position

    def get_next_state(
        state: tuple[int, bool], characters: Sequence[Character]
    ) -> tuple[int, bool]:
        for code, kinds in characters:
            prefixes, is_start_blocked = state
            if state == _MATCHED_STATE or (
                prefixes & full_match_bit and not kinds & query.last_kind
            ):
                return _MATCHED_STATE
            if code == IGNORED_CODE:
                prefixes &= ~full_match_bit
            else:
                repeated = prefixes if kinds & BOUNDARY_KIND else 0
                extended = (prefixes | (not is_start_blocked)) << 1
                prefixes = (extended | repeated) & position_masks.get(code, 0)
            state = prefixes, bool(kinds & query.first_kind)
        return state

    start = 0, bool(query.first_kind & BOUNDARY_KIND)  # a text has no outer word markers
    states, state_ids, table = [start], {start: 0}, []
    for state in states:
        for characters in columns:
            target = get_next_state(state, characters)
            table.append(state_ids.setdefault(target, len(states)))
            if table[-1] == len(states):
                states.append(target)
    may_end = not query.last_kind & BOUNDARY_KIND
    accepting = [
        state == _MATCHED_STATE or (may_end and bool(state[0] & full_match_bit)) for state in states
    ]
    transitions = np.array(table, np.int32).reshape(len(states), -1)
    emissions, floors = Emissions(probs, kind="probs"), np.full(len(probs), _MIN_LOG_PROB)
    result = run_graph_forward(
        emissions, lambda _: build_graph_from_table(transitions, accepting), floors, math.inf
    )
    return min(math.exp(result.log_prob), 1.0) if result else 0.0
