"""The manual's date and total recipes, on rendered lines."""

import pytest

from app.service.service import Service
from app.settings import Settings
from tests.recipes import RECEIPT_FIELDS, get_total
from tests.samples import SANS, encode_image, render_line, render_page
from tests.servers import REPOSITORY_ROOT


@pytest.fixture(scope="module")
def service():
    return Service.load(Settings(model=["builtin"]))


def find_fields(service, text):
    reading = service.recognize(encode_image(render_line(text, font=SANS)), find=RECEIPT_FIELDS)
    assert reading.text == text
    return reading.found


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Total 10.00", "10.00"),
        ("Grand total: $1,204.50", "1,204.50"),
        ("Total Amount: RM 7.70", "7.70"),
        ("Total (Inclusive of VAT): 63.60", "63.60"),
        ("Total incl. GST @6% 3.90", "3.90"),
        ("Sub total 10.00", None),
        ("SUB-TOTAL: 10.00", None),
        ("Subtotal 10.00", None),
        ("Tax total 1.36", None),
        ("Total (Excluding VAT): 60.00", None),
        ("Total included VAT: 1.42", None),
        ("Total: 109.70 6.58", None),
    ],
)
def test_total_recipe_returns_only_the_amount_paid(service, text, expected):
    assert get_total(find_fields(service, text)["total"]) == expected


def test_total_recipe_on_a_whole_receipt(service):
    lines = ["Sub total 10.00", "Tax total 2.00", "Total 12.00", "Total 10.00 2.00"]
    image = encode_image(render_page((400, 170), (20, 20, lines)))
    (document_page,) = service.document(image, find=RECEIPT_FIELDS).pages
    for result in (document_page, service.recognize(image, find=RECEIPT_FIELDS)):
        assert [hit.groups["amount"].text for hit in result.found["total"]] == ["12.00"]


@pytest.mark.parametrize(
    "date",
    [
        "22/12/2026",
        "12/22/2026",
        "3-4-26",
        "1.2.2026",
        "22.12.26",
        "2026-12-22",
        "27 Mar 2018",
        "15/APR/2017",
    ],
)
def test_date_recipe_finds_each_format(service, date):
    assert [hit.text for hit in find_fields(service, f"Paid on {date}.")["date"]] == [date]


@pytest.mark.parametrize(
    "text",
    [
        "Version 1.2.20.7",
        "Version 3.10.12.20",
        "Version 1.2.20",
        "Host 10.10.10.10",
        "45.67.89",
        "32/13/2026",
    ],
)
def test_date_recipe_rejects_other_numbers(service, text):
    assert find_fields(service, text)["date"] == []


def test_playground_has_the_same_patterns():
    source = (REPOSITORY_ROOT / "app/web/input/recipes.js").read_text(encoding="utf-8")
    for entry in RECEIPT_FIELDS.values():
        for name in "pattern", "not_preceded_by", "not_followed_by":
            assert f"{name}: String.raw`{entry[name]}`" in source
