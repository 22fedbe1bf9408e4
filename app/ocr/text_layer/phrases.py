"""`Phrases`: a text layer's phrases, as quads for the layout and as emissions for the decoder."""

import unicodedata
from functools import cached_property, lru_cache

import numpy as np

import ctc_core as ctc

from ...document.geometry import (
    Flags,
    Indices,
    Quads,
    compute_bounding_boxes,
    compute_bounding_quad,
    transform_points,
)
from ...document.results import TextLine
from ...imaging.crop import Crop
from ..recognition.emissions import LineEmissions, Row, round_quad
from ..recognition.frame_map import FrameMap
from ..recognition.model_info import ModelInfo
from ..recognition.preprocessing import Placement
from .bidi import has_right_to_left, reorder_text
from .words import Words, decode_codes

_MODEL_NAME = "pdf"
# Guides are compiled once for each alphabet, so it has whole Unicode blocks and rarely changes.
_BLOCK_SIZE, _FIRST_UNBLOCKED_CODE = 128, 0x2E80
_COMMON_BLOCKS = frozenset(code // _BLOCK_SIZE for code in map(ord, "aé€"))


class Phrases:
    """Runs of words that are all taken from the layer, or all left to recognition.

    In a phrase's matrix, each character has a frame of probability 1 and then a blank one.
    """

    def __init__(
        self, words: Words, is_rejected: Flags, page: Crop, page_size: tuple[int, int]
    ) -> None:
        """`is_rejected` flags `words`, which lie in `page`, a crop of an image of `page_size`."""
        is_start = words.starts_phrase | (is_rejected != np.roll(is_rejected, 1))
        word_bounds = np.append(np.flatnonzero(is_start), len(is_start))
        self.quads = words.compute_quads(words.bounds[word_bounds])
        self.is_rejected = is_rejected[is_start]
        self.word_quads = transform_points(words.compute_quads(words.bounds), page.transform)
        """In the whole page."""
        self._words, self._page, self._page_size = words, page, page_size
        # A space precedes each word.
        self._codes = np.insert(words.characters.codes, words.bounds[:-1], ord(" "))
        self.text = decode_codes(self._codes)
        self._word_bounds = word_bounds.tolist()
        self._text_bounds = (words.bounds[word_bounds] + word_bounds).tolist()

    def get_text(self, index: int) -> str:
        """Return a phrase's text in visual order."""
        return self.text[self._get_slice(index)]

    def build_line(self, index: int, *, visual_order: bool = False) -> LineEmissions:
        """Return emissions that are certain of a phrase's text."""
        text, boxes = self.get_text(index), self._character_boxes[self._get_slice(index)]
        if not visual_order and has_right_to_left(text):
            text, order = reorder_text(text)
            boxes = boxes[order]
        model = _build_model(_COMMON_BLOCKS, frozenset())
        if not model.alphabet.characters.issuperset(text):
            model = self._page_model
        matrix = np.zeros((2 * len(text), len(model.alphabet)), np.float32)
        matrix[1::2, 0] = 1
        matrix[np.arange(0, len(matrix), 2), list(map(_get_columns(model).__getitem__, text))] = 1
        placement = Placement((0, 0, *self._page.image.size), 1.0, is_squeezed=False)
        frame_map = FrameMap(len(matrix), placement, None, 0, boxes.repeat(2, axis=0))
        return LineEmissions(model, matrix, frame_map, self._page)

    def build_finished_row(self, indices: list[int]) -> Row | None:
        """Return a row with the result that decoding gives, or None if it needs reordering."""
        texts = list(map(self.get_text, indices))
        if has_right_to_left(text := " ".join(texts)):
            return None
        words, start = [], 0
        for index, phrase in zip(indices, texts, strict=True):
            boxes = self._word_boxes[self._word_bounds[index] : self._word_bounds[index + 1]]
            for word, box in zip(phrase.split(" "), boxes, strict=True):
                words.append(span := ctc.Span(word, start, start + 2 * len(word) - 1, 1.0))
                span.box, start = box, span.end + 3
            start -= 1  # one frame, and not two, separates the lines of a row
        quad = self.compute_row_quad(self.quads[indices])
        line = TextLine(text, 1.0, words, round_quad(quad, self._page_size), _MODEL_NAME, "pdf")
        return Row([], [], quad, result=line)

    def compute_row_quad(self, quads: Quads) -> Quads:
        """Return the quad in the whole page around a row's `quads`."""
        return transform_points(compute_bounding_quad(quads), self._page.transform)

    def _get_slice(self, index: int) -> slice:
        return slice(self._text_bounds[index] + 1, self._text_bounds[index + 1])

    def _round_boxes(self, quads: Quads) -> Indices:
        return compute_bounding_boxes(quads).round().clip(0, self._page_size * 2).astype(np.intp)

    @cached_property
    def _word_boxes(self) -> list[tuple[int, int, int, int]]:
        return list(map(tuple, self._round_boxes(self.word_quads).tolist()))

    @cached_property
    def _character_boxes(self) -> Indices:
        quads, starts = self._words.compute_character_quads(), self._words.bounds[:-1]
        before, after = quads[starts - 1], quads[starts]
        spaces = np.stack((before[:, 1], after[:, 0], after[:, 3], before[:, 2]), axis=1)
        quads = np.insert(quads, starts, spaces, axis=0)
        return self._round_boxes(transform_points(quads, self._page.transform))

    @cached_property
    def _page_model(self) -> ModelInfo:
        codes = np.unique(self._codes).tolist()
        blocks = {code // _BLOCK_SIZE for code in codes if code < _FIRST_UNBLOCKED_CODE}
        others = (c for c in codes if c >= _FIRST_UNBLOCKED_CODE or not _is_canonical(chr(c)))
        return _build_model(_COMMON_BLOCKS | blocks, frozenset(others))


@lru_cache(32)
def _build_model(blocks: frozenset[int], other_codes: frozenset[int]) -> ModelInfo:
    codes = (block * _BLOCK_SIZE + offset for block in blocks for offset in range(_BLOCK_SIZE))
    characters = {*filter(_is_canonical, map(chr, codes)), *map(chr, other_codes)}
    alphabet = ctc.Alphabet(["", *sorted(characters)], blank=0, space="")
    return ModelInfo(name=_MODEL_NAME, alphabet=alphabet, kind="probs", is_text_layer=True)


@lru_cache(32)
def _get_columns(model: ModelInfo) -> dict[str, int]:
    return {token: column for column, token in enumerate(model.alphabet.tokens)}


def _is_canonical(character: str) -> bool:
    return character.isprintable() and unicodedata.is_normalized("NFC", character)
