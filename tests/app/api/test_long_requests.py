"""Long requests on a real server with one thread. Each takes many times the deadline."""

import contextlib
import json

import pytest

from tests.app.api.sample_requests import JSON_HEADERS
from tests.samples import (
    build_pdf,
    encode_base64,
    encode_image,
    generate_sentences,
    render_line,
    render_page,
)
from tests.servers import (
    get_metric,
    is_idle,
    start_request,
    start_server,
    wait_until,
)

LINES = generate_sentences(40, 10)
PAGE = render_page((1654, 2339), (120, 120, LINES), font_size=28).convert("1")
OCTET_STREAM_HEADERS = {"content-type": "application/octet-stream"}
REQUESTS = {
    "PDF": ("/v1/document", build_pdf(*[LINES] * 400, size=(595, 842)), OCTET_STREAM_HEADERS),
    "batch": (
        "/v1/recognize/batch",
        json.dumps({"items": [{"image": encode_base64(encode_image(PAGE))}] * 200}).encode(),
        JSON_HEADERS,
    ),
}


@pytest.fixture(scope="module")
def single_thread_server():
    with start_server("--model", "builtin", "--threads", 1, "--deadline", 4) as server:
        yield server


def test_burst_of_long_batches_runs_only_the_first(single_thread_server):
    server, (path, body, headers) = single_thread_server, REQUESTS["batch"]
    wait_until(lambda: is_idle(server))
    with contextlib.ExitStack() as stack:
        burst = [
            stack.enter_context(start_request(server, path, body, headers=headers))
            for _ in range(4)
        ]
        line = server.post(
            "/v1/recognize",
            content=encode_image(render_line("Parcel 48")),
            headers=OCTET_STREAM_HEADERS,
        )
        assert line.json()["text"] == "Parcel 48"
        responses = sorted((request.getresponse() for request in burst), key=lambda r: r.status)
        assert [response.status for response in responses] == [429, 429, 429, 504]
        for response in responses[:3]:
            assert json.load(response)["code"] == "overloaded"
            assert int(response.getheader("retry-after")) >= 1
    assert "Traceback" not in server.log


def test_long_requests_fill_max_queue_but_reserve_capacity_for_short_ones():
    path, body, headers = REQUESTS["PDF"]
    flags = "--model", "builtin", "--threads", 1, "--max-queue", 8, "--deadline", 86_400
    with start_server(*flags) as server, contextlib.ExitStack() as stack:
        for _ in range(9):
            stack.enter_context(start_request(server, path, body, headers=headers))
        wait_until(lambda: get_metric(server, "ctcd_queue_depth") == 8)
        line = encode_image(render_line("Parcel 48"))
        wait_until(
            lambda: (
                server.post("/v1/recognize", content=line, headers=OCTET_STREAM_HEADERS).is_success
            ),
            10,
        )
        response = server.post(path, content=body, headers=headers)
        assert (response.status_code, "max_queue" in response.text) == (429, True)
        assert get_metric(server, "ctcd_queue_depth") == 8
