"""The record: all that is needed to resume, show and export a study."""

import json
import time
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import sqlalchemy as sa
from pydantic import TypeAdapter

from adaptive_dd.errors import InputError, quoted, suggestion
from adaptive_dd.problem.source import Source
from adaptive_dd.store.database import Database, attachments, files, studies, trials
from adaptive_dd.store.lock import StudyLock
from adaptive_dd.store.rows import Attachment, Outcome, Proposal, Status, Study, Trial
from adaptive_dd.store.workspace import Workspace, redacted

_STUDY, _PROPOSAL, _OUTCOME = TypeAdapter(Study), TypeAdapter(Proposal), TypeAdapter(Outcome)


class NoSuchStudy(InputError):
    """The record holds no study of that name."""


class NameInUse(InputError):
    """The record already holds a study of that name."""


@dataclass(frozen=True)
class StudyStatus:
    """A study's place in life. `queued` is when the service was asked to run it, if it still is."""

    study: Study
    status: Status
    message: str | None
    queued: float | None
    stop: bool
    finished_trials: int


def _dumped(row: Any) -> str:
    return json.dumps(asdict(row))


class Record:
    def __init__(self, workspace: Workspace) -> None:
        self.workspace, self.database = workspace, Database(workspace)

    def close(self) -> None:
        self.database.engine.dispose()

    def _rows(self, query: sa.Select[Any]) -> Sequence[Any]:
        return self.database.run(lambda c: c.execute(query).all()) if self.database.exists else []

    def lock(self, name: str) -> StudyLock:
        return StudyLock(self.database, name)

    def refuse_name_in_use(self, name: str) -> None:
        optuna_studies = sa.table("studies", sa.column("study_name"))
        if self._rows(sa.select(studies.c.name).where(studies.c.name == name)):
            raise NameInUse(
                f"the study `{name}` already exists. Continue it with `adaptive-dd resume {name}`, "
                "or choose another --name"
            )
        if self._rows(sa.select(optuna_studies).where(optuna_studies.c.study_name == name)):
            raise NameInUse(f"another Optuna study is called `{name}`; choose another --name")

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

        self.database.create()
        self.refuse_name_in_use(study.name)
        try:
            self.database.run(insert)
        except sa.exc.IntegrityError:
            self.refuse_name_in_use(study.name)
            raise

    def update(self, name: str, study: Study | None = None, **columns: Any) -> None:
        """Store new settings, or new values of `status`, `message`, `queued` and `stop`."""
        values = columns | ({"settings": _dumped(study)} if study else {})
        self.database.run(
            lambda c: c.execute(studies.update().where(studies.c.name == name).values(values))
        )

    def is_asked_to_stop(self, name: str) -> bool:
        return bool(self._rows(sa.select(studies.c.stop).where(studies.c.name == name))[0].stop)

    def statuses(self, name: str | None = None, only_queued: bool = False) -> list[StudyStatus]:
        """Return all studies, oldest first, or the one of that name, or those in the queue."""
        columns = [column for column in studies.c if column.name != "problem"]
        query = sa.select(*columns).where(sa.true() if name is None else studies.c.name == name)
        query = query.where(studies.c.queued.is_not(None)) if only_queued else query
        found = []
        for row in self._rows(query):
            study, status = _STUDY.validate_python(json.loads(row.settings)), row.status
            if status == "running" and not self.lock(study.name).is_held_elsewhere():
                # Its coordinator was killed, unless it has ended since the row was read.
                row = self._rows(sa.select(*columns).where(studies.c.name == study.name))[0]
                status = "stopped" if row.status == "running" else row.status
            if status in ("stopped", "queued"):
                status = "queued" if row.queued else "stopped"
            done = (
                (trials.c.study == study.id) & (trials.c.round == 0) & trials.c.outcome.is_not(None)
            )
            count = self._rows(sa.select(sa.func.count()).where(done))[0][0]
            found.append(StudyStatus(study, status, row.message, row.queued, row.stop, count))
        return sorted(found, key=lambda state: state.study.created)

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
        return Source(study.problem, row.problem, {file.name: bytes(file.content) for file in data})

    def trials(self, study: Study) -> list[Trial]:
        """Return the search trials in order, then each round of confirmation."""
        query = sa.select(trials).where(trials.c.study == study.id)
        return [
            Trial(
                row.number,
                _PROPOSAL.validate_python(json.loads(row.proposal)),
                row.outcome and _OUTCOME.validate_python(json.loads(row.outcome)),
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

        self.database.run(write)

    def attachment(self, study: Study, trial: Trial, kind: Attachment) -> bytes | None:
        wanted = _is(attachments, study, trial) & (attachments.c.kind == kind)
        rows = self._rows(sa.select(attachments.c.content).where(wanted))
        return bytes(rows[0].content) if rows else None


def _is(table: sa.Table, study: Study, trial: Trial) -> sa.ColumnElement[bool]:
    return (
        (table.c.study == study.id)
        & (table.c.round == trial.round)
        & (table.c.number == trial.number)
    )
