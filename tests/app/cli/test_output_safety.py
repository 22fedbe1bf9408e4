"""No command overwrites an input, loses completed work, or hides a failed write."""

import errno
import os
import resource
import shutil
import signal
import stat
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

from app.cli.common import local_service
from app.cli.evaluation import evaluator
from app.cli.load_testing.runner import LoadRunner
from app.service import documents
from tests.graphs import render_bars
from tests.samples import build_pdf
from tests.servers import CTCD_COMMAND, REPOSITORY_ROOT

EVAL_ARGUMENTS = "eval", "set", "--alphabet", "_ab"
PREVIOUS_REPORT = "<!doctype html><title>previous</title>"
requires_dev_full = pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")


@pytest.fixture(autouse=True)
def dataset(ctcd, monkeypatch):
    monkeypatch.setenv("CTCD_THREADS", "1")
    monkeypatch.setenv("PYTHONPATH", str(REPOSITORY_ROOT))
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    Path("set").mkdir()
    for index in range(3):
        np.save(f"set/{index}.npy", [[0.1, 0.8, 0.1]])
    Path("set/labels.tsv").write_text("0.npy\ta\n1.npy\tb\n2.npy\ta\n")


def read_all_files():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def interrupt_call(monkeypatch, owner, name, call_number):
    """Send SIGINT, as Ctrl-C does, at the start of that call of `owner.name`."""
    function, calls = getattr(owner, name), []

    def call(*arguments):
        calls.append(arguments)
        if len(calls) == call_number:
            signal.raise_signal(signal.SIGINT)
        return function(*arguments)

    monkeypatch.setattr(owner, name, call)


def run_with_full_stdout(*arguments):
    with Path("/dev/full").open("w") as full:
        return subprocess.run(
            [*CTCD_COMMAND, *arguments], stdout=full, stderr=subprocess.PIPE, text=True
        )


@pytest.mark.parametrize(
    "report",
    [
        "set/labels.tsv",
        "set/../set/./labels.tsv",
        "symbolic.html",
        "hard.html",
        "set/0.npy",
        "set/line.png",
        "set/line.gt.txt",
        "tokens.txt",
        "words.txt",
        "lm.arpa",
        "bars.onnx",
    ],
)
def test_report_does_not_overwrite_an_input(ctcd, bar_model_path, report):
    render_bars("ab").save("set/line.png")
    Path("set/line.gt.txt").touch()
    Path("symbolic.html").symlink_to("set/labels.tsv")
    Path("hard.html").hardlink_to("set/labels.tsv")
    Path("tokens.txt").write_text("<blank>\na\nb\n")
    Path("words.txt").write_text("a\nb\n")
    Path("lm.arpa").write_text("\\data\\\nngram 1=1\n\\1-grams:\n-0.1 a\n\\end\\\n")
    shutil.copy(bar_model_path, "bars.onnx")
    original_files = read_all_files()
    flags = "--alphabet-file", "tokens.txt", "--lexicon", "words.txt", "--lm", "lm.arpa"
    status, out, err = ctcd("eval", "set", "--model", "bars.onnx", *flags, "--report", report)
    assert (status, out, read_all_files()) == (2, "", original_files)
    assert "--report would overwrite" in err


@pytest.mark.parametrize(
    "report",
    ["set", "set/0.npy/r.html", "dangling.html", "loop.html", "r" * 300],
    ids="{:.20}".format,
)
def test_unwritable_report_is_rejected_before_any_input_is_read(ctcd, monkeypatch, report):
    Path("dangling.html").symlink_to("missing/r.html")
    Path("loop.html").symlink_to("loop.html")
    monkeypatch.setattr(local_service, "create_service", lambda *_: pytest.fail("the run started"))
    status, _, err = ctcd(*EVAL_ARGUMENTS, "--report", report)
    assert (status, "Cannot write" in err) == (2, True)


def test_report_replaces_an_empty_file_or_a_report_and_keeps_link_and_mode(ctcd):
    Path("target").touch(0o640)
    Path("r.html").symlink_to("target")
    for beam_width in (4, 8):
        assert ctcd(*EVAL_ARGUMENTS, "--beam-width", beam_width, "--report", "r.html").status == 0
        assert f"prefix_beam {beam_width}" in Path("target").read_text()
    assert stat.S_IMODE(Path("target").stat().st_mode) == 0o640
    assert sorted(path.name for path in Path().iterdir()) == ["r.html", "set", "target"]


def test_report_is_written_to_a_pipe(ctcd):
    os.mkfifo("pipe")
    with ThreadPoolExecutor() as pool:
        content = pool.submit(Path("pipe").read_text)
        assert ctcd(*EVAL_ARGUMENTS, "--report", "pipe").status == 0
    assert (content.result().strip().endswith("</html>"), Path("pipe").is_fifo()) == (True, True)


def test_failed_report_write_keeps_the_previous_report_and_prints_the_summary(ctcd):
    ctcd(*EVAL_ARGUMENTS, "--report", "r.html")
    original_files, limits = read_all_files(), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (Path("r.html").stat().st_size // 2, limits[1]))
    try:
        result = ctcd(*EVAL_ARGUMENTS, "--json", "--report", "r.html")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (result.status, result.json()["lines"]) == (1, 3)
    assert f"{os.strerror(errno.EFBIG)}: 'r.html'" in result.err
    assert read_all_files() == original_files


@requires_dev_full
@pytest.mark.parametrize(
    "arguments",
    [("read", "set"), ("read", "set", "--json"), EVAL_ARGUMENTS, (*EVAL_ARGUMENTS, "--json")],
    ids=" ".join,
)
def test_full_disk_prints_one_message_and_exits_with_status_1(arguments):
    result = run_with_full_stdout(*arguments)
    assert result.returncode == 1
    assert result.stderr == "ctcd: I/O error: [Errno 28] No space left on device\n"


@requires_dev_full
def test_report_is_saved_when_standard_output_fails():
    result = run_with_full_stdout(*EVAL_ARGUMENTS, "--report", "r.html")
    assert (result.returncode, result.stderr.count("\n")) == (1, 1)
    assert "66.67%" in Path("r.html").read_text()


@pytest.mark.parametrize("has_previous_report", [False, True])
def test_interrupted_eval_reports_the_completed_lines(ctcd, monkeypatch, has_previous_report):
    if has_previous_report:
        Path("r.html").write_text(PREVIOUS_REPORT)
    interrupt_call(monkeypatch, evaluator, "read_input", 3)
    result = ctcd(*EVAL_ARGUMENTS, "--json", "--report", "r.html")
    summary = result.json()
    assert (result.status, summary["lines"], summary["unprocessed"]) == (130, 2, 1)
    assert summary["settings"][0]["accuracy"] == 0.5
    expected = PREVIOUS_REPORT if has_previous_report else "Lines: 2, not counting 1 unprocessed"
    assert expected in Path("r.html").read_text()


def test_option_that_one_file_rejects_does_not_discard_the_others(ctcd):
    Path("pages").mkdir()
    for name, pages in {"a": (["one"], ["garden"]), "b": (["one"],)}.items():
        Path(f"pages/{name}.pdf").write_bytes(build_pdf(*pages))
        Path(f"pages/{name}.gt.txt").write_text("garden")
    result = ctcd("eval", "pages", "--pages", 2, "--json")
    assert (result.status, result.json()["settings"][0]["accuracy"]) == (1, 1)
    assert [failure["file"] for failure in result.json()["failures"]] == ["b.pdf"]


def test_interrupted_hocr_is_a_valid_document_of_the_completed_files(ctcd, monkeypatch):
    Path("a.pdf").write_bytes(build_pdf(["garden"], ["winter"]))
    Path("b.pdf").write_bytes(build_pdf(["market"]))
    interrupt_call(monkeypatch, local_service, "read_input", 3)
    status, out, _ = ctcd("read", "a.pdf", "b.pdf", "a.pdf", "--format", "hocr")
    pages = ElementTree.fromstring(out).findall(".//*[@class='ocr_page']")
    texts = {page.get("id"): "".join(page.itertext()).strip() for page in pages}
    assert (status, texts) == (130, {"page_1": "garden", "page_2": "winter", "page_3": "market"})


def test_interrupted_hocr_keeps_the_completed_pages_of_a_file(ctcd, monkeypatch):
    Path("a.pdf").write_bytes(build_pdf(["garden"], ["winter"], ["market"]))
    interrupt_call(monkeypatch, documents, "build_page", 3)
    status, out, _ = ctcd("read", "a.pdf", "--format", "hocr")
    assert (status, "".join(ElementTree.fromstring(out).itertext()).split()) == (
        130,
        ["garden", "winter"],
    )


def test_interrupted_load_prints_the_completed_runs(ctcd, monkeypatch, server):
    interrupt_call(monkeypatch, LoadRunner, "run_profile", 3)
    result = ctcd("load", server.base_url, "--duration", 0.1, "--json")
    decoders = [run["decoder"] for run in result.json()["runs"]]
    assert (result.status, decoders) == (130, ["greedy", "beam"])
