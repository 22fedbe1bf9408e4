"""`Guide`: a combination of guides, compiled for one alphabet."""

import copy
import math
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any, Self

import numpy as np

from ctc_core.emissions import Emissions
from ctc_core.errors import GuideError, OptionError
from ctc_core.guides.automaton import Automaton
from ctc_core.guides.cache import compile_cached
from ctc_core.guides.characters import build_character_table
from ctc_core.guides.constraint import Constraint
from ctc_core.guides.hotwords import Hotwords
from ctc_core.guides.language_model import LanguageModel, build_added_words
from ctc_core.guides.ngram import NgramScorer
from ctc_core.guides.state import GuideAutomata
from ctc_core.text.alphabet import Alphabet

DEFAULT_HOTWORD_WEIGHT = 10.0
DEFAULT_LM_WEIGHT = 0.5
DEFAULT_WORD_BONUS = 1.0
DEFAULT_UNKNOWN_PENALTY = 3.0
DEFAULT_TOKEN_PRUNE = 0.01
# The expected maximum by which a word's score in context exceeds its 1-gram score, in nats.
_MAX_CONTEXT_GAIN = 5.0


class Guide:
    """Constraints and scores for the text.

    The hard guides restrict the results to their matches. `pattern` is a regular expression for the
    whole text, and `allow` lists the permitted characters. The whole text must be an entry of
    `lexicon`, and each word an entry of `dictionary`.

    The soft guides add to a text's score. Each occurrence of one of the `hotwords` adds
    `hotword_weight`, and `lm` adds

        lm_weight * (log P(text) - unknown_penalty * characters of unknown words)
            + word_bonus * words

    The words of a hotword do not count as unknown if `hotword_weight` is positive.

    With soft guides, the search skips classes whose probability is below `token_prune` times the
    frame's maximum. It defaults to 0.01 with the default weights. With other weights it defaults to
    0, so that pruning does not limit their effect.

    Compiled parts are cached. Pass long lists as frozensets, and very large ones as `WordList`s.
    """

    def __init__(
        self,
        alphabet: Alphabet,
        *,
        pattern: str | None = None,
        allow: str | None = None,
        lexicon: Iterable[str] | None = None,
        dictionary: Iterable[str] | None = None,
        hotwords: Iterable[str] | None = None,
        hotword_weight: float = DEFAULT_HOTWORD_WEIGHT,
        lm: LanguageModel | None = None,
        lm_weight: float = DEFAULT_LM_WEIGHT,
        word_bonus: float = DEFAULT_WORD_BONUS,
        unknown_penalty: float = DEFAULT_UNKNOWN_PENALTY,
        token_prune: float | None = None,
    ) -> None:
        weights = hotword_weight, lm_weight, word_bonus, unknown_penalty
        if not math.isfinite(sum(weights)):
            raise GuideError(
                "hotword_weight, lm_weight, word_bonus and unknown_penalty must be finite, but "
                f"are {weights}."
            )
        if isinstance(hotwords, Mapping):
            raise OptionError(
                "'hotwords' must be a list of strings, not a mapping; 'hotword_weight' applies "
                "to all hotwords."
            )
        if lm is not None and not isinstance(lm, LanguageModel):
            raise OptionError(
                f"'lm' must be a LanguageModel, not {type(lm).__name__}; "
                "load the ARPA file once with LanguageModel(path)."
            )
        if token_prune is None:
            are_defaults = weights == (
                DEFAULT_HOTWORD_WEIGHT,
                DEFAULT_LM_WEIGHT,
                DEFAULT_WORD_BONUS,
                DEFAULT_UNKNOWN_PENALTY,
            )
            token_prune = DEFAULT_TOKEN_PRUNE if are_defaults else 0.0
        if not 0 <= token_prune <= 1:
            raise GuideError(f"token_prune is {token_prune}, but must be from 0 to 1.")
        self.alphabet, self.token_prune = alphabet, token_prune
        lexicon = _to_frozenset("lexicon", lexicon)
        dictionary = _to_frozenset("dictionary", dictionary)
        hotwords = _to_frozenset("hotwords", hotwords)
        self.rebuild = partial(  # builds the same guide for another alphabet
            Guide,
            pattern=pattern,
            allow=allow,
            lexicon=lexicon,
            dictionary=dictionary,
            hotwords=hotwords,
            hotword_weight=hotword_weight,
            lm=lm,
            lm_weight=lm_weight,
            word_bonus=word_bonus,
            unknown_penalty=unknown_penalty,
            token_prune=token_prune,
        )

        self.constraint: Constraint | None = None
        self._hard_fields = compile_cached(_build_alphabet_fields, alphabet)
        hard_guides = pattern, allow, lexicon, dictionary
        if hard_guides != (None,) * 4:
            self.constraint = constraint = compile_cached(Constraint, alphabet, *hard_guides)
            self._hard_fields = {**self._hard_fields, "rules": constraint.rules}
            self._hard_fields["usable_ranges"] = constraint.usable_ranges

        self._hotwords: Hotwords | None = None
        soft_fields: dict[str, Any] = {}
        max_gain = 0.0
        if hotwords is not None:
            self._hotwords = compile_cached(Hotwords, alphabet, hotwords)
        if self._hotwords and hotword_weight:
            max_gain = max(0.0, float(hotword_weight))
            soft_fields |= {"phrases": self._hotwords.automaton, "phrase_credit": max_gain}
            soft_fields["phrase_bonus"] = float(hotword_weight)
        if lm and (lm_weight or word_bonus):
            max_gain += max(0.0, word_bonus) + abs(lm_weight) * _MAX_CONTEXT_GAIN
            soft_fields["lm"] = compile_cached(_bind_language_model, alphabet, lm)._replace(
                weight=float(lm_weight),
                word_bonus=float(word_bonus),
                unknown_penalty=float(unknown_penalty),
            )
            is_character_model = soft_fields["lm"].is_subword and not len(soft_fields["lm"].pieces)
            if hotwords and hotword_weight > 0 and not is_character_model:
                added_words = compile_cached(_build_hotword_vocabulary, alphabet, lm, hotwords)
                soft_fields["lm"] = soft_fields["lm"]._replace(added_words=added_words)
        self.is_soft, self.automata = bool(soft_fields), None
        if soft_fields or self.constraint:
            self.automata = GuideAutomata(
                **self._hard_fields, **soft_fields, max_token_gain=max_gain
            )

    @property
    def is_hard(self) -> bool:
        return self.constraint is not None

    @property
    def hard_guide(self) -> Self:
        """A copy of the guide without its hotwords and language model."""
        hard = copy.copy(self)
        hard.is_soft, hard.automata = False, GuideAutomata(**self._hard_fields)
        return hard

    @property
    def unencodable_count(self) -> int:
        """The number of entries and hotwords that the alphabet cannot encode; none can match."""
        return sum(part.unencodable_count for part in (self.constraint, self._hotwords) if part)

    def find_lexicon_entry(self, text: str) -> str | None:
        """Return the lexicon entry for the match `text` in its original form, or None."""
        return self.constraint.find_lexicon_entry(text) if self.constraint else None

    def restore_surface_form(self, text: str, choices: Sequence[str] | None = None) -> str:
        """Rewrite `text`, decoded with merged columns, with the characters that the guides use.

        `choices[i]` has the alternative forms of character i, in descending order of probability.
        """
        text = self._hotwords.restore_surface_form(text) if self._hotwords else text
        return self.constraint.restore_surface_form(text, choices) if self.constraint else text

    def check_compatibility(self, emissions: Emissions) -> None:
        """Raise `GuideError` unless `emissions` has the alphabet's class count and blank."""
        if len(self.alphabet) != emissions.class_count or self.alphabet.blank != emissions.blank:
            raise GuideError(
                "The guide's alphabet and the matrix differ: the alphabet has "
                f"{len(self.alphabet)} classes and blank={self.alphabet.blank}, and the matrix "
                f"has {emissions.class_count} classes and blank={emissions.blank}."
            )


def _to_frozenset(name: str, entries: Iterable[str] | None) -> frozenset[str] | None:
    if isinstance(entries, str):
        raise GuideError(f"'{name}' must be a list of strings, not str.")
    try:
        return entries if entries is None or isinstance(entries, frozenset) else frozenset(entries)
    except TypeError as error:
        raise OptionError(f"'{name}' must contain only strings: {error}.") from None


def _bind_language_model(alphabet: Alphabet, lm: LanguageModel) -> NgramScorer:
    return lm.bind_alphabet(alphabet)


def _build_hotword_vocabulary(
    alphabet: Alphabet, lm: LanguageModel, hotwords: frozenset[str]
) -> Automaton:
    phrases = compile_cached(Hotwords, alphabet, hotwords).forms
    return build_added_words(compile_cached(_bind_language_model, alphabet, lm), phrases)


def _build_alphabet_fields(alphabet: Alphabet) -> dict[str, Any]:
    """Return the fields of `GuideAutomata` that depend only on `alphabet`."""
    characters, starts = build_character_table(alphabet.normalized_tokens)
    return {
        "characters": characters,
        "token_starts": starts,
        "normalizes_spaces": alphabet.normalizes_spaces,
        "usable_ranges": np.array([[0, len(alphabet)]], np.int32),
    }
