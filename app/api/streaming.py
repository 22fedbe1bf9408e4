"""Stream a document as newline-delimited JSON: one page a line, and then a summary."""

import asyncio
from contextlib import closing
from typing import Any

import orjson
from starlette.types import Send

from ..exporters.json_lines import build_stream_summary
from ..exporters.json_output import serialize_json
from ..exporters.registry import FORMATS_BY_MEDIA_TYPE, NDJSON
from ..runtime.context import RequestContext
from ..service.documents import FailedPage
from ..service.options import Options
from .error_responses import build_error_object
from .responses import select_media_type
from .state import ApplicationState
from .transfer import Transfer

(_MEDIA_TYPE,) = NDJSON.media_types
# The second header keeps nginx from collecting the lines.
_HEADERS = (b"content-type", _MEDIA_TYPE.encode()), (b"x-accel-buffering", b"no")


def is_stream_requested(accept: bytes) -> bool:
    return select_media_type(accept, FORMATS_BY_MEDIA_TYPE) == _MEDIA_TYPE


class PageStream:
    """Create it on the event loop, and call `send_pages` on the request's thread.

    The response starts with the first page, so an error that precedes it keeps its HTTP status.
    """

    def __init__(
        self, state: ApplicationState, transfer: Transfer, send: Send, context: RequestContext
    ) -> None:
        self._state, self._transfer, self._send, self._context = state, transfer, send, context
        self._loop, self._has_started = asyncio.get_running_loop(), False

    def send_pages(self, data: Any, options: Options) -> bytes:
        """Send each page's line before further pages start. Return the last line, unsent."""
        context, page_count, failed_numbers = self._context, 0, []
        pages = self._state.service.iter_pages(data, options, context, continue_on_error=True)
        with closing(pages):
            for page, _ in pages:
                if isinstance(page, FailedPage):
                    failed_numbers.append(page.number)
                    fields = {"number": page.number, "error": build_error_object(page.error)}
                    line = orjson.dumps(fields)
                else:
                    line = serialize_json(page)
                sent = asyncio.run_coroutine_threadsafe(self.send_line(line), self._loop)
                with context.register_cancel_callback(sent.cancel), context.wait_for_client():
                    sent.result()
                page_count += 1
                self._state.metrics.record_observations(context.pop_observations())
        return orjson.dumps(build_stream_summary(page_count, failed_numbers))

    async def send_line(self, line: bytes, *, is_last: bool = False) -> None:
        if not self._has_started:
            self._has_started = True
            await self._send({"type": "http.response.start", "status": 200, "headers": [*_HEADERS]})
        await self._transfer.send_stream_part(self._send, line + b"\n", is_last=is_last)
