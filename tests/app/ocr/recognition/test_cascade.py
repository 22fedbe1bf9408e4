"""The cascade's stages and its reasons to escalate, on fake backends."""

import numpy as np
import pytest

from app.errors import LimitExceededError
from app.ocr.config import PipelineConfig
from app.ocr.recognition.cascade import Cascade, Stage, Task
from app.ocr.recognition.emissions import EscalationReason as Reason
from app.ocr.recognition.emissions import Row
from app.ocr.recognition.model_info import UNKNOWN_GLYPH
from app.ocr.recognition.policy import is_high_confidence, is_legible
from app.ocr.recognition.preprocessing import OversizedLine
from app.runtime.context import RequestContext
from tests.app.ocr.fakes import add_uncertainty, build_crop, build_matrix, build_recognizer

# The cases are relative to these values, whatever the fitted ones are.
CONFIG = PipelineConfig(
    accept_probability=0.9,
    printed_accept_probability=0.5,
    min_printed_characters=20,
    max_unknown_probability=0.003,
    min_alternative_ratio=0.02,
    fast_pass_reject_probability=0.1,
    max_tokens_per_frame=0.66,
)
MAX_WIDTH = 1000
LINE_WIDTH = 320  # wide enough for the fast pass to squeeze it


def recognize(first=None, fast=None, full="full", width=96, **options):
    """Recognize one crop, given what each stage reads in it."""
    first_model = None if first is None else build_recognizer("first", {0: first})
    primary = build_recognizer("primary", {0: full}, None if fast is None else {0: fast})
    cascade = Cascade(primary, MAX_WIDTH, first_model, config=CONFIG, **options)
    return cascade.recognize_line(build_crop(0, width), RequestContext())


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        pytest.param("", Reason.NO_TEXT, id="empty"),
        pytest.param(f"ab{UNKNOWN_GLYPH}", Reason.UNKNOWN_GLYPH, id="unknown glyph"),
        pytest.param([*"ab", {"c": 0.99, UNKNOWN_GLYPH: 0.01}], Reason.UNKNOWN_GLYPH, id="hint"),
        pytest.param([*"ab", {"c": 0.8, "e": 0.2}], Reason.LOW_CONFIDENCE, id="uncertain"),
        pytest.param("p max", Reason.ISOLATED_SYMBOL, id="isolated letter"),
        pytest.param([*"caf", {"e": 0.95, "é": 0.05}], Reason.AMBIGUOUS_DIACRITIC, id="accent"),
    ],
)
def test_first_stage_escalates_with_reason(text, reason):
    line = recognize(first=text)
    assert (line.text, line.model.name, line.escalations) == ("full", "primary", (reason,))


@pytest.mark.parametrize(
    ("text", "is_printed_page"),
    [
        pytest.param([*"caf", {"e": 0.95, "o": 0.05}], False, id="confident"),
        pytest.param([*"caf", {"e": 0.6, "o": 0.4}], True, id="uncertain in print"),
        pytest.param("2 x 15", True, id="isolated letter in print"),
    ],
)
def test_first_stage_accepts(text, is_printed_page):
    line = recognize(first=text, is_printed_page=is_printed_page)
    assert (line.model.name, line.escalations) == ("first", ())


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        pytest.param("1000", Reason.CROWDED_FRAMES, id="run"),
        pytest.param(build_matrix("abcd", blank_count=0), Reason.CROWDED_FRAMES, id="no blanks"),
        pytest.param(add_uncertainty("abcd", 0.5), Reason.LOW_CONFIDENCE, id="improbable"),
        pytest.param([*"ab", {"": 0.9, "c": 0.1}], Reason.LONGER_ALTERNATIVE, id="faint letter"),
        pytest.param(
            ["x", {"z": 0.9} | dict.fromkeys("abcdefghijklmnopqrst", 0.005)],
            Reason.UNKNOWN_GLYPH,
            id="heavy tail",
        ),
    ],
)
def test_fast_pass_escalates_with_reason(text, reason):
    line = recognize(fast=text, width=LINE_WIDTH)
    assert (line.text, line.escalations) == ("full", (reason,))


def test_agreement_of_both_models_skips_full_pass_unless_alternatives_are_ranked():
    texts = {"first": add_uncertainty("1000", 0.9), "fast": "1000", "width": LINE_WIDTH}
    assert recognize(**texts, ranks_alternatives=False).text == "1000"
    assert recognize(**texts, ranks_alternatives=True).text == "full"


def test_fast_result_is_kept_if_full_pass_drops_characters():
    fast = [*"abcd", {"": 0.9, "e": 0.1}]
    assert recognize(fast=fast, full="abc", width=LINE_WIDTH).text == "abcd"


def test_each_stage_gets_one_batch_of_the_escalated_crops():
    improbable = add_uncertainty("abcd", 0.5)
    first = build_recognizer("first", {1: "one"})
    primary = build_recognizer("primary", {3: "three"}, {2: "two", 3: improbable, 4: improbable})
    tasks = [Task(build_crop(level), fast_pass_only=level == 4) for level in (1, 2, 3, 4)]
    cascade = Cascade(primary, MAX_WIDTH, first, config=CONFIG)
    lines = cascade.run_tasks(tasks, RequestContext())
    assert [line.text for line in lines] == ["one", "two", "three", "abcd"]
    backends = first.backend, primary.get_fast_backend(), primary.backend
    assert [backend.batches for backend in backends] == [[[1, 2, 3, 4]], [[2, 3, 4]], [[3]]]


def test_oversized_crop_does_not_fail_its_batch():
    cascade = Cascade(build_recognizer("primary", {1: "one"}), MAX_WIDTH)
    crops = [build_crop(1, MAX_WIDTH + 1), build_crop(1)]
    oversized, line = cascade.run_tasks(list(map(Task, crops)), RequestContext())
    assert (oversized, line.text) == (OversizedLine(MAX_WIDTH + 1, MAX_WIDTH), "one")
    with pytest.raises(LimitExceededError, match="max_image_width"):
        cascade.recognize_line(crops[0], RequestContext())


def test_escalate_rows_recognizes_only_first_stage_lines_again():
    primary = build_recognizer("primary", {1: "ONE", 2: "TWO"})
    cascade = Cascade(primary, MAX_WIDTH, build_recognizer("first", {1: "one"}))
    lines = cascade.run_tasks([Task(build_crop(1)), Task(build_crop(2))], RequestContext())
    (row,) = cascade.escalate_rows([Row(lines, [], np.zeros((4, 2)))], RequestContext())
    assert [(line.text, line.first_stage.text) for line in row.lines] == [
        ("ONE", "one"),
        ("TWO", ""),
    ]
    assert primary.backend.batches == [[2], [1]]


def test_digits_do_not_lower_the_required_probability():
    log_prob = np.log(0.85)
    assert is_high_confidence(log_prob, "the harbor was quiet", CONFIG)
    assert not is_high_confidence(log_prob, "1753 4555 1216 5854 0", CONFIG)


def test_resumed_task_passes_each_stage_once():
    first = build_recognizer("first", {})
    primary = build_recognizer("primary", {1: "full"}, {1: add_uncertainty("fast", 0.5)})
    cascade, tasks = Cascade(primary, MAX_WIDTH, first, config=CONFIG), [Task(build_crop(1))]
    texts = [cascade.run_tasks(tasks, RequestContext(), stage)[0].text for stage in [*Stage] * 2]
    assert texts == ["", "fast", "full"] * 2
    backends = first.backend, primary.get_fast_backend(), primary.backend
    assert [backend.batches for backend in backends] == [[[1]]] * 3


@pytest.mark.parametrize("ranks_alternatives", [False, True])
def test_uncertain_text_that_the_primary_model_cannot_write_is_kept(ranks_alternatives):
    text = [*"Vi", {"ệ": 0.6, "e": 0.4}, *"t Nam"]
    line = recognize(first=text, full="Vit Nam", ranks_alternatives=ranks_alternatives)
    assert line.text == "Việt Nam"


@pytest.mark.parametrize(("full", "expected"), [("dog", "dog"), ("dg", "dệg")])
def test_uncertain_diacritic_is_a_speck_if_the_primary_model_reads_each_letter(full, expected):
    assert recognize(first=["d", {"ệ": 0.6, "o": 0.4}, "g"], full=full).text == expected


@pytest.mark.parametrize(("is_printed_page", "expected"), [(True, "+"), (False, "十")])
def test_lone_plus_is_no_ideograph_on_a_latin_page(is_printed_page, expected):
    first, full = [{"+": 0.99, UNKNOWN_GLYPH: 0.01}], [{"十": 0.8, "+": 0.2}]
    assert recognize(first=first, full=full, is_printed_page=is_printed_page).text == expected


@pytest.mark.parametrize(
    ("first", "full", "expected"),
    [
        pytest.param(add_uncertainty("ab cd", 0.86), "abcd", "ab cd", id="omitted space"),
        pytest.param(add_uncertainty("abcde", 0.86), "abcdf", "abcdf", id="confident primary"),
        pytest.param(
            add_uncertainty("abcde", 0.86),
            add_uncertainty("abcdf", 0.7),
            "abcde",
            id="both uncertain",
        ),
    ],
)
def test_escalated_print_keeps_the_better_text(first, full, expected):
    assert recognize(first=first, full=full, is_printed_page=True).text == expected


@pytest.mark.parametrize(
    ("fast", "is_supported"),
    [
        pytest.param("", False, id="nothing"),
        pytest.param("12", False, id="only the digits"),
        pytest.param(add_uncertainty("Oat B Kacce", 0.65), False, id="look-alikes"),
        pytest.param("十十十十 12", True, id="ideographs"),
    ],
)
def test_unsupported_script_is_illegible_without_a_full_pass(fast, is_supported):
    first = f"O{UNKNOWN_GLYPH} {UNKNOWN_GLYPH} K{UNKNOWN_GLYPH} 12"
    line = recognize(first=first, fast=fast, ranks_alternatives=False)
    assert (is_legible(line, CONFIG), line.escalations) == (is_supported, (Reason.UNKNOWN_GLYPH,))
