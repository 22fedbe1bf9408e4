"""Muon (Jordan et al., 2024) for the hidden convolutions, and AdamW for all other parameters."""

from collections import defaultdict
from collections.abc import Iterable

import torch
from torch import Tensor

from training.model import Model

MOMENTUM = 0.95
WEIGHT_DECAY = 0.05
NEWTON_SCHULZ_COEFFICIENTS, NEWTON_SCHULZ_STEPS = (3.4445, -4.775, 2.0315), 5
UPDATE_RMS = 0.2  # That of AdamW, so that both take one learning rate.
LINEAR_RATE_MULTIPLIER = 4  # The classifier and the language model have larger weights.


class Muon(torch.optim.Optimizer):
    """Each parameter group holds kernels of one shape, which are orthogonalized as one batch.

    `torch.optim.Muon` takes one matrix at a time, which leaves a GPU idle, and computes in
    bfloat16, which most CPUs only emulate.
    """

    def __init__(self, kernels: Iterable[Tensor]) -> None:
        kernels_by_shape = defaultdict(list)
        for kernel in kernels:
            kernels_by_shape[kernel.shape].append(kernel)
        super().__init__([{"params": group} for group in kernels_by_shape.values()], {"lr": 0.0})

    @torch.no_grad()
    def step(self) -> None:
        for group in self.param_groups:
            kernels, rate = group["params"], group["lr"]
            gradients = torch.stack([kernel.grad for kernel in kernels])
            state = self.state[kernels[0]]
            momentum = state["momentum"] = gradients.lerp(
                state.get("momentum", gradients), MOMENTUM
            )
            matrices = _orthogonalize(gradients.lerp(momentum, MOMENTUM).flatten(2))
            step_size = rate * UPDATE_RMS * max(matrices.shape[1:]) ** 0.5
            for kernel, update in zip(kernels, matrices.view(gradients.shape), strict=True):
                kernel.mul_(1 - rate * WEIGHT_DECAY).sub_(update, alpha=step_size)


def _orthogonalize(matrices: Tensor) -> Tensor:
    """Move the singular values of `matrices` [N, rows, columns >= rows] close to 1."""
    a, b, c = NEWTON_SCHULZ_COEFFICIENTS
    matrices = matrices / (torch.linalg.matrix_norm(matrices, keepdim=True) + 1e-12)
    for _ in range(NEWTON_SCHULZ_STEPS):
        gram = matrices @ matrices.mT
        matrices = matrices.baddbmm(gram.baddbmm(gram, gram, beta=b, alpha=c), matrices, beta=a)
    return matrices


def create_optimizers(model: Model) -> list[torch.optim.Optimizer]:
    recognizer = model.recognizer
    kernels = [parameter for parameter in recognizer.parameters() if parameter.ndim == 4][1:]
    linear_parameters = [*recognizer.classes.parameters(), *model.language_model.parameters()]
    assigned_ids = set(map(id, kernels + linear_parameters))
    groups = [
        {"params": [p for p in model.parameters() if id(p) not in assigned_ids]},
        {"params": linear_parameters, "rate_multiplier": LINEAR_RATE_MULTIPLIER},
    ]
    return [Muon(kernels), torch.optim.AdamW(groups, betas=(0.9, 0.99), weight_decay=0.01)]


def step_optimizers(optimizers: list[torch.optim.Optimizer], learning_rate: float) -> None:
    for optimizer in optimizers:
        for group in optimizer.param_groups:
            group["lr"] = learning_rate * group.get("rate_multiplier", 1)
        optimizer.step()
