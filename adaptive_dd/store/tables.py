"""The tables of the study database, as the last of the migrations leaves them."""

from typing import Any

import sqlalchemy as sa

FORMAT = 3


def _study() -> sa.Column[str]:
    return sa.Column("study", sa.String(32), primary_key=True)


def _trial() -> list[sa.Column[Any]]:
    return [
        _study(),
        *(sa.Column(name, sa.Integer, primary_key=True) for name in ("round", "number")),
    ]


schema = sa.MetaData()
formats = sa.Table("dd_format", schema, sa.Column("version", sa.Integer, nullable=False))
studies = sa.Table(
    "dd_studies",
    schema,
    sa.Column("name", sa.String(100), primary_key=True),
    sa.Column("settings", sa.Text, nullable=False),
    sa.Column("problem", sa.Text, nullable=False),
    sa.Column("status", sa.String(16), nullable=False),
    sa.Column("message", sa.Text),
    sa.Column("queued", sa.Double),
    sa.Column("stop", sa.Boolean, nullable=False, default=False),
    sa.Column("deadline", sa.Double),
)
files = sa.Table(
    "dd_files",
    schema,
    _study(),
    sa.Column("name", sa.String(512), primary_key=True),
    sa.Column("content", sa.LargeBinary, nullable=False),
)
trials = sa.Table(
    "dd_trials",
    schema,
    *_trial(),
    sa.Column("proposal", sa.Text, nullable=False),
    sa.Column("outcome", sa.Text),
)
attachments = sa.Table(
    "dd_attachments",
    schema,
    *_trial(),
    sa.Column("kind", sa.String(16), primary_key=True),
    sa.Column("content", sa.LargeBinary, nullable=False),
)
former_names = sa.Table(
    "dd_former_names", schema, _study(), sa.Column("name", sa.String(100), primary_key=True)
)
"""The names of renamed and deleted studies, kept until MLflow has followed."""
