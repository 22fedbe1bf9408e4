"""Compute exact scores for the texts of the options `label` and `candidates`."""

import math

from ctc_core.decoding.decoder_input import DecoderInput
from ctc_core.decoding.spans import compute_spans
from ctc_core.emissions import Label
from ctc_core.errors import LabelError
from ctc_core.interrupt import iter_interruptible
from ctc_core.results import Candidate, LabelScore
from ctc_core.scoring.alignment import align
from ctc_core.scoring.loss import frames_needed, loss, loss_and_gradient, losses
from ctc_core.scoring.texts import (
    compute_text_loss,
    compute_text_loss_and_gradient,
    compute_text_min_frames,
    find_best_tokenization,
)
from ctc_core.text.merging import MergedAlphabet
from ctc_core.types import NO_DELIMITER

_CANDIDATES_PER_CHUNK = 4096


def score_label(
    decoder_input: DecoderInput, label: str | Label, *, gradient: bool = False
) -> LabelScore:
    """Compute the CTC loss of `label` in nats, with its token and word spans, without a search.

    A text, which needs an alphabet, is summed over all its tokenizations. Token ids denote that
    one sequence. With `gradient`, the result holds the gradient with respect to the matrix as it
    was provided, in its shape. If no path emits the label, `feasible` is false and `loss` is None.
    Raises `LabelError` for a label outside the alphabet, and `LimitError` beyond `max_cells`.
    """
    emissions, original = decoder_input.emissions, decoder_input.original_emissions
    alphabet, label_loss, gradients = decoder_input.alphabet, math.inf, None
    if isinstance(label, str):
        assert alphabet is not None
        token_ids = alphabet.encode(label)
        min_frames = compute_text_min_frames(alphabet, label, token_ids)
        if min_frames <= len(emissions):
            arguments = emissions, alphabet, label, token_ids
            if gradient:
                label_loss, gradients = compute_text_loss_and_gradient(*arguments)
            else:
                label_loss = compute_text_loss(*arguments)
            if label_loss < math.inf:
                token_ids = find_best_tokenization(*arguments)
    else:
        token_ids = emissions.check_label(label).tolist()
        emissions = emissions.with_delimiter(NO_DELIMITER)
        if isinstance(alphabet, MergedAlphabet) and alphabet.merges_only_special_tokens:
            emissions, alphabet = original, alphabet.base
        elif isinstance(alphabet, MergedAlphabet):
            token_ids = alphabet.merge_label(token_ids)
        decoder_input = DecoderInput(original, emissions, alphabet)
        if (min_frames := frames_needed(token_ids)) <= len(emissions):
            if gradient:
                label_loss, gradients = loss_and_gradient(emissions, token_ids)
            else:
                label_loss = loss(emissions, token_ids)

    form = decoder_input.build_surface_form(token_ids)
    text = label if isinstance(label, str) else form.text
    if label_loss == math.inf:
        score = LabelScore(text, form.token_ids, None, False, min_frames, [], [])
        score.gradient = None
        return score
    tokens, words = compute_spans(emissions, align(emissions, token_ids), form.token_texts)
    score = LabelScore(text, form.token_ids, label_loss, True, min_frames, tokens, words)
    if gradients is not None:
        if isinstance(alphabet, MergedAlphabet):
            gradients = alphabet.backpropagate_gradient(original, emissions, gradients)
        score.gradient = original.restore_input_shape(gradients)
    return score


def score_candidates(
    decoder_input: DecoderInput, candidates: list[str]
) -> tuple[list[Candidate], float]:
    """Return each candidate's exact score, and the probability that the text is none of them."""
    alphabet, emissions = decoder_input.alphabet, decoder_input.emissions
    assert alphabet is not None
    results, probabilities = dict[str, Candidate](), dict[str, float]()
    distinct = list(dict.fromkeys(candidates))
    for start in range(0, len(distinct), _CANDIDATES_PER_CHUNK):
        chunk = iter_interruptible(distinct[start : start + _CANDIDATES_PER_CHUNK], interval=8)
        normalized_texts = {text: alphabet.normalize_text(text) for text in chunk}
        # All texts with a unique tokenization are scored in one kernel call.
        labels = alphabet.encode_unambiguous(normalized_texts.values())
        label_losses = losses(emissions, list(labels.values())).tolist()
        losses_by_text = dict(zip(labels, label_losses, strict=True))
        for text, normalized in iter_interruptible(normalized_texts.items(), interval=8):
            try:
                if (text_loss := losses_by_text.get(normalized)) is None:
                    text_loss = compute_text_loss(emissions, alphabet, text, alphabet.encode(text))
            except LabelError as error:
                results[text] = _build_infeasible_candidate(text, str(error))
                continue
            if text_loss < math.inf:
                probabilities[normalized] = confidence = math.exp(-text_loss)
                results[text] = Candidate(text, confidence, -text_loss)
            else:
                min_frames = compute_text_min_frames(alphabet, text, alphabet.encode(text))
                reason = _explain_infeasibility(min_frames, len(emissions))
                results[text] = _build_infeasible_candidate(text, reason)
    return [results[text] for text in candidates], max(1 - sum(probabilities.values()), 0.0)


def _build_infeasible_candidate(text: str, reason: str) -> Candidate:
    candidate = Candidate(text, 0.0, None)
    candidate.reason = reason
    return candidate


def _explain_infeasibility(min_frames: int, frame_count: int) -> str:
    if min_frames > frame_count:
        return f"The text needs {min_frames} frames, but the matrix has {frame_count}."
    return "Every path that emits the text has probability zero."
