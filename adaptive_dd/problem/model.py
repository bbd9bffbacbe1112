"""A problem, as the rest of the project sees it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import sympy as sp

from adaptive_dd.arrays import Array
from adaptive_dd.errors import InputError, quoted, suggestion
from adaptive_dd.expressions.form import compiled, evaluate
from adaptive_dd.expressions.scope import Scope
from adaptive_dd.expressions.symbols import Jet, Orders
from adaptive_dd.geometry.domain import Domain
from adaptive_dd.geometry.regions import Cut
from adaptive_dd.problem.data.observations import Observations
from adaptive_dd.problem.data.reference import Reference
from adaptive_dd.problem.data.tabulated import Tabulated
from adaptive_dd.problem.reading.source import Source, file_slots, parse_document, to_toml
from adaptive_dd.problem.scaling.scales import Scales
from adaptive_dd.problem.schema import (
    Kind,
    NetworkSettings,
    SearchSettings,
    TrainingSettings,
    subnet_kind,
)
from adaptive_dd.problem.statements.between import Between
from adaptive_dd.problem.statements.conditions import Condition
from adaptive_dd.problem.statements.equations import Equations
from adaptive_dd.problem.statements.formulas import Formulas
from adaptive_dd.problem.statements.links import Link
from adaptive_dd.problem.statements.outputs import Output, OutputsAt
from adaptive_dd.problem.statements.point_sources import at_sources, singular_jet
from adaptive_dd.problem.statements.regions import Regions
from adaptive_dd.problem.statements.unknowns import Substitution, Unknown, UnknownValue


@dataclass(frozen=True, eq=False)
class Spectrum:
    """The `count` eigenvalues that are wanted: those nearest to `near`, or else the lowest.

    The `pencil` is the problem of one mode. It is linear in its one unknown, which is this `power`
    of the user's eigenvalue. `near`, and all that the solvers find, are values of that unknown.
    """

    name: str
    count: int
    near: float | None
    power: int
    pencil: "Problem"

    def root(self, value: float) -> float:
        """Return the user's eigenvalue for a value of the pencil's unknown."""
        return float(np.sign(value) * abs(value) ** (1 / self.power))


@dataclass(frozen=True, eq=False, repr=False)
class Problem:
    """A checked problem. Get one from `load_problem`.

    `equations` are residuals in the user's units, with fluxes still in conservation form.
    `pinned` holds the cuts that every partition has: the edges of regions and materials, and the
    user's. `laws` holds the equations region by region, and `between` the conditions on the edges.

    With a point source, a field is its `singular_part` plus a regular part. The jets in
    `equations`, `conditions` and `outputs` are then those of the regular part, which is what is
    solved for; those in `laws` and `between` are of the whole field.

    All of these stand at the `values` of the `unknowns`, at first their guesses. `symbolic` holds
    them with the unknowns as symbols, and so do `constraints`, the conditions on unknowns alone.
    `notes` say how the file was read, where it could have been read otherwise.

    The fields that are `shown` may be followed by hidden ones: the unknowns that conditions have
    `determined`, and the terms that are not local, which `links` define. Further equations keep
    those constant where they are. Where ranges are endless or vary, everything is in the
    coordinates of the box that `domain.map` makes of them, and a field's growth toward infinity
    counts as its singular part. With a `spectrum`, the fields are those of all its modes.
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
    laws: Equations
    between: tuple[Between, ...]
    singular_part: tuple[sp.Expr, ...]
    outputs: tuple[Output, ...]
    tables: Mapping[str, Tabulated]
    unknowns: tuple[Unknown, ...]
    values: Mapping[str, UnknownValue]
    symbolic: Formulas
    constraints: tuple[Condition, ...]
    observations: Observations | None
    notes: tuple[str, ...]
    reference: Reference | None = None
    determined: tuple[Unknown, ...] = ()
    links: tuple[Link, ...] = ()
    spectrum: Spectrum | None = None
    outputs_at: OutputsAt | None = None

    def __repr__(self) -> str:
        return f"<Problem {self.name}: {', '.join(self.fields)} of {', '.join(self.coordinates)}>"

    @property
    def name(self) -> str:
        return self.source.name

    @property
    def fields(self) -> tuple[str, ...]:
        return self.scope.fields

    @property
    def shown(self) -> tuple[str, ...]:
        """The user's own fields, which come first."""
        return self.scope.shown

    @property
    def hidden(self) -> range:
        return range(len(self.shown), len(self.fields))

    @property
    def coordinates(self) -> tuple[str, ...]:
        return self.scope.coordinates

    @property
    def dimension(self) -> int:
        return self.domain.dimension

    @property
    def kind(self) -> Kind | None:
        """The kind of subnet that the file asks for; with None, the choice is left to us."""
        needs_tiles = self.hidden or self.links or self.spectrum
        return "shallow" if needs_tiles else subnet_kind(self.network, self.training)

    @property
    def follows_recipe(self) -> bool:
        """Whether it is for the user's own XPINN, whose optimizer needs a recipe with its cuts."""
        return self.training.optimizer != "lm"

    @cached_property
    def jets(self) -> list[Jet]:
        """The derivatives that the equations use."""
        return sorted({jet for equation in self.equations for jet in compiled(equation).jets})

    def order(self, field: int | None = None, axis: int | None = None) -> int:
        """Return the equations' order, for one field or all, along one axis or in total."""
        jets = [jet for jet in self.jets if field in (None, jet.field)]
        return max((jet.order if axis is None else jet.orders[axis] for jet in jets), default=0)

    def hidden_order(self, field: int, axis: int) -> int:
        """Return a hidden field's order along an axis, in whatever statement it is highest."""
        conditions = (jet for each in self.conditions for jet in compiled(each.residual).jets)
        jets = (*self.jets, *conditions, *(jet for link in self.links for jet in link.jets))
        return max((jet.orders[axis] for jet in jets if jet.field == field), default=0)

    @cached_property
    def linear(self) -> bool:
        if not all(link.linear for link in self.links):
            return False
        others = [c.residual for c in self.conditions] + [b.residual for b in self.between]
        return all(compiled(residual).linear for residual in (*self.equations, *others))

    @cached_property
    def evolution(self) -> tuple[int, float] | None:
        """The axis along which the solution is marched, and the unit position where it starts.

        That is time, from whichever end has the conditions, or the coordinate of an ODE whose
        conditions all sit at one point. With conditions at both ends of time there is none.
        """
        if self.dimension == 1:
            places = {c.fixed.get(0) if c.shift is None else None for c in self.conditions}
            start = places.pop() if len(places) == 1 and not self.periodic else None
            # Staying bounded toward infinity may stand for a condition there.
            needed = sum(map(self.order, range(len(self.shown)))) * bool(self.domain.map.far_ends)
            is_started = start is not None and len(self.conditions) >= needed
            return (0, start) if is_started and self.laws.presence.all() else None  # type: ignore[return-value]
        time = self.domain.time
        if time is None or time in self.periodic:
            return None
        sheets = (c for c in self.conditions if c.fixed.keys() == {time} and c.shift is None)
        ends = {
            condition.fixed[time]
            for condition in sheets
            if abs(condition.fixed[time]) == 1 and not all(p.on_walls for p in condition.places)
        }
        if len(ends) == 2 or (self.observations and not ends):
            return None
        return time, ends.pop() if ends else -1.0

    @cached_property
    def marching(self) -> tuple[int, float] | None:
        """The evolution, unless a condition, an integral or an unknown ties its moments."""
        if self.evolution is None:
            return None
        axis = self.evolution[0]
        is_tied = any(c.shift is not None and c.shift[axis] for c in self.conditions)
        is_tied |= any(axis not in self.domain.map.arguments[field] for field in self.hidden)
        is_tied |= any(part.reads_along(axis) for link in self.links for part in link.parts)
        is_tied |= any(axis not in link.axes for link in self.links) or bool(self.spectrum)
        return None if is_tied else self.evolution

    @property
    def may_have_shocks(self) -> bool:
        jets = (jet for jet in self.jets if jet.field not in self.hidden)
        axes = {axis for jet in jets for axis, count in enumerate(jet.orders) if count}
        return self.order() == 1 and len(axes) > 1 and not self.linear

    @property
    def regions(self) -> Regions:
        return self.laws.regions

    def exists(self, points: Array) -> Array:
        """Tell which fields exist at points (n, d) in unit coordinates, shape (n, fields)."""
        return self.laws.exists(points)

    @property
    def singular(self) -> bool:
        """Whether some field has a singular part."""
        return any(part != 0 for part in self.singular_part)

    def singular_values(self, points: Array, orders: Orders | None = None) -> Array:
        """Return the singular parts, or a derivative of them, in the user's units: (n, fields).

        `points` (n, d) are in unit coordinates. At a source itself there is no value, only NaN.
        """
        values = np.zeros((len(points), len(self.fields)))
        where, orders = self.domain.to_user(points), orders or (0,) * self.dimension
        for k, part in enumerate(self.singular_part):
            if part != 0:
                values[:, k] = evaluate(singular_jet(self.singular_part, Jet(k, orders)), where)
                values[at_sources(part, where), k] = np.nan
        return values

    def with_unknowns(self, values: Mapping[str, UnknownValue]) -> "Problem":
        """Return this problem at other values of some unknowns, with its geometry and scales."""
        for name in values.keys() - self.values.keys():
            raise InputError(f"{quoted(name)} is no unknown{suggestion(name, self.values)}")
        values = {**self.values, **values}
        formulas = self.symbolic.mapped(Substitution(self.unknowns, values))
        return replace(self, values=values, **vars(formulas))

    @cached_property
    def blind(self) -> "Problem":
        """This problem without its reference: all that may steer a proposal, score or choice."""
        if self.reference is None:
            return self
        document = parse_document(self.source.text)
        del document["reference"]
        files = {table[key]: self.source.file(table[key]) for table, key in file_slots(document)}
        return replace(self, source=Source(self.name, to_toml(document), files), reference=None)
