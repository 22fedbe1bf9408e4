"""`InferenceBackend`: a network as a function of tensors."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

from numpy.typing import NDArray

from ..runtime.context import RequestContext
from .onnx_session import OnnxSession

type Tensor = NDArray[Any]


class InferenceBackend(Protocol):
    def run_batch(self, inputs: Sequence[Tensor], context: RequestContext) -> list[Tensor]:
        """Return one output for each input. Neither has a batch axis, and widths may differ.

        An output must depend on its own input alone.
        """


class OnnxBackend(NamedTuple):
    """Runs one input at a time, on the calling thread. `output_axes` put the batch axis first."""

    session: OnnxSession
    output_name: str
    output_axes: Sequence[int] | None = None

    def run_batch(self, inputs: Sequence[Tensor], context: RequestContext) -> list[Tensor]:
        outputs = []
        for tensor in inputs:
            output = self.session.run(tensor, self.output_name, context.register_cancel_callback)
            outputs.append((output.transpose(self.output_axes) if self.output_axes else output)[0])
        return outputs

    def run_stacked(self, inputs: Tensor) -> Tensor:
        """Run inputs that are stacked along a first axis, which the outputs have too."""
        return self.session.run_stacked(inputs, self.output_name).transpose(self.output_axes)
