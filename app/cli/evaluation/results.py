"""The per-sample results of an evaluation."""

from typing import Literal, NamedTuple

import ctc_core as ctc

from ...document.results import Quad
from .dataset import LabeledSample

ErrorCause = Literal["search", "model", "guide"]


class Prediction(NamedTuple):
    """One setting's result for one sample.

    `text` is None if a hard guide has no match. `error_cause` is None if `text` is correct.
    """

    text: str | None
    confidence: float
    posterior: float | None
    error_cause: ErrorCause | None
    is_in_top_n: bool
    character_edit_count: int
    word_edit_count: int
    decode_seconds: float


class SampleResult(NamedTuple):
    """The results for one sample. They hold no matrix, so those of a whole dataset fit in memory.

    `loss` and `log_odds` are in nats, and are NaN for a document.
    """

    sample: LabeledSample
    alphabet: ctc.Alphabet
    normalized_label: str
    """The label after the merges of `alphabet`."""
    loss: float
    log_odds: float
    """The log-probability of the best unguided text, minus that of the label."""
    infeasibility_reason: str | None
    """Why `loss` is infinite, if it is."""
    predictions: list[Prediction]
    """One for each setting of the grid."""
    unread_regions: list[Quad]
    """Where text was detected but not recognized."""
