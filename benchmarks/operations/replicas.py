"""Load two replicas behind deploy/nginx.conf. Stop and restart one, and then kill the other."""

import asyncio
import contextlib
import http.client
import itertools
import re
import socket
import subprocess
import tempfile
import threading
from collections.abc import Iterator, Sequence
from pathlib import Path
from time import perf_counter, sleep

import httpx

from benchmarks.operations import Checks
from benchmarks.operations.client import (
    CORRECT,
    WRONG,
    Outcome,
    ReferenceResponses,
    ValidatingClient,
    count_statuses,
    format_counts,
)
from benchmarks.operations.request_builders import Request
from benchmarks.timing import print_table
from tests.servers import REPOSITORY_ROOT, ServerClient, find_free_port, start_server, wait_until

_SERVER_FLAGS = ("--model", "builtin", "--threads", "1")
_CLIENT_COUNT, _OPEN_REQUEST_COUNT = 16, 8


def run_test(*, quick: bool) -> Checks:
    with (
        start_server(*_SERVER_FLAGS) as first,
        start_server(*_SERVER_FLAGS) as second,
        _start_nginx(first, second) as proxy_port,
    ):
        return asyncio.run(_run_failover(proxy_port, first, second, 1 if quick else 5))


async def _run_failover(
    proxy_port: int, first: ServerClient, second: ServerClient, phase_seconds: float
) -> Checks:
    reference = await ReferenceResponses.record_from_server(first.port, 100)
    phase_start_times = {"both running": perf_counter()}
    responses_per_replica: list[int] = []
    stop_event, drained_event = threading.Event(), threading.Event()

    def inject_failures() -> int:
        """Run the phases, and return the number of open requests completed after SIGTERM."""
        sleep(phase_seconds)
        responses_per_replica.append(_count_successes(first) - len(reference))
        responses_per_replica.append(_count_successes(second))
        phase_start_times["first stopped"] = perf_counter()
        completed_count = _stop_with_open_requests(first, reference)
        sleep(phase_seconds)
        phase_start_times["first restarted"] = perf_counter()
        with _start_process(first.process.args, REPOSITORY_ROOT) as first.process:
            wait_until(first.is_ready)
            wait_until(lambda: _count_successes(first) > _CLIENT_COUNT, 30)
            sleep(phase_seconds)
            phase_start_times["second killed"] = perf_counter()
            second.process.kill()
            sleep(phase_seconds)
            stop_event.set()
            drained_event.wait(90)
        return completed_count

    failure_task = asyncio.create_task(asyncio.to_thread(inject_failures))
    requests = itertools.takewhile(
        lambda _: not (stop_event.is_set() or failure_task.done()), itertools.cycle(reference)
    )
    async with ValidatingClient(proxy_port, reference.is_correct) as client:
        outcomes = await client.run_closed_loop(requests, _CLIENT_COUNT)
    drained_event.set()
    completed_count = await failure_task

    intervals = itertools.pairwise([*phase_start_times.values(), perf_counter()])
    phases = {
        name: [outcome for outcome in outcomes if start <= outcome.completed_at < end]
        for name, (start, end) in zip(phase_start_times, intervals, strict=True)
    }
    print_table(
        f"Two replicas behind nginx, with {_CLIENT_COUNT} clients",
        ["Phase", "Responses", "Maximum latency, ms"],
        itertools.starmap(_format_row, phases.items()),
    )
    print(
        f"\nThe stopped replica completed {completed_count} of its "
        f"{_OPEN_REQUEST_COUNT} open requests."
    )
    *graceful_phase_counts, kill_phase_counts = map(count_statuses, phases.values())
    return {
        "both replicas serve requests": min(responses_per_replica) > 0,
        "the stopped replica completes its open requests": completed_count == _OPEN_REQUEST_COUNT,
        "no request fails during the stop or the restart": all(
            counts.keys() == {CORRECT} for counts in graceful_phase_counts
        ),
        "no response is wrong": not count_statuses(outcomes)[WRONG],
        "nginx retries the requests of the killed replica": kill_phase_counts.keys() == {CORRECT},
    }


def _format_row(phase_name: str, outcomes: list[Outcome]) -> list[str]:
    max_latency = max((outcome.latency for outcome in outcomes), default=0)
    return [phase_name, format_counts(count_statuses(outcomes)), f"{max_latency * 1e3:.0f}"]


def _stop_with_open_requests(server: ServerClient, reference: ReferenceResponses) -> int:
    """Send SIGTERM while requests are open, and return how many get a correct response.

    The requests bypass nginx, whose retries would hide a failure. Half of them send their body
    after the signal.
    """
    with contextlib.ExitStack() as stack:
        open_requests = [
            (request, stack.enter_context(_open_request(server.port, request)))
            for request in itertools.islice(reference, _OPEN_REQUEST_COUNT)
        ]
        for request, connection in open_requests[::2]:
            connection.sendall(request.body)
        server.process.terminate()
        sleep(0.5)
        completed_count = 0
        for index, (request, connection) in enumerate(open_requests):
            with contextlib.suppress(OSError, http.client.HTTPException):
                connection.sendall(request.body if index % 2 else b"")
                with http.client.HTTPResponse(connection) as response:
                    response.begin()
                    completed_count += reference.is_correct(request, response.read())
    server.process.wait(40)
    return completed_count


def _open_request(port: int, request: Request) -> socket.socket:
    """Send the headers, and wait for the "100 Continue" that confirms the request's admission."""
    connection = socket.create_connection(("127.0.0.1", port), timeout=40)
    connection.sendall(
        f"POST {request.path} HTTP/1.1\r\nHost: ctcd\r\nContent-Type: {request.content_type}\r\n"
        f"Content-Length: {len(request.body)}\r\nExpect: 100-continue\r\n\r\n".encode()
    )
    if not (response := connection.recv(1024)).startswith(b"HTTP/1.1 100"):
        raise RuntimeError(f"Expected 100 Continue for {request.path}, but got {response!r}.")
    return connection


def _count_successes(server: ServerClient) -> int:
    """Return the number of 200 responses on all `/v1` routes, from the server's metrics."""
    pattern = r'ctcd_requests_total\{route="/v1/.*",status="200"\} (.+)'
    return round(sum(map(float, re.findall(pattern, server.get("/metrics").text))))


@contextlib.contextmanager
def _start_process(
    command: Sequence[str], working_directory: Path
) -> Iterator[subprocess.Popen[bytes]]:
    with subprocess.Popen(command, cwd=working_directory, stderr=subprocess.DEVNULL) as process:
        try:
            yield process
        finally:
            process.terminate()


@contextlib.contextmanager
def _start_nginx(first: ServerClient, second: ServerClient) -> Iterator[int]:
    """Run nginx with deploy/nginx.conf, in which only the ports are replaced. Yield its port."""
    proxy_port = find_free_port()
    ports = {"8080": proxy_port, "8001": first.port, "8002": second.port}
    template = (REPOSITORY_ROOT / "deploy/nginx.conf").read_text()
    config = re.sub(r"(?<=127\.0\.0\.1:)\d+", lambda match: str(ports[match[0]]), template)

    def is_ready() -> bool:
        with contextlib.suppress(httpx.TransportError):
            return httpx.get(f"http://127.0.0.1:{proxy_port}/readyz", trust_env=False).is_success
        return False

    with tempfile.TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        directory.chmod(0o755)  # if nginx starts as root, its workers run as an unprivileged user
        (directory / "nginx.conf").write_text(config)
        command = ["nginx", "-p", directory_name, "-e", "stderr", "-c", "nginx.conf"]
        subprocess.run([*command, "-tq"], check=True)
        with _start_process(command, directory):
            wait_until(is_ready, 10)
            yield proxy_port
