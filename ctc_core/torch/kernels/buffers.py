"""The layout of the two buffers that the loss's kernels share.

A label of L tokens has L + 1 cells: cell i holds the blank state before token i, and token i's
state. The items' cells are concatenated, and `cell_count` bounds their total.

    floats     losses [N], weighted losses [N], frame maxima [N, T], log-sums [N, T],
               states [8 x cells], history [4 x T x cells]
    integers   count of finished items [1], items [N, 3], sorted tokens [cells], positions [cells]

An item's row of `items` holds its frame count, its label length and its first cell. A frame of its
history has four vectors of L + 1: alpha of the blanks and of the tokens, then beta of both, the
latter in reverse order. `states` holds two frames for each direction of a tiled scan.
"""

import triton
import triton.language as tl


def count_floats(frame_count: int, item_count: int, cell_count: int, has_history: bool) -> int:
    history_size = 4 * frame_count * cell_count if has_history else 0
    return 2 * item_count * (1 + frame_count) + 8 * cell_count + history_size


def count_integers(item_count: int, cell_count: int) -> int:
    return 1 + 3 * item_count + 2 * cell_count


@triton.jit
def locate_statistics(
    floats: tl.tensor, frame_count: tl.tensor, item_count: tl.tensor, item: tl.tensor
) -> tuple[tl.tensor, tl.tensor]:
    """Return pointers to an item's frame maxima and log-sums."""
    maxima = floats + 2 * item_count + item.to(tl.int64) * frame_count
    return maxima, maxima + item_count.to(tl.int64) * frame_count


@triton.jit
def locate_lattice(
    floats: tl.tensor,
    frame_count: tl.tensor,
    item_count: tl.tensor,
    cell_count: tl.tensor,
    first_cell: tl.tensor,
) -> tuple[tl.tensor, tl.tensor]:
    """Return pointers to an item's states and history."""
    states = floats + 2 * item_count.to(tl.int64) * (1 + frame_count)
    offset = 4 * first_cell.to(tl.int64)
    return states + 2 * offset, states + 8 * cell_count.to(tl.int64) + offset * frame_count


@triton.jit
def locate_item(integers: tl.tensor, item: tl.tensor) -> tl.tensor:
    return integers + 1 + 3 * item


@triton.jit
def locate_sorted_label(
    integers: tl.tensor, item_count: tl.tensor, cell_count: tl.tensor, first_cell: tl.tensor
) -> tuple[tl.tensor, tl.tensor]:
    """Return pointers to an item's tokens in ascending order, and to their positions."""
    tokens = locate_item(integers, item_count) + first_cell
    return tokens, tokens + cell_count
