"""Parse the text of a condition into real residuals, each with its place."""

from dataclasses import dataclass

import sympy as sp

from adaptive_dd.errors import InputError
from adaptive_dd.expressions.parser import Parser, unchained
from adaptive_dd.expressions.symbols import Delta, Jump, expanded, has_normal, jets_in, varies
from adaptive_dd.problem.reading.names import Names
from adaptive_dd.problem.statements.equations import read_regions, real_parts
from adaptive_dd.problem.statements.places import Place, read_places, unit_position
from adaptive_dd.problem.statements.unknowns import Substitution, holds_unknown


@dataclass(frozen=True, eq=False)
class Statement:
    """`residual = 0` at any of the `places`, or on the edge `between` two regions.

    A tie takes its jets of side 1 at the `other` place, in the user's units. A `constraint` speaks
    of unknowns and of no field. The residual is in the coordinates of the box, and `as_typed` is
    the same in the user's. One that `is_placeless`, such as a norm, is still as it was parsed.
    """

    text: str
    residual: sp.Expr
    places: list[Place]
    other: dict[int, float] | None = None
    between: tuple[int, int] | None = None
    constraint: bool = False
    as_typed: sp.Expr = sp.S.Zero
    is_placeless: bool = False


def read_statements(text: str, names: Names) -> list[Statement]:
    return [each for one in unchained(text, names.scope) for each in _statements(one, names)]


def _statements(text: str, names: Names) -> list[Statement]:
    parser = Parser(text, names.scope, fixes_places=_calls_say_where(text, names))
    residual = expanded(parser.equation())
    if residual.has(Delta):
        raise InputError("`delta` is unsupported in a condition; use a narrow Gaussian")
    functions = {unknown.name: sp.Dummy() for unknown in names.unknowns if unknown.of}
    # With every unknown function at a constant, what is left shows whether a field is meant.
    flattened = Substitution(names.unknowns, functions)(residual)
    constraint = not jets_in(flattened) and holds_unknown(residual)
    places, between = [Place(names.regions)], None
    if parser.accept("between"):
        between = read_edge(parser, names)
    elif residual.has(Jump):
        raise InputError("`jump` needs two regions, as in `jump(u) = 0 between A and B`")
    elif parser.accept("at") or parser.next.kind == "in":
        places = read_places(parser, names.regions)
    elif constraint and not varies(residual):
        places = []
    elif not parser.places and jets_in(residual) and parser.next.kind == "end":
        if _has_bare_field(residual, names) or has_normal(residual):
            raise InputError("say where it holds, as in `at x = 0`, `on boundary` or `u(0, t) = 0`")
        return [Statement(*part, [], is_placeless=True) for part in real_parts(text, residual)]
    parser.expect("end")
    first, other = [*parser.places, None, None][:2]
    if first and between:
        raise InputError("a condition between regions cannot also fix a place")
    if first and other and first.keys() != other.keys():
        raise InputError("its two places must fix the same coordinates")
    for place in places:
        for axis, value in (first or {}).items():
            place.fix(axis, value)
    parts = real_parts(text, names.terms.localised(residual))
    if not constraint and not all(jets_in(part) for _, part in parts):
        raise InputError(f"{'a part of ' * (len(parts) > 1)}it says nothing about a field")
    return [
        Statement(title, expanded(names.in_box(part)), places, other, between, constraint, part)
        for title, part in parts
    ]


def _has_bare_field(residual: sp.Expr, names: Names) -> bool:
    return any(jet.field < len(names.scope.shown) for jet in jets_in(residual))


def _calls_say_where(text: str, names: Names) -> bool:
    """Tell whether calls such as `u(0, t)` say where a condition holds, or read a field elsewhere.

    They do the second where they cannot do the first: if they are more than the two places of a
    tie, or if the condition names another place for a field that stands without a call.
    """
    parser, domain = Parser(text, names.scope), names.domain
    residual = parser.equation()
    calls = [domain.map.fixed(given) for given in parser.calls]
    if None in calls or len({tuple(call.items()) for call in calls if call}) > 2:
        return False
    if not (calls and _has_bare_field(residual, names) and parser.accept("at")):
        return True
    return not any(
        ((place.named or place.zeros) and set(domain.space) <= set(call))
        or any(
            place.fixed[k] != unit_position(k, call[k], domain) for k in {*call} & {*place.fixed}
        )
        for place in read_places(parser, names.regions)
        for call in filter(None, calls)
    )


def read_edge(parser: Parser, names: Names) -> tuple[int, int]:
    """Read `A and B`: two regions that meet."""
    regions = names.regions
    found = read_regions(parser, regions)
    if len(found) != 2:
        raise InputError("write `between A and B`, with two different regions")
    first, second = found
    if (first, second) not in regions.edges:
        raise InputError(f"`{regions.names[first]}` and `{regions.names[second]}` do not meet")
    return first, second
