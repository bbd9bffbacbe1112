"""The part of an exported file that knows places: subdomains, regions and point sources."""

from collections.abc import Iterator, Sequence
from itertools import chain, product
from typing import Literal

import numpy as np
import sympy as sp

from adaptive_dd.errors import InputError, quoted
from adaptive_dd.export.code import CodePrinter, filled, literal
from adaptive_dd.expressions.lookups import Lookup
from adaptive_dd.expressions.symbols import Where
from adaptive_dd.geometry.meshed import Meshed
from adaptive_dd.geometry.regions import (
    ROUNDING,
    Box,
    Curve,
    Cut,
    Ellipsoid,
    LevelSet,
    Plane,
    Polygon,
)
from adaptive_dd.geometry.simplices import Simplices
from adaptive_dd.partition.cells.files import mesh_to_json
from adaptive_dd.partition.tree import Forest, Grid, Node, Partition, Tree
from adaptive_dd.problem.model import Problem

_PLAIN = Plane | Box | Ellipsoid
_IN_A_MESH = """\
        elif isinstance(test, tuple):
            taken, unit = in_simplices(MESHES[test[0]], unit)
"""
_ON_EDGE = 1e-7
"""A field exists up to this far outside its region, in unit coordinates."""


class PositionCode:
    """Collects the cuts and shapes that a file needs. Its tests are always written for NumPy."""

    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        self._cuts: dict[Cut, int] = {}
        self._shapes: dict[Polygon | Meshed, int] = {}
        self._meshes: dict[Simplices, int] = {}
        self._printer = CodePrinter("np", self._named)

    def _named(self, node: sp.Expr) -> str:
        if not isinstance(node, Lookup):
            return f"x[:, {node.name[4:]}]"
        domain, name = self._problem.domain, node.supplied.name
        shape = {**domain.shapes, **domain.parts}.get(name)
        if not isinstance(shape, Polygon | Meshed):
            raise InputError(
                f"a cut, a region or a source depends on the table {quoted(name)}, which generated "
                "code cannot hold; leave out the formats python, torch and deepxde"
            )
        points = f"np.column_stack([{', '.join(map(self._printer.code, node.args))}])"
        return f"(1.0 * {self._within(shape, f'({points} - CENTER) / HALF')})"

    def _within(self, shape: Polygon | Meshed, points: str) -> str:
        return f"within({points}, *SHAPES[{self._shapes.setdefault(shape, len(self._shapes))}])"

    def _inside(self, cut: Cut) -> str:
        """Return code that tells which rows of `x`, in unit coordinates, are inside a cut."""
        match cut:
            case Plane():
                return f"x @ {list(cut.normal)} <= {cut.offset + ROUNDING!r}"
            case Box():
                lower, upper = [v - ROUNDING for v in cut.lower], [v + ROUNDING for v in cut.upper]
                return f"((x >= {lower}) & (x <= {upper})).all(axis=1)".replace("inf", "np.inf")
            case Ellipsoid():
                scaled = f"(x - {list(cut.center)}) / {list(cut.radii)}".replace("inf", "np.inf")
                return f"(({scaled}) ** 2).sum(axis=1) <= {1 + ROUNDING!r}"
            case Curve():
                height = f"np.polyval({list(cut.coefficients[::-1])}, x[:, {cut.along}])"
                return f"x[:, {cut.axis}] <= {height} + {ROUNDING!r}"
            case LevelSet():
                return f"{self._printer.code(cut.level)} <= 0"
        return self._within(cut, "x")

    def tree(self, partition: Partition) -> str:
        """Return a partition as a flat list of nodes, which Python reads however deep it is."""
        nodes: list[Tree] = [partition.root]
        lines = []
        for node in nodes:
            if isinstance(node, int):
                return f"[([], [{node}])]"
            branches = []
            for branch in node.branches:
                branches.append(branch if isinstance(branch, int) else -len(nodes))
                nodes += [] if isinstance(branch, int) else [branch]
            if isinstance(node, Forest):
                number = self._meshes.setdefault(node.mesh, len(self._meshes))
                lines.append(f"    (({number},), {branches}),\n")
            elif isinstance(node, Grid):
                lines.append(f"    ({[list(map(float, e)) for e in node.edges]}, {branches}),\n")
            else:
                number = self._cuts.setdefault(node.cut, len(self._cuts))
                lines.append(f"    ({number}, {branches}),\n")
        return f"[\n{''.join(lines)}]"

    def presence(self) -> str:
        """Return the source of `exists(points)`."""
        problem = self._problem
        everywhere = problem.laws.presence.all()
        tests = [] if everywhere else map(self._printer.code, problem.regions.tests)
        return filled(
            "regions",
            regions="".join(f"    lambda x: {test},\n" for test in tests),
            presence=[] if everywhere else problem.laws.presence.tolist(),
            on_edge=_ON_EDGE,
            count=len(problem.fields),
        )

    def singular_part(self, module: Literal["np", "torch"]) -> str:
        """Return the source of `singular_part(x)`, which gives a column for each field."""
        nan, columns = sp.Symbol("nan"), []
        for part in self._problem.singular_part:
            terms = (term.as_coeff_Mul()[1] for term in sp.Add.make_args(part))
            for test in (term.args[0] for term in terms if isinstance(term, Where)):
                part = Where(test, part, nan)
            columns.append(part)
        printer = CodePrinter(module, lambda node: "math.nan" if node == nan else self._named(node))
        code = ", ".join(map(printer.code, columns))
        definitions = "".join(
            f"    {line}\n" for line in printer.definitions.splitlines() if line.strip()
        )
        return (
            "def singular_part(x):\n"
            '    """Return what point sources add to each field; at a source it is NaN."""\n'
            f"{definitions}    return [{code}]\n"
        )

    def _readable(self, cut: Cut, names: Sequence[str]) -> str:
        """Return a test for the inside of a cut in the user's names and units, where it has one."""
        own = self._problem.domain.region_to_user(cut) if isinstance(cut, _PLAIN) else cut
        match own:
            case Plane():
                size = np.abs(own.normal).max()
                parts = [(n / size, name) for n, name in zip(own.normal, names, strict=True) if n]
                left = " + ".join(name if n == 1 else f"{literal(n)} * {name}" for n, name in parts)
                return f"({left} <= {literal(own.offset / size)})"
            case Box():
                sides = ((">=", own.lower), ("<=", own.upper))
                return " & ".join(
                    f"({name} {sign} {literal(x)})"
                    for sign, bounds in sides
                    for name, x in zip(names, bounds, strict=True)
                    if np.isfinite(x)
                )
            case Ellipsoid():
                squares = (
                    f"(({name} - {literal(middle)}) / {literal(radius)}) ** 2"
                    for name, middle, radius in zip(names, own.center, own.radii, strict=True)
                    if np.isfinite(radius)
                )
                return f"({' + '.join(squares)} <= 1)"
        return f"CUTS[{self._cuts.setdefault(cut, len(self._cuts))}]((points - CENTER) / HALF)"

    def _paths(self, tree: Tree, names: Sequence[str]) -> Iterator[tuple[list[str], int]]:
        """Yield each leaf with the tests that lead to it, unless an earlier leaf has been taken."""
        if isinstance(tree, int):
            yield [], tree
            return
        if isinstance(tree, Node):
            tests = [[self._readable(tree.cut, names)], []]
        else:
            assert isinstance(tree, Grid)
            planes = (
                [[self._readable(Plane.across(axis, x, len(names)), names)] for x in edges] + [[]]
                for axis, edges in enumerate(tree.edges)
            )
            tests = [[*chain(*each)] for each in product(*planes)]
        for first, branch in zip(tests, tree.branches, strict=True):
            yield from ((first + rest, leaf) for rest, leaf in self._paths(branch, names))

    def readable(self, partition: Partition, names: Sequence[str]) -> str:
        """Return `subdomain_of(points)` for a few subdomains, and `belongs(points, k)`."""
        domain = self._problem.domain
        *paths, (_, last) = self._paths(partition.root, names)
        solids = " | ".join(f"({self._readable(s, names)})" for s in domain.solids.values())
        holes = (f"~({self._readable(hole, names)})" for hole in domain.holes.values())
        shapes = "".join(f" & {test}" for test in ([f"({solids})"] * bool(solids) + [*holes]))
        unpacked = f"    {', '.join(names)}{',' * (len(names) == 1)} = points.T\n"
        source = filled(
            "xpinn_geometry",
            center=literal(domain.center),
            unpacked=unpacked * bool(paths),
            cases="".join(f"        ({' & '.join(tests)}, {leaf}),\n" for tests, leaf in paths),
            last=last,
            unpacked_for_shapes=unpacked * bool(shapes),
            shapes=shapes,
        )
        cuts = "".join(f"    lambda x: {self._inside(cut)},\n" for cut in self._cuts)
        return self._definitions() + f"CUTS = [\n{cuts}]\n" * bool(cuts) + source

    def _definitions(self) -> str:
        shapes = "".join(f"    {_as_facets(shape)},\n" for shape in self._shapes)
        meshes = "".join(
            f"    read_mesh(**{mesh_to_json(mesh, range(self._problem.dimension))}),\n"
            for mesh in self._meshes
        )
        cells = f"import base64\n\n\n{filled('cells', meshes=meshes)}\n" if meshes else ""
        return (
            self._printer.definitions + (filled("shapes", shapes=shapes) if shapes else "") + cells
        )

    def source(self, partition: Partition, name: str = "subdomain_of") -> str:
        """Return the source of a function of that `name`, with all that earlier calls needed."""
        problem, tree = self._problem, self.tree(partition)
        cuts = "".join(f"    lambda x: {self._inside(cut)},\n" for cut in self._cuts)
        return filled(
            "partition",
            name=name,
            coordinates=ascii(problem.coordinates),
            fields=ascii(problem.shown),
            center=problem.domain.center.tolist(),
            half=problem.domain.half.tolist(),
            definitions=self._definitions(),
            cuts=cuts,
            tree=tree,
            cells=_IN_A_MESH * bool(self._meshes),
            rounding=ROUNDING,
        )


def _as_facets(shape: Polygon | Meshed) -> tuple[list[int], list, list]:
    corners = np.arange(len(shape.vertices))
    facets = shape.facets if isinstance(shape, Meshed) else np.c_[corners, np.roll(corners, -1)]
    return list(map(int, shape.axes)), shape.vertices.tolist(), facets.tolist()
