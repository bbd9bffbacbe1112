"""A script that trains the partition in DeepXDE, on the same loss terms and one draw of points."""

import keyword
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import sympy as sp

from adaptive_dd.arrays import Array
from adaptive_dd.deep.training import points_of
from adaptive_dd.errors import InputError, quoted
from adaptive_dd.export.code import CodePrinter, filled
from adaptive_dd.export.position_code import PositionCode
from adaptive_dd.export.standalone import network_parts, tensors_of
from adaptive_dd.export.tile_sites import placed_on_tiles
from adaptive_dd.expressions.form import compiled
from adaptive_dd.expressions.lookups import Lookup
from adaptive_dd.expressions.symbols import Jet, as_jet, has_normal, jets_in
from adaptive_dd.fits.corrected import Corrected
from adaptive_dd.loss.residuals import Residuals, Sites
from adaptive_dd.loss.terms import Term
from adaptive_dd.problem.model import Problem
from adaptive_dd.readers.grids import write_npz

_MOST_IN_TILES = 1_000_000
_TAKEN = (
    "dde torch np math points fields other_points other_fields normals data step where table exp1"
)
_SINGULAR_NOTE = (
    "# The fields here are the regular parts: `singular_part` holds the point sources.\n"
)


class _Script:
    """Writes one function for each place, in the user's names, and collects the arrays."""

    def __init__(self, problem: Problem) -> None:
        self._problem, self.arrays = problem, dict[str, Array]()
        self._printer = CodePrinter("torch", self._named)
        self._lines: list[str] = []
        self._names: dict[sp.Expr, str] = {}
        self._sampled: list[Lookup] = []

    @property
    def definitions(self) -> str:
        has_tables = any(name.endswith("/knots") for name in self.arrays)
        return self._printer.definitions + filled("table") * has_tables

    def _named(self, node: sp.Expr) -> str:
        """Return the variable for a symbol or a table, and define it at its first use."""
        if node not in self._names:
            wanted, code = self._lookup(node) if isinstance(node, Lookup) else self._symbol(node)
            name = re.sub(r"[^A-Za-z0-9_]", lambda found: f"u{ord(found[0]):x}", wanted)
            while keyword.iskeyword(name) or name in (*_TAKEN.split(), *self._names.values()):
                name += "_"
            self._names[node] = name
            self._lines.append(f"{name} = {code}")
        return self._names[node]

    def _symbol(self, symbol: sp.Symbol) -> tuple[str, str]:
        if jet := as_jet(symbol):
            return self._jet(jet)
        kind, side, axis = symbol.name.split("_")
        name, column = self._problem.coordinates[int(axis)], f"[:, {axis}:{int(axis) + 1}]"
        if kind == "n":
            return f"n_{name}", f"normals{column}"
        other = "other_" * int(side)
        return other + name, f"{other}points{column}"

    def _jet(self, jet: Jet) -> tuple[str, str]:
        other, field = "other_" * jet.side, jet.field
        axes = [axis for axis, count in enumerate(jet.orders) for _ in range(count)]
        steps = "".join(self._problem.coordinates[axis] for axis in axes)
        name = other + self._problem.fields[field] + f"_{steps}" * bool(axes)
        both = f"{other}fields, {other}points"
        match axes:
            case []:
                return name, f"{other}fields[:, {field}:{field + 1}]"
            case [j]:
                return name, f"dde.grad.jacobian({both}, i={field}, j={j})"
            case [i, j]:
                component = f"component={field}, " * (len(self._problem.fields) > 1)
                return name, f"dde.grad.hessian({both}, {component}i={i}, j={j})"
        lower = self._named(jet.along(axes[-1], -1).symbol)
        return name, f"dde.grad.jacobian({lower}, {other}points, i=0, j={axes[-1]})"

    def _lookup(self, node: Lookup) -> tuple[str, str]:
        """A function of position is stored at the points, and a table of one field as a spline."""
        name = node.supplied.name
        title = name + f"_d{''.join(map(str, node.orders))}" * any(node.orders)
        if not jets_in(node):
            self._sampled.append(node)
            return title, f"data[:, {len(self._sampled) - 1}:{len(self._sampled)}]"
        table = self._problem.tables.get(name)
        if table is None or len(table.of) > 1:
            raise InputError(
                f"the DeepXDE script cannot hold {quoted(name)}: it takes any function of the "
                "coordinates, but of the fields only a table with one argument; "
                "leave out the format deepxde"
            )
        knots = np.union1d(table.knots[0], table.breaks[0])
        middles = (knots[1:] + knots[:-1]) / 2
        series = [table(middles, orders=(order,)) for order in range(table.smoothness + 2)]
        self.arrays |= {f"{name}/knots": knots, f"{name}/series": np.array(series)}
        order = f", order={node.orders[0]}" * any(node.orders)
        return title, f"table({name!a}, {self._printer.code(node.args[0])}{order})"

    def _titles(self, terms: Sequence[Term]) -> list[str]:
        if terms[0].kind != "residual":
            return [term.title for term in terms]
        return ["; ".join(law.text for law in laws) for laws in self._problem.laws.laws]

    def function(self, name: str, terms: Sequence[Term], sites: Sites) -> str:
        """Return the source of the residuals at one place, and store what it reads."""
        self._lines, self._names, self._sampled = [], {}, []
        residuals = "".join(
            f"        # {ascii(' '.join(title.split()))[1:-1]}\n"
            f"        {self._printer.code(term.form.expression)},\n"
            for term, title in zip(terms, self._titles(terms), strict=True)
        )
        points = self._problem.domain.to_user(sites.points)
        arguments = ["points", "fields", "other_points", "other_fields"][: 2 * len(points)]
        self.arrays |= {f"{name}/points": points, f"{name}/owners": sites.owners}
        if sites.normals is not None and any(has_normal(term.form.expression) for term in terms):
            self.arrays[f"{name}/normals"] = sites.normals
            arguments.append("normals")
        if self._sampled:
            columns = [compiled(node).at(list(points)).values() for node in self._sampled]
            self.arrays[f"{name}/data"] = np.column_stack(columns)
            arguments.append("data")
        body = "".join(f"    {line}\n" for line in self._lines)
        return f"def {name}({', '.join(arguments)}):\n{body}    return [\n{residuals}    ]\n\n"


def _name_of(term: Term) -> str:
    """Return `pde`, `interface` or `periodic`, or a condition's number and place."""
    if not term.name.startswith("condition"):
        return "pde" if term.kind == "residual" else term.name.split("_")[0]
    place = re.search(r".*\b((?:on|at)\b.*)", term.title)
    return "_".join([term.name, *re.findall(r"[A-Za-z0-9]+", place[1] if place else "")[:6]])


def write_deepxde(folder: Path, solution: Corrected, _: object) -> None:
    fit, problem = solution.fit, solution.problem
    if fit.is_shallow:
        loss = Residuals(problem, placed_on_tiles(fit, _MOST_IN_TILES))
    else:
        loss = points_of(fit.layout, fit.checkpoint)
    script, functions, parts = _Script(problem), dict[str, str](), iter(loss.parts)
    for terms, sites in loss.placed:
        name = _name_of(terms[0])
        functions[name] = script.function(name, terms, sites)
        script.arrays[f"{name}/weights"] = np.column_stack([next(parts).weights for _ in terms])
    positions, networks = PositionCode(problem), network_parts(fit)
    source = filled(
        "deepxde",
        note=_SINGULAR_NOTE * problem.singular,
        residuals="\n".join(functions.values()),
        terms="".join(f'    "{name}": {name},\n' for name in functions),
        definitions=script.definitions,
        presence=positions.presence(),
        singular_part=positions.singular_part("torch"),
        partition=positions.source(fit.partition),
        sizes=networks["sizes"],
        networks=filled("deepxde_shallow" if fit.is_shallow else "deepxde_deep", **networks),
    )
    (folder / "deepxde_data.npz").write_bytes(write_npz(tensors_of(fit) | script.arrays))
    (folder / "train_deepxde.py").write_text(source)
