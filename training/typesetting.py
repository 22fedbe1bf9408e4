"""Typeset a line, and crop it as a text detector would. Foreground is 255 and background 0."""

from random import Random

import cv2
import numpy as np

from training.faces import Face, Glyph, GrayImage
from training.printing import print_dot_matrix

CROP_HEIGHT = 48
BASELINE = 1.25  # In ems from the top of the strip, the image that a line is rendered into.
STRIP_HEIGHT = 1.75


def typeset_line(
    text: str,
    face: Face,
    emphasis_face: Face,
    random: Random,
    is_sign: bool = False,
    initial_scale: float = 1,
) -> GrayImage:
    """Render `text` into a strip in `face`, with occasional words in `emphasis_face`.

    If `is_sign` is true, letter spacing varies more often. `initial_scale` scales the first letter.
    """
    em = face.size
    trackings = (0, random.uniform(-0.05, 0.08), random.uniform(0, 0.3))
    tracking = random.choices(trackings, (4, 6, 3) if is_sign else (7, 6, 1))[0]
    if is_sign and " " not in text and random.random() < 0.04:
        tracking = random.uniform(0.25, 0.9)
    elif is_sign and random.random() < 0.15:
        tracking = random.uniform(-0.1, -0.02)
    tracking = round(tracking * em) if face.is_bilevel else tracking * em
    is_monospaced = face.glyphs["I"].advance == face.glyphs["M"].advance
    space_scale = (
        random.uniform(0.8, 1.2)
        if is_monospaced
        else random.choice((1, random.triangular(0.5, 2.6, 0.7)))
    )
    space_width = max(face.glyphs[" "].advance * space_scale, 0.17 * em) + max(tracking, 0)
    kerning = 0 if em < 30 else random.choice((0, 0.01, 0.02)) * em
    positioned_glyphs = []
    pen_x = float(em)
    current_face = face
    for character in text:
        if character == " ":
            pen_x += space_width + tracking
            current_face = emphasis_face if random.random() < 0.25 else face
            continue
        glyph = current_face.glyphs.get(character) or face.glyphs[character]
        if initial_scale != 1 and not positioned_glyphs:
            glyph = glyph.scale(initial_scale, initial_scale)
        positioned_glyphs.append((glyph, round(pen_x) + glyph.left))
        pen_x += glyph.advance + tracking + kerning * random.uniform(-2, 1.5)
    return _draw_glyphs(positioned_glyphs, round(pen_x) + 2 * em, em)


def typeset_boxed_line(text: str, face: Face, random: Random) -> GrayImage:
    """Render each character in its own box, or between the ticks of a comb, as on a form."""
    em, glyphs = face.size, [face.glyphs[character] for character in text]
    pitch = round(max(glyph.advance for glyph in glyphs) + em * random.uniform(0.15, 0.65))
    positioned_glyphs = [
        (glyph, em + index * pitch + round((pitch - glyph.advance) / 2) + glyph.left)
        for index, glyph in enumerate(glyphs)
    ]
    right = em + pitch * (len(glyphs) + random.choice((0, 0, 1, 2)))
    strip = _draw_glyphs(positioned_glyphs, right + em, em)
    top, bottom = (round(em * random.uniform(*span)) for span in ((0.15, 0.42), (1.38, 1.62)))
    is_comb, gap = random.random() < 0.3, random.choice((0, 0, em // 12))
    intensity, thickness = random.choice((255, random.randint(90, 255))), random.randint(1, 2)
    for left in range(em, right, pitch):
        if is_comb:
            tick_top = bottom - round(0.3 * em)
            corners = (left, tick_top), (left, bottom), (left + pitch, bottom)
            points = np.int32([*corners, (left + pitch, tick_top)])
            cv2.polylines(strip, [points], False, intensity, thickness)
        else:
            cv2.rectangle(
                strip, (left + gap, top), (left + pitch - gap, bottom), intensity, thickness
            )
    return strip


def _draw_glyphs(positioned_glyphs: list[tuple[Glyph, int]], width: int, em: int) -> GrayImage:
    """Draw each (glyph, left) on the baseline of a new strip."""
    strip = np.zeros((round(STRIP_HEIGHT * em), width), np.uint8)
    baseline = round(BASELINE * em)
    for glyph, left in positioned_glyphs:
        top = max(baseline + glyph.top, 0)
        bitmap = glyph.bitmap
        region = strip[top : top + bitmap.shape[0], left : left + bitmap.shape[1]]
        if region.shape != bitmap.shape:
            bitmap = bitmap[: region.shape[0], : region.shape[1]]
        np.maximum(region, bitmap, out=region)
    return strip


def upscale_strip(strip: GrayImage, face: Face, random: Random) -> GrayImage:
    """Upscale the strip of a small face: pixels become squares, blobs or dot-matrix dots."""
    if face.size >= 30:
        return strip
    if face.is_bilevel and face.size > 14 and random.random() < 0.15:
        strip = np.maximum(strip, np.roll(strip, 1, axis=1))  # Bold by double strike.
    factor = max(2, round(48 / face.size))
    if face.is_bilevel and face.size <= 16 and random.random() < 0.3:
        return print_dot_matrix(strip, max(factor, 4), random)
    has_square_pixels = face.is_bilevel and random.random() < 0.7
    interpolation = cv2.INTER_NEAREST if has_square_pixels else cv2.INTER_LINEAR
    upscaled = cv2.resize(strip, None, fx=factor, fy=factor, interpolation=interpolation)
    if has_square_pixels and factor >= 3 and random.random() < 0.25:
        gap = np.uint8(random.choice((255, 255, 150)))
        upscaled[::factor] -= np.minimum(upscaled[::factor], gap)
        if random.random() < 0.6:
            upscaled[:, ::factor] -= np.minimum(upscaled[:, ::factor], gap)
    return upscaled


def crop_line(
    strip: GrayImage, width_scale: float, random: Random, is_isolated: bool = False
) -> GrayImage:
    """Crop the line at `CROP_HEIGHT`, with random margins, skew and shear.

    Unless `is_isolated` is true, the crop may include parts of neighboring lines.
    """
    em = strip.shape[0] / STRIP_HEIGHT
    left, top, width, height = cv2.boundingRect(strip)
    bottom = top + height
    if height < 0.4 * em or random.random() < 0.25:
        top, bottom = min(top, round(0.5 * em)), max(bottom, round(1.42 * em))
    height = bottom - top
    max_margin = random.choices((0.04, 0.15, 0.3, 0.6, 1), (19, 35, 32, 11, 3))[0]
    above, below = (height * random.uniform(-0.03, max_margin) for _ in range(2))
    before, after = (
        em * random.uniform(-0.02, 2.5 if random.random() < 0.03 else 0.08 + max_margin)
        for _ in range(2)
    )
    rise = random.gauss(0, random.choices((0, 0.07, 0.25), (45, 47, 8))[0] * height)
    slope = float(np.clip(rise / width, -0.06, 0.06))
    crop_height = height + above + below + abs(slope) * width * 0.85
    scale_y = CROP_HEIGHT / crop_height
    scale_x = scale_y * width_scale
    shear = random.choices((0, random.gauss(0, 0.04), random.uniform(0.1, 0.25)), (70, 26, 4))[0]

    page, offset = (strip, 0) if is_isolated else add_neighboring_lines(strip, top, bottom, random)
    linear = np.array([[scale_x, -scale_x * (shear + slope)], [scale_y * slope, scale_y]])
    center = (left + width / 2, offset + top + height / 2)
    target = ((before + width / 2) * scale_x, (CROP_HEIGHT + (above - below) * scale_y) / 2)
    matrix = np.column_stack((linear, target - linear @ center + linear @ (0.5, 0.5) - 0.5))
    size = (max(8, round((before + width + after) * scale_x)), CROP_HEIGHT)
    if scale_x < 0.7:
        page = cv2.blur(page, (3, 1))  # Prevents aliasing of thin strokes.
    return cv2.warpAffine(page, matrix, size, flags=cv2.INTER_LINEAR)


def add_cell_borders(crop: GrayImage, random: Random) -> GrayImage:
    """Put `crop` in a table cell or a form box, and keep some of the borders in the result."""
    above, below = (random.randint(2, random.choice((8, 22))) for _ in range(2))
    before, after = (random.randint(4, random.choice((16, 40, 110))) for _ in range(2))
    cell = cv2.copyMakeBorder(crop, above, below, before, after, cv2.BORDER_CONSTANT)
    outer_margins = [random.choice((0, 0, random.randint(1, 8))) for _ in range(4)]
    thickness, intensity = random.randint(1, 4), random.choice((255, random.randint(90, 255)))
    cell = cv2.copyMakeBorder(
        cell, *(gap + thickness for gap in outer_margins), cv2.BORDER_CONSTANT
    )
    is_grid = random.random() < 0.5  # The borders continue into adjacent cells.
    height, width = cell.shape
    rows = slice(None) if is_grid else slice(outer_margins[0], height - outer_margins[1])
    columns = slice(None) if is_grid else slice(outer_margins[2], width - outer_margins[3])
    sides = (cell[:, columns], cell[::-1, columns], cell[rows].T, cell[rows].T[::-1])
    has_all_borders = random.random() < 0.4
    for side, gap in zip(sides, outer_margins, strict=True):
        if has_all_borders or random.random() < 0.65:
            side[gap : gap + thickness] = intensity
    size = (round(width * CROP_HEIGHT / height), CROP_HEIGHT)
    return cv2.resize(cell, size, interpolation=cv2.INTER_AREA)


def add_neighboring_lines(
    strip: GrayImage, top: int, bottom: int, random: Random
) -> tuple[GrayImage, int]:
    """Randomly add text lines or rules above and below rows `top:bottom` of `strip`.

    Return the resulting image and the strip's vertical offset in it.
    """
    if random.random() < 0.55:
        return strip, 0
    height, width = strip.shape
    page = np.zeros((3 * height, width), np.uint8)
    line = strip[top:bottom]
    page[height + top : height + bottom] = line
    for is_above in (True, False):
        draw = random.random()
        gap = round(len(line) * random.triangular(0.03, 0.45, 0.1))
        if draw < 0.55:
            neighbor = np.roll(line, random.randrange(width), axis=1)
        elif draw < 0.75:
            period = random.randint(6, 30)
            dashes = np.arange(width) % period < period * random.choice((0.5, 0.7, 1, 1))
            neighbor = np.tile(dashes * np.uint8(255), (random.randint(1, 4), 1))
            gap //= 2
        else:
            continue
        start = max(0, height + top - gap - len(neighbor) if is_above else height + bottom + gap)
        page[start : start + len(neighbor)] = neighbor[: len(page) - start]
    return page, height
