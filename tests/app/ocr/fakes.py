"""Stand-ins for the networks. The gray level of a rectangle stands for a line of text."""

import string
from dataclasses import dataclass, field

import numpy as np
from PIL import Image

import ctc_core as ctc
from app.document.geometry import get_corners
from app.imaging.crop import Crop
from app.models.manifest import InputSpec
from app.ocr.detection.detector import Detection
from app.ocr.recognition.model_info import UNKNOWN_GLYPH
from app.ocr.recognition.preprocessing import Preprocessor
from app.ocr.recognition.recognizer import Recognizer

TOKENS = ["", *string.ascii_letters, *string.digits, *" é+", "十"]
FIRST_STAGE_TOKENS = [*TOKENS[:-1], "ệ", UNKNOWN_GLYPH]


def build_matrix(text, *, blank_count=1, tokens=TOKENS):
    """Return [T, V] probabilities. An item of `text` is a character or {token: probability}."""
    frames = []
    for item in text:
        frames += [{item: 1} if isinstance(item, str) else item] + [{"": 1}] * blank_count
    matrix = np.zeros((len(frames) + 1, len(tokens)), np.float32)
    for frame, probabilities in zip(matrix, [*frames, {"": 1}], strict=True):
        frame[list(map(tokens.index, probabilities))] = list(probabilities.values())
    return matrix


def add_uncertainty(text, probability):
    """Give each character of `text` this probability, and the rest to two other digits."""
    return [{"8": (1 - probability) / 2, "9": (1 - probability) / 2, c: probability} for c in text]


@dataclass
class FakeBackend:
    """Maps the gray level at the left end of each input to a text, and records its batches."""

    texts: dict
    tokens: list
    batches: list = field(default_factory=list)

    def run_batch(self, inputs, context):
        levels = [round(255 * float(tensor[0, 16, 12])) for tensor in inputs]
        self.batches.append(levels)
        texts = [self.texts.get(level, "") for level in levels]
        return [
            text.copy() if isinstance(text, np.ndarray) else build_matrix(text, tokens=self.tokens)
            for text in texts
        ]


@dataclass
class FakeDetector:
    boxes: list

    def detect_lines(self, images, context):
        quads = get_corners(np.reshape(self.boxes, (-1, 4)))
        return [Detection(image, quads.copy(), np.empty((0, 2, 2))) for image in images]


def build_recognizer(name, texts, fast_texts=None):
    """Build a model. The one named "first" has the alphabet of a first stage."""
    tokens = FIRST_STAGE_TOKENS if name == "first" else TOKENS
    fast_backend = FakeBackend(fast_texts or {}, tokens)
    return Recognizer(
        name=name,
        alphabet=ctc.Alphabet(tokens),
        kind="probs",
        preprocessor=Preprocessor(
            InputSpec(mean=0, std=1, height=32, glance=0.7), [1, 1, 32, None]
        ),
        backend=FakeBackend(texts, tokens),
        get_fast_backend=None if fast_texts is None else lambda: fast_backend,
    )


def build_crop(level, width=96):
    return Crop(Image.new("L", (width, 32), level))
