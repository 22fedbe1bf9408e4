import contextlib
import itertools
import json
import threading
from array import array
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

import numpy as np
import pytest

from app.cli.load_testing.runner import LoadProfile, RunStatistics
from app.cli.load_testing.summary import summarize_run
from app.cli.load_testing.workload import generate_matrices, parse_base_url
from tests.samples import build_pdf, render_line
from tests.servers import get_metric

SHORT_RUN_FLAGS = "--duration", 0.1, "--json"
SEQUENTIAL_FLAGS = "--decoder", "greedy", "--concurrency", 1, "m.npy"


@pytest.fixture
def start_mock_server(ctcd):
    """Yield a function that starts a server and returns its URL and its list of requests.

    `get_response(index)` returns a status and a body. None makes the server hang, and status 0
    makes it close the connection.
    """
    np.save("m.npy", [[1.0]])
    requests, teardown_started, stack = [], threading.Event(), contextlib.ExitStack()

    def start_server(get_response):
        request_indices = itertools.count()

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                self.rfile.read(int(self.headers["Content-Length"]))
                requests.append(self)
                if (response := get_response(next(request_indices))) is None:
                    teardown_started.wait()
                    return
                status, body = response
                if status:
                    self.send_response(status)
                    self.send_header("Server-Timing", "decode;dur=1.5, total;dur=4.000")
                    self.end_headers()
                    self.wfile.write(body)

            def log_message(self, *_):
                pass

        server = stack.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), Handler))
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        stack.callback(server.shutdown)
        return f"http://127.0.0.1:{server.server_port}", requests

    with stack:
        yield start_server
        teardown_started.set()


def count_decode_requests(server):
    return get_metric(server, "ctcd_requests_total", route="/v1/decode", status="200")


def test_request_counts_match_server_metrics(ctcd, server):
    initial_count = count_decode_requests(server)
    flags = "--frames", 10, "--decoder", "beam", "--rate", 40, "--duration", 1, "--json"
    result = ctcd("load", server.base_url, *flags)
    (run,) = result.json()["runs"]
    assert (result.status, run["requests"], run["answered"], run["changed"]) == (0, 40, 40, 0)
    assert 1 <= count_decode_requests(server) - initial_count - 40 <= result.json()["inputs"]
    assert {"parse", "decode", "total"} <= run["server_stages"].keys()


@pytest.mark.parametrize("entry_count", [3, 3000], ids=["query string", "JSON body"])
def test_server_accepts_every_sweep_point(ctcd, server, entry_count):
    lexicon = json.dumps([f"{index:b}" for index in range(entry_count)])
    flags = "--alphabet", "_01", "--lexicon", lexicon, "--n-best", 3, "--fold", '{"2": "1"}'
    result = ctcd("load", server.base_url, *flags, "--concurrency", "1,2", *SHORT_RUN_FLAGS)
    assert result.status == 0, result.err
    names = ["greedy", "beam 16", "prefix_beam 16"]
    runs = [(run["name"], run["concurrency"]) for run in result.json()["runs"]]
    assert runs == list(itertools.product(names, [1, 2]))


def test_image_run_prints_latency_and_stage_tables(ctcd, server):
    render_line("42").save("line.png")
    flags = "--model", "builtin", "--decoder", "greedy", "--duration", 0.1
    status, out, _ = ctcd("load", server.base_url, *flags, "line.png")
    assert status == 0
    assert {"req/s", "p50", "p95", "p99", "infer"} <= set(out.split())


def test_pdf_is_sent_to_the_document_route(ctcd, server):
    Path("a.pdf").write_bytes(build_pdf(["Total 42", "Paid"], ["Page two"]))
    flags = "--model", "builtin", "--decoder", "greedy", "--duration", 0.1, "--concurrency", 1
    (run,) = ctcd("load", server.base_url, *flags, "--json", "a.pdf").json()["runs"]
    assert (run["failed"], run["changed"], "detect" in run["server_stages"]) == (0, 0, True)


def test_rejected_reference_request_exits_with_the_error_detail(ctcd, server):
    status, out, err = ctcd("load", server.base_url, "--model", "absent")
    assert (status, out) == (2, "")
    assert "404: The model 'absent' is not loaded" in err


def test_requests_carry_only_supported_options_and_the_api_key(ctcd, start_mock_server):
    url, requests = start_mock_server(lambda _: (200, b"{}"))
    flags = "--beam-width", "2,8", "--n-best", 4, "--pattern", "a+ &", "--api-key", "secret"
    assert ctcd("load", url, "m.npy", *flags, "--rate", 1, *SHORT_RUN_FLAGS).status == 0
    queries = [dict(parse_qsl(urlsplit(request.path).query)) for request in requests]
    beams = [{"beam_width": "2", "n_best": "2"}, {"beam_width": "8", "n_best": "4"}]
    assert queries == 2 * [
        {"decoder": "greedy"},
        *({"decoder": "beam", **beam} for beam in beams),
        *({"decoder": "prefix_beam", "pattern": "a+ &", **beam} for beam in beams),
    ]
    assert {request.headers["Authorization"] for request in requests} == {"Bearer secret"}


def test_rejected_failed_and_changed_responses_are_counted_separately(ctcd, start_mock_server):
    responses = [(200, b"a"), (200, b"a"), (200, b"b"), (429, b""), (500, b""), (0, b"")]
    url, _ = start_mock_server(responses.__getitem__)
    result = ctcd("load", url, *SEQUENTIAL_FLAGS, "--rate", 50, *SHORT_RUN_FLAGS)
    (run,) = result.json()["runs"]
    assert [run[name] for name in ("answered", "changed", "refused", "failed")] == [2, 1, 1, 2]
    assert run["unanswered"] == {"429": 1, "500": 1, "connection": 1}
    assert run["server_stages"] == {"decode": 1.5, "total": 4}
    assert result.status == 1


def test_reference_request_timeout_exits_with_status_2(ctcd, start_mock_server):
    url, _ = start_mock_server(lambda _: None)
    expected_error = f"ctcd: {url} did not respond within --timeout=0.1 s.\n"
    assert ctcd("load", url, "--timeout", 0.1) == (2, "", expected_error)


@pytest.mark.parametrize(
    ("rate_flags", "scheduled_count"),
    [([], 1), (["--rate", 1000], 100)],
    ids=["closed loop", "open loop"],
)
def test_all_scheduled_requests_count_as_timeouts_when_the_server_hangs(
    ctcd, start_mock_server, rate_flags, scheduled_count
):
    url, _ = start_mock_server(lambda index: None if index else (200, b"{}"))
    result = ctcd("load", url, *SEQUENTIAL_FLAGS, *rate_flags, "--timeout", 1, *SHORT_RUN_FLAGS)
    (run,) = result.json()["runs"]
    assert (result.status, run["unanswered"], run["p50"]) == (1, {"timeout": scheduled_count}, 1000)


def test_latency_counts_from_the_scheduled_time(ctcd, start_mock_server):
    def stall_once(index):
        threading.Event().wait(0.4 * (index == 1))
        return 200, b"{}"

    url, _ = start_mock_server(stall_once)
    (run,) = ctcd("load", url, *SEQUENTIAL_FLAGS, "--rate", 100, *SHORT_RUN_FLAGS).json()["runs"]
    # All ten were scheduled within 100 ms, and none could complete before 400 ms.
    assert run["answered"] == 10
    assert run["p50"] > 300


@pytest.mark.parametrize(("cpu_utilization", "is_client_bound"), [(0.5, False), (0.98, True)])
def test_summary_of_known_latencies_has_expected_percentiles(cpu_utilization, is_client_bound):
    latencies = array("d", np.arange(98, 0, -1) / 1000)
    statistics = RunStatistics(
        2, 7, cpu_utilization, latencies=latencies, error_counts=Counter({"timeout": 2, "429": 50})
    )
    run = summarize_run({"decoder": "greedy"}, LoadProfile(1, None, 2), statistics)
    assert [run["p50"], run["p95"], run["p99"]] == pytest.approx([50, 95, 7000])
    assert (run["requests_per_second"], run["client_bound"]) == (49, is_client_bound)


def test_generated_matrices_have_the_requested_shape_and_peakiness():
    peaked, noise = (generate_matrices(2, 300, 50, peakiness, blank=-1) for peakiness in (0.8, 0))
    assert peaked.shape == (2, 300, 50)
    assert np.allclose([peaked.sum(axis=2), noise.sum(axis=2)], 1, atol=1e-5)
    assert peaked.max(axis=2).min() >= 0.8 > 0.5 > noise.max(axis=2).mean()
    assert np.bincount(peaked.argmax(axis=2).ravel()).argmax() == 49


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("localhost:8000", "http://localhost:8000/v1/decode"),
        ("http://localhost:8000/v1/recognize", "http://localhost:8000/v1/decode"),
        ("https://localhost/ocr/", "https://localhost/ocr/v1/decode"),
    ],
)
def test_base_url_is_normalized(url, expected):
    assert str(parse_base_url(url) / "v1" / "decode") == expected
