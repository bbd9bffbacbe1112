"""Print expressions as Python for NumPy or torch. No text of the user's ever becomes code."""

from collections.abc import Callable
from pathlib import Path
from string import Template
from typing import Any, Literal

import numpy as np
import sympy as sp
from sympy.printing.precedence import PRECEDENCE
from sympy.printing.str import StrPrinter

from adaptive_dd.expressions.lookups import Lookup

_TEMPLATES = Path(__file__).parent / "templates"
_RENAMED = {"Abs": "abs", "Magnitude": "abs"}

_DEFINITIONS = {
    "np": {
        "step": "def np_step(level):\n    return 1.0 * (level > 0)\n",
        "where": "def np_where(test, then, otherwise):\n"
        "    return np.where(test != 0, then, otherwise)\n",
        "erf": "np_erf = np.vectorize(math.erf, otypes=[float])\n",
        "erfc": "np_erfc = np.vectorize(math.erfc, otypes=[float])\n",
        "exp1": "from scipy.special import exp1 as np_exp1\n",
    },
    "torch": {
        "step": "def step(level):\n    return (level > 0).to(level.dtype)\n",
        "where": "def where(test, then, otherwise):\n"
        "    return torch.where(test != 0, then + 0 * test, otherwise + 0 * test)\n",
        "exp1": """class ExponentialIntegral(torch.autograd.Function):
    @staticmethod
    def forward(context, z):
        from scipy.special import exp1

        context.save_for_backward(z)
        return z.new_tensor(exp1(z.detach().cpu().numpy()))

    @staticmethod
    def backward(context, slope):
        (z,) = context.saved_tensors
        return -slope * torch.exp(-z) / z


exp1 = ExponentialIntegral.apply
""",
    },
}
"""The functions that each library lacks, as they are written into a file that needs them."""


def filled(template: str, **parts: object) -> str:
    return Template((_TEMPLATES / f"{template}.txt").read_text()).substitute(parts)


def literal(value: Any, digits: int = 15) -> str:
    """Return numbers, names and lists or arrays of them as Python."""
    if isinstance(value, np.ndarray | list | tuple):
        return f"[{', '.join(literal(each, digits) for each in value)}]"
    if isinstance(value, float):
        return repr(float(f"{value + 0.0:.{digits}g}"))
    return ascii(value.item() if isinstance(value, np.generic) else value)


class CodePrinter(StrPrinter):
    """Writes for one `module`. `named` gives the code for each symbol, table and shape."""

    def __init__(self, module: Literal["np", "torch"], named: Callable[[sp.Expr], str]) -> None:
        super().__init__()
        self.module, self.named, self._used = module, named, set[str]()

    def code(self, expression: sp.Expr) -> str:
        return str(self.doprint(expression))

    @property
    def definitions(self) -> str:
        """The source of the functions that the code printed so far needs."""
        return "".join(f"{_DEFINITIONS[self.module][name]}\n\n" for name in sorted(self._used))

    def _print_Symbol(self, symbol: sp.Symbol) -> str:
        return self.named(symbol)

    def _print_Float(self, value: sp.Expr) -> str:
        return repr(float(value))

    _print_Pi = _print_Exp1 = _print_Float

    def _print_Pow(self, node: sp.Expr) -> str:
        return "**".join(self.parenthesize(part, PRECEDENCE["Pow"]) for part in node.args)

    def _print_Function(self, node: sp.Expr) -> str:
        if isinstance(node, Lookup):
            return self.named(node)
        if not node.free_symbols:
            return repr(float(node))
        name, arguments = type(node).__name__, [self._print(each) for each in node.args]
        if name == "cot":
            return f"(1/{self.module}.tan({arguments[0]}))"
        if name == "atan2":  # torch takes no plain number here.
            varying = next(self._print(each) for each in node.args if each.free_symbols)
            arguments = [
                code if each.free_symbols else f"{code} + 0*({varying})"
                for each, code in zip(node.args, arguments, strict=True)
            ]
        name = {"Positive": "step", "Where": "where", "ExponentialIntegral": "exp1"}.get(name, name)
        if name in _DEFINITIONS[self.module]:
            self._used.add(name)
            call = f"np_{name}" if self.module == "np" else name
        else:
            name = f"arc{name[1:]}" if name.startswith("a") else _RENAMED.get(name, name)
            call = f"{self.module}.{name}"
        return f"{call}({', '.join(arguments)})"
