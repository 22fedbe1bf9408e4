import os
import subprocess
import sys
from dataclasses import replace

import pytest

from app.errors import StartupError
from app.service.service import Service
from app.settings import Settings
from tests.graphs import BAR_WIDTH, PADDLE_RECOGNIZER, PADDLE_YAML, ToyRecognizer, render_bars
from tests.samples import encode_image
from tests.servers import REPOSITORY_ROOT

NORMALIZATION = "mean = 0.5\nstd = 0.5"
# Name: (graph, its [input] table, its [output] table)
FAMILIES = {
    "doctr": (
        ToyRecognizer(
            ("n", 3, 32, 128),
            mean=[0.694, 0.695, 0.693],
            std=[0.299, 0.296, 0.301],
            is_blank_last=True,
        ),
        'color = "rgb"\nresize = "keep_aspect"\n'
        "mean = [0.694, 0.695, 0.693]\nstd = [0.299, 0.296, 0.301]",
        'alphabet = "abc"\nblank = -1',
    ),
    "easyocr": (
        ToyRecognizer((1, 1, 64, "w"), color="gray"),
        f'resize = "keep_aspect"\npad = "edge"\nwidth_multiple = 64\n{NORMALIZATION}',
        'alphabet = ["a", "b", "c"]\nblank = 0',
    ),
    "crnn": (
        ToyRecognizer((4, 1, 32, 100), color="gray", output_layout="TNV", activation="LogSoftmax"),
        f'resize = "stretch"\n{NORMALIZATION}',
        'alphabet = "abc"\nblank = 0',
    ),
    "keras": (
        ToyRecognizer(
            ("n", 200, 50, 1), "NWHC", "gray", 0, 1, activation="Softmax", is_blank_last=True
        ),
        'resize = "stretch"\nmean = 0\nstd = 1',
        'alphabet = "abc"\nblank = -1',
    ),
    "lprnet": (
        ToyRecognizer(
            ("n", 3, 24, 94), color="bgr", std=128 / 255, output_layout="NVT", is_blank_last=True
        ),
        'color = "bgr"\nresize = "stretch"\nmean = 0.5\nstd = 0.50196',
        'alphabet = "abc-"\nblank = -1\nblank_listed = true',
    ),
    "fixed width": (
        ToyRecognizer(("n", "h", 320, 3), "NHWC"),
        f'layout = "NHWC"\nheight = 48\ncolor = "rgb"\nresize = "fit_height"\n{NORMALIZATION}',
        'alphabet = "abc"\nblank = 0',
    ),
}


def load_service(*models, **settings):
    return Service.load(Settings(model=list(map(str, models)), **settings))


def write_model(directory, family, old="", new=""):
    """Write the graph and the manifest of `family`, with `old` replaced by `new` in the latter."""
    graph, input_table, output_table = FAMILIES[family]
    graph.save(directory / "net.onnx")
    text = f"format = 1\n[input]\n{input_table}\n[output]\n{output_table}\n"
    assert old in text
    (directory / "model.toml").write_text(text.replace(old, new))
    return directory


@pytest.mark.parametrize("text", ["a", "caabc"])
@pytest.mark.parametrize("family", FAMILIES)
def test_each_model_family_returns_correct_text_and_token_boxes(tmp_path, family, text):
    image = render_bars(text)
    result = load_service(write_model(tmp_path, family)).recognize(encode_image(image))
    assert (result.text, result.model) == (text, tmp_path.name)
    for index, token in enumerate(result.tokens):
        box = ((2 * index + 1) * BAR_WIDTH, 0, (2 * index + 2) * BAR_WIDTH, 40)
        assert token.box == pytest.approx(box, abs=max(3, image.width / 32))


def test_dynamic_width_graph_needs_no_resize_mode(tmp_path):
    service = load_service(write_model(tmp_path, "easyocr", 'resize = "keep_aspect"\n'))
    assert service.recognize(encode_image(render_bars("caabc"))).text == "caabc"


def test_paddle_directory_and_rapidocr_metadata_need_no_manifest(tmp_path):
    (directory := tmp_path / "paddle").mkdir()
    PADDLE_RECOGNIZER.save(directory / "inference.onnx")
    (directory / "inference.yml").write_text(PADDLE_YAML)
    rapidocr_graph = PADDLE_RECOGNIZER.save(tmp_path / "rapid.onnx", character="x\ny\nz\n")
    service = load_service(directory, rapidocr_graph, f"renamed={directory}/inference.onnx")
    image = encode_image(render_bars("abc"))
    texts = [service.recognize(image, model=name).text for name in (None, "rapid", "renamed")]
    assert texts == ["a1~", "xyz", "a1~"]


def test_paddle_model_without_space_class_loads(tmp_path):
    graph = replace(PADDLE_RECOGNIZER, unused_class_count=0).save(
        tmp_path / "no_space.onnx", character="x\ny\nz"
    )
    service = load_service(graph)
    assert service.registry.default_model.alphabet.tokens == ("", "x", "y", "z")
    assert service.recognize(encode_image(render_bars("cab"))).text == "zxy"


def test_visual_order_is_inferred_from_paddle_dictionary_or_set_by_manifest(tmp_path):
    arabic = PADDLE_RECOGNIZER.save(tmp_path / "arabic.onnx", character="a\nب\nت")
    latin = PADDLE_RECOGNIZER.save(tmp_path / "latin.onnx", character="a\nb\nת")
    (directory := tmp_path / "custom").mkdir()
    write_model(directory, "crnn", "blank = 0", "blank = 0\nvisual_order = true")
    models = load_service(arabic, latin, directory).registry.models.values()
    assert [model.visual_order for model in models] == [True, False, True]


def test_loading_a_model_writes_no_telemetry_files(tmp_path):
    env = {"HOME": str(tmp_path), "PATH": os.environ["PATH"], "ORT_DISABLE_TELEMETRY": "0"}
    program = (
        "from app.inference.onnx_session import OnnxSession; import app.models.hub; "
        "from huggingface_hub import constants; "
        "OnnxSession('app/models/builtin/model.onnx', 'CPUExecutionProvider'); "
        "assert constants.HF_HUB_DISABLE_TELEMETRY"
    )
    subprocess.run([sys.executable, "-c", program], env=env, cwd=REPOSITORY_ROOT, check=True)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    "content", [b"a\n \nc\n", b"a\r\n \r\nc", b"\xef\xbb\xbfa\n \nc\n\n"], ids=["LF", "CRLF", "BOM"]
)
def test_alphabet_file_accepts_any_line_ending_and_bom(tmp_path, content):
    (tmp_path / "abc.txt").write_bytes(content)
    write_model(tmp_path, "crnn", 'alphabet = "abc"', 'alphabet_file = "abc.txt"')
    service = load_service(tmp_path)
    assert service.registry.default_model.alphabet.tokens == ("", "a", " ", "c")
    result = service.recognize(encode_image(render_bars("babcb")), label="a c")
    assert result.text == "a c"
    assert result.label.loss == pytest.approx(-result.log_prob)
    assert result.confidence > 0.5


@pytest.mark.parametrize(
    ("family", "old", "new", "expected_message"),
    [
        pytest.param(
            "crnn", '"abc"', '"ab"', "3 classes, but the graph returns 4", id="short alphabet"
        ),
        pytest.param(
            "lprnet",
            '"abc-"',
            '"ab-"',
            "3 classes, but the graph returns 4",
            id="short alphabet with listed blank",
        ),
        pytest.param("crnn", "[output]", "height = 48\n[output]", "height 48.*has 32", id="height"),
        pytest.param(
            "crnn", "[output]", 'color = "rgb"\n[output]', "channels 3.*has 1", id="channel count"
        ),
        pytest.param(
            "keras",
            "[output]",
            '[output]\nkind = "logits"',
            "is logits, but the graph returns probs",
            id="logits declared for probs",
        ),
        pytest.param(
            "doctr",
            "[output]",
            '[output]\nkind = "probs"',
            "is probs, but the graph returns logits",
            id="probs declared for logits",
        ),
        pytest.param(
            "crnn", "[output]", '[output]\nlayout = "NTV"', r"NTV.*\[50, 4, 4\]", id="output layout"
        ),
        pytest.param("doctr", 'color = "rgb"', "", "input.color", id="missing color"),
        pytest.param(
            "crnn", "std = 0.5", "std = [1, 1, 1]", "do not fit 1 channels", id="std length"
        ),
        pytest.param("crnn", "resize", "resise", "input.resi", id="unknown key"),
        pytest.param(
            "crnn",
            'resize = "stretch"',
            "",
            "input.resize is required .* width of 100 pixels",
            id="missing resize for fixed graph width",
        ),
        pytest.param(
            "easyocr",
            'resize = "keep_aspect"',
            "width = 256",
            "input.resize is required",
            id="missing resize for declared width",
        ),
        pytest.param(
            "crnn", "format = 1", "format = 2", "format 2, expected format 1", id="format version"
        ),
        pytest.param("crnn", "[input]", "[input", "not valid TOML", id="TOML syntax"),
    ],
)
def test_invalid_or_mismatched_manifest_raises_startup_error(
    tmp_path, family, old, new, expected_message
):
    with pytest.raises(StartupError, match=expected_message):
        load_service(write_model(tmp_path, family, old, new))


@pytest.mark.parametrize(
    ("models", "settings", "expected_message"),
    [
        pytest.param(
            ["builtin"],
            {"provider": "CUDAExecutionProvider"},
            "provider=CUDAExecutionProvider is not available",
            id="unavailable provider",
        ),
        pytest.param(["builtin", "builtin"], {}, "Two models", id="duplicate model name"),
        pytest.param(["models/missing.onnx"], {}, "was not found", id="missing model file"),
        pytest.param(
            ["builtin"],
            {"lexicon": ["words=missing.txt"]},
            "missing.txt",
            id="missing lexicon file",
        ),
        pytest.param(
            ["builtin"], {"lexicon": [f"words={os.devnull}"]}, "is empty", id="empty lexicon file"
        ),
        pytest.param(
            ["builtin"], {"lm": ["model.arpa"]}, "NAME=FILE", id="language model without name"
        ),
    ],
)
def test_invalid_settings_raise_startup_error(models, settings, expected_message):
    with pytest.raises(StartupError, match=expected_message):
        load_service(*models, **settings)


def test_overlong_lexicon_entry_raises_startup_error(tmp_path):
    (tmp_path / "words.txt").write_text("a\n" + "b" * 1001)
    with pytest.raises(StartupError, match="lexicon long: An entry or hotword has 1001"):
        load_service("builtin", lexicon=[f"long={tmp_path / 'words.txt'}"])
