"""Compute the frame ranges and confidences of a text's tokens, words and pattern groups."""

import math
from bisect import bisect_right
from collections.abc import Iterable, Mapping, Sequence

from ctc_core._kernels.frames import Frames, Ints, get_log_prob
from ctc_core.emissions import Emissions
from ctc_core.jit import kernel
from ctc_core.results import Span
from ctc_core.scoring.alignment import Alignment
from ctc_core.text.alphabet import Alphabet


def find_words(token_texts: Sequence[str]) -> list[tuple[str, int, int]]:
    """Return each whitespace-separated word with the indices of its first and last token."""
    text = "".join(token_texts)
    token_indices: Sequence[int] = range(len(token_texts))
    if len(text) != len(token_texts) or "" in token_texts:
        token_indices = [index for index, token in enumerate(token_texts) for _ in token]
    words, end = [], 0
    for word in text.split():
        start = text.index(word, end)
        end = start + len(word)
        words.append((word, token_indices[start], token_indices[end - 1]))
    return words


def compute_spans(
    emissions: Emissions, alignment: Alignment | None, token_texts: list[str] | None
) -> tuple[list[Span], list[Span]]:
    """Return the token spans and the word spans of an alignment from `align(emissions, ...)`.

    `token_texts` has the text of each aligned token; without it, the tokens have no text and there
    are no words. Without an alignment, both lists are empty. A token's confidence is its peak
    probability. A word's is the minimum over its tokens, and over the path's probability in the
    frames of the word where the path skips the most probable character.
    """
    if alignment is None:
        return [], []
    starts, ends = alignment.starts.tolist(), alignment.ends.tolist()
    peaks = alignment.confidences.tolist()
    texts: Sequence[str | None] = [None] * len(peaks) if token_texts is None else token_texts
    tokens, word_ranges = list(map(Span, texts, starts, ends, peaks)), find_words(token_texts or ())
    words = [
        Span(text, starts[first], ends[last], min(peaks[first : last + 1]))
        for text, first, last in word_ranges
    ]
    if words and alignment.score < emissions.best_path_score - 1e-9:
        # A word's frames include the spaces on both sides; the outer words' reach the matrix ends.
        next_tokens = [first for _, first, _ in word_ranges[1:]]
        word_ends = [max(ends[first - 1], starts[first]) for first in next_tokens]
        for t, probability in _find_skipped_frames(emissions.frames, alignment.path):
            index = bisect_right(word_ends, t)
            words[index].confidence = min(words[index].confidence, probability)
            last = word_ranges[index][2]
            if index < len(next_tokens) and t >= starts[min(last + 1, next_tokens[index])]:
                words[index + 1].confidence = min(words[index + 1].confidence, probability)
    return tokens, words


def split_into_characters(tokens: Iterable[Span], alphabet: Alphabet) -> list[tuple[str, Span]]:
    """Return each character of the joined text with its token. Redundant markers are dropped."""
    pairs = [(character, token) for token in tokens for character in token.text or ""]
    indices = alphabet.find_joined_indices("".join([character for character, _ in pairs]))
    return [pairs[index] for index in indices]


def compute_group_spans(
    bounds: Mapping[str, tuple[int, int] | None], text: str, character_spans: Sequence[Span]
) -> dict[str, Span | None]:
    """Convert each group's character range in `text` to frames, given a span per character."""

    def build_span(start: int, end: int) -> Span:
        if start == end:
            frame = character_spans[start - 1].end if start else 0
            return Span("", frame, frame, 1.0)
        spans = character_spans[start:end]
        confidence = min(span.confidence for span in spans)
        return Span(text[start:end], spans[0].start, spans[-1].end, confidence)

    return {name: build_span(*bound) if bound else None for name, bound in bounds.items()}


@kernel
def _find_skipped_frames(frames: Frames, path: Ints) -> list[tuple[int, float]]:
    """Return (frame, probability on `path`) where the best class is a token that `path` skips."""
    return [
        (t, math.exp(get_log_prob(frames, t, path[t])))
        for t in range(len(path))
        if path[t] != frames.summary[t]["best"] != frames.blank
    ]
