"""The part of an exported file that holds the functions which were fitted to observations."""

from typing import Literal

import sympy as sp

from adaptive_dd.export.code import CodePrinter, filled
from adaptive_dd.inverse.estimate import estimate_of
from adaptive_dd.inverse.functions import function_names
from adaptive_dd.inverse.parameters import SLACK
from adaptive_dd.problem.model import Problem


def functions_source(problem: Problem, module: Literal["np", "torch"]) -> str:
    """Return the source of `fitted_functions(points, fields)`, which gives a column for each."""
    names, estimate, entries = function_names(problem), estimate_of(problem), []
    columns, printer = (*problem.coordinates, *problem.fields), CodePrinter(module, str)
    for block, own in estimate.position.parameters.each() if estimate else ():
        if estimate and block.unknown.name in names:
            pairs = zip(block.unknown.of, block.axes, strict=True)
            axes = [(columns.index(name), float(a.lower), float(a.upper)) for name, a in pairs]
            series = block.series(estimate.position.vector[own]).tolist()
            link = printer.code(block.link.value(sp.Symbol("p"), sp))
            entries.append(f"    {block.unknown.name!a}: (lambda p: {link}, {axes}, {series}),\n")
    for name in (name for name in names if name in problem.fields):
        entries.append(f"    {name!a}: {problem.fields.index(name)},\n")
    return filled("functions", functions="".join(entries), slack=SLACK)
