import subprocess
import sys

import numpy as np
import pytest

from tests.servers import REPOSITORY_ROOT

TOOLS_EXTRA_MODULES = ["aiohttp", "jinja2", "matplotlib", "rapidfuzz", "rich"]


def run_without_modules(modules, *arguments):
    script = f"import sys; sys.modules.update(dict.fromkeys({modules}))\n"
    script += "from app.cli import main; sys.exit(main())"
    command = [sys.executable, "-c", script, *map(str, arguments)]
    return subprocess.run(command, cwd=REPOSITORY_ROOT, capture_output=True, text=True)


@pytest.mark.parametrize("command", ["read", "eval", "load"])
def test_help_imports_no_large_package_and_shows_an_example(command):
    result = run_without_modules(
        ["numba", "numpy", "onnxruntime", *TOOLS_EXTRA_MODULES], command, "--help"
    )
    assert result.returncode == 0, result.stderr
    assert f"\n  ctcd {command} " in result.stdout
    assert "--beam-width" in result.stdout


def test_read_works_without_the_tools_extra(tmp_path):
    np.save(tmp_path / "m.npy", [[0.1, 0.9]])
    assert (
        run_without_modules(
            TOOLS_EXTRA_MODULES, "read", tmp_path / "m.npy", "--alphabet", "_a"
        ).stdout
        == "a\n"
    )


@pytest.mark.parametrize(
    "arguments", [("eval", "."), ("load", "http://127.0.0.1:8000")], ids=["eval", "load"]
)
def test_missing_extra_is_reported_in_one_line(arguments):
    result = run_without_modules(TOOLS_EXTRA_MODULES, *arguments)
    assert result.returncode == 2
    assert result.stderr.count("\n") == 1
    assert 'pip install ".[tools]"' in result.stderr
