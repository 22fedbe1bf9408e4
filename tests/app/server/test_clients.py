"""Common HTTP clients, with their default settings, receive results and every error status."""

import json
import subprocess
import urllib.error
import urllib.request
from itertools import chain
from pathlib import Path

import httpx
import numpy as np
import pytest

from tests.app.api.sample_requests import SLOW_BODY, SLOW_PATH
from tests.deploy.programs import require_program
from tests.samples import encode_image, encode_npy, render_line
from tests.servers import is_idle, start_request, start_server, wait_until

API_KEY, NPY = "s3cret", "application/x-npy"
FETCH_SCRIPT = """
import { readFileSync } from "node:fs";
for (const [url, type, key, file] of JSON.parse(process.argv[1])) {
  const headers = { "content-type": type, authorization: `Bearer ${key}` };
  const response = await fetch(url, { method: "POST", headers, body: readFileSync(file) });
  console.log(await response.text(), response.status);
}
"""


def run_client_command(*command):
    lines = subprocess.check_output(command, text=True, timeout=60).splitlines()
    return [(int(line[-3:]), line[:-4]) for line in lines]


def send_with_curl(requests, *flags):
    for url, content_type, key, file in requests:
        headers = "-H", f"content-type: {content_type}", "-H", f"authorization: Bearer {key}"
        body_flags = "--data-binary", f"@{file}", "--noproxy", "*", *flags
        yield from run_client_command(
            require_program("curl"), "-sS", "-w", " %{http_code}", *headers, *body_flags, url
        )


def send_with_urllib(requests):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    for url, content_type, key, file in requests:
        headers = {"content-type": content_type, "authorization": f"Bearer {key}"}
        try:
            response = opener.open(urllib.request.Request(url, Path(file).read_bytes(), headers))
        except urllib.error.HTTPError as error:
            response = error
        with response:
            yield response.status, response.read()


def send_with_httpx(requests):
    with httpx.Client(trust_env=False, timeout=60) as client:
        for url, content_type, key, file in requests:
            headers = {"content-type": content_type, "authorization": f"Bearer {key}"}
            response = client.post(url, content=Path(file).read_bytes(), headers=headers)
            yield response.status_code, response.text


def send_with_node(requests):
    return run_client_command(
        require_program("node"), "--input-type=module", "-e", FETCH_SCRIPT, json.dumps(requests)
    )


def send_with_java(requests):
    return run_client_command(
        require_program("java"), Path(__file__).with_name("Client.java"), *chain(*requests)
    )


CLIENTS = {
    "curl": send_with_curl,
    "curl --http2": lambda requests: send_with_curl(requests, "--http2"),
    "urllib": send_with_urllib,
    "httpx": send_with_httpx,
    "fetch": send_with_node,
    "Java": send_with_java,
}


@pytest.fixture(scope="module")
def restricted_server():
    flags = "--threads", 1, "--max-queue", 0, "--max-body-bytes", 9_000_000, "--api-key", API_KEY
    with start_server("--model", "builtin", *flags) as server:
        yield server


@pytest.fixture(scope="module")
def send_requests(restricted_server, tmp_path_factory):
    """A function that maps (path, type, key, body name) tuples to (status, code or text)."""
    directory = tmp_path_factory.mktemp("bodies")
    (directory / "line").write_bytes(encode_image(render_line("Total")))
    (directory / "8 MB").write_bytes(encode_npy(np.full((2000, 1000), np.nan, "f4")))
    (directory / "10 MB").write_bytes(bytes(10_000_000))

    def send_requests(client, requests):
        resolved_requests = [
            (f"{restricted_server.base_url}{path}", content_type, key, str(directory / body_name))
            for path, content_type, key, body_name in requests
        ]
        responses = [
            (status, json.loads(body)) for status, body in CLIENTS[client](resolved_requests)
        ]
        return [(status, result.get("code") or result["text"]) for status, result in responses]

    return send_requests


@pytest.mark.parametrize("client", CLIENTS)
def test_client_receives_result_and_each_error_status(send_requests, client):
    expected = {
        ("/v1/recognize", "image/png", API_KEY, "line"): (200, "Total"),
        ("/v1/decode", "application/json", API_KEY, "8 MB"): (400, "invalid_json"),
        ("/v1/decode", NPY, "wrong", "8 MB"): (401, "unauthorized"),
        ("/v1/nothing", NPY, API_KEY, "8 MB"): (404, "not_found"),
        ("/v1/models", NPY, API_KEY, "8 MB"): (405, "wrong_method"),
        ("/v1/decode", NPY, API_KEY, "10 MB"): (413, "too_large"),
        ("/v1/decode", "text/plain", API_KEY, "8 MB"): (415, "unsupported_media_type"),
        ("/v1/decode", NPY, API_KEY, "8 MB"): (422, "invalid_matrix"),
        ("/v1/recognize?decoder=greedy", "image/png", API_KEY, "line"): (200, "Total"),
    }
    assert send_requests(client, expected) == list(expected.values())


def test_each_client_receives_429_when_queue_is_full(restricted_server, send_requests):
    key, request = {"authorization": f"Bearer {API_KEY}"}, ("/v1/decode", NPY, API_KEY, "8 MB")
    for client in CLIENTS:
        wait_until(lambda: is_idle(restricted_server), 10)
        with start_request(restricted_server, SLOW_PATH, SLOW_BODY, headers=key):
            wait_until(lambda: not is_idle(restricted_server), 10)
            assert send_requests(client, [request] * 2) == [(429, "overloaded")] * 2, client
