"""Benchmarks and load tests. Run them with `python -m benchmarks` from the repository root."""

import app.inference  # noqa: F401 (disables the telemetry of ONNX Runtime, which baselines import too)
