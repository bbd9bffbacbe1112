"""The SymPy vocabulary of a problem: coordinates, normals, jets, switches and derivatives.

Symbols are named by position, never after the user's text. A `side` tells apart the two places
that a periodic condition or an interface ties together.
"""

from functools import cache
from typing import NamedTuple

import sympy as sp

from adaptive_dd.errors import InputError
from adaptive_dd.expressions.lookups import lookups_in

MAX_BREAKS = 64
"""A table with more knots than this counts as rough all over, and no cut follows them."""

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


def unknown_constant(index: int) -> sp.Symbol:
    return sp.Symbol(f"k_{index}")


def axes_in(expression: sp.Expr) -> list[int]:
    """Return the coordinates that `expression` holds outside its fields."""
    return sorted({int(s.name[4:]) for s in expression.free_symbols if s.name.startswith("x_")})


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


def varies(expression: sp.Expr) -> bool:
    """Tell whether `expression` depends on the position or on a field."""
    return any(symbol.name[:2] in ("x_", "u_", "n_") for symbol in expression.free_symbols)


def on_side(expression: sp.Expr, side: int) -> sp.Expr:
    """Return `expression` with its coordinates and jets taken from `side`."""
    moved = {
        symbol: sp.Symbol(f"{symbol.name[:2]}{side}{symbol.name[3:]}")
        for symbol in expression.free_symbols
        if symbol.name[:2] in ("x_", "u_")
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


class Jump(sp.Function):
    """The argument in the second of two regions, less the argument in the first."""

    @classmethod
    def eval(cls, value: sp.Expr) -> sp.Expr | None:
        return sp.S.Zero if value.is_Number else None

    def _eval_derivative(self, symbol: sp.Symbol) -> sp.Expr:
        raise InputError("write the derivative inside the jump, as in jump(u_n)")


class Delta(sp.Function):
    """Dirac's delta, which stays only until `problem.sources` has taken it out."""

    @classmethod
    def eval(cls, level: sp.Expr) -> None:
        if jets_in(level) or not axes_in(level):
            raise InputError("`delta` takes a function of the coordinates, as in delta(x - 0.5)")

    def _eval_derivative(self, symbol: sp.Symbol) -> sp.Expr:
        raise InputError("a derivative of `delta` is unsupported; write two opposite sources")


class ExponentialIntegral(sp.Function):
    """E1, the integral of exp(-s)/s from the argument to infinity."""

    def fdiff(self, argindex: int = 1) -> sp.Expr:
        return -sp.exp(-self.args[0]) / self.args[0]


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


def _table_breaks(expression: sp.Expr, smoothness: int) -> set[sp.Expr]:
    """Return levels that vanish at the knots of tables which are no smoother than this."""
    return {
        argument - float(position)
        for node in lookups_in(expression)
        if node.supplied.smoothness <= smoothness
        and sum(map(len, node.supplied.breaks)) <= MAX_BREAKS
        for argument, positions in zip(node.args, node.supplied.breaks, strict=False)
        for position in positions
    }


def _levels(nodes: set[sp.Expr], breaks: set[sp.Expr]) -> list[sp.Expr]:
    levels = {node.args[0] for node in nodes} | breaks
    fixed = (level for level in levels if not jets_in(level) and not has_normal(level))
    return sorted(fixed, key=sp.default_sort_key)


def switches(expression: sp.Expr, kinks: bool = True) -> list[sp.Expr]:
    """Return the functions of position at whose zeros `expression` jumps or, if asked, kinks."""
    tests = expression.atoms(Positive)
    outside_tests = expression.xreplace({test: sp.Dummy() for test in tests})
    magnitudes = outside_tests.atoms(Magnitude) if kinks else set()
    return _levels(tests | magnitudes, _table_breaks(expression, 0 if kinks else -1))


def folds(expression: sp.Expr) -> list[sp.Expr]:
    """Return the functions of position at whose zeros its formulas, not its tables, may break."""
    return _levels(expression.atoms(Positive, Magnitude), set())


def breakpoints(expression: sp.Expr) -> list[sp.Expr]:
    """Return the switches, and the folds in tests: the middle of `abs(x) < a`, however narrow."""
    return _levels(expression.atoms(Positive, Magnitude), _table_breaks(expression, 0))
