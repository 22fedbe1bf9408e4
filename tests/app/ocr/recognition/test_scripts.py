"""Script resolution, on matrices of a model that has one class for each letter shape."""

import string

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ctc_core as ctc
from app.ocr.recognition.scripts import ScriptResolver

GREEK = "".join(filter(str.isalpha, map(chr, range(0x386, 0x3CF))))
CYRILLIC = "".join(map(chr, range(0x400, 0x460)))
ALPHABET = ctc.Alphabet(["", *string.printable[:95], *"µËÏëïó€", *GREEK, *CYRILLIC], space="")
TO_SHAPES = {ord(c): "".join(group)[0] for group in ctc.HOMOGLYPHS for c in group if c}


def build_matrix(text, misreadings=()):
    """Return probabilities. Each of the `misreadings`, (index, letter), takes 0.7 of a frame."""
    matrix = np.zeros((3 * len(text), len(ALPHABET)), np.float32)
    matrix[:, ALPHABET.blank] = 1
    matrix[1::3] = np.eye(len(ALPHABET))[ALPHABET.encode(text)]
    for index, letter in misreadings:
        matrix[3 * index + 1] *= 0.3
        matrix[3 * index + 1, ALPHABET.encode(letter)] += 0.7
    return matrix


def resolve_and_decode(matrix, kind="probs"):
    if kind != "probs":
        matrix = np.log(np.maximum(matrix, 1e-12))
    ScriptResolver(ALPHABET, kind).resolve_scripts(matrix)
    return ctc.decode(matrix, ALPHABET, kind=kind)


@pytest.mark.parametrize("kind", ["probs", "log_probs", "logits"])
@pytest.mark.parametrize(
    "text",
    [
        "Спасибо за покупку",
        "Команде update не нужны аргументы",
        "ТОВАР И КАССА 2",
        "Работа с Git-репозиторием",
        "Її ім'я Ольга",
        "Δεν απομένει καμία εντολή.",
        "ΚΑΙ ΤΟ ΣΥΝΟΛΟ 12,50 €",
        "ΓΕΝΙΚΟ ΣΥΝΟΛΟ",
        "ПОКУПКА ТОВАРА",
        "a copy of the word Спасибо is on page 3",
        "Счёт GB29 ABCK 6016 1331 9268 19 закрыт",
        "Заказ AB-1234X от 2027г.",
        "Пишите на joe@example.com",
        "10кг",
        "TNFα and IL-1β at 5 µg, 2 MΩ, 47kΩ and ΔT",
        "The angle α is a constant",
    ],
)
def test_shapes_resolve_to_the_printed_text(text, kind):
    reading = resolve_and_decode(build_matrix(text.translate(TO_SHAPES)), kind)
    assert reading.text == text
    assert reading.confidence == pytest.approx(1, abs=1e-4)


def test_homoglyphs_of_another_script_join_the_word():
    assert resolve_and_decode(build_matrix("Ιnvоice ΒΕ68")).text == "Invoice BE68"


def test_word_without_any_evidence_keeps_the_models_script():
    assert resolve_and_decode(build_matrix("КАССА")).text == "КАССА"


def test_latin_line_is_not_modified():
    matrix = build_matrix("Total 12.50")
    ScriptResolver(ALPHABET, "probs").resolve_scripts(resolved := matrix.copy())
    assert np.array_equal(resolved, matrix)


@given(
    st.sampled_from(["1,234.50", "AB-1234X", "DE89 3704 0044 0532 0130 00", "X7K"]),
    st.sampled_from(GREEK + CYRILLIC),
    st.data(),
)
def test_code_never_gains_a_misread_letter(code, letter, data):
    index = data.draw(st.sampled_from([i for i, c in enumerate(code) if c != " "]))
    if sum(map(str.isdigit, code)) > code[index].isdigit():
        reading = resolve_and_decode(build_matrix(f"Ref {code}", [(4 + index, letter)]))
        assert not set(reading.text) & set(GREEK + CYRILLIC)


def test_amount_in_a_russian_line_keeps_its_digit_at_a_low_confidence():
    reading = resolve_and_decode(build_matrix("Итого 123.50".translate(TO_SHAPES), [(8, "З")]))
    assert reading.text == "Итого 123.50"
    assert reading.confidence == pytest.approx(0.3, abs=0.01)
