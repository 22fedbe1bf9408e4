"""The requests of a load test, serialized before the measurement starts."""

import argparse
import base64
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import orjson
from numpy.typing import NDArray
from yarl import URL

from ...errors import RequestError, StartupError
from ...service.options import DECODE, Operation, Options
from ...sources import npy
from ..common.input_files import InputOptions, expand_directories, read_file

# The parameter of `generate_matrices` that each flag sets.
_GENERATOR_PARAMETERS = {
    "frames": "frame_count",
    "classes": "class_count",
    "peakiness": "peakiness",
}
_MATRIX_COUNT = 8
_MAX_TOTAL_CELLS = 1 << 26
_BLANK_FRAME_FRACTION = 0.6
_MAX_URL_LENGTH = 4000  # proxies reject request lines that are not much longer


@dataclass(slots=True)
class PreparedRequest:
    """`response_hash` is the hash of the first response body, which all later ones must equal."""

    name: str
    url: URL
    content_type: str
    body: bytes
    response_hash: int | None = None


def parse_base_url(text: str) -> URL:
    """Return the server's root URL. `text` may lack the scheme, or be the URL of a route."""
    try:
        url = URL(text if "://" in text else f"http://{text}")
        if url.scheme in ("http", "https") and url.host and not url.query_string:
            return url.with_path(f"{url.path}/".partition("/v1/")[0].rstrip("/"))
    except ValueError:
        pass
    # The message omits `text`, which may contain credentials.
    raise StartupError(
        "URL must be an http or https URL without a query, such as http://localhost:8000; pass "
        "options as flags."
    )


def generate_matrices(
    count: int,
    frame_count: int = 100,
    class_count: int = 80,
    peakiness: float = 0.9,
    blank: int = 0,
) -> NDArray[np.float32]:
    """Return deterministic probabilities of shape [count, frame_count, class_count].

    Each frame assigns `peakiness` to one class, usually `blank`, and distributes the rest randomly.
    `count` is reduced if the matrices would exceed `_MAX_TOTAL_CELLS`.
    """
    if not 0 <= peakiness <= 1:
        raise StartupError(f"--peakiness must be from 0 to 1, not {peakiness:g}.")
    if (cell_count := frame_count * class_count) > _MAX_TOTAL_CELLS:
        raise StartupError(
            f"--frames times --classes must be at most {_MAX_TOTAL_CELLS:,}, not {frame_count:,} x "
            f"{class_count:,}."
        )
    rng, count = np.random.default_rng(0), min(count, _MAX_TOTAL_CELLS // cell_count)
    matrices = np.exp(2 * rng.standard_normal((count, frame_count, class_count), np.float32))
    matrices *= (1 - peakiness) / matrices.sum(axis=2, keepdims=True)
    peaks = rng.integers(class_count, size=(count, frame_count))
    peaks[rng.random(peaks.shape) < _BLANK_FRAME_FRACTION] = blank % class_count
    matrices[np.arange(count)[:, None], np.arange(frame_count), peaks] += peakiness
    return matrices


def load_payloads(arguments: argparse.Namespace, fields: Mapping[str, Any]) -> dict[Path, bytes]:
    """Return the content of each input file, or generated .npy files if there are none."""
    flags = [flag for flag in _GENERATOR_PARAMETERS if getattr(arguments, flag) is not None]
    if not arguments.files:
        parameters = {_GENERATOR_PARAMETERS[flag]: getattr(arguments, flag) for flag in flags}
        return _generate_payloads(parameters, fields)
    if flags:
        raise StartupError(
            f"--{min(flags)} applies only to generated matrices; omit it or the FILE arguments."
        )
    payloads = {}
    for path in expand_directories(arguments.files):
        try:
            payloads[path] = read_file(path)
        except RequestError as error:
            raise StartupError(f"{path}: {error}") from None
    return payloads


def build_requests(
    base_url: URL, point: Mapping[str, Any], payloads: Mapping[Path, bytes]
) -> list[PreparedRequest]:
    """Return one request for each payload, with the options of the sweep `point`."""
    input_options = InputOptions.parse_fields(point, list(payloads))
    return [
        _build_request(base_url, path, data, *input_options.select_operation(path, data))
        for path, data in payloads.items()
    ]


def _generate_payloads(parameters: dict[str, Any], fields: Mapping[str, Any]) -> dict[Path, bytes]:
    names = ("alphabet", "blank", "kind")
    options = DECODE.parse_options({name: fields.get(name) for name in names}, from_text=True)
    if options.alphabet:
        parameters.setdefault("class_count", len(options.alphabet))
    tokens = list(options.alphabet or ())
    blank = tokens.index("") if options.blank is None and "" in tokens else options.blank or 0
    matrices = generate_matrices(_MATRIX_COUNT, blank=blank, **parameters)
    if options.kind != "probs":
        with np.errstate(divide="ignore"):
            np.log(matrices, out=matrices)
    return {
        Path(f"generated-{index}.npy"): npy.serialize_array(matrix)
        for index, matrix in enumerate(matrices)
    }


def _build_request(
    base_url: URL, path: Path, data: bytes, operation: Operation, options: Options
) -> PreparedRequest:
    """Use a raw body, which is cheapest to parse, or JSON for a long query or a password."""
    fields = options.model_dump(exclude_unset=True)
    route_url = base_url / "v1" / operation.name
    query = {
        name: value if isinstance(value, str) else orjson.dumps(value).decode()
        for name, value in fields.items()
    }
    url = route_url.with_query(query)
    if len(url.raw_path_qs) <= _MAX_URL_LENGTH and options.password is None:
        return PreparedRequest(str(path), url, "application/octet-stream", data)
    fields[operation.input_names[0]] = base64.b64encode(data).decode()
    return PreparedRequest(str(path), route_url, "application/json", orjson.dumps(fields))
