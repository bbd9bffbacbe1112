"""What must not jump across a surface, derived from the equations.

A jump in X makes d X / d x_k a delta function of strength n_k [X]. An equation holds across the
surface if the deltas in it cancel: that is the flux condition, Rankine-Hugoniot's for first order
and k du/dn for diffusion. Peeling one more derivative off the flux gives the next lower condition.
Side 0 is where the normal comes from, and the normal is a covector in the user's units.
"""

import sympy as sp

from adaptive_dd.expressions.form import compiled
from adaptive_dd.expressions.symbols import (
    Jet,
    Magnitude,
    Partial,
    as_jet,
    expanded,
    jets_in,
    normal,
    on_side,
)
from adaptive_dd.problem.model import Problem


def jump(expression: sp.Expr) -> sp.Expr:
    return on_side(expanded(expression), 1) - expanded(expression)


def _average(expression: sp.Expr) -> sp.Expr:
    return (on_side(expanded(expression), 1) + expanded(expression)) / 2


def _peeled(expression: sp.Expr) -> list[tuple[sp.Expr, sp.Expr]]:
    """Return pairs (c, X) such that the deltas in `expression` sum to c [X]."""
    holders: dict[sp.Expr, sp.Dummy] = {}

    def held(node: sp.Expr) -> sp.Expr:
        if isinstance(node, Partial) or ((jet := as_jet(node)) and jet.order):
            return holders.setdefault(node, sp.Dummy())
        return node.func(*map(held, node.args)) if node.args else node

    shell = held(expression)
    restore = {holder: node for node, holder in holders.items()}
    pairs = []
    for node, holder in holders.items():
        coefficient = _average(shell.diff(holder).xreplace(restore))
        if jet := as_jet(node):  # A mixed derivative is shared out among its axes.
            for axis, count in enumerate(jet.orders):
                if count:
                    share = sp.Rational(count, jet.order) * normal(axis)
                    pairs.append((coefficient * share, jet.along(axis, -1).symbol))
        else:
            pairs.append((coefficient * normal(int(node.args[1])), node.args[0]))
    return pairs


def flux_jumps(equation: sp.Expr) -> list[sp.Expr]:
    """Return the jump of the flux, then those of the lower derivatives down to the first."""
    jumps, pairs = [], _peeled(equation)
    while pairs:
        jumps.append(sp.Add(*(c * jump(inner) for c, inner in pairs)))
        pairs = [
            (outer * c, inner)
            for outer, flux in pairs
            for c, inner in _peeled(flux)
            if any(jet.order for jet in jets_in(expanded(inner)))
        ]
    return jumps


def continuous_fields(problem: Problem) -> list[int]:
    """Return the fields that may not jump at all: those of second order or more."""
    return [field for field in range(len(problem.fields)) if problem.order(field) > 1]


def value_of(field: int, problem: Problem) -> sp.Symbol:
    return Jet(field, (0,) * problem.dimension).symbol


def expansion(problem: Problem) -> sp.Expr | None:
    """Return the rate at which characteristics leave a surface on both sides, times the jump.

    This is zero where Lax's entropy condition holds. It has a closed form for one quasilinear
    first-order equation in time; `bounds.shocks` checks systems.
    """
    time, equation = problem.domain.time, expanded(problem.equations[0])
    if time is None or len(problem.fields) > 1 or problem.order() != 1 or compiled(equation).linear:
        return None
    value = Jet(0, (0,) * problem.dimension)
    slopes = [equation.diff(value.along(axis).symbol) for axis in range(problem.dimension)]
    if slopes[time] == 0 or any(jet.order for slope in slopes for jet in jets_in(slope)):
        return None
    speed = sp.Add(*(normal(axis) * slope for axis, slope in enumerate(slopes))) / slopes[time]
    behind, ahead = Magnitude(speed) - speed, on_side(Magnitude(speed) + speed, 1)
    return (behind + ahead - Magnitude(behind - ahead)) / 4 * slopes[time] * jump(value.symbol)
