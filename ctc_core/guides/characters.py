"""The kernels' representation of text: code points with their character classes."""

from collections.abc import Sequence

import numpy as np

from ctc_core._kernels.frames import Ints, Records
from ctc_core.guides.automaton import to_code_points
from ctc_core.interrupt import iter_interruptible
from ctc_core.text.unicode import continues_word, is_alphanumeric, is_letter

# `joins` is the result of `continues_word`.
CHARACTER = np.dtype(
    [("code", "i4"), ("letter", "?"), ("joins", "?"), ("space", "?"), ("alphanumeric", "?")]
)


def build_character_table(texts: Sequence[str]) -> tuple[Records, Ints]:
    """Return the CHARACTER records of all `texts`, and the len(texts) + 1 offsets into them."""
    codes, lengths = to_code_points(texts)
    return classify_code_points(codes), np.concatenate(([0], lengths.cumsum())).astype(np.int32)


def classify_code_points(codes: Ints) -> Records:
    """Return one CHARACTER record for each item of `codes`."""
    distinct = np.flatnonzero(np.bincount(codes))
    properties = [
        (ord(c), is_letter(c), continues_word(c), c.isspace(), is_alphanumeric(c))
        for c in map(chr, iter_interruptible(distinct))
    ]
    return np.array(properties, CHARACTER)[distinct.searchsorted(codes)]
