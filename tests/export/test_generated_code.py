"""The generated files against `Solution.predict`, on random weights for each kind of problem."""

import runpy
from pathlib import Path

import meshio
import numpy as np
import pytest
import torch

from adaptive_dd import InputError
from adaptive_dd.export import mesh
from adaptive_dd.export.formats import writer_of
from adaptive_dd.export.tile_sites import placed_on_tiles
from adaptive_dd.fits.corrected import Corrected
from adaptive_dd.loss.residuals import Residuals
from adaptive_dd.solution import Solution
from tests.examples import STRIP, fit_of, problem_of
from tests.tiled import tiled

MESHES = Path(__file__).parents[1] / "geometry" / "meshes"
TWO_MATERIALS = {
    "fields": ["u", "lambda"],
    "equations": ["div(k*grad(u)) = 1", "laplace(lambda) = u in copper"],
    "conditions": ["u = 0 on boundary", "lambda = 0 between steel and copper"],
    "parameters": {"k": {"steel": 1, "copper": 8}},
}
PROBLEMS = {
    "plate": TWO_MATERIALS
    | {
        "domain": {"x": [0, 3], "y": [0, 1]},
        "shapes": {"part": {"file": str(MESHES / "plate.msh")}},
    },
    "solid": TWO_MATERIALS
    | {
        "domain": {"x": [0, 3], "y": [0, 1], "z": [0, 1]},
        "shapes": {"part": {"file": str(MESHES / "step-22.msh")}},
    },
    "well": {"equations": "laplace(u) = delta(x - 0.25)*delta(y - 0.5)"},
    "heated spot": {
        "equations": "u_t = u_xx + u_yy + delta(x - 0.25)*delta(y - 0.5)",
        "conditions": ["u = 0 at t = 0", "u = 0 on boundary"],
        "domain": {"x": [0, 1], "y": [0, 1], "t": [0, 1]},
    },
    "periodic": {
        "equations": "u_t + u*u_x + u_xxx = atan2(1, x)",
        "conditions": ["u = sin(2*pi*x) at t = 0", "periodic in x"],
        "domain": STRIP,
    },
    "six coordinates": {"domain": {name: [0, 1] for name in "abcxyz"}},
}


def written(solution, folder, *formats):
    for name in formats:
        writer_of(name)(folder, solution, {})
    return Solution(solution.problem, solution, {})


def points_in(problem):
    """Return points all over the domain, and on edges of tiles, of regions and at the source."""
    lattice = np.random.default_rng(0).integers(0, 9, (300, problem.dimension)) / 4 - 1
    lattice[0, :2] = [-0.5, 0]
    points = np.vstack([problem.domain.spread(8), lattice[problem.domain.contains(lattice)]])
    return problem.domain.to_user(points)


def assert_generated_code_agrees(solution, folder):
    expected, points = written(solution, folder, "python", "torch"), points_in(solution.problem)
    module = runpy.run_path(str(folder / "solution.py"))
    model = runpy.run_path(str(folder / "xpinn.py"))["load"]()
    np.testing.assert_array_equal(module["subdomain_of"](points), expected.subdomain_of(points))
    for correction in (True, False):
        values = expected.predict(points, correction)
        np.testing.assert_allclose(module["predict"](points, correction), values, 1e-10, 1e-12)
        computed = model(torch.tensor(points), correction).detach()
        np.testing.assert_allclose(computed, values, 1e-10, 1e-12)
    assert not np.allclose(expected.predict(points), values, equal_nan=True)
    return values


def assert_deepxde_has_the_same_loss(fit, folder):
    expected, points = written(Corrected(fit), folder, "deepxde"), points_in(fit.problem)
    torch.set_default_device("meta")  # Like Apple's MPS, it cannot compute in float64.
    script = runpy.run_path(str(folder / "train_deepxde.py"))
    model = script["train"](0)
    np.testing.assert_allclose(model.predict(points), expected.predict(points), 1e-10, 1e-12)
    loss = Residuals(fit.problem, placed_on_tiles(fit, np.inf))
    each = loss.by_term(loss.values(fit.jets_for(loss)))
    np.testing.assert_allclose(model.losshistory.loss_train[0], list(each.values()), 1e-5, 1e-12)


@pytest.mark.parametrize("name", PROBLEMS)
def test_generated_code_gives_what_predict_gives(name, tmp_path):
    problem = problem_of(**PROBLEMS[name])
    solution = Corrected(tiled(problem, {"x": 3}), tiled(problem, {"x": 4}, seed=1), True)
    values = assert_generated_code_agrees(solution, tmp_path)
    assert np.isnan(values).any() == (name not in ("periodic", "six coordinates"))
    assert_deepxde_has_the_same_loss(solution.fit, tmp_path)


@pytest.mark.parametrize("adds", [False, True])
def test_a_correction_across_a_polygon_joins_or_replaces_deep_subnets(adds, tmp_path):
    problem = problem_of(scales={"u": [290, 310]})
    cut = {"kind": "polygon", "axes": ["x", "y"], "vertices": [[0, 0], [0.5, 0.25], [0.25, 0.75]]}
    tiles = tiled(problem, tree={"cut": cut, "inside": 0, "outside": 1})
    assert_generated_code_agrees(
        Corrected(fit_of(problem, ["y = 0.5"]), tiles, True, adds=adds), tmp_path
    )
    assert {"subnets.1.layers.0.bias", "subnets.0.frame"} < set(torch.load(tmp_path / "xpinn.pt"))


def with_table(folder, columns, interpolation="linear"):
    grid = np.meshgrid(*[np.linspace(-1, 1, 7)] * len(columns))
    rows = np.column_stack([axis.ravel() for axis in grid])
    header = ",".join([*columns, "k"])
    np.savetxt(
        folder / "k.csv",
        np.c_[rows, 3 + np.sin(rows.sum(1))],
        "%.17g",
        ",",
        header=header,
        comments="",
    )
    table = {"file": str(folder / "k.csv"), "of": columns, "interpolation": interpolation}
    return tiled(problem_of("div(k*grad(u)) = 1", tables={"k": table}), {"x": 2})


@pytest.mark.parametrize(
    ("columns", "interpolation"),
    [(["u"], "linear"), (["u"], "cubic"), (["x", "y"], "cubic")],
)
def test_deepxde_reads_tables(tmp_path, columns, interpolation):
    assert_deepxde_has_the_same_loss(with_table(tmp_path, columns, interpolation), tmp_path)


def test_a_table_that_deepxde_cannot_hold_is_refused_before_anything_is_written(tmp_path):
    with pytest.raises(InputError, match=r"cannot hold `k`.*leave out the format deepxde"):
        written(Corrected(with_table(tmp_path, ["u", "x"])), tmp_path, "deepxde")
    assert [path.name for path in tmp_path.iterdir()] == ["k.csv"]


def test_the_deepxde_script_speaks_in_the_users_names(tmp_path):
    written(Corrected(tiled(problem_of(**PROBLEMS["periodic"]), {"x": 2})), tmp_path, "deepxde")
    text = (tmp_path / "train_deepxde.py").read_text()
    assert "u_t = dde.grad.jacobian(fields, points, i=0, j=1)" in text
    assert "def condition_1_at_t_0(points, fields):" in text


@pytest.mark.parametrize(("name", "size"), [("well", 1), ("solid", 2.18), ("six coordinates", 1)])
def test_tiles_are_meshed_without_gaps_or_overlap(name, size, tmp_path, monkeypatch):
    monkeypatch.setattr(mesh, "_STEPS", {2: 20, 3: 12})
    written(Corrected(tiled(problem_of(**PROBLEMS[name]), {"x": 3, "y": 2})), tmp_path, "vtu")
    grid = meshio.read(tmp_path / "solution.vtu")
    (cells,) = grid.cells_dict.values()
    corners = grid.points[cells][..., : cells.shape[1] - 1]
    sizes = np.linalg.det(corners[:, 1:] - corners[:, :1]) / (2 if name == "well" else 6)
    assert (sizes.min() > 0, sizes.sum()) == (True, pytest.approx(size, rel=1e-2))
    assert np.ptp(grid.point_data["subdomain"][cells], axis=1).max() == 0


def test_the_points_of_tiles_lie_where_their_names_say(tmp_path):
    fit = tiled(problem_of(**PROBLEMS["periodic"]), {"x": 3, "t": 2})
    solution, arrays = written(Corrected(fit), tmp_path, "points"), np.load(tmp_path / "points.npz")
    for k in range(6):
        points, normals = arrays[f"interface_{k}"], arrays[f"interface_normals_{k}"]
        assert set(solution.subdomain_of(arrays[f"interior_{k}"])) == {k}
        assert set(solution.subdomain_of(points - 1e-7 * normals)) == {k}
        across = solution.subdomain_of(points + 1e-7 * normals)
        np.testing.assert_array_equal(across, arrays[f"interface_neighbour_{k}"])
    assert (set(arrays["periodic_neighbour_0"]), len(arrays["periodic_2"])) == ({4}, 0)
    assert (arrays["boundary_normals_0"] == [0, -1]).all()
