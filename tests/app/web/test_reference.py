"""Test the API reference at /docs, where every prefilled request must succeed."""

import re

import pytest
from playwright.sync_api import expect

from tests.oracles import TEXTBOOK_PROBS
from tests.samples import build_pdf, encode_image, encode_npy, render_line

FORM_TYPE = "multipart/form-data"
MEDIA_TYPE_SELECTOR = ".body-param-content-type select"
IMAGE_FILE = {
    "name": "upload.png",
    "mimeType": "image/png",
    "buffer": encode_image(render_line("harbour")),
}
MATRIX_FILE = {"name": "upload.npy", "mimeType": "", "buffer": encode_npy(TEXTBOOK_PROBS)}
PDF_FILE = {"name": "upload.pdf", "mimeType": "application/pdf", "buffer": build_pdf(["harbour"])}


@pytest.fixture
def page(open_page, server):
    return open_page(server, "docs")


def open_operation(page, path):
    operation = page.locator(f'.opblock:has([data-path="{path}"])')
    operation.locator(".opblock-summary-control").click()
    operation.locator(".try-out__btn").click()
    return operation


def execute_operation(operation):
    with operation.page.expect_response(lambda _: True) as response_info:
        operation.locator(".execute").click()
    assert response_info.value.status == 200, (response_info.value.url, response_info.value.text())
    expect(operation.locator(".loading-container")).to_have_count(0)
    return response_info.value


def close_operation(operation):
    operation.locator(".opblock-summary-control").click()


def test_prefilled_request_succeeds_for_every_operation_and_media_type(page, server):
    for path, methods in server.get("/openapi.json").json()["paths"].items():
        operation = open_operation(page, path)
        for media_type in (
            methods["post"]["requestBody"]["content"] if "post" in methods else [None]
        ):
            if media_type:
                operation.locator(MEDIA_TYPE_SELECTOR).select_option(media_type)
            response = execute_operation(operation)
            if path.endswith("batch"):
                assert "detail" not in response.json()["results"][0], (path, media_type)
        close_operation(operation)


def test_selected_file_and_options_are_sent(page):
    for path, media_type, file, expected in (
        ("/v1/decode", FORM_TYPE, MATRIX_FILE, '"token_ids":[2,1]'),
        ("/v1/decode", "application/x-npy", MATRIX_FILE, '"token_ids":[2,1]'),
        ("/v1/recognize/batch", FORM_TYPE, IMAGE_FILE, '"file":"upload.png","text":"harbour"'),
        ("/v1/loss", FORM_TYPE, IMAGE_FILE, '"text":"ab"'),
        ("/v1/document", "application/pdf", PDF_FILE, '"text":"harbour"'),
        ("/v1/recognize", "image/*", IMAGE_FILE, '"text":"harbour"'),
    ):
        page.goto(page.url.partition("#")[0])
        operation = open_operation(page, path)
        operation.locator(MEDIA_TYPE_SELECTOR).select_option(media_type)
        operation.locator("input[type=file]").last.set_input_files(file)
        assert expected in execute_operation(operation).text(), (path, media_type)
    row = operation.locator("[data-param-name=pattern]")
    expect(row).to_contain_text(re.compile("regular expression", re.IGNORECASE))
    row.locator("input").fill("[0-9]{9}")
    assert execute_operation(operation).json()["matched"] is False
