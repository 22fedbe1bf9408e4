"""Tensors in, tensors out: inference backends on ONNX Runtime."""

import os

# ONNX Runtime sends telemetry unless this is set before it is imported.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
