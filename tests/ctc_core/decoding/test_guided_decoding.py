"""Guides resolve low-confidence frames, and do not override high-confidence ones."""

import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

import ctc_core as ctc
from tests.ctc_core.guides.test_ngram import write_arpa
from tests.oracles import one_hot, probability_matrices

TOKENS = "_ -.0123456789ABKOQXYZabcdeghinorst"


def build_probs(text, confusions=None, floor=1e-9):
    """Return a frame and a blank per character.

    `confusions` maps a character to an alternative and its probability.
    """
    probs = one_hot([t for c in text for t in (TOKENS.index(c), 0)] or [0] * 9, len(TOKENS)) + floor
    for character, (alternative, probability) in (confusions or {}).items():
        for index in (index for index, c in enumerate(text) if c == character):
            probs[2 * index, TOKENS.index(alternative)] = probability / (1 - probability)
    return probs / probs.sum(axis=1, keepdims=True)


@pytest.mark.parametrize("text", ["2500.00", "-12.50", "K7.00", ""])
@pytest.mark.parametrize("details", [True, False])
def test_match_against_high_confidence_frames_needs_force(text, details):
    options = {"pattern": r"\d{1,3}\.\d\d", "details": details}
    reading = ctc.decode(build_probs(text), TOKENS, **options)
    assert (reading.matched, reading.text, reading.token_ids) == (False, None, [])
    assert "less probable" in reading.reason
    forced = ctc.decode(build_probs(text), TOKENS, force=True, **options)
    assert (forced.matched, forced.text) == (True, reading.hypotheses[0].text)
    assert re.fullmatch(options["pattern"], forced.text)


def test_match_allows_many_small_corrections_but_no_large_one():
    text = "12O4 56O8 9O12 OO34 567O 8O9O"
    reading = ctc.decode(build_probs(text, {"O": ("0", 0.02)}), TOKENS, pattern=r"[\d ]+")
    assert reading.text == text.replace("O", "0")
    assert reading.confidence < 1e-12
    probs = build_probs("1234 5678 9012 3456 789O 1234", {"O": ("0", 1e-5)})
    assert ctc.decode(probs, TOKENS, pattern=r"[\d ]+").matched is False


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"pattern": r"\d{4}", "force": True}, [0]),
        ({"label": "in 241 total"}, [1, 0, 1]),
        ({"label": "in 204 total"}, [1, 0, 1]),
        ({"label": "in 2041 total"}, [1, 1, 1]),
    ],
    ids=["forced pattern", "inner digit skipped", "last digit skipped", "nothing skipped"],
)
def test_skipped_character_lowers_word_confidence(options, expected):
    tokens = TOKENS + "l"
    probs = one_hot([t for c in "in 2041 total" for t in (tokens.index(c), 0)], len(tokens)) + 1e-9
    reading = ctc.decode(probs, tokens, **options)
    words = (reading.label or reading).words
    assert [word.confidence for word in words] == approx(expected, abs=1e-6)


def test_folded_character_takes_the_form_that_the_pattern_requires():
    options = {"pattern": r"[A-Z]{2}\d\d[A-Z]{3}", "fold": {"O": "0"}}
    reading = ctc.decode(build_probs("KO1OXYZ"), TOKENS, **options)
    assert (reading.text, reading.confidence) == ("KO10XYZ", approx(1, 1e-5))
    assert "".join(TOKENS[token] for token in reading.token_ids) == "KO10XYZ"


def test_pattern_that_needs_an_ignored_character_is_rejected():
    with pytest.raises(ctc.GuideError, match=r"needs '-' \(U\+002D\), which 'ignore' removes"):
        ctc.decode(build_probs("1-2"), TOKENS, pattern=r"\d-\d", ignore="- ")
    assert ctc.decode(build_probs("1-2"), TOKENS, pattern=r"\d-?\d", ignore="- ").text == "12"


@given(
    probability_matrices(5, max_frames=3),
    st.sampled_from(["[A-Z]+", "a.?", "[a0]*", "A?0"]),
    st.lists(st.text("aAO0", min_size=1, max_size=2), min_size=1, max_size=4),
    st.sampled_from([{"ignore_case": True}, {"fold": {"O": "0"}}, {"confusable": ["O0", "aA"]}]),
)
def test_match_satisfies_every_guide(probs, pattern, lexicon, merges):
    reading = ctc.decode(probs, "_AaO0", pattern=pattern, lexicon=lexicon, force=True, **merges)
    if reading.matched:
        merged = ctc.MergedAlphabet(ctc.Alphabet("_AaO0"), **merges)
        assert re.fullmatch(pattern, reading.text)
        assert reading.entry in lexicon
        assert merged.canonicalize(reading.entry) == merged.canonicalize(reading.text)


def test_pattern_overrides_the_case_of_the_lexicon():
    reading = ctc.decode([[0.1, 0.8, 0.1]], "_Aa", ignore_case=True, pattern="[A-Z]", lexicon=["a"])
    assert (reading.text, reading.entry) == ("A", "a")


@pytest.mark.parametrize("hotword", ["a", "i", "an", "cat"])
@pytest.mark.parametrize("options", [{}, {"n_best": 3}, {"pattern": "[a-z ]+"}], ids=str)
def test_hotword_does_not_insert_or_split_words(hotword, options):
    probs = build_probs("cats and dogs", floor=2e-4)
    assert ctc.decode(probs, TOKENS, hotwords=[hotword], **options).text == "cats and dogs"


def test_hotword_promotes_a_close_alternative():
    probs = build_probs("the cab", {"b": ("t", 0.1)}, floor=1e-4)
    assert ctc.decode(probs, TOKENS, hotwords=["cat"]).text == "the cat"


def test_hard_guide_overrides_confident_frame_despite_soft_guide():
    probs = build_probs("1O cab", {"O": ("0", 0.001), "b": ("t", 0.1)})
    assert ctc.decode(probs, TOKENS, pattern=r"\d+ \w+", hotwords=["cat"]).text == "10 cat"


@pytest.fixture
def lm(tmp_path):
    ngrams = {("<s>",): (-99, 0), ("</s>",): (-1, 0), ("<unk>",): (-7, 0), ("a",): (-1, 0)}
    return ctc.LanguageModel(write_arpa(tmp_path / "m", ngrams | {("cat",): (-2, 0)}))


def test_language_model_does_not_delete_high_confidence_word(lm):
    probs, tokens = one_hot([1, 2, 3], 4) + 1e-4, ["", "▁a", "▁cat", "▁identifier"]
    assert ctc.decode(probs, tokens, lm=lm).text == "a cat identifier"
    assert ctc.decode(probs, tokens, lm=lm, token_prune=0).text == "a cat"


def test_language_model_follows_the_case_of_the_alphabet(lm):
    probs = np.array([*one_hot([1, 5, 2, 1], 6), [0, 0, 0, 0.4, 0.6, 0]])
    assert ctc.decode(probs, "_ACTB ", lm=lm).text == "A CAT"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"iARPA\n\n\\data\\\nngram 1=1\n\\1-grams:\n-1 a\n\\end\\\n", "compile-lm"),
        (b"\niARPA\n\\data\\\nngram 1=1\n\\1-grams:\n-1 a\n\\end\\\n", "compile-lm"),
        (b"mmap lm http://kheafield.com/code format version 5\n\0\xff", "KenLM binary"),
    ],
    ids=["iARPA", "iARPA after a blank line", "KenLM binary"],
)
def test_error_names_unsupported_language_model_format(tmp_path, content, message):
    (tmp_path / "m").write_bytes(content)
    with pytest.raises(ctc.GuideError, match=message):
        ctc.LanguageModel(tmp_path / "m")


@pytest.mark.parametrize("seed", range(8))
def test_forced_match_does_not_depend_on_beam_width(seed):
    probs = build_probs("Bis date 12-03-2018 at 1", floor=0)
    logits = 14 * probs + 2 * np.random.default_rng(seed).normal(size=probs.shape)
    options = {"pattern": r"(0[1-9]|[12]\d|3[01])-(0[1-9]|1[0-2])-20\d\d", "force": True}
    wide = ctc.decode(logits, TOKENS, beam_width=1024, **options)
    assert ctc.decode(logits, TOKENS, **options).text == wide.text
