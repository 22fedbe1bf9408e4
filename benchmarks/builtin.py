"""Compare the built-in model's accuracy and speed with Tesseract's on one core, and count its
high-confidence errors. This requires Tesseract (Debian: tesseract-ocr)."""

import argparse
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from app.service.service import Service
from app.settings import Settings
from benchmarks.harness import pin_to_core
from benchmarks.labels import load_labeled_images
from benchmarks.metrics import collapse_whitespace, get_normalizer, score_texts
from benchmarks.tesseract import TesseractLineRecognizer
from benchmarks.timing import BatchRecognizer, print_table, time_recognizers

_CHUNK_LINE_COUNT = 20
_HIGH_CONFIDENCE = 0.9
_DATASET_NAMES = ("printed", "receipts", "scene")
_HARD_CATEGORIES = ("glyphs", "runs", "gaps", "cells")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.builtin", description=__doc__)
    parser.add_argument("data", type=Path, help="the data directory")
    data_directory = parser.parse_args().data
    directories = [data_directory / name for name in _DATASET_NAMES]
    with pin_to_core(0):
        tesseract = TesseractLineRecognizer()
        service = Service.load(Settings(model=["builtin"], threads=1))
        recognizers: dict[str, BatchRecognizer] = {
            "builtin": lambda images: [service.recognize(image).text or "" for image in images],
            tesseract.name: partial(map, tesseract.recognize_line),
        }
        print_table(
            "builtin",
            ("Set", "System", "Character error rate", "Line accuracy", "Lines/s", "Speedup"),
            (row for path in directories for row in _compare_recognizers(path, recognizers)),
        )
        subsets = [(path, "") for path in (*directories, data_directory / "numbers")]
        subsets += [(data_directory / "hard", category) for category in _HARD_CATEGORIES]
        high_confidence = f"Above {_HIGH_CONFIDENCE}"
        print_table(
            "Confidence of builtin",
            ("Set", "Lines", "Correct", high_confidence, f"{high_confidence} and wrong"),
            (_count_confident_errors(service, *subset) for subset in subsets),
        )


def _compare_recognizers(
    directory: Path, recognizers: dict[str, BatchRecognizer]
) -> Iterator[tuple[str, ...]]:
    """Yield a table row for each recognizer. The speedup is relative to the last one."""
    images, labels = zip(*load_labeled_images(directory), strict=True)
    for recognize in recognizers.values():
        list(recognize(images[:1]))  # warm-up
    texts, seconds = time_recognizers(recognizers, images, _CHUNK_LINE_COUNT)
    *_, baseline_seconds = seconds.values()
    for name in recognizers:
        accuracy, error_rate = score_texts(texts[name], labels, get_normalizer(directory.name))
        yield (
            directory.name,
            name,
            f"{error_rate:.2%}",
            f"{accuracy:.1%}",
            f"{len(images) / seconds[name]:.0f}",
            f"{baseline_seconds / seconds[name]:.1f}x",
        )


def _count_confident_errors(service: Service, directory: Path, category: str) -> tuple[object, ...]:
    """Return a table row for the images whose file names start with `category`."""
    normalize = collapse_whitespace if category else get_normalizer(directory.name)
    outcomes = []  # (is correct, has high confidence)
    for image, label in load_labeled_images(directory, category):
        result = service.recognize(image)
        is_correct = normalize(result.text or "") == normalize(label)
        outcomes.append((is_correct, (result.confidence or 0) > _HIGH_CONFIDENCE))
    correct_count, confident_count = map(sum, zip(*outcomes, strict=True))
    error_count = outcomes.count((False, True))
    return category or directory.name, len(outcomes), correct_count, confident_count, error_count


if __name__ == "__main__":
    main()
