"""From the visual order of a line's characters to the logical order in which they are typed."""

import re
import unicodedata

_RIGHT_TO_LEFT = re.compile("[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufeff\U00010800-\U00010fff]")
# In a string of bidirectional classes: L and R are letters, D digits, S the separators within a
# number, T its signs such as % and $, M marks, and N all else.
_CLASSES = {"L": "L", "R": "R", "AL": "R", "EN": "D", "AN": "D", "CS": "S", "ES": "S", "ET": "T"}
_NUMBER = "T*D+(?:SD+)*T*"
_LEFT_TO_RIGHT_RUN = re.compile(f"{_NUMBER}(?=L)|L(?:[^R]*L)?M*(?:[^RL]?{_NUMBER})?|{_NUMBER}|.M*")
_RIGHT_TO_LEFT_RUN = re.compile("R(?:[^L]*R)?M*")
_BRACKETS = {bracket: pair for pair in ("()", "[]", "{}") for bracket in pair}


def has_right_to_left(text: str) -> bool:
    return _RIGHT_TO_LEFT.search(text) is not None


def is_right_to_left(text: str) -> bool:
    """Check whether most letters of `text` are written from right to left."""
    if not has_right_to_left(text):
        return False
    classes = _classify(text)
    return classes.count("R") >= classes.count("L")


def reorder_text(visual: str) -> tuple[str, list[int]]:
    """Return the text in logical order, and the index in `visual` of each of its characters."""
    classes, order = _classify(visual), list(range(len(visual)))
    runs = [match.span() for match in _RIGHT_TO_LEFT_RUN.finditer(classes)]
    for start, stop in [(0, len(visual))] if is_right_to_left(visual) else runs:
        units = [range(*m.span()) for m in _LEFT_TO_RIGHT_RUN.finditer(classes, start, stop)]
        order[start:stop] = [index for unit in reversed(units) for index in unit]
    return _orient_brackets([visual[index] for index in order]), order


def _classify(text: str) -> str:
    classes = map(unicodedata.bidirectional, text)
    return "".join("M" if name == "NSM" else _CLASSES.get(name, "N") for name in classes)


def _orient_brackets(characters: list[str]) -> str:
    """Open a bracket that starts a word, and close one that ends it.

    Some programs map a mirrored glyph to the character that was typed, and others to its shape.
    """
    padded = [" ", *characters, " "]
    for index, character in enumerate(characters):
        follows_word, precedes_word = padded[index] != " ", padded[index + 2].isalnum()
        if character in _BRACKETS and follows_word != precedes_word:
            characters[index] = _BRACKETS[character][follows_word]
    return "".join(characters)
