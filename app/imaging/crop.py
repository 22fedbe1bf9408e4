"""`Crop`: a part of an image, with the transform back to the original."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from ctc_core.results import Box

from ..document.geometry import Transform

type Pixels = NDArray[Any]  # [H, W] or [H, W, 3], of uint8; OpenCV declares no dtype


class Crop(NamedTuple):
    """`transform` maps points of `image` to the original image. None is the identity."""

    image: Image.Image
    transform: Transform | None = None

    def compose(self, inner: Crop) -> Crop:
        """Convert a crop of this crop's image to a crop of the original image."""
        if self.transform is None or inner.transform is None:
            return Crop(inner.image, inner.transform if self.transform is None else self.transform)
        return Crop(inner.image, self.transform @ inner.transform)

    def crop_box(self, box: Box) -> Crop:
        translation = np.array([[1.0, 0, box[0]], [0, 1, box[1]], [0, 0, 1]])
        return self.compose(Crop(self.image.crop(box), translation))

    def rotate_180(self) -> Crop:
        rotation = np.array([[-1.0, 0, self.image.width], [0, -1, self.image.height], [0, 0, 1]])
        return self.compose(Crop(self.image.transpose(Image.Transpose.ROTATE_180), rotation))


def convert_to_luma(image: Image.Image) -> Image.Image:
    """Convert to mode L, without the copy that Pillow makes of an image in that mode."""
    return image if image.mode == "L" else image.convert("L")
