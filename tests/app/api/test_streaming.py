"""Documents with a deadline on each page, streamed and whole, on a real server."""

import io
import json
import socket
import time

import pypdfium2 as pdfium
import pytest

from tests.app.sources.file_builders import build_pdf_page, build_slow_pdf, format_text
from tests.samples import build_pdf, encode_image, generate_sentences, render_line
from tests.servers import (
    get_decoder_processes,
    get_metric,
    start_request,
    start_server,
    wait_until,
)

DEADLINE = 3
STREAM_HEADERS = {"content-type": "application/pdf", "accept": "application/x-ndjson"}
SLOW_PAGE = build_slow_pdf()
OVERSIZED_PAGE = build_pdf_page(format_text(4), (14_000, 14_000))
LONG_PDF = build_pdf(*[generate_sentences(15, 6)] * 500)


def build_numbered_page(number):
    return build_pdf_page(format_text(14, b"Parcel %d" % number))


def merge_pdfs(*files):
    document, output = pdfium.PdfDocument.new(), io.BytesIO()
    for file in files:
        document.import_pages(pdfium.PdfDocument(file))
    document.save(output)
    return output.getvalue()


def stream_document(server, file, **options):
    response = server.post("/v1/document", content=file, headers=STREAM_HEADERS, params=options)
    assert response.headers["content-type"] == "application/x-ndjson"
    return [json.loads(line) for line in response.content.splitlines()]


def count_pages(server):
    return get_metric(server, "ctcd_page_lines_count")


def wait_for_stable_page_count(server):
    previous_count = None
    while (count := count_pages(server)) != previous_count:
        previous_count = count
        time.sleep(2)
    return count


@pytest.fixture(scope="module")
def server():
    with start_server("--model", "builtin", "--threads", 2, "--deadline", DEADLINE) as server:
        yield server
        assert "Traceback" not in server.log


def test_stream_has_the_pages_of_the_json_response_and_a_summary(server):
    file = merge_pdfs(*map(build_numbered_page, range(1, 6)))
    *pages, summary = stream_document(server, file, pages="4-,1")
    expected = server.post("/v1/document", files={"image": file}, data={"pages": "4-,1"}).json()
    assert pages == expected["pages"]
    assert [page["text"] for page in pages] == ["Parcel 4", "Parcel 5", "Parcel 1"]
    assert summary == {"complete": True, "page_count": 3, "failed_pages": []}


def test_image_is_a_stream_of_one_page(server):
    page, summary = stream_document(server, encode_image(render_line("Parcel 48")))
    assert (page["text"], summary["page_count"]) == ("Parcel 48", 1)


@pytest.mark.parametrize(
    ("failing_page", "code", "status"),
    [(SLOW_PAGE, "deadline_exceeded", 504), (OVERSIZED_PAGE, "too_large", 413)],
    ids=["slow", "oversized"],
)
@pytest.mark.parametrize("failing_number", [1, 2])
def test_failed_page_is_reported_and_the_others_go_on(
    server, failing_page, code, status, failing_number
):
    files = [build_numbered_page(number) for number in range(1, 5)]
    files[failing_number - 1] = failing_page
    *pages, summary = stream_document(server, file := merge_pdfs(*files))
    assert [page["number"] for page in pages] == [1, 2, 3, 4]
    assert pages.pop(failing_number - 1)["error"]["code"] == code
    assert [page["text"] for page in pages] == [f"Parcel {page['number']}" for page in pages]
    assert summary == {"complete": True, "page_count": 4, "failed_pages": [failing_number]}

    response = server.post("/v1/document", files={"image": file})
    assert response.status_code == status
    assert response.json()["detail"].startswith(f"Page {failing_number}: ")
    wait_until(lambda: not get_decoder_processes(server), 10)


@pytest.mark.parametrize(
    ("file", "options", "status"),
    [
        (b"%PDF-1.4 x", {}, 400),
        (LONG_PDF, {"pages": "501"}, 422),
        (LONG_PDF, {"pattern": "("}, 422),
    ],
    ids=["damaged file", "missing page", "invalid pattern"],
)
def test_error_of_the_whole_request_keeps_its_status(server, file, options, status):
    response = server.post("/v1/document", content=file, headers=STREAM_HEADERS, params=options)
    assert response.status_code == status


def test_slow_client_pauses_the_work_beyond_the_deadline_and_a_disconnect_stops_it(server):
    initial_count = count_pages(server)
    with start_request(server, "/v1/document", LONG_PDF, headers=STREAM_HEADERS) as connection:
        connection.sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 16)
        response = connection.getresponse()
        assert json.loads(response.readline())["number"] == 1
        buffered_count = round(wait_for_stable_page_count(server) - initial_count)
        assert buffered_count < 150
        assert stream_document(server, build_numbered_page(7))[0]["text"] == "Parcel 7"
        time.sleep(DEADLINE)
        numbers = [json.loads(response.readline())["number"] for _ in range(buffered_count + 5)]
        assert numbers == list(range(2, buffered_count + 7))
        response.close()
    wait_until(lambda: not get_decoder_processes(server), 10)
    assert wait_for_stable_page_count(server) - initial_count < 400


def test_stalled_client_is_disconnected_at_the_client_timeout():
    with (
        start_server("--model", "builtin", "--client-timeout", 1) as server,
        start_request(server, "/v1/document", LONG_PDF, headers=STREAM_HEADERS) as connection,
    ):
        response = connection.getresponse()
        wait_until(lambda: not get_decoder_processes(server))
        assert b'"complete"' not in response.fp.read()
        assert "Traceback" not in server.log
