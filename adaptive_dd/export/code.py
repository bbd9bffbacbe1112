"""Print expressions and partitions as Python. No text of the user's ever becomes code."""

import sympy as sp
from sympy.printing.str import StrPrinter

from adaptive_dd.expressions.symbols import as_jet
from adaptive_dd.geometry.regions import ROUNDING, Box, Curve, Cut, Ellipsoid, LevelSet, Plane
from adaptive_dd.partition.tree import Tree
from adaptive_dd.xpinn.fit import Fit

_RENAMED = {"Abs": "abs", "Magnitude": "abs"}


class _Printer(StrPrinter):
    """Writes for NumPy or torch, whichever `module` names; `x` is a list of each side's points."""

    def __init__(self, module: str) -> None:
        super().__init__()
        self.module = module

    def _array(self, node: sp.Expr) -> str:
        """Print an argument of a function, which torch wants as a tensor."""
        return self._print(node) + ("" if node.free_symbols else " + 0*x[0][:, 0]")

    def _print_Symbol(self, symbol: sp.Symbol) -> str:
        if jet := as_jet(symbol):
            return f"u[{jet.side}]({jet.field}, {jet.orders})"
        kind, side, axis = symbol.name.split("_")
        return f"n[:, {axis}]" if kind == "n" else f"x[{side}][:, {axis}]"

    def _print_Float(self, value: sp.Expr) -> str:
        return repr(float(value))

    _print_Pi = _print_Exp1 = _print_Float

    def _print_Pow(self, node: sp.Expr) -> str:
        return f"(({self._print(node.base)})**({self._print(node.exp)}))"

    def _print_Function(self, node: sp.Expr) -> str:
        name, arguments = type(node).__name__, [self._array(a) for a in node.args]
        if not node.free_symbols:
            return repr(float(node))
        if name == "Positive":
            return f"(({arguments[0]} > 0) + 0*x[0][:, 0])"
        if name == "Where":
            arguments[0] = f"({arguments[0]}) != 0"
        if name == "cot":
            return f"(1/{self.module}.tan({arguments[0]}))"
        if name.startswith("erf") and self.module == "np":
            return f"np.vectorize(math.{name}, otypes=[float])({arguments[0]})"
        name = "arc" + name[1:] if name.startswith("a") else _RENAMED.get(name, name.lower())
        return f"{self.module}.{name}({', '.join(arguments)})"


def expression_code(expression: sp.Expr, module: str) -> str:
    return str(_Printer(module).doprint(expression))


def _inside(cut: Cut) -> str:
    """Return NumPy code that tells which rows of `z`, in unit coordinates, are inside a cut."""
    match cut:
        case Plane():
            return f"z @ {list(cut.normal)} <= {cut.offset + ROUNDING!r}"
        case Box():
            lower, upper = [v - ROUNDING for v in cut.lower], [v + ROUNDING for v in cut.upper]
            return f"((z >= {lower}) & (z <= {upper})).all(axis=1)".replace("inf", "np.inf")
        case Ellipsoid():
            scaled = f"(z - {list(cut.center)}) / {list(cut.radii)}".replace("inf", "np.inf")
            return f"(({scaled}) ** 2).sum(axis=1) <= {1 + ROUNDING!r}"
        case Curve():
            height = f"np.polyval({list(cut.coefficients[::-1])}, z[:, {cut.along}])"
            return f"z[:, {cut.axis}] <= {height} + {ROUNDING!r}"
        case LevelSet():
            return f"{expression_code(cut.level, 'np').replace('x[0]', 'z')} <= 0"


def partition_code(fit: Fit) -> str:
    """Return the source of `subdomain_of(points)`, with the constants that it needs."""
    problem, cuts = fit.problem, fit.partition.cuts

    def choice(tree: Tree) -> str:
        if isinstance(tree, int):
            return str(tree)
        return (
            f"np.where(cut_{cuts.index(tree.cut)}, {choice(tree.inside)}, {choice(tree.outside)})"
        )

    tests = "".join(f"    cut_{k} = {_inside(cut)}\n" for k, cut in enumerate(cuts))
    return f'''COORDINATES = {problem.coordinates!a}
FIELDS = {problem.fields!a}
CENTER = np.array({problem.domain.center.tolist()})
HALF = np.array({problem.domain.half.tolist()})


def subdomain_of(points):
    """Return the subdomain of each point (n, d). Points outside the domain are not detected."""
    z = (np.asarray(points, dtype=float).reshape(-1, len(COORDINATES)) - CENTER) / HALF
{tests}    return np.zeros(len(z), dtype=int) + {choice(fit.partition.root)}
'''
