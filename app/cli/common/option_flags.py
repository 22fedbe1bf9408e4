"""The request options as command-line flags."""

import argparse
from collections.abc import Collection
from pathlib import Path
from typing import Any

import ctc_core as ctc
from ctc_core.options import GUIDE_OPTIONS, MATCH_OPTIONS, MERGE_OPTIONS

from ...errors import StartupError
from ...service.options import DECODE, IMAGE_OPTIONS, MATRIX_OPTIONS, Options, parse_option_pairs
from ...settings import Settings
from .flags import FlagOverrides, add_field_flags, get_flag_pairs
from .input_files import DOCUMENT_OPTIONS

_WORD_LIST_HELP = "a file with one entry per line. A JSON array or repeated flags list the entries."
_ALPHABET_FILE_HELP = (
    "The alphabet, from a vocab.json, a SentencePiece .vocab, a tokens.txt, or one token per line."
)
_PASSWORD_FILE_HELP = (
    "The password, from the first line of a file or a pipe such as /dev/stdin. Unlike --password, "
    "it does not appear in the process list."
)
# Without a server, these options take a source or a file instead of the name of a loaded resource.
LOCAL_FLAG_OVERRIDES = {
    "model": {
        "metavar": "SOURCE",
        "help": "The recognizer, as for `ctcd serve`. For a matrix, it provides the alphabet and "
        "the blank. Default for images: ppocrv6-small if it is available, else builtin.",
    },
    "layout": {"metavar": "auto|line|page"},
    "text_layer": {"metavar": "auto|ignore"},
    "lexicon": {"metavar": "FILE", "help": f"The whole text is one entry of {_WORD_LIST_HELP}"},
    "dictionary": {"metavar": "FILE", "help": f"Each word is an entry of {_WORD_LIST_HELP}"},
    "lm": {"metavar": "FILE", "help": "An ARPA language model, plain or .gz."},
}
_OPTION_GROUPS = {
    "decoding": [
        name
        for name in DECODE.option_names
        if name not in (*GUIDE_OPTIONS, *MATCH_OPTIONS, *MERGE_OPTIONS, *MATRIX_OPTIONS)
    ],
    "guides, for prefix_beam": (*GUIDE_OPTIONS, *MATCH_OPTIONS),
    "merges": MERGE_OPTIONS,
    "images and documents": (*IMAGE_OPTIONS, *DOCUMENT_OPTIONS),
    "matrices": MATRIX_OPTIONS,
}


def add_option_flags(
    parser: argparse.ArgumentParser, overrides: FlagOverrides, excluded: Collection[str] = ()
) -> None:
    """Add `--json`, the `-file` flags and a flag for each request option not in `excluded`."""
    parser.add_argument("--json", action="store_true", help="Print the full results as JSON.")
    parser.set_defaults(**dict.fromkeys(excluded))
    for title, names in _OPTION_GROUPS.items():
        included = [name for name in names if name not in excluded]
        add_field_flags(group := parser.add_argument_group(title), Options, included, overrides)
        if "alphabet" in included:
            group.add_argument("--alphabet-file", metavar="FILE", help=_ALPHABET_FILE_HELP)
        if "password" in included:
            group.add_argument("--password-file", metavar="FILE", help=_PASSWORD_FILE_HELP)


def add_detector_flag(parser: argparse.ArgumentParser) -> None:
    add_field_flags(parser, Settings, ["detector"], {"detector": {"metavar": "SOURCE"}})


def collect_option_fields(
    arguments: argparse.Namespace, excluded: Collection[str] = ()
) -> dict[str, Any]:
    """Return the provided options by name, unvalidated, with the `-file` flags loaded."""
    names = [name for group in _OPTION_GROUPS.values() for name in group if name not in excluded]
    fields = parse_option_pairs(get_flag_pairs(arguments, names))
    for name, read_value in (("alphabet", _read_alphabet), ("password", _read_password)):
        if (path := getattr(arguments, f"{name}_file")) is not None:
            if name in fields:
                raise StartupError(f"--{name} conflicts with --{name}-file; use only one.")
            fields[name] = read_value(path)
    return fields


def _read_alphabet(path: str) -> object:
    try:
        return ctc.read_vocabulary(path)
    except ctc.AlphabetError as error:
        raise StartupError(str(error)) from None


def _read_password(path: str) -> str:
    try:
        with Path(path).open(encoding="utf-8-sig") as file:
            return file.readline().removesuffix("\n")
    except OSError as error:
        raise StartupError(f"Cannot read --password-file {path}: {error.strerror}.") from None
    except UnicodeError:
        raise StartupError(f"--password-file {path} is not UTF-8 text.") from None
