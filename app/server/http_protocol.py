"""Uvicorn's httptools protocol, extended with what an ASGI application cannot implement.

Uvicorn alone has no timeout for headers or for a client that stops reading, does not limit the
header size, drops the body of a request that offers an upgrade, resets a connection whose body it
has not read, and reports parse errors as plain text. `api/transfer.py` monitors bodies.
"""

import asyncio
from functools import cache
from typing import Any, Literal, cast

import httptools
from uvicorn.protocols.http.httptools_impl import STATUS_LINE, HttpToolsProtocol

from ..api.error_responses import build_error_response
from ..errors import ClientTimeoutError, HeadersTooLargeError, MalformedInputError, RequestError
from ..settings import load_settings

_MAX_HEADER_BYTES = 128 << 10
_POLL_SECONDS = 0.5  # polling each connection costs less than timers for each request

_get_settings = cache(load_settings)  # uvicorn passes no custom arguments to a protocol


class _LingeringTransport:
    """A transport wrapper that coalesces writes and implements a lingering close.

    A response's headers and body take one system call. While a request is arriving, `close` only
    sets `is_lingering`: closing a socket with unread data resets the connection, and the client
    would not receive the error response (RFC 9112, section 9.6).
    """

    def __init__(self, socket: asyncio.Transport, loop: asyncio.AbstractEventLoop) -> None:
        self._socket, self._loop, self._pending_writes = socket, loop, list[bytes]()
        self.receiving: Literal["headers", "body", "invalid"] | None = None
        self.is_lingering = False

    def write(self, data: bytes) -> None:
        if not self._pending_writes:
            self._loop.call_soon(self.flush)
        self._pending_writes.append(data)

    def flush(self) -> None:
        pending_writes, self._pending_writes = self._pending_writes, []
        if pending_writes and not self._socket.is_closing():
            self._socket.writelines(pending_writes)

    def close(self) -> None:
        self.flush()
        if self.receiving and not self._socket.is_closing():
            self.is_lingering = True
            self._socket.resume_reading()
        else:
            self._socket.close()

    def is_closing(self) -> bool:
        return self.is_lingering or self._socket.is_closing()


class HttpProtocol(HttpToolsProtocol):
    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._socket, self._transport = transport, _LingeringTransport(transport, self.loop)
        self.transport = cast(Any, self._transport)
        self._is_draining = False
        self._header_bytes = self._unsent_bytes = 0
        # The time since the client last sent data, began its headers, and last read data.
        self._idle_seconds = self._header_seconds = self._write_stall_seconds = 0.0
        self._timer = self.loop.call_later(_POLL_SECONDS, self._check_timeouts)

    def connection_lost(self, exc: Exception | None) -> None:
        self._timer.cancel()
        super().connection_lost(exc)

    def data_received(self, data: bytes | memoryview) -> None:
        self._idle_seconds = 0.0
        if self._transport.is_lingering and self._transport.receiving != "body":
            return
        if self._transport.receiving == "headers":
            self._header_bytes += len(data)
        while data:
            try:
                self.parser.feed_data(data)
                break
            except httptools.HttpParserUpgrade as upgrade:
                data = self._serialize_headers_without_upgrade() + data[upgrade.args[0] :]
                self.parser = httptools.HttpRequestParser(self)
            except httptools.HttpParserError:
                detail = "The request must be valid HTTP/1.1 with exactly one Host header."
                self._reject_request(MalformedInputError(detail, "invalid_http"))
                return
        if self._transport.receiving == "headers" and self._header_bytes > _MAX_HEADER_BYTES:
            detail = f"The headers exceed {_MAX_HEADER_BYTES:,} bytes. Send options in the body."
            self._reject_request(HeadersTooLargeError(detail))

    def on_message_begin(self) -> None:
        self._transport.receiving, self._header_bytes, self._header_seconds = "headers", 0, 0.0
        super().on_message_begin()

    def on_headers_complete(self) -> None:
        if self.parser.get_method() == b"CONNECT":
            raise httptools.HttpParserError
        if not self.parser.should_upgrade():
            self._transport.receiving = "body"
            super().on_headers_complete()

    def on_message_complete(self) -> None:
        if not self.parser.should_upgrade():
            self._transport.receiving = None
            super().on_message_complete()
            if self._transport.is_lingering:
                self._socket.close()

    def on_response_complete(self) -> None:
        self._idle_seconds = 0.0
        self._transport.flush()
        if self.pipeline:
            super().on_response_complete()
        else:  # as in the base class, but `_check_timeouts` replaces its keep-alive timer
            self.server_state.total_requests += 1
            self.flow.resume_reading()

    def resume_writing(self) -> None:
        self._write_stall_seconds = 0.0
        super().resume_writing()

    def shutdown(self) -> None:
        """Keep an idle connection open for `_POLL_SECONDS`, as a request may be in transit."""
        self._is_draining, self._idle_seconds = True, 0.0
        self.retire(_POLL_SECONDS)

    def _serialize_headers_without_upgrade(self) -> bytes:
        """Return the request line and the headers except Upgrade, for parsing them again.

        The parser skips the body of a request that offers an upgrade, as those of Java's client and
        `curl --http2` do, although a server may ignore the offer.
        """
        method, version = self.parser.get_method(), self.parser.get_http_version().encode()
        fields = [b"%b: %b" % field for field in self.headers if field[0] != b"upgrade"]
        return b"\r\n".join([b"%b %b HTTP/%b" % (method, self.url, version), *fields, b"\r\n"])

    def _check_timeouts(self) -> None:
        self._timer = self.loop.call_later(_POLL_SECONDS, self._check_timeouts)
        settings, receiving = _get_settings(), self._transport.receiving
        timeout = settings.effective_client_timeout
        is_stream = self.cycle and self.cycle.chunked_encoding
        previous_bytes, self._unsent_bytes = (
            self._unsent_bytes,
            self._socket.get_write_buffer_size(),
        )
        is_stalled = 0 < self._unsent_bytes == previous_bytes
        self._write_stall_seconds = self._write_stall_seconds + _POLL_SECONDS if is_stalled else 0.0
        self._idle_seconds += _POLL_SECONDS
        if self._write_stall_seconds > (settings.stream_client_timeout if is_stream else timeout):
            self._socket.abort()
        elif self._transport.is_lingering:
            self._close_if_idle(timeout)
        elif self.cycle and not self.cycle.response_complete:
            pass  # the application enforces the timeouts of a request in progress
        elif receiving == "headers":
            self._header_seconds += _POLL_SECONDS
            if self._header_seconds > timeout:
                detail = f"The headers did not arrive within client_timeout={timeout:g} s."
                self._reject_request(ClientTimeoutError(detail))
                self._socket.close()
        else:
            self._close_if_idle(
                self.timeout_keep_alive if self.cycle and not receiving else timeout
            )

    def _close_if_idle(self, timeout: float) -> None:
        if self._idle_seconds > (_POLL_SECONDS if self._is_draining else timeout):
            self._socket.close()

    def _reject_request(self, error: RequestError) -> None:
        status, headers, body = build_error_response(error)
        headers += (b"content-length", b"%d" % len(body)), (b"connection", b"close")
        fields = b"".join(b"%b: %b\r\n" % field for field in headers)
        if not self._transport.is_lingering:  # a lingering connection has sent its response
            self._transport.write(b"%b%b\r\n%b" % (STATUS_LINE[status], fields, body))
        if self.cycle and not self.cycle.response_complete:
            self.cycle.disconnected = True
            self.cycle.message_event.set()
        self._transport.receiving = "invalid"
        self.transport.close()
