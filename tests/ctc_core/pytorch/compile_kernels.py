"""Compile the kernels that real calls launch, for the architecture in argv, without a GPU."""

import sys
from types import SimpleNamespace

import torch
import triton
from triton.backends.compiler import GPUTarget

from ctc_core.torch import ctc_loss, ctc_loss_from_logits, devices
from tests.ctc_core.pytorch.batches import compute_loss_and_gradient, make_batch


def compile_without_launch(kernel, grid):
    return lambda *arguments, **options: kernel.run(*arguments, grid=grid, warmup=True, **options)


driver = SimpleNamespace(
    get_current_device=lambda: 0,
    get_current_stream=lambda device: 0,
    get_current_target=lambda: GPUTarget("cuda", int(sys.argv[1]), 32),
)
triton.runtime.driver.set_active(driver)
triton.JITFunction.__getitem__ = compile_without_launch
devices.supports_kernels = lambda device: True

compute_loss_and_gradient(ctc_loss, *make_batch(2, 1500, 32, 400, torch.float32))
compute_loss_and_gradient(
    ctc_loss_from_logits, *make_batch(2, 40, 5000, 20, torch.bfloat16), reduction="none"
)
logits, targets, *lengths = make_batch(1, 2500, 8, 2100, torch.float64)
compute_loss_and_gradient(
    ctc_loss_from_logits, logits, targets.flatten(), *lengths, reduction="sum"
)
