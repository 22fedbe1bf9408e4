import zlib

import pytest
from PIL import Image

from app.runtime.context import RequestContext
from app.sources import pdf_scanner
from app.sources.page_source import estimate_page_count
from tests.samples import build_pdf, encode_image

IMAGE = Image.new("L", (8, 8))
PAGE_TREE = b"<</Type /Pages /Count 3>>" + b"<</Type /Page>>" * 3
OBJECT_STREAM = b"%%PDF-1.5\n1 0 obj<</Type/ObjStm/Filter/FlateDecode>>stream\r\n%b\nendstream"
PADDING = b"%PDF-".ljust(pdf_scanner._CHUNK_BYTES - 30)
CASES = {
    "PNG": (encode_image(IMAGE), 1),
    "TIFF": (encode_image(IMAGE, "TIFF", save_all=True, append_images=[IMAGE.copy()] * 4), 5),
    "PDF": (build_pdf(*[["a"]] * 7), 7),
    "object stream": (OBJECT_STREAM % zlib.compress(PAGE_TREE), 3),
    "encrypted object stream": (OBJECT_STREAM % bytes(range(99)), 1),
    "orphaned page": (b"%PDF-" + PAGE_TREE + b"<</Type/Page>>", 3),
    "long outline": (b"%PDF-" + PAGE_TREE + b"<</Type/Outlines/Count 40>>", 3),
    "entry across two chunks": (PADDING + PAGE_TREE, 3),
    "inflation limit exceeded": (OBJECT_STREAM % zlib.compress(bytes(9 << 20) + PAGE_TREE), 1),
}


@pytest.mark.parametrize("name", CASES)
def test_page_count_is_estimated_without_a_child_process(name):
    data, expected = CASES[name]
    assert estimate_page_count(data, RequestContext()) == expected
