"""The model's classes, examples of unknown characters, and label encoding.

The network has one class for each letter shape: the Cyrillic А and the Greek Α are labeled as the
Latin A. The service selects the script afterwards, from the word and the line.
"""

import re
import unicodedata

from ctc_core.text.lookalikes import HOMOGLYPHS

ASCII = "".join(map(chr, range(32, 127)))
WESTERN_LETTERS = "ÀÁÂÃÄÅÆÇÈÉÊËÌÍÎÏÑÒÓÔÕÖØŒÙÚÛÜÝßàáâãäåæçèéêëìíîïñòóôõöøœùúûüýÿ"
WESTERN_SYMBOLS = "€£¥¢§°©®±«»¡¿"
_EUROPEAN_LETTERS = "āăąćċčďđēėęěğġģħīįķĺļľłńņňŋōőŕřśşšșťțŧūůűųŵẁẃẅŷźżžðþ"
_VIETNAMESE_LETTERS = "ạảấầẩẫậắằẳẵặẹẻẽếềểễệĩỉịọỏốồổỗộơớờởỡợũụủưứừửữựỳỵỷỹ"
_EXTENDED_LETTERS = (
    _EUROPEAN_LETTERS
    + _EUROPEAN_LETTERS.upper()
    + "ıİŸ"
    + _VIETNAMESE_LETTERS
    + _VIETNAMESE_LETTERS.upper()
)
ACCENTED_LETTERS = WESTERN_LETTERS + _EXTENDED_LETTERS
GREEK_LETTERS = "".join(filter(str.isalpha, map(chr, range(0x386, 0x3CF))))
# Russian, Ukrainian, Belarusian, Bulgarian, Serbian and Macedonian.
_CYRILLIC_LOWERCASE = "".join(map(chr, range(0x430, 0x450))) + "ёђѓєѕіїјљњћќўџґ"
CYRILLIC_LETTERS = _CYRILLIC_LOWERCASE + _CYRILLIC_LOWERCASE.upper()
CURRENCY_SYMBOLS = "₹₽₺₩₫₴₪₱₦฿"
_EXTENDED_SYMBOLS = CURRENCY_SYMBOLS + "µΩ²³¼½¾‰≤≥÷№™ªº·•"
DASHES, CURLY_QUOTES = "–—−", "‘’“”„"
SUPERSCRIPTS, SUBSCRIPTS = "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻ⁿ", "₀₁₂₃₄₅₆₇₈₉"
CHECK_BOXES = "☐☑☒"
# Most text fonts lack these, so they are also rendered in a symbol font.
FALLBACK_SYMBOLS = "≈≠≡√∑∫∂∇∞∈∩∪⊂∀∃←→↑↓↔⇒✓✗★"
UNKNOWN = "\N{REPLACEMENT CHARACTER}"

_SHAPE_BY_LETTER = {c: shapes[0] for shapes in map("".join, HOMOGLYPHS) for c in shapes[1:]}
# Append new characters at the end, so that existing class ids do not change.
_CHARACTERS = dict.fromkeys(
    (ASCII + WESTERN_LETTERS + WESTERN_SYMBOLS + _EXTENDED_LETTERS + _EXTENDED_SYMBOLS + UNKNOWN)
    + (GREEK_LETTERS + CYRILLIC_LETTERS + DASHES + CURLY_QUOTES + SUPERSCRIPTS + SUBSCRIPTS)
    + ("×‹›†‡¶⅓⅔" + FALLBACK_SYMBOLS + CHECK_BOXES)
)
# The network's classes, after the blank.
ALPHABET = "".join(c for c in _CHARACTERS if c not in _SHAPE_BY_LETTER)
CLASS_COUNT = len(ALPHABET) + 1
# The exported graph has a column of probability zero for each of these, for the service to fill.
RESOLVED_LETTERS = "".join(_SHAPE_BY_LETTER)
UNKNOWN_CLASS = ALPHABET.index(UNKNOWN) + 1

# Glyphs that are labeled as other text, from which a crop rarely distinguishes them.
_LABELS_BY_VARIANT = {
    "\N{SINGLE LOW-9 QUOTATION MARK}": ",",
    "\N{HORIZONTAL ELLIPSIS}": "...",
    "\N{INCREMENT}": "Δ",
    "\N{WHITE SQUARE}": "☐",
    "\N{BLACK CIRCLE}": "•",
    "\N{LATIN SMALL LIGATURE FI}": "fi",
    "\N{LATIN SMALL LIGATURE FL}": "fl",
    "\N{LATIN SMALL LETTER T WITH CEDILLA}": "ț",
    "\N{LATIN CAPITAL LETTER T WITH CEDILLA}": "Ț",
} | _SHAPE_BY_LETTER
RECOGNIZABLE_CHARACTERS = ALPHABET.replace(UNKNOWN, "") + "".join(_LABELS_BY_VARIANT)

# Unknown characters that are rendered in the line's own face. fonts.toml lists other scripts.
UNKNOWN_LETTERS = "ǎǐǒǔĉĝĥĵŝŭĕĭŏḍḥṃṇṛṣṭəɔʃʒ"
UNKNOWN_SYMBOLS = "¤¬♥♦■▲►⅛₡₵₸"
RENDERABLE_CHARACTERS = RECOGNIZABLE_CHARACTERS + UNKNOWN_LETTERS + UNKNOWN_SYMBOLS

# Base letter and combining mark for letters that have no Unicode decomposition.
_EXTRA_DECOMPOSITIONS = {
    **{letter: base + "\u0335" for letter, base in zip("đĐÐħĦŧŦ", "dDDhHtT", strict=True)},
    **{letter: base + "\u0337" for letter, base in zip("łŁøØ", "lLoO", strict=True)},
    "ı": "i\u0131",
}
_LABEL_TRANSLATION = str.maketrans(_LABELS_BY_VARIANT)
_UNKNOWN_RUN = re.compile(f"[^{re.escape(ALPHABET.replace(UNKNOWN, ''))}]+")
_CLASS_BY_CHARACTER = {character: index for index, character in enumerate(ALPHABET, start=1)}


def decompose_character(character: str) -> str:
    """Return the shape of the base letter, followed by its combining marks."""
    parts = _EXTRA_DECOMPOSITIONS.get(character) or unicodedata.normalize("NFD", character)
    return parts.translate(_LABEL_TRANSLATION)


def encode_label(rendered_text: str) -> list[int]:
    """Return the class ids of the text's transcription. Class 0 is the blank.

    A run of spaces becomes one space. A run of unknown glyphs becomes one `UNKNOWN`, since the
    glyphs of a cursive script cannot be counted.
    """
    normalized_text = " ".join(rendered_text.translate(_LABEL_TRANSLATION).split())
    return [
        _CLASS_BY_CHARACTER[character] for character in _UNKNOWN_RUN.sub(UNKNOWN, normalized_text)
    ]
