"""The sets of lines and pages in the data directory, each with its text normalization."""

import unicodedata
from pathlib import Path
from typing import NamedTuple

from benchmarks.labels import list_receipt_pages, load_labels, load_receipt_text
from benchmarks.metrics import Normalizer, collapse_whitespace, get_normalizer

_DASHES_TO_HYPHENS = str.maketrans("–—−", "---")


class Dataset(NamedTuple):
    name: str
    has_pages: bool
    labels: dict[Path, str]
    normalize: Normalizer
    has_reading_order: bool = True


def load_datasets(data_directory: Path) -> list[Dataset]:
    def load_lines(name: str, normalize: Normalizer) -> Dataset:
        return Dataset(name, False, load_labels(data_directory / name), normalize)

    def load_pages(name: str, normalize: Normalizer) -> Dataset:
        labels = {
            path: label_path.read_text()
            for path in sorted((data_directory / name).iterdir())
            if (label_path := path.with_suffix(".gt.txt")).exists()
        }
        return Dataset(name, True, labels, normalize)

    line_sets = ("printed", "receipts", "plates", "scene")
    page_sets = ("pages/scans", "pages/made", "documents")
    receipts = {path: load_receipt_text(path) for path in list_receipt_pages(data_directory)}
    return [
        *(load_lines(name, get_normalizer(name)) for name in line_sets),
        load_lines("hard", collapse_whitespace),
        load_lines("numbers", _remove_spaces),
        Dataset("pages/receipts", True, receipts, collapse_whitespace, has_reading_order=False),
        *(load_pages(name, collapse_whitespace) for name in page_sets),
        load_pages("layouts", lambda text: _remove_spaces(text).translate(_DASHES_TO_HYPHENS)),
        load_pages("typography", _remove_spaces),
    ]


def _remove_spaces(text: str) -> str:
    return "".join(unicodedata.normalize("NFC", text).split())
