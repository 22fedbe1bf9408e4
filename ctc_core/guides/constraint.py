"""The hard guides (`pattern`, `allow`, `lexicon` and `dictionary`), compiled for an alphabet.

They reduce to two automata that must both accept a text. `allow` is compiled into the pattern
automaton. A lexicon is filtered by the other guides, and then replaces them.
"""

from bisect import bisect_right
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import compress
from typing import NamedTuple

import numpy as np

from ctc_core._kernels.frames import Ints, Records
from ctc_core._kernels.token_pools import NO_POOL, find_pool_runs
from ctc_core.errors import GuideError
from ctc_core.guides.automaton import DEAD, Automaton, to_code_points
from ctc_core.guides.characters import build_character_table
from ctc_core.guides.entries import EntryIndex
from ctc_core.guides.pattern import Pattern
from ctc_core.guides.rules import Rules, build_pattern_automaton, build_word_automaton, match_texts
from ctc_core.interrupt import iter_interruptible
from ctc_core.text.alphabet import Alphabet
from ctc_core.text.byte_pieces import has_escaped_bytes
from ctc_core.text.merging import MergedAlphabet, check_no_ranges
from ctc_core.text.unicode import describe_character, is_letter

_POOLING_THRESHOLD = 128  # a class of equivalent tokens is pooled if it has more members
# A token that a match can contain. Its arcs in a graph have the label `label`, which differs from
# `token` if the symbol represents a pool. `first_character` is a bit mask of its first code point.
SYMBOL = np.dtype([("token", "i4"), ("label", "i4"), ("first_character", "i8")])


class Pooling(NamedTuple):
    """Pools of tokens that the guides do not distinguish.

    `token_pools` [V] has each token's pool or NO_POOL, and `runs` is its run-length form.
    `unpooled` has the SYMBOL records of tokens in no pool, and `pooled` has one record per pool.
    """

    token_pools: Ints
    runs: Ints
    unpooled: Records
    pooled: Records


class Constraint:
    """The combination of all hard guides.

    `usable_ranges` [N, 2] has the half-open ranges of token ids that a match can contain.
    `unencodable_count` is the number of entries that the alphabet cannot encode.
    """

    def __init__(
        self,
        alphabet: Alphabet,
        pattern: str | None,
        allow: str | None,
        lexicon: Iterable[str] | None,
        dictionary: Iterable[str] | None,
    ) -> None:
        self._alphabet, self.rules = alphabet, Rules()
        self._allow = None if allow is None else frozenset(allow)
        self._pattern: Pattern | None = None
        self._lexicon = (
            None if lexicon is None else EntryIndex(alphabet, lexicon, alphabet.find_encodable_form)
        )
        self._dictionary, self._character_classes = None, dict[str, int]()
        # Exclude byte pieces: the automata would treat each byte as a character.
        permitted = {c for c in alphabet.characters if not has_escaped_bytes(c)}

        if pattern is not None or allow is not None:
            check_no_ranges("allow", allow or "")
            self._pattern = Pattern("(?s).*" if pattern is None else pattern)
            permitted = self._add_pattern(self._pattern, sorted(permitted))
        if dictionary is not None:
            self._dictionary = EntryIndex(alphabet, dictionary, alphabet.find_encodable_word_form)
            permitted = self._add_dictionary(self._dictionary, permitted)
        if self._lexicon:
            permitted = self._reduce_to_lexicon(self._lexicon, permitted)
        if alphabet.normalizes_spaces:
            permitted.add(" ")
        is_usable = [permitted.issuperset(text) for text in alphabet.normalized_tokens]
        range_bounds = np.flatnonzero(np.diff([False, *is_usable, False]))
        self.usable_ranges = range_bounds.astype(np.int32).reshape(-1, 2)
        word_lists = filter(None, (self._lexicon, self._dictionary))
        self.unencodable_count = sum(word_list.unencodable_count for word_list in word_lists)
        self.nbytes = self.rules.words.nbytes + self.rules.pattern.nbytes
        self.nbytes += (self._pattern.nbytes if self._pattern else 0) + 120 * len(alphabet)

    @cached_property
    def symbols(self) -> Records:
        """The SYMBOL records of the usable non-blank tokens, in ascending order of id."""
        token_texts, blank = self._alphabet.normalized_tokens, self._alphabet.blank
        tokens = [
            token for run in self.usable_ranges.tolist() for token in range(*run) if token != blank
        ]
        symbols = np.empty(len(tokens), SYMBOL)
        symbols["token"] = symbols["label"] = tokens
        first_codes = np.array([ord(token_texts[token][:1] or "\0") for token in tokens], np.int64)
        symbols["first_character"] = np.where(first_codes, 1 << (first_codes & 63), -1)
        return symbols

    @cached_property
    def pooling(self) -> Pooling | None:
        """The token pools, or None if no class exceeds `_POOLING_THRESHOLD` tokens."""
        if len(self.symbols) <= _POOLING_THRESHOLD:
            return None
        tokens, token_texts = self.symbols["token"], self._alphabet.normalized_tokens
        entry_characters = _get_trie_characters(self.rules.words)
        classes = np.array(
            [
                self._character_classes.get(text, 0)
                if len(text) == 1 and text not in entry_characters
                else NO_POOL
                for text in iter_interruptible(map(token_texts.__getitem__, tokens.tolist()))
            ]
        )
        if self._alphabet.normalizes_spaces:  # a word marker is never pooled
            classes[[token_texts[token] == " " for token in tokens]] = NO_POOL
        large_classes = np.flatnonzero(
            np.bincount(classes[classes != NO_POOL]) > _POOLING_THRESHOLD
        )
        if not len(large_classes):
            return None
        token_pools = np.full(len(token_texts), NO_POOL, np.int32)
        for pool, members in enumerate(classes == large_classes[:, None]):
            token_pools[tokens[members]] = pool
        pooled = self.symbols[(classes == large_classes[:, None]).argmax(axis=1)]
        pooled["label"] = len(token_texts) + np.arange(len(large_classes))
        return Pooling(
            token_pools,
            find_pool_runs(token_pools),
            self.symbols[token_pools[tokens] == NO_POOL],
            pooled,
        )

    @property
    def has_groups(self) -> bool:
        return bool(self._pattern and self._pattern.group_names)

    def find_group_spans(self, text: str) -> dict[str, tuple[int, int] | None]:
        """Return the character range of each named group of the pattern in the match `text`."""
        return self._pattern.find_group_spans(text) if self._pattern else {}

    def accepts(self, text: str) -> bool:
        """Return whether the pattern and `allow` accept the surface form `text`."""
        is_allowed = self._allow is None or self._allow.issuperset(text)
        return is_allowed and (self._pattern is None or self._pattern.matches(text))

    def find_lexicon_entry(self, text: str) -> str | None:
        """Return the lexicon entry for the match `text` in its original form, or None."""
        return self._lexicon.find_closest(text) if self._lexicon else None

    def restore_surface_form(self, text: str, choices: Sequence[str] | None = None) -> str:
        """Rewrite the match `text` with the characters of its entries, if the pattern allows.

        `choices[i]` has the alternative forms of character i, in descending order of probability.
        """
        if self._dictionary:
            text = "".join(_restore_word_forms(self._dictionary, text))
        if self._lexicon:
            text = self._lexicon.restore_surface_form(text)
        if self._pattern is None or self.accepts(text):
            return text
        options = [
            self._get_allowed_forms(c, others)
            for c, others in zip(text, choices or text, strict=True)
        ]
        return self._pattern.select_matching_forms(options) or text

    def _get_allowed_forms(self, character: str, preferred: str = "") -> str:
        """Return the surface forms of `character` that `allow` permits, in order of preference."""
        forms = character + preferred
        if isinstance(self._alphabet, MergedAlphabet):
            forms += self._alphabet.get_surface_forms(character)
        if self._allow is None:
            return forms
        return "".join(filter(self._allow.__contains__, forms))

    def _add_pattern(self, pattern: Pattern, characters: list[str]) -> set[str]:
        """Compile `pattern`, and return the `characters` that a match can contain."""
        forms = [self._get_allowed_forms(c) for c in iter_interruptible(characters)]
        if isinstance(alphabet := self._alphabet, MergedAlphabet):
            table = pattern.determinize(forms, alphabet.secondary_forms - (self._allow or set()))
            if not table.accepting:
                _reject_ignored_requirement(pattern, forms, alphabet.ignored_characters)
        else:
            table = pattern.determinize(forms)
        pattern.charge_steps(
            len(table.transitions) * int(np.count_nonzero(np.diff(table.classes))) // 8
        )
        codes = to_code_points(characters)[0]
        self._character_classes = dict(
            compress(zip(characters, table.classes.tolist(), strict=True), table.classes)
        )
        automaton, is_used = build_pattern_automaton(table, codes, self._alphabet.max_token_length)
        self.rules = Rules(pattern=automaton)
        return {c for c, is_kept in zip(characters, is_used, strict=True) if is_kept}

    def _add_dictionary(self, dictionary: EntryIndex, permitted: set[str]) -> set[str]:
        """Compile `dictionary`, and return the `permitted` characters that a match can contain."""
        words = list(filter(permitted.issuperset, iter_interruptible(dictionary.forms)))
        self.rules = Rules(
            build_word_automaton(words, self._alphabet.max_token_length, separated=True),
            self.rules.pattern,
            True,
        )
        letters = _get_trie_characters(self.rules.words)
        return {c for c in permitted if c in letters or not is_letter(c)}

    def _reduce_to_lexicon(self, lexicon: EntryIndex, permitted: set[str]) -> set[str]:
        """Replace the automata with a trie of the entries they accept; return its characters."""
        entries = list(filter(permitted.issuperset, iter_interruptible(lexicon.forms)))
        if self._pattern or self._dictionary:
            is_accepted = np.empty(len(entries), np.bool_)
            match_texts(self.rules, *build_character_table(entries), is_accepted)
            entries = list(compress(entries, is_accepted.tolist()))
        self.rules = Rules(
            build_word_automaton(entries, self._alphabet.max_token_length, separated=False)
        )
        return _get_trie_characters(self.rules.words)


def _get_trie_characters(trie: Automaton) -> set[str]:
    return set(map(chr, np.flatnonzero(np.bincount(trie.arcs["low"]))))


def _reject_ignored_requirement(pattern: Pattern, forms: list[str], ignored: str) -> None:
    """Raise `GuideError` if `pattern` has no match only because characters are `ignored`."""
    table = pattern.determinize([*forms, *ignored])
    is_used = (table.transitions != DEAD).any(axis=0)[table.classes[len(forms) :]]
    if table.accepting and is_used.any():
        required = " or ".join(map(describe_character, list(compress(ignored, is_used))[:5]))
        raise GuideError(
            f"The pattern needs {required}, which 'ignore' removes; delete it from 'pattern' or "
            "from 'ignore'."
        )


def _restore_word_forms(dictionary: EntryIndex, text: str) -> Iterable[str]:
    """Yield the parts of `text`, with each longest dictionary match in its entry's form."""
    bounds = [i for i in range(len(text) + 1) if i == len(text) or not is_letter(text[i])]
    offset = 0
    while offset < len(text):
        next_bound = bisect_right(bounds, offset)
        words = (text[offset:end] for end in reversed(bounds[next_bound : next_bound + 8]))
        word = next(filter(dictionary.find_closest, words), "")
        yield dictionary.restore_surface_form(word) if word else text[offset]
        offset += len(word) or 1
