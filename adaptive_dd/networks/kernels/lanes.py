"""A Numba type that holds one number for each point of a block, as an LLVM vector.

Kernels written on it read like scalar code and compile to whatever SIMD the CPU has, with sums
kept in registers. Numba's own vectoriser manages neither for loops this short. Lanes have the
precision of the array that they were loaded from, and a scalar that meets them takes theirs.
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
HALF = LANES // 2
_ROUNDER = 1.5 * 2.0**52
"""Adding this leaves the nearest integer in the low bits of a float64."""

_SINGLE_ROUNDER = 1.5 * 2.0**23


class _Lanes(types.Type):
    def __init__(self, number: Any = types.float64, count: int = LANES) -> None:
        self.number, self.count = number, count
        element = ir.DoubleType() if number == types.float64 else ir.FloatType()
        self.vector = ir.VectorType(element, count)
        super().__init__(name=f"Lanes({number}, {count})")


@register_model(_Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, kind.vector)


def _among(*kinds: Any) -> Any:
    return next((kind for kind in kinds if isinstance(kind, _Lanes)), None)


def _as_vector(context: Any, builder: Any, lanes: Any, kind: Any, value: Any) -> Any:
    if kind == lanes:
        return value
    if isinstance(kind, _Lanes):
        return (builder.fpext if kind.number == types.float32 else builder.fptrunc)(
            value, lanes.vector
        )
    first = builder.insert_element(
        ir.Constant(lanes.vector, None),
        context.cast(builder, value, kind, lanes.number),
        ir.IntType(32)(0),
    )
    return builder.shuffle_vector(
        first, first, ir.Constant(ir.VectorType(ir.IntType(32), lanes.count), None)
    )


def _as_vectors(context: Any, builder: Any, signature: Any, arguments: Any) -> list[Any]:
    pairs = zip(signature.args, arguments, strict=True)
    return [_as_vector(context, builder, signature.return_type, *pair) for pair in pairs]


def _address(context: Any, builder: Any, signature: Any, arguments: Any, lanes: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    index = context.cast(builder, arguments[1], signature.args[1], types.intp)
    return builder.bitcast(builder.gep(data, [index]), lanes.vector.as_pointer())


def _loader(count: int) -> Any:
    @intrinsic
    def read(_: Any, array: Any, index: Any) -> Any:
        lanes = _Lanes(array.dtype, count)

        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return builder.load(_address(context, builder, signature, arguments, lanes), align=4)

        return lanes(array, index), emit

    return read


load, load_half = _loader(LANES), _loader(HALF)
"""Read the lanes, or half as many, that start at a flat index of a contiguous array."""


@intrinsic
def store(_: Any, array: Any, index: Any, value: Any) -> Any:
    lanes = _Lanes(array.dtype, value.count if isinstance(value, _Lanes) else LANES)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = _as_vector(context, builder, lanes, signature.args[2], arguments[2])
        builder.store(vector, _address(context, builder, signature, arguments, lanes), align=4)
        return context.get_dummy_value()

    return types.void(array, index, value), emit


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Ask for the cache lines of the lanes at `index`, to write them later. It cannot fault."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        byte, word = ir.IntType(8).as_pointer(), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [byte, word, word, word])
        fetch = get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        first = builder.bitcast(_address(context, builder, signature, arguments, _Lanes()), byte)
        for line in range(0, 8 * LANES, 64):
            builder.call(fetch, [builder.gep(first, [word(line)]), word(0), word(2), word(1)])
        return context.get_dummy_value()

    return types.void(array, index), emit


@intrinsic
def splat(_: Any, value: Any) -> Any:
    """Return a scalar, or other lanes, as lanes of float64."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _as_vectors(context, builder, signature, arguments)[0]

    return _Lanes()(value), emit


@intrinsic
def multiply_add(_: Any, a: Any, b: Any, c: Any) -> Any:
    """Return a * b + c, fused where the CPU can.

    Left to choose what to fuse, LLVM makes a fresh kernel round differently from a cached one.
    """
    lanes = _among(a, b, c)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = ir.FunctionType(lanes.vector, [lanes.vector] * 3)
        name = f"llvm.fmuladd.v{lanes.count}f{lanes.number.bitwidth}"
        fused = get_or_insert_function(builder.module, kind, name)
        return builder.call(fused, _as_vectors(context, builder, signature, arguments))

    return lanes(a, b, c), emit


def _binary(build: Callable[[Any, Any, Any], Any]) -> Any:
    @intrinsic
    def apply(_: Any, left: Any, right: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return build(builder, *_as_vectors(context, builder, signature, arguments))

        return _among(left, right)(left, right), emit

    return apply


like = _binary(lambda builder, model, value: value)
"""Return a value as lanes with the precision of the first argument."""


def _define(operators: tuple[Any, ...], instruction: str) -> None:
    apply = _binary(lambda builder, a, b: getattr(builder, instruction)(a, b))
    for each in operators:

        @overload(each)
        def _(left: Any, right: Any) -> Any:
            def implementation(left: Any, right: Any) -> Any:
                return apply(left, right)

            return implementation if _among(left, right) else None


_define((operator.add, operator.iadd), "fadd")
_define((operator.sub,), "fsub")
_define((operator.mul, operator.imul), "fmul")
_define((operator.truediv,), "fdiv")
# Both keep a NaN, so that divergence shows.
_at_most = _binary(lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), b, a))
_at_least = _binary(lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), b, a))


def _add_to_exponent(builder: Any, value: Any, rounded: Any) -> Any:
    is_double = isinstance(value.type.element, ir.DoubleType)
    bits, bias, mantissa = (64, 1023, 52) if is_double else (32, 127, 23)
    integers = ir.VectorType(ir.IntType(bits), LANES)
    integer = builder.add(builder.bitcast(rounded, integers), integers([bias] * LANES))
    power = builder.shl(integer, integers([mantissa] * LANES))
    return builder.fmul(value, builder.bitcast(power, value.type))


_times_two_to = _binary(_add_to_exponent)
_EXP = tuple(1 / math.factorial(n) for n in range(13, -1, -1))
_SINGLE_EXP = _EXP[-7:]
_SIN = tuple((-1) ** n / math.factorial(2 * n + 1) for n in range(8, 0, -1))
_COS = tuple((-1) ** n / math.factorial(2 * n) for n in range(8, -1, -1))


@njit(inline="always")
def _polynomial(coefficients: Any, x: Any) -> Any:
    total = like(x, 0.0)
    for coefficient in coefficients:
        total = multiply_add(total, x, coefficient)
    return total


def _double_tanh(x: Any) -> Any:
    twice = _at_least(_at_most(x + x, 80.0), -80.0)
    rounded = twice * (1 / math.log(2)) + _ROUNDER
    k = rounded - _ROUNDER
    r = twice - k * 0.6931471803691238 - k * 1.9082149292705877e-10
    return 1.0 - 2.0 / (_times_two_to(_polynomial(_EXP, r), rounded) + 1.0)


def _single_tanh(x: Any) -> Any:
    twice = _at_least(_at_most(x + x, 40.0), -40.0)
    rounded = multiply_add(twice, 1 / math.log(2), _SINGLE_ROUNDER)
    r = multiply_add(rounded - _SINGLE_ROUNDER, -math.log(2), twice)
    return 1.0 - 2.0 / (_times_two_to(_polynomial(_SINGLE_EXP, r), rounded) + 1.0)


def tanh(x: Any) -> Any:
    """tanh to a few roundings of 1, from exp(2x) = 2^k * exp(r) with |r| <= log(2) / 2."""
    raise NotImplementedError("only a kernel can call this")


@overload(tanh)
def _tanh(x: Any) -> Any:
    return _double_tanh if x.number == types.float64 else _single_tanh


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
