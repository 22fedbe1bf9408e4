"""Measure the time and memory of one request, at a typical size and at ten times that size."""

import re
import statistics
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from benchmarks.operations import Checks, process_memory
from benchmarks.operations.request_builders import (
    PNG,
    SENTENCE,
    Request,
    build_image_batch_request,
    build_json_request,
    build_npy_request,
    generate_logits,
)
from benchmarks.timing import print_table
from tests.samples import encode_image, render_line
from tests.servers import PPOCR_RECOGNIZER, ServerClient, start_server

_SCALE = 10
_TOLERANCE_FACTOR = 2  # over linear growth, because a larger input exceeds the CPU caches
_MIN_MEASURABLE_MB = 1.0  # smaller differences are allocator noise
# By default glibc retains freed memory, and a request that reuses it would appear to need none.
_MALLOC_ENVIRONMENT = {"MALLOC_MMAP_THRESHOLD_": "32768", "MALLOC_TRIM_THRESHOLD_": "32768"}


class GrowthCase(NamedTuple):
    name: str
    typical_size: int
    unit: str
    build_request: Callable[[int], Request]


def _generate_label(frame_count: int, class_count: int) -> NDArray[np.int64]:
    return np.random.default_rng(0).integers(1, class_count, frame_count // 4)


def _build_decode(frame_count: int, class_count: int, **options: object) -> Request:
    logits = generate_logits(_generate_label(frame_count, class_count), class_count)
    return build_npy_request("decode", logits, **options)


def _build_gradient(frame_count: int, class_count: int) -> Request:
    label = _generate_label(frame_count, class_count)
    logits = generate_logits(label, class_count)
    return build_json_request("loss", logits=logits, label=label.tolist(), gradient=True)


def _build_matrix_batch(item_count: int) -> Request:
    item = {"logits": generate_logits(_generate_label(400, 32), 32)}
    return build_json_request("decode/batch", items=[item] * item_count)


def _build_image_batch(item_count: int) -> Request:
    return build_image_batch_request([encode_image(render_line("harbor"))] * item_count)


def _build_line_image(character_count: int) -> Request:
    image = render_line((SENTENCE * 5)[:character_count])
    return Request("/v1/recognize", encode_image(image), PNG)


# The label grows with the frames, so a pass over the whole lattice would take 100 times as long.
_CASES = [
    # This case is first, so that ONNX Runtime has no allocated memory to reuse.
    GrowthCase("image", 40, "characters", _build_line_image),
    GrowthCase("search only", 1000, "frames", lambda size: _build_decode(size, 32, details=False)),
    GrowthCase("full decoding result", 1000, "frames", lambda size: _build_decode(size, 32)),
    GrowthCase("loss and gradient", 1000, "frames", lambda size: _build_gradient(size, 32)),
    GrowthCase("full decoding result", 5000, "classes", lambda size: _build_decode(100, size)),
    GrowthCase("loss and gradient", 5000, "classes", lambda size: _build_gradient(100, size)),
    GrowthCase("batch of matrices", 25, "items", _build_matrix_batch),
    GrowthCase("batch of images", 8, "items", _build_image_batch),
]


def run_test(*, quick: bool) -> Checks:
    request_pairs = [
        [case.build_request(scale * case.typical_size) for scale in (1, _SCALE)] for case in _CASES
    ]
    flags = ("--model", PPOCR_RECOGNIZER, "--threads", 1)
    with start_server(*flags, env=_MALLOC_ENVIRONMENT) as server:
        memory_pairs = [
            [_measure_added_mb(server, request) for request in pair] for pair in request_pairs
        ]
    with start_server(*flags) as server:
        rounds = 2 if quick else 9
        time_pairs = [_measure_median_ms(server, pair, rounds) for pair in request_pairs]

    rows, is_time_linear, is_memory_linear = [], True, True
    for case, (typical_ms, scaled_ms), (typical_mb, scaled_mb) in zip(
        _CASES, time_pairs, memory_pairs, strict=True
    ):
        max_ratio = _TOLERANCE_FACTOR * _SCALE
        is_time_linear &= scaled_ms <= max_ratio * typical_ms
        is_memory_linear &= scaled_mb <= max_ratio * max(typical_mb, _MIN_MEASURABLE_MB)
        values = [typical_ms, scaled_ms, scaled_ms / typical_ms, typical_mb, scaled_mb]
        size = f"{case.typical_size:,} {case.unit}"
        rows.append([case.name, size, *(f"{value:.1f}" for value in values)])
    print_table(
        "Server time and additional memory of one request",
        ["Request", "Typical size", "ms", f"ms at {_SCALE}x", "Ratio", "MB", f"MB at {_SCALE}x"],
        rows,
    )
    return {
        f"time grows at most {_TOLERANCE_FACTOR}x as fast as the input": is_time_linear,
        f"memory grows at most {_TOLERANCE_FACTOR}x as fast as the input": is_memory_linear,
    }


def _time_request(server: ServerClient, request: Request) -> float:
    """Send `request`, and return the total in its `Server-Timing` header, in ms."""
    response = server.post(request.path, content=request.body, headers=request.headers)
    if b'"code":' in response.raise_for_status().content:
        raise RuntimeError(f"A batch item of {request.path} failed: {response.text[:200]}")
    return float(re.findall(r"total;dur=([\d.]+)", response.headers["server-timing"])[0])


def _measure_median_ms(server: ServerClient, requests: list[Request], rounds: int) -> list[float]:
    """Return the median time of each request. They alternate, after one warm-up round."""
    samples = [[_time_request(server, request) for request in requests] for _ in range(rounds + 1)]
    return [statistics.median(column) for column in zip(*samples[1:], strict=True)]


def _measure_added_mb(server: ServerClient, request: Request) -> float:
    initial_mb = process_memory.reset_peak(server.process.pid)
    _time_request(server, request)
    return max(process_memory.get_peak_mb(server.process.pid) - initial_mb, 0)
