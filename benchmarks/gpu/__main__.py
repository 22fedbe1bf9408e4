"""Time the loss and batch decoding on a CUDA device, and print Markdown tables."""

import argparse
from importlib import import_module

import torch

from ctc_core.cores import count_usable_cores

_SECTIONS = ("loss", "decoding")

parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu", description=__doc__)
parser.add_argument("sections", nargs="*", help=f"any of {', '.join(_SECTIONS)}")
sections = parser.parse_args().sections or _SECTIONS
print(f"{torch.cuda.get_device_name()}, {count_usable_cores()} cores, PyTorch {torch.__version__}")
for name in sections:
    import_module(f"benchmarks.gpu.{name}").print_report()  # only decoding needs torchaudio
