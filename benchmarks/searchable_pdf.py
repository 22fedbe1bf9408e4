"""Compare `ctcd read --format pdf` with OCRmyPDF and Tesseract, on scanned PDF files.

Both commands use all cores, and their times include startup. Errors are counted in the text that
PDFium and poppler extract from the output. This requires `ocrmypdf`, `tesseract` and `pdftotext`.
"""

import argparse
import io
import os
import subprocess
import tempfile
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from time import perf_counter

import pikepdf
import pypdfium2 as pdfium
from PIL import Image

from benchmarks.labels import list_receipt_pages, load_receipt_text
from benchmarks.metrics import collapse_whitespace, compute_word_f1, score_texts
from benchmarks.timing import print_table
from tests.servers import CTCD_COMMAND, PPOCR_DETECTOR, PPOCR_RECOGNIZER

type Converter = Callable[[Path], bytes]

_SCAN_NAMES = ("8087_054.tif", "eurotext.tif", "phototest.tif")
_RENDERED_NAMES = ("columns2.png", "columns3.png", "skewed.png", "sparse.png", "table.png")
_DPI, _JPEG_QUALITY = 300, 90
# OCRmyPDF's fastest settings: neither PDF/A conversion nor optimization, as ctcd has neither.
_OCRMYPDF_FLAGS = ("--quiet", "--output-type", "pdf", "--optimize", "0")


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks.searchable_pdf", description=__doc__
    )
    parser.add_argument("data", type=Path, help="the data directory, with pages/")
    parser.add_argument("--ocrmypdf", default="ocrmypdf", help="the command. Default: %(default)s")
    parser.add_argument("--copies", type=int, default=3, help="of each page. Default: %(default)s")
    parser.add_argument("--receipts", type=int, default=40, help="Default: %(default)s")
    arguments = parser.parse_args()
    converters: dict[str, Converter] = {
        "ctcd": _run_ctcd,
        "OCRmyPDF": partial(_run_ocrmypdf, arguments.ocrmypdf),
    }
    pages = [arguments.data / "pages" / "scans" / name for name in _SCAN_NAMES]
    pages += [arguments.data / "pages" / "made" / name for name in _RENDERED_NAMES]
    pages *= arguments.copies
    receipts = list_receipt_pages(arguments.data)[: arguments.receipts]
    header = "System", "Pages per second", "Output / input", "Word F1, PDFium", "Word F1, poppler"
    header += "Character errors, PDFium", "Character errors, poppler"
    for title, paths, labels in (
        ("Pages", pages, [path.with_suffix(".gt.txt").read_text() for path in pages]),
        ("Receipts", receipts, list(map(load_receipt_text, receipts))),
    ):
        print_table(f"{title}: {len(paths)}", header, _compare(converters, paths, labels))


def _run_ctcd(path: Path) -> bytes:
    models = {"CTCD_MODEL": f"{PPOCR_RECOGNIZER},builtin", "CTCD_DETECTOR": str(PPOCR_DETECTOR)}
    command = [*CTCD_COMMAND, "read", str(path), "--format", "pdf"]
    return subprocess.check_output(command, env=os.environ | models)


def _run_ocrmypdf(program: str, path: Path) -> bytes:
    # It runs one Tesseract process on each core, and their own threads would only compete.
    environment = os.environ | {"OMP_THREAD_LIMIT": "1"}
    return subprocess.check_output([program, *_OCRMYPDF_FLAGS, str(path), "-"], env=environment)


def _compare(
    converters: dict[str, Converter], image_paths: Sequence[Path], labels: Sequence[str]
) -> Iterator[tuple[str, ...]]:
    with tempfile.TemporaryDirectory() as directory:
        scan_path, warm_up_path = Path(directory, "scan.pdf"), Path(directory, "warm-up.pdf")
        _save_scan(scan_path, image_paths)
        _save_scan(warm_up_path, image_paths[-1:])
        for name, convert in converters.items():
            convert(warm_up_path)  # compiles kernels and fills caches
            start_time = perf_counter()
            output = convert(scan_path)
            seconds = perf_counter() - start_time
            extractions = _extract_with_pdfium(output), _extract_with_poppler(output)
            scores = [score_texts(texts, labels, _normalize_text) for texts in extractions]
            yield (
                name,
                f"{len(labels) / seconds:.2f}",
                f"{len(output) / scan_path.stat().st_size:.2f}",
                *(f"{compute_word_f1(texts, labels):.3f}" for texts in extractions),
                *(f"{score.character_error_rate:.1%}" for score in scores),
            )


def _normalize_text(text: str) -> str:
    return collapse_whitespace(text).upper()  # the receipts' labels are in upper case


def _save_scan(path: Path, image_paths: Sequence[Path]) -> None:
    """Save the images as a scanner does: bilevel ones with CCITT, and others as JPEG."""
    with pikepdf.new() as scan:
        for image_path in image_paths:
            with Image.open(image_path) as image:
                options = {} if image.mode == "1" else {"quality": _JPEG_QUALITY}
                image.save(page := io.BytesIO(), "PDF", resolution=_DPI, **options)
            scan.pages.extend(pikepdf.open(page).pages)
        scan.save(path)


def _extract_with_pdfium(data: bytes) -> list[str]:
    pages = (page.get_textpage().get_text_range() for page in pdfium.PdfDocument(data))
    return [text.replace("\ufffe", "-\n") for text in pages]  # its mark for a line's last hyphen


def _extract_with_poppler(data: bytes) -> list[str]:
    return subprocess.check_output(["pdftotext", "-", "-"], input=data).decode().split("\f")[:-1]


if __name__ == "__main__":
    main()
