"""The external programs that these tests run."""

import os
import shutil
import subprocess

import pytest

from tests.servers import REPOSITORY_ROOT

DEPLOY_DIRECTORY = REPOSITORY_ROOT / "deploy"


def require_program(name):
    """Return the path of `name`. If it is not installed, skip the test, or fail it in CI."""
    if path := shutil.which(name):
        return path
    abort_test = pytest.fail if os.environ.get("CI") else pytest.skip
    return abort_test(f"{name} is not installed; .ci/run names its Debian package")


def run_promtool(*arguments):
    result = subprocess.run(
        [require_program("promtool"), *arguments], capture_output=True, text=True
    )
    assert result.returncode == 0, result.stdout + result.stderr
