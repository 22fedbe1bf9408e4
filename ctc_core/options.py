"""The options of `decode`. JSON, forms, queries, flags and OpenAPI derive from this declaration.

The class that declares an option determines which routes accept it, and its group in `--help`.
"""

# ruff: noqa: RUF009 (`_declare_option` returns a dataclass field)

from collections.abc import Iterable, Mapping, Set
from dataclasses import dataclass, field, fields
from typing import TYPE_CHECKING, Any, Literal, Self, SupportsFloat, SupportsIndex

from ctc_core.errors import OptionError
from ctc_core.types import Decoder

if TYPE_CHECKING:
    from ctc_core.guides.language_model import LanguageModel
else:
    LanguageModel = Any  # `--help` imports this module, and must not load Numba

DEFAULT_BEAM_WIDTH = 16
_WEIGHT_BOUNDS = {"ge": -1e6, "le": 1e6}


def _declare_option[Value](default: Value, description: str, **bounds: float) -> Value:
    """Return a dataclass field whose metadata holds `description` and Pydantic's `bounds`."""
    return field(default=default, metadata={"description": description, **bounds})


@dataclass(kw_only=True)
class MatrixOptions:
    kind: Literal["auto", "logits", "log_probs", "probs"] = _declare_option(
        "auto",
        "The type of the matrix's values. `auto` selects `probs` if every row sums to 1, rejects "
        "any other matrix with all values in [0, 1], and otherwise selects `logits`.",
    )
    blank: int | None = _declare_option(
        None,
        "The column of the blank; a negative index counts from the end. Default: the alphabet's "
        "only empty token, else the token named like `<pad>`, else 0.",
    )
    space: str | None = _declare_option(
        None,
        "The word marker, such as `|` or `▁`; empty for none. Leading, trailing and repeated "
        "markers are removed from the text.",
    )
    length: int | None = _declare_option(
        None, "The number of valid frames; later frames are padding.", ge=1
    )


@dataclass(kw_only=True)
class SearchOptions:
    decoder: Decoder = _declare_option(
        "prefix_beam",
        "The search algorithm. `greedy` and `beam` find the best paths, `prefix_beam` sums the "
        "paths of each text, and `exact` searches until the best text is proved.",
    )
    beam_width: int | None = _declare_option(
        None, f"The number of hypotheses kept per frame. Default: {DEFAULT_BEAM_WIDTH}.", ge=1
    )
    n_best: int = _declare_option(
        1, "The number of hypotheses to return; at most `beam_width`.", ge=1
    )
    prune: float | None = _declare_option(
        None,
        "Prune hypotheses whose probability is below this fraction of the frame's best; 0 "
        "disables pruning.",
        ge=0,
        le=1,
    )
    details: bool = _declare_option(
        True,
        "If false, return only `text`, `token_ids` and `hypotheses`, to benchmark the decoder.",
    )
    candidates: list[str] | None = _declare_option(
        None, "Texts whose exact probabilities to return. They do not affect the search."
    )
    find: Mapping[str, Any] | None = _declare_option(
        None,
        "Fields to find anywhere in the text: a map from a name to a pattern, or to an object "
        "with `pattern` and any of `check`, `ignore`, `fold`, `confusable`, `ignore_case`, "
        "`lookalikes`, `not_preceded_by` and `not_followed_by`.",
    )


@dataclass(kw_only=True)
class LabelOptions:
    label: str | list[int] | None = _declare_option(
        None, "A text, or a list of token ids, whose loss and alignment to return."
    )
    gradient: bool = _declare_option(
        False, "Return the gradient of the loss with respect to the input matrix."
    )


@dataclass(kw_only=True)
class HardGuideOptions:
    pattern: str | None = _declare_option(
        None,
        "A regular expression that the whole text must match, as in `re.fullmatch` with "
        "`re.ASCII`.",
    )
    allow: str | None = _declare_option(
        None, "The characters that the text may contain, listed individually, without ranges."
    )
    lexicon: Iterable[str] | None = _declare_option(
        None, "A list of entries. The whole text must equal one of them."
    )
    dictionary: Iterable[str] | None = _declare_option(
        None,
        "A list of entries. Each word must equal one of them; digits and punctuation may occur "
        "between words.",
    )


@dataclass(kw_only=True)
class SoftGuideOptions:
    hotwords: list[str] | None = _declare_option(
        None, "Phrases that add `hotword_weight` to the score if they occur as whole words."
    )
    hotword_weight: float | None = _declare_option(
        None, "The score added per occurrence of a hotword, in nats. Default: 10.", **_WEIGHT_BOUNDS
    )
    lm: LanguageModel | None = _declare_option(None, "An ARPA language model.")
    lm_weight: float | None = _declare_option(
        None, "The weight of the language model's log-probability. Default: 0.5.", **_WEIGHT_BOUNDS
    )
    word_bonus: float | None = _declare_option(
        None, "The score added per word, in nats. Default: 1.", **_WEIGHT_BOUNDS
    )
    unknown_penalty: float | None = _declare_option(
        None,
        "The amount subtracted from the language model's log-probability per character of an "
        "out-of-vocabulary word. Default: 3.",
        **_WEIGHT_BOUNDS,
    )
    token_prune: float | None = _declare_option(
        None,
        "With `hotwords` or `lm`, skip classes whose probability is below this fraction of the "
        "frame's maximum. Default: 0.01 with the default weights, else 0.",
        ge=0,
        le=1,
    )


@dataclass(kw_only=True)
class MatchOptions:
    force: bool = _declare_option(
        False, "Return the best match of the hard guides, even if it is implausible."
    )
    check: str | None = _declare_option(
        None,
        "A format in which the text must be valid: `mrz` for ICAO 9303, or a number module of "
        "python-stdnum, such as `luhn`, `iban`, `ean` or `de.vat`.",
    )


@dataclass(kw_only=True)
class MergeOptions:
    ignore: str | None = _declare_option(
        None, "Characters, such as separators, whose probability is added to the blank's."
    )
    fold: dict[str, str] | None = _declare_option(
        None,
        'A character map such as `{"O": "0"}`: each key is merged into its value.',
    )
    ignore_case: bool = _declare_option(False, "Treat all cases of a letter as one character.")
    confusable: list[str] | None = _declare_option(
        None,
        'Groups of similar characters, such as `["O0", "Il1"]`. Each group is decoded as one '
        "character, and output as the member that the guides require, else the most probable one.",
    )
    lookalikes: bool | None = _declare_option(
        None,
        "Treat dashes and curly quotes as confusable with `-`, `'` and `\"`, and Greek and "
        "Cyrillic letters with the Latin ones of the same shape. Default: true if a guide, label, "
        "candidate or field is matched against an image or a model's matrix.",
    )


def _list_option_names(*groups: type) -> tuple[str, ...]:
    return tuple(option.name for group in groups for option in fields(group))


MATRIX_OPTIONS = _list_option_names(MatrixOptions)
SEARCH_OPTIONS = _list_option_names(SearchOptions)
MERGE_OPTIONS = _list_option_names(MergeOptions)
MATCH_OPTIONS = _list_option_names(MatchOptions)
HARD_GUIDE_OPTIONS = _list_option_names(HardGuideOptions)
GUIDE_OPTIONS = _list_option_names(HardGuideOptions, SoftGuideOptions)
# The options that can change which text is selected.
TEXT_SELECTION_OPTIONS = (*GUIDE_OPTIONS, "check")
EXCLUSION_OPTIONS = ("not_preceded_by", "not_followed_by")
FIND_ENTRY_KEYS = ("pattern", "check", *MERGE_OPTIONS, *EXCLUSION_OPTIONS)

# Each key has an effect only if at least one of the listed options is set.
OPTION_DEPENDENCIES: dict[str, tuple[str, ...]] = {
    "hotword_weight": ("hotwords",),
    **dict.fromkeys(("lm_weight", "word_bonus", "unknown_penalty"), ("lm",)),
    "token_prune": ("hotwords", "lm"),
    "force": (*HARD_GUIDE_OPTIONS, "check"),
}
_BEAM_OPTIONS = ("beam_width", "n_best", "prune")
# For each decoder, the options that it does not support.
UNSUPPORTED_OPTIONS: dict[str, tuple[str, ...]] = {
    "greedy": (*GUIDE_OPTIONS, *MATCH_OPTIONS, *_BEAM_OPTIONS),
    "beam": (*GUIDE_OPTIONS, *MATCH_OPTIONS),
    "prefix_beam": (),
    "exact": (*GUIDE_OPTIONS, *MATCH_OPTIONS, *_BEAM_OPTIONS),
}


@dataclass(kw_only=True)
class Options(
    MergeOptions,
    MatchOptions,
    SoftGuideOptions,
    HardGuideOptions,
    LabelOptions,
    SearchOptions,
    MatrixOptions,
):
    """All options of `decode`. The constructor validates their types and their combination."""

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if value is not None and value is not _DEFAULTS.get(name):
                _check_type(name, value)
        self.check_combination()

    @property
    def effective_beam_width(self) -> int:
        """`beam_width`, or the decoder's default if it is None."""
        if self.beam_width is not None:
            return self.beam_width
        return DEFAULT_BEAM_WIDTH if "beam" in self.decoder else 1

    @property
    def assigned(self) -> Set[str]:
        """A superset of the names of the options that differ from their defaults."""
        return _DEFAULTS.keys()

    def with_values(self, values: dict[str, Any]) -> Self:
        """Return a copy with `values` replaced, without validating them."""
        changed = object.__new__(type(self))
        changed.__dict__ = self.__dict__ | values
        return changed

    def filter_non_default(self, names: Iterable[str]) -> list[str]:
        """Return the `names` whose options differ from their defaults."""
        assigned = self.assigned
        return [
            name
            for name in names
            if name in assigned and _differs_from_default(getattr(self, name), _DEFAULTS.get(name))
        ]

    def check_combination(self) -> None:
        """Raise `OptionError` if an option would be ignored, given the other options."""
        if self.decoder not in UNSUPPORTED_OPTIONS:
            raise OptionError(
                f"Unknown decoder {self.decoder!r:.40}; expected one of "
                f"{', '.join(UNSUPPORTED_OPTIONS)}."
            )
        for name in self.filter_non_default(UNSUPPORTED_OPTIONS[self.decoder]):
            if name != "beam_width" or self.effective_beam_width > 1:
                raise OptionError(
                    f"The {self.decoder} decoder does not support '{name}'; use prefix_beam."
                )
        if self.n_best > self.effective_beam_width:
            raise OptionError(
                f"n_best={self.n_best!s:.20} exceeds "
                f"beam_width={self.effective_beam_width!s:.20}; increase beam_width."
            )
        for name in self.filter_non_default(OPTION_DEPENDENCIES):
            if not self.filter_non_default(OPTION_DEPENDENCIES[name]):
                required = " or ".join(f"'{other}'" for other in OPTION_DEPENDENCIES[name])
                raise OptionError(f"'{name}' has no effect without {required}.")
        if not self.details and (
            scored := self.filter_non_default(("label", "candidates", "find"))
        ):
            raise OptionError(f"'{scored[0]}' requires details=true, but 'details' is false.")


def _check_type(name: str, value: object) -> None:
    """Raise `OptionError` if `value` has the wrong type, such as a string in place of a list."""
    expected, description = _EXPECTED_TYPES.get(name, (object, ""))
    if not isinstance(value, expected) or (expected is Iterable and isinstance(value, str)):
        raise OptionError(f"'{name}' must be {description}, not {type(value).__name__}.")


def _differs_from_default(value: object, default: object) -> bool:
    return value is not default and (default is None or value != default)


_WEIGHT_OPTIONS = ("hotword_weight", "lm_weight", "word_bonus", "unknown_penalty")
# `Guide` validates the types of its word lists and language model.
_EXPECTED_TYPES: dict[str, tuple[type, str]] = {
    **dict.fromkeys(("space", "pattern", "check", "ignore"), (str, "a string")),
    **dict.fromkeys(("blank", "length", "beam_width", "n_best"), (SupportsIndex, "an integer")),
    **dict.fromkeys(("prune", "token_prune", *_WEIGHT_OPTIONS), (SupportsFloat, "a number")),
    **dict.fromkeys(("find", "fold"), (Mapping, "a mapping")),
    "lookalikes": (bool, "a boolean"),
    "candidates": (Iterable, "a list of strings"),
}
_DEFAULTS = {option.name: option.default for option in fields(Options)}
