"""What `u(0, t) = u(1, t)` means: equal values alone, or a periodic field.

A field of order m along an axis needs m conditions on its two ends. The tie is one. Ties of the
derivatives are added only for those that the file does not give.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import sympy as sp

from adaptive_dd.expressions.symbols import Jet, expanded, jets_in
from adaptive_dd.geometry.domain import Domain
from adaptive_dd.problem.statements.parsing import Statement
from adaptive_dd.problem.statements.places import unit_position


@dataclass(frozen=True, eq=False)
class Tie:
    """A field's equal values at the ends of `axis`, with the derivatives that are `added`."""

    statement: Statement
    field: int
    axis: int
    added: tuple[int, ...]
    periodic: bool

    @property
    def slopes(self) -> list[Statement]:
        value = jets_in(self.statement.residual)[0]
        return [
            replace(
                self.statement,
                text=f"{self.statement.text} (derivative {order})",
                residual=_difference(value.along(self.axis, order)),
            )
            for order in self.added
        ]


def _difference(jet: Jet) -> sp.Expr:
    return jet.symbol - jet._replace(side=1).symbol


def _tied(statement: Statement, domain: Domain) -> tuple[Jet, int] | None:
    """Return the jet and the axis, if this says that the jet is equal at that axis's two ends."""
    jets = jets_in(statement.residual)
    if statement.other is None or len(jets) != 2:
        return None
    place = statement.places[0]
    if len(place.fixed) != 1 or place.is_narrowed:
        return None
    ((axis, position),) = place.fixed.items()
    across = abs(position) == 1 and unit_position(axis, statement.other[axis], domain) == -position
    plain = statement.residual in (_difference(jets[0]), -_difference(jets[0]))
    return (jets[0], axis) if across and plain and jets[0].order == jets[0].orders[axis] else None


def _count_across(statement: Statement, field: int, axis: int, domain: Domain) -> int:
    """Return how many conditions across `axis` a statement gives the field."""
    if max(jets_in(statement.residual), key=lambda jet: jet.order).field != field:
        return 0
    # With one spatial coordinate, `on boundary` can only mean the two ends.
    return sum(
        2 * (domain.space == (axis,)) if place.on_walls else place.fixed.keys() == {axis}
        for place in statement.places
        if not place.tests and not place.without and not (place.on_walls and place.fixed)
    )


def read_ties(
    statements: Sequence[Statement], equations: Sequence[sp.Expr], domain: Domain
) -> list[Tie]:
    tied = {statement: found for statement in statements if (found := _tied(statement, domain))}
    jets = [jet for equation in equations for jet in jets_in(expanded(equation))]
    ties = []
    for statement, (value, axis) in tied.items():
        if value.order:
            continue
        order = max((jet.orders[axis] for jet in jets if jet.field == value.field), default=0)
        given = {j.order for j, along in tied.values() if (j.field, along) == (value.field, axis)}
        others = sum(
            _count_across(other, value.field, axis, domain)
            for other in statements
            if other not in tied or tied[other][1] != axis
        )
        untied = [n for n in range(order) if n not in given]
        added = untied[: max(len(untied) - others, 0)]
        ties.append(Tie(statement, value.field, axis, tuple(added), added == untied))
    return ties


def explanation(tie: Tie, periodic: bool, domain: Domain) -> str:
    """Return a sentence that says how a tie was read."""
    text, name = f"`{tie.statement.text}`", domain.names[tie.axis]
    if tie.added:
        orders = " and ".join(map(str, tie.added))
        return (
            f"{text} also ties the derivative of order {orders}, as the problem would otherwise "
            f"lack conditions" + f"; so it is periodic in {name}" * periodic
        )
    if periodic:
        return f"{text} makes the problem periodic in {name}"
    return f"{text} ties the values alone, as the other conditions suffice"
