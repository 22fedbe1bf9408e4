import pytest

from app.service.service import Service
from app.settings import Settings
from tests.servers import PPOCR_DETECTOR, PPOCR_RECOGNIZER


@pytest.fixture(scope="session")
def ppocr_service():
    return Service.load(Settings(model=[str(PPOCR_RECOGNIZER)], detector=str(PPOCR_DETECTOR)))


@pytest.fixture(scope="session")
def builtin_service():
    return Service.load(Settings(model=["builtin"]))


@pytest.fixture(scope="session")
def default_service():
    models = [str(PPOCR_RECOGNIZER), "builtin"]
    return Service.load(Settings(model=models, detector=str(PPOCR_DETECTOR)))


@pytest.fixture(params=["ppocr_service", "builtin_service"])
def service(request):
    """A service with a recognizer and its detector."""
    return request.getfixturevalue(request.param)
