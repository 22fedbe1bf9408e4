"""The lower-level interface: `DecoderInput` and `decode_input`."""

import pytest

import ctc_core as ctc
from ctc_core.decoding.decoder import decode_input
from ctc_core.decoding.decoder_input import DecoderInput
from tests.oracles import one_hot

ALPHABET = ctc.Alphabet("_ ab")
PROBS = one_hot([1, 2, 1, 3, 1], 4) * 0.96 + 0.01


@pytest.mark.parametrize(("strip_outer_spaces", "expected"), [(False, " a b "), (True, "a b")])
def test_strip_outer_spaces_keeps_only_inner_spaces(strip_outer_spaces, expected):
    options = ctc.Options()
    decoder_input = DecoderInput.from_emissions(
        ctc.Emissions(PROBS), ALPHABET, options, strip_outer_spaces=strip_outer_spaces
    )
    assert decode_input(decoder_input, options).text == expected


def test_decode_input_equals_decode_and_reports_its_stages():
    options, stages = ctc.Options(label="ab"), []
    decoder_input = DecoderInput.from_matrix(PROBS, ALPHABET, options)
    reading = decode_input(decoder_input, options, stages.append)
    assert reading == ctc.decode(PROBS, ALPHABET, label="ab")
    assert stages == ["preprocess", "loss", "decode", "loss"]


@pytest.mark.parametrize(
    ("options", "message"),
    [({"blank": 2}, "'blank' is 2.*column 0"), ({"space": " "}, "'space' cannot be set")],
    ids=["blank", "space"],
)
def test_option_that_conflicts_with_the_alphabet_is_rejected(options, message):
    with pytest.raises(ctc.OptionError, match=message):
        DecoderInput.from_matrix(PROBS, ALPHABET, ctc.Options(**options))
