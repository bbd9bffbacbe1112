"""Read `[eigenvalues]`, and make of the equations for one mode a problem for all that are wanted.

In that problem the modes are fields side by side, `u_1`, `u_2`, ..., and their eigenvalues are its
unknowns. So all that follows a solve, from `predict` to the exports, takes it like any other.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np
import sympy as sp

from adaptive_dd.errors import InputError, located, quoted, suggestion
from adaptive_dd.expressions.complex_parts import IMAGINARY
from adaptive_dd.expressions.form import compiled
from adaptive_dd.expressions.parser import parse_number
from adaptive_dd.expressions.scope import Parsed, Scope
from adaptive_dd.expressions.symbols import (
    Jet,
    Magnitude,
    expanded,
    jets_in,
    sign,
    unknown_constant,
)
from adaptive_dd.problem.model import Problem, Spectrum
from adaptive_dd.problem.reading.names import Names
from adaptive_dd.problem.schema import ProblemFile
from adaptive_dd.problem.statements.formulas import Formulas
from adaptive_dd.problem.statements.outputs import Output, outputs_reader
from adaptive_dd.problem.statements.unknowns import Unknown

MAX_COUNT, MAX_MODE_FIELDS = 32, 64
"""Each mode takes its own solves, and each of its fields a last layer on every tile."""

_KEYS, _POWERS = ("count", "near"), (1, 2, 3, 4)
_EIGENVALUE = unknown_constant(0)
_NONLINEAR = (
    "For a nonlinear eigenvalue, move it to [unknowns] with a guess, and add a norm to the "
    'conditions, such as "integral({0}^2) = 1"'
)


def refuse_bad_company(file: ProblemFile) -> None:
    """Refuse what cannot go with eigenvalues, before anything is read."""
    if len(file.eigenvalues) > 1:
        raise InputError("[eigenvalues]: one problem has one name for its eigenvalues")
    clashes = {
        "[unknowns] or [observations]": (
            file.unknowns or file.observations,
            "give their values under [parameters]",
        ),
        "`sweep`": (file.sweep, "give the parameter one value, and search once for each"),
        "`time`": (file.time, "write the mode's equation, with the eigenvalue for the rate"),
    }
    for what, (is_there, remedy) in clashes.items() if file.eigenvalues else ():
        if is_there:
            raise InputError(f"[eigenvalues] cannot be combined with {what}; {remedy}")


def _request(name: str, given: Any, scope: Scope) -> tuple[int, float | None]:
    if not isinstance(given, dict):
        raise InputError(f"write {name} = {{ count = 3 }}, with `near` for other than the lowest")
    for key in given.keys() - set(_KEYS):
        raise InputError(f"unknown key {quoted(key)}{suggestion(key, _KEYS) or '; give `count`'}")
    count, near = given.get("count", 1), given.get("near")
    most = min(MAX_COUNT, MAX_MODE_FIELDS // len(scope.fields))
    if type(count) is not int or not 1 <= count <= most:
        raise InputError(
            f"`count` is a whole number from 1 to the limit of {most}; for higher modes, ask for "
            "those `near` a value"
        )
    if near is not None and type(near) not in (int, float, str):
        raise InputError(f"`near`: {quoted(near)} is not a number")
    return count, None if near is None else parse_number(near, scope)


def _as_power(power: int) -> Callable[[sp.Expr], sp.Expr]:
    """Return what writes an expression of the eigenvalue as one of this power of it."""
    positive = sp.Dummy(positive=True)
    root = {_EIGENVALUE: positive ** sp.Rational(1, power)}
    return lambda expression: expression.xreplace(root).xreplace({positive: _EIGENVALUE})


def _power_in(pencil: Problem, name: str) -> int:
    """Return the power of the eigenvalue in which the problem is linear, as it is in omega^2."""
    residuals = [expanded(residual) for residual in pencil.symbolic.residuals]
    if not any(residual.has(_EIGENVALUE) for residual in residuals):
        raise InputError(f"no equation or condition uses `{name}`")
    for power in _POWERS:
        slopes = (_as_power(power)(each).diff(_EIGENVALUE) for each in residuals)
        if not any(slope.has(_EIGENVALUE) and slope.expand().has(_EIGENVALUE) for slope in slopes):
            return power
    u = pencil.fields[0]
    raise InputError(
        f"the problem must be linear in `{name}`, or in one power of it. Name the whole factor as "
        f"the eigenvalue, or declare a field such as v = {name}*{u}. " + _NONLINEAR.format(u)
    )


def _refuse_sources(pencil: Problem) -> None:
    if pencil.links or pencil.singular:
        raise InputError(
            "a mode cannot be read at another place or under an integral, nor have a point source. "
            "Modes have norm 1 without a condition. " + _NONLINEAR.format(pencil.fields[0])
        )
    if not pencil.linear:
        raise InputError("the problem is not linear. " + _NONLINEAR.format(pencil.fields[0]))
    laws = [law for own in pencil.laws.laws for law in own]
    points = pencil.domain.to_user(pencil.domain.spread(8))
    statements: list[Any] = [*laws, *pencil.conditions, *pencil.between]
    for each in statements:
        form = compiled(each.residual)
        at_rest = form.at([points] * 2, points).values(np.zeros((len(form.jets), 1)))
        if np.nan_to_num(at_rest).any():
            raise InputError(
                f"{quoted(each.text)} has a term without a field, so no multiple of a mode solves "
                "it; remove that. Modes have norm 1 without a condition"
            )


def _of_mode(name: str, mode: int, scope: Scope) -> str:
    stem, _, part = name.rpartition("_")
    return f"{stem}_{mode}_{part}" if stem in scope.complex_fields else f"{name}_{mode}"


def _moved(expression: sp.Expr, field_of: Callable[[int], int]) -> sp.Expr:
    jets = jets_in(expression)
    return expression.xreplace({j.symbol: j._replace(field=field_of(j.field)).symbol for j in jets})


def _mode_formulas(one: Formulas, mode: int) -> Formulas:
    shift = mode * len(one.equations)

    def shifted(expression: sp.Expr) -> sp.Expr:
        own = expression.xreplace({_EIGENVALUE: unknown_constant(mode)})
        return _moved(own, lambda field: field + shift)

    found = one.mapped(shifted)
    between = (replace(b, fields=frozenset(k + shift for k in b.fields)) for b in found.between)
    return replace(found, between=tuple(between))


def with_modes(pencil: Problem, file: ProblemFile, names: Names) -> tuple[Problem, Names]:
    """Return the problem of all the wanted modes, and its names, from that of one."""
    ((name, given),), scope = file.eigenvalues.items(), pencil.scope
    with located(f"eigenvalue `{name}`"):
        count, near = _request(name, given, scope)
        _refuse_sources(pencil)
        power = _power_in(pencil, name)
    scales = replace(pencil.scales, offsets=0 * pencil.scales.offsets)
    pencil = replace(pencil, scales=scales, symbolic=pencil.symbolic.mapped(_as_power(power)))
    numbered = product(range(1, count + 1), scope.fields)
    fields = tuple(_of_mode(field, mode, scope) for mode, field in numbered)
    unknowns = tuple(Unknown(f"{name}_{k + 1}", unknown_constant(k)) for k in range(count))
    for taken in scope.declared & {*fields, *(unknown.name for unknown in unknowns)}:
        raise InputError(f"`{taken}` is the name of a mode or of its eigenvalue; choose another")
    spectrum = Spectrum(
        name, count, None if near is None else near * abs(near) ** (power - 1), power, pencil
    )
    modes = [_mode_formulas(pencil.symbolic, mode) for mode in range(count)]
    laws = replace(pencil.laws, laws=tuple(own for each in modes for own in each.laws.laws))
    symbolic = Formulas(
        tuple(equation for each in modes for equation in each.equations),
        tuple(condition for each in modes for condition in each.conditions),
        _outputs(file.outputs, spectrum, names, fields),
        laws,
        tuple(between for each in modes for between in each.between),
        pencil.singular_part * count,
    )
    tiled = {key: np.tile(getattr(scales, key), count) for key in ("offsets", "sizes", "given")}
    scope = replace(scope, fields=fields, unknowns=tuple(unknown.name for unknown in unknowns))
    problem = replace(
        pencil,
        scope=scope,
        symbolic=symbolic,
        unknowns=unknowns,
        values=dict.fromkeys(scope.unknowns, 1.0),
        scales=replace(scales, **tiled),
        spectrum=spectrum,
    )
    return problem.with_unknowns({}), replace(names, scope=scope, unknowns=())


def _outputs(
    given: Mapping[str, str], spectrum: Spectrum, names: Names, fields: tuple[str, ...]
) -> tuple[Output, ...]:
    """Read outputs of `u_2` or `E_2`. One that says plain `u` or `E` is taken for every mode."""
    scope, pencil, count = names.scope, spectrum.pencil, spectrum.count
    own, meanings = len(scope.fields), dict(scope.parameters)
    for mode in range(1, count + 1):
        meanings[f"{spectrum.name}_{mode}"] = Parsed(unknown_constant(mode))
        for name in scope.complex_fields:
            first = mode * own + scope.fields.index(f"{name}_re")
            real, imaginary = (Jet(first + k, (0,) * pencil.dimension).symbol for k in (0, 1))
            meanings[f"{name}_{mode}"] = Parsed(real + IMAGINARY * imaginary)
    wide = replace(names, scope=replace(scope, fields=scope.fields + fields, parameters=meanings))
    laws = replace(pencil.laws, laws=pencil.laws.laws * (count + 1))
    solved = map(unknown_constant, range(count))
    roots = [
        k if spectrum.power == 1 else sign(k) * Magnitude(k) ** (1 / spectrum.power) for k in solved
    ]

    def taken_for(output: Output, mode: int, title: str) -> Output:
        values = {unknown_constant(k): root for k, root in enumerate([roots[mode], *roots])}
        symbols = {r.symbol: sp.Symbol(f"{r.symbol}_{mode}") for r in output.reductions}
        moved = output.mapped(
            lambda each: _moved(
                each.xreplace(values | symbols), lambda k: k + mode * own if k < own else k - own
            )
        )
        reductions = tuple(replace(r, symbol=symbols[r.symbol]) for r in moved.reductions)
        return replace(moved, name=title, reductions=reductions)

    outputs = []
    for output in outputs_reader(given, wide, laws, pencil.periodic)({}):
        used = sp.Tuple(output.expression, *(each.integrand for each in output.reductions))
        if count > 1 and (used.has(_EIGENVALUE) or any(j.field < own for j in jets_in(used))):
            outputs += [taken_for(output, k, f"{output.name}_{k + 1}") for k in range(count)]
        else:
            outputs.append(taken_for(output, 0, output.name))
    if names.terms.solved_for:
        raise InputError("[outputs]: with [eigenvalues], take one integral in each output")
    return tuple(outputs)
