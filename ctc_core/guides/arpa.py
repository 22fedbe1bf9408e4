"""A parser for ARPA n-gram files."""

import gzip
import math
import re
import zlib
from array import array
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from ctc_core.errors import GuideError

# IRSTLM's formats may parse as ARPA, but their scores have different semantics.
_IRSTLM_HEADERS = ("iARPA", "qARPA", "blmt", "Qblmt")
_SECTION = re.compile(r"\\(\d{1,3})-grams:")
_COUNT = re.compile(r"ngram\s+(\d{1,3})\s*=\s*(\d{1,18})")
_FIELD = re.compile(r"[^ \t\r\n]+")  # not str.split: U+00A0 and U+3000 can be words


def _reject_binary_format(header: bytes) -> None:
    if header.startswith(b"mmap lm http://kheafield.com/code"):
        raise GuideError("The file is a KenLM binary; use the ARPA file from which it was built.")
    if header.decode("latin-1").startswith(_IRSTLM_HEADERS):
        raise _build_irstlm_error()


def _build_irstlm_error() -> GuideError:
    return GuideError("The file is in IRSTLM's own format; convert it with compile-lm --text=yes.")


class ArpaModel:
    """The n-grams of an ARPA file, in file order.

    `words` maps each word to its id, and `symbols` concatenates the word ids of all n-grams.
    `orders`, `scores` (log10 probabilities) and `backoffs` (log10 weights) have one item per
    n-gram.
    """

    def __init__(self, lines: Iterable[str]) -> None:
        self.words: dict[str, int] = {}
        self.symbols, self.orders = array("i"), array("i")
        self.scores, self.backoffs = array("f"), array("f")
        declared_counts, order = Counter[int](), 0
        for line_number, line in enumerate(lines, 1):
            fields = _FIELD.findall(line)
            if not fields:
                continue
            if not order and fields[0].startswith(_IRSTLM_HEADERS):
                raise _build_irstlm_error()
            if section := _SECTION.fullmatch(fields[0]):
                order = int(section[1])
            elif fields[0] == "\\end\\":
                break
            elif order:
                self._add_ngram(fields, order, line_number)
            elif count := _COUNT.match(line.strip()):
                declared_counts[int(count[1])] = int(count[2])
        actual_counts = Counter(self.orders)
        if not actual_counts:
            raise GuideError("The file has no \\1-grams: section, so it is not an ARPA model.")
        for order in sorted(declared_counts | actual_counts):
            if declared_counts[order] != actual_counts[order]:
                raise GuideError(
                    f"The ARPA header declares {declared_counts[order]} {order}-grams, but the "
                    f"file contains {actual_counts[order]}; it may be truncated."
                )

    @classmethod
    def read(cls, path: Path) -> "ArpaModel":
        """Read a plain file, or a gzipped one whose name ends in `.gz`."""
        opener = gzip.open if path.suffix.lower() == ".gz" else open
        try:
            with opener(path, "rb") as file:
                _reject_binary_format(file.read(64))
            with opener(path, "rt", encoding="utf-8-sig") as lines:
                return cls(lines)
        except (UnicodeDecodeError, gzip.BadGzipFile, EOFError, zlib.error):
            raise GuideError(
                f"{path} is neither UTF-8 ARPA text nor a complete gzip of it with the suffix .gz."
            ) from None

    def _add_ngram(self, fields: list[str], order: int, line_number: int) -> None:
        try:
            score, backoff = float(fields[0]), float(fields[-1]) if len(fields) > order + 1 else 0.0
        except ValueError:
            score = backoff = math.nan
        if not (score <= 1e-4 and backoff < 1e4 and order < len(fields) <= order + 2):
            raise GuideError(
                f"Line {line_number} of the ARPA file is malformed; expected a log10 probability, "
                f"{order} words and an optional back-off weight."
            )
        if order == 1:
            self.words.setdefault(fields[1], len(self.words))
        try:
            self.symbols.extend([self.words[word] for word in fields[1 : order + 1]])
        except KeyError:
            raise GuideError(
                f"Line {line_number} of the ARPA file has a word with no 1-gram."
            ) from None
        self.orders.append(order)
        self.scores.append(max(score, -99.0))
        self.backoffs.append(max(backoff, -99.0))
