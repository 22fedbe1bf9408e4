"""Configuring the OCR pipeline from a request's options, and running it on an image."""

from collections.abc import Iterable
from functools import partial

from PIL import Image

from ctc_core.options import MERGE_OPTIONS, TEXT_SELECTION_OPTIONS

from ..imaging.crop import Crop
from ..imaging.grayscale import convert_to_gray
from ..imaging.region import crop_region
from ..ocr.pipeline import ImageEmissions, Pipeline
from ..ocr.recognition.cascade import Cascade
from ..ocr.recognition.emissions import Row
from ..ocr.recognition.policy import MIN_SCRIPT_ID_CHARACTERS
from ..ocr.text_layer.verification import FontVerifier
from ..runtime.context import RequestContext
from ..sources.page_source import open_image
from ..sources.text_layer import PageContent
from .options import Options
from .resources import Resources

# Token ids belong to one model, and a given text may be outside the first stage's alphabet.
_MODEL_SPECIFIC_OPTIONS = ("model", "label", "candidates")
_RANKING_OPTIONS = (*TEXT_SELECTION_OPTIONS, "n_best")  # they select among improbable texts
_TEXT_OPTIONS = (*TEXT_SELECTION_OPTIONS, *MERGE_OPTIONS, "find")  # they act on a certain text too


def ranks_alternatives(options: Options) -> bool:
    """Check for a guide or `n_best`. No other decoding option changes the cascade's emissions."""
    return bool(options.filter_non_default(_RANKING_OPTIONS))


def build_pipeline(resources: Resources, options: Options, *, allow_cascade: bool) -> Pipeline:
    """Build a request's pipeline. Set `allow_cascade` only if the response names its model."""
    settings, registry = resources
    model, max_width = registry.get_model(options.model), settings.max_image_width
    is_model_open = allow_cascade and not options.filter_non_default(_MODEL_SPECIFIC_OPTIONS)
    if is_model_open and registry.first_stage_model:
        cascade = Cascade(model, max_width, registry.first_stage_model, ranks_alternatives(options))
    else:
        cascade = Cascade(model, max_width)
    return Pipeline(
        cascade, lambda: registry.detector, settings.max_lines, settings.max_picture_cells
    )


def compute_image_emissions(
    resources: Resources,
    data: bytes,
    options: Options,
    context: RequestContext,
    *,
    allow_cascade: bool = False,
) -> ImageEmissions:
    """Decode an image file, and recognize all its rows as one matrix."""
    pipeline = build_pipeline(resources, options, allow_cascade=allow_cascade)
    preprocessor = pipeline.cascade.primary_model.preprocessor
    layout = options.layout or ("line" if preprocessor.width else "auto")
    max_pixels = resources.settings.max_pixels
    with open_image(data, max_pixels, context, grayscale=preprocessor.is_grayscale) as image:
        crop = _crop_image(resources, pipeline, options, image)
        rows = pipeline.recognize_rows(crop, layout, context)
        return pipeline.concatenate_rows(rows, image.size, context, MIN_SCRIPT_ID_CHARACTERS)


def uses_text_layer(options: Options) -> bool:
    return options.text_layer == "auto" if options.text_layer else options.model is None


def read_page_rows(
    resources: Resources,
    pipeline: Pipeline,
    content: PageContent,
    verifier: FontVerifier,
    options: Options,
    context: RequestContext,
) -> tuple[Iterable[Row], Image.Image]:
    """Return the rows in the request's region, in reading order and lazily, and their image."""
    crop_image = partial(_crop_image, resources, pipeline, options)
    layout = options.layout or "auto"
    if isinstance(content, Image.Image):
        return pipeline.recognize_rows(crop_image(content), layout, context), content
    needs_emissions = bool(options.filter_non_default(_TEXT_OPTIONS))
    return pipeline.read_layered_page(
        content, crop_image, layout, verifier, context, needs_emissions=needs_emissions
    )


def _crop_image(
    resources: Resources, pipeline: Pipeline, options: Options, image: Image.Image
) -> Crop:
    if pipeline.cascade.primary_model.preprocessor.is_grayscale:
        image = convert_to_gray(image)
    return crop_region(image, options.region, resources.settings.max_pixels)
