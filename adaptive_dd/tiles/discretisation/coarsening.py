"""The coarse problem of a system's Schwarz preconditioner, made tile by tile.

The whole of J^T J is never held: only each tile's modes, and the coarse blocks.
"""

from collections.abc import Hashable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from adaptive_dd.arrays import Array
from adaptive_dd.linalg.blocks import BlockMatrix
from adaptive_dd.linalg.devices import HOST
from adaptive_dd.linalg.schwarz import MODE_FLOPS, modes_of
from adaptive_dd.networks.shallow import degree_of
from adaptive_dd.threads import side_by_side
from adaptive_dd.tiles.discretisation.gram import jacobians_of, likenesses
from adaptive_dd.tiles.discretisation.system import WORK_PER_RUN, System

_ROUGHNESS, _ROUGHNESS_POWER = 1e-7, 8
"""A little of its degree, to this power, counts against a mode. Where the coarse problem cannot
hold all the solutions of a tile's equation, it then holds the smoothest."""

_AT_ONCE = 32


class _Reading(NamedTuple):
    """A run that reads a tile: its group and number, the tile's sides, and whether it is a face
    that the tile shares with another unknown one."""

    group: int
    number: int
    sides: tuple[int, ...]
    is_shared: bool


class _Local(NamedTuple):
    """A tile's modes as rows, and the Jacobian of each shared face for its coarse modes."""

    modes: Array
    coarse: int
    faces: list[Array]


def _local(system: System, runs: list[_Reading], most: int, ridge: float, rough: Array) -> _Local:
    own, shared, faces, count = np.diag(rough), np.diag(-rough), [], 0
    for group, index, sides, is_shared in runs:
        first, *others = jacobians_of(system.rows[group], np.array([index]), sides, HOST)
        jacobian = sum(others, first)[0]
        total = shared if is_shared else own
        total += jacobian.T @ jacobian
        faces += [jacobian] * is_shared
        count += len(jacobian) * (1 + is_shared)
    modes, coarse = modes_of(own, own + shared, ridge)
    coarse, size = min(coarse, most), len(rough)
    system.tables.meter.add((count + MODE_FLOPS * size) * size**2 + 3 * WORK_PER_RUN * len(runs))
    return _Local(modes, coarse, [face @ modes[:coarse].T for face in faces])


def _locals(
    system: System, most: int, ridge: float, runs: list[list[_Reading]]
) -> Iterator[_Local]:
    """Yield each tile's modes. Tiles with like runs share theirs, until the last has had them."""
    d, alike = system.problem.dimension, [likenesses(rows, system.free) for rows in system.rows]
    degrees = np.array([degree_of(d, k + 1) * bool(k) for k in range(system.width)])
    rough = _ROUGHNESS * np.maximum(degrees - 1.0, 0) ** _ROUGHNESS_POWER
    rough = np.tile(rough, len(system.problem.fields))

    def likeness(run: _Reading) -> Hashable:
        keys = alike[run.group]
        return run._replace(number=0), keys[run.number] if keys else run.number

    keys = [tuple(map(likeness, own)) for own in runs]
    lasts, made = {key: k for k, key in enumerate(keys)}, dict[Hashable, _Local]()
    firsts = sorted({key: k for k, key in reversed(list(enumerate(keys)))}.values(), reverse=True)
    for k, key in enumerate(keys):
        if key not in made:
            new = [firsts.pop() for _ in firsts[:_AT_ONCE]]
            jobs = [partial(_local, system, runs[j], most, ridge, rough) for j in new]
            found = side_by_side(jobs, 20 * len(rough) ** 3 * len(jobs))
            made |= {keys[j]: local for j, local in zip(new, found, strict=True)}
        yield made.pop(key) if lasts[key] == k else made[key]


def coarsened(system: System, most: int, ridge: float) -> tuple[list[Array], BlockMatrix]:
    """Return each tile's modes, and J^T J on at `most` so many of the first of them."""
    runs: list[list[_Reading]] = [[] for _ in range(system.free)]
    for group, rows in enumerate(system.rows):
        for index, run in enumerate(rows.runs):
            unknown = {k for k in run.owners if k < system.free}
            for k in unknown:
                sides = tuple(side for side, own in enumerate(run.owners) if own == k)
                runs[k].append(_Reading(group, index, sides, len(unknown) == 2))
    modes, counts, couplings = [], [], []
    waiting: dict[tuple[int, int], tuple[int, Array, int]] = {}
    products: dict[Hashable, Array] = {}
    for k, local in enumerate(_locals(system, most, ridge, runs)):
        modes.append(local.modes)
        counts.append(local.coarse)
        for number, face in enumerate(run[:2] for run in runs[k] if run.is_shared):
            if face not in waiting:
                waiting[face] = k, local.faces[number], number
                continue
            other, there, its_number = waiting.pop(face)
            if (key := (id(local.modes), number, id(modes[other]), its_number)) not in products:
                products[key] = local.faces[number].T @ there
            couplings.append((k, other, products[key]))
    matrix = BlockMatrix(counts)
    for k, count in enumerate(counts):
        matrix.add_diagonal(k, np.eye(count))
    for coupling in couplings:
        matrix.add_coupling(*coupling)
    return modes, matrix
