"""The option `find`: locate the plausible matches of patterns anywhere in a text."""

import math
from collections.abc import Mapping
from functools import cached_property
from itertools import starmap
from typing import Any, NamedTuple

import numpy as np

from ctc_core._kernels.frames import Floats, Ints, Records
from ctc_core._kernels.token_pools import move_token_probabilities, sum_pool_probabilities
from ctc_core.decoding.check_search import (
    LENGTH_CHANGE_PENALTY,
    MAX_CORRECTION_COST,
    search_valid_texts,
)
from ctc_core.decoding.decoder_input import DecoderInput
from ctc_core.decoding.exclusions import CONTEXT_LENGTH
from ctc_core.decoding.fields import CONTEXT_COLUMNS, CharacterTable, Field, compile_field
from ctc_core.decoding.plausibility import MAX_COST, MIN_PROBABILITY_RATIO, TOKEN_COST_ALLOWANCE
from ctc_core.decoding.spans import compute_group_spans, compute_spans, split_into_characters
from ctc_core.emissions import Emissions
from ctc_core.guides.cache import compile_cached
from ctc_core.interrupt import iter_interruptible
from ctc_core.results import Hit, Span
from ctc_core.scoring.alignment import align
from ctc_core.scoring.occurrence import (
    BOUNDARY_KIND,
    OccurrenceQuery,
    compute_occurrence_probability,
)
from ctc_core.search.paths import mark_token_starts
from ctc_core.search.spotting import select_frame_candidates, spot_matches
from ctc_core.text.alphabet import Alphabet
from ctc_core.text.lookalikes import convert_to_plain_forms
from ctc_core.text.word_boundaries import collapse_space_runs

_MAX_COST_PER_CHARACTER = math.log(2)  # nats
_CONFIDENCE_CONTEXT_FRAMES = 200  # on each side of a hit
_MAX_OVERLAPPING_CORRECTIONS = 6  # frame ranges that are searched for a text that passes a check


class _Match(NamedTuple):
    """A record of `spotting.MATCH`, with the fields in the same order."""

    cost: float
    """Nats below the greedy path."""
    backpointer: int
    """The index of the backpointer of the match's last token."""
    text_offset: int
    """The number of characters of its first token that precede the match."""
    length: int
    """In characters."""
    window_start: int
    end: int
    window_end: int
    """No neighboring token has a frame in [window_start, window_end)."""


def find_hits(
    emissions: Emissions, alphabet: Alphabet, entries: Mapping[str, Any]
) -> dict[str, list[Hit]]:
    """Return each entry's hits in frame order. `emissions` and `alphabet` must be unmerged."""
    finder = _HitFinder(emissions, alphabet)
    return {name: finder.find_hits(compile_field(alphabet, e)) for name, e in entries.items()}


class _HitFinder:
    """Holds the data of one matrix that all fields share."""

    def __init__(self, emissions: Emissions, alphabet: Alphabet) -> None:
        self._emissions, self._alphabet = emissions, alphabet
        self._candidates = select_frame_candidates(emissions.frames, MAX_COST)

    def find_hits(self, field: Field) -> list[Hit]:
        """Return the hits of `field`.

        Among overlapping matches, the lowest cost wins, then the leftmost, then the longest.
        """
        records, backpointers = spot_matches(
            self._emissions.frames, *self._candidates, field.target, MAX_COST, TOKEN_COST_ALLOWANCE
        )
        self._emissions.interrupt.check()
        if not len(records):
            return []
        # A line has many positions, so a short match appears by chance in low-confidence frames.
        records = records[records["cost"] <= _MAX_COST_PER_CHARACTER * (records["length"] + 1)]
        if not len(records):
            return []
        matches = list(map(_Match._make, records.tolist()))
        matches.sort(key=lambda m: (m.cost, m.window_start, m.text_offset, -m.length))
        hits, searched_matches = list[Hit](), list[_Match]()
        is_occupied = bytearray(len(self._emissions))
        for match in iter_interruptible(matches, interval=4):
            if is_occupied[match.end - 1]:
                continue
            characters = _drop_repeated_markers(field, self._get_characters(match, backpointers))
            if any(is_occupied[characters[0].start : match.end]):
                continue
            if field.check:
                characters = self._apply_check(field, match, characters, searched_matches)
            if characters and (hit := self._build_hit(field, characters, match.cost)):
                is_occupied[hit.start : hit.end] = b"\1" * (hit.end - hit.start)
                if not (field.exclusions and self._is_excluded(field, match, backpointers)):
                    hits.append(hit)
        hits.sort(key=lambda hit: hit.start)
        self._rescore_duplicates(field, hits)
        return hits

    def _is_excluded(self, field: Field, match: _Match, backpointers: Records) -> bool:
        """Test the exclusions on the greedy text and the rest of the match's outer tokens."""
        characters, (starts, tokens) = self._backtrack(match, backpointers), self._greedy_tokens
        first, last = np.searchsorted(starts, [characters[0].start, match.end])
        token_text = "".join(span.text or "" for span in characters)
        before, after = (
            "".join(self._alphabet.normalized_tokens[token] for token in context)
            for context in (tokens[:first][-CONTEXT_LENGTH:], tokens[last:][:CONTEXT_LENGTH])
        )
        before += token_text[: match.text_offset]
        after = token_text[match.text_offset + match.length :] + after
        if self._alphabet.normalizes_spaces:
            before, after = collapse_space_runs(before), collapse_space_runs(after)
        contexts = [(before, after)]
        if field.options.lookalikes:
            contexts.append((convert_to_plain_forms(before), convert_to_plain_forms(after)))
        return any(starmap(field.exclusions.matches_context, contexts))

    @cached_property
    def _greedy_tokens(self) -> tuple[Ints, Ints]:
        """The first frame and the id of each token on the greedy path."""
        path = self._emissions.frames.summary["best"]
        starts = np.flatnonzero(mark_token_starts(path, self._emissions.blank))
        return starts.astype(np.int32), path[starts]

    def _backtrack(self, match: _Match, backpointers: Records) -> list[Span]:
        """Return all unmerged characters of the match's tokens, each at its token's first frame."""
        tokens, index = [], match.backpointer
        while index >= 0:
            index, token, start = backpointers[index].item()
            tokens.append((self._alphabet.normalized_tokens[token], start))
        return [Span(c, start, start + 1, 1.0) for text, start in tokens[::-1] for c in text]

    def _get_characters(self, match: _Match, backpointers: Records) -> list[Span]:
        characters = self._backtrack(match, backpointers)[match.text_offset :][: match.length]
        characters[-1].end = match.end
        return characters

    def _apply_check(
        self, field: Field, match: _Match, characters: list[Span], searched_matches: list[_Match]
    ) -> list[Span]:
        """Return `characters` if they pass the check, else a valid correction, else nothing.

        A match whose window is searched for a correction is appended to `searched_matches`.
        """
        assert field.check
        start, end = match.window_start, match.window_end
        overlapping = [
            other
            for other in searched_matches
            if other.window_start < match.end and start < other.end
        ]
        same_window = [m for m in overlapping if (m.window_start, m.window_end) == (start, end)]
        changes_length = any(other.length != match.length for other in same_window)
        if match.cost + LENGTH_CHANGE_PENALTY * changes_length > MAX_CORRECTION_COST:
            return []
        if field.check.find_error(_build_text(field, characters)) is None:
            return characters
        if len(overlapping) >= _MAX_OVERLAPPING_CORRECTIONS or same_window:
            return []
        searched_matches.append(match)
        window = DecoderInput.from_emissions(
            self._emissions.with_matrix(self._emissions.matrix[start:end]),
            self._alphabet,
            field.options,
        )
        max_cost = MAX_CORRECTION_COST - match.cost
        result = search_valid_texts(window, field.check, field.guide, 1, max_cost)
        if result.correction_cost > max_cost:
            return []
        best, form = result.valid_hypotheses[0]
        alignment = align(window.emissions, best.token_ids)
        tokens, _ = compute_spans(window.emissions, alignment, form.token_texts)
        return [
            Span(character, start + token.start, start + token.end, 1.0)
            for character, token in split_into_characters(tokens, field.alphabet)
        ]

    def _build_hit(self, field: Field, characters: list[Span], cost: float) -> Hit | None:
        """Return the hit for `characters`, or None if its exact confidence is implausibly low."""
        characters = [span for span in characters if field.alphabet.canonicalize(span.text or "")]
        text = _build_text(field, characters)
        hit = Hit(text, characters[0].start, characters[-1].end, 0.0)
        hit.confidence = self._compute_confidence(field, hit, 0, len(self._emissions))
        # Spotting does not know which confusable character the pattern reads at a match's ends.
        greedy_log_probs = self._emissions.frames.summary["log_best"]
        greedy_score = greedy_log_probs[max(hit.start - 1, 0) : hit.end + 1].sum()
        min_confidence = MIN_PROBABILITY_RATIO * math.exp(greedy_score - cost)
        if hit.confidence < min_confidence or not hit.confidence:
            return None
        if field.constraint.has_groups:
            bounds = field.constraint.find_group_spans(text)
            hit.groups = compute_group_spans(bounds, text, characters)
            for group in filter(None, hit.groups.values()):
                group.confidence = hit.confidence
        return hit

    def _rescore_duplicates(self, field: Field, hits: list[Hit]) -> None:
        """Recompute the confidence of hits with equal texts, each without the others' frames."""
        hits_by_text: dict[str, list[Hit]] = {}
        for hit in hits:
            hits_by_text.setdefault(field.alphabet.canonicalize(hit.text or ""), []).append(hit)
        for duplicates in (group for group in hits_by_text.values() if len(group) > 1):
            starts = [0, *(hit.end for hit in duplicates[:-1])]
            ends = [*(hit.start for hit in duplicates[1:]), len(self._emissions)]
            for hit, start, end in zip(duplicates, starts, ends, strict=True):
                hit.confidence = self._compute_confidence(field, hit, start, end)

    def _compute_confidence(self, field: Field, hit: Hit, start: int, end: int) -> float:
        """Return the probability that the hit's text occurs near it, in frames [start, end)."""
        text = hit.text or ""
        codes = list(map(ord, field.alphabet.canonicalize(text)))
        columns, moves = field.build_columns(codes)
        start = max(start, hit.start - _CONFIDENCE_CONTEXT_FRAMES)
        end = min(end, hit.end + _CONFIDENCE_CONTEXT_FRAMES)
        probs = np.zeros((end - start, len(columns)))
        probs[:, : len(CONTEXT_COLUMNS)] = self._context_probs[start:end]
        move_token_probabilities(self._emissions.frames, start, probs, moves)
        query = OccurrenceQuery(
            codes, field.get_character_kind(text[0]), field.get_character_kind(text[-1])
        )
        return compute_occurrence_probability(probs, columns, query)

    @cached_property
    def _context_probs(self) -> Floats:
        """The probability of each of `CONTEXT_COLUMNS` in each frame."""
        runs = compile_cached(CharacterTable, self._alphabet).pool_runs
        return sum_pool_probabilities(self._emissions.frames, runs, len(CONTEXT_COLUMNS))


def _drop_repeated_markers(field: Field, characters: list[Span]) -> list[Span]:
    is_marker = [field.get_character_kind(span.text or "") == BOUNDARY_KIND for span in characters]
    return [
        span
        for index, span in enumerate(characters)
        if not (index and is_marker[index] and is_marker[index - 1])
    ]


def _build_text(field: Field, characters: list[Span]) -> str:
    """Join `characters`, with each merged one in the form that the pattern requires."""
    return field.constraint.restore_surface_form(
        "".join(field.alphabet.get_output_text(span.text or "") for span in characters)
    )
