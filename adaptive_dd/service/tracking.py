"""Where the page's links find MLflow: at the user's server, or at one started when asked for."""

import subprocess
import threading
from contextlib import ExitStack

from adaptive_dd.errors import InputError
from adaptive_dd.mirror.ui import ui_server
from adaptive_dd.store.workspace import Workspace, without_login


class Tracking:
    """MLflow has no login, so ours is started only if the service itself `is_local`."""

    def __init__(self, workspace: Workspace, url: str | None, is_local: bool) -> None:
        self._workspace, self._is_local = workspace, is_local
        served = workspace.tracking_url if workspace.tracking_url.startswith("http") else ""
        self._given = without_login(url or served).rstrip("/")
        self._own: tuple[str, subprocess.Popen[bytes]] | None = None
        self._guard, self._stack = threading.Lock(), ExitStack()

    def url(self) -> str:
        if self._given:
            return self._given
        if not self._is_local:
            raise InputError(
                "this service is shared, and MLflow has no login, so none is started; "
                "whoever runs the service can name one with --mlflow-url"
            )
        with self._guard:
            if self._own is None or self._own[1].poll() is not None:
                self._own = self._stack.enter_context(ui_server(self._workspace))
            return self._own[0]

    def close(self) -> None:
        with self._guard:
            self._stack.close()
