import json
from typing import NamedTuple

import pytest

from app.cli import main
from tests.graphs import PADDLE_RECOGNIZER


class CommandResult(NamedTuple):
    status: int
    out: str
    err: str

    def json(self):
        return json.loads(self.out)


@pytest.fixture
def ctcd(capsys, monkeypatch, tmp_path):
    """Return a function that runs `ctcd` in this process, in an empty working directory."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CTCD_MODEL", "builtin")
    monkeypatch.delenv("CTCD_API_KEY", raising=False)
    return lambda *arguments: CommandResult(main(list(map(str, arguments))), *capsys.readouterr())


@pytest.fixture(scope="session")
def bar_model_path(tmp_path_factory):
    """Return the path of a model that recognizes `render_bars` images of a, b and c."""
    return PADDLE_RECOGNIZER.save(
        tmp_path_factory.mktemp("model") / "bars.onnx", character="a\nb\nc\n"
    )
