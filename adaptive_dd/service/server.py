"""Start the service."""

from collections.abc import Callable
from contextlib import closing

import uvicorn

from adaptive_dd.errors import InputError
from adaptive_dd.mirror.ui import listening_socket
from adaptive_dd.planning.memory import COORDINATOR, GB, LEAST_ROOM, SERVER, WORKER, memory_limit
from adaptive_dd.service.apart import Apart
from adaptive_dd.service.api import create_app
from adaptive_dd.service.dispatcher import Dispatcher
from adaptive_dd.service.guard import Guard, is_loopback
from adaptive_dd.service.tracking import Tracking
from adaptive_dd.store.record import Record
from adaptive_dd.study.running import Request


def run_service(
    record: Record,
    host: str,
    port: int,
    token: str | None,
    mlflow_url: str | None,
    workers: int | None,
    memory: float | None,
    scheduler: str | None,
    announce: Callable[[str], None],
) -> None:
    """Serve until interrupted."""
    # One search runs at a time, and it gets what the server leaves.
    left = max(
        memory_limit(memory, SERVER + COORDINATOR + WORKER) - SERVER,
        COORDINATOR + WORKER + LEAST_ROOM,
    )
    for_search = None if scheduler and memory is None else left / GB
    request = Request(workers=workers, scheduler=scheduler, from_queue=True, memory=for_search)
    if not is_loopback(host) and not token:
        raise InputError(f"serving on {host} needs a token: set ADAPTIVE_DD_TOKEN, or pass --token")
    with listening_socket(host, port) as socket:
        record.database.create()
        with (
            closing(Apart(is_stopping=lambda: server.should_exit)) as apart,
            closing(Dispatcher(record, request)),
            closing(Tracking(record.workspace, mlflow_url, is_loopback(host))) as tracking,
        ):
            app = create_app(record, tracking, request, apart)
            guarded = Guard(app, token, is_loopback(host))
            server = uvicorn.Server(uvicorn.Config(guarded, log_level="warning"))
            apart.wait_until_loaded()  # A client's first request should not wait for imports.
            announce(f"http://{f'[{host}]' if ':' in host else host}:{socket.getsockname()[1]}")
            server.run([socket])
