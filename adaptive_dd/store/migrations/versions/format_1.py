"""Format 1: the first tables, which were once made without Alembic."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision, down_revision = "1", None

BLOB = sa.LargeBinary().with_variant(sa.LargeBinary(2**31), "mysql")
TEXT = sa.Text().with_variant(sa.Text(2**24), "mysql")


def _trial_key() -> list[sa.Column[Any]]:
    return [
        sa.Column("study", sa.String(32), primary_key=True),
        sa.Column("round", sa.Integer, primary_key=True),
        sa.Column("number", sa.Integer, primary_key=True),
    ]


def upgrade() -> None:
    if sa.inspect(op.get_bind()).has_table("dd_format"):
        return
    op.create_table(
        "dd_studies",
        sa.Column("name", sa.String(100), primary_key=True),
        sa.Column("settings", TEXT, nullable=False),
        sa.Column("problem", TEXT, nullable=False),
        sa.Column("status", sa.String(16), nullable=False),
        sa.Column("message", TEXT),
        sa.Column("queued", sa.Double),
        sa.Column("stop", sa.Boolean, nullable=False),
    )
    op.create_table(
        "dd_files",
        sa.Column("study", sa.String(32), primary_key=True),
        sa.Column("name", sa.String(512), primary_key=True),
        sa.Column("content", BLOB, nullable=False),
    )
    op.create_table(
        "dd_trials",
        *_trial_key(),
        sa.Column("proposal", TEXT, nullable=False),
        sa.Column("outcome", TEXT),
    )
    op.create_table(
        "dd_attachments",
        *_trial_key(),
        sa.Column("kind", sa.String(16), primary_key=True),
        sa.Column("content", BLOB, nullable=False),
    )
    op.create_table("dd_format", sa.Column("version", sa.Integer, nullable=False))
