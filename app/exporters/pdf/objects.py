"""Creation and saving of PDF objects."""

import io
import zlib
from typing import Any

import pikepdf
from pikepdf import Matrix, Name

from .job import ExportJob


def create_stream(pdf: pikepdf.Pdf, data: bytes, **entries: Any) -> pikepdf.Stream:
    """Return a stream that is compressed at once, as it stays in memory until the file is saved."""
    return pdf.make_stream(zlib.compress(data), Filter=Name.FlateDecode, **entries)


def format_matrix(matrix: Matrix) -> bytes:
    """Return the six operands of `cm`. PDF has no exponent notation."""
    return b" ".join((b"%.9f" % value).rstrip(b"0").rstrip(b".") for value in matrix.shorthand)


def save_file(pdf: pikepdf.Pdf, job: ExportJob, **options: Any) -> bytes:
    """Serialize `pdf` without changing its metadata, and check the size. See `Pdf.save`."""
    pdf.save(output := io.BytesIO(), fix_metadata_version=False, **options)
    job.check_output_size(output.tell())
    return output.getvalue()
