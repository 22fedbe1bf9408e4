"""Request options and operations.

`Options` extends the library's options with those of the service: images, padded batches, and the
names of loaded resources. `ctcd --help` imports this module, so it must not import NumPy.
"""

import contextlib
from collections.abc import Iterable, Mapping, Set
from types import NoneType
from typing import TYPE_CHECKING, Annotated, Any, Literal, NamedTuple, Self, get_args, get_origin

import orjson
from pydantic import (
    BaseModel,
    ConfigDict,
    Discriminator,
    Field,
    Tag,
    ValidationError,
    create_model,
    model_validator,
)

import ctc_core.options as core_options
from ctc_core.options import GUIDE_OPTIONS, MATCH_OPTIONS, MERGE_OPTIONS, SEARCH_OPTIONS

from ..errors import RequestError, check_limit, format_validation_error, quote_name
from .region_option import Region

_StringList = Annotated[list[str], Field(fail_fast=True)]
_IntegerList = Annotated[list[int], Field(fail_fast=True)]
_TokenColumns = Annotated[dict[str, int], Field(fail_fast=True)]

MATRIX_OPTIONS = ("alphabet", *core_options.MATRIX_OPTIONS)
IMAGE_OPTIONS = ("layout", "region")
PADDED_BATCH_OPTIONS = ("lengths", "labels", "time_major")
_MAX_OPTION_VALUES = 2_000_000
# The relative parsing cost of each JSON punctuation character.
_PUNCTUATION_COSTS = {",": 1, '"': 1, ":": 3}
_PAGE_RANGE = r" *[0-9]{1,9} *(- *[0-9]{0,9})? *"


class FindEntry(BaseModel):
    """A field to find. `not_preceded_by` and `not_followed_by` are patterns for the text next to a
    hit. The other keys have the same meaning as the options for a whole text."""

    model_config = ConfigDict(extra="allow", frozen=True)  # the library reports an unknown key

    pattern: str | None = None
    check: str | None = None
    ignore: str | None = None
    fold: Annotated[dict[str, str], Field(fail_fast=True)] | None = None
    confusable: _StringList | None = None
    ignore_case: bool = False
    lookalikes: bool | None = None
    not_preceded_by: str | None = None
    not_followed_by: str | None = None


# Without the discriminator, an invalid object would be reported as an invalid string.
_PatternOrEntry = Annotated[
    Annotated[str, Tag("str")] | Annotated[FindEntry, Tag("object")],
    Discriminator(lambda entry: "str" if isinstance(entry, str) else "object"),
]


class _Options(BaseModel, core_options.Options):
    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True
    )

    alphabet: _StringList | str | _TokenColumns | None = None
    """The tokens in column order, as a list or a string of characters, or a map from token to
    column. It has one token for each column; if `blank` is set, the blank may be omitted. Without
    an alphabet, the response has only token ids."""
    model: str | None = None
    """The recognizer. For a matrix, it provides the alphabet and the blank."""
    label: str | _IntegerList | None = None
    """A text, or a list of token ids, whose loss and alignment to return."""
    lexicon: _StringList | str | None = None
    """The whole text is one entry of this list, or of the list loaded at startup under this
    name."""
    dictionary: _StringList | str | None = None
    """Each word is an entry of this list, or of the list loaded at startup under this name. Digits
    and punctuation are allowed between words."""
    find: Annotated[dict[str, _PatternOrEntry], Field(fail_fast=True, max_length=64)] | None = None
    """Fields to find anywhere in the text: a map from a name to a pattern, or to an object."""
    lm: str | None = None  # type: ignore[assignment]
    """The name of an ARPA language model loaded at startup."""
    layout: Literal["auto", "line", "page"] | None = None
    """`line` treats the image as one upright line, `page` always runs line detection, and `auto`
    selects between them. Default: `auto`, but `line` for a fixed-width model."""
    region: Region | None = None
    """Recognize only this part of the image: [left, top, right, bottom], or four [x, y] corners,
    clockwise from the text's top left."""
    pages: str | None = Field(None, max_length=10_000, pattern=f"^{_PAGE_RANGE}(,{_PAGE_RANGE})*$")
    """The pages to recognize, numbered from 1, such as 1-3,7. Default: all."""
    text_layer: Literal["auto", "ignore"] | None = None
    """`auto` takes a PDF page's own text where it is what the page shows, and recognizes the rest.
    `ignore` recognizes all. Default: `auto`, but `ignore` if `model` is set."""
    password: str | None = Field(None, max_length=1024, repr=False)
    """The password of an encrypted PDF file."""
    page: int = Field(1, ge=1, le=10**9)
    """The page to return, numbered from 1."""
    lengths: _IntegerList | None = None
    """For a padded batch: each item's number of frames, without padding."""
    labels: Annotated[list[str | _IntegerList], Field(fail_fast=True)] | None = None
    """For a padded batch: each item's label."""
    time_major: bool = False
    """The padded batch has shape [frames, items, classes], not [items, frames, classes]."""

    @property
    def assigned(self) -> Set[str]:
        return self.__pydantic_fields_set__

    def with_values(self, values: dict[str, Any]) -> Self:
        return self.model_copy(update=values)

    @model_validator(mode="after")
    def _validate_combination(self) -> Self:
        self.check_combination()
        return self


def _build_field_definition(name: str) -> tuple[Any, Any]:
    """Return an option's (annotation, field) as `_Options` declares it, or else as the library."""
    if name in _Options.__annotations__:
        return _Options.model_fields[name].annotation, _Options.model_fields[name]
    core_field = core_options.Options.__dataclass_fields__[name]
    annotation, *other_members = get_args(core_field.type) or (None,)
    if get_origin(annotation) in (list, dict) and other_members == [NoneType]:
        # An error for each of a million invalid values would hold the GIL for seconds.
        annotation = Annotated[annotation, Field(fail_fast=True)] | None
    else:
        annotation = core_field.type
    return annotation, Field(core_field.default, **core_field.metadata)


if TYPE_CHECKING:
    Options = _Options
else:
    _field_definitions = {name: _build_field_definition(name) for name in _Options.model_fields}
    Options = create_model("Options", __base__=_Options, **_field_definitions)


def _get_container_type(annotation: Any) -> Any:
    """Return the generic origin, such as `list`, of the first member of the union `annotation`."""
    member = (*get_args(annotation), None)[0]
    return get_origin(get_args(member)[0] if get_origin(member) is Annotated else member)


def _find_container_options(container_type: type) -> tuple[str, ...]:
    return tuple(
        name
        for name, field in Options.model_fields.items()
        if _get_container_type(field.annotation) is container_type
    )


LIST_OPTIONS, MAP_OPTIONS = _find_container_options(list), _find_container_options(dict)
# In a form, a single value of one of these is a string, not a list of one item.
_LIST_OR_STRING_OPTIONS = tuple(
    name for name in LIST_OPTIONS if str in get_args(Options.model_fields[name].annotation)
)


class Operation(NamedTuple):
    """A route under /v1, with the inputs and the options that it accepts."""

    name: str
    input_names: tuple[str, ...]
    option_names: tuple[str, ...]

    @property
    def padded_variant(self) -> Self:
        """This operation, with `PADDED_BATCH_OPTIONS` added if it accepts matrices."""
        added_names = PADDED_BATCH_OPTIONS if "logits" in self.input_names else ()
        return self._replace(option_names=self.option_names + added_names)

    def check_option_names(self, names: Iterable[str]) -> None:
        """Raise `RequestError` for the first of `names` that this operation does not accept."""
        for name in names:
            if name in self.option_names:
                continue
            if name in PADDED_BATCH_OPTIONS:
                problem = "requires a batch route and one [items, frames, classes] matrix"
            elif name in Options.model_fields:
                problem = f"does not apply to {self.name}"
            else:
                problem = "is unknown"
            raise _build_option_error(name, f"{problem}; remove it")

    def parse_options(self, fields: Mapping[str, Any], *, from_text: bool = False) -> Options:
        """Validate `fields`, in which None means unset.

        If `from_text` is true, strings are converted to numbers and booleans.
        """
        self.check_option_names(fields)
        provided = {name: value for name, value in fields.items() if value is not None}
        try:
            return Options.model_validate(provided, strict=not from_text)
        except ValidationError as error:
            raise RequestError(format_validation_error(error, "option"), "invalid_option") from None


_SCORING_OPTIONS = ("model", "label", *MERGE_OPTIONS)
_DECODING_OPTIONS = (*_SCORING_OPTIONS, *SEARCH_OPTIONS, *GUIDE_OPTIONS, *MATCH_OPTIONS)
_SINGLE_TEXT_OPTIONS = ("label", "candidates", "n_best", "details")

DECODE = Operation("decode", ("logits",), (*MATRIX_OPTIONS, *_DECODING_OPTIONS))
RECOGNIZE = Operation("recognize", ("image",), (*IMAGE_OPTIONS, *_DECODING_OPTIONS))
LOSS = Operation(
    "loss", ("logits", "image"), (*MATRIX_OPTIONS, *IMAGE_OPTIONS, *_SCORING_OPTIONS, "gradient")
)
LOGITS = Operation("logits", ("image",), (*IMAGE_OPTIONS, "model"))
PAGE = Operation("page", ("image",), ("page", "password"))
DOCUMENT = Operation(
    "document",
    ("image",),
    (
        *("pages", "text_layer", "password"),
        *(name for name in RECOGNIZE.option_names if name not in _SINGLE_TEXT_OPTIONS),
    ),
)


def parse_option_pairs(pairs: Iterable[tuple[str, str]]) -> dict[str, Any]:
    """Group the (name, value) pairs of a form, a query or a command line; parse lists and maps."""
    values_by_name: dict[str, list[str]] = {}
    for name, value in pairs:
        values_by_name.setdefault(name, []).append(value)
    return {name: _parse_option_value(name, values) for name, values in values_by_name.items()}


def check_option_size(json_text: bytes) -> None:
    """Raise `LimitExceededError` if `json_text` has too many values, weighted by parsing cost."""
    if 3 * len(json_text) > _MAX_OPTION_VALUES:  # no character costs more than 3
        import numpy as np  # ten times as fast as `bytes.count`

        chunks = np.array_split(np.frombuffer(json_text, np.uint8), len(json_text) // 500_000 + 1)
        value_count = sum(
            cost * int(np.count_nonzero(chunk == ord(character)))
            for chunk in chunks
            for character, cost in _PUNCTUATION_COSTS.items()
        )
        check_limit(_MAX_OPTION_VALUES, value_count, "values in one option")


def _parse_option_value(name: str, values: list[str]) -> object:
    """Combine the strings provided for option `name` into a list, a map or one string."""
    if name == "lengths" and len(values) == 1 and "[" not in values[0]:
        return values[0].split(",", _MAX_OPTION_VALUES // 10)
    if len(values) > 1:
        if name not in LIST_OPTIONS:
            problem = f"appears more than once ({len(values):,} times), but takes one value"
            raise _build_option_error(name, problem)
        return values
    if name in (*LIST_OPTIONS, *MAP_OPTIONS) and values[0].lstrip().startswith(("[", "{")):
        check_option_size(json_text := values[0].encode(errors="replace"))
        with contextlib.suppress(ValueError):
            return orjson.loads(json_text)
        if name != "alphabet" and values[0].lstrip().startswith(('["', "{")):
            raise _build_option_error(name, "is not valid JSON")
    return values if name in LIST_OPTIONS and name not in _LIST_OR_STRING_OPTIONS else values[0]


def _build_option_error(name: str, problem: str) -> RequestError:
    return RequestError(f"The option {quote_name(name)} {problem}.", "invalid_option")
