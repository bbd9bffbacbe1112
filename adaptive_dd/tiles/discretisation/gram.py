"""The blocks of a system's normal equations, J^T J.

They only precondition, so partials are rounded to single precision, and like runs match.
"""

from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import partial

import numpy as np

from adaptive_dd.allowance import Allowance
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

    def job(index: int) -> tuple[Hashable, Callable[[], _Parts]]:
        sides = [side for side, k in enumerate(rows.runs[index].owners) if k < system.free]
        span = slice(rows.starts[index], rows.starts[index + 1])
        partials, unit = rounded[sides, span], rows.unit[span, 0]
        keys, tables = zip(*(rows.tables[side][index] for side in sides), strict=True)
        make = partial(_of_run, partials, tables, coupled, unit, rows.emphasis[index], meter)
        return repeats and (keys, coupled, hash(partials.tobytes())), make

    work, at_once = size**2 * rows.weights.size / len(rows.runs), _ENTRIES_AT_ONCE // size**2 + 2
    for start in range(0, len(rows.runs), at_once):
        jobs = [job(index) for index in range(len(rows.runs))[start : start + at_once]]
        if repeats:
            yield from system.tables.all_remembered(jobs, work)
        else:
            yield from side_by_side([make for _, make in jobs], work * len(jobs))


def _of_run(
    partials: Array,
    tables: Sequence[Array],
    coupled: bool,
    unit: Array,
    emphasis: Array,
    meter: Allowance,
) -> _Parts:
    """Return one run's block for each side, and the block that couples the two."""
    live = partials.any(axis=(0, 1, 3))
    partials, emphasis = partials[:, :, live].astype(float), emphasis[live]
    size = partials.shape[3] // tables[0].shape[1] * tables[0].shape[2]
    jacobians = [
        (side.reshape(len(table), -1, table.shape[1]) @ table).reshape(-1, size)
        for side, table in zip(partials, tables, strict=True)
    ]
    if emphasis.any():
        gain = np.sqrt(emphasis * (emphasis + 2))[:, None]
        means = [gain * (unit @ j.reshape(len(unit), -1)).reshape(-1, size) for j in jacobians]
        jacobians = [np.vstack(pair) for pair in zip(jacobians, means, strict=True)]
    count = len(jacobians[0]) * len(tables)
    meter.add(count * size * ((len(tables) if coupled else 1) * size + 150) + WORK_PER_RUN)
    coupling = [jacobians[0].T @ jacobians[1]] if coupled and len(tables) == 2 else []
    return (*(jacobian.T @ jacobian for jacobian in jacobians), *coupling)
