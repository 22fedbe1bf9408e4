"""`OnnxSession`: an ONNX Runtime session that runs on the calling thread.

On a CPU it runs one image at a time, and throughput comes from running lines on several threads.
"""

import re
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime as ort
from numpy.typing import NDArray

from ctc_core import Interrupted

from ..errors import InferenceError, RequestError, StartupError
from ..runtime.logs import logger

type CancelCallbackRegistrar = Callable[[Callable[[], None]], AbstractContextManager[object]]

CUDA_PROVIDER = "CUDAExecutionProvider"
_DTYPES = {"tensor(float)": "f4", "tensor(float16)": "f2", "tensor(double)": "f8"}
# Most shape errors have the generic status FAIL, as failed allocations do. Only the text differs.
_SHAPE_ERROR = re.compile(r"shape|dimension|\bdims?\b|broadcast", re.IGNORECASE)
_RESOURCE_ERROR = re.compile(r"alloc|memory|\b(CUDA|CUDNN|CUBLAS) (failure|error)", re.IGNORECASE)

ort.disable_telemetry_events()  # in case a host program imported ONNX Runtime first


class OnnxSession:
    """A graph with one 4-D float input, loaded from `model_bytes` if provided, or else from `path`.

    `input_shape` has None for each dynamic dimension.
    """

    def __init__(
        self,
        path: Path,
        provider: str,
        model_bytes: bytes | None = None,
        provider_options: Mapping[str, str] | None = None,
    ) -> None:
        if provider not in (providers := ort.get_available_providers()):
            raise StartupError(
                f"provider={provider} is not available; this ONNX Runtime build has "
                f"{', '.join(providers)}."
            )
        if provider == CUDA_PROVIDER:
            ort.preload_dlls()  # finds CUDA and cuDNN in NVIDIA's wheels
        options = ort.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.enable_mem_pattern = False  # it would cache an allocation plan for every width
        options.enable_cpu_mem_arena = False  # it would never release the widest line's memory
        options.log_severity_level = 4  # errors are reported as exceptions
        try:
            self._session = ort.InferenceSession(
                model_bytes or path,
                options,
                [provider],
                [dict(provider_options or {})],
                enable_fallback=0,
            )
        except Exception as error:  # ONNX Runtime's exceptions share no base class
            raise StartupError(f"ONNX Runtime cannot load {path}: {error}") from None
        if self._session.get_providers()[0] != provider:
            raise StartupError(
                f"provider={provider} is installed but failed to initialize; check its libraries."
            )
        self.path, inputs = path, self._session.get_inputs()
        if len(inputs) != 1 or len(inputs[0].shape) != 4 or inputs[0].type not in _DTYPES:
            signature = ", ".join(f"{tensor.type} {tensor.shape}" for tensor in inputs)
            raise StartupError(f"{path} has the inputs {signature}; expected one 4-D float tensor.")
        self._input_name, self._input_dtype = inputs[0].name, _DTYPES[inputs[0].type]
        self.input_shape = [
            size if isinstance(size, int) and size > 0 else None for size in inputs[0].shape
        ]
        self.output_names: list[str] = [tensor.name for tensor in self._session.get_outputs()]
        self.metadata: dict[str, str] = self._session.get_modelmeta().custom_metadata_map

    def run(
        self,
        input_tensor: NDArray[Any],
        output_name: str,
        register_cancel_callback: CancelCallbackRegistrar | None = None,
    ) -> NDArray[Any]:
        """Run the graph on a 3-D `input_tensor`, and return an output with its batch axis.

        The input is repeated to fill a fixed batch size. Raises `Interrupted` on cancellation,
        `RequestError` if the graph rejects the input's shape, and otherwise `InferenceError`.
        """
        batch, batch_size = input_tensor[None], self.input_shape[0]
        if batch_size:
            batch = np.broadcast_to(batch, (batch_size, *input_tensor.shape))
        return self.run_stacked(batch, output_name, register_cancel_callback)

    def run_stacked(
        self,
        batch: NDArray[Any],
        output_name: str,
        register_cancel_callback: CancelCallbackRegistrar | None = None,
    ) -> NDArray[Any]:
        """Like `run`, for inputs that are stacked along a first axis."""
        feed = {self._input_name: np.ascontiguousarray(batch, self._input_dtype)}
        options = ort.RunOptions()

        def terminate_run() -> None:
            options.terminate = True

        with register_cancel_callback(terminate_run) if register_cancel_callback else nullcontext():
            try:
                output: NDArray[Any] = self._session.run([output_name], feed, options)[0]
            except Exception as error:
                if options.terminate:
                    raise Interrupted from None
                raise _translate_run_error(error, list(batch.shape[1:])) from error
        return output


def _translate_run_error(error: Exception, input_shape: list[int]) -> Exception:
    """Return the exception to raise for `error`: a `RequestError` only if the input caused it."""
    message = str(error).rpartition("Status Message:")[2]  # without the node's type and name
    is_shape_error = type(error).__name__ == "InvalidArgument" or _SHAPE_ERROR.search(message)
    if is_shape_error and not _RESOURCE_ERROR.search(message):
        return RequestError(
            f"The model cannot process this image: it rejects the input shape {input_shape}.",
            "invalid_image",
        )
    cause = " ".join(f"{type(error).__name__}: {error}".split())
    logger.error("ONNX Runtime failed with %s", cause)  # it contains no tensor values
    return InferenceError(f"ONNX Runtime failed on an input of shape {input_shape}: {cause}")
