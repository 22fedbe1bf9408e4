"""The time of each decoding feature and input format, at a typical size and at 10x that size."""

import json
import string
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from http.client import HTTPConnection
from itertools import product
from pathlib import Path
from typing import Any

import httpx
import numpy as np

import ctc_core as ctc
from app.sources import npy
from benchmarks.inputs import MatrixCase, build_ppocr_case, generate_case
from benchmarks.timing import compare_timings, print_table
from tests.samples import encode_base64, encode_image, render_line
from tests.servers import CTCD_COMMAND, PPOCR_RECOGNIZER, start_server

type TimedCall = Callable[[], object]
type CallBuilder = Callable[[MatrixCase], TimedCall]

_MAX_QUERY_ALPHABET_SIZE = 99  # for a larger alphabet, the request names the model instead
_BATCH_ITEM_FRAME_COUNT = 10


def print_report(_data_directory: Path | None) -> None:
    print_table("features", ("Feature", "Input", "ms", "ms at 10x"), _measure_features())


def _measure_features() -> Iterator[tuple[str, ...]]:
    letter_cases = [generate_case("letters", frames, 28, 8, seed=1) for frames in (200, 2000)]
    line = build_ppocr_case(encode_image(render_line("Order 77 ships to Bergen on Friday")))
    ppocr_cases = [line, line._replace(matrix=np.tile(line.matrix, (10, 1)), label=line.label * 10)]
    with (
        start_server("--model", PPOCR_RECOGNIZER) as server,
        tempfile.TemporaryDirectory() as directory,
    ):
        builders = _create_call_builders(HTTPConnection("127.0.0.1", server.port), Path(directory))
        for cases, feature in product((letter_cases, ppocr_cases), builders):
            calls = {case.title: builders[feature](case) for case in cases}
            times = compare_timings(calls, rounds=3)
            yield feature, cases[0].title, *(f"{seconds * 1e3:.2f}" for seconds in times.values())


def _create_call_builders(connection: HTTPConnection, directory: Path) -> dict[str, CallBuilder]:
    """Return, for each feature, a function that prepares a case and returns the call to time."""

    def build_post(route: str, **arguments: Any) -> TimedCall:
        request = httpx.Request("POST", f"/v1/{route}", **arguments)
        return partial(_send_request, connection, request, request.read())

    def build_raw_post(case: MatrixCase, **options: object) -> TimedCall:
        is_large = len(case.tokens) > _MAX_QUERY_ALPHABET_SIZE
        alphabet = {"model": PPOCR_RECOGNIZER.stem} if is_large else {"alphabet": case.tokens}
        return build_post(
            "decode",
            content=npy.serialize_array(case.matrix),
            headers={"content-type": npy.MEDIA_TYPE},
            params={**alphabet, **options},
        )

    def build_batch_post(case: MatrixCase) -> TimedCall:
        items = np.array_split(case.matrix, len(case.matrix) // _BATCH_ITEM_FRAME_COUNT)
        files = [("logits", npy.serialize_array(item)) for item in items]
        return build_post("decode/batch", files=files)

    def build_read_command(case: MatrixCase) -> TimedCall:
        np.save(path := directory / f"{case.name}-{len(case.matrix)}.npy", case.matrix)
        return partial(subprocess.check_output, [*CTCD_COMMAND, "read", path])

    letters = string.ascii_lowercase
    words = json.dumps(
        [first + suffix for first in letters for second in letters for suffix in ("", second)]
    )
    return {
        "library: `beam`, 10 best": lambda case: (
            lambda: ctc.beam_search(ctc.Emissions(case.matrix), n_best=10)
        ),
        "library: `prefix_beam`, 10 best": lambda case: (
            lambda: ctc.prefix_beam_search(ctc.Emissions(case.matrix), n_best=10)
        ),
        "library: alignment": lambda case: (
            lambda: ctc.align(ctc.Emissions(case.matrix), case.label)
        ),
        "raw": build_raw_post,
        "raw, `exact`": partial(build_raw_post, decoder="exact"),
        "raw, `pattern`": partial(build_raw_post, pattern=r"[\w ]+"),
        "raw, `allow`": partial(build_raw_post, allow=letters + " "),
        "raw, `dictionary`": partial(build_raw_post, dictionary=words),
        "raw, `hotwords`": partial(build_raw_post, hotwords=["Bergen", "ships"]),
        "raw, `ignore_case`": partial(build_raw_post, ignore_case=True),
        "raw, 1,352 `candidates`": partial(build_raw_post, candidates=words),
        "multipart": lambda case: build_post(
            "decode", files={"logits": npy.serialize_array(case.matrix)}
        ),
        "JSON, base64": lambda case: build_post(
            "decode", json={"logits": encode_base64(npy.serialize_array(case.matrix))}
        ),
        f"multipart batch, {_BATCH_ITEM_FRAME_COUNT} frames per item": build_batch_post,
        "`ctcd read`": build_read_command,
    }


def _send_request(connection: HTTPConnection, request: httpx.Request, body: bytes) -> None:
    connection.request("POST", str(request.url), body, dict(request.headers))
    response = connection.getresponse()
    content = response.read()
    if response.status != 200:
        raise RuntimeError(f"POST {request.url.path} returned {response.status}: {content[:200]!r}")
