"""The unknowns of a problem as one vector of numbers, each of which is about 1 in size.

A constant is one parameter. A function is a polynomial, and its parameters are its values at
Chebyshev points. Polynomials have no knots, so the solution stays as smooth as tiles need it to be.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from math import inf, isfinite, prod
from types import ModuleType
from typing import Any, Literal, NamedTuple

import numpy as np
import sympy as sp
from numpy.polynomial import chebyshev

from adaptive_dd.arrays import Array
from adaptive_dd.expressions.lookups import Lookup, Supplied, lookups_in
from adaptive_dd.expressions.symbols import expanded, jets_in, switches
from adaptive_dd.geometry.jumps import distinct_cuts, material_cuts
from adaptive_dd.inverse.completion import StandIn, completed
from adaptive_dd.problem.model import Problem
from adaptive_dd.problem.statements.unknowns import Unknown, UnknownValue

FIRST_NODES = {1: 13, 2: 9, 3: 5}
"""Nodes along each argument, by the number of arguments. With more arguments there are three."""

_LINEAR_BELOW = 3.0
"""A constant that may change sign moves by factors, down to its guess over this."""

_OFF_THE_END, _WIDER = 0.02, 1.5
SLACK = 1 + 1e-4
"""Points are nudged across faces, so a function goes on this far beyond its range."""


class Link(NamedTuple):
    """How a value follows from a parameter p: `origin` + `scale` times a function of p."""

    kind: Literal["linear", "sinh", "exp", "tanh"]
    origin: float
    scale: float

    def value(self, parameter: Any, library: ModuleType = np) -> Any:
        bent = parameter if self.kind == "linear" else getattr(library, self.kind)(parameter)
        return self.origin + self.scale * bent

    def slope(self, parameter: Any) -> Any:
        return self.value(parameter + 1e-20j).imag / 1e-20

    def parameter(self, value: float) -> float:
        """Return the parameter of a value, or an infinite one if none reaches it."""
        bent = (value - self.origin) / self.scale
        with np.errstate(all="ignore"):
            if self.kind == "exp":
                return float(np.log(max(bent, 0)))
            if self.kind == "tanh":
                return float(np.arctanh(np.clip(bent, -1, 1)))
        return float(np.arcsinh(bent)) if self.kind == "sinh" else bent


class Axis(NamedTuple):
    """An argument of a function. Beyond its range, the function keeps its last value."""

    lower: float
    upper: float
    nodes: int

    def positions(self) -> Array:
        own = chebyshev.chebpts2(self.nodes)
        return (self.upper + self.lower + (self.upper - self.lower) * own) / 2

    def cardinals(self, arguments: Array, order: int = 0) -> Array:
        """Return a derivative of each node's Lagrange polynomial, shape (n, nodes)."""
        half = (self.upper - self.lower) / 2
        own = (arguments.ravel() - self.lower) / half - 1
        series = _cardinal_series(self.nodes, order)
        table = chebyshev.chebvander(np.clip(own, -SLACK, SLACK), len(series) - 1) @ series
        return table * (np.abs(own) <= SLACK)[:, None] / half**order if order else table


@lru_cache(maxsize=64)
def _cardinal_series(nodes: int, order: int) -> Array:
    values = chebyshev.chebvander(chebyshev.chebpts2(nodes), nodes - 1)
    return chebyshev.chebder(np.linalg.inv(values), order)


def grid(positions: Sequence[Array]) -> Array:
    """Return every combination of the positions, the last changing fastest: (arguments, n)."""
    return np.array([each.ravel() for each in np.meshgrid(*positions, indexing="ij")])


@dataclass(frozen=True, eq=False)
class Block:
    """The parameters of one unknown. A constant has no `axes`."""

    unknown: Unknown
    link: Link
    axes: tuple[Axis, ...]

    @property
    def size(self) -> int:
        return prod(axis.nodes for axis in self.axes)

    @property
    def guess(self) -> float:
        parameter = self.link.parameter(self.unknown.guess)
        return parameter if isfinite(parameter) else np.sign(parameter) * -np.log(_OFF_THE_END)

    def basis(self, arguments: Sequence[Array] | Array, orders: Sequence[int] = ()) -> Array:
        """Return the matrix (n, size) that takes the parameters to the polynomial's values."""
        table = np.ones((np.size(arguments[0]), 1))
        for axis, each, order in zip(self.axes, arguments, orders or [0] * 9, strict=False):
            table = (table[:, :, None] * axis.cardinals(each, order)[:, None]).reshape(
                len(table), -1
            )
        return table

    def series(self, parameters: Array) -> Array:
        """Return the polynomial's Chebyshev coefficients, with one axis for each argument."""
        series = parameters.reshape([axis.nodes for axis in self.axes])
        for axis in self.axes:
            series = np.tensordot(series, _cardinal_series(axis.nodes, 0), (0, 1))
        return series

    def function(self, parameters: Callable[[], Array]) -> sp.Expr:
        """Return the function as a formula, which reads `parameters` whenever it is evaluated."""

        def polynomial(*arguments: Array, orders: tuple[int, ...]) -> Array:
            first, *others = map(Axis.cardinals, self.axes, arguments, orders)
            values = first @ parameters().reshape(first.shape[1], -1)
            for table in others:
                values = np.einsum("nk,nkr->nr", table, values.reshape(*table.shape, -1))
            return values.reshape(arguments[0].shape)

        node = Supplied(self.unknown.name, polynomial)(*self.unknown.symbol.args)
        return self.link.value(node, sp)


@dataclass(frozen=True, eq=False)
class Parameters:
    """The blocks of a completed `problem`, in the order of its unknowns."""

    problem: Problem
    blocks: tuple[Block, ...]

    @classmethod
    def of(cls, problem: Problem, axes: Sequence[Sequence[Axis]] | None = None) -> "Parameters":
        """Complete a problem, and lay its unknowns out on the given `axes` or on the first ones."""
        problem = completed(problem)
        axes = axes or [_first_axes(problem, unknown) for unknown in problem.unknowns]
        pairs = zip(problem.unknowns, axes, strict=True)
        return cls(problem, tuple(Block(u, _link(problem, u), tuple(own)) for u, own in pairs))

    @cached_property
    def slices(self) -> list[slice]:
        stops = np.cumsum([block.size for block in self.blocks], dtype=int).tolist()
        return [slice(stop - b.size, stop) for b, stop in zip(self.blocks, stops, strict=True)]

    def each(self) -> list[tuple[Block, slice]]:
        return list(zip(self.blocks, self.slices, strict=True))

    def spread(self, figure: Callable[[Block], float]) -> Array:
        """Return a figure of each block, repeated for each of its parameters."""
        return np.array([figure(block) for block in self.blocks for _ in range(block.size)], float)

    @cached_property
    def guess(self) -> Array:
        return self.spread(lambda block: block.guess)

    @cached_property
    def constants(self) -> Array:
        """The places of the constants in the vector."""
        return np.flatnonzero(self.spread(lambda block: not block.axes))

    @cached_property
    def bounds(self) -> Array:
        """The ranges of the constants, shape (2, size). A function's link keeps it in range."""
        bounds = np.tile([[-inf], [inf]], len(self.guess))
        for block, own in (pair for pair in self.each() if not pair[0].axes):
            ends = map(block.link.parameter, (block.unknown.lower, block.unknown.upper))
            bounds[:, own.start] = sorted(ends)
        return bounds

    @cached_property
    def moving(self) -> list[int]:
        """The places of the constants that say where something jumps, and so move the cuts."""
        residuals = self.problem.symbolic.residuals
        levels = sp.Tuple(*(level for each in residuals for level in switches(each, kinks=False)))
        return [own.start for b, own in self.each() if not b.axes and b.unknown.appears_in(levels)]

    def at(self, vector: Array) -> Problem:
        """Return the problem with its unknowns at these parameters."""
        values: dict[str, UnknownValue] = {}
        for block, own in self.each():
            kept = vector[own].copy()
            values[block.unknown.name] = (
                block.function(kept.view) if block.axes else float(block.link.value(kept[0]))
            )
        problem = self.problem.with_unknowns(values)
        if not self.moving:
            return problem
        domain = problem.domain
        stale = material_cuts(self.problem.laws.residuals, domain)
        staying = distinct_cuts([*stale, *problem.pinned], domain)[len(stale) :]
        moved = material_cuts(problem.laws.residuals, domain)
        return replace(
            problem, pinned=tuple(distinct_cuts([*problem.regions.cuts, *moved, *staying], domain))
        )

    def moved_to(self, other: "Parameters", vector: Array) -> Array:
        """Return the parameters on the axes of `other` that make the same functions."""
        parts = [
            block.basis(grid([axis.positions() for axis in new.axes])) @ vector[own]
            if block.axes
            else vector[own]
            for (block, own), new in zip(self.each(), other.blocks, strict=True)
        ]
        return np.concatenate([[], *parts])


def _first_axes(problem: Problem, unknown: Unknown) -> list[Axis]:
    axes, nodes = [], FIRST_NODES.get(len(unknown.of), 3)
    for name in unknown.of:
        if name in problem.coordinates:
            k = problem.coordinates.index(name)
            middle, half = problem.domain.center[k], problem.domain.half[k]
        else:
            k = problem.fields.index(name)
            middle, half = problem.scales.offsets[k], _WIDER * problem.scales.sizes[k]
        axes.append(Axis(float(middle - half), float(middle + half), nodes))
    return axes


def _link(problem: Problem, unknown: Unknown) -> Link:
    guess, lower, upper = unknown.guess, unknown.lower, unknown.upper
    if isinstance(unknown, StandIn):
        return Link("linear", guess, unknown.size)
    if unknown.of and isfinite(lower) and isfinite(upper):
        return Link("tanh", (upper + lower) / 2, (upper - lower) / 2)
    if unknown.of and (isfinite(lower) or isfinite(upper)):
        end, sign = (lower, 1.0) if isfinite(lower) else (upper, -1.0)
        return Link("exp", end, guess - end or sign)
    if guess and _keeps_its_sign(problem, unknown):
        return Link("exp", 0.0, guess)
    scale = abs(guess) or min(upper - lower, 1.0)
    return Link("linear", guess, scale) if unknown.of else Link("sinh", 0, scale / _LINEAR_BELOW)


def _keeps_its_sign(problem: Problem, unknown: Unknown) -> bool:
    """Tell whether it is a factor of a diffusivity or a capacity, which must not pass zero."""
    time = problem.domain.time
    for equation in map(expanded, problem.symbolic.equations):
        nodes: list[Lookup] = lookups_in(equation) if unknown.of else []
        own = [node for node in nodes if node.supplied is unknown.symbol.supplied]
        zeros = dict.fromkeys(own or [unknown.symbol], sp.S.Zero)
        for jet in jets_in(equation):
            axis = int(np.argmax(jet.orders))
            is_highest = 0 < jet.order == jet.orders[axis] == problem.order(jet.field, axis)
            has_sign = is_highest and (axis == time or jet.order % 2 == 0)
            if has_sign and equation.diff(jet.symbol).xreplace(zeros) in (0, sp.zoo):
                return True
    return False
