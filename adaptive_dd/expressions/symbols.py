"""The SymPy vocabulary of a problem: coordinates, normals, jets, switches and derivatives.

Symbols are named by position, never after the user's text. A `side` tells apart the two places
that a periodic condition or an interface ties together.
"""

from functools import cache
from typing import NamedTuple

import sympy as sp

Orders = tuple[int, ...]
"""A multi-index: how often a field is differentiated along each coordinate."""


class Jet(NamedTuple):
    """One derivative of one field."""

    field: int
    orders: Orders
    side: int = 0

    @property
    def order(self) -> int:
        return sum(self.orders)

    @property
    def symbol(self) -> sp.Symbol:
        return sp.Symbol(f"u_{self.side}_{self.field}_{''.join(map(str, self.orders))}")

    def along(self, axis: int, times: int = 1) -> "Jet":
        """Return this jet differentiated `times` more along `axis`."""
        orders = tuple(n + times * (k == axis) for k, n in enumerate(self.orders))
        return self._replace(orders=orders)


def coordinate(axis: int, side: int = 0) -> sp.Symbol:
    return sp.Symbol(f"x_{side}_{axis}")


def normal(axis: int) -> sp.Symbol:
    return sp.Symbol(f"n_0_{axis}")


@cache
def as_jet(symbol: sp.Expr) -> Jet | None:
    """Return the jet that `symbol` stands for, if it is one."""
    if not (symbol.is_Symbol and symbol.name.startswith("u_")):
        return None
    _, side, field, orders = symbol.name.split("_")
    return Jet(int(field), tuple(map(int, orders)), int(side))


def jets_in(expression: sp.Expr) -> list[Jet]:
    return sorted(jet for symbol in expression.free_symbols if (jet := as_jet(symbol)))


def has_normal(expression: sp.Expr) -> bool:
    return any(symbol.name.startswith("n_") for symbol in expression.free_symbols)


def on_side(expression: sp.Expr, side: int) -> sp.Expr:
    """Return `expression` with its coordinates and jets taken from `side`."""
    moved = {
        symbol: sp.Symbol(f"{symbol.name[:2]}{side}{symbol.name[3:]}")
        for symbol in expression.free_symbols
        if not symbol.name.startswith("n_")
    }
    return expression.xreplace(moved)


# SymPy's own Piecewise, Abs and Heaviside reason about complex numbers and fold conditions,
# which takes exponential time. These four only know their derivatives.


class Positive(sp.Function):
    """1 where the argument is above zero, else 0."""

    @classmethod
    def eval(cls, level: sp.Expr) -> sp.Expr | None:
        return sp.Integer(float(level) > 0) if level.is_Number else None

    def _eval_derivative(self, symbol: sp.Symbol) -> sp.Expr:
        return sp.S.Zero


class Magnitude(sp.Function):
    """The absolute value of a real argument."""

    @classmethod
    def eval(cls, value: sp.Expr) -> sp.Expr | None:
        return abs(value) if value.is_Number else None

    def _eval_derivative(self, symbol: sp.Symbol) -> sp.Expr:
        return sign(self.args[0]) * self.args[0].diff(symbol)


class Where(sp.Function):
    """The second argument where the first is not zero, else the third."""

    @classmethod
    def eval(cls, test: sp.Expr, then: sp.Expr, otherwise: sp.Expr) -> sp.Expr | None:
        if test.is_Number:
            return then if float(test) else otherwise
        return then if then == otherwise else None

    def _eval_derivative(self, symbol: sp.Symbol) -> sp.Expr:
        test, then, otherwise = self.args
        return Where(test, then.diff(symbol), otherwise.diff(symbol))


class Partial(sp.Function):
    """The derivative of an expression along an axis, kept whole so that it shows the flux."""


def sign(value: sp.Expr) -> sp.Expr:
    return Positive(value) - Positive(-value)


def total_derivative(expression: sp.Expr, axis: int) -> sp.Expr:
    """Differentiate along `axis` by the chain rule; `expression` holds no `Partial`."""
    through_fields = (
        expression.diff(jet.symbol) * jet.along(axis).symbol for jet in jets_in(expression)
    )
    return sp.Add(expression.diff(coordinate(axis)), *through_fields)


def differentiate(expression: sp.Expr, axis: int) -> sp.Expr:
    """Differentiate along `axis`, leaving a flux in conservation form."""
    if jet := as_jet(expression):
        return jet.along(axis).symbol
    if jets_in(expression):
        return Partial(expression, axis)
    return total_derivative(expression, axis)


def expanded(expression: sp.Expr) -> sp.Expr:
    """Carry out every `Partial`."""
    return expression.replace(Partial, lambda inner, axis: total_derivative(inner, int(axis)))


def _levels(nodes: set[sp.Expr]) -> list[sp.Expr]:
    levels = {node.args[0] for node in nodes}
    fixed = (level for level in levels if not jets_in(level) and not has_normal(level))
    return sorted(fixed, key=sp.default_sort_key)


def switches(expression: sp.Expr, kinks: bool = True) -> list[sp.Expr]:
    """Return the functions of position at whose zeros `expression` jumps or, if asked, kinks."""
    tests = expression.atoms(Positive)
    outside_tests = expression.xreplace({test: sp.Dummy() for test in tests})
    return _levels(tests | (outside_tests.atoms(Magnitude) if kinks else set()))


def breakpoints(expression: sp.Expr) -> list[sp.Expr]:
    """Return those, and the folds within tests: the middle of `abs(x) < a`, however narrow."""
    return _levels(expression.atoms(Positive, Magnitude))
