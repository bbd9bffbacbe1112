"""The faces of a part, whose conditions are counted one face at a time, however small it is."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from adaptive_dd.arrays import Array, rows_by_label
from adaptive_dd.geometry.domain import Domain
from adaptive_dd.geometry.hinges import Faceted
from adaptive_dd.geometry.meshed import Polyhedron
from adaptive_dd.problem.statements.regions import place_of

_PROBES, _MOST_FACES, _MOST_LISTED = 12, 3000, 6


class Probes(NamedTuple):
    """Points and outward normals (n, d) of a shape on the boundary, and the face of each."""

    name: str
    points: Array
    normals: Array
    faces: Array


def probes_of(domain: Domain) -> Iterator[Probes]:
    rng = np.random.default_rng(0)
    for name, shape in domain.shapes.items():
        if isinstance(shape, Polyhedron) and shape.faces.max() < _MOST_FACES:
            mesh = Faceted(shape.vertices, shape.facets)
            groups = ((rows, mesh.measures[rows]) for _, rows in rows_by_label(shape.faces))
            facets = np.concatenate(
                [rng.choice(rows, _PROBES, p=areas / areas.sum()) for rows, areas in groups]
            )
            points, normals = (
                rng.uniform(-1, 1, (len(facets), domain.dimension)),
                np.zeros((len(facets), domain.dimension)),
            )
            shares = rng.dirichlet([4.0] * 3, len(facets))
            points[:, shape.axes] = np.einsum("nc,nck->nk", shares, mesh.corners[facets])
            points = np.where(np.abs(np.abs(points) - 1) < 1e-12, np.sign(points), points)
            normals[:, shape.axes] = mesh.normals[facets] * (-1 if name in domain.holes else 1)
            kept = domain.faces_out(points, normals)
            yield Probes(name, points[kept], normals[kept], shape.faces[facets][kept])


def _described(domain: Domain, name: str, points: Array, normals: Array) -> str:
    others = (
        other for other in domain.surface_names if other not in (*domain.shapes, *domain.parts)
    )
    if group := next(
        (each for each in others if domain.on_surface(each, points, normals).all()), None
    ):
        return f"`{group}`"
    middle = points[np.linalg.norm(points - points.mean(axis=0), axis=1).argmin()]
    axis = int(np.abs(normals[0]).argmax())
    near = ", ".join(
        part for k, part in enumerate(place_of(middle, domain).split(", ")) if k != domain.time
    )
    if np.ptp(normals, axis=0).max() > 1e-4:
        return f"the curved one through ({near})"
    way = f" that faces {'-+'[bool(normals[0, axis] > 0)]}{domain.names[axis]}" * bool(
        abs(normals[0, axis]) > 1 - 1e-9
    )
    return f"the flat one through ({near}){way}"


def listed_faces(domain: Domain, probes: Probes, faces: Sequence[int]) -> str:
    own = (probes.faces == face for face in faces[:_MOST_LISTED])
    texts = list(
        dict.fromkeys(
            _described(domain, probes.name, probes.points[rows], probes.normals[rows])
            for rows in own
        )
    )
    more = f"; and {len(faces) - _MOST_LISTED} more" * (len(faces) > _MOST_LISTED)
    return f"{len(faces)} face(s) of `{probes.name}` ({'; '.join(texts)}{more})"
