import gzip
import math
import re

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

import ctc_core as ctc
from tests.oracles import TEXTBOOK_PROBS, one_hot

LN10 = math.log(10)
SMALL_NGRAMS = {
    ("<s>",): (-99, -0.5),
    ("</s>",): (-1, 0),
    ("<unk>",): (-2, 0),
    ("a",): (-0.6, -0.25),
    ("ab",): (-0.9, 0),
    ("<s>", "a"): (-0.1, 0),
    ("a", "ab"): (-0.2, 0),
}


@st.composite
def ngram_models(draw, words):
    """Draw {n-gram: (score, back-off)}, in which contexts and suffixes may be missing."""
    vocabulary = ["<s>", "</s>", "<unk>", *words]
    longer = st.lists(st.sampled_from(vocabulary), min_size=2, max_size=4).map(tuple)
    grams = [(word,) for word in vocabulary] + draw(st.lists(longer, max_size=25))
    order, tenths = max(map(len, grams)), st.integers(-30, 0).map(lambda n: n / 10)
    return {gram: (draw(tenths), draw(tenths) * (len(gram) < order)) for gram in grams}


def format_arpa(grams):
    orders = {n: [g for g in grams if len(g) == n] for n in range(1, max(map(len, grams)) + 1)}
    lines = ["\\data\\", *(f"ngram {n}={len(ngrams)}" for n, ngrams in orders.items())]
    for n, ngrams in orders.items():
        lines += ["", f"\\{n}-grams:"]
        lines += [f"{grams[g][0]}\t{' '.join(g)}\t{grams[g][1]}" for g in ngrams]
    return "\n".join([*lines, "", "\\end\\", ""])


def split_fields(content):
    """Return the fields of each non-blank line of the ARPA file `content`."""
    lines = (re.findall(rb"[^ \t]+", line) for line in content.splitlines())
    return [fields for fields in lines if fields]


def write_arpa(path, grams):
    path.write_text(format_arpa(grams), encoding="utf-8")
    return path


def compute_reference_scores(grams, words):
    """Return each word's natural log-probability, by the recursive definition of back-off."""

    def compute_score(gram):
        if gram in grams:
            return grams[gram][0]
        return grams.get(gram[:-1], (0, 0))[1] + compute_score(gram[1:])

    known = ("<s>", *(word if (word,) in grams else "<unk>" for word in words))
    return [LN10 * compute_score(known[:end]) for end in range(2, len(known) + 1)]


@given(
    ngram_models(["x", "yy"]), st.lists(st.sampled_from(["x", "yy", "other", "</s>"]), max_size=8)
)
def test_scores_match_reference_backoff(tmp_path_factory, grams, words):
    model = ctc.LanguageModel(write_arpa(tmp_path_factory.getbasetemp() / "any.arpa", grams))
    assert model.score_words(words) == pytest.approx(
        compute_reference_scores(grams, words), abs=1e-4
    )


@pytest.mark.parametrize(
    ("name", "serialize"),
    [
        pytest.param("plain.arpa", str.encode, id="plain"),
        pytest.param("packed.arpa.GZ", lambda text: gzip.compress(text.encode()), id="gzip"),
        pytest.param(
            "windows.arpa",
            lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
            id="crlf_and_bom",
        ),
        pytest.param(
            "spaces.arpa", lambda text: text.replace("\t", "  ").encode(), id="space_separated"
        ),
    ],
)
def test_file_encodings_yield_known_scores(tmp_path, name, serialize):
    (tmp_path / name).write_bytes(serialize(format_arpa(SMALL_NGRAMS)))
    scores = ctc.LanguageModel(tmp_path / name).score_words(["a", "ab", "a", "zz"])
    assert scores == pytest.approx([LN10 * s for s in (-0.1, -0.2, -0.6, -0.25 - 2)])


@given(ngram_models(["a", "b", "<space>"]), st.text("abc ", max_size=6))
def test_character_model_scores_each_character(tmp_path_factory, grams, text):
    model = ctc.LanguageModel(write_arpa(tmp_path_factory.getbasetemp() / "chars.arpa", grams))
    alphabet = ctc.Alphabet("_abc ")
    rows = one_hot([0, *(t for token in alphabet.encode(text) for t in (token, 0))], 5)
    guide = ctc.Guide(alphabet, lm=model, lm_weight=1, word_bonus=2, unknown_penalty=1)
    (hypothesis,) = ctc.prefix_beam_search(ctc.Emissions(rows), guide=guide)
    symbols = [*("<space>" if c == " " else c for c in text), "</s>"]
    expected = (
        sum(compute_reference_scores(grams, symbols)) + 2 * len(text.split()) - text.count("c")
    )
    assert hypothesis.guide_score == pytest.approx(expected, abs=1e-4)


def test_zero_weights_disable_language_model(tmp_path):
    model, emissions = (
        ctc.LanguageModel(write_arpa(tmp_path / "m", SMALL_NGRAMS)),
        ctc.Emissions(TEXTBOOK_PROBS),
    )
    guide = ctc.Guide(ctc.Alphabet("_ab"), lm=model, lm_weight=0, word_bonus=0)
    assert ctc.prefix_beam_search(emissions, guide=guide) == ctc.prefix_beam_search(emissions)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        pytest.param("-0.2\ta ab\t0\n", "", "declares 2 2-grams", id="wrong_count"),
        pytest.param("-0.2\ta ab", "-0.2\ta zz", "no 1-gram", id="word_without_unigram"),
        pytest.param("-0.6", "nan", "Line 9", id="nan_score"),
        pytest.param("grams:", "", "not an ARPA model", id="no_sections"),
    ],
)
def test_malformed_arpa_file_is_rejected(tmp_path, old, new, message):
    (tmp_path / "m").write_text(format_arpa(SMALL_NGRAMS).replace(old, new))
    with pytest.raises(ctc.GuideError, match=message):
        ctc.LanguageModel(tmp_path / "m")


@given(
    offset=st.integers(0, 150),
    removed=st.integers(0, 6),
    inserted=st.binary(max_size=4) | st.text("0-1\\e\t\n").map(str.encode),
)
@example(offset=0, removed=0, inserted=b"")
@example(offset=7, removed=0, inserted=b"\t\n")
def test_mutated_file_yields_finite_score_or_guide_error(
    tmp_path_factory, offset, removed, inserted
):
    original = format_arpa(SMALL_NGRAMS).encode()
    mutated = original[:offset] + inserted + original[offset + removed :]
    path = tmp_path_factory.getbasetemp() / "mutated.arpa"
    path.write_bytes(mutated)
    try:
        model = ctc.LanguageModel(path)
    except ctc.GuideError:
        # A file that differs only in blank lines and surrounding whitespace must load.
        assert split_fields(mutated) != split_fields(original)
        return
    guide = ctc.Guide(ctc.Alphabet("_ab"), lm=model)
    (hypothesis,) = ctc.prefix_beam_search(ctc.Emissions(TEXTBOOK_PROBS), guide=guide)
    assert math.isfinite(hypothesis.score)
