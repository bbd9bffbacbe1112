"""The memory that a command may hold, and what its processes hold before they solve anything."""

from contextlib import suppress
from math import isfinite
from pathlib import Path

import psutil

from adaptive_dd.errors import InputError

GB = 1e9
DEFAULT_SHARE, LEAST_DEFAULT = 0.25, 2 * GB
"""By default a command leaves most of the machine to its user, but takes enough to do its work."""

COORDINATOR, WORKER, SERVER = 0.6 * GB, 0.4 * GB, 0.5 * GB
"""What each kind of process holds beside a solve's arrays: libraries, the problem, its geometry."""

LEAST_ROOM = 0.25 * GB
"""With less for its arrays, a worker solves too little to be worth starting."""


def machine_memory(root: Path = Path("/")) -> float:
    """Return the bytes of this machine or, if they are fewer, of this process's control groups."""
    limits, groups = [float(psutil.virtual_memory().total)], root / "proc/self/cgroup"
    for line in groups.read_text().splitlines() if groups.exists() else ():
        _, controller, path = line.split(":", 2)
        name = "memory.limit_in_bytes" if controller else "memory.max"
        for group in (Path(path), *Path(path).parents):
            with suppress(OSError, ValueError):  # A group without a limit holds the word "max".
                file = root / "sys/fs/cgroup" / controller / group.relative_to("/") / name
                limits.append(float(file.read_text()))
    return min(limits)


def memory_limit(gigabytes: float | None, held: float) -> float:
    """Return the bytes for a command that holds at least `held` besides the arrays of a solve."""
    machine, least = machine_memory(), (held + LEAST_ROOM) / GB
    if gigabytes is None:
        return min(max(DEFAULT_SHARE * machine, LEAST_DEFAULT), machine)
    if not (isinstance(gigabytes, int | float) and isfinite(gigabytes) and gigabytes >= least):
        raise InputError(f"memory is in GB, and this command needs at least {least:g}")
    return min(gigabytes * GB, machine)


def workers_within(memory: float, wanted: int) -> int:
    """Return how many of the `wanted` workers fit beside a coordinator."""
    return int(max(min((memory - COORDINATOR) / (WORKER + LEAST_ROOM), wanted), 1))
