"""Evaluate an expression, and its slopes with respect to the jets, on arrays of points.

The tree becomes a list of NumPy calls. Shared branches run once, and those that depend only on
position run once for a set of points, however often the jets change.
"""

from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import Any

import numpy as np
import sympy as sp
from scipy import special

from adaptive_dd.arrays import Array
from adaptive_dd.errors import InputError
from adaptive_dd.expressions.lookups import Lookup
from adaptive_dd.expressions.symbols import (
    Magnitude,
    Positive,
    Where,
    as_jet,
    expanded,
    jets_in,
    varies,
)

CALLS: dict[str, Callable[..., Any]] = {
    **{name: getattr(np, name) for name in "sin cos tan sinh cosh tanh exp log".split()},
    **{f"a{name}": getattr(np, f"arc{name}") for name in "sin cos tan sinh cosh tanh tan2".split()},
    "cot": lambda x: 1 / np.tan(x),
    "erf": special.erf,
    "erfc": special.erfc,
    "ExponentialIntegral": special.exp1,
    "Add": np.add,
    "Mul": np.multiply,
    "Pow": np.power,
    "Abs": np.abs,
    "Magnitude": np.abs,
    "Positive": lambda level: np.greater(level, 0).astype(float),
    "Where": lambda test, then, otherwise: np.where(test != 0, then, otherwise),
}
_NO_VALUE = "it must be real, and hold no unknown and no parameter that some region lacks"
_Step = tuple[int, Callable[..., Any], tuple[int, ...]]


def _whole_power(exponent: int, base: Array) -> Array:
    """Multiply out a small power: `np.power` takes fifty times as long."""
    result = base
    for _ in range(abs(exponent) - 1):
        result = result * base
    return result if exponent > 0 else 1 / result


def _without_nan(product: Array) -> Array:
    """Far out in the tail of 1/cosh or of a logistic curve, a slope is infinity times zero."""
    return np.where(np.isnan(product), 0.0, product)


class Form:
    """A compiled expression, in the user's units. Get one from `compiled`."""

    def __init__(self, expression: sp.Expr) -> None:
        self.expression = expression = expanded(expression)
        self.jets = jets_in(expression)
        self._registers: list[Any] = []
        self._known: dict[sp.Expr, int] = {}
        self._moving: set[int] = set()
        self._fixed_steps: list[_Step] = []
        self._steps: list[_Step] = []
        self._inputs = [self._compile(jet.symbol) for jet in self.jets]
        self._is_in_slopes = False
        self._value = self._compile(expression)
        self._is_in_slopes = True
        self._value_steps = len(self._steps)
        self._slopes = [self._compile(expression.diff(jet.symbol)) for jet in self.jets]
        self.piecewise = expression.has(Positive, Where)
        branches = any(jets_in(node) for node in expression.atoms(Positive, Magnitude))
        self.linear = not branches and not self._moving.intersection(self._slopes)
        self._positions = [
            (register, node.name[0] == "n", int(node.name[2]), int(node.name[4]))
            for node, register in self._known.items()
            if node.is_Symbol and not as_jet(node)
        ]

    def _compile(self, node: sp.Expr) -> int:
        if node not in self._known:
            self._known[node] = self._compile_new(node)
        return self._known[node]

    def _compile_new(self, node: sp.Expr) -> int:
        if node.is_Atom:
            if not (node.is_Symbol or node.is_real):
                raise InputError("the expression, or its derivative, is not a finite real number")
            if node.is_Symbol and not varies(node):
                raise InputError(_NO_VALUE)
            self._registers.append(None if node.is_Symbol else np.float64(node))
            if as_jet(node):
                self._moving.add(len(self._registers) - 1)
            return len(self._registers) - 1
        if node.is_Pow and node.exp.is_Integer and abs(node.exp) <= 6:
            return self._step(partial(_whole_power, int(node.exp)), self._compile(node.base))
        call = CALLS.get(type(node).__name__)
        if isinstance(node, Lookup):
            if node.supplied.evaluate is None:
                raise InputError(_NO_VALUE)
            call = node.values
        if call is None:
            raise InputError(
                f"the expression leads to `{type(node).__name__}`, which is unsupported"
            )
        arguments = [self._compile(argument) for argument in node.args]
        if not (node.is_Add or node.is_Mul):
            return self._step(call, *arguments)
        result, *others = sorted(arguments, key=self._moving.__contains__)
        for other in others:
            result = self._step(call, result, other)
        if self._is_in_slopes and node.is_Mul and node.has(sp.exp, sp.cosh):
            return self._step(_without_nan, result)
        return result

    def _step(self, call: Callable[..., Any], *arguments: int) -> int:
        register = len(self._registers)
        self._registers.append(None)
        if self._moving.intersection(arguments):
            self._moving.add(register)
            self._steps.append((register, call, arguments))
        else:
            self._fixed_steps.append((register, call, arguments))
        return register

    def at(self, points: Sequence[Array], normals: Array | None = None) -> "PlacedForm":
        """Fix the position: `points` holds one (n, d) array for each side; `normals` is (n, d)."""
        registers = list(self._registers)
        for register, is_normal, side, axis in self._positions:
            source = normals if is_normal else points[side]
            assert source is not None
            registers[register] = source[:, axis]
        _run(self._fixed_steps, registers)
        return PlacedForm(self, registers, len(points[0]))


class PlacedForm:
    """A form at fixed points, as a function of its jets: one (n,) array for each of `form.jets`."""

    def __init__(self, form: Form, registers: list[Any], count: int) -> None:
        self._form, self._registers, self._count = form, registers, count

    def values(self, jets: Sequence[Any] | Array = ()) -> Array:
        """Return the expression's values, shape (n,)."""
        form = self._form
        result = np.empty(self._count)
        result[:] = self._after(form._steps[: form._value_steps], jets)[form._value]
        return result

    def slopes(self, jets: Sequence[Any] | Array) -> Array:
        """Return the derivative with respect to each jet, shape (jets, n)."""
        registers = self._after(self._form._steps, jets)
        result = np.empty((len(self._form.jets), self._count))
        for row, register in zip(result, self._form._slopes, strict=True):
            row[:] = registers[register]
        return result

    def _after(self, steps: list[_Step], jets: Sequence[Any] | Array) -> list[Any]:
        registers = list(self._registers)
        for register, values in zip(self._form._inputs, jets, strict=True):
            registers[register] = values
        _run(steps, registers)
        return registers


def _run(steps: list[_Step], registers: list[Any]) -> None:
    with np.errstate(all="ignore"):  # The branch of `where` that is not taken may be NaN.
        for register, call, arguments in steps:
            registers[register] = call(*[registers[k] for k in arguments])


@lru_cache(maxsize=4096)
def compiled(expression: sp.Expr) -> Form:
    return Form(expression)


def evaluate(expression: sp.Expr, points: Array) -> Array:
    """Return a function of position alone at `points` (n, d)."""
    return compiled(expression).at([points]).values()
