"""Downloads from the Hugging Face hub, against a mock server on the loopback interface."""

import hashlib
import json
import os
import socket
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from app.models.hub import RECOGNIZER_PINS
from tests.graphs import PADDLE_RECOGNIZER, PADDLE_YAML, render_bars
from tests.samples import encode_image
from tests.servers import CTCD_COMMAND, REPOSITORY_ROOT, start_server

PIN = RECOGNIZER_PINS["ppocrv6-small"]
SOURCES = ["ppocrv6-small", "acme/bars"]


class MockHubHandler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        files, scripted_responses = self.server.files, self.server.scripted_responses
        status, delay = scripted_responses.pop(0) if scripted_responses else (200, 0)
        time.sleep(delay)
        path = self.path.partition("?")[0]
        file_tree = [
            {"type": "file", "path": name, "size": len(data), "oid": name}
            for name, data in files.items()
        ]
        model_info = {
            "id": "acme/bars",
            "sha": PIN.commit,
            "siblings": [{"rfilename": name} for name in files],
        }
        body = (
            files.get(path.rpartition("/")[2])
            or json.dumps(file_tree if "/tree/" in path else model_info).encode()
        )
        self.send_response(status)
        self.send_header("X-Repo-Commit", PIN.commit)
        self.send_header("ETag", hashlib.sha256(body).hexdigest())
        self.send_header("Content-Length", len(body))
        self.end_headers()
        return body

    def do_GET(self):
        self.wfile.write(self.do_HEAD())


@pytest.fixture
def mock_hub(tmp_path):
    """Yield the mock server, with the `env` that selects it and the `sha256` of its graph."""
    graph = PADDLE_RECOGNIZER.save(tmp_path / "graph").read_bytes()
    with ThreadingHTTPServer(("127.0.0.1", 0), MockHubHandler) as server:
        server.files = {"inference.onnx": graph, "inference.yml": PADDLE_YAML.encode()}
        server.scripted_responses = []  # (status, delay in seconds) of the next responses
        server.env = build_hub_environment(tmp_path, server.server_port)
        server.sha256 = hashlib.sha256(graph).hexdigest()
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def build_hub_environment(cache_directory, port):
    return {
        "HF_HUB_OFFLINE": "0",
        "HF_HOME": str(cache_directory),
        "HF_ENDPOINT": f"http://127.0.0.1:{port}",
    }


def build_python_command(mock_hub, program):
    """Return a command that pins the default model to the mock's graph, and runs `program`."""
    override_pin = (
        "from app.models.hub import RECOGNIZER_PINS as pins; "
        f"pins['ppocrv6-small'] = pins['ppocrv6-small']._replace(sha256={mock_hub.sha256!r})"
    )
    return sys.executable, "-c", f"{override_pin}; {program}"


def run_command(command, env):
    return subprocess.run(
        command,
        env=os.environ | env,
        cwd=REPOSITORY_ROOT,
        capture_output=True,
        text=True,
        timeout=60,
    )


def download_model(mock_hub, source, **variables):
    """Resolve `source` in a subprocess, which prints the downloaded files."""
    program = (
        "from app.models.resolver import resolve_model; "
        f"print(*resolve_model({source!r}).path.iterdir())"
    )
    return run_command(build_python_command(mock_hub, program), mock_hub.env | variables)


@pytest.mark.parametrize(
    ("flags", "expected_names"),
    [
        pytest.param([], ["ppocrv6-small", "builtin"], id="default models"),
        pytest.param(["--model", "acme/bars"], ["bars"], id="repository"),
    ],
)
def test_downloaded_model_loads_from_cache_without_the_hub(mock_hub, flags, expected_names):
    run_ctcd = "import runpy; runpy.run_module('app', run_name='__main__')"
    command = *build_python_command(mock_hub, run_ctcd), "serve"
    for _ in range(2):
        with start_server(*flags, env=mock_hub.env, command=command) as server:
            models = server.get("/v1/models").json()["models"]
            assert [model["name"] for model in models] == expected_names
            assert (models[0]["sha256"], models[0]["default"]) == (mock_hub.sha256, True)
            files = {"image": encode_image(render_bars("ab"))}
            assert server.post("/v1/recognize", files=files).json()["text"] == "a1"
        mock_hub.shutdown()
        mock_hub.server_close()


def test_hash_mismatch_of_requested_model_fails_startup_without_fallback(mock_hub):
    process = run_command([*CTCD_COMMAND, "serve", "--model", "ppocrv6-small"], mock_hub.env)
    assert process.returncode == 2
    assert f"{mock_hub.sha256}, expected {PIN.sha256}" in process.stderr


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize(
    ("responses", "expected_output"),
    [
        pytest.param([(503, 0), (200, 4)], "inference.onnx", id="503, then a slow response"),
        pytest.param([(403, 0)] * 9, "(HTTP 403)", id="403"),
    ],
)
def test_hub_errors_are_retried_or_reported(mock_hub, source, responses, expected_output):
    mock_hub.scripted_responses += responses
    process = download_model(mock_hub, source)
    output = process.stderr.splitlines()[-1] if process.returncode else process.stdout
    assert expected_output in output


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize("variable", ["HF_HUB_ETAG_TIMEOUT", "HF_HUB_DOWNLOAD_TIMEOUT"])
def test_download_succeeds_with_huge_timeout_variable(mock_hub, source, variable):
    process = download_model(mock_hub, source, **{variable: str(10**12)})
    assert process.returncode == 0, process.stderr
    assert "inference.onnx" in process.stdout


def test_unresponsive_hub_falls_back_to_builtin_model(tmp_path):
    with (
        socket.create_server(("127.0.0.1", 0)) as listener,
        start_server(env=build_hub_environment(tmp_path, listener.getsockname()[1])) as server,
    ):
        files = {"image": (REPOSITORY_ROOT / "docs/sample.png").read_bytes()}
        result = server.post("/v1/recognize", files=files).json()
        assert (result["text"], result["model"]) == ("Invoice 2041: total $318.50", "builtin")
        assert server.log.count("Using the builtin model alone") == 1
