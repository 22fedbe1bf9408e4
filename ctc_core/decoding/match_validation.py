"""Decide whether the hard guides have matched, and compute the probability of all matches."""

import math
from typing import NamedTuple

import numpy as np

from ctc_core.decoding.check_search import MAX_CORRECTION_COST, CheckResult
from ctc_core.decoding.plausibility import has_only_small_corrections, is_within_ratio
from ctc_core.decoding.score_cache import ScoreCache
from ctc_core.guides.guide import Guide
from ctc_core.options import Options
from ctc_core.results import Hypothesis
from ctc_core.scoring.matches import compute_match_log_prob

_NO_PATH_REASON = "No text that the guides allow has a path through the input."


class MatchStatus(NamedTuple):
    rejection_reason: str | None
    """None for a match."""
    total_log_prob: float = -math.inf
    """The log-probability of all matches. Meaningful only if the option `details` is true."""


def validate_match(
    scores: ScoreCache, options: Options, guide: Guide, hypotheses: list[Hypothesis]
) -> MatchStatus:
    """Decide whether the first of `hypotheses`, searched under a hard `guide`, is plausible."""
    if not hypotheses:
        return MatchStatus(_NO_PATH_REASON)
    reason, token_ids = (
        _find_implausibility(scores, options, hypotheses[0]),
        hypotheses[0].token_ids,
    )
    if not options.details or (alignment := scores.get_alignment(token_ids)) is None:
        return MatchStatus(reason)
    emissions, log_prob = scores.decoder_input.emissions, scores.get_log_prob(token_ids)
    return MatchStatus(reason, compute_match_log_prob(emissions, guide, log_prob, alignment.path))


def validate_check_result(scores: ScoreCache, options: Options, result: CheckResult) -> MatchStatus:
    """Decide whether the best text that passes the option `check` is plausible.

    One text in ten passes a check digit by chance, so it must be close to the top hypothesis.
    """
    valid_hypotheses, top_hypothesis, error = result
    if top_hypothesis is None:
        return MatchStatus(_NO_PATH_REASON)
    log_probs = [scores.get_log_prob(hypothesis.token_ids) for hypothesis, _ in valid_hypotheses]
    reason = _find_implausibility(scores, options, top_hypothesis)
    is_close = options.force or result.correction_cost <= MAX_CORRECTION_COST
    if reason is None and not (valid_hypotheses and is_close):
        reason = f"The reading fails the {options.check} check, as do all that are near it. {error}"
    return MatchStatus(reason, min(float(np.logaddexp.reduce(log_probs)), 0.0))


def _find_implausibility(scores: ScoreCache, options: Options, match: Hypothesis) -> str | None:
    """Return why `match` is implausible compared with the unguided text, or None if it is not."""
    if options.force or is_within_ratio(match.score - match.guide_score, 0.0):
        return None
    log_prob = scores.get_log_prob(match.token_ids)
    unguided_log_prob = scores.get_log_prob(scores.get_unguided_ids(options.effective_beam_width))
    if is_within_ratio(log_prob, unguided_log_prob):
        return None
    alignment = scores.get_alignment(match.token_ids)
    if alignment and has_only_small_corrections(scores.decoder_input.emissions, alignment):
        return None
    exponent = (unguided_log_prob - log_prob) / math.log(10)
    return (
        f"The nearest match is 10^{exponent:.1f} times less probable than the unconstrained text; "
        "set 'force' to accept it."
    )
