"""In-process services with the model configurations that the benchmarks measure."""

from functools import cache

from app.ocr.pipeline import ImageEmissions
from app.runtime.context import RequestContext
from app.service.options import Options
from app.service.service import Service
from app.settings import Settings
from tests.servers import PPOCR_DETECTOR, PPOCR_RECOGNIZER


@cache
def get_ppocr_service() -> Service:
    """Return the shared service that has only PP-OCR's recognizer and detector."""
    return Service.load(Settings(model=[str(PPOCR_RECOGNIZER)], detector=str(PPOCR_DETECTOR)))


@cache
def get_default_service(*, use_cascade: bool = True) -> Service:
    """Return the shared service that has the default models of `ctcd serve`."""
    models = [str(PPOCR_RECOGNIZER), "builtin"]
    return Service.load(Settings(model=models, detector=str(PPOCR_DETECTOR), glance=use_cascade))


def compute_emissions(service: Service, image: bytes) -> ImageEmissions:
    """Run inference with the default options. `service.recognize` accepts the result."""
    return service.compute_emissions(image, Options(), RequestContext())
