"""Format 2: a running study's deadline, and the names that studies have given up.

The JSON in `settings`, `proposal` and `outcome` gains keys too. Those have defaults, so old rows
stay as they are; but a reader of format 1 would drop the new keys when it wrote.
"""

import sqlalchemy as sa
from alembic import op

revision, down_revision = "2", "1"


def upgrade() -> None:
    op.add_column("dd_studies", sa.Column("deadline", sa.Double))
    op.create_table(
        "dd_former_names",
        sa.Column("study", sa.String(32), primary_key=True),
        sa.Column("name", sa.String(100), primary_key=True),
    )
    op.execute("DELETE FROM dd_format")
    op.execute("INSERT INTO dd_format (version) VALUES (2)")
