"""Text normalization and accuracy metrics."""

from collections import Counter
from collections.abc import Callable, Iterable
from functools import partial
from typing import NamedTuple

from rapidfuzz.distance import Levenshtein

type Normalizer = Callable[[str], str]


def collapse_whitespace(text: str) -> str:
    return " ".join(text.split())


def get_normalizer(dataset_name: str) -> Normalizer:
    """Return the function that is applied to a line set's labels and texts before comparison."""
    return partial(_normalize_line, dataset_name)


def _normalize_line(dataset_name: str, text: str) -> str:
    if dataset_name == "printed":
        return text
    if dataset_name == "receipts":
        return text.upper().replace(" ", "")
    return "".join(filter(str.isalnum, text.upper()))


class TextScores(NamedTuple):
    accuracy: float
    """The fraction of texts without an error."""
    character_error_rate: float


def score_texts(texts: Iterable[str], labels: Iterable[str], normalize: Normalizer) -> TextScores:
    """Compare `texts` with `labels`, after applying `normalize` to both."""
    expected = list(map(normalize, labels))
    distances = list(map(Levenshtein.distance, expected, map(normalize, texts), strict=True))
    return TextScores(distances.count(0) / len(distances), sum(distances) / sum(map(len, expected)))


def compute_word_f1(texts: Iterable[str], labels: Iterable[str]) -> float:
    """Return the micro-averaged F1 score of the bags of upper-case words."""
    bags = [
        (Counter(text.upper().split()), Counter(label.upper().split()))
        for text, label in zip(texts, labels, strict=True)
    ]
    common_count = sum((actual & expected).total() for actual, expected in bags)
    return 2 * common_count / sum(actual.total() + expected.total() for actual, expected in bags)
