"""Import packages that the README's test command does not install."""

import importlib
import os

import pytest


def import_or_skip(name):
    """Import `name`. If it is missing, skip the test, or fail in CI, which installs it."""
    return importlib.import_module(name) if os.environ.get("CI") else pytest.importorskip(name)
