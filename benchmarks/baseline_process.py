"""Run a baseline from `python311_baselines.py` in a child process, which uv starts."""

import pickle
import subprocess
import sys
import weakref
from pathlib import Path
from typing import Any

_SCRIPT_PATH = Path(__file__).with_name("python311_baselines.py")


class BaselineProcess:
    """A proxy for the call that the script's function `builder_name` returns for `arguments`.

    The child inherits the CPU affinity and times the call itself, so timings exclude the pipe.
    """

    def __init__(self, builder_name: str, *arguments: object) -> None:
        command = [sys.executable, "-m", "uv", "run", "--quiet", "--script", str(_SCRIPT_PATH)]
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        weakref.finalize(self, self._process.communicate)
        self._result = self._send_request((builder_name, arguments))

    def __call__(self) -> Any:
        """Return the stored result of the child's first call."""
        return self._result

    def timeit(self, call_count: int) -> float:
        """Return the seconds for `call_count` calls, as `timeit.Timer.timeit` does."""
        return float(self._send_request(call_count))

    def _send_request(self, request: object) -> Any:
        assert self._process.stdin and self._process.stdout
        pickle.dump(request, self._process.stdin)
        self._process.stdin.flush()
        return pickle.load(self._process.stdout)
