"""Parse JSON bodies in bounded steps, so that none holds the GIL for long or ignores cancellation.

simdjson parses matrices, orjson parses options and pybase64 decodes files. No Python object is
created for an element of a matrix.
"""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import orjson
import pybase64
import simdjson
from numpy.typing import NDArray

from ctc_core import Interrupt

from ...errors import MalformedInputError, RequestError, check_limit, quote_name
from ...service.options import check_option_size
from .json_index import index_members

_MAX_FIELDS = 100
_MAX_OPTION_BYTES = 16 << 20
_MAX_OPTION_CONTAINERS = 10_000
_MAX_WHOLE_MAP_BYTES, _MAP_CHUNK_ENTRIES = 256 << 10, 10_000
_MAX_MATRICES = 100_000
_MATRIX_CHUNK_BYTES = 256 << 10
_MAX_MATRIX_CHUNK_BYTES = 4 << 20  # reached only by megabytes of text without a comma
_BASE64_CHUNK_BYTES = 4 << 20

_PARSER = simdjson.Parser()  # threads can share it: it holds the GIL, and results own their memory

_BODY_PREFIX = re.compile(rb"(?:\xef\xbb\xbf)?[ \t\r\n]{0,9999}")  # Windows tools write a BOM
_OPENING_BRACKETS = re.compile(rb"(?:\[[ \t\r\n]{0,9999}){1,4}(\]?)")
_DATA_URL_PREFIX = re.compile(rb'data:[^,"]{0,200};base64,')
_COMMA = re.compile(rb",")
_NON_NUMBER = re.compile(rb"[\[,]\s*+([^\d\[-])")
_BIG_INTEGER = re.compile(rb"([\[,\s]-?\d{19,}+)(?![.eE])")


class JsonValue:
    """An unparsed JSON value: a view of the body, and the number of arrays and objects in it."""

    __slots__ = ("container_count", "first_byte", "text")

    def __init__(self, text: memoryview, container_count: int = 0) -> None:
        self.text, self.first_byte, self.container_count = text, bytes(text[:1]), container_count

    @property
    def is_string(self) -> bool:
        return self.first_byte == b'"'

    @property
    def is_array(self) -> bool:
        return self.first_byte == b"["

    def split_members(self, max_count: int) -> tuple[int, list[JsonValue]]:
        """Return the member count and the first `max_count` members. Keys count as members."""
        count, spans = self._index_members(max_count)
        return count, [
            JsonValue(self.text[start:end], container_count)
            for start, end, container_count in spans.tolist()
        ]

    def parse_option(self) -> Any:
        if len(self.text) > _MAX_OPTION_CONTAINERS:  # a shorter text cannot exceed either limit
            _check_option_limits(len(self.text), self.container_count)
        check_option_size(text := bytes(self.text))
        try:
            if self.first_byte == b"{" and len(text) > _MAX_WHOLE_MAP_BYTES:
                return self._parse_map(text)
            return orjson.loads(text)
        except ValueError:
            raise _build_parse_error(is_number=self.first_byte in b"-0123456789NI") from None

    def _index_members(self, max_count: int) -> tuple[int, NDArray[np.int64]]:
        spans = np.empty((min(max_count, len(self.text)), 3), np.int64)
        count, _ = index_members(np.frombuffer(self.text, np.uint8), spans)
        if count < 0:
            raise _build_parse_error(is_number=False)
        return count, spans[:count]

    def _parse_map(self, text: bytes) -> dict[str, Any]:
        """Parse a large object in chunks of entries. Raise `ValueError` if it is invalid."""
        _, spans = self._index_members(text.count(b",") + text.count(b":") + 1)
        entries, start = dict[str, Any](), 1
        for index in range(2 * _MAP_CHUNK_ENTRIES, len(spans), 2 * _MAP_CHUNK_ENTRIES):
            value_end, key_start = spans[index - 1, 1], spans[index, 0]
            if text[value_end:key_start].strip(b" \t\r\n") != b",":
                raise ValueError
            entries |= orjson.loads(b"{%b}" % text[start:value_end])
            start = key_start
        entries |= orjson.loads(b"{" + text[start:])
        return entries

    def parse_fields(
        self, description: str, deferred_names: tuple[str, ...], interrupt: Interrupt
    ) -> dict[str, Any]:
        """Parse an object's fields. Those in `deferred_names` remain a `JsonValue` unless null."""
        is_container = self.first_byte in (b"{", b"[")
        count, members = self.split_members(2 * _MAX_FIELDS) if is_container else (0, [])
        if self.first_byte != b"{" or count > len(members):
            raise RequestError(
                f"{description} must be a JSON object with at most {_MAX_FIELDS} fields.",
                "invalid_json",
            )
        fields: dict[str, Any] = {}
        for key, value in zip(members[::2], members[1::2], strict=True):
            interrupt.check()
            if not key.is_string:
                raise _build_parse_error(is_number=False)
            if (name := key.parse_option()) in fields:
                message = f"{description} repeats the field {quote_name(name)}."
                raise RequestError(message, "invalid_json")
            is_deferred = name in deferred_names and value.first_byte != b"n"
            fields[name] = value if is_deferred else value.parse_option()
        return fields

    def parse_matrix(self, interrupt: Interrupt) -> NDArray[np.float64]:
        """Parse nested arrays of shape [T, V] or [1, T, V] into a [T, V] matrix."""
        brackets = _OPENING_BRACKETS.match(self.text)
        rank = brackets[0].count(b"[") if brackets and not brackets[1] else 0
        matrix_count, matrices = self.split_members(1) if rank == 3 else (1, [self])
        if rank not in (2, 3) or matrix_count != 1:
            raise RequestError(
                "The matrix 'logits' must have shape [frames, classes] or [1, frames, classes], "
                "with at least one frame and one class.",
                "invalid_matrix",
            )
        return _parse_rows(matrices[0], interrupt)

    def parse_padded_batch(self, interrupt: Interrupt) -> NDArray[np.float64]:
        """Parse nested arrays of shape [N, T, V]."""
        count, members = self.split_members(_MAX_MATRICES) if self.is_array else (0, [])
        check_limit(_MAX_MATRICES, count, "matrices as nested lists", hint="Send a .npy file.")
        matrices = [member.parse_matrix(interrupt) for member in members]
        if len(shapes := sorted({matrix.shape for matrix in matrices})) != 1:
            raise RequestError(
                f"'logits' of a padded batch must be a list of matrices of one shape; got shapes "
                f"{shapes[:2]}. Send matrices of different shapes as 'items'.",
                "invalid_matrix",
            )
        return np.stack(matrices)

    def decode_base64(self, field_name: str, interrupt: Interrupt) -> bytes:
        """Decode a string that holds base64 or a base64 data: URL."""
        text = self.text[1:-1]
        if prefix := _DATA_URL_PREFIX.match(text):
            text = text[prefix.end() :]
        try:
            try:
                return pybase64.b64decode(text, validate=True)
            except ValueError:
                return pybase64.b64decode(_normalize_base64(text, interrupt), validate=True)
        except ValueError:
            raise MalformedInputError(
                f"'{field_name}' must be base64 or a data: URL; paths and links are not supported.",
                "invalid_base64",
            ) from None


def parse_body_fields(
    body: bytes, deferred_names: tuple[str, ...], interrupt: Interrupt
) -> dict[str, Any]:
    """Parse the top-level object of a request body; see `JsonValue.parse_fields`."""
    prefix = _BODY_PREFIX.match(body)
    value = JsonValue(memoryview(body)[prefix.end() if prefix else 0 :])
    if value.first_byte not in (b"{", b"["):
        value.parse_option()  # invalid JSON is a 400, and a valid scalar a 422
    return value.parse_fields("The body", deferred_names, interrupt)


def check_option_text(text: bytes) -> None:
    """Apply the limits of a JSON option to a form field, which may be parsed as JSON later."""
    container_count = 0
    if _MAX_OPTION_CONTAINERS < len(text) <= _MAX_OPTION_BYTES:
        _, container_count = index_members(np.frombuffer(text, np.uint8), np.empty((0, 3), "i8"))
    _check_option_limits(len(text), container_count)


def _check_option_limits(byte_count: int, container_count: int) -> None:
    """Bound an option, as parsing it is uninterruptible and garbage collections visit its lists."""
    check_limit(_MAX_OPTION_BYTES, byte_count, "bytes in one option")
    check_limit(_MAX_OPTION_CONTAINERS, container_count, "lists and objects in one option")


def _parse_rows(matrix: JsonValue, interrupt: Interrupt) -> NDArray[np.float64]:
    values, row_count, column_count, partial_length = bytearray(), 0, 0, 0
    for chunk, ends_mid_row in _split_rows(matrix.text):
        interrupt.check()
        try:
            rows: Any = _parse_numbers(chunk)
            values += rows.as_buffer(of_type="d")
            lengths = list(map(len, rows))
        except TypeError:
            raise _build_element_error() from None
        if not lengths or (partial_length and not lengths[0]) or (ends_mid_row and not lengths[-1]):
            raise _build_element_error()  # a stray comma at the edge of the chunk
        lengths[0] += partial_length
        partial_length = lengths.pop() if ends_mid_row else 0
        if lengths and not row_count:
            column_count = lengths[0]
        if lengths.count(column_count) != len(lengths):
            index, length = next(row for row in enumerate(lengths) if row[1] != column_count)
            message = f"Row {row_count + index} has {length} values, but row 0 has {column_count}."
            raise RequestError(message, "invalid_matrix")
        row_count += len(lengths)
    if matrix.container_count != row_count + 1:  # `as_buffer` flattens arrays inside a row
        raise _build_element_error()
    return np.frombuffer(values).reshape(row_count, column_count)


def _split_rows(text: memoryview) -> Iterator[tuple[bytes | memoryview, bool]]:
    """Split an array of rows at commas, and add the brackets that make each chunk such an array.

    Yield (chunk, whether its last row continues in the next chunk).
    """
    start, opening = 0, b""
    while comma := _COMMA.search(text, start + _MATRIX_CHUNK_BYTES):
        chunk = b"".join([opening, text[start : comma.start()]]).rstrip(b" \t\r\n")
        ends_mid_row = not chunk.endswith(b"]")
        yield chunk + (b"]]" if ends_mid_row else b"]"), ends_mid_row
        start, opening = comma.end(), b"[[" if ends_mid_row else b"["
    yield opening + text[start:] if opening else text, False


def _parse_numbers(chunk: bytes | memoryview) -> Any:
    """Parse a chunk into a lazy `simdjson.Array`."""
    check_limit(_MAX_MATRIX_CHUNK_BYTES, len(chunk), "bytes in a matrix without a comma")
    try:
        return _PARSER.parse(chunk)
    except ValueError as error:
        reason = str(error)
    # JavaScript writes -1e20 without an exponent, and simdjson rejects integers beyond 64 bits.
    if "BIGINT" in reason and (widened := _BIG_INTEGER.sub(rb"\1.0", chunk)) != chunk:
        return _parse_numbers(widened)
    non_number = _NON_NUMBER.search(chunk)
    if "DEPTH" in reason or (non_number and non_number[1] not in b"NI+."):  # NaN, Infinity, +1, .5
        raise _build_element_error()
    raise _build_parse_error(is_number=bool(non_number) or "NUMBER" in reason)


def _normalize_base64(text: memoryview, interrupt: Interrupt) -> bytes:
    """Resolve JSON escapes such as PHP's `\\/`, remove line breaks and add missing padding."""
    chunks, start = [], 0
    while start < len(text):
        interrupt.check()
        chunk = bytes(text[start : start + _BASE64_CHUNK_BYTES])
        if start + len(chunk) < len(text) and (last_escape := chunk.rfind(b"\\", -6)) > 0:
            chunk = chunk[:last_escape]
        start += len(chunk)
        chunks.append(orjson.loads(b'"%b"' % chunk).encode().translate(None, b"\r\n"))
    return b"".join([*chunks, b"=" * (-sum(map(len, chunks)) % 4)])


def _build_element_error() -> RequestError:
    return RequestError("The rows of 'logits' must be lists of only numbers.", "invalid_matrix")


def _build_parse_error(*, is_number: bool) -> RequestError:
    if is_number:
        return RequestError(
            "The body contains NaN, Infinity or a malformed number. Send -inf in a .npy file.",
            "invalid_number",
        )
    return MalformedInputError("The body is not valid UTF-8 JSON.", "invalid_json")
