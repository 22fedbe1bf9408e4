"""The ASGI endpoint of every POST route: admit, receive, parse, run and respond.

It bypasses FastAPI, because a rejection must precede reading the body, and because FastAPI's
parameter handling costs more than a small decode.
"""

import asyncio
from collections.abc import Callable
from functools import partial
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np
from starlette.types import Receive, Scope, Send

from ...errors import (
    DeadlineExceededError,
    NotReadyError,
    UnsupportedMediaTypeError,
    check_limit,
    quote_name,
)
from ...runtime.context import RequestContext
from ...service.options import DOCUMENT, Operation
from ..batch import run_batch
from ..parsing.request import ParsedRequest, classify_body, parse_request
from ..responses import EncodedResponse, encode_result, export_document
from ..state import ApplicationState
from ..streaming import PageStream, is_stream_requested
from ..transfer import ClientDisconnectedError, Transfer

# A small request runs inline, on the event loop, as that costs less than a handoff to a thread.
# These are allowlists, so a request with a new option runs on a thread.
_INLINE_OPTIONS = frozenset(
    ("kind", "alphabet", "blank", "space", "length", "model", "details", "label", "gradient")
) | {"decoder", "beam_width"}
_INLINE_DECODERS = ("greedy", "beam", "prefix_beam")
_MAX_INLINE_BODY_BYTES = 256 << 10
_MAX_INLINE_MATRIX_CELLS = 50_000
_MAX_INLINE_SEARCH_CELLS = 10_000
_MAX_INLINE_CHARACTERS = 1000


class RouteSpec(NamedTuple):
    """The route `/v1/NAME` of an operation."""

    operation: Operation
    summary: str
    response_type: Any
    """The type of the JSON response, or None if there is none."""
    other_media_types: tuple[str, ...] = ()
    """The media types of the responses other than JSON."""
    example: dict[str, Any] | None = None
    has_batch: bool = False
    """Whether `/v1/NAME/batch` exists too."""
    can_run_inline: bool = False
    """Whether a small matrix with basic options takes about a millisecond."""


class Endpoint:
    def __init__(self, state: ApplicationState, spec: RouteSpec, *, is_batch: bool) -> None:
        self._state, self.spec, self.is_batch = state, spec, is_batch
        self.path = f"/v1/{spec.operation.name}" + "/batch" * is_batch

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        scope["route"] = self  # as FastAPI's routes do; the middleware reads its `path`
        self._check_admission(scope["ctcd.headers"])
        transfer = Transfer(self._state.buffer_budget)
        try:
            accept = scope["ctcd.headers"].get(b"accept", b"")
            if self.spec.operation is DOCUMENT and is_stream_requested(accept):
                stream = PageStream(self._state, transfer, send, scope["ctcd.context"])
                await self._run_stream(scope, receive, await transfer.receive_body(receive), stream)
                return
            response = await self._run_request(scope, receive, await transfer.receive_body(receive))
            await transfer.send_result(send, *response)
        except ClientDisconnectedError:
            pass
        finally:
            transfer.reserve_bytes(0)

    def _check_admission(self, headers: dict[bytes, bytes]) -> None:
        """Raise any error that can be detected before the body is read."""
        if not self._state.readiness.has_warmed_up:
            raise NotReadyError("The server is warming up. Retry when /readyz returns 200.")
        media_type = headers.get(b"content-type", b"").partition(b";")[0]
        classify_body(self.spec.operation, self.is_batch, media_type)
        if (encoding := headers.get(b"content-encoding", b"identity")) != b"identity":
            raise UnsupportedMediaTypeError(
                f"Content-Encoding {quote_name(encoding.decode('latin-1'))} is not supported. "
                "Send the body uncompressed."
            )
        limit, size = self._state.settings.max_body_bytes, int(headers.get(b"content-length", 0))
        check_limit(limit, size, "bytes in the body", "max_body_bytes")
        self._state.admission.check_capacity()

    async def _run_request(self, scope: Scope, receive: Receive, body: bytes) -> EncodedResponse:
        service, admission, spec = self._state.service, self._state.admission, self.spec
        headers, context = scope["ctcd.headers"], scope["ctcd.context"]
        arguments = self._get_parse_arguments(scope, body)
        context.record_stage_time(None)
        if self.is_batch:
            task = partial(run_batch, service, *arguments, context)
            return await self._run_on_thread(task, context, receive)
        parse_body, request = partial(parse_request, *arguments, context.interrupt), None

        def run_operation() -> EncodedResponse:
            input_data, options = request or context.run_stage("parse", parse_body)
            accept = headers.get(b"accept", b"")
            if spec.operation is DOCUMENT:
                return export_document(service, input_data, options, context, accept)
            result = service.run(spec.operation, input_data, options, context)
            return encode_result(result, accept, service.settings.max_reply_bytes)

        if spec.can_run_inline and len(body) <= _MAX_INLINE_BODY_BYTES and admission.can_run_inline:
            start_time = perf_counter()
            try:
                request = context.run_stage("parse", parse_body)
                if _is_inline_eligible(request):
                    return run_operation()
            finally:
                admission.record_inline_time(perf_counter() - start_time)
        return await self._run_on_thread(run_operation, context, receive)

    async def _run_stream(
        self, scope: Scope, receive: Receive, body: bytes, stream: PageStream
    ) -> None:
        context = scope["ctcd.context"]
        parse_body = partial(
            parse_request, *self._get_parse_arguments(scope, body), context.interrupt
        )
        context.record_stage_time(None)
        last_line = await self._run_on_thread(
            lambda: stream.send_pages(*context.run_stage("parse", parse_body)), context, receive
        )
        await stream.send_line(last_line, is_last=True)

    def _get_parse_arguments(
        self, scope: Scope, body: bytes
    ) -> tuple[Operation, bytes, bytes, bytes]:
        content_type = scope["ctcd.headers"].get(b"content-type", b"")
        return self.spec.operation, content_type, scope["query_string"], body

    async def _run_on_thread[Result](
        self, task: Callable[[], Result], context: RequestContext, receive: Receive
    ) -> Result:
        """Run `task`, and cancel it at the deadline or when the client disconnects."""
        admission, deadline = self._state.admission, self._state.settings.deadline
        future = admission.submit_task(context, task)
        disconnect = asyncio.ensure_future(receive())  # the only message that can follow the body
        assert context.progress
        try:
            while (seconds := context.progress.expiry_time - perf_counter()) > 0:
                timeout = min(seconds, deadline)  # a document moves its expiry
                await asyncio.wait(
                    (future, disconnect), timeout=timeout, return_when="FIRST_COMPLETED"
                )
                if future.done():
                    return future.result()
                if disconnect.done():
                    raise ClientDisconnectedError
            admission.dispatcher.check_started(context)
            raise DeadlineExceededError(
                f"The request exceeded deadline={deadline:g} s. "
                "Send a smaller input or reduce beam_width."
            )
        finally:
            future.cancel()
            disconnect.cancel()
            context.cancel()
            del future  # break the cycle future -> exception -> this frame, which retains the body


def _is_inline_eligible(request: ParsedRequest) -> bool:
    matrix, options = request
    return (
        isinstance(matrix, np.ndarray)
        and options.model_fields_set <= _INLINE_OPTIONS
        and options.decoder in _INLINE_DECODERS
        and matrix.ndim >= 2
        and matrix.size <= _MAX_INLINE_MATRIX_CELLS
        and matrix.shape[-2] * max(options.effective_beam_width, 16) <= _MAX_INLINE_SEARCH_CELLS
        and len(options.label or "") <= _MAX_INLINE_CHARACTERS
        and len(options.space or "") <= _MAX_INLINE_CHARACTERS
        and _measure_alphabet(options.alphabet or "") <= _MAX_INLINE_CHARACTERS
    )


def _measure_alphabet(alphabet: Any) -> int:
    """Return the number of characters, plus one per token if `alphabet` is a list."""
    return len(alphabet) if isinstance(alphabet, str) else len(alphabet) + len("".join(alphabet))
