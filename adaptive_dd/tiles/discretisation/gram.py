"""The blocks of a system's normal equations, J^T J.

They only precondition. So where runs repeat, partials are rounded to single precision, which makes
like runs match.
"""

from collections.abc import Hashable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from adaptive_dd.arrays import Array
from adaptive_dd.linalg.blocks import BlockMatrix
from adaptive_dd.linalg.devices import Device
from adaptive_dd.threads import side_by_side
from adaptive_dd.tiles.discretisation.rows import Rows
from adaptive_dd.tiles.discretisation.system import WORK_PER_RUN, System

_Parts = tuple[Array, ...]
_ENTRIES_AT_ONCE, _MEMORY_SHARE = 2_000_000, 1 / 400
"""The blocks that are made before any is added have so many entries, or this many for each byte."""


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
        system.tables.meter.add(len(rows.runs) * (WORK_PER_RUN / 4 + 40 * size**2))
    return matrix


def likenesses(rows: Rows, free: int) -> list[Hashable] | None:
    """Return what is equal for runs with equal Jacobians, unless no two are likely to have them."""
    if not rows.repeats:
        return None
    rounded, ends = rows.partials.astype(np.float32), rows.starts.tolist()
    return [
        tuple(
            (rows.maps[side].key(index), hash(rounded[side, start:stop].tobytes()))
            for side, k in enumerate(run.owners)
            if k < free
        )
        for index, (run, start, stop) in enumerate(zip(rows.runs, ends, ends[1:], strict=False))
    ]


def _parts(system: System, rows: Rows, coupled: bool) -> Iterator[_Parts]:
    """Yield the parts of each run in a group. A linear problem's are kept for like runs."""
    keys, size = likenesses(rows, system.free), len(system.problem.fields) * system.width
    most = min(_ENTRIES_AT_ONCE, _MEMORY_SHARE * system.tables.meter.memory)
    at_once, count = int(most) // size**2 + 2, len(rows.runs)
    for start in range(0, count, at_once):
        runs, make = range(count)[start : start + at_once], partial(_made, system, rows, coupled)
        if keys is None:
            yield from make(runs)
        else:
            yield from system.tables.all_remembered({k: (keys[k], coupled) for k in runs}, make)


def _made(system: System, rows: Rows, coupled: bool, runs: Sequence[int]) -> list[_Parts]:
    """Return the parts of some runs. Those of one shape go to the device as batches."""
    device, size = system.device, len(system.problem.fields) * system.width
    shapes: dict[tuple[int, tuple[int, ...]], list[int]] = {}
    for k in runs:
        sides = tuple(side for side, own in enumerate(rows.runs[k].owners) if own < system.free)
        shapes.setdefault((len(rows.runs[k].weights), sides), []).append(k)

    def make(batch: Array, sides: tuple[int, ...]) -> dict[int, _Parts]:
        own = jacobians_of(rows, batch, sides, device)
        pairs = [(each, each) for each in own] + [own] * (coupled and len(own) == 2)
        products = [device.get(left.swapaxes(1, 2) @ right) for left, right in pairs]
        # A copy lets the batch be freed while one of its blocks is still held.
        kept = [list(map(np.copy, each)) if len(batch) > 1 else each for each in products]
        return dict(zip(batch.tolist(), zip(*kept, strict=True), strict=True))

    jobs, work = [], 0.0
    for (n, sides), alike in shapes.items():
        entries = n * len(rows.terms) * len(sides) * size
        at_once = device.entries_at_once // (entries + size**2) + 1
        for start in range(0, len(alike), at_once):
            jobs.append(partial(make, np.array(alike[start : start + at_once]), sides))
        work += len(alike) * entries * ((len(sides) if coupled else 1) * size + 150)
    system.tables.meter.add(work + 3 * WORK_PER_RUN * len(jobs))
    found = {k: parts for made in side_by_side(jobs, work) for k, parts in made.items()}
    return [found[k] for k in runs]


def jacobians_of(rows: Rows, runs: Array, sides: Sequence[int], device: Device) -> list[Any]:
    """Return the Jacobians (runs, rows, coefficients) of runs of one length, for some sides.

    They are on the device, and leave out the terms that depend on none of the coefficients.
    """
    count, n, found = len(runs), len(rows.runs[runs[0]].weights), []
    partials = rows.partials[:, rows.starts[runs, None] + np.arange(n)]
    partials = partials.astype(np.float32) if rows.repeats else partials
    live = np.array(partials.any(axis=(0, 1, 2, 4)))
    modes, gains = rows.emphasis.of_runs(runs)
    live[0] |= not live.any()
    modes, gains = device.put(modes), device.put(gains[:, :, live, None])
    for side in sides:
        slopes = partials[side][:, :, live].astype(float, order="C")
        slopes = slopes.reshape(count, n, -1, len(rows.orders))
        jacobian = rows.maps[side].jacobians(runs, slopes, device).reshape(count, n, -1)
        if modes.shape[1]:
            moments = (modes @ jacobian).reshape(*gains.shape[:3], -1) * gains
            moments, spread = moments.reshape(*modes.shape[:2], -1), modes.swapaxes(1, 2)
            jacobian += spread * moments if modes.shape[1] == 1 else spread @ moments
        found.append(jacobian.reshape(count, n * gains.shape[2], -1))
    return found
