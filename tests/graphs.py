"""Toy ONNX recognizers with known output: each letter is a bar of a distinct color."""

from dataclasses import dataclass

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from PIL import Image

LETTER_COLORS = {"a": (200, 30, 30), "b": (30, 30, 200), "c": (40, 220, 120)}
BAR_WIDTH, FRAME_STRIDE = 40, 2


def render_bars(text, height=40):
    """Draw letter i as a bar from x = (2i + 1) * BAR_WIDTH to (2i + 2) * BAR_WIDTH."""
    image = Image.new("RGB", ((2 * len(text) + 1) * BAR_WIDTH, height), "white")
    for index, letter in enumerate(text):
        image.paste(
            LETTER_COLORS[letter],
            ((2 * index + 1) * BAR_WIDTH, 0, (2 * index + 2) * BAR_WIDTH, height),
        )
    return image


@dataclass
class ToyRecognizer:
    """A graph that emits a letter only where two adjacent pixels of the top row have its color.

    The comparison uses normalized values, so any error in preprocessing yields blanks.
    """

    shape: tuple
    layout: str = "NCHW"
    color: str = "rgb"
    mean: object = 0.5
    std: object = 0.5
    output_layout: str = "NTV"
    activation: str = "Identity"
    is_blank_last: bool = False
    unused_class_count: int = 0

    def save(self, path, **metadata):
        """Write the graph, with `metadata` as its custom metadata, and return `path`."""
        swatch = Image.fromarray(np.array([list(LETTER_COLORS.values())], np.uint8))
        colors = np.atleast_3d(swatch.convert("L") if self.color == "gray" else swatch)[0]
        colors = colors[:, ::-1] if self.color == "bgr" else colors
        centroids = (colors / 255 - self.mean) / self.std
        centroids = np.r_[centroids, np.full((self.unused_class_count, centroids.shape[1]), 9)]
        constants = {
            "centroids": np.tile(centroids, 2)[None, None].astype("f4"),
            "gain": np.float32(-1000 * np.mean(self.std) ** 2),
            "blank_logit": np.float32(-5),
            "pads": np.array([0, 0, not self.is_blank_last, 0, 0, self.is_blank_last]),
            "starts": [0, 0],
            "ends": [1, 2**30],
            "axes": [1, 2],
            "steps": [1, FRAME_STRIDE],
            "shifted_starts": [0, 1],
            "last_axis": [3],
        }
        make_node = helper.make_node
        nodes = [
            make_node(
                "Transpose", ["x"], ["nhwc"], perm=[self.layout.index(axis) for axis in "NHWC"]
            ),
            make_node("Slice", ["nhwc", "starts", "ends", "axes", "steps"], ["top_row"]),
            make_node(
                "Slice", ["nhwc", "shifted_starts", "ends", "axes", "steps"], ["shifted_top_row"]
            ),
            make_node("Concat", ["top_row", "shifted_top_row"], ["pairs"], axis=3),
            make_node("Transpose", ["pairs"], ["frames"], perm=[0, 2, 1, 3]),
            make_node("Sub", ["frames", "centroids"], ["difference"]),
            make_node("Mul", ["difference", "difference"], ["squares"]),
            make_node("ReduceSum", ["squares", "last_axis"], ["distance"], keepdims=0),
            make_node("Mul", ["distance", "gain"], ["letter_logits"]),
            make_node("Pad", ["letter_logits", "pads", "blank_logit"], ["logits"]),
            make_node(self.activation, ["logits"], ["scores"]),
            make_node(
                "Transpose",
                ["scores"],
                ["y"],
                perm=["NTV".index(axis) for axis in self.output_layout],
            ),
        ]
        graph = helper.make_graph(
            nodes,
            "bars",
            [helper.make_tensor_value_info("x", TensorProto.FLOAT, self.shape)],
            [helper.make_tensor_value_info("y", TensorProto.FLOAT, [None] * 3)],
            [numpy_helper.from_array(np.asarray(value), name) for name, value in constants.items()],
        )
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
        helper.set_model_props(model, metadata)
        onnx.save(model, path)
        return path


PADDLE_RECOGNIZER = ToyRecognizer(
    ("n", 3, 48, "w"), color="bgr", activation="Softmax", unused_class_count=1
)
PADDLE_YAML = """\
PreProcess:
  transform_ops:
  - DecodeImage: {channel_first: false, img_mode: BGR}
  - MultiLabelEncode: {gtc_encode: NRTRLabelEncode}
  - RecResizeImg: {image_shape: [3, 48, 320]}
PostProcess:
  character_dict: [a, 1, '~']
"""
