"""A run of `ctcd read`: files are processed in parallel, and written in order."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import KW_ONLY, dataclass
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

from ctc_core.results import Reading

from ..document.results import Page, PictureReading
from ..errors import RequestError
from ..exporters.writer import ResultWriter, SourceFile
from ..runtime.context import RequestContext
from ..service.documents import FailedPage, PageResult
from ..service.options import DOCUMENT
from ..service.service import Service
from .common import local_service
from .common.input_files import InputOptions
from .common.terminal import print_warning

_MAX_PREFETCHED_PAGES = 32  # of each file that waits for the output of those before it


class _OpenDocument(NamedTuple):
    source: SourceFile
    results: Iterator[PageResult]


@dataclass
class ReadRun:
    service: Service
    input_options: InputOptions
    writer: ResultWriter
    progress_bar: Any
    _: KW_ONLY
    as_document: bool
    continue_on_error: bool
    has_failed: bool = False
    _written_file_count: int = 0

    def process_files(self, paths: Sequence[Path]) -> None:
        results = local_service.map_in_parallel(self.service, self._start_file, enumerate(paths))
        with closing(results):
            for file_name, result in zip(map(str, paths), results, strict=True):
                if isinstance(result, _OpenDocument):
                    pages = self._iter_pages(*result)
                    write = partial(self.writer.write_document, result.source, pages)
                    if error := local_service.capture_request_error(write):
                        self._write_error(file_name, error)
                elif isinstance(result, RequestError):
                    self._write_error(file_name, result)
                else:
                    self._write_reading(file_name, result)
                self._written_file_count += 1

    def _start_file(
        self, entry: tuple[int, Path], context: RequestContext
    ) -> Reading | _OpenDocument:
        """Return a file's result. Of a document, read only until its turn to be written comes."""
        index, path = entry
        data = local_service.read_input(path)
        operation, options = self.input_options.select_operation(
            path, data, as_document=self.as_document
        )
        if operation is not DOCUMENT:
            reading: Reading = self.service.run(operation, data, options, context)
            return reading
        assert isinstance(data, bytes)
        results = self.service.iter_pages(
            data, options, context, continue_on_error=self.continue_on_error
        )
        prefetched: list[PageResult] = []
        while (
            index > self._written_file_count
            and len(prefetched) < _MAX_PREFETCHED_PAGES
            and (result := next(results, None))
        ):
            prefetched.append(result)
        max_pixels = self.service.settings.max_pixels
        source = SourceFile(str(path), data, context, max_pixels, options.password, options.region)
        return _OpenDocument(source, chain(prefetched, results))

    def _iter_pages(self, source: SourceFile, results: Iterator[PageResult]) -> Iterator[Page]:
        """Yield the completed pages, and report the progress and the failures."""
        file_name, matched_values, unread_count = source.name, set[bool | None](), 0
        for page, page_count in results:
            source.context.pop_observations()  # a command has no metrics
            self.progress_bar.clear()
            if isinstance(page, FailedPage):
                self._report_failure(file_name, str(page.error))
                self.writer.write_page_error(file_name, *page)
            else:
                matched_values.update(line.matched for line in page.lines)
                unread_count += len(page.unread)
                yield page
            self.progress_bar.update(1 / page_count)
        self.progress_bar.clear()
        if matched_values == {False}:
            self._report_failure(file_name, "No match on any line.")
        _report_unread_regions(file_name, unread_count)

    def _write_reading(self, file_name: str, reading: Reading) -> None:
        self.progress_bar.clear()
        if reading.matched is False:
            self._report_failure(file_name, f"No match. {reading.reason}")
        if isinstance(reading, PictureReading):
            _report_unread_regions(file_name, len(reading.unread or ()))
        self.writer.write_reading(file_name, reading)
        self.progress_bar.update(1)

    def _write_error(self, file_name: str, error: RequestError) -> None:
        self.progress_bar.clear()
        self._report_failure(file_name, str(error))
        self.writer.write_error(file_name, error)
        self.progress_bar.update(max(self._written_file_count + 1 - self.progress_bar.n, 0))

    def _report_failure(self, file_name: str, message: str) -> None:
        self.has_failed = True
        print_warning(f"{file_name}: {message}")


def _report_unread_regions(file_name: str, region_count: int) -> None:
    if region_count:
        print_warning(
            f"{file_name}: Regions with unread text: {region_count}; --json has their corners."
        )
