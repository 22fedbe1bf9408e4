"""Measure the character errors and the CPU time of PDF files that are read with their text layer.
The time includes the decoder's child processes."""

import argparse
import statistics
import time
from collections.abc import Iterator
from pathlib import Path

import psutil

from app.document.results import Document
from benchmarks.metrics import collapse_whitespace, score_texts
from benchmarks.models import get_default_service
from benchmarks.timing import print_table
from tests.samples import build_pdf, generate_sentences

_PLAIN_PAGE_COUNT, _PLAIN_LINE_COUNT, _PLAIN_WORD_COUNT = 60, 45, 11
_A4_POINTS = (595, 842)
_REAPING_SECONDS = 0.02  # a child's time counts once the fork server has waited for it


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.text_layer", description=__doc__)
    parser.add_argument("data", type=Path, help="the data directory, with documents/ and dp-bench/")
    parser.add_argument("--text-layer", choices=("auto", "ignore"), default="auto")
    arguments = parser.parse_args()
    read_document(build_plain_pdf(1), "ignore")  # loads the kernels and starts the fork server
    read_document(build_plain_pdf(1), arguments.text_layer)
    header = "File", "Character errors", "Lines from the layer", "CPU ms"
    print_table("Visible text", header, measure_errors(arguments.data, arguments.text_layer))
    header = "Input", "Pages", "CPU ms a page", "Median of the files"
    print_table("CPU time", header, measure_times(arguments.data, arguments.text_layer))


def measure_errors(data_directory: Path, text_layer: str) -> Iterator[tuple[object, ...]]:
    for label_path in sorted(data_directory.glob("documents/*.gt.txt")):
        path = label_path.with_suffix("").with_suffix(".pdf")
        document, seconds = read_document(path.read_bytes(), text_layer)
        scores = score_texts([document.text], [label_path.read_text()], collapse_whitespace)
        sources = [line.source for page in document.pages for line in page.lines]
        layer_lines = f"{sources.count('pdf')} of {len(sources)}"
        yield path.stem, f"{scores.character_error_rate:.2%}", layer_lines, f"{1000 * seconds:.0f}"


def measure_times(data_directory: Path, text_layer: str) -> Iterator[tuple[object, ...]]:
    inputs = {
        f"plain text, {_PLAIN_LINE_COUNT} lines a page": [build_plain_pdf(_PLAIN_PAGE_COUNT)],
        "dp-bench": [path.read_bytes() for path in sorted(data_directory.glob("dp-bench/*.pdf"))],
    }
    for name, files in inputs.items():
        results = [read_document(data, text_layer) for data in files]
        page_count = sum(len(document.pages) for document, _ in results)
        mean = sum(seconds for _, seconds in results) / page_count
        median = statistics.median(seconds / len(document.pages) for document, seconds in results)
        yield name, page_count, f"{1000 * mean:.0f}", f"{1000 * median:.0f}"


def build_plain_pdf(page_count: int) -> bytes:
    pages = (
        generate_sentences(_PLAIN_LINE_COUNT, _PLAIN_WORD_COUNT, seed) for seed in range(page_count)
    )
    return build_pdf(*pages, size=_A4_POINTS)


def read_document(data: bytes, text_layer: str) -> tuple[Document, float]:
    """Return the result of the default models, and its CPU seconds."""
    service, fork_servers = get_default_service(), psutil.Process().children()

    def get_cpu_seconds() -> float:
        return time.process_time() + sum(sum(server.cpu_times()[:4]) for server in fork_servers)

    start_seconds = get_cpu_seconds()
    document = service.document(data, text_layer=text_layer)
    time.sleep(_REAPING_SECONDS)
    return document, get_cpu_seconds() - start_seconds


if __name__ == "__main__":
    main()
