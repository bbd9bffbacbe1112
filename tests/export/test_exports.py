import csv
import json
import runpy

import meshio
import numpy as np
import pytest
import torch
from scipy.io import loadmat

import adaptive_dd
from adaptive_dd.deep.training import points_of
from adaptive_dd.export import mesh
from adaptive_dd.export.point_sets import write_points
from adaptive_dd.fits.corrected import Corrected
from adaptive_dd.predictions import predict_table
from tests.examples import fit_of, problem_of
from tests.processes import run_json

PROBLEM = {
    "equations": "div(where(y < 1.4 + 0.1*sin(3*x), 1, 2)*grad(u)) = erf(x) + abs(y - 1)",
    "conditions": ["u = x*y on box", "u_n = 0 on bore"],
    "domain": {"x": [0, 1], "y": [0, 2]},
    "shapes": {"bore": {"center": [0.5, 0.5], "radius": 0.2, "hole": True}},
    "training": {"iterations": 12},
}
POINTS = np.random.default_rng(0).uniform([0, 0.8], [1, 2], (200, 2))


@pytest.fixture(scope="module")
def solution():
    return adaptive_dd.train(problem_of(**PROBLEM), ["x = 0.2 + 0.3*y"])


@pytest.fixture(scope="module")
def folder(solution, tmp_path_factory):
    return solution.export(tmp_path_factory.mktemp("export") / "out", formats=["all"])


def noise_of(solution):
    """Return a bound on rounding, from what moving the points by one bit does to the prediction."""
    moved = solution.predict(POINTS * (1 + 4e-16)) - solution.predict(POINTS)
    return 10 * np.abs(moved).max()


def test_the_bundle_loads_as_the_same_solution(solution, folder):
    loaded, partition = (
        adaptive_dd.load_solution(folder),
        json.loads((folder / "partition.json").read_text()),
    )
    np.testing.assert_allclose(loaded.predict(POINTS), solution.predict(POINTS), 1e-12)
    assert (partition["format"], len(partition["subdomains"])) == (3, 4)
    assert "x <= 0.3*y + 0.2" in partition["cuts"]
    assert (np.isnan(loaded.predict([0.5, 0.5])), loaded.subdomain_of([0.5, 0.5])) == (True, -1)


def test_the_numpy_file_predicts_the_same(solution, folder):
    module = runpy.run_path(str(folder / "solution.py"))
    predict = module["predict"]
    np.testing.assert_allclose(predict(POINTS, False), solution.predict(POINTS, False), 1e-10)
    np.testing.assert_allclose(predict(POINTS), solution.predict(POINTS), 0, noise_of(solution))
    np.testing.assert_array_equal(module["subdomain_of"](POINTS), solution.subdomain_of(POINTS))


def test_the_torch_modules_predict_the_same(solution, folder):
    model = runpy.run_path(str(folder / "xpinn.py"))["load"]()
    np.testing.assert_allclose(
        model(torch.tensor(POINTS)).detach(), solution.predict(POINTS), 0, noise_of(solution)
    )


def test_deepxde_starts_from_the_same_networks_and_loss_and_trains(solution, folder):
    script = runpy.run_path(str(folder / "train_deepxde.py"))
    kept, fresh = script["train"](0), script["train"](15, fresh=True)
    np.testing.assert_allclose(kept.predict(POINTS), solution.predict(POINTS, False), 1e-10)
    loss = sum(kept.losshistory.loss_train[0])
    before, after = (sum(fresh.losshistory.loss_train[k]) for k in (0, -1))
    residuals = points_of(solution._fit.layout, solution._fit.checkpoint)
    assert loss == pytest.approx(np.sum(residuals.values(solution._fit.jets_for(residuals)) ** 2))
    assert after < before


def test_the_mesh_covers_the_domain_and_leaves_the_hole_empty(solution, folder):
    grid = meshio.read(folder / "solution.vtu")
    corners = grid.points[grid.cells_dict["triangle"]][..., :2]
    areas = np.linalg.det(corners[:, 1:] - corners[:, :1]) / 2
    assert areas.sum() == pytest.approx(2 - np.pi * 0.04, rel=5e-3)
    assert np.linalg.norm(corners.mean(axis=1) - 0.5, axis=1).min() > 0.199
    assert set(grid.point_data) - {"u_networks"} == {
        "u",
        "subdomain",
        "residual",
        "estimated_error",
    }
    np.testing.assert_allclose(
        grid.point_data["u"],
        solution.predict(grid.points[:, :2])[:, 0],
        0,
        100 * noise_of(solution),
    )


def test_the_three_point_files_agree_and_normals_lead_to_the_neighbour(solution, folder):
    arrays, matlab = np.load(folder / "points.npz"), loadmat(folder / "points.mat")
    rows = list(csv.DictReader((folder / "points.csv").read_text().splitlines()))
    for k in range(4):
        points, normals = arrays[f"interface_{k}"], arrays[f"interface_normals_{k}"]
        assert (solution.subdomain_of(arrays[f"interior_{k}"]) == k).all()
        assert (
            solution.subdomain_of(points + 1e-7 * normals) == arrays[f"interface_neighbour_{k}"]
        ).all()
        np.testing.assert_array_equal(matlab[f"interface_{k}"], points)
        listed = [
            [float(r["x"]), float(r["y"])]
            for r in rows
            if (r["kind"], r["subdomain"]) == ("interface", str(k))
        ]
        np.testing.assert_array_equal(listed, points)


@pytest.mark.parametrize(
    ("name", "cut", "cell"),
    [("clamped-beam", "x = 1", "line"), ("hot-spot-3d", "z = 0.4", "tetra")],
)
def test_one_and_three_coordinates_export_too(tmp_path, name, cut, cell):
    untrained = Corrected(fit_of(name, [cut]))
    mesh.write_vtu(tmp_path, untrained, {})
    write_points(tmp_path, untrained, {})
    assert list(meshio.read(tmp_path / "solution.vtu").cells_dict) == [cell]
    assert np.load(tmp_path / "points.npz")["neighbours_0"].tolist() == [1]


def test_the_report_stands_alone_and_keeps_text_as_text(finished, tmp_path, page):
    done = run_json(
        "export",
        "quick",
        "--out",
        tmp_path / "out",
        "--format",
        "trials",
        "points",
        "--workspace",
        finished,
    )
    rows = list(csv.DictReader((tmp_path / "out" / "trials.csv").read_text().splitlines()))
    assert (len(rows), "points.mat" in done["files"]) == (12, True)
    page.goto((tmp_path / "out" / "report.html").as_uri())
    assert page.evaluate("[...document.images].filter(image => image.naturalWidth).length") == 5
    assert "u_t = 0.3*u_xx" in page.inner_text("pre")
    assert (
        done["trial"]["cuts"] == page.locator("h3:text-is('Its cuts') + ul code").all_inner_texts()
    )


def test_an_export_is_whole_or_absent_and_never_overwrites_unasked(solution, tmp_path, monkeypatch):
    out = solution.export(tmp_path / "out", formats=["python"])
    (out / "notes.txt").write_text("mine")
    with pytest.raises(adaptive_dd.InputError, match="--force"):
        solution.export(out)
    with pytest.raises(adaptive_dd.InputError, match="no export"):
        solution.export(tmp_path, force=True)
    monkeypatch.setattr(mesh, "write_vtu", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        solution.export(out, formats=["vtu"], force=True)
    assert ([p.name for p in tmp_path.iterdir()], (out / "solution.py").exists()) == (["out"], True)
    solution.export(out, force=True)
    assert ((out / "notes.txt").read_text(), (out / "solution.py").exists()) == ("mine", False)


def test_training_goes_on_from_an_export(solution, folder):
    more = adaptive_dd.train(problem_of(**PROBLEM), folder)
    assert more.to_json()["best"]["fit_loss"] < solution.to_json()["best"]["fit_loss"] / 2


def test_predictions_keep_the_users_rows_and_text(solution, tmp_path):
    (tmp_path / "in.csv").write_bytes(
        "Probes\r\nY;X;u;tag\r\n1,5;0,25;7;=1+1\r\n0,5;0,5;8;hole\r\n".encode("utf-8-sig")
    )
    assert predict_table(solution, tmp_path / "in.csv", tmp_path / "out.csv")[:2] == (2, 1)
    first, second = csv.DictReader((tmp_path / "out.csv").read_text().splitlines())
    assert float(first["u"]) == solution.predict([0.25, 1.5]).item()
    assert (first["u_given"], first["tag"], second["u"], second["subdomain"]) == (
        "7",
        "'=1+1",
        "",
        "",
    )
