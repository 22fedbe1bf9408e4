"""Fields in images, over HTTP."""

import json

import pytest
from PIL import Image, ImageFont

from tests.samples import encode_base64, encode_image, render_line

LINES = ["Invoice of 22/12/2026", "Card 4539 1488 0343 6467 paid 18.10"]
FIND = {
    "date": r"(?P<day>\d\d)/\d\d/\d{4}",
    "card": {"pattern": r"\d{16}", "check": "luhn", "ignore": " "},
    "none": r"[A-Z]{5}",
}


@pytest.fixture(scope="module")
def page():
    image = Image.new("L", (700, 130), 255)
    for index, line in enumerate(LINES):
        image.paste(render_line(line), (0, 10 + 55 * index))
    return encode_image(image)


@pytest.mark.parametrize("model", ["ppocr", "builtin"])
@pytest.mark.parametrize("route", ["recognize", "document"])
def test_hits_have_their_lines_and_boxes(server, page, route, model):
    response = server.post(
        f"/v1/{route}", json={"image": encode_base64(page), "find": FIND, "model": model}
    )
    as_form = server.post(
        f"/v1/{route}", files={"image": page}, data={"find": json.dumps(FIND), "model": model}
    )
    assert response.json() == as_form.json()
    found = response.json().get("pages", [response.json()])[0]["found"]
    (date,), (card,) = found["date"], found["card"]
    assert (date["text"], date["line"], found["none"]) == ("22/12/2026", 0, [])
    assert (card["text"], card["line"]) == ("4539148803436467", 1)
    width = ImageFont.load_default(32).getlength
    for span, before, text in (
        (date, "Invoice of ", "22/12/2026"),
        (date["groups"]["day"], "Invoice of ", "22"),
        (card, "Card ", "4539 1488 0343 6467"),
    ):
        assert span["box"][::2] == pytest.approx(
            [10 + width(before), 10 + width(before + text)], abs=12
        )
    assert date["box"][3] <= card["box"][1] + 5


def test_document_lines_have_match_fields(server, page):
    options = {"pattern": r"Invoice of (?P<date>[\d/]+)"}
    first, second = server.post("/v1/document", files={"image": page}, data=options).json()[
        "pages"
    ][0]["lines"]
    assert (first["matched"], first["groups"]["date"]["text"]) == (True, "22/12/2026")
    assert first["posterior"] == pytest.approx(first["confidence"] / first["match_probability"])
    assert (second["matched"], "less probable" in second["reason"]) == (False, True)


@pytest.mark.parametrize(
    ("find", "cause"),
    [
        ({"x": {"check": "iban"}}, "needs a 'pattern'"),
        ({"x": {"pattern": "a", "lexicon": ["a"]}}, "lexicon"),
        ({"x": "(a"}, "not a regular expression"),
        ({"x": {"pattern": "a", "check": "nope"}}, "check is unknown"),
        (dict.fromkeys(map(str, range(65)), "a"), "64"),
    ],
)
def test_invalid_find_error_names_the_cause(server, find, cause):
    response = server.post("/v1/decode", json={"logits": [[0, 1]], "alphabet": "_a", "find": find})
    assert (response.status_code, cause in response.json()["detail"]) == (422, True), response.text
