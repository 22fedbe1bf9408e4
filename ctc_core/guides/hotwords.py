"""Hotwords: an Aho-Corasick automaton that counts whole-word occurrences of phrases.

A WORD_BOUNDARY symbol is inserted wherever a word can start or end, in both the phrases and the
text, so that "car" matches in "a car." but not in "scar".
"""

from bisect import bisect_right
from collections.abc import Collection, Iterable

import numpy as np

from ctc_core.guides.automaton import (
    DEAD,
    LINK_FIELDS,
    START,
    UNREACHABLE,
    Automaton,
    Trie,
    follow_arc_with_fallback,
    to_code_points,
)
from ctc_core.guides.cache import check_entry
from ctc_core.guides.entries import EntryIndex
from ctc_core.interrupt import iter_interruptible
from ctc_core.jit import inline_kernel
from ctc_core.text.alphabet import Alphabet
from ctc_core.text.unicode import continues_word

WORD_BOUNDARY = 0x10FFFF  # a Unicode noncharacter
# `completed` is the number of phrases that end in the state. `progress` is the matched fraction of
# the phrase that is closest to completion.
STATE = np.dtype([*LINK_FIELDS, ("completed", "i4"), ("progress", "f4")])


@inline_kernel
def _advance_symbol(phrases: Automaton, state: int, symbol: int) -> int:
    target = follow_arc_with_fallback(phrases, state, symbol)
    return START if target == DEAD else target


@inline_kernel
def advance_boundary(phrases: Automaton, state: int) -> tuple[int, int]:
    """Return the state after a word boundary, and the number of phrases that it completes."""
    state = _advance_symbol(phrases, state, WORD_BOUNDARY)
    return state, phrases.states[state]["completed"]


@inline_kernel
def advance_character(
    phrases: Automaton, state: int, code: int, is_word_character: bool
) -> tuple[int, int]:
    """Return the state after the code point `code`, and the number of phrases it completes."""
    if is_word_character:
        return _advance_symbol(phrases, state, code), 0
    state, before = advance_boundary(phrases, state)
    state, after = advance_boundary(phrases, _advance_symbol(phrases, state, code))
    return state, before + after


def _insert_boundaries(phrases: Collection[str]) -> list[str]:
    """Insert WORD_BOUNDARY around each phrase, and around each non-word character in it."""
    boundary, characters = chr(WORD_BOUNDARY), set[str]()
    for phrase in iter_interruptible(phrases):
        characters.update(phrase)
    table = {
        ord(c): c if continues_word(c) else boundary + c + boundary
        for c in iter_interruptible(characters)
    }
    return [
        boundary + phrase.translate(table).removeprefix(boundary).removesuffix(boundary) + boundary
        for phrase in iter_interruptible(phrases)
    ]


class Hotwords:
    """The automaton for `phrases`. `unencodable_count` of them are omitted as unencodable."""

    def __init__(self, alphabet: Alphabet, phrases: Iterable[str]) -> None:
        self._alphabet = alphabet
        stripped = filter(None, (phrase.strip() for phrase in phrases if check_entry(phrase)))
        self._entries = EntryIndex(alphabet, stripped, alphabet.find_encodable_case_form)
        self.unencodable_count, self.forms = self._entries.unencodable_count, self._entries.forms
        symbols, lengths = to_code_points(_insert_boundaries([*filter(None, self.forms)]))
        trie = Trie(symbols, lengths)

        self.automaton = trie.to_automaton(STATE)
        states, depths = self.automaton.states[:-1], trie.depths
        nearest_end = np.full(len(trie), UNREACHABLE, np.int32)
        np.minimum.at(nearest_end, trie.parents[trie.ends], lengths)
        trie.reduce_subtrees(nearest_end, np.minimum)
        states["progress"] = np.where(
            nearest_end < UNREACHABLE, (depths - 1).clip(0) / (nearest_end - 1), 0
        )
        states["fallback"] = trie.compute_suffix_links()
        states["completed"][trie.ends] = 1
        for level in trie.iter_levels():
            suffixes = states[states["fallback"][level]]
            states["completed"][level] += suffixes["completed"]
            states["progress"][level] = np.maximum(states["progress"][level], suffixes["progress"])
        self.nbytes = self.automaton.nbytes

    def restore_surface_form(self, text: str) -> str:
        """Rewrite each hotword in `text` with the characters of its original phrase."""
        merged = self._alphabet.canonicalize(text)
        if len(merged) != len(text):
            return text
        in_word = [False, *map(continues_word, merged), False]
        boundaries = [
            offset
            for offset in range(len(merged) + 1)
            if not (in_word[offset] and in_word[offset + 1])
        ]
        characters = list(text)
        for index, start in iter_interruptible(enumerate(boundaries), interval=8):
            stop = bisect_right(boundaries, start + self._entries.max_length)
            for end in boundaries[index + 1 : stop]:
                if merged[start:end] in self.forms:
                    characters[start:end] = self._entries.restore_surface_form(text[start:end])
        return "".join(characters)
