"""Error against CPU time, beside FastLSQ and scikit-fem: python -m benchmarks.peers.

It needs `pip install fastlsq`. Everything runs on one thread in one warm process. Our time is the
whole call of `train`, with its error estimate and correction; the peers estimate nothing. FastLSQ
gets the best of four bandwidths, chosen by the true error, and is charged for that one alone.
"""

import time
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

import adaptive_dd
from adaptive_dd.arrays import Array
from adaptive_dd.problem.model import Problem
from adaptive_dd.problem.reading.build import with_settings
from benchmarks.cases import delivered
from benchmarks.harness import case_file, one_thread, publish

Predictor = Callable[[Array], Array]
QUARTERS = [0.25, 0.5, 0.75]
GRIDS = {
    "heat": {"x": [-0.5, 0, 0.5], "t": [0.05, 0.15, 0.4]},
    "struck-string": {"x": [0.5], "t": QUARTERS},
    "poisson": {"x": QUARTERS, "y": QUARTERS},
}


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


def _timed(action: Callable[..., Any], *arguments: Any, **options: Any) -> tuple[Any, float]:
    began = time.process_time()
    return action(*arguments, **options), time.process_time() - began


def _error(problem: Problem, predict: Predictor) -> float:
    assert problem.reference is not None
    return problem.reference.errors(lambda points: predict(problem.domain.to_user(points)))[0]


def main() -> None:
    one_thread()
    torch.set_default_dtype(torch.float64)
    adaptive_dd.train("heat", seconds=0.2)
    rows = []
    for name, edges in GRIDS.items():
        problem = adaptive_dd.load_problem(case_file(name))
        peer, settings = (scikit_fem, [32, 32]) if name == "poisson" else (fastlsq, [2, 4, 8, 16])
        runs = [_timed(peer, problem, setting) for setting in settings]
        errors = [(_error(problem, predict), cpu) for predict, cpu in runs]
        rows.append([name, peer.__name__.replace("_", "-"), *min(errors)])
        shallow = with_settings(problem, "network", kind="shallow")
        for seconds in (0.1, 0.3, 1.0):
            grid = {"kind": "grid", "edges": edges}
            solution, cpu = _timed(adaptive_dd.train, shallow, grid, seconds=seconds)
            error = delivered(solution.to_json()["best"])["error"]
            rows.append(["", f"train, {seconds:g} s", error, cpu])
    publish("peers", ("problem", "solver", "error", "CPU seconds"), rows)


if __name__ == "__main__":
    main()
