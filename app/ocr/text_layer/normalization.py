"""Normalizing the code points of a text layer to those that a person would type."""

import unicodedata
from functools import lru_cache

import numpy as np

from ctc_core.interrupt import iter_interruptible

from ...sources.text_layer import Characters
from ..recognition.model_info import UNKNOWN_GLYPH

_UNMAPPED = -1
_REPLACEMENTS = {
    0: UNKNOWN_GLYPH,  # the font has no glyph, and draws an empty box
    2: "-",  # PDFium's code for a hyphen at the end of a line
    0xAD: "-",  # a soft hyphen that shows
    0x2010: "-",
    0x2011: "-",
    # The bullets of Symbol and Wingdings, which office programs write in the private use area.
    0xF0B7: "•",
    0xF0A7: "▪",
    0xF0D8: "➢",
    0xF076: "❖",
    0xF0FC: "✓",
}
# Radicals stand in for the ideographs that share their glyphs, and presentation forms for letters.
_COMPATIBILITY_RANGES = (range(0x2E80, 0x2FE0), range(0xFB1D, 0xFE00), range(0xFE70, 0xFF00))
# TeX draws an accent as a separate spacing character.
_COMBINING_FORMS = dict(
    zip(
        "`´ˆ˜¯˘˙¨˚˝ˇ¸˛",
        "\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327\u0328",
        strict=True,
    )
)
_MAX_MARK_DISTANCE = 8  # in characters, from its base


def normalize_characters(characters: Characters) -> Characters:
    """Normalize the codes, and combine accents with their letters. Unmapped codes are illegible."""
    unique_codes, inverse = np.unique(characters.codes, return_inverse=True)
    normalized = list(map(_normalize_code, unique_codes.tolist()))
    codes = np.array(normalized)[inverse]
    is_mark = np.array([code > 0 and _is_mark(chr(code)) for code in normalized])[inverse]
    characters = characters._replace(
        codes=np.where(codes == _UNMAPPED, ord(UNKNOWN_GLYPH), codes),
        is_legible=characters.is_legible & (codes != _UNMAPPED),
    )
    return (
        _attach_marks(characters, np.flatnonzero(is_mark).tolist()) if is_mark.any() else characters
    )


@lru_cache(8192)
def _normalize_code(code: int) -> int:
    if code in _REPLACEMENTS:
        return ord(_REPLACEMENTS[code])
    if code > 0x10FFFF or code == ord(UNKNOWN_GLYPH):
        return _UNMAPPED
    character = chr(code)
    if character.isspace() or unicodedata.category(character) in ("Cc", "Cn", "Co", "Cs"):
        return _UNMAPPED
    form = "NFKC" if any(code in codes for codes in _COMPATIBILITY_RANGES) else "NFC"
    normalized = unicodedata.normalize(form, character)  # type: ignore[arg-type]
    return ord(normalized) if len(normalized) == 1 else code


def _is_mark(character: str) -> bool:
    return character in _COMBINING_FORMS or unicodedata.category(character) == "Mn"


def _attach_marks(characters: Characters, mark_indices: list[int]) -> Characters:
    """Compose each mark with the letter below it, or else move it there and put it after that."""
    characters = characters.select(np.arange(count := len(characters.codes)))
    codes, origins, advances, angles, sizes = characters[:5]
    directions = np.column_stack((np.cos(angles), np.sin(angles)))
    centers = origins + directions * advances[:, None] / 2
    ranks, marks = np.arange(count, dtype=float), set(mark_indices)
    for index in iter_interruptible(mark_indices):
        window = range(max(index - _MAX_MARK_DISTANCE, 0), min(index + _MAX_MARK_DISTANCE, count))
        if not (neighbors := [other for other in window if other not in marks]):
            continue
        offsets = centers[neighbors] - centers[index]
        base = neighbors[(distances := np.hypot(*offsets.T)).argmin()]
        mark, letter = chr(codes[index]), chr(codes[base])
        if mark in _COMBINING_FORMS:
            is_above = abs(offsets[distances.argmin()] @ directions[base]) < advances[base] / 2
            if not (is_above and letter.isalpha()):
                continue
            mark, letter = _COMBINING_FORMS[mark], letter.replace("ı", "i")
        if distances.min() > sizes[base]:
            continue
        characters.follows_space[base] |= characters.follows_space[index] and base > index
        if len(composed := unicodedata.normalize("NFC", letter + mark)) == 1:
            codes[base], ranks[index] = ord(composed), np.inf
            characters.is_legible[base] &= characters.is_legible[index]
        else:
            codes[index], ranks[index] = ord(mark), base + 0.5
            origins[index], advances[index] = origins[base], advances[base]
            characters.follows_space[index] = False
    return characters.select(np.argsort(ranks, kind="stable")[: np.isfinite(ranks).sum()])
