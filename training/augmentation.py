"""Degrade a rendered line as printers, paper, scanners and codecs do."""

from enum import Enum
from random import Random

import cv2
import numpy as np
from numpy.typing import NDArray

from training.faces import GrayImage
from training.printing import dither_image, transmit_fax
from training.typesetting import CROP_HEIGHT

type FloatImage = NDArray[np.float32]

MAX_WIDTH = 2048


class Noise(Enum):
    """A field of unit-variance Gaussian noise. The value is its blur's sigma, in pixels."""

    FINE = 0.3
    MEDIUM = 0.9
    COARSE = 2
    SMOOTH = 6
    ILLUMINATION = 20


def downscale_crop(crop: FloatImage, height: int) -> FloatImage:
    """Resize `crop` from `CROP_HEIGHT` to `height` pixels, keeping its aspect ratio."""
    size = (max(2, round(crop.shape[1] * height / CROP_HEIGHT)), height)
    return cv2.resize(crop, size, interpolation=cv2.INTER_AREA)


class Augmenter:
    """Random degradations. A `foreground` is glyph coverage in [0, 1], of shape [height, width]."""

    def __init__(self, random: Random) -> None:
        self.random = random
        # Slicing a few large noise fields is much cheaper than generating noise for each line.
        generator = np.random.default_rng(random.getrandbits(64))
        white_noise = generator.standard_normal((12 * CROP_HEIGHT, 2 * MAX_WIDTH), np.float32)
        fields = {noise: cv2.GaussianBlur(white_noise, (0, 0), noise.value) for noise in Noise}
        self.noise_fields = {noise: field / field.std() for noise, field in fields.items()}
        self.y_indices, self.x_indices = np.indices((CROP_HEIGHT, MAX_WIDTH), np.float32)

    def augment_print(self, crop: GrayImage, is_clean: bool) -> GrayImage:
        """Return `crop` as dark text on a light background, at a random resolution.

        If `is_clean` is true, only the resolution, the contrast and JPEG compression vary.
        """
        random = self.random
        foreground = crop.astype(np.float32) * (1 / 255)
        if is_clean or random.random() < 0.08:
            image = self._composite_on_background(
                foreground, random.randint(24, CROP_HEIGHT), noise_level=0
            )
            return self.add_jpeg_artifacts(image) if random.random() < 0.25 else image
        if random.random() < 0.3:
            foreground = self.apply_elastic_distortion(foreground)
        if random.random() < 0.04:
            foreground = self._add_pen_stroke(foreground)
        if random.random() < 0.08:
            foreground = self._add_speckles(foreground)
        draw = random.random()
        if draw < 0.05:
            foreground = self._vary_stroke_width(foreground, edge_gain=2)
            return transmit_fax(self._composite_on_background(foreground, CROP_HEIGHT, 0), random)
        if draw < 0.09:
            return dither_image(self._composite_on_gray(foreground), random)
        if draw < 0.27:
            foreground = self._vary_stroke_width(foreground, edge_gain=50)  # A bilevel scan.
            return self._composite_on_background(
                foreground, random.choice((CROP_HEIGHT, random.randint(28, 47))), 0
            )
        if random.random() < 0.55:
            foreground = self._vary_stroke_width(foreground, edge_gain=random.uniform(1.5, 6))
        foreground = self._fade_foreground(foreground)
        if random.random() < 0.55:
            foreground = cv2.GaussianBlur(foreground, (0, 0), random.triangular(0.4, 2, 0.7))
        height = round(random.triangular(13, CROP_HEIGHT, 28))
        image = self._composite_on_background(
            foreground, height, noise_level=0.11 * random.random() ** 2
        )
        return self.add_jpeg_artifacts(image) if random.random() < 0.6 else image

    def invert_into_band(self, image: GrayImage) -> GrayImage:
        """Return light text in a dark cell. Light paper may show beside, above or below it."""
        random, height = self.random, len(image)
        inverted = cv2.bitwise_not(image)
        margins = [random.choice((0, 0, random.randint(1, height // 7))) for _ in range(4)]
        margin_level = int(inverted.max())
        return cv2.copyMakeBorder(inverted, *margins, cv2.BORDER_CONSTANT, value=margin_level)

    def add_smudges(self, image: GrayImage) -> GrayImage:
        """Blur, erase or cover one or two regions of about one character each."""
        random = self.random
        height, width = image.shape
        result = image.astype(np.float32)
        for _ in range(random.randint(1, 2)):
            dx = (np.arange(width) - random.uniform(0, width)) / height
            dy = np.arange(height)[:, None] / height - random.uniform(0.2, 0.8)
            distance = (dx / random.uniform(0.12, 0.4)) ** 2 + (dy / random.uniform(0.2, 0.7)) ** 2
            opacity = np.minimum(np.exp(-distance) * random.uniform(0.7, 1.6), 1)
            blurred = cv2.GaussianBlur(result, (0, 0), height * random.uniform(0.05, 0.14))
            intensity = random.uniform(result.min(), result.max())
            fill = random.choice((blurred, blurred, intensity, result.max()))
            result += opacity * (fill - result)
        return result.astype(np.uint8)

    def sample_noise(self, reference: FloatImage, *choices: Noise) -> FloatImage:
        """Return a random window, shaped like `reference`, of one of the noise fields `choices`."""
        field = self.noise_fields[self.random.choice(choices) if len(choices) > 1 else choices[0]]
        height, width = reference.shape
        top = self.random.randrange(field.shape[0] - height)
        left = self.random.randrange(field.shape[1] - width)
        return field[top : top + height, left : left + width]

    def apply_elastic_distortion(self, foreground: FloatImage) -> FloatImage:
        """Warp smoothly, to simulate creases and glyph shapes that the fonts lack."""
        width = foreground.shape[1]
        dx = self.sample_noise(foreground, Noise.SMOOTH) * self.random.random()
        dy = self.sample_noise(foreground, Noise.ILLUMINATION) * self.random.uniform(0, 1.6)
        map_x, map_y = self.x_indices[:, :width] + dx, self.y_indices[:, :width] + dy
        return cv2.remap(foreground, map_x, map_y, cv2.INTER_LINEAR)

    def _add_pen_stroke(self, foreground: FloatImage) -> FloatImage:
        random = self.random
        x = random.randrange(foreground.shape[1])
        start = (x, random.choice((0, CROP_HEIGHT)))
        end = (x + random.randint(-120, 120), random.randrange(CROP_HEIGHT))
        return cv2.line(foreground, start, end, random.uniform(0.3, 1), random.randint(1, 2))

    def _add_speckles(self, foreground: FloatImage) -> FloatImage:
        speckles = self.sample_noise(foreground, Noise.MEDIUM) - self.random.uniform(2.7, 3.6)
        return np.maximum(foreground, np.clip(4 * speckles, 0, 1))

    def _vary_stroke_width(self, foreground: FloatImage, edge_gain: float) -> FloatImage:
        """Thicken or thin the strokes and roughen their edges. A high `edge_gain` binarizes."""
        random = self.random
        blurred = cv2.GaussianBlur(foreground, (0, 0), random.uniform(0.5, 1.4))
        blurred *= 1 / max(float(blurred.max()), 0.2)
        edge_noise = self.sample_noise(foreground, Noise.FINE, Noise.MEDIUM, Noise.COARSE)
        blurred += edge_noise * random.uniform(0, 0.1) * np.minimum(4 * blurred + 0.5, 1)
        threshold = random.uniform(0.16, 0.58)
        return np.clip((blurred - threshold) * edge_gain + min(0.5, threshold * edge_gain), 0, 1)

    def _fade_foreground(self, foreground: FloatImage) -> FloatImage:
        random = self.random
        if random.random() < 0.45:
            noise = self.sample_noise(
                foreground, Noise.MEDIUM, Noise.COARSE, Noise.SMOOTH, Noise.ILLUMINATION
            )
            foreground = foreground * np.clip(0.8 + noise * random.uniform(0.1, 0.35), 0.1, 1)
        if random.random() < 0.07:  # Faded thermal paper keeps only parts of the strokes.
            noise = self.sample_noise(foreground, Noise.FINE, Noise.MEDIUM)
            noise = noise + self.sample_noise(foreground, Noise.SMOOTH, Noise.ILLUMINATION)[:1] / 2
            foreground = foreground * np.clip(noise + random.uniform(0.5, 1.4), 0.08, 1)
        if random.random() < 0.2:  # Dead elements of a thermal print head.
            for _ in range(random.randint(1, 2 + foreground.shape[1] // 30)):
                column = random.randrange(foreground.shape[1])
                foreground[:, column : column + random.randint(1, 3)] *= random.uniform(0, 0.5)
        if random.random() < 0.07:  # A dead dot-matrix pin, or a paper feed error.
            row = random.randrange(CROP_HEIGHT)
            foreground[row : row + random.randint(1, 3)] *= random.uniform(0, 0.6)
        return foreground

    def _composite_on_gray(self, foreground: FloatImage) -> GrayImage:
        """Return gray text, or text on a shaded background, for dithering."""
        random = self.random
        background = random.choice((255, random.uniform(165, 250)))
        text_level = random.choice((0, random.uniform(0, background - 140)))
        coverage = downscale_crop(foreground, random.randint(34, CROP_HEIGHT))
        return (background - (background - text_level) * coverage).astype(np.uint8)

    def _composite_on_background(
        self, foreground: FloatImage, height: int, noise_level: float
    ) -> GrayImage:
        """Downscale to `height` pixels, add noise, and apply a random background and contrast."""
        random = self.random
        foreground = downscale_crop(foreground, height)
        background = random.choice((255, random.uniform(220, 255), random.uniform(130, 255)))
        contrast = background * random.choice(
            (1, random.uniform(0.5, 1), random.uniform(0.15, 0.7))
        )
        if noise_level:
            noise = self.sample_noise(foreground, Noise.FINE, Noise.MEDIUM)
            foreground += noise * noise_level * 0.8
            if random.random() < 0.3:
                stains = self.sample_noise(
                    foreground, Noise.SMOOTH, Noise.ILLUMINATION, Noise.ILLUMINATION
                )
                foreground += stains * random.uniform(0, 0.12)
            if random.random() < 0.2:  # Scanners sharpen.
                self.sharpen_in_place(foreground, sigma=1.2)
        return np.clip(background - contrast * foreground, 0, 255).astype(np.uint8)

    def sharpen_in_place(self, image: FloatImage, sigma: float) -> None:
        """Apply an unsharp mask of random strength."""
        image += (image - cv2.GaussianBlur(image, (0, 0), sigma)) * self.random.uniform(0.3, 1.5)

    def add_jpeg_artifacts(self, image: GrayImage) -> GrayImage:
        quality = (cv2.IMWRITE_JPEG_QUALITY, self.random.randint(25, 95))
        return cv2.imdecode(cv2.imencode(".jpg", image, quality)[1], cv2.IMREAD_GRAYSCALE)
