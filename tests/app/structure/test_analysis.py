"""Properties of the blocks of any page, and the whole path from pixels."""

import io
from collections import Counter

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont

import ctc_core as ctc
from app.service.service import Service
from app.settings import Settings
from tests.app.structure.typesetter import Typesetter, generate_sentence, wrap_text

TEXTS = ["•", "1.", "Table 1", "12", "0", "word", "Two words.", "$", "(3)", "日本", "שלום", "-"]


@pytest.mark.parametrize("seed", range(60))
def test_arbitrary_words_are_each_in_one_block(seed):
    rng, typesetter = np.random.default_rng(seed), Typesetter()
    step = rng.choice((3, 25, 70))
    for _ in range(rng.integers(1, 120)):
        x, y = 400 + rng.integers(0, 12, 2) * (2 * step, step)
        typesetter.add_line(
            x, y, rng.choice(TEXTS), rng.choice((8, 20, 20, 20, 45)), rng.random() < 0.2
        )
    for _ in range(rng.integers(0, 30)):
        position, start, end = rng.integers(0, 13, 3) * step + 395
        rule = (
            (start, position, 2 * end, position)
            if rng.random() < 0.6
            else (position, start, position, end)
        )
        typesetter.add_rule(*rule)
    page = typesetter.build_page(degrees=rng.choice((0, 0, 45, 200)))
    actual = Counter(
        character for block in page.blocks for character in "".join(block.text.split())
    )
    assert actual == Counter("".join(page.text.split()))
    assert {index for block in page.blocks for index in block.lines} == set(range(len(page.lines)))
    for table in (block for block in page.blocks if block.type == "table"):
        counts = np.zeros(np.shape(table.rows))
        for cell in table.cells:
            counts[cell.row :, cell.column :][: cell.row_span, : cell.column_span] += 1
        assert (counts == 1).all()


def test_analysis_checks_the_interrupt(monkeypatch):
    from tests.app.structure import typesetter

    (interrupt := ctc.Interrupt()).set()
    build_blocks, page = typesetter.build_blocks, Typesetter()
    monkeypatch.setattr(
        typesetter, "build_blocks", lambda *args: interrupt.run(build_blocks, *args)
    )
    page.add_table(0, 0, [["a", "1", "2"]] * 40, [100] * 3, "grid")
    with pytest.raises(ctc.Interrupted):
        page.build_page()


@pytest.fixture(scope="module")
def service():
    return Service.load(Settings(model=["builtin"]))


@pytest.mark.parametrize("degrees", [0, 2, 90])
def test_scan_has_headings_by_size_and_weight_and_a_table(service, degrees):
    image = Image.new("L", (900, 760), 255)
    draw, rng = ImageDraw.Draw(image), np.random.default_rng(0)

    def draw_text(x, y, text, size=26, **options):
        draw.text((x, y), text, 0, ImageFont.load_default(size), spacing=8, **options)

    rows = [["Item", "Count", "Price"], ["Copper", "", "12.50"], ["Timber", "30", "7.25"]]
    draw_text(60, 40, "Annual report", 42)
    draw_text(60, 110, "\n".join(wrap_text(generate_sentence(rng, 30), 560)))
    draw_text(60, 280, "Prices in the market", stroke_width=0.8)
    draw_text(60, 330, "\n".join(wrap_text(generate_sentence(rng, 30), 560)))
    for row, column in np.ndindex(3, 3):
        x, y = 60 + 220 * column, 520 + 56 * row
        draw.rectangle((x, y, x + 220, y + 56), outline=0, width=2)
        draw_text(x + 20, y + 12, rows[row][column])
    image.rotate(degrees, Image.Resampling.BICUBIC, True, fillcolor=255).save(
        file := io.BytesIO(), "PNG"
    )
    (page,) = service.document(file.getvalue()).pages
    expected = [
        ("heading", 1),
        ("paragraph", None),
        ("heading", 3),
        ("paragraph", None),
        ("table", None),
    ]
    assert [(block.type, block.level) for block in page.blocks] == expected
    assert page.blocks[-1].rows == rows
