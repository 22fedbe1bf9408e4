"""A text's probability is the sum over all its tokenizations."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

import ctc_core as ctc
from tests import oracles
from tests.oracles import (
    decode_tokens,
    enumerate_texts,
    normalize_nfc,
    one_hot,
    probability_matrices,
)

ALPHABETS = [
    ["", "ab", "a", "b", "ba"],
    ["", " a", " ", "a", " ab"],
    ["", "a ", "b ", "ab ", "a"],
    ["", " a", " ", "  ", "a "],
    ["", "a", "b", "a", ""],
    ["", "\u00e9", "e", "\u0301", "ee"],
]
alphabets = st.sampled_from(ALPHABETS)


def test_text_that_needs_adjacent_markers_is_encodable():
    tokens = ["", " a", " ", "  ", "a "]
    reading = ctc.decode(one_hot([1, 4, 1, 4], 5), tokens, candidates=["aa aa"])
    assert (reading.text, reading.candidates[0].confidence) == ("aa aa", approx(1))


def test_candidate_and_label_scores_equal_the_confidence():
    probs = [[0.001, 0.996, 0.001, 0.001, 0.001], [0.001, 0.001, 0.001, 0.996, 0.001]]
    reading = ctc.decode(probs, ["", "▁a", "▁ab", "bc", "c"], label="abc", candidates=["abc"])
    assert (reading.text, reading.label.token_ids) == ("abc", [1, 3])
    confidences = (
        reading.confidence,
        reading.candidates[0].confidence,
        math.exp(-reading.label.loss),
    )
    assert confidences == approx([0.996**2 + 1e-6] * 3)


@pytest.mark.parametrize("options", [{"decoder": "exact"}, {}, {"n_best": 3}], ids=str)
def test_summed_tokenizations_outrank_the_best_sequence(options):
    probs = [[0, 0.3, 0.3, 0, 0.4], [0.6, 0, 0, 0.4, 0]]
    reading = ctc.decode(probs, ["", "ab", "a", "b", "x"], **options)
    assert (reading.text, reading.confidence) == ("ab", approx(0.3))
    assert [h.text for h in reading.hypotheses] == ["ab", "x", "a"][: options.get("n_best", 1)]


@given(probability_matrices(5, max_frames=4), alphabets)
def test_hypotheses_and_candidates_match_the_enumeration(probs, tokens):
    texts = enumerate_texts(probs, tokens)
    reading = ctc.decode(probs, tokens, beam_width=400, n_best=400, candidates=list(texts))
    assert len(reading.hypotheses) == len(texts)
    for scores in ((h.log_prob for h in reading.hypotheses), (h.score for h in reading.hypotheses)):
        actual = dict(
            zip(
                (normalize_nfc(h.text) for h in reading.hypotheses),
                map(math.exp, scores),
                strict=True,
            )
        )
        assert actual == approx(texts, 1e-9, 0)
    assert {c.text: c.confidence for c in reading.candidates} == approx(texts, 1e-9, 0)
    assert reading.none_of_these == approx(0, abs=1e-9)


@given(probability_matrices(5), alphabets)
def test_exact_decoder_proves_the_best_text(probs, tokens):
    reading = ctc.decode(probs, tokens, decoder="exact")
    assert reading.optimal
    assert reading.confidence == approx(max(enumerate_texts(probs, tokens).values()), 1e-8)


@given(
    probability_matrices(5, max_frames=4),
    alphabets,
    st.sampled_from(["probs", "logits", "log_probs"]),
    st.data(),
)
def test_label_gradient_and_alignment_cover_all_tokenizations(probs, tokens, kind, data):
    texts = enumerate_texts(probs, tokens)
    label = data.draw(st.sampled_from(sorted(texts)))
    with np.errstate(divide="ignore"):
        matrix = probs if kind == "probs" else np.log(probs)
    score = ctc.decode(matrix, tokens, kind=kind, label=label, gradient=True).label
    assert score.loss == approx(-math.log(texts[label]), abs=1e-9)

    gradient = oracles.compute_text_gradient(probs, tokens, label)
    expected = {"probs": gradient, "log_probs": gradient * probs, "logits": (gradient + 1) * probs}
    np.testing.assert_allclose(score.gradient, expected[kind], 1e-7, 1e-9)
    labels = map(oracles.collapse_path, np.ndindex(*[5] * len(probs)))
    matching = (
        [i for i in ids if tokens[i]] for ids in labels if decode_tokens(ids, tokens) == label
    )
    assert score.frames_needed == min(map(ctc.frames_needed, matching))

    if "" not in tokens[1:]:
        paths = oracles.enumerate_paths(probs)
        best = max(
            p for path, p in paths if decode_tokens(oracles.collapse_path(path), tokens) == label
        )
        assert math.exp(ctc.align(ctc.Emissions(probs), score.token_ids).score) == approx(best)


def test_token_id_label_scores_exactly_that_sequence():
    probs, tokens = [[0, 0.3, 0.3, 0, 0.4], [0.6, 0, 0, 0.4, 0]], ["", "ab", "a", "b", "<unk>"]
    losses = [ctc.decode(probs, tokens, label=ids).label.loss for ids in ([1], [2, 3], [4])]
    assert np.exp(np.negative(losses)) == approx([0.18, 0.12, 0.24])


@pytest.mark.parametrize("sharpness", [0, 3, 300])
def test_long_label_on_random_logits_agrees_with_the_lattice(sharpness):
    rng = np.random.default_rng(0)
    logits, label = rng.normal(size=(400, 4)) * sharpness, "".join(rng.choice(["a", "b"], 150))
    logits[:, 3] = -np.inf
    from_graph, from_lattice = (
        ctc.decode(logits, ["", "a", "b", t], label=label, gradient=True) for t in ("ab", "x")
    )
    assert from_graph.label.loss == approx(from_lattice.label.loss, 1e-10)
    np.testing.assert_allclose(from_graph.label.gradient, from_lattice.label.gradient, atol=1e-7)


def test_both_columns_of_a_duplicate_token_contribute():
    tokens = ["", "é", "t", "é"]
    for column in (1, 3):
        probs = one_hot([column, 2, column], 4) * 0.996 + 0.001
        reading = ctc.decode(probs, tokens, label="été")
        assert reading.label.loss == approx(-math.log(0.998**2 * 0.997)) == -reading.log_prob
    assert ctc.Alphabet(tokens).encode("é") == [3]


def test_special_tokens_are_dropped_and_byte_pieces_are_joined():
    tokens = ["<pad>", "<s>", "</s>", "<unk>", "▁5", "<0xE2>", "<0x82>", "<0xAC>", "€", "<0x21>"]
    probs = one_hot([1, 4, 5, 6, 7, 9, 2], 10) * 0.99 + 0.001
    reading = ctc.decode(probs, tokens, label="5€!", candidates=["5€!", "5₭"])
    assert [reading.text, *(word.text for word in reading.words)] == ["5€!", "5€!"]
    assert reading.confidence == approx(math.exp(-reading.label.loss))
    assert reading.confidence > 0.9
    assert "'₭' (U+20AD) at position 1" in reading.candidates[1].reason
    assert ctc.decode(one_hot([4, 5], 10), tokens).text == "5\ufffd"


@pytest.mark.parametrize(
    "guide",
    [{"dictionary": ["the", "cat"]}, {"lexicon": ["the cat"]}, {"pattern": "the cat"}],
    ids=str,
)
@pytest.mark.parametrize("marker", [" ", "</w>"])
def test_guides_match_tokens_with_end_of_word_markers(guide, marker):
    reading = ctc.decode(
        one_hot([1, 2], 3), ["", f"the{marker}", f"cat{marker}"], label="the cat", **guide
    )
    assert (reading.text, reading.matched, reading.label.loss) == ("the cat", True, 0)
