"""Caches of the networks' results, with which the pipeline runs again without inference."""

import hashlib
import pickle
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from app.imaging.crop import Crop
from app.ocr.detection.detector import Detection, TextDetector
from app.ocr.recognition.emissions import LineEmissions
from app.ocr.recognition.recognizer import LineResult, Recognizer
from app.runtime.context import RequestContext

_FEATURE_NAMES = ("token_ids", "text", "log_prob", "confident_character_count", "alternatives")
# The time of a pass on one AVX2 core, by whether the model is the built-in one. A model of the
# time keeps the fit independent of the machine's load.
_PASS_MILLISECONDS = {True: 1.0, False: 3.0}
_FRAME_MILLISECONDS = {True: 0.04, False: 0.45}


@dataclass
class ResultCache:
    """Results by a digest of their input. `milliseconds` sums the cost of all passes requested."""

    path: Path
    entries: dict[tuple[str, bytes], Any] = field(default_factory=dict)
    milliseconds: float = 0.0

    def __post_init__(self) -> None:
        if self.path.exists():
            self.entries = pickle.loads(self.path.read_bytes())

    def save(self) -> None:
        self.path.write_bytes(pickle.dumps(self.entries))


@dataclass(frozen=True, eq=False, kw_only=True)
class CachedRecognizer(Recognizer):
    """Returns lines that have the features which the policies use, and no matrix."""

    cache: ResultCache

    @classmethod
    def wrap(cls, model: Recognizer, cache: ResultCache) -> "CachedRecognizer":
        fields = {name: getattr(model, name) for name in model.__dataclass_fields__}
        return cls(**fields, cache=cache)

    def recognize_lines(
        self,
        crops: Sequence[Crop],
        context: RequestContext,
        *,
        max_width: int,
        fast_pass: bool = False,
    ) -> list[LineResult]:
        is_builtin, lines = self.has_unknown_glyph, list[LineResult]()
        for crop in crops:
            key = f"{self.sha256} {fast_pass}", _compute_digest(crop.image)
            if key not in self.cache.entries:
                (line,) = Recognizer.recognize_lines(
                    self, [crop], context, max_width=max_width, fast_pass=fast_pass
                )
                if not isinstance(line, LineEmissions):
                    lines.append(line)
                    continue
                extra_name = "peak_probabilities" if is_builtin else "tail_probability"
                features = {name: getattr(line, name) for name in (*_FEATURE_NAMES, extra_name)}
                self.cache.entries[key] = line.frame_map, features
            frame_map, features = self.cache.entries[key]
            frame_map = frame_map._replace(transform=crop.transform)
            lines.append(line := LineEmissions(self, np.empty((0, 0)), frame_map, crop))
            vars(line).update(features)
            self.cache.milliseconds += _PASS_MILLISECONDS[is_builtin]
            self.cache.milliseconds += _FRAME_MILLISECONDS[is_builtin] * frame_map.frame_count
        return lines


@dataclass(frozen=True)
class CachedDetector:
    detector: TextDetector
    cache: ResultCache

    def detect_lines(
        self, images: Sequence[Image.Image], context: RequestContext
    ) -> list[Detection]:
        detections = []
        for image in images:
            key = "detector", _compute_digest(image)
            if key not in self.cache.entries:
                (self.cache.entries[key],) = self.detector.detect_lines([image], context)
            detections.append(self.cache.entries[key])
        return detections


def _compute_digest(image: Image.Image) -> bytes:
    return hashlib.sha1(str(image.size).encode() + image.tobytes()).digest()
