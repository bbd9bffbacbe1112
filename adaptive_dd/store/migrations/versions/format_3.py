"""Format 3: the JSON in `settings`, `proposal` and `outcome` has new keys and renamed ones.

A problem on a mesh keeps the straight facets that it was solved on.
"""

import json

import sqlalchemy as sa
from alembic import op

from adaptive_dd.problem.reading.source import with_straight_facets
from adaptive_dd.store.migrations.upgrades import Column, upgraded_row

revision, down_revision = "3", "2"


def _rewrite(name: str, keys: tuple[str, ...], column: Column) -> None:
    """Take one row at a time, since a trial's outcome can be many megabytes."""
    connection, table = op.get_bind(), sa.table(name, *map(sa.column, (*keys, column)))
    filled = sa.select(*(table.c[key] for key in keys)).where(table.c[column].is_not(None))
    for row in connection.execute(filled).mappings().all():
        this = sa.and_(*(table.c[key] == row[key] for key in keys))
        text = connection.execute(sa.select(table.c[column]).where(this)).scalar_one()
        upgraded = json.dumps(upgraded_row(column, text))
        connection.execute(table.update().where(this).values({column: upgraded}))


def upgrade() -> None:
    _rewrite("dd_studies", ("name",), "settings")
    _rewrite("dd_trials", ("study", "round", "number"), "proposal")
    _rewrite("dd_trials", ("study", "round", "number"), "outcome")
    studies = sa.table("dd_studies", sa.column("name"), sa.column("problem"))
    for name, text in op.get_bind().execute(sa.select(studies)).all():
        this = studies.update().where(studies.c.name == name)
        op.get_bind().execute(this.values(problem=with_straight_facets(text)))
    op.execute("UPDATE dd_format SET version = 3")
