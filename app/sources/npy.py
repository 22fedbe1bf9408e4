"""The `.npy` format, parsed from untrusted bytes without copying the array data."""

import io
import math
import warnings
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.lib import format as npy_format
from numpy.typing import NDArray

from ..errors import MalformedInputError, RequestError

MAGIC = npy_format.MAGIC_PREFIX
MEDIA_TYPE = "application/x-npy"
_MAX_HEADER_BYTES = 4096
_MAX_DIMENSIONS, _MAX_AXIS_SIZE = 3, 2**40


def parse_array(data: bytes | memoryview) -> NDArray[Any]:
    """Return the array of real numbers in `data`, as a view unless its data is misaligned."""
    if data[: len(MAGIC)] != MAGIC:
        raise MalformedInputError(
            "The matrix is not a .npy file; write it with numpy.save.", "invalid_npy"
        )
    length_field_end = 10 if data[6:7] == b"\1" else 12
    data_offset = length_field_end + int.from_bytes(data[8:length_field_end], "little")
    shape, fortran_order, dtype = _parse_header(bytes(data[: min(data_offset, _MAX_HEADER_BYTES)]))
    expected_bytes, actual_bytes = math.prod(shape) * dtype.itemsize, len(data) - data_offset
    if expected_bytes != actual_bytes:
        raise MalformedInputError(
            f"The .npy header declares {expected_bytes:,} bytes (shape {list(shape)}, dtype "
            f"{dtype.name}), but the file has {actual_bytes:,} bytes of data.",
            "invalid_npy",
        )
    array = np.ndarray(shape, dtype, data, data_offset, order="F" if fortran_order else "C")
    return array if array.flags.aligned else array.copy()


def serialize_array(array: NDArray[Any]) -> bytes:
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


@lru_cache(1024)  # NumPy takes longer to parse a header than a small matrix takes to decode
def _parse_header(header: bytes) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    """Validate `header`, and return (shape, Fortran order, dtype)."""
    file = io.BytesIO(header)
    try:
        is_version_1 = npy_format.read_magic(file) == (1, 0)
        read_header = (
            npy_format.read_array_header_1_0 if is_version_1 else npy_format.read_array_header_2_0
        )
        with warnings.catch_warnings(action="ignore"):
            shape, fortran_order, dtype = read_header(file)
    except Exception:  # a damaged header can raise any exception in Python's parser
        raise MalformedInputError(
            f"The .npy header is damaged, or longer than {_MAX_HEADER_BYTES:,} bytes.",
            "invalid_npy",
        ) from None
    if dtype.kind not in "fiu":
        raise RequestError(
            f"The .npy file must contain real numbers, but its dtype is {dtype.name}.",
            "invalid_matrix",
        )
    if len(shape) > _MAX_DIMENSIONS:
        raise RequestError(
            f"The matrix must be [frames, classes], but it has {len(shape)} dimensions.",
            "invalid_matrix",
        )
    if any(isinstance(size, bool) or not 0 < size < _MAX_AXIS_SIZE for size in shape):
        is_printable = all(abs(size) < _MAX_AXIS_SIZE for size in shape)
        raise RequestError(
            "The matrix must be [frames, classes] with at least one of each, but its shape is "
            f"{list(shape) if is_printable else 'out of range'}.",
            "invalid_matrix",
        )
    return shape, fortran_order, dtype
