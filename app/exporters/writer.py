"""The interface through which a format streams the results of several files."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, NamedTuple, Protocol, Self

from ctc_core.results import Reading

from ..document.results import Document, Page
from ..errors import RequestError

if TYPE_CHECKING:
    from ..runtime.context import RequestContext


class OutputStream(Protocol):
    """The destination of a `ResultWriter`. It escapes control characters in text, if it must."""

    def write_text(self, text: str) -> None:
        """Write `text`, whose line feeds are part of the format."""

    def write_row(self, cells: Sequence[str]) -> None:
        """Write `cells` as one tab-separated line."""

    def write_bytes(self, data: bytes) -> None:
        """Write the output of a binary format unchanged."""


class SourceFile(NamedTuple):
    """The file from which pages are being read, with the request's options and limits."""

    name: str
    data: bytes
    context: RequestContext
    max_pixels: int
    password: str | None = None
    region: Sequence[float | Sequence[float]] | None = None
    max_reply_bytes: int | None = None


class ResultWriter:
    """Writes each file's result, and each page of a document, as soon as it is available.

    A writer is a context manager. It writes the footer on any exit, so that an interrupted run
    leaves valid output. `show_file_names` applies to formats in which file names are optional.
    """

    def __init__(self, stream: OutputStream, *, show_file_names: bool = False) -> None:
        self.stream, self.show_file_names = stream, show_file_names

    def __enter__(self) -> Self:
        self.write_header()
        return self

    def __exit__(self, *_: object) -> None:
        self.write_footer()

    def write_reading(self, file_name: str, reading: Reading) -> None:
        """Write the result for a matrix, or for an image as one text."""
        raise NotImplementedError  # the format must be registered with `requires_pages`

    def write_document(self, source: SourceFile, pages: Iterable[Page]) -> None:
        """Write one file's `pages`, which are recognized while they are iterated.

        A format that embeds the file overrides this method, and any other `write_pages`.
        """
        self.write_pages(source.name, pages)

    def write_pages(self, file_name: str, pages: Iterable[Page]) -> None:
        raise NotImplementedError

    def write_header(self) -> None:
        """Write what precedes the first result. The default writes nothing."""

    def write_footer(self) -> None:
        """Write what follows the last result. The default writes nothing."""

    def write_error(self, file_name: str, error: RequestError) -> None:
        """Record that a file failed. The default writes nothing."""

    def write_page_error(self, file_name: str, page_number: int, error: RequestError) -> None:
        """Record, during `write_pages`, that a page failed. The default writes nothing."""


def collect_pages(pages: Iterable[Page]) -> Document:
    page_list = list(pages)
    return Document("\n\n".join(page.text for page in page_list), page_list)
