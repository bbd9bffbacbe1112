"""The record: all that is needed to resume, show and export a study."""

import json
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import sqlalchemy as sa
from pydantic import TypeAdapter

from adaptive_dd.errors import InputError, quoted, suggestion
from adaptive_dd.problem.reading.source import Source, with_straight_facets
from adaptive_dd.store.database import Database
from adaptive_dd.store.lock import StudyLock
from adaptive_dd.store.migrations.upgrades import upgraded_row, upgraded_table
from adaptive_dd.store.rows import Attachment, Outcome, Proposal, Status, Study, Trial
from adaptive_dd.store.tables import attachments, files, former_names, studies, trials
from adaptive_dd.store.workspace import Workspace, redacted

_STUDY, _PROPOSAL, _OUTCOME = TypeAdapter(Study), TypeAdapter(Proposal), TypeAdapter(Outcome)
_ANOTHER_NAME = "; choose another name"
_IS_COMPLETE = trials.c.outcome.startswith('{"state": "complete"')
"""An outcome's first key is its state, so listing studies need not parse their trials."""


class NoSuchStudy(InputError):
    """The record holds no study of that name."""


class NameInUse(InputError):
    """The record already holds a study of that name."""


class StudyIsBusy(InputError):
    """The study is queued or running, and cannot be changed now."""


@dataclass(frozen=True)
class StudyStatus:
    """Where a study stands.

    `queued` is when the service was asked to run it, if that request is still open. `deadline` is
    when a running study's minutes will be used up. Both are in seconds since 1970.
    """

    study: Study
    status: Status
    message: str | None
    queued: float | None
    stop: bool
    finished_trials: int
    deadline: float | None = None


def _dumped(row: Any) -> str:
    return json.dumps(asdict(row))


class Record:
    def __init__(self, workspace: Workspace) -> None:
        self.workspace, self.database = workspace, Database(workspace)

    def close(self) -> None:
        self.database.close()

    def _rows(self, query: sa.Executable) -> Sequence[Any]:
        return self.database.run(lambda c: c.execute(query).all()) if self.database.exists else []

    def lock(self, name: str) -> StudyLock:
        return StudyLock(self.database, name)

    def refuse_name_in_use(self, name: str, advice: str = _ANOTHER_NAME) -> None:
        from adaptive_dd.store.optuna_study import optuna_has

        if self._rows(sa.select(studies.c.name).where(studies.c.name == name)):
            raise NameInUse(f"the study `{name}` already exists{advice}")
        if optuna_has(self.database, name):
            raise NameInUse(f"another Optuna study is called `{name}`; choose another name")

    def create(self, study: Study, source: Source, queued: bool = False) -> None:
        def insert(connection: sa.Connection) -> None:
            row = {"name": study.name, "settings": _dumped(study), "problem": source.text}
            row_state = (
                {"status": "queued", "queued": time.time()} if queued else {"status": "stopped"}
            )
            connection.execute(studies.insert().values(**row, **row_state))
            for name, content in source.files.items():
                connection.execute(
                    files.insert().values(study=study.id, name=name, content=content)
                )

        resume = f". Continue it with `adaptive-dd resume {study.name}`, or choose another --name"
        self._take_name(study.name, insert, _ANOTHER_NAME if queued else resume)

    def _take_name(self, name: str, action: Callable[[sa.Connection], None], advice: str) -> None:
        self.refuse_name_in_use(name, advice)
        try:
            self.database.write(action)
        except sa.exc.IntegrityError:
            self.refuse_name_in_use(name, advice)
            raise

    def rename(self, study: Study, name: str) -> None:
        """Rename a study in the record alone; `study.management` does so everywhere."""

        def change(connection: sa.Connection) -> None:
            row = {"name": name, "settings": _dumped(replace(study, name=name))}
            connection.execute(studies.update().where(studies.c.name == study.name).values(row))
            _give_up_name(connection, study)

        self._take_name(name, change, _ANOTHER_NAME)

    def delete(self, study: Study) -> None:
        """Delete a study from the record alone; `study.management` does so everywhere."""

        def remove(connection: sa.Connection) -> None:
            connection.execute(studies.delete().where(studies.c.name == study.name))
            for table in (files, trials, attachments):
                connection.execute(table.delete().where(table.c.study == study.id))
            _give_up_name(connection, study)

        self.database.write(remove)

    def former_names(self) -> list[tuple[str, str, str | None]]:
        """Return what MLflow has yet to follow: a study's id, its old name, and its present one."""
        former = self._rows(sa.select(upgraded_table(former_names, self.database.format)))
        present = {state.study.id: state.study.name for state in self.statuses()} if former else {}
        return [(row.study, row.name, present.get(row.study)) for row in former]

    def forget_name(self, study_id: str, name: str) -> None:
        self.database.write(lambda connection: _forget_name(connection, study_id, name))

    def update(self, name: str, study: Study | None = None, **columns: Any) -> None:
        """Store new settings, or a new `status`, `message`, `queued`, `stop`, `deadline`."""
        values = columns | ({"settings": _dumped(study)} if study else {})
        self.database.write(
            lambda c: c.execute(studies.update().where(studies.c.name == name).values(values))
        )

    def is_asked_to_stop(self, name: str) -> bool:
        return bool(self._rows(sa.select(studies.c.stop).where(studies.c.name == name))[0].stop)

    def statuses(self, name: str | None = None, only_queued: bool = False) -> list[StudyStatus]:
        """Return all studies, oldest first, or the one of that name, or those in the queue."""
        table = upgraded_table(studies, self.database.format)
        columns = [column for column in table.c if column.name != "problem"]
        query = sa.select(*columns).where(sa.true() if name is None else table.c.name == name)
        query = query.where(table.c.queued.is_not(None)) if only_queued else query
        found = []
        for row in self._rows(query):
            study, status = (
                _STUDY.validate_python(upgraded_row("settings", row.settings)),
                row.status,
            )
            if status == "running" and not self.lock(study.name).is_held_elsewhere():
                # Its coordinator was killed, unless it has ended since the row was read.
                row = self._rows(sa.select(*columns).where(table.c.name == study.name))[0]
                status = "stopped" if row.status == "running" else row.status
            if status in ("stopped", "queued"):
                status = "queued" if row.queued else "stopped"
            count = self._count(study, trials.c.outcome.is_not(None))
            if status == "finished" and not self.has_complete_trial(study):
                status = "failed"
            deadline = row.deadline if status == "running" else None
            found.append(
                StudyStatus(study, status, row.message, row.queued, row.stop, count, deadline)
            )
        return sorted(found, key=lambda state: state.study.created)

    def has_complete_trial(self, study: Study) -> bool:
        return self._count(study, _IS_COMPLETE) > 0

    def _count(self, study: Study, which: sa.ColumnElement[bool]) -> int:
        searched = (trials.c.study == study.id) & (trials.c.round == 0)
        return self._rows(sa.select(sa.func.count()).where(searched & which))[0][0]

    def confirmation_runs(self, study: Study) -> tuple[int, int]:
        """Return how many runs of the latest round of confirmation have ended, and of how many."""
        runs = sa.select(trials.c.round, sa.func.count(trials.c.outcome), sa.func.count())
        runs = runs.where((trials.c.study == study.id) & (trials.c.round > 0))
        rounds = self._rows(runs.group_by(trials.c.round).order_by(trials.c.round))
        return (rounds[-1][1], rounds[-1][2]) if rounds else (0, 0)

    def status_of(self, name: str) -> StudyStatus:
        found = self.statuses(name) if name.isprintable() else []
        if not found:
            names = [row.name for row in self._rows(sa.select(studies.c.name))]
            place = redacted(self.workspace.storage or self.workspace.folder)
            raise NoSuchStudy(
                f"there is no study {quoted(name)} in {place}{suggestion(name, names)}"
            )
        return found[0]

    def source(self, study: Study) -> Source:
        (row,) = self._rows(sa.select(studies.c.problem).where(studies.c.name == study.name))
        data = self._rows(sa.select(files).where(files.c.study == study.id))
        text = row.problem if self.database.format > 2 else with_straight_facets(row.problem)
        return Source(study.problem, text, {file.name: bytes(file.content) for file in data})

    def trials(self, study: Study) -> list[Trial]:
        """Return the search trials in order, then each round of confirmation."""
        query = sa.select(trials).where(trials.c.study == study.id)
        return [
            Trial(
                row.number,
                _PROPOSAL.validate_python(upgraded_row("proposal", row.proposal)),
                row.outcome and _OUTCOME.validate_python(upgraded_row("outcome", row.outcome)),
                row.round,
            )
            for row in self._rows(query.order_by(trials.c.round, trials.c.number))
        ]

    def save(
        self, study: Study, saved: Sequence[Trial], parts: Mapping[Attachment, bytes] | None = None
    ) -> None:
        """Write trials, with these attachments, and the study's settings: all or nothing."""

        def write(connection: sa.Connection) -> None:
            for trial in saved:
                key = {"study": study.id, "round": trial.round, "number": trial.number}
                for table in (trials, attachments):
                    connection.execute(table.delete().where(_is(table, study, trial)))
                texts = {
                    "proposal": _dumped(trial.proposal),
                    "outcome": trial.outcome and _dumped(trial.outcome),
                }
                connection.execute(trials.insert().values(key | texts))
                for kind, content in (parts or {}).items():
                    connection.execute(
                        attachments.insert().values(**key, kind=kind, content=content)
                    )
            settings = studies.update().where(studies.c.name == study.name)
            connection.execute(settings.values(settings=_dumped(study)))

        self.database.write(write)

    def drop(self, study: Study, trial: Trial) -> None:
        """Forget a trial that was proposed, and need not be finished."""
        self.database.write(lambda c: c.execute(trials.delete().where(_is(trials, study, trial))))

    def attachment(self, study: Study, trial: Trial, kind: Attachment) -> bytes | None:
        wanted = _is(attachments, study, trial) & (attachments.c.kind == kind)
        rows = self._rows(sa.select(attachments.c.content).where(wanted))
        return bytes(rows[0].content) if rows else None


def _forget_name(connection: sa.Connection, study_id: str, name: str) -> None:
    same = (former_names.c.study == study_id) & (former_names.c.name == name)
    connection.execute(former_names.delete().where(same))


def _give_up_name(connection: sa.Connection, study: Study) -> None:
    _forget_name(connection, study.id, study.name)
    connection.execute(former_names.insert().values(study=study.id, name=study.name))


def _is(table: sa.Table, study: Study, trial: Trial) -> sa.ColumnElement[bool]:
    return (
        (table.c.study == study.id)
        & (table.c.round == trial.round)
        & (table.c.number == trial.number)
    )
