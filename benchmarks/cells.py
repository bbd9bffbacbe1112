"""How a solve grows with the cells of a solid: python -m benchmarks.cells [COUNT ...].

The first cells of `turned-corner` are halved, the longest first, until there are so many. Each
count is solved once, in a fresh process on one thread. It needs the extra `cad`.
"""

import argparse
import resource
import time

import numpy as np

import adaptive_dd
from adaptive_dd.allowance import Allowance, TooLarge
from adaptive_dd.kinds.choice import load_tile_kernels
from adaptive_dd.partition.cells.meshing import first_cells
from adaptive_dd.partition.cells.shapes import Cells
from adaptive_dd.partition.tiles import Tile
from adaptive_dd.tiles.fits import as_fit, features_of
from adaptive_dd.tiles.solving.window import WindowSolver
from benchmarks.harness import case_file, in_parallel, publish

_DEGREE = 4


def _divided(cells: list[Tile], count: int) -> list[Tile]:
    while len(cells) < count:
        half = Cells(cells).frames.half
        longest = np.argsort(-half.max(axis=1))[: min(count - len(cells), len(cells) // 2)]
        for k in longest.tolist():
            cells[k], other = cells[k].halves(int(half[k].argmax()))
            cells.append(other)
    return cells


def _solved(count: int, gigabytes: float) -> list[float]:
    """Return the unknowns, the error, the CPU seconds, and the gigabytes that the solve gained."""
    problem = adaptive_dd.load_problem(case_file("turned-corner"))
    assert problem.reference is not None
    cells, features = _divided(first_cells(problem), count), features_of(problem, _DEGREE)
    load_tile_kernels()
    solver = WindowSolver(problem.blind, features, Allowance(1e9 * gigabytes))
    held, began = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, time.process_time()
    try:
        solver.work_for(system := solver.system(cells, None))
    except TooLarge:
        return [count * features.width, np.nan, np.nan, np.nan]
    window = solver.solve(cells, system, None)
    seconds = time.process_time() - began
    gained = (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - held) / 2**20
    error = problem.reference.errors(as_fit(problem, window.on_tiles).values)[0]
    return [count * features.width, error, seconds, gained]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("counts", nargs="*", type=int, default=[290, 2900, 29000])
    parser.add_argument("--memory", type=float, default=6, help="in GB; a larger solve is refused")
    given, last, rows = parser.parse_args(), [np.nan] * 4, list[list[object]]()
    for count in given.counts:
        found = in_parallel(_solved, [(count, given.memory)], 1)[0]
        rows.append([count, *found, found[2] / last[2], found[3] / last[3]])
        last = found
    header = "cells", "unknowns", "error", "seconds", "GB", "time / the last", "memory / the last"
    publish("cells", header, rows)


if __name__ == "__main__":
    main()
