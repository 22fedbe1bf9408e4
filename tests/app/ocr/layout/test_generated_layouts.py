"""Properties of `analyze_layout` on generated rectangles of each kind of page."""

from itertools import chain, islice

import numpy as np
import pytest

from app.ocr.layout.analysis import analyze_layout
from app.ocr.layout.blocks import BlockKind
from tests.app.ocr.layout.generator import (
    GENERATORS,
    build_layout,
    distort_layout,
    split_into_words,
)

SEED_COUNT = 12
MAX_FAILURE_COUNT = 2  # by chance, a layout may have the geometry of another kind


def compute_rows(quads, rules, order):
    """Analyze `quads[order]`, and return each row's block kind and its indices in `quads`."""
    return [
        (block.kind, order[list(chain.from_iterable(cells))].tolist())
        for block in analyze_layout(quads[order], rules)
        for cells in block.cells
    ]


@pytest.mark.parametrize("source", ["scan", "photo", "text_layer"])
@pytest.mark.parametrize("kind", GENERATORS)
def test_rows_are_in_reading_order(kind, source):
    failed_seeds = []
    for seed in range(SEED_COUNT):
        layout = build_layout(kind, seed)
        if source == "text_layer":
            split_into_words(layout)
        quads, rules = distort_layout(layout, is_photo=source == "photo")
        indices = iter(range(len(quads)))
        expected = [
            (BlockKind.TABLE if is_in_table else None, list(islice(indices, len(row))))
            for row, is_in_table in zip(layout.rows, layout.is_in_table, strict=True)
        ]
        rows = compute_rows(quads, rules, layout.rng.permutation(len(quads)))
        if [row for _, row in rows] != [row for _, row in expected] or any(
            expected_kind not in (None, actual_kind)
            for (actual_kind, _), (expected_kind, _) in zip(rows, expected, strict=True)
        ):
            failed_seeds.append(seed)
    assert len(failed_seeds) <= MAX_FAILURE_COUNT, failed_seeds


@pytest.mark.parametrize("kind", GENERATORS)
def test_result_is_independent_of_input_order(kind):
    layout = build_layout(kind, 0)
    quads, rules = distort_layout(layout, is_photo=True)
    first, second = (layout.rng.permutation(len(quads)) for _ in range(2))
    assert compute_rows(quads, rules, first) == compute_rows(quads, rules, second)


@pytest.mark.parametrize("seed", range(40))
def test_arbitrary_quads_are_each_in_one_cell(seed):
    """The quads overlap, repeat, have no area, or run in any direction."""
    rng = np.random.default_rng(seed)
    count = int(rng.integers(0, 4 if seed % 4 == 0 else 200))
    origins = rng.integers(0, rng.choice((1, 8, 60)), (count, 1, 2)) * 10.0
    sizes = rng.integers(0, (30, 4), (count, 2))[:, None] * 8.0
    corners = sizes * [(0, 0), (1, 0), (1, 1), (0, 1)] @ (1, 1j)
    corners *= np.exp(1j * rng.choice((0, 0, 0, 0.05, 0.8, np.pi), (count, 1)))
    quads = origins + np.stack((corners.real, corners.imag), axis=-1)
    rules = rng.integers(0, 8, (rng.integers(0, 30), 2, 2)) * 70.0
    blocks = analyze_layout(quads, rules, right_to_left=bool(seed % 2))
    indices = [index for block in blocks for row in block.cells for cell in row for index in cell]
    assert indices == [index for block in blocks for index in block.indices]
    assert sorted(indices) == list(range(count))
