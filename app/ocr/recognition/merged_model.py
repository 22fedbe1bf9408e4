"""One alphabet for the matrices of several models, so that their lines can be concatenated."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

import ctc_core as ctc

from ...document.geometry import Indices
from ...inference.backend import Tensor
from .emissions import LineEmissions, Row
from .model_info import ModelInfo


@dataclass(frozen=True, eq=False, kw_only=True)
class MergedModel(ModelInfo):
    """The columns of one model, followed by the tokens that only the others have."""

    other_columns: dict[ModelInfo, Indices]
    """For each other model, the merged column of each of its own."""


def select_model(rows: Iterable[Row]) -> ModelInfo | None:
    """Return a model with the tokens of all lines of `rows`, or None if they have no line.

    A merged model has the name and the token ids of the recognizer with the most tokens.
    """
    models = dict.fromkeys(line.model for row in rows for line in row.lines)
    if len(models) <= 1:
        return next(iter(models), None)
    return _merge_models(*sorted(models, key=lambda m: (m.is_text_layer, -len(m.alphabet))))


@lru_cache(8)
def _merge_models(primary: ModelInfo, *others: ModelInfo) -> MergedModel:
    other_tokens = frozenset(token for other in others for token in other.alphabet.tokens)
    alphabet, columns = _extend_alphabet(primary, other_tokens.difference(primary.alphabet.tokens))
    return MergedModel(
        name=primary.name,
        alphabet=alphabet,
        kind="probs",
        visual_order=primary.visual_order,
        other_columns={
            other: np.array([columns[token] for token in other.alphabet.tokens]) for other in others
        },
    )


@lru_cache(8)  # guides are compiled once for each alphabet
def _extend_alphabet(
    model: ModelInfo, new_tokens: frozenset[str]
) -> tuple[ctc.Alphabet, dict[str, int]]:
    """Return the alphabet of `model` with `new_tokens` appended, and the column of each token."""
    tokens, blank = [*model.alphabet.tokens, *sorted(new_tokens)], model.alphabet.blank
    columns = {token: column for column, token in enumerate(tokens)} | {"": blank}
    return ctc.Alphabet(tokens, blank=blank, space=""), columns


def convert_matrix(line: LineEmissions, model: ModelInfo) -> Tensor:
    """Return the matrix of `line` in the columns of `model`, which is its own or a merged one."""
    if not isinstance(model, MergedModel):
        return line.matrix
    is_probs = line.model.kind == "probs"
    source = line.matrix if is_probs else line.emissions.compute_probabilities(np.float32)
    matrix = np.zeros((len(source), len(model.alphabet)), np.float32)
    if line.model in model.other_columns:
        matrix[:, model.other_columns[line.model]] = source
    else:
        matrix[:, : source.shape[1]] = source
    return matrix
