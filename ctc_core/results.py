"""The library's result types, which also define the service's JSON and OpenAPI schemas.

A field declared with `optional_field` appears in JSON only after it has been assigned.
"""

# ruff: noqa: RUF009 (`optional_field` returns a dataclass field)

from dataclasses import dataclass, field, fields
from typing import TYPE_CHECKING, Any, ClassVar

from ctc_core.types import Decoder, Kind

if TYPE_CHECKING:
    from ctc_core._kernels.frames import Floats as Matrix
else:
    Matrix = list[list[float]]  # JSON and its schema represent the array as a list of rows

Box = tuple[int, int, int, int]  # left, top, right, bottom


def optional_field[Value](default: Value) -> Value:
    """Declare a field that is not a constructor parameter, and is serialized only if assigned."""
    return field(default=default, init=False)


class Result:
    """The base class of results. Field docstrings become descriptions in the OpenAPI schema."""

    __pydantic_config__: ClassVar[Any] = {"use_attribute_docstrings": True, "extra": "forbid"}


@dataclass
class Span(Result):
    """A token or a word, with its frame range [start, end) in the text's best alignment."""

    text: str | None
    start: int
    end: int
    confidence: float
    """For a token, its peak probability. For a word, the minimum of its tokens' peak probabilities
    and of the alignment's probability in frames where it skips a character."""
    box: Box | None = optional_field(None)
    """For an image: left, top, right and bottom, in pixels of the upright original."""


@dataclass
class Hit(Span):
    """A match of a `find` entry. `confidence` is the probability that the text contains it."""

    line: int | None = optional_field(None)
    """For an image: the index of the line in which the match starts."""
    groups: dict[str, Span | None] | None = optional_field(None)
    """The pattern's named groups."""


@dataclass
class DecodedText(Result):
    """A text and its token ids."""

    text: str | None
    """Null without an alphabet, or if a hard guide has no match."""
    token_ids: list[int]


@dataclass
class Hypothesis(DecodedText):
    """One result of a search."""

    score: float
    """The logarithm of the objective that the search maximized, including `guide_score`."""
    log_prob: float | None = optional_field(None)
    """The exact log-probability of the text."""
    guide_score: float = optional_field(0.0)
    """The contribution of the guides to `score`."""
    path: list[int] | None = optional_field(None)
    """For the `greedy` and `beam` decoders: the class of each frame."""


@dataclass
class Unconstrained(DecodedText):
    """The result of decoding without the hard guides."""

    confidence: float
    log_prob: float


@dataclass
class LabelScore(DecodedText):
    """The CTC loss and the forced alignment of `label`."""

    loss: float | None
    """Null if no path with nonzero probability collapses to the label."""
    feasible: bool
    frames_needed: int
    tokens: list[Span]
    words: list[Span]
    gradient: Matrix | None = optional_field(None)


@dataclass
class Candidate(Result):
    """The exact probability of one text in `candidates`."""

    text: str
    confidence: float
    log_prob: float | None
    reason: str | None = optional_field(None)
    """The cause of a probability of zero."""


@dataclass(kw_only=True)  # so that a subclass can declare required fields
class MatchFields(Result):
    """The fields that describe the outcome of the hard guides for one text."""

    matched: bool | None = optional_field(None)
    """With a hard guide: whether a match is a plausible transcription of the input."""
    reason: str | None = optional_field(None)
    """The cause if `matched` is false."""
    match_probability: float | None = optional_field(None)
    """The total probability of all texts that the hard guides accept."""
    posterior: float | None = optional_field(None)
    """`confidence` / `match_probability`: the text's probability conditioned on the hard guides."""
    groups: dict[str, Span | None] | None = optional_field(None)
    """The named groups of `pattern`; null for a group that does not participate in the match."""
    entry: str | None = optional_field(None)
    """The `lexicon` entry that matches the text, in its original form."""


MATCH_FIELD_NAMES = frozenset(match_field.name for match_field in fields(MatchFields))


@dataclass
class Reading(MatchFields, DecodedText):
    """The result of decoding one matrix.

    With `details` false, it has only the required fields and, with a hard guide, `matched`.
    """

    hypotheses: list[Hypothesis]
    """Best first. If `matched` is false, the best matches that were rejected."""
    confidence: float | None = optional_field(None)
    """The exact probability of the text. It is not renormalized over a guide's matches."""
    log_prob: float | None = optional_field(None)
    optimal: bool | None = optional_field(None)
    """True only if it is proved that no other text is more probable."""
    tokens: list[Span] | None = optional_field(None)
    words: list[Span] | None = optional_field(None)
    label: LabelScore | None = optional_field(None)
    candidates: list[Candidate] | None = optional_field(None)
    none_of_these: float | None = optional_field(None)
    """The probability that the text is none of the candidates."""
    found: dict[str, list[Hit]] | None = optional_field(None)
    """For each name in `find`, its plausible matches in reading order."""
    unconstrained: Unconstrained | None = optional_field(None)
    """With a hard guide: the result of decoding without it."""
    unspellable_entries: int | None = optional_field(None)
    """The number of entries and hotwords that the alphabet cannot encode."""
    decoder: Decoder | None = optional_field(None)
    kind: Kind | None = optional_field(None)
    model: str | None = optional_field(None)
    """The name of the service's model to which the token ids and probabilities refer."""
