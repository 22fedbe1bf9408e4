"""Each kind of vocabulary decodes to the same text as its own tokenizer."""

import math
from collections import defaultdict

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from tokenizers import decoders, models

import ctc_core as ctc
from tests.oracles import enumerate_labels, one_hot, probability_matrices
from tests.tokenizer_fixtures import (
    CORPUS,
    TRAINERS,
    compile_tokenizer,
    get_tokenizer,
    index_pieces,
)

WORDS = sorted(set(" ".join(CORPUS).split()))


def build_matrix(ids, piece_count):
    """Return a one-hot frame for each id, each followed by a blank, which is the last class."""
    return one_hot([column for index in ids for column in (index, piece_count)], piece_count + 1)


def assert_matches_tokenizer(name, text):
    pieces, encode, decode = get_tokenizer(name)
    ids = encode(text)
    expected, matrix = decode(ids), build_matrix(ids, len(pieces))
    reading = ctc.decode(matrix, pieces, blank=-1, label=expected, candidates=[expected])
    assert reading.text == expected
    assert [word.text for word in reading.words] == expected.split()
    assert (reading.confidence, reading.candidates[0].confidence, reading.label.loss) == (1, 1, 0)
    stream = ctc.Stream(pieces, blank=-1)
    assert stream.feed(matrix).text == stream.finish()[0].text == expected


@pytest.mark.parametrize("name", TRAINERS)
@given(words=st.lists(st.sampled_from(WORDS), min_size=1, max_size=6))
def test_text_and_label_match_the_tokenizer(name, words):
    assert_matches_tokenizer(name, " ".join(words))


@pytest.mark.parametrize("name", ["byte_level", "bytes", "sentencepiece_bytes"])
@given(words=st.lists(st.text("acté€東京都ж😀", min_size=1, max_size=4), min_size=1, max_size=3))
def test_characters_split_across_byte_pieces_are_decoded(name, words):
    assert_matches_tokenizer(name, " ".join(words))


@pytest.mark.parametrize("name", TRAINERS)
@pytest.mark.parametrize("guide", ["lexicon", "pattern", "hotwords"])
def test_guides_apply_to_decoded_text(name, guide):
    pieces, encode, _ = get_tokenizer(name)
    text = "the unable cat"
    value = text if guide == "pattern" else [text]
    reading = ctc.decode(
        build_matrix(encode(text), len(pieces)), pieces, blank=-1, **{guide: value}
    )
    assert (reading.text, reading.hypotheses[0].guide_score) == (text, 10 * (guide == "hotwords"))


@given(probability_matrices(7, max_frames=4))
def test_byte_level_probability_sums_over_tokenizations(probs):
    pieces = ["<pad>", "Ġ", "ĠÃ", "Ã", "©", "Ã©", "©ĠÃ"]
    model = models.WordLevel(index_pieces(pieces), unk_token="<pad>")
    _, _, decode = compile_tokenizer(model, None, decoders.ByteLevel())
    texts = defaultdict(float)
    for ids, probability in enumerate_labels(probs).items():
        texts[" ".join(decode(list(ids)).split())] += probability
    expected = {text: p for text, p in texts.items() if "\ufffd" not in text}
    reading = ctc.decode(probs, pieces, candidates=list(expected))
    assert {c.text: c.confidence for c in reading.candidates} == approx(expected, 1e-9, 0)


def test_ignore_case_keeps_characters_that_span_pieces():
    reading = ctc.decode(one_hot([1, 3], 4), ["", "ĠCAFÃ", "ĠcafÃ", "©"], ignore_case=True)
    assert (reading.text, math.exp(reading.log_prob)) == ("CAFé", 1)


@pytest.mark.parametrize(
    "tokens",
    [
        pytest.param(["", "Ġ", "ġ", "a"], id="maltese_letters"),
        pytest.param(["", "#", "##", "@@"], id="hash_and_at_signs"),
        pytest.param(["", "▁", " ", "a"], id="marker_and_space"),
    ],
)
def test_marker_characters_without_marked_pieces_are_text(tokens):
    assert ctc.decode(np.eye(4), tokens).text == "".join(tokens)
