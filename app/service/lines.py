"""Splitting the result for an image's concatenated rows back into lines."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Sequence
from itertools import chain, pairwise

import ctc_core as ctc
from ctc_core.results import DecodedText

from ..document.results import UNREAD_PENALTY, PictureReading, TextLine
from ..ocr.pipeline import ImageEmissions
from . import direction
from .decoding import Matrix, PreparedMatrix
from .options import Options


def split_into_lines(
    reading: ctc.Reading,
    emissions: ImageEmissions,
    decoder_input: ctc.DecoderInput,
    options: Options,
    prepare: Callable[[Matrix], PreparedMatrix],
) -> PictureReading:
    """Insert line breaks into the texts of `reading`, and with `details` add `lines` and `unread`.

    `prepare` makes the decoder's input for a part of the matrix.
    """
    result = PictureReading(reading.text, reading.token_ids, reading.hypotheses)
    vars(result).update(vars(reading))
    rows = emissions.concatenated.rows
    lines = [(reading.text, reading.confidence or 0.0, reading.words or [])] * len(rows)
    if len(rows) > 1 and reading.text is not None and options.details:
        texts, words = (
            _split_text(reading, emissions, decoder_input),
            _split_words(reading, emissions),
        )
        lines = [
            (
                _to_logical_order(emissions, text),
                _compute_confidence(prepare(emissions.matrix[row.start : row.end]), text),
                row_words,
            )
            for row, text, row_words in zip(rows, texts, words, strict=True)
        ]
        result.words = list(chain.from_iterable(words))
    if len(rows) > 1:
        # A line break counts as a space, so it is removed where spaces are ignored.
        separator = "" if " " in (options.ignore or "") else "\n"
        for decoded in (result, result.unconstrained, *result.hypotheses):
            if decoded and decoded.text:
                texts = _split_text(decoded, emissions, decoder_input)
                decoded.text = separator.join(_to_logical_order(emissions, t) for t in texts if t)
    if not options.details:
        return result

    result.lines, line_starts = [], []
    for (line_text, confidence, line_words), row in zip(lines, rows, strict=True):
        if line_text != "":
            confidence = apply_unread_penalty(confidence, row.has_unread)
            quad, model = emissions.round_quad(row.quad), row.model_name
            line = TextLine(line_text, confidence, line_words, quad, model)
            line.source = "pdf" if row.is_text_layer else "ocr"
            result.lines.append(line)
            line_starts.append(row.start)
    for hit in chain.from_iterable((result.found or {}).values()):
        hit.line = max(bisect_right(line_starts, hit.start) - 1, 0)
    result.unread = list(map(emissions.round_quad, emissions.concatenated.unread))
    if result.confidence:
        result.confidence = apply_unread_penalty(result.confidence, bool(result.unread))
    return result


def apply_unread_penalty(confidence: float, has_unread: bool) -> float:
    """Lower the `confidence` of a text that omits an unread region."""
    return confidence * UNREAD_PENALTY if has_unread else confidence


def _split_text(
    decoded: DecodedText, emissions: ImageEmissions, decoder_input: ctc.DecoderInput
) -> list[str]:
    """Return each row's text: that of the tokens that start in its frames."""
    alphabet, token_ids = emissions.model.alphabet, decoded.token_ids
    texts: Sequence[str]
    if isinstance(decoded, ctc.Reading) and decoded.tokens:
        starts, texts = [t.start for t in decoded.tokens], [t.text or "" for t in decoded.tokens]
    else:
        original = decoder_input.original_emissions.with_delimiter(alphabet.delimiter)
        alignment = ctc.align(original, token_ids)
        starts = alignment.starts.tolist() if alignment else [0] * len(token_ids)
        texts = alphabet.decode_tokens(token_ids)
    splits = [*(bisect_left(starts, row.start) for row in emissions.concatenated.rows), len(texts)]
    return ["".join(texts[start:stop]).strip(" ") for start, stop in pairwise(splits)]


def _split_words(reading: ctc.Reading, emissions: ImageEmissions) -> list[list[ctc.Span]]:
    starts = [row.start for row in emissions.concatenated.rows]
    rows: list[list[ctc.Span]] = [[] for _ in starts]
    for word in reading.words or ():
        rows[bisect_right(starts, word.start) - 1].append(word)
    return rows


def _compute_confidence(prepared: PreparedMatrix, text: str) -> float:
    decoder_input = prepared.decoder_input
    assert decoder_input.alphabet
    return math.exp(decoder_input.compute_log_prob(decoder_input.alphabet.encode(text)))


def _to_logical_order(emissions: ImageEmissions, text: str) -> str:
    return direction.to_logical_order(text) if emissions.model.visual_order else text
