"""The option `lookalikes`: plain text matches typographic forms and homoglyphs."""

import re
import string

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ctc_core as ctc

ALPHABET = ctc.Alphabet(["", *string.printable[:95], *"–—−’“”×µμΜΑАВСаеорсдкт"], space="")


def build_matrix(text):
    path = np.zeros(2 * len(text) + 1, int)
    path[1::2] = ALPHABET.encode(text)
    return np.eye(len(ALPHABET))[path]


def decode_text(printed, **options):
    return ctc.decode(build_matrix(printed), ALPHABET, **{"lookalikes": True} | options)


@pytest.mark.parametrize(
    ("printed", "options", "expected"),
    [
        ("9–17 h", {"pattern": r"\d+-\d+ h"}, "9-17 h"),
        ("9–17 “h”", {"pattern": r"\d+-\d+ .*"}, "9-17 “h”"),
        ("9-17", {"pattern": r"\d+–\d+"}, "9–17"),
        ("−5", {"allow": "0123456789-"}, "-5"),
        ("АВ12", {"pattern": r"[A-Z]{2}\d\d"}, "AB12"),
        ("AB12", {"pattern": r"[А-Я]{2}\d\d"}, "АВ12"),
        ("AB", {"allow": "АВ"}, "АВ"),
        ("3×4", {"pattern": r"\dx\d"}, "3x4"),
        ("l’eau", {"lexicon": ["l'eau", "le"]}, "l'eau"),
        ("l'eau", {"lexicon": ["l‘eau"]}, "l‘eau"),
        ("cop", {"lexicon": ["сор", "кот"]}, "сор"),
        ("it’s 3×4", {"dictionary": ["it's"]}, "it's 3×4"),
        ("O’Neil – ok", {"hotwords": ["O'Neil"]}, "O'Neil – ok"),
        ("1–2—3", {"ignore": "-"}, "123"),
        ("1-2—3", {"ignore": "—"}, "1-23"),
        ("it’s", {"fold": {"’": "'"}}, "it's"),
        ("4–2", {"check": "luhn"}, "4–2"),
        ("5 µg", {"lexicon": ["5 mg"], "ignore_case": True}, None),
        ("a-b", {"pattern": "[^-]*"}, None),
        ("1a2", {"pattern": r"\d\W\d"}, None),
        ("9–17", {"pattern": r"\d+-\d+", "lookalikes": False}, None),
        ("9–17", {"pattern": r"\d+-\d+", "lookalikes": None}, None),
    ],
)
def test_guide_matches_and_selects_the_form(printed, options, expected):
    assert decode_text(printed, **options).text == expected


PLAIN_FORMS = str.maketrans("–’“”ΑАа", '-\'""AAa')


@given(
    st.text("-–'’\"“”AΑАaа1д", min_size=1, max_size=4),
    st.lists(
        st.sampled_from(["-", "'", '"', "A", "[a-z]", "[^-]", '[^"]', r"\W", r"\w", r"\D", "."]),
        min_size=1,
        max_size=3,
    ),
)
def test_ascii_pattern_matches_exactly_if_it_matches_the_plain_text(printed, leaves):
    pattern, plain = "+".join(leaves) + "*", printed.translate(PLAIN_FORMS)
    reading = decode_text(printed, pattern=pattern)
    assert reading.matched == bool(re.fullmatch(pattern, plain, re.ASCII))
    if reading.matched:
        assert reading.text.translate(PLAIN_FORMS) == plain
        assert re.fullmatch(pattern, reading.text, re.ASCII)


def test_label_and_candidates_sum_over_the_forms():
    matrix = 0.6 * build_matrix("a–b") + 0.3 * build_matrix("a-b") + 0.1 * build_matrix("a+b")
    reading = ctc.decode(matrix, ALPHABET, label="a-b", candidates=["a-b"], lookalikes=True)
    assert reading.text == "a–b"
    assert reading.label.loss == pytest.approx(-np.log(0.9))
    assert reading.candidates[0].confidence == pytest.approx(0.9)


def test_field_matches_and_is_excluded_by_plain_forms():
    entry = {"pattern": r"[A-Z]-\d", "not_preceded_by": "'", "lookalikes": True}
    hits = decode_text("А–1 ’B-2 C—3", find={"code": entry}).found["code"]
    assert [(hit.text, hit.confidence) for hit in hits] == [("A-1", 1), ("C-3", 1)]
