"""Encode results as response headers and bodies."""

import io
from collections.abc import Container, Sequence
from contextlib import closing, suppress
from functools import singledispatch
from typing import Any

import mimeparse
import numpy as np

import ctc_core as ctc

from ..document.results import Page, PageImage
from ..errors import check_limit
from ..exporters.json_output import serialize_json
from ..exporters.registry import FORMATS_BY_MEDIA_TYPE
from ..exporters.writer import SourceFile
from ..runtime.context import RequestContext
from ..service.options import DOCUMENT, Options
from ..service.service import Service
from ..sources import npy
from .error_responses import Headers

type EncodedResponse = tuple[Headers, bytes]

LOSS_HEADER, PAGE_COUNT_HEADER = b"x-ctc-loss", b"x-page-count"
_NPY_CONTENT_TYPE = b"content-type", npy.MEDIA_TYPE.encode()
_MAX_ACCEPT_BYTES = 2048  # mimeparse takes quadratic time on unbalanced quotes


def select_media_type(accept: bytes, media_types: Container[str]) -> str | None:
    """Return the one of `media_types` to which an Accept header gives the highest nonzero quality.

    Wildcards select nothing, and the header's first entry wins a tie.
    """
    selected, max_quality = None, 0.0
    for media_range in accept[:_MAX_ACCEPT_BYTES].decode("latin-1").lower().split(","):
        with suppress(mimeparse.MimeTypeParseException):
            main_type, subtype, parameters = mimeparse.parse_media_range(media_range)
            media_type, quality = f"{main_type}/{subtype}", float(parameters["q"])
            if media_type in media_types and quality > max_quality:
                selected, max_quality = media_type, quality
    return selected


def build_json_response(body: bytes) -> EncodedResponse:
    return [(b"content-type", b"application/json")], body


def serialize_result(result: object, max_bytes: int) -> bytes:
    """Serialize `result` as JSON. Reject a gradient whose text would exceed `max_bytes`."""
    if isinstance(result, ctc.LabelScore) and result.gradient is not None:
        text_bytes = 3 * result.gradient.nbytes  # digits, sign, exponent and comma
        hint = f"Send 'Accept: {npy.MEDIA_TYPE}' to /v1/loss."
        check_limit(
            max_bytes, text_bytes, "bytes in the JSON gradient", "max_reply_bytes", hint=hint
        )
    return serialize_json(result)


@singledispatch
def encode_result(result: object, accept: bytes, max_bytes: int) -> EncodedResponse:
    """Encode `result` as JSON, unless its type has another format that `accept` selects."""
    return build_json_response(serialize_result(result, max_bytes))


@encode_result.register(np.ndarray)
def _encode_matrix(matrix: Any, accept: bytes, max_bytes: int) -> EncodedResponse:
    return [_NPY_CONTENT_TYPE], npy.serialize_array(matrix)


@encode_result.register
def _encode_label_score(score: ctc.LabelScore, accept: bytes, max_bytes: int) -> EncodedResponse:
    if score.gradient is None or not select_media_type(accept, [npy.MEDIA_TYPE]):
        return build_json_response(serialize_result(score, max_bytes))
    headers = [_NPY_CONTENT_TYPE, (LOSS_HEADER, repr(score.loss).encode())]
    return headers, npy.serialize_array(score.gradient)


@encode_result.register
def _encode_page_image(page: PageImage, accept: bytes, max_bytes: int) -> EncodedResponse:
    return [(b"content-type", b"image/png"), (PAGE_COUNT_HEADER, b"%d" % page.page_count)], page.png


def export_document(
    service: Service, data: Any, options: Options, context: RequestContext, accept: bytes
) -> EncodedResponse:
    """Read the file `data`, and encode it in the format that `accept` selects, or else as JSON."""
    media_type = select_media_type(accept, FORMATS_BY_MEDIA_TYPE) or "application/json"
    output_format = FORMATS_BY_MEDIA_TYPE[media_type]
    headers = [(b"content-type", output_format.format_content_type(media_type).encode())]
    if serialize := output_format.serialize_document:
        return headers, serialize(service.run(DOCUMENT, data, options, context))
    max_pixels, max_bytes = service.settings.max_pixels, service.settings.max_reply_bytes
    source = SourceFile("", data, context, max_pixels, options.password, options.region, max_bytes)
    with (
        closing(service.iter_pages(data, options, context)) as results,
        output_format.writer_class(body := _ResponseBody()) as writer,
    ):
        writer.write_document(source, (page for page, _ in results if isinstance(page, Page)))
    return headers, body.getvalue()


class _ResponseBody(io.BytesIO):
    """The exporters' `OutputStream` for a response."""

    def write_text(self, text: str) -> None:
        self.write(text.encode())

    def write_row(self, cells: Sequence[str]) -> None:
        self.write_text("\t".join(cells) + "\n")

    def write_bytes(self, data: bytes) -> None:
        self.write(data)
