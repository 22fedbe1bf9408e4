"""`BatchQueue`: joins the lines of all requests into batches for one device.

One thread runs the batches. It never waits for a batch to fill: lines collect while the device is
busy, so a lone line is not delayed, and batches grow with the load.
"""

import threading
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError, Future
from contextlib import nullcontext
from time import perf_counter
from typing import NamedTuple, Self

import numpy as np

from ctc_core import Interrupted

from ..errors import DeadlineExceededError, InferenceError, RequestError
from ..runtime.context import RequestContext
from .backend import OnnxBackend, Tensor

_MIN_BUCKET_STEP = 32


def get_bucket_width(width: int) -> int:
    """Round a line's width up to one of four buckets per doubling, which adds at most a quarter."""
    step = max(1 << max(width.bit_length() - 3, 0), _MIN_BUCKET_STEP)
    return width + -width % step


class BatchedBackend(NamedTuple):
    """An `InferenceBackend` whose inputs share a batch with others of exactly their shape."""

    queue: BatchQueue
    run_stacked: Callable[[Tensor], Tensor]
    """Maps inputs to outputs, both with a leading batch axis."""
    channel_count: int
    fixed_batch_size: int | None = None

    @classmethod
    def create(
        cls, queue: BatchQueue, backend: OnnxBackend, sample: Tensor, channel_count: int
    ) -> Self:
        """Wrap `backend`. A graph whose lines would change each other gets batches of one."""
        batch_size = backend.session.input_shape[0]
        if batch_size is None and not _are_lines_independent(backend, sample):
            batch_size = 1
        return cls(queue, backend.run_stacked, channel_count, batch_size)

    def run_batch(self, inputs: Sequence[Tensor], context: RequestContext) -> list[Tensor]:
        return self.queue.run_inputs(self, inputs, context)


class _Result(NamedTuple):
    output: Tensor
    observations: list[tuple[str, float]]


class _Item(NamedTuple):
    tensor: Tensor
    arrival_time: float
    future: Future[_Result | Exception]


class BatchQueue:
    """Runs the oldest input next, with as many of its shape as fit in `max_pixels`."""

    def __init__(self, max_pixels: int) -> None:
        self._max_pixels, self._condition = max_pixels, threading.Condition()
        self._buckets: dict[tuple[BatchedBackend, tuple[int, ...]], deque[_Item]] = {}
        self._thread: threading.Thread | None = None

    def run_inputs(
        self, backend: BatchedBackend, inputs: Sequence[Tensor], context: RequestContext
    ) -> list[Tensor]:
        """Return the output for each input. Other requests use the thread's slot meanwhile."""
        items = [_Item(tensor, perf_counter(), Future()) for tensor in inputs]
        timeout = context.progress.timeout if context.progress else None

        def cancel_items() -> None:
            for item in items:
                item.future.cancel()

        with (
            context.register_cancel_callback(cancel_items),
            context.scheduler.release_slot() if context.scheduler else nullcontext(),
        ):
            self._enqueue_items(backend, items)
            try:
                results = [item.future.result(timeout) for item in items]
            except CancelledError:
                raise Interrupted from None
            except TimeoutError:  # a page's own timer stands still while it has no slot
                raise DeadlineExceededError(
                    f"The device did not process a line within deadline={timeout:g} s."
                ) from None
            finally:
                cancel_items()
        outputs = []
        for result in results:
            if isinstance(result, Exception):
                raise _copy_error(result)
            context.observations += result.observations
            outputs.append(result.output.copy())  # a view would retain the whole batch
        return outputs

    def _enqueue_items(self, backend: BatchedBackend, items: list[_Item]) -> None:
        with self._condition:
            for item in items:
                self._buckets.setdefault((backend, item.tensor.shape), deque()).append(item)
            if not self._thread:
                self._thread = threading.Thread(target=self._run_batches, daemon=True)
                self._thread.start()
            self._condition.notify()

    def _run_batches(self) -> None:
        while True:
            _run_batch(*self._pop_batch())

    def _pop_batch(self) -> tuple[BatchedBackend, list[_Item]]:
        with self._condition:
            self._condition.wait_for(lambda: self._buckets)
            key = min(self._buckets, key=lambda key: self._buckets[key][0].arrival_time)
            (backend, _), bucket, batch = key, self._buckets[key], list[_Item]()
            fitting_count = max(
                self._max_pixels * backend.channel_count // bucket[0].tensor.size, 1
            )
            # A power of two, so that the padded batch fits too.
            capacity = backend.fixed_batch_size or 1 << (fitting_count.bit_length() - 1)
            while bucket and len(batch) < capacity:
                if (item := bucket.popleft()).future.set_running_or_notify_cancel():
                    batch.append(item)
            if not bucket:
                del self._buckets[key]
            return backend, batch


def _run_batch(backend: BatchedBackend, items: list[_Item]) -> None:
    """Run `items`, padded to a power of two, since a device plans anew for each input shape."""
    if not items:
        return
    start_time, padded_count = perf_counter(), 1 << (len(items) - 1).bit_length()
    tensors = [item.tensor for item in items]
    tensors += tensors[-1:] * ((backend.fixed_batch_size or padded_count) - len(items))
    try:
        outputs = backend.run_stacked(np.stack(tensors))
        rows = [outputs[index] for index in range(len(items))]
    except Exception as error:
        for item in items:
            item.future.set_result(_copy_error(error))
        return
    for index, item in enumerate(items):
        observations = [("batch_queue_seconds", start_time - item.arrival_time)]
        if index == 0:
            observations.append(("batch_size", len(items)))
        item.future.set_result(_Result(rows[index], observations))


def _are_lines_independent(backend: OnnxBackend, sample: Tensor) -> bool:
    """Check that noise in a batch does not change the output for `sample`.

    It does in a graph that normalizes per tensor, or that assumes one line. Dynamic quantization
    has one scale per tensor too, but changes an output only if another line has a wider range.
    """
    if b"DynamicQuantize" in backend.session.path.read_bytes():
        return False
    noise = np.random.default_rng(0).normal(sample.mean(), 3 * sample.std(), sample.shape)
    try:
        alone, joined = (
            backend.run_stacked(np.stack([sample, other])) for other in (sample, noise)
        )
    except RequestError, InferenceError:
        return False
    return len(joined) == 2 and np.allclose(alone[0], joined[0], rtol=1e-5, atol=1e-6)


def _copy_error(error: Exception) -> Exception:
    """Return an equal error without a traceback, which would retain the batch."""
    if isinstance(error, RequestError):
        return type(error)(str(error), error.code)
    return InferenceError(str(error))
