"""Column merges, which implement `ignore`, `fold`, `confusable`, `ignore_case` and `lookalikes`."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from ctc_core._kernels.frames import Floats
from ctc_core.emissions import Emissions
from ctc_core.errors import OptionError
from ctc_core.interrupt import iter_interruptible
from ctc_core.text.alphabet import Alphabet
from ctc_core.text.byte_pieces import format_byte_names, has_escaped_bytes
from ctc_core.text.unicode import describe_character, fold_case, list_case_variants

_MAX_CACHED_TRANSLATIONS = 4096
_RANGE = re.compile(r"(?=([a-z]-[a-z]|[A-Z]-[A-Z]|[0-9]-[0-9]|[а-я]-[а-я]|[А-Я]-[А-Я]|\\[dw]))")


def check_no_ranges(option: str, characters: str) -> None:
    """Raise `OptionError` if the literal `characters` contain regular expression range syntax."""
    for match in _RANGE.findall(characters):
        if len(match) == 2 or ord(match[2]) - ord(match[0]) > 1:
            advice = (
                "use a pattern such as [A-Z0-9]*" if option == "allow" else "list each character"
            )
            raise OptionError(
                f"'{option}' takes single characters, not ranges such as {match}; {advice}, or "
                "put a literal dash or backslash last."
            )


class _TranslationTable(dict[int, str]):
    """A lazily populated table for `str.translate`."""

    def __init__(self, replacements: dict[str, str], ignore_case: bool) -> None:
        self.replacements, self.ignore_case = replacements, ignore_case

    def __missing__(self, code: int) -> str:
        character = fold_case(chr(code)) if self.ignore_case else chr(code)
        result = self.replacements.get(character, character)
        if len(self) < _MAX_CACHED_TRANSLATIONS:
            self[code] = result
        return result


class MergedAlphabet(Alphabet):
    """An alphabet in which some tokens are merged into others. Texts undergo the same merges.

    First, characters are grouped: each entry of `confusable` is a group, and with `ignore_case` so
    are the cases of each letter. Then `fold` maps each key to its value, transitively, and `ignore`
    maps characters to the blank. Special tokens also map to the blank.

    `lookalikes` are more groups, each with its plain form first. Their other members are the
    `secondary_forms`, which a pattern matches only by naming them: `[^-]` matches no dash.

    Column ids are those of `base`. `targets[i]` is the column into which column i is merged, and
    `merge` leaves each of the `moved_columns` with probability zero.
    """

    def __init__(
        self,
        base: Alphabet,
        *,
        ignore: str = "",
        fold: Mapping[str, str] | None = None,
        ignore_case: bool = False,
        confusable: Iterable[str] = (),
        lookalikes: Sequence[str] = (),
    ) -> None:
        check_no_ranges("ignore", ignore)
        self.base, self.marker, self._ignore_case = base, base.marker, ignore_case
        representatives = self._find_group_representatives((*confusable, *lookalikes))
        self.secondary_forms = frozenset(self._expand_cases("".join(g[1:] for g in lookalikes)))
        self._to_group = _TranslationTable(representatives, ignore_case)
        self._folds = folds = self._resolve_folds(ignore, fold or {})
        replacements = folds | {
            member: folds.get(representative, representative)
            for member, representative in representatives.items()
        }
        self._translation = _TranslationTable(replacements, ignore_case)
        self._sources = defaultdict[str, str](str)
        for source in sorted(replacements, key=lambda c: self.map_to_groups(c) in folds):
            self._sources[replacements[source]] += source
        self.merges_only_special_tokens = not (ignore_case or replacements)
        self.has_variants = ignore_case or any(replacements.values())

        # A token with a partial character is decoded from its own bytes, so it is not grouped.
        base_texts = base.normalized_tokens
        merged = [
            self.get_output_text(text)
            if has_escaped_bytes(text)
            else text.translate(self._translation)
            for text in iter_interruptible(base_texts)
        ]
        columns = defaultdict(list)
        for token, text in enumerate(merged):
            columns[text].append(token)
        self.targets = np.arange(len(base), dtype=np.int32)
        self._members: dict[int, list[int]] = {}
        self._variants: dict[int, dict[int, str]] = {}
        for text, members in iter_interruptible(columns.items()):
            if not text:
                self.targets[members] = base.blank
            elif any(base_texts[i] != text for i in members) and not has_escaped_bytes(text):
                # The members that are not folded into the group, if there are any.
                group = [i for i in members if self.map_to_groups(base_texts[i]) == text] or members
                self.targets[members], self._members[group[0]] = group[0], members
                self._variants[group[0]] = {i: self.get_output_text(base_texts[i]) for i in group}
        self.moved_columns = np.flatnonzero(self.targets != np.arange(len(base)))
        texts = [
            format_byte_names(merged_text) if merged_text != base_text else token_text
            for merged_text, base_text, token_text in zip(
                merged, base_texts, base.tokens, strict=True
            )
        ]
        for token in self.moved_columns.tolist():
            texts[token] = ""
        self._set_tokens(texts, base.blank, has_marker=base.normalizes_spaces)
        self.has_special_tokens = False

    def canonicalize(self, text: str) -> str:
        return super().canonicalize(text).translate(self._translation)

    def get_output_text(self, text: str) -> str:
        """Apply `fold` and `ignore` to `text`, but keep its case and its confusable characters."""
        return "".join(self._folds.get(self.map_to_groups(c), c) for c in text)

    def map_to_groups(self, text: str) -> str:
        """Replace each character of `text` with the representative of its group."""
        return text.translate(self._to_group)

    def get_surface_forms(self, character: str) -> str:
        """Return `character`, the rest of its group, and then the characters folded into it."""
        merged = character.translate(self._translation)
        return self._expand_cases(character + merged + self._sources.get(merged, ""))

    @property
    def ignored_characters(self) -> str:
        return self._expand_cases(self._sources.get("", ""))

    def get_variants(self, token: int) -> dict[int, str]:
        """Map each base column in the group of a merged `token` to its text; empty if unmerged."""
        return self._variants.get(token, {})

    def find_base_column(self, token: int, text: str) -> int:
        """Return the base column with `text` that is merged into `token`, else `token`."""
        token_texts = self.base.normalized_tokens
        return next((i for i in self._members.get(token, ()) if token_texts[i] == text), token)

    def merge(self, emissions: Emissions) -> Emissions:
        """Return [T, V] emissions with each moved column's probability added to its target's."""
        if not len(self.moved_columns):
            return emissions
        # A sum of probabilities keeps its relative precision, but one of large logits does not.
        is_log = emissions.frames.is_log
        matrix = emissions.matrix.astype(np.float64 if is_log else emissions.matrix.dtype)
        moved = matrix[:, self.moved_columns]
        matrix[:, self.moved_columns] = -np.inf if is_log else 0.0
        columns = (slice(None), self.targets[self.moved_columns])
        (np.logaddexp if is_log else np.add).at(matrix, columns, moved)  # type: ignore[arg-type]
        return emissions.with_matrix(matrix)

    def merge_label(self, token_ids: list[int]) -> list[int]:
        """Map base `token_ids` to their target columns, and drop those that map to the blank."""
        return [token for token in self.targets[token_ids].tolist() if token != self.blank]

    def backpropagate_gradient(
        self, original: Emissions, merged: Emissions, gradient: Floats
    ) -> Floats:
        """Convert a [T, V] `gradient` with respect to `merged` into one for `original`."""
        result: Floats = gradient[:, self.targets]
        if original.frames.is_log:
            merged_scores = np.maximum(merged.matrix[:, self.targets], np.finfo(np.float64).min)
            result *= np.exp(original.matrix - merged_scores)
        limits = np.finfo(original.matrix.dtype)
        return result.clip(limits.min, limits.max).astype(original.matrix.dtype)

    def _expand_cases(self, characters: str) -> str:
        forms = (
            (form for c in characters for form in list_case_variants(c))
            if self._ignore_case
            else characters
        )
        return "".join(dict.fromkeys(forms))

    def _find_group_representatives(self, confusable: Iterable[str]) -> dict[str, str]:
        """Map each confusable character to its group's minimum. Overlapping groups are merged."""
        by_case, groups = _TranslationTable({}, self._ignore_case), dict[str, set[str]]()
        for characters in iter_interruptible(confusable):
            members = self.base.canonicalize(characters).translate(by_case)
            if len(characters) < 2:
                raise OptionError(
                    "Each group in 'confusable' needs at least 2 characters, such as 'O0', but "
                    f"one is {characters!r:.20}."
                )
            joined = set(members).union(*(groups.get(member, ()) for member in members))
            groups |= dict.fromkeys(joined, joined)
        distinct_groups = {id(group): group for group in groups.values()}.values()
        return {
            c: first for group in distinct_groups for first in [min(group)] for c in sorted(group)
        }

    def _resolve_folds(self, ignore: str, fold: Mapping[str, str]) -> dict[str, str]:
        """Map each folded group to the last group on its chain that the alphabet contains.

        An ignored group maps to the empty string.
        """

        def to_group(text: str) -> str:
            return self.map_to_groups(self.base.canonicalize(text))

        steps: dict[str, str] = {}
        for key, value in fold.items():
            source, target = to_group(key), to_group(value)
            if len(source) != 1 or len(target) != 1:
                raise OptionError(
                    f"fold maps single characters to single characters, not {key!r:.20} to "
                    f"{value!r:.20}."
                )
            if source != target and steps.setdefault(source, target) != target:
                raise OptionError(
                    f"fold maps the group of {describe_character(source)} to both "
                    f"{steps[source]!r} and {target!r}."
                )
        steps |= dict.fromkeys(to_group(ignore), "")
        known = {"", *self.map_to_groups("".join(self.base.characters))}
        ends: dict[str, str | None] = {}
        for character in steps:
            chain: dict[str, None] = {}
            while character in steps and character not in ends:
                if character in chain:
                    raise OptionError(
                        f"fold has a cycle: it maps {describe_character(character)} back to itself."
                    )
                chain[character], character = None, steps[character]
            end = ends.get(character, character if character in known else None)
            for link in reversed(chain):
                ends[link] = end = link if end is None and link in known else end
        return {source: end for source, end in ends.items() if end is not None and end != source}
