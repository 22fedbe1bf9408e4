"""The lifecycle of one serving process: loading, warm-up and shutdown."""

import asyncio
import gc
import math
import sys
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager

from fastapi import FastAPI

from ctc_core import Interrupt
from ctc_core.cores import count_usable_cores

from ..api.application import create_app
from ..api.parsing.json_body import parse_body_fields
from ..api.state import ApplicationState
from ..errors import StartupError
from ..runtime import logs, memory
from ..runtime.logs import logger
from ..service.service import Service
from ..service.warm_up import warm_up
from ..settings import Settings

_GIL_SWITCH_SECONDS = 0.0005  # each step of the event loop may wait this long for a busy thread


class Worker:
    """Call `load_service`, then `warm_up`. Each raises only `StartupError`."""

    def __init__(self, settings: Settings) -> None:
        thread_count = settings.threads or math.ceil(count_usable_cores() / settings.workers)
        self._state = ApplicationState(settings, thread_count)

    def load_service(self) -> None:
        logs.configure_logging(self._state.settings.log_format)
        memory.configure_malloc()
        with _translate_startup_errors("Loading"):
            self._state.service = Service.load(self._state.settings)

    def warm_up(self) -> None:
        """Compile or load every kernel, then mark the worker as ready."""
        with _translate_startup_errors("The warm-up"):
            warm_up(self._state.service)
            parse_body_fields(b"{}", (), Interrupt())
        gc.collect()
        gc.freeze()  # otherwise every full collection would traverse the compiler's objects
        memory.trim_heap()
        self._state.readiness.has_warmed_up = True

    def log_readiness(self) -> None:
        model_names = ", ".join(self._state.service.registry.models)
        logger.info("Ready with %s on %d threads.", model_names, self._state.admission.thread_count)

    def create_app(self) -> FastAPI:
        return create_app(self._state, self._manage_lifespan)

    @asynccontextmanager
    async def _manage_lifespan(self, _: FastAPI) -> AsyncIterator[None]:
        # Under plain uvicorn, warm up before accepting: ready workers may share the port.
        if not hasattr(self._state, "service"):
            self.load_service()
            self.warm_up()
            self.log_readiness()
        sys.setswitchinterval(_GIL_SWITCH_SECONDS)
        timeout_task = asyncio.create_task(self._state.buffer_budget.enforce_timeouts())
        try:
            yield
        finally:
            timeout_task.cancel()
            self._state.admission.close()


@contextmanager
def _translate_startup_errors(step: str) -> Iterator[None]:
    """Convert any exception to a one-line `StartupError`."""
    try:
        yield
    except StartupError:
        raise
    except Exception as error:
        cause = " ".join(str(error).split())
        raise StartupError(f"{step} failed with {type(error).__name__}: {cause}") from None
