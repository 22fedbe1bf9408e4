"""Pages of bare rectangles, on which a character is half an em wide."""

import math
from itertools import accumulate, chain, pairwise

import numpy as np
from PIL import Image

from app.document.features import PageFeatures
from app.document.geometry import (
    build_rotation_matrix,
    compute_bounding_boxes,
    compute_bounding_quad,
    get_corners,
)
from app.document.results import Page, TextLine
from app.ocr.layout.analysis import analyze_layout
from app.structure.analysis import build_blocks
from app.structure.placement import LineLayout
from ctc_core.results import Span

EM, PITCH, PAGE_SIZE = 20, 25, 2000
VOCABULARY = "harbor river copper account station letter window journey price engine order".split()  # noqa: SIM905


def generate_sentence(rng, word_count):
    return " ".join(rng.choice(VOCABULARY, word_count)).capitalize() + "."


def measure_text(text, size=EM):
    return (len(text) - 0.4 * text.count(" ")) * size / 2


def wrap_text(text, width, indent=0):
    lines = []
    for word in text.split():
        if lines and measure_text(f"{lines[-1]} {word}") <= width - indent * (len(lines) == 1):
            lines[-1] += f" {word}"
        else:
            lines.append(word)
    return lines


class Typesetter:
    def __init__(self):
        self.words, self.rules, self.figures, self.unread = [], [], [], []

    def add_line(self, x, y, text, size=EM, is_bold=False):
        for word in text.split():
            self.words.append((word, (x, y, x + measure_text(word, size), y + size), size, is_bold))
            x += measure_text(word, size) + 0.3 * size

    def add_lines(self, x, y, lines, indent=0, **font):
        """Return the y of the next line."""
        for index, line in enumerate(lines):
            self.add_line(x + indent * (not index), y + index * PITCH, line, **font)
        return y + len(lines) * PITCH

    def add_prose(self, x, y, width=700, word_count=40):
        text = generate_sentence(np.random.default_rng(int(y)), word_count)
        return self.add_lines(x, y, wrap_text(text, width))

    def add_rule(self, left, top, right, bottom):
        self.rules.append(((left, top), (right, bottom)))

    def add_table(self, x, y, rows, widths, style, padding=8):
        """Draw `rows` with numbers flush right. Return the y below the table."""
        xs, ys = list(accumulate(widths, initial=x)), [y]
        for row in rows:
            bottom = ys[-1]
            for text, (left, right) in zip(row, pairwise(xs), strict=True):
                lines = wrap_text(text, right - left - 2 * EM)
                start = right - EM - measure_text(text) if text[:1].isdigit() else left + EM
                bottom = max(bottom, self.add_lines(start, ys[-1] + padding, lines))
            ys.append(bottom + padding)
        ruled_ys = {
            "borderless": [],
            "booktabs": [*ys[:2], ys[-1]],
            "striped": ys[: len(ys) // 2 * 2],
        }
        for rule_y in ruled_ys.get(style, ys):
            self.add_rule(xs[0], rule_y, xs[-1], rule_y)
        for rule_x in xs if style == "grid" else ():
            self.add_rule(rule_x, ys[0], rule_x, ys[-1])
        for top, bottom in zip(ys[::2], ys[1::2], strict=False) if style == "striped" else ():
            self.add_rule(xs[0], top, xs[0], bottom)
            self.add_rule(xs[-1], top, xs[-1], bottom)
        return ys[-1]

    def build_page(self, degrees=0, right_to_left=False):
        """Rotate the page about its center, analyze its layout, and build its blocks."""

        def rotate(points):
            rotation = build_rotation_matrix(math.radians(degrees))
            return (np.asarray(points, float) - PAGE_SIZE / 2) @ rotation + PAGE_SIZE / 2

        texts, boxes, sizes, is_bold = zip(*self.words, strict=True)
        quads, rules = rotate(get_corners(boxes)), rotate(np.reshape(self.rules, (-1, 2, 2)))
        pixel_boxes = compute_bounding_boxes(quads).round().astype(int).tolist()
        lines, layouts = [], []
        for block_index, block in enumerate(
            analyze_layout(quads, rules, right_to_left=right_to_left)
        ):
            for cells in block.cells:
                indices = list(chain.from_iterable(cells))
                quad = compute_bounding_quad(quads[indices]).round().astype(int).tolist()
                words = []
                for index in indices[:: -1 if right_to_left else 1]:
                    words.append(Span(texts[index], 0, 1, 1 / len(texts[index])))
                    words[-1].box = tuple(pixel_boxes[index])
                lines.append(TextLine(" ".join(word.text for word in words), 1, words, quad, "toy"))
                layouts.append(LineLayout(block_index, block.kind == "table"))
        text = "\n".join(line.text for line in lines)
        page = Page(
            1,
            PAGE_SIZE,
            PAGE_SIZE,
            text,
            lines,
            get_corners(np.reshape(self.unread, (-1, 4))).tolist(),
        )
        figures = rotate(get_corners(np.reshape(self.figures, (-1, 4))))
        features = PageFeatures(rules, quads, np.array(sizes, float), np.array(is_bold), figures)
        page.blocks = build_blocks(page, layouts, features, Image.new("1", (PAGE_SIZE, PAGE_SIZE)))
        return page

    def get_types(self):
        return [block.type for block in self.build_page().blocks]

    def get_table(self):
        (table,) = (block for block in self.build_page().blocks if block.type == "table")
        return table
