"""MLflow as a mirror of the record. It may fall behind or be away; the search never waits on it."""

import json
import tempfile
import threading
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from adaptive_dd.mirror.client import open_client
from adaptive_dd.mirror.metrics import metrics_of, parameters_of, tags_of
from adaptive_dd.store.record import Record
from adaptive_dd.store.rows import Study, Trial
from adaptive_dd.store.workspace import redacted

RETRY_SECONDS = 10.0
STALL_SECONDS = 30.0
"""At the end, how long MLflow may make no progress before it is left for a later repair."""

_BATCH = 900
_STATUS = {"complete": "FINISHED", "pruned": "KILLED", "failed": "FAILED"}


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

    def __init__(self, record: Record, study: Study, warn: Callable[[str], None]) -> None:
        self._record, self._study, self._warn = record, study, warn
        self._client = client = open_client(record.workspace)
        experiment = client.get_experiment_by_name(study.name)
        if experiment is None:
            served = record.workspace.tracking_url.startswith("http")
            location = None if served else (record.workspace.artifacts / study.id).as_uri()
            tags = {"mlflow.experimentKind": "custom_model_development"}
            self._experiment = client.create_experiment(study.name, location, tags)
        else:
            self._experiment = experiment.experiment_id
            if experiment.lifecycle_stage == "deleted":
                warn(f"the MLflow experiment `{study.name}` was deleted, and has been restored")
                client.restore_experiment(self._experiment)
        self._runs = {self._key(run.data.tags): run.info for run in self._all_runs()}

    @staticmethod
    def _key(tags: dict[str, str]) -> tuple[str | None, ...]:
        return tuple(tags.get(name) for name in ("trial_number", "confirms_trial", "round"))

    def _all_runs(self) -> Iterable[Any]:
        from mlflow.entities import ViewType

        mine, token = f"tags.study_id = '{self._study.id}'", None
        while True:
            page = self._client.search_runs(
                [self._experiment], mine, ViewType.ALL, page_token=token
            )
            yield from page
            if not (token := page.token):
                return

    def write(self, trial: Trial) -> None:
        from mlflow.entities import Metric, Param

        client, outcome, tags = self._client, trial.outcome, tags_of(self._study, trial)
        run = self._runs.get(self._key(tags))
        if outcome is None or (
            run and (run.status != "RUNNING" or run.lifecycle_stage != "active")
        ):
            return
        end = int(outcome.finished * 1000)
        if run is None:
            start = end - int(outcome.seconds * 1000)
            run = client.create_run(self._experiment, start, tags, _run_name(trial)).info
        history = json.loads(self._record.attachment(self._study, trial, "history") or b"[]")
        metrics = [Metric(name, value, end, 0) for name, value in metrics_of(outcome).items()]
        metrics += [
            Metric(f"loss/{term}", value, end, step)
            for step, losses in history
            for term, value in losses.items()
        ]
        parameters = [Param(*pair) for pair in parameters_of(trial, outcome).items()][:100]
        for first in range(0, len(metrics), _BATCH):
            client.log_batch(
                run.run_id, metrics[first : first + _BATCH], () if first else parameters
            )
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "tree.json").write_text(
                json.dumps({"cuts": outcome.cuts, "tree": outcome.tree})
            )
            if picture := trial_picture(self._record, self._study, trial):
                Path(folder, "partition.png").write_bytes(picture)
            client.log_artifacts(run.run_id, folder)
        client.set_terminated(run.run_id, _STATUS[outcome.state], end)


class BackgroundMirror:
    """Runs a `Mirror` in a thread, and starts it afresh after any fault."""

    def __init__(self, record: Record, study: Study, warn: Callable[[str], None]) -> None:
        self._record, self._study, self._warn = record, study, warn
        self._pending: list[Trial] = []
        self._wake, self._closing = threading.Condition(), False
        self._progressed = time.monotonic()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def add(self, trials: Iterable[Trial]) -> None:
        with self._wake:
            self._pending += trials
            self._wake.notify()

    def close(self, patience: float = STALL_SECONDS) -> None:
        """Wait for what is pending, for as long as MLflow keeps taking it."""
        with self._wake:
            self._closing, self._progressed = True, time.monotonic()
            self._wake.notify()
        while self._thread.is_alive() and time.monotonic() < self._progressed + patience:
            self._thread.join(0.05)
        if self._thread.is_alive() and patience:
            self._warn_behind("it does not answer")

    def _warn_behind(self, cause: object) -> None:
        self._warn(
            f"MLflow is behind the record ({redacted(cause)[:200]}); no trial is lost, "
            "and `resume` or `ui` brings it up to date"
        )

    def _run(self) -> None:
        warned = False
        while True:
            last_chance = self._closing
            try:
                return self._drain(Mirror(self._record, self._study, self._warn))
            except Exception as error:  # MLflow raises whatever its transport and its store raise.
                if not warned:
                    self._warn_behind(error)
                warned = True
            if last_chance:
                return None
            with self._wake:
                self._wake.wait_for(lambda: self._closing, RETRY_SECONDS)

    def _drain(self, mirror: Mirror) -> None:
        while True:
            self._progressed = time.monotonic()
            with self._wake:
                self._wake.wait_for(lambda: self._pending or self._closing)
                if not self._pending:
                    return
            mirror.write(self._pending[0])
            del self._pending[0]


def repair(record: Record, warn: Callable[[str], None]) -> None:
    """Bring MLflow up to date with every study that no coordinator is running."""
    for state in record.statuses():
        if state.status != "running":
            mirror = BackgroundMirror(record, state.study, warn)
            mirror.add(record.trials(state.study))
            mirror.close()
