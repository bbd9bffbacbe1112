"""The part of an exported file that takes the user's points into the box of stretched ranges."""

from typing import Literal

import sympy as sp

from adaptive_dd.errors import InputError, quoted
from adaptive_dd.export.code import CodePrinter, filled
from adaptive_dd.expressions.lookups import Lookup
from adaptive_dd.expressions.symbols import as_jet
from adaptive_dd.problem.model import Problem


def box_source(problem: Problem, module: Literal["np", "torch"]) -> str:
    """Return the source of `in_box(points, solved)`. Without such ranges it changes nothing."""
    domain, steps = problem.domain, []

    def named(node: sp.Expr) -> str:
        if isinstance(node, Lookup):
            raise InputError(
                f"a range depends on the table {quoted(node.supplied.name)}, which generated code "
                "cannot hold; leave out the formats python and torch"
            )
        jet = as_jet(node)
        return f"fields[:, {jet.field}]" if jet else f"points[:, {node.name[4:]}]"

    printer = CodePrinter(module, named)
    for axis in domain.map.stretches:
        steps.append(
            f"    columns[{axis}] = {float(domain.center[axis])!r}"
            f" + 0 * columns[{axis}].clip(-1, 1)\n"
        )
    for axis in domain.map.stretches:
        code = printer.code(domain.map.inverse(axis))
        steps += [f"    fields = solved({module}.column_stack(columns))\n"] * ("fields[" in code)
        steps.append(f"    columns[{axis}] = {code}\n")
    definitions = "".join(
        f"    {line}\n" for line in printer.definitions.splitlines() if line.strip()
    )
    return filled("in_box", definitions=definitions, steps="".join(steps), module=module)
