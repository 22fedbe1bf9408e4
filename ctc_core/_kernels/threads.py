"""The library's thread pool. Kernels release the GIL, so its threads run on several cores."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache

# Calls a worker function on up to `thread_count` threads, including the calling thread, and returns
# when all of those calls have returned.
type ParallelRunner = Callable[[Callable[[], None], int], None]

_MAX_THREADS = 256


@cache
def _get_executor(process_id: int) -> ThreadPoolExecutor:
    """Return the executor of this process. Threads do not survive a fork, hence the cache key."""
    return ThreadPoolExecutor(_MAX_THREADS, "ctc_core")


def run_on_thread_pool(worker: Callable[[], None], thread_count: int) -> None:
    """Run `worker` on the calling thread and on up to `thread_count - 1` pool threads.

    Calls that have not started when the calling thread finishes are canceled, so nested use cannot
    deadlock.
    """
    futures = [_get_executor(os.getpid()).submit(worker) for _ in range(thread_count - 1)]
    worker()
    for future in futures:
        if not future.cancel():
            future.result()


def map_in_parallel[Item, Result](
    function: Callable[[Item], Result],
    items: Sequence[Item],
    thread_count: int,
    runner: ParallelRunner = run_on_thread_pool,
) -> list[Result]:
    """Return `[function(item) for item in items]`, computed on up to `thread_count` threads.

    Each idle thread takes the next item. After an exception no further item is started, and the
    first exception is raised once the running calls have returned. Pool threads do not inherit
    context variables, so `function` must bind the current `Interrupt` itself.
    """
    pending_indices = iter(range(len(items)))
    results: dict[int, Result] = {}
    errors: list[BaseException] = []

    def process_items() -> None:
        try:
            for index in pending_indices:
                if not errors:
                    results[index] = function(items[index])
        except BaseException as error:
            errors.append(error)

    runner(process_items, min(thread_count, len(items)))
    if errors:
        raise errors[0]
    return [results[index] for index in range(len(items))]
