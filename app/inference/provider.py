"""`Provider`: where ONNX Runtime executes the models, and with which options."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from ..errors import StartupError
from ..settings import Settings
from .batch_queue import BatchQueue
from .onnx_session import CUDA_PROVIDER, OnnxSession

_CPU = "CPUExecutionProvider"
_DEFAULT_OPTIONS = {
    CUDA_PROVIDER: {
        # The exhaustive search runs again for each input shape, and lines have many.
        "cudnn_conv_algo_search": "HEURISTIC",
        "arena_extend_strategy": "kSameAsRequested",  # several sessions share the device's memory
        "use_tf32": "0",  # its 10-bit mantissa would make confidences differ from the CPU's
    }
}


@dataclass(frozen=True)
class Provider:
    name: str = _CPU
    options: Mapping[str, str] = field(default_factory=dict)
    batch_queue: BatchQueue | None = None
    """Shared by all recognizers. None on the CPU, where batches gain nothing."""

    @classmethod
    def from_settings(cls, settings: Settings) -> Self:
        options = dict(_DEFAULT_OPTIONS.get(settings.provider, {}))
        for entry in settings.provider_option:
            key, separator, value = entry.partition("=")
            if not (key and separator):
                raise StartupError(f"provider_option is {entry!r}; expected KEY=VALUE.")
            options[key] = value
        is_cpu = settings.provider == _CPU
        queue = None if is_cpu else BatchQueue(settings.max_batch_pixels)
        return cls(settings.provider, options, queue)

    def create_session(self, path: Path, model_bytes: bytes | None = None) -> OnnxSession:
        return OnnxSession(path, self.name, model_bytes, self.options)
