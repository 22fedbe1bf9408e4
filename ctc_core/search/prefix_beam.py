"""Prefix beam search: the most probable token sequences, each summed over its paths."""

import math

import numpy as np

from ctc_core._kernels.frames import Floats, Ints, gather_path_log_probs
from ctc_core.emissions import Emissions
from ctc_core.guides.guide import Guide
from ctc_core.guides.state import GuideAutomata, score_tokens
from ctc_core.results import Hypothesis
from ctc_core.scoring.alignment import align
from ctc_core.scoring.loss import loss
from ctc_core.scoring.matches import find_match, find_match_above
from ctc_core.search.advance import advance_search, run_search
from ctc_core.search.beam import Beam
from ctc_core.search.candidate_pool import MIN_RANK, compute_beam_threshold
from ctc_core.types import NO_DELIMITER, TokenIds

DEFAULT_PRUNE = 1e-3
_NO_FLOORS = np.empty(0)
_PROOF_MARGINS = (12.0, 22.0)  # nats below the greedy path
_MAX_UNPRUNED_FRAMES = 12
_RETRY_SCORE_GAP = 6.0  # nats below the greedy path
_RETRY_BEAM_WIDTH = 256  # of the second search, after a hard guide's first search has failed
_MAX_RETRY_NODES = 2_000_000  # frames x width


def prefix_beam_search(
    emissions: Emissions,
    *,
    beam_width: int = 16,
    n_best: int = 1,
    prune: float | None = None,
    guide: Guide | None = None,
) -> list[Hypothesis]:
    """Return the `n_best` most probable token sequences, best first.

    With a hard guide, only matches are returned, however improbable they are.

    `prune` drops the prefixes whose probability is below that fraction of the frame's best. It
    defaults to 1e-3, and to 0 where improbable prefixes matter: for `n_best > 1` and with a hard
    guide.
    """
    needs_only_best = prune is None and n_best == 1
    prune = get_default_prune(n_best, guide) if prune is None else prune
    threshold = compute_beam_threshold(beam_width, n_best, prune)
    beam_width = compute_beam_capacity(beam_width, n_best, emissions.delimiter)
    if guide:
        guide.check_compatibility(emissions)
    if guide is None or guide.automata is None:
        return _search_once(emissions, None, beam_width, n_best, threshold)
    if guide.is_soft:
        return _search_with_soft_guide(
            emissions, guide, guide.automata, beam_width, n_best, threshold
        )
    if needs_only_best and (
        hypotheses := _search_with_proof(emissions, guide.automata, beam_width)
    ):
        return hypotheses
    return _search_with_hard_guide(emissions, guide, guide.automata, beam_width, n_best, threshold)


def get_default_prune(n_best: int, guide: Guide | None) -> float:
    return DEFAULT_PRUNE if n_best == 1 and not (guide and guide.is_hard) else 0.0


def compute_beam_capacity(beam_width: int, n_best: int, delimiter: int) -> int:
    """Return the number of beam entries to allocate.

    Until the input ends, a text occupies two entries: one with a trailing delimiter and one
    without.
    """
    return beam_width if delimiter == NO_DELIMITER or n_best == 1 else max(beam_width, 2 * n_best)


def advance_beam(
    beam: Beam,
    emissions: Emissions,
    guide: GuideAutomata | None,
    n_best: int,
    threshold: float,
    *,
    frames_after: int = 0,
    token_floors: Floats = _NO_FLOORS,
) -> list[Hypothesis]:
    """Advance `beam` over `emissions`, and return its best prefixes if `frames_after` is 0."""
    token_ids, results = advance_search(
        emissions.frames,
        emissions.delimiter,
        guide,
        beam,
        frames_after,
        int(n_best),
        threshold,
        MIN_RANK,
        token_floors,
    )
    return _build_hypotheses(emissions, guide, token_ids, results)


def _build_hypotheses(
    emissions: Emissions, guide: GuideAutomata | None, token_ids: Ints, results: Floats
) -> list[Hypothesis]:
    emissions.interrupt.check()
    hypotheses = []
    for row, (score, guide_score, length) in enumerate(results.tolist()):
        ids = TokenIds.from_iterable(token_ids[row, : int(length)].tolist(), emissions.blank)
        hypotheses.append(hypothesis := Hypothesis(None, ids, score))
        if guide is not None:
            hypothesis.guide_score = guide_score
    return hypotheses


def _search_once(
    emissions: Emissions,
    guide: GuideAutomata | None,
    width: int,
    n_best: int,
    threshold: float,
    token_floors: Floats = _NO_FLOORS,
) -> list[Hypothesis]:
    best_prefixes, _ = run_search(
        emissions.frames,
        emissions.delimiter,
        guide,
        int(width),
        int(n_best),
        threshold,
        MIN_RANK,
        token_floors,
    )
    return _build_hypotheses(emissions, guide, *best_prefixes)


def _search_with_hard_guide(
    emissions: Emissions,
    guide: Guide,
    automata: GuideAutomata,
    width: int,
    n_best: int,
    threshold: float,
) -> list[Hypothesis]:
    hypotheses = _search_once(emissions, automata, width, n_best, threshold)
    if not hypotheses:
        return _find_fallback_match(emissions, guide, automata, width, n_best)
    # Where a pattern contradicts the model, the beam fills with variants of one improbable prefix.
    # The best path through the automaton shows whether the beam has missed a better match.
    is_improbable = hypotheses[0].score < emissions.best_path_score - _RETRY_SCORE_GAP
    if is_improbable and not len(automata.rules.words.states):
        match = find_match_above(emissions, guide, hypotheses[0].score)
        if match is not None and match != hypotheses[0].token_ids:
            retry_hypotheses = _search_once(
                emissions, automata, _get_retry_width(width, len(emissions)), n_best, threshold
            )
            return select_best_hypotheses(
                [*hypotheses, *retry_hypotheses, _score_hypothesis(emissions, automata, match)],
                n_best,
            )
    return hypotheses


def _get_retry_width(width: int, frame_count: int) -> int:
    return max(width, min(_RETRY_BEAM_WIDTH, _MAX_RETRY_NODES // frame_count))


def select_best_hypotheses(hypotheses: list[Hypothesis], n_best: int) -> list[Hypothesis]:
    """Return the `n_best` hypotheses, keeping the highest score of each token sequence."""
    by_token_ids = {tuple(h.token_ids): h for h in sorted(hypotheses, key=lambda h: h.score)}
    return sorted(by_token_ids.values(), key=lambda h: -h.score)[:n_best]


def compute_token_floors(emissions: Emissions, token_prune: float) -> Floats:
    """Return each frame's minimum token log-probability; an empty array if `token_prune` is 0."""
    if not token_prune:
        return _NO_FLOORS
    return np.asarray(emissions.frames.summary["log_best"] + math.log(token_prune))


def plan_searches(
    automata: GuideAutomata | None, threshold: float
) -> list[tuple[GuideAutomata | None, float]]:
    """Return the automata and the threshold of each search whose results are to be merged."""
    if automata is None or not automata.phrase_credit:
        return [(automata, threshold)]
    # The provisional bonus of phrases that never complete can evict a better text from the beam.
    without_credit = automata._replace(phrase_credit=0.0)
    return [(automata, threshold + automata.phrase_credit), (without_credit, threshold)]


def _search_with_soft_guide(
    emissions: Emissions,
    guide: Guide,
    automata: GuideAutomata,
    width: int,
    n_best: int,
    threshold: float,
) -> list[Hypothesis]:
    token_floors, match = compute_token_floors(emissions, guide.token_prune), None
    if guide.token_prune and guide.is_hard:
        # A hard guide may contradict a confident frame, so the classes of its match are not pruned.
        matches = prefix_beam_search(emissions, beam_width=width, guide=guide.hard_guide)
        if not matches or not (alignment := align(emissions, matches[0].token_ids)):
            return []
        match = matches[0].token_ids
        token_floors = np.minimum(
            token_floors, gather_path_log_probs(emissions.frames, alignment.path) - 1e-9
        )

    hypotheses = []
    for search_automata, search_threshold in plan_searches(automata, threshold):
        hypotheses += _search_once(
            emissions, search_automata, width, n_best, search_threshold, token_floors
        )
    hypotheses = select_best_hypotheses(hypotheses, n_best)
    if hypotheses or not guide.is_hard:
        return hypotheses
    if match is not None:
        return [_score_hypothesis(emissions, automata, match)]
    return _find_fallback_match(emissions, guide, automata, width, n_best)


def _search_with_proof(emissions: Emissions, guide: GuideAutomata, width: int) -> list[Hypothesis]:
    """Search with an absolute minimum rank, and return the best match if pruning cannot change it.

    Returns an empty list otherwise. A threshold relative to the best prefix is unsafe here, as the
    guide may later force that prefix through an improbable token. However, a prefix contributes at
    most its own probability to any text, and a frame prunes at most two prefixes of one text per
    beam entry. That bounds the probability that any alternative hypothesis has lost.
    """
    for margin in _PROOF_MARGINS if len(emissions) > _MAX_UNPRUNED_FRAMES else ():
        min_rank = emissions.best_path_score - margin
        best_prefixes, selected_count = run_search(
            emissions.frames,
            emissions.delimiter,
            guide,
            int(width),
            int(min(width, 2)),
            math.inf,
            min_rank,
            _NO_FLOORS,
        )
        if hypotheses := _build_hypotheses(emissions, guide, *best_prefixes):
            best_mass, *alternative_masses = (
                math.exp(h.score - hypotheses[0].score) for h in hypotheses
            )
            max_pruned_mass = (2 * selected_count + 2) * math.exp(min_rank - hypotheses[0].score)
            if best_mass - sum(alternative_masses) > max_pruned_mass:
                return hypotheses[:1]
    return []


def _find_fallback_match(
    emissions: Emissions, guide: Guide, automata: GuideAutomata, width: int, n_best: int
) -> list[Hypothesis]:
    """Find a match after the hard guide has rejected every prefix in the beam."""
    if (match := find_match(emissions, guide)) is None:
        return []
    retry_hypotheses = _search_once(
        emissions, automata, _get_retry_width(width, len(emissions)), n_best, math.inf
    )
    return retry_hypotheses or [_score_hypothesis(emissions, automata, match)]


def _score_hypothesis(
    emissions: Emissions, guide: GuideAutomata, token_ids: list[int]
) -> Hypothesis:
    guide_score = score_tokens(guide, np.array(token_ids, np.int32))
    hypothesis = Hypothesis(None, token_ids, guide_score - loss(emissions, token_ids))
    hypothesis.guide_score = guide_score
    return hypothesis
