"""The child process that decodes one file, on behalf of `worker_client`."""

import contextlib
import io
from collections.abc import Callable, Iterator
from functools import cache, partial
from multiprocessing.connection import Connection
from typing import Protocol

from PIL import Image

from ..errors import RequestError
from . import file_formats, images

# One line of text in a font that is not embedded. PDFium rebuilds the cross-reference table.
WARM_UP_PDF = b"""%PDF-1.4
1 0 obj <</Type/Catalog/Pages 2 0 R>> endobj
2 0 obj <</Type/Pages/Count 1/Kids[3 0 R]/MediaBox[0 0 20 20]>> endobj
3 0 obj <</Type/Page/Parent 2 0 R/Resources<</Font<</F 4 0 R>>>>/Contents 5 0 R>> endobj
4 0 obj <</Type/Font/Subtype/Type1/BaseFont/Helvetica>> endobj
5 0 obj <</Length 20>> stream
BT /F 9 Tf (a) Tj ET
endstream endobj
trailer <</Root 1 0 R>>
"""
WARM_UP_MAX_PIXELS = 10_000

_INFO_KEYS = ("dpi", "rendered_dpi", "text_layer")
_STRIP_PIXELS = 1 << 19
_MEMORY_LIMIT_BYTES_PER_PIXEL, _MEMORY_LIMIT_BASE_BYTES = 48, 1 << 30


class _PageReader(Protocol):
    def count_pages(self) -> int: ...

    def count_pixels(self, index: int) -> int:
        """Return the number of pixels that `render_page` will decode, from headers alone."""

    def render_page(self, index: int) -> Image.Image: ...


class _ImageReader:
    def __init__(self, image: Image.Image, page_frames: list[int], max_pixels: int) -> None:
        self._image, self._page_frames, self._max_pixels = image, page_frames, max_pixels

    def count_pages(self) -> int:
        return len(self._page_frames)

    def count_pixels(self, index: int) -> int:
        self._seek_page(index)
        return images.count_pixels(self._image, self._max_pixels)

    def render_page(self, index: int) -> Image.Image:
        self._seek_page(index)
        decode = images.decode_and_close if self.count_pages() == 1 else images.decode_image
        return decode(self._image)

    def _seek_page(self, index: int) -> None:
        self._image.seek(self._page_frames[index])
        images.check_pixel_count(self._image, self._max_pixels)


def preload_decoders() -> None:
    """Load Pillow's plugins, PDFium and its list of system fonts, for all children to inherit.

    libheif is excluded: only a child that decodes a HEIC file loads it.
    """
    from .pdf import PdfReader

    Image.init()
    reader = PdfReader(WARM_UP_PDF, WARM_UP_MAX_PIXELS)
    reader.render_page(0)
    reader.read_text_layer(0)


def serve_file(connection: Connection) -> None:
    """Receive (max_pixels, password) and a file, then serve calls to its reader until killed."""
    (max_pixels, password), data = connection.recv(), connection.recv_bytes()
    limit_memory(max_pixels)
    get_reader = cache(partial(_open_reader, data, max_pixels, password))
    while True:
        _serve_call(connection, get_reader)


def iter_strip_boxes(size: tuple[int, int]) -> Iterator[tuple[int, int, int, int]]:
    """Yield the boxes of full-width strips that cover an image of `size` (width, height).

    Images are transferred in strips, so that no copy is large or holds the GIL for long.
    """
    width, height = size
    row_count = max(_STRIP_PIXELS // width, 1)
    return ((0, top, width, min(top + row_count, height)) for top in range(0, height, row_count))


def _serve_call(connection: Connection, get_reader: Callable[[], _PageReader]) -> None:
    """Receive (method name, arguments), and send the result or the `RequestError`.

    An image is sent as (mode, size, info), followed by the raw bytes of each strip.
    """
    method_name, arguments = connection.recv()
    try:
        with images.translate_decoder_errors():
            result = getattr(get_reader(), method_name)(*arguments)
    except RequestError as error:
        result = error
    if not isinstance(result, Image.Image):
        connection.send(result)
        return
    info = {key: result.info[key] for key in _INFO_KEYS if key in result.info}
    connection.send((result.mode, result.size, info))
    for box in iter_strip_boxes(result.size):
        connection.send_bytes(result.crop(box).tobytes())


def _open_reader(data: bytes, max_pixels: int, password: str | None) -> _PageReader:
    # The server process imports this module too, and must load neither PDFium nor libheif.
    if file_formats.is_pdf(data):
        from .pdf import PdfReader

        return PdfReader(data, max_pixels, password)
    return _ImageReader(*open_image_file(data), max_pixels)


def open_image_file(data: bytes) -> tuple[Image.Image, list[int]]:
    """Return the image without its pixels decoded, and the frame index of each page."""
    if file_formats.may_be_heic(data):
        from . import heif

        return heif.read_header(io.BytesIO(data)), [0]
    return images.read_header(io.BytesIO(data)), file_formats.find_page_frames(io.BytesIO(data))


def limit_memory(max_pixels: int) -> None:
    """Limit this process's data segment. A small PDF file's streams can inflate to any size."""
    max_bytes = _MEMORY_LIMIT_BYTES_PER_PIXEL * max_pixels + _MEMORY_LIMIT_BASE_BYTES
    with contextlib.suppress(ImportError, OverflowError, ValueError, OSError):
        import resource  # not available on Windows

        resource.setrlimit(resource.RLIMIT_DATA, (max_bytes, max_bytes))
