"""argparse helpers: flags generated from Pydantic fields, and numeric argument types."""

import argparse
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Literal, get_args, get_origin

from pydantic import BaseModel

# By field name, keyword arguments of `add_argument` that replace the generated ones.
type FlagOverrides = Mapping[str, Mapping[str, str]]

_MAX_NUMBER = 10_000_000


def add_field_flags(
    parser: argparse._ActionsContainer,
    model: type[BaseModel],
    names: Iterable[str],
    overrides: FlagOverrides | None = None,
) -> None:
    """Add a flag for each named field of `model`. Values stay strings, for `model` to validate.

    `overrides` holds another `help` or `metavar` for fields that a command interprets differently.
    """
    for name in names:
        field = model.model_fields[name]
        help_text = " ".join((field.description or "").split()).replace("%", "%%").replace("`", "")
        if field.default not in (None, [], "") and not isinstance(field.default, bool):
            help_text += f" Default: {field.default}."
        spec: dict[str, Any] = {"metavar": name.rpartition("_")[2].upper(), "action": "append"}
        if field.annotation in (bool, bool | None):
            spec = {"action": argparse.BooleanOptionalAction}
        elif get_origin(field.annotation) is Literal:
            spec["metavar"] = "|".join(get_args(field.annotation))
        spec |= {"help": help_text, **(overrides or {}).get(name, {})}
        parser.add_argument(format_flag(name), **spec)


def format_flag(field_name: str) -> str:
    return "--" + field_name.replace("_", "-")


def get_flag_pairs(arguments: argparse.Namespace, names: Iterable[str]) -> list[tuple[str, str]]:
    """Return (field name, value) for each provided flag, like the fields of an HTML form."""
    pairs = []
    for name in names:
        if (value := getattr(arguments, name)) is not None:
            pairs += [(name, text) for text in (value if isinstance(value, list) else [str(value)])]
    return pairs


def build_positive_parser[Number: (int, float)](
    convert: Callable[[str], Number],
) -> Callable[[str], Number]:
    """Return an argparse `type` that accepts a positive number up to `_MAX_NUMBER`."""

    def parse_number(text: str) -> Number:
        if not 0 < (value := convert(text)) <= _MAX_NUMBER:
            raise argparse.ArgumentTypeError(
                f"must be greater than 0 and at most {_MAX_NUMBER:,}, not {text:.40}"
            )
        return value

    parse_number.__name__ = "number"  # argparse prints "invalid number value"
    return parse_number


def build_number_list_spec[Number: (int, float)](
    convert: Callable[[str], Number],
) -> dict[str, Any]:
    """Return the `add_argument` keywords for positive numbers, repeated or comma-separated."""

    def parse_numbers(text: str) -> list[Number]:
        return list(map(build_positive_parser(convert), text.split(",")))

    parse_numbers.__name__ = "numbers"
    return {"type": parse_numbers, "action": "extend"}
