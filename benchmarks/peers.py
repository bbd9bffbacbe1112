"""Our time to reach other solvers' errors: python -m benchmarks.peers [CASE ...].

It needs the extras `cad` and `peers`. Everything runs on one thread in one warm process. We run
`train` with a tolerance, and no other hint. Our time runs from the problem's text, and includes the
error estimate and the report; the peers estimate nothing. Both sides choose one setting by the true
error, and are charged for that run alone: FastLSQ the best of four bandwidths, and we the loosest
of four tolerances.
"""

import argparse
import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import torch

import adaptive_dd
from adaptive_dd.arrays import Array
from adaptive_dd.problem.model import Problem
from adaptive_dd.problem.reading.build import build_problem
from adaptive_dd.problem.reading.source import parse_document, to_toml
from benchmarks import elements
from benchmarks.elements import Predictor
from benchmarks.harness import case_file, one_thread, publish

_SLACKS, _LIMIT = (30, 10, 3, 1), 60
"""Our tolerances, as multiples of the peer's error; and our seconds, after which the error that has
been reached is shown."""


def fastlsq(problem: Problem, bandwidth: float) -> Predictor:
    """Solve heat or the struck string with 600 random sines, by one least-squares solve."""
    from fastlsq.basis import SinusoidalBasis
    from fastlsq.linalg import solve_lstsq

    torch.manual_seed(0)
    basis = SinusoidalBasis.random(input_dim=2, n_features=600, sigma=bandwidth)
    low, high = (torch.tensor(end) for end in (problem.domain.lower, problem.domain.upper))
    inside, start, ends = (low + (high - low) * torch.rand(n, 2) for n in (2000, 300, 300))
    start[:, 1], ends[::2, 0], ends[1::2, 0] = 0, low[0], high[0]
    given = torch.cat([start, ends])
    is_wave, reference = problem.name == "struck-string", problem.reference
    assert reference is not None
    x, t = given.T
    if is_wave:
        values = torch.sin(torch.pi * x) / 2 * (t == 0)
    else:
        decays = (
            size * torch.exp(-((k * torch.pi) ** 2) * t) * torch.cos(k * torch.pi * x)
            for k, size in ((1, 1.0), (2, 0.6))
        )
        values = 0.3 * torch.exp(4 * t - 4) * torch.cosh(2 * x) + sum(decays)
        values += 0.1 * torch.exp(t - 1) * torch.sinh(x)
    in_time = basis.derivative(inside, alpha=(0, 2 if is_wave else 1))
    rows = [in_time - basis.derivative(inside, alpha=(2, 0)), 100 * basis.evaluate(given)]
    rights = [torch.zeros(len(inside)), 100 * values]
    if is_wave:
        rows.append(10 * basis.derivative(start, alpha=(0, 1)))
        rights.append(10 * torch.pi * torch.sin(3 * torch.pi * start[:, 0]))
    weights = solve_lstsq(torch.cat(rows), torch.cat(rights)[:, None])
    return lambda points: (basis.evaluate(torch.from_numpy(points)) @ weights).numpy()


def scikit_fem(problem: Problem, cells: float) -> Predictor:
    """Solve the paper's Poisson problem with biquadratic elements."""
    import skfem
    from skfem.models import laplace

    edges = np.linspace(0, 1, int(cells) + 1)
    basis = skfem.Basis(skfem.MeshQuad.init_tensor(edges, edges), skfem.ElementQuad2())
    source = skfem.LinearForm(lambda v, w: -v * (np.abs(w.x - 0.5).max(axis=0) < 0.25))
    system = skfem.condense(laplace.assemble(basis), source.assemble(basis), D=basis.get_dofs())
    solution = skfem.solve(*system)
    probe = basis.interpolator(solution)

    def predict(points: Array) -> Array:
        parts = np.array_split(np.clip(points, 1e-12, 1 - 1e-12), 50)
        return np.concatenate([probe(part.T) for part in parts])[:, None]

    return predict


PEERS: dict[str, tuple[str, Callable[[Problem, float], Predictor], list[float], float, float]] = {
    "heat": ("FastLSQ", fastlsq, [2, 4, 8, 16], 1, 0),
    "struck-string": ("FastLSQ", fastlsq, [2, 4, 8, 16], 1, 0),
    "poisson": ("scikit-fem", scikit_fem, [32, 32], 3, 0),
    "plane-corner": ("NGSolve", elements.corner, [9, 9], 10, 1),
    "turned-corner": ("NGSolve", elements.corner, [6], 10, 1),
    "vessel": ("NGSolve", elements.vessel, [5], 10, 1),
    "perforated-plate": ("NGSolve", elements.perforated_plate, [3], 10, 1),
}
"""Each case's peer and its settings; and our target, as a multiple of its time or as seconds."""


def _timed(action: Callable[..., Any], *arguments: Any, **options: Any) -> tuple[Any, float]:
    began = time.perf_counter()
    return action(*arguments, **options), time.perf_counter() - began


def _error(problem: Problem, predict: Predictor) -> float:
    """Points at which a peer has no value are left out."""
    assert problem.reference is not None

    def values(points: Array) -> Array:
        return predict(problem.domain.to_user(points))

    return problem.reference.errors(values, lambda points: np.isfinite(values(points)))[0]


def _row(name: str) -> list[object]:
    (peer, solve, settings, times, seconds), problem = (
        PEERS[name],
        adaptive_dd.load_problem(case_file(name)),
    )
    runs = [_timed(solve, problem, setting) for setting in settings]
    aim, theirs = min((_error(problem, predict), taken) for predict, taken in runs)
    document = parse_document(problem.source.text)
    # The peers are asked for no outputs, and reading the reference is no part of a solve.
    bare = {key: value for key, value in document.items() if key not in ("reference", "outputs")}
    for slack in _SLACKS:
        source = replace(problem.source, text=f"{to_toml(bare)}# Built anew for {slack}\n")
        began = time.perf_counter()
        solution = adaptive_dd.train(build_problem(source), tolerance=slack * aim, seconds=_LIMIT)
        ours, error = time.perf_counter() - began, _error(problem, solution.predict)
        if error <= aim or ours > _LIMIT / 2:
            break
    is_met = error <= aim and ours <= max(times * theirs, seconds)
    trusted = "yes" if solution.to_json()["trusted"] else "no"
    return [
        name,
        peer,
        aim,
        theirs,
        slack * aim,
        error,
        trusted,
        ours,
        ours / theirs,
        times,
        "yes" if is_met else "no",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(PEERS), metavar="CASE")
    one_thread()
    torch.set_default_dtype(torch.float64)
    adaptive_dd.train("l-shape-hole", tolerance=1e-2)
    header = (
        "case",
        "peer",
        "its error",
        "its seconds",
        "our tolerance",
        "our error",
        "trusted",
        "our seconds",
        "ratio",
        "target",
        "met",
    )
    publish("peers", header, [_row(name) for name in parser.parse_args().cases])


if __name__ == "__main__":
    main()
