"""Benchmarks for a CUDA device. They need only `ctc_core`, PyTorch and torchaudio."""
