import struct
import subprocess
import sys
import threading

import numpy as np
import psutil
import pytest
from PIL import Image

import ctc_core as ctc
from app.errors import LimitExceededError, MalformedInputError
from app.runtime.context import RequestContext
from app.sources.page_source import load_image, open_pages, start_fork_server
from app.sources.pdf import PdfReader
from tests.samples import build_pdf, encode_heic, encode_image, render_line
from tests.servers import REPOSITORY_ROOT, start_server, wait_until

LINE_IMAGE = render_line("Parcel 4827")
LARGE_IMAGE = LINE_IMAGE.resize((4000, 1000))
PDF = build_pdf(["first page"], ["second page"])
MAX_PIXELS = 10**7


@pytest.fixture
def get_decoder_processes():
    """Return a function that lists the live decoder children started since the test began."""
    start_fork_server()
    existing_processes = set(psutil.Process().children(recursive=True))

    def get_processes():
        return list(set(psutil.Process().children(recursive=True)) - existing_processes)

    return get_processes


def load_page(source, index, context):
    with source.open_page(index, context) as image:
        return image


@pytest.mark.parametrize("byte_order", ["<", ">"], ids=["little-endian", "big-endian"])
def test_16_bit_white_is_zero_tiff_is_inverted(byte_order):
    inverted_pixels = (~np.asarray(LINE_IMAGE) * np.uint16(257)).astype(f"{byte_order}u2")
    data = encode_image(Image.fromarray(inverted_pixels), "TIFF")
    black_is_zero, white_is_zero = (
        struct.pack(f"{byte_order}HHIH", 262, 3, 1, value) for value in (1, 0)
    )
    image = load_image(data.replace(black_is_zero, white_is_zero), MAX_PIXELS, RequestContext())
    assert image.tobytes() == LINE_IMAGE.tobytes()


@pytest.mark.parametrize("mode", ["L", "RGB"])
def test_large_image_is_transferred_exactly_from_the_child(mode):
    expected = LARGE_IMAGE.convert(mode)
    image = load_image(encode_image(expected, "TIFF"), MAX_PIXELS, RequestContext())
    assert image.tobytes() == expected.tobytes()


def test_truncated_large_image_is_rejected():
    with pytest.raises(MalformedInputError, match="truncated"):
        load_image(encode_image(LARGE_IMAGE, "BMP")[:100_000], MAX_PIXELS, RequestContext())


def test_server_process_never_loads_libheif_or_pdfium():
    heic = encode_heic(LINE_IMAGE)
    generic_brand, tiff_magic = heic[:8] + b"mif1" + heic[12:], b"II" + heic[2:]
    with start_server("--model", "builtin") as server:
        for route in ("/v1/recognize", "/v1/document"):
            responses = [
                server.post(route, files={"image": data})
                for data in (heic, generic_brand, heic[:100], tiff_magic)
            ]
            assert [response.status_code for response in responses] == [200, 200, 400, 400]
            assert [response.json()["text"] for response in responses[:2]] == ["Parcel 4827"] * 2
        assert server.post("/v1/document", files={"image": PDF}).status_code == 200
        memory_maps = psutil.Process(server.process.pid).memory_maps()
    libraries = " ".join(mapping.path for mapping in memory_maps)
    assert "_imaging" in libraries
    assert "heif" not in libraries
    assert "pdfium" not in libraries


def test_heic_pixel_limit_is_enforced():
    with pytest.raises(LimitExceededError, match="max_pixels"):
        load_image(encode_heic(LINE_IMAGE), 1000, RequestContext())


def test_one_child_without_libheif_renders_all_pages_of_a_pdf(get_decoder_processes):
    context = RequestContext()
    with open_pages(PDF, MAX_PIXELS, context) as source:
        [process] = get_decoder_processes()
        for index in (1, 0):
            expected = PdfReader(PDF, MAX_PIXELS).render_page(index)
            assert load_page(source, index, context).tobytes() == expected.tobytes()
        assert get_decoder_processes() == [process]
        assert not any("heif" in mapping.path for mapping in process.memory_maps())
    wait_until(lambda: not get_decoder_processes(), 10)


def test_child_has_a_memory_limit(get_decoder_processes):
    with open_pages(PDF, MAX_PIXELS, RequestContext()):
        [process] = get_decoder_processes()
        assert process.rlimit(psutil.RLIMIT_DATA) == (48 * MAX_PIXELS + 2**30,) * 2


def test_cancellation_kills_a_child_that_does_not_respond(get_decoder_processes):
    context = RequestContext()
    with open_pages(PDF, MAX_PIXELS, context) as source:
        [process] = get_decoder_processes()
        process.suspend()
        threading.Timer(0.1, context.cancel).start()
        with pytest.raises(ctc.Interrupted):
            load_page(source, 0, context)
        wait_until(lambda: not get_decoder_processes(), 10)


def test_crash_of_a_child_fails_only_its_request(get_decoder_processes):
    context, other_context = RequestContext(), RequestContext()
    with open_pages(PDF, MAX_PIXELS, context) as source:
        [process] = get_decoder_processes()
        with open_pages(PDF, MAX_PIXELS, other_context) as other_source:
            process.kill()
            with pytest.raises(MalformedInputError, match="decoder process terminated"):
                load_page(source, 0, context)
            assert load_page(other_source, 0, other_context).getbbox()


def test_oversized_page_raises_its_own_error_and_leaves_other_pages_readable():
    data = encode_image(
        LINE_IMAGE.copy(), "TIFF", save_all=True, append_images=[LARGE_IMAGE.copy()]
    )
    context = RequestContext()
    with open_pages(data, 10**6, context) as source:
        with pytest.raises(LimitExceededError, match="4,000,000 exceeds max_pixels=1,000,000"):
            load_page(source, 1, context)
        assert load_page(source, 0, context).tobytes() == LINE_IMAGE.tobytes()


def test_small_image_does_not_import_the_fork_server():
    program = (
        "import sys; from app.sources.page_source import RequestContext, load_image; "
        "load_image(sys.stdin.buffer.read(), 10**6, RequestContext()); "
        "assert 'app.runtime.fork_server' not in sys.modules"
    )
    command = [sys.executable, "-c", program]
    subprocess.run(command, input=encode_image(LINE_IMAGE), cwd=REPOSITORY_ROOT, check=True)


def test_cancelled_request_does_not_decode_a_png(monkeypatch):
    context, data = RequestContext(), encode_image(LARGE_IMAGE)
    monkeypatch.setattr(Image.core, "zip_decoder", lambda *_: pytest.fail("The PNG was decoded."))
    context.cancel()
    with pytest.raises(ctc.Interrupted):
        load_image(data, MAX_PIXELS, context)


@pytest.mark.parametrize("error", [MemoryError(), OSError("out of memory when reading image file")])
def test_failed_allocation_is_not_reported_as_a_damaged_file(monkeypatch, error):
    def raise_error(*_):
        raise error

    monkeypatch.setattr(Image.core, "zip_decoder", raise_error)
    with pytest.raises(LimitExceededError, match="out of memory"):
        load_image(encode_image(LINE_IMAGE), MAX_PIXELS, RequestContext())
