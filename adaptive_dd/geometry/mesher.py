"""Ask Netgen, which the extra `cad` installs, for a mesh of curved triangles or tetrahedra."""

import json
import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from threading import Lock
from typing import NamedTuple, TypeAlias

from adaptive_dd.arrays import Array
from adaptive_dd.errors import InputError

MAX_SECONDS = 60
_HOME, _PAUSE, _LOCK = Path(__file__).parents[2], 0.005, Lock()


class Plates(NamedTuple):
    """Flat faces, which enclose a solid or lie in the plane. Each has an outline and then holes."""

    rings: list[list[Array]]
    tolerance: float = 0.0


class Slab(NamedTuple):
    """All that lies behind a plane."""

    point: Array
    normal: Array


class Ball(NamedTuple):
    """An ellipse, a sphere or, with one infinite radius, a cylinder of twice this `length`."""

    center: Array
    radii: Array
    length: float


class Step(NamedTuple):
    """A STEP file, whose lengths in millimetres are multiplied by `factor`."""

    content: bytes
    factor: float


class Facets(NamedTuple):
    """A closed surface of triangles that stand for curved faces. Nothing can be joined to it."""

    vertices: Array
    triangles: Array


Body: TypeAlias = Plates | Slab | Ball | Step | Facets


class Job(NamedTuple):
    """Mesh the union of `solids`, within all `limits`, less the `holes`, and along the `cuts`.

    `references` (m, k) are points of the reference simplex, to be placed in each element when it is
    curved to this `order`. A radius gets about `fineness` elements. The next of those is tried if
    meshing fails, if it gives under the `fewest`, or if an element is folded that `must_unfold`.
    The part lies within `reach`.
    """

    solids: Sequence[Body]
    references: Array
    order: int
    fineness: Sequence[float]
    most: int
    limits: Sequence[Body] = ()
    holes: Sequence[Body] = ()
    cuts: Sequence[Body] = ()
    reach: float = 0.0
    must_unfold: bool = False
    fewest: int = 0


class Meshing(NamedTuple):
    """Elements, with their `corners` (n, k + 1) and the `points` (n, m, k) of the references.

    In a solid, each has the number and the name of its body, and each of the `facets` (f, 3) that
    of its face.
    """

    vertices: Array
    corners: Array
    points: Array
    solids: Array
    bodies: list[str]
    facets: Array
    faces: list[str]


def is_installed() -> bool:
    return find_spec("netgen") is not None


@cache
def _process(owner: int) -> "subprocess.Popen[str]":
    """Return the mesher of the process `owner`. It is slow to start, so it waits for more."""
    command = [sys.executable, "-m", "adaptive_dd.geometry.netgen_process"]
    quiet = subprocess.DEVNULL
    return subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet, cwd=_HOME, text=True
    )


def _answer(folder: Path, seconds: float) -> Meshing | str | None:
    """Return None if the mesher has ended, by a crash or because it had waited long enough."""
    process, result = _process(os.getpid()), folder / "result"
    with suppress(OSError):
        print(json.dumps(str(folder)), file=process.stdin, flush=True)
    for _ in range(round(seconds / _PAUSE)):
        if result.exists():
            return pickle.loads(result.read_bytes())
        with suppress(subprocess.TimeoutExpired):
            process.wait(_PAUSE)
            break
    is_late = process.poll() is None
    with suppress(OSError), process:
        process.kill()
    _process.cache_clear()
    return (
        f"meshing it takes more than the limit of {seconds:g} seconds; remove small details"
        if is_late
        else None
    )


def meshed(job: Job, seconds: float = MAX_SECONDS) -> Meshing:
    """Raises `InputError` if the part cannot be meshed."""
    with _LOCK, tempfile.TemporaryDirectory() as folder:
        Path(folder, "job").write_bytes(pickle.dumps(job))
        found = _answer(Path(folder), seconds) or _answer(Path(folder), seconds)
    if not isinstance(found, Meshing):
        raise InputError(found or "the mesher crashed on it; repair it in CAD")
    return found
