"""Run the manual's examples, and check its links and its coverage of options and settings."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from app.service.options import Options
from app.settings import Settings
from tests import optional
from tests.servers import REPOSITORY_ROOT, start_server

PAGES = [REPOSITORY_ROOT / "README.md", *sorted((REPOSITORY_ROOT / "docs").glob("*.md"))]
CODE_BLOCK = re.compile(r"^```(\w+)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
RELATIVE_LINK = re.compile(r"\]\((?!http)([^)#]*)#?([^)]*)\)")
# Only blocks in these languages are run. The manual tags the others `shell` or `py`.
COMMAND_BUILDERS = {
    # With --fail, an error response fails the example.
    "sh": lambda code: ["bash", "-eo", "pipefail", "-c", code.replace("curl ", "curl --fail ")],
    "python": lambda code: [sys.executable, "-c", code],
    "js": lambda code: ["node", "--input-type=module", "-e", code],
}
REQUIRED_PROGRAMS = {"sh": "curl", "js": "node"}


def read_prose(page):
    """Return the Markdown of `page` without its code blocks."""
    return CODE_BLOCK.sub("", page.read_text(encoding="utf-8"))


def list_anchors(markdown):
    """Return the anchor that GitHub generates for each heading, in order."""
    headings = re.findall(r"^#+ (.+)$", CODE_BLOCK.sub("", markdown), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def iter_examples():
    """Yield each runnable code block with the block after it, which may be its expected output."""
    for page in PAGES:
        markdown = page.read_text(encoding="utf-8")
        blocks = list(CODE_BLOCK.finditer(markdown))
        for index, block in enumerate(blocks):
            language, code = block.groups()
            if language in COMMAND_BUILDERS:
                next_block = blocks[index + 1].groups() if index + 1 < len(blocks) else ("", "")
                section = list_anchors(markdown[: block.start()])[-1]
                yield pytest.param(language, code, *next_block, id=f"{page.stem}-{section}-{index}")


def assert_json_subset(expected, actual):
    """Compare JSON values. `expected` may omit keys and trailing items, and round its floats."""
    if isinstance(expected, dict):
        for key, value in expected.items():
            assert_json_subset(value, actual[key])
    elif isinstance(expected, list):
        for expected_item, actual_item in zip(expected, actual[: len(expected)], strict=True):
            assert_json_subset(expected_item, actual_item)
    elif isinstance(expected, float):
        assert actual == pytest.approx(expected, abs=1e-3)
    else:
        assert actual == expected


@pytest.fixture(scope="module")
def builtin_model_server():
    with start_server("--model", "builtin") as server:
        yield server


@pytest.mark.parametrize(
    ("language", "code", "output_format", "expected_output"), list(iter_examples())
)
def test_example_prints_documented_output(
    builtin_model_server, tmp_path, language, code, output_format, expected_output
):
    program = REQUIRED_PROGRAMS.get(language)
    if program and not shutil.which(program) and not os.environ.get("CI"):
        pytest.skip(f"{program} is not installed")
    if "import torch" in code:
        optional.import_or_skip("torch")
    code = code.replace("localhost:8000", f"127.0.0.1:{builtin_model_server.port}")
    search_path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    env = os.environ | {"PATH": search_path, "TMPDIR": str(tmp_path), "HF_HUB_OFFLINE": "1"}
    command = COMMAND_BUILDERS[language](code)
    output = subprocess.check_output(command, cwd=REPOSITORY_ROOT, env=env, text=True)
    if output_format == "json":
        assert_json_subset(json.loads(expected_output), json.loads(output))
    elif output_format == "text":
        assert output == expected_output


@pytest.mark.parametrize("name", [*Options.model_fields, *Settings.model_fields])
def test_option_or_setting_is_documented(name):
    assert any(f"`{name}`" in read_prose(page) for page in PAGES)


@pytest.mark.parametrize(
    "page",
    [*PAGES, REPOSITORY_ROOT / "CHANGELOG.md", REPOSITORY_ROOT / "NOTICE.md"],
    ids=lambda page: page.stem,
)
def test_relative_links_and_anchors_resolve(page):
    for relative_path, anchor in RELATIVE_LINK.findall(read_prose(page)):
        target = page.parent / (relative_path or page.name)
        assert target.exists()
        if anchor:
            assert anchor in list_anchors(target.read_text(encoding="utf-8"))
