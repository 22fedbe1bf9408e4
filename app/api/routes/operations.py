"""The POST routes. A new operation needs one entry in `ROUTE_SPECS`."""

from fastapi import FastAPI
from starlette.routing import Route

from ctc_core import LabelScore, Reading

from ...document.results import Document, PictureReading
from ...exporters.registry import JSON, OUTPUT_FORMATS
from ...service.options import DECODE, DOCUMENT, LOGITS, LOSS, PAGE, RECOGNIZE
from ...sources import npy
from ..state import ApplicationState
from .endpoint import Endpoint, RouteSpec

_EXAMPLE = {"logits": [[0.25, 0.4, 0.35], [0.4, 0.35, 0.25], [0.1, 0.5, 0.4]], "alphabet": "_ab"}
_EXPORT_MEDIA_TYPES = tuple(entry.media_types[0] for entry in OUTPUT_FORMATS if entry is not JSON)

ROUTE_SPECS = (
    RouteSpec(
        DECODE, "Decode a matrix", Reading, example=_EXAMPLE, has_batch=True, can_run_inline=True
    ),
    RouteSpec(RECOGNIZE, "Recognize an image as one text", PictureReading, has_batch=True),
    RouteSpec(
        DOCUMENT, "Recognize the pages of an image, TIFF or PDF file", Document, _EXPORT_MEDIA_TYPES
    ),
    RouteSpec(
        LOSS,
        "Compute the CTC loss of a label for a matrix or an image",
        LabelScore,
        (npy.MEDIA_TYPE,),
        example=_EXAMPLE | {"label": "ab"},
        has_batch=True,
        can_run_inline=True,
    ),
    RouteSpec(LOGITS, "Return the model's [T, V] matrix for an image", None, (npy.MEDIA_TYPE,)),
    RouteSpec(PAGE, "Render a page as the image that recognition uses", None, ("image/png",)),
)


def add_operation_routes(app: FastAPI, state: ApplicationState) -> list[Endpoint]:
    endpoints = [Endpoint(state, spec, is_batch=False) for spec in ROUTE_SPECS]
    endpoints += [Endpoint(state, spec, is_batch=True) for spec in ROUTE_SPECS if spec.has_batch]
    # The middleware dispatches POST requests; the router supplies 405 responses and redirects.
    app.router.routes += [
        Route(endpoint.path, endpoint, methods=["POST"]) for endpoint in endpoints
    ]
    return endpoints
