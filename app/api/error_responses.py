"""Map exceptions to HTTP responses."""

import traceback

import orjson

from ctc_core import CtcError

from .. import errors
from ..runtime.logs import logger

type Headers = list[tuple[bytes, bytes]]
type ErrorResponse = tuple[int, Headers, bytes]

REQUEST_ERRORS = (errors.RequestError, CtcError)
_STATUS_CODES: dict[type[Exception], int] = {
    errors.MalformedInputError: 400,
    errors.UnauthorizedError: 401,
    errors.NotFoundError: 404,
    errors.ClientTimeoutError: 408,
    errors.LimitExceededError: 413,
    errors.UnsupportedMediaTypeError: 415,
    errors.OverloadedError: 429,
    errors.HeadersTooLargeError: 431,
    errors.NotReadyError: 503,
    errors.DeadlineExceededError: 504,
}


def get_status_code(error: errors.RequestError | CtcError) -> int:
    return _STATUS_CODES.get(type(error), 422)


def build_error_object(error: errors.RequestError | CtcError) -> dict[str, str]:
    return {"detail": str(error).encode(errors="replace").decode(), "code": error.code}


def build_error_response(error: errors.RequestError | CtcError) -> ErrorResponse:
    status, headers = get_status_code(error), [(b"content-type", b"application/json")]
    if status in (429, 503):
        headers.append((b"retry-after", b"%d" % getattr(error, "retry_after", 1)))
    if status == 401:
        headers.append((b"www-authenticate", b"Bearer"))
    return status, headers, orjson.dumps(build_error_object(error))


def report_internal_error(error: Exception, request_id: str) -> ErrorResponse:
    """Log the traceback of `error` under `request_id`, and return the 500 response."""
    # The exception's message is omitted, because it may quote the request.
    frames = "".join(traceback.format_tb(error.__traceback__)).rstrip()
    logger.error(
        "%s\n%s", type(error).__name__, frames, extra={"fields": {"request_id": request_id}}
    )
    detail = (
        f"Internal server error. The traceback is in the server log under request_id={request_id}."
    )
    body = orjson.dumps({"detail": detail, "code": "internal_error"})
    return 500, [(b"content-type", b"application/json")], body
