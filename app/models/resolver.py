"""Resolution of a `--model` or `--detector` argument to local files."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from ..errors import StartupError
from ..runtime.logs import logger
from . import hub

BUILTIN, DEFAULT_MODEL = "builtin", "ppocrv6-small"


class ModelSource(NamedTuple):
    """`origin` is the SOURCE of the argument, and `path` a directory or an `.onnx` file."""

    name: str
    origin: str
    path: Path


def resolve_model(
    argument: str, pins: Mapping[str, hub.ModelPin] = hub.RECOGNIZER_PINS
) -> ModelSource:
    """Resolve `[NAME=]SOURCE`, and download the model unless it is local or cached."""
    name_match = re.fullmatch(r"([\w.-]+)=(.+)", argument, re.ASCII)
    name, origin = name_match.groups() if name_match else (None, argument)
    path = Path(origin).expanduser()
    if origin == BUILTIN:
        return ModelSource(name or origin, origin, Path(__file__).parent / BUILTIN)
    if pin := pins.get(origin):
        return ModelSource(name or origin, origin, hub.fetch_pinned_model(pin))
    if path.exists():
        path = path.absolute()
        default_name = path.resolve().name if path.is_dir() else path.stem
        return ModelSource(name or default_name, origin, path)
    repository_match = re.fullmatch(r"(\w[\w.-]*/([\w.-]+))(?:@([\w./-]+))?", origin, re.ASCII)
    if not repository_match or path.suffix == ".onnx" or path.parent.is_dir():
        raise StartupError(
            f"The model {origin} was not found: expected an existing file or directory, a Hugging "
            f"Face repository, or one of {', '.join([BUILTIN, *pins])}."
        )
    repository, default_name, revision = repository_match.groups()
    return ModelSource(name or default_name, origin, hub.fetch_repository(repository, revision))


def select_default_models() -> list[str]:
    """Return `DEFAULT_MODEL`, if it is cached or can be downloaded, followed by `BUILTIN`."""
    try:
        resolve_model(DEFAULT_MODEL)
    except StartupError as error:
        logger.warning("Using the %s model alone. %s", BUILTIN, error)
        return [BUILTIN]
    return [DEFAULT_MODEL, BUILTIN]


def resolve_detector(argument: str | None, default_model: str) -> ModelSource:
    """Resolve `--detector`.

    If `argument` is None, select PP-OCR's detector when `default_model` is a pinned PP-OCR model
    and the detector is cached or can be downloaded, and otherwise the built-in detector.
    """
    if argument is None and default_model in hub.RECOGNIZER_PINS:
        try:
            return resolve_model(DEFAULT_MODEL, hub.DETECTOR_PINS)
        except StartupError as error:
            logger.warning("Using the %s detector. %s", BUILTIN, error)
    return resolve_model(argument or BUILTIN, hub.DETECTOR_PINS)
