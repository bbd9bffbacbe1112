"""What shallow subnets cost, as ratios from one run: python -m benchmarks.tiles [PART ...]."""

import argparse
import ctypes
import gc
import resource
import time
from collections.abc import Callable, Sequence
from itertools import product
from typing import Any

import numba
import numpy as np
from llvmlite import binding
from scipy import sparse
from scipy.sparse.linalg import splu

import adaptive_dd
from adaptive_dd.allowance import Allowance
from adaptive_dd.arrays import Array
from adaptive_dd.linalg import dense
from adaptive_dd.linalg.blocks import BlockMatrix
from adaptive_dd.linalg.cholesky import Factors
from adaptive_dd.linalg.ordering import Ordering
from adaptive_dd.partition.files import from_document
from adaptive_dd.partition.tiling import tiling_of
from adaptive_dd.problem.reading.build import with_settings
from adaptive_dd.threads import using_cores
from adaptive_dd.tiles.fits import features_of
from adaptive_dd.tiles.solving.fixed import Discretisation
from adaptive_dd.tiles.solving.window import WindowSolver
from benchmarks.cases import delivered
from benchmarks.harness import case_file, cpu_seconds, in_parallel, one_thread, publish

Rows = list[list[object]]

_DEGREE = 7
_LARGE = (
    ("hot-spot-3d on 216 tiles", "hot-spot-3d", {"x": 6, "y": 6, "z": 6}, "1.7"),
    ("weld on 8 windows of 96 tiles", "weld", {"x": 16, "y": 6, "t": 8}, "1.5"),
)
"""A steady solve and a march, each with its target for two cores."""


def _on_grid(name: str, counts: dict[str, int], width: int, seconds: float) -> list[float]:
    """Train on a uniform grid. Return the errors, the CPU and wall times, and the memory gained."""
    problem = adaptive_dd.load_problem(case_file(name))
    problem = with_settings(problem, "network", kind="shallow", width=width)
    ranges = zip(problem.coordinates, problem.domain.lower, problem.domain.upper, strict=True)
    edges = {x: np.linspace(a, b, counts[x] + 1)[1:-1].tolist() for x, a, b in ranges}
    adaptive_dd.train("heat", seconds=0.1)
    memory, cpu, wall = _peak_megabytes(), time.process_time(), time.perf_counter()
    solution = adaptive_dd.train(problem, {"kind": "grid", "edges": edges}, seconds=seconds)
    costs = [time.process_time() - cpu, time.perf_counter() - wall, _peak_megabytes() - memory]
    best = solution.to_json()["best"]
    return [best["error"], delivered(best)["error"], *costs]


def _peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def _alone(name: str, counts: dict[str, int], width: int) -> list[float]:
    """Do that in a fresh process, on one thread, with one solve and the least scoring."""
    found: list[float] = in_parallel(_on_grid, [(name, counts, width, 0.1)], 1)[0]
    return found


def wave() -> Rows:
    error, _, cpu, *_ = _alone("two-media-wave", {"x": 30, "t": 24}, 120)
    return [
        ["two-media-wave on 30 x 24 tiles: the networks' error", error, "1e-6"],
        ["its CPU seconds, with scoring", cpu, "10"],
    ]


def scaling() -> Rows:
    rows: Rows = []
    for what, name, small, large in (
        ("subdomains", "poisson", {"x": 32, "y": 32}, {"x": 100, "y": 100}),
        ("windows", "heat", {"x": 10, "t": 100}, {"x": 10, "t": 1000}),
    ):
        few, many = _alone(name, small, 15), _alone(name, large, 15)
        rows.append([f"time, ten times the {what} ({name})", many[2] / few[2], "15 or less"])
        rows.append(["memory gained (MB), before and after", f"{few[4]:.0f}, {many[4]:.0f}", ""])
    return rows


def _solver_of(name: str, counts: dict[str, int]) -> Callable[[int], object]:
    """Return what solves a case on a grid, from its points to its weights, on so many cores."""
    problem = adaptive_dd.load_problem(case_file(name)).blind
    edges = {x: {"count": count} for x, count in counts.items()}
    tiling = tiling_of(problem, from_document({"kind": "grid", "edges": edges}, problem))

    def solve(cores: int) -> object:
        solver = WindowSolver(problem, features_of(problem, _DEGREE), Allowance())
        with using_cores(cores):
            return Discretisation(solver, tiling).solution()

    return solve


def _timed_blas() -> tuple[Array, list[object]]:
    """Make the kernels that are loaded from now on add up the CPU nanoseconds of their BLAS calls.

    Returns that sum, and the timers, which must be kept.
    """
    clock, total, pointer = ctypes.CDLL(None).clock_gettime, np.zeros(5, np.int64), ctypes.c_void_p
    clock.argtypes, address, timers = (ctypes.c_int, pointer), total.ctypes.data, list[object]()
    thread, at = time.CLOCK_THREAD_CPUTIME_ID, dense.at

    def timer_of(routine: Any) -> Any:
        @numba.cfunc(numba.void(*[numba.types.voidptr] * 13))
        def timer(a, b, c, d, e, f, g, h, i, j, k, m, n):  # type: ignore[no-untyped-def]
            clock(thread, at(address, 1))
            routine(a, b, c, d, e, f, g, h, i, j, k, m, n)
            clock(thread, at(address, 3))
            own = numba.carray(at(address, 0), 5, np.int64)
            own[0] += (own[3] - own[1]) * 10**9 + own[4] - own[2]

        return timer

    for name in ("gemv", "trsv", "gemm", "syrk", "trsm", "potrf"):
        symbol = f"adaptive_dd_d{name}"
        routine = ctypes.CFUNCTYPE(None, *[pointer] * 13)(binding.address_of_symbol(symbol))
        timers.append(timer := timer_of(routine))
        binding.add_symbol(symbol, timer.address)
    return total, timers


def _against_blas(cases: Sequence[tuple[str, str, dict[str, int], str]]) -> Rows:
    total, _timers = _timed_blas()
    rows: Rows = []
    for what, name, counts, _ in cases:
        solve = _solver_of(name, counts)
        solve(1)
        gc.collect()
        total[0], began = 0, time.thread_time()
        solve(1)
        seconds, target = time.thread_time() - began, "" if "t" in counts else "2 or less"
        rows.append([f"{what}: CPU seconds", seconds, ""])
        rows.append(["that time / the time of its BLAS calls", 1e9 * seconds / total[0], target])
    return rows


def blas() -> Rows:
    """Only the kernels' calls are timed. NumPy's own count as the rest, so the ratio errs high."""
    found: Rows = in_parallel(_against_blas, [(_LARGE,)], 1)[0]
    return found


def threads() -> Rows:
    """The best of three solves stands, on each count of cores. Amdahl's law models more cores."""
    rows: Rows = []
    for what, name, counts, target in _LARGE:
        solve, walls = _solver_of(name, counts), {1: np.inf, 2: np.inf}
        for _, count in product(range(3), walls):
            gc.collect()
            began = time.perf_counter()
            solve(count)
            walls[count] = min(walls[count], time.perf_counter() - began)
        serial = float(np.clip(2 * walls[2] / walls[1] - 1, 0, 1))
        modelled = ", ".join(f"{1 / (serial + (1 - serial) / cores):.1f}" for cores in (16, 64))
        rows.append([f"{what}: two cores' speed / one's", walls[1] / walls[2], target])
        rows.append(["the serial share that this implies", serial, ""])
        rows.append(["the gain on 16 and 64 cores: a model, not measured", modelled, ""])
    return rows


def factors(across: int = 12, size: int = 66) -> Rows:
    """Factor a positive matrix with the pattern of a square grid of tiles."""
    one_thread()
    rng, count = np.random.default_rng(0), across**2
    pairs = [
        (k, k + step)
        for k, step in product(range(count), (1, across))
        if k + step < count and (step > 1 or (k + 1) % across)
    ]
    ours = BlockMatrix([size] * count)
    for pair in pairs:
        ours.add_coupling(*pair, rng.uniform(-1, 1, (size, size)))
    for k in range(count):
        ours.add_diagonal(k, 4.0 * size * np.eye(size))
    table: list[list[object]] = [[None] * count for _ in range(count)]
    for (i, j), block in ours.blocks.items():
        table[i][j], table[j][i] = sparse.coo_array(block), sparse.coo_array(block.T)
    matrix = sparse.block_array(table, format="csc")
    seconds = cpu_seconds(lambda: Factors(Ordering(ours.sizes, pairs), ours), 1)
    theirs = cpu_seconds(
        lambda: splu(matrix, "MMD_AT_PLUS_A", 0.0, options={"SymmetricMode": True}), 1
    )
    return [["SciPy's sparse LU / our supernodal Cholesky, 144 tiles", theirs / seconds, ""]]


def main() -> None:
    parts = {part.__name__: part for part in (wave, scaling, blas, threads, factors)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts), metavar="PART")
    rows = [row for name in parser.parse_args().parts for row in parts[name]()]
    publish("tiles", ("measure", "figure", "target"), rows)


if __name__ == "__main__":
    main()
