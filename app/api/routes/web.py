"""The playground, the API reference and their static files."""

from pathlib import Path
from typing import Any

from fastapi import FastAPI, Response
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles

_WEB_DIRECTORY = Path(__file__).parents[2] / "web"
# Without revalidation, a browser would mix files of two versions after an upgrade.
_NO_CACHE = {"cache-control": "no-cache"}
_CONTENT_SECURITY_POLICY = "default-src 'self'; img-src 'self' blob: data:; frame-ancestors 'none'"
_PAGE_HEADERS = _NO_CACHE | {"content-security-policy": _CONTENT_SECURITY_POLICY}


def add_web_routes(app: FastAPI) -> None:
    @app.get("/", include_in_schema=False)
    async def get_playground() -> FileResponse:
        return FileResponse(_WEB_DIRECTORY / "index.html", headers=_PAGE_HEADERS)

    @app.get("/docs", include_in_schema=False)
    async def get_api_reference() -> FileResponse:
        return FileResponse(_WEB_DIRECTORY / "docs.html", headers=_PAGE_HEADERS)

    app.mount("/static", _NoCacheStaticFiles(directory=_WEB_DIRECTORY))


class _NoCacheStaticFiles(StaticFiles):
    def file_response(self, *args: Any, **kwargs: Any) -> Response:
        response = super().file_response(*args, **kwargs)
        response.headers.update(_NO_CACHE)
        return response
