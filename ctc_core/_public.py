"""The public names of `ctc_core`."""

from ctc_core.decoding.batch import DecoderBatch, DecoderBatchItem, decode_batch
from ctc_core.decoding.check_search import MIN_CHECK_BEAM_WIDTH
from ctc_core.decoding.decoder import decode, decode_input
from ctc_core.decoding.decoder_input import DecoderInput, get_merged_alphabet
from ctc_core.decoding.label_scoring import score_label
from ctc_core.decoding.spans import compute_spans
from ctc_core.decoding.stream import Stream
from ctc_core.emissions import Emissions
from ctc_core.errors import (
    AlphabetError,
    CtcError,
    GuideError,
    Interrupted,
    LabelError,
    LimitError,
    MatrixError,
    OptionError,
)
from ctc_core.guides.cache import WordList
from ctc_core.guides.guide import Guide
from ctc_core.guides.language_model import LanguageModel
from ctc_core.interrupt import Interrupt
from ctc_core.options import Options
from ctc_core.results import Candidate, Hit, Hypothesis, LabelScore, Reading, Span
from ctc_core.scoring.alignment import Alignment, align
from ctc_core.scoring.loss import frames_needed, loss, loss_and_gradient, losses
from ctc_core.search.exact import exact_search, outweighs_the_rest
from ctc_core.search.paths import beam_search, greedy
from ctc_core.search.prefix_beam import prefix_beam_search
from ctc_core.text.alphabet import Alphabet
from ctc_core.text.lookalikes import HOMOGLYPHS
from ctc_core.text.merging import MergedAlphabet
from ctc_core.text.vocabulary_file import read_vocabulary
from ctc_core.types import Kind
from ctc_core.warm_up import load_kernels

__all__ = [
    "HOMOGLYPHS",
    "MIN_CHECK_BEAM_WIDTH",
    "Alignment",
    "Alphabet",
    "AlphabetError",
    "Candidate",
    "CtcError",
    "DecoderBatch",
    "DecoderBatchItem",
    "DecoderInput",
    "Emissions",
    "Guide",
    "GuideError",
    "Hit",
    "Hypothesis",
    "Interrupt",
    "Interrupted",
    "Kind",
    "LabelError",
    "LabelScore",
    "LanguageModel",
    "LimitError",
    "MatrixError",
    "MergedAlphabet",
    "OptionError",
    "Options",
    "Reading",
    "Span",
    "Stream",
    "WordList",
    "align",
    "beam_search",
    "compute_spans",
    "decode",
    "decode_batch",
    "decode_input",
    "exact_search",
    "frames_needed",
    "get_merged_alphabet",
    "greedy",
    "load_kernels",
    "loss",
    "loss_and_gradient",
    "losses",
    "outweighs_the_rest",
    "prefix_beam_search",
    "read_vocabulary",
    "score_label",
]
