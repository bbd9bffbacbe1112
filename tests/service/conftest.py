import socket
import threading
from contextlib import ExitStack, closing

import pytest
import uvicorn

from adaptive_dd.service.apart import Apart
from adaptive_dd.service.api import create_app
from adaptive_dd.service.dispatcher import Dispatcher
from adaptive_dd.service.guard import Guard
from adaptive_dd.service.tracking import Tracking
from adaptive_dd.study.running import Request
from tests.processes import record_at

_servers = []


@pytest.fixture(scope="session")
def apart():
    """The service's worker processes, which take seconds to start and so are shared."""
    with closing(Apart(lambda: any(server.should_exit for server in _servers))) as workers:
        yield workers


@pytest.fixture
def serving(apart):
    """Serve a workspace from a thread. Unless it `searches`, submitted studies stay queued."""

    def serve(workspace, searches=False, token=None):
        record, request = record_at(workspace), Request(workers=1, from_queue=True)
        tracking = stack.enter_context(closing(Tracking(record.workspace, None, True)))
        app = Guard(create_app(record, tracking, request, apart), token, True)
        server = uvicorn.Server(uvicorn.Config(app, log_level="warning"))
        listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        _servers.append(server)
        stack.callback(_servers.clear)
        stack.callback(thread.join)
        stack.callback(setattr, server, "should_exit", True)
        if searches:
            stack.enter_context(closing(Dispatcher(record, request)))
        return f"http://127.0.0.1:{listener.getsockname()[1]}", server

    with ExitStack() as stack:
        yield serve
