import time
import uuid

import pytest
import sqlalchemy as sa

import adaptive_dd
from adaptive_dd.store.database import OUTAGE_SECONDS, StoreError
from adaptive_dd.store.rows import Outcome, Proposal, Trial
from adaptive_dd.store.tables import formats
from adaptive_dd.store.workspace import redacted
from adaptive_dd.study.running import Request
from adaptive_dd.study.studies import create
from tests.processes import record_at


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


def test_a_workspaces_path_may_hold_any_character(tmp_path):
    folder = tmp_path / "{a} {0} %s ?#[é]"
    create(record_at(folder), adaptive_dd.load_problem("heat"), Request(3))
    assert record_at(folder).database.optuna_storage.get_current_version()
    assert [path.name for path in tmp_path.iterdir()] == [folder.name]


def test_reading_an_absent_workspace_creates_nothing(tmp_path):
    assert record_at(tmp_path / "none").statuses() == []
    assert not (tmp_path / "none").exists()


@pytest.mark.parametrize(
    "url", ["postgresql://a:s3@cr/t@h/d", "http://:s3cret@h", "x://h/d?password=s3cret&a=1"]
)
def test_passwords_are_hidden(url):
    assert "s3" not in redacted(f"cannot reach {url} today")


def test_a_refusal_by_postgresql_is_not_waited_out(postgres, postgres_url, tmp_path):
    owner, role = record_at(tmp_path, postgres_url), f"guest_{uuid.uuid4().hex}"
    create(owner, adaptive_dd.load_problem("heat"), Request(3))
    schema = owner.database.run(lambda c: c.scalar(sa.text("SELECT current_schema()")))

    def as_owner(statement):
        owner.database.run(lambda connection: connection.exec_driver_sql(statement))

    as_owner(f"CREATE ROLE {role} LOGIN PASSWORD 'first'")
    as_owner(f"GRANT USAGE ON SCHEMA {schema} TO {role}")
    as_owner(f"GRANT SELECT ON ALL TABLES IN SCHEMA {schema} TO {role}")
    url = sa.make_url(postgres_url).set(username=role, password="first")
    guest, began = record_at(tmp_path, url.render_as_string(False)), time.monotonic()
    assert guest.status_of("heat").status == "stopped"
    with pytest.raises(StoreError, match="permission denied"):
        guest.update("heat", stop=True)
    as_owner(f"ALTER ROLE {role} PASSWORD 'second'")
    guest.close()
    with pytest.raises(StoreError, match="password authentication failed"):
        guest.statuses()
    assert time.monotonic() - began < OUTAGE_SECONDS / 4


def test_a_full_postgresql_is_waited_out(postgres_url, tmp_path, monkeypatch):
    owner, role = record_at(tmp_path, postgres_url).database, f"guest_{uuid.uuid4().hex}"

    def as_owner(statement):
        owner.run(lambda connection: connection.exec_driver_sql(statement))

    as_owner(f"CREATE ROLE {role} LOGIN PASSWORD 'right'")
    url = sa.make_url(postgres_url).set(username=role, password="right")
    guest = record_at(tmp_path, url.render_as_string(False)).database
    assert not guest.exists
    guest.close()
    as_owner(f"ALTER ROLE {role} CONNECTION LIMIT 0")
    monkeypatch.setattr(time, "sleep", lambda _: as_owner(f"ALTER ROLE {role} CONNECTION LIMIT 1"))
    assert guest.run(lambda connection: connection.scalar(sa.text("SELECT current_user"))) == role


def test_a_study_whose_trials_all_failed_is_not_finished(stored):
    record, study = stored
    record.update(study.name, status="finished")
    for state, status in (("failed", "failed"), ("complete", "finished")):
        outcome = Outcome(state, 0, failure='{"state": "complete"')
        record.save(study, [Trial(0, Proposal("baseline", 0, 1, 0), outcome)])
        assert record.status_of(study.name).status == status
