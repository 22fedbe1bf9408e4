"""`Recognizer`: one model, from crops to their emissions."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from ...imaging.crop import Crop
from ...inference.backend import InferenceBackend
from ...runtime.context import RequestContext
from .emissions import LineEmissions
from .frame_map import FrameMap
from .model_info import ModelInfo
from .preprocessing import LineInput, OversizedLine, Preprocessor
from .scripts import ScriptResolver

type LineResult = LineEmissions | OversizedLine


@dataclass(frozen=True, eq=False, kw_only=True)
class Recognizer(ModelInfo):
    preprocessor: Preprocessor
    backend: InferenceBackend
    """Its outputs are [T, V] matrices."""
    get_fast_backend: Callable[[], InferenceBackend] | None = None
    """For the fast pass, which runs on a narrower input. None if the model has no such pass."""
    script_resolver: ScriptResolver | None = None
    origin: str = ""
    sha256: str = ""

    def recognize_lines(
        self,
        crops: Sequence[Crop],
        context: RequestContext,
        *,
        max_width: int,
        fast_pass: bool = False,
    ) -> list[LineResult]:
        """Run one pass on each crop that is at most `max_width` pixels wide after resizing."""
        prepared = []
        for crop in crops:
            context.interrupt.check()
            prepared.append(self.preprocessor.prepare_line(crop.image, max_width, fast_pass))
        context.record_stage_time("preprocess")
        backend = self.get_fast_backend() if fast_pass and self.get_fast_backend else self.backend
        tensors = [line.tensor for line in prepared if isinstance(line, LineInput)]
        matrices = iter(backend.run_batch(tensors, context))
        results: list[LineResult] = []
        for crop, line in zip(crops, prepared, strict=True):
            if isinstance(line, OversizedLine):
                results.append(line)
                continue
            matrix = next(matrices)
            # A run of blanks is a gap only if one or two frames mark each letter.
            self.space_corrector.correct_spaces(
                matrix, crop.image, line.placement, fill_gaps=self.glyph_width > 0
            )
            if self.script_resolver:
                self.script_resolver.resolve_scripts(matrix)
            frame_map = FrameMap(len(matrix), line.placement, crop.transform, self.glyph_width)
            results.append(LineEmissions(self, matrix, frame_map, crop))
        context.record_stage_time("infer")
        return results
