"""Databases of earlier formats, and those that earlier versions of Optuna and MLflow wrote."""

import multiprocessing
import os
import signal
import sqlite3
from contextlib import closing
from importlib.util import find_spec
from pathlib import Path

import optuna
import pytest
import sqlalchemy as sa
from alembic import command
from alembic.autogenerate import compare_metadata
from alembic.config import Config
from alembic.migration import MigrationContext

from adaptive_dd.store.tables import FORMAT, formats, schema, trials
from tests.processes import assert_whole, record_at, run, run_json, runs_of


@pytest.fixture
def format_1(release_1, storage):
    """Our tables as release 1 made them, with its rows, on each kind of database."""
    sample, copy = sa.create_engine(f"sqlite:///{release_1}/dd-workspace/optuna.db"), sa.MetaData()
    copy.reflect(sample, only=lambda name, _: name.startswith("dd_"))
    for column in (column for table in copy.tables.values() for column in table.c):
        column.type = column.type.as_generic()
    engine = sa.create_engine(storage)
    with sample.connect() as source, engine.begin() as target:
        copy.create_all(target)
        for table in copy.tables.values():
            target.execute(table.insert(), source.execute(table.select()).mappings().all())
    engine.dispose()
    return storage


def contents(record):
    studies = [state.study for state in record.statuses()]
    return [(study, record.source(study), record.trials(study)) for study in studies]


def migrate_until_killed(record, statement):
    """Migrate in a child process, which is killed just after that statement."""

    def kill(connection, cursor, text, *_):
        if statement in text:
            os.kill(os.getpid(), signal.SIGKILL)

    record.close()
    if not (child := os.fork()):
        try:
            sa.event.listen(sa.Engine, "after_cursor_execute", kill)
            record.database.create()
        finally:
            os._exit(0)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == -signal.SIGKILL


def test_a_migration_that_is_killed_loses_nothing_and_is_run_again(format_1, tmp_path):
    record = record_at(tmp_path, format_1)
    before = contents(record)

    def our_tables():
        names = record.database.run(lambda connection: sa.inspect(connection).get_table_names())
        return {name for name in names if name.startswith("dd_")}

    tables = our_tables()
    for statement in ("ADD COLUMN deadline", "UPDATE dd_trials"):
        migrate_until_killed(record, statement)
        assert (record.database.format, contents(record), our_tables()) == (1, before, tables)
    record.update("heat", message=None)
    assert (len(before), contents(record)) == (3, before)
    stored = record.database.run(lambda c: c.scalars(sa.select(trials.c.proposal)).all())
    assert all("anchors" in text and "hinges" not in text for text in stored)
    assert record.database.run(lambda c: c.scalars(formats.select()).all()) == [FORMAT]


def test_the_migrations_make_the_tables_that_the_code_uses(storage, tmp_path):
    database = record_at(tmp_path, storage).database
    database.create()
    ours = {"include_name": lambda name, kind, _: kind != "table" or name in schema.tables}
    found = database.run(
        lambda c: compare_metadata(MigrationContext.configure(c, opts=ours), schema)
    )
    assert found == []


def test_a_workspace_of_an_older_optuna_and_an_older_mlflow_is_brought_up_to_date(release_1):
    workspace = release_1 / "dd-workspace"
    client, runs = runs_of(record_at(workspace), "heat")
    client.set_tag(runs[0].info.run_id, "mlflow.note.content", "my note")
    with closing(sqlite3.connect(workspace / "optuna.db")) as database, database:
        database.execute("DROP INDEX ix_trials_study_id")  # What Optuna's revision v3.2.0.a added.
        database.execute("UPDATE alembic_version SET version_num = 'v3.0.0.d'")
    with sa.create_engine(f"sqlite:///{workspace}/mlflow.db").begin() as connection:
        config = Config(attributes={"connection": connection})
        scripts = Path(find_spec("mlflow").origin).parent / "store" / "db_migrations"
        config.set_main_option("script_location", str(scripts))
        command.downgrade(config, "-1")
    with pytest.raises(RuntimeError, match="no longer compatible"):
        optuna.get_all_study_names(f"sqlite:///{workspace}/optuna.db")

    assert run_json("rename", "heat", "warm", cwd=release_1)["warnings"] == []
    assert_whole(record_at(workspace), "warm", 3)
    notes = [
        r.data.tags.get("mlflow.note.content") for r in runs_of(record_at(workspace), "warm")[1]
    ]
    assert "my note" in notes


def test_a_store_of_a_newer_mlflow_is_named_and_left_as_it_is(release_1):
    store = release_1 / "dd-workspace" / "mlflow.db"
    with closing(sqlite3.connect(store)) as database, database:
        database.execute("UPDATE alembic_version SET version_num = 'future'")
    before, done = store.read_bytes(), run("ui", "--port", 0, cwd=release_1)
    assert (done.returncode, "from a newer MLflow" in done.stderr) == (1, True)
    assert store.read_bytes() == before


def test_several_processes_may_create_the_tables_at_once(storage, tmp_path):
    context = multiprocessing.get_context("fork")
    start = context.Barrier(3)

    def create():
        start.wait()
        record_at(tmp_path, storage).database.create()

    processes = [context.Process(target=create) for _ in range(start.parties)]
    for process in processes:
        process.start()
    for process in processes:
        process.join()
    assert [process.exitcode for process in processes] == [0, 0, 0]
    assert record_at(tmp_path, storage).database.format == FORMAT
