"""`ctc_loss`, `ctc_loss_from_logits` and `CTCLoss`."""

import operator
from collections.abc import Sequence

import torch
from torch import Tensor

from ctc_core.torch.arguments import check_shapes
from ctc_core.torch.autograd import apply_loss

type Lengths = Tensor | Sequence[int] | int


def ctc_loss(
    log_probs: Tensor,
    targets: Tensor,
    input_lengths: Lengths,
    target_lengths: Lengths,
    blank: int = 0,
    reduction: str = "mean",
    zero_infinity: bool = False,
) -> Tensor:
    """Compute the CTC loss, as `torch.nn.functional.ctc_loss` does.

    `log_probs` is [T, N, V] or [T, V], on any device. `targets` is padded to [N, S], or
    concatenated. The loss is on the same device: float64 for float64, and otherwise float32.

    The gradient is the true one, -occupancy. PyTorch adds exp(log_probs) to it, which cancels in
    `log_softmax`. An item with NaN in any of its frames has NaN for its loss and gradient. So has
    an item with an invalid length or token on a CUDA device, where raising would synchronize.
    """
    lengths = input_lengths, target_lengths
    return _compute_loss(log_probs, targets, *lengths, blank, reduction, zero_infinity, False)


def ctc_loss_from_logits(
    logits: Tensor,
    targets: Tensor,
    input_lengths: Lengths,
    target_lengths: Lengths,
    blank: int = 0,
    reduction: str = "mean",
    zero_infinity: bool = False,
) -> Tensor:
    """Compute `ctc_loss(logits.log_softmax(-1), ...)` without keeping the log-probabilities.

    The softmax is computed in the precision of the loss. Padding frames get a zero gradient,
    whatever they hold.
    """
    lengths = input_lengths, target_lengths
    return _compute_loss(logits, targets, *lengths, blank, reduction, zero_infinity, True)


class CTCLoss(torch.nn.CTCLoss):
    """`torch.nn.CTCLoss`, computed by `ctc_loss`."""

    def forward(
        self, log_probs: Tensor, targets: Tensor, input_lengths: Lengths, target_lengths: Lengths
    ) -> Tensor:
        options = self.blank, self.reduction, self.zero_infinity
        return ctc_loss(log_probs, targets, input_lengths, target_lengths, *options)


def _compute_loss(
    scores: Tensor,
    targets: Tensor,
    input_lengths: Lengths,
    target_lengths: Lengths,
    blank: int,
    reduction: str,
    zero_infinity: bool,
    from_logits: bool,
) -> Tensor:
    lengths = _to_vector(input_lengths), _to_vector(target_lengths)
    check_shapes(scores, targets, *lengths, blank, reduction, from_logits)
    batch = scores
    if scores.ndim == 2:  # its label may be padded, as each item's is under vmap
        batch, targets = scores.unsqueeze(1), torch.atleast_2d(targets)
    # Inside vmap, requires_grad is false even where an outer transform differentiates.
    needs_gradient = torch.is_grad_enabled() and (
        scores.requires_grad or torch._C._are_functorch_transforms_active()
    )
    options = operator.index(blank), reduction, bool(zero_infinity), from_logits, needs_gradient
    loss = apply_loss(batch, targets, *lengths, *options)
    return loss if scores.ndim == 3 else loss.reshape(())


def _to_vector(lengths: Lengths) -> Tensor:
    tensor = lengths if isinstance(lengths, Tensor) else torch.tensor(lengths, device="cpu")
    return tensor if tensor.ndim == 1 else tensor.reshape(-1)
