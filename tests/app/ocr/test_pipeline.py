"""A page's path through the pipeline, with a fake detector and fake backends."""

import numpy as np
import pytest
from PIL import Image

import ctc_core as ctc
from app.errors import LimitExceededError
from app.imaging.crop import Crop
from app.ocr.pipeline import Pipeline
from app.ocr.recognition.cascade import Cascade
from app.runtime.context import RequestContext
from tests.app.ocr.fakes import FakeDetector, build_recognizer

# A rectangle's left half has the key as its gray level, and its right half is black.
TEXTS = {10: "Invoice number", 20: "4827", 30: "Thank you very much"}
BOXES = {30: (20, 120, 320, 152), 20: (420, 20, 520, 52), 10: (20, 20, 260, 52)}
SIZE = (560, 180)


def recognize_page(boxes=BOXES, first_texts=None, upside_down=False, max_lines=10):
    image, detected = Image.new("L", SIZE, 255), np.array(list(boxes.values()), float)
    for level, (left, top, right, bottom) in boxes.items():
        image.paste(0, (left, top, right, bottom))
        image.paste(level, (left, top, (left + right) // 2, bottom))
    if upside_down:
        image, detected = image.rotate(180), SIZE * 2 - detected[:, [2, 3, 0, 1]]
    first = first_texts and build_recognizer("first", first_texts)
    cascade = Cascade(build_recognizer("primary", TEXTS), 2000, first)
    pipeline = Pipeline(cascade, lambda: FakeDetector(detected), max_lines, 10**6)
    return pipeline, list(pipeline.recognize_rows(Crop(image), "page", RequestContext()))


@pytest.mark.parametrize("upside_down", [False, True])
def test_rows_are_upright_and_in_reading_order(upside_down):
    _, rows = recognize_page(upside_down=upside_down)
    texts = [[line.text for line in row.lines] for row in rows]
    assert texts == [[TEXTS[10], TEXTS[20]], [TEXTS[30]]]
    assert rows[0].quad[0] == pytest.approx((540, 160) if upside_down else (20, 20))


def test_illegible_quad_is_unread_unless_it_is_as_small_as_one_character():
    _, rows = recognize_page(BOXES | {40: (20, 70, 200, 102), 50: (500, 120, 532, 152)})
    assert [quad[0].tolist() for row in rows for quad in row.unread] == [[20, 70]]


def concatenate_rows(pipeline, rows):
    """Return the emissions, their greedy text, and the model of each row."""
    emissions = pipeline.concatenate_rows(rows, SIZE, RequestContext())
    model = emissions.model
    text = model.alphabet.decode(ctc.greedy(model.build_emissions(emissions.matrix)).token_ids)
    return emissions, text, [row.model_name for row in emissions.concatenated.rows]


def test_row_of_two_models_is_concatenated_without_another_pass():
    pipeline, rows = recognize_page(first_texts={10: "Invoice first", 30: TEXTS[30]})
    models = [[line.model.name for line in row.lines] for row in rows]
    assert models == [["first", "primary"], ["first"]]
    emissions, text, _ = concatenate_rows(pipeline, rows[:1])
    assert text == "Invoice first 4827"
    assert emissions.escalate(RequestContext()).model is pipeline.cascade.primary_model


def test_image_escalates_only_the_rows_that_the_primary_model_can_write():
    pipeline, rows = recognize_page(first_texts={10: "Invoice first", 30: "Thank you Việt"})
    _, text, model_names = concatenate_rows(pipeline, rows)
    assert (text, model_names) == ("Invoice number 4827 Thank you Việt", ["primary", "first"])
    assert concatenate_rows(pipeline, rows[1:])[0].escalate is None


def test_page_over_max_lines_is_rejected():
    with pytest.raises(LimitExceededError, match="max_lines"):
        recognize_page(max_lines=2)
