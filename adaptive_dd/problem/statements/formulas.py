"""All the expressions of a problem, kept together so that one substitution reaches each of them."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import sympy as sp

from adaptive_dd.problem.statements.between import Between
from adaptive_dd.problem.statements.conditions import Condition
from adaptive_dd.problem.statements.equations import Equations
from adaptive_dd.problem.statements.outputs import Output


@dataclass(frozen=True, eq=False)
class Formulas:
    """Each entry means what that of the same name in `Problem` does."""

    equations: tuple[sp.Expr, ...]
    conditions: tuple[Condition, ...]
    outputs: tuple[Output, ...]
    laws: Equations
    between: tuple[Between, ...]
    singular_part: tuple[sp.Expr, ...]

    @property
    def residuals(self) -> list[sp.Expr]:
        """The equations and all the conditions on fields."""
        conditions = (condition.residual for condition in self.conditions)
        return [*self.equations, *conditions, *(between.residual for between in self.between)]

    def mapped(self, change: Callable[[sp.Expr], sp.Expr]) -> "Formulas":
        return Formulas(
            tuple(map(change, self.equations)),
            tuple(replace(each, residual=change(each.residual)) for each in self.conditions),
            tuple(output.mapped(change) for output in self.outputs),
            self.laws.mapped(change),
            tuple(replace(each, residual=change(each.residual)) for each in self.between),
            tuple(map(change, self.singular_part)),
        )
