"""Cases with known answers, over HTTP."""

import io
import math

import numpy as np
import pytest
from pytest import approx

from tests.oracles import TEXTBOOK_PROBS, TWO_FRAME_PROBS, one_hot
from tests.samples import encode_base64, encode_npy

DECODERS = ["greedy", "beam", "prefix_beam", "exact"]


@pytest.fixture
def post(server):
    def send(logits, alphabet="_a", route="decode", status=200, **options):
        body = {"logits": np.asarray(logits).tolist(), "alphabet": alphabet} | options
        response = server.post(f"/v1/{route}", json=body)
        assert response.status_code == status, response.text
        return response.json()

    return send


def test_decode_returns_all_fields(post):
    reading = post(
        TEXTBOOK_PROBS, "_ab", beam_width=3, label="ab", candidates=["ab", "x", "aaa", "ab"]
    )
    assert (reading["text"], reading["token_ids"], reading["optimal"]) == ("ba", [2, 1], False)
    assert (reading["confidence"], reading["log_prob"]) == approx((0.2185, math.log(0.2185)))
    assert reading["tokens"] == [
        {"text": "b", "start": 0, "end": 1, "confidence": approx(0.35)},
        {"text": "a", "start": 2, "end": 3, "confidence": approx(0.5)},
    ]
    assert reading["words"] == [{"text": "ba", "start": 0, "end": 3, "confidence": approx(0.35)}]
    assert reading["label"]["loss"] == approx(-math.log(0.205))
    assert [c["confidence"] for c in reading["candidates"]] == approx([0.205, 0, 0, 0.205])
    assert "'x'" in reading["candidates"][1]["reason"]
    assert "5 frames" in reading["candidates"][2]["reason"]
    assert reading["none_of_these"] == approx(0.795)
    assert (reading["decoder"], reading["kind"], reading["model"]) == ("prefix_beam", "probs", None)


@pytest.mark.parametrize(
    ("options", "text", "score", "confidence", "optimal"),
    [
        ({"decoder": "greedy"}, "aa", 0.08, 0.08, False),
        ({"decoder": "beam", "beam_width": 2, "n_best": 2}, "aa", 0.08, 0.08, False),
        ({"beam_width": 2}, "ab", 0.12, 0.205, False),
        ({"n_best": 9}, "ba", 0.2185, 0.2185, True),
        ({"decoder": "exact"}, "ba", 0.2185, 0.2185, True),
    ],
)
def test_textbook_example_per_decoder(post, options, text, score, confidence, optimal):
    reading = post(TEXTBOOK_PROBS, "_ab", **options)
    assert (reading["text"], reading["optimal"]) == (text, optimal)
    assert math.exp(reading["hypotheses"][0]["score"]) == approx(score)
    assert reading["confidence"] == approx(confidence)


@pytest.mark.parametrize(
    "matrix", [TWO_FRAME_PROBS, np.log(TWO_FRAME_PROBS), np.log(TWO_FRAME_PROBS) + 100]
)
def test_softmax_is_applied_at_most_once(post, matrix):
    reading = post(matrix, n_best=10)
    assert (reading["text"], reading["confidence"]) == ("a", approx(0.64))
    assert [math.exp(h["log_prob"]) for h in reading["hypotheses"]] == approx([0.64, 0.36])
    assert post(matrix, decoder="greedy")["text"] == ""


def test_loss_of_empty_infeasible_and_invalid_labels(post):
    assert post(TWO_FRAME_PROBS, route="loss", label="")["loss"] == approx(1.021651)
    impossible = post(TWO_FRAME_PROBS, route="loss", label="aa", gradient=True)
    assert [impossible[k] for k in ("feasible", "frames_needed", "loss", "gradient")] == [
        False,
        3,
        None,
        None,
    ]
    assert "blank" in post(TWO_FRAME_PROBS, route="loss", label=[0], status=422)["detail"]
    assert (
        "'b' (U+0062) at position 0"
        in post(TWO_FRAME_PROBS, route="loss", label="b", status=422)["detail"]
    )
    assert post(TWO_FRAME_PROBS, "_\u00e9", "loss", label="e\u0301")["loss"] == approx(0.446287)
    improbable = post([[1000, -1000]] * 2, route="loss", label="a", gradient=True)
    assert improbable["loss"] == approx(1999.306853)
    np.testing.assert_allclose(improbable["gradient"], [[0.5, -0.5]] * 2)


def test_npy_gradient_has_input_shape(server):
    response = server.post(
        "/v1/loss",
        json={"logits": [*TWO_FRAME_PROBS, [0, 0]], "length": 2, "label": [1], "gradient": True},
        headers={"accept": "application/x-npy"},
    )
    assert float(response.headers["x-ctc-loss"]) == approx(0.446287)
    np.testing.assert_allclose(
        np.load(io.BytesIO(response.content)), [[-0.625, -1.5625]] * 2 + [[0, 0]]
    )


@pytest.mark.parametrize("decoder", DECODERS)
def test_blank_separates_repeated_letter(post, decoder):
    reading = post([[0.1, 0.9], [0.9, 0.1], [0.1, 0.9]], decoder=decoder)
    assert (reading["text"], reading["confidence"], reading["optimal"]) == (
        "aa",
        approx(0.729),
        True,
    )


def test_tied_alignment_uses_a_best_path(post):
    rows = [[0.1, 0.8, 0.1], [0.45, 0.45, 0.1], [0.1, 0.1, 0.8]]
    a, b = post(rows, "_ab", "loss", label="ab")["tokens"]
    assert (a["start"], b["start"], b["end"]) == (0, 2, 3)


@pytest.mark.parametrize("width", [1, 2, 50])
@pytest.mark.parametrize("blank", [0, 1, 2])
def test_frames_do_not_depend_on_the_width_or_the_blank(post, width, blank):
    rows = [[0.8, 0.2, 0], [0.9, 0.1, 0], [0.02, 0.98, 0], [0.9, 0, 0.1], [0.02, 0, 0.98]]
    alphabet = np.roll(["", "a", "b"], blank).tolist()
    tokens = post(np.roll(rows, blank, axis=1), alphabet, beam_width=width)["tokens"]
    assert [(token["text"], token["start"]) for token in tokens] == [("a", 2), ("b", 4)]


def test_multicharacter_tokens_match_label_and_pattern(post):
    reading = post(one_hot([1, 2], 3), ["", "ch", "e"], label="che", pattern="che")
    assert (reading["text"], reading["token_ids"], reading["label"]["loss"]) == ("che", [1, 2], 0)


def test_improbable_decimal_point_is_second_hypothesis(post):
    result = post([[0, 1, 0, 0], [0.55, 0, 0.45, 0], [0, 0, 0, 1]], "_1.5", n_best=2)["hypotheses"]
    assert {h["text"]: math.exp(h["score"]) for h in result} == approx({"15": 0.55, "1.5": 0.45})


@pytest.mark.parametrize(
    "convert",
    [np.float16, np.float64, np.asfortranarray, lambda m: m.astype(">f4"), lambda m: m[None]],
)
def test_result_is_independent_of_npy_layout(server, post, convert):
    matrix = np.array([[1, 0.5, -np.inf], [0, 2, 0.25], [0, -1, 3]], np.float32)
    responses = [
        server.post(
            "/v1/decode", json={"logits": encode_base64(encode_npy(m)), "alphabet": "_ab"}
        ).json()
        for m in (matrix, convert(matrix))
    ]
    assert responses[0]["text"] == "ab"
    assert responses[0] == responses[1]


def test_lexicon_match_and_mismatch(post):
    rows = [[0.01, 0.97, 0.01, 0.01], [0.01, 0.01, 0.97, 0.01], [0.97, 0.01, 0.01, 0.01]]
    result = post(rows, "_123", lexicon=["123", "9"])
    assert (result["text"], result["confidence"], result["matched"]) == (
        "123",
        approx(0.009409),
        True,
    )
    assert result["unspellable_entries"] == 1
    unmatched = post(rows, "_123", lexicon=["1231"])
    assert (unmatched["text"], unmatched["matched"], unmatched["unconstrained"]["text"]) == (
        None,
        False,
        "12",
    )


def test_pattern_selects_improbable_class(post):
    rows, options = [[0.0009, 0.999, 0.0001]], {"pattern": "[0-9]", "beam_width": 1}
    reading = post(rows, "_O0", **options)
    assert (reading["text"], reading["confidence"]) == ("0", approx(0.0001))
    assert reading["unconstrained"]["text"] == "O"
    assert post(rows, "_O0", fold={"O": "0"}, **options)["confidence"] == approx(0.9991)


def test_pattern_alternative_order_is_irrelevant(post):
    rows = one_hot([1, 2, 3, 4], 5) * 0.95 + 0.01
    assert post(rows, "_1234", pattern=r"\d{2}|\d{4}")["text"] == "1234"


def test_named_lexicon_and_language_model_are_resolved(post):
    assert post(TEXTBOOK_PROBS, "_ab", lexicon="words")["text"] == "ab"
    assert post(TEXTBOOK_PROBS, "_ab", dictionary="words")["unspellable_entries"] == 1
    best = post(TEXTBOOK_PROBS, "_ab", lm="small", lm_weight=1, word_bonus=0)["hypotheses"][0]
    assert (best["text"], best["guide_score"]) == ("a", approx(math.log(10) * (-0.1 - 0.25 - 1)))
    assert best["score"] == approx(best["log_prob"] + best["guide_score"])


def test_merges_apply_to_guides_labels_and_candidates(post):
    rows = [[0, 0.6, 0.4, 0, 0], [0, 0, 0, 0, 1], [0, 0, 0, 1, 0]]
    options = {"ignore": "-", "ignore_case": True}
    free = post(rows, "_aAB-", label="A-b", candidates=["AB"], **options)
    assert (free["text"], free["token_ids"], free["confidence"]) == ("aB", [1, 3], approx(1))
    assert (free["label"]["loss"], free["candidates"][0]["confidence"]) == approx((0, 1))
    guided = post(rows, "_aAB-", lexicon=["A-b"], **options)
    assert (guided["text"], guided["token_ids"], guided["entry"]) == ("Ab", [2, 3], "A-b")


def test_minimal_response_without_alphabet_and_details(post):
    assert post(TEXTBOOK_PROBS, None, details=False) == {
        "text": None,
        "token_ids": [2, 1],
        "hypotheses": [{"text": None, "token_ids": [2, 1], "score": approx(math.log(0.2185))}],
    }
