"""The interface between the search and the guides.

Each prefix has a guide state, stored by index in an array of GUIDE_STATE records. An unguided
search passes None as `guide`, and Numba eliminates these calls at compile time.

If spaces come from word markers, a space is *pending* until the next word starts. The guides
therefore receive the text without leading, trailing and repeated markers.
"""

from typing import NamedTuple

import numpy as np

from ctc_core._kernels.frames import Ints, Records
from ctc_core.guides import hotwords, ngram, rules
from ctc_core.guides.automaton import DEAD, START, Automaton, create_empty_automaton
from ctc_core.guides.rules import Rules
from ctc_core.jit import inline_kernel, kernel, signed, unsigned

# A prefix's state in each automaton. `score` is the soft guides' total so far, `lookahead` adds an
# estimate for the unfinished word, and `min_frames` is the least that a match still needs.
GUIDE_STATE = np.dtype(
    [
        ("score", "f8"),
        ("lookahead", "f8"),
        ("words", "i4"),
        ("pattern", "i4"),
        ("phrase", "i4"),
        ("vocabulary", "i4"),
        ("context", "i4"),
        ("min_frames", "i4"),
        ("boundary", "i4"),
        ("word_score", "f4"),  # the total score of the pieces of an unfinished hotword
    ]
)
_NO_BOUNDARY, _TEXT_START, _PENDING_SPACE = range(3)
_SPACE = ord(" ")


class GuideAutomata(NamedTuple):
    """The alphabet's tokens and the compiled guides. A guide at its default value is unused.

    The characters of token i are `characters[token_starts[i] : token_starts[i + 1]]`.
    """

    characters: Records
    token_starts: Ints
    normalizes_spaces: bool
    usable_ranges: Ints  # [N, 2] half-open ranges of the token ids that a match can contain
    rules: Rules = Rules()
    phrases: Automaton = create_empty_automaton(hotwords.STATE)
    phrase_bonus: float = 0.0
    phrase_credit: float = 0.0  # provisional score that keeps a partial hotword in the beam
    lm: ngram.NgramScorer = ngram.NgramScorer()
    max_token_gain: float = 0.0


@inline_kernel
def initialize_state(guide: GuideAutomata | None, states: Records, index: int) -> None:
    """Write the state of the empty prefix to `states[index]`."""
    if guide is not None:
        state = states[index]
        state["score"] = state["lookahead"] = state["word_score"] = 0.0
        state["words"] = state["pattern"] = state["phrase"] = state["vocabulary"] = START
        state["context"] = guide.lm.begin
        state["boundary"] = _TEXT_START if guide.normalizes_spaces else _NO_BOUNDARY
        state["min_frames"] = rules.get_min_remaining_frames(guide.rules, START, START)
        if len(guide.phrases.states):
            state["phrase"] = hotwords.advance_boundary(guide.phrases, START)[0]


@inline_kernel
def advance_state(
    guide: GuideAutomata | None, states: Records, source: int, token: int, target: int
) -> bool:
    """Write the successor of `states[source]` under `token` to `states[target]`.

    Return False, and write nothing, if a hard guide rejects the token.
    """
    if guide is None:
        return True
    before, after = states[unsigned(source)], states[unsigned(target)]
    words, pattern, phrase = before["words"], before["pattern"], before["phrase"]
    vocabulary_state, context, score = before["vocabulary"], before["context"], before["score"]
    boundary, word_score, piece_score = before["boundary"], float(before["word_score"]), 0.0
    if len(guide.lm.pieces):
        is_marked = boundary == _PENDING_SPACE or (
            boundary == _TEXT_START and guide.lm.marks_first_word
        )
        context, piece_score = ngram.score_piece(guide.lm, context, token, is_marked)
        score += piece_score
    for index in range(guide.token_starts[token], guide.token_starts[token + 1]):
        character = guide.characters[unsigned(index)]
        code = character["code"]
        if guide.normalizes_spaces and code == _SPACE:
            if boundary != _NO_BOUNDARY:
                continue
            boundary = _PENDING_SPACE
        else:
            if boundary == _PENDING_SPACE:
                words, pattern = rules.advance_character(guide.rules, words, pattern, _SPACE, False)
                context, gain = ngram.score_space(guide.lm, context)
                score += gain
            if words != DEAD:
                is_letter = character["letter"]
                words, pattern = rules.advance_character(
                    guide.rules, words, pattern, code, is_letter
                )
            if words == DEAD:
                return False
            boundary = _NO_BOUNDARY
        if len(guide.phrases.states):
            phrase, completed = hotwords.advance_character(
                guide.phrases, phrase, code, character["joins"]
            )
            score += guide.phrase_bonus * completed
        if len(guide.lm.contexts.states):
            is_pending = boundary == _PENDING_SPACE
            vocabulary_state, context, gain = ngram.advance_character(
                guide.lm, vocabulary_state, context, word_score, character, is_pending
            )
            score += gain
            if vocabulary_state > START:
                word_score, piece_score = word_score + piece_score, 0.0
            else:
                word_score = 0.0
    min_frames = rules.get_min_remaining_frames(guide.rules, words, pattern)
    if min_frames and boundary == _PENDING_SPACE:
        # The text cannot end here, so the pending space will be consumed.
        next_words, next_pattern = rules.advance_character(
            guide.rules, words, pattern, _SPACE, False
        )
        if next_words == DEAD:
            return False
        min_frames = max(rules.get_min_remaining_frames(guide.rules, next_words, next_pattern), 1)
    lookahead = score + ngram.compute_lookahead(guide.lm, vocabulary_state, word_score)
    if len(guide.phrases.states):
        lookahead += guide.phrase_credit * guide.phrases.states[phrase]["progress"]
    after["score"], after["lookahead"] = score, lookahead
    after["words"], after["pattern"], after["phrase"] = words, pattern, phrase
    after["vocabulary"], after["context"] = vocabulary_state, context
    after["word_score"] = word_score
    after["min_frames"], after["boundary"] = min_frames, boundary
    return True


@inline_kernel
def compute_guide_score(
    guide: GuideAutomata | None, states: Records, index: int, frames_left: int
) -> float:
    """Return the guides' score for `states[index]`, in nats.

    This is the lookahead estimate while frames remain, the final score if `frames_left` is 0, and
    -inf if no match is reachable in `frames_left` frames.
    """
    if guide is None:
        return 0.0
    state = states[unsigned(index)]
    if state["min_frames"] > frames_left:
        return -np.inf
    if frames_left:
        return float(state["lookahead"])
    total: float = state["score"]
    if len(guide.phrases.states):
        total += guide.phrase_bonus * hotwords.advance_boundary(guide.phrases, state["phrase"])[1]
    if len(guide.lm.contexts.states):
        total += ngram.score_sentence_end(
            guide.lm, state["vocabulary"], state["context"], state["word_score"]
        )
    return total


@inline_kernel
def are_states_equivalent(
    guide: GuideAutomata | None, states: Records, first_index: int, second_index: int
) -> bool:
    """Return whether the guides accept and score all continuations of two prefixes equally."""
    if guide is None:
        return True
    first, second = states[unsigned(first_index)], states[unsigned(second_index)]
    return bool(
        first["words"] == second["words"]
        and first["pattern"] == second["pattern"]
        and first["phrase"] == second["phrase"]
        and first["vocabulary"] == second["vocabulary"]
        and first["context"] == second["context"]
        and first["word_score"] == second["word_score"]
        and first["boundary"] == second["boundary"]
    )


@inline_kernel
def get_max_token_gain(guide: GuideAutomata | None, frames_left: int) -> float:
    """Return the maximum expected score gain of one token, in nats.

    The bound is higher in the last frame, which also ends the current word in every guide.
    """
    if guide is None:
        return 0.0
    return guide.max_token_gain * (1 if frames_left else 3)


@inline_kernel
def get_next_character_mask(guide: GuideAutomata | None, states: Records, index: int) -> int:
    """Return a mask that shares a bit with the first-character mask of every valid next token."""
    if guide is None:
        return -1
    state = states[unsigned(index)]
    words, pattern = state["words"], state["pattern"]
    if state["boundary"] == _PENDING_SPACE:
        words, pattern = rules.advance_character(guide.rules, words, pattern, _SPACE, False)
    mask = 0 if words == DEAD else rules.get_next_character_mask(guide.rules, words, pattern)
    return mask | 1 << _SPACE if guide.normalizes_spaces else mask


@inline_kernel
def get_first_character_mask(guide: GuideAutomata | None, token: int) -> int:
    """Return bit (c % 64) for the first code point c of `token`; all bits for an empty token."""
    if guide is None:
        return -1
    first = guide.token_starts[token]
    is_empty = first == guide.token_starts[token + 1]
    return -1 if is_empty else int(1 << (guide.characters[first]["code"] & 63))


@inline_kernel
def get_usable_token_range(
    guide: GuideAutomata | None, class_count: int, index: int
) -> tuple[int, int]:
    """Return range number `index` of usable token ids as (start, stop); (0, 0) after the last."""
    if guide is None:
        return 0, 0 if index else class_count
    if index == len(guide.usable_ranges):
        return 0, 0
    return signed(guide.usable_ranges[index, 0]), signed(guide.usable_ranges[index, 1])


@kernel
def score_tokens(guide: GuideAutomata, token_ids: Ints) -> float:
    """Return the final guide score of the complete label `token_ids`, in nats."""
    states = np.empty(1, GUIDE_STATE)
    initialize_state(guide, states, 0)
    for token in token_ids:
        advance_state(guide, states, 0, token, 0)
    return compute_guide_score(guide, states, 0, 0)
