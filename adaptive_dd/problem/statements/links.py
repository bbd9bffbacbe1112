"""The statements that are not local: what defines each integral, and conditions without a place."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np
import sympy as sp

from adaptive_dd.arrays import Array
from adaptive_dd.errors import InputError, located, quoted
from adaptive_dd.expressions.coordinate_map import INFINITY
from adaptive_dd.expressions.form import compiled, evaluate
from adaptive_dd.expressions.nonlocal_terms import OverSpace, OverVariable, Probe, Term
from adaptive_dd.expressions.symbols import (
    Jet,
    axes_in,
    coordinate,
    expanded,
    has_normal,
    jets_in,
    on_side,
)
from adaptive_dd.geometry.domain import Domain
from adaptive_dd.problem.reading.names import Names
from adaptive_dd.problem.statements.equations import Equations
from adaptive_dd.problem.statements.parsing import Statement
from adaptive_dd.problem.statements.reductions import Reduction, Reductions

MAX_PLACES = 8
"""A symbol names its side by one digit."""

MAX_KERNEL_DIMENSION = 2
"""An integral that differs from point to point makes the tiles along its line dense. In more
coordinates than this, their factors outgrow any memory before they resolve a solution."""

_OUTSIDE = 1e-7


@dataclass(frozen=True, eq=False)
class Part:
    """One number for each point at which a link holds: a sum of the `integrand` over some nodes.

    The nodes lie `over` a place in space, and are the integrand's side 0. Otherwise side 0 is the
    point itself, and side j is at the coordinates `places[j - 1]`. If there are `limits`, all of
    these hold one more coordinate, which runs between them.
    """

    integrand: sp.Expr
    places: tuple[tuple[sp.Expr, ...], ...] = ()
    limits: tuple[sp.Expr, sp.Expr] | None = None
    over: Reduction | None = None

    def reads_along(self, axis: int) -> bool:
        """Tell whether it reads the fields at other values of a coordinate than the point's."""
        return any(place[axis] != coordinate(axis) for place in self.places) or bool(
            self.over and axis in self.over.fixed
        )


@dataclass(frozen=True, eq=False)
class Link:
    """`residual = 0`, in which the field k without derivatives stands for part k.

    It holds at all values of the coordinates `axes`. It may define the `field` of that number.
    """

    text: str
    residual: sp.Expr
    parts: tuple[Part, ...]
    axes: tuple[int, ...]
    field: int | None = None

    def is_everywhere(self, domain: Domain) -> bool:
        """Tell whether it is imposed at all points, and not only at one place in space."""
        return bool(set(self.axes) & set(domain.space)) or len(self.axes) == domain.dimension

    def mapped(self, change: Callable[[sp.Expr], sp.Expr]) -> "Link":
        parts = (replace(part, integrand=change(part.integrand)) for part in self.parts)
        return replace(self, parts=tuple(parts))

    @property
    def jets(self) -> list[Jet]:
        return sorted({jet for part in self.parts for jet in compiled(part.integrand).jets})

    @property
    def linear(self) -> bool:
        constant = {Jet(k, ()).symbol for k, p in enumerate(self.parts) if not jets_in(p.integrand)}
        residual = self.residual.xreplace(dict.fromkeys(constant, sp.S.One))
        return all(compiled(each).linear for each in (residual, *(p.integrand for p in self.parts)))


def read_links(
    placeless: Sequence[Statement], names: Names, laws: Equations, periodic: Collection[int]
) -> tuple[Link, ...]:
    """Return the links of these conditions, and of all the terms that are solved for."""
    reader, terms, links = _Reader(names, laws, periodic), names.terms, []
    for statement in placeless:
        with located(f"condition {quoted(statement.text)}"):
            links.append(reader.link(statement.text, statement.residual))
    for field, term in enumerate(terms.solved_for, terms.first):  # A term may add those within it.
        with located(quoted(term.text)):
            value = Jet(field, (0,) * names.domain.dimension).symbol
            links.append(replace(reader.link(term.text, value - terms.symbol(term)), field=field))
    return tuple(links)


@dataclass
class _Reader:
    names: Names
    laws: Equations
    periodic: Collection[int]

    def link(self, text: str, residual: sp.Expr) -> Link:
        domain, terms = self.names.domain, self.names.terms
        axes, parts, stand_ins = domain.map.axes_of(residual), list[Part](), {}

        def stand_in(part: Part) -> sp.Expr:
            parts.append(part)
            return sp.Symbol(f"part {len(parts) - 1}")

        for jet, term in terms.terms_in(residual).items():
            if isinstance(term, OverSpace) and not jet.order:
                found, reductions = self._over_space(term)
                sums = {r.symbol: stand_in(Part(r.integrand, over=r)) for r in reductions}
                stand_ins[jet.symbol] = found.xreplace(sums)
            elif not jet.order:
                stand_ins[jet.symbol] = stand_in(self._at_places(term))
        residual = expanded(self.names.in_box(residual.xreplace(stand_ins)))
        residual = residual.xreplace(
            {j.symbol: stand_in(Part(j.symbol)) for j in jets_in(residual)}
        )
        numbered = {sp.Symbol(f"part {k}"): Jet(k, ()).symbol for k in range(len(parts))}
        axes = axes.union(*map(domain.map.depends_on, axes))
        is_kernel = axes & set(domain.space) and any(part.limits for part in parts)
        if is_kernel and domain.dimension > MAX_KERNEL_DIMENSION:
            raise InputError(
                f"an integral that varies in space is dense, and is limited to problems of "
                f"{MAX_KERNEL_DIMENSION} coordinates; declare a field whose derivative is the "
                "integrand, such as w_x = u, or write the kernel as a sum of products with "
                "integral(...) over all of space"
            )
        return Link(text, residual.xreplace(numbered), tuple(parts), tuple(sorted(axes)))

    def _over_space(self, term: OverSpace) -> tuple[sp.Expr, list[Reduction]]:
        domain = self.names.domain
        if not domain.space:
            t = domain.names[domain.time or 0]
            raise InputError(
                f"there is no space to integrate over; name a variable and its limits, as in "
                f"integral({self.names.scope.fields[0]}(s), s, {domain.lower[0]:g}, {t})"
            )
        reductions = Reductions(self.names, self.laws, self.periodic, at_one_moment=True)
        place = reductions.read(term.place)
        found = reductions.reduced("mean" if term.is_mean else "integral", term.value, place)
        return found, reductions.found

    def _at_places(self, term: Term) -> Part:
        """Give each field that the term reads elsewhere a side of its own."""
        terms, box = self.names.terms, self.names.domain.map
        value = terms.symbol(term) if isinstance(term, Probe) else term.value
        sides: dict[tuple[sp.Expr, ...], int] = {}
        moved = {}
        for jet, probe in terms.terms_in(value).items():
            is_running = len(box.names) in terms.axes_of(probe)
            if is_running and (jet.order or terms.variable in self._within(probe)):
                raise InputError(
                    "the variable of an integral cannot stand in a derivative of a field at "
                    "another place, or in a second integral; write u_x(s) for the derivative"
                )
            if isinstance(probe, Probe) and not jet.order:
                side = sides.setdefault(probe.arguments, len(sides) + 1)
                running = {on_side(terms.variable, side): terms.variable}
                moved[jet.symbol] = on_side(terms.localised(probe.value), side).xreplace(running)
        if len(sides) > MAX_PLACES:
            raise InputError(f"an integral is limited to fields at {MAX_PLACES} places")
        value = value.xreplace(moved)
        if has_normal(value):
            raise InputError("it has no normal; write the derivative along a coordinate")
        limits = term.limits if isinstance(term, OverVariable) else None
        part = self._in_box(Part(value, tuple(sides), limits))
        self._refuse_outside(part)
        return part

    def _within(self, term: Term) -> set[sp.Expr]:
        """Return the variable if a term within this one holds it."""
        terms = self.names.terms
        inner = [term] if not isinstance(term, Probe) else terms.terms_in(term.value).values()
        is_held = any(len(terms.map.names) in terms.axes_of(each) for each in inner)
        return {terms.variable} if is_held else set()

    def _in_box(self, part: Part) -> Part:
        """Rewrite a part for the box. A variable along a stretched axis runs in the box."""
        box, s = self.names.domain.map, self.names.terms.variable
        along = [(k, p) for p in part.places for k in box.stretches if p[k] == s and part.limits]
        integrand, places = expanded(self.names.in_box(part.integrand)), []
        if not along:
            if part.limits and sp.Tuple(*part.limits).has(INFINITY):
                raise InputError("an endless integral must read a field along an endless range")
            places = [tuple(box.inside(dict(enumerate(p))).values()) for p in part.places]
            limits = part.limits and (box.pulled(part.limits[0]), box.pulled(part.limits[1]))
            return Part(integrand, tuple(places), limits)
        (axis, place), stretch = along[0], box.stretches[along[0][0]]
        if any(place[k] != coordinate(k) for k in box.depends_on(axis)):
            raise InputError(
                "along a range that varies, the other coordinates must stay as they are"
            )
        position = box.pulled(stretch.origin) + box.pulled(stretch.span) * stretch.shape(s)
        for each in part.places:
            given = {k: x for k, x in enumerate(each) if (k, x) != (axis, s)}
            found = {k: x.xreplace({s: position}) for k, x in box.inside(given).items()}
            places.append(tuple(found.get(k, s) for k in range(len(each))))
        low, high = (box.inside({axis: limit})[axis] for limit in part.limits or ())
        return Part(
            integrand.xreplace({s: position}) * box.slope(axis, s), tuple(places), (low, high)
        )

    def _refuse_outside(self, part: Part) -> None:
        domain = self.names.domain
        if jets_in(sp.Tuple(*(part.limits or ()), *(x for p in part.places for x in p))):
            raise InputError(
                "a place or a limit may depend only on the coordinates, or be the end of a range; "
                "for a product write u*(...)"
            )
        points = domain.to_user(domain.spread(7))
        if part.limits:
            low, high = (evaluate(limit, points) for limit in part.limits)
            shares = np.resize([0.0, 1.0, 0.31, 0.77, 0.5], len(points))
            points = np.column_stack([points, low + shares * (high - low)])
        for place in part.places:
            unit = located_at(place, points, self.names.domain, self.periodic)
            is_inside = np.isfinite(unit.sum(axis=1)).all() and domain.is_near(unit, _OUTSIDE).all()
            if not is_inside:
                is_delay = domain.time in axes_in(place[domain.time or 0])
                raise InputError(
                    "it reads a field outside the domain; "
                    + "keep the time within its range, as in u(max(t - 1, 0)), or " * is_delay
                    + "check the place and the limits. For a product write u*(...)"
                )


def located_at(
    place: Sequence[sp.Expr], points: Array, domain: Domain, periodic: Collection[int]
) -> Array:
    """Return the place that is read from some points of the box, in unit coordinates."""
    unit = domain.to_unit(np.column_stack([evaluate(each, points) for each in place]))
    for axis in periodic:
        wraps = np.abs(unit[:, axis]) > 1
        unit[wraps, axis] = (unit[wraps, axis] + 1) % 2 - 1
    return unit
