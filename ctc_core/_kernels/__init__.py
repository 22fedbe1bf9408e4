"""Kernel infrastructure: JIT compilation, SIMD vectors, arithmetic, frame access and threads."""
