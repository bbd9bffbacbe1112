"""Print expressions in the user's names, in a form that the parser reads back."""

import sympy as sp
from sympy.printing.str import StrPrinter

from adaptive_dd.expressions.coordinate_map import INFINITY
from adaptive_dd.expressions.lookups import Lookup
from adaptive_dd.expressions.scope import Scope
from adaptive_dd.expressions.symbols import as_jet


class _Printer(StrPrinter):
    def __init__(self, scope: Scope, digits: int | None) -> None:
        super().__init__()
        self.scope, self.digits = scope, digits

    def _print_Symbol(self, symbol: sp.Symbol) -> str:
        names = self.scope.coordinates
        if jet := as_jet(symbol):
            field = self.scope.fields[jet.field]
            steps = [name for name, n in zip(names, jet.orders, strict=True) for _ in range(n)]
            short = f"{field}_{''.join(steps)}" if steps else field
            clashes = steps and short in self.scope.declared
            text = f"diff({field}, {', '.join(steps)})" if clashes else short
            return f"other({text})" if jet.side else text
        if symbol == INFINITY:
            return "inf"
        if symbol.name.startswith("k_"):
            return self.scope.unknowns[int(symbol.name[2:])]
        name = names[int(symbol.name[-1])]
        return f"n_{name}" if symbol.name.startswith("n_") else name

    def _print_Function(self, node: sp.Expr) -> str:
        if not isinstance(node, Lookup):
            return str(super()._print_Function(node))
        orders = f"[derivative {', '.join(map(str, node.orders))}]" * any(node.orders)
        return f"{node.supplied.name}{orders}({self.stringify(node.args, ', ')})"

    def _print_Float(self, value: sp.Float) -> str:
        return f"{float(value):.{self.digits}g}" if self.digits else repr(float(value))

    def _print_Exp1(self, _: sp.Expr) -> str:
        return "exp(1)"

    def _print_Positive(self, node: sp.Expr) -> str:
        return f"({self._print(node.args[0])} > 0)"

    def _print_Magnitude(self, node: sp.Expr) -> str:
        return f"abs({self._print(node.args[0])})"

    def _print_Where(self, node: sp.Expr) -> str:
        return f"where({self.stringify(node.args, ', ')})"

    def _print_Partial(self, node: sp.Expr) -> str:
        return f"diff({self._print(node.args[0])}, {self.scope.coordinates[int(node.args[1])]})"


def show(expression: sp.Expr, scope: Scope, digits: int | None = None) -> str:
    """Return `expression` as text; without `digits`, numbers keep all of theirs."""
    return str(_Printer(scope, digits).doprint(expression)).replace("**", "^")
