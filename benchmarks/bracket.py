"""Steady heat in a bracket with holes, against NGSolve: python -m benchmarks.bracket.

It needs the extras `cad` and `peers`. Gmsh meshes the bracket, and it is searched both as a `.msh`
file with named faces and as an STL surface. One end is held hot, and all other faces are cooled by
convection. A third file has the mesh turned, so that none of its faces is square to an axis.
NGSolve gets the exact part, graded toward its inner edge and the rim of its hot end.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from adaptive_dd import load_study
from adaptive_dd.arrays import Array
from benchmarks.cases import delivered
from benchmarks.harness import command, publish

LENGTH, WIDTH, HEIGHT, THICKNESS = 80, 50, 60, 10  # Millimetres.
CONDUCTIVITY, FILM, HOT, AIR = 167.0, 100.0, 400.0, 300.0
TARGET = 2e-4
"""The largest difference from NGSolve that passes, as a share of the temperature's range."""

TURN = Rotation.from_euler("xyz", [25, 35, 15], degrees=True)
PLACES = {
    "msh": ("on hot", "on cooled"),
    "stl": ("at x = L", "on part and x < 0.999999*L"),
    "turned.msh": ("on hot", "on cooled"),
}
PROBLEM = f"""
fields = ["T"]
equations = ["laplace(T) = 0"]
conditions = ["T = {HOT} {{hot}}", "k*T_n = h*({AIR} - T) {{cooled}}"]

[shapes.part]
file = "bracket.{{suffix}}"
scale = 1e-3

[parameters]
L = {LENGTH / 1000}
k = {CONDUCTIVITY}
h = {FILM}
"""
HEADER = (
    "file", "seconds", "GB", "subdomains", "trusted", "estimate / range", "rms / range",
    "largest / range", "met",
)  # fmt: skip


def write_meshes(folder: Path) -> None:
    """Write an L-shaped bracket, with two holes in its foot and one in its upright."""
    import gmsh

    gmsh.initialize(readConfigFiles=False)
    gmsh.option.setNumber("General.Terminal", 0)
    model, cad = gmsh.model, gmsh.model.occ
    foot = cad.addBox(0, 0, 0, LENGTH, WIDTH, THICKNESS)
    upright = cad.addBox(0, 0, 0, THICKNESS, WIDTH, HEIGHT)
    holes = [cad.addCylinder(55, y, -1, 0, 0, THICKNESS + 2, 5) for y in (13, WIDTH - 13)]
    holes.append(cad.addCylinder(-1, WIDTH / 2, 38, THICKNESS + 2, 0, 0, 9))
    body, _ = cad.cut(cad.fuse([(3, foot)], [(3, upright)])[0], [(3, hole) for hole in holes])
    cad.synchronize()
    faces = [tag for _, tag in model.getEntities(2)]
    hot = [tag for tag in faces if cad.getCenterOfMass(2, tag)[0] > LENGTH - 1e-6]
    model.addPhysicalGroup(2, hot, name="hot")
    model.addPhysicalGroup(2, sorted(set(faces) - set(hot)), name="cooled")
    model.addPhysicalGroup(3, [tag for _, tag in body], name="part")
    gmsh.write(str(folder / "bracket.step"))
    gmsh.option.setNumber("Mesh.MeshSizeMax", 4)
    gmsh.option.setNumber("Mesh.MeshSizeFromCurvature", 24)
    model.mesh.generate(3)
    gmsh.write(str(folder / "bracket.msh"))
    gmsh.option.setNumber("Mesh.Binary", 1)
    gmsh.write(str(folder / "bracket.stl"))
    gmsh.option.setNumber("Mesh.Binary", 0)
    model.mesh.affineTransform(np.column_stack([TURN.as_matrix(), np.zeros(3)]).ravel())
    gmsh.write(str(folder / "bracket.turned.msh"))
    gmsh.finalize()


def finite_elements(folder: Path, order: int) -> tuple[Array, Array]:
    """Return the Gmsh mesh's nodes (n, 3) in metres, and NGSolve's temperatures there."""
    import meshio
    import ngsolve as ng
    from netgen import occ

    from benchmarks import elements

    shape = occ.OCCGeometry(str(folder / "bracket.step")).shape
    shape.faces.name, hot = "cooled", shape.faces.Max(occ.X)
    hot.name, hot.edges.hpref = "hot", 1
    shape.edges.Nearest((THICKNESS, WIDTH / 2, THICKNESS)).hpref = 1
    mesh = elements.meshed(shape, maxh=12)
    mesh.RefineHP(3, 0.2)
    mesh.Curve(order)
    space, film = ng.H1(mesh, order=order, dirichlet="hot"), FILM / CONDUCTIVITY / 1000
    (u, v), solution = space.TnT(), ng.GridFunction(space)
    solution.Set(HOT, ng.BND)
    form = ng.BilinearForm(
        ng.grad(u) * ng.grad(v) * ng.dx + film * u * v * ng.ds("cooled"), symmetric=True
    )
    elements.solve(form, ng.LinearForm(film * AIR * v * ng.ds("cooled")), solution)
    nodes = meshio.gmsh.read(folder / "bracket.msh").points
    return nodes / 1000, elements.values_at(solution, mesh, nodes)[:, 0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", nargs="+", choices=list(PLACES), default=list(PLACES))
    parser.add_argument("--minutes", type=float, default=2)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--keep", type=Path, help="a folder in which to keep the files")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(given.keep or scratch)
        folder.mkdir(parents=True, exist_ok=True)
        write_meshes(folder)
        (_, coarse), (nodes, fine) = (finite_elements(folder, order) for order in (3, 5))
        is_held = np.isfinite(coarse + fine)
        coarse, nodes, fine = coarse[is_held], nodes[is_held], fine[is_held]

        def misses(temperatures: Array) -> tuple[float, float]:
            shares = np.abs(temperatures - fine) / np.ptp(fine)
            return float(np.sqrt(np.mean(shares**2))), float(shares.max())

        rows: list[list[object]] = [["NGSolve, two orders lower", *[""] * 5, *misses(coarse), ""]]
        for suffix in given.files:
            hot, cooled = PLACES[suffix]
            problem, workspace = folder / f"{suffix.replace('.', '-')}.toml", folder / "workspace"
            points = TURN.apply(nodes) if suffix.startswith("turned") else nodes
            problem.write_text(PROBLEM.format(hot=hot, cooled=cooled, suffix=suffix))
            budget = ("--minutes", given.minutes, "--workers", given.workers)
            found, wall, gigabytes = command("search", problem, *budget, "--workspace", workspace)
            solution = load_study(problem.stem, workspace=workspace).solution()
            mean, largest = misses(solution.predict(points)[:, 0])
            run = [f".{suffix}", round(wall), gigabytes, found["best"]["subdomains"]]
            run.append(found["trusted"])
            size = np.sqrt(np.mean(fine**2)) / np.ptp(fine)
            run.append(delivered(found["best"])["error_estimate"] * size)
            rows.append([*run, mean, largest, "yes" if largest <= TARGET else "no"])
            publish("bracket", HEADER, rows)


if __name__ == "__main__":
    main()
