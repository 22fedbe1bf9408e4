"""JSON serialization of results.

orjson holds the GIL for a whole call, so long lists are serialized in chunks. Other threads run
between the chunks, and the request can be cancelled there.
"""

from collections.abc import Iterator
from dataclasses import is_dataclass
from types import NoneType
from typing import Any

import numpy as np
import orjson

from ctc_core.interrupt import iter_interruptible
from ctc_core.results import Reading

_CHUNK_ITEMS = 20_000  # list items, or ten times as many array elements


def serialize_json(value: Any) -> bytes:
    """Return `value` as UTF-8 JSON. Of a dataclass, only the assigned fields are written."""
    if _is_short_reading(value):
        return _serialize_in_one_call(value)
    return b"".join(_iter_chunks(value))  # the only full copy, which `join` makes without the GIL


def _is_short_reading(value: Any) -> bool:
    """Detect the common response, whose size estimate would cost as much as its serialization."""
    if type(value) is not Reading or value.label or value.candidates or value.found:
        return False
    best = value.hypotheses[0] if len(value.hypotheses) == 1 else None
    return best is not None and len(best.path or best.token_ids) < _CHUNK_ITEMS // 4


def _serialize_in_one_call(value: Any) -> bytes:
    return orjson.dumps(value, np.ascontiguousarray, orjson.OPT_SERIALIZE_NUMPY)


def _estimate_item_count(value: Any) -> int:
    """Estimate the number of nested items, assuming that a list's items are like its first."""
    if isinstance(value, list):
        return len(value) and len(value) * _estimate_item_count(value[0])
    if isinstance(value, np.ndarray):
        return value.size // 10
    item_count = 1
    for field in getattr(value, "__dict__", {}).values():
        if type(field) not in (str, float, int, bool, NoneType):
            item_count += _estimate_item_count(field)
    return item_count


def _iter_chunks(value: Any) -> Iterator[bytes]:
    if (item_count := _estimate_item_count(value)) <= _CHUNK_ITEMS:
        yield _serialize_in_one_call(value)
    elif is_dataclass(value):
        for index, (name, field) in enumerate(vars(value).items()):
            yield b'%b"%b":' % (b"," if index else b"{", name.encode())
            yield from _iter_chunks(field)
        yield b"}"
    else:
        chunk_length = len(value) * _CHUNK_ITEMS // item_count
        for start in iter_interruptible(range(0, len(value), chunk_length or 1), interval=1):
            yield b"," if start else b"["
            if chunk_length:
                yield _serialize_in_one_call(value[start : start + chunk_length])[1:-1]
            else:  # a single item exceeds the chunk size
                yield from _iter_chunks(value[start])
        yield b"]"
