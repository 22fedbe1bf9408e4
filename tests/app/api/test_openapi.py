"""The OpenAPI document matches the responses."""

import re
import subprocess
import sys

import jsonschema
import pytest

from tests.oracles import TEXTBOOK_PROBS
from tests.samples import encode_base64, encode_image, render_line

CHECKS = (
    "not_a_server_error,status_code_conformance,"
    "content_type_conformance,response_schema_conformance"
)
MATRIX, IMAGE = (
    {"logits": TEXTBOOK_PROBS, "alphabet": "_ab"},
    {"image": encode_base64(encode_image(render_line("a b")))},
)


def test_schemathesis_reports_no_failure(server, tmp_path):
    command = [sys.executable, "-m", "schemathesis.cli", "run", f"{server.base_url}/openapi.json"]
    flags = [
        "--checks",
        CHECKS,
        "--seed",
        "2",  # with 1, Schemathesis 4.32 fails on a file that its own generator made
        "--max-examples",
        "12",
        "--phases",
        "examples,fuzzing",
    ]
    flags += ["--suppress-health-check", "all", "--generation-database", "none"]
    process = subprocess.run([*command, *flags], cwd=tmp_path, capture_output=True, text=True)
    assert process.returncode == 0, process.stdout + process.stderr
    assert "Tested: 14" in process.stdout


BASIC_FIELDS = {"text", "token_ids", "hypotheses"}
DETAIL_FIELDS = BASIC_FIELDS | {"confidence", "log_prob", "optimal", "tokens", "words"}
DETAIL_FIELDS |= {"decoder", "kind", "model"}
GUIDED_FIELDS = DETAIL_FIELDS | {
    "matched",
    "unconstrained",
    "entry",
    "unspellable_entries",
    "label",
}
GUIDED_FIELDS |= {"match_probability", "posterior"}
SCORE_FIELDS = {
    "text",
    "token_ids",
    "loss",
    "feasible",
    "frames_needed",
    "tokens",
    "words",
    "gradient",
}
CASES = [
    (
        "decode",
        MATRIX | {"pattern": "(?P<x>a)(?P<y>c)?.", "find": {"b": "(?P<z>b).?"}},
        (GUIDED_FIELDS | {"groups", "found"}) - {"entry", "unspellable_entries", "label"},
    ),
    (
        "decode",
        MATRIX | {"decoder": "beam", "candidates": ["a", "z"]},
        DETAIL_FIELDS | {"candidates", "none_of_these"},
    ),
    ("decode", MATRIX | {"lexicon": ["aaaa"], "label": "aaaa"}, GUIDED_FIELDS | {"reason"}),
    ("decode", {"logits": TEXTBOOK_PROBS, "details": False}, BASIC_FIELDS),
    ("recognize", IMAGE | {"lexicon": ["a b"], "label": "a"}, GUIDED_FIELDS | {"lines", "unread"}),
    ("loss", MATRIX | {"label": "ab", "gradient": True}, SCORE_FIELDS),
]


@pytest.fixture(scope="module")
def components(server):
    return server.get("/openapi.json").json()["components"]


@pytest.mark.parametrize(
    ("route", "options", "fields"),
    CASES,
    ids=["pattern and find", "candidates", "infeasible lexicon", "no details", "image", "gradient"],
)
def test_responses_match_schema(server, components, route, options, fields):
    response = server.post(f"/v1/{route}/batch", json={"items": [options, {}]}).json()
    name = {"decode": "Readings", "recognize": "PictureReadings", "loss": "LabelScores"}[route]
    jsonschema.validate(
        response, {"$ref": f"#/components/schemas/{name}", "components": components}
    )
    assert list(map(set, response["results"])) == [fields, {"detail", "code"}]


def test_cases_cover_every_documented_field(components):
    for name, routes in (("PictureReading", ("decode", "recognize")), ("LabelScore", ("loss",))):
        returned_fields = set().union(*(fields for route, _, fields in CASES if route in routes))
        assert returned_fields | {"file"} == components["schemas"][name]["properties"].keys()


def test_docs_page_loads_only_local_resources(server):
    links = re.findall(r'(?:src|href)="([^"]+)"', server.get("/docs").text)
    assert len(links) >= 2
    assert all(":" not in link and server.get(f"/{link}").status_code == 200 for link in links)
