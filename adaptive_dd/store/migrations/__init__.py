"""The study database's migrations, one for each format, run by Alembic.

Optuna keeps its own revision in `alembic_version`, in the same database, so ours has another table.
Every migration also raises the number in `dd_format`, which is what earlier releases look at.
"""

from pathlib import Path

import sqlalchemy as sa

VERSION_TABLE = "dd_alembic_version"


def migrate(connection: sa.Connection) -> None:
    """Bring the tables up to date within the caller's transaction, so that a kill undoes it all."""
    from alembic import command  # A command that only reads should not wait for this import.
    from alembic.config import Config

    if connection.dialect.name == "sqlite":
        # Python's driver begins a transaction at the first changed row, but not at a changed table.
        connection.exec_driver_sql("BEGIN IMMEDIATE")
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(Path(__file__).parent).replace("%", "%%"))
    command.upgrade(config, "head")
