"""Seeded inputs for the loss, and its comparison with PyTorch's."""

import torch

from ctc_core.torch import ctc_loss, ctc_loss_from_logits


def make_batch(
    item_count=4, frame_count=12, class_count=6, token_count=4, dtype=torch.float64, device="cpu"
):
    """Return logits on `device`, and padded targets and full lengths on the host."""
    torch.manual_seed(0)
    logits = torch.randn(frame_count, item_count, class_count, dtype=dtype).to(device)
    return (
        logits,
        torch.randint(1, class_count, (item_count, token_count)),
        [frame_count] * item_count,
        [token_count] * item_count,
    )


def apply_to_logits(loss):
    return lambda logits, *arguments, **options: loss(logits.log_softmax(-1), *arguments, **options)


def compute_reference_loss(logits, *arguments, **options):
    """Compute PyTorch's loss on the CPU, in float64."""
    arguments = [torch.as_tensor(value).cpu() for value in arguments]
    log_probs = logits.cpu().double().log_softmax(-1)
    return torch.nn.functional.ctc_loss(log_probs, *arguments, **options).to(logits.device)


LOSSES_OF_LOGITS = {"drop-in": apply_to_logits(ctc_loss), "fused": ctc_loss_from_logits}


def compute_loss_and_gradient(loss, logits, *arguments, **options):
    """Return the loss and its gradient, with a different weight on each item."""
    logits = logits.detach().requires_grad_()
    value = loss(logits, *arguments, **options)
    weights = torch.arange(value.numel()).to(value).view(value.shape) - 1.5
    return value, torch.autograd.grad(value, logits, weights)[0]


def assert_matches_pytorch(*arguments, losses=tuple(LOSSES_OF_LOGITS), **options):
    expected = compute_loss_and_gradient(compute_reference_loss, *arguments, **options)
    for name in losses:
        actual = compute_loss_and_gradient(LOSSES_OF_LOGITS[name], *arguments, **options)
        torch.testing.assert_close(actual, expected, equal_nan=True)
