"""The registry of output formats, by `ctcd read --format` name and by HTTP media type.

To add a format, write its `ResultWriter`, and list it in `OUTPUT_FORMATS`.
`ctcd --help` imports this module, so a format imports NumPy and other large packages lazily.
"""

from collections.abc import Callable
from dataclasses import dataclass

from ..document.results import Document
from . import hocr, json_lines, markdown, pdf, plain_text
from .writer import ResultWriter


@dataclass(frozen=True, kw_only=True)
class OutputFormat:
    name: str
    """The value of `--format`."""
    media_types: tuple[str, ...]
    """The `Accept` values that select the format. The first is the canonical one."""
    charset: str | None = None
    """The `charset` parameter of the `Content-Type` header, if the media type takes one."""
    serialize_document: Callable[[Document], bytes] | None = None
    """Returns the HTTP response body for a document, if that differs from the writer's output."""
    writer_class: type[ResultWriter]
    """Writes the results of several files to one stream."""
    requires_pages: bool = False
    """The format represents only a `Document`, so it cannot hold the result for a matrix."""
    includes_details: bool = True
    """False if an image gives the same output as a `Document` and as a single text."""
    streams_pages: bool = True
    """Each page is written alone, so a command continues after a page that fails."""
    is_binary: bool = False
    """The output is one file for one input, and must not be written to a terminal."""

    def format_content_type(self, media_type: str) -> str:
        """Return the `Content-Type` value for `media_type`, which is one of `media_types`."""
        return f"{media_type}; charset={self.charset}" if self.charset else media_type


JSON = OutputFormat(
    name="json",
    media_types=("application/json",),
    serialize_document=json_lines.serialize_result,
    writer_class=json_lines.JsonLinesWriter,
    streams_pages=False,
)
NDJSON = OutputFormat(
    name="ndjson",
    media_types=("application/x-ndjson",),
    writer_class=json_lines.PageLinesWriter,
    requires_pages=True,
)
TEXT = OutputFormat(
    name="text",
    media_types=("text/plain",),
    charset="utf-8",
    serialize_document=plain_text.serialize_document,
    writer_class=plain_text.TextWriter,
    includes_details=False,
)
HOCR = OutputFormat(
    name="hocr",
    media_types=(hocr.MEDIA_TYPE, "text/html", "application/xhtml+xml"),
    charset="utf-8",
    writer_class=hocr.HocrWriter,
    requires_pages=True,
)
MARKDOWN = OutputFormat(
    name="markdown",
    media_types=(markdown.MEDIA_TYPE,),
    charset="utf-8",
    writer_class=markdown.MarkdownWriter,
    requires_pages=True,
)
PDF = OutputFormat(
    name="pdf",
    media_types=(pdf.MEDIA_TYPE,),
    writer_class=pdf.PdfWriter,
    requires_pages=True,
    streams_pages=False,
    is_binary=True,
)

# JSON comes first, because it is the default over HTTP.
OUTPUT_FORMATS = (JSON, NDJSON, TEXT, HOCR, MARKDOWN, PDF)
FORMATS_BY_NAME = {output_format.name: output_format for output_format in OUTPUT_FORMATS}
FORMATS_BY_MEDIA_TYPE = {
    media_type: output_format
    for output_format in OUTPUT_FORMATS
    for media_type in output_format.media_types
}
