import itertools
import re

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

import ctc_core as ctc

TOKENS = ["", "a", "B", "1", " ", "京", "é", "aB", "\n"]
ALPHABET = ctc.Alphabet(TOKENS)
# Allows any label of up to three tokens. Alternate frames are blank, so that tokens can repeat.
THREE_TOKEN_EMISSIONS = ctc.Emissions([np.full(9, 1 / 9), np.eye(9)[0]] * 3)
SEQUENCES = [s for n in range(4) for s in itertools.product(range(1, 9), repeat=n)]

atoms = st.sampled_from(
    [
        *"aB1 京é.x^",
        r"\d",
        r"\w",
        r"\W",
        r"\s",
        "[^a]",
        "[a-z京]",
        r"[\u4e00-\u9fff]",
        r"\b",
        r"\B",
        r"\Z",
        "",
    ]
)
patterns = st.recursive(
    atoms,
    lambda inner: st.one_of(
        st.builds("{}{}".format, inner, inner),
        st.builds("(?:{}|{})".format, inner, inner),
        st.builds("({}){}".format, inner, st.sampled_from(["*", "+", "?", "*?", "{2}", "{0,2}?"])),
        st.builds("(?{}:{})".format, st.sampled_from("ism"), inner),
    ),
    max_leaves=8,
)


@given(patterns, st.sampled_from(["", "$"]))
def test_patterns_agree_with_fullmatch(pattern, end):
    guide = ctc.Guide(ALPHABET, pattern=pattern + end)
    hypotheses = ctc.prefix_beam_search(
        THREE_TOKEN_EMISSIONS, beam_width=600, n_best=600, guide=guide
    )
    expected = {s for s in SEQUENCES if re.fullmatch(pattern + end, ALPHABET.decode(s), re.ASCII)}
    assert {tuple(h.token_ids) for h in hypotheses} == expected


@pytest.mark.parametrize(
    ("pattern", "message"),
    [
        pytest.param("(?=a)a", "look-around", id="lookahead"),
        pytest.param("(?<!a)B", "look-around", id="lookbehind"),
        pytest.param(r"(a)\1", "back-references", id="back_reference"),
        pytest.param("a++", "possessive", id="possessive_quantifier"),
        pytest.param("(a", "not a regular expression", id="unclosed_group"),
        pytest.param("a{99999999999999999999}", "not a regular expression", id="repeat_overflow"),
        pytest.param("[aB]*a[aB]{30}", "too many states", id="exponential_dfa"),
        pytest.param("((a{1000}){1000}){1000}", "too many states", id="nested_repeats"),
        pytest.param("(){1000000000}", "too many states", id="empty_repeat"),
        pytest.param("(" * 2000 + ")" * 2000, "too deeply", id="deep_nesting"),
    ],
)
def test_invalid_pattern_error_names_cause(pattern, message):
    with pytest.raises(ctc.GuideError, match=message):
        ctc.Guide(ALPHABET, pattern=pattern)


def is_valid_regex(pattern):
    try:
        re.compile(pattern, re.ASCII)
    except (re.error, ValueError, OverflowError):
        return False
    return True


@pytest.mark.filterwarnings("ignore::FutureWarning")
@given(st.text(r"a1()[]{}|*+?\^$.,-:=<!Pxu#", max_size=12))
@example("(a|1)+[^x]?")
@example("(a")
def test_pattern_is_rejected_only_if_invalid_unsupported_or_too_large(pattern):
    try:
        guide = ctc.Guide(ALPHABET, pattern=pattern)
    except ctc.GuideError as error:
        if "does not support" in str(error):
            assert re.search(r"\(\?[=!<(P]|\\1|[*+?}]\+", pattern)
        elif "too many states" in str(error):
            assert re.search(r"\{,?1|\{1*,1", pattern)
        else:
            assert not is_valid_regex(pattern)
        return
    hypotheses = ctc.prefix_beam_search(THREE_TOKEN_EMISSIONS, guide=guide)
    regex = re.compile(pattern, re.ASCII)
    assert bool(hypotheses) == any(regex.fullmatch(ALPHABET.decode(ids)) for ids in SEQUENCES)
    assert all(regex.fullmatch(ALPHABET.decode(h.token_ids)) for h in hypotheses)
