"""`ModelInfo`: what is needed to interpret a recognizer's matrices."""

import math
from dataclasses import dataclass
from functools import cached_property

import ctc_core as ctc

from ...inference.backend import Tensor
from .spaces import SpaceCorrector

UNKNOWN_GLYPH = "\ufffd"  # the built-in model's token for a glyph outside its alphabet


@dataclass(frozen=True, eq=False, kw_only=True)
class ModelInfo:
    name: str
    alphabet: ctc.Alphabet
    kind: ctc.Kind
    glyph_width: float = 0
    """The widest letter, in line heights, if one or two frames mark each letter; otherwise 0."""
    visual_order: bool = False
    """Whether frames run from left to right even in a right-to-left script."""
    is_text_layer: bool = False
    """Whether the matrices restate a PDF file's own text, and come from no network."""

    @property
    def has_unknown_glyph(self) -> bool:
        """Whether the model marks what it cannot read, such as rotated text, as `UNKNOWN_GLYPH`."""
        return UNKNOWN_GLYPH in self.alphabet.characters

    @cached_property
    def space_corrector(self) -> SpaceCorrector:
        return SpaceCorrector(self.alphabet, self.kind)

    def build_emissions(self, matrix: Tensor, max_cells: float = math.inf) -> ctc.Emissions:
        return ctc.Emissions(matrix, kind=self.kind, blank=self.alphabet.blank, max_cells=max_cells)
