"""The settings. Each is a flag of `ctcd serve` and a `CTCD_*` environment variable."""

import json
import os
import re
from typing import Annotated, Literal

from pydantic import (
    BeforeValidator,
    Field,
    PositiveInt,
    SecretStr,
    ValidationError,
    field_validator,
)
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from .errors import StartupError, format_validation_error


def _parse_string_list(value: object) -> object:
    """Parse a JSON array or a comma-separated list. Return other types unchanged."""
    if not isinstance(value, str):
        return value
    if value.lstrip().startswith("["):
        return json.loads(value)
    return [part.strip() for part in value.split(",") if part.strip()]


StringList = Annotated[list[str], NoDecode, BeforeValidator(_parse_string_list)]


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="CTCD_", env_ignore_empty=True, use_attribute_docstrings=True, frozen=True
    )

    host: str = "127.0.0.1"
    """Address to listen on."""
    port: int = Field(8000, ge=0, le=65535)
    """Port to listen on."""
    root_path: str = ""
    """Path prefix under which a reverse proxy exposes the service, such as /ocr."""
    workers: PositiveInt = 1
    """Number of worker processes. Each loads its own copy of the models."""
    threads: PositiveInt | None = None
    """Number of compute threads in each worker. Default: the usable cores divided by workers."""

    model: StringList = []
    """Recognition model, as [NAME=]SOURCE. SOURCE is builtin, ppocrv6-tiny, ppocrv6-small,
    ppocrv6-medium, a Hugging Face repository, a directory or an .onnx file. The first model is the
    default. Default: ppocrv6-small if it is cached or can be downloaded, and builtin."""
    detector: str | None = None
    """Text line detector: builtin, ppocrv6-small, or the directory or .onnx file of a PP-OCR
    detector. Default: ppocrv6-small if it is cached or can be downloaded and the default model is
    a PP-OCR model from the hub; otherwise builtin."""
    lexicon: StringList = []
    """Word list for the `lexicon` and `dictionary` options, as NAME=FILE, with one entry per
    line."""
    lm: StringList = []
    """ARPA language model, plain or gzip-compressed, as NAME=FILE."""
    provider: str = "CPUExecutionProvider"
    """ONNX Runtime execution provider."""
    provider_option: StringList = []
    """Option of the execution provider, as KEY=VALUE, such as device_id=1."""
    max_batch_pixels: PositiveInt = 500_000
    """With a provider other than the CPU: maximum lines x height x padded width of one batch."""
    glance: bool = True
    """Enable the recognition cascade: accept high-confidence lines from a cheaper pass (the
    built-in model, or a reduced input width)."""

    api_key: SecretStr | None = None
    """Bearer token required on all routes except the health checks, the metrics and the web
    pages."""
    cors_origin: StringList = []
    """Origin that is allowed to make cross-origin requests."""
    log_format: Literal["text", "json"] = "text"
    """Format of log records."""
    access_log: bool = False
    """Log every request, not only failed requests."""

    deadline: float = Field(30, gt=0, le=86_400)
    """Request timeout in seconds, measured from the end of the upload. In a document of several
    pages, it applies to each page."""
    client_timeout: float | None = Field(None, gt=0, le=86_400)
    """Timeout in seconds for a client that stalls while sending or receiving. Default: the
    deadline, clamped to the range 2 to 20; 300 for a client that receives a stream of pages."""
    max_queue: int = Field(64, ge=0)
    """Maximum number of queued requests in each worker, excluding running requests."""
    max_queue_bytes: PositiveInt = 256 << 20
    """Maximum total size in bytes of the request and response bodies buffered by each worker."""
    max_decoded_pixels: PositiveInt | None = None
    """Maximum total pixels of the decoded images and pages in each worker. Further images wait,
    and a larger image runs alone. Default: 32,000,000 per thread."""
    max_body_bytes: PositiveInt = 64 << 20
    """Maximum size of a request body in bytes."""
    max_items: PositiveInt = 256
    """Maximum number of items in a batch."""
    max_frames: PositiveInt = 400_000
    """Maximum number of frames in a matrix."""
    max_classes: PositiveInt = 300_000
    """Maximum number of classes in a matrix."""
    max_matrix_cells: PositiveInt = 32 << 20
    """Maximum frames x classes of an input matrix."""
    max_label_cells: PositiveInt = 2_000_000_000
    """Maximum number of lattice cells visited to score one label, and maximum frames x tokens of
    all candidates."""
    max_beam_width: PositiveInt = 1024
    """Maximum beam width."""
    max_search_cells: PositiveInt = 12_000_000
    """Maximum frames x beam width of a prefix beam search."""
    max_reply_cells: PositiveInt = 4_000_000
    """Maximum frames x n_best."""
    max_reply_bytes: PositiveInt = 256 << 20
    """Maximum size in bytes of a JSON gradient, of a PDF response, or of all results of a batch."""
    max_guide_entries: PositiveInt = 500_000
    """Maximum total entries in a request's lexicon, dictionary, hotwords and candidates."""
    max_guide_characters: PositiveInt = 5_000_000
    """Maximum total characters in a request's lexicon, dictionary, hotwords, candidates, alphabet
    and label."""
    max_pixels: PositiveInt = 50_000_000
    """Maximum number of pixels in an image."""
    max_image_width: PositiveInt = 16_384
    """Maximum line width in pixels after resizing to the model's input height."""
    max_picture_cells: PositiveInt = 160 << 20
    """Maximum frames x classes of the concatenated matrix of an image's lines, on routes other
    than /v1/document."""
    max_lines: PositiveInt = 10_000
    """Maximum number of text lines and table cells detected on one page."""
    max_pages: PositiveInt = 500
    """Maximum number of pages processed in one document."""
    max_document_pixels: PositiveInt = 5_000_000_000
    """Maximum total pixels of the pages processed in one document."""

    @property
    def effective_client_timeout(self) -> float:
        return self.client_timeout or min(max(self.deadline, 2), 20)

    @property
    def stream_client_timeout(self) -> float:
        """A client that reads page by page seems stalled until it has drained the TCP buffers."""
        return self.client_timeout or 300

    @field_validator("root_path")
    @classmethod
    def _normalize_root_path(cls, path: str) -> str:
        prefix = f"/{path.strip('/')}".rstrip("/")
        # With /v1, a prefixed path would be indistinguishable from one that a proxy has stripped.
        if prefix == "/v1" or not re.fullmatch(r"(/[\w.~-]+)*", prefix, re.ASCII):
            raise ValueError("Expected a URL path such as /ocr, other than /v1")
        return prefix


def load_settings(**overrides: object) -> Settings:
    """Read the settings from the environment. `overrides` take precedence."""
    try:
        return Settings(**overrides)  # type: ignore[arg-type]
    except ValidationError as error:
        raise StartupError(format_validation_error(error, "setting")) from None


def check_api_key(settings: Settings) -> None:
    """Raise `StartupError` if `api_key` is set, but is empty or cannot be sent in a header.

    An unset shell variable expands to an empty key, which must not disable authentication.
    """
    variables = {name.upper(): value for name, value in os.environ.items()}
    key = settings.api_key.get_secret_value() if settings.api_key else variables.get("CTCD_API_KEY")
    if key is not None and not key.strip():
        raise StartupError("api_key is empty; provide a key, or omit the setting.")
    if key is not None and (key != key.strip() or not key.isprintable()):
        raise StartupError(
            "api_key has leading or trailing whitespace, a line break or another control "
            "character, so no Authorization header could match it."
        )
