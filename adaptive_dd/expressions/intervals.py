"""Interval arithmetic: bounds on an expression over whole boxes, which no narrow feature escapes.

Rounding is not directed outward, since the bounds serve to find features and not to prove them.
"""

from collections.abc import Callable, Mapping
from functools import reduce
from itertools import product
from typing import Any, TypeAlias

import numpy as np
import sympy as sp

from adaptive_dd.arrays import Array
from adaptive_dd.expressions.form import CALLS
from adaptive_dd.expressions.lookups import Lookup
from adaptive_dd.expressions.symbols import Positive, Where

Interval: TypeAlias = tuple[Any, Any]
"""Lower and upper bounds: arrays of one shape, or numbers."""

_ANYTHING = (-np.inf, np.inf)
_MONOTONE = {
    **dict.fromkeys("exp sinh tanh atan asinh erf erfc Positive".split(), _ANYTHING),
    **dict.fromkeys("asin acos atanh".split(), (-1.0, 1.0)),
    **dict.fromkeys(("log", "ExponentialIntegral"), (0.0, np.inf)),
    "acosh": (1.0, np.inf),
}
"""Functions that only rise or only fall, with the range on which they are defined."""


def _hull(*values: Any) -> Interval:
    return reduce(np.fmin, values), reduce(np.fmax, values)


def _times(a: Interval, b: Interval) -> Interval:
    return _hull(*(x * y for x in a for y in b))


def _magnitude(a: Interval) -> Interval:
    return np.maximum(np.maximum(a[0], -a[1]), 0.0), np.maximum(-a[0], a[1])


def _power(a: Interval, exponent: float) -> Interval:
    if exponent % 2 != 1:
        a = _magnitude(a) if exponent % 2 == 0 else (np.maximum(a[0], 0.0), np.maximum(a[1], 0.0))
    low, high = _hull(*(np.power(end, exponent) for end in a))
    has_pole = (exponent < 0) & (a[0] < 0) & (a[1] >= 0)
    return np.where(has_pole, -np.inf, low), np.where(has_pole, np.inf, high)


def _passes(a: Interval, angle: float, period: float) -> Array:
    return np.floor((a[1] - angle) / period) >= np.ceil((a[0] - angle) / period)


def _wave(call: Callable[[Any], Any], a: Interval, crest: float) -> Interval:
    low, high = _hull(call(a[0]), call(a[1]))
    has_trough, has_crest = (_passes(a, angle, 2 * np.pi) for angle in (crest + np.pi, crest))
    return np.where(has_trough, -1.0, low), np.where(has_crest, 1.0, high)


def _unless(is_unknown: Array, a: Interval, instead: Interval) -> Interval:
    return np.where(is_unknown, instead[0], a[0]), np.where(is_unknown, instead[1], a[1])


def _looked_up(node: Lookup, arguments: list[Interval]) -> Interval:
    """Take the corners' values, and the rows of a table of one argument that lie between them."""
    low, high = _hull(*(node.values(*corner) for corner in product(*arguments)))
    if node.supplied.rows is None or len(arguments) > 1 or any(node.orders):
        return low, high
    points, values = node.supplied.rows
    first, last = np.searchsorted(
        points[:, 0], np.broadcast_arrays(*map(np.atleast_1d, arguments[0]))
    )
    rows = np.flatnonzero(last > first)
    spans, padded = np.column_stack([first[rows], last[rows]]).ravel(), np.r_[values, 0.0]
    for bounds, extreme in ((low, np.minimum), (high, np.maximum)) if len(rows) else ():
        bounds[rows] = extreme(bounds[rows], extreme.reduceat(padded, spans)[::2])
    return low, high


class Enclosures(dict[sp.Expr, Interval]):
    """The bounds of any expression, from those given for its symbols or for other nodes in it."""

    def __missing__(self, node: sp.Expr) -> Interval:
        with np.errstate(all="ignore"):
            self[node] = (float(node),) * 2 if node.is_Atom else self._of(node)
        return self[node]

    def _of(self, node: sp.Expr) -> Interval:
        name, arguments = type(node).__name__, [self[argument] for argument in node.args]
        a, call = arguments[0], CALLS.get(name, np.positive)
        if node.is_Add:
            return sum(each[0] for each in arguments), sum(each[1] for each in arguments)
        if node.is_Mul:
            return reduce(_times, arguments)
        if node.is_Pow and node.exp.is_Number:
            return _power(a, float(node.exp))
        if node.is_Pow:
            low, high = _times(_hull(*np.log(np.maximum(a, 0.0))), arguments[1])
            return np.exp(low), np.exp(high)
        if name in _MONOTONE:
            return _hull(*(call(np.clip(end, *_MONOTONE[name])) for end in a))
        if name in ("Abs", "Magnitude", "cosh"):
            return _hull(*map(call, _magnitude(a)))
        if name in ("sin", "cos"):
            return _wave(call, a, np.pi / 2 * (name == "sin"))
        if name in ("tan", "cot"):
            return _unless(
                _passes(a, np.pi / 2 * (name == "tan"), np.pi), _hull(*map(call, a)), _ANYTHING
            )
        if name == "atan2":
            is_cut = (a[0] < 0) & (a[1] >= 0) & (arguments[1][0] < 0)
            return _unless(
                is_cut, _hull(*(call(*at) for at in product(*arguments))), (-np.pi, np.pi)
            )
        if isinstance(node, Lookup):
            return _looked_up(node, arguments)
        return self._chosen(node, *arguments) if isinstance(node, Where) else _ANYTHING

    def _chosen(self, node: Where, test: Interval, then: Interval, otherwise: Interval) -> Interval:
        """A minimum or a maximum is written as a choice, and has closer bounds than others."""
        switch, first, second = node.args
        for sign, pick in (
            ((1, np.maximum), (-1, np.minimum)) if isinstance(switch, Positive) else ()
        ):
            if switch.args[0] == sign * (first - second):
                return pick(then[0], otherwise[0]), pick(then[1], otherwise[1])
        is_true, is_false = (test[0] > 0) | (test[1] < 0), (test[0] == 0) & (test[1] == 0)
        return _unless(is_true, _unless(is_false, _hull(*then, *otherwise), otherwise), then)


def enclose(expression: sp.Expr, known: Mapping[sp.Expr, Interval]) -> Interval:
    return Enclosures(known)[expression]
