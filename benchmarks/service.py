"""The HTTP service against plain FastAPI and RapidOCR, and its startup time."""

import json
import statistics
import sys
import tempfile
import threading
from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from http.client import HTTPConnection
from pathlib import Path
from time import perf_counter
from urllib.parse import urlencode

import numpy as np
from rapidocr import RapidOCR
from rapidocr.ch_ppocr_rec import TextRecInput

from app.sources import npy
from benchmarks.harness import DEFAULT_MODEL_FLAGS, measure_wrk_rate, pin_to_core
from benchmarks.inputs import load_handwriting_case
from benchmarks.labels import load_labeled_images
from benchmarks.metrics import get_normalizer, score_texts
from benchmarks.timing import BatchRecognizer, Comparison, compare_timings, time_recognizers
from tests.servers import PPOCR_RECOGNIZER, start_server

_FASTAPI_COMMAND = sys.executable, "-m", "uvicorn", "benchmarks.baseline_app:app", "--no-access-log"
_ROUND_COUNT = 3
_BATCH_SIZE = 256
_CLIENT_COUNT = 4
_CHUNK_LINE_COUNT = 100
_WARM_START_COUNT = 3


def measure_decode_requests(data_directory: Path | None) -> Iterator[Comparison]:
    """Compare `/v1/decode` with FastAPI. Both servers share one core, and wrk has another."""
    case = load_handwriting_case(data_directory)
    alphabet = "_" + "".join(case.tokens)
    json_body = json.dumps({"logits": case.matrix.tolist(), "alphabet": alphabet}).encode()
    with ExitStack() as stack:
        with pin_to_core(0):
            ctcd_url = stack.enter_context(start_server("--model", "builtin")).base_url
            fastapi_url = stack.enter_context(start_server(command=_FASTAPI_COMMAND)).base_url

        def measure_seconds(urls: tuple[str, str], body: bytes, content_type: str) -> list[float]:
            """Return the median seconds per request for each of `urls`, which alternate."""
            with pin_to_core(1):
                rates = [
                    [measure_wrk_rate(url, body, content_type) for url in urls]
                    for _ in range(_ROUND_COUNT)
                ]
            return [1 / statistics.median(column) for column in zip(*rates, strict=True)]

        urls = f"{ctcd_url}/v1/decode?{urlencode({'alphabet': alphabet})}", f"{fastapi_url}/bare"
        seconds, baseline_seconds = measure_seconds(
            urls, npy.serialize_array(case.matrix), npy.MEDIA_TYPE
        )
        baseline_name = "a route that only reads the body"
        yield Comparison(f"{case.title}, raw .npy", seconds, baseline_name, baseline_seconds)

        urls = f"{ctcd_url}/v1/decode", f"{fastapi_url}/lists"
        seconds, baseline_seconds = measure_seconds(urls, json_body, "application/json")
        baseline_name = "list[list[float]] and argmax"
        yield Comparison(f"{case.title}, JSON lists", seconds, baseline_name, baseline_seconds)


def measure_padded_batch(data_directory: Path | None) -> Iterator[Comparison]:
    """Compare a padded batch with single requests, in seconds per matrix with a full result.

    The server and the client share all cores.
    """
    case = load_handwriting_case(data_directory)
    query = urlencode({"alphabet": "_" + "".join(case.tokens)})
    batch_body = npy.serialize_array(np.stack([case.matrix] * _BATCH_SIZE))
    requests = [
        (f"/v1/decode/batch?{query}", batch_body, _BATCH_SIZE),
        (f"/v1/decode?{query}", npy.serialize_array(case.matrix), 1),
    ]
    with start_server("--model", "builtin") as server:
        connection = HTTPConnection("127.0.0.1", server.port)

        def send_request(path: str, body: bytes) -> None:
            connection.request("POST", path, body, {"content-type": npy.MEDIA_TYPE})
            assert b'"code"' not in connection.getresponse().read()[:40]

        def time_http_client(path: str, body: bytes) -> float:
            calls = {path: partial(send_request, path, body)}
            return compare_timings(calls, rounds=3, sample_seconds=0.3)[path]

        def time_wrk(path: str, body: bytes) -> float:
            url = f"{server.base_url}{path}"
            return 1 / measure_wrk_rate(url, body, npy.MEDIA_TYPE, connections=1, seconds=1)

        for client_name, time_request in ("http.client", time_http_client), ("wrk", time_wrk):
            samples = [
                [time_request(path, body) / item_count for path, body, item_count in requests]
                for _ in range(_ROUND_COUNT)
            ]
            batch_seconds, single_seconds = map(statistics.median, zip(*samples, strict=True))
            name = f"{case.title}, batch of {_BATCH_SIZE}, {client_name}"
            yield Comparison(name, batch_seconds, "single requests", single_seconds)


def measure_line_recognition(data_directory: Path) -> Iterator[Comparison]:
    """Compare `/v1/recognize` with RapidOCR. Both start from encoded images and use all cores."""
    engine = RapidOCR(params={"Rec.model_path": str(PPOCR_RECOGNIZER), "Global.log_level": "error"})
    warm_up_image, _ = load_labeled_images(data_directory / "scene")[0]
    engine(warm_up_image, use_det=False, use_cls=False)

    def run_rapidocr(images: Sequence[bytes]) -> list[str]:
        return list(engine.text_rec(TextRecInput(img=list(map(engine.load_img, images)))).txts)

    with (
        start_server(*DEFAULT_MODEL_FLAGS) as server,
        ThreadPoolExecutor(_CLIENT_COUNT) as executor,
    ):
        connections_by_thread: dict[int, HTTPConnection] = defaultdict(
            partial(HTTPConnection, "127.0.0.1", server.port)
        )

        def post_image(image: bytes) -> str:
            connection = connections_by_thread[threading.get_ident()]
            connection.request("POST", "/v1/recognize", image, {"content-type": "image/*"})
            text: str = json.load(connection.getresponse())["text"]
            return text

        recognizers: dict[str, BatchRecognizer] = {
            "ctcd": partial(executor.map, post_image),
            "ctcd, line by line": partial(map, post_image),
            "RapidOCR, batched": run_rapidocr,
            "RapidOCR, line by line": lambda images: [run_rapidocr([image])[0] for image in images],
        }
        for dataset_name in ("printed", "plates", "scene"):
            yield _compare_line_recognizers(data_directory / dataset_name, recognizers)


def _compare_line_recognizers(
    directory: Path, recognizers: dict[str, BatchRecognizer]
) -> Comparison:
    """Compare ctcd with the faster mode of RapidOCR on one data set, in seconds per line."""
    images, labels = zip(*load_labeled_images(directory), strict=True)
    texts, total_seconds = time_recognizers(recognizers, images, _CHUNK_LINE_COUNT)
    times = {name: seconds / len(images) for name, seconds in total_seconds.items()}
    fastest = min("RapidOCR, batched", "RapidOCR, line by line", key=times.__getitem__)
    accuracy, baseline_accuracy = (
        score_texts(texts[name], labels, get_normalizer(directory.name)).accuracy
        for name in ("ctcd", fastest)
    )
    note = (
        f"line accuracy: ctcd {accuracy:.1%}, RapidOCR {baseline_accuracy:.1%}; "
        f"latency: ctcd {times['ctcd, line by line'] * 1e3:.1f} ms, "
        f"RapidOCR {times['RapidOCR, line by line'] * 1e3:.1f} ms"
    )
    return Comparison(directory.name, times["ctcd"], fastest, times[fastest], note)


def measure_startup(_data_directory: Path | None) -> Iterator[Comparison]:
    """Compare the time until the server is ready with a warm and with an empty kernel cache."""
    samples = []
    with tempfile.TemporaryDirectory() as cache_directory:
        for _ in range(1 + _WARM_START_COUNT):
            start_time = perf_counter()
            with start_server("--model", "builtin", env={"NUMBA_CACHE_DIR": cache_directory}):
                samples.append(perf_counter() - start_time)
    cold_seconds, *warm_samples = samples
    warm_seconds = statistics.median(warm_samples)
    yield Comparison("startup with `builtin`", warm_seconds, "the first start", cold_seconds)
