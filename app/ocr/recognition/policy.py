"""The cascade's decisions, as pure functions of emissions."""

import math
import re
import unicodedata
from difflib import SequenceMatcher
from itertools import groupby

import numpy as np

from ..config import PipelineConfig
from .emissions import EscalationReason, LineEmissions, count_alphanumerics
from .model_info import UNKNOWN_GLYPH, ModelInfo

MIN_SCRIPT_ID_CHARACTERS = 3  # alone, 十 and + look the same

_ISOLATED_SYMBOL = re.compile(r"(?<!\S)[^\s\da:&](?!\S)")
_RULE = re.compile(r"[-=_*.~ ]{5,}")  # no model counts its strokes reliably
_RUN_LENGTH = 3  # of equal tokens, which a squeezed line miscounts with confidence
_MAX_TAIL_PROBABILITY = 0.05  # the fast pass ranks a heavier tail worse than the full pass


def review_first_stage(
    line: LineEmissions, is_printed_page: bool, config: PipelineConfig
) -> EscalationReason | None:
    """Return why the first stage's result is not accepted, or None if it is."""
    if not line.text:
        return EscalationReason.NO_TEXT
    if UNKNOWN_GLYPH in line.text:
        return EscalationReason.UNKNOWN_GLYPH
    if is_printed_page and _RULE.fullmatch(line.text):
        return None
    is_printed = is_printed_page or _count_letters(line.text) >= config.min_printed_characters
    if not (
        line.probability > config.printed_accept_probability
        if is_printed
        else is_high_confidence(line.log_prob, line.text, config)
    ):
        return EscalationReason.LOW_CONFIDENCE
    peaks = line.peak_probabilities
    unknown_probability = peaks[line.model.alphabet.columns[UNKNOWN_GLYPH][-1]]
    if unknown_probability > config.max_unknown_probability:
        return EscalationReason.UNKNOWN_GLYPH
    if _ISOLATED_SYMBOL.search(line.text) and (
        not is_printed or unknown_probability > config.max_unknown_probability_isolated
    ):
        return EscalationReason.ISOLATED_SYMBOL
    # The built-in model is overconfident about diacritics of a few pixels.
    ratio = config.min_alternative_ratio
    possible = line.model.alphabet.decode(np.flatnonzero(peaks > ratio / 4).tolist())
    if possible.isascii() or line.probability > 1 - ratio:
        return None
    variants = {
        "".join(c for c in text if c.isalpha() and not c.isascii())
        for text in _get_alternative_texts(line, ratio)
    }
    return EscalationReason.AMBIGUOUS_DIACRITIC if len(variants) > 1 else None


def review_fast_pass(
    line: LineEmissions, ranks_alternatives: bool, config: PipelineConfig
) -> EscalationReason | None:
    """Return why the full pass is needed, or None if it is not.

    `ranks_alternatives` says that a guide or `n_best` may select among improbable texts.
    """
    is_squeezed = line.frame_map.placement.is_squeezed
    if is_squeezed and _has_crowded_frames(line, config):
        return EscalationReason.CROWDED_FRAMES
    if line.probability <= config.fast_pass_reject_probability:
        return EscalationReason.LOW_CONFIDENCE
    ratio = config.min_alternative_ratio
    if line.probability >= 1 - ratio:
        return None
    if ranks_alternatives or is_squeezed:
        lengths = list(map(count_alphanumerics, _get_alternative_texts(line, ratio)))
        if max(lengths) > lengths[0]:
            return EscalationReason.LONGER_ALTERNATIVE
    if ranks_alternatives and line.tail_probability > _MAX_TAIL_PROBABILITY:
        return EscalationReason.UNKNOWN_GLYPH
    return None


def is_confirmed(first_stage: LineEmissions, fast: LineEmissions, is_printed_page: bool) -> bool:
    """Check whether both models read the same text, or neither reads any on a printed page."""
    if first_stage.text and first_stage.text.replace(" ", "") == fast.text.replace(" ", ""):
        return True
    return is_printed_page and max(first_stage.score, fast.score) <= 1


def prefer_fast_result(fast: LineEmissions, full: LineEmissions, config: PipelineConfig) -> bool:
    """Check whether the full pass shows that squeezing lost nothing, and itself does worse."""
    is_squeezed = fast.frame_map.placement.is_squeezed
    if not is_squeezed or fast.probability <= config.fast_pass_reject_probability:
        return False
    is_equal = [*filter(str.isalnum, fast.text)] == [*filter(str.isalnum, full.text)]
    if is_equal and fast.probability > full.probability:
        return True
    # Outside runs of equal tokens, squeezing drops characters and never adds them.
    return len(fast.token_ids) > len(full.token_ids) and not _has_crowded_frames(fast, config)


def has_unwritable_text(line: LineEmissions, model: ModelInfo, config: PipelineConfig) -> bool:
    """Check whether `line` surely has a character that `model` cannot write."""
    if not (characters := _get_unwritable_characters(line, model, config)):
        return False
    token_ids = line.model.alphabet.encode(characters)
    return bool(line.peak_probabilities[token_ids].sum() > config.accept_probability)


def prefer_first_stage(
    first_stage: LineEmissions,
    primary: LineEmissions,
    config: PipelineConfig,
    *,
    is_printed_page: bool,
    ranks_alternatives: bool,
) -> bool:
    """Check whether the primary model's reading would lose a glyph, or disguise a sign."""
    is_less_probable = primary.probability < first_stage.probability
    if _get_unwritable_characters(first_stage, primary.model, config):
        # It may be a speck, which shows if the primary model reads each letter, and better.
        first_count, primary_count = (count_alphanumerics(x.text) for x in (first_stage, primary))
        return is_less_probable or primary_count < first_count
    new_characters = set(primary.text) - first_stage.model.alphabet.characters
    if UNKNOWN_GLYPH in first_stage.text:
        # In print, a word that neither model can write stays marked, and does not vanish or turn
        # into look-alikes. A guide, though, can correct look-alikes.
        is_dropped = len(primary.text.split()) < len(first_stage.text.split())
        is_guess = primary.probability < config.printed_accept_probability
        return (
            (is_dropped or (is_guess and not ranks_alternatives))
            and not new_characters
            and first_stage.mean_token_probability < config.legible_token_probability
            and first_stage.score >= config.min_printed_characters / 2
        )
    if is_printed_page and not new_characters and count_alphanumerics(first_stage.text) > 1:
        # The primary model omits the spaces of wide print.
        # Of two low-confidence texts, the more probable one is kept.
        is_equal = first_stage.text.replace(" ", "") == primary.text.replace(" ", "")
        is_low_confidence = first_stage.probability <= config.printed_accept_probability
        return (is_equal and len(first_stage.text) > len(primary.text)) or (
            is_low_confidence and is_less_probable and is_legible(first_stage, config)
        )
    # Among Latin text, a lone + or dash is no 十 or 一. The primary model is unsure of both.
    is_sign = bool(first_stage.text) and not count_alphanumerics(first_stage.text)
    is_wide = any(unicodedata.east_asian_width(c) in "WF" for c in new_characters)
    is_disguised = is_wide or (is_sign and primary.text in ("", first_stage.text))
    return (
        is_printed_page
        and is_disguised
        and (is_less_probable or (is_sign and len(primary.text) == 1))
    )


def is_unsupported_script(line: LineEmissions, config: PipelineConfig) -> bool:
    """Check whether most words have unknown glyphs, for which the primary model has no reading.

    Given a script that it lacks, that model omits most glyphs, or guesses Latin look-alikes.
    """
    first_stage = line.first_stage or line
    words = first_stage.text.split()
    unknown_word_count = sum(UNKNOWN_GLYPH in word for word in words)
    if not unknown_word_count or 2 * unknown_word_count < len(words) or first_stage.score:
        return False
    if line is first_stage:
        return True
    text = line.text.replace(" ", "")
    new_count = sum(c not in first_stage.model.alphabet.characters for c in text)
    is_plausible = 2 * line.mean_token_probability > config.legible_token_probability
    if 2 * new_count > len(text) and is_plausible:
        return False  # the primary model has this script, however well it reads this line
    return 2 * len(text) < sum(map(len, words)) or (
        unknown_word_count > 1
        and line.mean_token_probability < config.unknown_override_token_probability
    )


def is_legible(line: LineEmissions, config: PipelineConfig, *, is_isolated: bool = False) -> bool:
    """Check whether `line` is a reading. `is_isolated` says that its crop is one glyph long."""
    if not line.has_known_glyph or is_unsupported_script(line, config):
        return False
    if is_isolated and not count_alphanumerics(line.text):
        return line.mean_token_probability > config.isolated_symbol_probability
    return (
        line.mean_token_probability > config.legible_token_probability
        or line.has_confident_majority
    )


def may_be_glyph(line: LineEmissions, config: PipelineConfig) -> bool:
    """Check whether an illegible crop of one glyph's size is more likely a glyph than a speck."""
    return UNKNOWN_GLYPH in (line.first_stage or line).text or (
        count_alphanumerics(line.text) > 0
        and 2 * line.mean_token_probability > config.legible_token_probability
    )


def is_certain(line: LineEmissions, config: PipelineConfig) -> bool:
    """Check whether `line` reads so well that no other rotation or region need be tried.

    A model with the unknown glyph rejects rotated text. Others read parts of it with confidence.
    """
    if UNKNOWN_GLYPH in line.text:
        return line.has_confident_majority
    if not line.score or is_unsupported_script(line, config):
        return False
    if line.model.has_unknown_glyph or _has_model_agreement(line, config):
        return line.mean_token_probability > config.upright_token_probability
    return line.mean_token_probability > config.certain_token_probability


def is_high_confidence(
    log_prob: float, text: str, config: PipelineConfig, line_count: int = 1
) -> bool:
    """Check whether a first-stage text of `line_count` crops is probable enough to accept.

    A long text accumulates small losses, mostly on spaces, so its letters lower the threshold.
    """
    allowance = min(_count_letters(text) / config.min_printed_characters, 2 * line_count)
    return log_prob >= math.log(config.accept_probability) * (line_count + allowance)


def _has_model_agreement(line: LineEmissions, config: PipelineConfig) -> bool:
    """Check whether the first stage and the primary model read nearly the same characters."""
    if line.first_stage is None:
        return False
    first, second = (
        [*filter(str.isalnum, text.casefold())] for text in (line.first_stage.text, line.text)
    )
    if len(second) < MIN_SCRIPT_ID_CHARACTERS:
        return False
    return SequenceMatcher(None, first, second).ratio() >= config.min_agreement_ratio


def _count_letters(text: str) -> int:
    """Count no digits: in a long number, any uncertainty is that of a digit."""
    return sum(map(str.isalpha, text))


def _get_unwritable_characters(
    line: LineEmissions, model: ModelInfo, config: PipelineConfig
) -> str:
    """Return the characters of `line` that `model` lacks, or none if `line` is unreliable."""
    characters = model.alphabet.characters
    missing = [c for c in line.text if c not in characters and c != UNKNOWN_GLYPH]
    return "".join(missing) if missing and is_certain(line, config) else ""


def _has_crowded_frames(line: LineEmissions, config: PipelineConfig) -> bool:
    """Check whether frames may be lacking for the blanks between equal tokens."""
    if any(len(list(run)) >= _RUN_LENGTH for _, run in groupby(line.token_ids)):
        return True
    return len(line.token_ids) > config.max_tokens_per_frame * line.frame_map.frame_count


def _get_alternative_texts(line: LineEmissions, min_ratio: float) -> list[str]:
    """Return the top hypothesis, and then those with `min_ratio` of its probability."""
    return [text for text, ratio in line.alternatives if ratio >= min_ratio]
