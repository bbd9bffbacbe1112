"""Read the equations, and join those of different regions into one for each field."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np
import sympy as sp

from adaptive_dd.arrays import Array
from adaptive_dd.errors import InputError, located, quoted
from adaptive_dd.expressions.complex_parts import parts
from adaptive_dd.expressions.parser import Parser, unchained
from adaptive_dd.expressions.symbols import Jump, Where, expanded, has_normal, jets_in
from adaptive_dd.problem.reading.names import Names
from adaptive_dd.problem.statements.point_sources import PointSource, with_singular, without_deltas
from adaptive_dd.problem.statements.regions import Regions


@dataclass(frozen=True, eq=False)
class Law:
    """One real equation as it was typed, `residual = 0`, and the regions in which it holds.

    The residual is in the coordinates of the box, and `as_typed` is the same in the user's.
    """

    text: str
    residual: sp.Expr
    regions: tuple[int, ...] = ()
    as_typed: sp.Expr = sp.S.Zero


@dataclass(frozen=True, eq=False)
class Equations:
    """For each field, the laws that govern it in the regions where it exists.

    Without regions each entry holds one law, and they stay in the order in which they were typed.
    So many `hidden` fields follow, which have no laws and exist everywhere.
    """

    laws: tuple[tuple[Law, ...], ...]
    regions: Regions
    hidden: int = 0

    @property
    def residuals(self) -> tuple[sp.Expr, ...]:
        """One residual for each field, which is zero where the field does not exist."""
        return tuple(self._joined(laws) for laws in self.laws)

    def _joined(self, laws: Sequence[Law]) -> sp.Expr:
        pieces = [(self.regions.test_of(law.regions), law.residual) for law in laws]
        everywhere = sum(len(law.regions) for law in laws) == len(self.regions)
        last = pieces.pop()[1] if everywhere else sp.S.Zero
        return reduce(lambda rest, piece: Where(*piece, rest), reversed(pieces), last)

    def law(self, field: int, region: int) -> Law | None:
        return next((law for law in self.laws[field] if region in law.regions), None)

    def home(self, expression: sp.Expr) -> list[int]:
        """Return the regions in which all the fields exist that `expression` uses there."""
        return [
            region
            for region in range(len(self.regions))
            if all(
                jet.field >= len(self.laws) or self.law(jet.field, region)
                for jet in jets_in(self.regions.restricted(expression, region))
            )
        ]

    @property
    def presence(self) -> Array:
        """Whether each field exists in each region, shape (regions, fields)."""
        fields, regions = range(len(self.laws)), range(len(self.regions))
        own = [[self.law(f, r) is not None for f in fields] for r in regions]
        return np.array([row + [True] * self.hidden for row in own], bool)

    def exists(self, points: Array) -> Array:
        if self.presence.all():
            return np.ones((len(points), len(self.laws) + self.hidden), bool)
        return self.regions.touched(points) @ self.presence

    def order(self, field: int, region: int, axes: Sequence[int] | None = None) -> int:
        """Return a field's order in the equations of a region, in all or along some axes."""
        laws = filter(None, (self.law(other, region) for other in range(len(self.laws))))
        residuals = (expanded(self.regions.restricted(law.residual, region)) for law in laws)
        return max(
            (
                jet.order if axes is None else sum(jet.orders[axis] for axis in axes)
                for residual in residuals
                for jet in jets_in(residual)
                if jet.field == field
            ),
            default=0,
        )

    def less(self, growth: Sequence[sp.Expr]) -> "Equations":
        """Return the equations of the fields less their `growth`, in the user's coordinates.

        Its derivatives are taken in those too, where they are exact however far out.
        """

        def regular(law: Law) -> Law:
            residual = self.regions.domain.map.pulled(with_singular(law.as_typed, growth))
            return replace(law, residual=self.regions.within(residual, law.regions))

        return replace(self, laws=tuple(tuple(map(regular, own)) for own in self.laws))

    def mapped(self, change: Callable[[sp.Expr], sp.Expr]) -> "Equations":
        laws = tuple(
            tuple(replace(law, residual=change(law.residual)) for law in own) for own in self.laws
        )
        return replace(self, laws=laws)


def real_parts(text: str, residual: sp.Expr) -> list[tuple[str, sp.Expr]]:
    """Return an equation or a condition as it is or, if it is complex, as two real ones."""
    real, imaginary = parts(residual)
    if imaginary == 0 or real == 0:
        return [(text, real + imaginary)]
    return [(f"{text} (real part)", real), (f"{text} (imaginary part)", imaginary)]


def read_equations(texts: Sequence[str], names: Names) -> tuple[Equations, list[PointSource]]:
    """Return the equations without their point sources, and those sources."""
    laws, sources = [], []
    for text in texts:
        with located(f"equation {quoted(text)}"):
            for law in (law for one in unchained(text, names.scope) for law in _laws(one, names)):
                residual, found = without_deltas(law.text, law.residual, law.regions, names)
                laws.append(replace(law, residual=residual))
                sources += found
    fields, afar = names.scope.shown, [term.value for term in names.terms.terms]
    used = {jet.field for jet in jets_in(sp.Tuple(*afar, *(law.residual for law in laws)))}
    if sources and names.domain.map:
        raise InputError(
            "a point source cannot lie in a range that is endless or varies; cut a small hole "
            "round it, and give the flux there, or use a narrow Gaussian"
        )
    if not names.regions and len(laws) != len(fields):
        twice = " A complex one counts as two." * bool(names.scope.complex_fields)
        raise InputError(
            f"there are {len(fields)} field(s) and {len(laws)} equation(s), and each field needs "
            f"one.{twice} A coefficient that is to be inferred belongs under [unknowns]"
            + ", and what determines it in `conditions`"
            * bool(names.determined)
        )
    for field in sorted(set(range(len(fields))) - used):
        raise InputError(f"the field `{fields[field]}` appears in no equation")
    by_field = _by_field(laws, names) if names.regions else tuple((law,) for law in laws)
    return Equations(by_field, names.regions), sources


def _laws(text: str, names: Names) -> list[Law]:
    parser, regions = Parser(text, names.scope), names.regions
    residual = parser.equation()
    where = read_regions(parser, regions) if parser.accept("in") else tuple(range(len(regions)))
    if parser.next.kind in ("between", "at") or residual.has(Jump):
        raise InputError("what holds on a boundary or between regions belongs in `conditions`")
    parser.expect("end")
    if has_normal(residual):
        raise InputError("a normal has a meaning only in a condition or an output")
    typed = names.terms.localised(residual)
    laws = [
        Law(title, regions.within(names.in_box(part), where), where, part)
        for title, part in real_parts(text, typed)
    ]
    for axis in names.scope.sweep:
        if any(jet.orders[axis] for jet in jets_in(expanded(typed))):
            raise InputError(
                f"it has a derivative by {names.scope.coordinates[axis]}, so that is no parameter; "
                "remove it from `sweep`"
            )
    if not all(jets_in(expanded(law.residual)) for law in laws):
        raise InputError(f"{'a part of ' * (len(laws) > 1)}it says nothing about a field")
    return laws


def read_regions(parser: Parser, regions: Regions) -> tuple[int, ...]:
    """Read the names of one or more regions, in the order in which they stand."""
    found: list[int] = []
    while not found or parser.accept("and", "or", ","):
        name = parser.next.text
        parser.expect("name")
        found.append(regions.index(name))
    return tuple(dict.fromkeys(found))


def _by_field(laws: Sequence[Law], names: Names) -> tuple[tuple[Law, ...], ...]:
    """In each region, give each field the equation in which its derivatives are highest."""
    from scipy.optimize import linear_sum_assignment

    regions, fields = names.regions, names.scope.shown
    governed: list[dict[Law, list[int]]] = [{} for _ in fields]
    for region, name in enumerate(regions.names):
        here = [law for law in laws if region in law.regions]
        weights = np.zeros((len(here), len(fields)))
        for row, law in zip(weights, here, strict=True):
            for jet in jets_in(expanded(regions.restricted(law.residual, region))):
                if jet.field < len(fields):
                    row[jet.field] += 10.0**jet.order / max(sum(n > 0 for n in jet.orders), 1) ** 2
        present = np.flatnonzero(weights.any(axis=0))
        if not here:
            raise InputError(f"no equation holds in the region `{name}`")
        if len(present) != len(here):
            raise InputError(
                f"the region `{name}` has {len(here)} equation(s), which hold {len(present)} "
                f"field(s) ({', '.join(fields[k] for k in present)}), and each field needs one"
            )
        for row, column in zip(*linear_sum_assignment(-weights[:, present]), strict=True):
            governed[present[column]].setdefault(here[row], []).append(region)
    for field in (field for field, own in zip(fields, governed, strict=True) if not own):
        raise InputError(f"the field `{field}` appears in no equation")
    return tuple(
        tuple(replace(law, regions=tuple(where)) for law, where in own.items()) for own in governed
    )
