"""`Readiness`: whether a worker has warmed up, and whether its models still run."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

from ..errors import InferenceError, NotReadyError

_PROBE_TIMEOUT_SECONDS = 0.8  # within the second that Kubernetes gives a probe by default


class Readiness:
    """Use it only from the event loop, once the worker has warmed up.

    A worker that is not ready gets no requests, so only a test input can show that it recovered.
    """

    def __init__(self) -> None:
        self.has_warmed_up = self.has_inference_error = False
        self._probe: asyncio.Future[None] | None = None

    async def check(self, run_test_input: Callable[[], None]) -> None:
        """Raise `NotReadyError` during the warm-up, and after an error until a test input runs."""
        if not self.has_warmed_up:
            raise NotReadyError("The server is warming up.")
        if not self.has_inference_error:
            return
        if self._probe is None or self._probe.done():
            self._probe = asyncio.ensure_future(self._run_probe(run_test_input))
        await asyncio.wait([self._probe], timeout=_PROBE_TIMEOUT_SECONDS)
        if self.has_inference_error:
            raise NotReadyError("A model failed, and a test input has not run on it since.")

    async def _run_probe(self, run_test_input: Callable[[], None]) -> None:
        with suppress(InferenceError):
            await asyncio.to_thread(run_test_input)
            self.has_inference_error = False
