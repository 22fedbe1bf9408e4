"""The loss as two `torch.library` operators.

`ctcd::ctc_loss_forward` returns the loss and two flat buffers, of floats and of integers, which
only `ctcd::ctc_loss_backward` of the same backend reads. Their sizes follow from the arguments'
shapes, so tracing needs no values.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, Protocol

import torch
from torch import Tensor

from ctc_core.torch import devices, host_loss
from ctc_core.torch.arguments import LossOptions, check_host_values

type Outputs = tuple[Tensor, Tensor, Tensor]


class Backend(Protocol):
    """A module that computes the loss on some devices. `scores` is [T, N, V]."""

    def allocate_outputs(self, scores: Tensor, targets: Tensor, options: LossOptions) -> Outputs:
        """Return the loss and the two buffers, uninitialized."""

    def compute_loss(
        self,
        scores: Tensor,
        targets: Tensor,
        input_lengths: Tensor,
        target_lengths: Tensor,
        options: LossOptions,
    ) -> Outputs: ...

    def compute_gradient(
        self,
        loss_gradient: Tensor,
        scores: Tensor,
        floats: Tensor,
        integers: Tensor,
        options: LossOptions,
    ) -> Tensor:
        """Return the gradient, with the layout of `torch.empty_like(scores)`."""


def select_backend(device: torch.device) -> Backend:
    if not devices.supports_kernels(device):
        return host_loss
    from ctc_core.torch import cuda_loss  # imports Triton

    return cuda_loss


def run_forward(
    scores: Tensor, targets: Tensor, input_lengths: Tensor, target_lengths: Tensor, *options: Any
) -> Outputs:
    backend, parsed = select_backend(scores.device), LossOptions(*options)
    labels = [targets, input_lengths, target_lengths]
    if backend is host_loss:
        labels = [tensor.cpu() for tensor in labels]
    targets, input_lengths, target_lengths = labels
    check_host_values(scores, targets, input_lengths, target_lengths, parsed.blank)
    return backend.compute_loss(scores, targets, input_lengths, target_lengths, parsed)


def _trace_forward(
    scores: Tensor, targets: Tensor, input_lengths: Tensor, target_lengths: Tensor, *options: Any
) -> Outputs:
    return select_backend(scores.device).allocate_outputs(scores, targets, LossOptions(*options))


def run_backward(
    loss_gradient: Tensor, scores: Tensor, floats: Tensor, integers: Tensor, *options: Any
) -> Tensor:
    backend = select_backend(scores.device)
    return backend.compute_gradient(loss_gradient, scores, floats, integers, LossOptions(*options))


def _trace_backward(loss_gradient: Tensor, scores: Tensor, *_: Any) -> Tensor:
    return torch.empty_like(scores)


def _map_operator(
    operator: Callable[..., Any], info: Any, dimensions: tuple[int | None, ...], *arguments: Any
) -> tuple[Any, Any]:
    """Call `operator` for each index of the mapped dimension. This is its vmap rule."""
    pairs = list(zip(arguments, dimensions, strict=True))
    results = [
        operator(*(value if dim is None else value.select(dim, index) for value, dim in pairs))
        for index in range(info.batch_size)
    ]
    if isinstance(results[0], Tensor):
        return torch.stack(results), 0
    return tuple(map(torch.stack, zip(*results, strict=True))), (0,) * len(results[0])


def _define_operator(
    name: str, tensors: str, returns: str, run: Callable[..., Any], trace: Callable[..., Any]
) -> Any:
    """Register an operator. `torch.library.custom_op` would cost more per call than the kernels."""
    options = "int blank, str reduction, bool zero_infinity, bool from_logits, bool needs_gradient"
    parameters = ", ".join([*(f"Tensor {tensor}" for tensor in tensors.split()), options])
    tags = torch.Tag.pt2_compliant_tag, torch.Tag.needs_exact_strides
    torch.library.define(f"ctcd::{name}", f"({parameters}) -> {returns}", tags=tags)
    torch.library.impl(f"ctcd::{name}", "default", run)
    operator = getattr(torch.ops.ctcd, name).default
    torch.library.register_fake(operator, trace)
    torch.library.register_vmap(operator, partial(_map_operator, operator))
    return operator


forward_operator = _define_operator(
    "ctc_loss_forward",
    "scores targets input_lengths target_lengths",
    "(Tensor, Tensor, Tensor)",
    run_forward,
    _trace_forward,
)
backward_operator = _define_operator(
    "ctc_loss_backward",
    "loss_gradient scores floats integers",
    "Tensor",
    run_backward,
    _trace_backward,
)
