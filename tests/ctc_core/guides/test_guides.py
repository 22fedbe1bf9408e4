import itertools
import math
import re
import tracemalloc
import weakref

import numpy as np
import pytest
from cachetools import LRUCache
from hypothesis import example, given
from hypothesis import strategies as st

import ctc_core as ctc
from ctc_core.guides import cache
from ctc_core.guides.characters import build_character_table
from ctc_core.guides.rules import match_texts
from tests import oracles
from tests.ctc_core.guides.test_ngram import compute_reference_scores, ngram_models, write_arpa
from tests.oracles import one_hot, probability_matrices

ALPHABETS = [["", "a", "b", " "], ["", "a", "b", "ab "], ["", "a", "b", "-"]]
PATTERNS = ["a+", "[ab]{2}", "(a|b )*", "a?b.*", r"\w+ \w", "aa|.{3}", "[^b]*", ""]
GUIDE_STRATEGIES = {
    "pattern": st.sampled_from(PATTERNS),
    "allow": st.text("ab -", max_size=3),
    "lexicon": st.lists(st.text("ab -", max_size=3), max_size=8),
    "dictionary": st.lists(st.text("ab-c", min_size=1, max_size=3), max_size=5),
    "hotwords": st.lists(st.sampled_from(["a", "ab", "a b", "b", "ba", "a-", "c"]), max_size=4),
    "lm": ngram_models(["a", "b", "ab", "bb"]),
}
GUIDE_COMBINATIONS = [
    combination for size in (1, 2) for combination in itertools.combinations(GUIDE_STRATEGIES, size)
] + [tuple(GUIDE_STRATEGIES)]


def is_match(text, pattern=None, allow=None, lexicon=None, dictionary=None, **_):
    word = "|".join(map(re.escape, dictionary or ())) or "(?!)"
    return bool(
        (pattern is None or re.fullmatch(pattern, text, re.ASCII))
        and (allow is None or set(text) <= set(allow))
        and (lexicon is None or text in lexicon)
        and (dictionary is None or re.fullmatch(f"(?:(?:{word})?[ -])*(?:{word})?", text))
    )


def find_matches(probs, tokens, guides):
    """Return the probability of each text that the hard `guides` accept."""
    if "lexicon" in guides:
        guides = guides | {
            "lexicon": [oracles.normalize_text(e, tokens) for e in guides["lexicon"]]
        }
    texts = oracles.enumerate_texts(probs, tokens)
    return {text: probability for text, probability in texts.items() if is_match(text, **guides)}


def compute_reference_guide_score(text, hotwords=(), lm=None, **_):
    """Return the soft guides' score for `text`, with the weights of `build_guide`."""
    total = 0.0
    for phrase in set(hotwords):
        whole_word = rf"(?<!\w)(?={re.escape(phrase)}" + (r"(?!\w))" if phrase[-1] != "-" else ")")
        total += 1.5 * len(re.findall(whole_word, text))
    if lm:
        model_words, words = {gram[0] for gram in lm if len(gram) == 1}, []
        known = model_words | set(re.findall(r"\w+", " ".join(hotwords)))
        for rest in text.split():  # punctuation is free after a known word, or before any word
            while (split := rest.partition("-"))[1] and split[0] in {"", *known}:
                words, rest = [*words, split[0]], split[2]
            words.append(rest)
        words = [word for word in words if word]
        unknown = sum(len(word) for word in words if word not in known)
        min_score = math.log(10) * min(lm[word,][0] for word in model_words if word[0] != "<")
        scores = zip([*words, "</s>"], compute_reference_scores(lm, [*words, "</s>"]), strict=True)
        log_prob = sum(
            max(s, min_score) if word in known - model_words else s for word, s in scores
        )
        total += 0.7 * (log_prob - 2 * unknown) + 0.3 * len(words)
    return total


def build_guide(alphabet, guides, directory):
    """Compile `guides`, whose "lm" is a map of n-grams that is written to `directory`."""
    if "lm" in guides:
        guides = guides | {
            "lm": ctc.LanguageModel(write_arpa(directory / "guide.arpa", guides["lm"]))
        }
    return ctc.Guide(
        alphabet, hotword_weight=1.5, lm_weight=0.7, word_bonus=0.3, unknown_penalty=2, **guides
    )


@pytest.mark.parametrize("combination", GUIDE_COMBINATIONS, ids="+".join)
@given(probs=probability_matrices(4), tokens=st.sampled_from(ALPHABETS), data=st.data())
def test_guides_agree_with_enumeration(tmp_path_factory, combination, probs, tokens, data):
    guides = {name: data.draw(GUIDE_STRATEGIES[name]) for name in combination}
    alphabet, emissions = ctc.Alphabet(tokens), ctc.Emissions(probs)
    guide = build_guide(alphabet, guides, tmp_path_factory.getbasetemp())
    expected = {
        ids: math.log(probability) + compute_reference_guide_score(alphabet.decode(ids), **guides)
        for ids, probability in oracles.enumerate_labels(probs).items()
        if is_match(alphabet.decode(ids), **guides)
    }

    hypotheses = ctc.prefix_beam_search(emissions, beam_width=400, n_best=400, guide=guide)
    assert {tuple(h.token_ids): h.score for h in hypotheses} == pytest.approx(expected, abs=1e-4)
    best = ctc.prefix_beam_search(emissions, beam_width=400, guide=guide)
    assert [h.score for h in best] == pytest.approx(sorted(expected.values())[-1:], abs=1e-4)
    narrow = ctc.prefix_beam_search(emissions, beam_width=1, guide=guide)
    assert len(narrow) == bool(expected)
    for h in narrow:
        assert h.score <= expected[tuple(h.token_ids)] + 1e-4
        assert h.guide_score == pytest.approx(
            compute_reference_guide_score(alphabet.decode(h.token_ids), **guides), abs=1e-4
        )


@pytest.mark.parametrize(
    "combination", [(), *GUIDE_COMBINATIONS[: len(GUIDE_STRATEGIES)]], ids="+".join
)
@given(seed=st.integers(0, 2**32), data=st.data())
def test_dominance_pruning_keeps_best_score(tmp_path_factory, combination, seed, data):
    rng = np.random.default_rng(seed)
    probs = rng.dirichlet([0.6] * 4, 7)
    pauses = rng.random(7) < 0.5
    probs[pauses] = 0.4 * probs[pauses] + [0.6, 0, 0, 0]
    guides = {name: data.draw(GUIDE_STRATEGIES[name]) for name in combination}
    alphabet = ctc.Alphabet("_ab ")
    expected = [
        math.log(probability) + compute_reference_guide_score(alphabet.decode(ids), **guides)
        for ids, probability in oracles.run_textbook_prefix_beam(probs, 4000).items()
        if probability and is_match(alphabet.decode(ids), **guides)
    ]
    guide = build_guide(alphabet, guides, tmp_path_factory.getbasetemp())
    hypotheses = ctc.prefix_beam_search(ctc.Emissions(probs), beam_width=4000, prune=0, guide=guide)
    assert [h.score for h in hypotheses] == pytest.approx(sorted(expected)[-1:], abs=1e-4)


@given(dictionary=st.lists(st.text("ab-", min_size=1, max_size=5), max_size=6))
@example(dictionary=["-a", "a-a"])
@example(dictionary=["a", "a-b", "b-b"])
@example(dictionary=["a-", "-a", "-a-"])
def test_dictionary_accepts_entries_overlapping_across_punctuation(dictionary):
    texts = [
        "".join(text) for size in range(1, 7) for text in itertools.product("ab-", repeat=size)
    ]
    guide = ctc.Guide(ctc.Alphabet("_ab-"), dictionary=dictionary)
    is_accepted = np.empty(len(texts), bool)
    match_texts(guide.constraint.rules, *build_character_table(texts), is_accepted)
    assert is_accepted.tolist() == [is_match(text, dictionary=dictionary) for text in texts]


def test_match_is_found_when_dead_ends_exceed_beam_width():
    # Only prefixes that start with "c" can match, and 2^12 other prefixes are more probable.
    rows = [[0, 0.5, 0.5 - 1e-9, 1e-9]] + [[1, 0, 0, 0], [0, 0.5, 0.5, 0]] * 12 + [[0, 0, 0, 1]]
    alphabet = ctc.Alphabet("_abc")
    guide = ctc.Guide(alphabet, pattern="[ab]{14}|c[ab]{12}c", hotwords=["x"])
    (hypothesis,) = ctc.prefix_beam_search(ctc.Emissions(rows), beam_width=1, guide=guide)
    assert re.fullmatch("c[ab]{12}c", alphabet.decode(hypothesis.token_ids))
    assert hypothesis.score == pytest.approx(math.log(1e-9 / 2**12))


def test_match_is_found_below_float_underflow():
    guide = ctc.Guide(ctc.Alphabet("_ab"), lexicon=["b"])
    (hypothesis,) = ctc.prefix_beam_search(
        ctc.Emissions([[0, 5000, -5000]]), beam_width=1, guide=guide
    )
    assert (hypothesis.token_ids, hypothesis.score) == ([2], pytest.approx(-10_000))


@pytest.mark.parametrize("width", [1, 16])
@pytest.mark.parametrize("trailing", [0, 3])
def test_partial_hotword_scores_zero(width, trailing):
    rows = [*one_hot([1, 2], 5), [0.3, 0, 0, 0.7, 0], *one_hot([0] * trailing, 5)]
    guide = ctc.Guide(ctc.Alphabet("_catr"), hotwords=["car"], hotword_weight=1000)
    (hypothesis,) = ctc.prefix_beam_search(ctc.Emissions(rows), beam_width=width, guide=guide)
    assert (hypothesis.token_ids, hypothesis.guide_score) == ([1, 2, 3], 0)


def test_hotwords_match_inside_unspaced_scripts():
    guide = ctc.Guide(ctc.Alphabet("_北京市"), hotwords=["北京"], hotword_weight=2)
    (hypothesis,) = ctc.prefix_beam_search(ctc.Emissions(one_hot([3, 1, 2, 3], 4)), guide=guide)
    assert hypothesis.guide_score == 2


@pytest.mark.parametrize(
    "options",
    [
        pytest.param({"pattern": "the cat"}, id="pattern"),
        pytest.param({"lexicon": ["the cat"]}, id="lexicon"),
    ],
)
def test_hard_guides_skip_leading_word_marker(options):
    guide = ctc.Guide(ctc.Alphabet(["", "▁the", "▁c", "at"], space="▁"), **options)
    (hypothesis,) = ctc.prefix_beam_search(ctc.Emissions(one_hot([1, 2, 3], 4)), guide=guide)
    assert hypothesis.token_ids == [1, 2, 3]


def test_unencodable_entries_are_counted_once():
    assert ctc.Guide(ctc.Alphabet("_ab"), lexicon=["ab", "x", "x", "ay"]).unencodable_count == 2


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        pytest.param({"pattern": "[A-Z][a-z]+ [a-zA-Z]+"}, "Ab bA", id="pattern"),
        pytest.param({"allow": "AB "}, "AB BA", id="allow"),
        pytest.param({"lexicon": ["aB Ba", "x"]}, "aB Ba", id="lexicon"),
        pytest.param({"dictionary": ["AB", "ba"]}, "AB ba", id="dictionary"),
        pytest.param({"hotwords": ["Ba", "A"]}, "ab Ba", id="hotwords"),
    ],
)
def test_case_insensitive_match_takes_surface_form_of_guide(options, expected):
    alphabet = ctc.MergedAlphabet(ctc.Alphabet("_abAB "), ignore_case=True)
    emissions = alphabet.merge(ctc.Emissions(one_hot([1, 2, 5, 2, 3], 6)))
    guide = ctc.Guide(alphabet, **options)
    assert alphabet.decode(ctc.prefix_beam_search(emissions, guide=guide)[0].token_ids) == "ab ba"
    assert guide.restore_surface_form("ab bA") == expected


def test_guide_with_different_class_count_is_rejected():
    with pytest.raises(ctc.GuideError, match=r"alphabet has 2 classes.*matrix has 9 classes"):
        ctc.prefix_beam_search(ctc.Emissions(np.zeros((2, 9))), guide=ctc.Guide(ctc.Alphabet("_a")))


@given(
    st.integers(0, 2**32),
    st.sampled_from([1, 4, 9]),
    st.lists(st.text("abc", max_size=6), min_size=1, max_size=12),
)
def test_pruning_keeps_most_probable_lexicon_entry(seed, sharpness, lexicon):
    logits = np.random.default_rng(seed).normal(size=(16, 4)) * sharpness + [2 * sharpness, 0, 0, 0]
    alphabet, log_probs = ctc.Alphabet("_abc"), oracles.log_softmax(logits)
    exact = {
        entry: oracles.compute_forward(log_probs, alphabet.encode(entry))[1] for entry in lexicon
    }
    guide = ctc.Guide(alphabet, lexicon=lexicon)
    (hypothesis,) = ctc.prefix_beam_search(ctc.Emissions(logits), beam_width=80, guide=guide)
    assert exact[alphabet.decode(hypothesis.token_ids)] == pytest.approx(max(exact.values()))


def test_cache_size_includes_unencodable_entries(monkeypatch):
    max_bytes = 6 << 20  # 1.5 times the size of one lexicon
    monkeypatch.setattr(cache, "_shared_cache", LRUCache(max_bytes, cache._shared_cache.getsizeof))
    alphabet, lexicons = ctc.Alphabet("_ab"), []
    ctc.Guide(alphabet, lexicon=["a"])  # loads the kernels, which are not part of the cache
    tracemalloc.start()
    for index in range(8):
        lexicon = frozenset(f"{index} {n}" for n in range(20_000))
        ctc.Guide(alphabet, lexicon=lexicon)
        lexicons.append(weakref.ref(lexicon))
    del lexicon
    retained_bytes, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert retained_bytes < max_bytes
    assert [reference() is not None for reference in lexicons] == [False] * 7 + [True]
