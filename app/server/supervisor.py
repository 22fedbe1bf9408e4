"""Run workers under uvicorn: one in this process, or several that share a port.

`Worker` is imported inside functions, so that the supervisor process loads no models and no NumPy.
"""

import contextlib
import json
import math
import os
import signal
import socket
import sys
import tempfile
import threading
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import uvicorn
from uvicorn.supervisors import Multiprocess

from ..errors import StartupError
from ..runtime import logs
from ..runtime.logs import logger
from ..settings import Settings, load_settings

_TCP_NOTSENT_LOWAT = 25  # on Linux; not every build of Python has the constant
_MAX_UNSENT_BYTES = 256 << 10


def run_server(settings: Settings) -> None:
    """Serve until a signal arrives. Raise `StartupError` if the server cannot start."""
    logs.configure_logging(settings.log_format)
    with _bind_socket(settings) as listener:
        (_run_single_worker if settings.workers == 1 else _run_supervisor)(settings, listener)


def _bind_socket(settings: Settings) -> socket.socket:
    """Bind before the models load, to fail early. Connections fail until a worker listens."""
    listener = socket.socket(socket.AF_INET6 if ":" in settings.host else socket.AF_INET)
    if os.name == "posix":  # on Windows, SO_REUSEADDR would let two servers share a port
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, True)
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
    if sys.platform == "linux":  # or megabytes of a stream would queue up for a slow client
        listener.setsockopt(socket.IPPROTO_TCP, _TCP_NOTSENT_LOWAT, _MAX_UNSENT_BYTES)
    try:
        listener.bind((settings.host, settings.port))
    except OSError as error:
        listener.close()
        address = f"host={settings.host}, port={settings.port}"
        raise StartupError(f"Cannot listen on {address}: {error.strerror}.") from None
    return listener


def _build_uvicorn_config(
    app: Any, settings: Settings, listener: socket.socket, *, factory: bool = False
) -> uvicorn.Config:
    host = f"[{settings.host}]" if ":" in settings.host else settings.host
    logger.info("Starting on http://%s:%d%s", host, listener.getsockname()[1], settings.root_path)
    return uvicorn.Config(
        app,
        factory=factory,
        workers=settings.workers,
        http=f"{__package__}.http_protocol:HttpProtocol",
        ws="none",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=75,  # longer than a proxy's, so that it never reuses a closed socket
        timeout_graceful_shutdown=math.ceil(settings.deadline) + 5,
        timeout_worker_healthcheck=60,  # also the time in which SIGHUP expects a worker to warm up
    )


def _run_single_worker(settings: Settings, listener: socket.socket) -> None:
    """Warm up while listening, so that health checks pass while the kernels compile."""
    from .worker import Worker

    worker, startup_errors = Worker(settings), list[StartupError]()
    worker.load_service()
    server = uvicorn.Server(_build_uvicorn_config(worker.create_app(), settings, listener))

    def warm_up_worker() -> None:
        try:
            worker.warm_up()
            worker.log_readiness()
        except StartupError as error:
            startup_errors.append(error)
            server.should_exit = True

    threading.Thread(target=warm_up_worker, daemon=True).start()
    with contextlib.suppress(KeyboardInterrupt):  # uvicorn raises it again after draining
        server.run([listener])
    if startup_errors:
        raise startup_errors[0]


class _Supervisor(Multiprocess):
    def terminate_all(self) -> None:
        """Close the socket first: while it is open, new connections hang instead of failing."""
        for listener in self.sockets:
            listener.close()
        super().terminate_all()


def _run_supervisor(settings: Settings, listener: socket.socket) -> None:
    """Run `settings.workers` processes that serve the same models and share their metrics."""
    try:
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            os.environ["CTCD_MODEL"] = json.dumps(pool.submit(_run_preflight, settings).result())
    except BrokenExecutor:
        message = "A worker was killed while loading the models. Check the memory limit."
        raise StartupError(message) from None
    shared_memory = Path("/dev/shm")  # writable even if the root file system is read-only
    parent_directory = os.environ.get(
        "PROMETHEUS_MULTIPROC_DIR", shared_memory if os.access(shared_memory, os.W_OK) else None
    )
    with tempfile.TemporaryDirectory(prefix="ctcd-", dir=parent_directory) as metrics_directory:
        os.environ["PROMETHEUS_MULTIPROC_DIR"] = metrics_directory
        app_factory = f"{__name__}:create_ready_app"
        config = _build_uvicorn_config(app_factory, settings, listener, factory=True)
        supervisor = _Supervisor(config, [listener])
        supervisor.run()
    if any(process.exitcode == uvicorn.config.STARTUP_FAILURE for process in supervisor.processes):
        raise StartupError("A worker failed to start. The cause is in the server log.")


def _run_preflight(settings: Settings) -> list[str]:
    """Download and validate the models and compile the kernels. Return the models to serve."""
    os.environ.pop("PROMETHEUS_MULTIPROC_DIR", None)  # this process must leave no metrics files
    from ..models import resolver
    from .worker import Worker

    logs.configure_logging(settings.log_format)
    models = settings.model or resolver.select_default_models()
    worker = Worker(settings.model_copy(update={"model": models}))
    worker.load_service()
    worker.warm_up()
    return models


def create_ready_app() -> Any:
    """Warm up before accepting connections, so that the other workers take the load meanwhile."""
    drain_handler = signal.signal(signal.SIGTERM, signal.SIG_DFL)  # no request is in flight yet
    from .worker import Worker

    worker = Worker(load_settings())
    try:
        worker.load_service()
        worker.warm_up()
    except StartupError as error:
        logger.error("%s", error)
        raise SystemExit(uvicorn.config.STARTUP_FAILURE) from None
    worker.log_readiness()
    signal.signal(signal.SIGTERM, drain_handler)
    return worker.create_app()
