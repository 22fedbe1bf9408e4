"""Vocabulary conventions are detected, and ambiguous input raises an error with its cause."""

import numpy as np
import pytest

import ctc_core as ctc
from tests.oracles import one_hot


@pytest.mark.parametrize(
    ("tokens", "expected"),
    [
        pytest.param(["a", "b", "[PAD]"], ("a", "b", ""), id="trailing_pad"),
        pytest.param({"<pad>": 0, "B": 2, "A": 1}, ("", "A", "B"), id="token_map"),
        pytest.param(["<pad>", "<s>", "<unk>", "|", "E"], ("", "", "", " ", "E"), id="wav2vec2"),
        pytest.param(
            {"|": 0, "a": 1, "[UNK]": 2, "[PAD]": 3}, (" ", "a", "", ""), id="wav2vec2_map"
        ),
        pytest.param(["<blk>", "▁a", "b", "▁"], ("", " a", "b", " "), id="sentencepiece"),
        pytest.param(["<blank>", "<space>", "<b>"], ("", " ", "<b>"), id="space_token"),
    ],
)
def test_blank_space_and_special_tokens_are_detected(tokens, expected):
    assert ctc.Alphabet(tokens).tokens == expected


@pytest.mark.parametrize(
    ("tokens", "options", "message"),
    [
        pytest.param(
            ["a", "b", ""],
            {"blank": 0},
            "empty token is in column 2",
            id="blank_conflicts_with_empty_token",
        ),
        pytest.param(["<s>", "<pad>", "a"], {}, r"column 0 \('<s>'\) or column 1", id="fairseq"),
        pytest.param(["a", "", ""], {}, r"column 1 \(''\) or column 2", id="two_empty_tokens"),
        pytest.param("abc-", {}, r"column 0 \('a'\) or column 3", id="trailing_placeholder"),
        pytest.param(["<blank>", "|", "<unk>"], {}, "'space'", id="possible_delimiter"),
        pytest.param({"<pad>": 0, "a": 2}, {}, "no token has id 1", id="missing_id"),
    ],
)
def test_ambiguous_vocabulary_is_rejected(tokens, options, message):
    with pytest.raises(ctc.AlphabetError, match=message):
        ctc.Alphabet(tokens, **options)


def test_empty_space_option_disables_word_marker():
    assert ctc.Alphabet(["<pad>", "|"], space="").tokens == ("", "|")


def test_blank_mismatch_between_alphabet_and_emissions_is_rejected():
    alphabet, matrix = ctc.Alphabet([" ", "a", "b", ""]), one_hot([1, 0, 2], 4)
    emissions = ctc.Emissions(matrix)
    for decoder in (ctc.greedy, lambda e: ctc.prefix_beam_search(e)[0]):
        with pytest.raises(ctc.AlphabetError, match="disagree on the blank"):
            alphabet.decode(decoder(emissions).token_ids)
    with pytest.raises(ctc.AlphabetError, match="disagree on the blank"):
        ctc.loss(emissions, alphabet.encode("ab"))
    assert ctc.decode(matrix, alphabet).text == "a b"


@pytest.mark.parametrize(
    ("matrix", "message"),
    [
        pytest.param(
            [[0.01, 0.98, 0.01], [0.98, 0.01, 0.01], *[[0, 0, 0]] * 3],
            "row 2 sums to 0",
            id="padded_probs",
        ),
        pytest.param(
            [[0.1, 0.6, 0.1], [0.5, 0.1, 0.1]], "row 0 sums to 0.8", id="unnormalized_probs"
        ),
        pytest.param([[-1e-9, 1, 0]], "row 0 contains the negative", id="negative_value"),
        pytest.param(
            np.pad(np.log([[0.01, 0.98, 0.01]]), ((0, 3), (0, 0))),
            "Set length to 1",
            id="padded_log_probs",
        ),
    ],
)
def test_ambiguous_matrix_requires_explicit_kind(matrix, message):
    with pytest.raises(ctc.MatrixError, match=message):
        ctc.decode(matrix, "_ab")
    assert ctc.decode(matrix, "_ab", kind="logits").kind == "logits"


@pytest.mark.parametrize("characters", ["A-Z0-9", "[a-f]", "0-9.", r"\d"])
@pytest.mark.parametrize("option", ["allow", "ignore"])
def test_character_ranges_are_rejected(option, characters):
    with pytest.raises(ctc.OptionError, match="not ranges"):
        ctc.decode([[0, 1]], "_A", **{option: characters})
    assert ctc.decode([[0, 1]], "_A", **{option: "09-AZaz-"}).confidence == 1
