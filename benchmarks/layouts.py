"""Score the pages of `layouts` by the data's own rules, with the CPU time of each."""

import argparse
import re
import time
from collections.abc import Callable
from itertools import product
from pathlib import Path

from rapidfuzz.distance import Levenshtein

from app.errors import RequestError
from app.service.service import Service
from app.settings import Settings
from benchmarks.layout_generator import KINDS, generate_page
from benchmarks.metrics import collapse_whitespace, compute_word_f1
from benchmarks.models import get_default_service
from benchmarks.pages import load_rapidocr
from benchmarks.timing import print_table

_IBAN_PATTERN = r"[A-Z]{2}\d\d[A-Z0-9]{11,30}"
_IBAN = {"pattern": _IBAN_PATTERN, "check": "iban", "ignore": " ", "confusable": ["O0", "I1"]}
_WHOLE_DOCUMENTS = ("article", "columns", "dark", "dither", "form", "items", "photo", "statement")
_MAX_DOCUMENT_ERROR_RATE = 0.03
_MIN_WORD_F1 = 0.68  # RapidOCR's on `dot_matrix`
_DASHES_TO_HYPHENS = str.maketrans("–—−", "---")


def is_correct(name: str, text: str, label: str) -> bool:
    """Compare the text of the page `name` with its label."""
    if name.startswith("dot_matrix"):
        return compute_word_f1([text], [label]) >= _MIN_WORD_F1
    if name.startswith("leaders"):
        text = re.sub(r"(?<!\d)[.…·]|[.…·](?!\d)", "", text)
    if name.startswith("overlay"):  # the overlay's own words are in upper case
        text = re.sub(r"\b[A-Z]+\b", "", text)
    actual, expected = (collapse_whitespace(t).translate(_DASHES_TO_HYPHENS) for t in (text, label))
    if not name.startswith("tight_cells"):
        actual, expected = actual.replace(" ", ""), expected.replace(" ", "")
    error_rate = _MAX_DOCUMENT_ERROR_RATE if name.startswith(_WHOLE_DOCUMENTS) else 0
    return Levenshtein.distance(actual, expected) <= error_rate * len(expected)


def recognize_page(service: Service, path: Path) -> str:
    """Return the page's text; for the `iban` pages, the hits of `find`."""
    try:
        if not path.name.startswith("iban"):
            return service.document(path.read_bytes()).text
        (page,) = service.document(path.read_bytes(), find={"iban": _IBAN}).pages
    except RequestError as error:
        return error.code
    return "\n".join(hit.text or "" for hit in (page.found or {})["iban"])


def _load_system(name: str) -> Callable[[Path], str | None]:
    """Return a function from a file to its text, or to None if the system cannot do that job."""
    if name == "rapidocr":
        engine = load_rapidocr()
        return lambda path: (
            None if re.match(r"iban|.*pdf$", path.name) else engine(path.read_bytes())
        )
    is_default = name == "default"
    service = get_default_service() if is_default else Service.load(Settings(model=["builtin"]))
    return lambda path: recognize_page(service, path)


def _write_generated_pages(output_directory: Path, font_directory: Path, seed: int) -> None:
    """Write a page of each kind in each font, with its text, into a new `output_directory`."""
    output_directory.mkdir(parents=True)
    for kind, font_path in product(KINDS, sorted(font_directory.iterdir())):
        image, text = generate_page(kind, font_path, seed)
        image.save(path := output_directory / f"{kind}_{font_path.stem}.png")
        path.with_suffix(".gt.txt").write_text(text)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.layouts", description=__doc__)
    parser.add_argument("data", type=Path, help="the data directory, with layouts/")
    parser.add_argument("--generate", type=Path, help="a directory of fonts: create DATA from them")
    parser.add_argument("--seed", type=int, default=0, help="for the generated pages")
    parser.add_argument("--systems", default="default,builtin,rapidocr", help="%(default)s")
    parser.add_argument("--pages", default="", help="a regex that selects pages by name")
    parser.add_argument("--output", type=Path, help="a directory for the texts")
    arguments = parser.parse_args()
    if arguments.generate:
        _write_generated_pages(arguments.data / "layouts", arguments.generate, arguments.seed)
    paths = [
        path
        for path in sorted((arguments.data / "layouts").iterdir())
        if path.with_suffix(".gt.txt").exists() and re.search(arguments.pages, path.name)
    ]
    columns: dict[str, list[str]] = {}
    for name in arguments.systems.split(","):
        recognize, results = _load_system(name), []
        recognize(paths[0])  # warm-up
        for path in paths:
            started = time.process_time()
            text = recognize(path)
            seconds = time.process_time() - started
            label = path.with_suffix(".gt.txt").read_text()
            verdict = "right" if is_correct(path.name, text or "", label) else "WRONG"
            results.append("" if text is None else f"{verdict}, {seconds:.2f}")
            if arguments.output:
                arguments.output.mkdir(parents=True, exist_ok=True)
                (arguments.output / f"{path.stem}.{name}.txt").write_text(f"{text}\n")
        correct_count = sum(result.startswith("right") for result in results)
        columns[name] = [*results, f"{correct_count} of {sum(map(bool, results))}"]
    rows = zip([*(path.name for path in paths), "All"], *columns.values(), strict=True)
    print_table("Result, and CPU seconds without child processes", ("Page", *columns), rows)


if __name__ == "__main__":
    main()
