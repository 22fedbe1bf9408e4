"""An infinite, seeded sequence of labeled lines, in batches of equal width.

Lines are generated in chunks. A chunk depends only on its seed, so the sequence is the same for any
number of worker processes, and can be resumed at any chunk.
"""

import math
import traceback
from bisect import bisect
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import pairwise
from random import Random
from typing import NamedTuple

import cv2
import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.utils.data import Dataset

from training.assets import Assets
from training.faces import GrayImage
from training.line_generator import LineGenerator
from training.network import HEIGHT, MARGIN, MIN_WIDTH, STRIDE
from training.textures import generate_texture

LINES_PER_CHUNK = 256
STREET_PROBABILITY = 0.32  # Signs are short, so they take a far smaller fraction of the time.
TEXTURE_COUNT = 12
# Each line is stretched slightly to the nearest of these widths. Padding would hide the right edge,
# which at inference is always MARGIN pixels after the crop.
BUCKET_WIDTHS = sorted(
    {int(width) // STRIDE * STRIDE for width in np.geomspace(MIN_WIDTH, 880, 22)}
)
_BUCKET_BOUNDS = [math.sqrt(lower * upper) for lower, upper in pairwise(BUCKET_WIDTHS)]
REFERENCE_WIDTH = 144


class Line(NamedTuple):
    pixels: GrayImage
    """[HEIGHT, one of BUCKET_WIDTHS]."""
    label: list[int]


class Batch(NamedTuple):
    pixels: Tensor
    """[N, 1, HEIGHT, W] as uint8."""
    labels: Tensor
    """[N, L], padded with 0."""
    label_lengths: list[int]

    @classmethod
    def from_lines(cls, lines: list[Line]) -> "Batch":
        lengths = [len(line.label) for line in lines]
        labels = np.zeros((len(lines), max(1, *lengths)), np.int64)
        for row, line in zip(labels, lines, strict=True):
            row[: len(line.label)] = line.label
        pixels = np.stack([line.pixels for line in lines])[:, None]
        return cls(torch.from_numpy(pixels), torch.from_numpy(labels), lengths)

    def get_images(self, device: torch.device | str = "cpu") -> Tensor:
        """Return the pixels as float32 in [-1, 1]."""
        return self.pixels.to(device).float() / 127.5 - 1


def resize_to_bucket(image: GrayImage, label: list[int], random: Random) -> GrayImage:
    """Resize and pad `image` as the service does, but to one of `BUCKET_WIDTHS`."""
    natural_width = image.shape[1] * HEIGHT / image.shape[0] + MARGIN
    # CTC needs one frame per character, plus blanks between repeated characters.
    width = BUCKET_WIDTHS[bisect(_BUCKET_BOUNDS, max(natural_width, 1.25 * STRIDE * len(label)))]
    content_width = width - MARGIN - random.randrange(STRIDE)
    resized = Image.fromarray(image).resize((content_width, HEIGHT), Image.Resampling.BILINEAR)
    return cv2.copyMakeBorder(
        np.asarray(resized), 0, 0, 0, width - content_width, cv2.BORDER_REPLICATE
    )


class ChunkDataset(Dataset[list[Line]]):
    """Maps a seed to `LINES_PER_CHUNK` lines."""

    def __init__(self, assets: Assets) -> None:
        cv2.setNumThreads(0)
        self.random = random = Random(0)
        textures = [generate_texture(random) for _ in range(TEXTURE_COUNT)]
        self.print_generator, self.street_generator = (
            LineGenerator(*assets, textures, random, domain) for domain in ("print", "street")
        )

    def __getitem__(self, seed: str) -> list[Line]:
        self.random.seed(seed)
        return [self._generate_line() for _ in range(LINES_PER_CHUNK)]

    def _generate_line(self) -> Line:
        is_street = self.random.random() < STREET_PROBABILITY
        generator = self.street_generator if is_street else self.print_generator
        try:
            image, label, _ = generator.generate_line()
        except (ValueError, IndexError, ArithmeticError, cv2.error):
            # A degenerate sample would otherwise end the run, and again at each resume.
            traceback.print_exc()
            return self._generate_line()
        return Line(resize_to_bucket(image, label, self.random), label)


class Batcher:
    """Collects lines by width. A batch has `batch_size` lines at `REFERENCE_WIDTH`.

    It has fewer wide lines and more narrow ones, so that all batches hold similar amounts of text.
    """

    def __init__(self, batch_size: int) -> None:
        self.batch_size = batch_size
        self.pending_lines = defaultdict[int, list[Line]](list)

    def add_lines(self, lines: Iterable[Line]) -> Iterator[Batch]:
        """Add `lines`, and yield the batches that they complete."""
        for line in lines:
            width = line.pixels.shape[1]
            self.pending_lines[width].append(line)
            if len(self.pending_lines[width]) >= self.batch_size * (REFERENCE_WIDTH / width) ** 0.5:
                yield Batch.from_lines(self.pending_lines.pop(width))

    def split_lines(self, lines: Iterable[Line]) -> list[Batch]:
        """Return all of `lines` in batches, the incomplete ones included."""
        batches = list(self.add_lines(lines))
        batches += map(Batch.from_lines, self.pending_lines.values())
        self.pending_lines.clear()
        return batches
