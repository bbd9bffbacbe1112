import json
import signal

import numpy as np
import pytest

import adaptive_dd
from tests.examples import QUICK, without_times
from tests.processes import assert_whole, record_at, run, run_json, started, wait_for_trials, words

TRIAL_KEYS = {
    *"number state origin params subdomains seconds confirmed train_loss fit_loss fits".split(),
    *"theorem_bound log10_theorem_bound sharp_bound error_estimate error by_field subnets".split(),
}
SUBNET_KEYS = set("n_residual n_boundary K width spectral norm21 residual_gap boundary_gap".split())


def test_a_search_keeps_its_contract(finished):
    found = run_json("show", "quick", "--workspace", finished)
    origins = [trial["origin"] for trial in found["trials"]]
    assert (found["dimension"], found["delta"], len(origins)) == (2, 0.1, 12)
    assert (origins[0], found["trials"][0]["subdomains"]) == ("baseline", 1)
    assert origins.count("optuna") >= 4
    assert "cluster" in origins
    assert all(trial.keys() >= TRIAL_KEYS for trial in found["trials"])
    assert found["best"]["subnets"][0].keys() >= SUBNET_KEYS
    confirmed = {trial["number"]: trial for trial in found["confirmations"]}
    assert {0, found["best_by_theorem"]["number"]} <= confirmed.keys()
    lowest = min(trial["sharp_bound"] for trial in confirmed.values())
    tied = [trial for trial in confirmed.values() if trial["sharp_bound"] <= 1.3 * lowest]
    assert found["best"] == min(tied, key=lambda trial: (trial["subdomains"], trial["sharp_bound"]))
    assert found["best"]["error"] < found["trials"][found["best"]["number"]]["error"]
    assert_whole(record_at(finished), "quick", 12)


def test_removing_the_reference_changes_nothing_but_the_errors(finished, quick):
    def blind(summary):
        return json.loads(
            json.dumps(without_times(summary)), object_hook=lambda d: d | {"error": None}
        )

    quick.write_text(QUICK[: QUICK.index("[reference]")])
    result = adaptive_dd.search(quick, name="blind", trials=12, workers=2, workspace=finished)
    assert result.best["error"] is None
    assert blind(result.to_json()) == blind(
        adaptive_dd.load_study("quick", workspace=finished).to_json()
    )


def test_the_torch_backend_searches_to_the_same_answer(finished, quick):
    options = ["--name", "plain", "--trials", 2, "--workers", 1, "--workspace", finished]
    plain = run_json("search", quick, "--backend", "torch", *options)["trials"]
    fused = adaptive_dd.load_study("quick", workspace=finished).trials[:2]
    for key in ("fit_loss", "sharp_bound", "theorem_bound", "error"):
        assert [t[key] for t in plain] == pytest.approx([t[key] for t in fused], rel=1e-3)


def test_a_name_in_use_points_to_resume_and_overwrites_nothing(finished, quick):
    before = (finished / "optuna.db").read_bytes()
    done = run("search", quick, "--workspace", finished)
    assert (done.returncode, "adaptive-dd resume quick" in done.stderr) == (2, True)
    assert (finished / "optuna.db").read_bytes() == before


def test_ctrl_c_keeps_the_study_and_a_second_coordinator_is_refused(finished):
    record = record_at(finished)
    with started(words("resume", "quick", "--trials", 500, "--workspace", finished)) as first:
        wait_for_trials(record, 13)
        with pytest.raises(adaptive_dd.InputError, match="already running"):
            adaptive_dd.resume("quick", workspace=finished)
        first.send_signal(signal.SIGINT)
        assert first.wait(60) == 130
    result = adaptive_dd.load_study("quick", workspace=finished)
    assert result.to_json()["status"] == "stopped"
    assert "running" not in [trial["state"] for trial in result.trials]
    assert result.best["confirmed"]


def test_a_result_shows_in_a_notebook_and_gives_its_solutions(finished):
    result = adaptive_dd.load_study("quick", workspace=finished)
    assert "<table" in result._repr_html_()
    assert result.plot().axes
    assert result.solution(by="theorem").to_json()["exported"] == result.best_by_theorem
    assert result.solution().predict([0.5, 0.2])[0, 0] == pytest.approx(
        np.exp(-0.06 * np.pi**2), rel=1e-2
    )
    with pytest.raises(adaptive_dd.InputError, match="no trial 99"):
        result.solution(99)
