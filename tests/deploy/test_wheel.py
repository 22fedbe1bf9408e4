"""The wheel, built from a copy of the sources and unpacked next to a user's own `app` package."""

import ast
import shutil
import subprocess
import sys
import tomllib
import zipfile
from importlib.metadata import packages_distributions

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.oracles import TWO_FRAME_PROBS
from tests.servers import REPOSITORY_ROOT, start_server

INSTALLED_PACKAGE_NAMES = {"app": "ctcd", "ctc_core": "ctc_core"}
SOURCE_PATHS = [
    path.relative_to(REPOSITORY_ROOT)
    for directory in INSTALLED_PACKAGE_NAMES
    for path in (REPOSITORY_ROOT / directory).rglob("*")
    if path.is_file() and "__pycache__" not in path.parts
]


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    directory = tmp_path_factory.mktemp("source")
    for path in [*SOURCE_PATHS, "pyproject.toml", "README.md", "LICENSE", "NOTICE.md"]:
        (directory / path).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(REPOSITORY_ROOT / path, directory / path)
    build_script = "from setuptools import build_meta; build_meta.build_wheel('dist')"
    subprocess.run(
        [sys.executable, "-c", build_script], cwd=directory, check=True, capture_output=True
    )
    with zipfile.ZipFile(next((directory / "dist").glob("*.whl"))) as archive:
        yield archive


def test_wheel_contains_exactly_the_source_files(wheel):
    names = {name for name in wheel.namelist() if ".dist-info/" not in name}
    assert names == {
        "/".join([INSTALLED_PACKAGE_NAMES[path.parts[0]], *path.parts[1:]]) for path in SOURCE_PATHS
    }


def test_wheel_serves_when_another_app_package_is_installed(wheel, tmp_path):
    wheel.extractall(tmp_path, [name for name in wheel.namelist() if name.startswith("ctcd")])
    (tmp_path / "ctc_core").symlink_to(REPOSITORY_ROOT / "ctc_core")  # reuses the kernel cache
    (tmp_path / "app").mkdir()
    (tmp_path / "app" / "__init__.py").write_text("raise SystemExit('the wrong app')")
    command, env = (sys.executable, "-P", "-m", "ctcd", "serve"), {"PYTHONPATH": str(tmp_path)}
    with start_server("--model", "builtin", "--workers", 2, command=command, env=env) as server:
        assert (
            server.post("/v1/decode", json={"logits": TWO_FRAME_PROBS, "alphabet": "_a"}).json()[
                "text"
            ]
            == "a"
        )
        assert server.get("/static/main.js").status_code == 200


def test_every_imported_package_is_a_declared_dependency():
    project = tomllib.loads((REPOSITORY_ROOT / "pyproject.toml").read_text())["project"]
    extras = [lines for name, lines in project["optional-dependencies"].items() if name != "test"]
    lines = [line for group in (project["dependencies"], *extras) for line in group]
    declared = {canonicalize_name(Requirement(line).name) for line in lines}
    imported = set()
    for path in (path for path in SOURCE_PATHS if path.suffix == ".py"):
        for node in ast.walk(ast.parse((REPOSITORY_ROOT / path).read_bytes())):
            if isinstance(node, ast.Import):
                imported |= {alias.name.partition(".")[0] for alias in node.names}
            elif isinstance(node, ast.ImportFrom) and not node.level:
                imported.add(node.module.partition(".")[0])
    providers = packages_distributions()
    assert not {
        name
        for name in imported - sys.stdlib_module_names - {"ctc_core"}
        if declared.isdisjoint(map(canonicalize_name, providers.get(name, [name])))
    }
