"""`LineEmissions`: a recognizer's matrix for one crop, and the measures that compare them."""

import math
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property
from typing import NamedTuple

import numpy as np

import ctc_core as ctc

from ...document.features import PageFeatures
from ...document.geometry import Quads
from ...document.results import Quad, TextLine
from ...imaging.crop import Crop
from ...inference.backend import Tensor
from .frame_map import FrameMap
from .model_info import UNKNOWN_GLYPH, ModelInfo

_CONFIDENT_WORD_PROBABILITY = 0.9  # of its least probable token
_ALTERNATIVE_COUNT = 8
_MAX_TAIL_CLASS_PROBABILITY = 0.01


class EscalationReason(Enum):
    """Why a stage of the cascade passed a crop on to the next."""

    TOO_WIDE = auto()
    NO_TEXT = auto()
    LOW_CONFIDENCE = auto()
    UNKNOWN_GLYPH = auto()
    ISOLATED_SYMBOL = auto()
    AMBIGUOUS_DIACRITIC = auto()
    CROWDED_FRAMES = auto()
    LONGER_ALTERNATIVE = auto()
    REQUESTED = auto()  # by the caller, for one alphabet in an image or after a guide disagreed


@dataclass(eq=False)
class LineEmissions:
    """The properties describe the greedy text. Policies use them, and never the matrix."""

    model: ModelInfo
    matrix: Tensor
    frame_map: FrameMap
    crop: Crop
    first_stage: LineEmissions | None = None
    """On a primary model's result: the first stage's, if that ran."""
    escalations: tuple[EscalationReason, ...] = ()
    """A first-stage result has some only if it was preferred to the primary model's."""

    @cached_property
    def emissions(self) -> ctc.Emissions:
        return self.model.build_emissions(self.matrix)

    @cached_property
    def token_ids(self) -> list[int]:
        return ctc.greedy(self.emissions).token_ids

    @cached_property
    def text(self) -> str:
        return self.model.alphabet.decode(self.token_ids)

    @cached_property
    def log_prob(self) -> float:
        return -ctc.loss(self.emissions, self.token_ids)

    @cached_property
    def alternatives(self) -> list[tuple[str, float]]:
        """The most probable texts, each with its probability over that of the first."""
        hypotheses = ctc.prefix_beam_search(
            self.emissions, beam_width=_ALTERNATIVE_COUNT, n_best=_ALTERNATIVE_COUNT
        )
        decode, top_score = self.model.alphabet.decode, hypotheses[0].score
        return [(decode(h.token_ids), math.exp(h.score - top_score)) for h in hypotheses]

    @cached_property
    def peak_probabilities(self) -> Tensor:
        """Each class's highest probability in any frame."""
        return np.asarray(self.emissions.compute_probabilities(np.float32).max(axis=0))

    @cached_property
    def tail_probability(self) -> float:
        """The most that one frame spreads over improbable classes."""
        log_best = self.emissions.frames.summary["log_best"]
        is_uncertain = log_best < math.log(1 - _MAX_TAIL_CLASS_PROBABILITY)
        if not is_uncertain.any():
            return 0.0
        uncertain = self.emissions.with_matrix(self.matrix[is_uncertain])
        frames = uncertain.compute_probabilities(np.float32)
        return float((frames * (frames < _MAX_TAIL_CLASS_PROBABILITY)).sum(axis=1).max())

    @property
    def has_known_glyph(self) -> bool:
        return bool(self.text.strip(" " + UNKNOWN_GLYPH))

    @property
    def probability(self) -> float:
        return math.exp(self.log_prob)

    @property
    def mean_token_probability(self) -> float:
        """The geometric mean, which unlike `probability` does not fall with the length."""
        return math.exp(self.log_prob / max(len(self.token_ids), 1))

    @property
    def score(self) -> float:
        """The letters and digits that were read reliably, by which candidates are compared.

        It is their count times `mean_token_probability` to the fourth power. An unknown glyph makes
        that zero, so then the characters of the confident words are counted.
        """
        if UNKNOWN_GLYPH in self.text:
            return self.confident_character_count if self.has_confident_majority else 0
        return count_alphanumerics(self.text) * self.mean_token_probability**4

    @property
    def has_confident_majority(self) -> bool:
        return 2 * self.confident_character_count > len(self.text.replace(" ", ""))

    @cached_property
    def confident_character_count(self) -> int:
        """The letters and digits in high-confidence words.

        One damaged word lowers the other measures without limit, and this one by its own length.
        """
        alignment = ctc.align(self.emissions, self.token_ids)
        texts = self.model.alphabet.decode_tokens(self.token_ids)
        _, words = ctc.compute_spans(self.emissions, alignment, texts)
        confident = (w.text or "" for w in words if w.confidence > _CONFIDENT_WORD_PROBABILITY)
        return sum(count_alphanumerics(text) for text in confident if UNKNOWN_GLYPH not in text)


class Row(NamedTuple):
    """A line of prose, or the cells of a table row. Quads are in the original image."""

    lines: list[LineEmissions]
    unread: list[Quads]
    quad: Quads
    block_index: int = 0
    """Rows of one block are consecutive."""
    is_in_table: bool = False
    """If true, the row's text does not continue in the next row of its block."""
    features: PageFeatures | None = None
    """Shared by all rows of a page. None for an image that was recognized as one line."""
    result: TextLine | None = None
    """In place of `lines`, for a PDF file's own text if no option makes decoding it necessary."""


def round_quad(quad: Quads, image_size: tuple[int, int]) -> Quad:
    """Round a quad to whole pixels inside the image."""
    a, b, c, d = map(tuple, quad.round().clip(0, image_size).astype(int).tolist())
    return a, b, c, d


def count_alphanumerics(text: str) -> int:
    return sum(map(str.isalnum, text))
