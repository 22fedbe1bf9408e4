"""Start real server processes for tests, and inspect them."""

import contextlib
import http.client
import os
import socket
import subprocess
import sys
import tempfile
import time
from importlib.util import find_spec
from pathlib import Path

import httpx
import psutil
from prometheus_client.parser import text_string_to_metric_families

REPOSITORY_ROOT = Path(__file__).parent.parent
PPOCR_RECOGNIZER = Path(find_spec("rapidocr").origin).parent / "models" / "PP-OCRv6_rec_small.onnx"
PPOCR_DETECTOR = PPOCR_RECOGNIZER.with_name("PP-OCRv6_det_small.onnx")
CTCD_COMMAND = [sys.executable, "-m", "app"]


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def wait_until(condition, timeout=120):
    deadline = time.monotonic() + timeout
    while not condition():
        assert time.monotonic() < deadline, f"condition not met within timeout={timeout} s"
        time.sleep(0.02)


class ServerClient(httpx.Client):
    """An HTTP client that also exposes the server's `process`, `port` and `log`."""

    def __init__(self, port, process, log_file):
        super().__init__(base_url=f"http://127.0.0.1:{port}", timeout=60, trust_env=False)
        self.port, self.process, self._log_file = port, process, log_file

    @property
    def log(self):
        return self._log_file.read_text()

    def is_ready(self):
        assert self.process.poll() is None, self.log
        with contextlib.suppress(httpx.TransportError):
            return self.get("/readyz").status_code == 200
        return False


@contextlib.contextmanager
def start_server(*flags, env=None, command=(*CTCD_COMMAND, "serve")):
    """Run `ctcd serve` for the duration of the block. The real model hub is never contacted."""
    port, env = find_free_port(), os.environ | {"HF_HUB_OFFLINE": "1"} | (env or {})
    with tempfile.NamedTemporaryFile() as log_file:
        arguments = [*command, "--port", str(port), *map(str, flags)]
        process = subprocess.Popen(
            arguments, env=env, cwd=REPOSITORY_ROOT, stdout=log_file, stderr=log_file
        )
        try:
            with ServerClient(port, process, Path(log_file.name)) as server:
                wait_until(server.is_ready)
                yield server
        finally:
            process.terminate()
            process.wait(60)


def get_metric(server, name, **labels):
    families = text_string_to_metric_families(server.get("/metrics").text)
    samples = (sample for family in families for sample in family.samples)
    return sum(
        sample.value
        for sample in samples
        if sample.name == name and labels.items() <= sample.labels.items()
    )


def get_cpu_seconds(server):
    return sum(psutil.Process(server.process.pid).cpu_times()[:2])


def is_idle(server):
    return psutil.Process(server.process.pid).cpu_percent(0.2) < 10


def get_worker_processes(server):
    children = psutil.Process(server.process.pid).children()
    return [child for child in children if "spawn_main" in " ".join(child.cmdline())]


def get_decoder_processes(server):
    """Return the processes that a single-worker server's fork server has forked to decode files."""
    process = psutil.Process(server.process.pid)
    children, descendants = process.children(), process.children(recursive=True)
    return [descendant for descendant in descendants if descendant not in children]


def start_request(server, path="/v1/decode", body=b"", content_length=None, headers=None):
    """Send a request without reading the response. A larger `content_length` stalls the upload."""
    connection = http.client.HTTPConnection("127.0.0.1", server.port, timeout=30)
    default_headers = {
        "content-type": "application/x-npy",
        "content-length": content_length or len(body),
    }
    connection.request("POST", path, body, default_headers | (headers or {}))
    return contextlib.closing(connection)
