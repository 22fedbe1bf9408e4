"""Scoring a text layer's word as the label of its own rendered crop.

The excess loss is the label's CTC loss minus the loss of the best path. It is near zero where the
label is right, and about ten nats for each wrong character. Only letters and digits are scored,
without case and accents, and look-alikes count as equal: no model tells l from I reliably.
"""

import unicodedata
from enum import Enum, auto
from functools import lru_cache

import numpy as np

import ctc_core as ctc

from ..recognition.emissions import LineEmissions
from ..recognition.model_info import UNKNOWN_GLYPH, ModelInfo

_MAX_EXCESS_LOSS = 7.0
_MIN_PROBABILITY = 1e-7  # bounds the loss of one frame
_MIN_FOREIGN_LETTERS, _MIN_LATIN_TOKEN_PROBABILITY = 2, 0.95
_LOOK_ALIKES = str.maketrans(
    "01iIıАВЕКМНОРСТУХЗавекмнорстухзΑΒΕΖΗΙΚΜΝΟΡΤΥΧαγικνορτυχ",
    "ollllabekmhopctyx3abekmhopctyx3abezhlkmnoptyxaylkvoptux",
)


class Verdict(Enum):
    CONFIRMED = auto()
    CONTRADICTED = auto()
    UNDECIDED = auto()  # the model lacks the script


def judge_label(text: str, line: LineEmissions) -> Verdict:
    """Judge whether the crop of `line` shows `text`."""
    label, reading = fold_text(text), fold_text(line.text)
    columns = _get_folded_columns(line.model)
    if not can_write(line.model, text):
        # A model with the unknown glyph marks another script, and reads no plain word in it.
        is_wrong = (
            line.model.has_unknown_glyph
            and UNKNOWN_GLYPH not in line.text
            and sum(c not in columns for c in label) >= _MIN_FOREIGN_LETTERS
            and len(reading) > _MIN_FOREIGN_LETTERS
            and line.mean_token_probability > _MIN_LATIN_TOKEN_PROBABILITY
        )
        return Verdict.CONTRADICTED if is_wrong else Verdict.UNDECIDED
    if label == reading:  # the best path has this label, so there is no excess loss
        return Verdict.CONFIRMED
    classes = list(dict.fromkeys(("", *label, *reading)))
    probabilities = line.emissions.compute_probabilities(np.float32)
    matrix = np.column_stack([probabilities[:, columns.get(c, [])].sum(axis=1) for c in classes])
    # Folding may make neighbors equal, which then need a blank between them.
    changes = np.flatnonzero(np.diff(probabilities.argmax(axis=1))) + 1
    matrix = np.insert(matrix, changes, np.arange(len(classes)) == 0, axis=0)
    emissions = ctc.Emissions(np.log(matrix.clip(_MIN_PROBABILITY)), kind="logits", blank=0)
    excess_loss = ctc.loss(emissions, list(map(classes.index, label))) + emissions.best_path_score
    return Verdict.CONTRADICTED if excess_loss > _MAX_EXCESS_LOSS else Verdict.CONFIRMED


def can_write(model: ModelInfo, text: str) -> bool:
    """Check whether `model` has each letter of `text` in some case, or its form in ASCII."""
    characters = model.alphabet.characters
    return all(
        not characters.isdisjoint((c, c.swapcase()))
        or ((plain := _remove_marks(c)).isascii() and characters.issuperset(plain))
        for c in text
    )


def fold_text(text: str) -> str:
    """Return the letters and digits of `text` in the form in which they are compared."""
    return _remove_marks(text).translate(_LOOK_ALIKES).lower()


def _remove_marks(text: str) -> str:
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", text)))


@lru_cache(8)
def _get_folded_columns(model: ModelInfo) -> dict[str, list[int]]:
    """Map each folded letter or digit to its columns, and "" to those of all other tokens."""
    columns: dict[str, list[int]] = {}
    for column, token in enumerate(model.alphabet.tokens):
        columns.setdefault(fold_text(token)[:1], []).append(column)
    return columns
