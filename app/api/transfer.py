"""Receive request bodies and send responses within a memory budget and at a minimum rate.

Uvicorn has neither a timeout for bodies and responses nor a limit on their total size. A request is
charged for the bytes that have arrived, not for its Content-Length.
"""

import asyncio
from collections.abc import Awaitable
from time import monotonic
from typing import cast

from starlette.types import Message, Receive, Send

from ..errors import ClientTimeoutError, NotReadyError, OverloadedError, check_limit
from ..runtime import memory
from ..settings import Settings
from .error_responses import Headers

_MIN_BYTES_PER_SECOND = 1000
_MAX_EXEMPT_BYTES = 64 << 10  # always admitted: a socket's own buffers hold more
_CHUNK_BYTES = 256 << 10
_SLOW_TRANSFER_SECONDS = 1.0  # a transfer that takes longer for one chunk can be evicted
_POLL_SECONDS = 0.25


class ClientDisconnectedError(Exception):
    pass


async def send_response(send: Send, status: int, headers: Headers, body: bytes) -> None:
    """Send a response in chunks, so that the connection's write buffer holds at most two."""
    headers.append((b"content-length", b"%d" % len(body)))
    await send({"type": "http.response.start", "status": status, "headers": headers})
    start = 0
    while len(body) - start > _CHUNK_BYTES:
        chunk, start = body[start : start + _CHUNK_BYTES], start + _CHUNK_BYTES
        await send({"type": "http.response.body", "body": chunk, "more_body": True})
        await asyncio.sleep(0)  # `send` never yields to the event loop if the client reads fast
    await send({"type": "http.response.body", "body": body[start:]})


class BufferBudget:
    """Enforces `max_queue_bytes` across requests. Use it only from the event loop."""

    def __init__(self, settings: Settings) -> None:
        self.settings, self.reserved_bytes = settings, 0
        self.active_transfers = set[Transfer]()

    async def enforce_timeouts(self) -> None:
        """Cancel transfers that stall or fall below the minimum rate, until this task ends."""
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            now = monotonic()
            for transfer in list(self.active_transfers):
                if transfer.get_lag_seconds(now) > transfer.timeout:
                    transfer.cancel(
                        f"Upload cancelled: the body stalled, or lagged behind "
                        f"{_MIN_BYTES_PER_SECOND:,} bytes/s, for more than "
                        f"client_timeout={transfer.timeout:g} s. Retry the request."
                    )

    def evict_slow_transfers(self, byte_count: int, requester: Transfer) -> None:
        """Free `byte_count` bytes of `max_queue_bytes` by cancelling slow transfers, largest first.

        Only transfers larger than `requester` are cancelled. Raise `OverloadedError` if that frees
        too little. The limit does not apply to a sole transfer.
        """
        limit, other_bytes = self.settings.max_queue_bytes, self.reserved_bytes - requester.size
        missing_bytes = min(self.reserved_bytes + byte_count - limit, other_bytes)
        if missing_bytes <= 0:
            return
        now = monotonic()
        candidates = [
            transfer
            for transfer in self.active_transfers
            if transfer.is_slow(now) and transfer.size > requester.size
        ]
        if sum(transfer.size for transfer in candidates) < missing_bytes:
            raise OverloadedError(
                f"Buffered bodies and responses would take {self.reserved_bytes + byte_count:,} "
                f"bytes, which exceeds max_queue_bytes={limit:,}. Retry later."
            )
        for transfer in sorted(candidates, key=lambda transfer: -transfer.size):
            missing_bytes -= transfer.size
            transfer.cancel(
                f"Upload cancelled: less than {_CHUNK_BYTES:,} bytes arrived in "
                f"{_SLOW_TRANSFER_SECONDS:g} s while max_queue_bytes={limit:,} was exhausted. "
                "Retry the request."
            )
            if missing_bytes <= 0:
                break


class Transfer:
    """One request's reservation of `size` bytes: first for its body, then for its response."""

    def __init__(self, budget: BufferBudget) -> None:
        self._budget, self.size = budget, 0
        self.timeout = budget.settings.effective_client_timeout

    async def receive_body(self, receive: Receive) -> bytes:
        try:
            return await self._run_monitored(self._receive_chunks(receive))
        except Exception:
            if self._transferred_bytes > _CHUNK_BYTES:  # no task follows that would trim the heap
                memory.schedule_heap_trim()
            raise

    async def send_result(self, send: Send, headers: Headers, body: bytes) -> None:
        """Send a response with status 200."""
        if len(body) <= _CHUNK_BYTES:
            await send_response(send, 200, headers, body)
            return

        async def send_and_record(message: Message) -> None:
            await send(message)
            self._record_progress(_CHUNK_BYTES)

        self.reserve_bytes(len(body))
        await self._run_monitored(send_response(send_and_record, 200, headers, body))

    async def send_stream_part(self, send: Send, part: bytes, *, is_last: bool) -> None:
        """Send a part of a chunked response, once the write buffer has drained."""
        self.timeout = self._budget.settings.stream_client_timeout
        message = {"type": "http.response.body", "body": part, "more_body": not is_last}
        await self._run_monitored(send(message))

    def reserve_bytes(self, size: int) -> None:
        """Set the reservation to `size` bytes. Zero releases it."""
        if size > max(self.size, _MAX_EXEMPT_BYTES):
            self._budget.evict_slow_transfers(size - self.size, self)
        self._budget.reserved_bytes += size - self.size
        self.size = size

    def get_lag_seconds(self, now: float) -> float:
        """Return the time since the last byte, or the lag behind the minimum rate if greater."""
        due_time = self._start_time + self._transferred_bytes / _MIN_BYTES_PER_SECOND
        return now - min(self._last_byte_time, due_time)

    def is_slow(self, now: float) -> bool:
        return now - self._last_chunk_time > _SLOW_TRANSFER_SECONDS

    def cancel(self, reason: str) -> None:
        """Release the reservation, and make the transfer raise `ClientTimeoutError(reason)`."""
        self._cancel_reason = reason
        self._budget.active_transfers.remove(self)
        self.reserve_bytes(0)
        self._task.cancel()

    async def _run_monitored[Result](self, operation: Awaitable[Result]) -> Result:
        self._start_time = self._last_byte_time = self._last_chunk_time = monotonic()
        self._transferred_bytes, self._task = 0, cast("asyncio.Task[None]", asyncio.current_task())
        self._budget.active_transfers.add(self)
        try:
            return await operation
        except asyncio.CancelledError:
            self._task.uncancel()
            if self in self._budget.active_transfers:  # by uvicorn's shutdown timeout, not `cancel`
                raise NotReadyError("The server is shutting down. Retry the request.") from None
            raise ClientTimeoutError(self._cancel_reason) from None
        finally:
            self._budget.active_transfers.discard(self)

    async def _receive_chunks(self, receive: Receive) -> bytes:
        chunks, limit = [], self._budget.settings.max_body_bytes
        while True:
            message = await receive()
            if message["type"] == "http.disconnect":
                raise ClientDisconnectedError
            chunks.append(message.get("body", b""))
            self._record_progress(len(chunks[-1]))
            check_limit(limit, self._transferred_bytes, "bytes in the body", "max_body_bytes")
            self.reserve_bytes(self._transferred_bytes)
            if not message.get("more_body"):
                return b"".join(chunks)

    def _record_progress(self, byte_count: int) -> None:
        self._last_byte_time = monotonic()
        if self._transferred_bytes % _CHUNK_BYTES + byte_count >= _CHUNK_BYTES:
            self._last_chunk_time = self._last_byte_time
        self._transferred_bytes += byte_count
