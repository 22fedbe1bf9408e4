"""Decode a GPU batch from a subset of its columns, for the items where the result is the same."""

import math
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, get_args

import numpy as np

from ctc_core._kernels.threads import map_in_parallel
from ctc_core.cores import count_usable_cores
from ctc_core.decoding.batch_search import (
    FRAMES_PER_CALL,
    MAX_ALIGNED_FRAMES,
    PrecomputedResult,
    build_statistics,
    search_batch,
)
from ctc_core.decoding.decoder import decode_input
from ctc_core.decoding.decoder_input import (
    OPTIONS_NEEDING_ALPHABET,
    DecoderInput,
    get_blank,
    get_merged_alphabet,
)
from ctc_core.decoding.hypotheses import has_majority
from ctc_core.decoding.matrices import Matrices
from ctc_core.emissions import Emissions
from ctc_core.interrupt import get_current_interrupt
from ctc_core.options import Options
from ctc_core.results import Hypothesis, Reading
from ctc_core.scoring.alignment import align
from ctc_core.scoring.loss import loss
from ctc_core.search.candidate_pool import compute_beam_threshold
from ctc_core.search.paths import greedy
from ctc_core.search.prefix_beam import get_default_prune, prefix_beam_search
from ctc_core.text.alphabet import Alphabet
from ctc_core.text.merging import MergedAlphabet
from ctc_core.types import NO_DELIMITER, Kind, TokenIds

if TYPE_CHECKING:
    from ctc_core.torch.reduction import ReducedBatch

_MAX_CHUNK_VALUES = 1 << 28  # bounds the device's temporary memory
# A frame's best candidate has at least half of its best prefix's mass times the best class, as a
# repeated token splits the mass. So a class under prune / 2 is always pruned; 4 leaves a margin.
_PRUNE_MARGIN = 4
# These score texts that the search did not find, or merge columns.
_OPTIONS_NEEDING_ALL_COLUMNS = (
    "label",
    *(name for name in OPTIONS_NEEDING_ALPHABET if name != "space"),
)


def can_reduce(alphabet: Alphabet | None, options: Options) -> bool:
    """Return whether `decode_reduced` supports these arguments.

    Word pieces are not supported: a text's probability includes tokenizations in other columns.
    """
    return (
        options.decoder in ("greedy", "prefix_beam")
        and options.n_best == 1
        and options.prune != 0
        and options.kind in ("auto", *get_args(Kind))
        and not options.filter_non_default(_OPTIONS_NEEDING_ALL_COLUMNS)
        and (options.space is None if alphabet is None else not alphabet.has_pieces)
    )


def decode_reduced(
    matrices: Matrices, lengths: Sequence[int], alphabet: Alphabet | None, options: Options
) -> Iterator[tuple[int, Reading]]:
    """Yield the index and the reading of each item that needs no full copy to the host."""
    from ctc_core.torch.reduction import ColumnSelection, reduce_batch

    class_count, blank = matrices.class_count, get_blank(alphabet, options)
    if not -class_count <= blank < class_count:
        return
    alphabet = None if alphabet is None else get_merged_alphabet(alphabet, options)
    delimiters = [alphabet.delimiter] if alphabet and alphabet.delimiter != NO_DELIMITER else []
    merged_columns = alphabet.moved_columns.tolist() if isinstance(alphabet, MergedAlphabet) else []
    prune = get_default_prune(1, None) if options.prune is None else options.prune
    compute_beam_threshold(options.effective_beam_width, 1, prune)  # validates the width and prune
    min_ratio = 1.0 if options.decoder == "greedy" else prune / _PRUNE_MARGIN
    selection = ColumnSelection(
        [blank % class_count, *delimiters, *merged_columns], len(merged_columns), min_ratio
    )
    delimiter = 1 if delimiters else NO_DELIMITER  # its index among the reduced columns

    for indices in _split_into_chunks(matrices, lengths):
        chunk_lengths = [lengths[index] for index in indices]
        reduced = reduce_batch(
            matrices.select_items(indices), chunk_lengths, options.kind, selection
        )
        inputs = _search_items(reduced, chunk_lengths, delimiter, alphabet, options)
        for item, decoder_input in inputs:
            yield indices[item], decode_input(decoder_input, options)


def _split_into_chunks(matrices: Matrices, lengths: Sequence[int]) -> Iterator[list[int]]:
    """Yield the indices of the items with a valid length, by frame count to minimize padding."""
    frame_counts = matrices.frame_counts
    indices = [index for index, length in enumerate(lengths) if 0 < length <= frame_counts[index]]
    indices.sort(key=frame_counts.__getitem__, reverse=True)
    while indices:
        values_per_item = frame_counts[indices[0]] * matrices.class_count
        chunk_size = math.ceil(_MAX_CHUNK_VALUES / values_per_item)
        yield indices[:chunk_size]
        del indices[:chunk_size]


def _search_items(
    reduced: "ReducedBatch",
    lengths: list[int],
    delimiter: int,
    alphabet: Alphabet | None,
    options: Options,
) -> Iterator[tuple[int, DecoderInput]]:
    """Search the items, and yield the index and the input of each whose result is final.

    An input's emissions hold the reduced columns, and its `precomputed` the original token ids.
    """
    interrupt = get_current_interrupt()
    item_count, frame_count, column_count = reduced.values.shape
    lengths = (reduced.is_reduced * np.array(lengths)).tolist()
    results: list[PrecomputedResult | None] = [None] * item_count

    def build_emissions(item: int, result: PrecomputedResult | None = None) -> Emissions:
        summary = reduced.summaries[item, : lengths[item]]
        return Emissions(
            reduced.values[item, : lengths[item]],
            kind=reduced.kind,
            interrupt=interrupt,
            _statistics=result.statistics if result else build_statistics(summary, column_count),
        )

    def search_item(item: int) -> None:
        if lengths[item]:
            results[item] = _search_matrix(build_emissions(item).with_delimiter(delimiter), options)

    chunk_size = max(1, FRAMES_PER_CALL // frame_count)
    resolved_options = options.with_values({"kind": reduced.kind})

    def search_chunk(start: int) -> None:
        items = slice(start, start + chunk_size)
        values, summaries = reduced.values[items], reduced.summaries[items]
        results[items] = search_batch(
            values, lengths[items], 0, delimiter, resolved_options, interrupt, summaries
        )

    if options.decoder == "greedy" or (options.details and frame_count > MAX_ALIGNED_FRAMES):
        thread_count = count_usable_cores() if frame_count > MAX_ALIGNED_FRAMES else 1
        map_in_parallel(search_item, range(item_count), thread_count)
    else:
        map_in_parallel(search_chunk, range(0, item_count, chunk_size), count_usable_cores())
    interrupt.check()

    for item, result in enumerate(results):
        if result:
            hypothesis, columns = result.hypothesis, reduced.columns[item]
            hypothesis.token_ids = TokenIds.from_iterable(
                columns[hypothesis.token_ids].tolist(), columns.item(0)
            )
            if hypothesis.path is not None:
                hypothesis.path = columns[hypothesis.path].tolist()
            emissions = build_emissions(item, result)
            decoder_input = DecoderInput(emissions, emissions, alphabet, precomputed=result)
            if _is_final(decoder_input, hypothesis, options):
                yield item, decoder_input


def _is_final(decoder_input: DecoderInput, hypothesis: Hypothesis, options: Options) -> bool:
    """Return whether duplicate tokens can change neither the best text nor its probability."""
    if decoder_input.alphabet is None or decoder_input.alphabet.is_unambiguous:
        return True
    is_best = options.decoder == "greedy" or has_majority(hypothesis)
    return is_best and decoder_input.has_unique_tokenization(hypothesis.token_ids)


def _search_matrix(emissions: Emissions, options: Options) -> PrecomputedResult:
    """Search one item as `search_batch` does, but with either decoder and pruned lattices."""
    if options.decoder == "greedy":
        hypothesis = greedy(emissions)
    else:
        (hypothesis,) = prefix_beam_search(
            emissions, beam_width=options.effective_beam_width, prune=options.prune
        )
    statistics = build_statistics(emissions.frames.summary, emissions.class_count)
    if not options.details:
        return PrecomputedResult(statistics, hypothesis, -math.inf, None)
    token_ids = hypothesis.token_ids
    return PrecomputedResult(
        statistics, hypothesis, -loss(emissions, token_ids), align(emissions, token_ids)
    )
