"""`Samples`: the pieces of a text layer that are scored against their own pixels."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from PIL import Image

from ...document.geometry import Quads, Transform, compute_quad_sizes, transform_points
from ...imaging.crop import Crop, Pixels
from ...runtime.context import RequestContext
from ..recognition.cascade import Cascade
from ..recognition.emissions import LineEmissions
from ..recognition.recognizer import Recognizer
from .label_scoring import Verdict, can_write, judge_label
from .words import NO_FONT_ID, SCRIPT_CODES, Words

_MAX_SAMPLE_LENGTH = 16  # characters
_MIN_HEIGHT_PIXELS, _MAX_HEIGHT_PIXELS = 28, 96
_MARGINS_HEIGHTS = (0.07, 0.15)  # above and beside each sample
_MAX_ASPECT = 4 * _MAX_SAMPLE_LENGTH


class Samples:
    """The words, divided further at each change of font, and where they are too long."""

    def __init__(
        self,
        words: Words,
        image: Image.Image,
        to_image: Transform,
        cascade: Cascade,
        context: RequestContext,
    ) -> None:
        self._words, self._image, self._to_image = words, image, to_image
        self._cascade, self._context = cascade, context
        # Superscripts are too small to read reliably.
        is_skipped = np.isin(words.characters.codes, SCRIPT_CODES)
        is_skipped |= words.characters.font_ids == NO_FONT_ID
        is_start = np.diff(2 * words.characters.font_ids + is_skipped, prepend=0) != 0
        is_start[words.bounds[:-1]] = True
        positions = np.arange(len(is_start))
        is_start = (
            positions - np.maximum.accumulate(positions * is_start)
        ) % _MAX_SAMPLE_LENGTH == 0
        self._bounds, indices = np.append(positions[is_start], len(is_start)), is_start.cumsum() - 1
        is_legible = np.logical_and.reduceat(
            words.characters.is_legible & ~is_skipped, self._bounds[:-1]
        )
        self.indices = np.where(is_legible[indices], indices, -1)
        """For each character, the index of its sample, or -1 if that cannot be scored."""

    def get_text(self, index: int) -> str:
        return self._words.get_text(self._bounds[index], self._bounds[index + 1])

    def confirm_line(self, indices: Sequence[int]) -> bool:
        """Score samples side by side as one line, with the first model that can write them."""
        text = " ".join(map(self.get_text, indices))
        model = next((model for model in self._select_models(text) if can_write(model, text)), None)
        return model is not None and self._judge_line(indices, model) is Verdict.CONFIRMED

    def judge(self, index: int) -> Verdict:
        """A sample is contradicted if one model says so, and none confirms it."""
        verdict = Verdict.UNDECIDED
        for model in self._select_models(self.get_text(index)):
            result = self._judge_line([index], model)
            if result is Verdict.CONFIRMED:
                return result
            verdict = result if result is Verdict.CONTRADICTED else verdict
        return verdict

    def _select_models(self, text: str) -> list[Recognizer]:
        """The primary model is slow, and confuses a formula's Greek letter with a symbol."""
        first, primary = self._cascade.first_stage_model, self._cascade.primary_model
        if not first:
            return [primary]
        foreign_count = sum(not can_write(first, character) for character in text)
        is_useful = can_write(primary, text) and not 0 < 2 * foreign_count < len(text)
        return [first, primary] if is_useful else [first]

    def _judge_line(self, indices: Sequence[int], model: Recognizer) -> Verdict:
        image = Image.fromarray(_compose_line(self._pixels, self._quads[list(indices)]))
        crop = Crop(image if model.preprocessor.is_grayscale else image.convert("RGB"))
        (line,) = model.recognize_lines(
            [crop], self._context, max_width=self._cascade.max_width, fast_pass=True
        )
        if not isinstance(line, LineEmissions):
            return Verdict.UNDECIDED
        return judge_label(" ".join(map(self.get_text, indices)), line)

    @cached_property
    def _pixels(self) -> Pixels:
        return np.asarray(self._image)

    @cached_property
    def _quads(self) -> Quads:
        return transform_points(self._words.compute_quads(self._bounds), self._to_image)


def _compose_line(pixels: Pixels, quads: Quads) -> Pixels:
    """Scale `quads` to one height, and join them with plain margins: neighbors may touch them."""
    import cv2  # slow to import, and a single line does not need it

    lengths, heights = compute_quad_sizes(quads)
    height = round(min(max(heights.max(), _MIN_HEIGHT_PIXELS), _MAX_HEIGHT_PIXELS))
    widths = ((lengths / heights).clip(max=_MAX_ASPECT) * height).astype(int) + 1
    top, side = (round(margin * height) for margin in _MARGINS_HEIGHTS)
    crops = []
    for (origin, right, _, bottom), width in zip(quads, widths.tolist(), strict=True):
        along, down = (right - origin) / width, (bottom - origin) / height
        matrix = np.column_stack((along, down, origin + (along + down - 1) / 2))
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        crop = cv2.warpAffine(
            pixels, matrix, (width, height), flags=flags, borderMode=cv2.BORDER_REPLICATE
        )
        background = int(np.sort(crop[[0, -1]], axis=None)[width])
        crops.append(
            cv2.copyMakeBorder(crop, top, top, side, side, cv2.BORDER_CONSTANT, value=background)
        )
    return np.hstack(crops)
