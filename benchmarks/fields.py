"""The accuracy of field recognition and of `find`, and their rate of false matches."""

import json
import re
import statistics
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from random import Random
from time import perf_counter
from typing import Any

from app.service.warm_up import warm_up
from benchmarks.labels import (
    list_receipt_pages,
    load_labeled_images,
    load_labels,
    load_scene_lexicons,
)
from benchmarks.metrics import get_normalizer
from benchmarks.models import compute_emissions, get_default_service, get_ppocr_service
from benchmarks.passports import generate_mrz, render_mrz
from benchmarks.timing import print_table
from tests.recipes import RECEIPT_FIELDS, get_total

type _Row = tuple[str, str, str]

_DATE_PATTERN = r"(0?[1-9]|[12]\d|3[01])[-/.](0?[1-9]|1[0-2])[-/.](19|20)?\d\d"
_AMOUNT_PATTERN = r"-?(\d{1,3}(,\d{3})+|\d+)\.\d\d"
_CARD_PATTERN = r"\d{13,19}"
_IBAN_PATTERN = r"[A-Z]{2}\d\d[A-Z0-9]{11,30}"
_FIVE_FIELDS = {
    "date": RECEIPT_FIELDS["date"],
    "time": r"([01]\d|2[0-3]):[0-5]\d(:[0-5]\d)?",
    "amount": _AMOUNT_PATTERN,
    "card": {"pattern": _CARD_PATTERN, "check": "luhn", "ignore": " "},
    "iban": {"pattern": _IBAN_PATTERN, "check": "iban", "ignore": " ", "confusable": ["O0", "I1"]},
}
_PASSPORT_COUNT = 60


def print_report(data_directory: Path) -> None:
    rows = chain(
        _measure_false_pattern_matches(data_directory),
        _measure_false_lexicon_matches(data_directory),
        _measure_checksums(data_directory),
        _measure_passports(),
        _measure_receipt_fields(data_directory),
        _measure_find_overhead(data_directory),
    )
    print_table("fields", ("Input", "Options", "Result"), rows)


def _format_count(flags: list[bool], description: str) -> str:
    return f"{sum(flags)} of {len(flags)} {description}"


def _measure_false_pattern_matches(data_directory: Path) -> Iterator[_Row]:
    service = get_ppocr_service()
    options_by_field = {
        "date": {"pattern": _DATE_PATTERN},
        "amount": {"pattern": _AMOUNT_PATTERN, "ignore": "$ "},
    }
    matches: dict[str, list[bool]] = {field: [] for field in options_by_field}
    for image, label in load_labeled_images(data_directory / "receipts"):
        emissions = compute_emissions(service, image)
        for field, options in options_by_field.items():
            if not re.fullmatch(options["pattern"], re.sub("[$ ]", "", label)):
                matches[field].append(bool(service.recognize(emissions, **options).matched))
    for field, flags in matches.items():
        summary = _format_count(flags, "false matches")
        yield f"`receipts` lines that are not {field}s", f"the {field} pattern", summary


def _measure_false_lexicon_matches(data_directory: Path) -> Iterator[_Row]:
    service, normalize, matches = get_ppocr_service(), get_normalizer("scene"), []
    samples = load_labeled_images(data_directory / "scene")
    for (image, label), lexicon in zip(samples, load_scene_lexicons(data_directory), strict=True):
        distractors = [entry for entry in lexicon if normalize(entry) != normalize(label)]
        emissions = compute_emissions(service, image)
        result = service.recognize(emissions, lexicon=distractors, ignore_case=True)
        matches.append(bool(result.matched))
    yield "`scene`", "the lexicon without the correct word", _format_count(matches, "false matches")


def _measure_checksums(data_directory: Path) -> Iterator[_Row]:
    """Recognize card numbers and IBANs. A file's name starts with the name of its check."""
    service = get_ppocr_service()
    is_correct, false_matches = defaultdict[str, list[bool]](list), []
    for path, label in load_labels(data_directory / "numbers").items():
        emissions = compute_emissions(service, path.read_bytes())
        check = path.name.partition("_")[0]
        pattern = _IBAN_PATTERN if check == "iban" else _CARD_PATTERN
        options: dict[str, Any] = {"pattern": pattern, "check": check, "ignore": " "}
        checked_result = service.recognize(emissions, **options)
        hits_by_field = service.recognize(emissions, find={"x": options}).found
        assert hits_by_field is not None
        hit_texts = [hit.text for hit in hits_by_field["x"]]
        if "invalid" in path.name:
            false_matches.append(bool(checked_result.matched or hit_texts))
            continue
        unchecked_result = service.recognize(emissions, **options | {"check": None})
        expected = label.replace(" ", "")
        is_correct["a pattern"].append(unchecked_result.text == expected)
        is_correct["a pattern and `check`"].append(checked_result.text == expected)
        is_correct["`find`"].append(hit_texts == [expected])
    for method, flags in is_correct.items():
        yield "smudged `numbers`", method, _format_count(flags, "correct")
    yield "invalid `numbers`", "`check`, and `find`", _format_count(false_matches, "false matches")


def _measure_passports() -> Iterator[_Row]:
    rng, correct_confidences, false_match_count = Random(0), [], 0
    for _ in range(_PASSPORT_COUNT):
        lines = generate_mrz(rng)
        result = get_default_service().recognize(render_mrz(lines, rng), check="mrz")
        if result.text == "\n".join(lines):
            correct_confidences.append(result.confidence or 0.0)
        elif result.matched:
            false_match_count += 1
    summary = (
        f"{len(correct_confidences)} of {_PASSPORT_COUNT} correct, with a median confidence of "
        f"{statistics.median_high(correct_confidences):.2f}; {false_match_count} false matches"
    )
    yield "rendered passport zones", "`check=mrz`", summary


def _measure_receipt_fields(data_directory: Path) -> Iterator[_Row]:
    has_date, false_date_count, total_counts = [], 0, Counter[str]()
    for path in list_receipt_pages(data_directory):
        expected = json.loads(path.with_suffix(".json").read_text())
        page_text = path.with_suffix(".csv").read_text().upper()
        (page,) = get_default_service().document(path.read_bytes(), find=RECEIPT_FIELDS).pages
        assert page.found is not None
        dates = [hit.text.upper() for hit in page.found["date"]]
        false_date_count += sum(date not in page_text for date in dates)
        has_date.append(expected["date"].upper() in dates)
        if total := get_total(page.found["total"]):
            is_correct = total.replace(",", "") == re.sub(r"[^\d.]", "", expected["total"])
            total_counts["correct" if is_correct else "wrong"] += 1
    yield (
        "`pages/receipts`",
        "`find` the date",
        f"{_format_count(has_date, 'returned')}; {false_date_count} hits are not on the page",
    )
    yield (
        "`pages/receipts`",
        "`find` the total",
        f"{total_counts['correct']} of {len(has_date)} correct; {total_counts['wrong']} wrong",
    )


def _measure_find_overhead(data_directory: Path) -> Iterator[_Row]:
    images = [path.read_bytes() for path in list_receipt_pages(data_directory)]
    services = {"default models": get_default_service(), "PP-OCR only": get_ppocr_service()}
    variants: dict[str, dict[str, Any]] = {"without": {}, "with": {"find": _FIVE_FIELDS}}
    for service_name, service in services.items():
        warm_up(service)
        service.document(images[0], find=_FIVE_FIELDS)
        seconds = dict.fromkeys(variants, 0.0)
        for image in images:
            for variant, options in variants.items():
                start_time = perf_counter()
                service.document(image, **options)
                seconds[variant] += perf_counter() - start_time
        overhead = seconds["with"] / seconds["without"] - 1
        yield "`pages/receipts`", f"`find` five fields, {service_name}", f"{overhead:.0%} more time"
