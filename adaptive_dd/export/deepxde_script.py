"""A script that trains the partition in DeepXDE, on the same loss terms, and by its recipe."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import sympy as sp

from adaptive_dd.arrays import Array
from adaptive_dd.deep.training import points_of
from adaptive_dd.export.code import CodePrinter, filled, literal
from adaptive_dd.export.names import comments_on, function_name, identifier
from adaptive_dd.export.position_code import PositionCode
from adaptive_dd.export.provenance import as_comment
from adaptive_dd.export.standalone import network_parts, tensors_of
from adaptive_dd.export.table_code import table_call
from adaptive_dd.export.tile_sites import placed_on_tiles
from adaptive_dd.expressions.form import compiled
from adaptive_dd.expressions.lookups import Lookup
from adaptive_dd.expressions.symbols import Jet, as_jet, has_normal, jets_in
from adaptive_dd.fits.corrected import Corrected
from adaptive_dd.fits.fit import Fit
from adaptive_dd.loss.residuals import Residuals, Sites
from adaptive_dd.loss.terms import Term
from adaptive_dd.problem.model import Problem
from adaptive_dd.readers.grids import write_npz
from adaptive_dd.recipes.places import pool_of
from adaptive_dd.recipes.recipe import recipe_from_json
from adaptive_dd.recipes.sampling import POOL_TIMES

_MOST_IN_TILES, _MOST_IN_A_STEP = 1_000_000, 20_000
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
            name = identifier(wanted, (*_TAKEN.split(), *self._names.values()))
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
        return title, table_call(self._problem, node, self._printer, self.arrays, "deepxde")

    def function(self, name: str, terms: Sequence[Term], sites: Sites) -> str:
        """Return the source of the residuals at one place, and store what it reads."""
        self._lines, self._names, self._sampled = [], {}, []
        residuals = "".join(
            f"        # {comment}\n        {self._printer.code(term.form.expression)},\n"
            for term, comment in zip(terms, comments_on(self._problem, terms), strict=True)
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


class _Group(NamedTuple):
    """Points of which so many are `drawn` in a step of one `stage`.

    `weights` (n, terms) make the loss a sum of squares over all of them.
    """

    terms: Sequence[Term]
    sites: Sites
    weights: Array
    drawn: int
    stage: int


def _groups(fit: Fit) -> Iterator[_Group]:
    if fit.checkpoint.recipe:
        recipe, rng = recipe_from_json(fit.layout, fit.checkpoint.recipe), np.random.default_rng(0)
        for stage in range(len(recipe.order)):
            for place in recipe.places_in(stage):
                pool = pool_of(fit.layout, place, POOL_TIMES if recipe.redrawn else 1, rng)
                weights = np.sqrt(np.tile(place.weights, (pool.size, 1)) / pool.size)
                yield _Group(place.terms, pool.sites, weights, pool.place.count, stage)
        return
    if fit.is_shallow:
        loss = Residuals(fit.problem, placed_on_tiles(fit, _MOST_IN_TILES))
    else:
        loss = points_of(fit.layout, fit.checkpoint)
    parts = iter(loss.parts)
    for terms, sites in loss.placed:
        weights = np.column_stack([next(parts).weights for _ in terms])
        yield _Group(terms, sites, weights, min(len(weights), _MOST_IN_A_STEP), 0)


def _recipe_code(fit: Fit) -> str:
    """Return what the script needs of the recipe, beside the frames, counts and weights."""
    plain: dict[str, Any] = {
        "epochs": 1000,
        "learning_rate": 1e-3,
        "warmup": 0,
        "decay_from": 1,
        "focus": 0,
    }
    plain |= {"betas": [0.9, 0.999], "order": [None], "starts_from": []}
    if recipe := fit.checkpoint.recipe:
        starts = [each["starts_from"] for each in recipe["subdomains"]]
        own = plain.keys() if recipe["optimizer"] == "adam" else ("epochs", "order", "focus")
        plain |= {key: recipe[key] for key in own if key in recipe} | {"starts_from": starts}
    return "".join(f"    {key!r}: {literal(value, 6)},\n" for key, value in plain.items())


def write_deepxde(folder: Path, solution: Corrected, summary: Mapping[str, Any]) -> None:
    fit, problem, places = solution.fit, solution.problem, dict[str, list[_Group]]()
    for group in _groups(fit):
        places.setdefault(function_name(group.terms[0]), []).append(group)
    script, functions = _Script(problem), dict[str, str]()
    for name, groups in places.items():
        functions[name] = script.function(
            name, groups[0].terms, Sites.joined([g.sites for g in groups])
        )
        script.arrays[f"{name}/weights"] = np.vstack([group.weights for group in groups])
        spans = pairwise(np.cumsum([0, *(len(group.weights) for group in groups)]))
        rows = [(*span, g.drawn, g.stage) for span, g in zip(spans, groups, strict=True)]
        script.arrays[f"{name}/groups"] = np.array(rows)
    positions, networks = PositionCode(problem), network_parts(fit)
    source = filled(
        "deepxde",
        provenance=as_comment(summary or {}),
        recipe=_recipe_code(fit),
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
