"""Solutions on cells, against closed forms."""

import runpy

import meshio
import numpy as np
import pytest
import torch
from scipy.special import jn_zeros

from adaptive_dd import load_problem, load_solution, train
from adaptive_dd.allowance import Allowance
from adaptive_dd.export.standalone import write_python
from adaptive_dd.fits.corrected import Corrected
from adaptive_dd.outputs.values import output_values
from adaptive_dd.partition.cells.meshing import first_cells
from adaptive_dd.partition.tiling import Tiling
from adaptive_dd.planning.journal import FolderJournal
from adaptive_dd.tiles.adaptivity.goal import Goal
from adaptive_dd.tiles.adaptivity.marching import adapt
from adaptive_dd.tiles.fits import as_fit, features_of
from adaptive_dd.tiles.solvers import solver_for
from adaptive_dd.tiles.solving.fixed import Discretisation
from adaptive_dd.tiles.solving.preconditioners import Direct, Schwarz

SINGULAR = "(x^2 + y^2)^(1/3)*cos(2/3*atan2(y, x))"
CORNER = {
    "fields": ["u"],
    "equations": ["laplace(u) = 0"],
    "conditions": [f"u = {SINGULAR} on boundary"],
    "domain": {"x": [-1, 1], "y": [-1, 1]},
    "shapes": {"part": {"vertices": [[0, 0], [-1, -1], [1, -1], [1, 1], [-1, 1]]}},
    "reference": {"u": SINGULAR},
}
DISC = {"domain": CORNER["domain"], "shapes": {"disc": {"center": [0, 0], "radius": 1}}}


def solved(given, degree, memory=np.inf):
    problem = load_problem(given)
    solver = solver_for(problem, features_of(problem, degree), Allowance(memory))
    tiling = Tiling.of(problem, first_cells(problem))
    return as_fit(problem, Discretisation(solver, tiling).solution()), solver


def error_of(fit):
    return fit.problem.reference.errors(fit.values)[0]


@pytest.fixture(scope="module")
def corner(tmp_path_factory):
    folder = tmp_path_factory.mktemp("corner") / "result"
    solution = train(CORNER, tolerance=1e-3)
    solution.export(folder, formats=["python", "torch", "vtu", "points"])
    return solution, folder


def test_a_tolerance_is_met_on_cells_that_grade_themselves_toward_a_corner(corner):
    summary = corner[0].to_json()
    figures = summary["best"]["corrected"] or summary["best"]
    assert summary["trusted"] and summary["best"]["cuts"][0].startswith("a mesh of")
    assert figures["error"] < 3 * figures["error_estimate"] < 3e-3


def test_the_exports_of_cells_give_the_solutions_values(corner):
    solution, folder = corner
    points = load_problem(CORNER).domain.spread(8)
    expected = solution.predict(points)
    assert load_solution(folder).predict(points) == pytest.approx(expected, abs=1e-9)
    predict = runpy.run_path(folder / "solution.py")["predict"]
    assert predict(points) == pytest.approx(expected, abs=1e-8)
    model = runpy.run_path(str(folder / "xpinn.py"))["load"]()
    assert model(torch.tensor(points)).detach().numpy() == pytest.approx(expected, abs=1e-8)
    mesh = meshio.read(folder / "solution.vtu")
    sides = np.diff(mesh.points[mesh.cells_dict["triangle"]][..., :2], axis=1)
    assert np.linalg.det(sides).sum() / 2 == pytest.approx(3, rel=1e-4)


def test_heat_passes_through_two_bodies_of_a_step_file(parts, tmp_path):
    given = {
        "fields": ["T"],
        "equations": ["div(k*grad(T)) = 0"],
        "conditions": [
            "T = 1 on bore",
            "T = 0 on outer_skin",
            "T_n = 0 on boundary and not bore and not outer_skin",
        ],
        "shapes": {"part": {"file": str(parts / "pipe.step")}},
        "parameters": {"k": {"steel": 50, "wool": 1}},
        "outputs": {"loss": "-integral(T_n, outer_skin)", "volume": "integral(1)"},
    }
    fit, _ = solved(given, 5)
    found = output_values(fit.problem, fit, rough=True)
    resistance = np.log(1.5) / 50 + np.log(2 / 1.5)
    assert found["loss"] == pytest.approx(np.pi / 2 / resistance, rel=2e-4)
    assert found["volume"] == pytest.approx(3 * np.pi / 4, rel=1e-5)
    write_python(tmp_path, Corrected(fit), None)
    points = fit.problem.domain.spread(7)
    exported = runpy.run_path(tmp_path / "solution.py")["predict"](
        fit.problem.domain.to_user(points)
    )
    assert exported == pytest.approx(fit.values(points), abs=1e-7)


def test_with_too_little_memory_for_the_factors_the_schwarz_method_finds_the_same(parts):
    given = {
        "fields": ["u"],
        "equations": ["laplace(u) = 0"],
        "conditions": ["u = exp(x)*cos(y) + z on boundary"],
        "shapes": {"part": {"file": str(parts / "turned.step")}},
        "reference": {"u": "exp(x)*cos(y) + z"},
    }
    direct, solver = solved(given, 7)
    system = solver.system(direct.tiling.tiles, None)
    needed = solver.newton._whole.bytes_with(system) - system.tables.cache_bytes
    iterative, solver = solved(given, 7, needed)
    assert isinstance(solver.newton._whole, Schwarz) and iterative.checkpoint.converged
    assert error_of(iterative) == pytest.approx(error_of(direct), rel=0.2)
    assert error_of(direct) < 1e-5


def test_a_nonlinear_problem_with_a_value_at_a_point():
    equations = ["div((1 + u^2)*grad(u)) = 2*x"]
    conditions = ["(1 + u^2)*u_n = (1 + x^2)*n_x on boundary", "u = 0.3 at (0.3, 0.2)"]
    given = DISC | {"fields": ["u"], "equations": equations, "conditions": conditions}
    assert error_of(solved(given | {"reference": {"u": "x"}}, 5)[0]) < 1e-8


def test_the_modes_of_a_round_drum():
    given = DISC | {"fields": ["u"], "equations": ["-laplace(u) = lam*u"]}
    given |= {"conditions": ["u = 0 on boundary"], "eigenvalues": {"lam": {"count": 3}}}
    values = [each.value for each in solved(given, 9)[0].checkpoint.eigenvalues]
    assert values == pytest.approx(np.square([jn_zeros(n, 1)[0] for n in (0, 1, 1)]), rel=1e-6)


def test_a_march_keeps_its_factors_and_goes_on_from_its_journal(tmp_path, monkeypatch):
    exact = "exp(-2*t)*cos(x)*sin(y + 1)"
    conditions = [f"u = {exact} at t = 0", f"u = {exact} on boundary"]
    given = CORNER | {"equations": ["u_t = laplace(u)"], "conditions": conditions}
    given |= {"domain": CORNER["domain"] | {"t": [0, 2]}, "reference": {"u": exact}}
    problem = load_problem(given)
    features = features_of(problem, 6)
    ends = np.linspace(-1, 1, 9).tolist()
    roots = [c.spanning(2, *ends[k : k + 2]) for k in range(8) for c in first_cells(problem)]

    def march():
        kept = FolderJournal(tmp_path, problem, "run").next_pass("training", features, 1.0, roots)
        solver = solver_for(problem, features, Allowance())
        return as_fit(problem, adapt(solver, roots, Goal(1.0, axes=()), kept=kept).on_tiles)

    calls, factor = [], Direct.factor
    monkeypatch.setattr(Direct, "factor", lambda *given: calls.append(factor(*given)))
    whole = error_of(march())
    assert whole < 1e-4 and len(calls) <= 3
    next(tmp_path.glob("training-0-6*")).unlink()
    assert error_of(march()) == pytest.approx(whole, rel=0.05)


def test_cells_that_are_flat_along_a_seam_are_found_by_an_export_too(tmp_path):
    ball = {
        "fields": ["u"],
        "equations": ["laplace(u) = 6"],
        "conditions": ["u = 1 on boundary"],
        "domain": {axis: [-1, 1] for axis in "xyz"},
        "shapes": {"ball": {"center": [0, 0, 0], "radius": 1}},
    }
    fit, _ = solved(ball, 3)
    mesh = fit.partition.mesh
    shares = np.random.default_rng(0).dirichlet([0.5] * 4, (len(mesh), 50))
    points = mesh.place(np.arange(len(mesh)), shares)[0].reshape(-1, 3)
    owners = np.repeat(np.arange(len(mesh)), 50)
    assert (fit.partition.label(points) == owners).all()
    assert fit.values(points)[:, 0] == pytest.approx(np.square(points).sum(axis=1), abs=1e-4)
    write_python(tmp_path, Corrected(fit), None)
    assert (runpy.run_path(tmp_path / "solution.py")["subdomain_of"](points) == owners).all()
