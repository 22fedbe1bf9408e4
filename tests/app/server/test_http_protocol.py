"""Slow, stalled and malformed connections, on a real server."""

import contextlib
import http.client
import json
import socket
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pytest

from tests.app.api.sample_requests import NPY_HEADERS, SMALL_REQUEST
from tests.samples import encode_npy
from tests.servers import get_metric, start_request, start_server, wait_until

MAX_QUEUE_BYTES = 40 << 20
SMALL_BODY, LARGE_BODY = encode_npy(np.eye(3)), encode_npy(np.zeros((1250, 1000), "f4"))
# The response has 16 MB, which exceeds the socket buffers.
GRADIENT_PATH = "/v1/loss?gradient=true&label=a&blank=0&alphabet=a" + "".join(
    f"%{byte:02x}" for byte in "".join(map(chr, range(0x100, 0x100 + 998))).encode()
)
GRADIENT_BODY = encode_npy(np.zeros((4000, 1000), "i1"))


@pytest.fixture(scope="module")
def short_timeout_server():
    flags = "--deadline", 2, "--max-queue-bytes", MAX_QUEUE_BYTES
    with start_server("--model", "builtin", *flags) as server:
        yield server


def post_npy(server, content):
    return server.post("/v1/decode", content=content, headers=NPY_HEADERS)


def open_connection(server, request_bytes=b""):
    connection = socket.create_connection(("127.0.0.1", server.port), timeout=15)
    connection.sendall(request_bytes)
    return connection


def build_request_head(body, *fields, path="/v1/decode"):
    lines = [f"POST {path} HTTP/1.1", "host: ctcd", "content-type: application/x-npy", *fields]
    return "\r\n".join([*lines, f"content-length: {len(body)}", "", ""]).encode()


def read_response(connection):
    with http.client.HTTPResponse(connection) as response:
        response.begin()
        return response.status, json.load(response), response.will_close


def read_until_closed(connection):
    with contextlib.suppress(ConnectionResetError):
        return b"".join(iter(lambda: connection.recv(1 << 20), b""))
    return b""


def test_stalled_uploads_return_408_without_blocking_others(short_timeout_server):
    with contextlib.ExitStack() as stack:
        stalled = [
            stack.enter_context(
                start_request(short_timeout_server, body=b"\x93", content_length=size)
            )
            for size in [64 << 20] * 4 + [1000] * 100
        ]
        assert short_timeout_server.post("/v1/decode", json=SMALL_REQUEST).status_code == 200
        assert post_npy(short_timeout_server, LARGE_BODY).status_code == 200
        responses = [request.getresponse() for request in stalled]
        outcomes = {
            (response.status, json.load(response)["code"], response.will_close)
            for response in responses
        }
        assert outcomes == {(408, "client_timeout", True)}


def test_only_upload_below_min_rate_returns_408(short_timeout_server):
    def iter_delayed_chunks(body, size):
        for start in range(0, len(body), size):
            yield body[start : start + size]
            time.sleep(0.1)

    def upload_below_min_rate():
        with open_connection(short_timeout_server, build_request_head(LARGE_BODY)) as connection:
            for chunk in iter_delayed_chunks(LARGE_BODY[:35], 1):
                connection.sendall(chunk)
            connection.settimeout(0.5)  # shorter than client_timeout
            return read_response(connection)[0]

    with ThreadPoolExecutor() as pool:
        slow_status = pool.submit(upload_below_min_rate)
        response = post_npy(short_timeout_server, iter_delayed_chunks(LARGE_BODY, 150_000))
        assert (response.status_code, slow_status.result()) == (200, 408)


def test_stalled_upload_is_evicted_at_max_queue_bytes(short_timeout_server):
    with start_request(
        short_timeout_server, body=bytes(MAX_QUEUE_BYTES - 1000), content_length=MAX_QUEUE_BYTES
    ) as stalled_upload:
        time.sleep(1.2)
        assert post_npy(short_timeout_server, LARGE_BODY).status_code == 200
        assert "max_queue_bytes" in json.load(stalled_upload.getresponse())["detail"]


def test_incomplete_requests_close_connection(short_timeout_server):
    prefixes = [
        b"",
        b"POST /v1/dec",
        build_request_head(SMALL_BODY)[:-2],
        build_request_head(SMALL_BODY, "content-encoding: gzip"),
    ]
    with contextlib.ExitStack() as stack:
        connections = [
            stack.enter_context(open_connection(short_timeout_server, prefix))
            for prefix in prefixes
        ]
        statuses = [read_until_closed(connection)[9:12] for connection in connections]
    assert statuses == [b"", b"408", b"408", b"415"]


@pytest.mark.parametrize(
    ("request_bytes", "status"),
    [
        (b"GET /healthz HTTP/1.1\r\nx: " + b"x" * 2_000_000, 431),
        (b"\x16\x03\x01" + bytes(2_000_000), 400),
        (b"CONNECT / HTTP/1.1\r\nhost: ctcd\r\n\r\n", 400),
        (b"GET /healthz HTTP/1.1\r\n\r\n", 400),
    ],
    ids=["oversized header", "TLS", "CONNECT", "no Host header"],
)
def test_invalid_http_is_rejected(short_timeout_server, request_bytes, status):
    with open_connection(short_timeout_server, request_bytes) as connection:
        assert read_response(connection)[::2] == (status, True)


def test_non_reading_clients_are_closed_within_memory_budget(short_timeout_server):
    process = psutil.Process(short_timeout_server.process.pid)
    request_bytes = (
        build_request_head(GRADIENT_BODY, "accept: application/x-npy", path=GRADIENT_PATH)
        + GRADIENT_BODY
    )

    def get_request_count():
        return get_metric(short_timeout_server, "ctcd_requests_total", route="/v1/loss")

    with (
        open_connection(short_timeout_server, request_bytes) as reader,
        http.client.HTTPResponse(reader) as response,
    ):
        response.begin()
        size = len(response.read())
    assert (response.status, size > 15e6) == (200, True)
    before, initial_rss = get_request_count(), process.memory_info().rss
    with contextlib.ExitStack() as stack:
        connections = []
        for _ in range(12):
            connections.append(
                stack.enter_context(open_connection(short_timeout_server, request_bytes))
            )
            connections[-1].recv(1, socket.MSG_PEEK)
        assert process.memory_info().rss - initial_rss < MAX_QUEUE_BYTES + 4 * size
        assert short_timeout_server.post("/v1/decode", json=SMALL_REQUEST).status_code == 200
        wait_until(lambda: get_request_count() == before + 12, 15)
        assert (
            get_metric(short_timeout_server, "ctcd_requests_total", route="/v1/loss", status="408")
            >= 1
        )
        for connection in connections:
            connection.shutdown(socket.SHUT_WR)
            assert len(read_until_closed(connection)) < size


def test_connection_closes_after_rejected_body_arrives(short_timeout_server):
    request_bytes = (
        build_request_head(LARGE_BODY, "connection: close", "content-encoding: gzip") + LARGE_BODY
    )
    with open_connection(short_timeout_server, request_bytes) as connection:
        connection.settimeout(1.5)  # shorter than client_timeout
        assert read_until_closed(connection).startswith(b"HTTP/1.1 415")


def test_rejected_expect_100_closes_connection(short_timeout_server):
    expect = "expect: 100-continue"
    head = build_request_head(SMALL_BODY, expect, "content-encoding: gzip")
    with open_connection(short_timeout_server, head) as connection:
        assert read_response(connection)[::2] == (415, True)
    head = build_request_head(SMALL_BODY, expect)
    with open_connection(short_timeout_server, head) as connection:
        assert connection.recv(100).startswith(b"HTTP/1.1 100")
        connection.sendall(SMALL_BODY)
        assert read_response(connection)[::2] == (200, False)


@pytest.mark.parametrize(
    "split",
    [0, 30, -len(SMALL_BODY), -5],
    ids=["unsplit", "within headers", "before body", "within body"],
)
def test_upgrade_offer_is_ignored(short_timeout_server, split):
    request_bytes = (
        build_request_head(SMALL_BODY, "connection: Upgrade, HTTP2-Settings", "upgrade: h2c")
        + SMALL_BODY
    )
    with open_connection(short_timeout_server) as connection:
        for _ in range(2):
            connection.sendall(request_bytes[:split])
            time.sleep(0.02)
            connection.sendall(request_bytes[split:])
            status, result, will_close = read_response(connection)
            assert (status, result["token_ids"], will_close) == (200, [1, 2], False)
    assert "Traceback" not in short_timeout_server.log


def test_every_pipelined_request_gets_response(short_timeout_server):
    request_bytes = (
        (build_request_head(SMALL_BODY) + SMALL_BODY) * 2
        + build_request_head(SMALL_BODY, "connection: close")
        + SMALL_BODY
    )
    with open_connection(short_timeout_server, request_bytes) as connection:
        assert read_until_closed(connection).count(b"HTTP/1.1 200") == 3
