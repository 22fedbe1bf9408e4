"""`BuilderClient`: builds a searchable PDF file in a child process, which cancellation kills."""

import threading
from functools import cache, partial
from typing import Any

from ...document.results import Page
from ...errors import MalformedInputError, RequestError
from ...runtime.context import RequestContext
from ...runtime.costs import PageClass
from ...runtime.fork_server import ChildProcess, ForkServer
from ...sources.page_source import name_page_in_errors
from ..writer import SourceFile
from . import worker
from .job import ExportJob

_FORK_SERVER = ForkServer(worker.serve_file, worker.preload_builders)
_PAGE_CLASS = PageClass("PDF", 1 << 22)  # a request is planned by the class of its first page


@cache
def _start_fork_server() -> None:
    """Load the libraries, which takes about a second, while the first page is recognized."""
    threading.Thread(target=lambda: _FORK_SERVER.create_child().close(), daemon=True).start()


class BuilderClient:
    """The child starts with the first page, so after the request's admission."""

    def __init__(self, source: SourceFile) -> None:
        self._source, self._page_count = source, 0
        self._child: ChildProcess | None = None
        self.can_finish = False
        """False before the first page, and after an exchange that did not complete."""
        _start_fork_server()

    def add_page(self, page: Page) -> None:
        """Add the text of `page`. The deadline of a page applies to this call too."""

        def send_page(context: RequestContext) -> None:
            with context.reserve_pixels(_PAGE_CLASS, page.width * page.height, is_page=False):
                self._run_exchange(context, page)

        _, data, context, max_pixels, password, region, max_bytes = self._source
        if not self._child:
            self._child = context.run_blocking(_FORK_SERVER.create_child)
            job = ExportJob(data, max_pixels, max_bytes, password, region)
            self._page_count = context.run_page(partial(self._run_exchange, message=job))
        with name_page_in_errors(page.number, self._page_count):
            context.run_page(send_page)

    def finish(self) -> bytes:
        """Return the PDF file."""
        result: bytes = self._run_exchange(self._source.context, None)
        return result

    def close(self) -> None:
        if self._child:
            self._child.close()

    def _run_exchange(self, context: RequestContext, message: ExportJob | Page | None) -> Any:
        """Send `message`, and return the answer or raise it. See `worker.serve_file`."""
        assert self._child
        connection, self.can_finish = self._child.connection, False

        def send_and_receive() -> object:
            connection.send(message)
            return connection.recv()

        try:
            with context.register_cancel_callback(self._child.kill):
                result = context.run_blocking(send_and_receive)
        except EOFError, OSError:
            context.interrupt.check()
            raise MalformedInputError(
                "The PDF export process terminated: the file is damaged or needs too much memory.",
                "invalid_image",
            ) from None
        if isinstance(result, RequestError):
            # Raise a copy: `result` would form a cycle with this frame, and keep the file alive.
            raise type(result)(str(result), result.code)
        self.can_finish = True
        return result
