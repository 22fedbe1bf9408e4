"""Stream scanned PDF files of 50 and 500 pages from a server with default settings, and report the
time and the peak memory. Each file gets a new server."""

import argparse
import io
import json
import time

import pypdfium2 as pdfium

from benchmarks.harness import DEFAULT_MODEL_FLAGS
from benchmarks.operations.process_memory import sample_tree_memory
from benchmarks.timing import print_table
from tests.samples import generate_sentences, render_page
from tests.servers import start_server

_DISTINCT_PAGE_COUNT, _LINE_COUNT = 10, 40
_HEADERS = {"content-type": "application/pdf", "accept": "application/x-ndjson"}


def build_scan(page_count: int) -> tuple[bytes, list[list[str]]]:
    """Return a file of bilevel A4 pages at 200 dpi, and the lines of its distinct pages."""
    texts = [generate_sentences(_LINE_COUNT, 10, seed) for seed in range(_DISTINCT_PAGE_COUNT)]
    images = [render_page((1654, 2339), (120, 120, lines), font_size=28) for lines in texts]
    first, *others = (image.point(lambda level: 255 * (level > 128), "1") for image in images)
    first.save(pages := io.BytesIO(), "PDF", save_all=True, append_images=others, resolution=200)
    document, output = pdfium.PdfDocument.new(), io.BytesIO()
    for _ in range(page_count // _DISTINCT_PAGE_COUNT):
        document.import_pages(pdfium.PdfDocument(pages.getvalue()))
    document.save(output)
    return output.getvalue(), texts


def measure_stream(page_count: int) -> tuple[str, ...]:
    (file, texts), exact_count, first_page_seconds = build_scan(page_count), 0, 0.0
    with (
        start_server(*DEFAULT_MODEL_FLAGS) as server,
        sample_tree_memory(server.process.pid) as samples,
    ):
        start_time = time.perf_counter()
        with server.stream("POST", "/v1/document", content=file, headers=_HEADERS) as response:
            for page in map(json.loads, response.raise_for_status().iter_lines()):
                first_page_seconds = first_page_seconds or time.perf_counter() - start_time
                if "text" in page:
                    expected = texts[(page["number"] - 1) % _DISTINCT_PAGE_COUNT]
                    exact_count += page["text"].splitlines() == expected
        seconds = time.perf_counter() - start_time
    if page != {"complete": True, "page_count": page_count, "failed_pages": []}:
        raise RuntimeError(f"The stream ended with {page}.")
    figures = len(file) / 1e6, first_page_seconds, seconds
    return str(page_count), *(f"{x:.1f}" for x in figures), f"{max(samples):.0f}", str(exact_count)


if __name__ == "__main__":
    argparse.ArgumentParser(
        prog="python -m benchmarks.long_documents", description=__doc__
    ).parse_args()
    header = "Pages", "File, MB", "First page, s", "All pages, s", "Peak, MB", "Exact pages"
    print_table("Streams", header, map(measure_stream, (50, 500)))
