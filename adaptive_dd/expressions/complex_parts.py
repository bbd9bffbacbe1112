"""Split a complex expression into its real and imaginary parts.

Every symbol but `IMAGINARY` is real, so this is plain recursion. SymPy's own `as_real_imag` would
have to prove that, and knows nothing of our nodes.
"""

from collections.abc import Callable
from functools import reduce

import sympy as sp

from adaptive_dd.errors import InputError
from adaptive_dd.expressions.symbols import Jump, Magnitude, Partial, Where, differentiate

IMAGINARY = sp.Symbol("i")
Pair = tuple[sp.Expr, sp.Expr]
_MAX_MULTIPLIED_POWER = 8


def parts(value: sp.Expr) -> Pair:
    """Return the real and the imaginary part."""
    if not value.has(IMAGINARY):
        return value, sp.S.Zero
    if value == IMAGINARY:
        return sp.S.Zero, sp.S.One
    pairs = [parts(argument) for argument in value.args]
    if value.is_Add:
        return sp.Add(*(a for a, _ in pairs)), sp.Add(*(b for _, b in pairs))
    if value.is_Mul:
        return reduce(_times, pairs)
    if value.is_Pow:
        return _power(*pairs)
    a, b = pairs[0]
    if isinstance(value, Partial):
        return differentiate(a, int(value.args[1])), differentiate(b, int(value.args[1]))
    if isinstance(value, Jump):
        return Jump(a), Jump(b)
    if isinstance(value, Where) and b == 0:
        return Where(a, pairs[1][0], pairs[2][0]), Where(a, pairs[1][1], pairs[2][1])
    if all(imaginary == 0 for _, imaginary in pairs):
        return value.func(*(real for real, _ in pairs)), sp.S.Zero
    if value.func not in _FUNCTIONS:
        raise InputError(
            "a complex value stands in a comparison, or in a function that takes only real ones; "
            "use re(...), im(...) or abs(...)"
        )
    return _FUNCTIONS[value.func](a, b)


def modulus(value: sp.Expr) -> sp.Expr:
    a, b = parts(value)
    return Magnitude(a) if b == 0 else sp.sqrt(a**2 + b**2)


def argument(value: sp.Expr) -> sp.Expr:
    return sp.atan2(*reversed(parts(value)))


def conjugate(value: sp.Expr) -> sp.Expr:
    a, b = parts(value)
    return a - IMAGINARY * b


def _times(first: Pair, second: Pair) -> Pair:
    (a, b), (c, d) = first, second
    return a * c - b * d, a * d + b * c


def _inverse(a: sp.Expr, b: sp.Expr) -> Pair:
    return a / (a**2 + b**2), -b / (a**2 + b**2)


def _exp(a: sp.Expr, b: sp.Expr) -> Pair:
    return sp.exp(a) * sp.cos(b), sp.exp(a) * sp.sin(b)


def _log(a: sp.Expr, b: sp.Expr) -> Pair:
    return sp.log(a**2 + b**2) / 2, sp.atan2(b, a)


def _power(base: Pair, exponent: Pair) -> Pair:
    count, imaginary = exponent
    if imaginary == 0 and count.is_Integer and 0 < abs(count) <= _MAX_MULTIPLIED_POWER:
        return reduce(_times, [base if count > 0 else _inverse(*base)] * abs(int(count)))
    return _exp(*_times(exponent, _log(*base)))


def _quotient(above: sp.FunctionClass, below: sp.FunctionClass) -> Callable[..., Pair]:
    return lambda a, b: _times(_FUNCTIONS[above](a, b), _inverse(*_FUNCTIONS[below](a, b)))


_FUNCTIONS: dict[sp.FunctionClass, Callable[..., Pair]] = {
    sp.exp: _exp,
    sp.log: _log,
    sp.sin: lambda a, b: (sp.sin(a) * sp.cosh(b), sp.cos(a) * sp.sinh(b)),
    sp.cos: lambda a, b: (sp.cos(a) * sp.cosh(b), -sp.sin(a) * sp.sinh(b)),
    sp.sinh: lambda a, b: (sp.sinh(a) * sp.cos(b), sp.cosh(a) * sp.sin(b)),
    sp.cosh: lambda a, b: (sp.cosh(a) * sp.cos(b), sp.sinh(a) * sp.sin(b)),
    sp.tan: _quotient(sp.sin, sp.cos),
    sp.tanh: _quotient(sp.sinh, sp.cosh),
}
