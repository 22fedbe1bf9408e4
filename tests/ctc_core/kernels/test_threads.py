import threading

import pytest

from ctc_core._kernels.threads import map_in_parallel


@pytest.mark.parametrize("item_count", [0, 1, 100])
@pytest.mark.parametrize("thread_count", [1, 4])
def test_results_are_in_input_order(item_count, thread_count):
    items = range(item_count)
    assert map_in_parallel(str, items, thread_count) == [str(item) for item in items]


def test_items_run_concurrently_and_on_calling_thread():
    barrier = threading.Barrier(3, timeout=30)

    def get_thread_id(_):
        barrier.wait()
        return threading.get_ident()

    thread_ids = set(map_in_parallel(get_thread_id, range(3), 3))
    assert len(thread_ids) == 3
    assert threading.get_ident() in thread_ids


def test_exception_propagates_and_skips_remaining_items():
    started_items = []

    def invert(item):
        started_items.append(item)
        return 1 / item

    with pytest.raises(ZeroDivisionError):
        map_in_parallel(invert, [1, 0, 2], 1)
    assert started_items == [1, 0]


def test_calls_can_be_nested():
    rows = map_in_parallel(lambda length: map_in_parallel(str, range(length), 4), range(4), 4)
    assert rows == [[], ["0"], ["0", "1"], ["0", "1", "2"]]
