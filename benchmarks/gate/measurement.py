"""Measure a service on one data set. Passes are counted in ONNX Runtime, independently of `app`."""

import zlib
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple
from unittest.mock import patch

import onnxruntime
import psutil

from app.errors import RequestError
from app.service.service import Service
from benchmarks.gate.datasets import Dataset
from benchmarks.metrics import compute_word_f1, score_texts


class Measurement(NamedTuple):
    accuracy: float
    """The fraction of files without an error, or the word F1 if labels have no reading order."""
    character_error_rate: float | None
    cpu_seconds: float
    recognizer_passes: int
    detector_passes: int
    text_hashes: str
    """The CRC-32 of each file's text, in the set's order and separated by spaces."""


def measure_dataset(service: Service, dataset: Dataset) -> Measurement:
    _recognize_file(service, dataset, next(iter(dataset.labels)))  # loads the kernels
    with _count_passes() as pass_counts:
        initial_cpu_seconds = _get_cpu_seconds()
        texts = [_recognize_file(service, dataset, path) for path in dataset.labels]
        cpu_seconds = _get_cpu_seconds() - initial_cpu_seconds
    labels, normalize = dataset.labels.values(), dataset.normalize
    if dataset.has_reading_order:
        accuracy, error_rate = score_texts(texts, labels, normalize)
    else:
        accuracy, error_rate = compute_word_f1(map(normalize, texts), map(normalize, labels)), None
    return Measurement(
        accuracy,
        error_rate,
        round(cpu_seconds, 2),
        pass_counts["recognizer"],
        pass_counts["detector"],
        " ".join(f"{zlib.crc32(text.encode()):08x}" for text in texts),
    )


def _recognize_file(service: Service, dataset: Dataset, path: Path) -> str:
    """Return the file's text, or the error code if it is rejected, so that both are compared."""
    recognize = service.document if dataset.has_pages else service.recognize
    try:
        return recognize(path.read_bytes()).text or ""
    except RequestError as error:
        return error.code


@contextmanager
def _count_passes() -> Iterator[Counter[str]]:
    """Count the images of all batches. A detector's output has 4 dimensions, a recognizer's 3."""
    pass_counts, original_run = Counter[str](), onnxruntime.InferenceSession.run

    def run_and_count(session: Any, names: Any, inputs: dict[str, Any], *options: Any) -> Any:
        outputs = original_run(session, names, inputs, *options)
        (batch,) = inputs.values()
        pass_counts["detector" if outputs[0].ndim == 4 else "recognizer"] += len(batch)
        return outputs

    with patch.object(onnxruntime.InferenceSession, "run", run_and_count):
        yield pass_counts


def _get_cpu_seconds() -> float:
    """Return the user and system time of this process and its running and terminated children."""
    root = psutil.Process()
    processes = root, *root.children(recursive=True)
    return float(sum(sum(process.cpu_times()[:4]) for process in processes))
