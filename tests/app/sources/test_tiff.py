import numpy as np
import pytest

from app.errors import MalformedInputError
from app.runtime.context import RequestContext
from app.sources.file_formats import is_paged_document
from app.sources.page_source import estimate_page_count
from tests.app.sources.file_builders import build_tiff, load_pages
from tests.samples import render_line

LINE_PIXELS = np.asarray(render_line("Parcel 4827"))[..., None]
PAGE, REDUCED, MASK, OLD_STYLE_REDUCED = {254: 2}, {254: 1}, {254: 4}, {255: 2}
FRAME_CASES = {  # each frame is (width, tags)
    "pyramid": ([(64, {}), (32, REDUCED), (16, REDUCED)], [64]),
    "thumbnail first": ([(16, REDUCED), (64, {})], [64]),
    "thumbnail after each page": ([(64, PAGE), (8, REDUCED), (32, PAGE), (8, REDUCED)], [64, 32]),
    "mask": ([(64, {}), (64, MASK)], [64]),
    "old subfile type": ([(64, {}), (16, OLD_STYLE_REDUCED)], [64]),
    "every frame marked as reduced": ([(64, REDUCED), (16, REDUCED), (64, REDUCED)], [64, 64]),
    "pages of two sizes": ([(64, {}), (32, {})], [64, 32]),
}


@pytest.mark.parametrize("name", FRAME_CASES)
def test_only_full_resolution_frames_are_pages(name):
    frames, expected_widths = FRAME_CASES[name]
    data = build_tiff(*((np.zeros((8, width, 1), np.uint8), tags) for width, tags in frames))
    assert [page.width for page in load_pages(data)] == expected_widths
    assert estimate_page_count(data, RequestContext()) == len(expected_widths)
    assert is_paged_document(data) == (len(expected_widths) > 1)


@pytest.mark.parametrize("byte_order", ["<", ">"], ids=["little-endian", "big-endian"])
@pytest.mark.parametrize("compression", [1, 8], ids=["raw", "deflate"])
@pytest.mark.parametrize("scale", [np.uint8(1), np.uint16(256)], ids=["8-bit", "16-bit"])
@pytest.mark.parametrize("name", ["opaque", "white is zero", "text in alpha", "unspecified"])
def test_gray_with_extra_sample_is_decoded(name, scale, compression, byte_order):
    zeros = np.zeros_like(LINE_PIXELS)
    gray, alpha, tags = {
        "opaque": (LINE_PIXELS, ~zeros, {338: 2}),
        "white is zero": (~LINE_PIXELS, ~zeros, {338: 2, 262: 0}),
        "text in alpha": (zeros, ~LINE_PIXELS, {338: 1}),
        "unspecified": (LINE_PIXELS, zeros, {338: 0}),
    }[name]
    samples = np.concatenate([gray, alpha], axis=2) * scale
    [image] = load_pages(build_tiff((samples, {259: compression, **tags}), byte_order=byte_order))
    assert np.asarray(image.convert("L"), int) == pytest.approx(LINE_PIXELS[..., 0], abs=1)


def test_unsupported_planar_layout_is_named():
    data = build_tiff((np.zeros((8, 8, 2), np.uint16), {338: 2, 284: 2}))
    with pytest.raises(MalformedInputError, match="PlanarConfiguration"):
        load_pages(data)
