"""Where studies are kept."""

import re
from dataclasses import dataclass, field
from pathlib import Path

from adaptive_dd.errors import InputError, quoted

DEFAULT_FOLDER = "dd-workspace"
MAX_NAME = 100


class BadName(InputError):
    """A text that cannot name a study."""


@dataclass(frozen=True)
class Workspace:
    """A folder, whose own two databases may be replaced by URLs."""

    folder: Path
    storage: str | None = field(default=None, repr=False)
    tracking_uri: str | None = field(default=None, repr=False)

    @classmethod
    def at(
        cls, folder: str | Path, storage: str | None = None, tracking_uri: str | None = None
    ) -> "Workspace":
        path = Path(folder).expanduser().resolve()
        if any(parent.is_file() for parent in (path, *path.parents)):
            raise InputError(f"{folder}: a workspace is a folder, and a file is in the way")
        if tracking_uri and not re.match(
            r"(https?|sqlite|postgresql|mysql)(\+\w+)?://", tracking_uri
        ):
            raise InputError("--tracking-uri is an MLflow server's address or a database's URL")
        if storage and storage == tracking_uri:
            raise InputError("MLflow cannot share a database with Optuna; give each its own")
        return cls(path, storage or None, tracking_uri or None)

    @property
    def storage_url(self) -> str:
        return self.storage or sqlite_url(self.folder / "optuna.db")

    @property
    def tracking_url(self) -> str:
        return self.tracking_uri or sqlite_url(self.folder / "mlflow.db")

    @property
    def artifacts(self) -> Path:
        return self.folder / "artifacts"

    @property
    def journals(self) -> Path:
        """Holds a folder for each study whose long runs are unfinished."""
        return self.folder / "unfinished"


def sqlite_url(path: Path) -> str:
    return "sqlite:///" + str(path).replace("%", "%25").replace("?", "%3F")


def checked_name(name: str) -> str:
    """Return a study's name, if it is one that a URL and a command line can carry."""
    plain = name.isprintable() and name == name.strip() and not re.search(r"[/\\]|^[.-]", name)
    if not plain or not 0 < len(name) <= MAX_NAME:
        raise BadName(
            f"{quoted(name)} cannot name a study: use 1 to {MAX_NAME} printable characters, "
            "with no slash, and no dot, dash or space at the start"
        )
    return name


def redacted(text: object) -> str:
    """Return `text` with the password of every URL in it hidden."""
    hidden = re.sub(r"(://[^/:@\s]*:)\S*@", r"\1***@", str(text))
    return re.sub(r"(?i)(password=)[^&\s]+", r"\1***", hidden)


def without_login(url: str) -> str:
    """Return a server's address as a link that may be shown to anyone."""
    return re.sub(r"://\S*@", "://", url)
