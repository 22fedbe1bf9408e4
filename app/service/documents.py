"""The handlers for documents. Each page is recognized as an image, and each row decoded alone."""

import io
import math
import re
from collections.abc import Generator
from contextlib import closing, suppress
from functools import partial
from itertools import batched
from typing import Any, NamedTuple

from ctc_core import CtcError

from ..document.results import Document, Page, PageImage
from ..errors import RequestError, check_limit
from ..exporters.writer import collect_pages
from ..ocr.text_layer.verification import FontVerifier
from ..runtime.context import RequestContext
from ..sources.page_source import estimate_page_count, name_page_in_errors, open_pages
from . import images
from .limits import translate_limit_errors
from .options import Options
from .page_builder import build_page
from .resources import Resources

_MAX_CONCURRENT_PAGES = 4  # bounds the memory; their lines keep any further threads busy


class FailedPage(NamedTuple):
    number: int
    error: RequestError


class PageResult(NamedTuple):
    page: Page | FailedPage
    page_count: int
    """The number of selected pages."""


def handle_document(
    resources: Resources, data: bytes, options: Options, context: RequestContext
) -> Document:
    with closing(iter_pages(resources, data, options, context)) as results:
        return collect_pages(page for page, _ in results if isinstance(page, Page))


def iter_pages(
    resources: Resources,
    data: bytes,
    options: Options,
    context: RequestContext,
    *,
    continue_on_error: bool = False,
) -> Generator[PageResult]:
    """Yield the selected pages in order. No further batch starts until the last is consumed.

    With `continue_on_error`, an error that concerns one page gives a `FailedPage`.
    """
    settings, options = resources.settings, resources.registry.resolve_names(options)
    pixel_counts: list[int] = []
    grayscale = resources.registry.get_model(options.model).preprocessor.is_grayscale

    def select_pages(page_count: int) -> list[int]:
        numbers = _select_pages(options.pages, page_count, settings.max_pages)
        has_page_deadline = continue_on_error or len(numbers) > 1
        context.set_page_count(len(numbers), has_page_deadline=has_page_deadline)
        return numbers

    def add_pixels(pixel_count: int) -> None:
        pixel_counts.append(pixel_count)
        limit = settings.max_document_pixels
        check_limit(limit, sum(pixel_counts), "pixels on the pages", "max_document_pixels")

    with suppress(RequestError):  # only the exact page count can make the selection invalid
        select_pages(estimate_page_count(data, context))
    with open_pages(
        data,
        settings.max_pixels,
        context,
        grayscale=grayscale,
        password=options.password,
        use_text_layer=images.uses_text_layer(options),
    ) as source:
        numbers, verifier = select_pages(source.page_count), FontVerifier()

        def process_page(number: int, context: RequestContext) -> Page:
            add_pixels(0)  # once the limit is exceeded, no further page is decoded
            with source.open_content(number - 1, context) as content:
                add_pixels(math.prod(content.size))
                context.record_stage_time("preprocess")
                pipeline = images.build_pipeline(resources, options, allow_cascade=True)
                rows, image = images.read_page_rows(
                    resources, pipeline, content, verifier, options, context
                )
                return build_page(resources, pipeline, rows, image, number, options, context)

        def run_page(number: int, context: RequestContext) -> Page | FailedPage:
            try:
                with name_page_in_errors(number, source.page_count), translate_limit_errors():
                    return context.run_page(partial(process_page, number))
            except (RequestError, CtcError) as error:
                is_caused_by_options = isinstance(error, CtcError) and number == numbers[0]
                if is_caused_by_options or not continue_on_error:
                    raise
                # A copy, as the traceback would retain the page's image.
                return FailedPage(number, RequestError(str(error), error.code))

        thread_count = context.scheduler.thread_count if context.scheduler else 1
        for batch in batched(numbers, min(thread_count, _MAX_CONCURRENT_PAGES), strict=False):
            with closing(context.map(run_page, batch)) as pages:
                for page in pages:
                    yield PageResult(page, len(numbers))
            context.end_page_batch(is_last=batch[-1] == numbers[-1])
    context.observations += [("pages", len(numbers)), ("pixels", sum(pixel_counts))]


def handle_page(
    resources: Resources, data: bytes, options: Options, context: RequestContext
) -> PageImage:
    """Render one page as a PNG file."""
    limit = resources.settings.max_reply_bytes

    class BoundedBuffer(io.BytesIO):
        def write(self, block: Any, /) -> int:
            context.interrupt.check()
            check_limit(limit, self.tell() + len(block), "bytes of PNG", "max_reply_bytes")
            return super().write(block)

    with open_pages(
        data, resources.settings.max_pixels, context, password=options.password
    ) as source:
        if options.page > source.page_count:
            raise RequestError(
                f"'page' is {options.page}, but the file has pages 1 to {source.page_count}.",
                "invalid_option",
            )
        with source.open_page(options.page - 1, context) as image:
            image.save(
                output := BoundedBuffer(),
                "PNG",
                compress_level=1,
                dpi=image.info.get("dpi"),
                icc_profile=None,
            )
    return PageImage(output.getvalue(), source.page_count)


def _select_pages(ranges: str | None, page_count: int, max_pages: int) -> list[int]:
    """Parse `ranges` into distinct page numbers, in the given order. "3-" runs to the end."""
    numbers: dict[int, None] = {}
    for first, dash, last in re.findall(r"(\d+) *(-?) *(\d*)", ranges or "1-"):
        start, end = int(first), int(last or (page_count if dash else first))
        if not 1 <= start <= end <= page_count:
            raise RequestError(
                f"'pages' includes {first}{dash}{last}, but the file has pages 1 to {page_count}.",
                "invalid_option",
            )
        check_limit(max_pages, end - start + 1, "pages to read", "max_pages")
        numbers |= dict.fromkeys(range(start, end + 1))
    check_limit(max_pages, len(numbers), "pages to read", "max_pages")
    return list(numbers)
