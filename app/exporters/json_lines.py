"""The `json` and `ndjson` formats. A run writes one line for each file, or for each page."""

import json
from collections.abc import Iterable, Mapping

import orjson

from ctc_core.results import Reading

from ..document.results import Document, Page
from ..errors import RequestError
from .writer import ResultWriter, collect_pages


def serialize_result(result: Reading | Document | Page) -> bytes:
    from .json_output import serialize_json  # imports NumPy

    return serialize_json(result)


class JsonLinesWriter(ResultWriter):
    """Writes the HTTP API's response or error object for each file, with a `file` field added."""

    def write_reading(self, file_name: str, reading: Reading) -> None:
        self._write_result(file_name, reading)

    def write_pages(self, file_name: str, pages: Iterable[Page]) -> None:
        self._write_result(file_name, collect_pages(pages))

    def write_error(self, file_name: str, error: RequestError) -> None:
        self._write_line(file_name, _build_error_object(error))

    def _write_result(self, file_name: str, result: Reading | Document | Page) -> None:
        self._write_line(file_name, orjson.loads(serialize_result(result)))

    def _write_line(self, file_name: str, fields: Mapping[str, object]) -> None:
        # Unlike orjson, `json` accepts the lone surrogates of an undecodable file name.
        line = json.dumps({"file": file_name, **fields}, ensure_ascii=False, allow_nan=False)
        self.stream.write_text(line + "\n")


class PageLinesWriter(JsonLinesWriter):
    """Writes the lines of the HTTP API's page stream for each file, with a `file` field added."""

    _failed_numbers: list[int]

    def write_pages(self, file_name: str, pages: Iterable[Page]) -> None:
        self._failed_numbers, written_count = [], 0
        for page in pages:
            self._write_result(file_name, page)
            written_count += 1
        summary = build_stream_summary(
            written_count + len(self._failed_numbers), self._failed_numbers
        )
        self._write_line(file_name, summary)

    def write_page_error(self, file_name: str, page_number: int, error: RequestError) -> None:
        self._failed_numbers.append(page_number)
        self._write_line(file_name, {"number": page_number, "error": _build_error_object(error)})


def build_stream_summary(page_count: int, failed_numbers: list[int]) -> dict[str, object]:
    """Return the last line of a page stream. `page_count` includes the failed pages."""
    return {"complete": True, "page_count": page_count, "failed_pages": failed_numbers}


def _build_error_object(error: RequestError) -> dict[str, str]:
    return {"detail": str(error), "code": error.code}
