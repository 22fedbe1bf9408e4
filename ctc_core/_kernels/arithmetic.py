"""Probability arithmetic for kernels.

An `ExtendedFloat` is a pair of vectors (m, e) that represents m * 2^e in each lane. The exponent is
a float64, so no product of probabilities underflows, yet an addition costs a few multiplications
where the log domain needs an `exp` and a `log`.
"""

import math

import numpy as np

from ctc_core._kernels import simd
from ctc_core._kernels.simd import Float32x16, Float64x8
from ctc_core.jit import inline_kernel

type ExtendedFloat = tuple[Float64x8, Float64x8]

LN2 = math.log(2)
LOG2E = 1 / LN2
ZERO_EXPONENT = -1e300  # represents zero; finite, so that differences are never NaN


def _fit_exp2_polynomial(degree: int) -> tuple[float, ...]:
    """Return the coefficients of q, where 2^x = 1 + x * q(x) on [-1/2, 1/2].

    This form is exact at x = 0.
    """
    series = np.polynomial.Chebyshev.interpolate(
        lambda x: np.divide(np.expm1(x * LN2), x, out=np.full_like(x, LN2), where=x != 0),
        degree,
        (-0.5, 0.5),
    )
    return tuple(series.convert(kind=np.polynomial.Polynomial).coef.astype(float).tolist())


_EXP2_COEFFICIENTS = _fit_exp2_polynomial(9)  # accurate to 1e-15
_EXP2_COEFFICIENTS_FLOAT32 = _fit_exp2_polynomial(4)  # accurate to 2e-7

# Taylor coefficients of log(1 + e^-d) around d = 0, 1/16, 2/16, ...; accurate to 1e-12.
_SOFTPLUS_STEPS_PER_NAT, _SOFTPLUS_MAX_GAP = 16, 36
_gaps = np.arange(_SOFTPLUS_STEPS_PER_NAT * _SOFTPLUS_MAX_GAP + 1) / _SOFTPLUS_STEPS_PER_NAT
_sigmoid = 1 / (1 + np.exp(_gaps))
_sigmoid_slope = _sigmoid * (1 - _sigmoid)
_SOFTPLUS = np.stack(
    [
        -np.log1p(-_sigmoid),
        -_sigmoid,
        _sigmoid_slope / 2,
        -_sigmoid_slope * (1 - 2 * _sigmoid) / 6,
        _sigmoid_slope * (1 - 6 * _sigmoid_slope) / 24,
        -_sigmoid_slope * (1 - 2 * _sigmoid) * (1 - 12 * _sigmoid_slope) / 120,
    ],
    axis=1,
)


@inline_kernel
def log_add(a: float, b: float) -> float:
    """Return log(e^a + e^b)."""
    larger = a if a > b else b
    gap = abs(a - b)
    if not gap < _SOFTPLUS_MAX_GAP:
        return larger
    step = np.uint32(gap * _SOFTPLUS_STEPS_PER_NAT + 0.5)
    x = gap - step * (1 / _SOFTPLUS_STEPS_PER_NAT)
    square = x * x
    low = _SOFTPLUS[step, 0] + x * _SOFTPLUS[step, 1]
    middle = _SOFTPLUS[step, 2] + x * _SOFTPLUS[step, 3]
    high = _SOFTPLUS[step, 4] + x * _SOFTPLUS[step, 5]
    result: float = larger + low + square * (middle + square * high)
    return result


@inline_kernel
def exp_extended(log_values: Float64x8) -> ExtendedFloat:
    """Return e^log_values as an `ExtendedFloat`."""
    scaled = simd.maximum(log_values * LOG2E, ZERO_EXPONENT)
    exponent = simd.round_to_nearest(scaled)
    x = scaled - exponent
    square, q = x * x, _EXP2_COEFFICIENTS
    odd = (((square * q[9] + q[7]) * square + q[5]) * square + q[3]) * square + q[1]
    even = (((square * q[8] + q[6]) * square + q[4]) * square + q[2]) * square + q[0]
    return (odd * x + even) * x + 1.0, exponent


@inline_kernel
def exp(log_values: Float64x8) -> Float64x8:
    """Return e^log_values, for log_values <= 0."""
    m, e = exp_extended(log_values)
    return m * simd.exp2_integer(e)


@inline_kernel
def exp_float32(log_values: Float32x16) -> Float32x16:
    """Compute `exp` in float32, which is about four times as fast per value."""
    scaled = simd.maximum(log_values * LOG2E, -127.0)
    exponent = simd.round_to_nearest(scaled)
    x, q = scaled - exponent, _EXP2_COEFFICIENTS_FLOAT32
    mantissa = ((((x * q[4] + q[3]) * x + q[2]) * x + q[1]) * x + q[0]) * x + 1.0
    return mantissa * simd.exp2_integer_float32(exponent)


@inline_kernel
def create_extended_zero() -> ExtendedFloat:
    return simd.splat(1.0), simd.splat(ZERO_EXPONENT)


@inline_kernel
def add_extended(a: ExtendedFloat, b: ExtendedFloat, viterbi: bool) -> ExtendedFloat:
    """Return a + b, or max(a, b) if `viterbi` is true."""
    e = simd.maximum(a[1], b[1])
    first, second = a[0] * simd.exp2_integer(a[1] - e), b[0] * simd.exp2_integer(b[1] - e)
    return (simd.maximum(first, second) if viterbi else first + second), e


@inline_kernel
def multiply_extended(a: ExtendedFloat, b: ExtendedFloat) -> ExtendedFloat:
    """Return a * b, with the mantissa normalized to [1, 2)."""
    m = a[0] * b[0]
    return simd.extract_mantissa(m), a[1] + b[1] + simd.extract_exponent(m)


@inline_kernel
def select_extended_if_equal(
    a: Float64x8, b: Float64x8, if_true: ExtendedFloat, if_false: ExtendedFloat
) -> ExtendedFloat:
    mantissa = simd.select_if_equal(a, b, if_true[0], if_false[0])
    return mantissa, simd.select_if_equal(a, b, if_true[1], if_false[1])
