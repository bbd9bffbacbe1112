"""Functions that have no formula, such as tables and unknown functions, as SymPy nodes."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Protocol

import numpy as np
import sympy as sp

from adaptive_dd.arrays import Array
from adaptive_dd.errors import InputError, quoted, suggestion


class Evaluator(Protocol):
    def __call__(self, *arguments: Array, orders: tuple[int, ...]) -> Array:
        """Return the derivative of these `orders`, with one order and one array per argument."""


@dataclass(frozen=True, eq=False)
class Supplied:
    """A function that `evaluate` computes, or an unknown one if that is None.

    `breaks` holds, for each argument, the values at which the function is not smooth. There its
    derivatives are continuous up to the order `smoothness`, which is -1 if it jumps. A table also
    has its `rows`: the arguments (n, k) in rising order, and the values (n,).
    """

    name: str
    evaluate: Evaluator | None = None
    breaks: tuple[Array, ...] = ()
    smoothness: float = np.inf
    rows: tuple[Array, Array] | None = None
    _derivatives: dict[tuple[int, ...], Any] = field(default_factory=dict, repr=False)

    def __call__(self, *arguments: sp.Expr, orders: tuple[int, ...] | None = None) -> sp.Expr:
        """Return the function, or a derivative of it, at these arguments."""
        orders = orders or (0,) * len(arguments)
        if self.smoothness < 0 and any(orders):
            return sp.S.Zero
        if orders not in self._derivatives:
            # SymPy sorts nodes by the name of their class, which keeps sums in one order.
            title = f"Lookup_{self.name.encode().hex()}_{''.join(map(str, orders))}"
            self._derivatives[orders] = type(title, (Lookup,), {"supplied": self, "orders": orders})
        return self._derivatives[orders](*arguments)


class Lookup(sp.Function):
    """The derivative `orders` of the function `supplied`. Get one by calling a `Supplied`."""

    supplied: ClassVar[Supplied]
    orders: ClassVar[tuple[int, ...]]
    is_number = False

    @classmethod
    def eval(cls, *arguments: sp.Expr) -> sp.Expr | None:
        if cls.supplied.evaluate and all(argument.is_Number for argument in arguments):
            return sp.Float(cls.values(*map(float, arguments))[0])
        return None

    @classmethod
    def values(cls, *arguments: Any) -> Array:
        assert cls.supplied.evaluate is not None
        arrays = np.broadcast_arrays(*map(np.atleast_1d, arguments))
        return cls.supplied.evaluate(*arrays, orders=cls.orders)

    def fdiff(self, argindex: int = 1) -> sp.Expr:
        orders = tuple(n + (k == argindex) for k, n in enumerate(self.orders, 1))
        return self.supplied(*self.args, orders=orders)

    def _eval_evalf(self, precision: int) -> None:
        return None


def variable_constant(name: str, value: Array, coordinate: sp.Expr) -> sp.Expr:
    """Return a node that has no derivatives, and reads `value[0]` whenever it is evaluated."""
    node = Supplied(name, lambda *x, orders: np.full(x[0].shape, value[0]), smoothness=-1)
    return node(coordinate)


def refuse_bad_arguments(of: Sequence[Any], allowed: Sequence[str]) -> None:
    """Check the names that a table or an unknown function is said to depend on."""
    for argument in of:
        if argument not in allowed:
            hint = suggestion(str(argument), allowed)
            raise InputError(f"of: {quoted(argument)} is no coordinate or field{hint}")
        if of.count(argument) > 1:
            raise InputError(f"of: `{argument}` is given twice")


def lookups_in(expression: sp.Expr) -> list[Lookup]:
    return sorted(expression.atoms(Lookup), key=sp.default_sort_key)
