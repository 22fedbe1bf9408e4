"""Requests of a specified size for each limit, and requests whose size is misleading."""

import io
import struct
import zlib
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from benchmarks.operations.request_builders import (
    ALPHABET,
    JSON,
    NPY,
    PNG,
    Request,
    build_json_request,
    build_npy_request,
    generate_logits,
)
from tests.samples import encode_image, render_line


class LimitCase(NamedTuple):
    """`build_request(limit)` is just within `limit`; `build_request(limit + step)` exceeds it."""

    name: str
    setting: str
    build_request: Callable[[int], Request]
    step: int = 1
    is_chunked: bool = False


def _build_noise_request(frame_count: int, class_count: int, **options: object) -> Request:
    """Build the most expensive input: the beam is always full, and no path can be pruned."""
    logits = np.random.default_rng(0).standard_normal((frame_count, class_count), np.float32)
    return build_npy_request("decode", logits, **options)


def _generate_peaked_logits(frame_count: int, class_count: int) -> NDArray[np.float32]:
    token_ids = np.arange(frame_count // 4 + 1) % (class_count - 1) + 1
    return generate_logits(token_ids, class_count)[:frame_count]


def build_sized_npy_request(byte_count: int) -> Request:
    """Build a request of at most `byte_count` bytes: a 128-byte header and 4,096 per frame."""
    return build_npy_request("decode", _generate_peaked_logits((byte_count - 128) // 4096, 1024))


def _build_sized_json_request(byte_count: int) -> Request:
    """Build a JSON matrix with two decimals. With fewer, the limit on JSON values applies first."""
    row = b"[9.000" + b",0.00" * 408 + b"]"
    rows = b",".join([row] * ((byte_count - 12) // 2048))
    return Request("/v1/decode", b'{"logits":[%b]}' % rows, JSON)


def _build_matrix_request(cell_count: int) -> Request:
    matrix = np.zeros((cell_count // 1024, 1024), np.uint8)
    matrix[:, 0] = 30
    return build_npy_request("decode", matrix)


def _build_candidate_request(cell_count: int) -> Request:
    """Build a request with one long candidate. The limit counts 8 extra tokens per candidate."""
    candidate = ("abcdefg" * 10_000)[: cell_count // 100_000 - 8]
    logits = _generate_peaked_logits(100_000, len(ALPHABET))
    return build_json_request("decode", logits=logits, alphabet=ALPHABET, candidates=[candidate])


def _build_lexicon_request(entry_count: int, entry_length: int) -> Request:
    shape = entry_count, entry_length
    letters = np.random.default_rng(0).integers(ord("a"), ord("z") + 1, shape, np.uint8)
    lexicon = letters.view(f"S{entry_length}").ravel().astype(str).tolist()
    logits = _generate_peaked_logits(100, len(ALPHABET))
    return build_json_request("decode", logits=logits, alphabet=ALPHABET, lexicon=lexicon)


def _build_image_request(pixel_count: int) -> Request:
    """Build an RGBA image, because transparency requires the most copies in memory."""
    image = Image.new("RGBA", (10_000, pixel_count // 10_000))
    image.paste(render_line("harbor", 2000).convert("RGBA"))
    return Request("/v1/recognize", encode_image(image, compress_level=1), PNG)


def _build_wide_line_request(width: int) -> Request:
    """Build noise at the model's input height, so that neither trimming nor resizing applies."""
    pixels = np.random.default_rng(0).integers(0, 256, (48, width), np.uint8)
    return Request("/v1/recognize", encode_image(Image.fromarray(pixels)), PNG)


def _build_batch_request(item_count: int) -> Request:
    item = {"logits": _generate_peaked_logits(1000, 32)}
    return build_json_request("decode/batch", items=[item] * item_count)


LIMIT_CASES = [
    LimitCase("body, .npy", "max_body_bytes", build_sized_npy_request, 4096),
    LimitCase("body, chunked", "max_body_bytes", build_sized_npy_request, 4096, is_chunked=True),
    LimitCase("body, JSON numbers", "max_body_bytes", _build_sized_json_request, 2048),
    LimitCase(
        "frames",
        "max_frames",
        lambda limit: build_npy_request("decode", _generate_peaked_logits(limit, 32)),
    ),
    LimitCase("classes", "max_classes", lambda limit: _build_noise_request(50, limit)),
    LimitCase("frames x classes", "max_matrix_cells", _build_matrix_request, 1024),
    LimitCase("frames x candidate", "max_label_cells", _build_candidate_request, 100_000),
    LimitCase(
        "beam width",
        "max_beam_width",
        lambda limit: _build_noise_request(500, 32, beam_width=limit),
    ),
    LimitCase(
        "frames x beam width",
        "max_search_cells",
        lambda limit: _build_noise_request(limit // 1000, 32, beam_width=1000),
        1000,
    ),
    LimitCase(
        "frames x n_best",
        "max_reply_cells",
        lambda limit: _build_noise_request(
            limit // 1000, 32, decoder="beam", beam_width=1000, n_best=1000
        ),
        1000,
    ),
    LimitCase("guide entries", "max_guide_entries", lambda limit: _build_lexicon_request(limit, 8)),
    LimitCase(
        "guide characters",
        "max_guide_characters",
        lambda limit: _build_lexicon_request((limit - len(ALPHABET)) // 20, 20),
        20,
    ),
    LimitCase("pixels", "max_pixels", _build_image_request, 10_000),
    LimitCase("width after resizing", "max_image_width", _build_wide_line_request),
    LimitCase("batch", "max_items", _build_batch_request),
]


def _build_false_size_npy(*shape: int) -> Request:
    buffer = io.BytesIO()
    header = {"descr": "<f4", "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(buffer, header)
    return Request("/v1/decode", buffer.getvalue() + bytes(64), NPY)


def _build_false_size_png(width: int, height: int) -> Request:
    png = bytearray(encode_image(render_line("harbor").convert("RGB")))
    png[16:24] = struct.pack(">II", width, height)  # in the IHDR chunk, whose CRC follows
    png[29:33] = struct.pack(">I", zlib.crc32(png[12:29]))
    return Request("/v1/recognize", bytes(png), PNG)


def _build_false_size_jpeg(width: int, height: int) -> Request:
    jpeg = bytearray(encode_image(render_line("harbor"), "JPEG"))
    size_offset = jpeg.index(b"\xff\xc0") + 5  # in the SOF0 segment
    jpeg[size_offset : size_offset + 4] = struct.pack(">HH", height, width)
    return Request("/v1/recognize", bytes(jpeg), "image/jpeg")


def _build_long_list_request(option: str, entry: bytes, byte_count: int) -> Request:
    """Build a JSON body of about `byte_count` bytes, in which `option` is a list of `entry`."""
    entries = (entry + b",") * ((byte_count - 100) // (len(entry) + 1)) + entry
    body = b'{"logits":[[0,1]],"alphabet":"_a","%b":[%b]}' % (option.encode(), entries)
    return Request("/v1/decode", body, JSON)


# Each function takes `max_body_bytes`, and builds a request that the server must reject.
FALSE_SIZE_CASES: dict[str, Callable[[int], Request]] = {
    ".npy that declares 4 TB": lambda _: _build_false_size_npy(1_000_000, 1_000_000),
    ".npy that declares 60 MB": lambda _: _build_false_size_npy(15_000, 1000),
    "PNG that declares 3,600 megapixels": lambda _: _build_false_size_png(60_000, 60_000),
    "PNG that declares 49 megapixels": lambda _: _build_false_size_png(7000, 7000),
    "JPEG that declares 3,600 megapixels": lambda _: _build_false_size_jpeg(60_000, 60_000),
    "image that resizing would make 48 times wider": lambda _: Request(
        "/v1/recognize", encode_image(Image.new("L", (1_000_000, 1))), PNG
    ),
    "body full of lexicon entries": lambda size: _build_long_list_request("lexicon", b'"aa"', size),
    "body full of empty lists": lambda size: _build_long_list_request("hotwords", b"[]", size),
    "body full of label ids": lambda size: _build_long_list_request("label", b"1", size),
}
