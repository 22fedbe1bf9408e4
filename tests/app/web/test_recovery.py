import re

import numpy as np
from playwright.sync_api import expect

from tests.app.web.playground import (
    download_file,
    expect_text,
    get_field,
    open_example,
    open_file,
    run_curl,
    wait_until_idle,
)
from tests.oracles import TEXTBOOK_PROBS
from tests.samples import encode_image, encode_npy, render_line
from tests.servers import start_server


def test_errors_are_shown_in_affected_panel(page):
    open_example(page, "Textbook matrix")
    get_field(page, "label").fill("abc")
    expect(page.locator("#label-result .error")).to_contain_text("'c'")
    expect_text(page, "ba")
    get_field(page, "pattern").fill("(?=a)b")
    expect(page.locator("#pattern-result .error")).to_be_visible()
    expect(page.locator(".card .error")).to_have_count(0)

    open_file(page, "truncated.npy", encode_npy(TEXTBOOK_PROBS)[:-8])
    expect(page.locator("#result .error")).to_contain_text("72")
    expect(page.locator("#heat-map")).to_be_hidden()
    open_file(page, "notes.doc", b"not an image")
    expect(page.locator("#image-error")).to_contain_text("PNG")

    page.route("**/v1/decode", lambda route: route.fulfill(status=500, body="<html>"))
    open_example(page, "Textbook matrix")
    expect(page.locator("#result .error")).to_contain_text("status 500")
    wait_until_idle(page)
    page.unroute("**/v1/decode")
    page.get_by_role("button", name="Retry").click()
    expect_text(page, "ba")


def test_stale_response_does_not_replace_newer_result(page):
    open_example(page, "Textbook matrix")
    expect_text(page, "ba")
    pending_routes = []
    page.route("**/v1/loss", lambda route: pending_routes.append(route), times=1)
    with page.expect_request("**/v1/loss"):
        get_field(page, "label").fill("aa")
    get_field(page, "label").fill("ba")
    expect(page.locator("#label-result")).to_contain_text("0.2185")
    pending_routes[0].fulfill(json={"feasible": True, "loss": 9})
    get_field(page, "pattern").fill("b")
    expect_text(page, "b")
    assert "0.2185" in page.text_content("#label-result")


def test_opened_file_survives_overwrite_and_reload(page, tmp_path):
    render_line("kept").save(path := tmp_path / "line.png")
    page.set_input_files("#file", path)
    expect_text(page, "kept")
    render_line("overwritten").save(path)
    get_field(page, "label").fill("kept")
    expect(page.locator("#label-result")).to_contain_text("Loss")
    page.reload()
    expect_text(page, "kept")
    expect(page.locator("#label-result")).to_contain_text("Loss")

    open_file(page, "large.npy", encode_npy(np.zeros((3, 250_000))))
    page.reload()
    expect(page.locator("#input-note")).to_contain_text("large.npy was too large")


def test_request_is_retried_after_network_error_503_or_timeout(page):
    open_example(page, "Textbook matrix")
    expect_text(page, "ba")
    page.clock.install()
    for beam_width, (route_handler, expected_status) in enumerate(
        [
            (lambda route: route.abort(), "unreachable"),
            (lambda route: route.fulfill(status=503), "warming up"),
            (lambda route: None, "Waiting"),
        ],
        4,
    ):
        page.route("**/v1/decode", route_handler)
        get_field(page, "beam_width").fill(str(beam_width))
        expect(page.locator("#request-status")).to_contain_text(expected_status)
        expect(page.locator("#result")).to_have_attribute("aria-busy", "true")
        page.unroute("**/v1/decode")
        page.clock.fast_forward(60_000)
        wait_until_idle(page)
        expect(page.locator("#request-status")).to_be_hidden()
        expect_text(page, "ba")


def test_playground_and_reference_support_api_key_and_root_path(open_page, tmp_path):
    env = {"CTCD_API_KEY": "open-sesame", "CTCD_ROOT_PATH": "/ocr"}
    with start_server("--model", "builtin", env=env) as server:
        page = open_page(server, "ocr/")
        for key, expected_message in {
            "wrong": "requires an API key",
            "open-sesame": "rejected the API key",
        }.items():
            expect(page.locator("#key-error")).to_contain_text(expected_message)
            expect(page.locator("#key")).to_be_focused()
            page.fill("#key", key)
            page.press("#key", "Enter")
        expect(page.locator("#lines")).to_contain_text("Harbour")
        open_file(page, "line.tiff", encode_image(render_line("harbour"), "TIFF"))
        expect_text(page, "harbour")
        page.reload()
        expect_text(page, "harbour")
        expect(page.locator("#key")).to_be_hidden()
        expect(page.locator("#curl")).to_contain_text(re.compile(r"/ocr/v1/[^$]*\$CTCD_API_KEY"))
        download_file(page, "#download", tmp_path)
        assert run_curl(page, tmp_path, CTCD_API_KEY="open-sesame")["text"] == "harbour"

        reference = open_page(server, "ocr/docs#/default/logits")
        reference.locator(".scheme-container .authorize").click()
        reference.locator(".modal-ux input").fill("open-sesame")
        reference.locator(".modal-ux .authorize").click()
        reference.locator(".modal-ux .btn-done").click()
        reference.click(".try-out__btn")
        reference.select_option(".body-param-content-type select", "multipart/form-data")
        with reference.expect_response("**/ocr/v1/logits") as response_info:
            reference.click(".execute")
        assert response_info.value.status == 200
