"""Joining lines into one text, with hyphenation undone."""

import re
from collections.abc import Iterable
from functools import cached_property

_HYPHENS = "-‐"
_SOFT_HYPHEN = "\u00ad"
_WORD = re.compile(r"[^\W\d_]+(?:-[^\W\d_]+)*")
_UNSPACED_SCRIPT = re.compile("[\u0e00-\u0eff\u2e80-\u9fff\uf900-\ufaff\uff00-\uff9f]")
_CONJUNCTIONS = frozenset(("and", "or", "und", "oder"))  # as in "pre- and post-war"
_HYPHENATED_PREFIXES = frozenset(("self", "well", "non", "half", "cross", "high", "low", "long"))


class LineJoiner:
    """The page's other words decide whether a hyphen at a line's end belongs to its word."""

    def __init__(self, page_text: str) -> None:
        self._page_text = page_text

    @cached_property
    def _vocabulary(self) -> frozenset[str]:
        return frozenset(_WORD.findall(self._page_text.lower()))

    def join_lines(self, lines: Iterable[str]) -> str:
        parts: list[str] = []
        for line in lines:
            if parts:
                parts[-1] = self._end_line(parts[-1], line)
            parts.append(line)
        return "".join(parts)

    def _end_line(self, line: str, next_line: str) -> str:
        """Return `line` as it precedes `next_line`: with a space, without one, or dehyphenated."""
        head, tail = line.rpartition(" ")[2], next_line.partition(" ")[0]
        if head.endswith(_SOFT_HYPHEN):
            return line[:-1]
        if _UNSPACED_SCRIPT.match(line[-1]) and _UNSPACED_SCRIPT.match(tail):
            return line
        if len(head) > 1 and head[-1] in _HYPHENS and tail not in _CONJUNCTIONS:
            return line[:-1] if self._is_hyphenation(head[:-1], tail) else line
        is_open = line[-1] in "–—" or (line[-1] == "/" and "://" in head)
        return line if is_open and len(head) > 1 else f"{line} "

    def _is_hyphenation(self, head: str, tail: str) -> bool:
        first, second = _WORD.match(head[::-1]), _WORD.match(tail)
        if not first or not second or "://" in head:
            return False
        start, end = first[0][::-1], second[0]
        if (start + end).lower() in self._vocabulary:
            return True
        if f"{start}-{end}".lower() in self._vocabulary or "-" in start + end:
            return False
        is_same_case = start.isupper() == end.isupper() and not end.istitle()
        return is_same_case and len(start) > 1 and start.lower() not in _HYPHENATED_PREFIXES
