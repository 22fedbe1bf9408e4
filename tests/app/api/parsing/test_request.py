"""Request parsing across the JSON, multipart and raw formats."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from app.api.error_responses import REQUEST_ERRORS
from app.api.parsing.request import parse_request
from app.service.options import DECODE
from ctc_core import Interrupt
from tests.app.api.sample_requests import JSON_HEADERS, NPY_HEADERS
from tests.oracles import TEXTBOOK_PROBS, TWO_FRAME_PROBS
from tests.samples import encode_base64, encode_npy

MATRIX = encode_npy(np.array(TEXTBOOK_PROBS))


@pytest.mark.parametrize(
    ("options", "text_overrides"),
    [
        ({"alphabet": "_ab", "n_best": 2, "label": ""}, {}),
        ({"alphabet": ["", "a", "12"], "label": "12", "prune": 0}, {}),
        ({"alphabet": "[ab", "candidates": ["ab"], "hotwords": ["a", "b"]}, {}),
        ({"alphabet": "_ab", "lexicon": ["bb"]}, {"lexicon": '["bb"]'}),
        ({"alphabet": "_é京", "fold": {"é": "京"}}, {"fold": '{"é": "京"}'}),
        ({"alphabet": "ab", "blank": -1, "details": False}, {}),
    ],
    ids=[
        "empty label",
        "token list",
        "bracket in alphabet",
        "JSON list",
        "JSON map",
        "negative blank",
    ],
)
def test_all_body_formats_return_equal_responses(server, options, text_overrides):
    text_options = options | text_overrides
    responses = [
        server.post("/v1/decode", json={"logits": TEXTBOOK_PROBS} | options),
        server.post("/v1/decode", json={"logits": [TEXTBOOK_PROBS]}, params=text_options),
        server.post("/v1/decode", json={"logits": encode_base64(MATRIX)} | options),
        server.post("/v1/decode", files={"logits": MATRIX}, data=text_options),
        server.post("/v1/decode", content=MATRIX, params=text_options, headers=NPY_HEADERS),
        server.post(
            "/v1/decode",
            content=iter([MATRIX[:9], MATRIX[9:]]),
            params=text_options,
            headers=NPY_HEADERS,
        ),
    ]
    assert responses[0].status_code == 200, responses[0].text
    assert {response.text for response in responses} == {responses[0].text}
    batches = [
        server.post("/v1/decode/batch", json={"items": [{"logits": TEXTBOOK_PROBS}] * 2} | options),
        server.post("/v1/decode/batch", files=[("logits", MATRIX)] * 2, data=text_options),
    ]
    single, (json_results, multipart_results) = (
        responses[0].json(),
        (batch.json()["results"] for batch in batches),
    )
    assert (json_results, multipart_results) == ([single] * 2, [single | {"file": "upload"}] * 2)


def test_invalid_item_fails_only_itself(server):
    items = [
        {"logits": TWO_FRAME_PROBS},
        {"logits": [[1], [1, 2]]},
        7,
        {"logits": TWO_FRAME_PROBS, "decoder": "greedy"},
    ]
    results = server.post("/v1/decode/batch", json={"alphabet": "_a", "items": items}).json()[
        "results"
    ]
    assert [result.get("code", result.get("text")) for result in results] == [
        "a",
        "invalid_matrix",
        "invalid_json",
        "",
    ]


def test_large_batch_preserves_item_order(server):
    matrices = np.random.default_rng(0).normal(size=(256, 60, 30))
    files = [("logits", encode_npy(matrix)) for matrix in matrices]
    response = server.post("/v1/decode/batch", files=files, data={"decoder": "beam", "n_best": 16})
    paths = [result["hypotheses"][0]["path"] for result in response.json()["results"]]
    assert paths == matrices.argmax(axis=2).tolist()


def test_multipart_batch_accepts_one_label_per_file(server):
    data = {"alphabet": "_ab", "label": ["ab", "ba"]}
    results = server.post("/v1/loss/batch", files=[("logits", MATRIX)] * 2, data=data).json()[
        "results"
    ]
    assert np.exp([-result["loss"] for result in results]) == pytest.approx([0.205, 0.2185])


def test_form_field_may_exceed_one_mebibyte(server):
    lexicon = json.dumps(
        [f"{n:020b}".replace("0", "a").replace("1", "b") for n in range(60_000)] + ["bb"]
    )
    data = {"alphabet": "_ab", "lexicon": lexicon}
    assert server.post("/v1/decode", files={"logits": MATRIX}, data=data).json()["text"] == "bb"


def build_json_request(**options):
    return {"json": {"logits": TWO_FRAME_PROBS, "alphabet": "_a"} | options}


def build_raw_request(body, headers=NPY_HEADERS):
    return {"content": body, "headers": headers}


INVALID_REQUESTS = {
    "unknown option": (build_json_request(beam=3), 422, "'beam' is unknown"),
    "inapplicable option": (build_json_request(gradient=True), 422, "does not apply"),
    "string as integer": (build_json_request(beam_width="3"), 422, "beam_width"),
    "beam too wide": (build_json_request(beam_width=1025), 422, "1,024"),
    "n_best above width": (build_json_request(beam_width=2, n_best=3), 422, "n_best"),
    "greedy with width": (
        build_json_request(decoder="greedy", beam_width=5),
        422,
        "does not support 'beam_width'",
    ),
    "beam with pattern": (
        build_json_request(decoder="beam", pattern="a"),
        422,
        "does not support 'pattern'",
    ),
    "weight without LM": (build_json_request(lm_weight=1), 422, "without 'lm'"),
    "label without details": (build_json_request(details=False, label="a"), 422, "details"),
    "pattern without alphabet": (
        build_json_request(alphabet=None, pattern="a"),
        422,
        "needs an 'alphabet'",
    ),
    "missing blank": (build_json_request(alphabet="a"), 422, "blank"),
    "model and alphabet": (build_json_request(model="builtin"), 422, "its own"),
    "model class count": (build_json_request(alphabet=None, model="builtin"), 422, "2 classes"),
    "path as model": (build_json_request(alphabet=None, model="/etc/passwd"), 404, "not loaded"),
    "unknown lexicon": (build_json_request(lexicon="missing"), 404, "use words"),
    "lookahead": (build_json_request(pattern="(?=a)"), 422, "look-around"),
    "empty matrix": (build_json_request(logits=[]), 422, "at least one frame"),
    "ragged matrix": (build_json_request(logits=[[1, 2], [1, 2, 3], [1]]), 422, "Row 1"),
    "null element": (build_json_request(logits=[[1, None]]), 422, "only numbers"),
    "boolean element": (build_json_request(logits=[[1, True]]), 422, "only numbers"),
    "null input": (build_json_request(logits=None), 422, "exactly one input"),
    "path as input": (build_json_request(logits="/tmp/m.npy"), 400, "base64"),
    "too many frames": (build_json_request(logits=[[0, 0]] * 400_001), 413, "max_frames"),
    "search too large": (
        build_json_request(logits=[[0, 0]] * 20_000, beam_width=1024),
        413,
        "max_search_cells",
    ),
    "candidates too long": (
        build_json_request(logits=[[0, 0]] * 100_000, candidates=["a" * 20_000]),
        413,
        "max_label_cells",
    ),
    "too many containers": (
        build_json_request(lexicon=[[]] * 10_000),
        413,
        "lists and objects in one option",
    ),
    "too many values": (build_json_request(lexicon=[0] * 2_000_002), 413, "values in one option"),
    "too many entries": (build_json_request(lexicon=[""] * 500_001), 413, "max_guide_entries"),
    "query and body": (build_json_request() | {"params": {"alphabet": "_b"}}, 422, "both"),
    "NaN": (build_raw_request(b'{"logits": [[NaN, 1]]}', JSON_HEADERS), 422, "NaN"),
    "-Infinity": (
        build_raw_request(b'{"logits": [[-Infinity, 1]]}', JSON_HEADERS),
        422,
        "Infinity",
    ),
    "overflow": (build_raw_request(b'{"logits": [[1e999, 1]]}', JSON_HEADERS), 422, "number"),
    "too many classes": (
        build_raw_request(b'{"logits": [[%b0]]}' % (b"0," * 2**24), JSON_HEADERS),
        413,
        "max_classes",
    ),
    "truncated JSON": (build_raw_request(b'{"logits": ', JSON_HEADERS), 400, "JSON"),
    "deep nesting": (build_raw_request(b"[" * 100_000, JSON_HEADERS), 400, "JSON"),
    "truncated npy": (build_raw_request(MATRIX[:-1]), 400, "declares 72 bytes"),
    "false npy shape": (
        build_raw_request(MATRIX.replace(b"(3, 3), }      ", b"(9999999, 3), }")),
        400,
        "declares",
    ),
    "object npy": (build_raw_request(encode_npy(np.array([[{}]]))), 422, "real numbers"),
    "empty npy": (build_raw_request(encode_npy(np.zeros((0, 3)))), 422, "at least one"),
    "repeated option": (
        {"content": MATRIX, "headers": NPY_HEADERS, "params": {"n_best": [1, 2]}},
        422,
        "more than once",
    ),
    "content type": (
        {"content": MATRIX, "headers": {"content-type": "text/plain"}},
        415,
        "application/x-npy",
    ),
    "content encoding": (
        {"content": MATRIX, "headers": NPY_HEADERS | {"content-encoding": "gzip"}},
        415,
        "uncompressed",
    ),
    "truncated form": (
        {"content": b"--x\r\n", "headers": {"content-type": "multipart/form-data; boundary=x"}},
        400,
        "multipart",
    ),
    "unknown file field": ({"files": {"file": MATRIX}}, 422, "field name must be"),
}


@pytest.mark.parametrize("name", INVALID_REQUESTS)
def test_error_detail_names_cause(server, name):
    request_arguments, status, expected_detail = INVALID_REQUESTS[name]
    response = server.post("/v1/decode", **request_arguments)
    assert (response.status_code, set(response.json())) == (status, {"detail", "code"})
    assert expected_detail in response.json()["detail"]


PART_TEMPLATE = b'--x\r\nContent-Disposition: form-data; name="%s"; filename="f"\r\n\r\n%s\r\n'
BODIES = {
    b"application/x-npy": MATRIX,
    b"application/json": json.dumps(
        {"logits": TWO_FRAME_PROBS, "fold": {"a": "b"}, "label": [1]}
    ).encode(),
    b"multipart/form-data; boundary=x": PART_TEMPLATE % (b"label", b"a")
    + PART_TEMPLATE % (b"logits", MATRIX)
    + b"--x--",
}


def test_multipart_batch_results_include_file_names(server):
    files = [("logits", ('a "b"; é.npy', MATRIX)), ("logits", ("cut.npy", MATRIX[:-1]))]
    valid, truncated = server.post("/v1/decode/batch", files=files).json()["results"]
    assert (valid["file"], valid["token_ids"]) == ('a "b"; é.npy', [2, 1])
    assert (truncated["file"], truncated["code"]) == ("cut.npy", "invalid_npy")


MUTATIONS = st.lists(
    st.tuples(
        st.integers(0, 260),
        st.integers(0, 3),
        st.binary(max_size=3) | st.text('[]{}",:0-\\u', max_size=3).map(str.encode),
    ),
    max_size=3,
)


@pytest.mark.parametrize("content_type", BODIES)
def test_mutated_body_parses_or_raises_request_error(content_type):
    outcomes = set()

    @given(mutations=MUTATIONS, query=st.just("") | st.text("n_best=1&%f[", max_size=8))
    def parse_mutated_body(mutations, query):
        body = BODIES[content_type]
        for offset, removed_count, inserted in mutations:
            offset %= len(body)
            body = body[:offset] + inserted + body[offset + removed_count :]
        try:
            matrix, _ = parse_request(DECODE, content_type, query.encode(), body, Interrupt())
        except REQUEST_ERRORS:
            assert query or body != BODIES[content_type], "the valid request was rejected"
            outcomes.add("rejected")
        else:
            assert matrix.nbytes <= 8 * len(body)
            outcomes.add("parsed")

    parse_mutated_body()
    assert outcomes == {"parsed", "rejected"}


def test_non_finite_number_fails_only_its_item(server):
    items = [{"logits": [[value, 1]]} for value in (-np.inf, 0, np.nan)]
    body = json.dumps({"items": items})
    results = server.post("/v1/decode/batch", content=body, headers=JSON_HEADERS).json()["results"]
    assert [result.get("code") for result in results] == ["invalid_number", None, "invalid_number"]
