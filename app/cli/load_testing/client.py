"""`LoadClient`: an HTTP client that sends requests on many connections and times them."""

import asyncio
import math
from collections.abc import Callable, Iterable, Mapping
from time import perf_counter
from typing import NamedTuple, Protocol, Self

import aiohttp
from yarl import URL

TIMEOUT_STATUS, CONNECTION_ERROR_STATUS = "timeout", "connection"
_RECONNECT_DELAY_SECONDS = 0.05  # avoids a busy loop while the server is down


class HttpRequest(Protocol):
    """A POST request, or a GET request if `content_type` is empty."""

    @property
    def url(self) -> URL | str: ...
    @property
    def content_type(self) -> str: ...
    @property
    def body(self) -> bytes: ...


class TimedResponse(NamedTuple):
    """A response with its `perf_counter` timestamps.

    `status` is an HTTP status such as "200", `TIMEOUT_STATUS`, or `CONNECTION_ERROR_STATUS`, in
    which case `body` holds the error message.
    """

    status: str
    body: bytes
    headers: Mapping[str, str]
    sent_at: float
    completed_at: float


class LoadClient:
    """A request ends after `timeout` seconds or at the `perf_counter` time `deadline`."""

    def __init__(
        self,
        timeout: float,
        *,
        deadline: float = math.inf,
        api_key: str | None = None,
        base_url: str | None = None,
    ) -> None:
        self._timeout, self._deadline = timeout, deadline
        self._session = aiohttp.ClientSession(
            base_url,
            connector=aiohttp.TCPConnector(limit=0),
            headers={"Authorization": f"Bearer {api_key}"} if api_key else {},
            skip_auto_headers=("Accept", "Accept-Encoding", "User-Agent"),
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(),
        )

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._session.close()

    async def send_request(self, request: HttpRequest) -> TimedResponse:
        """Send `request`. A timeout or a connection error is returned as a status, not raised."""
        sent_at, media_type = perf_counter(), request.content_type
        data = aiohttp.BytesPayload(request.body, content_type=media_type) if media_type else None
        try:
            async with (
                asyncio.timeout(min(self._timeout, self._deadline - sent_at)),
                self._session.request(
                    "POST" if media_type else "GET", request.url, data=data, allow_redirects=False
                ) as response,
            ):
                body = await response.read()
        except TimeoutError:
            return TimedResponse(TIMEOUT_STATUS, b"", {}, sent_at, perf_counter())
        except (aiohttp.ClientError, ValueError) as error:
            message = str(error).encode(errors="replace")
            return TimedResponse(CONNECTION_ERROR_STATUS, message, {}, sent_at, perf_counter())
        return TimedResponse(str(response.status), body, response.headers, sent_at, perf_counter())

    async def send_scheduled_requests[Request: HttpRequest](
        self,
        schedule: Iterable[tuple[Request, float]],
        connection_count: int,
        on_response: Callable[[Request, float, TimedResponse], None],
    ) -> None:
        """Send each (request, scheduled time) once that time has come and a connection is free.

        Times are `perf_counter` values. `on_response` receives each pair with its response.
        """
        shared_schedule = iter(schedule)

        async def run_connection() -> None:
            for request, scheduled_at in shared_schedule:
                if (now := perf_counter()) >= self._deadline:
                    return
                if scheduled_at > now:
                    await asyncio.sleep(scheduled_at - now)
                on_response(request, scheduled_at, response := await self.send_request(request))
                if response.status == CONNECTION_ERROR_STATUS:
                    await asyncio.sleep(_RECONNECT_DELAY_SECONDS)

        await asyncio.gather(*(run_connection() for _ in range(connection_count)))
