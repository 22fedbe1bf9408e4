"""`Preprocessor`: from the image of a line to a network's input tensor."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple, NoReturn

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from ctc_core.results import Box

from ...errors import StartupError, check_limit
from ...imaging.crop import convert_to_luma
from ...imaging.line_shape import count_strokes, find_foreground_bounds
from ...models.manifest import InputSpec

_MAX_LOOSENESS = 2.0  # a crop's height over its foreground's, before it is trimmed
_MAX_NOISE_HEIGHT, _MIN_TRIMMED_HEIGHT = 5, 16  # pixels
_SQUEEZE_ASPECT_RANGE = (4, 8)  # a word is not squeezed; a line is, in full
_MAX_STROKES_PER_HEIGHT = 4.9  # that a network resolves
_MAX_MEASURED_PIXELS = 4_000_000  # a larger image is reduced before it is measured


class Placement(NamedTuple):
    """The crop's `region` fills the first `fill_ratio` of the tensor's width."""

    region: Box
    fill_ratio: float
    is_squeezed: bool

    def compute_frame_width(self, frame_count: int) -> float:
        """Return the width of one frame, in pixels of the crop."""
        return (self.region[2] - self.region[0]) / self.fill_ratio / frame_count


class LineInput(NamedTuple):
    tensor: NDArray[np.float32]  # without a batch axis
    placement: Placement


class OversizedLine(NamedTuple):
    """A line that would be `width` pixels wide after resizing, which is over `max_width`."""

    width: int
    max_width: int

    def raise_error(self) -> NoReturn:
        check_limit(self.max_width, self.width, "pixels of width after resizing", "max_image_width")
        raise AssertionError(self)


class Preprocessor:
    """A manifest's input table, checked against the graph's input shape and completed from it."""

    def __init__(
        self,
        spec: InputSpec,
        shape: Sequence[int | None],
        get_bucket_width: Callable[[int], int] | None = None,
    ) -> None:
        """`get_bucket_width` rounds a padded width up, so that lines can share a batch."""
        self._get_bucket_width = get_bucket_width
        self._spec, layout = spec, spec.layout or _infer_input_layout(shape)
        sizes = dict(zip(layout, shape, strict=True))
        if spec.color is None and sizes["C"] != 1:
            raise StartupError(
                f"input.color is required in model.toml: the ONNX input shape {list(shape)} may "
                "take color. Set it to rgb, bgr or gray."
            )
        self._color = spec.color or "gray"
        self.is_grayscale = self._color == "gray"
        # A gray image may fill all three channels of a graph.
        self.channel_count = 3 if not self.is_grayscale or sizes["C"] == 3 else 1
        declared = {"C": self.channel_count, "H": spec.height, "W": spec.width}
        for axis, name in {"C": "channels", "H": "height", "W": "width"}.items():
            if declared[axis] and sizes[axis] and declared[axis] != sizes[axis]:
                raise StartupError(
                    f"model.toml gives {name} {declared[axis]}, but as {layout} "
                    f"the ONNX input shape {list(shape)} has {sizes[axis]}."
                )
        self.height, self.width = spec.height or sizes["H"] or 0, spec.width or sizes["W"]
        if not self.height or (spec.resize == "stretch" and not self.width):
            name = "width" if self.height else "height"
            raise StartupError(
                f"input.{name} is required in model.toml: the ONNX input shape {list(shape)} has "
                f"a dynamic {name}."
            )
        if self.width and spec.resize is None:
            raise StartupError(
                f"input.resize is required for the fixed input width of {self.width} pixels: "
                "set it to keep_aspect, fit_height or stretch."
            )
        mean, std = (np.array(v, np.float32).reshape(-1, 1, 1) for v in (spec.mean, spec.std))
        if {len(mean), len(std)} - {1, self.channel_count} or not std.all():
            raise StartupError(
                f"input.mean={spec.mean} and input.std={spec.std} do not fit "
                f"{self.channel_count} channels: give one value or one for each, and no std of 0."
            )
        self._scale, self._offset = 1 / (255 * std), mean / std
        self._axes = ["CHW".index(axis) for axis in layout[1:]]

    def prepare_line(
        self, image: Image.Image, max_width: int, fast_pass: bool = False
    ) -> LineInput | OversizedLine:
        """Trim the image if the manifest says so, and build its tensor unless it is too wide."""
        region = (0, 0, *image.size)
        if self._spec.trim:
            region = _trim_margins(image, max_width / self.height)
        width = round((region[2] - region[0]) * self.height / (region[3] - region[1]))
        if not self.width and width > max_width:
            return OversizedLine(width, max_width)
        return self.build_input(image, region, fast_pass)

    def build_test_input(self) -> NDArray[np.float32]:
        """Return the tensor of an image without text, to check that a graph runs."""
        image = Image.linear_gradient("L").resize((200, 32)).rotate(20)
        return self.build_input(image, (0, 0, *image.size)).tensor

    def build_input(self, image: Image.Image, region: Box, fast_pass: bool = False) -> LineInput:
        """Resize, pad and normalize `region`.

        The fast pass is not padded to `min_width`, and squeezes lines that have frames to spare.
        """
        spec, height = self._spec, self.height
        aspect = (region[2] - region[0]) / (region[3] - region[1])
        squeeze = _compute_squeeze(image, region, aspect, spec.glance or 1) if fast_pass else 1.0
        width = max(1, round(aspect * squeeze * height))
        if self.width and (width > self.width or spec.resize == "stretch"):
            if spec.resize == "keep_aspect":
                height = max(1, round(height * self.width / width))
            width = self.width
        min_width = self.height if fast_pass else spec.min_width or self.height
        multiple = spec.width_multiple
        padded_width = max(width + spec.margin, min_width)
        if self._get_bucket_width:
            padded_width = self._get_bucket_width(padded_width)
        padded_width = self.width or padded_width + -padded_width % multiple

        image = convert_to_luma(image) if self.is_grayscale else image
        pixels = np.asarray(image.resize((width, height), Image.Resampling.BILINEAR, region))
        if pixels.ndim == 3:
            pixels = pixels.transpose(2, 0, 1)[:: -1 if self._color == "bgr" else 1]
        tensor = np.empty((self.channel_count, self.height, padded_width), np.float32)
        tensor[:, :height, :width] = pixels
        repeats_edge = spec.pad == "edge"
        tensor[:, :height, width:] = pixels[..., -1:] if repeats_edge else spec.pad
        tensor[:, height:] = tensor[:, height - 1 : height] if repeats_edge else spec.pad
        tensor *= self._scale
        tensor -= self._offset
        placement = Placement(region, width / padded_width, squeeze < 1)
        return LineInput(tensor.transpose(self._axes), placement)


def _infer_input_layout(shape: Sequence[int | None]) -> str:
    """Infer the axes' order: there are 1 or 3 channels, and a line is wider than it is high."""
    if shape[1] in (1, 3):
        return "NCHW"
    _, first, second, last = shape
    if last in (1, 3) and first != second:
        return "NHWC" if second is None or (first and first < second) else "NWHC"
    raise StartupError(
        f"input.layout is required in model.toml: the ONNX input shape {list(shape)} is ambiguous."
    )


def _compute_squeeze(image: Image.Image, region: Box, aspect: float, min_factor: float) -> float:
    """Return the factor by which a line can be narrowed with its strokes still resolved."""
    if aspect <= _SQUEEZE_ASPECT_RANGE[0]:
        return 1.0
    gray = np.asarray(convert_to_luma(image.reduce(_compute_reduction(image), region)))
    factor = min(max(count_strokes(gray) / (_MAX_STROKES_PER_HEIGHT * aspect), min_factor), 1)
    return float(np.interp(aspect, _SQUEEZE_ASPECT_RANGE, (1, factor)))


def _compute_reduction(image: Image.Image) -> int:
    return math.ceil(math.sqrt(image.width * image.height / _MAX_MEASURED_PIXELS))


def _trim_margins(image: Image.Image, max_aspect: float) -> Box:
    """Return the region that holds all foreground, with a margin in proportion to its height."""
    factor = _compute_reduction(image)
    bounds = find_foreground_bounds(np.asarray(image.reduce(factor) if factor > 1 else image))
    if bounds is None:
        return 0, 0, *image.size
    left, top, right, bottom = (edge * factor for edge in bounds)
    text_height = bottom - top
    height = max(round(text_height * 1.5), _MIN_TRIMMED_HEIGHT, round(image.width / max_aspect) + 1)
    if text_height > _MAX_NOISE_HEIGHT and image.height > max(height, _MAX_LOOSENESS * text_height):
        top = min(max((top + bottom - height) // 2, 0), image.height - height)
    else:
        top, height = 0, image.height
    margin = max(height // 4, (height - right + left) // 2)
    return max(left - margin, 0), top, min(right + margin, image.width), top + height
