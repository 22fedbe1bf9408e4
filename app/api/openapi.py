"""Describe the POST routes in the OpenAPI document, based on the options that they accept."""

import base64
import io
import json
from collections.abc import Collection
from typing import Any

from PIL import Image, ImageDraw
from pydantic import TypeAdapter

from ..service.options import DOCUMENT, LIST_OPTIONS, MAP_OPTIONS, Operation, Options
from . import schemas
from .auth import PUBLIC_PATHS
from .parsing.request import JSON, MULTIPART, OCTET_STREAM, PDF, get_raw_media_types
from .routes.endpoint import Endpoint
from .schemas import ERROR_DESCRIPTIONS

type Schema = dict[str, Any]

_REFERENCE_TEMPLATE = "#/components/schemas/{model}"
_FILE_SCHEMA = {"type": "string", "format": "binary"}
_MATRIX_SCHEMA = {
    "type": "array",
    "minItems": 1,
    "items": {"type": "array", "minItems": 1, "items": {"type": "number"}},
}
_INPUT_SCHEMAS: dict[str, Schema] = {
    "logits": {
        "description": "A [frames, classes] matrix, as nested lists or a base64 .npy file.",
        "anyOf": [
            _MATRIX_SCHEMA,
            {"type": "array", "items": _MATRIX_SCHEMA, "maxItems": 1},
            {"type": "string"},
        ],
    },
    "image": {"description": "An image file, as base64 or a data: URL.", "type": "string"},
}
_FILENAME_SCHEMA = {"type": "string", "description": "The item's file name, in a multipart batch."}
_BATCH_LOGITS_SCHEMA = {
    "description": "Without `items`: a padded batch [items, frames, classes], as nested lists or a "
    "base64 .npy file. With `items`: the default matrix of each item.",
    "anyOf": [
        {"type": "array", "minItems": 1, "items": _MATRIX_SCHEMA},
        _MATRIX_SCHEMA,
        {"type": "string"},
    ],
}


def add_endpoints(document: Schema, endpoints: list[Endpoint]) -> None:
    """Add the paths of `endpoints` and their component schemas to `document`."""
    components = _build_response_schemas(endpoints)
    options = Options.model_json_schema(ref_template=_REFERENCE_TEMPLATE)
    components |= options["$defs"]
    for schema in (options, *components.values()):
        for field in schema["properties"].values():
            _describe_default(field)
    paths = {}
    for endpoint in endpoints:
        components |= _build_body_schemas(endpoint, options["properties"])
        paths[endpoint.path] = {"post": _build_operation(endpoint, options["properties"])}
    document.setdefault("components", {}).setdefault("schemas", {}).update(
        sorted(components.items())
    )
    document["paths"] = paths | document["paths"]


def set_example_model(document: Schema, model_name: str) -> None:
    document["paths"]["/v1/models/{name}"]["get"]["parameters"][0]["example"] = model_name


def add_security_requirements(document: Schema) -> None:
    document["components"]["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
    for path, operations in document["paths"].items():
        if not PUBLIC_PATHS.fullmatch(path):
            for operation in operations.values():
                operation["security"] = [{"key": []}]


def _build_response_schemas(endpoints: list[Endpoint]) -> Schema:
    """Return the schemas of the JSON responses, by component name."""
    types = {schemas.Error} | {endpoint.spec.response_type for endpoint in endpoints} - {None}
    _, root = TypeAdapter.json_schemas(
        [(response_type, "serialization", TypeAdapter(response_type)) for response_type in types],
        ref_template=_REFERENCE_TEMPLATE,
    )
    components: Schema = root["$defs"]
    item_names = {
        endpoint.spec.response_type.__name__ for endpoint in endpoints if endpoint.is_batch
    }
    for name in (*item_names, "Error"):
        components[name]["properties"]["file"] = _FILENAME_SCHEMA
    return components | {f"{name}s": _build_batch_response_schema(name) for name in item_names}


def _build_batch_response_schema(item_name: str) -> Schema:
    item = {"anyOf": [_build_reference(item_name), _build_reference("Error")]}
    results = {"type": "array", "items": item}
    return _build_object_schema({"results": results}) | {"required": ["results"]}


def _describe_default(field: Schema) -> None:
    """Move a field's default into its description, and drop its generated title.

    Generated clients type a field that has a default as always present. They also send it, so an
    item's default would override its batch's option.
    """
    field.pop("title", None)
    if (default := field.pop("default", None)) is not None:
        sentence = f"Default: `{json.dumps(default).strip('"')}`."
        field["description"] = f"{field.get('description', '')} {sentence}".lstrip()


def _get_body_name(operation: Operation, is_batch: bool, suffix: str) -> str:
    return operation.name.title() + "Batch" * is_batch + suffix


def _select_option_schemas(endpoint: Endpoint, option_schemas: Schema) -> Schema:
    operation = endpoint.spec.operation
    names = (operation.padded_variant if endpoint.is_batch else operation).option_names
    return {name: option_schemas[name] for name in names}


def _build_body_schemas(endpoint: Endpoint, option_schemas: Schema) -> Schema:
    """Return the schemas of the endpoint's JSON body and multipart form, by component name.

    A choice of inputs is stated in the description, since generators type a body that has a
    top-level `anyOf` as `Any`. An item's input is optional, as its batch may supply it.
    """
    operation, is_batch = endpoint.spec.operation, endpoint.is_batch
    options = _select_option_schemas(endpoint, option_schemas)
    inputs = {name: _INPUT_SCHEMAS[name] for name in operation.input_names}
    file: Schema = {"type": "array", "items": _FILE_SCHEMA} if is_batch else _FILE_SCHEMA
    form = dict.fromkeys(inputs, file) | _convert_to_text_schemas(options)
    bodies = {"Form": _build_object_schema(form) | _require_one_of(inputs)}
    if is_batch:
        item = _build_reference(_get_body_name(operation, is_batch, "Item"))
        batch: Schema = {"items": {"type": "array", "minItems": 1, "items": item}}
        batch |= {"logits": _BATCH_LOGITS_SCHEMA} if "logits" in inputs else {}
        item_options = {name: option_schemas[name] for name in operation.option_names}
        bodies["Item"] = _build_object_schema(inputs | item_options)
        bodies["Request"] = _build_object_schema(inputs | batch | options) | _require_one_of(batch)
    else:
        bodies["Request"] = _build_object_schema(inputs | options) | _require_one_of(inputs)
    return {_get_body_name(operation, is_batch, suffix): body for suffix, body in bodies.items()}


def _require_one_of(names: Collection[str]) -> Schema:
    if len(names) == 1:
        return {"required": list(names)}
    return {"description": f"Requires {' or '.join(f'`{name}`' for name in names)}."}


def _build_operation(endpoint: Endpoint, option_schemas: Schema) -> Schema:
    """Return the endpoint's OpenAPI Operation Object."""
    spec, operation, is_batch = endpoint.spec, endpoint.spec.operation, endpoint.is_batch
    parameters = _convert_to_text_schemas(_select_option_schemas(endpoint, option_schemas))
    example = spec.example or {"image": _render_example_image()}
    content: Schema = {
        JSON: {
            "schema": _build_reference(_get_body_name(operation, is_batch, "Request")),
            "example": {"items": [example]} if is_batch else example,
        },
        MULTIPART: {"schema": _build_reference(_get_body_name(operation, is_batch, "Form"))},
    }
    if raw_types := list(get_raw_media_types(operation, is_batch).values()):
        raw_types += [PDF, OCTET_STREAM] if operation is DOCUMENT else [OCTET_STREAM]
        content |= {media_type: {"schema": _FILE_SCHEMA} for media_type in raw_types}

    success: Schema = {}
    if spec.response_type:
        success |= _build_json_content(spec.response_type.__name__ + "s" * is_batch)
    if not is_batch:
        success |= {media_type: {"schema": _FILE_SCHEMA} for media_type in spec.other_media_types}
    errors = {
        str(status): {"description": description, "content": _build_json_content("Error")}
        for status, description in ERROR_DESCRIPTIONS.items()
    }
    return {
        "operationId": operation.name + "_batch" * is_batch,
        "summary": spec.summary + " (batch)" * is_batch,
        "description": "Send options in the body or in the query string. With a raw body, send "
        "them in the query string.",
        "parameters": [
            {"name": name, "in": "query", "description": schema["description"], "schema": schema}
            for name, schema in parameters.items()
        ],
        "requestBody": {"required": True, "content": content},
        "responses": {"200": {"description": "Success", "content": success}} | errors,
    }


def _render_example_image() -> str:
    """Return a base64 PNG of one text line."""
    image, file = Image.new("1", (132, 36), 1), io.BytesIO()
    ImageDraw.Draw(image).text((8, 3), "Total 18.10", font_size=23)
    image.save(file, "PNG", optimize=True)
    return base64.b64encode(file.getvalue()).decode()


def _build_object_schema(properties: Schema) -> Schema:
    return {"type": "object", "properties": properties, "additionalProperties": False}


def _build_json_content(name: str) -> Schema:
    return {JSON: {"schema": _build_reference(name)}}


def _build_reference(name: str) -> Schema:
    return {"$ref": _REFERENCE_TEMPLATE.format(model=name)}


def _convert_to_text_schemas(option_schemas: Schema) -> Schema:
    """Convert the JSON schemas of options to those of form fields and query parameters."""
    converted = {}
    for name, schema in option_schemas.items():
        text_schema: Schema = schema.get("anyOf", [schema])[0]
        if name in LIST_OPTIONS:
            item_type = "integer" if name == "lengths" else "string"
            text_schema = {"type": "array", "items": {"type": item_type}}
        elif name in (*MAP_OPTIONS, "region"):
            text_schema = {"type": "string"}
        converted[name] = text_schema | {"description": schema["description"]}
    return converted
