"""Calling the library on one matrix, with the service's limits, models and metrics."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

import ctc_core as ctc

from ..errors import RequestError
from ..ocr.recognition.model_info import ModelInfo
from ..runtime.context import RequestContext
from . import direction, limits
from .lookalikes import apply_field_lookalike_default, needs_lookalikes
from .options import IMAGE_OPTIONS, Options
from .resources import Resources

type Matrix = NDArray[Any]


class PreparedMatrix(NamedTuple):
    """A checked matrix, and the model that it belongs to, if any."""

    decoder_input: ctc.DecoderInput
    model: ModelInfo | None


def prepare_model_matrix(
    resources: Resources, model: ModelInfo, options: Options, matrix: Matrix
) -> PreparedMatrix:
    """Prepare a matrix that `model` computed from an image."""
    emissions = model.build_emissions(matrix, resources.settings.max_label_cells)
    if needs_lookalikes(options, emissions, model.alphabet):
        options = options.with_values({"lookalikes": True})
    decoder_input = ctc.DecoderInput.from_emissions(
        emissions, model.alphabet, options, strip_outer_spaces=True
    )
    return PreparedMatrix(decoder_input, model)


def prepare_request_matrix(
    resources: Resources, item: Matrix | ctc.DecoderBatchItem, options: Options
) -> PreparedMatrix:
    """Prepare a matrix that a client sent."""
    matrix, precomputed = (
        (item, None) if isinstance(item, np.ndarray) else (item.matrix, item.precomputed)
    )
    if names := options.filter_non_default(IMAGE_OPTIONS):
        raise RequestError(f"'{names[0]}' applies to an image, not to logits.", "invalid_option")
    limits.check_matrix(matrix, options, resources.settings)
    model = None
    if options.model is not None:
        model = resources.registry.get_model(options.model)
        _check_model_compatibility(model, matrix, options)
    alphabet = model.alphabet if model else options.alphabet
    max_cells = resources.settings.max_label_cells
    decoder_input = ctc.DecoderInput.from_matrix(matrix, alphabet, options, max_cells, precomputed)
    emissions = decoder_input.original_emissions
    if model and needs_lookalikes(options, emissions, model.alphabet):
        options = options.with_values({"lookalikes": True})
        decoder_input = ctc.DecoderInput.from_emissions(emissions, model.alphabet, options)
    return PreparedMatrix(decoder_input, model)


def decode_matrix(
    resources: Resources, prepared: PreparedMatrix, options: Options, context: RequestContext
) -> ctc.Reading:
    def record_stage_time(stage: str) -> None:
        seconds = context.record_stage_time(stage)
        if stage == "decode":
            context.observations.append((options.decoder, seconds))

    decoder_input, model = prepared
    frame_count = len(decoder_input.emissions)
    context.observations.append(("frames", frame_count))
    limits.check_search(frame_count, options, resources.settings)
    options = resources.registry.resolve_names(options)
    options = apply_field_lookalike_default(options) if model else options
    decode = direction.decode_in_logical_order if model and model.visual_order else ctc.decode_input
    reading = decode(decoder_input, options, record_stage_time)
    if reading.confidence is not None:
        reading.model = model.name if model else None
        context.observations.append(("confidence", reading.confidence))
    if reading.label and reading.label.loss is not None:
        context.observations.append(("loss", reading.label.loss))
    return reading


def score_matrix(
    prepared: PreparedMatrix, label: str | list[int], context: RequestContext, *, gradient: bool
) -> ctc.LabelScore:
    decoder_input, model = prepared
    context.observations.append(("frames", len(decoder_input.emissions)))
    context.record_stage_time("preprocess")
    score = direction.score_in_logical_order if model and model.visual_order else ctc.score_label
    result = score(decoder_input, label, gradient=gradient)
    context.record_stage_time("loss")
    if result.loss is not None:
        context.observations.append(("loss", result.loss))
    return result


def _check_model_compatibility(model: ModelInfo, matrix: Matrix, options: Options) -> None:
    if names := options.filter_non_default(("alphabet", "blank", "space")):
        raise RequestError(
            f"'model' and '{names[0]}' cannot be combined: the model {model.name} defines its own.",
            "invalid_option",
        )
    if matrix.ndim >= 2 and matrix.shape[-1] != len(model.alphabet):
        raise RequestError(
            f"The matrix has {matrix.shape[-1]} classes, but the model {model.name} has "
            f"{len(model.alphabet)}.",
            "invalid_matrix",
        )
