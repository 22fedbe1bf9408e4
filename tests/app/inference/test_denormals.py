import numpy as np
import onnx
from onnx import numpy_helper

from app.inference.denormals import flush_tiny_weights
from app.inference.onnx_session import OnnxSession
from tests.samples import generate_sentences, render_page
from tests.servers import PPOCR_DETECTOR


def count_denormals(model):
    magnitudes = (abs(numpy_helper.to_array(tensor)) for tensor in model.graph.initializer)
    return sum(np.sum((values > 0) & (values < np.finfo(np.float32).tiny)) for values in magnitudes)


def test_detector_loses_its_denormal_weights_and_keeps_its_output():
    model_bytes = flush_tiny_weights(PPOCR_DETECTOR)
    assert count_denormals(onnx.load(PPOCR_DETECTOR)) > 100_000
    assert count_denormals(onnx.load_from_string(model_bytes)) == 0
    page = render_page((256, 96), (5, 5, generate_sentences(3, 3))).convert("RGB")
    tensor = np.asarray(page, np.float32).transpose(2, 0, 1) / 128 - 1
    expected, actual = (
        (session := OnnxSession(PPOCR_DETECTOR, "CPUExecutionProvider", data)).run(
            tensor, session.output_names[0]
        )
        for data in (None, model_bytes)
    )
    assert expected.max() > 0.5
    np.testing.assert_allclose(actual, expected, atol=1e-6)
