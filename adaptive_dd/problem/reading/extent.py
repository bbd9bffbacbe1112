"""Take the ranges that `[domain]` leaves out from the part."""

from typing import Any

import numpy as np

from adaptive_dd.errors import InputError, located, quoted
from adaptive_dd.geometry.closed_surfaces import SAME_POINT
from adaptive_dd.problem.reading.source import Source
from adaptive_dd.readers.meshes import read_mesh

_ROOM = 0.1
"""A curved face bulges out beyond its vertices. The domain ends where the part does all the
same."""


def with_extent(document: dict[str, Any], source: Source) -> dict[str, Any]:
    """Return the document with x, y and z around its files' parts, if it has no range in space."""
    given, shapes, sweep = (
        document.get("domain", {}),
        document.get("shapes"),
        document.get("sweep", []),
    )
    if not (isinstance(given, dict) and isinstance(shapes, dict) and isinstance(sweep, list)):
        return document
    if any(name != document.get("time", "t") and name not in sweep for name in given):
        return document
    corners = []
    for name, table in shapes.items():
        keys = (
            {key.lower(): value for key, value in table.items()} if isinstance(table, dict) else {}
        )
        if isinstance(file := keys.get("file"), str) and not keys.get("hole"):
            if type(scale := keys.get("scale", 1)) not in (int, float) or not 0 < scale < np.inf:
                raise InputError(
                    f"shape {quoted(name)}: without [domain], `scale` is a number above zero"
                )
            with located(f"shape {quoted(name)}"), located(file):
                vertices = scale * read_mesh(file, source.file(file)).vertices
            corners += [vertices.min(axis=0), vertices.max(axis=0)]
        elif not keys.get("hole"):  # This shape may reach beyond any file's part.
            return document
    if not corners:
        return document
    low, high = np.min(corners, axis=0), np.max(corners, axis=0)
    names = "xy" if (high - low)[2] <= SAME_POINT * (high - low).max() else "xyz"
    ends = np.column_stack([low - _ROOM * (high - low), high + _ROOM * (high - low)]).tolist()
    return document | {"domain": dict(zip(names, ends, strict=False)) | given}
