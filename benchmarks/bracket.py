"""Steady heat in a bracket with holes, against scikit-fem: python -m benchmarks.bracket.

Gmsh (`pip install gmsh`) meshes the bracket, and it is searched both as a `.msh` file with named
faces and as an STL surface. One end is held hot, and all other faces are cooled by convection.
A third file has the mesh turned, so that none of its faces is square to an axis.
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
TARGET = 0.01
"""The largest difference from scikit-fem that passes, as a share of the temperature's range."""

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

[domain]
x = {{box[0]}}
y = {{box[1]}}
z = {{box[2]}}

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


def finite_elements(path: Path, refinements: int) -> tuple[Array, Array]:
    """Return the mesh's nodes (n, 3) in metres, and their temperatures by quadratic elements."""
    import meshio
    import skfem
    from skfem.models import laplace, mass, unit_load

    file = meshio.gmsh.read(path)
    nodes = file.points / 1000
    mesh = skfem.MeshTet(nodes.T.copy(), file.cells_dict["tetra"].T.copy()).refined(refinements)
    hot = mesh.facets_satisfying(lambda x: x[0] > LENGTH / 1000 - 1e-9, boundaries_only=True)
    basis = skfem.Basis(mesh, skfem.ElementTetP2(), intorder=2)
    cooled = skfem.FacetBasis(mesh, basis.elem, facets=np.setdiff1d(mesh.boundary_facets(), hot))
    matrix = CONDUCTIVITY * laplace.assemble(basis) + FILM * mass.assemble(cooled)
    load = FILM * AIR * unit_load.assemble(cooled)
    system = skfem.condense(matrix, load, x=basis.zeros() + HOT, D=basis.get_dofs(hot))
    return nodes, skfem.solve(*system, solver=skfem.solver_iter_pcg(rtol=1e-11))[: len(nodes)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", nargs="+", choices=list(PLACES), default=list(PLACES))
    parser.add_argument("--minutes", type=float, default=5)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--keep", type=Path, help="a folder in which to keep the files")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(given.keep or scratch)
        folder.mkdir(parents=True, exist_ok=True)
        write_meshes(folder)
        (_, coarse), (nodes, fine) = (finite_elements(folder / "bracket.msh", k) for k in (0, 1))

        def misses(temperatures: Array) -> tuple[float, float]:
            shares = np.abs(temperatures - fine) / np.ptp(fine)
            return float(np.sqrt(np.mean(shares**2))), float(shares.max())

        rows: list[list[object]] = [["scikit-fem, unrefined", *[""] * 5, *misses(coarse), ""]]
        for suffix in given.files:
            hot, cooled = PLACES[suffix]
            problem, workspace = folder / f"{suffix.replace('.', '-')}.toml", folder / "workspace"
            points = TURN.apply(nodes) if suffix.startswith("turned") else nodes
            box = np.column_stack([points.min(axis=0), points.max(axis=0)]).tolist()
            problem.write_text(PROBLEM.format(hot=hot, cooled=cooled, suffix=suffix, box=box))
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
