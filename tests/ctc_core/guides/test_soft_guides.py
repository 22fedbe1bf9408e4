"""Hotwords combined with a language model, and language models over word pieces."""

import itertools
import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

import ctc_core as ctc
from tests.ctc_core.guides.test_ngram import compute_reference_scores, ngram_models, write_arpa
from tests.ctc_core.text.test_tokenizers import build_matrix
from tests.oracles import one_hot
from tests.tokenizer_fixtures import get_tokenizer

CHARACTERS = ["<pad>", "|", *"ABCDEFGHIJKLMNOPQRSTUVWXYZ'-"]
KNOWN_WORDS = ["the", "cat", "community", "internationalization", "o'connell", "jean", "claude"]
UNIT_WEIGHTS = {"lm_weight": 1, "word_bonus": 2, "unknown_penalty": 0}


def load_word_model(directory, unknown_score):
    grams = {("<s>",): (-99, 0), ("</s>",): (-1, 0)} | {(word,): (-4, 0) for word in KNOWN_WORDS}
    if unknown_score is not None:
        grams["<unk>",] = unknown_score, 0
    return ctc.LanguageModel(write_arpa(directory / "words.arpa", grams))


def build_ambiguous_matrix(text, alternative):
    """Return frames with probability 0.6 for `text` and 0.4 for `alternative` where they differ."""
    first, second = (
        one_hot([i for c in variant.upper() for i in (CHARACTERS.index(c), 0)], len(CHARACTERS))
        for variant in (text.replace(" ", "|") + "|", alternative.replace(" ", "|") + "|")
    )
    return 0.6 * first + 0.4 * second + 1e-9


@pytest.mark.parametrize("unknown_score", [-3, -99, None])
@pytest.mark.parametrize(
    "hotword",
    ["kat", "kommunity", "internationalikation", "o'konnell", "jean-klaude", "the kommunity"],
)
def test_out_of_vocabulary_hotword_is_selected(tmp_path, hotword, unknown_score):
    lm, text = load_word_model(tmp_path, unknown_score), f"the {hotword} the"
    alternative = text.replace("k", "z" if "ikat" in text else "c")
    matrix = build_ambiguous_matrix(text, alternative)
    assert ctc.decode(matrix, CHARACTERS, lm=lm).text == alternative.upper()
    assert ctc.decode(matrix, CHARACTERS, lm=lm, hotwords=[hotword]).text == text.upper()


@pytest.mark.parametrize("text", ["jean-claude", "kommunit", "kommunityx", "the cat", "o'connell"])
def test_hotwords_do_not_change_the_score_of_other_texts(tmp_path, text):
    lm, matrix = load_word_model(tmp_path, -3), build_ambiguous_matrix(text, text)
    plain, boosted = (
        ctc.decode(matrix, CHARACTERS, lm=lm, hotwords=hotwords).hypotheses[0]
        for hotwords in (None, ["jean-klaude", "kommunity", "o'konnell", "catalog"])
    )
    assert (boosted.text, boosted.guide_score) == (text.upper(), approx(plain.guide_score))


@pytest.mark.parametrize(("tokens", "expected"), [("_CABT", "CAT"), ("_cabt", "cat")])
@pytest.mark.parametrize("hotword", ["cat", "Cat", "CAT"])
def test_hotword_is_converted_to_alphabet_case(tokens, hotword, expected):
    reading = ctc.decode([*one_hot([1, 2], 5), [0, 0, 0, 0.9, 0.1]], tokens, hotwords=[hotword])
    assert (reading.text, reading.unspellable_entries) == (expected, 0)


def test_hotword_keeps_encodable_case():
    assert ctc.decode([[0, 0.1, 0.1, 0.8]], "_aAb", hotwords=["a"]).text == "a"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        pytest.param({"hotwords": {"A": -20}}, "hotword_weight", id="hotwords_map"),
        pytest.param({"hotwords": [("A", -20)]}, "must be a string, not tuple", id="hotword_tuple"),
        pytest.param(
            {"lexicon": [["A"]]}, "'lexicon' must contain only strings", id="nested_lexicon"
        ),
        pytest.param({"lm": "words.arpa"}, r"LanguageModel\(path\)", id="lm_path"),
        pytest.param({"candidates": "AB"}, "'candidates' must be a list", id="candidates_string"),
        pytest.param(
            {"pattern": re.compile("A")}, "'pattern' must be a string", id="compiled_pattern"
        ),
        pytest.param({"beam_width": 2.5}, "'beam_width' must be an integer", id="float_beam_width"),
        pytest.param(
            {"hotwords": ["A"], "hotword_weight": {"A": 1}}, "must be a number", id="weight_map"
        ),
        pytest.param({"find": ["A"]}, "'find' must be a mapping", id="find_list"),
    ],
)
def test_option_of_wrong_type_is_rejected(options, message):
    with pytest.raises(ctc.OptionError, match=message):
        ctc.decode([[0, 1]], "_A", **options)


def get_model_word(model_format, index, pieces):
    return chr(index + 100) if model_format == "nemo" else pieces[index]


@pytest.mark.parametrize(
    ("name", "model_format"),
    [
        *itertools.product(["sentencepiece"], ["pieces", "nemo"]),
        ("sentencepiece_characters", "nemo"),
        *itertools.product(["wordpiece", "byte_level", "subword_nmt", "end_of_word"], ["pieces"]),
    ],
)
@given(text=st.sampled_from(["the cat sat", "unbelievably café", "hat 東京 5€"]), data=st.data())
def test_piece_model_scores_each_piece(tmp_path_factory, name, model_format, text, data):
    pieces, encode, _ = get_tokenizer(name)
    words = [get_model_word(model_format, index, pieces) for index in encode(text)]
    grams = {(get_model_word(model_format, i, pieces),): (-2, 0) for i in range(4, len(pieces))}
    grams |= data.draw(ngram_models(sorted(set(words))))
    lm = ctc.LanguageModel(write_arpa(tmp_path_factory.getbasetemp() / "pieces.arpa", grams))
    expected = sum(compute_reference_scores(grams, [*words, "</s>"])) + 2 * len(text.split())
    matrix = build_matrix(encode(text), len(pieces))
    for blank, shifted in (-1, matrix), (0, np.roll(matrix, 1, axis=1)):
        (best,) = ctc.decode(shifted, pieces, blank=blank, lm=lm, **UNIT_WEIGHTS).hypotheses
        assert (best.text, best.guide_score) == (text, approx(expected, abs=1e-4))


@pytest.fixture
def piece_model(tmp_path):
    grams = {(word,): (-2, 0) for word in ["<s>", "</s>", "<unk>", "▁", "▁c", "at", "ab"]}
    grams |= {("▁c", "at"): (-0.1, 0), ("▁", "at"): (-0.3, 0)}
    return ctc.LanguageModel(write_arpa(tmp_path / "pieces.arpa", grams))


@pytest.mark.parametrize("convert_case", [str.lower, str.upper])
def test_piece_model_resolves_ambiguous_frames(piece_model, convert_case):
    tokens = list(map(convert_case, ["<blk>", "▁", "▁c", "at", "ab"]))
    matrix = [[0, 0, 1, 0, 0], [0, 0, 0, 0.3, 0.7]]
    assert ctc.decode(matrix, tokens, lm=piece_model).text == convert_case("cat")


@pytest.mark.parametrize(
    "path",
    [
        pytest.param([3], id="no_marker"),
        pytest.param([1, 3], id="leading_marker"),
        pytest.param([1, 0, 1, 3, 1], id="repeated_markers"),
    ],
)
def test_piece_model_skips_redundant_markers(piece_model, path):
    tokens = ["<blk>", "▁", "▁c", "at", "ab"]
    (best,) = ctc.decode(one_hot(path, 5), tokens, lm=piece_model, **UNIT_WEIGHTS).hypotheses
    assert best.guide_score == approx(np.log(10) * (-2 - 0.3 - 2) + 2)


@pytest.mark.parametrize(
    "ending",
    [
        pytest.param([], id="end_of_text"),
        pytest.param([2, 3], id="next_word"),
        pytest.param([5], id="punctuation"),
    ],
)
def test_multi_piece_hotword_score_is_floored_at_min_unigram(piece_model, ending):
    tokens, hotword = ["<blk>", "▁", "▁c", "at", "ab", "!"], "c" + "ab" * 8
    paths = [2, *[4, 0] * 8, *ending], [2, 3, *[0] * 15, *ending]
    matrix = 0.6 * one_hot(paths[0], 6) + 0.4 * one_hot(paths[1], 6)
    assert "ab" * 8 not in ctc.decode(matrix, tokens, lm=piece_model).text
    (best,) = ctc.decode(matrix, tokens, lm=piece_model, hotwords=[hotword]).hypotheses
    assert best.token_ids == [2, *[4] * 8, *ending]
    (unfinished,) = ctc.decode(
        one_hot(paths[0], 6), tokens, lm=piece_model, hotwords=[hotword + "ab"]
    ).hypotheses
    correction = 0.5 * np.log(10) * (9 * 2 - 2)  # nine pieces at -2 count as one
    assert best.guide_score == approx(unfinished.guide_score + 10 + correction, abs=1e-4)


def test_piece_model_of_other_tokenizer_is_rejected(piece_model):
    with pytest.raises(ctc.GuideError, match="over word pieces marked with '▁'"):
        ctc.decode(np.eye(3), ["<blk>", "▁do", "g"], lm=piece_model)


def test_character_model_in_nemo_id_range_is_scored_by_character(tmp_path):
    grams = {(word,): (-1 - rank, 0) for rank, word in enumerate(["<s>", "</s>", *"def"])}
    lm = ctc.LanguageModel(write_arpa(tmp_path / "characters.arpa", grams))
    tokens = ["<blk>", "▁fed", "d", "e", "f"]
    (best,) = ctc.decode(one_hot([1], 5), tokens, lm=lm, **UNIT_WEIGHTS).hypotheses
    assert best.guide_score == approx(sum(compute_reference_scores(grams, [*"fed", "</s>"])) + 2)
