"""The `pdf` format: the input file, with the recognized text as an invisible layer.

`client` sends each page's result to a child process, `worker`, which alone parses the file. There
`pdf_builder` adds text to a PDF file's pages, and `image_builder` makes pages of an image file.
"""

from collections.abc import Iterable
from contextlib import closing

from ...document.results import Page
from ..writer import ResultWriter, SourceFile

MEDIA_TYPE = "application/pdf"


class PdfWriter(ResultWriter):
    """Writes one file. After Ctrl-C it has all pages, and text on those that were completed."""

    def write_document(self, source: SourceFile, pages: Iterable[Page]) -> None:
        from .client import BuilderClient  # imports NumPy

        with closing(BuilderClient(source)) as client:
            try:
                for page in pages:
                    client.add_page(page)
            except KeyboardInterrupt:
                if client.can_finish:
                    self.stream.write_bytes(client.finish())
                raise
            self.stream.write_bytes(client.finish())
