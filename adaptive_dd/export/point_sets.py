"""Interior, boundary and interface points by subdomain, for training in other code."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.io import savemat

from adaptive_dd.arrays import Array
from adaptive_dd.export.tables import to_csv
from adaptive_dd.export.tile_sites import placed_on_tiles
from adaptive_dd.fits.corrected import Corrected
from adaptive_dd.fits.fit import Fit
from adaptive_dd.loss.terms import derived_loss
from adaptive_dd.partition.layout import Layout
from adaptive_dd.readers.grids import write_npz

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


def _of_tiles(fit: Fit) -> Iterator[_Block]:
    loss = derived_loss(fit.problem)
    for (term, *_), sites in placed_on_tiles(fit, MOST_IN_TILES):
        condition = loss.conditions.index(term) if term in loss.conditions else -1
        kind = {"residual": "interior"}.get(term.kind, term.kind)
        assert sites.normals is not None
        normals = sites.normals * fit.problem.domain.half
        kind = "periodic" if term in loss.seams else kind
        yield _Block(kind, condition, sites.read_at, sites.owners, normals)


def _columns(fit: Fit) -> list[Array]:
    """Return each point's kind, subdomain, neighbour, condition, place and outward normal."""
    domain, parts = fit.problem.domain, []
    for block in _of_tiles(fit) if fit.is_shallow else _of_layout(fit.layout):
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


def write_points(folder: Path, solution: Corrected, _: object) -> None:
    fit, names = solution.fit, solution.problem.coordinates
    kinds, owners, others, conditions, points, normals = _columns(fit)
    keys = owners * len(_KINDS) + kinds
    order = np.argsort(keys, kind="stable")
    starts = np.searchsorted(keys[order], np.arange(1, len(_KINDS) * fit.partition.count))
    groups, arrays = iter(np.split(order, starts)), {"coordinates": np.array(names)}
    for k, neighbours in enumerate((fit.tiling if fit.is_shallow else fit.layout).neighbours):
        arrays[f"neighbours_{k}"] = np.array(neighbours, int)
        for kind, rows in zip(_KINDS, groups, strict=False):
            arrays[f"{kind}_{k}"] = points[rows]
            if kind != "interior":
                arrays[f"{kind}_normals_{k}"] = normals[rows]
            if kind == "boundary":
                arrays[f"boundary_condition_{k}"] = conditions[rows]
            elif kind != "interior":
                arrays[f"{kind}_neighbour_{k}"] = others[rows]
    (folder / "points.npz").write_bytes(write_npz(arrays))
    savemat(folder / "points.mat", arrays, oned_as="column")
    header = ["kind", "subdomain", "neighbour", "condition", *names, *(f"n_{x}" for x in names)]
    columns = np.array(_KINDS)[kinds], owners, others, conditions, *points.T, *normals.T
    table = zip(*(column.tolist() for column in columns), strict=True)
    (folder / "points.csv").write_bytes(to_csv([header, *table]))
