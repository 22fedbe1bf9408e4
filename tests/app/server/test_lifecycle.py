"""Startup, graceful shutdown and worker replacement, on real servers."""

import contextlib
import http.client
import json
import os
import signal
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx
import numpy as np
import psutil
import pytest

from app.runtime.metrics import Metrics
from tests.app.api.sample_requests import JSON_HEADERS, SLOW_BODY, SLOW_PATH, SMALL_REQUEST
from tests.samples import encode_npy
from tests.servers import (
    CTCD_COMMAND,
    REPOSITORY_ROOT,
    get_metric,
    get_worker_processes,
    is_idle,
    start_request,
    start_server,
    wait_until,
)

FAILING_WARM_UP = """
import sys
from app.server import worker
from app.cli import main

worker.warm_up = lambda service: 1 / 0
sys.exit(main())
"""


def run_failing_startup(*flags, command=CTCD_COMMAND, env=None):
    """Run a server that must fail to start, and return its lines of standard error."""
    arguments = [*command, "serve", "--port", "0", "--model", "builtin", *map(str, flags)]
    env = os.environ | (env or {})
    process = subprocess.run(
        arguments, cwd=REPOSITORY_ROOT, env=env, capture_output=True, text=True, timeout=90
    )
    assert (process.returncode, "Traceback" in process.stderr) == (2, False), process.stderr
    return process.stderr.strip().splitlines()


@pytest.mark.parametrize(
    ("flags", "env", "expected_message"),
    [
        (["--api-key", ""], {}, "key is empty"),
        (["--api-key", ""], {"CTCD_API_KEY": "s3cret"}, "key is empty"),
        ([], {"CTCD_API_KEY": ""}, "key is empty"),
        ([], {"CTCD_API_KEY": "s3cret\n"}, "line break"),
        (["--root-path", "http://example.com/ocr"], {}, "root_path"),
    ],
    ids=[
        "empty flag",
        "empty flag over variable",
        "empty variable",
        "trailing newline",
        "URL as root path",
    ],
)
def test_invalid_setting_fails_startup_with_one_line(flags, env, expected_message):
    (line,) = run_failing_startup(*flags, env=env)
    assert expected_message in line


def test_port_in_use_fails_startup_with_one_line():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        (line,) = run_failing_startup("--port", listener.getsockname()[1])
    assert "in use" in line


def test_warm_up_error_fails_startup():
    lines = run_failing_startup(command=(sys.executable, "-c", FAILING_WARM_UP))
    assert "warm-up failed with ZeroDivisionError" in lines[-1]


@contextlib.contextmanager
def apply_steady_load(server):
    """Run two keep-alive clients and one that reconnects. None retries, and none may fail."""

    def send_until_stopped(headers):
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", server.port)) as client:
            statuses = set()
            while not should_stop.wait(0.005):
                client.request(
                    "POST", "/v1/decode", json.dumps(SMALL_REQUEST), JSON_HEADERS | headers
                )
                with client.getresponse() as response:
                    statuses.add(response.read() and response.status)
            return statuses

    should_stop = threading.Event()
    with ThreadPoolExecutor() as pool:
        clients = [
            pool.submit(send_until_stopped, headers)
            for headers in ({}, {}, {"connection": "close"})
        ]
        try:
            yield
        finally:
            should_stop.set()
    assert [client.result() for client in clients] == [{200}] * 3


def test_worker_restart_loses_no_request_and_drain_closes_port():
    def is_port_closed():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", server.port)) != 0

    with start_server("--model", "builtin", "--workers", 2, "--threads", 1) as server:
        wait_until(lambda: server.log.count("startup complete") == 2)
        with apply_steady_load(server):
            get_worker_processes(server)[0].terminate()
            wait_until(lambda: server.log.count("startup complete") == 3)
            server.process.send_signal(signal.SIGHUP)
            wait_until(lambda: server.log.count("Finished server process") == 3)
        with contextlib.ExitStack() as stack:
            for _ in range(3):
                stack.enter_context(start_request(server, SLOW_PATH, SLOW_BODY))
            server.headers["connection"] = "close"
            wait_until(lambda: get_metric(server, "ctcd_queue_depth") >= 1, 10)
            server.process.terminate()
            wait_until(is_port_closed, 5)
            assert server.process.poll() is None
        server.process.wait(10)


def test_upload_past_shutdown_timeout_returns_503():
    with (
        start_server("--model", "builtin", "--deadline", 1, "--client-timeout", 60) as server,
        start_request(server, body=b"\x93", content_length=1000) as upload,
    ):
        assert server.get("/healthz").is_success
        server.process.send_signal(signal.SIGINT)
        assert upload.getresponse().status == 503
        assert server.process.wait(10) == 0
        assert "Traceback" not in server.log


def test_metrics_drop_dead_workers_without_sending_signals(tmp_path, monkeypatch):
    """On Windows, `os.kill(pid, 0)` sends Ctrl+C."""
    monkeypatch.setenv("PROMETHEUS_MULTIPROC_DIR", str(tmp_path))
    monkeypatch.setattr(os, "kill", pytest.fail)
    monkeypatch.setattr(psutil, "pid_exists", lambda pid: False)
    (tmp_path / "gauge_livesum_7.db").touch()
    Metrics().render_text()
    assert not list(tmp_path.iterdir())


def test_sigterm_completes_accepted_requests():
    body = encode_npy(np.random.default_rng(0).normal(size=(4000, 5)))
    with (
        start_server("--model", "builtin", "--threads", 1) as server,
        contextlib.ExitStack() as stack,
    ):
        blocker = stack.enter_context(start_request(server, SLOW_PATH, SLOW_BODY))
        wait_until(lambda: not is_idle(server))
        accepted = [
            stack.enter_context(start_request(server, "/v1/decode?beam_width=1000", body))
            for _ in range(4)
        ]
        wait_until(lambda: get_metric(server, "ctcd_queue_depth") == 4)
        server.process.send_signal(signal.SIGTERM)
        wait_until(lambda: "Shutting down" in server.log)
        blocker.close()
        responses = [request.getresponse() for request in accepted]
        assert [response.status for response in responses] == [200] * 4
        assert len({response.read() for response in responses}) == 1
        server.process.wait(30)


def test_metric_totals_survive_worker_crashes():
    with start_server("--model", "builtin", "--workers", 2) as server:

        def send_requests(count):
            url = f"{server.base_url}/v1/decode"
            with (
                ThreadPoolExecutor(4) as pool,
                httpx.Client(headers={"connection": "close"}) as client,
            ):
                responses = pool.map(lambda _: client.post(url, json=SMALL_REQUEST), range(count))
                assert {response.status_code for response in responses} == {200}

        wait_until(lambda: server.log.count("Ready with") == 2)
        server.headers["connection"] = "close"
        send_requests(40)
        with contextlib.ExitStack() as stack:
            for _ in range(8):
                stack.enter_context(start_request(server, SLOW_PATH, SLOW_BODY))
            wait_until(lambda: get_metric(server, "ctcd_queue_depth") >= 1)
            for worker in get_worker_processes(server):
                worker.kill()
        wait_until(lambda: server.log.count("Ready with") == 4)
        send_requests(25)
        wait_until(
            lambda: (
                get_metric(server, "ctcd_requests_total", route="/v1/decode", status="200") == 65
            ),
            5,
        )
        assert get_metric(server, "ctcd_queue_depth") == 0


@pytest.mark.parametrize("workers", ["1", "2"])
def test_invalid_model_fails_startup_with_one_line(tmp_path, workers):
    (model_path := tmp_path / "broken.onnx").write_text("not an ONNX file")
    command = [*CTCD_COMMAND, "serve", "--port", "0", "--workers", workers, "--model", model_path]
    process = subprocess.run(
        command, cwd=REPOSITORY_ROOT, capture_output=True, text=True, timeout=60
    )
    assert (process.returncode, len(process.stderr.strip().splitlines())) == (2, 1)
    assert "broken.onnx" in process.stderr


def test_plain_uvicorn_serves_app():
    command = sys.executable, "-m", "uvicorn", "app.main:app"
    with start_server(env={"CTCD_MODEL": "mine=builtin"}, command=command) as server:
        assert server.get("/v1/models/mine").json()["default"]
