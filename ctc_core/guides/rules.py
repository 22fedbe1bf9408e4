"""The two automata of the hard guides: their construction and their transition kernels."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ctc_core._kernels.frames import Ints, Records
from ctc_core.guides.automaton import (
    DEAD,
    LINK_FIELDS,
    START,
    UNREACHABLE,
    Automaton,
    Trie,
    build_automaton,
    create_empty_automaton,
    follow_arc,
    follow_arc_with_fallback,
    to_code_points,
)
from ctc_core.guides.characters import classify_code_points
from ctc_core.guides.overlaps import add_overlap_states
from ctc_core.guides.pattern import TransitionTable
from ctc_core.jit import inline_kernel, kernel

# `min_frames` is the minimum number of frames to reach a match, and is 0 in an accepting state.
# `next_characters` has bit c % 64 set for each code point c that can follow, which rejects most
# other characters without a search of the arcs.
STATE = np.dtype([*LINK_FIELDS, ("next_characters", "i8"), ("min_frames", "i8")])
_EMPTY_AUTOMATON = create_empty_automaton(STATE)


class Rules(NamedTuple):
    """The word list and pattern automata. `separates_words` is true for a dictionary."""

    words: Automaton = _EMPTY_AUTOMATON
    pattern: Automaton = _EMPTY_AUTOMATON
    separates_words: bool = False


@inline_kernel
def _advance_word_state(rules: Rules, state: int, code: int, is_letter: bool) -> int:
    target = follow_arc_with_fallback(rules.words, state, code)
    ends_word = (
        rules.separates_words and not is_letter and not rules.words.states[state]["min_frames"]
    )
    return START if target == DEAD and ends_word else target


@inline_kernel
def advance_character(
    rules: Rules, words: int, pattern: int, code: int, is_letter: bool
) -> tuple[int, int]:
    """Return both states after the code point `code`. The first is DEAD if either rejects it."""
    if len(rules.pattern.states):
        pattern = follow_arc(rules.pattern, pattern, code)
        if pattern == DEAD:
            return DEAD, DEAD
    if len(rules.words.states):
        words = _advance_word_state(rules, words, code, is_letter)
    return words, pattern


@inline_kernel
def get_min_remaining_frames(rules: Rules, words: int, pattern: int) -> int:
    """Return a lower bound on the frames needed to reach a match; 0 if both states accept."""
    word_frames: int = rules.words.states[words]["min_frames"] if len(rules.words.states) else 0
    pattern_frames: int = (
        rules.pattern.states[pattern]["min_frames"] if len(rules.pattern.states) else 0
    )
    return word_frames if word_frames > pattern_frames else pattern_frames


@inline_kernel
def get_next_character_mask(rules: Rules, words: int, pattern: int) -> int:
    """Return the intersection of both states' `next_characters` masks."""
    word_mask: int = rules.words.states[words]["next_characters"] if len(rules.words.states) else -1
    pattern_mask: int = (
        rules.pattern.states[pattern]["next_characters"] if len(rules.pattern.states) else -1
    )
    # Never zero, because a token without characters can always follow.
    return word_mask & pattern_mask | 1


def build_word_automaton(
    words: Sequence[str], max_token_length: int, *, separated: bool
) -> Automaton:
    """Build the automaton that accepts one of `words`.

    If `separated` is true, it accepts any sequence of them that is separated by non-letters.
    """
    trie = Trie(*to_code_points(words))
    automaton, depths = trie.to_automaton(STATE), trie.depths
    nearest_end = np.full(len(trie), UNREACHABLE, np.int32)
    nearest_end[trie.ends] = depths[trie.ends]
    trie.reduce_subtrees(nearest_end, np.minimum)
    states = automaton.states[:-1]
    states["min_frames"] = -((depths - nearest_end) // max_token_length)
    np.bitwise_or.at(
        states["next_characters"], trie.parents[1:], np.int64(1) << (trie.symbols[1:] & 63)
    )
    if not separated:
        return automaton
    states["min_frames"][START] = 0
    characters = classify_code_points(trie.symbols)
    _link_words(Rules(automaton, _EMPTY_AUTOMATON, True), trie.parents, characters)
    return add_overlap_states(automaton, trie.parents[~characters["letter"]])


def build_pattern_automaton(
    table: TransitionTable, codes: Ints, max_token_length: int
) -> tuple[Automaton, Records]:
    """Build the automaton for `table`, without the arcs from which no match is reachable.

    `codes` has the sorted code points of the table's characters. Also return a boolean array that
    says for each of them whether any arc matches it.
    """
    sources = defaultdict(list)
    for state, row in enumerate(table.transitions.tolist()):
        for target in set(row):
            sources[target].append(state)
    distance = np.full(len(table.transitions) + 1, UNREACHABLE)  # the last item is for DEAD (-1)
    distance[table.accepting] = 0
    queue = list(table.accepting)
    for state in queue:
        for source in sources[state]:
            if distance[source] == UNREACHABLE:
                distance[source] = distance[state] + 1
                queue.append(source)
    transitions = np.where(distance[table.transitions] < UNREACHABLE, table.transitions, DEAD)

    # One arc for each run of adjacent characters in the same class.
    run_starts = np.flatnonzero(np.diff(table.classes, prepend=-1))
    run_ends = np.flatnonzero(np.diff(table.classes, append=-1))
    targets = transitions[:, table.classes[run_starts]]
    states, runs = np.nonzero(targets != DEAD)
    low, high = codes[run_starts[runs]], codes[run_ends[runs]]
    automaton = build_automaton(
        STATE, len(transitions), states.astype(np.int32), low, high, targets[states, runs]
    )
    bits = np.zeros(transitions.shape[1], np.int64)
    np.bitwise_or.at(bits, table.classes, np.int64(1) << (codes & 63))
    automaton.states["next_characters"][:-1] = np.bitwise_or.reduce(
        np.where(transitions != DEAD, bits, 0), axis=1
    )
    automaton.states["min_frames"] = -(-distance // max_token_length)
    return automaton, (transitions != DEAD).any(axis=0)[table.classes]


@kernel
def _link_words(rules: Rules, parents: Ints, characters: Records) -> None:
    """Set fallbacks for punctuation inside an entry ("don't") that could also separate words."""
    states = rules.words.states
    for node in range(1, len(parents)):
        parent = parents[node]
        code, is_letter = characters[node]["code"], characters[node]["letter"]
        fallback = follow_arc_with_fallback(rules.words, states[parent]["fallback"], code)
        if fallback == DEAD and not is_letter and not states[parent]["min_frames"]:
            fallback = START
        states[node]["fallback"] = fallback
        if fallback != DEAD and states[fallback]["min_frames"] < states[node]["min_frames"]:
            states[node]["min_frames"] = states[fallback]["min_frames"]
        if fallback != DEAD or not states[node]["min_frames"]:
            states[node]["next_characters"] = -1
    states[START]["next_characters"] = -1


@kernel
def match_texts(rules: Rules, characters: Records, starts: Ints, is_accepted: Records) -> None:
    """Set `is_accepted[i]` to whether `rules` accept `characters[starts[i] : starts[i + 1]]`."""
    for index in range(len(is_accepted)):
        words = pattern = START
        for offset in range(starts[index], starts[index + 1]):
            code, is_letter = characters[offset]["code"], characters[offset]["letter"]
            words, pattern = advance_character(rules, words, pattern, code, is_letter)
            if words == DEAD:
                break
        is_accepted[index] = words != DEAD and not get_min_remaining_frames(rules, words, pattern)
