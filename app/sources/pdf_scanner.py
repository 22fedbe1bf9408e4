"""Searches in the bytes of a PDF file, such as an estimate of its page count for admission control.

This module parses nothing, so it is safe to run in the server process.
"""

import re
import zlib
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

from ctc_core.interrupt import iter_interruptible

_ENTRY = re.compile(
    rb"/(?:Type\s{0,4}/(?P<type>Page|ObjStm)|Count\s{1,4}(?P<count>\d{1,9})|UserUnit|Encrypt)\b"
)
_STREAM_START = re.compile(rb"stream\r?\n")
_MAX_ENTRY_BYTES = 32
_MAX_DICTIONARY_BYTES = 256  # from an object stream's type to its data
_CHUNK_BYTES = 1 << 18  # bounds the time for which one search holds the GIL
_MAX_ENTRIES, _MAX_STREAM_BYTES, _MAX_INFLATED_BYTES = 5000, 1 << 17, 8 << 20


def estimate_page_count(data: bytes) -> int:
    """Return the lesser of two upper bounds, or 1 if the page tree is encrypted or missing.

    Page objects include orphaned ones, and the largest /Count may be that of the outline.
    """
    entries = list(islice(_find_all_entries(data), _MAX_ENTRIES))
    page_object_count = sum(entry["type"] == b"Page" for entry in entries)
    max_count = max((int(entry["count"] or 0) for entry in entries), default=0)
    return min(page_object_count, max_count) or 1


def may_have_user_unit(data: bytes) -> bool:
    """Return whether a page may have /UserUnit. An encrypted object stream can hide that key."""
    return any(entry[0] in (b"/UserUnit", b"/Encrypt") for entry in _find_all_entries(data))


def _find_all_entries(data: bytes) -> Iterator[re.Match[bytes]]:
    """Yield the matches at the top level and in Flate-compressed object streams."""
    remaining_bytes = _MAX_INFLATED_BYTES
    for entry in _find_entries(data):
        yield entry
        if entry["type"] == b"ObjStm" and remaining_bytes:
            objects = _inflate_stream(data, entry.end(), remaining_bytes)
            remaining_bytes -= len(objects)
            yield from _find_entries(objects)


def _find_entries(data: bytes) -> Iterator[re.Match[bytes]]:
    for start in iter_interruptible(range(0, len(data), _CHUNK_BYTES), interval=1):
        end = start + _CHUNK_BYTES
        entries = _ENTRY.finditer(data, start, end + _MAX_ENTRY_BYTES)
        yield from (entry for entry in entries if entry.start() < end)


def _inflate_stream(data: bytes, offset: int, max_bytes: int) -> bytes:
    """Return the start of the stream that follows `offset`, or b"" if it is not Flate data."""
    if keyword := _STREAM_START.search(data, offset, offset + _MAX_DICTIONARY_BYTES):
        with suppress(zlib.error):
            compressed = data[keyword.end() : keyword.end() + _MAX_STREAM_BYTES]
            return zlib.decompressobj().decompress(compressed, max_bytes)
    return b""
