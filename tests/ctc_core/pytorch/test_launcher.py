"""`Launcher`'s direct launches, which Triton's interpreter never takes, on a recording kernel."""

import itertools

import pytest
import torch

from ctc_core.torch import ctc_loss_from_logits
from ctc_core.torch.launcher import Launcher
from tests.ctc_core.pytorch.batches import compute_loss_and_gradient, make_batch


class RecordingKernel:
    """Like a Triton kernel, a launch returns its compiled form: here a new recorder."""

    def __init__(self):
        self.launches, self.compiled = [], []

    def __getitem__(self, grid):
        def launch(*arguments, **keywords):
            self.launches.append((grid, arguments, keywords))
            self.compiled.append(RecordingKernel())
            return self.compiled[-1]

        return launch


def test_second_launch_passes_addresses_to_the_compiled_kernel():
    kernel, tensor = RecordingKernel(), torch.zeros(4)
    launcher = Launcher(kernel)
    for size in 3, 5:
        launcher.launch((size, 1, 1), 4, [tensor], [size], TILE=32)
    (compiled,) = kernel.compiled
    assert compiled.launches == [((5, 1, 1), (tensor.data_ptr(), 5, 32), {})]


@pytest.mark.usefixtures("kernel_device")
def test_cache_separates_all_that_triton_specializes():
    from triton._C.libtriton import native_specialize_impl
    from triton.backends.nvidia.compiler import CUDABackend

    tensors = [
        torch.zeros(32, dtype=t)[i:] for t in (torch.half, torch.float) for i in (0, 1, 2, 8)
    ]
    integers = [0, 1, 2, 8, 16, 17, 32, 2**31 - 1, 2**31, 2**31 + 1, 2**32 + 16]
    kernel, expected = RecordingKernel(), set()
    launcher = Launcher(kernel)
    for pair in itertools.product(tensors, integers):
        launcher.launch((1, 1, 1), 4, pair[:1], pair[1:])
        expected.add(tuple(native_specialize_impl(CUDABackend, v, False, True, True) for v in pair))
        assert len(kernel.compiled) == len(expected)


def test_arguments_are_in_the_order_of_each_signature(kernel_device, monkeypatch):
    checked_names = []

    def check_order(self, grid, warp_count, tensors, integers, **constants):
        assert self._kernel.arg_names[len(tensors) + len(integers) :] == list(constants)
        checked_names.append(self._kernel.fn.__name__)

    monkeypatch.setattr(Launcher, "launch", check_order)
    compute_loss_and_gradient(ctc_loss_from_logits, *make_batch(device=kernel_device))
    assert checked_names == ["summarize_frames", "compute_losses", "compute_gradients"]
