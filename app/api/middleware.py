"""Per-request middleware: path prefix, request id, authentication, timings, metrics and logging."""

import logging
import random
import re
from collections.abc import Iterable
from time import perf_counter

from starlette.routing import Match
from starlette.status import WS_1008_POLICY_VIOLATION
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ..errors import InferenceError, RequestError, UnauthorizedError
from ..runtime.context import RequestContext
from ..runtime.logs import logger
from .auth import PUBLIC_PATHS, check_authorization
from .error_responses import (
    REQUEST_ERRORS,
    build_error_response,
    get_status_code,
    report_internal_error,
)
from .routes.endpoint import Endpoint
from .state import ApplicationState
from .transfer import send_response

_VALID_REQUEST_ID = re.compile(rb"[\w.:-]{1,128}")
_CLIENT_CLOSED_REQUEST = 499  # the recorded status until a response starts


class RequestMiddleware:
    """Adds the `RequestContext` and a dict of the headers to each HTTP scope.

    It calls `endpoints` directly, since FastAPI's routing layers cost about 5% of a small decode.
    """

    def __init__(
        self, app: ASGIApp, state: ApplicationState, endpoints: Iterable[Endpoint] = ()
    ) -> None:
        self._endpoints = {("POST", endpoint.path): endpoint for endpoint in endpoints}
        self._readiness = state.readiness
        api_key = state.settings.api_key
        self._app, self._metrics, self._access_log = app, state.metrics, state.settings.access_log
        self._api_key = api_key.get_secret_value().encode() if api_key else None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            return await self._handle_http(scope, receive, send)
        if self._api_key and scope["type"] != "lifespan":
            try:
                check_authorization(self._api_key, dict(scope.get("headers", ())))
            except UnauthorizedError:
                if scope["type"] != "websocket":
                    raise
                return await send({"type": "websocket.close", "code": WS_1008_POLICY_VIOLATION})
        return await self._app(scope, receive, send)

    async def _handle_http(self, scope: Scope, receive: Receive, send: Send) -> None:
        start_time, status = perf_counter(), _CLIENT_CLOSED_REQUEST
        headers = scope["ctcd.headers"] = dict(scope["headers"])
        context = scope["ctcd.context"] = RequestContext()
        request_id = headers.get(b"x-request-id")
        if not (request_id and _VALID_REQUEST_ID.fullmatch(request_id)):
            request_id = b"%032x" % random.getrandbits(128)
        prefix = scope.get("root_path", "")
        if prefix and not f"{scope['path']}/".startswith(f"{prefix}/"):
            scope["path"] = prefix + scope["path"]  # a proxy has stripped the prefix

        async def send_with_headers(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                timings = _format_server_timing(context, perf_counter() - start_time)
                message["headers"] += [(b"x-request-id", request_id), (b"server-timing", timings)]
                if status == 408 or (status != 200 and b"expect" in headers):
                    # The next bytes could be either the rest of the body or another request.
                    message["headers"].append((b"connection", b"close"))
            await send(message)

        try:
            path = scope["path"][len(prefix) :]
            if self._api_key and not PUBLIC_PATHS.fullmatch(path):
                check_authorization(self._api_key, headers)
            app = self._endpoints.get((scope["method"], path), self._app)
            await app(scope, receive, send_with_headers)
        except Exception as error:
            if isinstance(error, InferenceError):
                self._readiness.has_inference_error = True
            if status != _CLIENT_CLOSED_REQUEST:  # the response has started, and stays truncated
                if not isinstance(error, RequestError):
                    raise
                status = get_status_code(error)
            elif isinstance(error, REQUEST_ERRORS):
                await send_response(send_with_headers, *build_error_response(error))
            else:
                response = report_internal_error(error, request_id.decode())
                await send_response(send_with_headers, *response)
        finally:
            seconds, route = perf_counter() - start_time, _get_route_template(scope)
            self._metrics.record_request(route, status, seconds)
            self._metrics.record_stage_times(context.sum_stage_times())
            self._metrics.record_observations(context.observations, seconds)
            # Under overload, a log record for each rejection would add to the load.
            if self._access_log or (status >= 400 and status not in (429, 503)):
                fields = {"request_id": request_id.decode(), "route": route, "status": status}
                fields["ms"] = round(seconds * 1e3, 2)
                level = logging.ERROR if status == 500 else logging.INFO
                logger.log(level, "request", extra={"fields": fields})


def _format_server_timing(context: RequestContext, total_seconds: float) -> bytes:
    stage_seconds = context.sum_stage_times()
    timings = [f"{stage};dur={seconds * 1e3:.3f}, " for stage, seconds in stage_seconds.items()]
    return f"{''.join(timings)}total;dur={total_seconds * 1e3:.3f}".encode()


def _get_route_template(scope: Scope) -> str:
    """Return the path template without a prefix, also if a 401 preceded the routing."""
    route = scope.get("route") or next(
        (route for route in scope["app"].routes if route.matches(scope)[0] != Match.NONE), None
    )
    return getattr(route, "path", "other")
