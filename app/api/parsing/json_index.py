"""Locate the members of a JSON array or object without parsing them.

The JSON libraries parse a whole document in one call that holds the GIL: simdjson needs more than
a second for 60 MB of one-digit numbers, and one NaN would fail all items of a batch. With this
index, each member goes to a library separately, and that library validates it.
"""

import numpy as np
from numpy.typing import NDArray

from ...runtime.kernels import inline_kernel, kernel, unsigned

_QUOTE, _BACKSLASH, _COMMA, _COLON, _OPEN_BRACE, _CLOSE_BRACE = b'"\\,:{}'
_WHITESPACE = tuple(b" \t\r\n")
_BRACE_BIT = 0x20  # setting it maps `[`, `\` and `]` to `{`, `|` and `}`
_BLOCK_BYTES = 64


@inline_kernel
def _is_delimiter(byte: int) -> bool:
    """Return true for a quote, backslash, bracket or brace, and harmlessly for `|`."""
    return bool((byte == _QUOTE) | (np.uint8((byte | _BRACE_BIT) - _OPEN_BRACE) <= 2))


@inline_kernel
def _find_delimiter(text: NDArray[np.uint8], offset: int) -> int:
    """Return the offset of the next delimiter, or `len(text)`. Blocks are tested with SIMD."""
    while offset + _BLOCK_BYTES <= len(text):
        matches = np.uint8(0)
        for index in range(_BLOCK_BYTES):
            matches = np.uint8(matches | _is_delimiter(text[unsigned(offset + index)]))
        if matches:
            break
        offset += _BLOCK_BYTES
    while offset < len(text) and not _is_delimiter(text[unsigned(offset)]):
        offset += 1
    return offset


@kernel
def index_members(text: NDArray[np.uint8], members: NDArray[np.int64]) -> tuple[int, int]:
    """Write (start, end, container count) of the first members of `text` to `members` [N, 3].

    The members of an object are its keys and values, alternating. Return the number of members, or
    -1 if `text` is not one well-delimited array or object, and the number of arrays and objects.
    """
    member_count = container_count = previous_count = depth = opening = start = offset = end = 0
    in_string = is_malformed = False
    while offset < len(text):
        byte, offset = int(text[offset]), offset + 1
        is_opening, is_closing = byte | _BRACE_BIT == _OPEN_BRACE, byte | _BRACE_BIT == _CLOSE_BRACE
        if in_string:
            in_string, end = byte != _QUOTE, offset
            offset += byte == _BACKSLASH
        elif depth == 1 and (is_closing or byte in (_COMMA, _COLON)):
            is_key = opening == _OPEN_BRACE and member_count % 2 == 0
            is_malformed |= is_closing and byte != opening + 2  # `[` + 2 is `]`, `{` + 2 is `}`
            if start:
                if member_count < len(members):
                    members[member_count] = start, end, container_count - previous_count
                member_count += 1
                is_malformed |= is_key != (byte == _COLON)
            else:
                is_malformed |= member_count > 0 or not is_closing
            start, previous_count, depth = 0, container_count, depth - is_closing
        elif byte not in _WHITESPACE:
            if depth > 0:
                start, end = start or offset - 1, offset
            else:
                is_malformed |= opening != 0 or not is_opening
                opening, previous_count = byte, 1
            in_string = byte == _QUOTE
            container_count += is_opening
            depth += int(is_opening) - int(is_closing)
        if in_string or depth > 1:
            offset = _find_delimiter(text, offset)
    return -1 if is_malformed or depth or not opening else member_count, container_count
