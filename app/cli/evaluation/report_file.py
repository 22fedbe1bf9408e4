"""The destination of `--report`: validated before the run, and replaced atomically after it."""

import os
import re
import shutil
import tempfile
from pathlib import Path

from ...errors import StartupError
from .dataset import GROUND_TRUTH_SUFFIX

_HTML_START = re.compile(rb"\s*<(!doctype )?html\b", re.IGNORECASE)
_SNIFFED_BYTES = 512


def check_report_path(path: Path) -> None:
    """Raise `StartError` unless a report can be written to `path` without destroying an input."""
    try:
        if path.is_dir() or (path.exists() and not os.access(path, os.W_OK)):
            raise StartupError(f"Cannot write {path}: it is a directory or is read-only.")
        if path.is_file() and not _is_replaceable(path):
            raise StartupError(
                f"--report would overwrite {path}, which is not an HTML file; use another path."
            )
        if not _is_stream(path):
            target = Path(os.path.realpath(path, strict=os.path.ALLOW_MISSING))
            tempfile.TemporaryFile(dir=target.parent).close()
    except OSError as error:
        raise StartupError(f"Cannot write {path}: {error.strerror}.") from None


def save_report(path: Path, content: bytes) -> None:
    """Write `content` to `path`. If that fails, the previous file stays intact."""
    try:
        if _is_stream(path):
            path.write_bytes(content)
        else:
            _replace_file(path.resolve(), content)
    except OSError as error:  # name the destination, not the temporary file
        raise OSError(error.errno, error.strerror, str(path)) from None


def _is_replaceable(path: Path) -> bool:
    """No input is HTML, so testing the content protects all inputs under any link or path.
    An empty file, as `mktemp` creates, is replaceable too, unless it is an empty label."""
    with path.open("rb") as file:
        if start := file.read(_SNIFFED_BYTES):
            return bool(_HTML_START.match(start))
    return not path.resolve().name.lower().endswith(GROUND_TRUTH_SUFFIX)


def _is_stream(path: Path) -> bool:
    """A pipe or a device must be written to, not replaced."""
    return path.exists() and not path.is_file()


def _replace_file(target: Path, content: bytes) -> None:
    with tempfile.TemporaryDirectory(prefix=".ctcd-", dir=target.parent) as directory:
        temporary = Path(directory, target.name)
        with temporary.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, temporary)
        temporary.replace(target)
