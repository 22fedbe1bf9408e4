"""`ctcd read` on documents: the formats, passwords, and the streaming of pages."""

import json
import os
import pty
import signal
import subprocess
import sys
from pathlib import Path

import pikepdf
import pytest

from app.cli import main, reading
from app.cli.common.terminal import StandardOutput
from app.errors import LimitExceededError
from app.service import documents
from tests.app.exporters.pdf import viewers
from tests.app.exporters.pdf.test_pdf_builder import edit_pdf
from tests.samples import build_pdf, encode_image, render_page
from tests.servers import CTCD_COMMAND, REPOSITORY_ROOT

WORDS = ["garden", "winter", "market"]


@pytest.fixture(autouse=True)
def input_files(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CTCD_MODEL", "builtin")
    monkeypatch.setenv("CTCD_THREADS", "1")
    monkeypatch.setenv("PYTHONPATH", str(REPOSITORY_ROOT))
    first, *others = (render_page((300, 100), (20, 30, [word])) for word in WORDS)
    Path("scan.tif").write_bytes(encode_image(first, "TIFF", save_all=True, append_images=others))
    Path("text.pdf").write_bytes(pdf := build_pdf(*([word] for word in WORDS)))
    Path("locked.pdf").write_bytes(edit_pdf(pdf, encryption=pikepdf.Encryption("owner", " sécret")))


@pytest.fixture
def on_page(monkeypatch):
    """Return a function that installs a hook, which gets each page's number before it is built."""
    build_page = documents.build_page

    def install_hook(hook):
        def call_hook(*arguments):
            hook((page := build_page(*arguments)).number)
            return page

        monkeypatch.setattr(documents, "build_page", call_hook)

    return install_hook


def fail_second_page(number):
    if number == 2:
        raise LimitExceededError("Too large.")


def test_searchable_pdf_is_written_to_standard_output(capsysbinary):
    assert main(["read", "scan.tif", "--format", "pdf"]) == 0
    viewers.assert_text(capsysbinary.readouterr().out, " ".join(WORDS))


def test_interrupted_pdf_has_all_pages_and_the_completed_text(capsysbinary, on_page):
    on_page(lambda number: number == 3 and signal.raise_signal(signal.SIGINT))
    assert main(["read", "scan.tif", "--format", "pdf"]) == 130
    viewers.assert_text(output := capsysbinary.readouterr().out, "garden winter")
    assert len(viewers.render_with_pdfium(output)) == 3


def test_pdf_takes_one_input(ctcd):
    status, out, err = ctcd("read", "scan.tif", "text.pdf", "--format", "pdf")
    assert (status, out, "converts one file, but there are 2" in err) == (2, "", True)


def test_pdf_is_not_written_to_a_terminal(ctcd, monkeypatch):
    controller, terminal = pty.openpty()
    with os.fdopen(controller), os.fdopen(terminal, "w") as stream, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", stream)
        status, _, err = ctcd("read", "scan.tif", "--format", "pdf")
    assert (status, "standard output is a terminal" in err) == (2, True)


@pytest.mark.parametrize("output_format", ["text", "pdf"])
def test_output_is_not_redirected_into_the_input(output_format):
    original = Path("text.pdf").read_bytes()
    with Path("text.pdf").open("r+b") as file:
        command = [*CTCD_COMMAND, "read", "text.pdf", "--format", output_format]
        result = subprocess.run(command, stdout=file, stderr=subprocess.PIPE, text=True)
    assert (result.returncode, "Standard output is the input" in result.stderr) == (2, True)
    assert Path("text.pdf").read_bytes() == original


def test_markdown_has_all_pages(ctcd):
    assert ctcd("read", "text.pdf", "--format", "markdown") == (0, "\n\n".join(WORDS) + "\n", "")


@pytest.mark.parametrize(("flags", "source"), [([], "pdf"), (["--text-layer", "ignore"], "ocr")])
def test_text_layer_flag_selects_the_source(ctcd, flags, source):
    pages = ctcd("read", "text.pdf", "--json", *flags).json()["pages"]
    assert [line["source"] for page in pages for line in page["lines"]] == [source] * 3


@pytest.mark.parametrize("flags", [("--password", " sécret"), ("--password-file", "secret.txt")])
def test_password_opens_the_encrypted_file_among_others(ctcd, flags):
    Path("secret.txt").write_bytes(" sécret\r\nsecond line".encode())
    render_page((300, 100), (20, 30, ["parcel"])).save("line.png")
    status, out, _ = ctcd("read", "locked.pdf", "text.pdf", "line.png", "--json", *flags)
    texts = [json.loads(line)["text"].split() for line in out.splitlines()]
    assert (status, texts) == (0, [WORDS, WORDS, ["parcel"]])


@pytest.mark.parametrize(
    ("flags", "expected_status", "expected_message"),
    [
        (["--password", "mistake"], 1, "'password' is incorrect"),
        (["--password-file", "absent.txt"], 2, "Cannot read --password-file"),
        (["--password-file", "absent.txt", "--password", "mistake"], 2, "conflicts"),
    ],
    ids=["wrong password", "missing file", "both flags"],
)
def test_password_errors_omit_the_password(ctcd, flags, expected_status, expected_message):
    status, out, err = ctcd("read", "locked.pdf", *flags)
    assert (status, out, expected_message in err) == (expected_status, "", True)
    assert "mistake" not in err


@pytest.mark.parametrize("output_format", ["text", "ndjson", "hocr", "markdown"])
def test_each_page_is_written_before_the_next_is_read(ctcd, capsys, on_page, output_format):
    outputs = []
    on_page(lambda _: outputs.append(capsys.readouterr().out))
    outputs.append(ctcd("read", "scan.tif", "--format", output_format).out)
    found_words = [[word for word in WORDS if word in output] for output in outputs]
    assert found_words == [[], *([word] for word in WORDS)]


def test_later_file_prefetches_few_pages_and_is_written_in_order(ctcd, monkeypatch, on_page):
    monkeypatch.setenv("CTCD_THREADS", "2")
    monkeypatch.setattr(reading, "_MAX_PREFETCHED_PAGES", 2)
    Path("long.pdf").write_bytes(build_pdf(*([word] for word in WORDS * 5)))
    completed, unwritten_counts, write_row = [], [], StandardOutput.write_row

    def record_row(stream, cells):
        if cells[1]:
            unwritten_counts.append(len(completed) - len(unwritten_counts))
        write_row(stream, cells)

    on_page(completed.append)
    monkeypatch.setattr(StandardOutput, "write_row", record_row)
    rows = [row.split("\t") for row in ctcd("read", "long.pdf", "long.pdf").out.splitlines()]
    assert [text for _, text in rows if text] == WORDS * 10
    assert max(unwritten_counts) <= 4  # one batch of each file


def test_ndjson_reports_a_failed_page_and_continues(ctcd, on_page):
    on_page(fail_second_page)
    status, out, err = ctcd("read", "scan.tif", "--format", "ndjson")
    first, second, third, summary = map(json.loads, out.splitlines())
    assert (status, err) == (1, "ctcd: scan.tif: Page 2: Too large.\n")
    assert (first["text"], second["error"]["code"], third["number"]) == ("garden", "too_large", 3)
    assert summary == {"file": "scan.tif", "complete": True, "page_count": 3, "failed_pages": [2]}


def test_json_and_pdf_are_whole_or_an_error(ctcd, on_page):
    on_page(fail_second_page)
    expected_error = "ctcd: scan.tif: Page 2: Too large.\n"
    assert ctcd("read", "scan.tif", "--format", "pdf") == (1, "", expected_error)
    assert ctcd("read", "scan.tif", "--json").json()["code"] == "too_large"
