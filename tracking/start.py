"""Start what a team shares: PostgreSQL with its two schemas, and an MLflow server.

    python tracking/start.py [--postgres URL] [--folder DIR] [--port P]

Without --postgres it runs a PostgreSQL server of its own in the folder. It writes the values for
--storage and --tracking-uri to a file there, and stops what it started on Ctrl-C.
"""

import argparse
import os
import pwd
import secrets
import shutil
import signal
import subprocess
import sys
from contextlib import ExitStack, suppress
from pathlib import Path

import sqlalchemy as sa

from adaptive_dd.errors import InputError, RunError
from adaptive_dd.mirror.ui import LOOPBACK, mlflow_server
from adaptive_dd.store.workspace import redacted


class Postgres:
    """A private server on loopback. Its password is in the file `password`, beside its data."""

    def __init__(self, folder: Path, port: int) -> None:
        self.folder, self.port = folder, port
        found = [shutil.which("pg_ctl"), *sorted(Path("/usr/lib/postgresql").glob("*/bin/pg_ctl"))]
        if not any(found):
            raise InputError("PostgreSQL is not installed; install it, or pass --postgres URL")
        self._pg_ctl = [path for path in found if path][-1]
        # PostgreSQL refuses to run as root.
        self._user = pwd.getpwnam("nobody").pw_uid if os.geteuid() == 0 else None
        if not (folder / "data" / "PG_VERSION").exists():
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            (folder / "password").write_text(secrets.token_hex(16))
            for path in (folder, folder / "password"):
                shutil.chown(path, self._user or os.geteuid())
            self.control(
                "initdb", "-o", "-U dd -A scram-sha-256 -E UTF8 --no-locale --pwfile=password"
            )

    @property
    def url(self) -> str:
        password = (self.folder / "password").read_text()
        return f"postgresql://dd:{password}@{LOOPBACK}:{self.port}/postgres"

    def control(self, *words: str) -> None:
        command = [self._pg_ctl, "-D", "data", "-s", *words]
        subprocess.run(command, cwd=self.folder, user=self._user, check=True)

    def start(self) -> None:
        self.control("start", "-l", "log", "-o", f"-h {LOOPBACK} -p {self.port} -k ''")

    def stop(self, mode: str = "fast") -> None:
        self.control("stop", "-m", mode)


def schema_url(url: str, schema: str) -> str:
    """Create a schema and return its URL. Optuna and MLflow cannot share one."""
    engine = sa.create_engine(url)
    with engine.begin() as connection:
        connection.execute(sa.schema.CreateSchema(schema, if_not_exists=True))
    engine.dispose()
    options = {"options": f"-csearch_path={schema}"}
    return engine.url.update_query_dict(options).render_as_string(hide_password=False)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--postgres", default=os.environ.get("ADAPTIVE_DD_POSTGRES"), metavar="URL")
    parser.add_argument("--postgres-port", type=int, default=5433)
    parser.add_argument("--folder", type=Path, default=Path("dd-team"))
    parser.add_argument("--host", default=LOOPBACK, help="MLflow's address; it has no login")
    parser.add_argument("--allowed-hosts", help="the names by which others reach MLflow")
    parser.add_argument("--port", type=int, default=5000)
    given = parser.parse_args()
    folder, url = given.folder.resolve(), given.postgres
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), ExitStack() as stack:
        if url is None:
            postgres = Postgres(folder / "postgres", given.postgres_port)
            postgres.start()
            stack.callback(postgres.stop)
            url = postgres.url
        options = ["--artifacts-destination", str(folder / "artifacts")]
        options += ["--allowed-hosts", given.allowed_hosts] if given.allowed_hosts else []
        server = stack.enter_context(
            mlflow_server(schema_url(url, "mlflow"), given.host, given.port, options, folder)
        )
        settings = folder / "environment"
        settings.touch(0o600)
        settings.write_text(
            f"export ADAPTIVE_DD_STORAGE='{schema_url(url, 'optuna')}'\n"
            f"export ADAPTIVE_DD_TRACKING_URI='http://{given.host}:{given.port}'\n"
        )
        print(
            f"MLflow is at http://{given.host}:{given.port}. To use both: source {settings}",
            flush=True,
        )
        raise RunError(f"MLflow ended with status {server.wait()}")


if __name__ == "__main__":
    try:
        main()
    except (InputError, RunError, sa.exc.SQLAlchemyError, subprocess.CalledProcessError) as error:
        sys.exit(f"error: {redacted(error)}")
