"""The entry point for `uvicorn app.main:app`. Settings come from `CTCD_*` variables."""

from uvicorn.config import HTTP_PROTOCOLS

from .server.http_protocol import HttpProtocol
from .server.worker import Worker
from .settings import check_api_key, load_settings

# Uvicorn's default protocol drops the request body of Java's client. `--http` overrides this.
HTTP_PROTOCOLS["auto"] = f"{HttpProtocol.__module__}:{HttpProtocol.__name__}"

settings = load_settings()
check_api_key(settings)
app = Worker(settings).create_app()
