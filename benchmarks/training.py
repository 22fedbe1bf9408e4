"""The forward and backward pass of a batch's loss against PyTorch's. Both use all cores."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import torch

from benchmarks.timing import Comparison, compare_timings
from ctc_core.cores import count_usable_cores
from ctc_core.torch import ctc_loss

# (items, frames, classes, maximum label length)
_BATCH_SHAPES = {
    "scene words": (128, 32, 37, 12),
    "handwriting": (64, 100, 80, 40),
    "speech, characters": (32, 500, 32, 150),
    "speech, word pieces": (16, 400, 1024, 80),
    "Chinese lines": (32, 80, 6625, 25),
}
_LOSS_FUNCTIONS = {"ctcd": ctc_loss, "PyTorch": torch.nn.functional.ctc_loss}


def measure_batch_loss(_data_directory: Path | None) -> Iterator[Comparison]:
    torch.set_num_threads(count_usable_cores())  # the `loss` section sets it to 1
    for name, shape in _BATCH_SHAPES.items():
        yield _compare_batch_loss(name, *shape)


def _compare_batch_loss(
    name: str, item_count: int, frame_count: int, class_count: int, max_label_length: int
) -> Comparison:
    torch.manual_seed(0)
    log_probs = torch.randn(frame_count, item_count, class_count).log_softmax(2).requires_grad_()
    targets = torch.randint(1, class_count, (item_count, max_label_length))
    input_lengths = torch.full((item_count,), frame_count)
    target_lengths = torch.randint(max_label_length // 2, max_label_length + 1, (item_count,))

    def run_step(
        compute_loss: Callable[..., torch.Tensor], include_softmax: bool
    ) -> list[torch.Tensor]:
        inputs = log_probs.log_softmax(2) if include_softmax else log_probs
        loss = compute_loss(inputs, targets, input_lengths, target_lengths)
        return [loss, *torch.autograd.grad(loss, log_probs)]

    def time_steps(*, include_softmax: bool) -> dict[str, float]:
        steps = {
            library: partial(run_step, compute_loss, include_softmax)
            for library, compute_loss in _LOSS_FUNCTIONS.items()
        }
        return compare_timings(steps, sample_seconds=0.1)

    actual, expected = (run_step(loss, include_softmax=True) for loss in _LOSS_FUNCTIONS.values())
    torch.testing.assert_close(actual, expected)
    times, softmax_times = time_steps(include_softmax=False), time_steps(include_softmax=True)
    note = f"{softmax_times['PyTorch'] / softmax_times['ctcd']:.1f}x with `log_softmax`"
    title = f"{name}, {item_count} x {frame_count} x {class_count:,}"
    return Comparison(title, times["ctcd"], "PyTorch", times["PyTorch"], note)
