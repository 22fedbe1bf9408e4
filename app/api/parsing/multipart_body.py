"""Parse multipart/form-data bodies (RFC 7578) in memory."""

import io
import re
from typing import NamedTuple

from multipart import MultipartError, MultipartSegment, PushMultipartParser

from ctc_core import Interrupt

from ...errors import MalformedInputError, check_limit

_MAX_PARTS = 20_000
_MAX_HEADER_BYTES, _MAX_TOTAL_HEADER_BYTES = 8192, 4 << 20
_CHUNK_BYTES = 1 << 20  # the parser holds the GIL while it searches a chunk
# `multipart.parse_options_header` truncates unquoted boundaries such as `----=_Part_0`.
_BOUNDARY = re.compile(rb';\s*boundary=(?:"([^"]{1,200})"|([^;\s]{1,200}))', re.IGNORECASE)


class Part(NamedTuple):
    name: str
    filename: str | None
    content: bytes


def parse_parts(body: bytes, content_type: bytes, interrupt: Interrupt) -> list[Part]:
    boundary, parts = _BOUNDARY.search(content_type), list[Part]()
    header_bytes = 0
    try:
        # Latin-1 accepts any header bytes, so a file name that is not UTF-8 is not an error.
        parser = PushMultipartParser(
            boundary[1] or boundary[2] if boundary else b"",
            max_header_size=_MAX_HEADER_BYTES,
            header_charset="latin-1",
        )
        for event in parser.parse_blocking(io.BytesIO(body).read, _CHUNK_BYTES):
            interrupt.check()
            if isinstance(event, MultipartSegment):
                check_limit(
                    _MAX_PARTS, len(parts) + 1, "parts in the form", hint="Send lists as JSON."
                )
                header_bytes += sum(len(value) for _, value in event.headerlist)
                check_limit(_MAX_TOTAL_HEADER_BYTES, header_bytes, "bytes in the parts' headers")
                (name, filename), content = _parse_part_headers(event), io.BytesIO()
            elif event:
                content.write(event)
            else:
                parts.append(Part(name, filename, content.getvalue()))
    except MultipartError as error:
        message = f"The multipart body is invalid: {error.args[0]}."
        raise MalformedInputError(message, "invalid_multipart") from None
    return parts


def _parse_part_headers(segment: MultipartSegment) -> tuple[str, str | None]:
    """Return the field name and the file name of a part."""
    if not segment.name:
        raise MultipartError("Content-Disposition has no name")
    if segment.header("Content-Transfer-Encoding", "").lower().startswith(("base64", "quoted")):
        raise MultipartError("Content-Transfer-Encoding is not supported")
    return _decode_utf8(segment.name), segment.filename and _decode_utf8(segment.filename)


def _decode_utf8(latin1_text: str) -> str:
    return latin1_text.encode("latin-1").decode(errors="replace")
