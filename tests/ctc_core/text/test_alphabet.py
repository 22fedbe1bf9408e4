import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ctc_core as ctc
from ctc_core.decoding.spans import find_words
from tests.oracles import probability_matrices


@pytest.mark.parametrize(
    ("tokens", "options", "expected"),
    [
        pytest.param("_ab", {}, ("", "a", "b"), id="leading_blank"),
        pytest.param(["a", "b", ""], {}, ("a", "b", ""), id="empty_token"),
        pytest.param("ab", {"classes": 3, "blank": -1}, ("a", "b", ""), id="blank_appended"),
        pytest.param("ab", {"classes": 3, "blank": 1}, ("a", "", "b"), id="blank_inserted"),
        pytest.param("_a|", {"space": "|"}, ("", "a", " "), id="explicit_space"),
        pytest.param("_a|", {}, ("", "a", "|"), id="literal_bar"),
    ],
)
def test_blank_and_space_options_determine_tokens(tokens, options, expected):
    assert ctc.Alphabet(tokens, **options).tokens == expected


@pytest.mark.parametrize(
    ("options", "message"),
    [
        pytest.param({"classes": 3}, "specify its column", id="blank_omitted"),
        pytest.param({"classes": 5}, "2 tokens.*5", id="wrong_class_count"),
        pytest.param({"space": "|"}, "marker", id="unknown_marker"),
    ],
)
def test_inconsistent_arguments_are_rejected(options, message):
    with pytest.raises(ctc.AlphabetError, match=message):
        ctc.Alphabet("ab", **options)


@given(
    st.lists(st.text("ab", min_size=1, max_size=3), min_size=1, max_size=4, unique=True),
    st.text("ab", max_size=5),
)
def test_encode_prefers_longest_tokens_with_backtracking(tokens, text):
    alphabet = ctc.Alphabet(["", *tokens])
    sequences = (s for n in range(len(text) + 1) for s in itertools.product(tokens, repeat=n))
    splits = [s for s in sequences if "".join(s) == text]
    assert (alphabet.find_encodable_form(text) is not None) == bool(splits)
    assert len(splits) <= 1 or not alphabet.is_unambiguous
    if splits:
        best = max(splits, key=lambda split: list(map(len, split)))
        assert tuple(alphabet.tokens[token] for token in alphabet.encode(text)) == best


def test_encode_accepts_equivalent_unicode_forms():
    assert ctc.Alphabet("_\u00e9").encode("e\u0301") == [1]
    assert ctc.Alphabet("_e\u0301").encode("\u00e9") == [1, 2]
    assert ctc.Alphabet("_\u2126\u03a9").encode("\u03a9") == [2]


def test_encode_error_names_character_and_position():
    with pytest.raises(ctc.LabelError, match=r"'x' \(U\+0078\) at position 2"):
        ctc.Alphabet("_ab").encode("abxa")


def test_word_start_markers_separate_words():
    alphabet = ctc.Alphabet(["", "▁the", "▁c", "at"], space="▁")
    assert alphabet.decode([1, 2, 3]) == "the cat"
    assert alphabet.encode("the cat") == [1, 2, 3]
    assert find_words([" the", " c", "at", " ", "x y"]) == [
        ("the", 0, 0),
        ("cat", 1, 2),
        ("x", 4, 4),
        ("y", 4, 4),
    ]


@given(probability_matrices(6), st.booleans())
def test_merge_sums_column_probabilities(probs, use_log_probs):
    alphabet = ctc.MergedAlphabet(
        ctc.Alphabet("_oO0-x"), ignore="-?", fold={"O": "0", "x": "?", "q": "x"}, ignore_case=True
    )
    with np.errstate(divide="ignore"):
        merged = alphabet.merge(ctc.Emissions(np.log(probs) if use_log_probs else probs))
    expected = np.zeros(probs.shape)
    expected[:, 0], expected[:, 3] = probs[:, [0, 4, 5]].sum(axis=1), probs[:, 1:4].sum(axis=1)
    np.testing.assert_allclose(merged.compute_probabilities(), expected, atol=1e-12)
    assert alphabet.encode("o-O0") == [3, 3, 3]


def test_fold_to_missing_character_is_skipped():
    assert ctc.MergedAlphabet(ctc.Alphabet("_ab"), fold={"a": "z"}).encode("ab") == [1, 2]


def test_cyclic_fold_is_rejected():
    with pytest.raises(ctc.OptionError, match="back to itself"):
        ctc.MergedAlphabet(ctc.Alphabet("_O0"), fold={"O": "0", "0": "O"})


@pytest.mark.parametrize("kind", ["logits", "log_probs", "probs"])
def test_gradient_is_backpropagated_through_merge(kind):
    alphabet = ctc.MergedAlphabet(ctc.Alphabet("_aA-"), ignore="-", ignore_case=True)
    probs = np.random.default_rng(0).dirichlet(np.ones(4), 3)
    matrix = probs if kind == "probs" else np.log(probs)
    original = ctc.Emissions(matrix, kind=kind)
    merged = alphabet.merge(original)
    gradient = alphabet.backpropagate_gradient(
        original, merged, ctc.loss_and_gradient(merged, [1])[1]
    )
    # By linearity: the label's paths are those of "a" over the summed columns.
    summed = ctc.Emissions(np.c_[probs[:, 0] + probs[:, 3], probs[:, 1] + probs[:, 2]])
    by_probs = ctc.loss_and_gradient(summed, [1])[1][:, [0, 1, 1, 0]]
    expected = {"probs": by_probs, "log_probs": by_probs * probs, "logits": (by_probs + 1) * probs}
    np.testing.assert_allclose(gradient, expected[kind])
