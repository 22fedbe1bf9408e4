"""Expensive bodies and responses neither block the event loop nor outlive their request.

The thresholds are several times the measured values, and a fraction of the unbounded cost.
"""

import base64
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import numpy as np
import orjson
import pytest

from tests.app.api.sample_requests import JSON_HEADERS, NPY_HEADERS, SMALL_REQUEST
from tests.samples import encode_npy
from tests.servers import get_cpu_seconds, is_idle, start_request, start_server, wait_until

MULTIPART_HEADERS = {"content-type": "multipart/form-data; boundary=x"}
PART_TEMPLATE = b'--x\r\ncontent-disposition: form-data; name="logits"%b\r\n\r\n%b\r\n'
EXPENSIVE_BODIES = {
    "numbers": lambda: (JSON_HEADERS, b'{"logits":[%b[1]]}' % (b"[%b1]," % (b"1," * 9999) * 3000)),
    "one row": lambda: (JSON_HEADERS, b'{"logits":[[%b1]]}' % (b"1," * 30_000_000)),
    "no commas": lambda: (JSON_HEADERS, b'{"logits":[%b]}' % (b"[1]" * 20_000_000)),
    "empty items": lambda: (JSON_HEADERS, b'{"items":[%b{}]}' % (b"{}," * 20_000_000)),
    "lists": lambda: (JSON_HEADERS, orjson.dumps({f"x{n}": [[]] * 200_000 for n in range(90)})),
    "invalid map": lambda: (
        JSON_HEADERS,
        orjson.dumps(SMALL_REQUEST | {"fold": {f"{n}": n for n in range(330_000)}}),
    ),
    "base64": lambda: (
        JSON_HEADERS,
        orjson.dumps({"logits": base64.encodebytes(bytes(40 << 20)).decode()}),
    ),
    "near delimiters": lambda: (
        MULTIPART_HEADERS,
        PART_TEMPLATE % (b"", b"\r\n--y" * 12_000_000) + b"--x--",
    ),
    "long headers": lambda: (
        MULTIPART_HEADERS,
        PART_TEMPLATE % (b";a=b" * 2000, b"") * 7000 + b"--x--",
    ),
}


def measure_max_stall(server, task):
    """Return the server's maximum CPU seconds during one health check while `task` runs.

    Unlike wall-clock time, CPU time does not grow on a loaded machine.
    """
    is_done, max_seconds = threading.Event(), 0.0
    with ThreadPoolExecutor(1) as pool, httpx.Client(trust_env=False) as health_client:
        pool.submit(task).add_done_callback(lambda _: is_done.set())
        while not is_done.wait(0.005):
            before = get_cpu_seconds(server)
            health_client.get(f"{server.base_url}/healthz", timeout=60)
            max_seconds = max(max_seconds, get_cpu_seconds(server) - before)
    return max_seconds


@pytest.fixture(scope="module")
def single_thread_server():
    with start_server("--model", "builtin", "--threads", 1) as server:
        yield server


@pytest.mark.parametrize("name", EXPENSIVE_BODIES)
def test_expensive_body_does_not_stall_health_checks(single_thread_server, name):
    (headers, body), statuses = EXPENSIVE_BODIES[name](), []

    def send_request():
        statuses.append(
            single_thread_server.post("/v1/decode", content=body, headers=headers).status_code
        )

    assert measure_max_stall(single_thread_server, send_request) < 0.3
    assert statuses[0] in (400, 413, 422)


def test_large_response_does_not_stall_health_checks(single_thread_server):
    files = {"logits": encode_npy(np.random.default_rng(0).standard_normal((16_000, 1000), "f4"))}
    alphabet = "_a" + "".join(map(chr, range(0x4E00, 0x4E00 + 998)))
    data, sizes = {"alphabet": alphabet, "label": "a", "gradient": True}, []

    def send_request():
        with single_thread_server.stream("POST", "/v1/loss", files=files, data=data) as response:
            sizes.append(sum(map(len, response.iter_raw())))

    assert measure_max_stall(single_thread_server, send_request) < 0.2
    assert sizes[0] > 150e6


def test_parsing_stops_when_client_disconnects(single_thread_server):
    headers, body = EXPENSIVE_BODIES["long headers"]()
    with start_request(single_thread_server, body=body, headers=headers):
        time.sleep(0.2)
        before = get_cpu_seconds(single_thread_server)
    wait_until(lambda: is_idle(single_thread_server), 20)
    assert get_cpu_seconds(single_thread_server) - before < 0.5


def test_long_batch_yields_thread_to_other_requests(single_thread_server):
    noise = encode_npy(np.random.default_rng(0).normal(size=(1500, 3)).astype("f2"))
    body = PART_TEMPLATE % (b"", noise) * 256 + b"--x--"
    with start_request(
        single_thread_server,
        "/v1/decode/batch?beam_width=99&n_best=99",
        body,
        headers=MULTIPART_HEADERS,
    ):
        wait_until(lambda: not is_idle(single_thread_server), 10)
        response = single_thread_server.post(
            "/v1/decode?n_best=2", content=encode_npy(np.eye(3)), headers=NPY_HEADERS
        )
        assert "queue" in response.headers["server-timing"]
        assert not is_idle(single_thread_server)


@pytest.mark.parametrize(
    ("options", "is_inline"),
    [({}, True), ({"label": "a"}, True), ({"label": "a" * 2000}, False), ({"allow": "a"}, False)],
    ids=["defaults", "short label", "long label", "unlisted option"],
)
def test_only_allowlisted_small_requests_run_inline(single_thread_server, options, is_inline):
    response = single_thread_server.post("/v1/decode", json=SMALL_REQUEST | options)
    assert (response.status_code, "queue" not in response.headers["server-timing"]) == (
        200,
        is_inline,
    )
