"""Time the loss from logits to their gradient, against PyTorch's own kernels and cuDNN."""

import statistics
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional

from benchmarks.timing import compare_timings, print_table
from ctc_core.torch import ctc_loss, ctc_loss_from_logits

type Loss = Callable[[Tensor], Tensor]

# Items, frames, classes, and the longest label.
SHAPES = (
    (128, 32, 37, 12),
    (64, 100, 80, 40),
    (32, 500, 32, 150),
    (16, 400, 1024, 80),
    (32, 80, 6625, 25),
    (256, 80, 18710, 25),
    (64, 1500, 32, 400),
    (64, 750, 5000, 120),
)
_EAGER_VARIANTS, _GRAPH_VARIANT = ("ctc_loss", "from logits"), "in a CUDA graph"
_CTCD_VARIANTS = (*_EAGER_VARIANTS, _GRAPH_VARIANT)


def print_report() -> None:
    results = {shape: _measure_shape(*shape) for shape in SHAPES}
    speeds = {name: list[float]() for name in _EAGER_VARIANTS}
    time_rows, memory_rows, error_rows = [], [], []
    for shape, (seconds, peak_bytes, errors) in results.items():
        name = ", ".join(map(str, shape))
        peer_seconds = min(value for key, value in seconds.items() if key not in _CTCD_VARIANTS)
        for key, values in speeds.items():
            values.append(peer_seconds / seconds[key])
        times = [
            f"{seconds[k] * 1e3:.3f}" if k in seconds else ""
            for k in ("PyTorch", "cuDNN", *_CTCD_VARIANTS)
        ]
        time_rows.append([name, *times, *(f"{values[-1]:.1f}x" for values in speeds.values())])
        memory_rows.append(
            [
                name,
                *(
                    f"{peak_bytes.get(k, 0) / 1e6:.1f}"
                    for k in ("PyTorch", "cuDNN", *_EAGER_VARIANTS)
                ),
            ]
        )
        error_rows.append([name, *(f"{errors[k]:.0e}" for k in ("PyTorch", *_EAGER_VARIANTS))])
    header = "Items, frames, classes, tokens", "PyTorch", "cuDNN", *_CTCD_VARIANTS
    print_table("Time, ms", (*header, "ctc_loss's speed", "from logits"), time_rows)
    for name, values in speeds.items():
        print(f"\n{name}: geometric mean {statistics.geometric_mean(values):.2f}x")
    print_table("Peak memory beyond the logits, MB", header[:-1], memory_rows)
    print_table("Largest error of a gradient value", (*header[:2], *_EAGER_VARIANTS), error_rows)


def _measure_shape(
    item_count: int, frame_count: int, class_count: int, token_count: int
) -> tuple[dict[str, float], dict[str, int], dict[str, float]]:
    """Return each implementation's seconds, peak bytes and error."""
    torch.manual_seed(0)
    logits = torch.randn(frame_count, item_count, class_count, device="cuda", requires_grad=True)
    targets = torch.randint(1, class_count, (item_count, token_count))
    input_lengths = torch.full((item_count,), frame_count)
    target_lengths = torch.randint(token_count // 2, token_count + 1, (item_count,))
    losses = _build_losses(logits, targets, input_lengths, target_lengths)

    steps = {name: partial(_run_step, loss, logits) for name, loss in losses.items()}
    peak_bytes = {name: _measure_peak_bytes(step) for name, step in steps.items()}
    expected = _run_step(losses["PyTorch"], logits.detach().double().requires_grad_())
    weights = (item_count * target_lengths.cuda())[:, None]  # undoes the mean
    errors = {
        name: ((step() - expected) * weights).abs().max().item() for name, step in steps.items()
    }
    assert max(errors[name] for name in _EAGER_VARIANTS) < 1e-2

    labels = targets.cuda(), input_lengths.cuda(), target_lengths.cuda()
    torch.autograd.grad(ctc_loss_from_logits(logits, *labels), logits)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        torch.autograd.grad(ctc_loss_from_logits(logits, *labels), logits)
    steps[_GRAPH_VARIANT] = lambda: (graph.replay(), torch.cuda.synchronize())
    return compare_timings(steps, rounds=9), peak_bytes, errors


def _build_losses(
    logits: Tensor, targets: Tensor, input_lengths: Tensor, target_lengths: Tensor
) -> dict[str, Loss]:
    """Bind each loss to padded device targets and host lengths, or to the form that cuDNN needs."""
    padded = targets.cuda(), input_lengths, target_lengths
    losses: dict[str, Loss] = {
        "PyTorch": lambda scores: functional.ctc_loss(scores.log_softmax(2), *padded),
        "ctc_loss": lambda scores: ctc_loss(scores.log_softmax(2), *padded),
        "from logits": lambda scores: ctc_loss_from_logits(scores, *padded),
    }
    concatenated = targets[torch.arange(targets.shape[1]) < target_lengths[:, None]].int()
    for_cudnn = concatenated, input_lengths.tolist(), target_lengths.tolist()
    if torch._use_cudnn_ctc_loss(logits, *for_cudnn, 0):
        losses["cuDNN"] = lambda scores: functional.ctc_loss(scores.log_softmax(2), *for_cudnn)
    return losses


def _run_step(loss: Loss, logits: Tensor) -> Tensor:
    (gradient,) = torch.autograd.grad(loss(logits), logits)
    torch.cuda.synchronize()
    return gradient


def _measure_peak_bytes(step: Callable[[], object]) -> int:
    torch.cuda.reset_peak_memory_stats()
    allocated_bytes = torch.cuda.memory_allocated()
    step()
    return torch.cuda.max_memory_allocated() - allocated_bytes
