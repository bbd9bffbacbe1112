import time
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest

import adaptive_dd
from adaptive_dd.mirror.runs import repair
from adaptive_dd.store.database import formats
from adaptive_dd.store.rows import Outcome, Proposal, Trial
from adaptive_dd.store.workspace import redacted
from adaptive_dd.study.running import Request
from adaptive_dd.study.studies import create
from tests.processes import assert_whole, record_at, runs_of, started, words


@pytest.fixture
def stored(tmp_path, storage):
    record = record_at(tmp_path, storage)
    name = "Robert'); DROP TABLE dd_trials;-- é%"
    return record, create(record, adaptive_dd.load_problem("burgers"), Request(3), name)


def test_the_record_gives_back_what_it_was_given(stored):
    record, study = stored
    outcome = Outcome("pruned", 0, ("x <= 1",), fit_loss=float("inf"), finished=time.time())
    trial = Trial(0, Proposal("baseline", 0, 1, 0, params={"slabs": 2, "grading": 0.1}), outcome)
    for _ in range(2):
        record.save(study, [trial], {"weights": b"\0\1"})
    assert record.trials(study) == [trial]
    assert record.attachment(study, trial, "weights") == b"\0\1"
    assert record.source(study) == adaptive_dd.load_problem("burgers").source
    assert (record.status_of(study.name).study, record.status_of(study.name).finished_trials) == (
        study,
        1,
    )


def test_a_study_has_one_coordinator_and_is_stopped_without_one(stored):
    record, study = stored
    lock = record.lock(study.name)
    lock.acquire()
    record.update(study.name, status="running")
    with pytest.raises(adaptive_dd.InputError, match="already running"):
        record.lock(study.name).acquire()
    assert record.status_of(study.name).status == "running"
    lock.release()
    assert record.status_of(study.name).status == "stopped"


def test_a_store_of_a_newer_format_is_refused(stored, tmp_path, storage):
    stored[0].database.run(
        lambda connection: connection.execute(formats.update().values(version=99))
    )
    with pytest.raises(adaptive_dd.InputError, match=r"format 99.*upgrade"):
        record_at(tmp_path, storage).statuses()


def test_reading_an_absent_workspace_creates_nothing(tmp_path):
    assert record_at(tmp_path / "none").statuses() == []
    assert not (tmp_path / "none").exists()


@pytest.mark.parametrize(
    "url", ["postgresql://a:s3@cr/t@h/d", "http://:s3cret@h", "x://h/d?password=s3cret&a=1"]
)
def test_passwords_are_hidden(url):
    assert "s3" not in redacted(f"cannot reach {url} today")


def test_each_run_holds_the_trials_figures_and_its_picture_after_a_move(finished):
    client, runs = runs_of(record_at(finished), "quick")
    (run,) = (run for run in runs if run.data.tags.get("trial_number") == "0")
    trial, metrics = adaptive_dd.load_study("quick", workspace=finished).trials[0], run.data.metrics
    for name in ("log10_theorem_bound", "sharp_bound", "error_estimate", "error", "fit_loss"):
        assert metrics[name] == pytest.approx(trial[name])
    assert metrics["subnet_0/norm21_2"] == trial["subnets"][0]["norm21"][1]
    parts = metrics["sharp/scaled_estimate"] + metrics["sharp/remainder"]
    assert parts <= metrics["sharp/scaled_bound"] <= 1.2 * parts
    assert len(client.get_metric_history(run.info.run_id, "loss/condition_2")) > 1
    picture = Path(unquote(urlsplit(run.info.artifact_uri).path), "partition.png")
    assert picture.is_relative_to(finished)
    assert picture.read_bytes().startswith(b"\x89PNG")


def test_the_mirror_is_repaired_after_its_experiment_or_its_whole_store_is_deleted(
    finished, tmp_path
):
    record, warnings = record_at(finished), []
    client, runs = runs_of(record, "quick")
    client.delete_experiment(runs[0].info.experiment_id)
    repair(record, warnings.append)
    assert "was deleted" in warnings[0]
    assert_whole(record, "quick", 12)
    (tmp_path / "alone").mkdir()
    (finished / "optuna.db").rename(tmp_path / "alone" / "optuna.db")
    repair(record_at(tmp_path / "alone"), warnings.append)
    assert_whole(record_at(tmp_path / "alone"), "quick", 12)


def test_trials_and_their_pictures_show_in_the_mlflow_ui(finished, page):
    _, runs = runs_of(record_at(finished), "quick")
    with started(words("ui", "--port", 0, "--workspace", finished)) as ui:
        base = f"{ui.stdout.readline().split()[-1]}/#/experiments/{runs[0].info.experiment_id}"
        page.goto(ui.stdout.readline().split()[-1])
        page.get_by_text("trial 11", exact=True).first.wait_for()
        page.goto(f"{base}/runs/{runs[0].info.run_id}/artifacts/partition.png")
        page.wait_for_function("[...document.images].some(image => image.naturalWidth > 700)")
