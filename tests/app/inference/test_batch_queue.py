"""The batch queue, with a fake device and on a provider that falls back to the CPU."""

import threading
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import Mock

import numpy as np
import pytest
from fastapi.testclient import TestClient
from hypothesis import given
from hypothesis import strategies as st

from app.errors import DeadlineExceededError, InferenceError, RequestError, StartupError
from app.inference.batch_queue import BatchedBackend, BatchQueue, get_bucket_width
from app.inference.onnx_session import OnnxSession
from app.inference.provider import Provider
from app.runtime.context import RequestContext
from app.runtime.dispatcher import Dispatcher
from app.server.worker import Worker
from app.service.service import Service
from app.settings import Settings
from ctc_core import Interrupted
from tests.samples import encode_image, generate_sentences, render_line, render_page
from tests.servers import PPOCR_RECOGNIZER, get_metric, start_server, wait_until

OTHER_PROVIDER = "AzureExecutionProvider"  # in the CPU build; it runs standard operators on the CPU


class FakeDevice:
    """Doubles its input. It blocks until `resume` is set, and fails on negative values."""

    def __init__(self, max_pixels=10**6, fixed_batch_size=None):
        self.shapes, self.resume, self.queue = [], threading.Event(), BatchQueue(max_pixels)
        self.backend = BatchedBackend(self.queue, self.run_stacked, 1, fixed_batch_size)

    def run_stacked(self, inputs):
        self.shapes.append(inputs.shape)
        assert self.resume.wait(30)
        if inputs.min() < 0:
            raise RequestError("rejected", "invalid_image") if inputs.min() == -1 else MemoryError
        return 2 * inputs

    def run_lines(self, lines, context=None):
        return self.backend.run_batch(lines, context or RequestContext())

    def count_queued(self):
        return sum(map(len, list(self.queue._buckets.values())))


def create_line(value, width=8):
    return np.full((1, 2, width), value, np.float32)


@given(st.integers(1, 20_000))
def test_bucket_adds_little_padding_and_is_its_own_bucket(width):
    bucket_width = get_bucket_width(width)
    assert width <= bucket_width <= max(1.25 * width, width + 31)
    assert get_bucket_width(bucket_width) == bucket_width


def test_there_are_few_buckets():
    assert len(set(map(get_bucket_width, range(1, 16_385)))) == 32


@given(widths=st.lists(st.sampled_from([4, 8, 32]), max_size=30), max_pixels=st.integers(1, 300))
def test_each_line_gets_its_own_output_and_batches_are_bounded(widths, max_pixels):
    (device := FakeDevice(max_pixels)).resume.set()
    lines = [create_line(index, width) for index, width in enumerate(widths)]
    for output, line in zip(device.run_lines(lines), lines, strict=True):
        np.testing.assert_array_equal(output, 2 * line)
    for shape in device.shapes:
        assert shape[0].bit_count() == 1
        assert shape[0] == 1 or np.prod(shape) <= max_pixels


def test_requests_share_batches_while_one_thread_serves_them_all():
    device, dispatcher = FakeDevice(), Dispatcher(1, 30, 1, 64)
    contexts = [RequestContext() for _ in range(7)]

    def submit_line(index, width):
        context, line = contexts[index], create_line(index, width)
        return dispatcher.submit(context, lambda: device.run_lines([line], context))

    futures = [submit_line(0, 8)]
    wait_until(lambda: device.shapes)
    futures += [submit_line(index, width) for index, width in enumerate([4, 8, 4, 8, 8, 4], 1)]
    wait_until(lambda: device.count_queued() == 6)
    contexts[6].cancel()
    with pytest.raises(Interrupted):
        futures.pop().result(10)
    device.resume.set()
    assert [future.result(10)[0].max() for future in futures] == [0, 2, 4, 6, 8, 10]
    assert device.shapes == [(1, 1, 2, 8), (2, 1, 2, 4), (4, 1, 2, 8)]
    sizes = [value for c in contexts for name, value in c.observations if name == "batch_size"]
    assert sizes == [1, 2, 3]


def test_fixed_batch_size_is_filled():
    (device := FakeDevice(fixed_batch_size=3)).resume.set()
    assert len(device.run_lines([create_line(1)] * 4)) == 4
    assert [shape[0] for shape in device.shapes] == [3, 3]


@pytest.mark.parametrize(("value", "error_type"), [(-1, RequestError), (-2, InferenceError)])
def test_failed_batch_raises_and_the_queue_goes_on(value, error_type):
    (device := FakeDevice()).resume.set()
    with pytest.raises(error_type):
        device.run_lines([create_line(value)])
    assert device.run_lines([create_line(1)])[0].max() == 2


def test_stalled_device_does_not_hold_a_request_past_its_deadline():
    device, context = FakeDevice(), RequestContext()
    future = Dispatcher(1, 0.05, 1, 64).submit(
        context, lambda: device.run_lines([create_line(1)], context)
    )
    with pytest.raises(DeadlineExceededError):
        future.result(10)
    device.resume.set()


def test_provider_options_override_the_defaults():
    settings = Settings(provider="CUDAExecutionProvider", provider_option="use_tf32=1,device_id=2")
    options = Provider.from_settings(settings).options
    assert (options["use_tf32"], options["device_id"]) == ("1", "2")
    assert options["cudnn_conv_algo_search"] == "HEURISTIC"
    with pytest.raises(StartupError, match="KEY=VALUE"):
        Provider.from_settings(Settings(provider_option="device_id"))


@pytest.mark.parametrize("model", [str(PPOCR_RECOGNIZER), "builtin"], ids=["PP-OCR", "builtin"])
def test_line_has_the_same_matrix_alone_and_in_a_batch(model):
    service = Service.load(Settings(model=[model], provider=OTHER_PROVIDER))
    recognizer = service.registry.default_model
    images = [render_line(text) for text in ("Parcel 48", "Parcel 17", "Ticket 90")]
    prepare_line = recognizer.preprocessor.prepare_line
    tensors = [prepare_line(image.resize((170, 52)), 9999).tensor for image in images]
    context = RequestContext()
    for tensor, output in zip(tensors, recognizer.backend.run_batch(tensors, context), strict=True):
        (expected,) = recognizer.backend.run_batch([tensor], RequestContext())
        np.testing.assert_allclose(output, expected, atol=1e-5)
    if model != "builtin":
        assert ("batch_size", 3) in context.observations


def test_server_reads_pages_through_the_queue_and_reports_it():
    lines = generate_sentences(8, 4)
    page = encode_image(render_page((640, 320), (30, 30, lines)))
    with start_server("--model", PPOCR_RECOGNIZER, "--provider", OTHER_PROVIDER) as server:

        def read_page(_):
            return server.post("/v1/document", files={"image": page}).json()["text"].splitlines()

        assert list(ThreadPoolExecutor(3).map(read_page, range(3))) == [lines] * 3
        line_count = get_metric(server, "ctcd_batch_queue_duration_seconds_count")
        assert get_metric(server, "ctcd_batch_size_sum") == line_count >= 24
        assert get_metric(server, "ctcd_batch_size_count") < line_count


def test_device_error_gives_500_and_fails_readiness_until_a_test_input_runs(monkeypatch):
    app = Worker(Settings(model=["builtin"], provider=OTHER_PROVIDER)).create_app()
    files = {"image": encode_image(render_line("Parcel 48"))}
    with TestClient(app) as client:
        with monkeypatch.context() as patch:
            patch.setattr(OnnxSession, "run_stacked", Mock(side_effect=InferenceError("lost")))
            assert client.get("/readyz").status_code == 200
            assert client.post("/v1/recognize", files=files).status_code == 500
            assert [client.get("/readyz").status_code for _ in range(2)] == [503, 503]
        wait_until(lambda: client.get("/readyz").status_code == 200, 10)
        assert client.post("/v1/recognize", files=files).json()["text"] == "Parcel 48"
