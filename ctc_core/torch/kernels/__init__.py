"""Triton kernels. `TRITON_INTERPRET=1`, set before the import, runs them on CPU tensors."""
