"""Characters that are printed alike: typographic forms of ASCII signs, and homoglyphs."""

from collections.abc import Iterable

# The letters of one shape, as (Latin, Greek, Cyrillic). A script that lacks the shape has "".
HOMOGLYPHS: tuple[tuple[str, ...], ...] = tuple(
    tuple(letter.strip() for letter in letters)
    for letters in zip(
        "ABCEHIJKMNOPSTXYZËÏŸaceijopsvxyëïóµ    ",
        "ΑΒ ΕΗΙ ΚΜΝΟΡ ΤΧΥΖ ΪΫ     ο  ν    όμΓΠΦκ",
        "АВСЕНІЈКМ ОРЅТХ  ЁЇ асеіјорѕ хуёї  ГПФк",
        strict=True,
    )
)
# Each group starts with its plain form, which has its lowest code point.
_PUNCTUATION_GROUPS = ("-‐‑‒–—―−－", "'ʼ‘’‚′＇", '"“”„″＂')
_MULTIPLICATION_SIGN = "×"
_LETTER_GROUPS = tuple(
    group + _MULTIPLICATION_SIGN * (group[0] == "x") for group in map("".join, HOMOGLYPHS)
)
_GROUPS = _PUNCTUATION_GROUPS + _LETTER_GROUPS
_PLAIN_TRANSLATION = {ord(c): group[0] for group in _GROUPS for c in group[1:]}
_GREEK_LETTERS = "".join(greek for _, greek, _ in HOMOGLYPHS)


def convert_to_plain_forms(text: str) -> str:
    """Replace each character of `text` with the first of its group of look-alikes."""
    return text.translate(_PLAIN_TRANSLATION)


def list_lookalike_groups(
    *, excluded: Iterable[str], ignore_case: bool, has_dictionary: bool
) -> tuple[str, ...]:
    """Return the groups of look-alikes, each with its plain form first.

    An `excluded` character is in no group, unless it is the plain form.
    """
    omitted = set(excluded)
    if ignore_case:  # M and the Greek Μ would join m and μ, and so mg and μg
        omitted.update(_GREEK_LETTERS)
    if has_dictionary:  # as the letter x, the sign would have to be an entry
        omitted.add(_MULTIPLICATION_SIGN)
    groups = (group[0] + "".join(c for c in group[1:] if c not in omitted) for group in _GROUPS)
    return tuple(group for group in groups if len(group) > 1)
