"""Machine-readable zones of passports, identity cards and visas (ICAO Doc 9303)."""

import re
from itertools import cycle

_ANY, _LETTER, _DATE = "[A-Z0-9<]", "[A-Z<]", "[0-9<]{6}[0-9]"
_PERSON = f"{_DATE}[MFX<]{_DATE}"  # birth, sex and expiry; each date has its check digit
_DOCUMENT = f"{_ANY}{{9}}[0-9<]"
_SECOND_ROW = f"{_DOCUMENT}{_LETTER}{{3}}{_PERSON}"
_CARD = "[ACI][A-Z1-9<]"  # the issuer chooses the second character: C1 is a US residence card
_LAYOUTS = (
    f"{_CARD}{_LETTER}{{3}}{_DOCUMENT}{_ANY}{{15}} ?"
    f"{_PERSON}{_LETTER}{{3}}{_ANY}{{11}}[0-9] ?{_LETTER}{{30}}",
    f"{_CARD}{_LETTER}{{34}} ?{_SECOND_ROW}{_ANY}{{7}}[0-9]",
    f"P{_LETTER}{{43}} ?{_SECOND_ROW}{_ANY}{{14}}[0-9<][0-9]",
    f"V{_LETTER}{{35}} ?{_SECOND_ROW}{_ANY}{{8}}",
    f"V{_LETTER}{{43}} ?{_SECOND_ROW}{_ANY}{{16}}",
)
PATTERN = "|".join(_LAYOUTS)  # TD1, TD2, TD3, MRV-B and MRV-A; a space may separate the rows
# Of the second group only "<" is valid in a zone, but a general model can output them all.
CONFUSABLE_GROUPS = ("O0", "<＜‹«〈《く≤")


def validate_zone(text: str) -> None:
    """Raise ValueError unless `text` is a complete zone with valid check digits."""
    zone = "".join(text.split())
    if not re.fullmatch(PATTERN, zone):
        raise ValueError(
            f"The text has {len(zone)} characters and matches no MRZ layout; expected 3 rows of "
            "30 characters, or 2 rows of 36 or 44, in order."
        )
    if len(zone) == 90:
        number, optional, dates = zone[5:15], zone[15:30], zone[30:45]
        covered = zone[5:37] + zone[38:45] + zone[48:60]
        fields = {"whole zone": covered}
    else:
        row = zone[len(zone) // 2 :]
        number, optional, dates = row[:10], row[28:-1], row[13:28]
        fields = {} if zone[0] == "V" else {"whole zone": row[:10] + row[13:20] + row[21:]}
        if zone[0] == "P" and optional.strip("<"):
            fields = {"personal number": optional} | fields
    if number[-1] == "<" and zone[0] in "ACI":  # a long number continues in the optional data
        overflow = optional.partition("<")[0]
        # Belgium counts the filler between the two parts in the check digit.
        counts_filler = _has_valid_check_digit(number + overflow)
        number = (number if counts_filler else number[:-1]) + overflow
    fields = {"document number": number, "date of birth": dates[:7], "expiry": dates[8:]} | fields
    for name, field in fields.items():
        if not _has_valid_check_digit(field):
            raise ValueError(f"The check digit of the {name} is invalid.")


def _has_valid_check_digit(field: str) -> bool:
    values = (0 if character == "<" else int(character, 36) for character in field[:-1])
    return str(sum(map(int.__mul__, values, cycle((7, 3, 1)))) % 10) == field[-1]
