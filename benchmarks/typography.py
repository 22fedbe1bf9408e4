"""Count the exact lines of pages with accents, signs and other scripts, and compare the errors on
Russian and Greek with Tesseract's. This requires tesseract-ocr-rus and tesseract-ocr-ell."""

import argparse
import io
import os
import subprocess
import unicodedata
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageFilter

from app.service.service import Service
from benchmarks.metrics import score_texts
from benchmarks.models import get_default_service
from benchmarks.tesseract import SINGLE_LINE_MODE
from benchmarks.timing import print_table
from tests.samples import encode_image

_HIGH_CONFIDENCE = 0.9
_TESSERACT_LANGUAGES = {"ru": "rus", "el": "ell"}
_DAMAGED_HEIGHT_PIXELS = 22


class _LineCounts(NamedTuple):
    expected: int
    exact: int
    confident_errors: int

    def format_row(self, name: str) -> tuple[object, ...]:
        fractions = (f"{n} ({n / self.expected:.1%})" for n in (self.exact, self.confident_errors))
        return name, self.expected, *fractions


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.typography", description=__doc__)
    parser.add_argument("data", type=Path, help="the data directory")
    directory, service = parser.parse_args().data / "typography", get_default_service()
    counts = {page.stem: _count_lines(service, page) for page in sorted(directory.glob("*.png"))}
    counts["all"] = _LineCounts(*map(sum, zip(*counts.values(), strict=True)))
    print_table(
        "Typography, default models",
        ("Page", "Lines", "Exact", f"Wrong above {_HIGH_CONFIDENCE}"),
        (page_counts.format_row(name) for name, page_counts in counts.items()),
    )
    print_table(
        "Character error rate on single lines",
        ("Page", "Lines", "Default models", "Tesseract"),
        (
            row
            for name, language in _TESSERACT_LANGUAGES.items()
            for row in _compare_with_tesseract(service, directory / f"{name}.png", language)
        ),
    )


def _normalize_text(text: str) -> str:
    return unicodedata.normalize("NFC", "".join(text.split()))


def _read_labels(page: Path) -> list[str]:
    return page.with_suffix(".gt.txt").read_text(encoding="utf-8").strip().splitlines()


def _count_lines(service: Service, page: Path) -> _LineCounts:
    expected = Counter(map(_normalize_text, _read_labels(page)))
    lines = service.document(page.read_bytes()).pages[0].lines
    texts = [_normalize_text(line.text or "") for line in lines]
    confident_errors = sum(
        text not in expected and line.confidence > _HIGH_CONFIDENCE
        for text, line in zip(texts, lines, strict=True)
    )
    return _LineCounts(expected.total(), (expected & Counter(texts)).total(), confident_errors)


def _compare_with_tesseract(
    service: Service, page: Path, language: str
) -> Iterator[tuple[str, ...]]:
    labels, generator = _read_labels(page), np.random.default_rng(0)
    clean = _crop_lines(Image.open(page).convert("L"), len(labels))
    damaged = [_damage_line(line, generator) for line in clean]
    for condition, lines in (("clean", clean), ("damaged", damaged)):
        images = list(map(encode_image, lines))
        outputs = (
            [service.recognize(image).text or "" for image in images],
            [_run_tesseract(image, language) for image in images],
        )
        scores = (score_texts(texts, labels, _normalize_text) for texts in outputs)
        yield page.stem, condition, *(f"{score.character_error_rate:.2%}" for score in scores)


def _crop_lines(page: Image.Image, line_count: int) -> list[Image.Image]:
    """Split a page of dark text at its `line_count` - 1 widest gaps between rows of text."""
    is_text = np.asarray(page) < 128
    rows = np.flatnonzero(is_text.any(axis=1))
    splits = np.sort(np.argsort(-np.diff(rows))[: line_count - 1]) + 1
    lines = []
    for top, *_, bottom in map(np.ndarray.tolist, np.split(rows, splits)):
        left, *_, right = np.flatnonzero(is_text[top:bottom].any(axis=0)).tolist()
        margin = (bottom - top) // 5
        lines.append(page.crop((left - margin, top - margin, right + margin, bottom + margin)))
    return lines


def _damage_line(line: Image.Image, generator: np.random.Generator) -> Image.Image:
    """Simulate a poor scan: low resolution, blur, low contrast, noise and JPEG compression."""
    size = line.width * _DAMAGED_HEIGHT_PIXELS // line.height, _DAMAGED_HEIGHT_PIXELS
    pixels = np.asarray(line.resize(size).filter(ImageFilter.GaussianBlur(0.7)))
    noisy = (60 + 0.65 * pixels + generator.normal(0, 12, pixels.shape)).clip(0, 255)
    return Image.open(
        io.BytesIO(encode_image(Image.fromarray(np.uint8(noisy)), "JPEG", quality=40))
    )


def _run_tesseract(image: bytes, language: str) -> str:
    command = ["tesseract", "-", "-", "--psm", str(SINGLE_LINE_MODE), "-l", language]
    environment = os.environ | {"OMP_THREAD_LIMIT": "1"}
    return subprocess.check_output(
        command, input=image, env=environment, stderr=subprocess.DEVNULL
    ).decode()


if __name__ == "__main__":
    main()
