"""Speed, as ratios measured in one run: python -m benchmarks.speed [PART ...]."""

import resource
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np
from scipy.linalg import blas, lapack

from adaptive_dd.arrays import Array
from adaptive_dd.deep.optimizers.gauss_newton import ResidualSpace, WeightSpace
from adaptive_dd.deep.optimizers.levenberg import LevenbergMarquardt
from adaptive_dd.deep.training import STEPS_PER_DRAW, advance, points_of, start
from adaptive_dd.fits.fit import Fit
from adaptive_dd.networks.kernels.backends import CHUNK, Backend, Fused
from adaptive_dd.networks.kernels.in_torch import Torch
from adaptive_dd.partition.files import from_texts
from adaptive_dd.partition.layout import lay_out
from adaptive_dd.partition.tree import Partition
from adaptive_dd.planning.budget import Budget, Meter
from adaptive_dd.problem.reading.build import load_problem, with_settings
from benchmarks.against_deepxde import RECIPES, seconds_to_error
from benchmarks.harness import command, cpu_seconds, in_parallel, one_thread, publish

TARGETS = {"heat": 1e-3, "burgers": 5e-3}
SEEDS = (0, 1, 2)
PATIENCE = 150
"""DeepXDE is stopped at this many times our median."""

Predict = Callable[[Array], Array]


def _test(name: str) -> Callable[[Predict], bool]:
    problem = load_problem(name)
    assert problem.reference is not None
    points, values = (array[:16384] for array in problem.reference.samples)
    where = problem.domain.to_user(points)
    return lambda predict: bool(
        np.linalg.norm(predict(where) - values) < TARGETS[name] * np.linalg.norm(values)
    )


def _ours(name: str, seed: int) -> float:
    """Return the CPU seconds of default training until the target, checked after each draw."""
    problem, reached, whole = load_problem(name).blind, _test(name), Partition()
    began = time.process_time()
    checkpoint, spent = start(problem, whole, seed), 0.0
    while True:
        checkpoint = advance(problem, whole, checkpoint, Meter(Budget(iterations=STEPS_PER_DRAW)))
        spent += time.process_time() - began
        fit = Fit(problem, whole, checkpoint)
        if reached(lambda points, fit=fit: fit.values(problem.domain.to_unit(points))):  # type: ignore[misc]
            return spent
        began = time.process_time()


def deepxde() -> None:
    """Every recipe runs on the first seed, cut off at the best time so far; the winner on all."""
    header = ["problem", "error", "ours (s)", "DeepXDE (s)", "its best recipe", "ratio of medians"]
    rows = []
    for name, target in TARGETS.items():
        _ours(name, 99)
        ours, reached = [_ours(name, seed) for seed in SEEDS], _test(name)
        limit = PATIENCE * median(ours)
        best, recipe = limit, None
        for candidate in RECIPES:
            seconds = seconds_to_error(name, candidate, SEEDS[0], reached, best)
            if seconds is not None and seconds < best:
                best, recipe = seconds, candidate
        later = (seconds_to_error(name, recipe or RECIPES[0], s, reached, limit) for s in SEEDS[1:])
        theirs = [best, *(min(seconds or limit, limit) for seconds in later)]
        times = [f"over {s:.0f}" if s == limit else f"{s:.0f}" for s in theirs]
        ratio = "over " * (median(theirs) == limit) + f"{median(theirs) / median(ours):.0f}"
        shown = [", ".join(f"{s:.2f}" for s in ours), ", ".join(times)]
        rows.append([name, target, *shown, recipe or "none got there", ratio])
        publish("deepxde", header, rows)


def _optimizer(points: int, subdomains: int = 1, width: int = 12) -> LevenbergMarquardt:
    problem = with_settings(load_problem("heat").blind, "network", width=width)
    problem = with_settings(problem, "training", residual_points=points * subdomains)
    partition = from_texts([f"x = {x}" for x in np.linspace(-1, 1, subdomains + 1)[1:-1]], problem)
    checkpoint = advance(
        problem, partition, start(problem, partition, 0), Meter(Budget(iterations=5))
    )
    residuals = points_of(lay_out(problem, partition), checkpoint)
    return LevenbergMarquardt(
        residuals, checkpoint.subnets, range(subdomains), checkpoint.optimizer
    )


def _iteration(points: int, subdomains: int = 1) -> tuple[float, float]:
    """Return the mean CPU seconds of an iteration, failed attempts included, and peak bytes."""
    optimizer = _optimizer(points, subdomains)
    seconds = cpu_seconds(lambda: [optimizer.step() for _ in range(10)], 3) / 10
    return seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024


def kernel() -> None:
    optimizer = _optimizer(2000)
    residuals, subnet = optimizer.residuals, optimizer.subnets[0]
    partials = residuals.partials(residuals.jets([subnet]))[0]

    def jacobian(backend: Backend, chunk: int) -> None:
        for rows in (slice(first, first + chunk) for first in range(0, residuals.size, chunk)):
            backend.jacobian(subnet, residuals.channels, residuals.points[rows], partials[:, rows])

    fused = cpu_seconds(partial(jacobian, Fused(), CHUNK))
    plain = min(cpu_seconds(partial(jacobian, Torch(), chunk)) for chunk in (CHUNK, 4096))
    J = np.asfortranarray(
        Fused().jacobian(subnet, residuals.channels, residuals.points, partials).T
    )
    single, gram = J.astype(np.float32), np.asfortranarray(J.T @ J + np.eye(J.shape[1]))
    syrk = cpu_seconds(lambda: blas.dsyrk(1.0, J, trans=1, lower=1))
    algebra = syrk + cpu_seconds(lambda: lapack.dpotrf(gram, lower=1, clean=0))
    rounding = np.linalg.norm(single.T @ single - J.T @ J, 2)
    (small, _), (large, memory), (eight, _), (sixteen, _) = (
        in_parallel(_iteration, [job], 1)[0]
        for job in ((2000, 1), (20000, 1), (1000, 8), (1000, 16))
    )
    wide = _optimizer(400, width=30)

    def solve(space: type[WeightSpace] | type[ResidualSpace]) -> None:
        slopes = wide.residuals.partials(wide.residuals.jets(wide.subnets))
        space(wide.residuals, wide.subnets, [0], slopes, wide.values).damp(1.0)

    spaces = cpu_seconds(partial(solve, WeightSpace)) / cpu_seconds(partial(solve, ResidualSpace))
    rows = [
        ["torch Jacobian / fused Jacobian", plain / fused, "4 or more"],
        ["whole iteration / its syrk and Cholesky", _iteration(2000)[0] / algebra, "2 or less"],
        ["20,000 points / 2,000 points", large / small, "11 or less"],
        ["peak memory at 20,000 points (GB)", memory / 1e9, "under 1"],
        ["chain of 16 / chain of 8", sixteen / eight, "2.5 or less"],
        ["weight space / residual space, 400 points and 1,981 weights", spaces, ""],
        [
            "float64 syrk / float32 syrk",
            syrk / cpu_seconds(lambda: blas.ssyrk(1.0, single, trans=1, lower=1)),
            "",
        ],
        ["rounding error of J^T J in float32", float(rounding), ""],
    ]
    publish("kernel", ["measure", "figure", "target"], rows)


def search() -> None:
    """A 40-trial search of heat with deep subnets, from the command's start to its exit."""
    walls, shares = [], []
    with tempfile.TemporaryDirectory() as folder:
        deep = Path(folder, "heat.toml")
        deep.write_text(load_problem("heat").source.text + '\n[network]\nkind = "deep"\n')
        for workers in (1, 2):
            found, wall, _ = command(
                "search",
                deep,
                "--trials",
                40,
                "--workers",
                workers,
                "--workspace",
                f"{folder}/{workers}",
            )
            walls.append(wall)
            shares.append(
                sum(t["seconds"] for t in found["trials"] + found["confirmations"]) / wall / workers
            )
    rows = [
        ["training and scoring / wall time, one worker", shares[0], "0.85 or more"],
        ["the same for each of two workers", shares[1], ""],
        ["trials a second, two workers / one", walls[0] / walls[1], "1.7 or more"],
        ["wall time with two workers (s)", walls[1], ""],
    ]
    publish("search-speed", ["measure", "figure", "target"], rows)


if __name__ == "__main__":
    one_thread()
    for part in sys.argv[1:] or ("kernel", "search", "deepxde"):
        {"kernel": kernel, "search": search, "deepxde": deepxde}[part]()
