"""Seeded layouts of rectangles, whose reading order is known. A line is one unit high."""

import math
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np

from app.document.geometry import build_rotation_matrix, get_corners, transform_points

LINE_HEIGHT_PIXELS = 24


@dataclass
class Layout:
    """Its methods append rows in reading order, and return the y below what they added."""

    rng: np.random.Generator
    rows: list = field(default_factory=list)
    """Each a list of (left, top, right, bottom)."""
    is_in_table: list = field(default_factory=list)
    rules: list = field(default_factory=list)

    def __post_init__(self):
        self.pitch = self.rng.uniform(0.95, 1.35)

    def add_row(self, y, *spans, height=1):
        """Add boxes given as (left, width)."""
        self.rows.append([(x, y, x + width, y + height) for x, width in spans])
        self.is_in_table.append(len(spans) > 1)
        return y + height

    def add_lines(self, x, y, widths, pitch=None):
        for width in widths:
            self.add_row(y, (x, width))
            y += pitch or self.pitch
        return y

    def add_prose(self, x, y, width, line_count, *, is_justified=False, paragraph_gap=0):
        """Add paragraphs of at least 3 lines. Without a gap between them, they are indented."""
        while line_count:
            count = int(self.rng.integers(3, 10))
            count = line_count if count > line_count - 3 else count
            line_count -= count
            widths = width - self.rng.uniform(0, 0 if is_justified else 3, count)
            widths[-1] *= self.rng.uniform(0.3, 1)
            indent = 0 if paragraph_gap else 1
            y = self.add_lines(x + indent, y, [widths[0] - indent])
            y = self.add_lines(x, y, widths[1:]) + paragraph_gap
        return y

    def add_table(self, x, y, columns, row_count, pitch, *, gap=2, is_ruled=False):
        """Each column is (min width, max width, is right-aligned, probability of a cell)."""
        lefts = x + np.cumsum([0, *(column[1] + gap for column in columns)])
        for _ in range(row_count):
            spans = []
            for left, (low, high, is_right, probability) in zip(lefts, columns, strict=False):
                width = self.rng.uniform(low, high)
                if self.rng.random() < probability:
                    spans.append((left + is_right * (high - width), width))
            self.add_row(y, *spans)
            if is_ruled:
                self.rules.append([(x - 1, y + (1 + pitch) / 2), (lefts[-1], y + (1 + pitch) / 2)])
            y += pitch
        return y

    def add_columns(self, max_line_count):
        """Add two or three columns of prose at the origin, and return their width and height."""
        rng = self.rng
        count = int(rng.integers(2, 4))
        width, gutter = rng.uniform(*((16, 26) if count == 2 else (13, 17))), rng.uniform(0.7, 3)
        style = {"is_justified": rng.random() < 0.5, "paragraph_gap": rng.choice((0, 0, 0.7))}
        line_count, is_aligned, ends = int(rng.integers(8, max_line_count)), rng.random() < 0.6, []
        for index in range(count):
            top = 0 if is_aligned else rng.uniform(0, 1)
            if index == count - 1:
                line_count = max(line_count - int(rng.integers(0, 8)), 3)
            ends.append(self.add_prose(index * (width + gutter), top, width, line_count, **style))
        return count * (width + gutter) - gutter, max(ends)


def generate_article(layout):
    """Columns between a header, a title and a footer."""
    layout.add_row(-9, (0, 8), (30, 2))
    layout.add_row(-4, (4, 26), height=1.8)
    width, y = layout.add_columns(30)
    layout.add_row(y + 2.5, (0, 7), (width - 1.5, 1.5))


def generate_short_columns(layout):
    width, gutter = layout.rng.uniform(18, 26), layout.rng.uniform(0.8, 3)
    layout.add_row(-2.5, (width - 7, 15))
    for x in (0, width + gutter):
        layout.add_lines(x, 0, width - layout.rng.uniform(0, 3, layout.rng.integers(3, 5)))


def generate_columns_above_table(layout):
    _, y = layout.add_columns(14)
    columns = [(3, 4, False, 1), (5, 10, False, 1), (1, 2, True, 1), (2, 4, True, 1)]
    layout.add_table(0, y + 2, columns, 5, 1.5, gap=layout.rng.uniform(4, 7))


def generate_table_in_column(layout):
    y = layout.add_prose(0, 0, 22, 7)
    y = layout.add_table(1, y + 1, [(3, 6, False, 1), (2, 3, True, 1), (2, 3, True, 1)], 5, 1.4)
    layout.add_prose(0, y + 1, 22, 7)
    layout.add_prose(24, 0, 22, 22)


def generate_sidebar(layout):
    rng = layout.rng
    pitch = rng.choice((layout.pitch, layout.pitch * rng.uniform(1.2, 1.6)))
    widths, line_count = rng.uniform(2.5, 6, rng.integers(5, 8)), int(rng.integers(12, 20))
    if rng.random() < 0.5:
        layout.add_lines(0, 0, widths, pitch)
        layout.add_prose(9, 0, 30, line_count)
    else:
        layout.add_prose(0, 0, 30, line_count)
        layout.add_lines(33, 0, widths, pitch)


def generate_invoice(layout):
    """Two addresses side by side, above a table and its totals."""
    rng = layout.rng
    layout.add_row(-3.5, (0, 15), height=1.6)
    for x in (0, rng.uniform(17, 24)):
        layout.add_lines(x, 0, [2.5, 9, *rng.uniform(5, 11, rng.integers(2, 4))])
    columns = [(0.5, 0.6, False, 1), (4, 11, False, 1), (0.5, 1, True, 0.8), (2, 3.5, True, 1)]
    is_ruled, pitch = rng.random() < 0.5, rng.uniform(1.4, 2)
    y = layout.add_table(0, 9, columns, 5, pitch, gap=5, is_ruled=is_ruled)
    layout.add_table(21, y, [(2, 4, True, 1), (2, 3.5, True, 1)], 3, pitch, gap=2.6)


def generate_letterhead(layout):
    """An address beside a form in smaller print, above a letter."""
    rng = layout.rng
    layout.add_lines(0, 0, rng.uniform(6, 12, 5))
    pitch = layout.pitch * rng.uniform(1.15, 1.4)
    layout.add_table(24, rng.uniform(-1, 1), [(4, 6, False, 1), (4, 7, True, 1)], 5, pitch)
    layout.add_row(11, (0, 6))
    layout.add_prose(0, 13, 40, 8, paragraph_gap=0.8)


def generate_resume(layout):
    """A sidebar of several lists, beside sections with headings."""
    rng = layout.rng
    layout.add_row(-4, (0, 18), height=2)
    y = 0
    for _ in range(3):
        y = layout.add_lines(0, y, rng.uniform(3, 9, rng.integers(3, 7))) + 1.5
    y = 0
    for _ in range(4):
        layout.add_row(y, (13, rng.uniform(5, 12)), height=1.2)
        y = layout.add_prose(13, y + 2, 28, int(rng.integers(3, 7)), paragraph_gap=1)


def generate_sections(layout):
    """Two pairs of columns, divided by a heading that does not reach the gutter."""
    width, y = layout.rng.uniform(17, 24), 0
    for _ in range(2):
        layout.add_row(y, (0, 12), height=1.5)
        line_count = int(layout.rng.integers(5, 12))
        for x in (0, width + 2):
            end = layout.add_prose(x, y + 2.5, width, line_count)
        y = end + 2


def generate_long_cells(layout):
    """A table whose cells are as long and as even as prose."""
    rng = layout.rng
    first, second = rng.uniform(8, 14), rng.uniform(11, 20)
    columns = [(first - 0.2, first, False, 1), (second - 2, second, False, 1), (2, 3, True, 1)]
    pitch, row_count = rng.uniform(1.1, 1.8), int(rng.integers(4, 25))
    layout.add_table(0, 0, columns, row_count, pitch, gap=rng.uniform(1.2, 4))


def generate_statement(layout):
    rng = layout.rng
    y = layout.add_prose(0, 0, 42, 3)
    amounts = [(2, 4, True, probability) for probability in (0.6, 0.4, 1)]
    columns = [(5, 5.2, False, 1), (13, 18, False, 1), *amounts]
    layout.add_table(0, y + 1.5, columns, int(rng.integers(5, 30)), rng.uniform(1.1, 1.7))


def generate_form(layout):
    rng = layout.rng
    layout.add_row(-3, (0, 10), height=1.5)
    label, value, pitch = rng.uniform(5, 11), rng.uniform(7, 12), rng.uniform(1.2, 2)
    columns = [(label * rng.uniform(0.5, 0.9), label, False, 1), (0.7 * value, value, False, 1)]
    y = layout.add_table(0, 0, columns, int(rng.integers(3, 10)), pitch, gap=rng.uniform(1.6, 4))
    layout.add_lines(0, y + 0.4, rng.uniform(0.8, 1, 2) * label, pitch)


def generate_contents(layout):
    """Titles and page numbers, or items and prices, with a wide gap between them."""
    rng = layout.rng
    title = rng.uniform(7, 20)
    columns = [(0.6 * title, title, False, 1), (1, 3, True, 1)]
    row_count, pitch = int(rng.integers(8, 25)), rng.uniform(1.3, 1.8)
    layout.add_table(0, 0, columns, row_count, pitch, gap=rng.uniform(8, 28))


def generate_receipt(layout):
    rng, y = layout.rng, 0
    for width in rng.uniform(6, 18, 4):
        y = layout.add_lines(10 - width / 2, y, [width])
    y += 1
    for _ in range(rng.integers(3, 12)):
        if rng.random() < 0.5:
            y = layout.add_lines(0, y, [rng.uniform(6, 15)])
        columns = [(3, 8, False, 1), (0.5, 0.7, True, 1), (1.8, 2.6, True, 1), (1.8, 2.8, True, 1)]
        y = layout.add_table(0, y, columns, 1, layout.pitch)
    layout.add_table(5, y + 1, [(3, 9, True, 1), (2, 3, True, 1)], 4, layout.pitch, gap=3)


def generate_wrapped_cells(layout):
    """A table with rules or padding between its rows, whose descriptions have up to 4 lines."""
    rng, y = layout.rng, 0
    is_ruled, width = rng.random() < 0.5, rng.uniform(10, 20)
    for _ in range(rng.integers(4, 9)):
        widths = [*(width - rng.uniform(0, 3, rng.integers(0, 4))), rng.uniform(2, width)]
        tops = y + layout.pitch * np.arange(len(widths))
        layout.add_row(y, (0, 3), (width + 8, 1.2), (width + 13, 3))
        layout.rows[-1][1:1] = [(5, t, 5 + w, t + 1) for t, w in zip(tops, widths, strict=True)]
        y = tops[-1] + layout.pitch + (0.3 if is_ruled else 0.7)
        if is_ruled:
            rule_y = (tops[-1] + 1 + y) / 2
            layout.rules.append([(-1, rule_y), (width + 17, rule_y)])


GENERATORS = {
    name.removeprefix("generate_"): function
    for name, function in dict(globals()).items()
    if name.startswith("generate_")
}


def build_layout(kind, seed):
    GENERATORS[kind](layout := Layout(np.random.default_rng(seed)))
    return layout


def split_into_words(layout):
    """Replace each box with its words, as a PDF file's text layer has them."""
    for row in layout.rows:
        words = []
        for left, top, right, bottom in row:
            weights = layout.rng.uniform(1, 4, math.ceil((right - left) / 3))
            edges = left + np.append(0, weights.cumsum()) / weights.sum() * (right - left + 0.3)
            words += [(start, top, end - 0.3, bottom) for start, end in pairwise(edges)]
        row[:] = words


def distort_layout(layout, *, is_photo=False):
    """Return the quads, in reading order, and the rules, with a detector's errors.

    A photo is tilted by up to 10 degrees, and its scale varies by up to 10% each way from the
    center along each axis.
    """
    rng = layout.rng
    boxes = np.array([box for row in layout.rows for box in row], float)
    quads = get_corners(boxes + rng.normal(0, 0.04, boxes.shape))
    centers = quads.mean(axis=1, keepdims=True)
    angles = rng.normal(0, 0.1, len(boxes)) / (boxes[:, 2] - boxes[:, 0])
    quads = centers + (quads - centers) @ np.array(list(map(build_rotation_matrix, angles)))
    low, high = quads.min(axis=(0, 1)), quads.max(axis=(0, 1))
    transform = np.diag([LINE_HEIGHT_PIXELS, LINE_HEIGHT_PIXELS, 1.0])
    if is_photo:
        transform[:2, :2] @= build_rotation_matrix(math.radians(rng.uniform(-10, 10)))
        transform[2, :2] = rng.uniform(-0.2, 0.2, 2) / np.maximum(high - low, 30)
    rules = np.reshape(layout.rules, (-1, 2, 2))
    return tuple(
        transform_points(points - (low + high) / 2, transform) for points in (quads, rules)
    )
