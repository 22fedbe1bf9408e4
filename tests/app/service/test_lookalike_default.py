"""Text that is matched against an image may be written with plain dashes and quotes."""

import pytest

from app.service.service import Service
from app.settings import Settings
from benchmarks.models import compute_emissions
from tests.samples import SERIF, encode_image, render_line
from tests.servers import PPOCR_RECOGNIZER

PRINTED, PLAIN = "Open — today", "Open - today"
IMAGE = encode_image(render_line(PRINTED, 40, font=SERIF))


@pytest.fixture(scope="module")
def service():
    return Service.load(Settings(model=[str(PPOCR_RECOGNIZER)], threads=1))


def test_unguided_text_is_as_printed(service):
    assert service.recognize(IMAGE).text == PRINTED


@pytest.mark.parametrize("guide", [{"pattern": r"\w+ - \w+"}, {"lexicon": [PLAIN]}])
def test_plain_guide_matches_unless_lookalikes_is_false(service, guide):
    reading = service.recognize(IMAGE, **guide)
    assert (reading.text, reading.confidence > 0.5) == (PLAIN, True)
    assert service.recognize(IMAGE, lookalikes=False, **guide).confidence < 0.2


def test_plain_label_and_field_match(service):
    fields = {"default": r"- \w+", "exact": {"pattern": r"- \w+", "lookalikes": False}}
    reading = service.recognize(IMAGE, label=PLAIN, find=fields)
    assert reading.label.loss < 1
    (hit,) = reading.found["default"]
    assert (hit.text, hit.confidence > 0.9) == ("- today", True)
    assert all(hit.confidence < 0.2 for hit in reading.found["exact"])


def test_matrix_with_a_model_gets_the_default_too(service):
    emissions = compute_emissions(service, IMAGE)
    matrix, alphabet = emissions.matrix, emissions.model.alphabet
    with_model = service.decode(matrix, model=emissions.model.name, label=PLAIN)
    with_alphabet = service.decode(matrix, alphabet=[*alphabet.tokens], space="", label=PLAIN)
    assert with_model.label.loss < 1 < with_alphabet.label.loss
