"""The results for images and documents. JSON and OpenAPI follow from these classes."""

# ruff: noqa: RUF009 (`optional_field` makes a dataclass field)

from dataclasses import dataclass, field
from typing import Literal

from ctc_core.results import Box, Hit, MatchFields, Reading, Result, Span, optional_field

Corner = tuple[int, int]
Quad = tuple[Corner, Corner, Corner, Corner]
BlockType = Literal[
    "heading",
    "paragraph",
    "list_item",
    "table",
    "caption",
    "figure",
    "footnote",
    "page_header",
    "page_footer",
]

UNREAD_PENALTY = 0.1  # multiplies the confidence of a text that omits an unread region


@dataclass
class TextLine(MatchFields):
    """A line of prose, or a table's row. The match fields are set in a document."""

    text: str | None
    """Null where a hard guide has no match."""
    confidence: float
    """The probability of the text, on this line's frames. A tenth of it if a part is unread."""
    words: list[Span]
    quad: Quad
    """Four [x, y] corners in the upright original, clockwise from the text's own top left."""
    model: str
    source: Literal["ocr", "pdf"] = "ocr"
    """`pdf` if the text is the PDF file's own, and `ocr` if it was recognized."""


@dataclass
class PictureReading(Reading):
    """With `details` false, only the required fields and, under a hard guide, `matched`."""

    lines: list[TextLine] | None = optional_field(None)
    """In reading order. `text` joins them with line breaks."""
    unread: list[Quad] | None = optional_field(None)
    """Where text was found and none could be read. If any, `confidence` is divided by 10."""


@dataclass
class Cell(Result):
    """A cell of a table."""

    text: str
    row: int
    """The index of its first row in the table's `rows`."""
    column: int
    """The index of its first column."""
    row_span: int
    column_span: int
    box: Box
    """Left, top, right and bottom of its area in the table, in pixels of the upright original."""
    confidence: float
    """The minimum over its words, or 1 without words. A tenth of it if a part is unread."""
    words: list[tuple[int, int]]
    """For each of its words, the index in the page's `lines` and that in the line's `words`."""


@dataclass
class Block(Result):
    """A heading, a paragraph, a table or the like."""

    type: BlockType
    text: str
    """Its lines joined, with hyphenation undone. A table has a line a row, and tabs in a row."""
    box: Box
    """Left, top, right and bottom, in pixels of the upright original."""
    lines: list[int]
    """Indices in the page's `lines`."""
    level: int | None = optional_field(None)
    """For a heading, 1 to 6. For a list item, its depth, from 1."""
    marker: str | None = optional_field(None)
    """For a list item: the bullet or number with which `text` starts."""
    rows: list[list[str]] | None = optional_field(None)
    """For a table: the cell texts. A cell that spans has its text at its first position."""
    cells: list[Cell] | None = optional_field(None)
    """For a table: its cells, the empty ones included, row by row."""


@dataclass
class Page(Result):
    number: int
    """Its position in the file, from 1."""
    width: int
    height: int
    text: str
    """The lines, joined with line breaks."""
    lines: list[TextLine]
    """In reading order."""
    unread: list[Quad]
    """Where text was found and none could be read."""
    blocks: list[Block] = field(default_factory=list)
    """In reading order. Every line that has a text is in a block."""
    found: dict[str, list[Hit]] | None = optional_field(None)
    """For each name in `find`, its plausible matches in reading order."""
    dpi: float | None = optional_field(None)
    """For a PDF file: the resolution at which the page was rendered, in pixels per inch."""


@dataclass
class Document(Result):
    text: str
    """The pages' texts, with an empty line between them."""
    pages: list[Page]


@dataclass
class PageImage:
    """A rendered page, in the coordinates that its quads and boxes use."""

    png: bytes
    page_count: int
