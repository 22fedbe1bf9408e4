"""Run the selected decoder, and merge its token sequences into distinct texts."""

import math
from collections.abc import Callable
from copy import copy
from functools import partial

import numpy as np

from ctc_core.decoding.decoder_input import DecoderInput
from ctc_core.guides.guide import Guide
from ctc_core.options import Options
from ctc_core.results import Hypothesis
from ctc_core.search.exact import exact_search
from ctc_core.search.paths import beam_search, greedy
from ctc_core.search.prefix_beam import get_default_prune, prefix_beam_search
from ctc_core.text.alphabet import Alphabet

_LOG_HALF = math.log(0.5)
# Beyond the `n_best`, this many more texts are rescored, if within this many nats of the last.
_EXTRA_RESCORED_COUNT, _RESCORING_MARGIN = 3, 5.0


def run_decoder(
    decoder_input: DecoderInput, options: Options, guide: Guide | None
) -> tuple[list[Hypothesis], bool]:
    """Return the hypotheses, best first, and whether the decoder proved the first optimal."""
    emissions, n_best, prune = decoder_input.emissions, options.n_best, options.prune
    beam_width, is_optimal = options.effective_beam_width, False
    if decoder_input.precomputed:
        hypotheses = [decoder_input.precomputed.hypothesis]
    elif options.decoder == "prefix_beam":
        hypotheses = search_texts(decoder_input, beam_width, n_best, prune, guide)
    elif options.decoder == "beam":
        hypotheses = beam_search(emissions, beam_width=beam_width, n_best=n_best, prune=prune)
    elif options.decoder == "greedy":
        hypotheses = [greedy(emissions)]
    else:
        best, is_optimal = exact_search(emissions, alphabet=decoder_input.alphabet)
        hypotheses = [best]
    if decoder_input.strip_outer_spaces and options.pattern is None:
        top, hypotheses = hypotheses[:1], filter_outer_spaces(decoder_input, hypotheses)
        is_optimal = is_optimal and hypotheses[:1] == top
    return hypotheses, is_optimal


def search_texts(
    decoder_input: DecoderInput,
    beam_width: int,
    n_best: int,
    prune: float | None,
    guide: Guide | None,
) -> list[Hypothesis]:
    """Run prefix beam search, and return the `n_best` texts, each summed over its tokenizations."""
    alphabet, emissions = decoder_input.alphabet, decoder_input.emissions
    if alphabet is None or alphabet.is_unambiguous:
        return prefix_beam_search(
            emissions, beam_width=beam_width, n_best=n_best, prune=prune, guide=guide
        )
    search = partial(prefix_beam_search, emissions, guide=guide)
    if not alphabet.has_pieces:  # only a few duplicate characters, which few texts contain
        hypotheses = search(beam_width=beam_width, n_best=n_best, prune=prune)
        is_final = n_best > 1 or not hypotheses or has_majority(hypotheses[0])
        if is_final and all(decoder_input.has_unique_tokenization(h.token_ids) for h in hypotheses):
            return hypotheses
    prune = get_default_prune(n_best, guide) if prune is None else prune
    hypotheses = _search_distinct_texts(
        alphabet, lambda size: search(beam_width=size, n_best=size, prune=prune), beam_width, n_best
    )
    min_score = hypotheses[:n_best][-1].score - _RESCORING_MARGIN if hypotheses else 0.0
    hypotheses = [h for h in hypotheses[: n_best + _EXTRA_RESCORED_COUNT] if h.score >= min_score]
    for hypothesis in hypotheses:  # the beam holds only some of a text's tokenizations
        if not decoder_input.has_unique_tokenization(hypothesis.token_ids):
            log_prob = decoder_input.compute_log_prob(hypothesis.token_ids)
            hypothesis.score = log_prob + hypothesis.guide_score
    return sorted(hypotheses, key=lambda hypothesis: -hypothesis.score)[:n_best]


def has_majority(hypothesis: Hypothesis) -> bool:
    """Return whether the sequence has a probability above 1/2, so that no other text has more."""
    return hypothesis.score - hypothesis.guide_score > _LOG_HALF


def _search_distinct_texts(
    alphabet: Alphabet, search: Callable[[int], list[Hypothesis]], beam_width: int, n_best: int
) -> list[Hypothesis]:
    """Return the distinct texts of a whole beam. Widen it once if it has fewer than `n_best`."""
    for size in (beam_width, 4 * beam_width):
        merged = merge_by_text(alphabet, sequences := search(size))
        if len(merged) >= n_best or len(sequences) < size:
            break
    return merged


def merge_by_text(alphabet: Alphabet, hypotheses: list[Hypothesis]) -> list[Hypothesis]:
    """Return each text's first hypothesis, best first, with the others' mass added in place."""
    by_text = dict[str, Hypothesis]()
    for hypothesis in hypotheses:
        text = alphabet.normalize_text(alphabet.decode(hypothesis.token_ids))
        if (first := by_text.setdefault(text, hypothesis)) is not hypothesis:
            first.score = float(np.logaddexp(first.score, hypothesis.score))
    return sorted(by_text.values(), key=lambda hypothesis: -hypothesis.score)


def filter_outer_spaces(
    decoder_input: DecoderInput, hypotheses: list[Hypothesis]
) -> list[Hypothesis]:
    """Drop the hypotheses that begin or end with a space, if `strip_outer_spaces` is set.

    If all do, return only the best, stripped unless that leaves it without a path.
    """
    alphabet = decoder_input.alphabet
    if alphabet is None or alphabet.normalizes_spaces or not decoder_input.strip_outer_spaces:
        return hypotheses

    def strip_spaces(token_ids: list[int]) -> list[int]:
        indices = [i for i, token in enumerate(token_ids) if not alphabet.tokens[token].isspace()]
        return token_ids[indices[0] : indices[-1] + 1] if indices else []

    remaining = [h for h in hypotheses if strip_spaces(h.token_ids) == h.token_ids]
    if hypotheses and not remaining:
        stripped_ids = strip_spaces(hypotheses[0].token_ids)
        if decoder_input.compute_log_prob(stripped_ids) > -math.inf:
            hypotheses[0] = copy(hypotheses[0])
            hypotheses[0].token_ids = stripped_ids
    return remaining or hypotheses[:1]
