"""`find` across the line breaks of a document."""

import pytest

from app.service import wrapped_hits
from app.service.service import Service
from app.settings import Settings
from tests.samples import encode_image, generate_sentences, render_page

IBAN = "DE89370400440532013000"
FIND_IBAN = {
    "iban": {
        "pattern": r"(?P<country>[A-Z]{2})\d\d[A-Z0-9]{7,26}(?P<last>\d{4})",
        "check": "iban",
        "ignore": " ",
    }
}
FIRST_HALF, SECOND_HALF = "Please pay to DE89 3704 0044", "0532 0130 00 within a month"


@pytest.fixture(scope="module")
def service():
    return Service.load(Settings(model=["builtin"]))


@pytest.fixture(params=["one window", "a window for each row"])
def window_size(request, monkeypatch):
    if request.param != "one window":
        monkeypatch.setattr(wrapped_hits, "_MAX_WINDOW_CELLS", 1)


def find_hits(service, *blocks, find=FIND_IBAN):
    image = encode_image(render_page((900, 520), *blocks))
    (page,) = service.document(image, find=find, layout="page").pages
    (hits,) = page.found.values()
    return hits, page


@pytest.mark.usefixtures("window_size")
def test_wrapped_hit_has_its_line_boxes_and_groups(service):
    lines = [*generate_sentences(3, 5), FIRST_HALF, SECOND_HALF, *generate_sentences(3, 5, 1)]
    (hit,), page = find_hits(service, (30, 30, lines))
    assert (hit.text, hit.line) == (IBAN, 3)
    assert hit.confidence > 0.9
    first, last = page.lines[3].words[3], page.lines[4].words[2]
    country, digits = hit.groups["country"], hit.groups["last"]
    assert (country.text, digits.text) == ("DE", "3000")
    assert hit.start == country.start == first.start
    assert hit.end == digits.end > page.lines[3].words[-1].end + last.end
    assert country.box[:2] == pytest.approx(first.box[:2], abs=4)
    assert digits.box[1:] == pytest.approx(last.box[1:], abs=4)
    right = page.lines[3].words[-1].box[2]
    assert hit.box == pytest.approx((30, first.box[1], right, last.box[3]), abs=6)


@pytest.mark.usefixtures("window_size")
def test_hits_are_unique_and_in_reading_order(service):
    lines = [f"First {IBAN} or DE89 3704", "0044 0532", f"0130 00 or else {IBAN}", "and no more"]
    hits, _ = find_hits(service, (30, 30, lines))
    assert [(hit.text, hit.line) for hit in hits] == [(IBAN, 0), (IBAN, 0), (IBAN, 2)]
    assert hits[0].start < hits[1].start


@pytest.mark.usefixtures("window_size")
def test_hit_that_grows_over_three_lines_is_returned_once(service):
    lines = ["The serial number is 12 34", "56 78 90 12", "34 56 and nothing more"]
    hits, _ = find_hits(service, (30, 30, lines), find={"serial": r"12 34 56( \d\d)+"})
    assert [hit.text for hit in hits] == ["12 34 56 78 90 12 34 56"]


def test_hit_within_a_line_is_not_extended(service):
    lines = ["The amount of the order is 120", "450 parcels were sent today"]
    hits, _ = find_hits(service, (30, 30, lines), find={"x": {"pattern": r"\d+", "ignore": " "}})
    assert [(hit.text, hit.line) for hit in hits] == [("120", 0), ("450", 1)]


def test_hit_does_not_cross_blocks(service):
    first, second = ["A paragraph ends here", FIRST_HALF], [SECOND_HALF, "and another begins"]
    hits, page = find_hits(service, (30, 30, first), (30, 130, second))
    assert (hits, page.text.splitlines()) == ([], first + second)


def test_hit_does_not_cross_the_rows_of_a_table(service):
    cells = (30, 30, ["Account", "0532 0130 00"]), (400, 30, ["DE89 3704 0044", "Reference"])
    hits, page = find_hits(service, *cells)
    assert (hits, page.text) == ([], "Account DE89 3704 0044\n0532 0130 00 Reference")


def test_window_does_not_grow_with_the_block(service, monkeypatch):
    row_counts = []

    def record_rows(rows, select_model=wrapped_hits.select_model):
        row_counts.append(len(rows))
        return select_model(rows)

    monkeypatch.setattr(wrapped_hits, "_MAX_WINDOW_CELLS", 1)
    monkeypatch.setattr(wrapped_hits, "select_model", record_rows)
    find_hits(service, (30, 30, generate_sentences(14, 8)))
    assert len(row_counts) == 13
    assert max(row_counts) <= 3
