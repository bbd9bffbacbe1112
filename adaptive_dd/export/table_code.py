"""A table of one field, as a call to the `table` of a generated script."""

import numpy as np

from adaptive_dd.arrays import Array
from adaptive_dd.errors import InputError, quoted
from adaptive_dd.export.code import CodePrinter
from adaptive_dd.expressions.lookups import Lookup
from adaptive_dd.problem.model import Problem


def table_call(
    problem: Problem, node: Lookup, printer: CodePrinter, arrays: dict[str, Array], format: str
) -> str:
    """Return the code that reads the table, and put its spline into `arrays`."""
    name = node.supplied.name
    table = problem.tables.get(name)
    if table is None or len(table.of) > 1:
        raise InputError(
            f"a script cannot hold {quoted(name)}: it takes any function of the coordinates, but "
            f"of the fields only a table with one argument; leave out the format {format}"
        )
    knots = np.union1d(table.knots[0], table.breaks[0])
    middles = (knots[1:] + knots[:-1]) / 2
    series = [table(middles, orders=(order,)) for order in range(table.smoothness + 2)]
    arrays |= {f"{name}/knots": knots, f"{name}/series": np.array(series)}
    order = f", order={node.orders[0]}" * any(node.orders)
    return f"table({name!a}, {printer.code(node.args[0])}{order})"
