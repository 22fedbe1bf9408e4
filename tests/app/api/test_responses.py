"""Content negotiation."""

import pytest

from app.api.responses import select_media_type
from app.exporters.registry import FORMATS_BY_MEDIA_TYPE


@pytest.mark.parametrize(
    ("accept", "expected"),
    [
        (b"", None),
        (b"*/*", None),
        (b"text/*", None),
        (b"image/png", None),
        (b"text/plain;q=0", None),
        (b"text/plain; Q=0.000, text/html;q=0.1", "text/html"),
        (b"TEXT/Plain; charset=utf-8", "text/plain"),
        (b"text/html;q=0.5, text/plain", "text/plain"),
        (b"text/html, text/plain;q=1.0", "text/html"),
        (b"application/json, text/plain, */*", "application/json"),
        (b"malformed\xff,, text/plain", "text/plain"),
    ],
)
def test_accept_selects_highest_nonzero_quality(accept, expected):
    assert select_media_type(accept, FORMATS_BY_MEDIA_TYPE) == expected
