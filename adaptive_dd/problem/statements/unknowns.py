"""The constants and functions that `[unknowns]` asks to infer, and how they are given values."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from math import inf
from typing import Any, TypeAlias

import sympy as sp

from adaptive_dd.errors import InputError, quoted, suggestion
from adaptive_dd.expressions.lookups import (
    Evaluator,
    Lookup,
    Supplied,
    lookups_in,
    refuse_bad_arguments,
)
from adaptive_dd.expressions.operations import scalar
from adaptive_dd.expressions.parser import parse_number
from adaptive_dd.expressions.scope import Scope
from adaptive_dd.expressions.symbols import Jet, expanded, unknown_constant

UnknownValue: TypeAlias = "float | sp.Expr | Evaluator"
"""A number; for a function also a formula in its arguments, or code that evaluates it."""

_KEYS = ("guess", "range", "of")


@dataclass(frozen=True, eq=False)
class Unknown:
    """A constant, or a function `of` some coordinates and fields, which lies in [lower, upper].

    `symbol` stands for it in expressions; a function's `symbol.args` are its arguments.
    """

    name: str
    symbol: sp.Expr
    of: tuple[str, ...] = ()
    guess: float = 0.0
    lower: float = -inf
    upper: float = inf

    def appears_in(self, expression: sp.Expr) -> bool:
        if not self.of:
            return self.symbol in expression.free_symbols
        return any(node.supplied is self.symbol.supplied for node in lookups_in(expression))


def declare_unknown(name: str, given: Any, scope: Scope) -> Unknown:
    """Read what an unknown depends on. Its numbers may use parameters, so they are read later."""
    if not isinstance(given, dict):
        raise InputError(f"write {name} = {{ guess = 1 }}, with the right order of magnitude")
    for key in given.keys() - set(_KEYS):
        raise InputError(f"unknown key {quoted(key)}{suggestion(key, _KEYS)}")
    of = [given["of"]] if isinstance(given.get("of"), str) else given.get("of", [])
    arguments = [*scope.coordinates, *scope.fields]
    if not isinstance(of, list):
        raise InputError(f'`of` lists coordinates or fields, as in of = ["{arguments[0]}"]')
    refuse_bad_arguments(of, arguments)
    if not of:
        is_fitted = name in scope.unknowns
        symbol = (
            unknown_constant(scope.unknowns.index(name)) if is_fitted else scope.lookup(name).value
        )
        return Unknown(name, symbol)
    return Unknown(name, Supplied(name)(*(scalar(scope.lookup(a).value) for a in of)), tuple(of))


def with_guess(unknown: Unknown, given: dict[str, Any], scope: Scope) -> Unknown:
    if "guess" not in given:
        raise InputError("it needs a `guess`, of the right order of magnitude")
    ends = given.get("range", [-inf, inf])
    if not isinstance(ends, list) or len(ends) != 2:
        raise InputError("`range` is a pair of numbers, such as [0, inf]")
    lower, upper = (end if end in (-inf, inf) else _number(end, scope) for end in ends)
    guess = _number(given["guess"], scope)
    if not lower < upper:
        raise InputError(f"its range must start, at {lower:g}, below its end, {upper:g}")
    if not lower <= guess <= upper:
        raise InputError(f"its guess, {guess:g}, is outside its range [{lower:g}, {upper:g}]")
    return replace(unknown, guess=guess, lower=lower, upper=upper)


def _number(given: Any, scope: Scope) -> float:
    if type(given) not in (int, float, str):
        raise InputError(f"{quoted(given)} is not a number")
    return parse_number(given, scope)


def holds_unknown(expression: sp.Expr) -> bool:
    return any(symbol.name.startswith("k_") for symbol in expression.free_symbols) or any(
        node.supplied.evaluate is None for node in lookups_in(expression)
    )


class Substitution:
    """Puts values in the place of some unknowns."""

    def __init__(self, unknowns: Sequence[Unknown], values: Mapping[str, UnknownValue]) -> None:
        given = [(unknown, values[unknown.name]) for unknown in unknowns if unknown.name in values]
        self._constants = {u.symbol: sp.Float(value) for u, value in given if not u.of}
        self._functions = {u.symbol.supplied: (u, _function(u.name, v)) for u, v in given if u.of}

    def __call__(self, expression: sp.Expr) -> sp.Expr:
        if self._functions:
            expression = expression.replace(self._is_given, self._value_of)
        return expression.xreplace(self._constants) if self._constants else expression

    def _is_given(self, node: sp.Expr) -> bool:
        return isinstance(node, Lookup) and node.supplied in self._functions

    def _value_of(self, node: Lookup) -> sp.Expr:
        unknown, value = self._functions[node.supplied]
        if isinstance(value, Supplied):
            return value(*node.args, orders=node.orders)
        for argument, order in zip(unknown.symbol.args, node.orders, strict=True):
            value = value.diff(argument, order)
        return value.xreplace(dict(zip(unknown.symbol.args, node.args, strict=True)))


def _function(name: str, value: UnknownValue) -> "Supplied | sp.Expr":
    if isinstance(value, sp.Expr):
        return value
    return Supplied(name, value) if callable(value) else sp.Float(value)


def as_jets(expression: sp.Expr, unknowns: Sequence[Unknown], fields: int) -> sp.Expr:
    """Write unknown k as the field number `fields + k`, so that a compiled form has its slopes.

    The orders of its jets count along its own arguments, so those of a constant are empty. A
    function must stand at its own arguments, not at others as in `k(300)`.
    """
    expression, jets = expanded(expression), {}
    for index, unknown in enumerate(unknowns, fields):
        if not unknown.of:
            jets[unknown.symbol] = Jet(index, ()).symbol
        for node in lookups_in(expression) if unknown.of else ():
            if node.supplied is unknown.symbol.supplied and node.args == unknown.symbol.args:
                jets[node] = Jet(index, node.orders).symbol
    return expression.xreplace(jets)
