"""Generate the labeled images on which the thresholds are fitted."""

from collections.abc import Iterator
from pathlib import Path
from random import Random
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageFilter, ImageFont, ImageOps

from training.alphabet import ALPHABET
from training.line_generator import LineGenerator
from training.thresholds import assets

_ROWS_PER_PAGE = 8
_ROW_HEIGHT_PIXELS = 36


class Sample(NamedTuple):
    image: Image.Image
    label: str
    """With one `UNKNOWN` for each run of glyphs that the built-in model lacks."""
    is_page: bool = False


class SampleGenerator:
    def __init__(self, font_directory: Path, seed: int) -> None:
        self._random = random = Random(seed)
        faces = assets.rasterize_system_faces(font_directory, random)
        corpus, textures = assets.build_system_corpus(random), assets.generate_textures(random)
        self._print, self._street = generators = [
            LineGenerator(faces, corpus, textures, random, expert) for expert in ("print", "street")
        ]
        for generator in generators:  # rotated lines are labeled as unknown for training
            weights = generator.generator_weights
            generator.generator_weights = {
                function: weight
                for function, weight in weights.items()
                if function.__name__ != "_generate_rotated"
            }
        self._font = ImageFont.truetype(assets.find_font(font_directory, "DejaVuSans.ttf"), 26)

    def generate_samples(self, line_count: int, page_count: int) -> Iterator[Sample]:
        yield from (self._generate_line_sample() for _ in range(line_count))
        yield from (self._generate_page_sample() for _ in range(page_count))

    def _generate_line_sample(self) -> Sample:
        """Generate print or scene text: mostly tight, else upside down, tilted or in two rows."""
        random, draw = self._random, self._random.random()
        if draw < 0.04:
            images, labels = zip(*(self._generate_row() for _ in range(2)), strict=True)
            return Sample(self._stack_rows(list(images), 2), " ".join(labels))
        pixels, class_ids, _ = random.choice((self._print, self._street)).generate_line()
        image = Image.fromarray(pixels)
        if draw < 0.1:
            image = image.rotate(180)
        elif draw < 0.16:
            background = int(np.median(pixels))
            image = ImageOps.expand(image, image.height // 2, background)
            angle = random.uniform(-12, 12)
            image = image.rotate(angle, Image.Resampling.BICUBIC, True, fillcolor=background)
        return Sample(image, _decode_label(class_ids))

    def _generate_page_sample(self) -> Sample:
        """Generate rows of print with specks. Some rows or pages are turned, or cannot be read."""
        random, images, labels = self._random, [], []
        illegible_probability = random.choice((0, 0, 0, 0.2, 0.2, 0.2, 0.2, 1))
        for _ in range(_ROWS_PER_PAGE):
            image, label = self._generate_row()
            if random.random() < illegible_probability:
                is_mirrored = random.random() < 0.5 and len(label) > 12
                image = ImageOps.mirror(image) if is_mirrored else self._render_unsupported_row()
                label = ""
            elif random.random() < 0.04:
                image = image.rotate(180)
            images.append(image)
            labels.append(label)
        page = self._stack_rows(images, 18)
        for _ in range(random.randint(0, 5)):
            left, top = random.randrange(page.width - 16), random.randrange(page.height - 16)
            points = [(left + random.randrange(16), top + random.randrange(16)) for _ in range(3)]
            ImageDraw.Draw(page).line(points, 40, 2)
        if random.random() < 0.15:
            page = page.rotate(random.choice((90, 180, 270)), expand=True)
        return Sample(page, " ".join(labels), is_page=True)

    def _generate_row(self) -> tuple[Image.Image, str]:
        """Generate a printed line on white. Most are common print, as on a receipt."""
        pixels, class_ids, is_common = self._print.generate_line()
        if not class_ids or not (is_common or self._random.random() < 0.25):
            return self._generate_row()
        levels = pixels * (255 / max(float(np.quantile(pixels, 0.6)), 1))
        image = Image.fromarray(levels.clip(0, 255).astype(np.uint8))
        size = max(image.width * _ROW_HEIGHT_PIXELS // image.height, 1), _ROW_HEIGHT_PIXELS
        return image.resize(size, Image.Resampling.BICUBIC), _decode_label(class_ids)

    def _render_unsupported_row(self) -> Image.Image:
        """Render words in a script that neither default model has."""
        random = self._random
        letters = random.choice((assets.CYRILLIC_LETTERS, assets.HEBREW_LETTERS))
        lengths = [random.randint(2, 8) for _ in range(random.randint(2, 4))]
        text = " ".join("".join(random.choices(letters, k=length)) for length in lengths)
        image = Image.new("L", (round(self._font.getlength(text)) + 8, _ROW_HEIGHT_PIXELS), 255)
        ImageDraw.Draw(image).text((4, 2), text, 0, self._font)
        return image.filter(ImageFilter.GaussianBlur(random.uniform(0, 1)))

    def _stack_rows(self, rows: list[Image.Image], gap: int) -> Image.Image:
        pitch = _ROW_HEIGHT_PIXELS + gap
        size = max(row.width for row in rows) + 4 * gap, len(rows) * pitch + gap
        image = Image.new("L", size, 255)
        for index, row in enumerate(rows):
            image.paste(row, (gap, gap + index * pitch))
        return image


def _decode_label(class_ids: list[int]) -> str:
    return "".join(ALPHABET[class_id - 1] for class_id in class_ids)
