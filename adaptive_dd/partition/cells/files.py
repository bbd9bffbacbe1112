"""A mesh of simplices as JSON. Its arrays are too long to read, so each is one string."""

from base64 import b64decode, b64encode
from collections.abc import Sequence
from typing import Any

import numpy as np

from adaptive_dd.arrays import Array
from adaptive_dd.errors import InputError
from adaptive_dd.geometry.simplices import Simplices, powers_of

_TYPES = {
    "vertices": "<f8",
    "corners": "<i4",
    "curved": "<i4",
    "bulges": "<f8",
    "apexes": "u1",
    "singular": "u1",
}
_HIGHEST_ORDER = 16


def mesh_to_json(mesh: Simplices, coordinates: Sequence[object]) -> dict[str, Any]:
    arrays = {name: getattr(mesh, name).astype(kind).tobytes() for name, kind in _TYPES.items()}
    found = {
        "axes": [coordinates[axis] for axis in mesh.axes],
        "order": mesh.order,
        "doubt": mesh.doubt,
    }
    return found | {name: b64encode(content).decode() for name, content in arrays.items()}


def mesh_from_json(given: Any, coordinates: Sequence[str]) -> Simplices:
    """The compiled loops check no bounds, so they are checked here."""

    def array(name: str, kind: type, *shape: int) -> Array:
        return np.frombuffer(b64decode(given[name]), _TYPES[name]).astype(kind).reshape(shape)

    try:
        axes, order = tuple(map(coordinates.index, given["axes"])), given["order"]
        if not (len(set(axes)) == (k := len(axes)) in (2, 3) and order in range(1, _HIGHEST_ORDER)):
            raise ValueError
        vertices, corners = array("vertices", float, -1, k), array("corners", int, -1, k + 1)
        curved, apexes = array("curved", int, -1), array("apexes", int, len(corners))
        bulges = array("bulges", float, len(curved), len(powers_of(k, order)), k)
        limits = (corners, 0, len(vertices)), (curved, 0, len(corners)), (apexes, 1, k)
        is_finite = np.isfinite(vertices).all() and np.isfinite(bulges).all()
        if not is_finite or any(
            ((each < low) | (each >= high)).any() for each, low, high in limits
        ):
            raise ValueError
        if not np.linalg.det(vertices[corners[:, 1:]] - vertices[corners[:, :1]]).all():
            raise ValueError
        singular = array("singular", bool, len(corners))
        return Simplices(
            axes, vertices, corners, order, curved, bulges, apexes, singular, float(given["doubt"])
        )
    except (KeyError, TypeError, ValueError, AttributeError):
        raise InputError("its `mesh` is damaged, or is not for these coordinates") from None
