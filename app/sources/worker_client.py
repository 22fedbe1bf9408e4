"""`WorkerClient`: decodes one file in a child process, which is killed on cancellation."""

import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from multiprocessing.connection import Connection
from typing import Any, Self

from PIL import Image

from ctc_core import Interrupted

from ..errors import MalformedInputError, RequestError
from ..runtime.context import RequestContext
from ..runtime.costs import PageClass
from ..runtime.fork_server import ChildProcess, ForkServer
from . import worker
from .text_layer import LayeredPage, PageContent

_FORK_SERVER = ForkServer(worker.serve_file, worker.preload_decoders)


class WorkerClient:
    """The file is sent and parsed once. Any thread may then request its pages.

    An exchange that is cancelled, or in which the child crashes, ends the child. The next exchange
    starts another, so the other pages of the file are not affected.
    """

    page_count: int

    def __init__(
        self, data: bytes, max_pixels: int, password: str | None, page_class: PageClass
    ) -> None:
        self._data, self._max_pixels, self._password = data, max_pixels, password
        self._page_class = page_class
        self._child: ChildProcess | None = None
        self._lock, self._is_closed = threading.Lock(), False

    @classmethod
    @contextmanager
    def open_file(
        cls,
        data: bytes,
        max_pixels: int,
        password: str | None,
        page_class: PageClass,
        context: RequestContext,
    ) -> Iterator[Self]:
        """Open `data` in a new child, which lives until the block ends."""
        with closing(cls(data, max_pixels, password, page_class)) as client:
            client.page_count = client._run_exchange(context, client._call_reader, "count_pages")
            yield client

    @contextmanager
    def open_content(
        self, index: int, context: RequestContext, *, use_text_layer: bool
    ) -> Iterator[PageContent]:
        """Yield a page. `use_text_layer` requires a PDF file."""

        def fetch_image(method_name: str, *arguments: object) -> Any:
            return self._run_exchange(context, self._fetch_image, method_name, index, *arguments)

        pixel_count = self._run_exchange(context, self._call_reader, "count_pixels", index)
        with context.reserve_pixels(self._page_class, pixel_count):
            if use_text_layer and (preview := fetch_image("read_text_layer")):
                render = partial(fetch_image, "render_page")
                yield LayeredPage(preview.info.pop("text_layer"), preview, render)
                return
            image = fetch_image("render_page")
            if self.page_count == 1:
                self._close_child()  # free the decoder's buffers
            yield image

    def close(self) -> None:
        """End the child, and with it the exchange of a page that is still in progress."""
        self._is_closed = True
        if child := self._child:
            child.kill()
        with self._lock:
            self._close_child()

    def _close_child(self) -> None:
        child, self._child = self._child, None
        if child:
            child.close()

    def _run_exchange[Result](
        self, context: RequestContext, exchange: Callable[..., Result], *arguments: object
    ) -> Result:
        """Return `exchange(*arguments)`, called with exclusive use of the connection."""

        def run_locked() -> Result:
            with ExitStack() as stack:
                with context.pause_page_timer():
                    stack.enter_context(self._lock)
                is_new = self._child is None
                child = self._child = self._child or _FORK_SERVER.create_child()
                try:
                    with context.register_cancel_callback(child.kill):
                        if self._is_closed:
                            raise EOFError
                        if is_new:
                            self._send_file()
                        result = exchange(*arguments)
                    context.interrupt.check()  # or a killed child would serve the next exchange
                except EOFError, OSError, Interrupted:
                    self._close_child()
                    raise
                return result

        try:
            return context.run_blocking(run_locked)
        except ChildProcessError:  # the fork server failed, which the file did not cause
            raise
        except EOFError, OSError:
            context.interrupt.check()
            raise MalformedInputError(
                "The decoder process terminated: the file is damaged or needs too much memory.",
                "invalid_image",
            ) from None

    @property
    def _connection(self) -> Connection:
        assert self._child
        return self._child.connection

    def _send_file(self) -> None:
        self._connection.send((self._max_pixels, self._password))
        self._connection.send_bytes(self._data)

    def _fetch_image(self, method_name: str, *arguments: object) -> Image.Image | None:
        if not (header := self._call_reader(method_name, *arguments)):
            return None
        mode, size, info = header
        image = Image.new(mode, size, None)
        for _, top, width, bottom in worker.iter_strip_boxes(size):
            pixels = self._connection.recv_bytes()
            image.paste(Image.frombytes(mode, (width, bottom - top), pixels), (0, top))
        image.info = info
        return image

    def _call_reader(self, method_name: str, *arguments: object) -> Any:
        self._connection.send((method_name, arguments))
        result = self._connection.recv()
        if isinstance(result, RequestError):
            # Raise a copy: `result` would form a cycle with this frame, and keep the file alive.
            raise type(result)(str(result), result.code)
        return result
