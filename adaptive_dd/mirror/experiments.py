"""A study's experiment in MLflow: find or make it, and follow a rename, a deletion or a move.

An experiment is found by the study's name. On a shared server it may also hold other people's
runs, so a study owns only the runs that are tagged with its id.
"""

import glob
import shutil
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from adaptive_dd.store.record import Record
from adaptive_dd.store.rows import Study
from adaptive_dd.store.workspace import Workspace

MOVED_FROM = "moved_from"
"""An experiment's tag: the id of the one that it replaced when the workspace moved."""

LEFT_BEHIND = "left_behind"
"""A run's tag: it was deleted because its study took another name, and not by the user."""

_TRAINING_RUNS = {"mlflow.experimentKind": "custom_model_development"}


def runs_in(client: Any, experiment_id: str, study_id: str | None = None) -> list[Any]:
    """Return an experiment's runs, deleted ones too: all of them, or those of one study."""
    from mlflow.entities import ViewType

    wanted, token, runs = f"tags.study_id = '{study_id}'" if study_id else "", None, []
    while True:
        page = client.search_runs([experiment_id], wanted, ViewType.ALL, page_token=token)
        runs += page
        if not (token := page.token):
            return runs


def experiment_of(client: Any, record: Record, study: Study, warn: Callable[[str], None]) -> Any:
    """Return the study's experiment, which is created or restored if need be."""
    follow_names(client, record)
    workspace, tags = record.workspace, _TRAINING_RUNS | {"study_id": study.id}
    served = workspace.tracking_url.startswith("http")
    location = None if served else (workspace.artifacts / study.id).as_uri()
    experiment = client.get_experiment_by_name(study.name)
    if experiment and experiment.lifecycle_stage == "deleted":
        warn(f"the MLflow experiment `{study.name}` was deleted, and has been restored")
        client.restore_experiment(experiment.experiment_id)
    if experiment and not workspace.tracking_uri and _has_moved(experiment, study, location):
        # MLflow stores absolute paths and cannot change them, so the runs are written afresh.
        tags[MOVED_FROM] = experiment.experiment_id
        _retire(client, experiment, "before the move", study.id)
        experiment = None
    return experiment or client.get_experiment(client.create_experiment(study.name, location, tags))


def _has_moved(experiment: Any, study: Study, location: str | None) -> bool:
    stored = experiment.artifact_location
    return bool(stored.endswith(f"/{study.id}") and stored != location)


def _holds_only(client: Any, experiment_id: str, study_id: str) -> bool:
    """Tell whether nobody has logged a run, a model or a trace of their own in an experiment."""
    return (
        all(run.data.tags.get("study_id") == study_id for run in runs_in(client, experiment_id))
        and not client.search_logged_models([experiment_id], max_results=1)
        and not client.search_traces(locations=[experiment_id], max_results=1, include_spans=False)
    )


def _retire(client: Any, experiment: Any, reason: str, study_id: str) -> None:
    """Free an experiment's name, which even a deleted one holds; delete it if it is all ours."""
    number = experiment.experiment_id
    client.rename_experiment(number, f"{experiment.name} ({reason}, {number})")
    if _holds_only(client, number, study_id):
        client.delete_experiment(number)


def follow_names(client: Any, record: Record) -> None:
    """Repeat in MLflow the renames and deletions that the record has noted.

    A note is kept until the study is found, since it may be mirrored in another tracking store.
    """
    for study_id, former, present in record.former_names():
        experiment = client.get_experiment_by_name(former)
        if present is None:
            _remove_files(client, record.workspace, study_id, experiment)
        if former == present or (experiment and _follow(client, experiment, study_id, present)):
            record.forget_name(study_id, former)


def _remove_files(client: Any, workspace: Workspace, study_id: str, named: Any) -> None:
    """Remove the files of a deleted study's runs, in every experiment that it has had.

    An experiment's folder also holds whatever else was logged in it, so it goes only once empty.
    """
    from mlflow.entities import ViewType

    made = client.search_experiments(ViewType.ALL, filter_string=f"tags.study_id = '{study_id}'")
    for number in {experiment.experiment_id for experiment in (*made, named) if experiment}:
        for run in runs_in(client, number, study_id):
            for folder in workspace.artifacts.glob(f"*/{glob.escape(run.info.run_id)}"):
                shutil.rmtree(folder, ignore_errors=True)
    with suppress(OSError):
        (workspace.artifacts / study_id).rmdir()


def _follow(client: Any, experiment: Any, study_id: str, name: str | None) -> bool:
    """Give a study's runs their new `name`, or delete them. Tell whether they were here."""
    number = experiment.experiment_id
    if not runs_in(client, number, study_id) and experiment.tags.get("study_id") != study_id:
        return False
    if experiment.lifecycle_stage == "deleted":
        client.restore_experiment(number)
    if not _holds_only(client, number, study_id):
        # Other people's work stays. A renamed study's runs are mirrored again under its new name.
        for run in runs_in(client, number, study_id):
            if run.info.lifecycle_stage == "active":
                client.set_tag(run.info.run_id, LEFT_BEHIND, "true")
                client.delete_run(run.info.run_id)
    elif name and not client.get_experiment_by_name(name):
        client.rename_experiment(number, name)
    else:
        _retire(client, experiment, "removed", study_id)
    return True
