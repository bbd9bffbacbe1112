"""Print the SQL of an empty store, as the installed MLflow makes it in SQLite."""

import os
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path


def empty_store() -> str:
    os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
    from mlflow import __version__
    from mlflow.store.db.utils import _initialize_tables
    from sqlalchemy import NullPool, create_engine

    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "mlflow.db")
        _initialize_tables(create_engine(f"sqlite:///{file}", poolclass=NullPool))
        with closing(sqlite3.connect(file)) as store:
            statements = [" ".join(statement.split()) for statement in store.iterdump()]
    origin = f"-- The tables of MLflow {__version__} (Apache License 2.0), by `make mlflow-store`."
    return "\n".join([origin, *statements])


if __name__ == "__main__":
    print(empty_store())
