"""A change of variables that makes a box of ranges which are endless, or which vary.

Problems are solved in the box's coordinates. `CoordinateMap.pulled` rewrites an expression in the
user's coordinates for those, by the chain rule, and leaves its fluxes in conservation form.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import sympy as sp

from adaptive_dd.errors import InputError
from adaptive_dd.expressions.symbols import (
    Delta,
    Jet,
    Magnitude,
    Partial,
    Positive,
    Where,
    as_jet,
    axes_in,
    coordinate,
    differentiate,
    expanded,
    jets_in,
    normal,
    on_side,
    total_derivative,
)

INFINITY = sp.Symbol("inf")
"""Stands for the end of an endless range in a place, and has no meaning anywhere else."""


@dataclass(frozen=True)
class Stretch:
    """The user's coordinate is `origin + span * shape(z)`, of the box's coordinate z.

    The shape is z itself on the `core`. Toward an end that is one of the `tails`, it grows without
    bound within a further `length` of z, as length / gap. That is a power of two, so that the gap
    at the end is exactly zero. `ends`, `origin` and `span` are in the user's coordinates.
    """

    ends: tuple[sp.Expr, sp.Expr]
    origin: sp.Expr = sp.S.Zero
    span: sp.Expr = sp.S.One
    core: tuple[float, float] = (0.0, 1.0)
    tails: tuple[bool, bool] = (False, False)
    length: float = 1.0

    @property
    def box(self) -> tuple[float, float]:
        return (
            self.core[0] - self.length * self.tails[0],
            self.core[1] + self.length * self.tails[1],
        )

    @property
    def joints(self) -> list[float]:
        """Where a tail begins inside the box. The shape's second derivative jumps there."""
        starts = {x for x, has_tail in zip(self.core, self.tails, strict=True) if has_tail}
        return sorted(starts - set(self.box))

    @property
    def varies(self) -> bool:
        return bool(self.origin.free_symbols | self.span.free_symbols)

    def _gaps(self, z: sp.Expr) -> list[tuple[int, sp.Expr]]:
        """Return each tail's direction, and the share of it that lies beyond z."""
        gaps = []
        for sign, start, end, has_tail in zip(
            (-1, 1), self.core, self.box, self.tails, strict=True
        ):
            gap = sign * (end - z) / self.length
            if start in self.joints:
                beyond = Positive(sign * (z - start))
                gap = 1 - beyond + beyond * gap
            gaps += [(sign, gap)] * has_tail
        return gaps

    def shape(self, z: sp.Expr) -> sp.Expr:
        return z + sp.Add(*(s * self.length * (1 - gap) ** 2 / gap for s, gap in self._gaps(z)))

    def flatness(self, z: sp.Expr) -> sp.Expr:
        """Return one over the shape's slope."""
        return sp.Mul(*(gap**2 for _, gap in self._gaps(z)))

    def unshaped(self, y: sp.Expr) -> sp.Expr:
        """Return the z whose shape is y."""
        z = y
        for sign, start, end, has_tail in zip(
            (-1, 1), self.core, self.box, self.tails, strict=True
        ):
            beyond = sign * (y - start)
            if has_tail and not (beyond.is_Number and beyond <= 0):
                z = Where(Positive(beyond), end - sign * self.length**2 / (self.length + beyond), z)
        return z


@dataclass(frozen=True, eq=False)
class CoordinateMap:
    """The `stretches` of some axes, each after those on which its range depends.

    Unknowns and terms that are not local are solved for as further fields. `arguments` holds the
    axes along which each of those varies, and `guesses` the unknowns' first values, by field.
    """

    names: tuple[str, ...] = ()
    space: tuple[int, ...] = ()
    stretches: Mapping[int, Stretch] = field(default_factory=dict)
    arguments: dict[int, tuple[int, ...]] = field(default_factory=dict)
    guesses: dict[int, float] = field(default_factory=dict)

    def __bool__(self) -> bool:
        return bool(self.stretches)

    @property
    def is_unknown(self) -> bool:
        """Whether a range depends on the solution."""
        return any(jets_in(sp.Tuple(*s.ends)) for s in self.stretches.values())

    @property
    def far_ends(self) -> list[tuple[int, int]]:
        """The axis and the direction of each end at infinity."""
        return [
            (axis, sign)
            for axis, stretch in self.stretches.items()
            for sign, has_tail in zip((-1, 1), stretch.tails, strict=True)
            if has_tail
        ]

    def axes_of(self, expression: sp.Expr) -> set[int]:
        """Return the axes along which an expression may vary."""
        every = range(len(self.names))
        through_fields = (self.arguments.get(jet.field, every) for jet in jets_in(expression))
        return set(axes_in(expression)).union(*through_fields)

    def depends_on(self, axis: int) -> set[int]:
        stretch = self.stretches.get(axis)
        return self.axes_of(sp.Tuple(stretch.origin, stretch.span)) if stretch else set()

    def position(self, axis: int) -> sp.Expr:
        """Return one of the user's coordinates, in those of the box."""
        z, stretch = coordinate(axis), self.stretches.get(axis)
        if stretch is None:
            return z
        return self.pulled(stretch.origin) + self.pulled(stretch.span) * stretch.shape(z)

    def inverse(self, axis: int) -> sp.Expr:
        """Return one of the box's coordinates, in the user's."""
        x, stretch = coordinate(axis), self.stretches.get(axis)
        return x if stretch is None else stretch.unshaped((x - stretch.origin) / stretch.span)

    def slope(self, axis: int, z: sp.Expr | None = None) -> sp.Expr:
        """Return the length in the user's units of a unit step along one of the box's axes."""
        if (stretch := self.stretches.get(axis)) is None:
            return sp.S.One
        return self.pulled(stretch.span) / stretch.flatness(coordinate(axis) if z is None else z)

    def _rate(self, axis: int, along: int) -> sp.Expr:
        """Return the derivative of the box's coordinate `axis` by the user's coordinate `along`."""
        if axis == along:
            return 1 / self.slope(axis)
        if along not in self.depends_on(axis):
            return sp.S.Zero
        stretch = self.stretches[axis]
        origin, span = (
            self.pulled(total_derivative(expanded(each), along))
            for each in (stretch.origin, stretch.span)
        )
        return -(origin + span * stretch.shape(coordinate(axis))) / self.slope(axis)

    def _along_box(self, expression: sp.Expr, axis: int) -> sp.Expr:
        """Differentiate along one of the box's axes. What is constant along it stays outside."""
        if axis not in self.axes_of(expression):
            return sp.S.Zero
        factors = sp.Mul.make_args(expression)
        varying = [each for each in factors if axis in self.axes_of(each)]
        constant = sp.Mul(*(each for each in factors if each not in varying))
        return constant * differentiate(sp.Mul(*varying), axis)

    def _along(self, expression: sp.Expr, along: int) -> sp.Expr:
        axes = (k for k in range(len(self.names)) if k == along or along in self.depends_on(k))
        slopes = {k: self._along_box(expression, k) for k in axes}
        return sp.Add(*(self._rate(k, along) * slope for k, slope in slopes.items() if slope != 0))

    def covector(self, normals: Sequence[sp.Expr]) -> list[sp.Expr]:
        """Return the user's components of a normal that has these in the box, up to a factor."""
        axes = range(len(self.names))
        return [sp.Add(*(normals[k] * self._rate(k, along) for k in axes)) for along in axes]

    def gradient(self, normals: Sequence[sp.Expr]) -> dict[int, sp.Expr]:
        """Return those in space alone, of a wall that is normal to space."""
        covector = self.covector([n * int(k in self.space) for k, n in enumerate(normals)])
        return {along: covector[along] for along in self.space}

    @cached_property
    def _normals(self) -> dict[sp.Expr, sp.Expr]:
        gradient = self.gradient([normal(axis) for axis in range(len(self.names))])
        length = sp.sqrt(sp.Add(*(each**2 for each in gradient.values())))
        return {normal(k): part / length for k, part in gradient.items() if len(gradient) > 1}

    def pulled(self, expression: sp.Expr) -> sp.Expr:
        """Return an expression in the user's coordinates as one in those of the box."""
        if expression.has(INFINITY):
            raise InputError("`inf` has a meaning only as a place, as in `u = 0 at x = inf`")
        is_plain = not self and not any(jet.field in self.arguments for jet in jets_in(expression))
        return expression if is_plain else self._pulled(expression, {})

    def _pulled(self, node: sp.Expr, known: dict[sp.Expr, sp.Expr]) -> sp.Expr:
        if node not in known:
            known[node] = self._pulled_anew(node, known)
        return known[node]

    def _pulled_anew(self, node: sp.Expr, known: dict[sp.Expr, sp.Expr]) -> sp.Expr:
        if jet := as_jet(node):
            value = Jet(jet.field, (0,) * len(jet.orders)).symbol
            for axis in (k for k, count in enumerate(jet.orders) for _ in range(count)):
                value = self._along(value, axis)
            return on_side(value, jet.side)
        if node.is_Symbol and node.name.startswith("x_"):
            return on_side(self.position(int(node.name[4:])), int(node.name[2]))
        if node.is_Symbol and node.name.startswith("n_") and self:
            return self._normals.get(node, node)
        if isinstance(node, Partial):
            return self._along(self._pulled(node.args[0], known), int(node.args[1]))
        if isinstance(node, Positive | Magnitude | Delta) and (plane := self._plane(node.args[0])):
            level, steepness = plane
            if isinstance(node, Magnitude):
                return (2 * Positive(level) - 1) * self._pulled(node.args[0], known)
            return Positive(level) if isinstance(node, Positive) else Delta(level) / steepness
        if isinstance(node, Positive) and self._is_in_cores(node.args[0]):
            return node
        return node.func(*(self._pulled(each, known) for each in node.args)) if node.args else node

    def _plane(self, level: sp.Expr) -> tuple[sp.Expr, float] | None:
        """Return a level that is linear in an endless coordinate as one that is linear in the
        box's, so that a cut can follow it exactly, and how much steeper the first one is."""
        for axis, stretch in self.stretches.items():
            x = coordinate(axis)
            if level.free_symbols == {x} and not stretch.varies and level.diff(x).is_Number:
                if (slope := level.diff(x)) == 0:
                    return None
                zero = stretch.unshaped(-level.xreplace({x: sp.S.Zero}) / slope)
                return slope * (x - zero), float(self.slope(axis, zero))
        return None

    def _is_in_cores(self, level: sp.Expr) -> bool:
        """Tell whether a level is that of an ellipsoid which the map leaves where it is."""
        axes = list(map(coordinate, axes_in(level)))
        if level.free_symbols != set(axes) or not axes or not level.is_polynomial(*axes):
            return False
        bends = [level.diff(x, 2) for x in axes]
        slopes = [level.diff(x) for x in axes]
        is_round = all(s.free_symbols == {x} for s, x in zip(slopes, axes, strict=True))
        if not is_round or not all(b.is_Number and b * bends[0] > 0 for b in bends):
            return False
        center = {
            x: -s.xreplace({x: sp.S.Zero}) / b for x, s, b in zip(axes, slopes, bends, strict=True)
        }
        for axis, bend in zip(axes_in(level), bends, strict=True):
            reach, stretch = abs(2 * level.xreplace(center) / bend) ** 0.5, self.stretches.get(axis)
            ends = center[coordinate(axis)] - reach, center[coordinate(axis)] + reach
            if stretch and (stretch.varies or any(stretch.unshaped(end) != end for end in ends)):
                return False
        return True

    def end_at(self, axis: int, given: Mapping[int, sp.Expr]) -> sp.Expr | None:
        """Return the end of the box, if a coordinate is given as the end of its range."""
        stretch, others = self.stretches[axis], {coordinate(k): x for k, x in given.items()}
        for end, edge in zip(stretch.ends, stretch.box, strict=True):
            gaps = (given[axis] - end, (given[axis] - end).xreplace(others))
            if any(map(_vanishes, gaps)):
                return sp.Float(edge)
        return None

    def inside(self, given: Mapping[int, sp.Expr]) -> dict[int, sp.Expr]:
        """Return, in the box's coordinates, a place for which some of the user's are `given`.

        Both sides of the result may hold the coordinates of the point from which it is seen.
        """
        moved, found = {k for k, x in given.items() if x != coordinate(k)}, {}
        for axis, value in given.items():
            is_same = not moved & {axis, *self.depends_on(axis)}
            if axis not in self.stretches:
                found[axis] = self.pulled(value)
            elif is_same or (end := self.end_at(axis, given)) is not None:
                found[axis] = value if is_same else end
            else:
                if value.has(INFINITY):
                    raise InputError(f"the range of {self.names[axis]} has no such end")
                at = {coordinate(k): x for k, x in given.items()}
                found[axis] = self.pulled(self.inverse(axis).xreplace(at))
            if jets_in(found[axis]):
                raise InputError(
                    f"where {self.names[axis]} lies depends on an unknown; within a range that is "
                    "unknown, only an output can be taken at another place than its ends"
                )
        return found

    def fixed(self, given: Mapping[int, sp.Expr]) -> dict[int, float] | None:
        """Return the same as numbers, if the place is square to the box's axes."""
        found = self.inside(given)
        is_square = all(value.is_Number for value in found.values())
        return {axis: float(value) for axis, value in found.items()} if is_square else None


def _vanishes(gap: sp.Expr) -> bool:
    """Tell whether two spellings of one formula were subtracted, up to rounding."""
    if gap == 0 or gap.has(INFINITY):
        return bool(gap == 0)
    symbols = sorted(gap.free_symbols, key=str)
    for first in (0.37, 0.83):
        at = {symbol: sp.Float(first + 0.11 * k) for k, symbol in enumerate(symbols)}
        terms = [term.xreplace(at) for term in sp.Add.make_args(gap)]
        if not all(term.is_Number for term in terms):
            return False
        if abs(sum(terms)) > 1e-12 * sum(map(abs, terms)):
            return False
    return True
