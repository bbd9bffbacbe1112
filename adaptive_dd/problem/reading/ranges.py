"""Read the ranges of `[domain]` that are endless, or that depend on coordinates or unknowns."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from graphlib import CycleError, TopologicalSorter
from math import inf
from typing import Any

import numpy as np
import sympy as sp

from adaptive_dd.arrays import Array, sobol
from adaptive_dd.errors import InputError, located, quoted
from adaptive_dd.expressions.coordinate_map import INFINITY, CoordinateMap, Stretch
from adaptive_dd.expressions.form import compiled
from adaptive_dd.expressions.operations import number, scalar
from adaptive_dd.expressions.parser import Parser, parse, parse_number
from adaptive_dd.expressions.scope import Scope
from adaptive_dd.expressions.symbols import breakpoints, coordinate, expanded, has_normal, jets_in
from adaptive_dd.geometry.domain import Domain
from adaptive_dd.geometry.positions import positions_of
from adaptive_dd.problem.schema import ProblemFile
from adaptive_dd.problem.statements.unknowns import holds_unknown

Ends = tuple[sp.Expr, sp.Expr]

_LENGTHS = 2.0 ** np.arange(-100, 100)
_TAIL_TO_DECAY = 4
"""A tail is this many times the length over which the solution is expected to change."""

_MARGIN = 0.25
"""The part of an endless range that stays as it is reaches so much further than the shapes."""


def read_ends(ranges: Mapping[str, Any], scope: Scope) -> dict[int, Ends]:
    """Return the ends of each range that is more than two finite numbers, by axis."""
    found = {}
    for axis, (name, given) in enumerate(ranges.items()):
        if isinstance(given, list) and len(given) == 2:
            with located(f"the range of `{name}`"):
                low, high = (_end(each, scope) for each in given)
                if not (low.is_Number and high.is_Number):
                    _refuse_bad_ends((low, high), axis, scope)
                    found[axis] = low, high
    return found


def _end(given: Any, scope: Scope) -> sp.Expr:
    if isinstance(given, str):
        return scalar(parse(given, scope).value)
    if type(given) not in (int, float):
        raise InputError(f"{quoted(given)} is neither a number nor an expression")
    return (
        int(np.sign(given)) * INFINITY if abs(given) == inf else number(parse_number(given, scope))
    )


def _refuse_bad_ends(ends: Ends, axis: int, scope: Scope) -> None:
    for end, far in zip(ends, (-INFINITY, INFINITY), strict=True):
        if end.has(INFINITY) and end != far:
            raise InputError("an endless range starts at -inf, or ends at inf")
        if holds_unknown(end):
            raise InputError(
                "it cannot depend on what is fitted to observations, or on an eigenvalue; write "
                "the equations for a coordinate from 0 to 1, in which that is a coefficient"
            )
        is_unknown = all(jet.field in scope.map.guesses and not jet.order for jet in jets_in(end))
        if not is_unknown or has_normal(end) or axis in scope.map.axes_of(end):
            raise InputError(
                "it may depend only on the other coordinates, and on the values of unknowns that "
                f"do not depend on {scope.coordinates[axis]}"
            )
    if axis in scope.sweep:
        raise InputError("a parameter is swept between two finite numbers")


def with_stretches(
    file: ProblemFile, scope: Scope, ends: Mapping[int, Ends], shapes: tuple[Array, Array]
) -> CoordinateMap:
    """Return the map for these ranges. `shapes` are the corners of the box around the shapes."""
    uses = {axis: scope.map.axes_of(sp.Tuple(*pair)) & set(ends) for axis, pair in ends.items()}
    try:
        order = list(TopologicalSorter(uses).static_order())
    except CycleError:
        raise InputError("the ranges depend on each other in a cycle") from None
    stretches = {}
    for axis in order:
        (low, high), held = ends[axis], (shapes[0][axis], shapes[1][axis])
        tails = low == -INFINITY, high == INFINITY
        if not any(tails):
            stretches[axis] = Stretch(ends[axis], low, high - low)
            continue
        near = sp.S.Zero if all(tails) else high if tails[0] else low
        start, origin = (float(near), sp.S.Zero) if near.is_Number else (0.0, near)
        core = (start, start)
        if held[0] < held[1]:
            margin = _MARGIN * (held[1] - held[0])
            core = (
                min(held[0] - margin, inf if tails[1] else start) if tails[0] else start,
                max(held[1] + margin, -inf if tails[0] else start) if tails[1] else start,
            )
        stretch = Stretch(ends[axis], origin, core=(float(core[0]), float(core[1])), tails=tails)
        stretches[axis] = replace(stretch, length=_tail_length(file, scope, axis, stretch))
    if any(s.varies for s in stretches.values()) and file.shapes:
        raise InputError(
            "shapes cannot be combined with a range that varies; give the range as numbers, and "
            "the curved wall as a shape with a `level`"
        )
    return replace(scope.map, stretches=stretches)


def refuse_closed_ranges(domain: Domain) -> None:
    """Refuse a range whose end is not beyond its start, with any unknown at its guess."""
    for axis, stretch in domain.map.stretches.items():
        ends = np.tile(domain.spread(10), (2, 1, 1))
        ends[..., axis] = [[-1], [1]]
        low, high = (positions_of(each, domain)[:, axis] for each in ends)
        if stretch.varies and not (low < high).all():
            guess = "; check the guess of its unknown" * bool(jets_in(sp.Tuple(*stretch.ends)))
            raise InputError(
                f"the range of `{domain.names[axis]}`: its start must be below its end at all "
                f"values of the other coordinates{guess}"
            )


def _residuals(texts: Sequence[str], scope: Scope) -> Iterator[sp.Expr]:
    """Yield what can be read before the domain is known. Faults are reported later."""
    for text in texts:
        with suppress(InputError):
            residual = expanded(Parser(text, scope).equation())
            names = (s for s in residual.free_symbols if s.name[:2] not in ("x_", "u_"))
            residual = residual.xreplace({s: sp.Integer(s.name.startswith("n_")) for s in names})
            compiled(residual)
            yield residual


def _tail_length(file: ProblemFile, scope: Scope, axis: int, stretch: Stretch) -> float:
    """Return the longest of the lengths that the shapes, the equations and the data suggest.

    Any length gives the right solution, but a poor one takes more tiles.
    """
    ranges = np.tile([0.0, 1.0], (len(scope.coordinates), 1))
    for k, given in enumerate(file.domain.values()):
        with suppress(InputError, TypeError, ValueError):
            ranges[k] = [parse_number(each, scope) for each in given]
    points = np.tile(ranges[:, 0] + 0.4 * np.ptp(ranges, axis=1), (len(_LENGTHS), 1))
    equations = list(_residuals(file.equations, scope))
    residuals = [*equations, *_residuals(file.conditions, scope)]
    found = []
    for sign, start in zip((-1, 1), stretch.core, strict=True):
        if stretch.tails[sign > 0]:
            points[:, axis] = start + sign * _LENGTHS
            with np.errstate(all="ignore"):
                found += [
                    _balance(each, points, axis, np.ptp(ranges, axis=1)) for each in equations
                ]
                found += [_reach(each, points, axis, start) for each in residuals]
    least = max(np.ptp(stretch.core) / 2, 1e-4 * np.abs(stretch.core).max())
    length = max(_TAIL_TO_DECAY * max(found, default=0), least * (max(found, default=0) > 0))
    return float(2 ** np.round(np.log2(length or np.abs(stretch.core).max() or 1.0)))


def _balance(equation: sp.Expr, points: Array, axis: int, sizes: Array) -> float:
    """Return the length at which the derivatives along an axis no longer outweigh the rest."""
    form = compiled(equation)
    orders = np.array([jet.orders for jet in form.jets])
    if not len(orders) or not orders[:, axis].any():
        return 0.0
    lengths = np.where(np.arange(len(sizes)) == axis, _LENGTHS[:, None], sizes)
    state = np.array([[0.0 if jet.order else 1.0] for jet in form.jets])
    terms = np.abs(form.at([points]).slopes(state)) / (lengths[None] ** orders[:, None]).prod(
        axis=2
    )
    for leading in (orders[:, axis] > 0, orders[:, axis] == orders[:, axis].max()):
        outweighs = terms[leading].sum(axis=0) > 1.5 * terms[~leading].sum(axis=0)
        if len(turns := np.flatnonzero(outweighs[:-1] & ~outweighs[1:])):
            return float(_LENGTHS[turns[0] + 1])
    return 0.0


def _reach(residual: sp.Expr, points: Array, axis: int, start: float) -> float:
    """Return half the distance within which the data switch, or do most of their changing."""
    x, form = coordinate(axis), compiled(residual)
    levels = (level for level in breakpoints(residual) if level.free_symbols == {x})
    slopes = ((level, level.diff(x)) for level in levels)
    found = [
        abs(float(f.xreplace({x: sp.Float(start)}) / s))
        for f, s in slopes
        if s.is_Number and s != 0
    ]
    state = sobol(1, 6)[: len(form.jets)] if len(form.jets) <= 64 else np.ones((len(form.jets), 1))
    steps = np.abs(np.diff(np.nan_to_num(form.at([points]).values(state), posinf=0, neginf=0)))
    is_bounded = steps[:20].sum() + steps[-20:].sum() < 1e-6 * steps.sum()
    if is_bounded and steps.max() < 1e20:
        found.append(_LENGTHS[1 + np.searchsorted(np.cumsum(steps), 0.7 * steps.sum())])
    return max(found, default=0.0) / 2
