"""Removing the weights that make a network compute with denormal numbers.

Weight decay leaves the unused channels of PP-OCR's detector near 1e-40. Intel processors multiply
such values in microcode, which makes the whole network three times slower.
"""

from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

_MIN_MAGNITUDE = 1e-18  # the product of two such values is still a normal float32


def flush_tiny_weights(path: Path) -> bytes:
    """Return a serialized copy of the ONNX model at `path`, with its tiny weights set to zero."""
    model = onnx.load(path)
    constants = (node.attribute[0].t for node in model.graph.node if node.op_type == "Constant")
    for tensor in (*model.graph.initializer, *constants):
        if tensor.data_type == onnx.TensorProto.FLOAT and tensor.dims:  # a scalar may be an epsilon
            weights = numpy_helper.to_array(tensor)
            if (is_tiny := abs(weights) < _MIN_MAGNITUDE).any():
                tensor.CopyFrom(numpy_helper.from_array(np.where(is_tiny, 0, weights), tensor.name))
    return bytes(model.SerializeToString())
