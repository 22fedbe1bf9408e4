import numpy as np
import pytest

from app.structure.joining import LineJoiner
from tests.app.structure.typesetter import (
    EM,
    PITCH,
    Typesetter,
    generate_sentence,
    measure_text,
    wrap_text,
)


@pytest.mark.parametrize("separator", ["indent", "space"])
@pytest.mark.parametrize("seed", range(12))
def test_paragraphs_flow_through_three_columns(separator, seed):
    rng, page, indent = np.random.default_rng(seed), Typesetter(), 30 * (separator == "indent")
    texts = [generate_sentence(rng, rng.integers(20, 70)) for _ in range(7)]
    x, y = 100, 300
    for text in texts:
        for index, line in enumerate(wrap_text(text, 400, indent)):
            if y > 800:
                x, y = x + 440, 300
            page.add_line(x + indent * (not index), y, line)
            y += PITCH
        y += 12 * (not indent)
    texts.append(generate_sentence(rng, 20))  # a column of one short word is like a table's cell
    page.add_lines(x, y, wrap_text(texts[-1], 400, indent), indent)
    assert [(b.type, b.text) for b in page.build_page().blocks] == [("paragraph", t) for t in texts]


def test_paragraph_continues_past_a_footnote_and_a_running_head():
    page, text = Typesetter(), generate_sentence(np.random.default_rng(0), 800)
    lines = wrap_text(text, 600)
    page.add_lines(100, 200, lines[:60])
    page.add_line(100, 1730, "1 See the appendix.", 16)
    page.add_lines(740, 200, lines[60:])
    page.add_line(1200, 130, "Annual report", 16)
    expected = [
        ("page_header", "Annual report"),
        ("paragraph", text),
        ("footnote", "1 See the appendix."),
    ]
    assert [(block.type, block.text) for block in page.build_page().blocks] == expected


def test_paragraph_ends_in_a_column_of_one_line():
    page, lines = Typesetter(), wrap_text(generate_sentence(np.random.default_rng(0), 99), 400)[:12]
    page.add_lines(100, 300, lines[:-1])
    page.add_line(540, 300, lines[-1])
    assert [block.text for block in page.build_page().blocks] == [" ".join(lines)]


def test_drop_cap_joins_its_word():
    page, text = Typesetter(), generate_sentence(np.random.default_rng(0), 60)
    lines = wrap_text(text[1:], 560)
    page.add_line(100, 300, text[0], 70)
    page.add_lines(100, page.add_lines(140, 300, lines[:3]), wrap_text(" ".join(lines[3:]), 600))
    assert [block.text for block in page.build_page().blocks] == [text]


def test_right_to_left_paragraphs_are_indented_on_the_right():
    page, texts = Typesetter(), [" ".join(["שלום"] * count) + "." for count in (35, 26)]
    lines = [(line, 30 * (not i)) for t in texts for i, line in enumerate(wrap_text(t, 420, 30))]
    for index, (line, indent) in enumerate(lines):
        visual = " ".join(line.split()[::-1])
        page.add_line(900 - indent - measure_text(line), 300 + index * PITCH, visual)
    assert [block.text for block in page.build_page(right_to_left=True).blocks] == texts


def test_headings_have_levels_by_size_and_number():
    page, y = Typesetter(), 300
    headings = [
        ("Annual report", 36, False),
        ("1 Sales", 24, True),
        ("1.1 Export", EM, True),
        ("OUTLOOK", EM, False),
    ]
    for text, size, is_bold in headings:
        page.add_line(100, y, text, size, is_bold)
        y = page.add_prose(100, y + size + 15) + 30
    blocks = page.build_page().blocks
    assert [block.type for block in blocks] == ["heading", "paragraph"] * 4
    assert [block.level for block in blocks[::2]] == [1, 2, 3, 3]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Results and outlook", "heading"),
        ("Never open the case while it runs.", "paragraph"),
        ("Figure 3. Sales by region", "caption"),
        ("E = m c", "paragraph"),
    ],
)
def test_text_decides_the_type_of_a_bold_line(text, expected):
    page = Typesetter()
    y = page.add_lines(100, page.add_prose(100, 300) + 20, [text], is_bold=True)
    page.add_prose(100, y + 20)
    assert page.get_types() == ["paragraph", expected, "paragraph"]


def test_list_items_have_markers_levels_and_hanging_lines():
    page, long_text = Typesetter(), generate_sentence(np.random.default_rng(0), 20)
    y = page.add_prose(100, 300)
    items = [("1.", 1, long_text), ("•", 2, "first part"), ("•", 2, long_text), ("2.", 1, "Last")]
    for marker, level, text in items:
        page.add_line(80 + 40 * level, y, marker)
        y = page.add_lines(110 + 40 * level, y, wrap_text(text, 690 - 40 * level))
    _, *blocks = page.build_page().blocks
    assert [(b.marker, b.level, b.text) for b in blocks] == [
        (m, n, f"{m} {t}") for m, n, t in items
    ]


def test_margins_and_figures_have_their_types():
    page = Typesetter()
    page.add_line(100, 80, "Annual report", 16)
    page.add_prose(100, 300)
    page.figures.append((100, 600, 800, 900))
    page.add_line(300, 700, "Sales", 30)
    page.add_line(400, 1900, "17")
    assert page.get_types() == ["page_header", "paragraph", "figure", "page_footer"]


@pytest.mark.parametrize(
    ("lines", "page_text", "expected"),
    [
        (["an exam-", "ple of"], "", "an example of"),
        (["an exam\u00ad", "ple"], "", "an example"),
        (["INTER-", "NATIONAL"], "", "INTERNATIONAL"),
        (["a two-", "sided test"], "one two-sided page", "a two-sided test"),
        (["state-of-the-", "art"], "", "state-of-the-art"),
        (["self-", "aware"], "", "self-aware"),
        (["Anglo-", "Saxon"], "", "Anglo-Saxon"),
        (["1990-", "1995"], "", "1990-1995"),
        (["pre-", "and post-war"], "", "pre- and post-war"),
        (["this -", "that"], "", "this - that"),
        (["https://a.org/b-", "c"], "", "https://a.org/b-c"),
        (["日本語の", "文章"], "", "日本語の文章"),
    ],
    ids=str,
)
def test_lines_join_with_hyphenation_undone(lines, page_text, expected):
    assert LineJoiner(page_text).join_lines(lines) == expected
