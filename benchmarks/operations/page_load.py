"""Workloads of A4 pages, their peak rates, and the checks of `burst`, `steady` and `mixed`."""

import asyncio
import itertools
from collections.abc import Awaitable, Iterable, Sequence
from dataclasses import dataclass
from time import perf_counter
from typing import NamedTuple

import numpy as np

from benchmarks.harness import DEFAULT_MODEL_FLAGS
from benchmarks.operations import Checks
from benchmarks.operations.client import (
    CORRECT,
    REJECTED,
    TIMED_OUT,
    Outcome,
    ValidatingClient,
    Validator,
    count_statuses,
    format_counts,
    select_outcomes,
)
from benchmarks.operations.request_builders import (
    PNG,
    Request,
    build_image_batch_request,
    has_expected_text,
)
from benchmarks.timing import print_table
from tests.samples import build_pdf, encode_image, generate_sentences, render_line, render_page
from tests.servers import start_server

OVERLOAD_FACTOR, THREAD_COUNT = 4, 2
SERVER_FLAGS = (*DEFAULT_MODEL_FLAGS, "--threads", THREAD_COUNT)
_PAGE_LINE_COUNTS = (40, 50, 35, 45)
_PROBE_TEXT = "Parcel 4827"
_PROBE_REQUEST = Request("/v1/recognize", encode_image(render_line(_PROBE_TEXT)), PNG, _PROBE_TEXT)
_PROBE_INTERVAL_SECONDS = 0.5


@dataclass
class Workload:
    name: str
    requests: list[Request]
    pages_per_request: int
    peak_rate: float = 0.0  # requests per second

    def repeat_requests(self, count: int) -> Iterable[Request]:
        return itertools.islice(itertools.cycle(self.requests), count)


class LoadResult(NamedTuple):
    name: str
    outcomes: list[Outcome]
    probe_outcomes: list[Outcome]
    useful_seconds: float
    """The time that the requests with a correct response would take at the peak rate."""

    def compute_goodput(self) -> float:
        """Return the rate of 200s until the last response, as a fraction of the peak rate."""
        start_time = min(outcome.sent_at for outcome in self.outcomes)
        end_time = max(outcome.completed_at for outcome in self.outcomes)
        return self.useful_seconds / (end_time - start_time)


def build_workloads(*, quick: bool) -> list[Workload]:
    """Return the workloads with their peak rates, which are measured on a separate server."""
    texts = [generate_sentences(count, 11, seed) for seed, count in enumerate(_PAGE_LINE_COUNTS)]
    images = [
        encode_image(render_page((1654, 2339), (120, 120, lines), font_size=28)) for lines in texts
    ]
    pdfs = [build_pdf(*pages, size=(595, 842)) for pages in itertools.combinations(texts, 3)]
    pdf_requests = [Request("/v1/document", pdf, "application/pdf") for pdf in pdfs]
    workloads = [
        Workload("/v1/document, PNG", [Request("/v1/document", png, PNG) for png in images], 1),
        Workload("/v1/recognize, PNG", [Request("/v1/recognize", png, PNG) for png in images], 1),
        Workload("PDF file of 3 pages", pdf_requests, 3),
        Workload("batch of 4 pages", [build_image_batch_request(images)], len(images)),
    ][: 1 if quick else None]
    with start_server(*SERVER_FLAGS) as server:
        asyncio.run(_measure_peak_rates(server.port, workloads))
    print_table(
        f"Peak rate with the default models and {THREAD_COUNT} threads, on A4 pages at 200 dpi",
        ["Workload", "Pages per second"],
        (
            [workload.name, f"{workload.peak_rate * workload.pages_per_request:.2f}"]
            for workload in workloads
        ),
    )
    return workloads


def create_validator() -> Validator:
    """Create a check that a body has text, has no error, and equals the first for its request."""
    first_bodies: dict[Request, bytes] = {}

    def is_correct(request: Request, body: bytes) -> bool:
        is_complete = b'"text"' in body and b'"code":' not in body
        return is_complete and first_bodies.setdefault(request, body) == body

    return is_correct


async def run_with_probes(
    name: str, port: int, loads: Sequence[tuple[Workload, Awaitable[list[Outcome]]]]
) -> LoadResult:
    """Await `loads` concurrently, while another client sends a line image twice a second."""
    future, probe_outcomes = asyncio.gather(*(load for _, load in loads)), list[Outcome]()
    async with ValidatingClient(port, has_expected_text) as client:
        while not (await asyncio.wait([future], timeout=_PROBE_INTERVAL_SECONDS))[0]:
            probe_outcomes += await client.run_closed_loop([_PROBE_REQUEST], 1)
    useful_seconds = sum(
        count_statuses(outcomes)[CORRECT] / workload.peak_rate
        for (workload, _), outcomes in zip(loads, future.result(), strict=True)
    )
    return LoadResult(name, list(itertools.chain(*future.result())), probe_outcomes, useful_seconds)


def report_results(title: str, results: list[LoadResult]) -> Checks:
    """Print a table of `results`, and return the checks that all three tests share."""
    latency_headings = [f"{name} latency, s: median, max" for name in ("200", "429", "Line image")]
    header = ["Workload", "Responses", "Goodput", *latency_headings]
    print_table(title, header, map(_format_row, results))
    status_counts = [count_statuses(result.outcomes) for result in results]
    probes = [probe for result in results for probe in result.probe_outcomes]
    return {
        "goodput is at least 85%": all(result.compute_goodput() >= 0.85 for result in results),
        "fewer than 2% of the requests get 504": all(
            counts[TIMED_OUT] < 0.02 * counts.total() for counts in status_counts
        ),
        "all other responses are correct, or 429 with Retry-After": all(
            counts.keys() <= {CORRECT, REJECTED, TIMED_OUT} for counts in status_counts
        ),
        "every line image is recognized within 1 s": all(
            probe.status == CORRECT and probe.latency < 1 for probe in probes
        ),
    }


async def _measure_peak_rates(port: int, workloads: list[Workload]) -> None:
    """Set the `peak_rate` of each workload, from 12 pages in a closed loop."""
    async with ValidatingClient(port, create_validator()) as client:
        warm_up_requests = workloads[0].repeat_requests(THREAD_COUNT)
        await client.run_closed_loop(warm_up_requests, THREAD_COUNT)
        for workload in workloads:
            start_time, request_count = perf_counter(), 12 // workload.pages_per_request
            requests = workload.repeat_requests(request_count)
            counts = count_statuses(await client.run_closed_loop(requests, 2 * THREAD_COUNT))
            if counts.keys() != {CORRECT}:
                raise RuntimeError(
                    f"Expected only correct responses for {workload.name!r} without overload, "
                    f"but got {format_counts(counts)}."
                )
            workload.peak_rate = request_count / (perf_counter() - start_time)


def _format_row(result: LoadResult) -> list[str]:
    return [
        result.name,
        format_counts(count_statuses(result.outcomes)),
        f"{result.compute_goodput():.0%}",
        _format_latency(select_outcomes(result.outcomes, CORRECT)),
        _format_latency(select_outcomes(result.outcomes, REJECTED)),
        _format_latency(result.probe_outcomes),
    ]


def _format_latency(outcomes: list[Outcome]) -> str:
    latencies = [outcome.latency for outcome in outcomes]
    return f"{np.median(latencies):.2f}, {max(latencies):.2f}" if latencies else ""
