"""The adapter to CPython's private modules `re._parser` and `re._compiler`.

No other module imports them, or depends on the format of their parse tree.
"""

import re
import warnings
from collections.abc import Callable
from re import _compiler, _parser  # type: ignore[attr-defined]
from typing import Any, NamedTuple

type Element = Alternation | Group | Repeat | Leaf | Unsupported

_MAX_RANGE_SIZE = 65_536  # `re` enumerates only the Basic Multilingual Plane
_UNSUPPORTED_FEATURES = {
    "ASSERT": "look-around",
    "ASSERT_NOT": "look-around",
    "FAILURE": "look-around",
    "GROUPREF": "back-references",
    "GROUPREF_EXISTS": "conditional back-references",
    "ATOMIC_GROUP": "atomic groups",
    "POSSESSIVE_REPEAT": "possessive quantifiers",
}


class Alternation(NamedTuple):
    branches: list[list[Element]]


class Group(NamedTuple):
    """A parenthesized expression. `number` is None if it does not capture."""

    number: int | None
    body: list[Element]


class Repeat(NamedTuple):
    """A quantified expression. `max_count` is None if it is unbounded."""

    min_count: int
    max_count: int | None
    is_lazy: bool
    body: list[Element]


class Leaf(NamedTuple):
    """A set of characters, or an anchor.

    Leaves with the same `key` are equivalent. `compile` returns a pattern for the leaf alone, with
    the flags that apply to it. Its cost grows with `range_size`, the total size of the character
    ranges, which `re` compiles one character at a time.
    """

    key: str
    is_anchor: bool
    range_size: int
    compile: Callable[[], re.Pattern[str]]


class Unsupported(NamedTuple):
    """A construct that the automaton cannot represent. `feature` names it for an error message."""

    feature: str


def parse_regex(source: str) -> tuple[list[Element], dict[str, int]]:
    """Parse `source` with `re.ASCII`. Return its elements, and the number of each named group.

    Invalid syntax raises what `re.compile` raises.
    """
    with warnings.catch_warnings(action="ignore"):
        tree = _parser.parse(source, re.ASCII)
    return _convert_sequence(tree, tree.state.flags), tree.state.groupdict


def _convert_sequence(items: Any, flags: int) -> list[Element]:
    return [_convert_item(item, flags) for item in items]


def _convert_item(item: Any, flags: int) -> Element:
    opcode, argument = str(item[0]), item[1]
    if opcode in _UNSUPPORTED_FEATURES:
        return Unsupported(_UNSUPPORTED_FEATURES[opcode])
    if opcode == "BRANCH":
        return Alternation([_convert_sequence(branch, flags) for branch in argument[1]])
    if opcode == "SUBPATTERN":
        number, added_flags, removed_flags, body = argument
        group_flags = _compiler._combine_flags(flags, added_flags, removed_flags)
        return Group(number, _convert_sequence(body, group_flags))
    if opcode in ("MAX_REPEAT", "MIN_REPEAT"):
        min_count, max_count, body = argument
        max_count = None if max_count == _parser.MAXREPEAT else max_count
        return Repeat(min_count, max_count, opcode == "MIN_REPEAT", _convert_sequence(body, flags))
    members = argument if opcode == "IN" else ()
    ranges = (bounds for kind, bounds in members if str(kind) == "RANGE")
    return Leaf(
        key=repr((item, flags)),
        is_anchor=opcode == "AT",
        range_size=sum(min(high - low, _MAX_RANGE_SIZE) for low, high in ranges),
        compile=lambda: _compiler.compile(_parser.SubPattern(_parser.State(), [item]), flags),
    )
