"""`ForkServer`: single-use child processes that start in milliseconds and can be killed.

The fork server of `multiprocessing` is unsuitable, as are the pools built on it. Its children run
the host program's `__main__` again, its socket needs a writable temporary directory, and it is a
singleton whose preloaded modules and signal handling belong to the host program.
"""

import gc
import multiprocessing
import os
import pkgutil
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import NoReturn

import psutil

type ChildFunction = Callable[[Connection], None]

_IS_FORK_SAFE = sys.platform == "linux"  # macOS system libraries are not, and Windows has no fork


class ChildProcess:
    """A child and the connection to it."""

    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self._process = psutil.Process(connection.recv())  # psutil guards against PID reuse

    def kill(self) -> None:
        """Send SIGKILL without waiting. Thread-safe."""
        with suppress(psutil.NoSuchProcess):
            self._process.kill()

    def close(self) -> None:
        """Kill the child, and wait for end of file, which follows the release of its memory."""
        self.kill()
        with suppress(EOFError, OSError), self.connection:
            while True:
                self.connection.recv_bytes()


class ForkServer:
    """A process that calls `preload()` once, and forks a child to run each `target(connection)`.

    Both functions must be importable. The fork server never receives a request's data, so no state
    passes between children. It starts on first use, and again if it has died. When its parent
    exits, even by SIGKILL, it kills its children and itself.

    On platforms other than Linux, each child is a new interpreter started by `multiprocessing`.
    """

    def __init__(self, target: ChildFunction, preload: Callable[[], None]) -> None:
        self._target, self._preload = target, preload
        self._lock = threading.Lock()
        self._process: subprocess.Popen[bytes] | None = None
        self._control_socket: socket.socket

    def create_child(self) -> ChildProcess:
        """Start a child, and wait until it runs. Thread-safe."""
        connection, child_connection = multiprocessing.Pipe()
        with child_connection:
            if _IS_FORK_SAFE:
                self._request_fork(child_connection)
            else:
                arguments = self._target, child_connection
                spawn_context = multiprocessing.get_context("spawn")
                spawn_context.Process(target=_run_spawned_child, args=arguments).start()
        try:
            return ChildProcess(connection)
        except EOFError:
            raise ChildProcessError("The fork server failed to start a child process.") from None

    def _request_fork(self, child_connection: Connection) -> None:
        with self._lock:
            if self._process is None or self._process.poll() is not None:
                self._start_process()
            socket.send_fds(self._control_socket, [b"\0"], [child_connection.fileno()])

    def _start_process(self) -> None:
        program = f"from {__name__} import _run_fork_server; _run_fork_server()"
        functions = self._target, self._preload
        names = [f"{function.__module__}:{function.__qualname__}" for function in functions]
        python_path = os.pathsep.join(entry or os.curdir for entry in sys.path)
        self._control_socket, server_socket = socket.socketpair()
        server_socket.setblocking(True)  # regardless of `socket.setdefaulttimeout`
        with server_socket:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-c", program, *names],
                env=os.environ | {"PYTHONPATH": python_path, "OPENBLAS_NUM_THREADS": "1"},
                stdin=server_socket.fileno(),
                stdout=subprocess.DEVNULL,
                start_new_session=True,  # a signal that drains the HTTP server must not reach it
            )


def _run_fork_server() -> None:
    """Fork a child for each file descriptor received on standard input, until that is closed."""
    target, preload = map(pkgutil.resolve_name, sys.argv[1:])
    preload()
    gc.freeze()  # a collection in a child would copy the pages of all preloaded objects
    os.dup2(1, 2)  # discard the children's diagnostics, which may quote their input
    signal.signal(signal.SIGCHLD, _reap_children)
    control_socket = socket.socket(fileno=0)
    try:
        while descriptors := socket.recv_fds(control_socket, 1, 1)[1]:
            # If the fork fails, `create_child` sees the end of file, and other children continue.
            with Connection(descriptors[0]) as connection, suppress(OSError):
                if os.fork() == 0:
                    os.dup2(1, 0)  # a child must not receive the connections of later requests
                    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
                    _run_child(target, connection)
    finally:
        os.killpg(os.getpid(), signal.SIGKILL)


def _reap_children(*_: object) -> None:
    """Reap exited children. With `SIG_IGN`, their CPU time would not be accounted for."""
    with suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass


def _run_child(target: ChildFunction, connection: Connection) -> NoReturn:
    try:
        connection.send(os.getpid())
        target(connection)
    finally:
        os._exit(1)


def _run_spawned_child(target: ChildFunction, connection: Connection) -> None:
    def exit_with_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl+C drains the HTTP server
    threading.Thread(target=exit_with_parent, daemon=True).start()
    _run_child(target, connection)
