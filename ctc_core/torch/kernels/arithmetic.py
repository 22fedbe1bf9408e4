"""Base-2 log-domain arithmetic, in which `exp2` and `log2` are single instructions."""

import math

import triton
import triton.language as tl
from triton.language.extra import libdevice

LOG2_E = tl.constexpr(math.log2(math.e))
LN_2 = tl.constexpr(math.log(2))
INFINITY = tl.constexpr(math.inf)
# A finite stand-in for log 0, so that no difference of two scores is NaN. It can be added to
# itself once for each of 10^8 frames.
LOG_ZERO = tl.constexpr(-1e30)
MIN_POSSIBLE_SCORE = tl.constexpr(-1e29)

_IS_INTERPRETED = tl.constexpr(triton.knobs.runtime.interpret)


@triton.jit
def add_log2(first: tl.tensor, second: tl.tensor) -> tl.tensor:
    """Return log2(2^first + 2^second), for finite arguments."""
    ratio = 1 + tl.exp2(-tl.abs(first - second))
    # The hardware's logarithm has an absolute error under 2^-22. The interpreter lacks it.
    is_hardware: tl.constexpr = ratio.dtype == tl.float32 and not _IS_INTERPRETED
    if is_hardware:  # noqa: SIM108 (only a statement is resolved at compile time)
        logarithm = libdevice.fast_log2f(ratio)
    else:
        logarithm = tl.log2(ratio)
    return tl.maximum(first, second) + logarithm


@triton.jit
def to_log2(score: tl.tensor, maximum: tl.tensor) -> tl.tensor:
    """Convert a natural-log score to base 2, relative to its frame's `maximum` and in its type."""
    return tl.maximum((score.to(maximum.dtype) - maximum) * LOG2_E, LOG_ZERO)
