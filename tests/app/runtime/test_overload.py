"""Ordering and admission of long requests, on a fake clock. A page takes 1 s unless stated."""

from collections import Counter

import numpy as np
import pytest

from app.runtime.costs import PageClass
from tests.app.runtime.simulation import STEP_SECONDS, Request, Simulation, create_line_request


def get_statuses(requests):
    return [request.status for request in requests]


def get_useful_seconds(requests):
    return sum(request.used_seconds for request in requests if request.status == 200)


def generate_arrival_times(rate, seconds):
    return np.random.default_rng(0).uniform(0, seconds, round(rate * seconds)).tolist()


@pytest.mark.parametrize("page_count", [1, 3])
def test_first_burst_finishes_oldest_first_and_rejects_the_rest_after_one_page(
    monkeypatch, page_count
):
    simulation = Simulation(monkeypatch, deadline=5.2 * page_count)
    burst = simulation.run([Request(0, page_count) for _ in range(16)])
    assert get_statuses(burst) == [200] * 5 + [429] * 11
    expected_end_times = [page_count * number for number in range(1, 6)]
    assert [request.end_time for request in burst[:5]] == pytest.approx(expected_end_times)
    assert max(request.latency for request in burst[6:]) <= 1 + 2 * STEP_SECONDS
    assert burst[5].latency <= 2 * page_count + STEP_SECONDS  # it takes a second sample
    for request in burst[5:]:
        assert request.used_seconds == 0
        assert request.retry_after >= 3 * page_count


def test_slow_first_page_does_not_reject_requests_that_fit(monkeypatch):
    burst = [Request(0, page_seconds=1.3), *(Request(0) for _ in range(59))]
    Simulation(monkeypatch, deadline=20.5).run(burst)
    assert get_statuses(burst) == [200] * 20 + [429] * 40


@pytest.mark.parametrize(
    ("capacity", "marginal_count"), [(5, 0), (30, 3)], ids=["capacity 5", "capacity 30"]
)
def test_burst_of_known_cost_is_rejected_on_arrival(monkeypatch, capacity, marginal_count):
    simulation = Simulation(monkeypatch, deadline=capacity + 0.2)
    simulation.run([Request(2 * index) for index in range(16)])
    burst = simulation.run([Request(40) for _ in range(60)])
    assert get_statuses(burst) == [200] * capacity + [429] * (60 - capacity)
    assert max(request.latency for request in burst[capacity + marginal_count :]) < STEP_SECONDS


@pytest.mark.parametrize("page_counts", [[1], [4], [1, 1, 2, 8]], ids=str)
@pytest.mark.parametrize("line_rate", [0, 16], ids=["no lines", "16 lines per second"])
def test_steady_overload_keeps_goodput(monkeypatch, page_counts, line_rate):
    """Page costs vary fivefold. 16 lines per second take 40% of the thread."""
    rng, seconds = np.random.default_rng(1), 120
    documents = [
        Request(time, int(rng.choice(page_counts)), rng.uniform(0.33, 1.67))
        for time in generate_arrival_times(4 / np.mean(page_counts), seconds)
    ]
    lines = [create_line_request(time) for time in generate_arrival_times(line_rate, seconds)]
    simulation = Simulation(monkeypatch, deadline=30)
    simulation.run(documents + lines)
    assert get_useful_seconds(documents + lines) >= 0.95 * simulation.now
    assert Counter(get_statuses(documents))[504] < 0.02 * len(documents)
    rejected = [request for request in documents if request.status == 429]
    assert sum(request.latency < 0.5 for request in rejected) > 0.8 * len(rejected)
    assert all(line.status == 200 and line.latency < 0.5 for line in lines)


def test_small_request_waits_one_time_slice_behind_a_full_backlog(monkeypatch):
    line = create_line_request(2.51)
    Simulation(monkeypatch, deadline=10).run([*(Request(0, 3) for _ in range(16)), line])
    assert line.status == 200
    assert line.latency <= 2 * STEP_SECONDS


def test_small_requests_do_not_starve_a_document(monkeypatch):
    """The lines alone keep the thread busy for 20 s."""
    document = Request(0, page_seconds=0.5)
    lines = [create_line_request(index * STEP_SECONDS) for index in range(800)]
    Simulation(monkeypatch, deadline=30).run([document, *lines])
    assert (document.status, document.latency < 10) == (200, True)


@pytest.mark.parametrize(
    ("page_count", "document_status", "page_latency"),
    [
        pytest.param(20, 200, 1, id="document has slack"),
        pytest.param(29, 200, 25.5, id="document has no slack"),
        pytest.param(60, 504, 1, id="document is late in any case"),
    ],
)
def test_page_overtakes_a_long_document_unless_that_makes_it_late(
    monkeypatch, page_count, document_status, page_latency
):
    requests = [Request(0), Request(10, page_count), Request(14.5)]
    _, document, page = Simulation(monkeypatch, deadline=30).run(requests)
    assert (document.status, page.status) == (document_status, 200)
    assert page.latency == pytest.approx(page_latency, abs=0.1)


def test_idle_server_runs_a_request_that_is_estimated_to_be_late(monkeypatch):
    simulation = Simulation(monkeypatch, deadline=10)
    requests = [Request(0, 4, 2), Request(20, 40, 0.2), Request(40, 400, 0.2), Request(60, 4, 0.2)]
    assert get_statuses(simulation.run(requests)) == [200, 200, 504, 200]


def test_request_queued_behind_an_overrun_gets_429(monkeypatch):
    requests = [Request(0), Request(2, page_seconds=60), Request(2)]
    assert get_statuses(Simulation(monkeypatch, deadline=10).run(requests)) == [200, 504, 429]


def test_parallelism_measured_under_load_is_reset_when_idle(monkeypatch):
    simulation = Simulation(monkeypatch, deadline=10.2)
    lines = [create_line_request(1.1 * index * STEP_SECONDS) for index in range(400)]
    assert get_statuses(simulation.run([Request(0) for _ in range(10)] + lines)).count(429) > 5
    assert get_statuses(simulation.run([Request(30) for _ in range(10)])) == [200] * 10


def test_cost_of_one_page_class_does_not_reject_another(monkeypatch):
    simulation = Simulation(monkeypatch, deadline=5.2)
    simulation.run([Request(0, page_seconds=5)])
    receipt = PageClass("JPEG", 1 << 20)
    burst = simulation.run([Request(10, 1, 0.25, receipt) for _ in range(12)])
    assert get_statuses(burst) == [200] * 12


def create_document(arrival_time, page_count, page_seconds=0.25):
    return Request(arrival_time, page_count, page_seconds, has_page_deadline=True)


def get_longest_page_interval(request):
    return np.diff([request.arrival_time, *request.page_end_times]).max()


def test_long_documents_take_turns_and_outlast_the_deadline(monkeypatch):
    documents = [create_document(time, 100) for time in (0, 1, 2)]
    Simulation(monkeypatch, deadline=10).run(documents)
    assert get_statuses(documents) == [200] * 3
    assert max(map(get_longest_page_interval, documents)) < 4


def test_burst_of_long_documents_is_admitted_up_to_one_deadline_of_turns(monkeypatch):
    burst = Simulation(monkeypatch, deadline=10).run([create_document(0, 40) for _ in range(20)])
    admitted = [request for request in burst if request.status == 200]
    assert 6 <= len(admitted) <= 9
    assert get_statuses(burst) == [200] * len(admitted) + [429] * (20 - len(admitted))
    assert max(map(get_longest_page_interval, admitted)) < 12
    assert not any(request.used_seconds for request in burst[len(admitted) :])


def test_short_documents_finish_oldest_first(monkeypatch):
    burst = Simulation(monkeypatch, deadline=30).run([create_document(0, 8) for _ in range(5)])
    assert [request.end_time for request in burst] == pytest.approx([2, 4, 6, 8, 10])


def test_pages_overtake_a_long_document_without_starving_it(monkeypatch):
    document, first_page = create_document(0, 80), Request(2.1, page_seconds=0.25)
    pages = [Request(4 + time, page_seconds=0.25) for time in generate_arrival_times(12, 60)]
    Simulation(monkeypatch, deadline=10).run([document, first_page, *pages])
    assert (document.status, first_page.status) == (200, 200)
    assert first_page.latency < 0.35
    assert get_longest_page_interval(document) < 11
    assert Counter(get_statuses(pages))[504] < 0.02 * len(pages)
