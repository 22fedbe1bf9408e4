"""Kernels that score text with a back-off n-gram model over words, word pieces or characters.

The n-grams form a trie in which each state is a context and falls back to its longest suffix. A
second trie contains the characters of the vocabulary, so that the search can estimate a word's
score before it ends. A third, small trie adds the words of hotwords, so that the second does not
depend on the hotwords and is built only once.
"""

from typing import NamedTuple

import numpy as np

from ctc_core._kernels.frames import Record, Records
from ctc_core.guides.automaton import (
    DEAD,
    LINK_FIELDS,
    START,
    Automaton,
    create_empty_automaton,
    follow_arc,
)
from ctc_core.jit import inline_kernel

CONTEXT_STATE = np.dtype([*LINK_FIELDS, ("score", "f4"), ("backoff", "f4")])
# `word` is the id of the word that ends in the state, or of <unk>. `length` is the state's depth,
# and `lookahead` the maximum 1-gram score in its subtree.
VOCABULARY_STATE = np.dtype([*LINK_FIELDS, ("word", "i4"), ("length", "i4"), ("lookahead", "f4")])
# `word` is a token's word id, or DEAD if the token is not scored by itself. `length` is its number
# of characters without spaces.
PIECE = np.dtype([("word", "i4"), ("length", "i4"), ("has_leading_space", "?")], align=True)

ADDED_WORD = -2  # the `word` of a hotword's word that is not in the model's vocabulary


class NgramScorer(NamedTuple):
    """A model bound to an alphabet. `is_subword` is true if it scores characters or `pieces`.

    `space` (a character model's word for the space), `marker` (a piece model's word for the
    standalone start marker) and `end` (</s>) are DEAD if the model lacks them. `min_score` is the
    lowest 1-gram score of a regular word. The states of `added_words` are numbered after those of
    `vocabulary`, and fall back to them. All scores are natural logarithms.
    """

    contexts: Automaton = create_empty_automaton(CONTEXT_STATE)
    vocabulary: Automaton = create_empty_automaton(VOCABULARY_STATE)
    is_subword: bool = False
    begin: int = START
    unknown: int = 0
    space: int = DEAD
    end: int = DEAD
    min_score: float = 0.0
    added_words: Automaton = create_empty_automaton(VOCABULARY_STATE)
    pieces: Records = np.empty(0, PIECE)
    marker: int = DEAD
    marks_first_word: bool = True
    weight: float = 0.0
    word_bonus: float = 0.0
    unknown_penalty: float = 0.0


@inline_kernel
def score_word(contexts: Automaton, context: int, word: int) -> tuple[int, float]:
    """Return the next context and log P(word | context). Every word has an arc from START."""
    score = 0.0
    while True:
        target = follow_arc(contexts, context, word)
        if target != DEAD:
            return target, score + contexts.states[target]["score"]
        score += contexts.states[context]["backoff"]
        context = int(contexts.states[context]["fallback"])


@inline_kernel
def _get_vocabulary_state(lm: NgramScorer, vocabulary_state: int) -> Record:
    """Return a state's record. DEAD (-1) selects the sentinel, which represents unknown words."""
    offset = len(lm.vocabulary.states)
    if vocabulary_state >= offset:
        return lm.added_words.states[vocabulary_state - offset]
    return lm.vocabulary.states[vocabulary_state]


@inline_kernel
def _follow_vocabulary(lm: NgramScorer, vocabulary_state: int, code: int) -> int:
    """Return the state after `code` in `added_words`, else in `vocabulary`, else DEAD."""
    offset = len(lm.vocabulary.states)
    if len(lm.added_words.states) and (vocabulary_state == START or vocabulary_state >= offset):
        node = max(vocabulary_state - offset, START)
        target = follow_arc(lm.added_words, node, code)
        if target != DEAD:
            return offset + target
        vocabulary_state = int(lm.added_words.states[node]["fallback"])
    return DEAD if vocabulary_state == DEAD else follow_arc(lm.vocabulary, vocabulary_state, code)


@inline_kernel
def _score_unit(lm: NgramScorer, context: int, word: int, length: int) -> tuple[int, float]:
    """Return the next context and the weighted score of a `word` of `length` characters.

    If `word` is DEAD, the context is unchanged and the score is 0.
    """
    if word == DEAD:
        return context, 0.0
    context, score = score_word(lm.contexts, context, lm.unknown if word == ADDED_WORD else word)
    if word == ADDED_WORD:
        score = max(score, lm.min_score)
    elif word == lm.unknown:
        score -= lm.unknown_penalty * length
    return context, lm.weight * score


@inline_kernel
def score_space(lm: NgramScorer, context: int) -> tuple[int, float]:
    return _score_unit(lm, context, lm.space, 0)


@inline_kernel
def score_piece(lm: NgramScorer, context: int, token: int, is_marked: bool) -> tuple[int, float]:
    """Return the next context and the weighted score of `token`.

    If `is_marked` is true and the token has no marker of its own, the standalone marker is scored
    first. That marker is not scored when it is emitted, so redundant markers have no cost.
    """
    piece, marker_score = lm.pieces[token], 0.0
    if is_marked and piece["word"] != DEAD and not piece["has_leading_space"]:
        context, marker_score = _score_unit(lm, context, lm.marker, 0)
    context, score = _score_unit(lm, context, piece["word"], piece["length"])
    return context, marker_score + score


@inline_kernel
def _compute_floor_correction(lm: NgramScorer, word_score: float) -> float:
    """Return the amount that raises `word_score` to the weighted `min_score`, or 0.

    `word_score` is the total score of an added word's pieces.
    """
    return max(lm.weight * lm.min_score - word_score, 0.0)


@inline_kernel
def _correct_added_word(lm: NgramScorer, vocabulary_state: int, word_score: float) -> float:
    """Return the floor correction if an added word ends in `vocabulary_state`, else 0."""
    is_complete = (
        vocabulary_state > START and lm.added_words.states[vocabulary_state]["word"] == ADDED_WORD
    )
    return _compute_floor_correction(lm, word_score) if is_complete else 0.0


@inline_kernel
def compute_lookahead(lm: NgramScorer, vocabulary_state: int, word_score: float) -> float:
    """Return an estimate of the score that the unfinished word will add."""
    if vocabulary_state == START:
        return 0.0
    if lm.is_subword:
        return 0.0 if vocabulary_state == DEAD else _compute_floor_correction(lm, word_score)
    return float(
        lm.weight * _get_vocabulary_state(lm, vocabulary_state)["lookahead"] + lm.word_bonus
    )


@inline_kernel
def end_word(
    lm: NgramScorer, vocabulary_state: int, context: int, word_score: float
) -> tuple[int, float]:
    """Return the next context and the score gain for ending the current word, if any."""
    if vocabulary_state == START:
        return context, 0.0
    if lm.is_subword:
        return context, lm.word_bonus + _correct_added_word(lm, vocabulary_state, word_score)
    state = _get_vocabulary_state(lm, vocabulary_state)
    context, score = _score_unit(lm, context, state["word"], state["length"])
    return context, score + lm.word_bonus


@inline_kernel
def advance_character(
    lm: NgramScorer,
    vocabulary_state: int,
    context: int,
    word_score: float,
    character: Record,
    is_pending: bool,
) -> tuple[int, int, float]:
    """Return the vocabulary state, the context and the score gain after `character`.

    The vocabulary state is DEAD inside an unknown word. If `is_pending` is true, a space ends the
    word but is not scored; the caller scores it later with `score_space`.
    """
    code, gain = character["code"], 0.0
    if character["space"]:
        context, gain = end_word(lm, vocabulary_state, context, word_score)
        context, score = (context, 0.0) if is_pending else score_space(lm, context)
        return START, context, gain + score
    if len(lm.pieces):
        may_be_added = vocabulary_state != DEAD and len(lm.added_words.states)
        target = follow_arc(lm.added_words, vocabulary_state, code) if may_be_added else DEAD
        if target == DEAD and not character["alphanumeric"]:
            gain = _correct_added_word(lm, vocabulary_state, word_score)
        return target, context, gain
    if lm.is_subword:
        word = lm.vocabulary.states[follow_arc(lm.vocabulary, START, code)]["word"]
        context, gain = _score_unit(lm, context, word, 1)
        return DEAD, context, gain
    state = _get_vocabulary_state(lm, vocabulary_state)
    target = _follow_vocabulary(lm, vocabulary_state, code)
    is_complete_word = vocabulary_state == START or state["word"] != lm.unknown
    if target == DEAD and is_complete_word and not character["alphanumeric"]:
        # Punctuation ends a known word. It has no cost unless it starts a word of the model.
        context, gain = end_word(lm, vocabulary_state, context, word_score)
        return max(START, follow_arc(lm.vocabulary, START, code)), context, gain
    if target == DEAD:
        gain = -lm.weight * lm.unknown_penalty * (state["length"] + 1)
    return target, context, gain


@inline_kernel
def score_sentence_end(
    lm: NgramScorer, vocabulary_state: int, context: int, word_score: float
) -> float:
    """Return the score gain for ending the current word and then the sentence."""
    context, gain = end_word(lm, vocabulary_state, context, word_score)
    return gain + (
        0.0 if lm.end == DEAD else lm.weight * score_word(lm.contexts, context, lm.end)[1]
    )
