"""Splitting a padded batch into items, each of which then runs as a request of its own."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

import ctc_core as ctc

from ..errors import check_limit
from ..runtime.context import RequestContext
from . import limits
from .decoding import Matrix
from .options import DECODE, Operation, Options
from .service import Service


def map_padded_batch[Result](
    service: Service,
    operation: Operation,
    function: Callable[[ctc.DecoderBatchItem, RequestContext], Result],
    array: Matrix,
    options: Options,
    padding: Options,
    context: RequestContext,
) -> Iterator[Result]:
    """Yield `function` of each item of an [N, T, V] or [T, N, V] array, in order."""

    def map_in_parallel(search: Callable[[Any], Any], chunks: Iterable[Any]) -> Iterator[Any]:
        return context.map(
            lambda chunk, context: context.run_stage("decode", partial(search, chunk)), chunks
        )

    def run_inline(item: ctc.DecoderBatchItem) -> Result:
        context.interrupt.check()
        return function(item, RequestContext(context))

    settings, interrupt = service.settings, context.interrupt
    limits.check_options(options, settings)
    if array.ndim == 3:
        check_limit(settings.max_items, array.shape[padding.time_major], "items", "max_items")
        check_limit(settings.max_classes, array.shape[2], "classes", "max_classes")
    check_limit(settings.max_matrix_cells, array.size, "values in the batch", "max_matrix_cells")
    batch = ctc.DecoderBatch(
        array, options, padding.lengths, padding.labels, time_major=padding.time_major
    )
    items = batch.iter_items()
    if operation is DECODE:
        model = service.registry.get_model(options.model) if options.model else None
        alphabet = model.alphabet if model else options.alphabet
        items = interrupt.run(batch.precompute_items, alphabet, map_in_parallel, interrupt)
    return batch.map_items(run_inline, items, partial(context.map, function))
