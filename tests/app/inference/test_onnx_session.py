from contextlib import contextmanager
from unittest.mock import Mock

import numpy as np
import pytest
from onnxruntime.capi import onnxruntime_pybind11_state as ort_errors

from app.errors import InferenceError, RequestError
from app.inference.onnx_session import OnnxSession
from app.runtime.context import RequestContext
from ctc_core import Interrupted
from tests.graphs import PADDLE_RECOGNIZER

INPUT = np.zeros((3, 48, 16), np.float32)
NODE_PREFIX = "Non-zero status code returned while running Reshape node. Status Message: "


@pytest.fixture
def session(tmp_path):
    return OnnxSession(PADDLE_RECOGNIZER.save(tmp_path / "model.onnx"), "CPUExecutionProvider")


def test_run_leaves_no_cancel_callback_registered(session):
    context = RequestContext()
    assert session.run(INPUT, "y", context.register_cancel_callback).shape == (1, 8, 5)
    assert context._cancel_callbacks == []


def test_terminated_run_raises_interrupted(session):
    @contextmanager
    def cancel_immediately(callback):
        callback()
        yield

    with pytest.raises(Interrupted):
        session.run(INPUT, "y", cancel_immediately)


@pytest.mark.parametrize(
    "shape", [(3, 32, 16), (3, 48, 15)], ids=["rejected by the input", "rejected by a node"]
)
def test_unsupported_input_shape_raises_request_error(session, shape):
    with pytest.raises(RequestError, match="rejects the input shape") as error_info:
        session.run(np.zeros(shape, np.float32), "y")
    assert error_info.value.code == "invalid_image"


@pytest.mark.parametrize(
    "error",
    [
        pytest.param(MemoryError(), id="MemoryError"),
        pytest.param(ort_errors.RuntimeException(NODE_PREFIX + "std::bad_alloc"), id="bad_alloc"),
        pytest.param(
            ort_errors.Fail(NODE_PREFIX + "(const TensorShape&) Failed to allocate memory"),
            id="allocator failure",
        ),
        pytest.param(ort_errors.EPFail("The device was lost."), id="provider failure"),
    ],
)
def test_failure_unrelated_to_the_input_raises_inference_error(session, error):
    session._session = Mock(run=Mock(side_effect=error))
    with pytest.raises(InferenceError, match=type(error).__name__):
        session.run(INPUT, "y")
