"""Dynamic int8 quantization of a graph's most expensive layers, for the fast pass.

Weights get one scale per output channel, and activations one per run, so no calibration is needed.
"""

from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from llvmlite.binding import get_host_cpu_features
from numpy.typing import NDArray
from onnx import NodeProto, helper, numpy_helper

_CONTRIB_DOMAIN = "com.microsoft"
_MIN_CONV_CHANNELS = 96
_MATMUL_COLUMN_THRESHOLD = 1000  # only the classifier has more output columns
_POINTWISE_ATTRIBUTES = {"group": 1, "strides": 1, "pads": 0}


def has_vnni_support() -> bool:
    """Return whether the CPU has VNNI. Without it, int8 is barely faster and sums can saturate."""
    features = get_host_cpu_features()
    return bool(features.get("avx512vnni") or features.get("avxvnni"))


def quantize_model(path: Path) -> bytes:
    """Return a serialized, quantized copy of the ONNX model at `path`."""
    model = onnx.load(path)
    graph, rewriter = model.graph, _GraphRewriter(model.graph)
    nodes = [new_node for node in graph.node for new_node in rewriter.rewrite_node(node)]
    used_names = {name for node in nodes for name in node.input}
    initializers = [
        tensor
        for tensor in (*graph.initializer, *rewriter.new_initializers)
        if tensor.name in used_names
    ]
    inputs = [value for value in graph.input if value.name in used_names]
    opsets = {opset.domain: opset.version for opset in model.opset_import} | {_CONTRIB_DOMAIN: 1}
    quantized_model = helper.make_model(
        helper.make_graph(nodes, graph.name, inputs, graph.output, initializers),
        opset_imports=[helper.make_opsetid(*opset) for opset in opsets.items()],
        ir_version=model.ir_version,
    )
    return bytes(quantized_model.SerializeToString())


class _GraphRewriter:
    def __init__(self, graph: onnx.GraphProto) -> None:
        self.new_initializers: list[onnx.TensorProto] = []
        self._fused_outputs: set[str] = set()
        self._constants = {tensor.name: tensor for tensor in graph.initializer}
        self._consumers: dict[str, list[NodeProto]] = defaultdict(list)
        for node in graph.node:
            if node.op_type == "Constant":
                self._constants[node.output[0]] = node.attribute[0].t
            for name in node.input:
                self._consumers[name].append(node)

    def rewrite_node(self, node: NodeProto) -> list[NodeProto]:
        """Return the nodes that replace `node`. Call it in topological order."""
        if node.output[0] in self._fused_outputs:
            return []
        if node.op_type not in ("Conv", "MatMul") or node.input[1] not in self._constants:
            return [node]
        weights = numpy_helper.to_array(self._constants[node.input[1]])
        is_large_matrix = weights.ndim == 2 and weights.shape[1] > _MATMUL_COLUMN_THRESHOLD
        if node.op_type == "MatMul" and is_large_matrix:
            bias, output = self._fuse_bias(node, [weights.shape[1]])
            return [self._build_matmul(node.input[0], weights, bias, output)]
        if node.op_type == "Conv" and _is_large_pointwise_conv(node, weights.shape):
            bias, output = self._fuse_bias(node, [1, len(weights), 1, 1])
            nhwc_input, nhwc_output = f"{output}/in", f"{output}/out"
            return [  # ONNX Runtime eliminates the transposes between two such layers
                helper.make_node("Transpose", node.input[:1], [nhwc_input], perm=[0, 2, 3, 1]),
                self._build_matmul(nhwc_input, weights[:, :, 0, 0].T, bias, nhwc_output),
                helper.make_node("Transpose", [nhwc_output], [output], perm=[0, 3, 1, 2]),
            ]
        return [node]

    def _fuse_bias(self, node: NodeProto, bias_shape: list[int]) -> tuple[list[str], str]:
        """Return the layer's bias input (zero or one names) and the name of its final output.

        Paddle exports the bias as a separate Add node, which costs another pass over the tensor.
        """
        chain = [node]
        while len(node.input) == 2 and len(consumers := self._consumers[chain[-1].output[0]]) == 1:
            chain.append(consumer := consumers[0])
            bias = self._constants.get(consumer.input[-1])
            if consumer.op_type == "Add" and bias and list(bias.dims) == bias_shape:
                self._fused_outputs.update(fused_node.output[0] for fused_node in chain[1:])
                output, values = consumer.output[0], numpy_helper.to_array(bias).ravel()
                return [self._add_initializer(f"{output}/bias", values)], output
            if consumer.op_type != "Identity":
                break
        return node.input[2:], node.output[0]

    def _build_matmul(
        self, input_name: str, weights: NDArray[Any], bias: list[str], output: str
    ) -> NodeProto:
        """Build a DynamicQuantizeMatMul node for float `weights` of shape [inputs, outputs]."""
        scales = np.maximum(abs(weights).max(axis=0), 1e-20) / 127
        inputs = [
            input_name,
            self._add_initializer(f"{output}/weights", np.round(weights / scales).astype(np.int8)),
            self._add_initializer(f"{output}/scales", scales.astype(np.float32)),
            self._add_initializer(f"{output}/zeros", np.zeros(len(scales), np.int8)),
            *bias,
        ]
        return helper.make_node("DynamicQuantizeMatMul", inputs, [output], domain=_CONTRIB_DOMAIN)

    def _add_initializer(self, name: str, values: NDArray[Any]) -> str:
        self.new_initializers.append(numpy_helper.from_array(values, name))
        return name


def _is_large_pointwise_conv(node: NodeProto, weight_shape: tuple[int, ...]) -> bool:
    """Return whether `node` is a 1x1 convolution with many input and output channels.

    The two counts must be within a factor of 2, which excludes squeeze-and-excitation layers.
    """
    has_pointwise_attributes = all(
        np.all(np.equal(helper.get_attribute_value(attribute), expected))
        for attribute in node.attribute
        if (expected := _POINTWISE_ATTRIBUTES.get(attribute.name)) is not None
    )
    return (
        has_pointwise_attributes
        and weight_shape[2:] == (1, 1)
        and max(_MIN_CONV_CHANNELS, max(weight_shape) / 2) <= min(weight_shape[:2])
    )
