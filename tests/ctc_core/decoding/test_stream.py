"""`Stream`, compared with a search of the whole matrix."""

import math
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ctc_core as ctc
from ctc_core.search import trie
from tests.ctc_core.guides.test_ngram import SMALL_NGRAMS, write_arpa
from tests.oracles import one_hot

LETTERS = ctc.Alphabet(["", " ", "a", "b", "c"])
PIECES = ctc.Alphabet(["<blk>", "▁a", "a", "b", "▁ab"])
SPECIAL_TOKENS = ctc.Alphabet(["<pad>", "<unk>", "|", "a", "b"])
SOFT_GUIDES = [{}, {"hotwords": ["ab", "b a"]}, {"lm": True}, {"lm": True, "hotwords": ["ba"]}]
HARD_GUIDES = [
    {"pattern": "(a+b? )*abba"},
    {"lexicon": ["ab", "abba ab", "b"]},
    {"dictionary": ["abab", "b"]},
    {"dictionary": ["abab", "b"], "lm": True},
]


@pytest.fixture(scope="module")
def lm(tmp_path_factory):
    return ctc.LanguageModel(write_arpa(tmp_path_factory.mktemp("lm") / "small.arpa", SMALL_NGRAMS))


@st.composite
def chunked_logits(draw, min_frames=1):
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    frame_count = draw(st.integers(min_frames, 80))
    peaks = rng.choice([0, 3, 12], (frame_count, 1)) * one_hot(
        rng.choice([0, 0, *range(5)], frame_count), 5
    )
    logits = rng.normal(size=(frame_count, 5)) + peaks
    return logits, np.split(
        logits, sorted(draw(st.lists(st.integers(0, frame_count), max_size=20)))
    )


def decode_stream(chunks, alphabet, guides, **options):
    guide = ctc.Guide(alphabet, **guides) if guides else None
    stream = ctc.Stream(alphabet, kind="logits", guide=guide, **options)
    for chunk in chunks:
        best = stream.feed(chunk)
        assert best.text == alphabet.decode(best.token_ids)
    return stream.finish()


def assert_same_hypotheses(actual, expected):
    assert [h.token_ids for h in actual] == [h.token_ids for h in expected]
    assert [h.score for h in actual] == pytest.approx([h.score for h in expected], rel=1e-12)


@settings(max_examples=400)
@given(chunked_logits(), st.sampled_from([LETTERS, PIECES, SPECIAL_TOKENS]), st.data())
def test_any_chunking_equals_decoding_the_whole_matrix(lm, split, alphabet, data):
    guides = data.draw(st.sampled_from(SOFT_GUIDES + HARD_GUIDES))
    guides = guides | {"lm": lm} if "lm" in guides else guides
    beam_width, n_best = data.draw(st.sampled_from([(1, 1), (3, 1), (3, 3), (16, 1), (16, 4)]))
    options = {"beam_width": beam_width, "n_best": n_best}
    options["prune"] = data.draw(st.sampled_from([None, 0, 0.05]))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(trie, "_SPARE_FRAMES", 1)
        actual = decode_stream(split[1], alphabet, guides, **options)
    expected = ctc.decode(split[0], alphabet, kind="logits", details=False, **options, **guides)
    assert_same_hypotheses(actual, expected.hypotheses)
    assert [h.text for h in actual] == [h.text for h in expected.hypotheses]


@given(chunked_logits(min_frames=20), st.sampled_from([["abab", "b"], ["abcabc"]]), st.booleans())
def test_hard_guide_gives_the_same_result_beyond_the_frame_buffer(lm, split, words, has_lm):
    guides = {"dictionary": words} | ({"lm": lm, "token_prune": 0} if has_lm else {})
    options = {"beam_width": 4, "n_best": 2}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("ctc_core.decoding.stream._MAX_BUFFERED_FRAMES", 8)
        actual = decode_stream(split[1], LETTERS, guides, **options)
    emissions, guide = ctc.Emissions(split[0], kind="logits"), ctc.Guide(LETTERS, **guides)
    assert_same_hypotheses(actual, ctc.prefix_beam_search(emissions, guide=guide, **options))


def test_tokenizations_are_summed_beyond_the_frame_buffer(monkeypatch):
    monkeypatch.setattr("ctc_core.decoding.stream._MAX_BUFFERED_FRAMES", 1)
    stream = ctc.Stream(PIECES, n_best=2, beam_width=64)
    stream.feed([[0, 0.6, 0, 0, 0.4]])
    stream.feed([[0.1, 0, 0.5, 0.4, 0]])
    actual = [(h.text, math.exp(h.score)) for h in stream.finish()]
    assert actual == [("aa", pytest.approx(0.3)), ("ab", pytest.approx(0.24 + 0.04))]


@given(chunked_logits())
def test_feed_returns_the_best_prefix(split):
    stream, total, results = ctc.Stream(LETTERS, kind="logits"), 0, []
    for chunk in filter(len, split[1]):
        results.append((stream.feed(chunk), total := total + len(chunk)))
    for best, frame_count in results:  # later chunks must not change earlier results
        emissions = ctc.Emissions(split[0][:frame_count], kind="logits")
        assert_same_hypotheses([best], ctc.prefix_beam_search(emissions))


def test_byte_piece_character_may_span_chunks():
    stream = ctc.Stream(["<blk>", "▁a", "<0xC3>", "<0xA9>"])
    assert [stream.feed(one_hot([i], 4)).text for i in (1, 2, 3)] == ["a", "a\ufffd", "aé"]


def test_rejected_chunk_and_reused_buffer_leave_the_result_unchanged():
    stream, buffer = ctc.Stream(LETTERS), one_hot([2, 0], 5)
    stream.feed(buffer)
    for invalid, message in (
        (buffer * math.nan, "NaN"),
        (np.eye(4), "4 classes"),
        (buffer * 9, "kind"),
    ):
        with pytest.raises(ctc.MatrixError, match=message):
            stream.feed(invalid)
    buffer[:] = one_hot([3, 3], 5)
    stream.feed(buffer)
    buffer[:] = 0
    assert stream.finish()[0].text == "ab"
    with pytest.raises(ctc.OptionError, match="finished"):
        stream.feed(buffer)


@pytest.mark.parametrize("guides", [{}, {"hotwords": ["cab"]}, {"pattern": "a cab"}], ids=str)
@pytest.mark.parametrize(
    ("blank", "path"),
    [(-1, [0, 3, 1, 2, 3]), (0, [1, 0, 2, 3, 0])],
    ids=["blank last", "blank first"],
)
def test_tokens_may_omit_the_blank(guides, blank, path):
    pieces, matrix = ["▁a", "▁c", "ab"], one_hot(path, 4)
    alphabet = ctc.Alphabet(pieces, blank=blank)
    guide = ctc.Guide(alphabet, **guides)
    for stream in ctc.Stream(alphabet, guide=guide), ctc.Stream(pieces, blank=blank, guide=guide):
        stream.feed(matrix[:2])
        assert stream.feed(matrix[2:]).text == "a cab"
        assert_same_hypotheses(
            stream.finish(), ctc.decode(matrix, pieces, blank=blank, **guides).hypotheses
        )
    assert ctc.decode(matrix, alphabet, **guides).text == "a cab"


def test_error_for_an_omitted_blank_names_the_option():
    with pytest.raises(ctc.MatrixError, match=r"3 tokens.*4 classes.*'blank' \(-1"):
        ctc.Stream(["▁a", "▁c", "ab"]).feed(np.eye(4))


def test_empty_stream_decodes_to_empty_text():
    assert [(h.text, h.score) for h in ctc.Stream(LETTERS).finish()] == [("", 0)]
    assert ctc.Stream(LETTERS, guide=ctc.Guide(LETTERS, pattern="a")).finish() == []


@pytest.mark.parametrize("guides", [{}, {"hotwords": ["ab"]}, {"allow": "ab"}], ids=str)
def test_memory_grows_with_the_text_and_not_the_frames(guides):
    stream = ctc.Stream(LETTERS, guide=ctc.Guide(LETTERS, **guides))
    blank_frames = np.random.default_rng(0).normal(size=(500, 5)) + 14 * one_hot([0] * 500, 5)
    stream.feed(blank_frames)
    sizes = []
    tracemalloc.start()
    for _ in range(2):
        for _ in range(100):
            stream.feed(blank_frames)
        sizes.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert sizes[1] - sizes[0] < 50_000  # under a byte for each frame
