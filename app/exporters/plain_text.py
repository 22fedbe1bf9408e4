"""The `text` format: the recognized lines, then one row for each further requested result."""

from collections.abc import Iterable, Iterator

from ctc_core.results import DecodedText, Hit, Reading

from ..document.results import Document, Page, PictureReading
from .writer import ResultWriter

type _Rows = Iterator[list[str]]


def serialize_document(document: Document) -> bytes:
    return f"{document.text}\n".encode()


class TextWriter(ResultWriter):
    def write_reading(self, file_name: str, reading: Reading) -> None:
        self._write_rows(file_name, _iter_reading_rows(reading))

    def write_pages(self, file_name: str, pages: Iterable[Page]) -> None:
        self._write_rows(file_name, _iter_document_rows(pages))

    def _write_rows(self, file_name: str, rows: _Rows) -> None:
        prefix = [file_name] if self.show_file_names else []
        for cells in rows:
            self.stream.write_row(prefix + cells)


def _iter_document_rows(pages: Iterable[Page]) -> _Rows:
    """Yield the pages' lines, with an empty row between pages, and then the hits of all pages."""
    hit_rows: list[list[str]] = []
    for index, page in enumerate(pages):
        yield from _iter_line_rows(f"\n{page.text}" if index else page.text)
        hit_rows += _iter_hit_rows(page.found)
    yield from hit_rows


def _iter_reading_rows(reading: Reading) -> _Rows:
    """Yield the text, then the groups, hits, hypotheses, candidates and label that are present."""
    if reading.matched is False:
        yield ["", "no match"]
    elif isinstance(reading, PictureReading):
        yield from _iter_line_rows(_format_text(reading))
    else:
        yield [_format_text(reading)]
    for name, group in (reading.groups or {}).items():
        yield [f"  group {name}", (group and group.text) or ""]
    yield from _iter_hit_rows(reading.found)
    if len(reading.hypotheses) > 1:
        for hypothesis in reading.hypotheses:
            yield [f"  score {hypothesis.score:.4f}", _format_text(hypothesis)]
    for candidate in reading.candidates or ():
        yield [f"  confidence {candidate.confidence:.4g}", candidate.text]
    if label := reading.label:
        loss = "-" if label.loss is None else f"{label.loss:.4f}"
        yield [f"  loss {loss}", _format_text(label)]


def _iter_line_rows(text: str) -> _Rows:
    return ([line] for line in text.split("\n"))


def _iter_hit_rows(hits_by_name: dict[str, list[Hit]] | None) -> _Rows:
    for name, hits in (hits_by_name or {}).items():
        yield from ([f"  {name} {hit.confidence:.4g}", hit.text or ""] for hit in hits)


def _format_text(decoded: DecodedText) -> str:
    """Return the text, or the token ids if there is no alphabet."""
    return decoded.text or " ".join(map(str, decoded.token_ids))
