"""`match_probability`, `check`, `groups` and `find`, against enumeration and `re`."""

import itertools
import re
from collections import defaultdict

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from stdnum import luhn
from stdnum.util import get_number_modules

import ctc_core as ctc
from tests import oracles
from tests.ctc_core.guides.test_guides import GUIDE_STRATEGIES, find_matches
from tests.oracles import enumerate_texts, one_hot, probability_matrices

TOKENS = "_ ./<0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"
# Merge options for "_1Oo0-", each column's target column, and the merged characters' variants.
MERGES = [
    ({}, [0, 1, 2, 3, 4, 5], {}),
    ({"ignore": "-"}, [0, 1, 2, 3, 4, 0], {}),
    ({"ignore_case": True}, [0, 1, 2, 2, 4, 5], {"O": "Oo"}),
    ({"fold": {"O": "0"}}, [0, 1, 4, 3, 4, 5], {"0": "0O"}),
    ({"confusable": ["O0"]}, [0, 1, 4, 3, 4, 5], {"0": "0O"}),
]


def build_probs(text, *confusions):
    """Return a frame and a blank per character. A confusion is (index, character, probability)."""
    probs = one_hot([t for c in text for t in (TOKENS.index(c), 0)], len(TOKENS)) + 1e-9
    for index, alternative, probability in confusions:
        probs[2 * index] *= 1 - probability
        probs[2 * index, TOKENS.index(alternative)] = probability
    return probs


def enumerate_merged_texts(probs, targets):
    merged = np.zeros(probs.shape)
    np.add.at(merged, (slice(None), targets), probs)
    return enumerate_texts(merged, ["", *"1Oo0-"])


@pytest.mark.parametrize(
    "guide_names",
    [m for n in (1, 2) for m in itertools.combinations(list(GUIDE_STRATEGIES)[:4], n)],
    ids="+".join,
)
@given(
    probs=probability_matrices(4),
    tokens=st.sampled_from([["", "a", "b", " "], ["", "a", "b", "ab"], ["", "a", " b", "-"]]),
    data=st.data(),
)
def test_match_probability_is_the_sum_over_matches(guide_names, probs, tokens, data):
    guides = {name: data.draw(GUIDE_STRATEGIES[name]) for name in guide_names}
    texts = find_matches(probs, tokens, guides)
    reading = ctc.decode(probs, tokens, force=True, **guides)
    assert reading.match_probability == approx(sum(texts.values()), 1e-9, 0)
    assert reading.posterior == approx(texts[reading.text] / sum(texts.values()) if texts else 0)


@given(
    probability_matrices(6, max_frames=4),
    st.sampled_from(MERGES),
    st.sampled_from([r"\d+", "[A-Z]1?", "o.*"]),
)
def test_match_probability_with_each_merge(probs, merge, pattern):
    options, targets, forms = merge
    expected = sum(
        probability
        for text, probability in enumerate_merged_texts(probs, targets).items()
        if any(
            re.fullmatch(pattern, "".join(variant))
            for variant in itertools.product(*(forms.get(c, c) for c in text))
        )
    )
    reading = ctc.decode(probs, "_1Oo0-", pattern=pattern, **options)
    assert reading.match_probability == approx(expected, 1e-9, 0)


@pytest.mark.parametrize("kind", ["probs", "logits"])
def test_pooled_tokens_keep_their_probability(kind):
    tokens, rng = ["", "X", *map(chr, range(0x4E00, 0x4E00 + 3000))], np.random.default_rng(0)
    logits = rng.normal(size=(40, len(tokens))) * 2
    logits[range(40), rng.integers(2, 9, 40) * rng.integers(0, 2, 40)] = 16
    logits[::9, 1] = 14
    probs = np.exp(oracles.log_softmax(logits))
    matrix = probs if kind == "probs" else logits
    reading = ctc.decode(matrix, tokens, pattern=".*X.*")
    assert reading.match_probability == approx(1 - np.prod(1 - probs[:, 1]), 1e-5)


def test_match_probability_of_large_lexicon_is_within_tolerance():
    rng, letters = np.random.default_rng(0), "_abcdefgh"
    entries = {"".join(word) for word in rng.choice(list(letters[1:]), (20_000, 7))}
    logits = rng.normal(size=(16, 9)) * 3
    exact = 1 - ctc.decode(logits, letters, candidates=list(entries)).none_of_these
    actual = ctc.decode(logits, letters, lexicon=entries).match_probability
    assert 0.9 * exact <= actual <= exact * (1 + 1e-6)


@given(probability_matrices(4, max_frames=4))
def test_check_match_probability_sums_valid_texts(probs):
    texts = enumerate_texts(probs, ["", "0", "1", "8"])
    valid = {text: p for text, p in texts.items() if luhn.is_valid(text)}
    reading = ctc.decode(probs, "_018", check="luhn")
    assert reading.match_probability == approx(sum(valid.values()), 1e-6, 0)
    top, best = max(texts, key=texts.get), max(valid, key=valid.get, default="")
    min_probability = texts[top] * (1e-3 if len(best) == len(top) else 1e-2)
    assert reading.matched == (valid.get(best, 0) >= min_probability)
    if reading.matched:
        assert reading.posterior == approx(max(valid.values()) / sum(valid.values()), 1e-6)


@pytest.mark.parametrize(
    ("check", "number"),
    [
        ("luhn", "4539 1488 0343 6467"),
        ("iban", "DE89 3704 0044 0532 0130 00"),
        ("de.vat", "DE136695976"),
    ],
    ids=["luhn", "iban", "de.vat"],
)
def test_checksum_corrects_only_low_confidence_tokens(check, number):
    corrupted = number[:7] + "7" + number[8:]
    corrected = ctc.decode(build_probs(corrupted, (7, number[7], 0.02)), TOKENS, check=check)
    assert (corrected.text, corrected.unconstrained.text) == (number, corrupted)
    assert (corrected.confidence, corrected.posterior) == approx((0.02, 1), 1e-3)
    rejected = ctc.decode(build_probs(corrupted, (7, number[7], 1e-4)), TOKENS, check=check)
    assert (rejected.matched, rejected.text, rejected.hypotheses[0].text) == (False, None, number)
    assert "check digit is invalid" in rejected.reason


@pytest.mark.parametrize("name", ["nope", "util", "de", "../os", "os.path"])
def test_unknown_check_is_rejected(name):
    with pytest.raises(ctc.GuideError, match="check is unknown"):
        ctc.decode([[0, 1]], "_1", check=name)


# The specimens of ICAO Doc 9303, parts 4 to 6.
MRZ_SPECIMENS = [
    "P<UTOERIKSSON<<ANNA<MARIA<<<<<<<<<<<<<<<<<<< L898902C36UTO7408122F1204159ZE184226B<<<<<10",
    "I<UTOERIKSSON<<ANNA<MARIA<<<<<<<<<<< D231458907UTO7408122F1204159<<<<<<<6",
    "I<UTOD231458907<<<<<<<<<<<<<<< 7408122F1204159UTO<<<<<<<<<<<6 ERIKSSON<<ANNA<MARIA<<<<<<<<<<",
]


@pytest.mark.parametrize("mrz", MRZ_SPECIMENS, ids=["TD3", "TD2", "TD1"])
@pytest.mark.parametrize("predicted", ["O", "0"])
def test_mrz_check_resolves_confusable_characters(mrz, predicted):
    reading = ctc.decode(build_probs(re.sub("[O0]", predicted, mrz)), TOKENS, check="mrz")
    assert (reading.text, reading.confidence) == (mrz, approx(1, 1e-3))


def append_check_digit(field, covered=None):
    values = [0 if c == "<" else int(c, 36) for c in covered or field]
    return field + str(sum(value * (7, 3, 1)[i % 3] for i, value in enumerate(values)) % 10)


def build_card_mrz(first_row):
    first_row = first_row.ljust(30, "<")
    birth, expiry = append_check_digit("740812"), append_check_digit("320415")
    second_row = f"{birth}F{expiry}UTA".ljust(29, "<")
    second_row = append_check_digit(second_row, first_row[5:] + birth + expiry + "<" * 11)
    return f"{first_row} {second_row} {'SMITH<<ANNA'.ljust(30, '<')}"


@pytest.mark.parametrize(
    ("first_row", "is_valid"),
    [
        ("C1USA" + append_check_digit("123456789") + "SRC1234567891", True),
        ("C2USA" + append_check_digit("123456789") + "SRC1234567891", True),
        ("IDBEL" + append_check_digit("591234567<892"), True),
        ("IDBEL" + append_check_digit("591234567<892", "591234567892"), True),
        ("IDBEL" + append_check_digit("591234567<892", "591234567893"), False),
    ],
    ids=["US C1", "US C2", "Belgian with filler", "Belgian without filler", "wrong check digit"],
)
def test_mrz_check_validates_national_card_variants(first_row, is_valid):
    mrz = build_card_mrz(first_row)
    assert ctc.decode(build_probs(mrz), TOKENS, check="mrz").text == (mrz if is_valid else None)


@pytest.mark.parametrize("text", ["", " ", "-", "."])
def test_no_check_accepts_a_text_without_a_number(text):
    names = [module.__name__.removeprefix("stdnum.") for module in get_number_modules()]
    assert {"gs1_128", "cr.cpf"} <= set(names)
    matrix = one_hot([0, "_ -.".index(text or "_")], 4)
    assert not [name for name in names if ctc.decode(matrix, "_ -.", check=name).matched]


def test_valid_alternative_outranks_variant_that_is_valid_by_chance():
    # With 0 for the C, the check digits are valid if two zeros are read as O.
    confusion = (MRZ_SPECIMENS[0].index("C"), "0", 0.65)
    assert (
        ctc.decode(build_probs(MRZ_SPECIMENS[0], confusion), TOKENS, check="mrz").text
        == MRZ_SPECIMENS[0]
    )


@pytest.mark.parametrize("mrz", MRZ_SPECIMENS, ids=["TD3", "TD2", "TD1"])
def test_mrz_check_detects_any_single_digit_error(mrz):
    for index in (match.start() for match in re.finditer(r"\d", mrz)):
        corrupted = mrz[:index] + str((int(mrz[index]) + 1) % 10) + mrz[index + 1 :]
        assert "check digit" in ctc.decode(build_probs(corrupted), TOKENS, check="mrz").reason


@given(
    st.sampled_from(
        [
            "(?P<x>A*)(?P<y>A?B*)",
            "(?P<x>A+?)(?P<y>.*)",
            "(?:(?P<x>A)|(?P<y>B))+",
            "(?P<x>A|AB)(?P<y>B{0,2}).*",
        ]
    ),
    st.text("AB", min_size=1, max_size=5),
)
def test_groups_agree_with_re(pattern, text):
    groups, match = (
        ctc.decode(build_probs(text), TOKENS, pattern=pattern).groups,
        re.fullmatch(pattern, text),
    )
    assert (groups and {name: span and span.text for name, span in groups.items()}) == (
        match and match.groupdict()
    )
    for name, span in (groups or {}).items():
        if span and span.text:
            assert (span.start, span.end) == (2 * match.start(name), 2 * match.end(name) - 1)


def find_hit_texts(probs, entry):
    return [hit.text for hit in ctc.decode(probs, TOKENS, find={"x": entry}).found["x"]]


@given(st.text("12A. ", max_size=12), st.sampled_from([r"\d\d", r"\d+\.\d", "A+", r"A?\d"]))
def test_hits_agree_with_re_at_digit_and_letter_boundaries(text, pattern):
    boundary = r"(?!(?<=\d)\d|(?<=A)A)"
    assert find_hit_texts(build_probs(text + " "), pattern) == re.findall(
        boundary + pattern + boundary, text
    )


@given(
    probability_matrices(6, max_frames=4),
    st.sampled_from(MERGES),
    st.sampled_from([r"\d+", "1.?", "[Oo]0?"]),
)
def test_hit_confidence_is_the_occurrence_probability(probs, merge, pattern):
    options, targets, forms = merge
    texts = enumerate_merged_texts(probs, targets if "ignore" not in options else range(6))
    hits = ctc.decode(probs, "_1Oo0-", find={"x": {"pattern": pattern} | options}).found["x"]
    canonical, counts = (
        {form: c for c, variants in forms.items() for form in variants},
        defaultdict(int),
    )
    for hit in hits:
        counts["".join(canonical.get(c, c) for c in hit.text)] += 1

    def build_same_kind_class(character):
        kind = str.isdigit if character.isdigit() else str.isalpha
        return (
            "[#"
            + "".join(c for c in "1Oo0" if kind(character) and any(map(kind, forms.get(c, c))))
            + "]"
        )

    for hit in hits:
        assert re.fullmatch(pattern, hit.text)
        if counts[key := "".join(canonical.get(c, c) for c in hit.text)] == 1:
            body = ("-*" if "ignore" in options else "").join(key)
            before, after = map(build_same_kind_class, (hit.text[0], hit.text[-1]))
            bounded = f"(?<!{before}){body}(?!{after})"
            expected = sum(p for text, p in texts.items() if re.search(bounded, text))
            assert hit.confidence == approx(expected, 1e-7, 1e-14)


def test_find_corrects_low_confidence_digit_with_check():
    line, iban = "IBAN DE89 3704 0044 0582 0130 00 BIC 12", "DE89370400440532013000"
    entry = {"pattern": r"(?P<country>[A-Z]{2})\d\d[A-Z0-9]{11,30}", "check": "iban", "ignore": " "}
    reading = ctc.decode(
        build_probs(line, (22, "3", 0.05)), TOKENS, find={"iban": entry, "no": "Z+"}
    )
    (hit,) = reading.found["iban"]
    assert (reading.text, reading.found["no"]) == (line, [])
    assert (hit.text, hit.start, hit.end, hit.confidence) == (iban, 10, 63, approx(0.05, 1e-3))
    assert (hit.groups["country"].text, hit.groups["country"].end) == ("DE", 13)
    assert find_hit_texts(build_probs(line), entry) == []


def test_check_does_not_insert_improbable_digit():
    def build_probs_with_inserted_nine(text, probability):
        probs = build_probs(text)
        probs[2 * 5 + 1] *= 1 - probability
        probs[2 * 5 + 1, TOKENS.index("9")] = probability
        return probs

    card = {"pattern": r"\d{13,19}", "check": "luhn"}
    assert find_hit_texts(build_probs_with_inserted_nine("4539148803436467", 0.1), card) == [
        "4539148803436467"
    ]
    assert find_hit_texts(build_probs_with_inserted_nine("8631047792309140", 0.1), card) == [
        "86310497792309140"
    ]
    assert find_hit_texts(build_probs_with_inserted_nine("8631047792309140", 0.002), card) == []


def test_hit_cost_limit_grows_with_length():
    assert find_hit_texts(build_probs("AT 14/03", (5, ".", 0.004)), r"\d+\.\d\d") == []
    assert find_hit_texts(build_probs("AT 14/03", (5, ".", 0.2)), r"\d+\.\d\d") == ["14.03"]
    assert find_hit_texts(build_probs("ON 22/12.2017", (5, ".", 0.004)), r"\d\d\.\d\d\.\d{4}") == [
        "22.12.2017"
    ]


def test_duplicate_hits_have_independent_confidences():
    probs = build_probs("1.50 1.50", (7, "6", 0.3))
    hits = ctc.decode(probs, TOKENS, find={"x": r"\d\.\d\d"}).found["x"]
    assert [(hit.text, hit.confidence) for hit in hits] == [
        ("1.50", approx(1, 1e-5)),
        ("1.50", approx(0.7, 1e-5)),
    ]


def test_fold_does_not_extend_hit_into_preceding_word():
    entry = {"pattern": r"\d+\.\d\d", "fold": {"L": "1", "O": "0"}}
    assert find_hit_texts(build_probs("TOTAL12.50"), entry) == []
    assert find_hit_texts(build_probs("TOTAL L2.5O RM3.00"), entry) == ["12.50", "3.00"]


def test_hit_may_start_and_end_inside_word_pieces():
    tokens = ["", "▁at", "▁(1", "2)", "▁x"]
    (hit,) = ctc.decode(one_hot([1, 2, 3, 4], 5), tokens, find={"n": r"\d+"}).found["n"]
    assert (hit.text, hit.start, hit.end, hit.confidence) == ("12", 1, 3, 1)


@given(
    st.text("ab1. ", max_size=14),
    st.sampled_from([None, "a", "b ?", r"1\.", "^"]),
    st.sampled_from([None, "a", r"\.1", " +b", "$"]),
)
def test_exclusions_agree_with_re(text, before, after):
    expected = [
        match.group()
        for match in re.finditer("1+", text)
        if not (before and re.search(f"(?:{before})$", text[: match.start()]))
        and not (after and re.match(after, text[match.end() :]))
    ]
    path = [0, *(token for c in text for token in ("_ab1. ".index(c), 0))]
    entry = {"pattern": "1+", "not_preceded_by": before, "not_followed_by": after}
    hits = ctc.decode(one_hot(path, 6), "_ab1. ", find={"x": entry}).found["x"]
    assert [hit.text for hit in hits] == expected


def test_exclusions_apply_inside_word_pieces_and_ignore_case():
    pieces, matrix = ["", "▁A-1", "▁b-2", "▁c", "-3.", "▁4"], one_hot([1, 2, 3, 4, 5], 6)
    entry = {"pattern": r"\d", "not_preceded_by": "a-", "not_followed_by": r"\."}
    for ignore_case, expected in (False, ["1", "2", "4"]), (True, ["2", "4"]):
        hits = ctc.decode(matrix, pieces, find={"x": entry | {"ignore_case": ignore_case}}).found
        assert [hit.text for hit in hits["x"]] == expected


def test_shifted_alignment_of_an_excluded_hit_is_no_hit():
    matrix = [[0, 1, 0], [0.3, 0, 0.7], [0.6, 0, 0.4], [1, 0, 0]]
    entry = {"pattern": "1", "not_preceded_by": "a"}
    assert ctc.decode(matrix, "_a1", find={"x": entry}).found == {"x": []}


@pytest.mark.parametrize("pattern", ["a)|(b", "(?<!a)b", 3])
def test_invalid_exclusion_is_rejected(pattern):
    with pytest.raises(ctc.CtcError, match=r"[Pp]attern"):
        ctc.decode(one_hot([1], 2), "_a", find={"x": {"pattern": "a", "not_followed_by": pattern}})
