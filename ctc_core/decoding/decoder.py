"""Decode one matrix into a `Reading`."""

import math
from collections.abc import Callable
from typing import Any

from numpy.typing import ArrayLike

from ctc_core.decoding.check_search import search_valid_texts
from ctc_core.decoding.decoder_input import AlphabetLike, DecoderInput, SurfaceForm
from ctc_core.decoding.find import find_hits
from ctc_core.decoding.hypotheses import run_decoder
from ctc_core.decoding.label_scoring import score_candidates, score_label
from ctc_core.decoding.match_validation import MatchStatus, validate_check_result, validate_match
from ctc_core.decoding.score_cache import ScoreCache
from ctc_core.decoding.spans import compute_group_spans, compute_spans, split_into_characters
from ctc_core.guides.checks import FormatCheck, load_check
from ctc_core.guides.constraint import Constraint
from ctc_core.guides.guide import Guide
from ctc_core.options import GUIDE_OPTIONS, Options
from ctc_core.results import Hypothesis, Reading, Span, Unconstrained
from ctc_core.search.exact import outweighs_the_rest
from ctc_core.text.alphabet import Alphabet

type _SearchResults = list[tuple[Hypothesis, SurfaceForm]]  # best first

_GUIDE_OPTION_SET = frozenset(GUIDE_OPTIONS)


def decode(matrix: ArrayLike, alphabet: AlphabetLike | None = None, **options: Any) -> Reading:
    """Decode a [T, V] matrix. The options are the fields of `Options`, as in the HTTP API."""
    parsed = Options(**options)
    return decode_input(DecoderInput.from_matrix(matrix, alphabet, parsed), parsed)


def decode_input(
    decoder_input: DecoderInput, options: Options, on_stage_end: Callable[[str], object] = str
) -> Reading:
    """Decode a prepared input. This is `decode` after the validation of the matrix.

    `options` must have the merges that `decoder_input` was created with. `on_stage_end` is called
    with a stage's name each time one ends: "preprocess" after compiling the guides, "decode" after
    the search, and "loss" after each kind of exact scoring, so possibly several times.
    """
    check = None if options.check is None else load_check(options.check)
    guide = _build_guide(decoder_input.alphabet, options, check)
    on_stage_end("preprocess")
    label = candidates = hits = None
    if options.label is not None:  # before the search, since these three may raise an error
        label = score_label(decoder_input, options.label, gradient=options.gradient)
        on_stage_end("loss")
    if options.candidates is not None:
        candidates = score_candidates(decoder_input, options.candidates)
        on_stage_end("loss")
    if options.find is not None and (base_alphabet := decoder_input.base_alphabet):
        hits = find_hits(decoder_input.original_emissions, base_alphabet, options.find)
        on_stage_end("loss")

    scores, is_optimal, status = ScoreCache(decoder_input), False, None
    if check:
        check_result = search_valid_texts(decoder_input, check, guide, options.effective_beam_width)
        results = check_result.valid_hypotheses[: options.n_best]
        on_stage_end("decode")
        status = validate_check_result(scores, options, check_result)
    else:
        hypotheses, is_optimal = run_decoder(decoder_input, options, guide)
        on_stage_end("decode")
        if hypotheses and options.details:
            scores.prefetch(hypotheses[0].token_ids)
        results = [(h, decoder_input.build_surface_form(h.token_ids, guide)) for h in hypotheses]
        if guide and guide.is_hard:
            status = validate_match(scores, options, guide, hypotheses)
    reading = _build_reading(scores, options, guide, results, status)
    if options.details:
        _add_details(reading, scores, options, guide, results, is_optimal)
        if label:
            reading.label = label
        if candidates:
            reading.candidates, reading.none_of_these = candidates
        if hits is not None:
            reading.found = hits
        on_stage_end("loss")
    return reading


def _build_guide(
    alphabet: Alphabet | None, options: Options, check: FormatCheck | None
) -> Guide | None:
    """Compile the guide options, if any. The pattern of `check` is the default for `pattern`."""
    arguments: dict[str, Any] = {"pattern": check.pattern} if check and check.pattern else {}
    if not _GUIDE_OPTION_SET.isdisjoint(options.assigned):
        names = options.filter_non_default(GUIDE_OPTIONS)
        arguments |= {name: getattr(options, name) for name in names}
    return Guide(alphabet, **arguments) if arguments and alphabet else None


def _build_reading(
    scores: ScoreCache,
    options: Options,
    guide: Guide | None,
    results: _SearchResults,
    status: MatchStatus | None,
) -> Reading:
    """Build a reading with its text, its hypotheses and, under a hard guide, the match fields."""
    reading = Reading(None, [], [])
    for result, (text, token_ids, _) in results:
        reading.hypotheses.append(hypothesis := Hypothesis(text, token_ids, result.score))
        if options.details:
            hypothesis.log_prob = scores.get_log_prob(result.token_ids)
            if guide:
                hypothesis.guide_score = result.guide_score
            if result.path is not None:
                hypothesis.path = result.path
    if status:
        reading.matched = status.rejection_reason is None
        if status.rejection_reason:
            reading.reason = status.rejection_reason
    if reading.matched is not False:
        reading.text, reading.token_ids, _ = results[0][1]
    if status and options.details:
        unguided_ids = scores.get_unguided_ids(options.effective_beam_width)
        text, token_ids, _ = scores.decoder_input.build_surface_form(unguided_ids)
        log_prob = scores.get_log_prob(unguided_ids)
        reading.unconstrained = Unconstrained(text, token_ids, math.exp(log_prob), log_prob)
        reading.match_probability = math.exp(status.total_log_prob)
        reading.posterior = 0.0
        if reading.matched:
            best_log_prob = scores.get_log_prob(results[0][0].token_ids)
            reading.posterior = math.exp(min(best_log_prob - status.total_log_prob, 0.0))
    return reading


def _add_details(
    reading: Reading,
    scores: ScoreCache,
    options: Options,
    guide: Guide | None,
    results: _SearchResults,
    is_optimal: bool,
) -> None:
    """Set the confidence, the spans and the guide fields of `reading`."""
    decoder_input = scores.decoder_input
    if reading.matched is False:
        reading.confidence, reading.log_prob, reading.optimal = 0.0, None, False
        reading.tokens, reading.words = [], []
    else:
        log_prob, *alternatives = scores.get_text_log_probs([h.token_ids for h, _ in results])
        reading.confidence, reading.log_prob = math.exp(log_prob), log_prob
        reading.optimal = is_optimal or outweighs_the_rest(log_prob, alternatives)
        best, form = results[0]
        reading.tokens, reading.words = compute_spans(
            decoder_input.emissions, scores.get_alignment(best.token_ids), form.token_texts
        )
    if guide:
        if options.filter_non_default(("lexicon", "dictionary", "hotwords")):
            reading.unspellable_entries = guide.unencodable_count
        if options.lexicon is not None:
            reading.entry = None if reading.text is None else guide.find_lexicon_entry(reading.text)
        if guide.constraint and guide.constraint.has_groups:
            reading.groups = _locate_groups(reading, guide.alphabet, guide.constraint)
    reading.decoder, reading.model = options.decoder, None
    reading.kind = decoder_input.original_emissions.kind


def _locate_groups(
    reading: Reading, alphabet: Alphabet, constraint: Constraint
) -> dict[str, Span | None] | None:
    if reading.text is None:
        return None
    tokens = [token for _, token in split_into_characters(reading.tokens or (), alphabet)]
    return compute_group_spans(constraint.find_group_spans(reading.text), reading.text, tokens)
