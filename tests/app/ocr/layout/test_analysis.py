"""Single decisions of `analyze_layout`, on rectangles 20 pixels high at a pitch of 26."""

import math

import numpy as np
import pytest

import ctc_core as ctc
from app.document.geometry import (
    build_rotation_matrix,
    compute_bounding_quad,
    get_corners,
    rotate_quads,
)
from app.ocr.layout.analysis import analyze_layout

NO_RULES = np.empty((0, 2, 2))


def build_column(left, top, widths, pitch=26):
    return [(left, top + pitch * i, left + w, top + pitch * i + 20) for i, w in enumerate(widths)]


def build_table(top, lefts, row_count, width=60):
    return [
        (x, top + 26 * i, x + width, top + 26 * i + 20) for i in range(row_count) for x in lefts
    ]


def analyze_boxes(boxes, rules=NO_RULES, **options):
    return analyze_layout(get_corners(np.array(boxes)), np.array(rules, float), **options)


def get_indices(blocks):
    return [block.indices.tolist() for block in blocks]


def rotate(quads, degrees):
    return quads @ build_rotation_matrix(math.radians(degrees))


@pytest.mark.parametrize("degrees", [0, 7, -30, 90, 180])
def test_rows_follow_the_text_direction(degrees):
    quads = rotate(get_corners(np.array(build_table(0, (0, 200, 400), 6))), degrees)
    (block,) = analyze_layout(quads[::-1], NO_RULES)
    np.testing.assert_allclose(block.rows, quads.reshape(6, 3, 4, 2))


def test_rows_cross_a_wide_gap_under_perspective_if_all_angles_are_wrong():
    labels = build_column(0, 0, [110, 130, 100] * 4)
    amounts = build_column(740, 14, [60] * 12, pitch=23.5)
    quads = get_corners(np.array(labels + amounts))
    centers = quads.mean(axis=1, keepdims=True)
    (block,) = analyze_layout(centers + rotate(quads - centers, -1.2), NO_RULES)
    assert block.cells == tuple([[index], [index + 12]] for index in range(12))


def test_words_of_a_row_merge_into_one_phrase():
    (block,) = analyze_boxes([(0, 0, 50, 20), (60, 0, 120, 20), (300, 0, 350, 20)])
    expected = get_corners(np.array([(0, 0, 120, 20), (300, 0, 350, 20)]))
    np.testing.assert_allclose(block.rows, [expected], atol=1e-9)
    assert block.cells == ([[0, 1], [2]],)


def test_phrases_do_not_merge_across_a_rule():
    boxes = build_table(0, (0, 64, 128), 2)
    (block,) = analyze_boxes(boxes, [[(62, -5), (62, 50)]])
    assert (block.kind, list(map(len, block.rows))) == ("table", [2, 2])
    assert block.cells == ([[0], [1, 2]], [[3], [4, 5]])


def test_headings_paragraphs_and_tables_are_separate_blocks():
    boxes = [
        (0, -44, 300, -8),
        *build_column(0, 0, [460, 450, 200]),
        *build_column(0, 100, [455, 460, 300]),
        *build_table(200, (0, 200, 400), 3),
    ]
    blocks = analyze_boxes(boxes)
    assert [(b.kind, len(b.rows)) for b in blocks] == [
        ("text", 1),
        ("text", 3),
        ("text", 3),
        ("table", 3),
    ]


def test_rule_between_lines_ends_a_block_but_an_underline_does_not():
    boxes = build_column(0, 0, [400] * 4)
    assert get_indices(analyze_boxes(boxes, [[(0, 49), (400, 49)]])) == [[0, 1], [2, 3]]
    assert get_indices(analyze_boxes(boxes, [[(100, 47), (200, 47)]])) == [[0, 1, 2, 3]]


def test_list_with_separate_bullets_is_text():
    (block,) = analyze_boxes(build_column(0, 0, [10] * 5) + build_column(40, 0, [400] * 9))
    assert (block.kind, block.indices[:4].tolist()) == ("text", [0, 5, 1, 6])


def test_stretched_gap_of_a_justified_line_is_a_word_gap():
    boxes = build_column(0, 0, [300] * 5)
    boxes[2:3] = (0, 52, 130, 72), (180, 52, 300, 72)
    (block,) = analyze_boxes(boxes)
    assert block.cells[2] == [[2, 3]]


def test_indented_line_does_not_bridge_a_narrow_gutter():
    boxes = build_column(0, 0, [400] * 8) + build_column(410, 0, [400] * 8)
    boxes[12] = (428, *boxes[12][1:])
    assert get_indices(analyze_boxes(boxes)) == [list(range(8)), list(range(8, 16))]


def test_rules_make_a_table_of_two_columns_of_long_cells():
    boxes = build_table(0, (0, 440), 6, width=400)
    assert [block.kind for block in analyze_boxes(boxes)] == ["text", "text"]
    (block,) = analyze_boxes(boxes, [[(-10, y), (850, y)] for y in range(-3, 160, 26)])
    assert (block.kind, block.indices.tolist()) == ("table", list(range(12)))


def test_panel_makes_a_sidebar_of_short_lines_on_the_same_rows():
    boxes = build_column(0, 0, [260] * 10) + build_column(320, 0, [90, 60] * 5)
    assert len(analyze_boxes(boxes)) == 1
    blocks = analyze_boxes(boxes, [[(300, -10), (300, 270)], [(300, -10), (430, -10)]])
    assert get_indices(blocks) == [list(range(10)), list(range(10, 20))]


def test_menu_that_starts_above_a_paragraph_is_a_sidebar():
    boxes = build_column(0, 0, [50, 70, 60, 80, 50, 60, 70]) + build_column(200, 52, [600] * 5)
    assert get_indices(analyze_boxes(boxes)) == [list(range(7)), list(range(7, 12))]


def test_totals_below_a_wide_row_are_not_a_wrapped_cell():
    boxes = [(0, -50, 160, -30), (300, -50, 360, -30), (0, 0, 220, 20), (300, 0, 360, 20)]
    (block,) = analyze_boxes(boxes + build_table(26, (0, 150), 3, width=70))
    assert list(map(len, block.cells)) == [2] * 5


def test_bounding_quad_of_a_row_with_a_wrapped_cell_is_not_tilted():
    quads = get_corners(np.array([(0, 0, 60, 20), *build_column(100, 0, [300, 120])]))
    np.testing.assert_allclose(compute_bounding_quad(quads), get_corners((0, 0, 400, 46)))


def test_right_to_left_reverses_columns_but_not_cells():
    boxes = build_column(0, 0, [400] * 6) + build_column(440, 0, [400] * 6)
    boxes += build_table(220, (0, 390, 780), 2)
    assert get_indices(analyze_boxes(boxes, right_to_left=True)) == [
        list(range(6, 12)),
        list(range(6)),
        list(range(12, 18)),
    ]


@pytest.mark.parametrize("degrees", [35, 90, 180, 270])
def test_block_in_another_direction_follows_the_main_text(degrees):
    note = rotate(get_corners(np.array(build_column(0, 0, [200, 190, 40]))), degrees) - 300
    quads = np.vstack((note, get_corners(np.array(build_column(0, 0, [400] * 5)))))
    assert get_indices(analyze_layout(quads, NO_RULES)) == [[3, 4, 5, 6, 7], [0, 1, 2]]


def test_tilted_short_quad_stays_in_its_row():
    quads = get_corners(np.array(build_table(0, (0, 200, 400), 4)))
    quads[4] = rotate(get_corners((-10, -10, 10, 10)), 35) + quads[4].mean(axis=0)
    assert get_indices(analyze_layout(quads, NO_RULES)) == [list(range(12))]


def test_vertical_columns_are_ordered_from_the_right():
    quads = rotate_quads(get_corners(np.array([(x, 0, x + 20, 400) for x in (0, 36, 72)])), 1)
    assert get_indices(analyze_layout(quads, NO_RULES)) == [[2, 1, 0]]


def test_analysis_checks_the_interrupt():
    (interrupt := ctc.Interrupt()).set()
    with pytest.raises(ctc.Interrupted):
        interrupt.run(analyze_boxes, build_table(0, range(0, 2000, 100), 50))


def test_many_columns_keep_their_order():
    boxes = [box for index in range(80) for box in build_column(440 * index, 0, [400] * 6)]
    assert get_indices(analyze_boxes(boxes)) == np.arange(480).reshape(80, 6).tolist()


def test_ruled_table_beside_prose_is_another_column():
    cells = [(x, 5 + 43 * row, x + 80, 25 + 43 * row) for row in range(6) for x in (0, 150, 300)]
    rules = [[(-10, y), (390, y)] for y in range(-6, 260, 43)]
    blocks = analyze_boxes(cells + build_column(430, 0, [400] * 10), rules)
    assert get_indices(blocks) == [list(range(18)), list(range(18, 28))]
