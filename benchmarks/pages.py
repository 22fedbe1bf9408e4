"""Compare page recognition over HTTP with RapidOCR and Tesseract: speed, word F1 and character
error rate. This requires the `tesseract` command (Debian: tesseract-ocr)."""

import argparse
import re
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from rapidfuzz.distance import Levenshtein
from rapidocr import RapidOCR

from benchmarks.harness import DEFAULT_MODEL_FLAGS
from benchmarks.labels import list_receipt_pages, load_labeled_images, load_receipt_text
from benchmarks.metrics import collapse_whitespace, compute_word_f1
from benchmarks.tesseract import AUTOMATIC_MODE, SINGLE_BLOCK_MODE, run_tesseract
from benchmarks.timing import BatchRecognizer, print_table, time_recognizers
from ctc_core.cores import count_usable_cores
from tests.servers import PPOCR_DETECTOR, PPOCR_RECOGNIZER, ServerClient, start_server

type Recognizer = Callable[[bytes], str]

_SERVER_FLAGS = {
    "ctcd, default models": DEFAULT_MODEL_FLAGS,
    "ctcd, PP-OCR only": ("--model", PPOCR_RECOGNIZER, "--detector", PPOCR_DETECTOR),
    "ctcd, built-in only": ("--model", "builtin"),
}
_CROP_CATEGORIES = ("rows", "turned", "tilted", "loose", "cells")  # file name prefixes in `hard`
_SECTIONS = ("receipts", "pages", "crops")
_CHUNK_PAGE_COUNT = 20


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.pages", description=__doc__)
    parser.add_argument("data", type=Path, help="the data directory, with pages/ and hard/")
    parser.add_argument(
        "sections", nargs="*", choices=_SECTIONS, metavar="SECTION", help="%(choices)s"
    )
    parser.add_argument("--systems", default="", help="a regex that selects systems by name")
    arguments = parser.parse_args()
    print_report(arguments.data, arguments.sections or _SECTIONS, arguments.systems)


def print_report(
    data_directory: Path, sections: Sequence[str] = _SECTIONS, system_pattern: str = ""
) -> None:
    """Print the tables of `sections`, for the systems whose names match `system_pattern`."""
    with ExitStack() as stack:
        servers = {
            name: stack.enter_context(start_server(*flags))
            for name, flags in _SERVER_FLAGS.items()
            if re.search(system_pattern, name)
        }
        rapidocr = load_rapidocr()

        def select_systems(route: str, tesseract_mode: int) -> dict[str, Recognizer]:
            systems: dict[str, Recognizer] = {
                **{name: partial(_post_file, server, route) for name, server in servers.items()},
                "RapidOCR": rapidocr,
                "Tesseract": partial(run_tesseract, tesseract_mode),
            }
            return {name: systems[name] for name in systems if re.search(system_pattern, name)}

        if "receipts" in sections:
            systems = select_systems("/v1/document", SINGLE_BLOCK_MODE)
            rows = _measure_receipts(data_directory, systems)
            print_table("Receipts", ("System", "Receipts per second", "Word F1"), rows)
        if "pages" in sections:
            systems = select_systems("/v1/document", AUTOMATIC_MODE)
            rows = _measure_character_error_rates(data_directory, systems)
            print_table("Character error rate", ("Page", *systems), rows)
        if "crops" in sections:
            systems = select_systems("/v1/recognize", AUTOMATIC_MODE)
            rows = _count_correct_crops(data_directory, systems)
            print_table("Correct crops", ("Category", *systems), rows)


def _post_file(server: ServerClient, route: str, content: bytes) -> str:
    headers = {"content-type": "application/octet-stream"}
    response = server.post(route, content=content, headers=headers)
    text: str = response.raise_for_status().json()["text"]
    return text


def load_rapidocr() -> Recognizer:
    paths = {"Rec.model_path": str(PPOCR_RECOGNIZER), "Det.model_path": str(PPOCR_DETECTOR)}
    engine = RapidOCR(params=paths | {"Global.log_level": "error"})
    return lambda image: "\n".join(engine(image).txts or ())


def _measure_receipts(
    data_directory: Path, systems: dict[str, Recognizer]
) -> Iterator[tuple[str, ...]]:
    paths = list_receipt_pages(data_directory)
    images, labels = [path.read_bytes() for path in paths], list(map(load_receipt_text, paths))
    with ExitStack() as stack:
        recognizers: dict[str, BatchRecognizer] = {}
        for name, recognize in systems.items():
            recognize(images[0])  # warm-up
            # RapidOCR uses all cores for one page. The other systems get one page per core.
            concurrency = 1 if name == "RapidOCR" else count_usable_cores()
            executor = stack.enter_context(ThreadPoolExecutor(concurrency))
            recognizers[name] = partial(executor.map, recognize)
        texts, seconds = time_recognizers(recognizers, images, _CHUNK_PAGE_COUNT)
    for name in systems:
        word_f1 = compute_word_f1(texts[name], labels)
        yield name, f"{len(images) / seconds[name]:.2f}", f"{word_f1:.3f}"


def _measure_character_error_rates(
    data_directory: Path, systems: dict[str, Recognizer]
) -> Iterator[tuple[str, ...]]:
    for label_path in sorted((data_directory / "pages").glob("*/*.gt.txt")):
        (path,) = set(label_path.parent.glob(label_path.name.replace("gt.txt", "*"))) - {label_path}
        expected, cells = collapse_whitespace(label_path.read_text()), []
        for name, recognize in systems.items():
            if path.suffix == ".pdf" and name not in _SERVER_FLAGS:
                cells.append("no PDF support")
                continue
            actual = collapse_whitespace(recognize(path.read_bytes()))
            cells.append(f"{Levenshtein.distance(expected, actual) / max(len(expected), 1):.1%}")
        yield path.name, *cells


def _count_correct_crops(
    data_directory: Path, systems: dict[str, Recognizer]
) -> Iterator[tuple[str, ...]]:
    for category in _CROP_CATEGORIES:
        samples = load_labeled_images(data_directory / "hard", category)
        correct_counts = (
            sum(collapse_whitespace(recognize(image)) == label for image, label in samples)
            for recognize in systems.values()
        )
        yield category, *(f"{count} of {len(samples)}" for count in correct_counts)


if __name__ == "__main__":
    main()
