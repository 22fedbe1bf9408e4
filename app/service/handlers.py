"""The handlers of the operations on one matrix or one image."""

from functools import partial

import numpy as np

import ctc_core as ctc
from ctc_core.options import TEXT_SELECTION_OPTIONS

from ..document.results import PictureReading
from ..errors import RequestError
from ..ocr.config import CONFIG
from ..ocr.pipeline import ImageEmissions
from ..ocr.recognition.policy import is_high_confidence
from ..runtime.context import RequestContext
from .boxes import add_boxes
from .decoding import (
    Matrix,
    PreparedMatrix,
    decode_matrix,
    prepare_model_matrix,
    prepare_request_matrix,
    score_matrix,
)
from .images import compute_image_emissions
from .lines import split_into_lines
from .options import MATRIX_OPTIONS, Options
from .resources import Resources

type ImageInput = bytes | ImageEmissions  # a file, or a model's output for one


def handle_decode(
    resources: Resources,
    matrix: Matrix | ctc.DecoderBatchItem,
    options: Options,
    context: RequestContext,
) -> ctc.Reading:
    prepared = prepare_request_matrix(resources, matrix, options)
    return decode_matrix(resources, prepared, options, context)


def handle_recognize(
    resources: Resources, image: ImageInput, options: Options, context: RequestContext
) -> PictureReading:
    emissions = _get_emissions(resources, image, options, context, allow_cascade=True)
    options = _flatten_texts(options)
    emissions, prepared, reading = decode_emissions(resources, emissions, options, context)
    if not options.model and emissions.model is resources.registry.first_stage_model:
        reading.model = emissions.model.name  # also without `details`, as its token ids differ
    add_boxes(reading, emissions)
    if reading.label:
        add_boxes(reading.label, emissions)
    prepare = partial(prepare_model_matrix, resources, emissions.model, options)
    return split_into_lines(reading, emissions, prepared.decoder_input, options, prepare)


def decode_emissions(
    resources: Resources, emissions: ImageEmissions, options: Options, context: RequestContext
) -> tuple[ImageEmissions, PreparedMatrix, ctc.Reading]:
    """Decode `emissions`, or their escalation if a guide disagrees. Return the ones decoded."""
    prepared = prepare_model_matrix(resources, emissions.model, options, emissions.matrix)
    reading = decode_matrix(resources, prepared, options, context)
    is_guided = options.filter_non_default(TEXT_SELECTION_OPTIONS)
    if emissions.escalate and is_guided and not _accept_guided_text(reading, emissions):
        return decode_emissions(resources, emissions.escalate(context), options, context)
    return emissions, prepared, reading


def handle_loss(
    resources: Resources, data: Matrix | ImageInput, options: Options, context: RequestContext
) -> ctc.LabelScore:
    if options.label is None:
        raise RequestError("'label' is required for the loss.", "invalid_option")
    if isinstance(data, np.ndarray):
        prepared = prepare_request_matrix(resources, data, options)
        score = score_matrix(prepared, options.label, context, gradient=options.gradient)
        if score.gradient is not None:
            score.gradient = score.gradient.reshape(data.shape[-2:])
        return score
    emissions = _get_emissions(resources, data, options, context)
    prepared = prepare_model_matrix(resources, emissions.model, options, emissions.matrix)
    label = _replace_line_breaks(options.label)
    score = score_matrix(prepared, label, context, gradient=options.gradient)
    add_boxes(score, emissions)
    return score


def handle_logits(
    resources: Resources, image: ImageInput, options: Options, context: RequestContext
) -> Matrix:
    return _get_emissions(resources, image, options, context).matrix


def _get_emissions(
    resources: Resources,
    image: ImageInput,
    options: Options,
    context: RequestContext,
    *,
    allow_cascade: bool = False,
) -> ImageEmissions:
    if isinstance(image, ImageEmissions):
        return image
    if names := options.filter_non_default(MATRIX_OPTIONS):
        raise RequestError(f"'{names[0]}' applies to logits, not to an image.", "invalid_option")
    return compute_image_emissions(resources, image, options, context, allow_cascade=allow_cascade)


def _accept_guided_text(reading: ctc.Reading, emissions: ImageEmissions) -> bool:
    """Check that the guided text is as probable as the cascade requires of its first stage."""
    if reading.text is None:
        return False
    log_prob = reading.log_prob or -ctc.loss(
        emissions.model.build_emissions(emissions.matrix), reading.token_ids
    )
    return is_high_confidence(log_prob, reading.text, CONFIG, emissions.concatenated.line_count)


def _flatten_texts(options: Options) -> Options:
    """Replace the line breaks in `label` and `candidates`."""
    updates: dict[str, object] = {}
    if options.label:
        updates["label"] = _replace_line_breaks(options.label)
    if options.candidates:
        updates["candidates"] = list(map(_replace_line_breaks, options.candidates))
    return options.model_copy(update=updates) if updates else options


def _replace_line_breaks(text: str | list[int]) -> str | list[int]:
    """Replace each line break with a space, which separates the rows in an image's matrix."""
    return text.replace("\r\n", " ").replace("\n", " ") if isinstance(text, str) else text
