"""A recursive-descent parser from text to SymPy trees. Nothing is ever executed."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

import sympy as sp

from adaptive_dd.errors import InputError, quoted
from adaptive_dd.expressions import operations
from adaptive_dd.expressions.complex_parts import IMAGINARY
from adaptive_dd.expressions.coordinate_map import INFINITY
from adaptive_dd.expressions.lookups import Lookup
from adaptive_dd.expressions.nonlocal_terms import OverSpace, OverVariable, Probe, Term
from adaptive_dd.expressions.operations import Value, scalar
from adaptive_dd.expressions.scope import Parsed, Scope, refuse_high_order
from adaptive_dd.expressions.symbols import Where, axes_in, coordinate, expanded, jets_in
from adaptive_dd.expressions.tokens import Token, tidy, tokenize

MAX_DEPTH = 40
MAX_SIZE = 50_000
DERIVATIVE_GROWTH = 3
"""What one derivative counts as doing to an expression's size, by the product rule."""

_COMPARISONS = ("<", "<=", ">", ">=")
_FACTOR_STARTS = ("name", "operator", "leibniz", "(")


class Parser:
    """Reads one text, in which the call form, such as `u(0, t)`, reads a field at another place.

    `calls` collects the coordinates that those give. If the parser `fixes_places`, they say instead
    where a condition holds, and `places` collects them in the box's coordinates.
    """

    def __init__(self, text: str, scope: Scope, fixes_places: bool = False) -> None:
        self._fixes_places, self.in_integral, self._has_variable = fixes_places, False, False
        self.calls: list[dict[int, sp.Expr]] = []
        self.text = tidy(text)
        self.scope = scope
        self.tokens = tokenize(self.text, scope.coordinates, scope.declared)
        self.position = 0
        self.places: list[dict[int, float]] = []
        self.size = self.depth = self.deepest = 0

    @property
    def next(self) -> Token:
        return self.tokens[self.position]

    def accept(self, *kinds: str) -> Token | None:
        """Take the next token if it is of one of these kinds."""
        if self.next.kind not in kinds:
            return None
        self.position += 1
        return self.tokens[self.position - 1]

    def expect(self, kind: str) -> None:
        if self.next.kind != kind:
            raise self._unexpected("nothing more" if kind == "end" else f"`{kind}`")
        self.position += kind != "end"

    def equation(self) -> sp.Expr:
        """Read `LEFT = RIGHT`, and return LEFT - RIGHT."""
        left = self.member()
        self.expect("=")
        difference = left - self.member()
        refuse_high_order(max((jet.order for jet in jets_in(expanded(difference))), default=0))
        return difference

    def member(self) -> sp.Expr:
        """Read one side of an equation."""
        return scalar(self._chosen(self.sum()))

    def expression(self) -> Value:
        """Read a value or a test; a test is 1 where it holds and 0 elsewhere."""
        return self._chosen(self._disjunction())

    def _chosen(self, value: Value) -> Value:
        """Read the rest of `value if test else other`, if there is any."""
        if not self.accept("if"):
            return value
        with self.nested():
            test = scalar(self._disjunction())
            self.expect("else")
            return Where(test, scalar(value), self.member())

    def _disjunction(self) -> Value:
        value = self._conjunction()
        while self.accept("or"):
            value = 1 - (1 - scalar(value)) * (1 - scalar(self._conjunction()))
        return value

    def _conjunction(self) -> Value:
        value = self.comparison()
        while self.accept("and"):
            value = scalar(value) * scalar(self.comparison())
        return value

    def comparison(self) -> Value:
        if self.accept("not"):
            with self.nested():
                return 1 - scalar(self.comparison())
        left, tests = self.sum(), []
        while mark := self.accept(*_COMPARISONS):
            right = self.sum()
            tests.append(operations.compare(scalar(left), mark.kind, scalar(right)))
            left = right
        return sp.Mul(*tests) if tests else left

    def sum(self) -> Value:
        terms = [self._product()]
        while self.next.kind in ("+", "-"):
            terms.append(self._product())
        return terms[0] if len(terms) == 1 else operations.add(terms)

    def _product(self) -> Value:
        start = self.next.start
        value = self._signed()
        while True:
            if self.accept("*") or self.next.kind in _FACTOR_STARTS:
                value = operations.multiply(value, self._signed())
            elif slash := self.accept("/"):
                value = operations.multiply(value, operations.power(self._signed(), sp.Integer(-1)))
                self._refuse_two_readings(start, slash)
            else:
                return value

    def _refuse_two_readings(self, start: int, mark: Token) -> None:
        """Refuse a product without `*` right after a divisor or an exponent."""
        if self.next.kind not in _FACTOR_STARTS:
            return
        head = self.text[start : mark.stop].strip()
        middle, rest = self.text[mark.stop : self.next.start].strip(), self.next.start
        self._signed()
        tail = self.text[rest : self.next.start].strip()
        raise InputError(
            f"{quoted(self.text[start : self.next.start].strip())} has two readings: write "
            f"{quoted(f'({head}{middle})*{tail}')} or {quoted(f'{head}({middle}*{tail})')}"
        )

    def _signed(self) -> Value:
        if mark := self.accept("+", "-"):
            with self.nested():
                value = self._signed()
            return operations.multiply(sp.Integer(-1), value) if mark.kind == "-" else value
        start = self.next.start
        value = self._marked()
        if caret := self.accept("^"):
            with self.nested():
                value = operations.power(value, self._signed())
            if self.next.start == self.tokens[self.position - 1].stop:
                self._refuse_two_readings(start, caret)
        return value

    def _marked(self) -> Value:
        """Read an atom with its subscript, its primes, its place and its superscript."""
        before, first = self.size, self.next
        value = self._atom()
        word = self.next.text
        is_subscript = word[:1] == "_" and word not in self.scope.declared
        if is_subscript and (axes := self.scope.subscripts(word[1:])):
            self.position += 1
            value = self._differentiated(value, axes, before)
        primes = 0
        while self.accept("'"):
            primes += 1
        if primes:
            axes = [k for k in range(len(self.scope.coordinates)) if k not in self.scope.sweep]
            if len(axes) != 1:
                axes = [k for k in axes if k in self.scope.map.axes_of(scalar(value))]
            if len(axes) != 1:
                raise InputError("a prime needs a problem in one coordinate; write u_x or u_t")
            value = self._differentiated(value, axes * primes, before)
        named = first.kind in ("name", "leibniz") and self.tokens[self.position - 1].kind != ")"
        if named and self.next.kind == "(" and first.text != "π":
            value = self._placed(scalar(value), first)
        if raised := self.accept("raised"):
            if not raised.text.removeprefix("-").isdigit() or len(raised.text) > 4:
                raise InputError(f"{quoted(raised.text)} is no exponent")
            value = operations.power(value, sp.Integer(raised.text))
        return value

    def _atom(self) -> Value:
        before = self.size
        self._grow(1)
        if token := self.accept("number"):
            value, unit = operations.number(float(token.text)), self.next
            attached = unit.start == token.stop and unit.text in ("i", "j")
            if attached and self.scope.complex_fields and unit.text not in self.scope.declared:
                self.position += 1
                return value * IMAGINARY
            return value
        if self.next.kind == "(":
            parts = self.arguments()
            if len(parts) > 1 and len(parts) != len(self.scope.space):
                raise InputError("a comma separates arguments; write decimals with a point")
            return parts[0] if len(parts) == 1 else tuple(map(scalar, parts))
        if token := self.accept("operator"):
            return self._applied(token.text, [self._operand()], before)
        if token := self.accept("leibniz"):
            operand = self._named(token.text) if token.text else self._operand()
            return self._differentiated(operand, list(token.axes), before)
        token = self.accept("name")
        if token is None:
            raise self._unexpected("a number, a name or a bracket")
        if self.next.kind == "(" and token.text not in self.scope.declared:
            return self._called(token.text, before)
        return self._named(token.text)

    def _called(self, name: str, before: int) -> Value:
        """Read a name that is not declared, and stands before a bracket."""
        if name == "diff":
            return self._diff(before)
        if name in ("integral", "integrate", "mean", "average"):
            return self._integral(is_mean=name in ("mean", "average"))
        if name in operations.FUNCTIONS or name in operations.VECTOR_CALCULUS:
            return self._applied(name, self.arguments(), before)
        return self._named(name)

    def _operand(self) -> Value:
        with self.nested():
            return self._atom()

    def _named(self, name: str) -> Value:
        meaning = self.scope.lookup(name)
        self._grow(meaning.size)
        is_formula = name in self.scope.parameters and not getattr(meaning.value, "is_Atom", False)
        with self.nested(meaning.depth + is_formula):
            return meaning.value

    def arguments(self) -> list[Value]:
        self.expect("(")
        with self.nested():
            values = [self.expression()]
            while self.accept(","):
                values.append(self.expression())
        self.expect(")")
        return values

    def _applied(self, name: str, arguments: list[Value], before: int) -> Value:
        order = {"grad": 1, "div": 1, "laplace": 2, "laplacian": 2}.get(name, 0)
        copies = 2 ** (len(arguments) - 1) if name[:3] in ("min", "max") else 1
        copies *= 2 if name.lower() in ("sign", "heaviside") else DERIVATIVE_GROWTH**order
        self._grow((self.size - before) * (copies - 1))
        return operations.call(name, arguments, self.scope.space)

    def _diff(self, before: int) -> Value:
        operand, *steps = self.arguments()
        symbols = [coordinate(axis) for axis in range(len(self.scope.coordinates))]
        axes: list[int] = []
        for step in map(scalar, steps):
            if step in symbols:
                axes.append(symbols.index(step))
            elif axes and step.is_Integer and step > 0:
                refuse_high_order(int(step))
                axes += [axes[-1]] * (int(step) - 1)
            else:
                axes = []
                break
        if not axes:
            raise InputError("write diff(expression, x), diff(u, x, 2) or diff(u, x, y)")
        return self._differentiated(operand, axes, before)

    def _differentiated(self, value: Value, axes: Sequence[int | None], before: int) -> Value:
        refuse_high_order(len(axes))
        self._grow((self.size - before) * (DERIVATIVE_GROWTH ** len(axes) - 1))
        return self.scope.derivative(value, axes)

    def _placed(self, value: sp.Expr, name: Token) -> sp.Expr:
        """Read the brackets of `u(0, t)`, of `f(x)`, or of a table at other arguments."""
        arguments = list(map(scalar, self.arguments()))
        is_table = isinstance(value, Lookup) and value.supplied.name == name.text
        if is_table and len(arguments) == len(value.args):
            return value.func(*arguments)
        return self._at(value, name, arguments)

    def completed(self, value: sp.Expr, name: Token, arguments: list[sp.Expr]) -> list[sp.Expr]:
        """Return all the coordinates of `u(0)`: swept ones, and those that an unknown does not
        depend on, may be left out."""
        scope, every = self.scope, range(len(self.scope.coordinates))
        own = sorted(scope.map.axes_of(value))
        for axes in (
            every,
            own,
            *([k for k in each if k not in scope.sweep] for each in (every, own)),
        ):
            is_place = all(jet.field in scope.map.guesses for jet in jets_in(sp.Tuple(*arguments)))
            if len(axes) == len(arguments) and is_place:
                given = dict(zip(axes, arguments, strict=True))
                return [given.get(axis, coordinate(axis)) for axis in every]
        raise InputError(
            f"`{name.text}(...)` takes ({', '.join(scope.coordinates[k] for k in own)}), in the "
            "order of [domain], each as its name or a number; "
            f"for a product write {name.text}*(...)"
        )

    def _at(self, value: sp.Expr, name: Token, arguments: list[sp.Expr]) -> sp.Expr:
        names = self.scope.coordinates
        symbols = [coordinate(axis) for axis in range(len(names))]
        if not jets_in(value):
            own = set(map(coordinate, axes_in(value)))
            if self.in_integral and name.text not in names and len(own) == len(arguments) > 0:
                return value.xreplace(dict(zip(sorted(own, key=str), arguments, strict=True)))
            if name.text in names or not own or not own <= set(arguments) <= set(symbols):
                raise InputError(f"`{name.text}` is not a function; write {name.text}*(...)")
            return value
        arguments = self.completed(value, name, arguments)
        given = {axis: x for axis, x in enumerate(arguments) if x != symbols[axis]}
        if not given:
            return value
        if self.in_integral or not self._fixes_places:
            self.calls += [given] * (not self.in_integral)
            return self._term(Probe(value, tuple(arguments), self._text_from(name)))
        if (place := self.scope.map.fixed(given)) not in self.places:
            self.places.append(place or {})
        value, side = expanded(value), self.places.index(place or {})
        moved = {jet.symbol: jet._replace(side=side).symbol for jet in jets_in(value)}
        return value.xreplace(moved | {symbols[k]: x for k, x in given.items() if x.is_Number})

    def _text_from(self, first: Token) -> str:
        return self.text[first.start : self.tokens[self.position - 1].stop]

    def _term(self, term: Term) -> sp.Expr:
        if self.scope.terms is None:
            raise InputError(f"{quoted(term.text)} belongs in an equation or a condition")
        return self.scope.terms.symbol(term)

    def _commas(self) -> list[int]:
        """Return where the arguments that follow end: at their commas, and at their bracket."""
        depth, found = 0, []
        for position, token in enumerate(self.tokens[self.position :], self.position):
            depth += (token.kind == "(") - (token.kind == ")")
            if (depth == 1 and token.kind == ",") or not depth:
                found.append(position)
            if not depth:
                return found
        return [*found, len(self.tokens) - 1]

    def has_variable(self) -> bool:
        """Tell whether the arguments that follow are an integrand, a variable and two limits."""
        ends = self._commas()
        return len(ends) == 4 and ends[1] == ends[0] + 2 and self.tokens[ends[0] + 1].kind == "name"

    def _integral(self, is_mean: bool) -> sp.Expr:
        """Read `integral(e)`, `integral(e, place)` or `integral(e, s, a, b)`, or a mean alike."""
        first, ends, outer = self.tokens[self.position - 1], self._commas(), self.scope
        name = self.tokens[ends[0] + 1].text if self.has_variable() else None
        variable, names = coordinate(len(outer.coordinates)), outer.coordinates
        if name and self._has_variable:
            raise InputError(
                "an integral over a variable cannot hold another, as its kernel would be dense in "
                "two; write the kernel as a sum of products, each with integral(...) over space"
            )
        if name and name not in names:
            self.scope = replace(outer, parameters={**outer.parameters, name: Parsed(variable)})
        self.expect("(")
        was = self.in_integral, self._has_variable
        self.in_integral, self._has_variable = True, self._has_variable or bool(name)
        with self.nested():
            value = scalar(self.expression())
        self.scope, (self.in_integral, self._has_variable) = outer, was
        if name is None:
            place = self.text[self.next.stop : self.tokens[ends[-1]].start].strip()
            self.position = ends[-1] if self.next.kind == "," else self.position
            self.expect(")")
            return self._term(OverSpace(value, is_mean, place, self._text_from(first)))
        self.expect(",")
        self.expect("name")
        low, high = self._limit(), self._limit()
        self.expect(")")
        text = self._text_from(first)
        if name in names:
            moved = (variable if each == name else coordinate(k) for k, each in enumerate(names))
            value = self._term(Probe(value, tuple(moved), text))
        return self._term(OverVariable(value, (low, high), text)) / (high - low if is_mean else 1)

    def _limit(self) -> sp.Expr:
        self.expect(",")
        with self.nested():
            return scalar(self.expression())

    def _grow(self, count: int) -> None:
        self.size += count
        if self.size > MAX_SIZE:
            raise InputError(
                f"with its parameters and derivatives written out, it passes the limit of "
                f"{MAX_SIZE:,} terms"
            )

    @contextmanager
    def nested(self, levels: int = 1) -> Iterator[None]:
        self.depth += levels
        self.deepest = max(self.deepest, self.depth)
        if self.depth > MAX_DEPTH:
            raise InputError(
                f"brackets, powers and parameters nest deeper than the limit of {MAX_DEPTH}"
            )
        yield
        self.depth -= levels

    def _unexpected(self, wanted: str) -> InputError:
        rest = self.text[self.next.start :]
        return InputError(f"expected {wanted} " + (f"at {quoted(rest)}" if rest else "at the end"))


def unchained(text: str, scope: Scope) -> list[str]:
    """Return `a = b = 0 at x = 1` as `a = 0 at x = 1` and `b = 0 at x = 1`.

    Each member is set equal to the last one that holds no field, or else to the last of all.
    """
    parser = Parser(text, scope)
    members: list[tuple[str, bool]] = []
    if sum(token.kind == "=" for token in parser.tokens) < 2:
        return [text]
    while not members or parser.accept("="):
        start = parser.next.start
        holds_field = bool(jets_in(parser.member()))
        members.append((parser.text[start : parser.next.start].strip(), holds_field))
    if len(members) <= 2:
        return [text]
    anchor, _ = members.pop(min(reversed(range(len(members))), key=lambda k: members[k][1]))
    rest = parser.text[parser.next.start :]
    return [f"{member} = {anchor} {rest}".strip() for member, _ in members]


def parse(text: str, scope: Scope, equation: bool = False) -> Parsed:
    """Parse a whole expression, or a whole equation as LEFT - RIGHT."""
    parser = Parser(text, scope)
    value = parser.equation() if equation else parser.expression()
    parser.expect("end")
    return Parsed(value, parser.size, parser.deepest)


def parse_number(given: float | str, scope: Scope) -> float:
    """Return a number given as such, or as an expression of constants."""
    if not isinstance(given, str):
        if not abs(given) <= sys.float_info.max:
            raise InputError(f"{quoted(given)} is not a finite number")
        return float(given)
    value = scalar(parse(given, scope).value)
    if value.has(INFINITY):
        raise InputError(f"{quoted(given)} is not a finite number")
    if not value.is_Number:
        raise InputError(f"{quoted(given)} must be a constant")
    return float(value)
