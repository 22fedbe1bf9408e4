"""`Emissions`: validation and per-frame statistics of an input matrix."""

import copy
import math
import operator
from collections.abc import Sequence
from typing import Any, Literal, NoReturn

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from ctc_core._kernels.frames import (
    CLASSES_PER_BLOCK,
    FRAME_SUMMARY,
    Floats,
    Frames,
    Ints,
    Records,
    write_probabilities,
)
from ctc_core._kernels.simd import FLOAT32_LANES
from ctc_core._kernels.statistics import MAX_SCORE, Statistics, compute_frame_statistics
from ctc_core.errors import LabelError, MatrixError, OptionError
from ctc_core.interrupt import Interrupt, get_current_interrupt
from ctc_core.jit import kernel
from ctc_core.types import NO_DELIMITER, Kind, TokenIds

type Label = Sequence[int] | Ints

_FLOAT32, _FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)
_EMPTY_FLOAT32, _EMPTY_FLOAT64 = np.empty(0, _FLOAT32), np.empty(0, _FLOAT64)
_EMPTY_MATRICES: dict[object, Any] = {
    dtype: np.frombuffer(b"", dtype).reshape(0, 0) for dtype in (_FLOAT32, _FLOAT64)
}


class Emissions:
    """A validated [T, V] matrix of scores for T frames and V classes.

    `kind="auto"` selects probabilities if all rows are non-negative and sum to 1. It rejects any
    other matrix with all values in [0, 1] or with trailing zero rows, and otherwise selects logits.
    Rows are renormalized. Frames from index `length` on are padding, and are dropped.

    A C-contiguous float32 or float64 matrix is not copied, and must not be modified while the
    emissions are in use. Scoring raises `LimitError` if it would visit more than `max_cells`
    lattice cells.
    """

    __slots__ = (
        "_input_shape",
        "best_path_score",
        "blank",
        "delimiter",
        "frames",
        "interrupt",
        "kind",
        "matrix",
        "max_cells",
    )

    kind: Kind

    def __init__(
        self,
        matrix: ArrayLike,
        *,
        kind: Kind | Literal["auto"] = "auto",
        blank: int = 0,
        length: int | None = None,
        interrupt: Interrupt | None = None,
        max_cells: float = math.inf,
        _statistics: Statistics | None = None,  # precomputed for an item of a batch
    ) -> None:
        array = as_array(matrix)
        self.matrix = values = as_matrix(array, length)
        self._input_shape = array.shape
        self.interrupt, self.max_cells = interrupt or get_current_interrupt(), max_cells
        frame_count, class_count = values.shape
        if not -class_count <= blank < class_count:
            raise MatrixError(
                f"The blank is column {blank}, but the matrix has {class_count} columns."
            )
        self.blank, self.delimiter = operator.index(blank) % class_count, NO_DELIMITER
        is_float32 = values.dtype == _FLOAT32
        summary, block_peaks, validation = _statistics or (
            *_allocate_statistics(frame_count, class_count),
            None,
        )
        frame_fields = (
            values if is_float32 else _EMPTY_MATRICES[_FLOAT32],
            _EMPTY_MATRICES[_FLOAT64] if is_float32 else values,
            summary,
            block_peaks,
            self.interrupt.flag,
            class_count,
            self.blank,
        )
        validation = validation or compute_frame_statistics(
            *frame_fields, kind in ("auto", "probs")
        )
        scan_result, (self.best_path_score, unnormalized_row) = validation
        self.kind = self._resolve_kind(kind, *scan_result)
        self.frames = Frames(*frame_fields, self.kind != "probs")
        if kind == "log_probs" and unnormalized_row >= 0:
            raise MatrixError(
                f"kind is 'log_probs', but the exponentials of row {unnormalized_row} do not sum "
                "to 1, so the values are not log-probabilities; use kind 'logits' for "
                "unnormalized scores."
            )

    def __len__(self) -> int:
        return len(self.matrix)

    @property
    def class_count(self) -> int:
        return self.frames.class_count

    def compute_probabilities(self, dtype: DTypeLike = np.float64) -> Floats:
        """Return the normalized [T, V] probabilities. `dtype` is float32 or float64."""
        flat = np.empty(self.matrix.size + FLOAT32_LANES, dtype)
        write_probabilities(self.frames, *split_by_dtype(flat))
        return flat[:-FLOAT32_LANES].reshape(self.matrix.shape)

    def restore_input_shape(self, gradient: Floats) -> Floats:
        """Return the [T, V] `gradient` with the input's batch axis, and zeros for its padding."""
        if padding := self._input_shape[-2] - gradient.shape[-2]:
            gradient = np.pad(gradient, ((0, padding), (0, 0)))
        return gradient.reshape(self._input_shape)

    def with_matrix(self, matrix: Floats) -> "Emissions":
        """Return emissions for `matrix` with the same kind, blank, interrupt and `max_cells`."""
        return Emissions(
            matrix,
            kind=self.kind,
            blank=self.blank,
            interrupt=self.interrupt,
            max_cells=self.max_cells,
        )

    def with_delimiter(self, delimiter: int) -> "Emissions":
        """Return emissions with the same scores and the word delimiter column `delimiter`.

        A label's probability then includes its variants with leading, trailing and repeated
        delimiters. Labels are passed and returned without those redundant delimiters.
        """
        if delimiter == self.delimiter:
            return self
        result = copy.copy(self)
        result.delimiter = delimiter
        return result

    def check_label(self, label: Label) -> Ints:
        """Return `label` as an int32 array of non-blank columns, or raise `LabelError`."""
        TokenIds.check_blank(label, self.blank)
        ids = as_array(label)
        if ids.ndim != 1 or (ids.size and ids.dtype.kind not in "iu"):
            raise LabelError(
                "label must be a 1-D sequence of integer token ids, but has shape "
                f"{list(ids.shape)} and dtype {ids.dtype.name}."
            )
        checked = np.empty(len(ids), np.int32)
        position = _copy_valid_ids(ids.astype(np.int64), self.class_count, self.blank, checked)
        if position >= 0:
            token = ids[position]
            problem = "the blank" if token == self.blank else f"not in 0 to {self.class_count - 1}"
            raise LabelError(f"Token id {token} at position {position} of the label is {problem}.")
        return checked

    def _resolve_kind(
        self,
        kind: Kind | Literal["auto"],
        invalid_row: int,
        unnormalized_row: int,
        in_unit_range: bool,
    ) -> Kind:
        """Return the kind of the matrix, or raise if its values contradict the requested `kind`.

        `invalid_row` is the first row with unusable values, and `unnormalized_row` the first that
        is not a probability distribution; each is -1 if there is none.
        """
        if invalid_row >= 0:
            _raise_invalid_row_error(self.matrix[invalid_row], invalid_row)
        if kind in ("logits", "log_probs"):
            return kind
        if kind not in ("auto", "probs"):
            raise OptionError(
                f"Unknown kind {kind!r:.40}; expected 'auto', 'logits', 'log_probs' or 'probs'."
            )
        if unnormalized_row < 0:
            return "probs"
        row = self.matrix[unnormalized_row]
        if kind == "probs":
            raise MatrixError(
                f"kind is 'probs', but {_describe_unnormalized_row(row, unnormalized_row)}."
            )
        if in_unit_range and self.matrix.any():
            raise MatrixError(
                "kind is ambiguous: all values are in [0, 1], but "
                f"{_describe_unnormalized_row(row, unnormalized_row)}. Normalize the rows, set "
                "length to exclude padding, or set kind to 'logits'."
            )
        if not self.matrix[-1, 0] and not self.matrix[-1].any() and self.matrix.any():
            length = np.flatnonzero(self.matrix.any(axis=1))[-1] + 1
            raise MatrixError(
                f"kind is ambiguous: all rows from index {length} on are zero. Set length to "
                f"{length} if they are padding, or set kind to 'logits'."
            )
        return "logits"


@kernel
def _copy_valid_ids(ids: NDArray[np.int64], class_count: int, blank: int, checked: Ints) -> int:
    """Copy `ids` to `checked`. Return the index of the first blank or out-of-range id, or -1."""
    for position in range(len(ids)):
        if not 0 <= ids[position] < class_count or ids[position] == blank:
            return position
        checked[position] = ids[position]
    return -1


def split_by_dtype(flat: Floats) -> tuple[Floats, Floats]:
    """Return `flat` as the (float32, float64) array pair that kernels take; the other is empty."""
    if flat.dtype == _FLOAT32:
        return flat, _EMPTY_FLOAT64
    if flat.dtype == _FLOAT64:
        return _EMPTY_FLOAT32, flat
    raise OptionError(f"dtype must be float32 or float64, not {flat.dtype}.")


def _allocate_statistics(frame_count: int, class_count: int) -> tuple[Records, Floats]:
    """Return uninitialized arrays for the frame summaries and the block maxima."""
    block_count = -(-class_count // CLASSES_PER_BLOCK)
    return np.empty(frame_count, FRAME_SUMMARY), np.empty((frame_count, block_count))


def create_batch_frames(batch: Floats, blank: int, interrupt: Interrupt) -> Frames:
    """Return unvalidated `Frames` over the N * T rows of an [N, T, V] `batch`.

    The summary has T records, all zero.
    """
    _, frame_count, class_count = batch.shape
    rows = as_matrix(batch.reshape(-1, class_count))
    single, double = (
        rows if rows.dtype == dtype else empty for dtype, empty in _EMPTY_MATRICES.items()
    )
    summary, peaks = _allocate_statistics(frame_count, class_count)
    summary.view(np.uint8).fill(0)
    return Frames(single, double, summary, peaks, interrupt.flag, class_count, blank, True)


def as_array(values: Any) -> NDArray[Any]:
    """Convert `values` to a NumPy array.

    A PyTorch tensor may be on any device, have any precision, and require a gradient.
    """
    if type(values) is np.ndarray:
        return values
    if hasattr(values, "detach"):
        is_low_precision = values.is_floating_point() and values.element_size() < 4
        values = (values.float() if is_low_precision else values).numpy(force=True)
    try:
        return np.asarray(values)
    except ValueError:
        raise MatrixError("All rows of the matrix must have the same length.") from None


def as_matrix(matrix: ArrayLike, length: int | None = None) -> Floats:
    """Return the first `length` rows of a [T, V] or [1, T, V] `matrix` as a 2-D array.

    The result is read-only, aligned and C-contiguous. It is float32 for floating-point input of at
    most 32 bits, and float64 otherwise.
    """
    values = as_array(matrix)
    if values.dtype.kind not in "fiu":
        raise MatrixError(
            f"The matrix must contain real numbers, but has dtype {values.dtype.name}."
        )
    if values.ndim == 3 and len(values) == 1:
        values = values[0]
    if values.ndim != 2 or not values.size:
        raise MatrixError(
            "The matrix must have shape [frames, classes] with at least one of each, not "
            f"{list(values.shape)}."
        )
    if length is not None:
        if not 0 < length <= len(values):
            raise MatrixError(
                f"length is {length}, but must be from 1 to {len(values)}, the number of frames."
            )
        values = values[:length]
    dtype = _FLOAT32 if values.dtype.kind == "f" and values.itemsize <= 4 else _FLOAT64
    values = np.ascontiguousarray(values, dtype)
    # Numba specializes on array flags, so kernels receive only aligned, read-only views.
    values = values.view() if values.flags.aligned else values.copy()
    values.setflags(write=False)
    return values


def _describe_unnormalized_row(row: Floats, index: int) -> str:
    if row.min() < 0:
        return f"row {index} contains the negative value {row.min():.4g}"
    return f"row {index} sums to {row.sum():.4g}, not 1"


def _raise_invalid_row_error(row: Floats, index: int) -> NoReturn:
    if np.isnan(row).any():
        raise MatrixError(
            f"Row {index} of the matrix contains NaN in column {np.isnan(row).argmax()}."
        )
    if row.max() > MAX_SCORE:
        raise MatrixError(
            f"Row {index} of the matrix contains {row.max():g}; the maximum score is {MAX_SCORE:g}."
        )
    raise MatrixError(
        f"Row {index} of the matrix is all -inf; at least one class must have a finite score."
    )
