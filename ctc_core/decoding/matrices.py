"""`Matrices`: the items of a batch, as one padded array or as a list, on the host or on a GPU."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ctc_core.emissions import as_array
from ctc_core.errors import MatrixError


def is_on_gpu(value: Any) -> bool:
    """Return whether `value` is a CUDA tensor of floats. This does not import PyTorch."""
    return bool(getattr(value, "is_cuda", False) and value.is_floating_point())


class Matrices:
    """`values` is an [N, T, V] array or a list of [T, V] arrays. On a GPU, they stay tensors."""

    def __init__(self, batch: Any, *, time_major: bool = False) -> None:
        self.values: Any
        if isinstance(batch, list | tuple) and batch and not time_major:
            self.is_on_gpu = all(
                is_on_gpu(m) and _have_same_dtype_and_device(m, batch[0]) for m in batch
            )
            arrays = batch if self.is_on_gpu else map(as_array, batch)
            self.values = [m[0] if m.ndim == 3 and len(m) == 1 else m for m in arrays]
            for index, matrix in enumerate(self.values):
                self._check_item(index, matrix)
            self.frame_counts = list(map(len, self.values))
        else:
            self.is_on_gpu = is_on_gpu(batch)
            array = batch if self.is_on_gpu else as_array(batch)
            if array.ndim != 3 or 0 in array.shape or not self._has_real_dtype(array):
                raise MatrixError(
                    "A padded batch must be real numbers of shape [items, frames, classes], "
                    f"not {array.dtype} of shape {list(array.shape)}."
                )
            self.values = array.swapaxes(0, 1) if time_major else array
            self.frame_counts = [self.values.shape[1]] * len(self.values)
        self.max_frame_count = max(1, *self.frame_counts)
        self.class_count: int = self.values[0].shape[1]

    def __len__(self) -> int:
        return len(self.frame_counts)

    def select_items(self, indices: Sequence[int]) -> Any:
        """Return the items at `indices` in the form of `values`: a view if they are consecutive."""
        if isinstance(self.values, list):
            return [self.values[index] for index in indices]
        consecutive = range(indices[0], indices[-1] + 1)
        if list(indices) == list(consecutive):
            return self.values[consecutive.start : consecutive.stop]
        return self.values[list(indices)]

    def copy_to_host(self, indices: Sequence[int]) -> "Matrices":
        selected = self.select_items(indices)
        is_list = isinstance(selected, list)
        return Matrices(list(map(as_array, selected)) if is_list else as_array(selected))

    def pad_items(self, items: slice) -> NDArray[Any]:
        """Return a slice of the items of a host batch as one zero-padded [N, T, V] array."""
        selected = self.values[items]
        if isinstance(selected, np.ndarray):
            return selected
        shape = len(selected), max(1, *map(len, selected)), self.class_count
        fits_float32 = all(m.dtype.kind == "f" and m.itemsize <= 4 for m in selected)
        padded = np.zeros(shape, np.float32 if fits_float32 else np.float64)
        for target, matrix in zip(padded, selected, strict=True):
            target[: len(matrix)] = matrix
        return padded

    def _has_real_dtype(self, array: Any) -> bool:
        return self.is_on_gpu or array.dtype.kind in "fiu"

    def _check_item(self, index: int, matrix: Any) -> None:
        if matrix.ndim != 2 or not matrix.shape[1] or not self._has_real_dtype(matrix):
            raise MatrixError(
                f"Item {index} of the batch must be real numbers of shape [frames, classes], "
                f"not {matrix.dtype} of shape {list(matrix.shape)}."
            )
        if matrix.shape[1] != self.values[0].shape[1]:
            raise MatrixError(
                f"Item {index} of the batch has {matrix.shape[1]} classes, "
                f"but item 0 has {self.values[0].shape[1]}."
            )


def _have_same_dtype_and_device(tensor: Any, other: Any) -> bool:
    return bool(tensor.dtype == other.dtype and tensor.device == other.device)
