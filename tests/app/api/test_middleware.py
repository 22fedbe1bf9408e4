"""The request middleware around a stub application, without a server."""

import asyncio
import json
import logging
from logging.handlers import BufferingHandler

import pytest

from app.api.middleware import RequestMiddleware
from app.api.state import ApplicationState
from app.errors import UnauthorizedError
from app.runtime.logs import logger
from app.settings import Settings

AUTHORIZATION = b"authorization", b"Bearer s3cret"


@pytest.fixture
def call_middleware():
    """A function that passes a scope through the middleware and returns the messages sent."""
    state = ApplicationState(Settings(api_key="s3cret"), thread_count=1)

    def call_middleware(app, scope):
        messages = []

        async def send(message):
            messages.append(message)

        asyncio.run(RequestMiddleware(app, state)(scope, None, send))
        return messages

    yield call_middleware
    state.admission.close()


async def accept_scope(scope, receive, send):
    await send({"type": "accepted"})


@pytest.mark.parametrize(
    ("scope", "expected"),
    [
        ({"type": "lifespan"}, "accepted"),
        ({"type": "websocket", "path": "/v1/stream", "headers": [AUTHORIZATION]}, "accepted"),
        ({"type": "websocket", "path": "/v1/stream", "headers": []}, "websocket.close"),
    ],
    ids=["lifespan", "websocket with key", "websocket without key"],
)
def test_every_scope_except_lifespan_requires_api_key(call_middleware, scope, expected):
    assert [message["type"] for message in call_middleware(accept_scope, scope)] == [expected]


def test_unknown_scope_type_requires_api_key(call_middleware):
    with pytest.raises(UnauthorizedError):
        call_middleware(accept_scope, {"type": "webtransport"})


def test_500_response_and_traceback_share_request_id(call_middleware, monkeypatch):
    async def raise_error(scope, receive, send):
        raise ValueError(scope["path"])

    handler = BufferingHandler(capacity=10)
    monkeypatch.setattr(logger, "handlers", [handler])
    headers = [AUTHORIZATION, (b"x-request-id", b"trace-7")]
    scope = {
        "type": "http",
        "method": "GET",
        "path": "/confidential",
        "headers": headers,
        "route": object(),
    }
    start, body = call_middleware(raise_error, scope)
    error = json.loads(body["body"])
    assert (start["status"], error["code"]) == (500, "internal_error")
    assert "request_id=trace-7" in error["detail"]
    record = handler.buffer[0]
    assert (record.levelno, record.fields) == (logging.ERROR, {"request_id": "trace-7"})
    assert "raise_error" in record.getMessage()
    assert "confidential" not in record.getMessage()
