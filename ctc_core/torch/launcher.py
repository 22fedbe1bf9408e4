"""`Launcher`: a Triton kernel, with less Python in each launch.

On a small batch the kernels take less time than the host needs to launch them.
"""

from collections.abc import Hashable, Sequence
from typing import Any

import torch
from torch import Tensor


class Launcher:
    """The kernel's parameters must be its tensors, then its integers, then its constants."""

    def __init__(self, kernel: Any) -> None:
        self._kernel, self._compiled = kernel, dict[Hashable, Any]()

    def launch(
        self,
        grid: tuple[int, int, int],
        warp_count: int,
        tensors: Sequence[Tensor],
        integers: Sequence[int],
        **constants: Hashable,
    ) -> None:
        """Launch on the current stream of the first tensor's device."""
        device, addresses = tensors[0].get_device(), [tensor.data_ptr() for tensor in tensors]
        # All that Triton specializes a kernel on: types, integer widths, ones and multiples of 16.
        key = (
            (device, warp_count, *constants.values()),
            *[tensor.dtype for tensor in tensors],
            *[address % 16 == 0 for address in addresses],
            *[(value == 1, value % 16 == 0, value < 2**31) for value in integers],
        )
        with torch.cuda.device(device):  # a no-op for the interpreter's CPU tensors
            if (compiled := self._compiled.get(key)) is not None:
                compiled[grid](*addresses, *integers, *constants.values())
            else:
                self._compiled[key] = self._kernel[grid](
                    *tensors, *integers, **constants, num_warps=warp_count, enable_fp_fusion=True
                )
