"""Validation of formats with check digits, which no small automaton can represent."""

import keyword
import re
from collections.abc import Callable
from functools import lru_cache
from importlib import import_module
from typing import NamedTuple

from ctc_core.errors import GuideError
from ctc_core.guides import mrz

_MODULE_NAME = re.compile(r"[a-z][a-z0-9_]{0,30}(\.[a-z][a-z0-9_]{0,30})?")
_MAX_TEXT_LENGTH = 200  # characters; far above the length of any supported format


class FormatCheck(NamedTuple):
    """A format's validator, which raises ValueError for an invalid text.

    `pattern` is the format's layout and `confusable` its groups of similar characters, if known.
    """

    name: str
    validate: Callable[[str], object]
    pattern: str | None = None
    confusable: tuple[str, ...] = ()

    def find_error(self, text: str) -> str | None:
        """Return the reason why `text` is invalid, or None if it is valid."""
        if len(text) > _MAX_TEXT_LENGTH:
            return f"The text has {len(text)} characters; the limit is {_MAX_TEXT_LENGTH}."
        if not any(map(str.isalnum, text)):  # some formats accept, or pad, an empty number
            return "The text has no letter or digit."
        try:
            self.validate(text)
        except ValueError as error:
            return str(error)
        return None


@lru_cache(512)
def load_check(name: str) -> FormatCheck:
    """Return the check `mrz`, or that of a python-stdnum module such as `iban` or `de.vat`."""
    name = name.lower()
    if name == "mrz":
        return FormatCheck(name, mrz.validate_zone, mrz.PATTERN, mrz.CONFUSABLE_GROUPS)
    path = ".".join(part + "_" * keyword.iskeyword(part) for part in name.split("."))  # in_.pan
    try:
        module = import_module(f"stdnum.{path}") if _MODULE_NAME.fullmatch(name) else None
    except ModuleNotFoundError:
        module = None
    if module is None or not hasattr(module, "validate"):
        raise GuideError(
            f"The check is unknown: {name!r:.64}. Expected 'mrz' or a module of python-stdnum, "
            "such as 'luhn', 'iban', 'ean' or 'de.vat'."
        )
    if hasattr(module, "compact"):
        return FormatCheck(name, module.validate)
    # A plain checksum module does not strip separators, but printed card numbers contain them.
    remove_characters = import_module("stdnum.util").clean  # it also converts other dashes to -
    return FormatCheck(name, lambda text: module.validate(remove_characters(text, " -")))
