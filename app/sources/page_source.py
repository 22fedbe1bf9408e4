"""Cancellable decoding of an untrusted image or document file.

Most decoders cannot be interrupted, and some hold the GIL. So they run in this process only on
small images, and otherwise in a child process, which can be killed. PDF and HEIC files are always
parsed in a child, so that a memory error in PDFium or libheif cannot corrupt the server.
"""

import io
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import partial
from typing import NamedTuple

from PIL import Image

from ..errors import RequestError
from ..imaging.grayscale import convert_to_gray
from ..runtime.context import RequestContext
from ..runtime.costs import PageClass
from . import file_formats, images, pdf_scanner
from .text_layer import PageContent

_MAX_UNINTERRUPTIBLE_PIXELS = 2_500_000  # any decoder finishes these within 100 ms
_INCREMENTAL_FORMATS = ("PNG", "JPEG", "MPO")  # read in blocks, so interruptible between blocks
_CHILD_OVERHEAD_PIXELS = 8_000_000  # charged to the pixel budget while a child opens a file
# Only a child parses these formats, so their page classes use a typical size.
_PDF_PAGE_CLASS, _HEIC_PAGE_CLASS = PageClass("PDF", 1 << 22), PageClass("HEIC", 1 << 23)


class PageSource(NamedTuple):
    """An open file. Any thread may call `open_content(index, context)`.

    That context manager yields the page, upright and in mode L or RGB, and reserves its pixels in
    the pixel budget. So the page must not be used after the block.
    """

    page_count: int
    open_content: Callable[[int, RequestContext], AbstractContextManager[PageContent]]

    @contextmanager
    def open_page(self, index: int, context: RequestContext) -> Iterator[Image.Image]:
        """Yield the image of a page of a file that was opened without `use_text_layer`."""
        with self.open_content(index, context) as content:
            assert isinstance(content, Image.Image)
            yield content


def start_fork_server() -> None:
    """Start the process that forks the decoder children, and wait until it has served a PDF file.

    Without this call, the first file that needs a child starts it.
    """
    from .worker import WARM_UP_MAX_PIXELS, WARM_UP_PDF

    context = RequestContext()
    with (
        open_pages(WARM_UP_PDF, WARM_UP_MAX_PIXELS, context) as source,
        source.open_page(0, context),
    ):
        pass


def load_image(
    data: bytes, max_pixels: int, context: RequestContext, *, grayscale: bool = False
) -> Image.Image:
    """Return the image of `open_image`. For commands, which have no pixel budget."""
    with open_image(data, max_pixels, context, grayscale=grayscale) as image:
        return image


@contextmanager
def open_image(
    data: bytes, max_pixels: int, context: RequestContext, *, grayscale: bool = False
) -> Iterator[Image.Image]:
    """Yield the only page of an image file, as `open_pages` decodes it. Reject a document."""
    if file_formats.is_paged_document(data):
        file_type = "PDF" if file_formats.is_pdf(data) else "multi-page TIFF"
        raise RequestError(
            f"The image is a {file_type} file; send it to /v1/document.", "invalid_image"
        )
    with (
        open_pages(data, max_pixels, context, grayscale=grayscale) as source,
        source.open_page(0, context) as image,
    ):
        yield image


@contextmanager
def open_pages(
    data: bytes,
    max_pixels: int,
    context: RequestContext,
    *,
    grayscale: bool = False,
    password: str | None = None,
    use_text_layer: bool = False,
) -> Iterator[PageSource]:
    """Open an image or document file. If `grayscale` is true, its pages' images are in mode L.

    `password` and `use_text_layer` apply to a PDF file, and are ignored for others.
    """
    with _open_file(data, max_pixels, context, grayscale, password, use_text_layer) as source:

        @contextmanager
        def open_gray_page(index: int, context: RequestContext) -> Iterator[PageContent]:
            with source.open_content(index, context) as content:
                yield convert_to_gray(content) if isinstance(content, Image.Image) else content

        yield PageSource(source.page_count, open_gray_page) if grayscale else source


@contextmanager
def _open_file(
    data: bytes,
    max_pixels: int,
    context: RequestContext,
    grayscale: bool,
    password: str | None,
    use_text_layer: bool,
) -> Iterator[PageSource]:
    """Open a file in this process or in a child. If `grayscale` is true, it may discard color."""
    if file_formats.is_pdf(data):
        page_class = _PDF_PAGE_CLASS
    elif file_formats.may_be_heic(data):
        page_class = _HEIC_PAGE_CLASS
    else:
        with _translate_decoder_errors(context):
            image = images.read_header(_InterruptibleFile(data, context))
            page_class = PageClass.from_header(image.format or "", image.width * image.height)
            is_in_process = False
            if file_formats.find_page_frames(_InterruptibleFile(data, context)) == [0]:
                images.check_pixel_count(image, max_pixels)
                is_in_process = _can_decode_in_process(image)

        @contextmanager
        def decode_page(_index: int, context: RequestContext) -> Iterator[PageContent]:
            with context.reserve_pixels(page_class, images.count_pixels(image, max_pixels)):
                with _translate_decoder_errors(context):
                    if grayscale:
                        images.request_grayscale(image, _InterruptibleFile(data, context))
                    decoded_image = images.decode_and_close(image)
                yield decoded_image

        if is_in_process:
            yield PageSource(1, decode_page)
            return
    from .worker_client import WorkerClient  # a command that reads small images never imports it

    with ExitStack() as stack:
        with context.reserve_pixels(page_class, _CHILD_OVERHEAD_PIXELS, is_page=False):
            client = stack.enter_context(
                WorkerClient.open_file(data, max_pixels, password, page_class, context)
            )
        use_text_layer &= page_class is _PDF_PAGE_CLASS
        yield PageSource(
            client.page_count, partial(client.open_content, use_text_layer=use_text_layer)
        )


def estimate_page_count(data: bytes, context: RequestContext) -> int:
    """Estimate the page count without a child process, so that admission can precede its start."""
    if file_formats.is_pdf(data):
        return pdf_scanner.estimate_page_count(data)
    with _translate_decoder_errors(context):
        return len(file_formats.find_page_frames(_InterruptibleFile(data, context)))


@contextmanager
def name_page_in_errors(number: int, page_count: int) -> Iterator[None]:
    """Prefix the page's `number` to a `RequestError`'s message, if the file has other pages."""
    try:
        yield
    except RequestError as error:
        if page_count > 1:
            error.args = (f"Page {number}: {error}",)
        raise


def _can_decode_in_process(image: Image.Image) -> bool:
    if image.width * image.height <= _MAX_UNINTERRUPTIBLE_PIXELS:
        return True
    is_opaque_8_bit = image.mode in ("1", "L", "P", "RGB") and not image.has_transparency_data
    return is_opaque_8_bit and image.format in _INCREMENTAL_FORMATS


@contextmanager
def _translate_decoder_errors(context: RequestContext) -> Iterator[None]:
    try:
        with images.translate_decoder_errors():
            yield
    finally:
        context.interrupt.check()  # an interrupted decoder fails as it does on a damaged file


class _InterruptibleFile(io.BytesIO):
    def __init__(self, data: bytes, context: RequestContext) -> None:
        super().__init__(data)
        self._check_interrupt = context.interrupt.check

    def read(self, size: int | None = -1, /) -> bytes:
        self._check_interrupt()
        return super().read(size)
