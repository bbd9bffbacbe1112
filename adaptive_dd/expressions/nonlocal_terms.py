"""Terms that read the fields elsewhere: integrals, and a field at another place.

The parser writes each as the value of a field with a number from `_FIRST` on, so that it adds,
multiplies and differentiates like any other. One that an equation or a condition uses then becomes
a real field, which is solved for with the rest. All else in the problem stays local.
"""

from dataclasses import dataclass, field, replace

import sympy as sp

from adaptive_dd.errors import InputError
from adaptive_dd.expressions.complex_parts import IMAGINARY, parts
from adaptive_dd.expressions.coordinate_map import CoordinateMap
from adaptive_dd.expressions.symbols import Delta, Jet, Jump, coordinate, expanded, jets_in

_FIRST = 100


@dataclass(frozen=True)
class Probe:
    """An expression at the point whose coordinates are `arguments`."""

    value: sp.Expr
    arguments: tuple[sp.Expr, ...]
    text: str = field(compare=False)


@dataclass(frozen=True)
class OverSpace:
    """The integral or the mean over space, or over a `place` as an output would name it."""

    value: sp.Expr
    is_mean: bool
    place: str
    text: str = field(compare=False)


@dataclass(frozen=True)
class OverVariable:
    """The integral between two `limits` of a variable, which stands as one more coordinate."""

    value: sp.Expr
    limits: tuple[sp.Expr, sp.Expr]
    text: str = field(compare=False)


Term = Probe | OverSpace | OverVariable


@dataclass(eq=False)
class NonlocalTerms:
    """The terms that have been read, and those that are `solved_for`, as fields from `first` on."""

    map: CoordinateMap
    first: int
    terms: list[Term] = field(default_factory=list)
    solved_for: list[Term] = field(default_factory=list)

    @property
    def variable(self) -> sp.Symbol:
        return coordinate(len(self.map.names))

    def symbol(self, term: Term) -> sp.Expr:
        """Return what stands for a term: a value or, if the term is complex, a sum of two."""
        if term.value.has(Delta, Jump):
            raise InputError("an integral cannot hold `delta` or `jump`; read the field at a place")
        real, imaginary = parts(expanded(term.value))
        if imaginary != 0:
            first, second = (self.symbol(replace(term, value=each)) for each in (real, imaginary))
            return first + IMAGINARY * second
        if (term := replace(term, value=real)) not in self.terms:
            self.map.arguments[_FIRST + len(self.terms)] = self.axes_of(term)
            self.terms.append(term)
        return Jet(_FIRST + self.terms.index(term), (0,) * len(self.map.names)).symbol

    def axes_of(self, term: Term) -> tuple[int, ...]:
        """Return the axes along which a term varies."""
        axes_of, d = self.map.axes_of, len(self.map.names)
        if isinstance(term, OverSpace):
            return tuple(axis for axis in range(d) if axis not in self.map.space)
        if isinstance(term, Probe):
            read = (term.arguments[axis] for axis in axes_of(term.value) - {d})
            return tuple(sorted(axes_of(sp.Tuple(*read)) | (axes_of(term.value) & {d})))
        return tuple(sorted(axes_of(sp.Tuple(term.value, *term.limits)) - {d}))

    def terms_in(self, expression: sp.Expr) -> dict[Jet, Term]:
        jets = (jet for jet in jets_in(expression) if jet.field >= _FIRST)
        return {jet: self.terms[jet.field - _FIRST] for jet in jets}

    def localised(self, expression: sp.Expr) -> sp.Expr:
        """Return an expression with each of its terms as a field that is solved for."""
        fields = {}
        for jet, term in self.terms_in(expression).items():
            if term not in self.solved_for:
                axes = set(self.axes_of(term))
                axes = axes.union(*map(self.map.depends_on, axes))
                self.map.arguments[self.first + len(self.solved_for)] = tuple(sorted(axes))
                self.solved_for.append(term)
            fields[jet.symbol] = jet._replace(field=self.first + self.solved_for.index(term)).symbol
        return expression.xreplace(fields)
