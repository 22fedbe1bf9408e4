"""The image's build step: download the models and the detector, and fill the kernel cache."""

import sys

from ctcd.errors import StartupError
from ctcd.models import hub, resolver
from ctcd.server.worker import Worker
from ctcd.settings import load_settings

try:
    settings = load_settings()
    if settings.model and resolver.resolve_model(settings.model[0]).origin in hub.RECOGNIZER_PINS:
        # A server falls back to the built-in detector, but the build must fail without this one.
        resolver.resolve_model(resolver.DEFAULT_MODEL, hub.DETECTOR_PINS)
    worker = Worker(settings)
    worker.load_service()
    worker.warm_up()
except StartupError as error:
    sys.exit(f"{error} To build without a download, pass --build-arg MODEL=builtin.")
