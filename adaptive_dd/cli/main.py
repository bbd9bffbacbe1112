"""The entry point: run a command, and turn how it ended into an exit status."""

import atexit
import gc
import signal
import sys

from adaptive_dd.errors import InputError, RunError
from adaptive_dd.execution.children import restart_for_forking

_WITH_WORKERS = (["search"], ["resume"], ["serve"])


def _fail(error: object, status: int) -> None:
    from adaptive_dd.store.workspace import redacted

    print(f"error: {redacted(error)}", file=sys.stderr)
    sys.exit(status)


def main() -> None:
    if sys.argv[1:2] in _WITH_WORKERS:
        restart_for_forking()
    # A shell starts background jobs with SIGINT ignored, and a batch system stops them by SIGTERM.
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, signal.default_int_handler)
    atexit.register(gc.freeze)  # Python's last collection would take a second, for nothing.
    if sys.argv[1:] == ["--version"]:
        from importlib.metadata import version

        print(f"adaptive-dd {version('adaptive-dd')}")
        return
    try:
        from adaptive_dd.cli.commands import app

        app(prog_name="adaptive-dd")
    except KeyboardInterrupt:
        sys.exit(130)
    except InputError as error:
        _fail(error, 2)
    except (RunError, OSError) as error:
        _fail(error, 1)
