"""Batch requests. Items run in parallel, and an invalid item fails only itself."""

from collections.abc import Callable

import orjson

from ctc_core import DecoderBatchItem

from ..errors import check_limit
from ..runtime.context import RequestContext
from ..service.options import Operation
from ..service.padded_batch import map_padded_batch
from ..service.service import Service
from .error_responses import REQUEST_ERRORS, build_error_object
from .parsing.request import BatchItem, PaddedBatch, ParsedRequest, parse_batch
from .responses import EncodedResponse, build_json_response, serialize_result


def run_batch(
    service: Service,
    operation: Operation,
    content_type: bytes,
    query: bytes,
    body: bytes,
    context: RequestContext,
) -> EncodedResponse:
    """Parse and run a batch, and return its `{"results": [...]}` response."""
    max_items, max_bytes = service.settings.max_items, service.settings.max_reply_bytes

    def run_item(parse_request: Callable[[], ParsedRequest], context: RequestContext) -> bytes:
        try:
            request = context.run_stage("parse", parse_request)
            return serialize_result(service.run(operation, *request, context), max_bytes)
        except REQUEST_ERRORS as error:
            return orjson.dumps(build_error_object(error))

    def run_padded_item(item: DecoderBatchItem, context: RequestContext) -> bytes:
        return run_item(lambda: (item if item.precomputed else item.matrix, item.options), context)

    def run_list_item(item: BatchItem, context: RequestContext) -> bytes:
        result = run_item(item.parse_request, context)
        if item.filename:
            return b'{"file":%b,%b' % (orjson.dumps(item.filename), result[1:])
        return result

    batch = parse_batch(operation, content_type, query, body, context.interrupt, max_items)
    context.record_stage_time("parse")
    if isinstance(batch, PaddedBatch):
        results = map_padded_batch(service, operation, run_padded_item, *batch, context)
    else:
        context.set_page_count(len(batch))
        results = context.map(run_list_item, batch)
    chunks, byte_count = [b'{"results":['], 0
    for result in results:
        chunks += result, b","
        byte_count += len(result)
        check_limit(max_bytes, byte_count, "bytes of results", "max_reply_bytes")
    chunks[-1] = b"]}"
    return build_json_response(b"".join(chunks))  # `join` copies without holding the GIL
