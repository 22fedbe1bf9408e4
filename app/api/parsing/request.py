"""Parse a JSON, multipart or raw request into an input and its options."""

from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache, partial
from typing import Any, NamedTuple
from urllib.parse import parse_qsl

from numpy.typing import NDArray

from ctc_core import DecoderBatchItem, Interrupt

from ...errors import (
    MalformedInputError,
    RequestError,
    UnsupportedMediaTypeError,
    check_limit,
    quote_name,
)
from ...service.options import PADDED_BATCH_OPTIONS, Operation, Options, parse_option_pairs
from ...service.service import Input
from ...sources import npy
from .json_body import JsonValue, check_option_text, parse_body_fields
from .multipart_body import Part, parse_parts

type ParsedRequest = tuple[Input | DecoderBatchItem, Options]
type OptionPairs = list[tuple[str, str]]

JSON, MULTIPART = "application/json", "multipart/form-data"
OCTET_STREAM, PDF = "application/octet-stream", "application/pdf"
_RAW_MEDIA_TYPES = {"logits": npy.MEDIA_TYPE, "image": "image/*"}
_INPUT_NAMES = tuple(_RAW_MEDIA_TYPES)
_DEFERRED_FIELDS = (*_INPUT_NAMES, "items")


class BatchItem(NamedTuple):
    """An unparsed item of a batch. Parsing is deferred so that an error fails only this item."""

    parse_request: Callable[[], ParsedRequest]
    filename: str | None = None


class PaddedBatch(NamedTuple):
    """A batch in one array. `padding_options` holds the `PADDED_BATCH_OPTIONS`."""

    array: NDArray[Any]
    options: Options
    padding_options: Options


def get_raw_media_types(operation: Operation, is_batch: bool) -> dict[str, str]:
    """Return the media type of each input that can be sent as a raw body, by input name."""
    names = [name for name in operation.input_names if name == "logits" or not is_batch]
    return {name: _RAW_MEDIA_TYPES[name] for name in names}


@lru_cache(64)
def classify_body(operation: Operation, is_batch: bool, media_type: bytes) -> str | None:
    """Return `JSON`, `MULTIPART`, a raw body's input name, or None if its content must decide."""
    normalized = media_type.strip().lower().decode("latin-1")
    if normalized in (JSON, MULTIPART):
        return normalized
    raw_types = get_raw_media_types(operation, is_batch)
    for name, raw_type in raw_types.items():
        if normalized.startswith(raw_type.rstrip("*")) or (name, normalized) == ("image", PDF):
            return name
    if raw_types and normalized == OCTET_STREAM:
        return next(iter(raw_types)) if len(raw_types) == 1 else None
    raise UnsupportedMediaTypeError(
        f"Content-Type must be {', '.join([*raw_types.values(), JSON])} or {MULTIPART}; "
        f"got {quote_name(normalized) if normalized else 'none'}."
    )


def parse_request(
    operation: Operation, content_type: bytes, query: bytes, body: bytes, interrupt: Interrupt
) -> ParsedRequest:
    body_format = classify_body(operation, False, content_type.partition(b";")[0])
    if body_format == JSON:
        fields = parse_body_fields(body, _DEFERRED_FIELDS, interrupt)
        return _parse_json_request(operation, _merge_query(operation, query, fields), interrupt)
    if body_format == MULTIPART:
        files, pairs = _parse_form(body, content_type, interrupt)
        if len(files) != 1:
            raise _build_input_error(operation)
        input_data = _parse_input(operation, files[0].name, files[0].content)
        return input_data, _parse_text_options(operation, _parse_query(query) + pairs)
    name = body_format or ("logits" if body.startswith(npy.MAGIC) else "image")
    return _parse_input(operation, name, body), _parse_query_options(operation, query)


def parse_batch(
    operation: Operation,
    content_type: bytes,
    query: bytes,
    body: bytes,
    interrupt: Interrupt,
    max_items: int,
) -> list[BatchItem] | PaddedBatch:
    body_format = classify_body(operation, True, content_type.partition(b";")[0])
    if body_format == JSON:
        return _parse_json_batch(operation, query, body, interrupt, max_items)
    if body_format == MULTIPART:
        files, pairs = _parse_form(body, content_type, interrupt)
        return _parse_form_batch(operation, query, files, pairs, max_items)
    array, fields = npy.parse_array(body), parse_option_pairs(_parse_query(query))
    return _build_padded_batch(operation, array, fields, from_text=True)


def _parse_json_batch(
    operation: Operation, query: bytes, body: bytes, interrupt: Interrupt, max_items: int
) -> list[BatchItem] | PaddedBatch:
    defaults = parse_body_fields(body, _DEFERRED_FIELDS, interrupt)
    item_list: JsonValue | None = defaults.pop("items", None)
    if item_list is None and "logits" in operation.input_names and defaults.get("logits"):
        logits: JsonValue = defaults.pop("logits")
        if logits.is_string:
            array = npy.parse_array(logits.decode_base64("logits", interrupt))
        else:
            array = logits.parse_padded_batch(interrupt)
        fields = _merge_query(operation.padded_variant, query, defaults)
        return _build_padded_batch(operation, array, fields, from_text=False)
    count, items = (
        item_list.split_members(max_items) if item_list and item_list.is_array else (0, [])
    )
    if not count:
        raise RequestError("'items' must be a list of at least one request.", "missing_input")
    check_limit(max_items, count, "items", "max_items")
    defaults = _merge_query(operation, query, defaults)
    operation.check_option_names(name for name in defaults if name not in _INPUT_NAMES)

    def parse_item(item: JsonValue) -> ParsedRequest:
        fields = defaults | item.parse_fields("An item", _DEFERRED_FIELDS, interrupt)
        return _parse_json_request(operation, fields, interrupt)

    return [BatchItem(partial(parse_item, item)) for item in items]


def _parse_form_batch(
    operation: Operation, query: bytes, files: list[Part], pairs: OptionPairs, max_items: int
) -> list[BatchItem] | PaddedBatch:
    if not files:
        raise _build_input_error(operation)
    check_limit(max_items, len(files), "items", "max_items")
    pairs = _parse_query(query) + pairs
    if "logits" in operation.input_names and _is_padded_batch(files, pairs):
        array = npy.parse_array(files[0].content)
        return _build_padded_batch(operation, array, parse_option_pairs(pairs), from_text=True)
    labels = [value for name, value in pairs if name == "label"]
    if len(labels) not in (0, 1, len(files)):
        raise RequestError(
            f"'label' must appear once, or once per file; got {len(labels)} labels for "
            f"{len(files)} files.",
            "invalid_option",
        )
    shared_pairs = [pair for pair in pairs if pair[0] != "label"]
    defaults = _parse_text_options(
        operation, shared_pairs + [("label", text) for text in labels[:1]]
    )

    def parse_item(index: int) -> ParsedRequest:
        options = (
            defaults.model_copy(update={"label": labels[index]}) if len(labels) > 1 else defaults
        )
        return _parse_input(operation, files[index].name, files[index].content), options

    return [
        BatchItem(partial(parse_item, index), file.filename) for index, file in enumerate(files)
    ]


def _is_padded_batch(files: list[Part], pairs: OptionPairs) -> bool:
    if [file.name for file in files] != ["logits"]:
        return False
    with suppress(RequestError):  # a corrupt file may be a single item, which reports its own error
        if (array := npy.parse_array(files[0].content)).ndim == 3 and len(array) > 1:
            return True
    return any(name in PADDED_BATCH_OPTIONS for name, _ in pairs)


def _build_padded_batch(
    operation: Operation, array: NDArray[Any], fields: dict[str, Any], *, from_text: bool
) -> PaddedBatch:
    padding_fields = {name: fields.pop(name) for name in PADDED_BATCH_OPTIONS if name in fields}
    parse_options = partial(operation.padded_variant.parse_options, from_text=from_text)
    return PaddedBatch(array, parse_options(fields), parse_options(padding_fields))


def _parse_json_request(
    operation: Operation, fields: dict[str, Any], interrupt: Interrupt
) -> ParsedRequest:
    inputs = [(name, value) for name in _INPUT_NAMES if (value := fields.pop(name, None))]
    if len(inputs) != 1:
        raise _build_input_error(operation)
    options = operation.parse_options(fields)
    name, value = inputs[0]
    if value.is_string:
        return _parse_input(operation, name, value.decode_base64(name, interrupt)), options
    if name != "logits" or name not in operation.input_names or not value.is_array:
        raise _build_input_error(operation)
    return value.parse_matrix(interrupt), options


def _parse_input(operation: Operation, name: str, content: bytes) -> Input:
    if name not in operation.input_names:
        raise _build_input_error(operation)
    return npy.parse_array(content) if name == "logits" else content


def _build_input_error(operation: Operation) -> RequestError:
    formats = {"logits": "nested lists or a .npy file", "image": "an image file"}
    expected = " or ".join(f"'{name}' ({formats[name]})" for name in operation.input_names)
    return RequestError(
        f"A {operation.name} request requires exactly one input: {expected}.", "missing_input"
    )


def _parse_form(
    body: bytes, content_type: bytes, interrupt: Interrupt
) -> tuple[list[Part], OptionPairs]:
    """Split a multipart body into its input files and its (option name, text) pairs."""
    files, pairs = [], []
    for part in parse_parts(body, content_type, interrupt):
        if part.name in _INPUT_NAMES:
            files.append(part)
            continue
        check_option_text(part.content)
        try:
            pairs.append((part.name, part.content.decode("utf-8-sig")))
        except UnicodeDecodeError:
            raise RequestError(
                f"The form field {quote_name(part.name)} is not valid UTF-8. "
                "A file's field name must be 'logits' or 'image'.",
                "invalid_option",
            ) from None
    return files, pairs


def _parse_query(query: bytes) -> OptionPairs:
    try:
        return parse_qsl(query.decode(), keep_blank_values=True, errors="strict")
    except UnicodeDecodeError:
        message = "The query string is not percent-encoded UTF-8."
        raise MalformedInputError(message, "invalid_query") from None


def _parse_text_options(operation: Operation, pairs: OptionPairs) -> Options:
    return operation.parse_options(parse_option_pairs(pairs), from_text=True)


@lru_cache(64)  # a client typically sends the same options with every matrix
def _parse_query_options(operation: Operation, query: bytes) -> Options:
    return _parse_text_options(operation, _parse_query(query))


def _merge_query(operation: Operation, query: bytes, fields: dict[str, Any]) -> dict[str, Any]:
    """Add the options of the query string to the `fields` of a JSON body."""
    if not query:
        return fields
    query_fields = _parse_query_options(operation, query).model_dump(exclude_unset=True)
    if duplicates := sorted(query_fields.keys() & fields.keys()):
        message = f"The option '{duplicates[0]}' is in both the query and the body; send it once."
        raise RequestError(message, "invalid_option")
    return query_fields | fields
