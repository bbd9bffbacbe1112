"""Arithmetic and functions on parsed values, kept real, finite and of bounded size."""

import math
from collections.abc import Callable, Sequence
from functools import reduce
from typing import TypeAlias

import sympy as sp

from adaptive_dd.errors import InputError
from adaptive_dd.expressions.complex_parts import IMAGINARY, argument, conjugate, modulus, parts
from adaptive_dd.expressions.symbols import (
    Delta,
    Jump,
    Positive,
    Where,
    differentiate,
    sign,
    varies,
)

Value: TypeAlias = "sp.Expr | tuple[sp.Expr, ...]"
"""A scalar, or a vector over the spatial coordinates, as `grad` makes."""

MAX_EXPONENT = 1000
_EXACT_INTEGERS = 10**6
_TOO_LARGE = "a number is past the limit of 1.8e308"
COMPLEX = 'a complex value is written with 1i, in a file that declares complex = ["u"]'


def _exponential(power: sp.Expr) -> sp.Expr:
    """SymPy would take a constant out of the argument, as a factor that overflows or underflows."""
    is_far = abs(power.as_coeff_Add()[0]) > 30 and varies(power) and not power.has(IMAGINARY)
    return sp.Float(math.e) ** power if is_far else sp.exp(power)


SMOOTH = {
    name: getattr(sp, name)
    for stem in ("sin", "cos", "tan", "sinh", "cosh", "tanh")
    for name in (stem, f"a{stem}")
} | {"exp": _exponential, "log": sp.log, "erf": sp.erf, "erfc": sp.erfc}


def number(value: float) -> sp.Expr:
    if not math.isfinite(value):
        raise InputError(_TOO_LARGE)
    exact = value == int(value) and abs(value) < _EXACT_INTEGERS
    return sp.Integer(int(value)) if exact else sp.Float(value)


def scalar(value: Value) -> sp.Expr:
    if isinstance(value, tuple):
        if len(value) == 1:
            return value[0]
        raise InputError("a vector stands where a number is needed; use div(...) or dot(a, b)")
    return value


def _vector(value: Value, length: int) -> tuple[sp.Expr, ...]:
    vector = value if isinstance(value, tuple) else (value,)
    if len(vector) != length:
        raise InputError(f"a vector of {length} components, such as grad(u), is needed")
    return vector


def _checked(value: sp.Expr) -> sp.Expr:
    """Fold a constant into one float. Exact arithmetic on `9^9^9` would never end."""
    if value.has(sp.zoo, sp.nan, sp.oo, -sp.oo):
        raise InputError("it divides by zero, or a function is infinite there")
    if value.has(sp.I):
        raise InputError(COMPLEX)
    if value.is_number:
        result = complex(value)
        if result.imag:
            raise InputError(COMPLEX)
        return number(result.real)
    if not math.isfinite(float(value.as_coeff_Mul()[0])):
        raise InputError(_TOO_LARGE)
    for factor in sp.Mul.make_args(value):
        if factor.is_Pow and factor.exp.is_Number and abs(factor.exp) > MAX_EXPONENT:
            raise InputError(f"exponents are limited to {MAX_EXPONENT}")
    return value


def add(values: Sequence[Value]) -> Value:
    if all(isinstance(value, tuple) for value in values):
        return tuple(_checked(sp.Add(*terms)) for terms in zip(*values, strict=True))
    return _checked(sp.Add(*map(scalar, values)))


def multiply(left: Value, right: Value) -> Value:
    if isinstance(left, tuple) and isinstance(right, tuple):
        return dot(left, right)
    if isinstance(left, tuple):
        return tuple(_checked(part * right) for part in left)
    return multiply(right, left) if isinstance(right, tuple) else _checked(left * right)


def dot(left: Value, right: Value) -> sp.Expr:
    first = left if isinstance(left, tuple) else (left,)
    return sp.Add(*(a * b for a, b in zip(first, _vector(right, len(first)), strict=True)))


def power(base: Value, exponent: Value) -> sp.Expr:
    base, exponent = scalar(base), scalar(exponent)
    if base.is_Number and exponent.is_Number:
        try:
            result = float(base) ** float(exponent)
        except OverflowError:
            raise InputError(_TOO_LARGE) from None
        except ZeroDivisionError:
            raise InputError("it divides by zero") from None
        if isinstance(result, complex):
            raise InputError(COMPLEX)
        return number(result)
    if exponent.is_Number and abs(exponent) > MAX_EXPONENT:
        raise InputError(f"exponents are limited to {MAX_EXPONENT}")
    return _checked(base**exponent)


def compare(left: sp.Expr, mark: str, right: sp.Expr) -> sp.Expr:
    """Return 1 where the comparison holds, else 0."""
    if mark in (">", ">="):
        left, right = right, left
    return 1 - Positive(left - right) if "=" in mark else Positive(right - left)


def _smaller(a: sp.Expr, b: sp.Expr) -> sp.Expr:
    return Where(Positive(a - b), b, a)


def _larger(a: sp.Expr, b: sp.Expr) -> sp.Expr:
    return Where(Positive(a - b), a, b)


def _heaviside(level: sp.Expr, at_zero: sp.Expr = sp.S.Half) -> sp.Expr:
    return (1 - at_zero) * Positive(level) + at_zero * (1 - Positive(-level))


_ANY = range(2, 100)
_ONE = range(1, 2)
FUNCTIONS: dict[str, tuple[Callable[..., sp.Expr], range]] = {
    **{name: (function, _ONE) for name, function in SMOOTH.items()},
    **{f"arc{name[1:]}": (function, _ONE) for name, function in SMOOTH.items() if name[0] == "a"},
    **{
        name: (lambda x, of=of: 1 / SMOOTH[of](x), _ONE)
        for name, of in {"sec": "cos", "csc": "sin", "cot": "tan"}.items()
        for name, of in ((name, of), (f"{name}h", f"{of}h"))
    },
    **{
        prefix + name: (lambda x, of=of: SMOOTH[of](1 / x), _ONE)
        for name, of in {"sec": "acos", "csc": "asin", "cot": "atan"}.items()
        for name, of in ((name, of), (f"{name}h", f"{of}h"))
        for prefix in ("a", "arc")
    },
    **dict.fromkeys(("atan2", "arctan2"), (sp.atan2, range(2, 3))),
    **dict.fromkeys(("min", "minimum"), (lambda *values: reduce(_smaller, values), _ANY)),
    **dict.fromkeys(("max", "maximum"), (lambda *values: reduce(_larger, values), _ANY)),
    "ln": (sp.log, _ONE),
    "log10": (lambda x: sp.log(x) / math.log(10), _ONE),
    "sqrt": (lambda x: power(x, sp.S.Half), _ONE),
    **dict.fromkeys(("abs", "Abs"), (modulus, _ONE)),
    **dict.fromkeys(("re", "real"), (lambda z: parts(z)[0], _ONE)),
    **dict.fromkeys(("im", "imag"), (lambda z: parts(z)[1], _ONE)),
    **dict.fromkeys(("conj", "conjugate"), (conjugate, _ONE)),
    **dict.fromkeys(("arg", "angle"), (argument, _ONE)),
    **dict.fromkeys(("delta", "δ", "DiracDelta"), (Delta, _ONE)),
    "jump": (Jump, _ONE),
    "sign": (sign, _ONE),
    **dict.fromkeys(("heaviside", "Heaviside"), (_heaviside, range(1, 3))),
    "where": (Where, range(3, 4)),
}
VECTOR_CALCULUS = ("grad", "div", "laplace", "laplacian", "dot")


def call(name: str, arguments: Sequence[Value], space: Sequence[int]) -> Value:
    """Apply a function, or an operator of vector calculus over the axes in `space`."""
    counts = FUNCTIONS[name][1] if name in FUNCTIONS else range(2, 3) if name == "dot" else _ONE
    if len(arguments) not in counts:
        more = " or more" if len(counts) > 1 else ""
        raise InputError(f"`{name}` takes {counts[0]}{more} argument(s), not {len(arguments)}")
    first = arguments[0]
    if name == "abs" and isinstance(first, tuple):
        return power(sp.Add(*(a**2 + b**2 for a, b in map(parts, first))), sp.S.Half)
    if name in FUNCTIONS:
        return _checked(FUNCTIONS[name][0](*map(scalar, arguments)))
    if name == "dot":
        return dot(*arguments)
    if not space:
        raise InputError(f"`{name}` needs a spatial coordinate")
    if name == "grad":
        return tuple(differentiate(scalar(first), axis) for axis in space)
    flux = first if name == "div" else call("grad", [first], space)
    return sp.Add(*map(differentiate, _vector(flux, len(space)), space))
