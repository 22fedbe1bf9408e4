"""The autograd formula that joins the two operators, for every backend.

It is an `autograd.Function` because `torch.func` rejects a formula that is registered with
`torch.library.register_autograd`. Where nothing traces or transforms the call, the operators'
implementations are called directly, since host overhead dominates on a small batch.
"""

from typing import Any, NoReturn

import torch
from torch import Tensor

from ctc_core.torch.operators import (
    Outputs,
    backward_operator,
    forward_operator,
    run_backward,
    run_forward,
)

_TENSOR_COUNT, _OPTION_COUNT = 4, 5


def apply_loss(scores: Tensor, *arguments: Any) -> Tensor:
    """Call `ctcd::ctc_loss_forward`, and return its loss with the gradient attached."""
    if _needs_dispatcher(scores):
        return _DispatchedLoss.apply(scores, *arguments)[0]
    return _DirectLoss.apply(scores, *arguments)


def _needs_dispatcher(tensor: Tensor) -> bool:
    return bool(
        torch.compiler.is_compiling()
        or torch._C._are_functorch_transforms_active()
        or torch._C._len_torch_dispatch_stack()
        or type(tensor) is not Tensor
        or tensor.is_meta
    )


def _save_context(ctx: Any, inputs: tuple[Any, ...], outputs: Outputs) -> None:
    ctx.save_for_backward(inputs[0], *outputs[1:])
    ctx.options = inputs[_TENSOR_COUNT:]


def _compute_input_gradients(
    ctx: Any, loss_gradient: Tensor | None, *_: None
) -> tuple[Tensor | None, ...]:
    gradient = None
    if loss_gradient is not None:
        arguments = loss_gradient, *ctx.saved_tensors, *ctx.options
        if torch.is_grad_enabled():
            gradient = _Gradient.apply(*arguments)
        elif _needs_dispatcher(loss_gradient):
            gradient = backward_operator(*arguments)
        else:
            gradient = run_backward(*arguments)
    return gradient, *[None] * (_TENSOR_COUNT - 1 + _OPTION_COUNT)


class _DirectLoss(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, *inputs: Any) -> Tensor:
        outputs = run_forward(*inputs)
        _save_context(ctx, inputs, outputs)
        return outputs[0]

    backward = staticmethod(_compute_input_gradients)


class _DispatchedLoss(torch.autograd.Function):
    generate_vmap_rule = True

    @staticmethod
    def forward(*inputs: Any) -> Any:
        return forward_operator(*inputs)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Outputs) -> None:
        ctx.mark_non_differentiable(*output[1:])
        ctx.set_materialize_grads(False)  # or the buffers would get gradients of zeros
        _save_context(ctx, inputs, output)

    backward = staticmethod(_compute_input_gradients)


class _Gradient(torch.autograd.Function):
    """Makes a second derivative an error. Without it, that would silently lack a term."""

    generate_vmap_rule = True

    @staticmethod
    def forward(*inputs: Any) -> Any:
        return backward_operator(*inputs)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        pass

    @staticmethod
    def backward(ctx: Any, *output_gradients: Tensor) -> NoReturn:
        raise NotImplementedError("The second derivative of ctc_loss is not implemented.")
