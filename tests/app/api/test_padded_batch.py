"""Padded [N, T, V] batches, in each body format."""

import json

import numpy as np
import pytest

from tests.app.api.sample_requests import NPY_HEADERS
from tests.oracles import collapse_path
from tests.samples import encode_base64, encode_npy, generate_speech

BATCH = np.random.default_rng(0).normal(size=(40, 60, 4)).astype("f4") * 4
LENGTHS = list(range(21, 61))
LABELS = ["ab", "", "[c]", "b a"] * 10


def post_in_each_format(server, route, array, options):
    text_options = {
        name: value if isinstance(value, str) else json.dumps(value)
        for name, value in options.items()
    }
    form_fields = text_options | {
        name: value for name, value in options.items() if isinstance(value, list)
    }
    return [
        server.post(route, json={"logits": encode_base64(encode_npy(array))} | options),
        server.post(route, json={"logits": array.tolist()} | options),
        server.post(route, json={"logits": encode_base64(encode_npy(array))}, params=text_options),
        server.post(route, files={"logits": encode_npy(array)}, data=form_fields),
        server.post(route, content=encode_npy(array), headers=NPY_HEADERS, params=text_options),
    ]


@pytest.mark.parametrize("time_major", [False, True])
@pytest.mark.parametrize(
    ("route", "options"),
    [("decode", {}), ("decode", {"allow": "ab"}), ("loss", {"gradient": True})],
    ids=["decode", "guided decode", "loss"],
)
def test_padded_batch_equals_single_requests(server, route, options, time_major):
    options, batch = options | {"alphabet": "_ab "}, BATCH.astype(float)
    expected = [
        server.post(
            f"/v1/{route}", json={"logits": matrix, "length": length, "label": label} | options
        ).json()
        for matrix, length, label in zip(batch.tolist(), LENGTHS, LABELS, strict=True)
    ]
    assert [result.get("code") for result in expected[:4]] == [None, None, "invalid_label", None]
    options |= {"lengths": LENGTHS, "labels": LABELS, "time_major": time_major}
    array = batch.swapaxes(0, 1) if time_major else batch
    for response in post_in_each_format(server, f"/v1/{route}/batch", array, options):
        assert response.json()["results"] == expected


def test_invalid_item_fails_only_itself(server):
    batch = BATCH[:4].copy()
    batch[0, 5] = batch[1, 5] = np.nan
    response = server.post(
        "/v1/decode/batch?lengths=5,6,61,60", content=encode_npy(batch), headers=NPY_HEADERS
    )
    codes = [result.get("code") for result in response.json()["results"]]
    assert codes == [None, "invalid_matrix", "invalid_matrix", None]


@pytest.mark.parametrize(
    ("array", "options", "status", "expected_detail"),
    [
        (BATCH, {"lengths": [1, 2]}, 422, "2 lengths for 40 items"),
        (BATCH, {"lengths": LENGTHS, "length": 3}, 422, "not both"),
        (BATCH, {"lengths": ["x"] * 40}, 422, "lengths"),
        (BATCH, {"alphabet": "_abcdef"}, 422, "7 tokens"),
        (BATCH[0], {"time_major": True}, 422, "batch|matrix"),
        (np.zeros((257, 1, 2)), {}, 413, "max_items"),
    ],
    ids=[
        "length count",
        "lengths and length",
        "non-integer lengths",
        "alphabet size",
        "rank 2",
        "too many items",
    ],
)
def test_batch_level_error_rejects_request(server, array, options, status, expected_detail):
    for response in post_in_each_format(server, "/v1/decode/batch", array, options):
        assert response.status_code == status
        assert any(words in response.json()["detail"] for words in expected_detail.split("|"))


def test_lengths_option_requires_padded_batch(server):
    files = [("logits", encode_npy(BATCH[0]))] * 2
    response = server.post("/v1/decode/batch", files=files, data={"lengths": [3, 4]})
    assert "one [items, frames, classes] matrix" in response.json()["detail"]


def test_hour_of_speech_aligns_and_reversed_label_returns_413(server):
    logits, label = generate_speech(180_000, word_error_rate=0.03)
    request = {"logits": encode_base64(encode_npy(logits))}
    score = server.post("/v1/loss", json=request | {"label": label.tolist()}, timeout=60).json()
    greedy_path = logits.argmax(axis=1)
    is_aligned = greedy_path[[token["start"] for token in score["tokens"]]] == label
    assert len(collapse_path(greedy_path)) == 50_000
    assert is_aligned.mean() > 0.96
    response = server.post("/v1/loss", json=request | {"label": label[::-1].tolist()}, timeout=60)
    assert (response.status_code, "check the label" in response.text) == (413, True)
