"""What shallow subnets cost, as ratios from one run: python -m benchmarks.tiles [PART ...]."""

import argparse
import resource
import time
from itertools import product
from unittest.mock import patch

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

import adaptive_dd
from adaptive_dd.linalg.blocks import BlockMatrix
from adaptive_dd.linalg.cholesky import Factors
from adaptive_dd.linalg.ordering import Ordering
from adaptive_dd.problem.reading.build import with_settings
from benchmarks.cases import delivered
from benchmarks.harness import case_file, cpu_seconds, in_parallel, one_thread, publish

Rows = list[list[object]]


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


def threads() -> Rows:
    """Time one solve, with its scoring. The best of three runs stands, on each count of cores."""
    rows: Rows = []
    for what, name, counts in (
        ("hot-spot-3d on 216 tiles", "hot-spot-3d", {"x": 6, "y": 6, "z": 6}),
        ("weld on 8 windows of 96 tiles", "weld", {"x": 16, "y": 6, "t": 8}),
    ):
        walls = {1: np.inf, 2: np.inf}
        for _, count in product(range(3), walls):
            with patch("adaptive_dd.study.single.cores", return_value=count):
                walls[count] = min(walls[count], _on_grid(name, counts, 120, 0.1)[3])
        rows.append([f"{what}, two cores' speed / one's", walls[1] / walls[2], "1.6"])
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
    return [["SciPy's sparse LU / our multifrontal Cholesky, 144 tiles", theirs / seconds, ""]]


def main() -> None:
    parts = {part.__name__: part for part in (wave, scaling, threads, factors)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts), metavar="PART")
    rows = [row for name in parser.parse_args().parts for row in parts[name]()]
    publish("tiles", ("measure", "figure", "target"), rows)


if __name__ == "__main__":
    main()
