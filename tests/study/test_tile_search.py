"""The default search, on a layer that one network cannot resolve in the time that it gets."""

import time

import numpy as np
import pytest

import adaptive_dd
from tests.examples import without_times
from tests.processes import assert_whole, record_at

LAYER = "tanh((x - 0.3)/2e-3)"
PROBLEM = {
    "fields": ["u"],
    "equations": [f"u'' = diff({LAYER}, x, 2) - 3600*sin(60*x)"],
    "conditions": [f"u = {LAYER} + sin(60*x) on boundary"],
    "domain": {"x": [0, 1]},
    "search": {"confirmation": 1},
}
KNOWN = PROBLEM | {"reference": {"u": f"{LAYER} + sin(60*x)"}}


@pytest.fixture(autouse=True)
def short_trials(monkeypatch):
    monkeypatch.setattr("adaptive_dd.planning.budget.TRIAL_WORK", 1.5e10)


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    return tmp_path_factory.mktemp("tiles")


def test_a_search_beats_its_baseline_and_resumes_to_the_same_study_without_its_reference(workspace):
    whole = adaptive_dd.search(KNOWN, name="whole", trials=5, workers=1, workspace=workspace)
    assert whole.trusted
    assert whole.best["error"] < 1e-8 < 1e-4 < whole.baseline["error"]
    assert [t["parent"] is None for t in whole.trials[:2]] == [True, True]
    x = np.linspace(0, 1, 501)
    solution = adaptive_dd.load_solution(whole.export(workspace / "out"))
    exact = np.tanh((x - 0.3) / 2e-3) + np.sin(60 * x)
    np.testing.assert_allclose(solution.predict(x)[:, 0], exact, atol=1e-7)

    adaptive_dd.search(PROBLEM, name="parts", trials=2, workers=1, workspace=workspace)
    parts = adaptive_dd.resume("parts", trials=5, workspace=workspace)
    for ours, theirs in zip(*(without_times(r.to_json())[:5] for r in (whole, parts)), strict=True):
        assert (ours["params"], ours["sharp_bound"]) == (theirs["params"], theirs["sharp_bound"])


def test_a_tolerance_ends_a_search_at_the_first_trial_that_meets_it(workspace):
    result = adaptive_dd.search(
        KNOWN, name="enough", minutes=30, tolerance=1e-5, workers=2, workspace=workspace
    )
    assert (result.trusted, len(result.trials) <= 3) == (True, True)
    assert (result.best["corrected"] or result.best)["error"] < 1e-5
    assert result.best["number"] == len(result.trials) - 1
    assert_whole(record_at(workspace), "enough", len(result.trials))


def test_minutes_end_a_search_that_would_go_on_for_hours(workspace):
    began, endless = time.monotonic(), PROBLEM | {"network": {"kind": "deep"}}
    result = adaptive_dd.search(
        endless, name="timed", trials=9999, minutes=0.05, workers=1, workspace=workspace
    )
    assert (result.to_json()["status"], len(result.trials) < 20) == ("finished", True)
    assert time.monotonic() - began < 300


def test_an_edited_problem_in_an_export_is_noticed(tmp_path):
    adaptive_dd.train(PROBLEM, ["x = 0.3"], seconds=0.1, out=tmp_path / "out")
    file = tmp_path / "out" / "problem.toml"
    file.write_text("# A comment changes nothing.\n" + file.read_text())
    assert adaptive_dd.load_solution(tmp_path / "out").to_json()["trusted"] is not None
    file.write_text(file.read_text().replace("3600", "3500"))
    with pytest.raises(adaptive_dd.InputError, match="has been changed"):
        adaptive_dd.load_solution(tmp_path / "out")
