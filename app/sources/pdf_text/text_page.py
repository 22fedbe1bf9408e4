"""Bulk reading of PDFium's text page, which has only functions for single characters.

A page has thousands of them, and ctypes spends most of a call on checking its argument types. So
the functions are called without those checks, on pointers that are created once.
"""

import ctypes
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import closing
from functools import cache
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np
import pypdfium2 as pdfium
from numpy.typing import NDArray
from pypdfium2 import raw

from ...document.geometry import Boxes, Floats, Indices, Points
from ..pdf_fonts import check_cjk_fonts

_MAX_CHARACTER_COUNT = 200_000
_CHUNK_SIZE = 512


class TextPage(NamedTuple):
    """Boxes are (minimum x, minimum y, maximum x, maximum y) in the page's user space."""

    codes: Indices
    object_indices: Indices
    """-1 for a character that belongs to none of the text objects."""
    origins: Points
    glyph_boxes: Boxes
    """Around the outlines. Empty for the spaces and line breaks that PDFium inserts."""
    cell_boxes: Boxes
    """Around the outline, the advance, and the font's ascent and descent."""


def read_text_page(page: pdfium.PdfPage, text_handles: Sequence[Any]) -> TextPage | None:
    """Return the characters of the active text objects, or None if there are none or too many."""
    with closing(page.get_textpage()) as text_page:
        check_cjk_fonts(text_page)
        count = text_page.count_chars()
        if not 0 < count <= _MAX_CHARACTER_COUNT:
            return None
        handle = ctypes.byref(text_page.raw.contents)

        def iter_results(function: Any, result_type: Any) -> Iterator[int]:
            return map(_remove_type_checks(function, result_type), repeat(handle), range(count))

        def read_outputs(function: Any, item_type: Any, pointer_count: int) -> Floats:
            buffer, pointers = _get_output_buffer(item_type)
            call, outputs = _remove_type_checks(function, None), np.empty((count, 4))
            for start in range(0, count, _CHUNK_SIZE):
                indices = range(start, min(start + _CHUNK_SIZE, count))
                deque(map(call, repeat(handle), indices, *pointers[:pointer_count]), maxlen=0)
                outputs[start : indices.stop] = buffer[: len(indices)]
            return outputs

        indices = {ctypes.addressof(text.contents): i for i, text in enumerate(text_handles)}
        addresses = iter_results(raw.FPDFText_GetTextObject, ctypes.c_void_p)
        return TextPage(
            np.fromiter(iter_results(raw.FPDFText_GetUnicode, ctypes.c_uint), np.intp, count),
            np.fromiter(map(indices.get, addresses, repeat(-1)), np.intp, count),
            read_outputs(raw.FPDFText_GetCharOrigin, ctypes.c_double, 2)[:, :2],
            read_outputs(raw.FPDFText_GetCharBox, ctypes.c_double, 4)[:, [0, 2, 1, 3]],
            read_outputs(raw.FPDFText_GetLooseCharBox, ctypes.c_float, 1)[:, [0, 3, 2, 1]],
        )


def _remove_type_checks(function: Any, result_type: Any) -> Any:
    address = ctypes.cast(function, ctypes.c_void_p).value
    assert address
    unchecked: Any = ctypes.PYFUNCTYPE(result_type)(address)
    unchecked.argtypes = None
    return unchecked


@cache
def _get_output_buffer(item_type: Any) -> tuple[NDArray[Any], list[list[Any]]]:
    """Return a [_CHUNK_SIZE, 4] array, and the pointers to the items of each of its columns."""
    buffer, size = (item_type * (4 * _CHUNK_SIZE))(), ctypes.sizeof(item_type)
    pointers = [
        [ctypes.byref(buffer, (4 * row + column) * size) for row in range(_CHUNK_SIZE)]
        for column in range(4)
    ]
    return np.ctypeslib.as_array(buffer).reshape(-1, 4), pointers
