"""Fixtures that run headless Chromium against a real server."""

import os
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

CHROMIUM_FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--no-first-run",
]

expect.set_options(timeout=20_000)


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium")
    if not chromium and not os.environ.get("CI"):
        pytest.skip("The playground's tests need chromium on the PATH.")
    assert chromium, "CI must install chromium."
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=CHROMIUM_FLAGS)


@pytest.fixture
def open_page(browser):
    """Return a function that opens a server's URL in a new browser context.

    The test fails on a script error, a content security policy violation or an external request.
    """
    contexts, errors = [], []

    def record_console_error(message):
        if message.type == "error" and "Failed to load resource" not in message.text:
            errors.append(message.text)

    def open_url(server, path="", **options):
        origin = f"http://127.0.0.1:{server.port}/"

        def record_external_request(request):
            if not request.url.startswith((origin, "blob:", "data:")):
                errors.append(request.url)

        contexts.append(
            browser.new_context(**{"viewport": {"width": 1280, "height": 900}} | options)
        )
        page = contexts[-1].new_page()
        page.on("pageerror", lambda error: errors.append(error))
        page.on("console", record_console_error)
        page.on("request", record_external_request)
        page.goto(origin + path)
        return page

    yield open_url
    for context in contexts:
        context.close()
    assert errors == []


@pytest.fixture
def page(open_page, server):
    page = open_page(server)
    expect(page.locator("#page-name")).to_contain_text("receipt.png")
    return page
