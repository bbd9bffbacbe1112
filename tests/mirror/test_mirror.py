import csv
import io
import json
import logging
import os
import re
import shutil
import sqlite3
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from urllib.parse import unquote, urlsplit

import httpx
import psutil
import pytest

import adaptive_dd
from adaptive_dd.bounds.scores import Accuracy, CorrectedScores
from adaptive_dd.mirror.client import EMPTY_STORE, opened
from adaptive_dd.mirror.metrics import MAX_LISTED, artifacts_of, metrics_of
from adaptive_dd.mirror.runs import repair
from adaptive_dd.partition.files import from_document
from adaptive_dd.store.rows import Trial
from tests.processes import (
    assert_ended,
    assert_whole,
    free_port,
    record_at,
    runs_of,
    started,
    words,
)
from tracking.empty_store import empty_store


def folder_of(run):
    return Path(unquote(urlsplit(run.info.artifact_uri).path))


def test_each_run_holds_the_trials_figures(finished):
    client, runs = runs_of(record_at(finished), "quick")
    (run,) = (run for run in runs if run.data.tags.get("trial_number") == "0")
    trial, metrics = adaptive_dd.load_study("quick", workspace=finished).trials[0], run.data.metrics
    for name in ("log10_theorem_bound", "sharp_bound", "error_estimate", "error", "fit_loss"):
        assert metrics[name] == pytest.approx(trial[name])
    assert metrics["subnet_0/norm21_2"] == trial["subnets"][0]["norm21"][1]
    assert len(client.get_metric_history(run.info.run_id, "loss/condition_2")) > 1


def test_many_subnets_become_a_table_and_its_summary(release_1):
    record = record_at(release_1 / "dd-workspace")
    outcome = record.trials(record.status_of("heat").study)[0].outcome
    count, scores = MAX_LISTED + 1, outcome.scores
    subnets = tuple(replace(scores.subnets[0], n_residual=k) for k in range(count))
    sharp = replace(scores.sharp, corrections=(1.0,) * count, residuals=(1.0,) * count)
    many = replace(outcome, scores=replace(scores, subnets=subnets, sharp=sharp))
    metrics = metrics_of(many)
    assert not [key for key in metrics if key.startswith("subnet_")]
    assert [metrics[f"subnets/{s}_n_residual"] for s in ("min", "median", "max")] == [0, 32, 64]
    table = csv.DictReader(io.StringIO(artifacts_of(many)["subnets.csv"].decode()))
    assert [int(row["n_residual"]) for row in table] == list(range(count))


def test_a_run_holds_its_answer_its_lineage_and_its_cuts_in_the_users_units(release_1):
    record = record_at(release_1 / "dd-workspace")
    study = record.status_of("wall").study
    first = record.trials(study)[0]
    scores = replace(
        first.scores,
        trusted=True,
        corrected=CorrectedScores(Accuracy(2e-9, 1e-9), {"T": Accuracy(2e-9, 1e-9)}, 1.0),
        outputs={"peak (K)": {"value": 350.0, "error_estimate": 0.5, "error": None}},
        unknowns={"k": {"value": 4.0, "standard_error": 0.1}},
    )
    grid = {"kind": "grid", "edges": {"x": [0.0, 0.5]}, "first": 0}  # x in [0, 1] is [-1, 1] here.
    for number in (1, 2):
        proposal = replace(first.proposal, origin="tiles", derived_from=number - 1)
        record.save(
            study, [Trial(number, proposal, replace(first.outcome, tree=grid, scores=scores))]
        )
    repair(record, pytest.fail, ["wall"])
    (run,) = (run for run in runs_of(record, "wall")[1] if run.data.tags.get("parent") == "1")
    assert run.data.tags["lineage"] == "0 (baseline) > 1 (tiles) > 2 (tiles)"
    assert run.data.tags["trusted"] == "true"
    assert (
        run.data.metrics.items()
        >= {
            "interface/x_1": 0.5,
            "interface/x_2": 0.75,
            "output/peak__K_/value": 350,
            "unknown/k/standard_error": 0.1,
            "corrected/field/T/error_estimate": 1e-9,
        }.items()
    )
    written = json.loads((folder_of(run) / "partition.json").read_text())
    assert from_document(written, adaptive_dd.load_problem(release_1 / "wall.toml")).count == 3


def test_a_moved_workspace_keeps_its_runs_with_their_notes_and_files(release_1, tmp_path):
    record, warnings = (
        record_at(shutil.move(release_1 / "dd-workspace", tmp_path / "é %41 {a}")),
        [],
    )
    client, (run, *_) = runs_of(record, "wall")
    client.set_tag(run.info.run_id, "mlflow.note.content", "my note")
    (own,) = record.workspace.artifacts.glob(f"*/{run.info.run_id}/artifacts")
    (own / "mine.txt").write_text("mine")
    repair(record, warnings.append, ["wall"])
    runs = runs_of(record, "wall")[1]
    (noted,) = (run for run in runs if run.data.tags.get("mlflow.note.content") == "my note")
    assert folder_of(noted).is_relative_to(record.workspace.folder)
    assert (folder_of(noted) / "mine.txt").read_text() == "mine"
    assert (folder_of(noted) / "partition.png").read_bytes().startswith(b"\x89PNG")
    repair(record, warnings.append, ["wall"])
    assert [run.info for run in runs_of(record, "wall")[1]] == [run.info for run in runs]
    assert (len(runs), warnings) == (2, [])


def test_the_mirror_is_repaired_after_its_experiment_or_its_whole_store_is_deleted(
    release_1,
):
    record, warnings = record_at(release_1 / "dd-workspace"), []
    client, runs = runs_of(record, "wall")
    client.delete_experiment(runs[0].info.experiment_id)
    repair(record, warnings.append, ["wall"])
    assert "was deleted" in warnings[0]
    assert_whole(record, "wall", 1)
    with opened(record.workspace) as client:
        client.search_experiments()
    (record.workspace.folder / "mlflow.db").unlink()
    repair(record, pytest.fail, ["wall"])
    with closing(sqlite3.connect(record.workspace.folder / "mlflow.db")) as rebuilt:
        assert rebuilt.execute("SELECT count(*) FROM runs").fetchone() == (len(runs),)


def test_the_ready_made_store_is_the_one_that_mlflow_makes():
    """Run `make mlflow-store` if this fails. The order of a table's constraints is arbitrary."""

    def statements(script):
        return sorted(sorted(re.findall(r"[^\s,();]+", line)) for line in script.splitlines()[1:])

    assert statements(EMPTY_STORE.read_text()) == statements(empty_store())


def test_an_mlflow_that_does_not_know_the_ready_made_store_makes_its_own(tmp_path, monkeypatch):
    newer = "CREATE TABLE alembic_version (version_num); INSERT INTO alembic_version VALUES ('z');"
    (tmp_path / "newer.sql").write_text(newer)
    monkeypatch.setattr("adaptive_dd.mirror.client.EMPTY_STORE", tmp_path / "newer.sql")
    with opened(record_at(tmp_path / "w").workspace) as client:
        assert client.get_experiment(client.create_experiment("mine")).name == "mine"


def test_a_tracking_database_that_is_down_is_reported_without_waiting(release_1, monkeypatch):
    url, warnings = f"postgresql://me:secret@127.0.0.1:{free_port()}/runs", []
    monkeypatch.setattr("time.sleep", pytest.fail)
    repair(record_at(release_1 / "dd-workspace", tracking_uri=url), warnings.append)
    assert ("Connection refused" in warnings[0], "secret" in warnings[0]) == (True, False)


def test_the_callers_environment_and_log_level_are_given_back(release_1, monkeypatch, caplog):
    workspace = record_at(release_1 / "dd-workspace").workspace
    with opened(workspace):
        pass  # Importing MLflow sets its level, once.
    monkeypatch.setenv("MLFLOW_MODEL_CATALOG_URI", "mine")
    monkeypatch.delenv("MLFLOW_HTTP_REQUEST_TIMEOUT", raising=False)
    caplog.set_level(logging.DEBUG, "mlflow")
    before = dict(os.environ)
    with opened(workspace):
        with opened(workspace):
            pass
        assert os.environ["MLFLOW_MODEL_CATALOG_URI"] == ""
    assert (dict(os.environ), logging.getLogger("mlflow").level) == (before, logging.DEBUG)


def test_ui_links_to_a_study_and_serves_its_trials_and_their_pictures(release_1):
    """The page's tests look at them in a browser."""
    workspace = release_1 / "dd-workspace"
    with started(words("ui", "--port", 0, "--workspace", workspace)) as ui:
        url, link = (ui.stdout.readline().split()[-1] for _ in range(2))
        (experiment,) = re.findall(rf"{url}/#/experiments/(\d+)/runs", link)
        mlflow = httpx.Client(base_url=url, timeout=120, trust_env=False)
        found = mlflow.post("/api/2.0/mlflow/runs/search", json={"experiment_ids": [experiment]})
        runs = {run["info"]["run_name"]: run["info"]["run_id"] for run in found.json()["runs"]}
        wanted = {"run_id": runs["trial 2"], "path": "partition.png"}
        assert mlflow.get("/get-artifact", params=wanted).content.startswith(b"\x89PNG")
        servers = psutil.Process(ui.pid).children(recursive=True)
    assert_ended(servers)
