"""The oracle is markdown-it-py: what it renders must be the blocks, and nothing else."""

from xml.etree import ElementTree

from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from app.exporters.markdown import format_page
from app.exporters.registry import MARKDOWN
from tests.app.exporters.results import (
    build_block,
    build_document,
    build_page,
    build_table,
    export_results,
)

PARSER = MarkdownIt("commonmark").enable(["table", "strikethrough"])
FRAGMENTS = [
    *"\\`*_{}[]()<>#+-.!|~&=:$ \n\taé1",
    *("<b>", "</td>", "<!--", "&amp;", "&#35;", "1. ", "---", "```", "    ", "[a](b)", "http://a"),
]
TEXTS = st.lists(st.sampled_from(FRAGMENTS), min_size=1, max_size=7).map("".join).filter(str.strip)


def render_blocks(*blocks):
    markup = PARSER.render(format_page(build_page(blocks=list(blocks))))
    return ElementTree.fromstring(f"<body>{markup}</body>")


def collapse_whitespace(text):
    return " ".join(text.split())


def build_item(marker, text, level=1):
    return build_block("list_item", f"{marker} {text}", marker=marker, level=level)


@given(TEXTS, st.integers(1, 6))
def test_headings_and_paragraphs_render_as_their_text(text, level):
    body = render_blocks(build_block("heading", text, level=level), build_block("paragraph", text))
    expected = [(tag, collapse_whitespace(text), 0) for tag in (f"h{level}", "p")]
    assert [(element.tag, element.text, len(element)) for element in body] == expected


@given(TEXTS, st.sampled_from(["•", "*", "3."]))
def test_list_item_renders_as_its_text(text, marker):
    ((item,),) = render_blocks(build_item(marker, text))
    assert (item.tag, item.text, len(item)) == ("li", collapse_whitespace(text), 0)


@given(TEXTS, st.booleans())
def test_cells_render_as_their_text(text, has_span):
    rows = [[text, None if has_span else ""], ["", text]]
    (table,) = render_blocks(build_table(rows, {(0, 0): (1, 1 + has_span)}))
    actual = [[(cell.text or "", len(cell)) for cell in row] for row in table.iter("tr")]
    assert actual == [[(collapse_whitespace(t), 0) for t in row if t is not None] for row in rows]
    assert table.find(".//th").get("colspan") == ("2" if has_span else None)


def test_common_punctuation_is_not_escaped():
    text = "-5 is R&D's no. #1 (file_name), 3.5% + more! See https://example.org/a_b#c"
    assert format_page(build_page(blocks=[build_block("paragraph", text)])) == f"{text}\n"


def test_lists_nest_and_keep_their_printed_numbers():
    markers = [("9.", 1), ("10.", 1), ("•", 2), ("11.", 1), ("20.", 1), ("b)", 1)]
    ordered, rest = render_blocks(*(build_item(marker, "x", level) for marker, level in markers))
    assert (ordered.get("start"), len(ordered), len(ordered[1].findall("ul/li"))) == ("9", 3, 1)
    assert ["".join(item.itertext()).strip() for item in rest] == ["20. x", "b) x"]


def test_empty_line_separates_pages():
    page = build_page(blocks=[build_block("paragraph", "a")])
    document = build_document(page, build_page(), page)
    assert export_results(MARKDOWN, {"a.pdf": document}) == "a\n\na\n"


def test_file_name_cannot_end_its_comment():
    text = export_results(MARKDOWN, {"a\n\n--><b>.pdf": build_document()}, show_file_names=True)
    assert text == "<!-- a --&gt;&lt;b&gt;.pdf -->\n"
