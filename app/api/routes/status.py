"""The GET routes for models, health checks and metrics.

FastAPI derives an operation id from the route's name, and generated clients depend on it.
"""

from typing import Any

from fastapi import FastAPI, Response

from ...ocr.recognition.recognizer import Recognizer
from ...runtime.metrics import CONTENT_TYPE
from .. import schemas
from ..schemas import ERROR_DESCRIPTIONS
from ..state import ApplicationState


def add_status_routes(app: FastAPI, state: ApplicationState) -> None:
    def summarize_model(model: Recognizer) -> schemas.Model:
        return schemas.Model(
            name=model.name,
            source=model.origin,
            sha256=model.sha256,
            classes=len(model.alphabet),
            default=model is state.service.registry.default_model,
        )

    @app.get("/v1/models", responses=_describe_errors(401))
    async def list_models() -> schemas.Models:
        registry = state.service.registry
        return schemas.Models(
            models=[summarize_model(model) for model in registry.models.values()],
            detector=registry.detector.name,
            lexicons=list(registry.lexicons),
            lms=list(registry.lms),
        )

    @app.get("/v1/models/{name}", responses=_describe_errors(401, 404, 422))
    async def describe_model(name: str) -> schemas.ModelDetails:
        model = state.service.registry.get_model(name)
        tokens, blank = list(model.alphabet.tokens), model.alphabet.blank
        return schemas.ModelDetails(
            **dict(summarize_model(model)), alphabet=tokens, blank=blank, kind=model.kind
        )

    @app.get("/healthz", name="health")
    async def get_health() -> schemas.Status:
        return schemas.Status(status="alive")

    @app.get("/readyz", name="readiness", responses=_describe_errors(503))
    async def get_readiness() -> schemas.Status:
        await state.readiness.check(lambda: state.service.run_test_input())
        return schemas.Status(status="ready")

    @app.get(
        "/metrics",
        name="metrics",
        response_class=Response,
        responses={200: {"content": {"text/plain": {}}}},
    )
    async def get_metrics() -> Response:
        return Response(state.metrics.render_text(), media_type=CONTENT_TYPE)


def _describe_errors(*statuses: int) -> dict[int | str, dict[str, Any]]:
    return {
        status: {"model": schemas.Error, "description": ERROR_DESCRIPTIONS[status]}
        for status in statuses
    }
