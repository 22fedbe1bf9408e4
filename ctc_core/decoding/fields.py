"""`Field`: one entry of the option `find`, compiled for an alphabet.

A character's kind is a bit mask of digit and letter, or `BOUNDARY_KIND` for a word marker. A match
can neither begin nor end between two characters that share a kind.
"""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from ctc_core._kernels.frames import Ints
from ctc_core._kernels.token_pools import find_pool_runs
from ctc_core.decoding.decoder_input import get_merged_alphabet
from ctc_core.decoding.exclusions import Exclusions
from ctc_core.errors import OptionError
from ctc_core.guides.automaton import to_code_points
from ctc_core.guides.cache import compile_cached
from ctc_core.guides.checks import load_check
from ctc_core.guides.guide import Guide
from ctc_core.interrupt import iter_interruptible
from ctc_core.options import EXCLUSION_OPTIONS, FIND_ENTRY_KEYS, Options
from ctc_core.scoring.occurrence import BOUNDARY_KIND, IGNORED_CODE, OTHER_CODE, Character
from ctc_core.search.spotting import CHARACTER, SpottingTarget
from ctc_core.text.alphabet import Alphabet
from ctc_core.text.merging import MergedAlphabet
from ctc_core.text.unicode import continues_word

_DIGIT_KIND, _LETTER_KIND = 1, 2
_KIND_COUNT = 3
_MAX_QUOTED_KEY_LENGTH = 40
# The characters of the pooled columns for tokens that are not part of a match: the blank, the
# tokens without text, and all others by the kinds of their first and last characters.
CONTEXT_COLUMNS: list[tuple[Character, ...]] = [(), ()]
CONTEXT_COLUMNS += [
    ((OTHER_CODE, first_kind), (OTHER_CODE, last_kind))
    for first_kind in range(_KIND_COUNT)
    for last_kind in range(_KIND_COUNT)
]


def compile_field(alphabet: Alphabet, entry: str | Mapping[str, Any]) -> "Field":
    """Return the cached `Field` for a pattern, or for a mapping with keys in `FIND_ENTRY_KEYS`."""
    values = {"pattern": entry} if isinstance(entry, str) else dict(entry)
    if unknown_keys := values.keys() - FIND_ENTRY_KEYS:
        raise OptionError(
            f"An entry of 'find' has the unknown key '{min(unknown_keys)[:_MAX_QUOTED_KEY_LENGTH]}'"
            f"; the keys are {', '.join(FIND_ENTRY_KEYS)}."
        )
    hashable = (_make_hashable(values.get(key)) for key in FIND_ENTRY_KEYS)
    return compile_cached(Field, alphabet, *hashable)


def _make_hashable(value: Any) -> Any:
    if isinstance(value, Mapping):
        return frozenset(value.items())
    return tuple(value) if isinstance(value, list) else value


def _classify_character(character: str) -> int:
    return _DIGIT_KIND if character.isdigit() else _LETTER_KIND * continues_word(character)


class CharacterTable:
    """The L characters of an alphabet's V tokens, concatenated. All its fields share one table."""

    def __init__(self, alphabet: Alphabet) -> None:
        codes, lengths = to_code_points(alphabet.normalized_tokens)
        # `unique_codes[unique_indices]` gives the [L] code points.
        self.unique_codes, self.unique_indices = np.unique(codes, return_inverse=True)
        unique_codes = iter_interruptible(self.unique_codes.tolist())
        unique_kinds = [_classify_character(chr(code)) for code in unique_codes]
        self.kinds = np.array(unique_kinds, np.int32)[self.unique_indices]  # [L]
        self.token_ids = np.arange(len(alphabet)).repeat(lengths)  # [L]
        self.token_starts = np.append(0, lengths.cumsum()).astype(np.int32)  # [V + 1]

        has_text = lengths > 0
        first_kinds = self.kinds[self.token_starts[:-1][has_text]]
        last_kinds = self.kinds[self.token_starts[1:][has_text] - 1]
        self.context_columns = np.ones(len(alphabet), np.int32)  # [V] indices in CONTEXT_COLUMNS
        self.context_columns[has_text] = 2 + _KIND_COUNT * first_kinds + last_kinds
        self.context_columns[alphabet.blank] = 0
        self.pool_runs, self.nbytes = find_pool_runs(self.context_columns), 48 * len(codes)


class Field:
    """The pattern, check, merges and exclusions of an entry. `values` follow `FIND_ENTRY_KEYS`.

    Spotting reads the unmerged columns of `base`, so that it sees the runs of digits or letters
    that a match would split.
    """

    def __init__(self, base: Alphabet, *values: Any) -> None:
        pairs = zip(FIND_ENTRY_KEYS, values, strict=True)
        arguments = {key: value for key, value in pairs if value is not None}
        arguments["fold"] = dict(arguments.get("fold", ())) or None
        not_preceded_by, not_followed_by = (arguments.pop(key, None) for key in EXCLUSION_OPTIONS)
        self.options = options = Options(**arguments)
        self.exclusions = Exclusions(not_preceded_by, not_followed_by, options.ignore_case)
        self.check = load_check(options.check) if options.check is not None else None
        pattern = self.check.pattern if options.pattern is None and self.check else options.pattern
        if pattern is None:
            raise OptionError("Each entry of 'find' needs a 'pattern', but one has none.")
        self.alphabet = alphabet = get_merged_alphabet(base, options)
        self.guide = Guide(alphabet, pattern=pattern)
        assert self.guide.constraint
        self.constraint = self.guide.constraint

        self._table = table = compile_cached(CharacterTable, base)
        characters = list(map(chr, table.unique_codes.tolist()))
        canonical = [alphabet.canonicalize(c) for c in iter_interruptible(characters)]
        unique_codes = [ord(c[0]) if c else IGNORED_CODE for c in canonical]
        records = np.empty(len(table.kinds), CHARACTER)
        records["code"] = np.array(unique_codes)[table.unique_indices]
        records["kind"] = self._kinds = table.kinds
        if isinstance(alphabet, MergedAlphabet):
            # For the confidence, a merged character has the kinds of all its surface forms.
            unique_kinds = [
                sum(set(map(_classify_character, alphabet.get_surface_forms(c) if merged else c)))
                for c, merged in iter_interruptible(zip(characters, canonical, strict=True))
            ]
            self._kinds = np.array(unique_kinds, np.int32)[table.unique_indices]
        self._codes = records["code"].copy()
        self._is_never_pooled = (self._codes == IGNORED_CODE) | (self._kinds != table.kinds)
        if alphabet.normalizes_spaces:
            records["kind"][self._codes == ord(" ")] = BOUNDARY_KIND
            self._kinds = np.where(self._codes == ord(" "), BOUNDARY_KIND, self._kinds)
        self.target = SpottingTarget(self.constraint.rules.pattern, records, table.token_starts)
        self.nbytes = self.constraint.nbytes + self.exclusions.nbytes + 20 * len(records)
        self.nbytes += 0 if alphabet is base else alphabet.nbytes

    def get_character_kind(self, character: str) -> int:
        if self.alphabet.normalizes_spaces and self.alphabet.canonicalize(character) == " ":
            return BOUNDARY_KIND
        return _classify_character(character)

    def build_columns(self, codes: Iterable[int]) -> tuple[list[tuple[Character, ...]], Ints]:
        """Return the pooled columns that score an occurrence of the code points `codes`.

        They are `CONTEXT_COLUMNS`, then a column for each token that can affect the occurrence;
        tokens that merge share one. The second result has a row for each such token: its id, its
        context column and its new column.
        """
        needs_column = self._is_never_pooled.copy()
        for code in set(codes):
            needs_column |= self._codes == code
        table, columns, moves = self._table, dict[tuple[Character, ...], int](), []
        for token in dict.fromkeys(table.token_ids[needs_column].tolist()):
            span = slice(*table.token_starts[token : token + 2].tolist())
            characters = tuple(
                zip(self._codes[span].tolist(), self._kinds[span].tolist(), strict=True)
            )
            column = columns.setdefault(characters, len(CONTEXT_COLUMNS) + len(columns))
            moves.append((token, table.context_columns[token], column))
        return [*CONTEXT_COLUMNS, *columns], np.array(moves, np.int32)
