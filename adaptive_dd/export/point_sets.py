"""Interior, boundary and interface points by subdomain, for training in other code."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.io import savemat

from adaptive_dd.arrays import Array
from adaptive_dd.export.tables import to_csv
from adaptive_dd.export.tile_sites import placed_on_tiles
from adaptive_dd.expressions.form import compiled
from adaptive_dd.expressions.symbols import normal
from adaptive_dd.fits.corrected import Corrected
from adaptive_dd.fits.fit import Fit
from adaptive_dd.geometry.domain import Domain
from adaptive_dd.geometry.patches import NUDGE
from adaptive_dd.geometry.positions import positions_of
from adaptive_dd.loss.residuals import Placed
from adaptive_dd.outputs.integrand import Integrand
from adaptive_dd.partition.layout import Layout
from adaptive_dd.readers.grids import write_npz
from adaptive_dd.recipes.recipe import recipe_from_json, step_of

INTERIOR_POINTS = 1000
POINTS_PER_FACE = 200
MOST_IN_TILES = 300_000
_KINDS = ("interior", "boundary", "interface", "periodic")


class _Block(NamedTuple):
    """Unit points (sides, n, d), their owners (sides, n), and normals (n, d) out of side 0."""

    kind: str
    condition: int
    points: Array
    owners: Array
    normals: Array


def _of_layout(layout: Layout) -> Iterator[_Block]:
    rng = np.random.default_rng(0)
    for k in range(layout.count):
        points = layout.scatter(k, INTERIOR_POINTS, rng)
        yield _Block("interior", -1, points[None], np.full((1, len(points)), k), 0 * points)
    places = [("boundary", *numbered) for numbered in enumerate(layout.conditions)]
    places += [("interface", -1, layout.interfaces), ("periodic", -1, layout.seams)]
    for kind, condition, pieces in places:
        for piece in pieces:
            count = 1 if piece.is_point else max(8, round(POINTS_PER_FACE * piece.measure))
            points, normals = piece.stratum.sample(count, rng)
            sides = np.array([points + offset for offset in piece.offsets])
            owners = np.repeat(np.array(piece.owners)[:, None], count, axis=1)
            yield _Block(kind, condition, sides, owners, normals)


def _of_sites(domain: Domain, placed: Placed) -> Iterator[_Block]:
    for (term, *_), sites in placed:
        place, number = term.name.split("_")[:2]
        condition = int(number) - 1 if place == "condition" else -1
        kind = {"residual": "interior"}.get(term.kind, term.kind)
        normals = 0 * sites.points[0] if sites.normals is None else sites.normals * domain.half
        kind = "periodic" if place == "periodic" else kind
        yield _Block(kind, condition, sites.read_at, sites.owners, normals)


def _columns(domain: Domain, blocks: Iterable[_Block]) -> list[Array]:
    """Return each point's kind, subdomain, neighbour, condition, place and outward normal."""
    parts = []
    for block in blocks:
        ones, normals = np.ones(len(block.normals), int), domain.normals_to_user(block.normals)
        if block.kind == "boundary" and domain.time is not None:
            times = block.points[0, :, domain.time]
            at_an_end = (np.abs(times) > 1 - 1e-12) & ~normals.any(axis=1)
            normals[at_an_end, domain.time] = np.sign(times[at_an_end])
        for side, (points, owners) in enumerate(zip(block.points, block.owners, strict=True)):
            others = block.owners[1 - side] if len(block.owners) == 2 else -ones
            labels = _KINDS.index(block.kind) * ones, owners, others, block.condition * ones
            parts.append((*labels, domain.to_user(points), (-normals if side else normals) + 0.0))
    return [np.concatenate(column) for column in zip(*parts, strict=True)]


def _by_subdomain(
    names: Sequence[str], columns: Sequence[Array], all_neighbours: Sequence[list[int]]
) -> dict[str, Array]:
    kinds, owners, others, conditions, points, normals = columns
    keys = owners * len(_KINDS) + kinds
    order = np.argsort(keys, kind="stable")
    starts = np.searchsorted(keys[order], np.arange(1, len(_KINDS) * len(all_neighbours)))
    groups, arrays = iter(np.split(order, starts)), {"coordinates": np.array(names)}
    for k, neighbours in enumerate(all_neighbours):
        arrays[f"neighbours_{k}"] = np.array(neighbours, int)
        for kind, rows in zip(_KINDS, groups, strict=False):
            arrays[f"{kind}_{k}"] = points[rows]
            if kind != "interior":
                arrays[f"{kind}_normals_{k}"] = normals[rows]
            if kind == "boundary":
                arrays[f"boundary_condition_{k}"] = conditions[rows]
            elif kind != "interior":
                arrays[f"{kind}_neighbour_{k}"] = others[rows]
    return arrays


def point_arrays(layout: Layout, placed: Placed) -> dict[str, Array]:
    """Return these points as `points.npz` holds them."""
    columns = _columns(layout.domain, _of_sites(layout.domain, placed))
    return _by_subdomain(layout.problem.coordinates, columns, layout.neighbours)


def _blocks(fit: Fit) -> Iterator[_Block]:
    """A recipe says how many points each place has."""
    if fit.is_shallow:
        return _of_sites(fit.problem.domain, placed_on_tiles(fit, MOST_IN_TILES))
    if fit.checkpoint.recipe is None:
        return _of_layout(fit.layout)
    recipe = recipe_from_json(fit.layout, fit.checkpoint.recipe)
    return _of_sites(fit.problem.domain, step_of(fit.layout, recipe, fit.checkpoint.seed))


def _unstretched(columns: list[Array], solution: Corrected) -> list[Array]:
    """Return the columns in the user's coordinates, less any points at infinity."""
    domain, (*labels, points, normals) = solution.problem.domain, columns
    if not domain.map:
        return columns
    unit, box = domain.to_unit(points), domain.map
    covector = box.covector([normal(axis) for axis in range(domain.dimension)])
    turned = np.column_stack(
        [
            Integrand(solution.problem, compiled(each), solution).values(
                unit, normals * domain.half
            )
            for each in covector
        ]
    )
    turned /= np.linalg.norm(turned, axis=1, keepdims=True) + 1e-300
    positions = positions_of(unit, domain, solution.values)
    is_near = np.all([sign * unit[:, k] < 1 - NUDGE for k, sign in box.far_ends], axis=0)
    return [
        each[is_near & np.isfinite(positions.sum(axis=1))] for each in (*labels, positions, turned)
    ]


def write_points(folder: Path, solution: Corrected, _: object) -> None:
    fit, names = solution.fit, solution.problem.coordinates
    whole = _columns(fit.problem.domain, _blocks(fit))
    kinds, owners, others, conditions, points, normals = whole = _unstretched(whole, solution)
    arrays = _by_subdomain(names, whole, (fit.tiling if fit.is_shallow else fit.layout).neighbours)
    (folder / "points.npz").write_bytes(write_npz(arrays))
    savemat(folder / "points.mat", arrays, oned_as="column")
    header = ["kind", "subdomain", "neighbour", "condition", *names, *(f"n_{x}" for x in names)]
    columns = np.array(_KINDS)[kinds], owners, others, conditions, *points.T, *normals.T
    table = zip(*(column.tolist() for column in columns), strict=True)
    (folder / "points.csv").write_bytes(to_csv([header, *table]))
