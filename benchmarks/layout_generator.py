"""Generate pages of the kinds in `layouts`, with other words, fonts, sizes and spacing."""

import random
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image, ImageChops, ImageDraw, ImageFont, ImageOps

_WORDS = (  # noqa: SIM905
    "account annual balance before bridge budget cargo charge client copper council credit deposit "
    "engine estate family figure forest freight garden harbor income invoice island journey ledger "
    "margin market member method monthly network notice office parcel payment period quarter "
    "record region repair review sample season service station street supply survey tenant timber "
    "travel value vendor weekly window winter"
).split()


class PageGenerator:
    """Draws one page. `lines` collects its text in reading order."""

    def __init__(self, font_path: Path, seed: str) -> None:
        self.random = random.Random(seed)
        self.size = self.random.randint(22, 36)
        self.font = ImageFont.truetype(font_path, self.size)
        self.pitch = round(self.size * self.random.uniform(1.6, 2.1))
        self.image = Image.new("RGB", (42 * self.size, 11 * self.pitch), "white")
        self.draw, self.lines = ImageDraw.Draw(self.image), list[str]()

    def generate_label(self) -> str:
        return " ".join(self.random.sample(_WORDS, 2)).capitalize()

    def generate_amount(self) -> str:
        return f"{self.random.uniform(10, 999):.2f}"

    def draw_text(self, x: float, row: float, text: str, anchor: str, color: str = "black") -> None:
        """Draw `text` at `x` font sizes from the left, on the middle of `row`."""
        position = x * self.size, (row + 1.5) * self.pitch
        self.draw.text(position, text, color, self.font, anchor + "m")

    def draw_band(self, left: float, right: float, row: int, color: str) -> None:
        top = (row + 1.08) * self.pitch
        self.draw.rectangle(
            (left * self.size, top, right * self.size, top + 0.84 * self.pitch), color
        )

    def render_prose(self, line_count: int, width: int = 36) -> tuple[Image.Image, list[str]]:
        """Return a block of lines that are at most `width` font sizes long, and the lines."""
        pitch, lines = round(1.45 * self.size), []
        image = Image.new("RGB", (width * self.size, line_count * pitch), "white")
        for row in range(line_count):
            words: list[str] = []
            while self.font.getlength(" ".join(words)) < image.width:
                is_amount = self.random.random() < 0.15
                words.append(self.generate_amount() if is_amount else self.random.choice(_WORDS))
            lines.append(" ".join(words[:-1]))
            ImageDraw.Draw(image).text((0, (row + 0.5) * pitch), lines[-1], 0, self.font, "lm")
        return image, lines

    def paste_prose(self, line_count: int) -> None:
        block, self.lines = self.render_prose(line_count)
        self.image.paste(block, (2 * self.size, self.pitch))


def draw_signs(style: str, page: PageGenerator) -> None:
    dash = page.random.choice("-–−" if style == "lone" else "–−")
    if bytes(page.font.getmask(dash)) == bytes(page.font.getmask("\uffff")):  # the font lacks it
        dash = "–"
    for row in range(8):
        page.draw_text(2, row, label := page.generate_label(), "l")
        cells = [label]
        for right in (22, 30, 38):
            text, is_negative = page.generate_amount(), page.random.random() < 0.45
            if is_negative and style == "accounting":
                page.draw_text(right - 5.5, row, dash, "l")
                cells.append(dash)
            elif is_negative:
                lone_sign = page.random.choice((dash, "+"))
                text = {"leading": "-" + text, "trailing": text + "-", "lone": lone_sign}[style]
            page.draw_text(right, row, text, "r")
            cells.append(text)
        page.lines.append(" ".join(cells))


def draw_shaded_table(style: str, page: PageGenerator) -> None:
    dark_color = page.random.choice(("black", "#1b2a5c", "#c81e1e", "#444444", "#1d5c2e"))
    level = page.random.randint(205, 238)
    for row in range(8):
        cells = [page.generate_label(), str(page.random.randint(1, 99)), page.generate_amount()]
        colors = ["black"] * 3
        if style == "dither" and row % 2:
            page.draw_band(1, 40, row, f"rgb({level},{level},{level})")
        elif (style == "header" and row in (0, 7)) or (style == "stripes" and row % 2):
            page.draw_band(1, 40, row, dark_color)
            colors = ["white"] * 3
        elif style in ("badges", "cells") and row % 3 == 1:
            half_width = 1 if style == "badges" else 3.5
            page.draw_band(22 - half_width, 22 + half_width, row, dark_color)
            colors[1] = "white"
        for x, text, anchor, color in zip((2, 22, 38), cells, "lmr", colors, strict=True):
            page.draw_text(x, row, text, anchor, color)
        page.lines.append(" ".join(cells))
    if style == "dither":
        page.image = page.image.convert("L").convert("1")


def draw_combs(style: str, page: PageGenerator) -> None:
    width, gap = page.random.uniform(1.25, 1.7), 0.2 * (style == "separate")
    line_width = page.random.randint(1, 3)
    for row in (0, 2, 4, 6, 8):
        page.draw_text(2, row, label := page.generate_label(), "l")
        digits = "".join(page.random.choices("0123456789", k=page.random.randint(7, 10)))
        text = page.random.choice(_WORDS).upper() if style == "letters" else digits
        middle = (row + 1.5) * page.pitch
        top, bottom = middle - 0.85 * page.size, middle + 0.85 * page.size
        for index in range(10):
            x = 16 + index * (width + gap)
            left, right = x * page.size, (x + width) * page.size
            if style == "ticks":
                tick_top = bottom - 0.45 * page.size
                points = (left, tick_top), (left, bottom), (right, bottom), (right, tick_top)
            else:
                points = (left, top), (left, bottom), (right, bottom), (right, top), (left, top)
            page.draw.line(points, "black", line_width)
            page.draw_text(x + width / 2, row, text[index : index + 1], "m")
        page.lines.append(f"{label} {text}")


def draw_tight_cells(is_ruled: bool, page: PageGenerator) -> None:
    gap = page.random.uniform(*(0.12, 0.5) if is_ruled else (0.4, 0.6))
    width = page.font.getlength("000.00") / page.size + gap
    for row in range(8):
        cells = [f"{page.random.uniform(100, 999):.2f}" for _ in range(7)]
        for index, text in enumerate(cells):
            page.draw_text(2 + (index + 0.5) * width, row, text, "m")
            left, top = (2 + index * width) * page.size, (row + 1) * page.pitch
            if is_ruled:
                box = left, top, (2 + (index + 1) * width) * page.size, top + page.pitch
                page.draw.rectangle(box, outline="black")
        page.lines.append(" ".join(cells))


def draw_leaders(page: PageGenerator) -> None:
    unit, has_prices = page.random.choice((".", ". ", ".  ")), page.random.random() < 0.4
    for row in range(9):
        label = page.generate_label()
        number = page.generate_amount() if has_prices else str(page.random.randint(1, 130))
        start = 2.4 + page.font.getlength(label) / page.size
        length = (38.6 - start) * page.size - page.font.getlength(number)
        page.draw_text(2, row, label, "l")
        page.draw_text(start, row, unit * int(length / page.font.getlength(unit)), "l")
        page.draw_text(39, row, number, "r")
        page.lines.append(f"{label} {number}")


def draw_overlay(is_stamp: bool, page: PageGenerator) -> None:
    page.paste_prose(9)
    layer = Image.new("RGB", page.image.size, "white")
    draw, center = ImageDraw.Draw(layer), (layer.width / 2, 0.45 * layer.height)
    colors = ("#d03030", "#3040c0") if is_stamp else ("#c8c8c8", "#d8d8d8", "#f8b0c0")
    color, word = page.random.choice(colors), page.random.choice(("DRAFT", "COPY", "RECEIVED"))
    font = page.font.font_variant(size=page.size * (2 if is_stamp else 5))
    draw.text(center, word, color, font, "mm")
    if is_stamp:
        box = np.add(draw.textbbox(center, word, font, "mm"), (-20, -20, 20, 20))
        draw.rectangle(box.tolist(), outline=color, width=4)
    layer = layer.rotate(page.random.uniform(0, 30), Image.Resampling.BICUBIC, fillcolor="white")
    page.image = ImageChops.multiply(page.image, layer)


def draw_show_through(page: PageGenerator) -> None:
    page.paste_prose(5)
    back, opacity = Image.new("RGB", page.image.size, "white"), page.random.uniform(0.06, 0.2)
    back.paste(page.render_prose(10)[0], (2 * page.size, page.pitch + page.size // 2))
    back = ImageOps.mirror(back).point(lambda level: 255 - opacity * (255 - level))
    page.image = ImageChops.multiply(page.image, back)


def draw_mixed_orientation(page: PageGenerator) -> None:
    page.image = Image.new("RGB", (42 * page.size, 34 * page.size), "white")
    page.paste_prose(7)
    block, lines = page.render_prose(page.random.choice((1, 3)), 18)
    block = block.rotate(page.random.choice((90, 180, 270)), expand=True)
    page.image.paste(block, (2 * page.size, 15 * page.size))
    page.lines += lines


def draw_skewed_table(page: PageGenerator) -> None:
    draw_shaded_table("plain", page)
    angle = page.random.uniform(-7, 7)
    page.image = page.image.rotate(angle, Image.Resampling.BICUBIC, True, fillcolor="white")


KINDS: dict[str, Callable[[PageGenerator], None]] = {
    **{
        f"signs_{style}": partial(draw_signs, style)
        for style in ("accounting", "leading", "trailing", "lone")
    },
    **{
        f"inverted_{style}": partial(draw_shaded_table, style)
        for style in ("header", "stripes", "badges", "cells")
    },
    **{
        f"combs_{style}": partial(draw_combs, style)
        for style in ("joined", "letters", "separate", "ticks")
    },
    "dither": partial(draw_shaded_table, "dither"),
    "tight_cells_open": partial(draw_tight_cells, False),
    "tight_cells_ruled": partial(draw_tight_cells, True),
    "leaders": draw_leaders,
    "overlay_watermark": partial(draw_overlay, False),
    "overlay_stamp": partial(draw_overlay, True),
    "show_through": draw_show_through,
    "mixed_orientation": draw_mixed_orientation,
    "skew": draw_skewed_table,
}


def generate_page(kind: str, font_path: Path, seed: int) -> tuple[Image.Image, str]:
    """Return a page of one of `KINDS`, and its text."""
    page = PageGenerator(font_path, f"{kind} {font_path.name} {seed}")
    KINDS[kind](page)
    return page.image, "\n".join(page.lines)
