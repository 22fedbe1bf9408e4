"""Removal of leading, trailing and repeated word markers, which add nothing to a text.

A *delimiter* is a marker that is a token by itself, such as wav2vec2's `|`.
"""

import re
from collections.abc import Sequence

from ctc_core.types import NO_DELIMITER, TokenIds

_SPACE_RUN = re.compile("  +")


def collapse_space_runs(text: str) -> str:
    return _SPACE_RUN.sub(" ", text) if "  " in text else text


def normalize_spaces(text: str) -> str:
    """Remove the outer spaces of `text`, and collapse each inner run to one space."""
    return collapse_space_runs(text.strip(" "))


def find_kept_indices[Item](items: Sequence[Item], separator: Item) -> list[int]:
    """Return the indices of `items` without leading, trailing and repeated separators."""
    indices = [
        index
        for index, item in enumerate(items)
        if item != separator or (index and items[index - 1] != separator)
    ]
    return indices[:-1] if indices and items[indices[-1]] == separator else indices


def normalize_label(token_ids: list[int], blank: int, delimiter: int) -> TokenIds:
    """Remove leading, trailing and repeated occurrences of `delimiter` from `token_ids`."""
    if delimiter != NO_DELIMITER:
        token_ids = [token_ids[index] for index in find_kept_indices(token_ids, delimiter)]
    return TokenIds.from_iterable(token_ids, blank)
