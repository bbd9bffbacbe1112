"""Read all of `[reference]`: the fields, and the true values of outputs and unknowns."""

from dataclasses import replace
from typing import Any

import sympy as sp

from adaptive_dd.errors import InputError, located, quoted
from adaptive_dd.expressions.complex_parts import IMAGINARY
from adaptive_dd.expressions.operations import scalar
from adaptive_dd.expressions.parser import parse, parse_number
from adaptive_dd.expressions.scope import Parsed, Scope
from adaptive_dd.problem.data.reference import Reference, read_reference
from adaptive_dd.problem.model import Problem
from adaptive_dd.problem.reading.names import Names
from adaptive_dd.problem.reading.source import Source
from adaptive_dd.problem.statements.regions import absent_in
from adaptive_dd.problem.statements.unknowns import Substitution, Unknown, holds_unknown


def read_truths(given: dict[str, Any], names: Names, problem: Problem, source: Source) -> Reference:
    """Read the table. In its formulas, an unknown stands for its true value."""
    scope = replace(names.scope, fields=problem.shown)
    numbered = [output.name for output in problem.outputs]
    entries = _in_real_parts(given, {*scope.fields, *numbered})
    values, functions = _eigenvalues(entries, problem, scope), {}
    for unknown in (u for u in (*names.unknowns, *names.determined) if u.name in entries):
        with located(f"`{unknown.name}`"):
            if unknown.of:
                functions[unknown.name] = _function(entries.pop(unknown.name), unknown, scope)
            else:
                values[unknown.name] = _number(entries.pop(unknown.name), scope)
    scope = _with_values(scope, Substitution(names.unknowns, {**values, **functions}))
    truths = {name: Parsed(sp.sympify(value)) for name, value in (values | functions).items()}
    scope = replace(scope, parameters={**scope.parameters, **truths})
    for name in (name for name in numbered if name in entries):
        with located(f"`{name}`"):
            values[name] = _number(entries.pop(name), scope)
    reference = read_reference(entries, scope, names.domain, source)
    formulas = {}
    for field, formula in reference.formulas.items():
        if holds_unknown(formula) or formula.has(IMAGINARY):
            raise InputError(
                f"the formula for `{scope.fields[field]}` must be real, and any unknown in it "
                "needs its true value here too"
            )
        formulas[field] = formula.xreplace(dict.fromkeys(absent_in(formula), sp.S.Zero))
    modes = problem.spectrum.count if problem.spectrum else 0
    return replace(reference, formulas=formulas, values=values, functions=functions, modes=modes)


def _eigenvalues(entries: dict[str, Any], problem: Problem, scope: Scope) -> dict[str, float]:
    """Take the true eigenvalues out of the entries. A single mode may go without its number."""
    if not (spectrum := problem.spectrum):
        return {}
    for name in set(entries) & set(spectrum.pencil.fields):
        entries[problem.fields[spectrum.pencil.fields.index(name)]] = entries.pop(name)
    given = entries.pop(spectrum.name, [])
    with located(f"`{spectrum.name}`"):
        truths = [_number(each, scope) for each in (given if isinstance(given, list) else [given])]
    return dict(zip(scope.unknowns, truths, strict=False))


def _in_real_parts(given: dict[str, Any], real: set[str]) -> dict[str, Any]:
    entries: dict[str, Any] = {}
    for name, value in given.items():
        if name not in real and {f"{name}_re", f"{name}_im"} <= real:
            entries |= {f"{name}_{part}": f"{part}({value})" for part in ("re", "im")}
        else:
            entries[name] = value
    return entries


def _number(given: Any, scope: Scope) -> float:
    if type(given) not in (int, float, str):
        raise InputError(f"{quoted(given)} is not a number")
    return parse_number(given, scope)


def _function(given: Any, unknown: Unknown, scope: Scope) -> sp.Expr:
    if not isinstance(given, str):
        return sp.Float(_number(given, scope))
    formula = scalar(parse(given, scope).value)
    if not formula.free_symbols <= set(unknown.symbol.args) or holds_unknown(formula):
        raise InputError(f"it may depend only on {', '.join(unknown.of)}")
    return formula


def _with_values(scope: Scope, substitution: Substitution) -> Scope:
    parameters = {
        name: replace(parsed, value=substitution(parsed.value))
        if isinstance(parsed.value, sp.Expr)
        else parsed
        for name, parsed in scope.parameters.items()
    }
    return replace(scope, parameters=parameters)
