"""Response models that only the HTTP API uses. Class names are OpenAPI schema names."""

from pydantic import BaseModel, ConfigDict

from ctc_core import Kind

ERROR_DESCRIPTIONS = {
    400: "Malformed request or input file",
    401: "Missing or invalid API key",
    404: "Unknown model, lexicon or language model",
    408: "Timeout while receiving the request",
    413: "Size limit exceeded",
    415: "Unsupported Content-Type or Content-Encoding",
    422: "Invalid input or option",
    429: "Server overloaded; see Retry-After",
    503: "Server not ready",
    504: "Deadline exceeded",
}


class _ResponseModel(BaseModel):
    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True)


class Error(_ResponseModel):
    detail: str
    """A human-readable description of the cause and, where possible, the remedy."""
    code: str
    """A stable, machine-readable error code."""


class Model(_ResponseModel):
    name: str
    source: str
    sha256: str
    classes: int
    default: bool


class ModelDetails(Model):
    alphabet: list[str]
    blank: int
    kind: Kind


class Models(_ResponseModel):
    models: list[Model]
    detector: str
    lexicons: list[str]
    lms: list[str]


class Status(_ResponseModel):
    status: str
