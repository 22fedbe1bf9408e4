"""Logging, as one text or JSON record per event. No record contains an image, option or text."""

import json
import logging
from datetime import UTC, datetime
from typing import Any

logger = logging.getLogger("ctcd")


class _Formatter(logging.Formatter):
    """Formats a record together with the dict in its optional `fields` attribute."""

    def __init__(self, use_json: bool) -> None:
        super().__init__()
        self._use_json = use_json

    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        message = super().format(record)
        fields: dict[str, Any] = getattr(record, "fields", {})
        if self._use_json:
            standard_fields = {"time": time, "level": record.levelname, "message": message}
            return json.dumps(standard_fields | fields)
        pairs = "".join(f" {name}={value}" for name, value in fields.items())
        return f"{time} {record.levelname} {message}{pairs}"


def configure_logging(log_format: str) -> None:
    """Write ctcd's and uvicorn's records to standard error. `log_format` is "text" or "json"."""
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter(log_format == "json"))
    for configured_logger in (logger, logging.getLogger("uvicorn")):
        configured_logger.handlers, configured_logger.propagate = [handler], False
        configured_logger.setLevel(logging.INFO)
    # Its records contain the query string, which may contain labels.
    logging.getLogger("uvicorn.access").disabled = True
