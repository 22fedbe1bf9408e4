import numpy as np
import pytest

from tests.app.structure.typesetter import Typesetter, generate_sentence

STYLES = ["grid", "horizontal_rules", "booktabs", "striped", "borderless"]
PRICES = [
    ["Item", "Count", "Price"],
    ["Nut", "4", "1.50"],
    ["Bolt", "", "12.00"],
    ["Pin", "30", "0.10"],
]


def generate_rows(rng, max_word_count):
    column_count, rows = rng.integers(3, 6), [["Code", "Description", "Count", "Net", "Gross"]]
    for _ in range(rng.integers(3, 9)):
        numbers = [str(rng.integers(1, 9999)) * (rng.random() > 0.15) for _ in range(3)]
        text = generate_sentence(rng, rng.integers(1, max_word_count + 1)).rstrip(".")
        rows.append(
            [f"A{rng.integers(100, 999)}", text.lower() if rng.random() < 0.3 else text, *numbers]
        )
    return [row[:column_count] for row in rows]


def get_spans(table):
    return {
        c.text: (c.row_span, c.column_span) for c in table.cells if c.row_span * c.column_span > 1
    }


@pytest.mark.parametrize("max_word_count", [3, 12], ids=["short", "wrapped"])
@pytest.mark.parametrize("style", STYLES)
def test_generated_table_between_paragraphs_has_its_cells(style, max_word_count):
    for seed in range(10):
        rng, page = np.random.default_rng(seed), Typesetter()
        rows = generate_rows(rng, max_word_count)
        widths = [110, 340, 120, 120, 120][: len(rows[0])]
        top = page.add_prose(500, 400) + 30
        page.add_prose(500, page.add_table(500, top, rows, widths, style, rng.integers(2, 10)) + 30)
        blocks = page.build_page(degrees=[0, 1.5, 90, -8, 180][seed % 5]).blocks
        assert [block.rows for block in blocks] == [None, rows, None], seed


def test_cells_have_positions_boxes_confidences_and_words():
    typesetter = Typesetter()
    typesetter.add_table(100, 300, PRICES, [200, 150, 150], "grid")
    typesetter.unread.append((350, 390, 380, 410))
    page = typesetter.build_page()
    (table,) = page.blocks
    assert (table.box, table.lines) == ((100, 300, 600, 464), [0, 1, 2, 3])
    assert table.text.splitlines()[2] == "Bolt\t\t12.00"
    assert [(cell.row, cell.column) for cell in table.cells] == list(np.ndindex(4, 3))
    bolt, unread = table.cells[6:8]
    assert (bolt.box, bolt.confidence, bolt.words) == ((100, 382, 300, 423), 0.25, [(2, 0)])
    assert (unread.box, unread.confidence, unread.words) == ((300, 382, 450, 423), 0.1, [])


def test_interrupted_rules_of_a_grid_make_spans():
    page = Typesetter()
    page.add_table(100, 340, [["", "Count", "Price"], *PRICES[1:]], [200, 150, 150], "borderless")
    page.add_line(120, 330, "Item")
    page.add_line(320, 310, "Stock")
    for y in (300, 381, 422, 463, 504):
        page.add_rule(100, y, 600, y)
    page.add_rule(300, 340, 600, 340)
    for x, top in ((100, 300), (300, 300), (450, 340), (600, 300)):
        page.add_rule(x, top, x, 504)
    table = page.get_table()
    assert table.rows == [["Item", "Stock", ""], ["", "Count", "Price"], *PRICES[1:]]
    assert get_spans(table) == {"Item": (2, 1), "Stock": (1, 2)}


def test_short_rule_spans_a_heading_over_its_columns():
    page = Typesetter()
    bottom = page.add_table(100, 340, PRICES, [200, 150, 150], "borderless")
    page.add_line(430, 310, "Stock")
    for left, y in ((100, 300), (310, 340), (100, 381), (100, bottom)):
        page.add_rule(left, y, 600, y)
    assert get_spans(page.get_table()) == {"Item": (2, 1), "Stock": (1, 2)}


def test_caption_separates_two_tables_of_one_width():
    page = Typesetter()
    y = page.add_table(100, 300, PRICES, [200, 150, 150], "booktabs")
    page.add_line(100, y + 20, "Table 2: More parts")
    page.add_table(100, y + 60, PRICES, [200, 150, 150], "booktabs")
    assert [block.rows or block.type for block in page.build_page().blocks] == [
        PRICES,
        "caption",
        PRICES,
    ]


@pytest.mark.parametrize("style", ["horizontal_rules", "booktabs", "grid"])
@pytest.mark.parametrize(
    "body",
    [
        pytest.param([[str(n), "Some name"] for n in range(1, 6)], id="like_a_list"),
        pytest.param([[str(n), str(n * n)] for n in range(40, -1, -10)], id="like_an_axis"),
    ],
)
def test_rules_and_a_header_make_a_table(body, style):
    page, rows = Typesetter(), [["Number", "Value"], *body]
    page.add_table(100, 300, rows, [120, 200], style)
    assert page.get_table().rows == rows


def test_adjacent_grids_stay_separate():
    page = Typesetter()
    y = page.add_table(100, 300, PRICES, [200, 150, 150], "grid")
    page.add_table(100, y + 15, PRICES, [200, 150, 150], "grid")
    assert [block.rows for block in page.build_page().blocks] == [PRICES, PRICES]


def test_bars_with_their_labels_are_no_table():
    page = Typesetter()
    for index, length in enumerate((300, 180, 240, 90)):
        top = 300 + 50 * index
        page.add_line(100, top + 5, "Region")
        page.add_line(230, top + 5, f"{length // 10}%")
        for rule in ((220, top, 220 + length, top), (220, top + 30, 220 + length, top + 30)):
            page.add_rule(*rule)
    assert "table" not in page.get_types()


def test_blank_form_keeps_its_empty_cells():
    page, rows = (
        Typesetter(),
        [["", "Before", "After"], *([name, "", ""] for name in ("Mass", "Size", "Color"))],
    )
    page.add_table(100, 300, rows, [200, 150, 150], "grid")
    assert page.get_table().rows == rows


@pytest.mark.parametrize(
    "rows",
    [
        pytest.param(
            [["Preface", "1"], ["Methods", "7"], ["Results", "19"], ["Index", "40"]], id="contents"
        ),
        pytest.param([["a)", "Open it"], ["b)", "Fill it"], ["c)", "Close it"]], id="list"),
        pytest.param([["x = 1", "(1)"], ["y = 2", "(2)"], ["z = 3", "(3)"]], id="equations"),
        pytest.param([["30", "27"], ["20", "18"], ["10", "9"], ["0", "2"]], id="chart"),
    ],
)
def test_aligned_text_of_another_kind_is_no_table(rows):
    page = Typesetter()
    page.add_table(100, 300, rows, [200, 200], "borderless")
    assert "table" not in page.get_types()


def test_columns_of_prose_between_rules_are_no_table():
    page = Typesetter()
    bottom = max(page.add_prose(x, 320, 400, 100) for x in (100, 540))
    for rule in ((100, 300, 940, 300), (100, bottom, 940, bottom), (520, 300, 520, bottom)):
        page.add_rule(*rule)
    assert set(page.get_types()) == {"paragraph"}


def test_running_head_above_its_rule_is_no_row():
    page = Typesetter()
    page.add_line(200, 100, "College")
    page.add_line(620, 100, "101")
    page.add_rule(40, 128, 1200, 128)
    page.add_table(180, 150, PRICES, [200, 150, 150], "borderless")
    assert [block.rows for block in page.build_page().blocks if block.rows] == [PRICES]


def test_blank_worksheet_between_two_rules_is_a_table():
    page, labels = Typesetter(), ["Sodium", "Calcium", "Control"]
    page.add_line(100, 300, "Sample", is_bold=True)
    page.add_line(260, 300, "Settling rate in water", is_bold=True)
    for index, label in enumerate(labels):
        page.add_line(100, 340 + 40 * index, label)
    for y in (290, 455):
        page.add_rule(90, y, 520, y)
    (table,) = page.build_page().blocks
    assert table.rows == [["Sample", "Settling rate in water"], *([label, ""] for label in labels)]
