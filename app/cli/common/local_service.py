"""The in-process service behind `read` and `eval`."""

from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import ctc_core as ctc
from ctc_core.cores import count_usable_cores

from ...errors import RequestError, StartupError
from ...models import resolver
from ...runtime.context import RequestContext
from ...runtime.scheduler import Scheduler
from ...service.options import DECODE, RECOGNIZE
from ...service.registry import Registry
from ...service.service import Input, Service
from ...settings import load_settings
from ...sources import npy
from .input_files import get_file_operation, read_file


def create_service(
    fields: Mapping[str, Any],
    paths: Sequence[Path],
    detector_sources: Sequence[str] | None = None,
) -> tuple[Service, dict[str, Any]]:
    """Load only the resources that `fields` and `paths` need.

    Return the service, and `fields` with each file or source replaced by its registered name. The
    last of `detector_sources` is used.
    """
    file_specs = {
        name: f"{name}={fields[name]}"
        for name in ("lexicon", "dictionary", "lm")
        if isinstance(fields.get(name), str)
    }
    registered_names = {name: name for name in file_specs}
    lm_specs = [file_specs.pop("lm")] if "lm" in file_specs else []
    settings = load_settings(lexicon=list(file_specs.values()), lm=lm_specs)
    if detector_sources:
        settings = settings.model_copy(update={"detector": detector_sources[-1]})
    model_sources = [fields["model"]] if "model" in fields else []
    if not model_sources and any(
        get_file_operation(path) is RECOGNIZE and path.exists() for path in paths
    ):
        default_source, *other_sources = settings.model or resolver.select_default_models()
        model_sources = [default_source, *(s for s in other_sources if s == resolver.BUILTIN)]
    registry = Registry(settings, model_sources)
    if detector_sources and model_sources:
        _ = registry.detector  # report an invalid detector before the first page
    if "model" in fields:
        registered_names["model"] = registry.default_model.name
    return Service(settings, registry), {**fields, **registered_names}


def read_input(path: Path) -> Input:
    """Return the array in a matrix file, or the bytes of any other file."""
    data = read_file(path)
    return npy.parse_array(data) if get_file_operation(path) is DECODE else data


def capture_request_error[Result](function: Callable[[], Result]) -> Result | RequestError:
    """Return `function()`, or the error with which it rejects one input."""
    try:
        return function()
    except ctc.GuideError as error:  # caused by a flag, so every input would fail
        raise StartupError(str(error)) from None
    except (RequestError, ctc.CtcError) as error:
        return RequestError(str(error), error.code)  # the traceback would retain the input


def map_in_parallel[Item, Result](
    service: Service, function: Callable[[Item, RequestContext], Result], items: Iterable[Item]
) -> Generator[Result | RequestError]:
    """Yield each item's result or error, in order, with a few items in flight for each thread."""

    def call_function(item: Item, context: RequestContext) -> Result | RequestError:
        context.pop_observations()  # a command has no metrics
        return capture_request_error(partial(function, item, context))

    context = RequestContext()
    context.scheduler = scheduler = Scheduler(service.settings.threads or count_usable_cores())
    try:
        with scheduler.acquire_slot():
            yield from context.map(call_function, items)
    finally:
        context.cancel()
