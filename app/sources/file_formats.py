"""File format detection from signatures and headers."""

import io
import re

from . import images, tiff

_MAX_PDF_HEADER_OFFSET_BYTES = 4096
_MAX_INSPECTED_TIFF_FRAMES = 64  # bounds a check that cannot be interrupted
_TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+", b"II\0*", b"MM*\0")
# The metadata of an image, or the first member of an archive, may contain a PDF header.
_OTHER_SIGNATURE = re.compile(
    rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|RIFF|BM.{4}\0{4}|.{4}ftyp|PK\x03\x04|.{257}ustar", re.DOTALL
)


def find_pdf_header(data: bytes) -> int | None:
    """Return the offset of a PDF file's header. Like PDF readers, allow other bytes before it."""
    offset = data.find(b"%PDF-", 0, _MAX_PDF_HEADER_OFFSET_BYTES)
    if offset > 0 and (is_tiff(data) or _OTHER_SIGNATURE.match(data)):
        return None
    return offset if offset >= 0 else None


def is_pdf(data: bytes) -> bool:
    return find_pdf_header(data) is not None


def is_tiff(data: bytes) -> bool:
    return data.startswith(_TIFF_SIGNATURES)


def may_be_heic(data: bytes) -> bool:
    """Return whether `data` is an ISO base media file whose major brand is not AVIF's."""
    return data[4:8] == b"ftyp" and data[8:12] not in (b"avif", b"avis")


def is_paged_document(data: bytes) -> bool:
    """Return whether `data` is a PDF file or a multi-page TIFF file."""
    if not is_tiff(data):
        return is_pdf(data)
    with images.translate_decoder_errors():
        return len(tiff.find_page_frames(io.BytesIO(data), _MAX_INSPECTED_TIFF_FRAMES)) > 1


def find_page_frames(file: io.BytesIO) -> list[int]:
    """Return the frame index of each page of an image file. An animation has one page."""
    file.seek(0)
    return tiff.find_page_frames(file) if is_tiff(file.read(4)) else [0]
