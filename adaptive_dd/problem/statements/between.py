"""Conditions on the edge between two regions, such as a contact resistance."""

from dataclasses import dataclass

import sympy as sp

from adaptive_dd.errors import InputError
from adaptive_dd.expressions.symbols import Jump, jets_in, on_side
from adaptive_dd.problem.reading.names import Names
from adaptive_dd.problem.statements.equations import Equations
from adaptive_dd.problem.statements.parsing import Statement
from adaptive_dd.problem.statements.regions import absent_in


@dataclass(frozen=True, eq=False)
class Between:
    """`residual = 0` on the edge of two `regions`, in place of the continuity of its `fields`.

    Side 0 is in the first region and side 1 in the second, to which the unit normal points.
    """

    text: str
    residual: sp.Expr
    regions: tuple[int, int]
    fields: frozenset[int]


def read_between(statement: Statement, equations: Equations, names: Names) -> Between:
    assert statement.between is not None
    edge, regions = statement.between, names.regions

    def taken_on(side: int, expression: sp.Expr) -> sp.Expr:
        inside = regions.within(expression, [edge[side]])
        for jet in jets_in(inside):
            if edge[side] not in equations.home(jet.symbol):
                raise InputError(
                    f"the field `{names.scope.fields[jet.field]}` does not exist in the region "
                    f"`{regions.names[edge[side]]}`"
                )
        return on_side(inside, side)

    def placed(term: sp.Expr) -> sp.Expr:
        """Take a term in the first region, else in the second, else each of its parts alone."""
        if isinstance(term, Jump):
            return taken_on(1, term.args[0]) - taken_on(0, term.args[0])
        if not term.is_Add and not term.has(Jump):
            for side, region in enumerate(edge):
                if region in equations.home(term) and not absent_in(
                    regions.restricted(term, region)
                ):
                    return taken_on(side, term)
        if term.is_Atom or term.args[0] in regions.tests:
            return taken_on(0, term)
        return term.func(*map(placed, term.args))

    if any(jump.args[0].has(Jump) for jump in statement.residual.atoms(Jump)):
        raise InputError("one `jump` cannot stand inside another")
    # A condition is about the fields that it lets jump, or else about its highest derivatives.
    jets = jets_in(sp.Tuple(*statement.residual.atoms(Jump))) or jets_in(statement.residual)
    jets = [jet for jet in jets if jet.field < len(equations.laws)] or jets
    highest = max(jet.order for jet in jets)
    fields = frozenset(jet.field for jet in jets if jet.order == highest)
    return Between(statement.text, placed(statement.residual), edge, fields)
