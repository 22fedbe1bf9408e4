"""Detect the devices that run the Triton kernels."""

from functools import cache
from importlib.util import find_spec

import torch

_MIN_COMPUTE_CAPABILITY = (8, 0)


@cache
def supports_kernels(device: torch.device) -> bool:
    """Return whether `device` is an NVIDIA GPU that Triton supports, and Triton is installed.

    PyTorch installs Triton on Linux.
    """
    return (
        device.type == "cuda"
        and torch.version.hip is None
        and find_spec("triton") is not None
        and torch.cuda.get_device_capability(device) >= _MIN_COMPUTE_CAPABILITY
    )
