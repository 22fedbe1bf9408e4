"""Prometheus metrics. No label value is derived from client input."""

import os
from functools import partial
from pathlib import Path
from typing import get_args

import prometheus_client as prometheus
import psutil
from prometheus_client import Counter, Histogram
from prometheus_client.multiprocess import MultiProcessCollector

from ctc_core.types import Decoder

STAGES = ("parse", "queue", "preprocess", "detect", "infer", "decode", "loss")
_CASCADE_STAGES = ("first", "fast", "full")
CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"

_DURATION_BUCKETS = [
    round(mantissa * 10.0**exponent, 6) for exponent in range(-4, 2) for mantissa in (1, 2.5, 5)
]
# Observation name: (metric name, help text, buckets)
_OBSERVATION_HISTOGRAMS: dict[str, tuple[str, str, list[float]]] = {
    "confidence": (
        "ctcd_confidence",
        "Confidence of decoded texts.",
        [0.01, 0.1, 0.25, 0.5, 0.75, 0.9, 0.99, 1],
    ),
    "loss": (
        "ctcd_loss",
        "Loss of feasible labels, in nats.",
        [0.01, 0.1, 0.5, 1, 2, 5, 10, 50, 100, 1000],
    ),
    "frames": (
        "ctcd_frames",
        "Frames per matrix.",
        [16, 32, 64, 128, 256, 512, 1024, 4096, 16_384, 100_000],
    ),
    "batch_queue_seconds": (
        "ctcd_batch_queue_duration_seconds",
        "Time that a line waited for the device.",
        _DURATION_BUCKETS,
    ),
    "batch_size": (
        "ctcd_batch_size",
        "Lines per batch on the device.",
        [1, 2, 4, 8, 16, 32, 64, 128],
    ),
    "pages": ("ctcd_document_pages", "Pages processed per document.", [1, 2, 5, 10, 25, 100, 500]),
    "lines": ("ctcd_page_lines", "Text lines per document page.", [0, 1, 10, 30, 100, 300, 1000]),
    "pixels": (
        "ctcd_document_pixels",
        "Pixels decoded or rendered per document.",
        [1e5, 1e6, 1e7, 1e8, 1e9],
    ),
}


class Metrics:
    """The metrics of one worker. With `PROMETHEUS_MULTIPROC_DIR`, they render all workers' sums."""

    def __init__(self) -> None:
        self._registry = registry = prometheus.CollectorRegistry()
        self._multiprocess_directory = os.environ.get("PROMETHEUS_MULTIPROC_DIR")
        prometheus.disable_created_metrics()  # type: ignore[no-untyped-call]
        prometheus.ProcessCollector(registry=registry)
        create_duration_histogram = partial(Histogram, buckets=_DURATION_BUCKETS, registry=registry)

        self._request_counter = Counter(
            "ctcd_requests_total", "Completed requests.", ["route", "status"], registry=registry
        )
        self._request_durations = create_duration_histogram(
            "ctcd_request_duration_seconds", "Request latency.", ["route"]
        )
        self._page_durations = create_duration_histogram(
            "ctcd_page_duration_seconds", "Latency of a document request divided by its page count."
        )
        stage_durations = create_duration_histogram(
            "ctcd_stage_duration_seconds", "Time per request in each stage.", ["stage"]
        )
        decode_durations = create_duration_histogram(
            "ctcd_decode_duration_seconds", "Duration of one search.", ["decoder"]
        )
        self.queue_depth = prometheus.Gauge(
            "ctcd_queue_depth",
            "Requests waiting for a thread.",
            multiprocess_mode="livesum",
            registry=registry,
        )
        crop_counter = Counter(
            "ctcd_crops_total", "Lines and pieces of pages recognized.", registry=registry
        )
        pass_counter = Counter(
            "ctcd_recognizer_passes_total",
            "Crops run through each stage of the cascade, including orientation probes.",
            ["stage"],
            registry=registry,
        )
        self._observation_counters = {"crops": crop_counter} | {
            f"{stage}_passes": pass_counter.labels(stage) for stage in _CASCADE_STAGES
        }
        # `labels` takes a lock and builds a key on every call, so its results are cached.
        self._request_series: dict[tuple[str, int], tuple[Counter, Histogram]] = {}
        self._stage_histograms = {stage: stage_durations.labels(stage) for stage in STAGES}
        self._observation_histograms = {
            decoder: decode_durations.labels(decoder) for decoder in get_args(Decoder)
        } | {
            name: Histogram(metric_name, help_text, buckets=buckets, registry=registry)
            for name, (metric_name, help_text, buckets) in _OBSERVATION_HISTOGRAMS.items()
        }

    def record_request(self, route: str, status: int, seconds: float) -> None:
        if (key := (route, status)) not in self._request_series:
            counter = self._request_counter.labels(route, status)
            self._request_series[key] = counter, self._request_durations.labels(route)
        counter, histogram = self._request_series[key]
        counter.inc()
        histogram.observe(seconds)

    def record_stage_times(self, stage_seconds: dict[str, float]) -> None:
        """Record one request's total time in each stage."""
        for stage, seconds in stage_seconds.items():
            self._stage_histograms[stage].observe(seconds)

    def record_observations(
        self, observations: list[tuple[str, float]], request_seconds: float = 0.0
    ) -> None:
        """Record `RequestContext.observations`. `request_seconds` is needed once it has ended."""
        for name, value in observations:
            if counter := self._observation_counters.get(name):
                counter.inc(value)
            else:
                self._observation_histograms[name].observe(value)
            if name == "pages" and value:
                self._page_durations.observe(request_seconds / value)

    def render_text(self) -> bytes:
        """Return the metrics in the Prometheus text exposition format."""
        directory = self._multiprocess_directory
        if not directory:
            return prometheus.generate_latest(self._registry)
        # Uvicorn has no hook for a worker's exit. A dead worker's counters stay, but not its gauge.
        for file in Path(directory).glob("gauge_livesum_*.db"):
            if not psutil.pid_exists(int(file.stem.rpartition("_")[2])):
                file.unlink(missing_ok=True)
        registry = prometheus.CollectorRegistry()
        MultiProcessCollector(registry, directory)  # type: ignore[no-untyped-call]
        return prometheus.generate_latest(registry)
