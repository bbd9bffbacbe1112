"""The coarse problem of a system's Schwarz preconditioner, made tile by tile.

The whole of J^T J is never held: only each tile's modes, and the coarse blocks.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from adaptive_dd.arrays import Array
from adaptive_dd.linalg.blocks import BlockMatrix
from adaptive_dd.linalg.schwarz import MODE_FLOPS, modes_of
from adaptive_dd.networks.shallow import degree_of
from adaptive_dd.threads import side_by_side
from adaptive_dd.tiles.discretisation.gram import jacobian_of
from adaptive_dd.tiles.discretisation.system import WORK_PER_RUN, System

_ROUGHNESS, _ROUGHNESS_POWER = 1e-7, 8
"""A little of its degree, to this power, counts against a mode. Where the coarse problem cannot
hold all the solutions of a tile's equation, it then holds the smoothest."""

_AT_ONCE = 32
_Face = tuple[int, int]


class _Local(NamedTuple):
    """A tile's modes, and the rows of each face that it shares, as functions of its coarse modes."""

    modes: Array
    coarse: int
    faces: dict[_Face, Array]


def _local(
    system: System, runs: list[tuple[int, int, int]], most: int, ridge: float, rough: Array
) -> _Local:
    """`runs` are the group, the number and the side of each run that reads the tile."""
    size, faces, inner = len(rough), dict[_Face, Array](), []
    for group, index, side in runs:
        rows = system.rows[group]
        partials = rows.partials[:, rows.starts[index] : rows.starts[index + 1]]
        jacobian, owners = jacobian_of(rows, index, side, partials, side), rows.runs[index].owners
        if len(owners) == 2 and max(owners) < system.free:
            faces[group, index] = jacobian + faces.get((group, index), 0)
        else:
            inner.append(jacobian)
    inside, shared = np.vstack(inner), np.vstack([np.zeros((0, size)), *faces.values()])
    own = inside.T @ inside
    modes, count = modes_of(own + np.diag(rough), own + shared.T @ shared, ridge)
    coarse = modes[:, : min(count, most)]
    work = (len(inside) + 2 * len(shared) + MODE_FLOPS * size) * size**2
    system.tables.meter.add(work + WORK_PER_RUN * len(runs))
    return _Local(modes, coarse.shape[1], {face: rows @ coarse for face, rows in faces.items()})


def coarsened(system: System, most: int, ridge: float) -> tuple[list[Array], BlockMatrix]:
    """Return each tile's modes, and J^T J on at `most` so many of the first of them."""
    runs: list[list[tuple[int, int, int]]] = [[] for _ in range(system.free)]
    for group, rows in enumerate(system.rows):
        for index, run in enumerate(rows.runs):
            for side, k in enumerate(run.owners):
                if k < system.free:
                    runs[k].append((group, index, side))
    degrees = np.array(
        [degree_of(system.problem.dimension, k + 1) * bool(k) for k in range(system.width)]
    )
    rough = np.tile(
        _ROUGHNESS * np.maximum(degrees - 1.0, 0) ** _ROUGHNESS_POWER, len(system.problem.fields)
    )
    modes, counts, couplings = [], [], []
    waiting: dict[_Face, tuple[int, Array]] = {}
    for start in range(0, system.free, _AT_ONCE):
        jobs = [
            partial(_local, system, own, most, ridge, rough)
            for own in runs[start : start + _AT_ONCE]
        ]
        for k, local in enumerate(side_by_side(jobs, 20 * len(rough) ** 3 * len(jobs)), start):
            modes.append(local.modes)
            counts.append(local.coarse)
            for face, rows_here in local.faces.items():
                if face in waiting:
                    other, rows_there = waiting.pop(face)
                    couplings.append((k, other, rows_here.T @ rows_there))
                else:
                    waiting[face] = k, rows_here
    matrix = BlockMatrix(counts)
    for k, count in enumerate(counts):
        matrix.add_diagonal(k, np.eye(count))
    for coupling in couplings:
        matrix.add_coupling(*coupling)
    return modes, matrix
