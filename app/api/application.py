"""The FastAPI application."""

from functools import cache
from importlib.metadata import version
from typing import Any

from fastapi import FastAPI, Request
from fastapi.middleware.cors import CORSMiddleware
from fastapi.responses import JSONResponse
from fastapi_offline import FastAPIOffline
from starlette.exceptions import HTTPException
from starlette.types import Lifespan

from . import openapi
from .middleware import RequestMiddleware
from .responses import LOSS_HEADER, PAGE_COUNT_HEADER
from .routes.operations import add_operation_routes
from .routes.status import add_status_routes
from .routes.web import add_web_routes
from .state import ApplicationState


def create_app(state: ApplicationState, lifespan: Lifespan[FastAPI] | None = None) -> FastAPI:
    settings = state.settings
    app: FastAPI = FastAPIOffline(
        title="ctcd",
        summary="CTC decoding, loss and text recognition.",
        version=version("ctcd"),
        docs_url=None,  # /docs is a page of `web/`, which takes only Swagger UI's files from here
        redoc_url=None,
        root_path=settings.root_path,
        telemetry={"tracing": False, "metrics": False, "logs": False},  # spans would hold labels
        lifespan=lifespan,
    )
    endpoints = add_operation_routes(app, state)
    add_status_routes(app, state)
    add_web_routes(app)
    app.add_exception_handler(HTTPException, _handle_routing_error)
    build_default_document = app.openapi

    @cache
    def build_openapi_document() -> dict[str, Any]:
        document = build_default_document()
        openapi.add_endpoints(document, endpoints)
        if settings.api_key:
            openapi.add_security_requirements(document)
        # The document is public, and the API key also protects the model names.
        model_name = "builtin" if settings.api_key else state.service.registry.default_model.name
        openapi.set_example_model(document, model_name)
        return document

    app.openapi = build_openapi_document  # type: ignore[method-assign]
    app.add_middleware(RequestMiddleware, state=state, endpoints=endpoints)
    if settings.cors_origin:
        app.add_middleware(
            CORSMiddleware,
            allow_origins=[origin.rstrip("/") for origin in settings.cors_origin],
            allow_methods=["GET", "POST"],
            allow_headers=["authorization", "content-type", "x-request-id"],
            expose_headers=["x-request-id", "server-timing", "retry-after"]
            + [header.decode() for header in (LOSS_HEADER, PAGE_COUNT_HEADER)],
        )
    return app


async def _handle_routing_error(request: Request, error: Exception) -> JSONResponse:
    assert isinstance(error, HTTPException)
    if error.status_code == 405:
        detail = f"This route does not allow the method {request.method:.20}; see /docs."
        body = {"detail": detail, "code": "wrong_method"}
    else:
        body = {"detail": "No route matches the request path; see /docs.", "code": "not_found"}
    return JSONResponse(body, error.status_code, error.headers)
