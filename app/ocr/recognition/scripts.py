"""Resolving each word of a line's matrix to one of the Latin, Greek and Cyrillic scripts.

Pixels do not distinguish homoglyphs such as A, Α and А, so the word and the line decide. A model
may therefore emit only one letter of each shape, as long as it has a column for the others.
"""

import math
import re
import unicodedata
from collections import Counter
from enum import IntEnum
from functools import lru_cache
from typing import NamedTuple

import numpy as np

import ctc_core as ctc

from ...document.geometry import Flags, Indices
from ...inference.backend import Tensor


class Script(IntEnum):
    """The values are indices into the items of `ctc.HOMOGLYPHS`."""

    LATIN = 0
    GREEK = 1
    CYRILLIC = 2


_HOMOGLYPHS_BY_LETTER = {letter: group for group in ctc.HOMOGLYPHS for letter in group if letter}
_TO_LATIN = {ord(letter): group[0] or letter for letter, group in _HOMOGLYPHS_BY_LETTER.items()}
_LETTER_RUN = re.compile(r"[A-Za-zµÀ-ÖØ-öø-ɏΆΈ-ӿḀ-ỿ]+")
_TOKEN = re.compile(r"\S+")
_IBAN = re.compile(
    r"\b[A-Z]{2}\d\d(?: ?(?:[A-Z\d]{4}|(?=\w{0,3}\d)\w{4})){2,8}(?: ?[A-Z\d]{1,3})?\b"
)
_DIGIT_LOOKALIKES = frozenset("ЗзбЧΘθ")
_UNIT_LETTERS, _MAX_UNIT_LENGTH = frozenset("ΔΩ"), 2  # MΩ and ΔT are no Greek words
_MIN_SYMBOL_PROBABILITY = 0.9  # of a Greek letter in a code, such as IL-1β
_NEGLIGIBLE_PROBABILITY = 1e-3


@lru_cache(1024)
def _get_script(token: str) -> Script | None:
    if not _LETTER_RUN.fullmatch(token):
        return None
    return Script.__members__.get(unicodedata.name(token[0]).partition(" ")[0], Script.LATIN)


@lru_cache(1024)
def _list_compatible_scripts(letter: str) -> list[Script]:
    """Return the scripts that have a letter with the shape of `letter`."""
    if group := _HOMOGLYPHS_BY_LETTER.get(letter):
        return [script for script in Script if group[script]]
    return [_get_script(letter) or Script.LATIN]


class _Word(NamedTuple):
    """A run of letters at [start, end) of a line. The `candidates` have the most of its letters."""

    start: int
    end: int
    letters: str
    candidates: list[Script]

    @classmethod
    def from_match(cls, match: re.Match[str]) -> _Word:
        letters = match[0]
        is_unit = 1 < len(letters) <= _MAX_UNIT_LENGTH
        counts = Counter(
            script
            for letter in letters
            if not (is_unit and letter in _UNIT_LETTERS)
            for script in _list_compatible_scripts(letter)
        )
        max_count = max(counts.values(), default=0)
        return cls(*match.span(), letters, [s for s in Script if counts[s] == max_count])

    @property
    def is_script_evidence(self) -> bool:
        """False for a single Greek letter, which is a symbol in any language."""
        return len(self.letters) > 1 or Script.GREEK not in self.candidates


class _ResolvedText(NamedTuple):
    """For each character of a text: its script, and whether it is in a code and in an IBAN."""

    scripts: Indices
    is_code: Flags
    is_iban: Flags


def _resolve_text(text: str) -> _ResolvedText:
    """Select each word's script: by its letters, then by its token's, then by the line's words.

    A token is text between spaces, and a code is an IBAN or a token with a digit.
    """
    is_iban = np.zeros(len(text), bool)
    for match in _IBAN.finditer(text.translate(_TO_LATIN)):
        is_iban[slice(*match.span())] = True
    is_code, words_by_token = is_iban.copy(), []
    for token in _TOKEN.finditer(text):
        is_code[slice(*token.span())] |= any(map(str.isdecimal, token[0]))
        words_by_token.append([*map(_Word.from_match, _LETTER_RUN.finditer(text, *token.span()))])
    votes = Counter(
        script
        for words in words_by_token
        for word in words
        if word.is_script_evidence and not is_code[word.start]
        for script in word.candidates
    )
    line_script = max(Script, key=votes.__getitem__)
    scripts = np.where(is_code, Script.LATIN, line_script)
    for words in words_by_token:
        token_votes = Counter(script for word in words for script in word.candidates)
        for word in words:
            own_counts = Counter(map(_get_script, word.letters))  # the model's choice breaks a tie
            script = max(word.candidates, key=lambda s: (token_votes[s], votes[s], own_counts[s]))
            if is_iban[word.start] or (
                is_code[word.start] and not _is_printed_in_code(word, script == line_script)
            ):
                script = Script.LATIN
            scripts[word.start : word.end] = script
    return _ResolvedText(scripts, is_code, is_iban)


def _is_printed_in_code(word: _Word, has_line_script: bool) -> bool:
    """Check whether a word in a code is surely not Latin, as in `10кг`, or `2027г.` in Russian."""
    evidence_count = sum(
        letter not in _DIGIT_LOOKALIKES and Script.LATIN not in _list_compatible_scripts(letter)
        for letter in word.letters
    )
    return evidence_count >= (1 if has_line_script else 2)


class _ScriptColumns(NamedTuple):
    """The columns of other scripts: `sources` are homoglyphs of `targets`, and `excluded` none."""

    sources: Indices
    targets: Indices
    excluded: Indices


class ScriptResolver:
    """Moves the probability of each homoglyph to the script of its word.

    A letter that this script lacks is a misreading, so its probability is spread over all other
    classes, which leaves the confidence low. The exception is a Greek letter as a symbol.
    """

    def __init__(self, alphabet: ctc.Alphabet, kind: ctc.Kind) -> None:
        self._alphabet, self._kind = alphabet, kind
        scripts = {
            column: script
            for column, token in enumerate(alphabet.normalized_tokens)
            if (script := _get_script(token)) is not None
        }
        self._non_latin = np.array([column for column in scripts if scripts[column]], np.intp)
        self._columns = [self._list_script_columns(scripts, script) for script in Script]

    def _list_script_columns(self, scripts: dict[int, Script], script: Script) -> _ScriptColumns:
        tokens = self._alphabet.normalized_tokens
        columns_by_token = {tokens[column]: column for column in scripts}
        moves, excluded = {}, []
        for column in (column for column in scripts if scripts[column] != script):
            group = _HOMOGLYPHS_BY_LETTER.get(tokens[column])
            if not (group and group[script]):
                excluded.append(column)
            elif group[script] in columns_by_token:
                moves[column] = columns_by_token[group[script]]
        return _ScriptColumns(*(np.array([*c], np.intp) for c in (moves, moves.values(), excluded)))

    def resolve_scripts(self, matrix: Tensor) -> None:
        """Correct a [T, V] matrix in place. A line that is surely Latin stays as it is."""
        if not self._has_non_latin_letter(matrix):
            return
        path = matrix.argmax(axis=1)
        is_start = (path != self._alphabet.blank) & (np.diff(path, prepend=-1) != 0)
        if not len(starts := np.flatnonzero(is_start)):
            return
        emissions = ctc.Emissions(matrix, kind=self._kind, blank=self._alphabet.blank)
        probs = emissions.compute_probabilities(np.float32).copy()
        text = "".join(self._alphabet.normalized_tokens[token][:1] or " " for token in path[starts])
        resolved = _resolve_text(text)
        # A frame belongs to its own token, and a blank one to the nearest.
        nearest = np.searchsorted((starts[1:] + starts[:-1]) / 2, np.arange(len(path)))
        indices = np.where(path == self._alphabet.blank, nearest, is_start.cumsum() - 1)
        is_symbol = _find_symbols(text, resolved, probs[starts, path[starts]])
        for script in Script:
            frames = np.flatnonzero((resolved.scripts[indices] == script) & ~is_symbol[indices])
            if not len(frames):
                continue
            corrected = self._convert_frames(probs[frames], self._columns[script])
            if self._kind != "probs":
                corrected = np.log(np.maximum(corrected, np.finfo(np.float32).tiny))
            matrix[frames] = corrected

    def _has_non_latin_letter(self, matrix: Tensor) -> bool:
        if not len(self._non_latin):
            return False
        peaks = matrix[:, self._non_latin].max(axis=1)
        if self._kind == "probs":
            return bool(peaks.max() > _NEGLIGIBLE_PROBABILITY)
        return bool((peaks - matrix.max(axis=1)).max() > math.log(_NEGLIGIBLE_PROBABILITY))

    def _convert_frames(self, probs: Tensor, columns: _ScriptColumns) -> Tensor:
        np.add.at(probs.T, columns.targets, probs.T[columns.sources])
        kept_count = probs.shape[1] - len(columns.sources) - len(columns.excluded)
        probs += probs[:, columns.excluded].sum(axis=1, keepdims=True) / kept_count
        probs[:, columns.sources] = probs[:, columns.excluded] = 0
        return probs


def _find_symbols(text: str, resolved: _ResolvedText, probabilities: Tensor) -> Flags:
    """Flag the Greek letters that are symbols in another script's word, as in `TNFα` or `5kΩ`."""
    is_symbol = np.zeros(len(text), bool)
    for index in np.flatnonzero((resolved.scripts != Script.GREEK) & ~resolved.is_iban):
        letter = text[index]
        if _get_script(letter) == Script.GREEK and letter not in _HOMOGLYPHS_BY_LETTER:
            is_in_number = index > 0 and re.match(r"[\d.,].[.,]?\d", text[index - 1 : index + 3])
            is_symbol[index] = not resolved.is_code[index] or (
                probabilities[index] > _MIN_SYMBOL_PROBABILITY and not is_in_number
            )
    return is_symbol
