"""Generate textures for the backgrounds and letters of scene text."""

from random import Random

import cv2
import numpy as np

from training.faces import GrayImage

TEXTURE_WIDTH, TEXTURE_HEIGHT = 800, 500
SHAPES_PER_TEXTURE = 6000
MAX_RADIUS = 120


def generate_texture(random: Random) -> GrayImage:
    """Draw overlapping disks and bars whose radii have the density 1 / r^3.

    This is the dead leaves model (Lee, Mumford and Huang, 2001), whose edges and contrasts have the
    statistics of photographs.
    """
    image = np.full((TEXTURE_HEIGHT, TEXTURE_WIDTH), 128, np.uint8)
    min_radius, bar_probability = random.uniform(2, 9), random.random() ** 2
    for _ in range(SHAPES_PER_TEXTURE):
        radius = round(min(min_radius / (1 - random.random()) ** 0.5, MAX_RADIUS))
        x, y = random.randrange(TEXTURE_WIDTH), random.randrange(TEXTURE_HEIGHT)
        intensity = random.randrange(256)
        if random.random() < bar_probability:
            end = x + random.randint(-6, 6) * radius, y + random.randint(-2, 2) * radius
            cv2.line(image, (x, y), end, intensity, max(1, radius // 2))
        else:
            cv2.circle(image, (x, y), radius, intensity, cv2.FILLED)
    return cv2.GaussianBlur(image, (0, 0), random.uniform(0.5, 1.5))
