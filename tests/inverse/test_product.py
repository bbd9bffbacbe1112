"""Inverse problems through training, the search, exports and the manual."""

import csv
import re
import runpy
import subprocess
from pathlib import Path

import meshio
import numpy as np
import pytest
import torch

from adaptive_dd import load_problem, load_solution, search, train
from adaptive_dd.inverse.estimate import estimated
from adaptive_dd.inverse.parameters import Axis, Block, grid
from adaptive_dd.predictions import predict_table
from tests.inverse.measured import LINE, measured, noisy, rod


def test_the_result_depends_on_neither_partition_nor_subnets_nor_reference(tmp_path):
    plain = train(rod(tmp_path)).to_json()
    deep = rod(tmp_path, reference={"a": 7}, network={"kind": "deep"}, training={"iterations": 20})
    other = train(deep, ["x = 0.5"]).to_json()["best"]["unknowns"]["a"]
    assert other["value"] == pytest.approx(plain["best"]["unknowns"]["a"]["value"], rel=1e-6)
    assert other["error"] == pytest.approx(6.9, abs=0.01)
    assert plain["trusted"] and re.match(r"a = 0\.\d+ ± 0\.000", plain["verdict"])


def test_a_search_exports_its_function_and_its_stand_in(tmp_path):
    document = {
        "fields": ["u"],
        "equations": ["-u_xx = f"],
        "conditions": ["u = 0 at x = 0"],
        "domain": {"x": [0, 1]},
        "unknowns": {"f": {"guess": 1, "of": ["x"]}},
        "outputs": {"end": "u(1)"},
        "reference": {"f": "4*sin(2*x)", "end": "sin(2)"},
        "search": {"confirmation": 1},
    }
    problem = measured(tmp_path, document, x=LINE, u=noisy(np.sin(2 * LINE), 1e-3))
    result = search(problem, trials=3, workers=1, workspace=tmp_path / "workspace")
    best, output = result.best, result.best["outputs"]["end"]
    assert result.trusted and best["unknowns"]["f"]["relative_error"] < 0.05
    assert "estimated from the misfit" in result.warnings[0]
    assert output["error"] < 3 * output["standard_error"] < 5e-3

    out = result.export(tmp_path / "out")
    (tmp_path / "points.csv").write_text("x\n0.5\n2\n")
    predict_table(load_solution(out), tmp_path / "points.csv", tmp_path / "values.csv")
    inside, outside = csv.DictReader((tmp_path / "values.csv").read_text().splitlines())
    assert float(inside["u"]) == pytest.approx(np.sin(1), abs=1e-3)
    assert float(inside["f"]) == pytest.approx(4 * np.sin(1), rel=0.02) and outside["f"] == ""
    report = (out / "report.html").read_text()
    for words in ("in their 95% bands", "observations against the solution", "u at x = 1"):
        assert words in report


def test_the_exports_hold_a_fitted_function_of_a_field(tmp_path):
    document = {
        "fields": ["u"],
        "equations": ["u_x = f"],
        "conditions": ["u = 0 at x = 0"],
        "domain": {"x": [0, 1]},
        "unknowns": {"f": {"guess": 1, "of": ["u"], "range": [0, 9]}},
    }
    problem = measured(tmp_path, document, 1e-3, x=LINE, u=noisy(np.exp(LINE) - 1, 1e-3))
    solution, points = train(problem), np.array([[0.3], [0.6]])
    out = solution.export(tmp_path / "out", formats=["python", "torch", "vtu"])
    expected = solution.predict_functions(points)
    assert expected == pytest.approx(np.exp(points), rel=0.02)
    assert runpy.run_path(out / "solution.py")["predict_functions"](points) == pytest.approx(
        expected
    )
    model = runpy.run_path(str(out / "xpinn.py"))["load"]()
    assert model.functions(torch.tensor(points)).detach().numpy() == pytest.approx(expected)
    mesh = meshio.read(out / "solution.vtu")
    assert mesh.point_data["f"] == pytest.approx(
        solution.predict_functions(mesh.points[:, 0])[:, 0]
    )


def test_a_function_of_two_arguments_is_exported_as_its_own_series():
    block = Block(None, None, (Axis(0, 2, 3), Axis(-1, 1, 4)))
    x, y = grid([axis.positions() for axis in block.axes])
    series = block.series((x - 1) * (2 * y**2 - 1))
    assert series == pytest.approx(np.outer([0, 1, 0], [0, 0, 1, 0]))


def test_the_tutorial_finds_the_conductivity_that_made_its_log(tmp_path):
    page = (Path(__file__).parents[2] / "docs" / "inverse.md").read_text()
    *files, command = "".join(re.findall(r"^```sh\n(.*?)^```", page, re.M | re.S)).splitlines()
    subprocess.run(["bash", "-ec", "\n".join(files)], cwd=tmp_path, check=True)
    lower, upper = estimated(load_problem(tmp_path / command.split()[2])).unknowns["k"]["interval"]
    assert 15.5 < lower < 16.2 < upper < 17
