"""Server flags, CPU pinning and wrk, for the benchmarks that start real servers."""

import os
import re
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tests.servers import PPOCR_DETECTOR, PPOCR_RECOGNIZER

# Local copies of the models that `ctcd serve` downloads by default.
DEFAULT_MODEL_FLAGS = (
    *("--model", PPOCR_RECOGNIZER),
    *("--model", "builtin"),
    *("--detector", PPOCR_DETECTOR),
)


@contextmanager
def pin_to_core(index: int) -> Iterator[None]:
    """Pin this thread, and the processes that it starts, to the usable core at `index`."""
    usable_cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {sorted(usable_cores)[index % len(usable_cores)]})
    try:
        yield
    finally:
        os.sched_setaffinity(0, usable_cores)


def measure_wrk_rate(
    url: str, body: bytes, content_type: str, connections: int = 16, seconds: int = 3
) -> float:
    """POST `body` to `url` with wrk, and return the requests per second.

    Raise `RuntimeError` if any request fails.
    """
    with tempfile.TemporaryDirectory() as directory:
        body_path, script_path = Path(directory, "body"), Path(directory, "post.lua")
        body_path.write_bytes(body)
        script_path.write_text(
            f'wrk.method = "POST"\nwrk.body = io.open("{body_path}", "rb"):read("*a")\n'
            f'wrk.headers["Content-Type"] = "{content_type}"\n'
        )
        flags = ["-t1", f"-c{connections}", f"-d{seconds}s", "--timeout", "30s"]
        report = subprocess.check_output(["wrk", *flags, "-s", str(script_path), url], text=True)
    rate_match = re.search(r"Requests/sec:\s+([\d.]+)", report)
    if not rate_match or "Non-2xx" in report or "Socket errors" in report:
        raise RuntimeError(f"wrk reported failed requests or no request rate:\n{report}")
    return float(rate_match[1])
