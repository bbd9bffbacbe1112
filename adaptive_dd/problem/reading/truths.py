"""Read all of `[reference]`: the fields, and the true values of outputs and unknowns."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import sympy as sp

from adaptive_dd.errors import InputError, located, quoted
from adaptive_dd.expressions.complex_parts import IMAGINARY
from adaptive_dd.expressions.operations import scalar
from adaptive_dd.expressions.parser import parse, parse_number
from adaptive_dd.expressions.scope import Scope
from adaptive_dd.problem.data.reference import Reference, read_reference
from adaptive_dd.problem.reading.names import Names
from adaptive_dd.problem.reading.source import Source
from adaptive_dd.problem.statements.outputs import Output
from adaptive_dd.problem.statements.regions import absent_in
from adaptive_dd.problem.statements.unknowns import Substitution, Unknown, holds_unknown


def read_truths(
    given: dict[str, Any], names: Names, outputs: Sequence[Output], source: Source
) -> Reference:
    """Read the table. In its formulas, an unknown stands for its true value."""
    scope, numbered = names.scope, [output.name for output in outputs]
    entries = _in_real_parts(given, {*scope.fields, *numbered})
    values, functions = {}, {}
    for unknown in (unknown for unknown in names.unknowns if unknown.name in entries):
        with located(f"`{unknown.name}`"):
            if unknown.of:
                functions[unknown.name] = _function(entries.pop(unknown.name), unknown, scope)
            else:
                values[unknown.name] = _number(entries.pop(unknown.name), scope)
    scope = _with_values(scope, Substitution(names.unknowns, {**values, **functions}))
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
    return replace(reference, formulas=formulas, values=values, functions=functions)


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
