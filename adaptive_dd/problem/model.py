"""A problem, as the rest of the project sees it."""

from dataclasses import dataclass, replace
from functools import cached_property

import sympy as sp

from adaptive_dd.expressions.form import compiled
from adaptive_dd.expressions.scope import Scope
from adaptive_dd.expressions.symbols import Jet
from adaptive_dd.geometry.domain import Domain
from adaptive_dd.geometry.regions import Cut
from adaptive_dd.problem.conditions import Condition
from adaptive_dd.problem.reference import Reference
from adaptive_dd.problem.scaling import Scales
from adaptive_dd.problem.schema import (
    Kind,
    NetworkSettings,
    SearchSettings,
    TrainingSettings,
    subnet_kind,
)
from adaptive_dd.problem.source import Source, parse_document, to_toml


@dataclass(frozen=True, eq=False, repr=False)
class Problem:
    """A checked problem. Get one from `load_problem`.

    `equations` are residuals in the user's units, with fluxes still in conservation form.
    `pinned` holds the cuts that every partition has: material interfaces, and the user's.
    """

    source: Source
    scope: Scope
    domain: Domain
    equations: tuple[sp.Expr, ...]
    conditions: tuple[Condition, ...]
    periodic: tuple[int, ...]
    scales: Scales
    pinned: tuple[Cut, ...]
    network: NetworkSettings
    training: TrainingSettings
    search: SearchSettings
    reference: Reference | None = None

    def __repr__(self) -> str:
        return f"<Problem {self.name}: {', '.join(self.fields)} of {', '.join(self.coordinates)}>"

    @property
    def name(self) -> str:
        return self.source.name

    @property
    def fields(self) -> tuple[str, ...]:
        return self.scope.fields

    @property
    def coordinates(self) -> tuple[str, ...]:
        return self.scope.coordinates

    @property
    def dimension(self) -> int:
        return self.domain.dimension

    @property
    def kind(self) -> Kind | None:
        """The kind of subnet that the file asks for; with None, the choice is left to us."""
        return subnet_kind(self.network, self.training)

    @cached_property
    def jets(self) -> list[Jet]:
        """The derivatives that the equations use."""
        return sorted({jet for equation in self.equations for jet in compiled(equation).jets})

    def order(self, field: int | None = None, axis: int | None = None) -> int:
        """Return the equations' order, for one field or all, along one axis or in total."""
        jets = [jet for jet in self.jets if field in (None, jet.field)]
        return max((jet.order if axis is None else jet.orders[axis] for jet in jets), default=0)

    @cached_property
    def linear(self) -> bool:
        residuals = [*self.equations, *(condition.residual for condition in self.conditions)]
        return all(compiled(residual).linear for residual in residuals)

    @cached_property
    def evolution(self) -> tuple[int, float] | None:
        """The axis along which the solution is marched, and the unit position where it starts.

        That is time, or the coordinate of an ODE whose conditions all sit at one point.
        """
        if self.dimension == 1:
            places = {c.fixed.get(0) if c.shift is None else None for c in self.conditions}
            start = places.pop() if len(places) == 1 and not self.periodic else None
            return None if start is None else (0, start)
        time = self.domain.time
        return None if time is None or time in self.periodic else (time, -1.0)

    @cached_property
    def blind(self) -> "Problem":
        """This problem without its reference: all that may steer a proposal, score or choice."""
        if self.reference is None:
            return self
        document = parse_document(self.source.text)
        hidden = document.pop("reference").get("file")
        files = {name: data for name, data in self.source.files.items() if name != hidden}
        return replace(self, source=Source(self.name, to_toml(document), files), reference=None)
