"""A study's experiment in MLflow: find or make it, and follow a rename, a deletion or a move.

An experiment is found by the study's name. On a shared server it may also hold other people's
runs, so a study owns only the runs that are tagged with its id.
"""

from collections.abc import Callable
from typing import Any

from adaptive_dd.store.record import Record
from adaptive_dd.store.rows import Study

MOVED_FROM = "moved_from"
"""An experiment's tag: the id of the one that it replaced when the workspace moved."""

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


def _retire(client: Any, experiment: Any, reason: str, study_id: str) -> None:
    """Free an experiment's name, which even a deleted one holds; delete it if it is all ours."""
    number = experiment.experiment_id
    client.rename_experiment(number, f"{experiment.name} ({reason}, {number})")
    if all(run.data.tags.get("study_id") == study_id for run in runs_in(client, number)):
        client.delete_experiment(number)


def follow_names(client: Any, record: Record) -> None:
    """Repeat in MLflow the renames and deletions that the record has noted.

    A note is kept until the study is found, since it may be mirrored in another tracking store.
    """
    for study_id, former, present in record.former_names():
        experiment = client.get_experiment_by_name(former)
        if former == present or (experiment and _follow(client, experiment, study_id, present)):
            record.forget_name(study_id, former)


def _follow(client: Any, experiment: Any, study_id: str, name: str | None) -> bool:
    """Give a study's runs their new `name`, or delete them. Tell whether they were here."""
    number, runs = experiment.experiment_id, runs_in(client, experiment.experiment_id)
    own = [run.info for run in runs if run.data.tags.get("study_id") == study_id]
    if not own and experiment.tags.get("study_id") != study_id:
        return False
    if experiment.lifecycle_stage == "deleted":
        client.restore_experiment(number)
    if name and len(own) == len(runs) and not client.get_experiment_by_name(name):
        client.rename_experiment(number, name)
    elif len(own) == len(runs):
        _retire(client, experiment, "removed", study_id)
    else:  # Other people's runs stay. A renamed study's own are mirrored again under its new name.
        for run in own:
            client.delete_run(run.run_id)
    return True
