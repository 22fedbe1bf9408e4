"""Types and constants that all layers share. This module imports neither NumPy nor Numba."""

from collections.abc import Iterable
from typing import Literal, Self

from ctc_core.errors import AlphabetError

Kind = Literal["logits", "log_probs", "probs"]
Decoder = Literal["greedy", "beam", "prefix_beam", "exact"]

NO_DELIMITER = -1  # the delimiter column of an alphabet without a word delimiter token


class TokenIds(list[int]):
    """Token ids tagged with their blank column, to detect an alphabet and matrix that disagree."""

    __slots__ = ("blank",)

    blank: int

    @classmethod
    def from_iterable(cls, ids: Iterable[int], blank: int) -> Self:
        result = cls(ids)
        result.blank = blank
        return result

    @staticmethod
    def check_blank(ids: object, blank: int) -> None:
        """Raise `AlphabetError` if `ids` is tagged with a column other than `blank`."""
        if isinstance(ids, TokenIds) and ids.blank != blank:
            raise AlphabetError(
                "The alphabet and the matrix disagree on the blank: the token ids have "
                f"blank={ids.blank}, expected blank={blank}. Pass blank=alphabet.blank to "
                "Emissions."
            )
