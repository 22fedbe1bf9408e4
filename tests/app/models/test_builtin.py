"""The built-in model recognizes what its model card lists, and has low confidence elsewhere."""

import random

import pytest
from PIL import Image, ImageDraw, ImageOps

from app.imaging.crop import Crop
from app.models import resolver
from app.ocr.recognition.cascade import Cascade
from app.ocr.recognition.loading import load_recognizer
from app.runtime.context import RequestContext
from tests.samples import MONO, SANS, SERIF, render_line

UNKNOWN = "\N{REPLACEMENT CHARACTER}"


def mark_known_failure(text):
    """Mark `text` as a limitation that the model card documents. Better weights should fix it."""
    return pytest.param(text, marks=pytest.mark.xfail(reason="a known limitation of these weights"))


@pytest.fixture(scope="module")
def model():
    return load_recognizer(resolver.resolve_model("builtin"))


@pytest.fixture(scope="module")
def recognize(model):
    """Return a function that maps an image to (text, confidence), with one inference pass."""

    def recognize(image):
        line = Cascade(model, 16_384).recognize_line(Crop(image), RequestContext())
        return model.alphabet.decode(line.token_ids).strip(), line.probability

    return recognize


def test_class_ids_are_stable(model):
    assert model.alphabet.decode(range(1, 96)) == "".join(map(chr, range(32, 127)))
    assert model.alphabet.decode([96, 155, 156, 168, 169, 401]) == "Àÿ€¿ā" + UNKNOWN


@pytest.mark.parametrize("font", [SANS, SERIF], ids=["sans", "serif"])
@pytest.mark.parametrize(
    "text",
    [
        "Grüße aus Köln",
        "Dziękuję za książkę",
        "Příliš žluťoučký kůň",
        "Belső tűzoltó",
        "Mulțumesc frumos",
        "Sağlık ve başarı",
        "Ačiū, labai gražu",
        "Rīgas pilsēta",
        "Það er gott",
        "cœur de bœuf",
        mark_known_failure("Cảm ơn bạn"),
        "Đường phố",
        "₹1,250",
        "₺75",
        "85 m²",
        "47 kΩ",
        "20 µg",
        "≥ 18",
    ],
)
def test_recognizes_latin_script_languages_and_symbols(recognize, text, font):
    assert recognize(render_line(text, font=font))[0] == text


@pytest.mark.parametrize(
    "text",
    [
        "Спасибо",
        "Львів",
        "Ευχαριστώ",
        "שלום",
        "გამარჯობა",
        "Երևան",
        "★",
        "5 → 7",
        mark_known_failure("x ∞"),
    ],
)
def test_other_scripts_and_rare_symbols_give_unknown_token_and_low_confidence(recognize, text):
    recognized_text, confidence = recognize(render_line(text, font=SANS))
    assert UNKNOWN in recognized_text
    assert confidence < 0.5


def test_word_in_unknown_script_does_not_affect_adjacent_words(recognize):
    before, word, after = recognize(render_line("Total Спасибо 12.50", font=SANS))[0].split()
    assert (before, UNKNOWN in word, after) == ("Total", True, "12.50")


@pytest.mark.parametrize("text", ["Invoice total 1,234.50", "THANK YOU", "Delivery address"])
def test_text_rotated_180_degrees_has_low_confidence(recognize, text):
    assert recognize(render_line(text, font=SANS).transpose(Image.Transpose.ROTATE_180))[1] < 0.3


@pytest.mark.parametrize("font", [SANS, SERIF, MONO], ids=["sans", "serif", "mono"])
def test_repeated_digits_are_not_merged(recognize, font):
    rng = random.Random(0)
    for _ in range(20):
        text = "4" + "".join(rng.choice("0011789") * rng.randint(1, 7) for _ in range(3))
        assert recognize(render_line(text, size=rng.randint(16, 40), font=font))[0] == text


@pytest.mark.parametrize("text", ["", "1", "7", "18", "9.90", "Net"])
def test_table_cell_borders_are_not_recognized_as_characters(recognize, text):
    cell = ImageOps.expand(render_line(text, size=24, margin=8, font=SANS), (14, 0), 255)
    ImageDraw.Draw(cell).rectangle((1, 1, cell.width - 2, cell.height - 2), outline=0, width=2)
    assert recognize(cell)[0] == text


@pytest.mark.parametrize("font", [SANS, SERIF, MONO], ids=["sans", "serif", "mono"])
@pytest.mark.parametrize(
    "text", ["recieve", "HOSPTAL", "Museun", "GRCCERY", "the thc", "XQZ7K4W", "hotxel"]
)
def test_language_prior_does_not_correct_legible_misspellings(recognize, text, font):
    assert recognize(render_line(text, font=font))[0] == text
