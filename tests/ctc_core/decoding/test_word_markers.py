"""Leading, trailing and repeated word markers, as real models emit them, do not change a text."""

import math
import re
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

import ctc_core as ctc
from ctc_core.decoding.batch import DecoderBatch
from ctc_core.interrupt import get_current_interrupt
from ctc_core.scoring import lattice
from tests import oracles
from tests.ctc_core.guides.test_guides import (
    GUIDE_COMBINATIONS,
    GUIDE_STRATEGIES,
    compute_reference_guide_score,
    find_matches,
)
from tests.ctc_core.guides.test_ngram import compute_reference_scores, ngram_models, write_arpa
from tests.oracles import decode_tokens, enumerate_texts, one_hot, probability_matrices

DELIMITED = ["", "|", "a", "b"]
ALPHABETS = [DELIMITED, ["", " a", " ", "b"], ["", "a ", "b ", "a"], ["", "|", "a", "aa"]]
WAV2VEC2 = ["<pad>", "<s>", "</s>", "<unk>", "|", *"HIO12"]
WEIGHTS = {"hotwords": {"hotword_weight": 1.5}, "lm": {"lm_weight": 0.7, "word_bonus": 0.3}}


def build_alphabet(tokens):
    return ctc.Alphabet(tokens, space="|" if "|" in tokens else None)


def build_wav2vec2_matrix(path):
    """Return logits with a frame for each character of `path`, where `_` is the blank."""
    columns = [0 if character == "_" else WAV2VEC2.index(character) for character in path]
    return 20.0 * one_hot(columns, len(WAV2VEC2))


@pytest.mark.parametrize("path", ["HI||", "|_|HI", "_|HI_|_|_"])
@pytest.mark.parametrize(
    "options",
    [
        *({"decoder": decoder} for decoder in ("greedy", "beam", "prefix_beam", "exact")),
        {"lexicon": ["HI"]},
        {"pattern": "HI"},
        {"allow": "HI"},
        {"dictionary": ["HI"]},
    ],
    ids=str,
)
def test_outer_markers_are_not_part_of_the_text(path, options):
    matrix = build_wav2vec2_matrix(path)
    reading = ctc.decode(matrix, WAV2VEC2, label="HI", candidates=["HI", " HI "], **options)
    assert (reading.text, reading.token_ids) == ("HI", [5, 6])
    assert [(span.text, span.start) for span in reading.tokens] == [
        (c, path.index(c)) for c in "HI"
    ]
    assert reading.label.tokens == reading.tokens
    confidences = [reading.confidence, *(candidate.confidence for candidate in reading.candidates)]
    assert confidences == approx([1] * 3, abs=1e-6)
    assert (reading.label.loss, reading.none_of_these) == approx((0, 0), abs=1e-6)


def test_token_id_label_scores_exactly_that_sequence():
    matrix = build_wav2vec2_matrix("HI||")
    losses = [ctc.decode(matrix, WAV2VEC2, label=ids).label.loss for ids in ([5, 6, 4], [5, 6])]
    assert losses[0] == approx(0, abs=1e-6)
    assert losses[1] == approx(-oracles.compute_forward(oracles.log_softmax(matrix), [5, 6])[1])


def test_literal_space_is_a_character_unless_set_as_the_marker():
    matrix = one_hot([1, 2, 1, 0, 1, 2, 1], 3)
    assert ctc.decode(matrix, "_ a").text == " a  a "
    assert ctc.decode(matrix, "_ a", space=" ").text == "a a"
    assert ctc.decode(matrix[:, [0, 2, 1]], "a", blank=0, space=" ").text == " a  a "  # PaddleOCR


@given(probability_matrices(4, max_frames=6), st.sampled_from(ALPHABETS))
def test_decoders_and_candidates_match_the_enumeration(probs, tokens):
    texts, alphabet = enumerate_texts(probs, tokens), build_alphabet(tokens)
    reading = ctc.decode(probs, alphabet, beam_width=1200, n_best=1200, candidates=list(texts))
    assert len(reading.hypotheses) == len(texts)
    assert {h.text: math.exp(h.score) for h in reading.hypotheses} == approx(texts, 1e-9, 0)
    assert {h.text: math.exp(h.log_prob) for h in reading.hypotheses} == approx(texts, 1e-9, 0)
    assert {c.text: c.confidence for c in reading.candidates} == approx(texts, 1e-9, 0)

    exact = ctc.decode(probs, alphabet, decoder="exact")
    assert exact.optimal
    assert (exact.confidence, texts[exact.text]) == approx([max(texts.values())] * 2, 1e-8)
    assert [word.text for word in exact.words] == exact.text.split()
    for hypothesis in ctc.decode(probs, alphabet, decoder="beam", n_best=4).hypotheses:
        assert hypothesis.text == decode_tokens(oracles.collapse_path(hypothesis.path), tokens)
        assert math.exp(hypothesis.log_prob) == approx(texts[hypothesis.text], 1e-9)


@given(st.integers(0, 2**32), st.sampled_from(ALPHABETS))
def test_exact_search_improves_on_its_initial_hypothesis(seed, tokens):
    probs = np.random.default_rng(seed).dirichlet([1.5] * 4, 6)
    empty_hypotheses = ctc.prefix_beam_search(ctc.Emissions(one_hot([0], 4)))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("ctc_core.search.exact.prefix_beam_search", lambda _: empty_hypotheses)
        best, is_optimal = ctc.exact_search(ctc.Emissions(probs), alphabet=build_alphabet(tokens))
    assert is_optimal
    assert math.exp(best.score) == approx(max(enumerate_texts(probs, tokens).values()), 1e-8)


@given(st.integers(0, 2**32))
def test_dropping_dominated_prefixes_keeps_the_best_text(seed):
    rng = np.random.default_rng(seed)
    probs, is_mostly_blank = rng.dirichlet([0.6] * 4, 7), rng.random(7) < 0.5
    probs[is_mostly_blank] = 0.4 * probs[is_mostly_blank] + [0.6, 0, 0, 0]
    reading = ctc.decode(probs, build_alphabet(DELIMITED), beam_width=4000, prune=0)
    assert math.exp(reading.hypotheses[0].score) == approx(
        max(enumerate_texts(probs, DELIMITED).values())
    )


@given(probability_matrices(4, max_frames=6, allow_zeros=False), st.integers(2, 8))
def test_beam_of_width_n_best_returns_n_best_texts(probs, n_best):
    reading = ctc.decode(probs, build_alphabet(DELIMITED), beam_width=n_best, n_best=n_best)
    texts = {hypothesis.text for hypothesis in reading.hypotheses}
    assert len(texts) == min(n_best, len(enumerate_texts(probs, DELIMITED)))


@pytest.mark.parametrize("guide_names", GUIDE_COMBINATIONS, ids="+".join)
@given(probs=probability_matrices(4), tokens=st.sampled_from(ALPHABETS), data=st.data())
def test_guides_match_the_enumeration(tmp_path_factory, guide_names, probs, tokens, data):
    guides = {name: data.draw(GUIDE_STRATEGIES[name]) for name in guide_names}
    options = dict(guides)
    for name in WEIGHTS.keys() & guide_names:
        options |= WEIGHTS[name]
    if "lm" in guide_names:
        path = write_arpa(tmp_path_factory.getbasetemp() / "markers.arpa", guides["lm"])
        options |= {"lm": ctc.LanguageModel(path), "unknown_penalty": 2}
    matches = find_matches(probs, tokens, guides)
    expected = {
        text: math.log(p) + compute_reference_guide_score(text, **guides)
        for text, p in matches.items()
    }

    alphabet = build_alphabet(tokens)
    reading = ctc.decode(probs, alphabet, beam_width=400, n_best=400, **options)
    assert {h.text: h.score for h in reading.hypotheses} == approx(expected, abs=1e-4)
    if reading.matched is not None:
        assert reading.match_probability == approx(sum(matches.values()), 1e-4, 0)
    best = ctc.decode(probs, alphabet, beam_width=400, **options).hypotheses
    assert [h.score for h in best] == approx(sorted(expected.values())[-1:], abs=1e-4)
    narrow = ctc.decode(probs, alphabet, beam_width=1, **options).hypotheses
    assert len(narrow) == bool(expected)
    assert all(h.score <= expected[h.text] + 1e-4 for h in narrow)


@given(probability_matrices(4), st.sampled_from(ALPHABETS), ngram_models(["a", "b", "<space>"]))
def test_character_language_model_scores_only_inner_spaces(tmp_path_factory, probs, tokens, ngrams):
    lm = ctc.LanguageModel(write_arpa(tmp_path_factory.getbasetemp() / "characters.arpa", ngrams))
    options = {"lm": lm, "lm_weight": 1, "word_bonus": 2, "beam_width": 64, "n_best": 64}
    for hypothesis in ctc.decode(probs, build_alphabet(tokens), **options).hypotheses:
        symbols = [*(c.replace(" ", "<space>") for c in hypothesis.text), "</s>"]
        expected = sum(compute_reference_scores(ngrams, symbols)) + 2 * len(hypothesis.text.split())
        assert hypothesis.guide_score == approx(expected, abs=1e-4)


@given(
    probability_matrices(4),
    st.sampled_from(ALPHABETS),
    st.sampled_from(["probs", "logits"]),
    st.data(),
)
def test_label_gradient_and_alignment_match_the_enumeration(probs, tokens, kind, data):
    texts = enumerate_texts(probs, tokens)
    label = data.draw(st.sampled_from(sorted(texts)))
    with np.errstate(divide="ignore"):
        matrix = probs if kind == "probs" else np.log(probs)
    score = ctc.decode(matrix, build_alphabet(tokens), kind=kind, label=label, gradient=True).label
    assert score.loss == approx(-math.log(texts[label]), abs=1e-9)
    probs_gradient = oracles.compute_text_gradient(probs, tokens, label)
    expected = probs_gradient if kind == "probs" else (probs_gradient + 1) * probs
    np.testing.assert_allclose(score.gradient, expected, 1e-7, 1e-9)

    paths = {
        p: path
        for path, p in oracles.enumerate_paths(probs)
        if decode_tokens(oracles.collapse_path(path), tokens) == label
    }
    best_path = paths[max(paths)]
    letter_frames = [t for t, token in enumerate(best_path) if tokens[token].strip(" |")]
    spans = [span for span in score.tokens if span.text.strip()]
    assert [t for span in spans for t in range(span.start, span.end)] == letter_frames


@pytest.mark.parametrize("sharpness", [0.5, 3, 300])
@pytest.mark.parametrize("length", [7, 8, 9, 150])
def test_banded_lattice_agrees_with_tokenization_graph(monkeypatch, sharpness, length):
    monkeypatch.setattr(lattice, "_HISTORY_BLOCKS", 64)  # replay from checkpoints
    rng = np.random.default_rng(length)
    logits = np.c_[rng.normal(size=(400, 4)) * sharpness, np.full(400, -np.inf)]
    label = re.sub(" (?= |$)|^ ", "a", "".join(rng.choice(list("ab "), length)))
    # A second marker column, even with probability 0, forces the tokenization graph.
    from_lattice, from_graph = (
        ctc.decode(logits, [*DELIMITED, extra], space="|", label=label, gradient=True).label
        for extra in "x|"
    )
    assert from_lattice.loss == approx(from_graph.loss, 1e-10)
    np.testing.assert_allclose(from_lattice.gradient, from_graph.gradient, atol=1e-7)
    assert [w.start for w in from_lattice.words] == [w.start for w in from_graph.words]


@given(probability_matrices(4, max_frames=6), st.data())
def test_streams_and_batches_match_the_enumeration(probs, data):
    texts, alphabet = enumerate_texts(probs, DELIMITED), build_alphabet(DELIMITED)
    stream = ctc.Stream(alphabet, beam_width=1200, n_best=1200)
    for chunk in np.split(probs, [data.draw(st.integers(0, len(probs)))]):
        text = stream.feed(chunk).text
        assert text == " ".join(text.split())
    assert {h.text: math.exp(h.score) for h in stream.finish()} == approx(texts, 1e-9, 0)

    options = {"beam_width": 1200, "prune": 0}
    (reading,) = ctc.decode_batch(probs[None], alphabet, **options)
    assert (reading.confidence, texts[reading.text]) == approx([max(texts.values())] * 2, 1e-9)
    batch = DecoderBatch(probs[None], ctc.Options(**options))
    (item,) = batch.precompute_items(alphabet, map, get_current_interrupt())
    assert math.exp(item.precomputed.log_prob) == approx(reading.confidence)


@pytest.mark.parametrize("pattern", ["a b", "[ab ]+", " a", "b "])
@given(probs=probability_matrices(4, max_frames=6), tokens=st.sampled_from(ALPHABETS))
def test_hit_confidence_matches_the_enumeration(pattern, probs, tokens):
    texts = enumerate_texts(probs, tokens)
    hits = ctc.decode(probs, build_alphabet(tokens), find={"x": pattern}).found["x"]
    counts = Counter(hit.text for hit in hits)  # duplicates are scored on disjoint frames
    for hit in (hit for hit in hits if counts[hit.text] == 1):
        assert re.fullmatch(pattern, hit.text)
        bounded = re.sub(r"^\b|\b$", lambda _: r"\b", hit.text)
        expected = sum(p for text, p in texts.items() if re.search(bounded, text))
        assert hit.confidence == approx(expected, 1e-6)


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [("HI 12", ["HI 12"]), (r"[\w ]+", ["HI 12 OH"]), (" HI|OH ", [])],
    ids=["two words", "whole text", "outer spaces"],
)
def test_find_reads_the_text_without_redundant_markers(pattern, expected):
    matrix = build_wav2vec2_matrix("|HI|_|12|OH|_|")
    hits = ctc.decode(matrix, WAV2VEC2, find={"x": pattern}).found["x"]
    assert [(hit.text, hit.confidence) for hit in hits] == [(t, approx(1, 1e-5)) for t in expected]


@pytest.mark.parametrize("merges", [{}, {"ignore_case": True}], ids=str)
def test_groups_skip_redundant_markers_of_word_pieces(merges):
    matrix = one_hot([1, 2, 1, 3, 1], 4)
    reading = ctc.decode(matrix, ["", "▁", "▁A", "▁b"], pattern="(?P<x>A) (?P<y>b)", **merges)
    assert [(span.text, span.start) for span in reading.groups.values()] == [("A", 1), ("b", 3)]
