"""Export trained weights as two model directories: `int8`, which is shipped, and `float`."""

import argparse
import io
import json
import warnings
from pathlib import Path

import onnx
import torch
from onnx import compose
from torch import Tensor, nn

from training.alphabet import ALPHABET, CLASS_COUNT, RESOLVED_LETTERS
from training.assets import load_assets
from training.dataset import Batch, ChunkDataset
from training.model import Model
from training.network import HEIGHT, MARGIN, MIN_WIDTH, STRIDE
from training.quantization import quantize_hidden_layers, quantize_matmuls, round_kernels
from training.validation import generate_validation_batches

CALIBRATION_BATCH_SIZE = 8
_DYNAMIC_AXES = {
    "image": {0: "batch", 3: "width"},
    "raw_logits": {0: "batch", 1: "frames"},
    "logits": {0: "batch", 1: "frames"},
}
MANIFEST = f"""\
format = 1

[input]
layout = "NCHW"
color = "gray"
height = {HEIGHT}
resize = "keep_aspect"
pad = "edge"
margin = {MARGIN}
width_multiple = {STRIDE}
min_width = {MIN_WIDTH}
mean = [0.5]
std = [0.5]
trim = true

[output]
layout = "NTV"
kind = "logits"
blank = 0
glyph_width = 0.55
resolve_scripts = true
alphabet = {json.dumps(ALPHABET + RESOLVED_LETTERS, ensure_ascii=False)}
"""


def export_model(weights_file: Path, calibration_batches: list[Batch], directory: Path) -> None:
    """Write `model.onnx` and `model.toml` to each of `directory / "float"` and `"int8"`.

    In the float graph, each line of a batch gives the same logits as alone. In the int8 graph, the
    language model's scales depend on the whole batch.
    """
    model = Model()
    model.load_state_dict(torch.load(weights_file, map_location="cpu"))
    recognizer, rescorer = model.build_inference_modules()
    image, raw_logits = torch.zeros(1, 1, HEIGHT, 64), torch.zeros(1, 16, CLASS_COUNT)
    rescorer_graph = _trace_module(rescorer, raw_logits, "raw_logits", "logits")
    recognizer_graph = _trace_module(recognizer, image, "image", "raw_logits")
    _write_model_directory(directory / "float", recognizer_graph, rescorer_graph)

    inputs = [batch.get_images()[:CALIBRATION_BATCH_SIZE] for batch in calibration_batches]
    round_kernels(recognizer, inputs)
    recognizer_graph = _trace_module(recognizer, image, "image", "raw_logits")
    _write_model_directory(
        directory / "int8",
        quantize_hidden_layers(recognizer_graph, inputs),
        quantize_matmuls(rescorer_graph),
    )


def _trace_module(
    module: nn.Module, example: Tensor, input_name: str, output_name: str
) -> onnx.ModelProto:
    # Unlike the default exporter, the tracing one records no source paths in the file.
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            module.eval(),
            (example,),
            file := io.BytesIO(),
            input_names=[input_name],
            output_names=[output_name],
            dynamic_axes={name: _DYNAMIC_AXES[name] for name in (input_name, output_name)},
            opset_version=17,
            dynamo=False,
        )
    return onnx.load_from_string(file.getvalue())


def _write_model_directory(
    directory: Path, recognizer: onnx.ModelProto, rescorer: onnx.ModelProto
) -> None:
    prefixed = compose.add_prefix(rescorer, "rescorer/", rename_inputs=False, rename_outputs=False)
    model = compose.merge_models(
        recognizer, prefixed, [("raw_logits", "raw_logits")], name="builtin"
    )
    directory.mkdir(parents=True, exist_ok=True)
    onnx.save(model, directory / "model.onnx")
    (directory / "model.toml").write_text(MANIFEST, encoding="utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m training.export", description=__doc__)
    parser.add_argument("assets", type=Path, help="written by training.prepare")
    parser.add_argument("weights", type=Path, help="the best.pt of a training run")
    parser.add_argument("directory", type=Path)
    arguments = parser.parse_args()
    batches = generate_validation_batches(ChunkDataset(load_assets(arguments.assets)))
    export_model(arguments.weights, batches, arguments.directory)


if __name__ == "__main__":
    main()
