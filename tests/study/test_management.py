import os
import pty
import subprocess

import optuna
import pytest
import sqlalchemy as sa

from adaptive_dd.mirror.client import opened
from adaptive_dd.mirror.runs import repair
from adaptive_dd.store.tables import attachments, files, trials
from adaptive_dd.study.management import delete_study, rename_study
from tests.processes import assert_whole, free_port, record_at, run, run_json, runs_of, words


@pytest.fixture
def record(release_1):
    return record_at(release_1 / "dd-workspace")


def names_everywhere(record):
    with opened(record.workspace) as client:
        mirrored = {experiment.name for experiment in client.search_experiments()}
    told = set(optuna.get_all_study_names(record.workspace.storage_url))
    return [
        names & {"heat", "wall", "warm"}
        for names in ({state.study.name for state in record.statuses()}, told, mirrored)
    ]


def test_a_study_is_renamed_and_deleted_in_the_record_in_optuna_and_in_mlflow(release_1, record):
    before = run_json("show", "wall", cwd=release_1)
    assert run_json("rename", "wall", "warm", cwd=release_1)["warnings"] == []
    assert names_everywhere(record) == [{"heat", "warm"}] * 3
    assert run_json("show", "warm", cwd=release_1) == before | {"study": "warm"}
    assert_whole(record, "warm", 1)

    study = record.status_of("warm").study
    assert run_json("delete", "warm", cwd=release_1)["warnings"] == []
    assert names_everywhere(record) == [{"heat"}] * 3
    for table in (trials, attachments, files):
        left = sa.select(table).where(table.c.study == study.id)
        assert record.database.run(lambda connection, left=left: connection.scalar(left)) is None
    assert not (record.workspace.artifacts / study.id).exists()
    assert run_json("rename", "heat", "warm", cwd=release_1)["warnings"] == []
    assert_whole(record, "warm", 3)


def test_mlflow_follows_later_if_it_was_away_and_keeps_other_peoples_runs(release_1, record):
    client, runs = runs_of(record, "heat")
    theirs = client.create_run(runs[0].info.experiment_id).info.run_id
    away = ["--tracking-uri", f"http://127.0.0.1:{free_port()}"]
    for line in (["delete", "heat"], ["rename", "wall", "warm"]):
        assert "MLflow is behind" in run_json(*line, *away, cwd=release_1)["warnings"][0]
    repair(record, pytest.fail, ["warm"])
    assert_whole(record, "warm", 1)
    assert [run.info.run_id for run in runs_of(record, "heat")[1]] == [theirs]
    assert record.former_names() == []


def test_delete_asks_at_a_terminal(release_1, record):
    ours, theirs = pty.openpty()
    os.write(ours, b"n\n")
    done = subprocess.run(words("delete", "wall"), cwd=release_1, stdin=theirs, stdout=theirs)
    assert "Delete the study wall and its 1 trial(s)" in os.read(ours, 1000).decode()
    assert (done.returncode, record.status_of("wall").finished_trials) == (1, 1)


@pytest.mark.parametrize("logged", ["run", "model"])
def test_deleting_a_study_keeps_what_the_user_logged_in_its_experiment(record, logged):
    repair(record, pytest.fail, ["wall"])
    client, runs = runs_of(record, "wall")
    number, folder = runs[0].info.experiment_id, record.workspace.artifacts
    if logged == "run":
        client.log_text(client.create_run(number).info.run_id, "mine", "notes.txt")
    else:
        (folder / "notes.txt").write_text("mine")
        client.log_model_artifact(client.create_logged_model(number).model_id, folder / "notes.txt")
    own = folder / record.status_of("wall").study.id
    rename_study(record, "wall", "warm")
    assert delete_study(record, "warm")["warnings"] == []
    assert [file.read_text() for file in own.rglob("*") if file.is_file()] == ["mine"]
    assert client.get_experiment(number).lifecycle_stage == "active"


def test_a_study_that_takes_its_name_back_shows_its_runs_but_those_the_user_deleted(record):
    repair(record, pytest.fail, ["heat"])
    client, (unwanted, *runs) = runs_of(record, "heat")
    theirs = client.create_run(unwanted.info.experiment_id)
    client.delete_run(unwanted.info.run_id)
    rename_study(record, "heat", "warm")
    rename_study(record, "warm", "heat")
    shown = {run.info.run_id for run in runs_of(record, "heat")[1]}
    assert shown == {run.info.run_id for run in (theirs, *runs)}


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("rename heat wall", "already exists"),
        ("rename heat a/b", "cannot name a study"),
        ("delete haet", "did you mean `heat`"),
        ("delete killed", "stop it first"),
    ],
)
def test_what_cannot_be_done_changes_nothing(release_1, record, line, cause):
    record.update("killed", queued=1.0)
    before, done = record.database.path.read_bytes(), run(*line.split(), cwd=release_1)
    assert (done.returncode, cause in done.stderr) == (2, True)
    assert record.database.path.read_bytes() == before
