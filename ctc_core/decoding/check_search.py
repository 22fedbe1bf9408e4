"""Search the best hypotheses for texts that pass the format check of the option `check`."""

import heapq
import math
from collections.abc import Iterator, Sequence
from copy import copy
from itertools import islice
from typing import NamedTuple

from ctc_core.decoding.decoder_input import DecoderInput, SurfaceForm
from ctc_core.decoding.hypotheses import filter_outer_spaces, search_texts
from ctc_core.guides.checks import FormatCheck
from ctc_core.guides.guide import Guide
from ctc_core.interrupt import iter_interruptible
from ctc_core.results import Hypothesis
from ctc_core.text.merging import MergedAlphabet
from ctc_core.text.unicode import fold_case

MIN_CHECK_BEAM_WIDTH = 128
"""With the option `check`, the beam is at least this wide, and all of its texts may be checked."""
MAX_CORRECTION_COST = math.log(1000)  # nats below the top hypothesis
# Of the ten digits that could be inserted at any position, one always makes the text valid.
LENGTH_CHANGE_PENALTY = math.log(10)
_MAX_SCORE_GAP = 21.0  # nats below the best valid text, beyond which a text is negligible
_MAX_VARIANTS_PER_TEXT = 64  # combinations of confusable characters
_MAX_TEXTS_WITH_VARIANTS = 8
_MIN_VARIANT_FRACTION = 1e-9


class CheckResult(NamedTuple):
    valid_hypotheses: list[tuple[Hypothesis, SurfaceForm]]
    """Best first."""
    top_hypothesis: Hypothesis | None
    """The best hypothesis, whether or not it is valid."""
    error: str | None
    """Why the top hypothesis fails the check."""

    @property
    def correction_cost(self) -> float:
        """The score gap in nats from the top hypothesis to the best valid one, with its penalty."""
        if not (self.valid_hypotheses and self.top_hypothesis):
            return math.inf
        best, top = self.valid_hypotheses[0][0], self.top_hypothesis
        changes_length = len(best.token_ids) != len(top.token_ids)
        return top.score - best.score + LENGTH_CHANGE_PENALTY * changes_length


def search_valid_texts(
    decoder_input: DecoderInput,
    check: FormatCheck,
    guide: Guide | None,
    beam_width: int,
    max_cost: float = math.inf,
) -> CheckResult:
    """Search under `guide`, and check the texts within `max_cost` nats of the top hypothesis."""
    beam_width = max(beam_width, MIN_CHECK_BEAM_WIDTH)
    hypotheses = search_texts(decoder_input, beam_width, beam_width, 0.0, guide)
    hypotheses = filter_outer_spaces(decoder_input, hypotheses)
    valid, errors = list[tuple[Hypothesis, SurfaceForm]](), []
    for rank, hypothesis in enumerate(iter_interruptible(hypotheses, interval=1)):
        is_negligible = valid and hypothesis.score < valid[0][0].score - _MAX_SCORE_GAP
        if is_negligible or hypothesis.score < hypotheses[0].score - max_cost:
            break
        form = decoder_input.build_surface_form(hypothesis.token_ids, guide)
        errors.append(check.find_error(form.text or ""))
        if errors[-1] is None:
            valid.append((hypothesis, form))
        elif rank < _MAX_TEXTS_WITH_VARIANTS:
            variants = _iter_variants(decoder_input, hypothesis.token_ids, form, guide)
            for attempt_count, variant in enumerate(variants, 2):
                if check.find_error(variant.text or "") is None:
                    # Among enough variants one is valid by chance, so they share the probability.
                    valid.append((penalized := copy(hypothesis), variant))
                    penalized.score -= math.log(attempt_count)
                    break
    valid.sort(key=lambda pair: -pair[0].score)
    return CheckResult(valid, hypotheses[0] if hypotheses else None, errors[0] if errors else None)


def _iter_variants(
    decoder_input: DecoderInput, token_ids: list[int], form: SurfaceForm, guide: Guide | None
) -> Iterator[SurfaceForm]:
    """Yield `form` with confusable characters substituted, in order of decreasing probability.

    Only variants that the guide's constraint accepts are yielded.
    """
    alphabet, original_texts = decoder_input.alphabet, form.token_texts
    if not (isinstance(alphabet, MergedAlphabet) and alphabet.has_variants and original_texts):
        return
    constraint = guide.constraint if guide else None

    def is_accepted(token_texts: list[str]) -> bool:
        return not constraint or constraint.accepts(alphabet.join_texts(token_texts))

    substitutions = []
    for index, fractions in enumerate(decoder_input.rank_variants(alphabet, token_ids)):
        original = original_texts[index]
        original_fraction = max(fractions.get(original, 0.0), _MIN_VARIANT_FRACTION)
        for text, fraction in fractions.items():
            texts = [*original_texts[:index], text, *original_texts[index + 1 :]]
            if list(map(fold_case, text)) != list(map(fold_case, original)) and is_accepted(texts):
                odds = max(fraction, _MIN_VARIANT_FRACTION) / original_fraction
                substitutions.append((max(-math.log(odds), 0.0), index, text))
    substitutions.sort()
    subsets = _iter_subsets_by_cost([cost for cost, _, _ in substitutions])
    for subset in islice(subsets, _MAX_VARIANTS_PER_TEXT):
        texts = list(original_texts)
        for _, index, text in map(substitutions.__getitem__, subset):
            texts[index] = text
        if is_accepted(texts):
            yield SurfaceForm.from_variants(alphabet, token_ids, texts)


def _iter_subsets_by_cost(costs: Sequence[float]) -> Iterator[tuple[int, ...]]:
    """Yield the indices of each non-empty subset of the ascending `costs`, by increasing sum."""
    heap: list[tuple[float, tuple[int, ...]]] = [(costs[0], (0,))] if costs else []
    while heap:
        total, subset = heapq.heappop(heap)
        yield subset
        if (next_index := subset[-1] + 1) < len(costs):
            extended_total = total + costs[next_index]
            heapq.heappush(heap, (extended_total, (*subset, next_index)))
            heapq.heappush(heap, (extended_total - costs[subset[-1]], (*subset[:-1], next_index)))
