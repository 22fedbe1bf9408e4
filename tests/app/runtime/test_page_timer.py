import threading
from contextlib import closing

from app.runtime.page_timer import PageTimer


def test_timer_counts_only_the_clock_outside_of_pauses():
    now, expired = [0.0], threading.Event()
    with closing(PageTimer(0.02, lambda: now[0], expired.set)) as timer:
        with timer.pause():
            now[0] = 5.0
            assert not expired.wait(0.1)
        now[0] = 5.01
        assert not expired.wait(0.1)
        now[0] = 5.03
        assert expired.wait(10)
        assert timer.has_expired


def test_closed_timer_does_not_expire():
    now, expired = [0.0], threading.Event()
    PageTimer(0.02, lambda: now[0], expired.set).close()
    assert not expired.wait(0.05)
    now[0] = 1.0
    assert not expired.wait(0.05)
