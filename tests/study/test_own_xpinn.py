"""A search for the user's own XPINN, with our trainer and with theirs."""

import csv
import json
import shlex
import tomllib

import numpy as np
import optuna
import pytest
import torch
from torch import nn

import adaptive_dd
from adaptive_dd.export.account import account_of
from tests.examples import QUICK, without_times

PULSE = {
    "fields": ["u"],
    "equations": ["u_t + 12*u_x = 0"],
    "conditions": ["u = sin(x) at t = 0", "u = -sin(12*t) at x = 0"],
    "domain": {"x": [0, 6], "t": [0, 1]},
    "network": {"depth": 2, "width": 8},
    "training": {"epochs": 500, "residual_points": 128},
    "reference": {"u": "sin(x - 12*t)"},
}
HEAT = tomllib.loads(QUICK)


@pytest.fixture(scope="module")
def searched(tmp_path_factory):
    folder = tmp_path_factory.mktemp("own")
    options = {"trials": 20, "workers": 1, "subdomains": 4, "workspace": folder}
    return adaptive_dd.search(PULSE, name="pulse", **options), folder


def test_a_partition_beats_one_network_with_its_own_best_recipe(searched):
    best, single, trials = searched[0].best, searched[0].baseline, searched[0].trials
    assert (single["subdomains"], best["epochs"], single["epochs"]) == (1, 500, 500)
    assert len(best["seeds"]) == len({seed["error"] for seed in single["seeds"]}) == 3
    assert best["error"] < single["error"] / 1.3 and "the partition gains" in searched[0].verdict
    assert {(t["rung"], t["epochs"]) for t in trials} == {(0, 100), (1, 250)}
    assert {t["subdomains"] for t in trials if t["origin"] == "optuna"} > {1}
    for trial in (best, *trials):
        assert trial["error_estimate"] == pytest.approx(trial["error"], rel=0.1)


@pytest.mark.filterwarnings("ignore:Some regimes")
def test_optuna_has_the_cuts_in_the_users_units_and_can_rank_its_parameters(searched):
    study = optuna.load_study(study_name="pulse", storage=f"sqlite:///{searched[1]}/optuna.db")
    moved = next(
        t for t in study.trials if t.user_attrs["origin"] == "optuna" and t.params["subdomains"] > 1
    )
    name, position = next(pair for pair in moved.params.items() if ".cut_1." in pair[0])
    shown = moved.user_attrs["cuts"][0]
    assert shown.startswith(name[-1]) and ("*" in shown or f"{position:.4g}" in shown)
    promoted = next(t for t in study.trials if t.user_attrs["rung"])
    assert (
        set(promoted.intermediate_values) == {100, 250} and promoted.user_attrs["sharp_bound"] > 0
    )
    assert {"subdomains", "learning_rate"} <= optuna.importance.get_param_importances(study).keys()


def test_the_record_has_the_papers_table_and_the_command(searched, tmp_path):
    from mlflow import MlflowClient

    result, folder = searched
    out = result.export(tmp_path / "out", formats=["trials", "xpinn"])
    rows = list(csv.DictReader((out / "trials.csv").open()))
    best, single = result.best, result.baseline
    expected = 100 * best["theorem_bound"] / single["theorem_bound"]
    assert float(rows[best["number"]]["long_bound_percent"]) == pytest.approx(expected)
    client = MlflowClient(f"sqlite:///{folder}/mlflow.db")
    experiment = client.get_experiment_by_name("pulse").experiment_id
    (run,) = client.search_runs([experiment], f"tags.confirms_trial = '{best['number']}'")
    assert run.data.metrics["bound_percent"] == pytest.approx(expected)
    assert "subnet_0/measured_residual_gap" in run.data.metrics
    titles = [
        getattr(block, "title", "")
        for part in account_of(result.to_json())
        for block in part.blocks
    ]
    assert {"What each part of the search added", "The finalists, as the paper tabulates them"} <= {
        *titles
    }
    made = json.loads((out / "result.json").read_text())["provenance"]
    assert (made["version"], made["seed"], made["trials"], made["workers"]) == (
        adaptive_dd.__version__,
        0,
        20,
        1,
    )
    assert shlex.split(made["command"])[:3] == ["adaptive-dd", "search", "problem.toml"]
    blind = tomllib.loads((out / "problem.toml").read_text())
    del blind["reference"]  # It changes nothing but the errors.
    again = adaptive_dd.search(blind, trials=3, workers=1, workspace=tmp_path)
    assert [t["sharp_bound"] for t in again.trials] == [t["sharp_bound"] for t in result.trials[:3]]
    assert (
        adaptive_dd.train(PULSE, json.loads((out / "partition.json").read_text())).to_json()[
            "best"
        ]["recipe"]["order"]
        == best["recipe"]["order"]
    )


class Exact(nn.Module):
    """The heat problem's solution times a factor, with no Linear layer."""

    def __init__(self, factor):
        super().__init__()
        self.factor = factor

    def forward(self, points):
        x, t = points.T
        return (self.factor * torch.exp(-0.3 * np.pi**2 * t) * torch.sin(np.pi * x))[:, None]


def perceptrons(job):
    torch.manual_seed(job.seed)
    for k, (lower, upper) in enumerate(job.boxes):
        inside = job.points[f"interior_{k}"]
        assert (job.subdomain_of(inside) == k).all() and (
            (lower <= inside) & (inside <= upper)
        ).all()
        assert len(inside) == job.recipe["terms"][k]["points"] and job.epochs >= 16
    return [nn.Sequential(nn.Linear(2, 5), nn.Tanh(), nn.Linear(5, 1)) for _ in job.boxes]


def test_a_study_with_the_users_trainer_resumes_and_exports_their_networks(tmp_path):
    options = {"workers": 1, "workspace": tmp_path}
    adaptive_dd.search(HEAT, name="a", trials=2, trainer=perceptrons, **options)
    with pytest.raises(adaptive_dd.InputError, match="give it again"):
        adaptive_dd.resume("a", trials=3, **options)
    resumed = adaptive_dd.resume("a", trials=3, trainer=perceptrons, **options)
    whole = adaptive_dd.search(HEAT, name="b", trials=3, trainer=perceptrons, **options)
    assert without_times(resumed.to_json())[:3] == without_times(whole.to_json())[:3]
    assert [trial["state"] for trial in whole.trials] == ["complete"] * 3
    solution = adaptive_dd.load_solution(whole.export(tmp_path / "out"))
    x, t = (points := np.random.default_rng(0).random((4000, 2))).T
    exact = np.exp(-0.3 * np.pi**2 * t) * np.sin(np.pi * x)
    error = np.linalg.norm(
        solution.predict(points, correction=False)[:, 0] - exact
    ) / np.linalg.norm(exact)
    assert error == pytest.approx(whole.best["error"], rel=0.05)


@pytest.mark.parametrize(
    ("trainer", "message"),
    [
        (lambda job: 1 / 0, "raised ZeroDivisionError: division by zero (in <lambda>, at line"),
        (lambda job: [nn.Linear(2, 3) for _ in job.boxes], "must give a tensor of shape (256, 1)"),
    ],
)
def test_a_broken_trainer_ends_the_search_early_and_says_why(trainer, message, tmp_path):
    result = adaptive_dd.search(HEAT, trials=20, workers=1, trainer=trainer, workspace=tmp_path)
    assert result.best is None and len(result.trials) < 6
    assert message in result.trials[0]["failure"] and message in " ".join(result.warnings)


def test_score_reads_the_linear_layers_and_says_what_the_theorem_does_not_cover():
    nets = [nn.Sequential(nn.Linear(2, 5), nn.Tanh(), nn.Linear(5, 1)) for _ in range(2)]
    scored, layer = adaptive_dd.score(HEAT, ["t = 0.5"], nets), nets[1][0]
    matrix = torch.column_stack([layer.weight, layer.bias]).detach().double()
    assert scored["subnets"][1]["spectral"][0] == pytest.approx(np.linalg.norm(matrix, 2))
    assert scored["notes"] == [] and scored["theorem_bound"] > scored["error"]
    scored = adaptive_dd.score(HEAT, ["t = 0.5"], [Exact(1.01), Exact(1.01)])
    assert (
        scored["error"] == pytest.approx(0.01) == pytest.approx(scored["error_estimate"], rel=0.02)
    )
    assert scored["theorem_bound"] is None and "does not cover" in scored["notes"][0]
    for networks, message in ((nets[:1], "a list of 1"), (nets[0], "a single Sequential")):
        with pytest.raises(adaptive_dd.InputError, match=message):
            adaptive_dd.score(HEAT, ["t = 0.5"], networks)
