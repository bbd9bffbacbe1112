"""A Numba type that holds one float64 for each point of a block, as an LLVM vector.

Kernels written on it read like scalar code and compile to whatever SIMD the CPU has, with sums
kept in registers. Numba's own vectoriser manages neither for loops this short.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import njit, types
from numba.core.cgutils import get_or_insert_function
from numba.extending import intrinsic, models, overload, register_model

LANES = 16
_VECTOR = ir.VectorType(ir.DoubleType(), LANES)
_INTEGERS = ir.VectorType(ir.IntType(64), LANES)
_ROUNDER = 1.5 * 2.0**52
"""Adding this leaves the nearest integer in the low bits of a float64."""


class _Lanes(types.Type):
    def __init__(self) -> None:
        super().__init__(name="Lanes")


_LANES = _Lanes()


@register_model(_Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _VECTOR)


def _as_vector(context: Any, builder: Any, kind: Any, value: Any) -> Any:
    if kind == _LANES:
        return value
    first = builder.insert_element(
        ir.Constant(_VECTOR, None),
        context.cast(builder, value, kind, types.float64),
        ir.IntType(32)(0),
    )
    return builder.shuffle_vector(
        first, first, ir.Constant(ir.VectorType(ir.IntType(32), LANES), None)
    )


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    index = context.cast(builder, arguments[1], signature.args[1], types.intp)
    return builder.bitcast(builder.gep(data, [index]), _VECTOR.as_pointer())


@intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    """Read the lanes that start at a flat `index` of a contiguous array."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments), align=8)

    return _LANES(array, index), emit


@intrinsic
def store(_: Any, array: Any, index: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = _as_vector(context, builder, signature.args[2], arguments[2])
        builder.store(vector, _address(context, builder, signature, arguments), align=8)
        return context.get_dummy_value()

    return types.void(array, index, value), emit


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Ask for the cache lines of the lanes at `index`, to write them later. It cannot fault."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        byte, word = ir.IntType(8).as_pointer(), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [byte, word, word, word])
        fetch = get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        first = builder.bitcast(_address(context, builder, signature, arguments), byte)
        for line in range(0, 8 * LANES, 64):
            builder.call(fetch, [builder.gep(first, [word(line)]), word(0), word(2), word(1)])
        return context.get_dummy_value()

    return types.void(array, index), emit


@intrinsic
def splat(_: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _as_vector(context, builder, signature.args[0], arguments[0])

    return _LANES(value), emit


@intrinsic
def multiply_add(_: Any, a: Any, b: Any, c: Any) -> Any:
    """Return a * b + c, fused where the CPU can.

    Left to choose what to fuse, LLVM makes a fresh kernel round differently from a cached one.
    """

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = ir.FunctionType(_VECTOR, [_VECTOR] * 3)
        fused = get_or_insert_function(builder.module, kind, f"llvm.fmuladd.v{LANES}f64")
        pairs = zip(signature.args, arguments, strict=True)
        return builder.call(fused, [_as_vector(context, builder, *pair) for pair in pairs])

    return _LANES(a, b, c), emit


def _binary(build: Callable[[Any, Any, Any], Any]) -> Any:
    @intrinsic
    def apply(_: Any, left: Any, right: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            pairs = zip(signature.args, arguments, strict=True)
            return build(builder, *(_as_vector(context, builder, *pair) for pair in pairs))

        return _LANES(left, right), emit

    return apply


def _define(operators: tuple[Any, ...], instruction: str) -> None:
    apply = _binary(lambda builder, a, b: getattr(builder, instruction)(a, b))
    for each in operators:

        @overload(each)
        def _(left: Any, right: Any) -> Any:
            def implementation(left: Any, right: Any) -> Any:
                return apply(left, right)

            return implementation if _LANES in (left, right) else None


_define((operator.add, operator.iadd), "fadd")
_define((operator.sub,), "fsub")
_define((operator.mul, operator.imul), "fmul")
_define((operator.truediv,), "fdiv")
# Both keep a NaN, so that divergence shows.
_at_most = _binary(lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), b, a))
_at_least = _binary(lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), b, a))


def _add_to_exponent(builder: Any, value: Any, rounded: Any) -> Any:
    integer = builder.add(builder.bitcast(rounded, _INTEGERS), _INTEGERS([1023] * LANES))
    return builder.fmul(
        value, builder.bitcast(builder.shl(integer, _INTEGERS([52] * LANES)), _VECTOR)
    )


_times_two_to = _binary(_add_to_exponent)
_EXP = tuple(1 / math.factorial(n) for n in range(13, -1, -1))
_SIN = tuple((-1) ** n / math.factorial(2 * n + 1) for n in range(8, 0, -1))
_COS = tuple((-1) ** n / math.factorial(2 * n) for n in range(8, -1, -1))


@njit(inline="always")
def _polynomial(coefficients: Any, x: Any) -> Any:
    total = splat(0.0)
    for coefficient in coefficients:
        total = multiply_add(total, x, coefficient)
    return total


@njit
def tanh(x: Any) -> Any:
    """tanh to about 3e-16, from exp(2x) = 2^k * exp(r) with |r| <= log(2) / 2."""
    twice = _at_least(_at_most(x + x, 80.0), -80.0)
    rounded = twice * (1 / math.log(2)) + _ROUNDER
    k = rounded - _ROUNDER
    r = twice - k * 0.6931471803691238 - k * 1.9082149292705877e-10
    return 1.0 - 2.0 / (_times_two_to(_polynomial(_EXP, r), rounded) + 1.0)


@njit
def sin_cos(x: Any) -> Any:
    """Sine and cosine, from x = k * pi / 2 + r with |r| <= pi / 4."""
    k = (x * (2 / math.pi) + _ROUNDER) - _ROUNDER
    r = x - k * 1.5707963267341256 - k * 6.077100506506192e-11
    square = r * r
    sine = multiply_add(r * square, _polynomial(_SIN, square), r)
    cosine = _polynomial(_COS, square)
    turns = k - 4.0 * ((k * 0.25 + _ROUNDER) - _ROUNDER)
    along = 1.0 - _at_least(turns, 0.0 - turns)
    across = turns * (1.0 + along)
    return sine * along + cosine * across, cosine * along - sine * across
