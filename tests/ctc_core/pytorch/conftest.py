"""The Triton kernels run on the GPU where there is one, and otherwise in Triton's interpreter."""

import os

import pytest

from tests import optional

torch = optional.import_or_skip("torch")
if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"  # read when Triton is imported


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("This test needs a CUDA device.")


@pytest.fixture
def kernel_device(monkeypatch):
    """The device whose tensors go to the Triton kernels."""
    optional.import_or_skip("triton")
    if torch.cuda.is_available():
        return torch.device("cuda")
    monkeypatch.setattr("ctc_core.torch.devices.supports_kernels", lambda device: True)
    return torch.device("cpu")


@pytest.fixture(params=["host", "kernels"])
def device(request):
    if request.param == "host":
        return torch.device("cpu")
    return request.getfixturevalue("kernel_device")
