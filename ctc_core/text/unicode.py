"""Unicode normalization, case folding and character classes."""

import re
import unicodedata
from functools import cache
from typing import Literal

# No script has more than 30 consecutive combining marks (Unicode Standard Annex 15).
_MAX_COMBINING_RUN = 64
_UNSPACED_SCRIPTS = ("CJK", "HIRAGANA", "KATAKANA", "THAI", "LAO", "KHMER", "MYANMAR", "TIBETAN")


def normalize_unicode(form: Literal["NFC", "NFD"], text: str) -> str:
    """Return `text` in the normalization `form`.

    A text with more than `_MAX_COMBINING_RUN` consecutive combining marks is returned unchanged,
    because their canonical reordering takes quadratic time.
    """
    if (
        len(text) > _MAX_COMBINING_RUN
        and not text.isascii()
        and _compile_combining_run_pattern().search(text)
    ):
        return text
    return unicodedata.normalize(form, text)


@cache
def _compile_combining_run_pattern() -> re.Pattern[str]:
    marks = "".join(filter(unicodedata.combining, map(chr, range(0x300, 0x1F000))))
    marks += "\u0f73\u0f75\u0f81"  # these decompose into combining marks
    return re.compile(f"[{marks}](?<![{marks}].)[{marks}]{{{_MAX_COMBINING_RUN}}}")


def describe_character(character: str) -> str:
    return f"{character!r} (U+{ord(character):04X})"


def fold_case(character: str) -> str:
    """Map all cases of a letter to one character. The length is preserved, so 'ß' is not 'ss'."""
    for candidate in (character.upper().lower(), character.lower()):
        if len(candidate) == 1:
            return candidate
    return character


def list_case_variants(character: str) -> list[str]:
    """Return `character`, followed by its other single-character cases."""
    forms = dict.fromkeys((character, fold_case(character), character.upper()))
    return [form for form in forms if len(form) == 1]


def is_letter(character: str) -> bool:
    return unicodedata.category(character)[0] in "LM"


def is_alphanumeric(character: str) -> bool:
    return is_letter(character) or character.isdigit()


def continues_word(character: str) -> bool:
    """Return whether `character` is alphanumeric, in a script that separates words with spaces."""
    in_word = is_alphanumeric(character)
    return in_word and not unicodedata.name(character, "").startswith(_UNSPACED_SCRIPTS)
