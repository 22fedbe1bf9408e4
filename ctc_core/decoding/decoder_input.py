"""`DecoderInput`: a validated matrix with its alphabet, after the merges that the options set."""

import threading
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple, Self

import numpy as np
from cachetools import LRUCache, cached
from numpy.typing import ArrayLike

from ctc_core.decoding.batch_search import PrecomputedResult
from ctc_core.emissions import Emissions, as_array, as_matrix
from ctc_core.errors import OptionError
from ctc_core.guides.cache import compile_cached
from ctc_core.guides.checks import load_check
from ctc_core.guides.guide import Guide
from ctc_core.options import GUIDE_OPTIONS, MERGE_OPTIONS, Options
from ctc_core.scoring.alignment import align
from ctc_core.scoring.loss import loss
from ctc_core.scoring.texts import compute_text_loss
from ctc_core.text.alphabet import Alphabet
from ctc_core.text.lookalikes import list_lookalike_groups
from ctc_core.text.merging import MergedAlphabet
from ctc_core.text.unicode import normalize_unicode
from ctc_core.text.vocabulary import list_tokens_by_column

type AlphabetLike = Alphabet | Iterable[str] | Mapping[str, int]

OPTIONS_NEEDING_ALPHABET = ("space", "candidates", "find", "check", *GUIDE_OPTIONS, *MERGE_OPTIONS)
_MERGE_OPTION_SET = frozenset(MERGE_OPTIONS)
_EXPLICIT_MERGES = _MERGE_OPTION_SET - {"lookalikes"}  # false is neither its default nor a merge
_ALPHABET_CACHE_BYTES = 128 << 20


class SurfaceForm(NamedTuple):
    """A token sequence as it is returned. Both texts are None without an alphabet."""

    text: str | None
    token_ids: list[int]
    """Columns of the original matrix, not of the merged one."""
    token_texts: list[str] | None

    @classmethod
    def from_variants(
        cls, alphabet: MergedAlphabet, merged_ids: list[int], token_texts: list[str]
    ) -> Self:
        """Build the form in which each merged token appears as its variant in `token_texts`."""
        token_ids = list(map(alphabet.find_base_column, merged_ids, token_texts))
        return cls(alphabet.join_texts(token_texts), token_ids, token_texts)


@dataclass(slots=True)
class DecoderInput:
    """A validated [T, V] matrix with its alphabet: the input of `decode_input` and `score_label`.

    Create it with `from_matrix` or `from_emissions`. The methods take token ids of the merged
    `alphabet`.
    """

    original_emissions: Emissions
    """The matrix as provided."""
    emissions: Emissions
    """The matrix with the merges applied, and with the delimiter of `alphabet`."""
    alphabet: Alphabet | None
    """The result of `get_merged_alphabet`, or None to decode to token ids only."""
    strip_outer_spaces: bool = False
    """Whether leading and trailing spaces are not part of the text, as in a cropped text line."""
    precomputed: PrecomputedResult | None = None
    """The result of the unguided search, if a batch has already computed it."""

    @classmethod
    def from_matrix(
        cls,
        matrix: ArrayLike,
        alphabet: AlphabetLike | None,
        options: Options,
        max_cells: float = np.inf,
        precomputed: PrecomputedResult | None = None,
    ) -> Self:
        """Validate a [T, V] matrix, fit `alphabet` to it, and apply the merges of `options`.

        `max_cells` is the limit of `Emissions` on lattice cells. `precomputed` must come from the
        `DecoderBatchItem` of this matrix. Raises `MatrixError`, `AlphabetError` or `OptionError`.
        """
        resolved = None
        if alphabet is not None:
            matrix = as_array(matrix)
            class_count = (matrix if matrix.ndim == 2 else as_matrix(matrix)).shape[1]
            resolved = resolve_alphabet(alphabet, class_count, options)
        emissions = Emissions(
            matrix,
            kind=options.kind,
            blank=get_blank(resolved, options),
            length=options.length,
            max_cells=max_cells,
            _statistics=precomputed.statistics if precomputed else None,
        )
        decoder_input = cls.from_emissions(emissions, resolved, options)
        decoder_input.precomputed = precomputed
        return decoder_input

    @classmethod
    def from_emissions(
        cls,
        emissions: Emissions,
        alphabet: Alphabet | None,
        options: Options,
        *,
        strip_outer_spaces: bool = False,
    ) -> Self:
        """Apply the merges of `options` to `emissions`, whose columns are those of `alphabet`.

        The options `kind`, `blank`, `space` and `length` are not applied. Raises `OptionError` if
        an option needs an alphabet and there is none.
        """
        if alphabet is None:
            names = options.filter_non_default(OPTIONS_NEEDING_ALPHABET)
            if isinstance(options.label, str):
                names.append("label")
            if names:
                raise OptionError(f"'{min(names)}' needs an 'alphabet', but none was provided.")
            return cls(emissions, emissions, None, strip_outer_spaces)
        alphabet = get_merged_alphabet(alphabet, options)
        return cls(emissions, merge_emissions(emissions, alphabet), alphabet, strip_outer_spaces)

    @property
    def base_alphabet(self) -> Alphabet | None:
        """The alphabet of `original_emissions`."""
        return self.alphabet.base if isinstance(self.alphabet, MergedAlphabet) else self.alphabet

    def has_unique_tokenization(self, token_ids: list[int]) -> bool:
        """Return True only if no other token sequence decodes to the text of `token_ids`."""
        alphabet = self.alphabet
        if alphabet is None or alphabet.is_unambiguous:
            return True
        return alphabet.has_unique_tokenization(alphabet.decode(token_ids))

    def compute_log_prob(self, token_ids: list[int]) -> float:
        """Return the exact log-probability of the text of `token_ids`, over all tokenizations."""
        alphabet = self.alphabet
        if alphabet is None or alphabet.is_unambiguous:
            return -loss(self.emissions, token_ids)
        text = alphabet.decode(token_ids)
        if alphabet.has_byte_pieces and alphabet.canonicalize(text) != normalize_unicode(
            "NFC", text
        ):
            # Merges do not apply to a character that is encoded in byte pieces.
            return -loss(self.emissions, token_ids)
        return -compute_text_loss(self.emissions, alphabet, text, token_ids)

    def build_surface_form(self, token_ids: list[int], guide: Guide | None = None) -> SurfaceForm:
        """Decode `token_ids`, choosing a variant for each merged token.

        That is the variant that `guide` requires, and otherwise the most probable one.
        """
        alphabet = self.alphabet
        if alphabet is None:
            return SurfaceForm(None, token_ids, None)
        if not (isinstance(alphabet, MergedAlphabet) and alphabet.has_variants):
            token_texts = alphabet.decode_tokens(token_ids)
            return SurfaceForm(alphabet.join_texts(token_texts), token_ids, token_texts)
        variants = self.rank_variants(alphabet, token_ids)
        token_texts = [next(iter(fractions)) for fractions in variants]
        if guide:
            token_texts = _select_guide_variants(guide, token_texts, variants)
        return SurfaceForm.from_variants(alphabet, token_ids, token_texts)

    def rank_variants(
        self, alphabet: MergedAlphabet, token_ids: list[int]
    ) -> list[dict[str, float]]:
        """Map each token's variants to their fractions of its probability, in descending order."""
        groups, original = list(map(alphabet.get_variants, token_ids)), self.original_emissions
        variants = [{text: 1.0} for text in alphabet.decode_tokens(token_ids)]
        needs_alignment = any(len(group) > 1 for group in groups)
        alignment = align(self.emissions, token_ids) if needs_alignment else None
        for index, group in enumerate(groups):
            if not group:
                continue
            masses = np.ones(len(group))
            if alignment and len(group) > 1:
                frames = slice(alignment.starts[index], alignment.ends[index])
                scores = original.matrix[frames, list(group)].astype(np.float64)
                if original.frames.is_log:
                    scores -= original.frames.summary["peak"][frames, None]
                    scores = np.exp(scores - scores.max())
                masses = scores.sum(axis=0)
            pairs = zip(group.values(), (masses / masses.sum()).tolist(), strict=True)
            variants[index] = {}
            for text, fraction in sorted(pairs, key=lambda pair: -pair[1]):
                variants[index][text] = variants[index].get(text, 0.0) + fraction
        return variants


def _select_guide_variants(
    guide: Guide, token_texts: list[str], variants: list[dict[str, float]]
) -> list[str]:
    """Replace each character of `token_texts` with the variant that `guide` requires."""
    raw_text, text = "".join(token_texts), guide.alphabet.join_texts(token_texts)
    alternatives = [  # for each character of `raw_text`, most probable first
        "".join(characters)
        for token, fractions in zip(token_texts, variants, strict=True)
        for characters in zip(*(v for v in fractions if len(v) == len(token)), strict=True)
    ]
    indices, characters = guide.alphabet.find_joined_indices(raw_text), list(raw_text)
    restored = guide.restore_surface_form(text, [alternatives[index] for index in indices])
    for index, character in zip(indices, restored, strict=True):
        characters[index] = character
    remaining = iter(characters)
    return ["".join(next(remaining) for _ in token) for token in token_texts]


def get_merged_alphabet(base: Alphabet, options: Options) -> Alphabet:
    """Return the alphabet in which texts are searched and compared under `options`.

    It applies `ignore`, `fold`, `ignore_case`, `confusable`, `lookalikes` and the confusable
    characters of `check`, and merges special tokens into the blank. If none of these applies, it is
    `base` itself. The result is cached.
    """
    implied_groups = () if options.check is None else load_check(options.check).confusable
    may_merge = not _MERGE_OPTION_SET.isdisjoint(options.assigned)
    has_merges = may_merge and (options.lookalikes or options.filter_non_default(_EXPLICIT_MERGES))
    if not (has_merges or implied_groups or base.has_special_tokens):
        return base
    if isinstance(options.confusable, str):
        raise OptionError(
            "'confusable' must be a list of groups, such as ['O0', 'Il1'], not a string."
        )
    ignore, fold = options.ignore or "", tuple((options.fold or {}).items())
    groups = (*implied_groups, *(options.confusable or ()))
    has_lookalikes = bool(options.lookalikes)
    flags = options.ignore_case, has_lookalikes, has_lookalikes and options.dictionary is not None
    return compile_cached(_build_merged_alphabet, base, ignore, fold, groups, *flags)


def _build_merged_alphabet(
    base: Alphabet,
    ignore: str,
    fold: tuple[tuple[str, str], ...],
    confusable: tuple[str, ...],
    ignore_case: bool,
    has_lookalikes: bool,
    has_dictionary: bool,
) -> MergedAlphabet:
    lookalikes: tuple[str, ...] = ()
    if has_lookalikes:
        # `ignore="—"` must not remove hyphens too, and `fold={"’": "'"}` must have an effect.
        lookalikes = list_lookalike_groups(
            excluded=chain(ignore, *fold), ignore_case=ignore_case, has_dictionary=has_dictionary
        )
    return MergedAlphabet(
        base,
        ignore=ignore,
        fold=dict(fold),
        ignore_case=ignore_case,
        confusable=confusable,
        lookalikes=lookalikes,
    )


def merge_emissions(emissions: Emissions, alphabet: Alphabet) -> Emissions:
    """Return `emissions` with the merges, if any, and the delimiter of `alphabet`."""
    merged = alphabet.merge(emissions) if isinstance(alphabet, MergedAlphabet) else emissions
    return merged.with_delimiter(alphabet.delimiter)


def get_blank(alphabet: Alphabet | None, options: Options) -> int:
    """Return the blank's column. Without an alphabet it is unchecked, and may be negative."""
    return alphabet.blank if alphabet else options.blank or 0


def resolve_alphabet(tokens: AlphabetLike, class_count: int, options: Options) -> Alphabet:
    """Return the `Alphabet` for `class_count` columns and the options `blank` and `space`."""
    if not isinstance(tokens, Alphabet):
        hashable = tokens if isinstance(tokens, str) else tuple(list_tokens_by_column(tokens))
        return _build_alphabet(hashable, class_count, options.blank, options.space)
    alphabet = tokens.fit_class_count(class_count)
    if options.space is not None:
        raise OptionError("'space' cannot be set with an Alphabet; pass it to Alphabet().")
    if options.blank not in (None, alphabet.blank, alphabet.blank - class_count):
        raise OptionError(
            f"'blank' is {options.blank}, but the Alphabet's own blank is column "
            f"{alphabet.blank}; pass it to Alphabet()."
        )
    return alphabet


# Compiled guides are cached per `Alphabet` object, so equal tokens must give the same object.
@cached(
    LRUCache[Hashable, Alphabet](_ALPHABET_CACHE_BYTES, getsizeof=lambda alphabet: alphabet.nbytes),
    key=lambda *arguments: arguments,
    lock=threading.Lock(),
)
def _build_alphabet(
    tokens: str | tuple[str, ...], class_count: int, blank: int | None, space: str | None
) -> Alphabet:
    return Alphabet(tokens, classes=class_count, blank=blank, space=space)
