"""A PaddleOCR model for Arabic script reads from left to right; callers do not."""

import pytest

from app.errors import RequestError
from app.runtime.context import RequestContext
from app.service.options import LOSS
from app.service.service import Service
from app.settings import Settings
from tests.graphs import PADDLE_RECOGNIZER, render_bars
from tests.samples import encode_image

ALEF, BEH, TEH = "\u0627", "\u0628", "\u062a"
IMAGE, TEXT = encode_image(render_bars("abbc")), TEH + BEH + BEH + ALEF


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    path = tmp_path_factory.mktemp("arabic") / "arabic.onnx"
    return Service.load(
        Settings(model=[str(PADDLE_RECOGNIZER.save(path, character=f"{ALEF}\n{BEH}\n{TEH}"))])
    )


def test_texts_labels_and_lists_are_in_logical_order(service):
    reading = service.recognize(IMAGE, label=TEXT, candidates=[TEXT, TEXT[::-1]])
    assert [reading.text, reading.hypotheses[0].text, reading.words[0].text] == [TEXT] * 3
    assert reading.token_ids == [1, 2, 2, 3]
    assert (reading.label.text, reading.label.loss) == (TEXT, pytest.approx(-reading.log_prob))
    assert [(c.text, round(c.confidence)) for c in reading.candidates] == [
        (TEXT, 1),
        (TEXT[::-1], 0),
    ]
    assert (
        service.run(LOSS, IMAGE, LOSS.parse_options({"label": TEXT}), RequestContext()).loss
        == reading.label.loss
    )
    listed = service.recognize(IMAGE, lexicon=[TEXT, TEXT[::-1]])
    assert (listed.text, listed.entry, listed.unconstrained.text) == (TEXT,) * 3


def test_pattern_is_rejected(service):
    with pytest.raises(RequestError, match=r"right-to-left.*'pattern'"):
        service.recognize(IMAGE, pattern=f"{TEH}.*")
