"""How a result came about: the version, and the commands that make it again."""

import shlex
from collections.abc import Mapping
from typing import Any

from adaptive_dd import __version__


def call_of(command: str, subject: str, **options: Any) -> dict[str, Any]:
    """Return the record of one call, with the command line that does the same."""
    given = {name: value for name, value in options.items() if value is not None}
    words = [word for name, value in given.items() for word in (f"--{name}", str(value))]
    line = shlex.join(["adaptive-dd", command, subject, *words])
    return {"version": __version__, "command": line, **options}


def as_comment(summary: Mapping[str, Any]) -> str:
    """Return the commands behind a result, as comments for a generated script."""
    calls = (summary.get("provenance") or {}).get("calls", ())
    lines = (f"From adaptive-dd {call['version']}: {call['command']}" for call in calls)
    return "".join(f"\n# {ascii(line)[1:-1]}" for line in lines) + "\n" * bool(calls)
