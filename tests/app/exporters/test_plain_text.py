import pytest

from app.document.results import PictureReading
from app.exporters.registry import TEXT
from ctc_core.results import Candidate, Hit, Hypothesis, LabelScore, Span
from tests.app.exporters.results import (
    build_document,
    build_line,
    build_page,
    build_reading,
    export_results,
)

HITS = {"total": [Hit("42", 0, 2, 0.875)]}
DOCUMENT = build_document(
    build_page(build_line("one"), build_line("two"), found=HITS), build_page(build_line("three"))
)
READING_CASES = {
    "text": (build_reading("ab"), "ab\n"),
    "token ids without an alphabet": (build_reading(None), "1 2\n"),
    "no match": (build_reading(None, matched=False), "\tno match\n"),
    "groups": (
        build_reading("ab", groups={"x": Span("a", 0, 1, 1.0), "y": None}),
        "ab\n  group x\ta\n  group y\t\n",
    ),
    "hits": (build_reading("ab", found=HITS), "ab\n  total 0.875\t42\n"),
    "hypotheses": (
        build_reading("a", hypotheses=[Hypothesis("a", [1], -1.0), Hypothesis("b", [2], -2.0)]),
        "a\n  score -1.0000\ta\n  score -2.0000\tb\n",
    ),
    "candidates": (
        build_reading("a", candidates=[Candidate("b", 0.25, None)]),
        "a\n  confidence 0.25\tb\n",
    ),
    "label": (
        build_reading("a", label=LabelScore("b", [2], 1.5, True, 1, [], [])),
        "a\n  loss 1.5000\tb\n",
    ),
    "infeasible label": (
        build_reading("a", label=LabelScore("bb", [2, 2], None, False, 3, [], [])),
        "a\n  loss -\tbb\n",
    ),
}


def test_response_body_is_the_document_text():
    assert TEXT.serialize_document(DOCUMENT) == b"one\ntwo\n\nthree\n"


def test_writer_lists_hits_after_the_document_text():
    assert export_results(TEXT, {"a.pdf": DOCUMENT}) == "one\ntwo\n\nthree\n  total 0.875\t42\n"


@pytest.mark.parametrize("case", READING_CASES)
def test_writer_has_one_row_for_each_requested_result(case):
    reading, expected = READING_CASES[case]
    assert export_results(TEXT, {"m.npy": reading}) == expected


def test_line_feeds_split_rows_for_an_image_but_not_for_a_matrix():
    results = {
        "a.png": build_reading("a\nb", reading_class=PictureReading),
        "m.npy": build_reading("a\nb"),
    }
    output = export_results(TEXT, results, show_file_names=True)
    assert output == "a.png\ta\na.png\tb\nm.npy\ta\nb\n"
