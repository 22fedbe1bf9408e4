"""Decoded images count against the pixel budget, and are freed without the garbage collector."""

import gc
import threading
import weakref
from contextlib import nullcontext
from functools import cache, partial
from types import SimpleNamespace

import orjson
import pytest

import ctc_core as ctc
from app.api.batch import run_batch
from app.errors import MalformedInputError
from app.ocr.pipeline import Pipeline
from app.ocr.recognition.cascade import Cascade
from app.runtime.context import RequestContext
from app.runtime.costs import PageClass
from app.runtime.dispatcher import Dispatcher
from app.runtime.fork_server import ForkServer
from app.service.options import DOCUMENT, PAGE, RECOGNIZE
from app.service.service import Service
from app.settings import Settings
from app.sources import page_source
from tests.samples import (
    build_pdf,
    encode_base64,
    encode_heic,
    encode_image,
    generate_sentences,
    render_page,
)

LINES = generate_sentences(4, 4)
IMAGE = render_page((2000, 1400), (100, 100, LINES), font_size=44)
PIXEL_COUNT = IMAGE.width * IMAGE.height
FILES = {
    "JPEG": lambda: encode_image(IMAGE, "JPEG"),
    "BMP in a child": lambda: encode_image(IMAGE, "BMP"),
    "HEIC": lambda: encode_heic(IMAGE, enc_params={"preset": "ultrafast"}),
    "TIFF pages": lambda: encode_image(IMAGE.copy(), "TIFF", save_all=True, append_images=[IMAGE]),
    "PDF pages": lambda: build_pdf(LINES, LINES, size=(720, 504)),
}


@cache
def load_service():
    return Service.load(Settings(model=["builtin"]))


def run_operation(operation, file_name, context):
    options = operation.parse_options({"text_layer": "ignore"} if operation is DOCUMENT else {})
    return load_service().run(operation, FILES[file_name](), options, context)


def run_image_batch(context):
    body = orjson.dumps({"items": [{"image": encode_base64(FILES["JPEG"]())}] * 3})
    _, response = run_batch(load_service(), RECOGNIZE, b"application/json", b"", body, context)
    assert b'"code"' not in response


HANDLERS = {f"document, {name}": partial(run_operation, DOCUMENT, name) for name in FILES} | {
    "recognize": partial(run_operation, RECOGNIZE, "JPEG"),
    "batch": run_image_batch,
}


def create_dispatcher(thread_count, max_decoded_pixels):
    return Dispatcher(
        thread_count, timeout=3600, max_decoded_pixels=max_decoded_pixels, max_queue=64
    )


def submit_request(dispatcher, handler):
    context = RequestContext()
    return context, dispatcher.submit(context, partial(handler, context))


def create_recording_context():
    """Return a context, and a list that receives (pixel_count, is_page) for each reservation."""
    context, reservations = RequestContext(), []

    def record_reservation(_context, _page_class, *reservation):
        reservations.append(reservation)
        return nullcontext()

    context.dispatcher = SimpleNamespace(reserve_pixels=record_reservation)
    return context, reservations


def hold_pixels(dispatcher, pixel_count):
    """Start a request that holds `pixel_count` until the returned event is set."""
    is_held, release_event = threading.Event(), threading.Event()

    def hold_reservation(context):
        with context.reserve_pixels(PageClass("held", 1 << 22), pixel_count):
            is_held.set()
            assert release_event.wait(60)

    submit_request(dispatcher, hold_reservation)
    assert is_held.wait(10)
    return release_event


@pytest.mark.parametrize("name", HANDLERS)
def test_budget_below_one_page_runs_pages_one_at_a_time(monkeypatch, name):
    recognize_rows, active_images, active_counts = Pipeline.recognize_rows, set(), []

    def track_recognize_rows(pipeline, crop, *arguments):
        active_images.add(id(crop.image))
        active_counts.append(len(active_images))
        rows = list(recognize_rows(pipeline, crop, *arguments))
        active_images.remove(id(crop.image))
        return rows

    monkeypatch.setattr(Pipeline, "recognize_rows", track_recognize_rows)
    dispatcher = create_dispatcher(3, max_decoded_pixels=PIXEL_COUNT - 1)
    for _, future in [submit_request(dispatcher, HANDLERS[name]) for _ in range(3)]:
        future.result(120)
    assert len(active_counts) >= 3
    assert max(active_counts) == 1


@pytest.mark.parametrize("name", FILES)
def test_page_reserves_the_pixels_in_its_header(name):
    context, reservations = create_recording_context()
    run_operation(PAGE, name, context)
    assert reservations[-1] == (pytest.approx(PIXEL_COUNT, rel=0.01), True)


def test_pdf_page_reserves_its_embedded_image_if_that_is_larger():
    context, reservations = create_recording_context()
    data = encode_image(IMAGE.resize((4000, 3000)), "PDF", resolution=1200)
    with (
        page_source.open_pages(data, 10**8, context) as source,
        source.open_page(0, context) as image,
    ):
        assert image.width == pytest.approx(1000, abs=1)
    assert reservations[-1] == (4000 * 3000, True)


@pytest.mark.parametrize("name", FILES)
def test_waiting_request_decodes_nothing_frees_its_thread_and_can_be_cancelled(monkeypatch, name):
    monkeypatch.setattr(
        page_source.images, "decode_image", lambda _: pytest.fail("An image was decoded.")
    )
    monkeypatch.setattr(
        ForkServer, "create_child", lambda *_: pytest.fail("A child process was started.")
    )
    dispatcher = create_dispatcher(2, max_decoded_pixels=2 * PIXEL_COUNT)
    release_event = hold_pixels(dispatcher, PIXEL_COUNT + 1)
    try:
        context, future = submit_request(dispatcher, partial(run_operation, DOCUMENT, name))
        while not dispatcher._pixel_budget._waiters:
            assert submit_request(dispatcher, lambda _: "ran")[1].result(60) == "ran"
            assert not future.done()
        context.cancel()
        assert isinstance(future.exception(10), ctc.Interrupted)
    finally:
        release_event.set()


def test_images_that_fit_together_and_small_images_do_not_wait():
    dispatcher = create_dispatcher(2, max_decoded_pixels=2 * PIXEL_COUNT)
    release_event = hold_pixels(dispatcher, PIXEL_COUNT)
    assert submit_request(dispatcher, HANDLERS["recognize"])[1].result(30).text == "\n".join(LINES)
    release_event.set()
    release_event = hold_pixels(dispatcher, 10 * PIXEL_COUNT)
    crop = encode_image(IMAGE.crop((80, 90, 900, 160)))
    handler = partial(load_service().run, RECOGNIZE, crop, RECOGNIZE.parse_options({}))
    assert submit_request(dispatcher, handler)[1].result(30).text == LINES[0]
    release_event.set()


def test_failed_decoding_returns_its_pixels():
    dispatcher = create_dispatcher(1, max_decoded_pixels=PIXEL_COUNT)
    handler = partial(
        load_service().run, RECOGNIZE, encode_image(IMAGE)[:2000], RECOGNIZE.parse_options({})
    )
    assert isinstance(submit_request(dispatcher, handler)[1].exception(30), MalformedInputError)
    assert submit_request(dispatcher, HANDLERS["recognize"])[1].result(30).text == "\n".join(LINES)


@pytest.mark.parametrize("thread_count", [1, 3])
@pytest.mark.parametrize("name", ["document, JPEG", "document, PDF pages", "recognize", "batch"])
def test_interrupted_request_leaves_no_image_in_a_reference_cycle(monkeypatch, name, thread_count):
    recognize_rows, run_tasks = Pipeline.recognize_rows, Cascade.run_tasks
    image_references, line_count = [], 0

    def track_recognize_rows(pipeline, crop, *arguments):
        image_references.append(weakref.ref(crop.image))
        return recognize_rows(pipeline, crop, *arguments)

    def cancel_at_third_line(cascade, tasks, context, *arguments):
        nonlocal line_count
        if (line_count := line_count + 1) == 3:
            context.cancel()
        return run_tasks(cascade, tasks, context, *arguments)

    monkeypatch.setattr(Pipeline, "recognize_rows", track_recognize_rows)
    monkeypatch.setattr(Cascade, "run_tasks", cancel_at_third_line)
    dispatcher = create_dispatcher(thread_count, max_decoded_pixels=10**9)
    gc.disable()
    try:
        assert submit_request(dispatcher, HANDLERS[name])[1].exception(60)
        dispatcher.scheduler.close()
        assert image_references
        assert [image() for image in image_references] == [None] * len(image_references)
    finally:
        gc.enable()
