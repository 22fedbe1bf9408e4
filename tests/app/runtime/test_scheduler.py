import itertools
import subprocess
import sys
import threading
import time

import pytest

from app.runtime.context import RequestContext
from app.runtime.scheduler import Scheduler
from ctc_core import Interrupted
from ctc_core.interrupt import get_current_interrupt
from tests.servers import REPOSITORY_ROOT

# The short switch interval provokes races between a handoff and a thread that becomes idle.
HANDOFF_STRESS_PROGRAM = """
import sys
from app.runtime.scheduler import Scheduler

sys.setswitchinterval(1e-6)
for _ in range(500):
    scheduler = Scheduler(1)
    handler = lambda: [scheduler.yield_slot() for _ in range(3)]
    for request_count in range(1, 8):
        for future in [scheduler.submit(handler) for _ in range(request_count)]:
            future.result()
    scheduler.close()
"""


def submit_request(scheduler, handler):
    context = RequestContext()
    context.scheduler = scheduler
    return scheduler.submit(lambda: handler(context))


@pytest.mark.parametrize("thread_count", [1, 2, 5])
def test_nested_maps_preserve_order_and_respect_thread_count(thread_count):
    running_threads, concurrency_samples = set(), []

    def process_line(number, _):
        running_threads.add(threading.get_ident())
        concurrency_samples.append(len(running_threads))
        time.sleep(number % 3 / 2000)
        running_threads.remove(threading.get_ident())
        return number

    def process_page(number, context):
        return list(context.map(process_line, range(10 * number, 10 * number + 10)))

    def process_document(context):
        return list(context.map(process_page, range(8)))

    scheduler = Scheduler(thread_count)
    for future in [submit_request(scheduler, process_document) for _ in range(12)]:
        assert [number for lines in future.result(30) for number in lines] == list(range(80))
    assert max(concurrency_samples) == thread_count


def test_slot_handoff_does_not_deadlock():
    """Run in a subprocess, because deadlocked threads would keep the interpreter from exiting."""
    command = [sys.executable, "-c", HANDOFF_STRESS_PROGRAM]
    subprocess.run(command, cwd=REPOSITORY_ROOT, check=True, timeout=120)


def test_map_runs_items_on_idle_threads():
    barrier = threading.Barrier(3, timeout=10)

    def collect_arrival_indices(context):
        return set(context.map(lambda *_: barrier.wait(), "abc"))

    assert submit_request(Scheduler(3), collect_arrival_indices).result(30) == {0, 1, 2}


def test_map_bounds_the_items_in_flight():
    consumed = []

    def measure_max_in_flight(context):
        items = (consumed.append(number) or number for number in range(100))
        return max(len(consumed) - number for number in context.map(lambda item, _: item, items))

    assert submit_request(Scheduler(2), measure_max_in_flight).result(30) <= 8


def test_single_thread_serves_other_requests_during_infinite_maps():
    scheduler, contexts = Scheduler(1), []

    def run_infinite_map(context):
        contexts.append(context)
        for _ in context.map(lambda *_: time.sleep(0.001), itertools.count()):
            pass

    futures = [submit_request(scheduler, run_infinite_map) for _ in range(3)]
    try:
        assert submit_request(scheduler, lambda _: "served").result(10) == "served"
    finally:
        for context in contexts:
            context.cancel()
    assert all(isinstance(future.exception(10), Interrupted) for future in futures)


def test_single_thread_serves_other_requests_during_a_blocking_call():
    scheduler, event = Scheduler(1), threading.Event()
    future = submit_request(scheduler, lambda context: context.run_blocking(lambda: event.wait(10)))
    submit_request(scheduler, lambda _: event.set())
    assert future.result(30)


@pytest.mark.parametrize("scheduler", [None, Scheduler(2)], ids=["sequential", "parallel"])
def test_map_raises_an_exception_at_the_position_of_its_item(scheduler):
    results = []

    def divide_all(context):
        results.extend(context.map(lambda divisor, _: 6 // divisor, [3, 2, 0, 1]))

    with pytest.raises(ZeroDivisionError):
        if scheduler:
            submit_request(scheduler, divide_all).result(10)
        else:
            divide_all(RequestContext())
    assert results == [2, 3]


def test_map_sets_the_current_interrupt_on_every_thread():
    barrier = threading.Barrier(2, timeout=10)

    def has_request_interrupt(_, context):
        barrier.wait()
        return get_current_interrupt() is context.interrupt

    def check_both_threads(context):
        return list(context.map(has_request_interrupt, "ab"))

    assert submit_request(Scheduler(2), check_both_threads).result(30) == [True, True]
