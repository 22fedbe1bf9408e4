"""Support for models that emit a right-to-left script in visual order, from left to right.

Requests and results use logical order, in which a text is typed. Only `token_ids` and `tokens`
follow the frames.
"""

from collections.abc import Callable, Iterable
from functools import lru_cache

from bidi.algorithm import get_display

import ctc_core as ctc
from ctc_core.interrupt import iter_interruptible
from ctc_core.results import DecodedText

from ..errors import RequestError, check_limit
from .options import Options

_LOGICAL_ORDER_OPTIONS = ("pattern", "check", "find", "lm")
_LIST_OPTIONS = ("lexicon", "dictionary", "hotwords")
_MAX_LENGTH = 20_000  # characters: reordering one text cannot be interrupted


def decode_in_logical_order(
    decoder_input: ctc.DecoderInput, options: Options, record_stage_time: Callable[[str], object]
) -> ctc.Reading:
    if names := options.filter_non_default(_LOGICAL_ORDER_OPTIONS):
        raise RequestError(
            f"The model reads right-to-left text in visual order, which '{names[0]}' cannot "
            "follow; use a lexicon, a dictionary or candidates.",
            "invalid_option",
        )
    lists = {
        name: _reorder_entries(getattr(options, name))
        for name in options.filter_non_default(_LIST_OPTIONS)
    }
    updates: dict[str, object] = {name: entries for name, (entries, _) in lists.items()}
    if options.candidates is not None:
        updates["candidates"] = list(
            map(_to_visual_order, iter_interruptible(options.candidates, interval=8))
        )
    if isinstance(options.label, str):
        updates["label"] = _to_visual_order(options.label)
    reading = ctc.decode_input(decoder_input, options.model_copy(update=updates), record_stage_time)

    for result in (reading, reading.unconstrained, reading.label, *reading.hypotheses):
        if result:
            _reorder_result(result)
    if reading.label and isinstance(options.label, str):
        reading.label.text = options.label
    for candidate, text in zip(reading.candidates or (), options.candidates or (), strict=True):
        candidate.text = text
    if reading.entry is not None:
        reading.entry = lists["lexicon"][1][reading.entry]
    return reading


def score_in_logical_order(
    decoder_input: ctc.DecoderInput, label: str | list[int], *, gradient: bool
) -> ctc.LabelScore:
    is_text = isinstance(label, str)
    score = ctc.score_label(
        decoder_input,
        _to_visual_order(label) if isinstance(label, str) else label,
        gradient=gradient,
    )
    _reorder_result(score)
    score.text = str(label) if is_text else score.text
    return score


def to_logical_order(visual: str) -> str:
    """Reorder a visual text as PaddleOCR does."""
    check_limit(_MAX_LENGTH, len(visual), "characters in a right-to-left text")
    return str(get_display(visual))


def _to_visual_order(text: str) -> str:
    """Invert `to_logical_order`, for a line of either base direction."""
    if to_logical_order(candidate := to_logical_order(text)) == text:
        return candidate
    alternatives = (str(get_display(text, base_dir=direction)) for direction in "RL")
    return next((visual for visual in alternatives if to_logical_order(visual) == text), candidate)


def _reorder_result(result: DecodedText) -> None:
    if not result.text:
        return
    result.text = to_logical_order(result.text)
    if isinstance(result, ctc.Reading | ctc.LabelScore) and result.words:
        for word in result.words:
            word.text = to_logical_order(word.text or "")
        positions: dict[str | None, list[int]] = {}
        for position, text in enumerate(result.text.split()):
            positions.setdefault(text, []).append(position)
        # The rightmost of equal words comes first, and a word that is not found goes last.
        result.words.sort(key=lambda word: (positions.get(word.text) or [len(positions)]).pop())


def _reorder_entries(entries: Iterable[str]) -> tuple[frozenset[str], dict[str, str]]:
    """Return the entries in visual order, and the map from those to the originals."""
    if isinstance(entries, ctc.WordList):
        return _reorder_word_list(entries)
    originals = {
        _to_visual_order(entry): entry for entry in iter_interruptible(entries, interval=8)
    }
    return frozenset(originals), originals


@lru_cache(32)
def _reorder_word_list(entries: ctc.WordList) -> tuple[frozenset[str], dict[str, str]]:
    visual, originals = _reorder_entries(iter(entries))
    return ctc.WordList(visual), originals
