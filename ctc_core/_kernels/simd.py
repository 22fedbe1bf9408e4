"""Explicit SIMD vectors for kernels, as Numba intrinsics.

`Float64x8` is the working type. `Float32x16` is used for passes over a whole float32 matrix. The
*native* vector of an array is the one of the two that has the array's element type.

Rows here are short (29 classes, a band of 20 tokens), and LLVM's loop vectorizer leaves short loops
scalar. Explicit vectors do not depend on it, and LLVM maps them to AVX-512, AVX2 or NEON. Offsets
count elements from the start of a C-contiguous array of any shape.
"""

import operator
from collections.abc import Callable, Iterable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from ctc_core.jit import inline_kernel

LANES, FLOAT32_LANES = 8, 16
Float64x8 = Any  # both types exist only in compiled code
Float32x16 = Any

_INT32, _INT64 = ir.IntType(32), ir.IntType(64)
_FLOAT64_X8, _INT64_X8 = ir.VectorType(ir.DoubleType(), LANES), ir.VectorType(_INT64, LANES)


class _VectorType(types.Type):
    def __init__(self, name: str, element: Any, vector: Any) -> None:
        super().__init__(name)
        self.element, self.vector = element, vector


_float64x8 = _VectorType("Float64x8", types.float64, _FLOAT64_X8)
_float32x16 = _VectorType("Float32x16", types.float32, ir.VectorType(ir.FloatType(), FLOAT32_LANES))
register_model(_VectorType)(lambda manager, kind: models.PrimitiveModel(manager, kind, kind.vector))
_any_vector = object()  # `Float32x16` if any argument has that type, else `Float64x8`
_native_vector = object()  # the native vector of the first argument, an array


def _resolve_type(declared_type: Any, argument_types: Any) -> Any:
    if declared_type is _native_vector:
        return _float32x16 if argument_types[0].dtype == types.float32 else _float64x8
    if declared_type is _any_vector:
        return _float32x16 if _float32x16 in argument_types else _float64x8
    return declared_type


def _define_intrinsic(
    return_type: Any, *parameter_types: Any
) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Return a decorator that turns `emit(builder, *values)` into an intrinsic for kernels.

    A scalar is broadcast where `parameter_types` has a vector type, and an array is passed to
    `emit` as its data pointer.
    """

    def define(emit: Callable[..., Any]) -> Callable[..., Any]:
        def generate(context: Any, builder: Any, signature: Any, packed: Any) -> Any:
            argument_types = tuple(signature.args[0])
            target_types = [
                _resolve_type(declared_type, argument_types) for declared_type in parameter_types
            ]
            values = zip(
                cgutils.unpack_tuple(builder, packed[0]), argument_types, target_types, strict=True
            )
            return emit(builder, *(_coerce(context, builder, *value) for value in values))

        def declare(_: Any, *argument_types: Any) -> Any:
            result_type = _resolve_type(return_type, argument_types)
            return result_type(types.StarArgTuple.from_types(argument_types)), generate

        compiled: Callable[..., Any] = intrinsic(declare)
        return compiled

    return define


def _coerce(context: Any, builder: Any, value: Any, source_type: Any, target_type: Any) -> Any:
    if target_type is types.Array:
        return context.make_array(source_type)(context, builder, value).data
    if isinstance(target_type, _VectorType) and source_type != target_type:
        scalar = context.cast(builder, value, source_type, target_type.element)
        return _broadcast(builder, scalar, target_type.vector.count)
    return context.cast(builder, value, source_type, target_type)


def _create_index_vector(values: Iterable[int]) -> Any:
    indices = list(values)
    return ir.VectorType(_INT32, len(indices))(indices)


def _broadcast(builder: Any, value: Any, count: int) -> Any:
    vector = builder.insert_element(ir.VectorType(value.type, count)(None), value, _INT32(0))
    return builder.shuffle_vector(vector, vector, _create_index_vector([0] * count))


def _get_type_suffix(vector: Any) -> str:
    return f"v{vector.count}{vector.element.intrinsic_name}"


def _call_intrinsic(builder: Any, name: str, return_type: Any, *values: Any) -> Any:
    function_type = ir.FunctionType(return_type, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, function_type, name), values)


def _widen(builder: Any, vector: Any) -> Any:
    if vector.type.element == _INT32:
        return builder.sitofp(vector, _FLOAT64_X8)
    return vector if vector.type == _FLOAT64_X8 else builder.fpext(vector, _FLOAT64_X8)


def _narrow(builder: Any, values: Any, data: Any) -> Any:
    vector = ir.VectorType(data.type.pointee, LANES)
    return values if vector == _FLOAT64_X8 else builder.fptrunc(values, vector)


def _get_vector_pointer(
    builder: Any, data: Any, offset: Any, count: int = LANES
) -> tuple[Any, Any]:
    vector = ir.VectorType(data.type.pointee, count)
    return builder.bitcast(builder.gep(data, [offset]), vector.as_pointer()), vector


def _create_prefix_mask(builder: Any, count: Any, lane_count: int) -> Any:
    """Return a mask of the first `count` lanes, comparing indices as wide as the vector's lanes."""
    index_type = ir.VectorType(ir.IntType(64 * LANES // lane_count), lane_count)
    count = builder.trunc(count, index_type.element)
    return builder.icmp_signed(
        "<", index_type(list(range(lane_count))), _broadcast(builder, count, lane_count)
    )


def _emit_masked_load(builder: Any, data: Any, offset: Any, count: Any, fill_value: Any) -> Any:
    address, vector = _get_vector_pointer(builder, data, offset, fill_value.type.count)
    mask = _create_prefix_mask(builder, count, vector.count)
    name = f"llvm.masked.load.{_get_type_suffix(vector)}.p0"
    return _call_intrinsic(builder, name, vector, address, _INT32(4), mask, fill_value)


def _emit_maximum(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


def _emit_minimum(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", a, b), a, b)


def _define_reduction(combine: Callable[[Any, Any, Any], Any]) -> Callable[..., Any]:
    def emit(builder: Any, vector: Any) -> Any:
        while half := vector.type.count // 2:
            halves = (_create_index_vector(range(first, first + half)) for first in (0, half))
            vector = combine(
                builder, *(builder.shuffle_vector(vector, vector, indices) for indices in halves)
            )
        return builder.fpext(builder.extract_element(vector, _INT32(0)), _FLOAT64_X8.element)

    return _define_intrinsic(types.float64, _any_vector)(emit)


def _overload_operator(operation: Any, name: str) -> None:
    def infer_type(a: Any, b: Any) -> Any:
        return a if isinstance(a, _VectorType) and b in (a, types.float64) else None

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        b = _coerce(context, builder, values[1], signature.args[1], signature.args[0])
        return getattr(builder, name)(values[0], b, flags=["contract"])

    type_callable(operation)(lambda _: infer_type)
    lower_builtin(operation, _VectorType, _VectorType)(lower)
    lower_builtin(operation, _VectorType, types.Float)(lower)


_overload_operator(operator.add, "fadd")
_overload_operator(operator.sub, "fsub")
_overload_operator(operator.mul, "fmul")
_overload_operator(operator.truediv, "fdiv")

splat = _define_intrinsic(_float64x8, _float64x8)(lambda _, value: value)
splat_native = _define_intrinsic(_native_vector, types.Array, _native_vector)(
    lambda _, __, value: value
)
# `maximum` and `minimum` return the second operand if either is NaN.
maximum = _define_intrinsic(_any_vector, _any_vector, _any_vector)(_emit_maximum)
minimum = _define_intrinsic(_any_vector, _any_vector, _any_vector)(_emit_minimum)
reduce_max = _define_reduction(_emit_maximum)
reduce_min = _define_reduction(_emit_minimum)
reduce_sum = _define_reduction(ir.IRBuilder.fadd)


@_define_intrinsic(_float64x8, types.Array, types.int64)
def load(builder: Any, data: Any, offset: Any) -> Any:
    address, vector = _get_vector_pointer(builder, data, offset)
    return _widen(builder, builder.load(address, align=4, typ=vector))


@_define_intrinsic(_float64x8, types.Array, types.int64, types.int64)
def load_masked(builder: Any, data: Any, offset: Any, count: Any) -> Any:
    """Load only `count` values, and set the other lanes to zero."""
    zeros = ir.VectorType(data.type.pointee, LANES)(None)
    return _widen(builder, _emit_masked_load(builder, data, offset, count, zeros))


@_define_intrinsic(_native_vector, types.Array, types.int64, _native_vector)
def _load_native_unmasked(builder: Any, data: Any, offset: Any, prototype: Any) -> Any:
    address, vector = _get_vector_pointer(builder, data, offset, prototype.type.count)
    return builder.load(address, align=4, typ=vector)


_load_native_masked = _define_intrinsic(
    _native_vector, types.Array, types.int64, types.int64, _native_vector
)(_emit_masked_load)


@inline_kernel
def load_native(data: Any, offset: int, count: int, fill_value: float) -> Any:
    """Load the native vector of `data`, with `fill_value` in the lanes past the first `count`."""
    if count >= get_lane_count(data):
        return _load_native_unmasked(data, offset, 0.0)
    return _load_native_masked(data, offset, count, fill_value)


@_define_intrinsic(types.int64, types.Array)
def get_lane_count(_: Any, data: Any) -> Any:
    return _INT64(FLOAT32_LANES if data.type.pointee == ir.FloatType() else LANES)


@_define_intrinsic(types.none, types.Array, types.int64, _float32x16)
def store_float32(builder: Any, data: Any, offset: Any, values: Any) -> Any:
    builder.store(values, _get_vector_pointer(builder, data, offset, FLOAT32_LANES)[0], 4)


@_define_intrinsic(types.none, types.Array, types.int64, _float64x8)
def store(builder: Any, data: Any, offset: Any, values: Any) -> Any:
    builder.store(_narrow(builder, values, data), _get_vector_pointer(builder, data, offset)[0], 4)


@_define_intrinsic(_float64x8, types.Array, types.int64, types.Array, types.int64)
def gather(builder: Any, data: Any, offset: Any, columns: Any, column_offset: Any) -> Any:
    """Return the vector whose lane i is `data[offset + columns[column_offset + i]]`."""
    row, result = builder.gep(data, [offset]), ir.VectorType(data.type.pointee, LANES)(None)
    for lane in range(LANES):
        column = builder.load(builder.gep(columns, [builder.add(column_offset, _INT64(lane))]))
        value = builder.load(builder.gep(row, [column]))
        result = builder.insert_element(result, value, _INT32(lane))
    return _widen(builder, result)


@_define_intrinsic(types.none, types.Array, types.int64, types.Array, types.int64, _float64x8)
def scatter_subtract(
    builder: Any, data: Any, offset: Any, columns: Any, column_offset: Any, values: Any
) -> Any:
    """Subtract lane i from `data[offset + columns[column_offset + i]]`. Columns may repeat."""
    row, values = builder.gep(data, [offset]), _narrow(builder, values, data)
    for lane in range(LANES):
        column = builder.load(builder.gep(columns, [builder.add(column_offset, _INT64(lane))]))
        address, amount = builder.gep(row, [column]), builder.extract_element(values, _INT32(lane))
        builder.store(builder.fsub(builder.load(address), amount), address)


@_define_intrinsic(types.float64, _float64x8, types.int64)
def extract_lane(builder: Any, values: Any, index: Any) -> Any:
    return builder.extract_element(values, index)


@_define_intrinsic(_any_vector, _any_vector, types.int64, _any_vector)
def keep_first(builder: Any, values: Any, count: Any, fill_value: Any) -> Any:
    """Keep the first `count` lanes of `values`, and take the others from `fill_value`."""
    return builder.select(
        _create_prefix_mask(builder, count, values.type.count), values, fill_value
    )


@_define_intrinsic(_float64x8, _float64x8, _float64x8, _float64x8, _float64x8)
def select_if_equal(builder: Any, a: Any, b: Any, if_true: Any, if_false: Any) -> Any:
    return builder.select(builder.fcmp_ordered("==", a, b), if_true, if_false)


@_define_intrinsic(_any_vector, _any_vector, _any_vector, _any_vector, _any_vector)
def select_if_at_least(builder: Any, a: Any, b: Any, if_true: Any, if_false: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">=", a, b), if_true, if_false)


@_define_intrinsic(types.int64, types.int64)
def count_bits(builder: Any, bits: Any) -> Any:
    return builder.ctpop(bits)


@_define_intrinsic(types.int64, _any_vector, _any_vector)
def mask_at_least(builder: Any, values: Any, bound: Any) -> Any:
    """Return a bit mask of the lanes in which `values >= bound`."""
    comparison = builder.fcmp_ordered(">=", values, bound)
    return builder.zext(builder.bitcast(comparison, ir.IntType(values.type.count)), _INT64)


@_define_intrinsic(types.int64, types.int64)
def count_trailing_zeros(builder: Any, bits: Any) -> Any:
    return builder.cttz(bits, cgutils.false_bit)


@_define_intrinsic(_float64x8, _float64x8, _float64x8)
def shift_up(builder: Any, previous: Any, values: Any) -> Any:
    """Move lane i - 1 to lane i, and the last lane of `previous` to lane 0."""
    return builder.shuffle_vector(
        previous, values, _create_index_vector(range(LANES - 1, 2 * LANES - 1))
    )


@_define_intrinsic(_float64x8, _float64x8, _float64x8)
def shift_down(builder: Any, values: Any, following: Any) -> Any:
    """Move lane i + 1 to lane i, and lane 0 of `following` to the last lane."""
    return builder.shuffle_vector(values, following, _create_index_vector(range(1, LANES + 1)))


@_define_intrinsic(_any_vector, _any_vector)
def round_to_nearest(builder: Any, values: Any) -> Any:
    return _call_intrinsic(
        builder, f"llvm.rint.{_get_type_suffix(values.type)}", values.type, values
    )


@_define_intrinsic(_float32x16, _float32x16)
def exp2_integer_float32(builder: Any, exponents: Any) -> Any:
    """Return 2^exponents for integral exponents from -126 to 127, and zero for -127."""
    ints = ir.VectorType(_INT32, FLOAT32_LANES)
    biased = builder.add(builder.fptosi(exponents, ints), ints([127] * FLOAT32_LANES))
    return builder.bitcast(builder.shl(biased, ints([23] * FLOAT32_LANES)), exponents.type)


# Adding 2^52 to a small integer leaves that integer in the low bits of the float64.
_TWO_52, _TWO_52_BITS, _ONE_BITS, _BIAS = 2.0**52, 0x433 << 52, 0x3FF << 52, 1023


@_define_intrinsic(_float64x8, _float64x8)
def exp2_integer(builder: Any, exponents: Any) -> Any:
    """Return 2^exponents for integral exponents up to 1023, and zero for -1023 and below."""
    clamped = _emit_maximum(builder, exponents, _FLOAT64_X8([-float(_BIAS)] * LANES))
    bits = builder.bitcast(builder.fadd(clamped, _FLOAT64_X8([_TWO_52 + _BIAS] * LANES)), _INT64_X8)
    return builder.bitcast(builder.shl(bits, _INT64_X8([52] * LANES)), _FLOAT64_X8)


@_define_intrinsic(_float64x8, _float64x8)
def extract_exponent(builder: Any, positive_values: Any) -> Any:
    field = builder.lshr(builder.bitcast(positive_values, _INT64_X8), _INT64_X8([52] * LANES))
    shifted = builder.bitcast(builder.or_(field, _INT64_X8([_TWO_52_BITS] * LANES)), _FLOAT64_X8)
    return builder.fsub(shifted, _FLOAT64_X8([_TWO_52 + _BIAS] * LANES))


@_define_intrinsic(_float64x8, _float64x8)
def extract_mantissa(builder: Any, positive_values: Any) -> Any:
    fraction = builder.and_(
        builder.bitcast(positive_values, _INT64_X8), _INT64_X8([(1 << 52) - 1] * LANES)
    )
    return builder.bitcast(builder.or_(fraction, _INT64_X8([_ONE_BITS] * LANES)), _FLOAT64_X8)


@_define_intrinsic(types.boolean, types.Array)
def is_flag_set(builder: Any, flag: Any) -> Any:
    """Atomically load a byte that another thread writes, so that it is not hoisted from a loop."""
    value = builder.load_atomic(flag, "monotonic", 1, typ=ir.IntType(8))
    return builder.icmp_unsigned("!=", value, value.type(0))
