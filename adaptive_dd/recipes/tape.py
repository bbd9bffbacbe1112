"""Residuals and their slopes as a list of instructions, which the kernel and torch both run.

Whatever depends on position alone becomes a column of data. So does a function of the fields for
which there is no instruction, such as a table: that column is *live*, and is filled in again from
the jets before each gradient.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import sympy as sp

from adaptive_dd.arrays import Array
from adaptive_dd.expressions.form import Form
from adaptive_dd.expressions.symbols import as_jet, jets_in
from adaptive_dd.networks.channels import Channels, channels_for

NUMBER, COLUMN, JET, SQUARE, SLOPE, ADD, MULTIPLY, INVERT, POWER, WHERE = range(10)
EXP, LOG, SIN, COS, TANH, ABS, STEP = range(10, 17)
_FUNCTIONS = {"exp": EXP, "log": LOG, "sin": SIN, "cos": COS, "tanh": TANH, "Pow": POWER}
_FUNCTIONS |= {"Abs": ABS, "Magnitude": ABS, "Positive": STEP, "Where": WHERE}
_MULTIPLIED_OUT = 6


@dataclass(frozen=True, eq=False)
class Tape:
    """Row k of `code` is an instruction and three arguments, and writes register k.

    NUMBER and COLUMN read entry a of `numbers` and `columns`. JET reads row b of side a's jets, in
    the user's units. SQUARE makes register a the residual of term b, and each SLOPE after it says
    that register a is its derivative by row c of side b.
    """

    code: Array
    numbers: Array
    columns: tuple[sp.Expr, ...]
    channels: Channels

    @property
    def live(self) -> list[int]:
        return [k for k, column in enumerate(self.columns) if jets_in(column)]


class _Recorder:
    def __init__(self, channels: Channels) -> None:
        self._channels, self._known = channels, dict[sp.Expr, int]()
        self.code: list[tuple[int, ...]] = []
        self.numbers: list[float] = []
        self.columns: list[sp.Expr] = []

    def emit(self, *instruction: int) -> int:
        self.code.append((*instruction, 0, 0, 0)[:4])
        return len(self.code) - 1

    def register(self, node: sp.Expr) -> int:
        if node not in self._known:
            self._known[node] = self._record(node)
        return self._known[node]

    def _record(self, node: sp.Expr) -> int:
        if node.is_number and not node.atoms(sp.Function):
            self.numbers.append(float(node))
            return self.emit(NUMBER, len(self.numbers) - 1)
        if node.is_Symbol and (jet := as_jet(node)):
            return self.emit(JET, jet.side, self._channels.row(jet))
        if jets_in(node):
            if node.is_Add or node.is_Mul:
                fixed = [part for part in node.args if not jets_in(part)]
                parts = [node.func(*fixed)] * bool(fixed) + [*filter(jets_in, node.args)]
                return self._chained(ADD if node.is_Add else MULTIPLY, parts)
            if node.is_Pow and node.exp.is_Integer and abs(node.exp) <= _MULTIPLIED_OUT:
                power = self._chained(MULTIPLY, [node.base] * abs(int(node.exp)))
                return power if node.exp > 0 else self.emit(INVERT, power)
            if (function := _FUNCTIONS.get(type(node).__name__)) is not None:
                return self.emit(function, *map(self.register, node.args))
        self.columns.append(node)
        return self.emit(COLUMN, len(self.columns) - 1)

    def _chained(self, instruction: int, parts: Sequence[sp.Expr]) -> int:
        result, *others = map(self.register, parts)
        for other in others:
            result = self.emit(instruction, result, other)
        return result


@lru_cache(maxsize=256)
def tape_of(forms: tuple[Form, ...]) -> Tape:
    """Return the tape for the terms that share some points."""
    channels = channels_for(jet.orders for form in forms for jet in form.jets)
    recorder = _Recorder(channels)
    for term, form in enumerate(forms):
        value = recorder.register(form.expression)
        slopes = [recorder.register(form.expression.diff(jet.symbol)) for jet in form.jets]
        recorder.emit(SQUARE, value, term)
        for jet, slope in zip(form.jets, slopes, strict=True):
            recorder.emit(SLOPE, slope, jet.side, channels.row(jet))
    code = np.array(recorder.code, np.int64)
    return Tape(code, np.array(recorder.numbers, float), tuple(recorder.columns), channels)
