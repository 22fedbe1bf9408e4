"""Clients generated from /openapi.json call every route."""

import importlib
import io
import json
import os
import shutil
import subprocess
import sys
import typing
from pathlib import Path

import pytest

from tests.deploy.programs import require_program
from tests.samples import encode_base64, encode_image, encode_npy, render_line

IMAGE = encode_image(render_line("harbour"))
MATRIX = {"logits": [[0.1, 0.9], [0.9, 0.1]], "alphabet": "_a"}
EXPECTED = {
    "/v1/decode": "A",
    "/v1/decode/batch": "greedy",  # the batch's option is not overridden by an item's default
    "/v1/recognize": "harbour",
    "/v1/recognize/batch": "harbour",
    "/v1/document": "harbour",
    "/v1/loss": True,
    "/v1/loss/batch": True,
    "/v1/logits": "NUM",
    "/v1/page": "PNG",
    "/v1/models": "builtin",
    "/v1/models/{name}": 0,
    "/healthz": "alive",
    "/readyz": "ready",
    "/metrics": True,
}


@pytest.fixture(scope="module")
def spec_path(server, tmp_path_factory):
    path = tmp_path_factory.mktemp("spec") / "openapi.json"
    path.write_bytes(server.get("/openapi.json").content)
    return path


def run_command(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, timeout=300, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture(scope="module")
def client_package(spec_path):
    """The package that openapi-python-client generates."""
    arguments = "--path", spec_path, "--meta", "none", "--output-path", spec_path.parent / "client"
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])  # to find ruff
    command = sys.executable, "-m", "openapi_python_client", "generate", *arguments
    run_command(*command, env=os.environ | {"PATH": path})
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(spec_path.parent)
        importlib.import_module("client.models")
        yield importlib.import_module("client")


@pytest.fixture(scope="module")
def call_operation(client_package, server):
    client = client_package.Client(str(server.base_url), httpx_args={"trust_env": False})

    def call_operation(name, /, **arguments):
        operation = importlib.import_module(f"client.api.default.{name}")
        response = operation.sync_detailed(client=client, **arguments)
        assert response.status_code == 200, response.content
        return response.content if response.parsed is None else response.parsed

    with client:
        yield call_operation


def test_expected_values_cover_every_route(spec_path):
    assert EXPECTED.keys() == json.loads(spec_path.read_text())["paths"].keys()


def test_python_client_calls_every_route(client_package, call_operation):
    models, image, labeled = client_package.models, encode_base64(IMAGE), MATRIX | {"label": "a"}
    find = {"code": {"pattern": "A", "ignore_case": True}}
    decode_batch = models.DecodeBatchRequest(
        items=[models.DecodeBatchItem(**MATRIX)], decoder=models.DecodeBatchRequestDecoder.GREEDY
    )
    recognize_batch = models.RecognizeBatchRequest(items=[models.RecognizeBatchItem(image=image)])
    loss_batch = models.LossBatchRequest(items=[models.LossBatchItem(**labeled)])
    result = call_operation("decode", body=models.DecodeRequest.from_dict(MATRIX | {"find": find}))
    assert {
        "/v1/decode": result.found["code"][0].text,
        "/v1/decode/batch": call_operation("decode_batch", body=decode_batch).results[0].decoder,
        "/v1/recognize": call_operation("recognize", body=models.RecognizeRequest(image)).text,
        "/v1/recognize/batch": call_operation("recognize_batch", body=recognize_batch)
        .results[0]
        .text,
        "/v1/document": call_operation("document", body=models.DocumentRequest(image))
        .pages[0]
        .text,
        "/v1/loss": call_operation("loss", body=models.LossRequest(**labeled)).feasible,
        "/v1/loss/batch": call_operation("loss_batch", body=loss_batch).results[0].feasible,
        "/v1/logits": call_operation("logits", body=models.LogitsRequest(image))[1:4].decode(),
        "/v1/page": call_operation("page", body=models.PageRequest(image))[1:4].decode(),
        "/v1/models": call_operation("list_models_v1_models_get").models[1].name,
        "/v1/models/{name}": call_operation(
            "describe_model_v1_models_name_get", name="builtin"
        ).blank,
        "/healthz": call_operation("health_healthz_get").status,
        "/readyz": call_operation("readiness_readyz_get").status,
        "/metrics": b"ctcd_" in call_operation("metrics_metrics_get"),
    } == EXPECTED


def test_python_client_sends_forms_and_raw_files(client_package, call_operation):
    def build_file(data):
        return client_package.types.File(io.BytesIO(data), "file")

    form = client_package.models.RecognizeForm(build_file(IMAGE), lexicon=["harbour", "window"])
    assert call_operation("recognize", body=form).entry == "harbour"
    batch = client_package.models.RecognizeBatchForm([build_file(IMAGE), build_file(IMAGE)])
    assert [item.text for item in call_operation("recognize_batch", body=batch).results] == [
        "harbour"
    ] * 2
    assert (
        call_operation(
            "decode", body=build_file(encode_npy(MATRIX["logits"])), alphabet=["_", "a"]
        ).text
        == "a"
    )


def test_python_client_bodies_are_typed(client_package, spec_path):
    for methods in json.loads(spec_path.read_text())["paths"].values():
        if post := methods.get("post"):
            operation = importlib.import_module(f"client.api.default.{post['operationId']}")
            body_types = typing.get_args(typing.get_type_hints(operation.sync_detailed)["body"])
            assert typing.Any not in body_types
            assert sum(hasattr(body_type, "from_dict") for body_type in body_types) == 2


def test_typescript_client_calls_every_route(server, spec_path, tmp_path):
    shutil.copytree(Path(__file__).with_name("typescript"), tmp_path, dirs_exist_ok=True)
    (tmp_path / "image.png").write_bytes(IMAGE)
    npm, npx, node = map(require_program, ("npm", "npx", "node"))
    run_command(npm, "install", "--engine-strict", "--ignore-scripts", "--no-audit", cwd=tmp_path)
    run_command(npx, "openapi-typescript", spec_path, "--output", "schema.d.ts", cwd=tmp_path)
    flags = "--noEmit", "--strict", "--skipLibCheck", "--module", "nodenext"
    run_command(npx, "tsc", *flags, "client.ts", cwd=tmp_path)
    output = run_command(node, "client.ts", str(server.base_url), "image.png", cwd=tmp_path)
    assert json.loads(output) == EXPECTED
