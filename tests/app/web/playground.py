"""User actions and assertions for the playground."""

import json
import os
import subprocess

from playwright.sync_api import expect


def get_field(page, name):
    return page.locator(f"[name={name}]")


def upload_files(page, files):
    payloads = [{"name": name, "mimeType": "", "buffer": data} for name, data in files.items()]
    page.set_input_files("#file", payloads)


def open_file(page, name, data):
    upload_files(page, {name: data})
    file_names = page.locator("#page-name:visible, #source-name:visible")
    expect(file_names.first).to_contain_text(name.rpartition(".")[0])


def open_example(page, title):
    page.get_by_role("button", name=title).click()
    expect(page.get_by_role("button", name=title)).to_have_attribute("aria-pressed", "true")


def wait_until_idle(page):
    expect(page.locator("[aria-busy=true]")).to_have_count(0)


def expect_text(page, text):
    expect(page.locator("#result-text")).to_have_text(text)
    wait_until_idle(page)


def get_path_labels(page):
    """Return the heat map's row label for each point of the path."""
    wait_until_idle(page)
    return page.evaluate("""() => [...document.querySelectorAll(".path-point")].map((point) => {
        const isAbove = (row) => row.firstChild.y.baseVal.value <= point.cy.baseVal.value;
        const rows = [...document.querySelectorAll("#heat-map g")];
        return rows.findLast(isAbove).querySelector(".row-label").textContent;
    })""")


def download_file(page, button_selector, directory):
    with page.expect_download() as download:
        page.click(button_selector)
    download.value.save_as(path := directory / download.value.suggested_filename)
    return path


def run_curl(page, directory, command_selector="#curl", **env):
    env = {"PATH": os.environ["PATH"], **env}
    arguments = ["sh", "-c", page.text_content(command_selector)]
    return json.loads(subprocess.check_output(arguments, cwd=directory, env=env, timeout=60))
