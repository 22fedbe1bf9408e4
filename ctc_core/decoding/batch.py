"""Decode a batch of matrices on all cores."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from copy import copy
from functools import partial
from itertools import chain
from time import perf_counter
from typing import Any, NamedTuple, Self

from numpy.typing import ArrayLike, NDArray

from ctc_core._kernels.threads import map_in_parallel
from ctc_core.cores import count_usable_cores
from ctc_core.decoding.batch_search import (
    FRAMES_PER_CALL,
    MAX_ALIGNED_FRAMES,
    PrecomputedResult,
    search_batch,
)
from ctc_core.decoding.decoder import decode_input
from ctc_core.decoding.decoder_input import (
    AlphabetLike,
    DecoderInput,
    get_blank,
    get_merged_alphabet,
    resolve_alphabet,
)
from ctc_core.decoding.matrices import Matrices
from ctc_core.decoding.reduced_batch import can_reduce, decode_reduced
from ctc_core.emissions import Label, as_array
from ctc_core.errors import CtcError, LabelError, LimitError, MatrixError, OptionError
from ctc_core.interrupt import Interrupt, get_current_interrupt
from ctc_core.options import TEXT_SELECTION_OPTIONS, Options
from ctc_core.results import Reading
from ctc_core.text.alphabet import Alphabet
from ctc_core.types import NO_DELIMITER

# Like `map`, with the results in order, but on several threads.
type ParallelMap = Callable[[Callable[[Any], Any], Sequence[Any]], Iterable[Any]]

# The largest matrices for `search_batch`: frames x classes, and frames x beam width.
_MAX_PRECOMPUTED_VALUES, _MAX_PRECOMPUTED_BEAM_ENTRIES = 1 << 17, 1 << 15
# Matrices of this many frames, or frames x classes, run in parallel from the first item.
_MIN_PARALLEL_FRAMES, _MIN_PARALLEL_VALUES = 2000, 1 << 21
# Smaller ones run in parallel after this many consecutive items have each taken this long.
_SLOW_ITEM_COUNT, _SLOW_ITEM_SECONDS = 2, 0.0006


class DecoderBatchItem(NamedTuple):
    """One item of a `DecoderBatch`, with the arguments for `DecoderInput.from_matrix`."""

    matrix: NDArray[Any]
    """[T, V] scores, including the padding frames."""
    options: Any
    """The batch's options, of the same class, with this item's `length` and `label`."""
    precomputed: PrecomputedResult | None = None
    """The search result, if `DecoderBatch.precompute_items` has computed it."""


def decode_batch(
    array: ArrayLike | Sequence[ArrayLike],
    alphabet: AlphabetLike | None = None,
    *,
    lengths: ArrayLike | None = None,
    labels: Sequence[str | Label] | None = None,
    time_major: bool = False,
    **options: Any,
) -> list[Reading | CtcError]:
    """Decode a list of [T, V] matrices, an [N, T, V] array, or [T, N, V] if `time_major`.

    `lengths` and `labels` hold each item's `length` and `label`; the other options are those of
    `decode`. An item with invalid values, length or label gets its error instead of a `Reading`.
    An error that applies to all items is raised. CUDA tensors are reduced on their device where
    the options allow it, and otherwise copied to the host in full.
    """
    batch = DecoderBatch(array, Options(**options), lengths, labels, time_major=time_major)
    if not batch.matrices.is_on_gpu:
        return _decode_on_host(batch, alphabet)
    results = dict[int, Reading | CtcError]()
    resolved = batch.resolve_alphabet(alphabet)
    if labels is None and can_reduce(resolved, batch.options):
        results.update(decode_reduced(batch.matrices, batch.get_lengths(), resolved, batch.options))
    indices = range(len(batch.matrices))
    if remaining := [index for index in indices if index not in results]:
        readings = _decode_on_host(batch.copy_to_host(remaining), alphabet)
        results.update(zip(remaining, readings, strict=True))
    return [results[index] for index in indices]


def _decode_on_host(
    batch: "DecoderBatch", alphabet: AlphabetLike | None
) -> list[Reading | CtcError]:
    def decode_item(item: DecoderBatchItem) -> Reading | CtcError:
        matrix, options, precomputed = item
        try:
            return decode_input(
                DecoderInput.from_matrix(matrix, alphabet, options, precomputed=precomputed),
                options,
            )
        except (MatrixError, LabelError, LimitError) as error:
            return error.with_traceback(None)

    def decode_in_parallel(items: Iterator[DecoderBatchItem]) -> list[Reading | CtcError]:
        return map_in_parallel(
            lambda item: interrupt.run(decode_item, item), list(items), thread_count
        )

    interrupt, thread_count = get_current_interrupt(), count_usable_cores()
    parallel_map: ParallelMap = partial(map_in_parallel, thread_count=thread_count)
    items = batch.precompute_items(alphabet, parallel_map, interrupt)
    return list(batch.map_items(decode_item, items, decode_in_parallel))


class DecoderBatch:
    """The validated matrices of a batch and each item's options.

    These are the steps of `decode_batch`, for a caller that has its own threads: take the items
    from `precompute_items` or `iter_items`, and pass them to `map_items`. The arguments are those
    of `decode_batch`. The constructor checks shapes and raises `MatrixError` or `OptionError`;
    an item's values, length and label are checked when it is decoded.
    """

    def __init__(
        self,
        array: ArrayLike | Sequence[ArrayLike],
        options: Options,
        lengths: ArrayLike | None = None,
        labels: Sequence[str | Label] | None = None,
        *,
        time_major: bool = False,
    ) -> None:
        self.matrices = Matrices(array, time_major=time_major)
        self.options = options
        self._item_options = _build_item_options(options, len(self.matrices), lengths, labels)

    def get_lengths(self) -> list[int]:
        """Return each item's number of frames without padding. They are not validated."""
        pairs = zip(self._item_options, self.matrices.frame_counts, strict=True)
        return [count if options.length is None else options.length for options, count in pairs]

    def resolve_alphabet(self, alphabet: AlphabetLike | None) -> Alphabet | None:
        """Return the `Alphabet` for the batch's class count and options."""
        if alphabet is None:
            return None
        return resolve_alphabet(alphabet, self.matrices.class_count, self.options)

    def copy_to_host(self, indices: Sequence[int]) -> Self:
        """Return a batch of the items at `indices`, in host memory."""
        batch = copy(self)
        batch.matrices = self.matrices.copy_to_host(indices)
        batch._item_options = [self._item_options[index] for index in indices]
        return batch

    def map_items[Result](
        self,
        function: Callable[[DecoderBatchItem], Result],
        items: Iterator[DecoderBatchItem],
        process_in_parallel: Callable[[Iterator[DecoderBatchItem]], Iterable[Result]],
    ) -> Iterator[Result]:
        """Yield the result for each of `items`, in order.

        `function` runs on the calling thread as long as the items are fast: they spend most of
        their time in Python, where a second thread only slows the first. After consecutive slow
        items, or from the start for large matrices, `process_in_parallel` gets the remaining ones.
        """
        frame_count = self.matrices.max_frame_count
        value_count = frame_count * self.matrices.class_count
        is_large = frame_count >= _MIN_PARALLEL_FRAMES or value_count >= _MIN_PARALLEL_VALUES
        slow_count = _SLOW_ITEM_COUNT if is_large else 0
        while slow_count < _SLOW_ITEM_COUNT and (item := next(items, None)):
            start_time = perf_counter()
            result = function(item)
            slow_count = slow_count + 1 if perf_counter() - start_time > _SLOW_ITEM_SECONDS else 0
            yield result
        yield from process_in_parallel(items)

    def iter_items(self) -> Iterator[DecoderBatchItem]:
        """Return the items in order, without precomputed results."""
        return map(DecoderBatchItem, self.matrices.values, self._item_options)

    def precompute_items(
        self, alphabet: AlphabetLike | None, parallel_map: ParallelMap, interrupt: Interrupt
    ) -> Iterator[DecoderBatchItem]:
        """Search all items through `parallel_map`, and return them with `precomputed` set.

        This applies to small matrices under an unguided prefix beam search for the best text, with
        an unambiguous, unmerged alphabet. Otherwise `precomputed` is None, as it is for an item
        that is invalid or whose search was stopped by `interrupt`.
        """
        options, matrices, resolved = self.options, self.matrices, self.resolve_alphabet(alphabet)
        if not self._can_precompute(resolved):
            return self.iter_items()
        lengths, chunk_size = self.get_lengths(), FRAMES_PER_CALL // matrices.max_frame_count
        blank = get_blank(resolved, options) % matrices.class_count
        delimiter = resolved.delimiter if resolved else NO_DELIMITER

        def search_chunk(start: int) -> list[PrecomputedResult | None]:
            chunk = slice(start, start + chunk_size)
            return search_batch(
                matrices.pad_items(chunk), lengths[chunk], blank, delimiter, options, interrupt
            )

        # Finish all searches first, so that no Python code competes with them for the GIL.
        results = list(parallel_map(search_chunk, range(0, len(matrices), chunk_size)))
        return map(DecoderBatchItem, matrices.values, self._item_options, chain(*results))

    def _can_precompute(self, alphabet: Alphabet | None) -> bool:
        options = self.options
        frame_count, class_count = self.matrices.max_frame_count, self.matrices.class_count
        has_simple_alphabet = alphabet is None or (
            alphabet.is_unambiguous and get_merged_alphabet(alphabet, options) is alphabet
        )
        return (
            has_simple_alphabet
            and options.decoder == "prefix_beam"
            and options.n_best == 1
            and not options.filter_non_default(TEXT_SELECTION_OPTIONS)
            and frame_count <= MAX_ALIGNED_FRAMES
            and frame_count * options.effective_beam_width <= _MAX_PRECOMPUTED_BEAM_ENTRIES
            and frame_count * class_count <= _MAX_PRECOMPUTED_VALUES
            and abs(get_blank(alphabet, options)) < class_count
        )


def _build_item_options(
    options: Options,
    item_count: int,
    lengths: ArrayLike | None,
    labels: Sequence[str | Label] | None,
) -> list[Options]:
    """Return the options of each item: `options` with its `length` and `label`."""
    overrides: dict[str, Sequence[Any]] = {}
    if lengths is not None:
        array = as_array(lengths)
        if array.ndim != 1 or array.dtype.kind not in "iu":
            raise OptionError(
                f"'lengths' must be integers of shape [{item_count}], "
                f"not {array.dtype.name} of shape {list(array.shape)}."
            )
        overrides["length"] = array.tolist()
    if isinstance(labels, str):
        raise OptionError(f"'labels' must be a list of {item_count} labels, not a string.")
    if labels is not None:
        overrides["label"] = labels
    for name, values in overrides.items():
        if options.filter_non_default([name]):
            raise OptionError(f"Set either '{name}' or '{name}s', not both.")
        if len(values) != item_count:
            raise OptionError(
                f"'{name}s' must have one value per item, "
                f"but there are {len(values)} {name}s for {item_count} items."
            )
    if not overrides:
        return [options] * item_count
    rows = zip(*overrides.values(), strict=True)
    item_options = [options.with_values(dict(zip(overrides, row, strict=True))) for row in rows]
    item_options[0].check_combination()
    return item_options
