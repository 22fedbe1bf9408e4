"""Model downloads from the Hugging Face hub. Cached models load without network access."""

import contextlib
import hashlib
import time
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

from ..errors import StartupError
from ..runtime.logs import logger

_GRAPH_FILE_NAME, _CONFIG_FILE_NAME = "inference.onnx", "inference.yml"
_MODEL_FILE_PATTERNS = [
    "*.onnx",
    "*.onnx_data",
    "*.onnx.data",
    "model.toml",
    _CONFIG_FILE_NAME,
    "*.txt",
]
_TIMEOUTS: Any = (3, 8, 8, 8)  # seconds: connect, read, write, connection pool
_MAX_SOCKET_TIMEOUT_SECONDS = (2**31 - 1) // 1000  # poll(2) takes milliseconds in a C int
_RETRY_DELAYS = (0.5, 1, 2)  # seconds


class ModelPin(NamedTuple):
    """A fixed revision of a repository. `sha256` is the hash of its graph file."""

    repository: str
    commit: str
    sha256: str
    files: tuple[str, ...] = (_CONFIG_FILE_NAME, _GRAPH_FILE_NAME)


RECOGNIZER_PINS = {
    "ppocrv6-tiny": ModelPin(
        "PaddlePaddle/PP-OCRv6_tiny_rec_onnx",
        "2612ab37152ae0a677521bae4e1e3d4fb4cf7c30",
        "9ef676d6ed3c88256a2d92c640c44f25b0c40947e111b14b8be8f594091563e6",
    ),
    "ppocrv6-small": ModelPin(
        "PaddlePaddle/PP-OCRv6_small_rec_onnx",
        "b8f84f0b80c529de40b4fbb3544b84fa7233a513",
        "5435fd747c9e0efe15a96d0b378d5bd157e9492ed8fd80edf08f30d02fa24634",
    ),
    "ppocrv6-medium": ModelPin(
        "PaddlePaddle/PP-OCRv6_medium_rec_onnx",
        "50c7eacafc52fa7bcf4194e8cd08e46f8558504b",
        "9c09abf0957f7968c7586464b7397b84ad2387a0497a351af40e9acc71b673ba",
    ),
}
DETECTOR_PINS = {
    "ppocrv6-small": ModelPin(
        "PaddlePaddle/PP-OCRv6_small_det_onnx",
        "28fe5895c24fd108c19eb3e8479f4ab385fbfc62",
        "d73e0058b7a8086bbd57f3d10b8bcd4ff95363f67e06e2762b5e814fe9c9410e",
        (_GRAPH_FILE_NAME,),
    ),
}


def compute_sha256(path: Path) -> str:
    """Return the file's hex digest, which is cached until its modification time changes."""
    return _compute_sha256_cached(path, path.stat().st_mtime_ns)


@cache
def _compute_sha256_cached(path: Path, _mtime_ns: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _import_client() -> Any:
    """Import `huggingface_hub`, which is slow, and cap its timeouts from the environment.

    Users set a huge value to mean "no timeout", and a socket raises `OverflowError` for it.
    """
    import huggingface_hub
    from huggingface_hub import constants

    for name in ("HF_HUB_ETAG_TIMEOUT", "HF_HUB_DOWNLOAD_TIMEOUT"):
        setattr(constants, name, min(getattr(constants, name), _MAX_SOCKET_TIMEOUT_SECONDS))
    return huggingface_hub


def fetch_pinned_model(pin: ModelPin) -> Path:
    """Download the uncached files of `pin`, verify the graph's hash, and return their directory."""
    client = _import_client()

    def download_file(name: str) -> str:
        # Probe with short timeouts first: the download retries an unreachable hub for a long time.
        url = client.hf_hub_url(pin.repository, name, revision=pin.commit)
        client.get_hf_file_metadata(url, timeout=_TIMEOUTS)
        logger.info("Downloading %s from %s.", name, pin.repository)
        return str(client.hf_hub_download(pin.repository, name, revision=pin.commit))

    for name in pin.files:
        path = client.try_to_load_from_cache(pin.repository, name, revision=pin.commit)
        if not isinstance(path, str):
            path = _download_with_retries(pin.repository, partial(download_file, name))
    graph_path = Path(str(path)).with_name(_GRAPH_FILE_NAME)
    if (actual_sha256 := compute_sha256(graph_path)) != pin.sha256:
        raise StartupError(
            f"{graph_path.resolve()} has SHA-256 {actual_sha256}, expected {pin.sha256}; "
            "delete the file and restart."
        )
    return graph_path.parent


def fetch_repository(repository: str, revision: str | None) -> Path:
    """Return the directory of a snapshot, and download it unless a cached one has a graph."""
    client = _import_client()

    def get_snapshot(*, offline: bool) -> str:
        directory = client.snapshot_download(
            repository,
            revision=revision,
            allow_patterns=_MODEL_FILE_PATTERNS,
            local_files_only=offline,
        )
        return str(directory)

    def download_snapshot() -> str:
        client.model_info(repository, revision=revision, timeout=_TIMEOUTS)
        return get_snapshot(offline=False)

    with contextlib.suppress(OSError, ValueError):
        if any((directory := Path(get_snapshot(offline=True))).rglob("*.onnx")):
            return directory
    return Path(_download_with_retries(repository, download_snapshot))


def _download_with_retries(repository: str, download: Callable[[], str]) -> str:
    """Return `download()`, retrying transient errors, but not connection errors or timeouts."""
    delays = list(_RETRY_DELAYS)
    while True:
        try:
            return download()
        except Exception as error:  # the client propagates its HTTP library's exceptions
            cause, is_transient = _classify_error(error)
        if not is_transient or not delays:
            raise StartupError(f"{repository} is not cached and cannot be downloaded ({cause}).")
        logger.warning("The download of %s failed (%s); retrying.", repository, cause)
        time.sleep(delays.pop(0))


def _classify_error(error: BaseException) -> tuple[str, bool]:
    """Return a description of the underlying cause of `error`, and whether it is transient."""
    if status := getattr(getattr(error, "response", None), "status_code", None):
        return f"HTTP {status}", status in (408, 429) or status >= 500
    name = type(error).__name__
    if name == "LocalEntryNotFoundError" and error.__cause__:
        return _classify_error(error.__cause__)
    if name == "OfflineModeIsEnabled":
        return "HF_HUB_OFFLINE is set", False
    return f"{name}: {error}", name in ("ReadError", "RemoteProtocolError")
