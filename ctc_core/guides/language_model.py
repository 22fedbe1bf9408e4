"""`LanguageModel`: compilation of an ARPA model to the tries that `ngram` scores with."""

import math
import os
from collections.abc import Iterable
from itertools import groupby
from pathlib import Path

import numpy as np

from ctc_core._kernels.frames import Ints
from ctc_core.guides.arpa import ArpaModel
from ctc_core.guides.automaton import DEAD, START, Automaton, Trie, follow_arc, to_code_points
from ctc_core.guides.cache import CompilationCacheMixin
from ctc_core.guides.characters import classify_code_points
from ctc_core.guides.ngram import (
    ADDED_WORD,
    CONTEXT_STATE,
    PIECE,
    VOCABULARY_STATE,
    NgramScorer,
    score_word,
)
from ctc_core.guides.piece_mapping import map_tokens_to_words
from ctc_core.interrupt import iter_interruptible
from ctc_core.jit import kernel
from ctc_core.text.alphabet import Alphabet
from ctc_core.text.unicode import is_alphanumeric
from ctc_core.text.vocabulary import BYTE_LEVEL

_SPECIAL_WORDS = {"<s>", "</s>", "<unk>", "<UNK>"}
_SPACE_WORDS = ("<space>", "<sp>", "▁", "|", "_")
_LN10 = math.log(10)
_DEFAULT_UNKNOWN_SCORE = -100 * _LN10  # KenLM's score for <unk> in a model that lacks it


class LanguageModel(CompilationCacheMixin):
    """A language model loaded from the ARPA file `path`, which may be gzipped.

    It may have any order, and its words may be characters or word pieces.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        arpa = ArpaModel.read(Path(path))
        self._words = words = arpa.words
        self._unknown = words.get("<unk>", words.get("<UNK>", len(words)))
        if self._unknown == len(words):
            words["<unk>"] = self._unknown
            arpa.symbols.append(self._unknown)
            arpa.orders.append(1)
            arpa.scores.append(_DEFAULT_UNKNOWN_SCORE / _LN10)
            arpa.backoffs.append(0.0)
        self.order = max(arpa.orders)
        self.is_character_model = all(
            len(w) == 1 or w in _SPECIAL_WORDS or w in _SPACE_WORDS for w in words
        )

        trie = Trie(np.asarray(arpa.symbols), np.asarray(arpa.orders))
        self._contexts = trie.to_automaton(CONTEXT_STATE)
        states = self._contexts.states[:-1]
        states["fallback"], states["score"] = trie.compute_suffix_links(), np.nan
        states["score"][trie.ends] = np.asarray(arpa.scores) * _LN10
        states["backoff"][trie.ends] = np.asarray(arpa.backoffs) * _LN10
        states["backoff"][trie.depths == self.order] = 0
        # A pruned model may omit an n-gram's context. Compute its score by backing off.
        for node in np.flatnonzero(np.isnan(states["score"]))[1:]:
            parent = states[trie.parents[node]]
            _, score = _score_word_kernel(
                self._contexts, int(parent["fallback"]), int(trie.symbols[node])
            )
            states["score"][node] = parent["backoff"] + score
        self._begin = words.get("<s>", DEAD) + 1  # the 1-gram of word w is state w + 1

    def score_words(self, words: Iterable[str], *, begin_sentence: bool = True) -> list[float]:
        """Return the natural log-probability of each word, given the preceding words."""
        context, scores = self._begin if begin_sentence else START, []
        for word in words:
            context, score = _score_word_kernel(
                self._contexts, context, self._words.get(word, self._unknown)
            )
            scores.append(score)
        return scores

    def bind_alphabet(self, alphabet: Alphabet) -> NgramScorer:
        """Return the model's scorer for `alphabet`, with all weights zero.

        Of the words that the alphabet merges, the one with the highest 1-gram score is used.
        """
        unigrams = self._contexts.states["score"][1 : len(self._words) + 1]
        words = {word: index for word, index in self._words.items() if word not in _SPECIAL_WORDS}
        is_possible = unigrams > -99 * _LN10 + 1  # ARPA files write a probability of zero as -99
        scores = unigrams[[index for index in words.values() if is_possible[index]]]
        scorer = NgramScorer(
            self._contexts,
            is_subword=self.is_character_model,
            begin=self._begin,
            unknown=self._unknown,
            end=self._words.get("</s>", DEAD),
            min_score=float(scores.min() if len(scores) else unigrams[self._unknown]),
        )
        if token_words := map_tokens_to_words(alphabet, words, unigrams):
            return _bind_pieces(scorer, alphabet, token_words)
        space = next((w for w in _SPACE_WORDS if w in self._words and self.is_character_model), "")
        texts = [
            (word in words and word != space and alphabet.find_encodable_case_form(word)) or ""
            for word in iter_interruptible(self._words)
        ]
        trie = Trie(*to_code_points(texts))
        vocabulary = trie.to_automaton(VOCABULARY_STATE)
        states = vocabulary.states  # the final sentinel state represents unknown words
        states["word"], states["lookahead"] = self._unknown, -np.inf
        ascending_words = np.argsort(unigrams, kind="stable")
        states["word"][trie.ends[ascending_words]] = ascending_words
        states["lookahead"][trie.ends[ascending_words]] = unigrams[ascending_words]
        trie.reduce_subtrees(states["lookahead"], np.maximum)
        states["lookahead"][-1], states["length"][:-1] = unigrams[self._unknown], trie.depths
        return scorer._replace(vocabulary=vocabulary, space=self._words.get(space, DEAD))


def _bind_pieces(
    scorer: NgramScorer, alphabet: Alphabet, token_words: dict[int, int]
) -> NgramScorer:
    """Return `scorer` as a piece model. `token_words` maps token ids to word ids."""
    rows, marker = [], DEAD
    for token, text in iter_interruptible(enumerate(alphabet.normalized_tokens)):
        length = len(text.replace(" ", ""))
        word = token_words.get(token, scorer.unknown) if length else DEAD
        rows.append((word, length, text.startswith(" ")))
        if text == " " and not alphabet.marks_word_ends:
            marker = token_words.get(token, marker)
    return scorer._replace(
        is_subword=True,
        pieces=np.array(rows, PIECE),
        marker=marker,
        marks_first_word=alphabet.marker != BYTE_LEVEL,
    )


def build_added_words(scorer: NgramScorer, phrases: Iterable[str]) -> Automaton:
    """Build the `added_words` trie of a word or piece model from the words in `phrases`."""
    trie = Trie(*to_code_points(list(_split_words(phrases))))
    automaton = trie.to_automaton(VOCABULARY_STATE)
    states, base = automaton.states[:-1], scorer.vocabulary.states
    if len(scorer.pieces):
        states["word"][trie.ends] = ADDED_WORD
        return automaton
    fallbacks = _follow_nodes(scorer.vocabulary, trie.parents, trie.symbols)
    states["fallback"], states["length"] = fallbacks, trie.depths
    states["word"] = base["word"][fallbacks]
    states["word"][trie.ends[states["word"][trie.ends] == scorer.unknown]] = ADDED_WORD
    added_score = max(base["lookahead"][DEAD], scorer.min_score)
    states["lookahead"] = np.maximum(base["lookahead"][fallbacks], added_score)
    # Punctuation still separates words, unless the model's vocabulary continues over it ("o'").
    is_separator = ~classify_code_points(trie.symbols)["alphanumeric"] & (fallbacks == DEAD)
    automaton.arcs["target"][is_separator[1:]] = DEAD
    return automaton


def _split_words(phrases: Iterable[str]) -> set[str]:
    """Return each alphanumeric run in `phrases`, and each pair of runs joined by punctuation."""
    words = set[str]()
    for phrase in iter_interruptible(phrases, interval=8):
        for word in phrase.split():
            runs = ["".join(run) for _, run in groupby(word, is_alphanumeric)]
            for index in range(not is_alphanumeric(word[0]), len(runs), 2):
                words.add(runs[index])
                words.add("".join(runs[index : index + 3]) if runs[index + 2 :] else runs[index])
    return words


@kernel
def _follow_nodes(vocabulary: Automaton, parents: Ints, symbols: Ints) -> Ints:
    """Return, for each node of a trie, the `vocabulary` state with the same prefix, or DEAD."""
    states = np.full(len(parents), START, np.int32)
    for node in range(1, len(parents)):
        parent = states[parents[node]]
        states[node] = DEAD if parent == DEAD else follow_arc(vocabulary, parent, symbols[node])
    return states


@kernel
def _score_word_kernel(contexts: Automaton, context: int, word: int) -> tuple[int, float]:
    """Call `score_word` from Python."""
    return score_word(contexts, context, word)
