"""Quantize the hidden layers to int8, which ONNX Runtime runs about twice as fast."""

import tempfile
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import onnx
import torch
from onnxruntime.quantization import (
    CalibrationDataReader,
    QuantType,
    quantize_dynamic,
    quantize_static,
)
from torch import Tensor, nn

from training.network import Recognizer

# The first layer stays in float, since int8 is no faster on one input channel. So does the
# classifier, since its logits would be too coarse.
HIDDEN_NODE_PREFIXES = ("/stem/", "/context/")
FIRST_LAYER_PREFIX = "/stem/stem.0/"
# With 7-bit weights, AVX2's 16-bit sums cannot saturate, so all CPUs give the same result.
MAX_QUANTIZED_WEIGHT = 64
HESSIAN_DAMPING = 0.01


@torch.no_grad()
def round_kernels(network: Recognizer, calibration_inputs: Sequence[Tensor]) -> None:
    """Round the hidden kernels in place to the grid of `quantize_hidden_layers`.

    This is GPTQ (Frantar et al., 2023): the remaining weights compensate for each rounding error.
    """
    hidden_layers = [module for module in network.modules() if isinstance(module, nn.Conv2d)][1:]
    hessians = {layer: torch.zeros(2 * [layer.weight[0].numel()]) for layer in hidden_layers}

    def accumulate_hessian(layer: nn.Conv2d, inputs: tuple[Tensor]) -> None:
        geometry = layer.kernel_size, layer.dilation, layer.padding, layer.stride
        patches = nn.functional.unfold(*inputs, *geometry).transpose(1, 2).flatten(0, 1)
        hessians[layer] += patches.T @ patches

    hooks = [layer.register_forward_pre_hook(accumulate_hessian) for layer in hidden_layers]
    for images in calibration_inputs:
        network(images)
    for layer, hook in zip(hidden_layers, hooks, strict=True):
        hook.remove()
        _round_with_gptq(layer.weight.view(len(layer.weight), -1), hessians[layer].double())


def _round_with_gptq(weights: Tensor, hessian: Tensor) -> None:
    """Round `weights` [outputs, inputs] in place, given the `hessian` [inputs, inputs]."""
    hessian += HESSIAN_DAMPING * hessian.diag().mean() * torch.eye(len(hessian))
    inverse_cholesky = torch.linalg.cholesky(torch.linalg.inv(hessian), upper=True).float()
    max_magnitudes, max_indices = weights.abs().max(dim=1)
    scales = max_magnitudes.clamp(min=1e-12) / MAX_QUANTIZED_WEIGHT
    for column in range(weights.shape[1]):
        levels = (
            (weights[:, column] / scales).round().clamp(-MAX_QUANTIZED_WEIGHT, MAX_QUANTIZED_WEIGHT)
        )
        # Each kernel's largest weight is preserved, since it determines the scale.
        levels = torch.where(max_indices == column, levels.sign() * MAX_QUANTIZED_WEIGHT, levels)
        error = (weights[:, column] - levels * scales) / inverse_cholesky[column, column]
        weights[:, column:] -= error[:, None] * inverse_cholesky[column, column:]


class CalibrationReader(CalibrationDataReader):
    def __init__(self, calibration_inputs: Sequence[Tensor]) -> None:
        self.inputs = ({"image": images.numpy()} for images in calibration_inputs)

    def get_next(self) -> Any:
        return next(self.inputs, None)


def quantize_hidden_layers(
    model: onnx.ModelProto, calibration_inputs: Sequence[Tensor]
) -> onnx.ModelProto:
    """Quantize statically, with the activation ranges calibrated on `calibration_inputs`."""
    hidden_nodes = [
        node.name
        for node in model.graph.node
        if node.name.startswith(HIDDEN_NODE_PREFIXES)
        and not node.name.startswith(FIRST_LAYER_PREFIX)
    ]
    quantize = partial(
        quantize_static,
        calibration_data_reader=CalibrationReader(calibration_inputs),
        nodes_to_quantize=hidden_nodes,
        activation_type=QuantType.QUInt8,
        weight_type=QuantType.QInt8,
        # Without the moving average, one outlier line would determine the range.
        extra_options={"CalibMovingAverage": True},
    )
    return _run_quantizer(quantize, model)


def quantize_matmuls(model: onnx.ModelProto) -> onnx.ModelProto:
    """Quantize the MatMul nodes dynamically: input scales are computed at inference."""
    return _run_quantizer(partial(quantize_dynamic, op_types_to_quantize=["MatMul"]), model)


def _run_quantizer(quantize: Callable[..., None], model: onnx.ModelProto) -> onnx.ModelProto:
    with tempfile.TemporaryDirectory() as directory:
        file = Path(directory, "model.onnx")
        quantize(model, file, per_channel=True, reduce_range=True)
        return onnx.load(file)
