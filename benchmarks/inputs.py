"""Input matrices: recorded network outputs from the data directory, or generated ones."""

import json
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

import ctc_core as ctc
from benchmarks.models import compute_emissions, get_ppocr_service
from tests.samples import encode_image, render_line

type Matrix = NDArray[np.float32]


class MatrixCase(NamedTuple):
    """A labeled [frames, classes] matrix of logits or probabilities. The blank is class 0."""

    name: str
    matrix: Matrix
    tokens: list[str]
    label: list[int]

    @property
    def probs(self) -> Matrix:
        return ctc.Emissions(self.matrix).compute_probabilities(np.float32)

    @property
    def log_probs(self) -> Matrix:
        return np.log(np.maximum(self.probs, 1e-38))

    @property
    def title(self) -> str:
        frame_count, class_count = self.matrix.shape
        return f"{self.name}, {frame_count} x {class_count:,}"


def load_recorded_case(data_directory: Path, file_stem: str, name: str = "") -> MatrixCase:
    """Load `matrices/<file_stem>.npy`, and rotate its classes so that the blank is first."""
    directory = data_directory / "matrices"
    metadata = json.loads((directory / f"{file_stem}.json").read_text())
    tokens = np.roll(metadata["alphabet"], -metadata["blank"]).tolist()
    matrix = np.roll(np.load(directory / f"{file_stem}.npy"), -metadata["blank"], axis=1)
    label = ctc.Alphabet(tokens).encode(metadata["label"])
    return MatrixCase(name or file_stem, matrix, tokens, label)


def generate_case(
    name: str, frame_count: int, class_count: int, peak_logit: float, seed: int = 0
) -> MatrixCase:
    """Generate unit noise, plus `peak_logit` nats on a path that is blank in 2/3 of the frames."""
    rng = np.random.default_rng(seed)
    path = rng.integers(1, class_count, frame_count) * (rng.random(frame_count) < 1 / 3)
    matrix = rng.normal(size=(frame_count, class_count)).astype(np.float32)
    matrix[np.arange(frame_count), path] += peak_logit
    tokens = ["", " ", *map(chr, range(ord("a"), ord("z") + 1)), *map(chr, range(0x4E00, 0x9FFF))]
    return MatrixCase(name, matrix, tokens[:class_count], path[path > 0].tolist())


def build_ppocr_case(image: bytes) -> MatrixCase:
    """Return PP-OCR's output for an encoded image, labeled by greedy decoding."""
    emissions = compute_emissions(get_ppocr_service(), image)
    label = ctc.greedy(ctc.Emissions(emissions.matrix)).token_ids
    return MatrixCase("PP-OCR", emissions.matrix, list(emissions.model.alphabet.tokens), label)


def load_handwriting_case(data_directory: Path | None) -> MatrixCase:
    if data_directory:
        return load_recorded_case(data_directory, "iam_line", "handwriting")
    return generate_case("generated handwriting", 100, 80, peak_logit=8)


def load_speech_case(data_directory: Path | None) -> MatrixCase:
    if data_directory:
        return load_recorded_case(data_directory, "speech")
    return generate_case("generated speech", 371, 29, peak_logit=12)


def build_invoice_case() -> MatrixCase:
    """Return PP-OCR's output for a rendered line, repeated or truncated to 80 frames."""
    image = render_line("Invoice 2041: total $318.50, due on 3 March", 14, 2)
    case = build_ppocr_case(encode_image(image))
    matrix = case.matrix[np.resize(np.arange(len(case.matrix)), 80)]
    return case._replace(matrix=matrix, label=ctc.greedy(ctc.Emissions(matrix)).token_ids)


def load_network_cases(data_directory: Path | None) -> list[MatrixCase]:
    """Return the handwriting, speech and PP-OCR cases."""
    return [
        load_handwriting_case(data_directory),
        load_speech_case(data_directory),
        build_invoice_case(),
    ]


def load_kernel_cases(data_directory: Path | None) -> list[MatrixCase]:
    """Return the network cases, and a matrix of flat noise."""
    return [*load_network_cases(data_directory), generate_case("flat noise", 200, 40, peak_logit=0)]
