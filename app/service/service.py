"""`Service`: runs an operation on a request's input and options, and returns a typed result."""

from collections.abc import Callable, Generator
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

import ctc_core as ctc

from ..document.results import Document, PictureReading
from ..ocr.pipeline import ImageEmissions
from ..runtime.context import RequestContext
from ..settings import Settings
from . import documents, handlers, limits
from .decoding import Matrix
from .documents import PageResult
from .handlers import ImageInput
from .images import compute_image_emissions, ranks_alternatives
from .options import DECODE, DOCUMENT, LOGITS, LOSS, PAGE, RECOGNIZE, Operation, Options
from .registry import Registry
from .resources import Resources

type Input = Matrix | ImageInput

_HANDLERS: dict[str, Callable[..., Any]] = {
    DECODE.name: handlers.handle_decode,
    RECOGNIZE.name: handlers.handle_recognize,
    LOSS.name: handlers.handle_loss,
    LOGITS.name: handlers.handle_logits,
    DOCUMENT.name: documents.handle_document,
    PAGE.name: documents.handle_page,
}


class Service:
    def __init__(self, settings: Settings, registry: Registry) -> None:
        self.settings, self.registry = settings, registry
        self._resources = Resources(settings, registry)

    @classmethod
    def load(cls, settings: Settings) -> Self:
        """Load everything at once, so that errors stop the start and no request waits."""
        registry = Registry(settings)
        _ = registry.detector
        for model in registry.models.values():
            if model.get_fast_backend:
                model.get_fast_backend()
        return cls(settings, registry)

    def run(
        self,
        operation: Operation,
        data: Input | ctc.DecoderBatchItem,
        options: Options,
        context: RequestContext,
    ) -> Any:
        """Check the options' limits, and return the result of the operation's handler."""
        options = self._prepare_request(operation, data, options, context)
        handler = _HANDLERS[operation.name]
        with limits.translate_limit_errors():
            return context.interrupt.run(handler, self._resources, data, options, context)

    def iter_pages(
        self,
        file: bytes,
        options: Options,
        context: RequestContext,
        *,
        continue_on_error: bool = False,
    ) -> Generator[PageResult]:
        """Yield the selected pages of a document in order, and keep none. Close the generator."""
        options = self._prepare_request(DOCUMENT, file, options, context)
        return documents.iter_pages(
            self._resources, file, options, context, continue_on_error=continue_on_error
        )

    def run_test_input(self) -> None:
        """Run each recognizer once. Raise `InferenceError` if one fails."""
        for model in self.registry.models.values():
            model.backend.run_batch([model.preprocessor.build_test_input()], RequestContext())

    def decode(self, matrix: ArrayLike, **options: Any) -> ctc.Reading:
        result: ctc.Reading = self._run_standalone(DECODE, np.asarray(matrix), options)
        return result

    def recognize(self, image: ImageInput, **options: Any) -> PictureReading:
        result: PictureReading = self._run_standalone(RECOGNIZE, image, options)
        return result

    def document(self, file: bytes, **options: Any) -> Document:
        result: Document = self._run_standalone(DOCUMENT, file, options)
        return result

    def compute_emissions(
        self,
        image: bytes,
        options: Options,
        context: RequestContext,
        *,
        allow_cascade: bool = False,
    ) -> ImageEmissions:
        """Recognize an image without decoding: as for the loss, or with the whole cascade."""
        return compute_image_emissions(
            self._resources, image, options, context, allow_cascade=allow_cascade
        )

    def select_emissions(
        self, emissions: ImageEmissions, options: Options, context: RequestContext
    ) -> ImageEmissions:
        """Return `emissions`, or their escalation if recognizing with `options` would use that."""
        if not (emissions.escalate and ranks_alternatives(options)):
            return emissions
        return handlers.decode_emissions(self._resources, emissions, options, context)[0]

    def _prepare_request(
        self, operation: Operation, data: object, options: Options, context: RequestContext
    ) -> Options:
        """Check the options' limits, and return the options within them."""
        limits.check_options(options, self.settings)
        if options.effective_beam_width > self.settings.max_beam_width:  # only the default can be
            options = options.model_copy(update={"beam_width": self.settings.max_beam_width})
        if isinstance(data, bytes):
            variant = operation.name, options.model, options.layout, options.region is None
            context.set_cost_variant(variant)
        return options

    def _run_standalone(self, operation: Operation, data: Input, options: dict[str, Any]) -> Any:
        return self.run(operation, data, operation.parse_options(options), RequestContext())
