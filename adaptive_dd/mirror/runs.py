"""MLflow as a mirror of the record: a run for each finished trial."""

import json
import tempfile
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from adaptive_dd.mirror.client import opened
from adaptive_dd.mirror.experiments import (
    LEFT_BEHIND,
    MOVED_FROM,
    experiment_of,
    follow_names,
    runs_in,
)
from adaptive_dd.mirror.metrics import (
    artifacts_of,
    comparison_of,
    metrics_of,
    parameters_of,
    parent_of,
    positions_of,
    tags_of,
)
from adaptive_dd.proposers.ranking import baseline_among
from adaptive_dd.store.record import Record
from adaptive_dd.store.rows import Study, Trial
from adaptive_dd.store.workspace import redacted

if TYPE_CHECKING:
    from adaptive_dd.problem.model import Problem

_METRICS_IN_A_BATCH, _PARAMETERS_IN_A_BATCH = 1000, 100
_STATUS = {"complete": "FINISHED", "pruned": "KILLED", "failed": "FAILED"}
_Key = tuple[str | None, ...]


def _key(tags: dict[str, str]) -> _Key:
    return tuple(tags.get(name) for name in ("trial_number", "confirms_trial", "round"))


def trial_picture(record: Record, study: Study, trial: Trial) -> bytes | None:
    """Return a PNG of the partition over the residual and the estimated error."""
    from adaptive_dd.plots.slices import Slice
    from adaptive_dd.plots.thumbnails import thumbnail

    content = record.attachment(study, trial, "picture")
    heading = (
        f"{_run_name(trial)} ({trial.proposal.origin}): {trial.proposal.subdomains} subdomain(s)"
    )
    return content and thumbnail(Slice.from_bytes(content), heading)


def _run_name(trial: Trial) -> str:
    return f"trial {trial.number}" + (
        f", confirmed after {trial.round} trials" if trial.round else ""
    )


class Mirror:
    """Writes finished trials as runs. Writing one again changes nothing, so any call repairs."""

    def __init__(
        self, client: Any, record: Record, study: Study, warn: Callable[[str], None]
    ) -> None:
        self._client, self._record, self._study = client, record, study
        self._experiment = experiment_of(client, record, study, warn)
        self._seen: dict[int, Trial] = {}
        self._first: Trial | None = None
        self._long_runs: dict[tuple[int, int], str] = {}
        self._runs = self._runs_by_trial(self._experiment.experiment_id)
        for key, run in self._runs.items():
            if LEFT_BEHIND in run.data.tags:  # The study has had this name before.
                client.restore_run(run.info.run_id)
                client.delete_tag(run.info.run_id, LEFT_BEHIND)
                self._runs[key] = client.get_run(run.info.run_id)

    def _runs_by_trial(self, experiment_id: str) -> dict[_Key, Any]:
        runs = runs_in(self._client, experiment_id, self._study.id)
        return {_key(run.data.tags): run for run in runs}

    @cached_property
    def _before_the_move(self) -> dict[_Key, Any]:
        former = self._experiment.tags.get(MOVED_FROM)
        return self._runs_by_trial(former) if former else {}

    def _create_run(self, trial: Trial, tags: dict[str, str], start: int) -> Any:
        """Begin a run. After a move it keeps the notes, tags and files of the one it replaces."""
        former, name = self._before_the_move.get(_key(tags)), _run_name(trial)
        if former:
            tags, name = former.data.tags | tags, former.info.run_name
        run = self._client.create_run(self._experiment.experiment_id, start, tags, name)
        folder = self._record.workspace.artifacts / self._study.id
        if former and (folder / former.info.run_id).is_dir():
            (folder / former.info.run_id).rename(folder / run.info.run_id)
        return run

    def _ancestors(self, trial: Trial) -> list[Trial]:
        """Return the trials that led to this one, the earliest first."""
        self._seen.setdefault(trial.number, replace(trial, outcome=None))
        line: list[Trial] = []
        while (parent := parent_of(line[0] if line else trial)) is not None:
            if parent not in self._seen:
                self._seen |= {t.number: t for t in self._record.trials(self._study) if not t.round}
            line.insert(0, self._seen[parent])
        return line

    @cached_property
    def _problem(self) -> "Problem":
        from adaptive_dd.problem.reading.build import build_problem

        return build_problem(self._record.source(self._study))

    def _in_user_units(self, tree: Any) -> dict[str, Any]:
        """Return a partition as `train --partition` reads it."""
        from adaptive_dd.partition.files import tree_from_json, tree_to_json
        from adaptive_dd.partition.tree import Partition

        problem, domain = self._problem, self._problem.domain
        mapped = Partition(tree_from_json(tree, problem)).mapped(domain.center, domain.half)
        return {"coordinates": problem.coordinates, "tree": tree_to_json(mapped.root, problem)}

    def write(self, trial: Trial) -> None:
        from mlflow.entities import Metric, Param

        client, outcome = self._client, trial.outcome
        tags = tags_of(self._study, trial, self._ancestors(trial))
        run = self._runs.get(_key(tags))
        if outcome is None or (
            run and (run.info.status != "RUNNING" or run.info.lifecycle_stage != "active")
        ):
            return
        end = int(outcome.finished * 1000)
        run = run or self._create_run(trial, tags, end - int(outcome.seconds * 1000))
        run_id = run.info.run_id
        history = json.loads(self._record.attachment(self._study, trial, "history") or b"[]")
        partition = self._in_user_units(outcome.tree)
        recipe = {"recipe": outcome.recipe} if outcome.recipe else {}
        figures = metrics_of(outcome) | positions_of(partition)
        metrics = [Metric(name, value, end, 0) for name, value in figures.items()]
        metrics += [
            Metric(f"loss/{term}", value, end, step)
            for step, losses in history
            for term, value in losses.items()
        ]
        parameters = [Param(*pair) for pair in parameters_of(trial, outcome).items()]
        for first in range(0, len(metrics), _METRICS_IN_A_BATCH):
            client.log_batch(run_id, metrics[first : first + _METRICS_IN_A_BATCH])
        for first in range(0, len(parameters), _PARAMETERS_IN_A_BATCH):
            client.log_batch(run_id, params=parameters[first : first + _PARAMETERS_IN_A_BATCH])
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "partition.json").write_text(json.dumps(partition | recipe))
            for name, content in artifacts_of(outcome).items():
                Path(folder, name).write_bytes(content)
            if picture := trial_picture(self._record, self._study, trial):
                Path(folder, "partition.png").write_bytes(picture)
            client.log_artifacts(run_id, folder)
        self._compare(trial, run_id)
        client.set_terminated(run_id, _STATUS[outcome.state], end)

    def _compare(self, trial: Trial, run_id: str) -> None:
        """Log the paper's percentages: a short run's against trial 0, and a long run's against one
        network's long run, which may end after it."""
        from mlflow.entities import Metric

        if trial.round or self._first is None:
            stored = self._record.trials(self._study)
            self._first = stored[0] if stored[0].outcome else None
        pairs = [(trial, run_id, self._first)]
        if trial.round:
            self._long_runs[trial.round, trial.number] = run_id
            rivals = [each for each in stored if each.round == trial.round]
            single = baseline_among([each for each in rivals if not each.number], rivals)
            ids = ((each, self._long_runs.get((each.round, each.number))) for each in rivals)
            pairs = [(each, own, single) for each, own in ids if own]
        for each, own, single in pairs:
            if each.outcome and (found := comparison_of(each.outcome, single)):
                end = int(each.outcome.finished * 1000)
                self._client.log_batch(own, [Metric(*pair, end, 0) for pair in found.items()])


def behind(cause: object) -> str:
    return (
        f"MLflow is behind the record ({redacted(cause)[:200]}); no trial is lost, "
        "and `resume` or `ui` brings it up to date"
    )


def repair(record: Record, warn: Callable[[str], None], names: Iterable[str] | None = None) -> None:
    """Bring MLflow up to date with the studies named, or with all that are not running."""
    try:
        with opened(record.workspace) as client:
            follow_names(client, record)
            for state in record.statuses() if names is None else map(record.status_of, names):
                if state.status != "running":
                    mirror = Mirror(client, record, state.study, warn)
                    for trial in record.trials(state.study):
                        mirror.write(trial)
    except Exception as error:  # MLflow raises whatever its transport and its store raise.
        warn(behind(error))
