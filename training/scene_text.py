"""Render scene text: storefronts, street signs and license plates."""

import math
from random import Random

import cv2
import numpy as np

from training.augmentation import Augmenter, FloatImage, Noise, downscale_crop
from training.faces import GrayImage
from training.typesetting import CROP_HEIGHT, add_neighboring_lines


def distort_lettering(strip: GrayImage, random: Random) -> GrayImage:
    """Randomly thicken the strokes, warp the glyphs, and bend the line into an arc."""
    if random.random() < 0.35:
        strip = cv2.dilate(strip, np.ones((random.randint(1, 4), random.randint(2, 4)), np.uint8))
    if random.random() < 0.35:
        strip = _warp_glyph_shapes(strip, random)
    if random.random() < 0.1:
        strip = cv2.copyMakeBorder(strip, 36, 36, 0, 0, cv2.BORDER_CONSTANT)
        map_y, map_x = np.indices(strip.shape, np.float32)
        map_y -= random.uniform(-24, 44) * ((2 * map_x / strip.shape[1] - 1) ** 2 - 0.5)
        strip = cv2.remap(strip, map_x, map_y, cv2.INTER_LINEAR)
    return strip


def _warp_glyph_shapes(strip: GrayImage, random: Random) -> GrayImage:
    """Simulate glyph shapes that the fonts lack: a shifted midline, a slant and uneven widths."""
    height, width = strip.shape
    map_y, map_x = np.indices(strip.shape, np.float32)
    map_x += (map_y - height / 2) * random.choice((0, 0, random.uniform(-0.1, 0.35)))
    map_y += random.uniform(-4, 4) * np.sin((map_y / height - 0.25) * 2 * math.pi).clip(0)
    for coordinates, sigma in ((map_x, 3.5), (map_y, 1.5)):
        knots = [[random.gauss(0, sigma) for _ in range(width // 28 + 2)] for _ in range(3)]
        field = cv2.resize(np.float32(knots), (width, height), interpolation=cv2.INTER_CUBIC)
        coordinates += field * random.random()
    return cv2.remap(strip, map_x, map_y, cv2.INTER_LINEAR)


def crop_with_perspective(strip: GrayImage, random: Random) -> GrayImage:
    """Apply a random perspective transform, and crop an upright box of height `CROP_HEIGHT`."""
    left, top, width, height = cv2.boundingRect(strip)
    if random.random() < 0.15:
        strip = _tile_word(strip, left, width, round(height * random.uniform(0.2, 0.4)))
    page, offset = add_neighboring_lines(strip, top, top + height, random)
    unit_square = np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)]) / 2
    corners = unit_square * (width, height)
    source = corners + np.array((left + width / 2, offset + top + height / 2))
    strength = random.choices((0.3, 1, 2.5), (35, 50, 15))[0]
    corners[:, 0] *= math.exp(random.gauss(-0.16, 0.34))
    corners[:, 1] *= 1 + unit_square[:, 0] * random.gauss(0, 0.09) * strength
    corners[:, 0] += corners[:, 1] * random.gauss(0, 0.08) * strength
    corners[:, 1] += unit_square[:, 0] * height * np.clip(random.gauss(0, 0.17) * strength, -1, 1)
    max_margin = random.choice((0.03, 0.1, 0.22, 0.3, 0.45))
    margins = height * np.array([random.uniform(-0.08, max_margin) for _ in range(4)])
    top_left, bottom_right = corners.min(axis=0) - margins[:2], corners.max(axis=0) + margins[2:]
    scale = CROP_HEIGHT / (bottom_right - top_left)[1]
    target = (corners - top_left) * scale
    matrix = cv2.getPerspectiveTransform(source.astype(np.float32), target.astype(np.float32))
    return cv2.warpPerspective(
        page, matrix, (max(8, round((bottom_right - top_left)[0] * scale)), CROP_HEIGHT)
    )


def _tile_word(strip: GrayImage, left: int, width: int, gap: int) -> GrayImage:
    """Repeat the word horizontally, so that a loose crop includes parts of its neighbors."""
    word = strip[:, left : left + width + gap]
    return word[:, (np.arange(strip.shape[1]) - left) % word.shape[1]]


class SceneRenderer:
    """Renders text as a photographed sign.

    Until exposure is applied, the background has intensity 0 and the letters 1.
    """

    def __init__(self, augmenter: Augmenter, textures: list[GrayImage], random: Random) -> None:
        self.augmenter = augmenter
        self.textures = textures
        self.random = random

    def render_scene(self, crop: GrayImage) -> GrayImage:
        random, augmenter = self.random, self.augmenter
        foreground = crop.astype(np.float32) * (1 / 255)
        if random.random() < 0.4:
            foreground = augmenter.apply_elastic_distortion(foreground)
        scene = self._composite_letters(self._render_background(foreground), foreground)
        if random.random() < 0.06:  # An occluding pole, wire or branch.
            self._draw_line(scene, random.uniform(-1, 1.3), random.randint(1, 3))
        if random.random() < 0.35:
            noise = augmenter.sample_noise(foreground, Noise.ILLUMINATION)
            illumination = noise * random.uniform(0, 0.3)
            scene = (scene + random.uniform(-1.5, 0.5)) * np.maximum(1 + illumination, 0.25)
        blur_sigmas = (0.5, random.uniform(0.6, 1.6), random.uniform(1.4, 2.9))
        blur_sigma = random.choices(blur_sigmas, (1.5, 5, 3.5))[0]
        scene = cv2.GaussianBlur(
            scene, (0, 0), blur_sigma * random.uniform(0.7, 1.25), sigmaY=blur_sigma
        )
        if random.random() < 0.3:  # Blooming thickens or thins the strokes.
            gamma = math.exp(random.uniform(-0.8, 0.8))
            scene = np.sign(scene) * np.abs(scene) ** gamma
        scene = downscale_crop(scene, round(random.triangular(14, CROP_HEIGHT, 28)))
        if random.random() < 0.3:  # Cameras sharpen.
            augmenter.sharpen_in_place(scene, sigma=1.5)
        noise = augmenter.sample_noise(scene, Noise.FINE, Noise.MEDIUM)
        scene += noise * 0.09 * random.random() ** 2
        contrast = math.exp(random.uniform(math.log(17), math.log(190)))
        exposed = (scene - scene.mean()) * contrast * random.choice((-1, 1))
        exposed += random.triangular(10, 245)
        image = np.clip(exposed, 0, 255).astype(np.uint8)
        is_compressed = contrast > 30 and random.random() < 0.6
        return augmenter.add_jpeg_artifacts(image) if is_compressed else image

    def _render_background(self, foreground: FloatImage) -> FloatImage:
        random, augmenter = self.random, self.augmenter
        noise = augmenter.sample_noise(
            foreground, Noise.MEDIUM, Noise.COARSE, Noise.SMOOTH, Noise.ILLUMINATION
        )
        background = noise * (0.22 * random.random() ** 2)
        if random.random() < 0.35:
            background += self._sample_texture(foreground) * random.uniform(0.04, 0.28)
        if random.random() < 0.08:  # Reflections and foliage.
            noise = augmenter.sample_noise(foreground, Noise.SMOOTH, Noise.ILLUMINATION)
            patch_mask = noise > random.uniform(0, 1.2)
            background += patch_mask * np.float32(random.uniform(-0.8, 0.55))
        if random.random() < 0.15:  # Boards, bricks and shutters.
            orientations = ((background,), (background.T,), (background, background.T))
            for view in random.choice(orientations):
                period, depth = random.randint(4, 26), random.uniform(-0.6, 0.5)
                for row in range(random.randint(1, 2)):
                    view[period // 2 + row :: period] += depth
        for _ in range(random.choice((0, 0, 0, 0, 1, 2, 4))):
            self._draw_line(background, random.uniform(-0.8, 0.6), random.randint(1, 5))
        left, top, width, height = cv2.boundingRect((foreground > 0.5).view(np.uint8))
        right, bottom, image_width = left + width, top + height, foreground.shape[1]
        for probability, start, end in (  # The sign's edges.
            (0.22, (0, top - 6), (image_width, top - 6)),
            (0.22, (0, bottom + 6), (image_width, bottom + 6)),
            (0.12, (left - 7, 0), (left - 7, CROP_HEIGHT)),
            (0.12, (right + 7, 0), (right + 7, CROP_HEIGHT)),
        ):
            if random.random() < probability:
                endpoints = [
                    (x + random.randint(-2, 2), y + random.randint(-3, 3)) for x, y in (start, end)
                ]
                cv2.line(background, *endpoints, random.uniform(-1.5, 1.8), random.randint(2, 9))
        return background

    def _composite_letters(self, scene: FloatImage, foreground: FloatImage) -> FloatImage:
        random, augmenter = self.random, self.augmenter
        fill_intensity = np.float32(1)
        if random.random() < 0.35:  # The sides of raised letters, or their shadow.
            dx, dy = random.randint(-6, 6), random.randint(-4, 6)
            depths = (0.34, 0.67, 1) if random.random() < 0.7 else (1,)
            shifts = [(round(dy * depth), round(dx * depth)) for depth in depths]
            extrusion = np.max([np.roll(foreground, shift, (0, 1)) for shift in shifts], axis=0)
            intensity = random.choice((random.uniform(-1.2, -0.2), random.uniform(0.3, 1.5)))
            scene += extrusion * (intensity - scene)
            if abs(intensity) > 0.9 and random.random() < 0.3:
                fill_intensity = np.float32(random.uniform(0.1, 0.5))
        if random.random() < 0.2:
            kernel_size = random.choice((3, 3, 5, 5, 7))
            outline = cv2.dilate(
                foreground, cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (kernel_size, kernel_size))
            )
            intensity = random.choice((random.uniform(-1.3, -0.3), random.uniform(0.3, 0.6), 1.3))
            scene += outline * (intensity - scene)
            if abs(intensity) > 0.9 and kernel_size < 7 and random.random() < 0.6:
                fill_intensity = np.float32(random.uniform(-0.2, 0.4))
        noise = augmenter.sample_noise(foreground, Noise.COARSE, Noise.SMOOTH, Noise.ILLUMINATION)
        fill = fill_intensity + noise * (0.25 * random.random() ** 2)
        if random.random() < 0.2:
            fill += self._sample_texture(foreground) * random.uniform(0.05, 0.25)
        return scene + foreground * (fill - scene)

    def _sample_texture(self, reference: FloatImage) -> FloatImage:
        """Return a texture patch shaped like `reference`, with zero mean and unit contrast."""
        random = self.random
        texture = random.choice(self.textures)
        texture = texture.T if random.random() < 0.5 else texture
        height = random.randint(24, 120)
        width = min(math.ceil(height * reference.shape[1] / len(reference)), texture.shape[1])
        top, left = (
            random.randint(0, max_offset)
            for max_offset in np.subtract(texture.shape, (height, width))
        )
        patch = cv2.resize(texture[top : top + height, left : left + width], reference.shape[::-1])
        centered = patch - patch.mean(dtype=np.float32)
        return centered / (centered.std() + 3) * random.choice((-1, 1))

    def _draw_line(self, scene: FloatImage, intensity: float, thickness: int) -> None:
        random = self.random
        x = random.randrange(scene.shape[1])
        dx = round(random.gauss(0, random.choice((3, 40, 300))))
        cv2.line(scene, (x - dx, 0), (x + dx, CROP_HEIGHT), intensity, thickness)
