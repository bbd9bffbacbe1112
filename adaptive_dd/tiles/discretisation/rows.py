"""One group's residuals as a function of the tiles' coefficients, and their linearisation.

Each row is divided by its response to an error of size 1 that varies on the scale of its tile. So
every tile counts alike however small it is, and a row's value is about the local error that it
stands for. Least squares with these weights converge at singular corners too, if the tiles are
graded toward them.
"""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from threading import Event
from typing import NamedTuple, TypeAlias

import numpy as np

from adaptive_dd.arrays import Array
from adaptive_dd.expressions.symbols import Orders
from adaptive_dd.loss.terms import Term
from adaptive_dd.partition.tile_frames import Frames
from adaptive_dd.problem.model import Problem
from adaptive_dd.problem.scaling.scales import WAVENUMBER
from adaptive_dd.threads import in_pieces
from adaptive_dd.tiles.discretisation.bases import Bases, Basis
from adaptive_dd.tiles.discretisation.groups import Group
from adaptive_dd.tiles.discretisation.moments import emphasis_of
from adaptive_dd.tiles.discretisation.sides import Side, Summed, Tabled

Background: TypeAlias = Callable[[Array, Array, Sequence[Orders]], Array]
"""What the tiles add to: from points, their tiles and orders to jets (fields, orders, n)."""

_WORK_PER_ENTRY, _WORK_PER_GROUP = 30, 8e5


class Responses(NamedTuple):
    """Each equation's mean response (tiles, equations), which its group finds and others read."""

    sizes: Array
    are_known: Event


class Rows:
    """One group's residuals (n, terms), and their partials (sides, n, terms, fields * orders)."""

    weights: Array
    partials: Array

    def __init__(
        self, problem: Problem, frames: Frames, degree: int, on_cells: bool, group: Group
    ) -> None:
        """This shares nothing with other groups, so they are made side by side."""
        runs = group.runs
        self.terms, self.runs, self.between_tiles = group.terms, runs, group.between_tiles
        self._fields, self._problem, self._on_cells = len(problem.fields), problem, on_cells
        self.orders = orders_in(group)
        self.repeats = not on_cells and all(term.form.linear for term in self.terms)
        self.starts = np.cumsum([0, *(len(run.weights) for run in runs)])
        self.sites = sites = group.sites(problem.domain, frames)
        self.owners, self.measure, self.points = sites.owners, sites.measure, sites.read_at
        self.emphasis = emphasis_of(problem, group, degree, on_cells)
        stretch = frames.stretch(self.orders)
        self._frames, self.stretch = frames, stretch.take(self.owners, axis=0)
        self._slots = [
            [(j.side, j.field, self.orders.index(j.orders)) for j in term.form.jets]
            for term in self.terms
        ]
        self.place()

    def connect(self, tables: Bases, bases: Sequence[Basis], background: Background | None) -> None:
        """Make the maps from the coefficients, whose tables are shared."""
        self.maps = [
            (Summed if self._on_cells else Tabled)(
                Side(owners, [run.own[side] for run in self.runs], self.orders, self._fields),
                tables,
                bases,
                self._frames,
            )
            for side, owners in enumerate(self.owners[:, self.starts[:-1]].copy())
        ]
        self._background = background and np.array(
            [
                background(points, owners, self.orders).transpose(2, 0, 1)
                for points, owners in zip(self.points, self.owners, strict=True)
            ]
        )
        entries = len(self.measure) * len(self.orders) * self._fields
        self._side_work = entries * _WORK_PER_ENTRY * (1 + len(self.terms))
        self.sweep_work = sum(side.work + self._side_work for side in self.maps)
        self.sweep_work += self.emphasis.work + _WORK_PER_GROUP

    def place(self) -> None:
        sites, problem = self.sites, self._problem
        self.sides = [problem.domain.to_user(side) for side in sites.points]
        self._placed = [term.form.at(self.sides, sites.normals) for term in self.terms]
        self._factors = [problem.scales.factors(term.form.jets) for term in self.terms]

    def own_jets(self, coefficients: Array) -> list[Array]:
        """Return each side's derivatives by own coordinates, shape (n, fields, orders)."""
        if not coefficients.any():
            return [np.zeros((len(self.measure), self._fields, len(self.orders)))] * len(self.maps)
        return [side.jets(coefficients) for side in self.maps]

    def states(self, coefficients: Array) -> list[Array]:
        """Return the jets that each term takes, in the user's units."""
        return self._states(self.own_jets(coefficients))

    def _states(self, jets: list[Array]) -> list[Array]:
        states = []
        for (offsets, factors), slots in zip(self._factors, self._slots, strict=True):
            state = np.empty((len(slots), len(self.measure)))
            for row, (side, field, order) in zip(state, slots, strict=True):
                np.multiply(jets[side][:, field, order], self.stretch[side, :, order], out=row)
                if self._background is not None:
                    row += self._background[side, :, field, order]
            state *= factors
            state += offsets
            states.append(state)
        return states

    def values(self, jets: list[Array]) -> Array:
        return self._values(self._states(jets))

    def _values(self, states: list[Array]) -> Array:
        found = np.empty(self.weights.shape)
        for k, (placed, state) in enumerate(zip(self._placed, states, strict=True)):
            np.multiply(placed.values(state), self.weights[:, k], out=found[:, k])
        return self.emphasis.weigh(found)

    def balanced(self, values: Array) -> Array:
        """Weigh each run's mean residual more. This is symmetric, so it is its own transpose."""
        return self.emphasis.weigh(np.array(values, float, order="C"))

    def weighed(self, errors: Array) -> Array:
        """Return the residuals (n, terms) that stand for these local errors."""
        return self.balanced(errors * np.sqrt(self.measure)[:, None])

    def linearise(self, jets: list[Array], responses: Responses | None) -> Array:
        """Set the partials and return the residuals. With `responses`, weigh the rows anew."""
        states = self._states(jets)
        (sides, n), orders = self.owners.shape, len(self.orders)
        weights = self.weights if responses is None else np.empty((len(self.terms), n)).T
        partials = np.zeros((sides, n, len(self.terms), self._fields * orders))
        for k, (term, slots) in enumerate(zip(self.terms, self._slots, strict=True)):
            slopes, own = self._placed[k].slopes(states[k]), np.zeros((sides, n))
            slopes *= self._factors[k][1]
            for row, (side, _, order) in zip(slopes, slots, strict=True):
                row *= self.stretch[side, :, order]
                own[side] += np.abs(row) * WAVENUMBER ** sum(self.orders[order])
            if responses is not None:
                scale = self._scale(k, term, own.max(axis=0), responses)
                np.multiply(scale, np.sqrt(self.measure), out=weights[:, k])
            for row, (side, field, order) in zip(slopes, slots, strict=True):
                np.multiply(row, weights[:, k], out=partials[side, :, k, field * orders + order])
        self.weights, self.partials = weights, partials
        return self._values(states)

    @cached_property
    def _across(self) -> Array:
        """The wavenumber (sides, n) along the normal of an error on the scale of each tile."""
        normals = self.sites.normals * self._problem.domain.half
        steps = self._frames.steps_to_own(normals, self.owners)
        return WAVENUMBER * np.sqrt(np.einsum("snd,snd->sn", steps, steps))

    def _scale(self, k: int, term: Term, own: Array, responses: Responses) -> Array:
        if self.between_tiles and (equation := _equation_behind(term)) is not None:
            # A jump in the flux is a source on the face. On a characteristic it rightly fades.
            responses.are_known.wait()
            return np.fmin(*self._across / responses.sizes[:, equation].take(self.owners))
        if not (own > 0).all():  # The present state gives no response, so take a typical one.
            typical = 1 / term.scale(self._placed[k], self.sides)
            own = np.where(own > 0, own, typical)
        if term.kind == "residual":
            totals = np.bincount(self.owners[0], own * self.measure)
            means = totals / np.bincount(self.owners[0], self.measure)
            responses.sizes[: len(means), k] = means
            own = np.maximum(own, 1e-2 * means[self.owners[0]])
        return 1 / own

    def times(self, step: Array) -> Array:
        from adaptive_dd.tiles.discretisation.sweeps import contract  # Importing it compiles it.

        values = np.zeros(self.weights.shape)
        for side, partials in zip(self.maps, self.partials, strict=True):
            jets = side.jets(step).reshape(len(values), -1)
            in_pieces(partial(contract, partials, jets, values), len(values), self._side_work)
        return self.emphasis.weigh(values)

    def pullback(self, values: Array) -> list[tuple[Array, Array]]:
        """Return, for each side, some tiles and what is to be added to their gradients."""
        from adaptive_dd.tiles.discretisation.sweeps import expand

        values, jets, parts = self.balanced(values), np.empty(self.partials.shape[1::2]), []
        for side, partials in zip(self.maps, self.partials, strict=True):
            in_pieces(partial(expand, partials, jets, values), len(values), self._side_work)
            parts.append(side.pullback(jets.reshape(len(values), self._fields, -1)))
        return parts


def orders_in(group: Group) -> list[Orders]:
    return sorted({jet.orders for term in group.terms for jet in term.form.jets})


def _equation_behind(term: Term) -> int | None:
    """Return the equation whose flux a term between tiles is, if it is one."""
    _, name, *numbers = term.name.split("_")
    return int(numbers[0]) - 1 if name == "flux" else 0 if name == "entropy" else None
