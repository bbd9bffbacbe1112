"""Mesh a part with Netgen. `mesher.py` runs this as a process, since a mesher may crash or hang.

It reads a pickled `Job` from each folder that it is told of, and leaves a `Meshing` or an error
there.
"""

import json
import os
import pickle
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import reduce
from operator import add, sub
from pathlib import Path
from queue import Empty, SimpleQueue
from threading import Thread
from typing import Any

import numpy as np

from adaptive_dd.arrays import Array
from adaptive_dd.geometry.mesher import Ball, Body, Facets, Job, Meshing, Plates, Slab, Step
from adaptive_dd.geometry.simplices import lattice

_COARSE = {"grading": 0.8, "segmentsperedge": 0.3, "parallel_meshing": False}
"""Subnets are wide, so cells should be few. Netgen's threads would spin for a second."""

_CLOSE, _MORE_CELLS, _FEW_CELLS = 1e-5, 2, 250
"""A mesh whose misfit is above the first gives way to a closer one, with up to so many times the
cells, or so many in all."""

_MOST_SQUEEZED, _IDLE_SECONDS = 0.02, 15


class Refusal(Exception):
    """The part cannot be meshed, for a reason that the user can act on."""


def _wire(occ: Any, ring: Array) -> Any:
    points = [occ.Pnt(*point) for point in np.pad(ring, [(0, 0), (0, 3 - ring.shape[1])]).tolist()]
    return occ.Wire(
        [occ.Segment(a, b) for a, b in zip(points, points[1:] + points[:1], strict=True)]
    )


def _plates(occ: Any, body: Plates) -> Any:
    faces = [reduce(sub, (occ.Face(_wire(occ, ring)) for ring in rings)) for rings in body.rings]
    if body.rings[0][0].shape[1] == 2:
        return reduce(add, faces)
    solids = [occ.Solid(shell) for shell in occ.Sew(faces, body.tolerance).shells]
    solids = sorted((s if s.mass > 0 else s.Reversed() for s in solids), key=lambda s: -s.mass)
    # A shell within an earlier one is a cavity.
    return reduce(lambda whole, s: whole - s if (whole * s).solids else whole + s, solids)


def _slab(occ: Any, body: Slab, reach: float) -> Any:
    normal = np.pad(body.normal, (0, 3 - len(body.normal)))
    if len(body.normal) == 2:
        along, inward = reach * normal[[1, 0]] * [1, -1], -reach * normal[:2]
        ring = body.point + np.array([along, along + inward, inward - along, -along])
        return occ.Face(_wire(occ, ring))
    return occ.Cylinder(occ.Pnt(*body.point), occ.Dir(*-normal), reach, reach)


def _ball(occ: Any, body: Ball) -> Any:
    center, radii = body.center.tolist(), body.radii
    if len(center) == 2:
        plane = occ.WorkPlane().MoveTo(*center)
        if np.ptp(radii) < 1e-12 * radii[0]:
            return plane.Circle(radii[0]).Face()
        return plane.Rotate(90 * int(radii.argmax())).Ellipse(radii.max(), radii.min()).Face()
    if np.isfinite(radii).all():
        return occ.Sphere(occ.Pnt(*center), radii[0])
    axis = np.isinf(radii).astype(float)
    base = occ.Pnt(*(body.center - body.length * axis))
    return occ.Cylinder(base, occ.Dir(*axis), radii.min(), 2 * body.length)


def _step(occ: Any, body: Step, folder: Path) -> Any:
    (file := folder / "part.step").write_bytes(body.content)
    try:
        solids = list(occ.OCCGeometry(str(file)).shape.solids)
    except Exception:
        raise Refusal("it cannot be read as STEP; export it again, as AP214 or AP242") from None
    if not solids:
        raise Refusal("it holds no solid, only surfaces or curves; export closed bodies")
    shape = occ.Glue(solids) if len(solids) > 1 else solids[0]
    return shape if body.factor == 1 else shape.Scale(occ.Pnt(0, 0, 0), body.factor)


def _shape(occ: Any, body: Body, job: Job, folder: Path) -> Any:
    match body:
        case Plates():
            return _plates(occ, body)
        case Slab():
            return _slab(occ, body, job.reach)
        case Ball():
            return _ball(occ, body)
        case Step():
            return _step(occ, body, folder)
    raise AssertionError(body)


def _geometry(job: Job, folder: Path) -> Any:
    if isinstance(first := job.solids[0], Facets):
        import meshio
        from netgen.stl import STLGeometry

        surface = meshio.Mesh(first.vertices, [("triangle", first.triangles)])
        meshio.write(folder / "part.stl", surface, binary=True)
        return STLGeometry(str(folder / "part.stl"))
    from netgen import occ

    solids, limits, holes, cuts = (
        [_shape(occ, body, job, folder) for body in bodies]
        for bodies in (job.solids, job.limits, job.holes, job.cuts)
    )
    shape = reduce(sub, holes, reduce(lambda a, b: a * b, limits, reduce(add, solids)))
    for cut in cuts:
        parts = [shape * cut, shape - cut]
        shape = occ.Glue([part for part in parts if part.faces])
    return occ.OCCGeometry(shape, dim=job.references.shape[1])


def _placed(mesh: Any, count: int, references: Array) -> Array:
    points = np.zeros((count, *references.shape))
    mesh.CalcElementMapping(np.ascontiguousarray(references), points)
    return points


def _is_folded(mesh: Any, count: int, k: int) -> bool:
    """A cell with two sides on tangent faces is flat along their edge, which does no harm."""
    steps, outer = np.vstack([np.zeros(k), 1e-5 * np.eye(k)]), lattice(k, 5)[:, 1:]
    places = np.vstack([outer, 0.85 * outer + 0.15 / (k + 1)])
    points = _placed(mesh, count, (places[:, None] + steps).reshape(-1, k))
    points = points.reshape(count, -1, k + 1, k)
    volumes = np.linalg.det(points[:, :, 1:] - points[:, :, :1])
    on_sides, within = np.hsplit(volumes / volumes.mean(axis=1, keepdims=True), 2)
    return not (on_sides.min() > -_MOST_SQUEEZED and within.min() > _MOST_SQUEEZED)


def _misfit(mesh: Any, count: int, k: int, order: int) -> float:
    """Curve the mesh, and return the largest share of a cell by which two orders less differ."""
    found = []
    for each in (max(order - 2, 1), order):
        mesh.Curve(each)
        found.append(_placed(mesh, count, lattice(k, 5)[:, 1:]))
    sizes = np.ptp(found[1], axis=1).max(axis=1)
    return float((np.abs(found[1] - found[0]).max(axis=(1, 2)) / sizes).max())


def _sound_meshes(job: Job, geometry: Any, k: int, is_cad: bool) -> Iterator[tuple[Any, float]]:
    """Yield ever finer curved meshes, each with its misfit."""
    from netgen.meshing import NgException

    regions = len(geometry.shape.solids if k == 3 else geometry.shape.faces) if is_cad else 1
    for fineness in job.fineness:
        # On facets, Netgen heeds no bound on the curvature. A gentler grading serves instead.
        options = _COARSE | ({"closeedgefac": None} if is_cad else {"grading": 0.35 / fineness})
        try:
            mesh = geometry.GenerateMesh(curvaturesafety=fineness, **options)
        except NgException:  # Coarse faces may cross each other.
            continue
        if (count := len(elements := _elements(mesh, k))) > job.most:
            raise Refusal(f"it needs {count:,} cells, which is past the limit of {job.most:,}")
        is_whole = len(set(elements["index"].tolist())) >= max(regions, 1)
        if is_whole and (count >= job.fewest or fineness == job.fineness[-1]):
            misfit = _misfit(mesh, count, k, job.order)
            if not (job.must_unfold and _is_folded(mesh, count, k)):
                yield mesh, misfit


def _elements(mesh: Any, k: int) -> Array:
    return np.array((mesh.Elements3D() if k == 3 else mesh.Elements2D()).NumPy())


def _meshed(job: Job, folder: Path) -> Meshing:
    geometry, k = _geometry(job, folder), job.references.shape[1]
    is_cad = not isinstance(job.solids[0], Facets)
    meshes = _sound_meshes(job, geometry, k, is_cad)
    mesh, misfit = next(meshes, (None, 0.0))
    if mesh is None:
        raise Refusal("it cannot be meshed; repair it in CAD, and look for slivers and gaps")
    most = max(_MORE_CELLS * len(_elements(mesh, k)), _FEW_CELLS)
    with suppress(Refusal, StopIteration):
        while job.must_unfold and is_cad and misfit > _CLOSE:
            finer, its_misfit = next(meshes)
            if len(_elements(finer, k)) > most:
                break
            mesh, misfit = (finer, its_misfit) if its_misfit < misfit / 3 else (mesh, misfit)
    elements = _elements(mesh, k)
    # Netgen's reference simplex has its last node at the origin.
    corners = np.roll(elements["nodes"][:, : k + 1], 1, axis=1) - 1
    facets = mesh.Elements2D().NumPy()
    return Meshing(
        np.array(mesh.Coordinates()),
        corners.astype(int),
        _placed(mesh, len(elements), job.references),
        np.array(elements["index"], int),
        [mesh.GetMaterial(index) for index in elements["index"].tolist()] if k == 3 else [],
        facets["nodes"][:, :3].astype(int) - 1,
        [mesh.FaceDescriptor(index).bcname for index in facets["index"].tolist()] if k == 3 else [],
    )


def main() -> None:
    folders: SimpleQueue[Path] = SimpleQueue()

    def listen() -> None:
        for line in sys.stdin:
            folders.put(Path(json.loads(line)))
        os._exit(0)  # Whoever asked has ended.

    Thread(target=listen, daemon=True).start()
    with suppress(Empty):
        while folder := folders.get(timeout=_IDLE_SECONDS):
            found: Meshing | str
            try:
                found = _meshed(pickle.loads((folder / "job").read_bytes()), folder)
            except Refusal as refusal:
                found = str(refusal)
            except Exception as error:
                found = f"the mesher failed on it ({error}); repair it in CAD"
            (folder / "draft").write_bytes(pickle.dumps(found))
            (folder / "draft").replace(folder / "result")
    os._exit(0)


if __name__ == "__main__":
    main()
