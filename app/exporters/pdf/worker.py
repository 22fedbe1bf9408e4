"""The child process that builds one searchable PDF file, on behalf of `client`.

The server process imports this module too, and must load neither qpdf nor PDFium.
"""

import importlib
from multiprocessing.connection import Connection
from typing import Protocol

from PIL import Image

from ...document.results import Page
from ...errors import RequestError
from ...sources import file_formats, images
from ...sources.worker import limit_memory
from .job import ExportJob


class _Builder(Protocol):
    page_count: int

    def add_page(self, page: Page) -> None: ...

    def finish(self) -> bytes: ...


def preload_builders() -> None:
    """Load the libraries, for all children to inherit."""
    Image.init()
    for name in (".image_builder", ".pdf_builder"):
        importlib.import_module(name, __package__)


def serve_file(connection: Connection) -> None:
    """Answer an `ExportJob` with the page count, each `Page` with None, and None with the file.

    A `RequestError` is sent in place of an answer, and ends the process.
    """
    job: ExportJob = connection.recv()
    limit_memory(job.max_pixels)
    try:
        with images.translate_decoder_errors():
            builder = create_builder(job)
            connection.send(builder.page_count)
            while page := connection.recv():
                builder.add_page(page)
                connection.send(None)
            connection.send(builder.finish())
    except RequestError as error:
        connection.send(error)


def create_builder(job: ExportJob) -> _Builder:
    from .image_builder import ImageBuilder
    from .pdf_builder import PdfBuilder

    return PdfBuilder(job) if file_formats.is_pdf(job.data) else ImageBuilder(job)
