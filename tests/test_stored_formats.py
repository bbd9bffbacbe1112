"""What earlier releases stored must open, whole, and give the figures that they gave."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import adaptive_dd
from tests.processes import assert_whole, record_at, run_json

WORDING = {"verdict", "warnings", "equations", "residual"}
"""Keys whose sentences may be improved."""


RELEASES = sorted(folder.name for folder in (Path(__file__).parent / "stored").glob("release-*"))


@pytest.fixture(params=RELEASES)
def stored(request, tmp_path):
    shutil.unpack_archive(
        Path(__file__).parent / f"stored/{request.param}/samples.tar.xz", tmp_path
    )
    return tmp_path


@pytest.fixture
def said(stored):
    return json.loads((stored / "said.json").read_text())


def assert_repeats(now, then, place="the JSON"):
    """Every key of `then` is in `now`, with the same value."""
    if isinstance(then, dict):
        for key, value in then.items():
            assert key in now, f"{place} lacks {key}"
            if key not in WORDING:
                assert_repeats(now[key], value, f"{place}.{key}")
    elif isinstance(then, list):
        assert len(now) == len(then), place
        for index, pair in enumerate(zip(now, then, strict=True)):
            assert_repeats(*pair, f"{place}[{index}]")
    else:
        assert now == (pytest.approx(then, rel=1e-12) if isinstance(then, float) else then), place


def test_a_stored_workspace_shows_the_same_figures_and_is_not_changed_by_that(stored, said):
    database = stored / "dd-workspace" / "optuna.db"
    before = database.read_bytes()
    assert_repeats(run_json("list", cwd=stored), said["list"])
    for name, then in said["show"].items():
        assert_repeats(run_json("show", name, cwd=stored), then)
    assert database.read_bytes() == before


@pytest.mark.parametrize("name", ["heat", "wall"])
def test_a_stored_export_and_its_study_predict_what_they_did(stored, said, name):
    study = adaptive_dd.load_study(name, workspace=stored / "dd-workspace")
    exported = adaptive_dd.load_solution(stored / f"{name}-export")
    for solution in (exported, study.solution(exported.to_json()["exported"]["number"])):
        values = solution.predict(said["points"][name])
        np.testing.assert_allclose(values, said["predict"][name], rtol=1e-9)


@pytest.mark.parametrize("stored", RELEASES[1:], indirect=True)
def test_a_stored_export_keeps_its_correction_outputs_and_unknowns(stored, said):
    solution, points = adaptive_dd.load_solution(stored / "rod-export"), said["points"]["rod"]
    assert_repeats(solution.to_json(), said["rod"])
    np.testing.assert_allclose(solution.predict(points), said["predict"]["rod"], rtol=1e-9)
    assert solution.predict(points, correction=False) != pytest.approx(
        solution.predict(points), rel=1e-8
    )


def test_a_stored_study_that_was_killed_resumes_with_a_new_tolerance(stored, said):
    workspace = stored / "dd-workspace"
    assert "waiting" in [trial["state"] for trial in said["show"]["killed"]["trials"]]
    found = run_json("resume", "killed", "--tolerance", 1e-30, cwd=stored)
    assert (found["best"]["error"] < 1e-2, found["tolerance"]) == (True, 1e-30)
    assert_whole(record_at(workspace), "killed", 3)
    assert_repeats(run_json("show", "heat", cwd=stored), said["show"]["heat"])


@pytest.mark.parametrize("release", RELEASES[1:])
def test_a_stored_study_of_refined_tiles_opens_and_is_extended(release, tmp_path):
    shutil.unpack_archive(Path(__file__).parent / f"stored/{release}/tiles.tar.xz", tmp_path)
    said, workspace = json.loads((tmp_path / "said.json").read_text()), tmp_path / "dd-workspace"
    study = adaptive_dd.load_study("tiles", workspace=workspace)
    assert_repeats(study.trials, said["show"]["trials"])
    for solution in (adaptive_dd.load_solution(tmp_path / "tiles-export"), study.solution()):
        np.testing.assert_allclose(solution.predict([[0.25], [0.9]]), said["predict"])
    extended = adaptive_dd.resume("tiles", trials=8, workspace=workspace)
    assert_repeats([t["error"] for t in extended.trials[:6]], [t["error"] for t in study.trials])
    assert [t["state"] for t in extended.trials] == ["complete"] * 8


def test_a_stored_result_on_a_mesh_keeps_the_facets_that_it_was_solved_on(tmp_path):
    shutil.unpack_archive(Path(__file__).parent / "stored/release-2/disc.tar.xz", tmp_path)
    said, workspace = json.loads((tmp_path / "said.json").read_text()), tmp_path / "dd-workspace"
    exported = adaptive_dd.load_solution(tmp_path / "disc-export")
    read = adaptive_dd.load_study("disc", workspace=workspace).solution()
    record_at(workspace).database.create()
    migrated = adaptive_dd.load_study("disc", workspace=workspace).solution()
    for solution in (exported, read, migrated):
        np.testing.assert_allclose(solution.predict([[-0.7, 0.6]]), said["predict"], rtol=1e-9)


def test_stored_problem_files_mean_what_they_did(stored, said):
    for file, then in said["check"].items():
        problem = adaptive_dd.load_problem(stored / "problems" / file)
        assert list(problem.fields) == list(then["fields"]), file
        assert list(problem.coordinates) == list(then["coordinates"]), file
        assert (problem.order(), problem.linear) == (then["order"], then["linear"]), file
        assert [problem.coordinates[k] for k in problem.periodic] == then["periodic"], file
        understood = {c.text for c in (*problem.conditions, *problem.symbolic.between)}
        assert {c["text"] for c in then["conditions"]} <= understood, file
