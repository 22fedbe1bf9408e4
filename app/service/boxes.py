"""Adding pixel boxes to a result's tokens, words, groups and hits."""

from bisect import bisect_left
from collections.abc import Iterator

import ctc_core as ctc
from ctc_core.results import Box

from ..document.geometry import merge_boxes
from ..ocr.pipeline import ImageEmissions


def add_boxes(result: ctc.Reading | ctc.LabelScore, emissions: ImageEmissions) -> None:
    """Set `box` on each span of `result`, which was decoded from `emissions`."""
    compute_boxes, image_size = emissions.concatenated.compute_boxes, emissions.image_size
    tokens = result.tokens or []
    starts, ends = [token.start for token in tokens], [token.end for token in tokens]
    texts = [token.text or "" for token in tokens]
    boxes = compute_boxes(starts, ends, texts, image_size) if tokens else []
    for token, box in zip(tokens, boxes, strict=True):
        token.box = box

    def get_token_boxes(span: ctc.Span) -> list[Box]:
        return boxes[bisect_left(starts, span.start) : bisect_left(starts, span.end)]

    for word in result.words or ():
        word.box = merge_boxes(get_token_boxes(word))
    for span in _iter_match_spans(result) if isinstance(result, ctc.Reading) else ():
        # A hit's first and last characters need not be among the decoded tokens.
        frames = sorted({span.start, max(span.end - 1, span.start)})
        edges = compute_boxes(frames, [t + 1 for t in frames], ["x"] * len(frames), image_size)
        span.box = merge_boxes([*get_token_boxes(span), *edges])


def _iter_match_spans(reading: ctc.Reading) -> Iterator[ctc.Span]:
    hits = [hit for hits in (reading.found or {}).values() for hit in hits]
    yield from hits
    for groups in (reading.groups, *(hit.groups for hit in hits)):
        yield from (group for group in (groups or {}).values() if group and group.text)
