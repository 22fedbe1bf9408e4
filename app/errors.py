"""Exceptions for rejected requests and failed startups, and helpers that format their messages."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:  # the decoder's child processes import this module, and do without pydantic
    from pydantic import ValidationError

_MAX_QUOTED_CHARACTERS = 48


class RequestError(Exception):
    """A rejected request. `code` is a stable identifier for client programs."""

    code = "invalid_request"

    def __init__(self, detail: str, code: str | None = None) -> None:
        super().__init__(detail)
        self.code = code or self.code


class MalformedInputError(RequestError):
    code = "unreadable"


class UnauthorizedError(RequestError):
    code = "unauthorized"


class NotFoundError(RequestError):
    code = "not_found"


class ClientTimeoutError(RequestError):
    code = "client_timeout"


class HeadersTooLargeError(RequestError):
    code = "headers_too_large"


class LimitExceededError(RequestError):
    code = "too_large"


class UnsupportedMediaTypeError(RequestError):
    code = "unsupported_media_type"


class OverloadedError(RequestError):
    code = "overloaded"

    def __init__(self, detail: str, retry_after: int = 1) -> None:
        super().__init__(detail)
        self.retry_after = retry_after


class NotReadyError(RequestError):
    code = "not_ready"


class DeadlineExceededError(RequestError):
    code = "deadline_exceeded"


class StartupError(Exception):
    """An invalid setting, model or file that prevents the service or a command from starting."""


class InferenceError(Exception):
    """A model failed for a reason other than its input, such as lack of memory or a lost device."""


def quote_name(name: object) -> str:
    """Quote a client-supplied name for a message: truncated, with control characters escaped."""
    text = str(name)
    return repr(text[:_MAX_QUOTED_CHARACTERS]) + "..." * (len(text) > _MAX_QUOTED_CHARACTERS)


def format_validation_error(error: ValidationError, noun: str) -> str:
    """Format the first failure in `error` as a sentence about a `noun`, such as "option".

    The invalid value is omitted, because it may be a secret or of unbounded size.
    """
    failure = error.errors(include_input=False)[0]
    message = failure["msg"].removeprefix("Value error, ").rstrip(".")
    fields = [part for part in map(str, failure["loc"]) if not part.isdigit()]
    if not fields:
        return f"{message}."
    name = quote_name(".".join(fields[:2]) if fields[0] in ("input", "output") else fields[0])
    if failure["type"] == "extra_forbidden":
        return f"The {noun} {name} is unknown; check its spelling or omit it."
    return f"The {noun} {name} is invalid: {message[0].lower()}{message[1:]}."


def check_limit(
    limit: int, value: int, description: str, setting: str | None = None, *, hint: str | None = None
) -> None:
    """Raise `LimitExceededError` if `value`, a count of `description`, exceeds `limit`.

    `setting` names the setting that holds the limit, if it is configurable. `hint` is a sentence
    that tells the client what to do instead.
    """
    if value > limit:
        bound = f"{setting}={limit:,}" if setting else f"the limit of {limit:,}"
        message = f"Too many {description}: {value:,} exceeds {bound}."
        raise LimitExceededError(f"{message} {hint}" if hint else message)
