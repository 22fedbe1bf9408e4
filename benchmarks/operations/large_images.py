"""Measure memory during bursts of 48-megapixel images, and after such requests are cancelled."""

import asyncio
import contextlib
import time
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial

from PIL import ExifTags, Image

from benchmarks.operations import Checks, process_memory
from benchmarks.operations.client import (
    CORRECT,
    REJECTED,
    TIMED_OUT,
    format_counts,
    send_concurrent_requests,
)
from benchmarks.operations.page_load import SERVER_FLAGS, THREAD_COUNT, create_validator
from benchmarks.operations.request_builders import Request, build_image_batch_request
from benchmarks.timing import print_table
from tests.samples import encode_image, generate_sentences, render_page
from tests.servers import ServerClient, start_request, start_server

_BURST_SIZE = 16
_SMALL_BURST_SIZE = 4  # for inputs that are slow to decode
_MAX_PEAK_MB, _MAX_RETAINED_MB = 1200, 100
_SHORT_DEADLINE_SECONDS, _IDLE_SECONDS = 0.8, 4
_OCTET_STREAM = "application/octet-stream"


def run_peak_memory_test(*, quick: bool) -> Checks:
    rows, peaks_mb, total_counts = [], [], Counter[str]()
    with start_server(*SERVER_FLAGS) as server:
        initial_mb = process_memory.get_resident_mb(server.process.pid)
        for name, request, burst_size in _build_bursts(quick=quick):
            with process_memory.sample_tree_memory(server.process.pid) as samples:
                counts = _send_burst(server, request, burst_size)
            total_counts += counts
            peaks_mb.append(max(samples))
            body_mb = f"{len(request.body) / 1e6:.1f}"
            rows.append([name, burst_size, body_mb, f"{max(samples):.0f}", format_counts(counts)])
    print_table(
        f"Bursts of 48-megapixel images, with the default models and {THREAD_COUNT} threads "
        f"({initial_mb:.0f} MB after startup)",
        ["Request", "Burst size", "Body, MB", "Peak with subprocesses, MB", "Responses"],
        rows,
    )
    statuses = total_counts.keys()
    return {
        f"every peak is below {_MAX_PEAK_MB} MB": max(peaks_mb) < _MAX_PEAK_MB,
        "all responses are correct or 429": {CORRECT} <= statuses <= {CORRECT, REJECTED},
    }


def run_idle_memory_test(*, quick: bool) -> Checks:
    image = _render_image()
    jpeg = Request("/v1/document", encode_image(image, "JPEG", quality=30), _OCTET_STREAM)
    batch = build_image_batch_request([jpeg.body] * 4)
    pdf = jpeg._replace(body=_encode_two_pages(image, "PDF", resolution=200))
    scenarios: dict[str, Callable[[ServerClient], Counter[str]]] = {
        "JPEG files, deadline": partial(_exceed_deadline, request=jpeg),
        "JPEG files, disconnect": partial(_disconnect_clients, request=jpeg),
        "batches, deadline": partial(_exceed_deadline, request=batch),
        "PDF files, deadline": partial(_exceed_deadline, request=pdf),
        "uploads, disconnect": _abandon_uploads,
    }
    rows, retained_mb, total_counts = [], [], Counter[str]()
    with start_server(*SERVER_FLAGS, "--deadline", _SHORT_DEADLINE_SECONDS) as server:
        initial_mb = process_memory.get_tree_resident_mb(server.process.pid)
        for name, send_requests in list(scenarios.items())[: 1 if quick else None]:
            with process_memory.sample_tree_memory(server.process.pid) as samples:
                counts = send_requests(server)
                time.sleep(_IDLE_SECONDS)
            total_counts += counts
            retained_mb.append(samples[-1] - initial_mb)
            rows.append(
                [name, format_counts(counts), f"{max(samples):.0f}", f"{retained_mb[-1]:+.0f}"]
            )
    print_table(
        f"Cancelled requests, with the default models, {THREAD_COUNT} threads and a deadline of "
        f"{_SHORT_DEADLINE_SECONDS} s ({initial_mb:.0f} MB after startup)",
        ["Requests", "Responses", "Peak, MB", f"Retained after {_IDLE_SECONDS} s, MB"],
        rows,
    )
    return {
        "some requests get 504": total_counts[TIMED_OUT] > 0,
        f"less than {_MAX_RETAINED_MB} MB is retained": max(retained_mb) < _MAX_RETAINED_MB,
    }


def _render_image() -> Image.Image:
    text_block = 400, 400, generate_sentences(24, 10)
    page: Image.Image = render_page((8000, 6000), text_block, font_size=110)
    return page.convert("RGB")


def _encode_two_pages(image: Image.Image, file_format: str, **options: object) -> bytes:
    return encode_image(image, file_format, save_all=True, append_images=[image.copy()], **options)


def _build_bursts(*, quick: bool) -> Iterator[tuple[str, Request, int]]:
    """Yield (name, request, burst size) for each input format."""
    image, exif = _render_image(), Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    jpeg = encode_image(image, "JPEG", quality=30)
    yield "JPEG", Request("/v1/document", jpeg, _OCTET_STREAM), _BURST_SIZE
    if quick:
        return
    yield "JPEG, /v1/recognize", Request("/v1/recognize", jpeg, _OCTET_STREAM), _BURST_SIZE
    yield "batch of 4 JPEG", build_image_batch_request([jpeg] * 4), _SMALL_BURST_SIZE
    transparent = Image.new("RGBA", image.size)
    transparent.putalpha(image.getchannel(0).point(lambda intensity: 255 - intensity))
    bodies = {
        "rotated JPEG": encode_image(image.rotate(90, expand=True), "JPEG", quality=30, exif=exif),
        "transparent PNG": encode_image(transparent, compress_level=1),
        "TIFF of 2 pages": _encode_two_pages(image, "TIFF", compression="tiff_deflate"),
        "scanned PDF of 2 pages": _encode_two_pages(image, "PDF", resolution=200),
    }
    for name, body in bodies.items():
        yield name, Request("/v1/document", body, _OCTET_STREAM), _SMALL_BURST_SIZE


def _send_burst(server: ServerClient, request: Request, count: int) -> Counter[str]:
    return asyncio.run(send_concurrent_requests(server.port, create_validator(), request, count))


def _exceed_deadline(server: ServerClient, request: Request) -> Counter[str]:
    """Send several bursts, because only the first requests of each start to decode their images."""
    return sum((_send_burst(server, request, _BURST_SIZE) for _ in range(6)), Counter[str]())


def _disconnect_clients(server: ServerClient, request: Request) -> Counter[str]:
    for _ in range(_BURST_SIZE):
        with start_request(server, request.path, request.body, headers=request.headers):
            time.sleep(0.75 * _SHORT_DEADLINE_SECONDS)
    return Counter({"disconnected": _BURST_SIZE})


def _abandon_uploads(server: ServerClient) -> Counter[str]:
    """Start concurrent uploads, and disconnect after half of each body."""
    body, headers = bytes(15 << 20), {"content-type": _OCTET_STREAM}
    with contextlib.ExitStack() as stack:
        for _ in range(_BURST_SIZE):
            stack.enter_context(start_request(server, "/v1/document", body, 2 * len(body), headers))
    return Counter({"disconnected": _BURST_SIZE})
