"""The blocks of a system's normal equations, J^T J.

They only precondition, so partials are rounded to single precision, and like runs match.
"""

from collections.abc import Callable, Hashable, Iterator

import numpy as np

from adaptive_dd.arrays import Array
from adaptive_dd.linalg.blocks import BlockMatrix
from adaptive_dd.threads import side_by_side
from adaptive_dd.tiles.discretisation.system import WORK_PER_RUN, Rows, System

_Parts = tuple[Array, ...]
_ENTRIES_AT_ONCE = 2_000_000


def gram(system: System, coupled: bool) -> BlockMatrix:
    """Return J^T J, or only the blocks on its diagonal unless `coupled`."""
    size = len(system.problem.fields) * system.width
    matrix = BlockMatrix([size] * system.free)
    for rows in system.rows:
        for run, parts in zip(rows.runs, _parts(system, rows, coupled), strict=True):
            owners = [k for k in run.owners if k < system.free]
            for k, part in zip(owners, parts, strict=False):
                matrix.add_diagonal(k, part)
            if len(parts) == 3:
                matrix.add_coupling(owners[0], owners[1], parts[2])
        system.tables.meter.add(len(rows.runs) * (WORK_PER_RUN / 2 + 60 * size**2))
    return matrix


def _parts(system: System, rows: Rows, coupled: bool) -> Iterator[_Parts]:
    """Yield the parts of each run in a group. A linear problem's are kept for like runs."""
    rounded, size = rows.partials.astype(np.float32), len(system.problem.fields) * system.width
    repeats, meter = all(term.form.linear for term in rows.terms), system.tables.meter
    repeats &= not system.has_cells

    def job(index: int) -> tuple[Hashable, Callable[[], _Parts]]:
        sides = [side for side, k in enumerate(rows.runs[index].owners) if k < system.free]
        span = slice(rows.starts[index], rows.starts[index + 1])
        partials, keys = rounded[sides, span], tuple(rows.maps[side].key(index) for side in sides)

        def make() -> _Parts:
            jacobians = [
                jacobian_of(rows, index, side, partials, k) for k, side in enumerate(sides)
            ]
            count = len(jacobians[0]) * len(sides)
            meter.add(count * size * ((len(sides) if coupled else 1) * size + 150) + WORK_PER_RUN)
            coupling = [jacobians[0].T @ jacobians[1]] if coupled and len(sides) == 2 else []
            return (*(jacobian.T @ jacobian for jacobian in jacobians), *coupling)

        return repeats and (keys, coupled, hash(partials.tobytes())), make

    work, at_once = size**2 * rows.weights.size / len(rows.runs), _ENTRIES_AT_ONCE // size**2 + 2
    for start in range(0, len(rows.runs), at_once):
        jobs = [job(index) for index in range(len(rows.runs))[start : start + at_once]]
        if repeats:
            yield from system.tables.all_remembered(jobs, work)
        else:
            yield from side_by_side([make for _, make in jobs], work * len(jobs))


def jacobian_of(rows: Rows, index: int, side: int, partials: Array, own: int) -> Array:
    """Return rows with the Gram matrix of a run's, for the coefficients on one of its sides.

    `partials` are the run's on some sides, of which this is number `own`.
    """
    live, orders = partials.any(axis=(0, 1, 3)), len(rows.orders)
    slopes = partials[own][:, live].astype(float)
    jacobian = rows.maps[side].jacobian(index, slopes.reshape(len(slopes), -1, orders))
    jacobian = jacobian.reshape(-1, size := partials.shape[3] // orders * jacobian.shape[2])
    if (emphasis := rows.emphasis.of_run(index)) is None:
        return jacobian
    modes, gains = emphasis[0], emphasis[1][:, live].reshape(-1, 1)
    moments = (modes.T @ jacobian.reshape(len(modes), -1)).reshape(-1, size)
    return np.vstack([jacobian, (np.sqrt(gains * (gains + 2)) * moments)[gains[:, 0] > 0]])
